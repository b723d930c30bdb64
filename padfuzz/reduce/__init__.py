"""Editing cases, and making a failing one small."""
