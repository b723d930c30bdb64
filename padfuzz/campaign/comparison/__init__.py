"""The work of `padfuzz compare` that a plain campaign does not have: two targets on the same cases."""
