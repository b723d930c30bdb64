"""The patterns of smooth activations, and of the gates and stems that runtimes fuse."""

from padfuzz.strategies._patterns.pattern import Pattern

GATES: tuple[Pattern, ...] = ()
