"""Identity, and the ops with which models make constants and masks and read shapes. Only Identity is drawn.

https://onnx.ai/onnx/operators/onnx__Range.html, and the pages beside it.
"""

from __future__ import annotations

import math

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.base import Op
from padfuzz.ops.core.doubt import inexact_elements
from padfuzz.ops.core.grid import grid_of, holds_exactly
from padfuzz.ops.core.semantics import Semantics, ceil_div
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import EPSILON, Grid, Unknown, Value, affordable, require, widened
from padfuzz.ops.elementwise import Elementwise, plain_type


def identity(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Identity."""
    return [x]


def constant(sem: Semantics, node: Node) -> list[Value]:
    """Evaluates Constant, unless its value is a string or a sparse tensor."""
    ((name, value),) = node.attrs.items()
    if name == "value":
        return [Value(value)]
    if name not in ("value_int", "value_ints", "value_float", "value_floats"):
        raise Unknown(f"Constant with {name}")
    return [Value(np.array(value, np.int64 if "int" in name else np.float32))]


def constant_of_shape(sem: Semantics, node: Node, shape: Value) -> list[Value]:
    """Evaluates ConstantOfShape."""
    value = node.attrs.get("value", np.zeros(1, np.float32))
    affordable(shape.array.tolist())
    return [Value(np.broadcast_to(value.reshape(()), shape.array.tolist()))]


def shape_of(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Shape."""
    return [Value(np.array(x.array.shape[node.attrs.get("start", 0) : node.attrs.get("end")], np.int64))]


def gather(sem: Semantics, node: Node, x: Value, indices: Value) -> list[Value]:
    """Evaluates Gather."""
    axis = node.attrs.get("axis", 0)
    size = x.array.shape[axis]
    require(((-size <= indices.array) & (indices.array < size)).all(), "an index is out of range")
    return [x.moved(lambda a: np.asarray(a.take(indices.array, axis)))]


def size_of(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Size."""
    return [Value(np.array(x.array.size, np.int64))]


def _float_range(
    sem: Semantics, node: Node, start: np.ndarray, limit: np.ndarray, delta: np.ndarray
) -> Value:
    """A Range of floats. A runtime may multiply `delta`, or add it again and again."""
    dtype = start.dtype
    is_stashed = dtype == np.float16 and node.attrs.get("stash_type", 1) == 1
    working = np.dtype(np.float32) if is_stashed else dtype
    first, last, step = np.array([start, limit, delta], working)
    # The spec's formula for the length, in the working type, in float64, and in a mixture of the two.
    spans = (float(last - first), float(last) - float(first))
    quotients = [float((last - first) / step), *(span / float(step) for span in spans)]
    if not all(map(math.isfinite, quotients)):
        raise Unknown("a Range whose length is not finite")
    count, *other_counts = {max(math.ceil(quotient), 0) for quotient in quotients}
    if other_counts:
        raise Unknown("a Range whose length depends on rounding")
    affordable((count,))
    offsets = np.arange(count) * float(step)
    exact, magnitude = float(first) + offsets, abs(float(first)) + np.abs(offsets)
    grid = grid_of(np.array([first, step]))
    if grid is not None and holds_exactly(dtype, Grid(grid.step, magnitude.max(initial=0))):
        return Value(exact.astype(dtype))
    return widened(sem.rounded(exact, magnitude, 1, dtype), magnitude * np.arange(count) * EPSILON[working])


def range_of(sem: Semantics, node: Node, *operands: Value) -> list[Value]:
    """Evaluates Range, whose operands are its start, its limit and its step."""
    if inexact_elements(operands[0]).any():
        raise Unknown("Range with an inexact operand")
    start, limit, delta = (x.array.reshape(()) for x in operands)
    require(start.dtype == limit.dtype == delta.dtype, "the operands must have one type")
    require(delta != 0, "delta may not be 0")
    if start.dtype.kind == "f":
        return [_float_range(sem, node, start, limit, delta)]
    count = max(ceil_div(int(limit) - int(start), int(delta)), 0)
    affordable((count,))
    return [Value((start + np.arange(count) * delta).astype(start.dtype))]


def tile(sem: Semantics, node: Node, x: Value, repeats: Value, axis: Value | None = None) -> list[Value]:
    """Evaluates Tile. Before opset 6, it repeats its input along one axis."""
    counts = repeats.array.tolist()
    if axis is not None:
        counts = [1] * x.array.ndim
        counts[int(axis.array.item())] = int(repeats.array.item())
    require(np.shape(counts) == (x.array.ndim,), "repeats must have one number for each axis")
    require(min(counts, default=0) >= 0, "repeats may not be negative")
    affordable((x.array.size, *counts))
    return [x.moved(lambda a: np.tile(a, counts))]


def _diagonals(shape: tuple[int, ...]) -> np.ndarray:
    """How far each element of a matrix lies above the main diagonal."""
    rows, columns = shape
    affordable(shape)
    return np.arange(columns) - np.arange(rows)[:, None]


def trilu(sem: Semantics, node: Node, x: Value, k: Value | None = None) -> list[Value]:
    """Evaluates Trilu."""
    require(x.array.ndim >= 2, "the input must be a matrix, or a stack of them")
    last = 0 if k is None else k.array.item()
    diagonals = _diagonals(x.array.shape[-2:])
    kept = diagonals >= last if node.attrs.get("upper", 1) else diagonals <= last
    return [x.moved(lambda a: np.where(kept, a, np.zeros((), a.dtype)))]


def eye_like(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates EyeLike."""
    require(x.array.ndim == 2, "the input must be a matrix")
    dtype = plain_type(node.attrs["dtype"]) if "dtype" in node.attrs else x.array.dtype
    return [Value((_diagonals(x.array.shape) == node.attrs.get("k", 0)).astype(dtype))]


OPS = (
    Elementwise(
        "Identity",
        evaluate=identity,
        traits=Trait.EXACT | Trait.KEEPS_RANGE | Trait.KEEPS_TIES,
        integers_since=1,
        rule="Identity's output is its input.",
    ),
    Op("Constant", constant, traits=Trait.EXACT),
    Op("ConstantOfShape", constant_of_shape, traits=Trait.EXACT, operand_roles={"structure": (0,)}),
    Op("Shape", shape_of, traits=Trait.EXACT | Trait.SHAPE_ONLY | Trait.NO_COPY),
    Op("Gather", gather, traits=Trait.EXACT | Trait.SELECTS, operand_roles={"index": (1,)}),
    Op("Size", size_of, traits=Trait.EXACT | Trait.SHAPE_ONLY | Trait.NO_COPY | Trait.SHAPE_ARITHMETIC),
    Op(
        "Range",
        range_of,
        traits=Trait.SIZED_BY_FLOATS | Trait.SHAPE_ARITHMETIC,
        operand_roles={"structure": (0, 1, 2)},
    ),
    Op("Tile", tile, traits=Trait.EXACT | Trait.SELECTS, operand_roles={"structure": (1, 2)}),
    Op("Trilu", trilu, traits=Trait.EXACT | Trait.SELECTS),
    Op("EyeLike", eye_like, traits=Trait.EXACT | Trait.SHAPE_ONLY, value_range=(0, 1)),
)
