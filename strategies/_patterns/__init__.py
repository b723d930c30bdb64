"""The patterns: the graphs that the generator favours, as data, and the names by which users ask for them."""

from padfuzz.model.case import UNDEFINED_OP
from padfuzz.strategies._patterns.blocks import BLOCKS, WIDE
from padfuzz.strategies._patterns.core import CHAINS, SINGLE_NODES
from padfuzz.strategies._patterns.gates import GATES
from padfuzz.strategies._patterns.layout import LAYOUT
from padfuzz.strategies._patterns.normalized import NORMALIZED
from padfuzz.strategies._patterns.numeric import NUMERIC
from padfuzz.strategies._patterns.pattern import INPUT, SECOND_INPUT, Pattern, Use
from padfuzz.strategies._patterns.pixels import PIXEL_BLOCKS
from padfuzz.strategies._patterns.quantized import QUANTIZED
from padfuzz.strategies._patterns.sampling import SAMPLING_BLOCKS

__all__ = [
    "CHAINS",
    "CORE",
    "CORE_NAMES",
    "FREE",
    "GROUP_SUMMARIES",
    "INPUT",
    "INVALID",
    "LISTED",
    "OPS",
    "PATTERNS",
    "REPEATED_NAMES",
    "SECOND_INPUT",
    "SECOND_READER",
    "SINGLE_NODES",
    "VALID",
    "Pattern",
    "Use",
]

CORE = (*SINGLE_NODES, *CHAINS)
CORE_NAMES = frozenset(pattern.name for pattern in CORE)
FUSED = (*GATES, *NORMALIZED)
RESAMPLING = (*SAMPLING_BLOCKS, *PIXEL_BLOCKS)
LISTED = (*CORE, *BLOCKS, *QUANTIZED, *WIDE, *LAYOUT, *NUMERIC, *FUSED, *RESAMPLING)
"""Every pattern of valid models that lists its steps."""
REPEATED_NAMES = frozenset(pattern.name for pattern in (*BLOCKS, *QUANTIZED, *LAYOUT, *NUMERIC, *FUSED))
"""The patterns of which a case may have several graphs: see `_copies.py`."""
FREE = Pattern("free")
"""The pattern without steps of its own: they are drawn anew for each case, in `_growth.py`."""
VALID = (*LISTED, FREE)
"""Every pattern of valid models."""
INVALID = (
    Pattern("undefined-op", {UNDEFINED_OP: 2}, "MaxPool"),
    Pattern("undefined-op-aside", {UNDEFINED_OP: 1}, Use("MaxPool", reads=(INPUT,))),
)
"""Models that every runtime must refuse."""
SECOND_READER = "Relu"
"""The op that is at times added to any pattern, as a further reader. No optimizer drops it as idle."""
OPS = tuple(dict.fromkeys(op for pattern in LISTED for use in pattern.steps for op in use.names))
"""The ops that some pattern of valid models has."""
GROUP_SUMMARIES = {
    "core": "Lone nodes, and Pad before a pool or a convolution.",
    "blocks": "Window ops with the arithmetic, normalization, activations and joins around them.",
    "quantized": "Ops between QuantizeLinear and DequantizeLinear, QLinearConv and ConvInteger.",
    "wide": "Many channels and long rows, which select other kernels.",
    "layout": "Slice, Concat, Split, Transpose, Reshape and the like, beside each other.",
    "numeric": "Bounds, neutral constants, casts, dense layers, and two Convs or two pools in a row.",
    "fused": "Smooth activations, gates, means and normalizations, in the blocks that runtimes fuse.",
    "resampling": "GridSample, RoiAlign, MaxUnpool, DepthToSpace and the like, among their neighbours.",
    "free": "Graphs that grow freely: any op after any other, in a row or side by side.",
}
"""What each group of patterns draws, for `--help`."""
PATTERNS: dict[str, tuple[Pattern, ...]] = {
    "core": CORE,
    "blocks": BLOCKS,
    "quantized": QUANTIZED,
    "wide": WIDE,
    "layout": LAYOUT,
    "numeric": NUMERIC,
    "fused": FUSED,
    "resampling": RESAMPLING,
}
PATTERNS |= {pattern.name: (pattern,) for pattern in VALID + INVALID}
"""What `--pattern` takes."""
