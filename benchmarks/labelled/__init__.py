"""Causes whose true fault is known, for `pairs.py`. Each is saved as a corpus entry with a `truth` key."""
