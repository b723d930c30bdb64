"""The core patterns: lone nodes, and a Pad with its consumers."""

from padfuzz.ops.padding.meaning import AXES_SINCE
from padfuzz.strategies._patterns.pattern import Pattern, Use
from padfuzz.strategies._patterns.pixels import PIXEL_NODES
from padfuzz.strategies._patterns.sampling import SAMPLING_NODES

_COMMON = {"MaxPool": 2, "AveragePool": 2, "Conv": 2}
_RARE = {"MaxPool": 1, "AveragePool": 1, "Conv": 1}
_LP_POOL_DILATES_SINCE = 18  # It got dilations and ceil_mode late, so most opsets test neither.
_TO_CHANNELS_FIRST = Use("Transpose", channels_last=True, style="channels")

SINGLE_NODES = (
    Pattern("pool", {"MaxPool": 52, "AveragePool": 37, "LpPool": 18}),
    Pattern("lp-pool", {"LpPool": 9}, ranks=(4, 4, 5), since=_LP_POOL_DILATES_SINCE),
    Pattern("pool-3d", {"MaxPool": 12, "AveragePool": 2}, ranks=(5,)),
    Pattern("conv", {"Conv": 30, "ConvTranspose": 18, "ConvInteger": 2, "QLinearConv": 2}),
    Pattern("global-pool", {"GlobalMaxPool": 1, "GlobalAveragePool": 1, "GlobalLpPool": 2}),
    Pattern("pad", {"Pad": 27}),
    Pattern("reshape", {"Reshape": 16}),
    Pattern("slice", {"Slice": 12}),
    Pattern("resize", {"Resize": 40}),
    Pattern("lrn", {"LRN": 6}),
    Pattern("rearrange", {"Flatten": 2, "Split": 2, "Expand": 2, "Squeeze": 1, "Unsqueeze": 1}),
    *SAMPLING_NODES,
    *PIXEL_NODES,
)
"""One op alone."""
CHAINS = (
    Pattern("reshape-reshape", "Reshape", {"Reshape": 13}),
    Pattern("pad-pool", "Pad", {"MaxPool": 46, "AveragePool": 54, "LpPool": 7}),
    Pattern("pad-conv", "Pad", {"Conv": 40, "ConvTranspose": 2, "ConvInteger": 15, "QLinearConv": 4}),
    Pattern(
        "pad-axes", Use("Pad", style="axes"), {"AveragePool": 3, "Conv": 9}, ranks=(4, 4, 5), since=AXES_SINCE
    ),
    Pattern("pad-global-pool", "Pad", {"GlobalMaxPool": 2, "GlobalAveragePool": 2, "GlobalLpPool": 1}),
    Pattern("pad-exposed", Use("Pad", exposed=True), _RARE | {"Conv": 2}),
    Pattern("pad-shared", "Pad", _COMMON | {"Conv": 3}, Use(tuple(_COMMON), reads=(0,))),
    Pattern("pad-pad", "Pad", "Pad", _COMMON),
    Pattern("pad-same", Use("Pad", style="same"), _RARE),
    Pattern("pad-cast", "Pad", "Cast", _COMMON),
    Pattern(
        "pad-channels-last", Use("Pad", channels_last=True), _TO_CHANNELS_FIRST, {"MaxPool": 1, "Conv": 1}
    ),
    Pattern(
        "pad-transposed",
        Use("Transpose", style="channels"),
        Use("Pad", channels_last=True),
        _TO_CHANNELS_FIRST,
        {"AveragePool": 1, "Conv": 1},
    ),
    Pattern("pad-after-neighbour", ("Relu", "BatchNormalization"), "Pad", {"MaxPool": 1, "Conv": 1}),
    Pattern("pad-neighbour", "Pad", ("Relu", "BatchNormalization"), _RARE),
    Pattern("pad-then-neighbour", "Pad", {"MaxPool": 1, "Conv": 1}, ("Relu", "BatchNormalization")),
    Pattern("pad-quantized", "DequantizeLinear", {"Pad": 2}, "QuantizeLinear"),
    Pattern(
        "pad-pool-quantized", "DequantizeLinear", "Pad", {"MaxPool": 1, "AveragePool": 1}, "QuantizeLinear"
    ),
)
"""A Pad with its consumers and neighbours, which optimizers fold, and two Reshapes."""
