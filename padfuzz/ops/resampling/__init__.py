"""The parts of Resize that are too long for `ops/resize.py`: its meaning, features and plain scales."""
