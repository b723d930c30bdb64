"""Concat: https://onnx.ai/onnx/operators/onnx__Concat.html"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops.arithmetic import SWAPPED_OPERANDS
from padfuzz.ops.core.base import ALL_OPERANDS, Choices, Family, StepRequest
from padfuzz.ops.core.features import Feature, StepContext
from padfuzz.ops.core.grid import either, grid_of
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value, require

_NEGATIVE_AXIS_SINCE = 11


def concat(sem: Semantics, node: Node, *parts: Value) -> list[Value]:
    """Evaluates Concat."""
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
    if axis < 0:
        return "negative"
    return "gt1" if axis > 1 else str(axis)


def _write_axis(context: StepContext, value: str) -> list[Plan]:
    rank = context.x.ndim
    if rank == 0:
        return []
    from_the_end = context.attrs.get("axis", 1) % rank - rank
    return [context.edited(axis={"negative": from_the_end, "gt1": rank - 1, "1": 1, "0": 0}[value])]


class Concat(Family):
    """The Concat op, which is drawn with two operands."""

    evaluate = staticmethod(concat)
    traits = Trait.EXACT | Trait.KEEPS_RANGE | Trait.SELECTS
    since = 4
    integers_since = 4
    swappable = True
    inexact_operands = ALL_OPERANDS
    features = (
        Feature("concat_axis", ("1", "gt1", "0", "negative"), _read_axis, _write_axis, words="Concat axis"),
        SWAPPED_OPERANDS,
    )
    misreadings = ()
    rule = "Concat joins its operands along the axis, in their order."
    parameters = Family.parameters
    elements_read = Family.elements_read

    def accepts(self, x: Tensor) -> bool:
        return len(x.shape) > 0

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        """Joins the two values that it is to read, or else one value with itself or with a constant."""
        rank = len(request.x.shape)
        axis = min(choices.pick((1, 1, 1, rank - 1, 2, 0)), rank - 1)
        negative = request.opset >= _NEGATIVE_AXIS_SINCE and choices.chance(25)
        step = request.step(self, {"axis": axis - rank if negative else axis})
        if len(request.inputs) == 1:
            shape = (*request.x.shape[:axis], choices.pick((1, 2)), *request.x.shape[axis + 1 :])
            constant = Tensor(shape, request.x.dtype, choices.pick(("weights", "signed-weights")), most=3)
            step = step.with_input(1, constant if choices.chance(50) else request.inputs[0])
        return step.edit(swapped=True) if choices.chance(30) else step

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        shape = list(inputs[0].shape)
        axis = step.attrs.get("axis", 1)
        shape[axis] = sum(x.shape[axis] for x in inputs)
        return [Tensor(tuple(shape), inputs[0].dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        x = inputs[0]
        axis = step.attrs.get("axis", 1)
        step = step.edit(axis=min(max(axis, -len(x.shape)), len(x.shape) - 1))
        for slot in range(1, len(inputs)):
            shape = list(x.shape)
            shape[step.attrs["axis"]] = inputs[slot].shape[axis]
            step = step.with_tensor(slot, shape=tuple(shape), dtype=x.dtype)
        return step


OPS = (Concat("Concat"),)
