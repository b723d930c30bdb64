"""Cached environments that hold one release of one target."""

from padfuzz.environments.installer import find, install, releases

__all__ = ["find", "install", "releases"]
