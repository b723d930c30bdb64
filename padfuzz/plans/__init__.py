"""Whole plans, handled through their ops: writing, reading, repairing and describing them."""
