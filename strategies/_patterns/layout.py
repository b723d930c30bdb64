"""The patterns of ops that only rearrange elements, in the combinations that optimizers rewrite."""

from padfuzz.strategies._patterns.pattern import Pattern

LAYOUT: tuple[Pattern, ...] = ()
