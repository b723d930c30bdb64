"""The patterns of quantized graphs."""

from functools import partial

from padfuzz.ops.core.base import Sizes
from padfuzz.strategies._patterns.pattern import Pattern

_Q = "QuantizeLinear"
_DQ = "DequantizeLinear"
_block = partial(Pattern, sizes=Sizes.BLOCK)
_QUANTIZED = {
    "Conv": 7,
    "MaxPool": 5,
    "AveragePool": 4,
    "ConvTranspose": 1,
    "Pad": 1,
    "Resize": 1,
    "GlobalAveragePool": 1,
}
QUANTIZED = (
    _block("dq-window-q", _DQ, _QUANTIZED | {"Conv": 9, "LpPool": 1, "GlobalMaxPool": 1}, _Q),
    _block("dq-window", _DQ, {"MaxPool": 1, "Conv": 1}),
    _block("window-q", {"MaxPool": 1}, _Q),
    _block("qdq-window-qdq", _Q, _DQ, _QUANTIZED, _Q, _DQ),
    _block("qdq-conv-activation", _Q, _DQ, {"Conv": 3}, ("Relu", "Clip"), _Q, _DQ),
    _block("qdq-pad-conv", _DQ, "Pad", _Q, _DQ, {"Conv": 2}, _Q),
    _block("integer-conv", {"QLinearConv": 4, "ConvInteger": 2}),
)
"""Window ops between DequantizeLinear and QuantizeLinear, and the integer convolutions."""
