"""Judging a user's model block by block, for `audit` and `repro`."""
