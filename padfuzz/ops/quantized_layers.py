"""The ops that onnxruntime's quantizer writes around its convolutions. They are judged, and never drawn.

https://onnx.ai/onnx/operators/onnx__DynamicQuantizeLinear.html, and the pages beside it.
"""

from __future__ import annotations

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.base import Op
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.ties import alternatives, any_of
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import EPSILON, Unknown, Value, require
from padfuzz.ops.quantize import EIGHT_BIT, dequantize, quantize

_STEPS = 255  # DynamicQuantizeLinear spreads its input's range over all of uint8.
_FIXED_POINT = 1 / 4  # Of a step. A sum of two rescaled operands may be worked out in fixed point.


def _require_exact(*operands: Value) -> None:
    """Raises `Unknown` for an operand with a tolerance, which these ops cannot carry into their results."""
    if any(x.tolerance is not None and x.tolerance.any() for x in operands):
        raise Unknown("a rule for an inexact input here")


def dynamic_quantize(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates DynamicQuantizeLinear, which gives the integers, their scale and their zero point."""
    _require_exact(x)
    low, high = float(x.array.min(initial=0)), float(x.array.max(initial=0))
    if low == high:  # The text gives an input of zeros the scale 1.
        zeros = np.zeros(x.array.shape, np.uint8)
        return [Value(zeros), Value(np.ones((), x.array.dtype)), Value(np.zeros((), np.uint8))]
    scale = np.array((high - low) / _STEPS, x.array.dtype)
    if not np.finfo(scale.dtype).tiny < scale < np.inf:
        raise Unknown("a scale for a range that is tiny or infinite")
    error = EPSILON[scale.dtype]
    is_exact = float(scale) * _STEPS == high - low

    def quantized(array: np.ndarray, zero: Value | None = None) -> Value:
        """A scale that was rounded moves each quotient as much as that error in the dividend would."""
        error_bound = None if is_exact else error * np.abs(array, dtype=np.float64)
        return quantize(sem, node, Value(array, error_bound), Value(scale), zero)[0]

    zero = quantized(np.array(-low, scale.dtype))
    y, *others = (quantized(x.array, Value(point)) for point in (zero.array, *alternatives(zero)))
    return [any_of(y, others), Value(scale, np.asarray(error * float(scale))), zero]


def matmul_integer(
    sem: Semantics, node: Node, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> list[Value]:
    """Evaluates MatMulInteger."""
    _require_exact(a)
    require({a.array.dtype.name, b.array.dtype.name} <= set(EIGHT_BIT), "the operands must be 8-bit")
    by_row, by_column = (np.zeros(()) if z is None else z.array.astype(np.float64) for z in (a_zero, b_zero))
    if by_row.ndim == 1 and by_row.size > 1:
        by_row = by_row.reshape(-1, 1)
    return [Value(np.asarray((a.array - by_row) @ (b.array - by_column)).astype(np.int32))]


def qlinear_add(sem: Semantics, node: Node, *args: Value | None) -> list[Value]:
    """Evaluates onnxruntime's own QLinearAdd: two DequantizeLinear, an Add and a QuantizeLinear in one."""
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (*args, None)[:8]
    assert a and a_scale and b and b_scale and scale
    _require_exact(a)
    (left,) = dequantize(sem, node, a, a_scale, a_zero)
    (right,) = dequantize(sem, node, b, b_scale, b_zero)
    total = Value(left.array + right.array, np.asarray(_FIXED_POINT * np.abs(scale.array)))
    return quantize(sem, node, total, scale, zero or Value(np.zeros((), a.array.dtype)))


OPS = (
    Op("DynamicQuantizeLinear", dynamic_quantize, traits=Trait.MIXES),
    Op("MatMulInteger", matmul_integer, traits=Trait.MIXES, operand_names=("w", "x_zero", "w_zero")),
    Op("com.microsoft.QLinearAdd", qlinear_add, traits=Trait.MIXES, operand_roles={"scale": (1, 4, 6)}),
)
