"""The patterns of quantized graphs."""

from functools import partial

from padfuzz.model.case import UNDEFINED_OP
from padfuzz.model.opsets import NEWEST
from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import Sizes
from padfuzz.strategies._patterns.pattern import INPUT, Pattern, Use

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
_ANY_OP = tuple(
    name
    for name, op in DRAWN.items()
    if name not in (_Q, _DQ, UNDEFINED_OP) and "float32" in op.dtypes(NEWEST)
)
_BINARY = ("Add", "Add", "Mul", "Mul", "Concat", "Min", "Max", "PRelu", "MatMul", "MatMul", "Gemm", "Gemm")
_JOINS = ("Add", "Add", "Mul", "Mul", "Concat", "Concat", "Min", "Max", "MatMul", "Gemm", "PRelu")
_any_rank = partial(_block, ranks=(4, 4, 3, 2, 2))
QUANTIZED = (
    _block("dq-window-q", _DQ, _QUANTIZED | {"Conv": 21, "MaxPool": 12, "LpPool": 1, "GlobalMaxPool": 1}, _Q),
    _block("dq-window", _DQ, {"MaxPool": 1, "Conv": 1}),
    _block("window-q", {"MaxPool": 1}, _Q),
    _block("qdq-window-qdq", _Q, _DQ, _QUANTIZED, _Q, _DQ),
    _block("qdq-conv-activation", _Q, _DQ, {"Conv": 3}, ("Relu", "Clip"), _Q, _DQ),
    _block("qdq-pad-conv", _DQ, "Pad", _Q, _DQ, {"Conv": 2}, _Q),
    _block("integer-conv", {"QLinearConv": 4, "ConvInteger": 2}),
    _any_rank("dq-any-q", {_DQ: 3}, _ANY_OP, _Q),
    _any_rank("qdq-any-qdq", _Q, {_DQ: 2}, _ANY_OP, _Q, _DQ),
    _any_rank("qdq-constant", _Q, {_DQ: 4}, _BINARY, _Q),
    _any_rank("qdq-join", _Q, {_DQ: 3}, Use(_Q, reads=(INPUT,)), _DQ, Use(_JOINS, reads=(1, 3)), _Q),
)
"""Ops between DequantizeLinear and QuantizeLinear, and the integer convolutions."""
