"""A constant that the model stores as integers, behind a DequantizeLinear of its own."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.opsets import PER_AXIS_SINCE
from padfuzz.model.plan import Quantization, Tensor
from padfuzz.ops.core.base import Writer


def write_quantized(writer: Writer, stem: str, x: Tensor, how: Quantization) -> str:
    """Writes a constant as integers with a DequantizeLinear, and returns the name of that node's output."""
    per_axis = how.per_channel and writer.opset >= PER_AXIS_SINCE
    scales, zeros = (
        np.resize(values, x.shape[how.axis] if per_axis else ()) for values in (how.scales, how.zeros)
    )
    shift = zeros.reshape(-1, *[1] * (len(x.shape) - how.axis - 1)) if per_axis else zeros
    stored = np.clip(x.array() + shift, np.iinfo(how.dtype).min, np.iinfo(how.dtype).max)
    operands = {
        stem: (stored, how.dtype),
        f"{stem}_scale": (scales, x.dtype),
        f"{stem}_zero": (zeros, how.dtype),
    }
    names = [writer.constant(name, *operand) for name, operand in operands.items()]
    return writer.node("DequantizeLinear", *names, **({"axis": how.axis} if per_axis else {}))


def read_quantized(node: Node, values: Mapping[str, np.ndarray]) -> Tensor | None:
    """The constant that a node makes, if the node is one that `write_quantized` could have written."""
    if node.op != "DequantizeLinear" or node.attrs.keys() - {"axis"}:
        return None
    stored, scales = values[node.inputs[0]], values[node.inputs[1]]
    zeros = values[node.inputs[2]] if any(node.inputs[2:]) else np.zeros(scales.shape, stored.dtype)
    axis = node.attrs.get("axis", 1) % stored.ndim if scales.size > 1 else 0
    shift = zeros.reshape(-1, *[1] * (stored.ndim - axis - 1)) if zeros.size > 1 else zeros.item()
    how = Quantization(stored.dtype.name, tuple(scales.ravel().tolist()), tuple(zeros.ravel().tolist()), axis)
    return Tensor(stored.shape, scales.dtype.name, stored.astype(scales.dtype) - shift, quantized=how)
