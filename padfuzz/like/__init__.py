"""Cases like a user's model. `blocks_of` cuts it into small blocks, and `variant` draws variants of one.

A block is a plan, in which the nodes of ops that padfuzz does not draw are kept as they are: see `kept.py`.
"""

from padfuzz.like.blocks import MOST_BLOCKS, Block, blocks_of
from padfuzz.like.variants import Variant, described_variant, variant

__all__ = ["MOST_BLOCKS", "Block", "Variant", "blocks_of", "described_variant", "variant"]
