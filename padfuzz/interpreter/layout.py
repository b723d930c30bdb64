"""Ops that make or rearrange tensors and do no arithmetic."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from padfuzz.interpreter.semantics import Semantics
from padfuzz.interpreter.values import Unknown, Value, affordable, require
from padfuzz.model.case import Node


def _listed(node: Node, name: str, operand: Value | None) -> Any:
    """A list that older opsets give as an attribute and newer ones as an input."""
    return node.attrs.get(name) if operand is None else tuple(operand.array.tolist())


def reshape(sem: Semantics, node: Node, x: Value, shape: Value | None = None) -> list[Value]:
    wanted, old = _listed(node, "shape", shape), x.array.shape
    require(
        wanted is not None and (shape is None) == (sem.opset < 5), "Reshape's shape is an input from opset 5"
    )
    require(
        wanted.count(-1) <= 1 and min(wanted, default=0) >= -1, "a shape may have one -1, and nothing lower"
    )
    if not node.attrs.get("allowzero"):
        require(0 not in wanted[len(old) :], "a 0 must have an input dimension to copy")
        wanted = tuple([size or old[axis] for axis, size in enumerate(wanted)])
    if -1 in wanted:
        rest = -math.prod(wanted)
        require(rest, "-1 cannot be inferred beside a dimension of size 0")
        wanted = tuple([x.array.size // rest if size == -1 else size for size in wanted])
    require(math.prod(wanted) == x.array.size, "Reshape must keep the number of elements")
    return [x.moved(lambda a: a.reshape(wanted))]


def identity(sem: Semantics, node: Node, x: Value) -> list[Value]:
    return [x]


def constant(sem: Semantics, node: Node) -> list[Value]:
    ((name, value),) = node.attrs.items()
    if name == "value":
        return [Value(value)]
    if name.rstrip("s") not in ("value_int", "value_float"):
        raise Unknown(f"Constant with {name}")
    return [Value(np.array(value, np.int64 if "int" in name else np.float32))]


def constant_of_shape(sem: Semantics, node: Node, shape: Value) -> list[Value]:
    value = node.attrs.get("value", np.zeros(1, np.float32))
    affordable(shape.array.tolist())
    return [Value(np.full(shape.array.tolist(), value.item(), value.dtype))]


def shape_of(sem: Semantics, node: Node, x: Value) -> list[Value]:
    return [Value(np.array(x.array.shape[node.attrs.get("start", 0) : node.attrs.get("end")], np.int64))]


def transpose(sem: Semantics, node: Node, x: Value) -> list[Value]:
    return [x.moved(lambda a: a.transpose(node.attrs.get("perm")))]


def flatten(sem: Semantics, node: Node, x: Value) -> list[Value]:
    shape, axis = x.array.shape, node.attrs.get("axis", 1)
    return [x.moved(lambda a: a.reshape(math.prod(shape[:axis]), math.prod(shape[axis:])))]


def squeeze(sem: Semantics, node: Node, x: Value, axes: Value | None = None) -> list[Value]:
    return [x.moved(lambda a: a.squeeze(_listed(node, "axes", axes)))]


def unsqueeze(sem: Semantics, node: Node, x: Value, axes: Value | None = None) -> list[Value]:
    return [x.moved(lambda a: np.expand_dims(a, _listed(node, "axes", axes)))]


def expand(sem: Semantics, node: Node, x: Value, shape: Value) -> list[Value]:
    out = np.broadcast_shapes(x.array.shape, tuple(shape.array.tolist()))
    affordable(out)
    return [x.moved(lambda a: np.broadcast_to(a, out))]


def gather(sem: Semantics, node: Node, x: Value, indices: Value) -> list[Value]:
    return [x.moved(lambda a: np.asarray(a.take(indices.array, node.attrs.get("axis", 0))))]


def concat(sem: Semantics, node: Node, *parts: Value) -> list[Value]:
    axis, tolerance = node.attrs.get("axis", 1), None
    if any(part.tolerance is not None for part in parts):
        tolerance = np.concatenate(
            [np.zeros(p.array.shape) if p.tolerance is None else p.tolerance for p in parts], axis
        )
    return [Value(np.concatenate([part.array for part in parts], axis), tolerance)]


def slice_of(sem: Semantics, node: Node, x: Value, *operands: Value | None) -> list[Value]:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = (
        _listed(node, *pair) for pair in zip(names, (*operands, *[None] * 4), strict=False)
    )
    index = [slice(None)] * x.array.ndim
    for i, axis in enumerate(axes or range(len(starts))):
        # Unlike Python, ONNX clamps a start before the first element to it, even going backwards.
        index[axis] = slice(max(starts[i], -x.array.shape[axis]), ends[i], steps[i] if steps else 1)
    return [x.moved(lambda a: a[tuple(index)])]
