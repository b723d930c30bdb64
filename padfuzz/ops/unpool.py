"""MaxUnpool, which is judged and never drawn: https://onnx.ai/onnx/operators/onnx__MaxUnpool.html"""

from __future__ import annotations

import math

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Op
from padfuzz.ops.core.semantics import Semantics, geometry
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Undefined, Value, require


def unpool(
    sem: Semantics, node: Node, x: Value, indices: Value, output_shape: Value | None = None
) -> list[Value]:
    """Evaluates MaxUnpool."""
    shape = x.array.shape
    kernel = node.attrs.get("kernel_shape", ())
    at = indices.array.ravel()
    require(indices.array.shape == shape, "MaxUnpool takes one index for each value")
    rank, _, strides, _, pads = geometry(node, shape[2:], kernel)
    sizes = [(shape[2 + i] - 1) * strides[i] + kernel[i] - pads[i] - pads[rank + i] for i in range(rank)]
    default = (*shape[:2], *sizes)
    out = default if output_shape is None else tuple(output_shape.array.tolist())
    require(len(out) == len(shape), "output_shape must have the input's rank")
    if min(out[1:]) <= 0:
        raise Undefined("zero-size")
    # The frame is the shape that the indices address. Where it is the smaller, zeros fill up the output.
    frame = out
    fits = default != out and all(0 < n <= m for n, m in zip(default, out, strict=True))
    if fits and sem.choose("unpool-frame", "given shape", "default shape") == "default shape":
        frame = default
    require(((at >= 0) & (at < math.prod(frame))).all(), "indices must lie inside the output")
    y = np.zeros(math.prod(frame), x.array.dtype)
    tolerance = np.zeros(math.prod(frame))
    y[at] = x.array.ravel()
    if x.tolerance is not None:
        np.maximum.at(tolerance, at, x.tolerance.ravel())
    # Overlapping windows repeat an index with the same value, which is no clash.
    clash = y[at] != x.array.ravel()
    if clash.any():
        sem.notes.add("unpool-clash")
        tolerance[at[clash]] = np.inf
    margins = [(0, m - n) for n, m in zip(frame, out, strict=True)]
    flat = Value(y, tolerance if tolerance.any() else None)
    return [flat.moved(lambda array: np.pad(array.reshape(frame), margins))]


AMBIGUITIES = (
    Ambiguity(
        "unpool-frame",
        Permits.REFUSAL,
        "Do MaxUnpool's indices address output_shape, or the shape it would have without it?",
    ),
    Ambiguity("unpool-clash", Permits.REFUSAL, "When two values share an index, MaxUnpool may keep either."),
)
OPS = (Op("MaxUnpool", unpool, traits=Trait.EXACT, operand_roles={"structure": (1, 2)}),)
