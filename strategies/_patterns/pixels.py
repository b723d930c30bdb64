"""The patterns of ops that move pixels: between channels and space, or to a larger or smaller image."""

from padfuzz.strategies._patterns.pattern import Pattern

PIXEL_NODES: tuple[Pattern, ...] = ()
PIXEL_BLOCKS: tuple[Pattern, ...] = ()
