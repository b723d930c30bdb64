"""Ops that make or rearrange tensors and do no arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Step, Tensor
from padfuzz.ops.core import exported
from padfuzz.ops.core.base import Choices, Family, Op, Place, Sizes
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Unknown, Value, affordable


def listed(node: Node, name: str, operand: Value | None) -> Any:
    """A list that older opsets give as an attribute and newer ones as an input."""
    return node.attrs.get(name) if operand is None else tuple(operand.array.tolist())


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
    return [Value(np.broadcast_to(value.reshape(()), shape.array.tolist()))]


def shape_of(sem: Semantics, node: Node, x: Value) -> list[Value]:
    return [Value(np.array(x.array.shape[node.attrs.get("start", 0) : node.attrs.get("end")], np.int64))]


def transpose(sem: Semantics, node: Node, x: Value) -> list[Value]:
    return [x.moved(lambda a: a.transpose(node.attrs.get("perm")))]


def flatten(sem: Semantics, node: Node, x: Value) -> list[Value]:
    shape, axis = x.array.shape, node.attrs.get("axis", 1)
    return [x.moved(lambda a: a.reshape(math.prod(shape[:axis]), math.prod(shape[axis:])))]


def squeeze(sem: Semantics, node: Node, x: Value, axes: Value | None = None) -> list[Value]:
    return [x.moved(lambda a: a.squeeze(listed(node, "axes", axes)))]


def unsqueeze(sem: Semantics, node: Node, x: Value, axes: Value | None = None) -> list[Value]:
    return [x.moved(lambda a: np.expand_dims(a, listed(node, "axes", axes)))]


def expand(sem: Semantics, node: Node, x: Value, shape: Value) -> list[Value]:
    out = np.broadcast_shapes(x.array.shape, tuple(shape.array.tolist()))
    affordable(out)
    return [x.moved(lambda a: np.broadcast_to(a, out))]


def gather(sem: Semantics, node: Node, x: Value, indices: Value) -> list[Value]:
    return [x.moved(lambda a: np.asarray(a.take(indices.array, node.attrs.get("axis", 0))))]


def _rotation(rank: int, *, to_first: bool) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1)) if to_first else (0, *range(2, rank), 1)


class Transpose(Family):
    """Around a Pad, it is drawn as TensorFlow's exports have it: between channels first and channels last."""

    evaluate = staticmethod(transpose)
    integers_since, features, misreadings = 1, (), ()
    parameters, cells_read = Op.parameters, Op.cells_read
    rule = "Transpose's output axis i is the input's axis perm[i]."

    def draw(self, c: Choices, place: Place) -> Step:
        rank = len(place.x.shape)
        if place.sizes is Sizes.CORNERS:
            return place.step(self, {"perm": _rotation(rank, to_first=place.channels_last)})
        rotations = [_rotation(rank, to_first=to_first) for to_first in (False, True)]
        return place.step(self, {"perm": c.pick([(*range(rank - 2), rank - 1, rank - 2), *rotations])})

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        shape, dtype = inputs[0][:2]
        return [
            Tensor(tuple([shape[axis] for axis in step.attrs.get("perm", range(len(shape))[::-1])]), dtype)
        ]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        perm, rank = step.attrs.get("perm"), len(inputs[0].shape)
        if perm is None or len(perm) == rank or rank < 2:
            return step
        return step.edit(perm=_rotation(rank, to_first=perm[-1:] != (1,)))


_SHAPED = {"structure": (1,)}
OPS = (
    Transpose("Transpose", selects=True),
    Op("Identity", identity, in_place=True, keeps_ties=True, exported=exported.identity),
    Op("Constant", constant),
    Op("ConstantOfShape", constant_of_shape, operand_roles={"structure": (0,)}),
    Op("Shape", shape_of),
    Op("Flatten", flatten, selects=True),
    Op("Squeeze", squeeze, selects=True, operand_roles=_SHAPED),
    Op("Unsqueeze", unsqueeze, selects=True, operand_roles=_SHAPED),
    Op("Expand", expand, selects=True, operand_roles=_SHAPED),
    Op("Gather", gather, selects=True, operand_roles={"index": (1,)}),
)
