"""Concat: https://onnx.ai/onnx/operators/onnx__Concat.html"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops.arithmetic import SWAPPED_OPERANDS
from padfuzz.ops.core.base import Choices, Family, Place
from padfuzz.ops.core.features import Feature, StepContext
from padfuzz.ops.core.grid import either, grid_of
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Value, require

_NEGATIVE_AXIS_SINCE = 11


def concat(sem: Semantics, node: Node, *parts: Value) -> list[Value]:
    axis = node.attrs.get("axis", 1)
    require(axis >= 0 or sem.opset >= _NEGATIVE_AXIS_SINCE, "Concat's axis may be negative from opset 11")
    require(len({part.array.dtype for part in parts}) == 1, "all operands must have one type")
    y = np.concatenate([part.array for part in parts], axis)
    if all(part.tolerance is None for part in parts):
        return [Value(y)]
    tolerances = [np.zeros(p.array.shape) if p.tolerance is None else p.tolerance for p in parts]
    return [Value(y, np.concatenate(tolerances, axis), grid=either(map(grid_of, parts)))]


def _read_axis(context: StepContext) -> str:
    axis = context.attrs.get("axis", 1)
    return "negative" if axis < 0 else "gt1" if axis > 1 else str(axis)


def _write_axis(context: StepContext, value: str) -> list[Plan]:
    rank, now = context.x.ndim, context.attrs.get("axis", 1)
    return (
        [context.edited(axis={"negative": now % rank - rank, "gt1": rank - 1, "1": 1, "0": 0}[value])]
        if rank
        else []
    )


class Concat(Family):
    evaluate = staticmethod(concat)
    selects = True
    since, integers_since, swappable, inexact_operands = 4, 4, True, range(2**31)
    features = (
        Feature("concat_axis", ("1", "gt1", "0", "negative"), _read_axis, _write_axis, words="Concat axis"),
        SWAPPED_OPERANDS,
    )
    misreadings, rule = (), "Concat joins its operands along the axis, in their order."
    parameters, cells_read = Family.parameters, Family.cells_read

    def draw(self, c: Choices, place: Place) -> Step:
        """Of the values that it reads, of one value twice, or of a value and a constant."""
        rank = len(place.x.shape)
        axis = min(c.pick((1, 1, 1, rank - 1, 2, 0)), rank - 1)
        negative = place.opset >= _NEGATIVE_AXIS_SINCE and c.chance(25)
        step = place.step(self, {"axis": axis - rank if negative else axis})
        if len(place.inputs) == 1:
            shape = (*place.x.shape[:axis], c.pick((1, 2)), *place.x.shape[axis + 1 :])
            constant = Tensor(shape, place.x.dtype, c.pick(("weights", "signed-weights")), most=3)
            step = step.with_input(1, constant if c.chance(50) else place.inputs[0])
        return step.edit(swapped=c.chance(30) or None)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        shape, axis = list(inputs[0].shape), step.attrs.get("axis", 1)
        shape[axis] = sum(x.shape[axis] for x in inputs)
        return [Tensor(tuple(shape), inputs[0].dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        x, axis = inputs[0], step.attrs.get("axis", 1)
        step = step.edit(axis=min(max(axis, -len(x.shape)), len(x.shape) - 1))
        for slot in range(1, len(inputs)):
            shape = list(x.shape)
            shape[step.attrs["axis"]] = inputs[slot].shape[axis]
            step = step.with_tensor(slot, shape=tuple(shape), dtype=x.dtype)
        return step


OPS = (Concat("Concat"),)
