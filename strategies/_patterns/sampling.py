"""The patterns of ops that read their input at coordinates which an operand gives."""

from padfuzz.strategies._patterns.pattern import Pattern

SAMPLING_NODES: tuple[Pattern, ...] = ()
SAMPLING_BLOCKS: tuple[Pattern, ...] = ()
