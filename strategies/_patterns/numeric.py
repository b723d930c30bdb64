"""The patterns of bounds, casts and dense layers, in the combinations that optimizers rewrite."""

from padfuzz.strategies._patterns.pattern import Pattern

NUMERIC: tuple[Pattern, ...] = ()
