"""The meaning of MaxUnpool: https://onnx.ai/onnx/operators/onnx__MaxUnpool.html"""

from __future__ import annotations

import math

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Shape
from padfuzz.ops.core.base import Attrs
from padfuzz.ops.core.semantics import Axis, Semantics, geometry
from padfuzz.ops.core.ties import alternatives, any_of, without_ties
from padfuzz.ops.core.values import Undefined, Value, affordable, require


def unpooled_axes(attrs: Attrs, shape: Shape) -> list[Axis]:
    """The windows of the pool that is undone, for an input of this shape and without an output_shape."""
    kernel = attrs.get("kernel_shape", ())
    rank, _, strides, _, pads = geometry(Node("MaxUnpool", (), (), attrs), shape[2:], kernel)
    axes = []
    for i, windows in enumerate(shape[2:]):
        begin, end = pads[i], pads[rank + i]
        size = (windows - 1) * strides[i] + kernel[i] - begin - end
        axes.append(Axis(size, kernel[i], strides[i], 1, begin, end, windows))
    return axes


def default_shape(attrs: Attrs, shape: Shape) -> Shape:
    """The output's shape if there is no output_shape."""
    return (*shape[:2], *[axis.size for axis in unpooled_axes(attrs, shape)])


def scattered(sem: Semantics, x: Value, indices: np.ndarray, where: np.ndarray, shape: Shape) -> Value:
    """Puts the elements of `x` that the mask `where` selects at their indices in a tensor of zeros."""
    at = indices[where]
    values = x.array[where]
    require(((at >= 0) & (at < math.prod(shape))).all(), "indices must lie inside the output")
    y = np.zeros(math.prod(shape), values.dtype)
    tolerance = np.zeros(y.shape)
    y[at] = values
    if x.tolerance is not None:
        np.maximum.at(tolerance, at, x.tolerance[where])
    # Overlapping windows repeat an index with the same value, which is no clash.
    clash = (y[at] != values) & ~(np.isnan(y[at]) & np.isnan(values))
    if clash.any():
        sem.notes.add("unpool-clash")
        tolerance[at[clash]] = np.inf
    return Value(y.reshape(shape), tolerance.reshape(shape) if tolerance.any() else None, grid=x.grid)


def unpool(
    sem: Semantics, node: Node, x: Value, indices: Value, output_shape: Value | None = None
) -> list[Value]:
    """Evaluates MaxUnpool. Where a MaxPool may have given any of several indices, each of them is right."""
    x = without_ties(x)
    shape = x.array.shape
    require(indices.array.shape == shape, "MaxUnpool takes one index for each value")
    default = default_shape(node.attrs, shape)
    out = default if output_shape is None else tuple(output_shape.array.tolist())
    require(len(out) == len(shape), "output_shape must have the input's rank")
    if min(out[1:]) <= 0:
        raise Undefined("zero-size")
    affordable(out)
    # The frame is the shape that the indices address. Where it is the smaller, zeros fill up the output.
    frame = out
    fits = default != out and all(0 < n <= m for n, m in zip(default, out, strict=True))
    if fits and sem.choose("unpool-frame", "given shape", "default shape") == "default shape":
        frame = default
    margins = [(0, m - n) for n, m in zip(frame, out, strict=True)]

    def result(at: np.ndarray, where: np.ndarray) -> Value:
        return scattered(sem, x, at, where, frame).moved(lambda array: np.pad(array, margins))

    everywhere = np.ones(shape, bool)
    y = result(indices.array, everywhere)
    if indices.ties is None:
        return [y]
    others = [result(at, everywhere) for at in alternatives(indices)]
    # A position stays 0 if every element that may go there goes elsewhere.
    is_settled = (indices.ties == indices.array[..., None]).all(-1)
    return [any_of(y, [*others, result(indices.array, is_settled)])]
