"""Cached environments that hold one release of one target."""
