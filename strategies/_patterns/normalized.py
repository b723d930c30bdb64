"""The patterns of means and normalizations around window ops and dense layers."""

from padfuzz.strategies._patterns.pattern import Pattern

NORMALIZED: tuple[Pattern, ...] = ()
