"""Targets in worker processes, seen from the outside."""
