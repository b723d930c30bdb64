"""Mutation testing of real optimizers' rewrite rules: the parts of `benchmarks/mutants.py`."""
