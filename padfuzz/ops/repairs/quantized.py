"""Rewrites of quantized ops into the arithmetic that defines them.

Each one's docstring is shown to users: see `__init__.py`.
"""

from __future__ import annotations

import numpy as np
from onnx import helper

from padfuzz.ops.repairs.site import Site, need


def _spread(site: Site, name: str, rank: int, axis: int, dtype: np.dtype) -> str:
    """Adds a scale or a zero point as a constant that broadcasts along its axis."""
    values = site.known(name)
    need(values.ndim <= 1)
    return site.constant(values.reshape([-1 if i == axis % rank else 1 for i in range(rank)]), dtype)


def _dequantized(site: Site, x: str, scale: str, zero: str, axis: int) -> str:
    """Adds the nodes that compute (x - zero) * scale."""
    rank = site.graph.values[x].ndim
    dtype = site.known(scale).dtype
    y = site.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))
    if zero:
        y = site.add("Sub", y, _spread(site, zero, rank, axis, dtype))
    return site.add("Mul", y, _spread(site, scale, rank, axis, dtype))


def dequantized_by_arithmetic(site: Site) -> None:
    """the DequantizeLinear as a Cast, a Sub and a Mul"""
    need(site.op == "DequantizeLinear" and site.x.ndim and site.x.itemsize == 1)
    _dequantized(site, site.data, site.operand(1), site.operand(2), site.attrs.get("axis", 1))


def convolved_in_float(site: Site) -> None:
    """the QLinearConv as a Conv in float, and a QuantizeLinear"""
    need(site.op == "QLinearConv")
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = site.node.inputs[:8]
    shape, dtype = (-1, *[1] * (site.x.ndim - 1)), site.known(x_scale).dtype
    steps = site.known(w).astype(np.float64) - site.known(w_zero).reshape(shape)
    operands = [steps * site.known(w_scale).reshape(shape)]
    if bias := site.operand(8):
        operands.append(site.known(bias) * site.known(w_scale).ravel() * site.known(x_scale).item())
    data = _dequantized(site, x, x_scale, x_zero, 1)
    y = site.add("Conv", data, *(site.constant(values, dtype) for values in operands), **site.attrs)
    site.add("QuantizeLinear", y, y_scale, y_zero)
