"""The parts of Pad that are too long for `ops/pad.py`: its meaning and its features."""
