"""The ops that make or rearrange tensors and do no arithmetic. Of these, only Transpose is drawn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Step, Tensor
from padfuzz.ops.core.base import Choices, Family, Op, Sizes, StepRequest
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Unknown, Value, affordable


def _axes(node: Node, operand: Value | None) -> Any:
    """A node's axes, which older opsets give as an attribute and newer ones as an operand."""
    return node.attrs.get("axes") if operand is None else tuple(operand.array.tolist())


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


def transpose(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Transpose."""
    return [x.moved(lambda a: a.transpose(node.attrs.get("perm")))]


def flatten(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Flatten."""
    shape = x.array.shape
    axis = node.attrs.get("axis", 1)
    return [x.moved(lambda a: a.reshape(math.prod(shape[:axis]), math.prod(shape[axis:])))]


def squeeze(sem: Semantics, node: Node, x: Value, axes: Value | None = None) -> list[Value]:
    """Evaluates Squeeze."""
    return [x.moved(lambda a: a.squeeze(_axes(node, axes)))]


def unsqueeze(sem: Semantics, node: Node, x: Value, axes: Value | None = None) -> list[Value]:
    """Evaluates Unsqueeze."""
    return [x.moved(lambda a: np.expand_dims(a, _axes(node, axes)))]


def expand(sem: Semantics, node: Node, x: Value, shape: Value) -> list[Value]:
    """Evaluates Expand."""
    out = np.broadcast_shapes(x.array.shape, tuple(shape.array.tolist()))
    affordable(out)
    return [x.moved(lambda a: np.broadcast_to(a, out))]


def gather(sem: Semantics, node: Node, x: Value, indices: Value) -> list[Value]:
    """Evaluates Gather."""
    return [x.moved(lambda a: np.asarray(a.take(indices.array, node.attrs.get("axis", 0))))]


def _rotation(rank: int, *, to_first: bool) -> tuple[int, ...]:
    """The perm that moves the channels from the last axis to axis 1 if `to_first`, and else back."""
    if to_first:
        return (0, rank - 1, *range(1, rank - 1))
    return (0, *range(2, rank), 1)


_REARRANGES = Trait.EXACT | Trait.KEEPS_RANGE | Trait.SELECTS
"""The traits of an op whose output has just the elements of its input."""


class Transpose(Family):
    """The Transpose op.

    Around a Pad it is drawn as TensorFlow's exports have it: between channels first and channels last. In a
    block it may swap the last two axes instead.
    """

    evaluate = staticmethod(transpose)
    traits = _REARRANGES | Trait.PERMUTES_AXES
    integers_since = 1
    features = ()
    misreadings = ()
    parameters = Op.parameters
    elements_read = Op.elements_read
    rule = "Transpose's output axis i is the input's axis perm[i]."

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        rank = len(request.x.shape)
        if request.sizes is Sizes.CORNERS:
            return request.step(self, {"perm": _rotation(rank, to_first=request.channels_last)})
        rotations = [_rotation(rank, to_first=to_first) for to_first in (False, True)]
        return request.step(
            self, {"perm": choices.pick([(*range(rank - 2), rank - 1, rank - 2), *rotations])}
        )

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        perm = step.attrs.get("perm", reversed(range(len(x.shape))))
        return [Tensor(tuple([x.shape[axis] for axis in perm]), x.dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        perm = step.attrs.get("perm")
        rank = len(inputs[0].shape)
        if perm is None or len(perm) == rank or rank < 2:
            return step
        return step.edit(perm=_rotation(rank, to_first=perm[-1:] != (1,)))


OPS = (
    Transpose("Transpose"),
    Op("Identity", identity, traits=Trait.EXACT | Trait.KEEPS_RANGE | Trait.KEEPS_TIES, in_place=True),
    Op("Constant", constant, traits=Trait.EXACT),
    Op("ConstantOfShape", constant_of_shape, traits=Trait.EXACT, operand_roles={"structure": (0,)}),
    Op("Shape", shape_of, traits=Trait.EXACT | Trait.SHAPE_ONLY | Trait.NO_COPY),
    Op("Flatten", flatten, traits=_REARRANGES),
    Op("Squeeze", squeeze, traits=_REARRANGES, operand_roles={"structure": (1,)}),
    Op("Unsqueeze", unsqueeze, traits=_REARRANGES, operand_roles={"structure": (1,)}),
    Op("Expand", expand, traits=Trait.EXACT | Trait.SELECTS, operand_roles={"structure": (1,)}),
    Op("Gather", gather, traits=Trait.EXACT | Trait.SELECTS, operand_roles={"index": (1,)}),
)
