"""Saving the failures of `padfuzz.check` in a corpus.

The pytest plug-in imports `ledger` at every start, so this file imports nothing.
"""
