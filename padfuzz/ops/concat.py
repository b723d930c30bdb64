"""Concat: https://onnx.ai/onnx/operators/onnx__Concat.html"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import pruned
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.arithmetic import SWAPPED_OPERANDS
from padfuzz.ops.core.base import ALL_OPERANDS, Choices, Family, StepRequest
from padfuzz.ops.core.features import Feature, StepContext, Tag, condition, switch
from padfuzz.ops.core.grid import either, grid_of
from padfuzz.ops.core.joining import Joining
from padfuzz.ops.core.quantized_operands import OPERAND_FEATURES, maybe_quantized
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value, require
from padfuzz.ops.shaping.family import draw_small_shape

_NEGATIVE_AXIS_SINCE = 11
# In these tables, an option that is listed twice is twice as likely.
_COUNTS = (2, 2, 2, 2, 2, 2, 1, 3, 3, 3)
_FURTHER_OPERANDS = (*["itself"] * 3, *["constant"] * 5, "empty")
_MIXED_OPERANDS = {"nearly nothing": ("empty", "empty", "empty", "constant", "constant")}
"""By the styles that a pattern may ask for, what stands in for `_FURTHER_OPERANDS`."""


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


def _read_count(context: StepContext) -> str:
    count = len(context.step.inputs)
    return "gt2" if count > 2 else str(count)


def _write_count(context: StepContext, value: str) -> Iterator[Plan]:
    """The plan with only some of a step's further operands, or with its first one repeated."""
    first, *others = context.step.inputs
    wanted = 2 if value == "gt2" else int(value) - 1
    for kept in combinations(others + [first] * (wanted - len(others)), wanted):
        yield pruned(context.replaced(context.step._replace(inputs=(first, *kept))))


def _has_empty_operand(context: StepContext) -> bool:
    return any(context.value(x).size == 0 for x in context.step.inputs)


def _is_empty_across(context: StepContext) -> bool:
    """Whether the operands have no elements, and yet may add to the length of the axis."""
    sizes = list(context.y.shape)
    del sizes[context.attrs.get("axis", 1)]
    return 0 in sizes


def _empty_constants(context: StepContext) -> dict[int, Tensor]:
    """By slot, the constants without elements. Beside an empty input, that may be all that they can be."""
    operands = enumerate(context.step.inputs if context.x.size else ())
    return {slot: x for slot, x in operands if isinstance(x, Tensor) and 0 in x.shape}


def _write_empty_constant(context: StepContext, value: str) -> Iterator[Plan]:
    step = context.step
    if value == "no":
        for slot, x in _empty_constants(context).items():
            step = step.with_tensor(slot, shape=tuple(size or 1 for size in x.shape), data="weights")
    elif context.x.ndim:
        shape = list(context.x.shape)
        shape[context.attrs.get("axis", 1)] = 0
        step = step.with_tensor(len(step.inputs) - 1, shape=tuple(shape), data="weights")
    yield context.replaced(step)


def _draw_axis(choices: Choices, request: StepRequest) -> int:
    """Draws an axis. After another Concat it is often the same one, so that the two can merge."""
    rank = len(request.x.shape)
    if request.upstream and request.upstream[0].op == "Concat" and choices.chance(50):
        return request.upstream[0].attrs["axis"]
    axis = min(choices.pick((1, 1, 1, rank - 1, 2, 0, 0)), rank - 1)
    return axis - rank if request.opset >= _NEGATIVE_AXIS_SINCE and choices.chance(25) else axis


def _draw_operand(choices: Choices, request: StepRequest, axis: int) -> str | Tensor:
    kind = choices.pick(_MIXED_OPERANDS.get(request.style, _FURTHER_OPERANDS))
    if kind == "itself" and not request.keeps_shape:
        return request.inputs[0]
    shape = list(request.x.shape)
    shape[axis] = 0 if kind == "empty" or request.keeps_shape else choices.pick((1, 2))
    return Tensor(tuple(shape), request.x.dtype, choices.pick(("weights", "signed-weights")), most=3)


class Concat(Family, Joining):
    """The Concat op. It joins all the values that it is to read, and fills up to three operands at random.

    In the style "channels" it mostly joins just those values, in their order and along the channels.
    """

    evaluate = staticmethod(concat)
    traits = Trait.EXACT | Trait.KEEPS_RANGE | Trait.SELECTS
    since = 4
    integers_since = 4
    swappable = True
    inexact_operands = ALL_OPERANDS
    features = (
        Feature(
            "concat_axis",
            ("1", "gt1", "0", "negative"),
            _read_axis,
            _write_axis,
            words="Concat axis",
            tags=Tag.CHOOSES_AN_AXIS,
        ),
        SWAPPED_OPERANDS,
        Feature(
            "concat_operands",
            ("2", "1", "gt2"),
            _read_count,
            _write_count,
            words="Concat operands",
            only_if_used=True,
            phrases={"1": "one operand", "gt2": "more than two operands", "2": "two operands"},
        ),
        switch(
            "concat_empty_constant",
            _empty_constants,
            _write_empty_constant,
            words="an empty constant",
            only_if_used=True,
        ),
        condition(
            "concat_empty_across",
            "operands that are empty on another axis",
            _is_empty_across,
            only_if_used=True,
            unusual=frozenset({"yes"}),
            implies=("data",),
        ),
        condition("concat_empty", "an empty operand", _has_empty_operand, only_if_used=True),
        *OPERAND_FEATURES,
    )
    misreadings = ()
    rule = "Concat joins its operands along the axis, in their order."
    shape_rule = rule
    parameters = Family.parameters
    elements_read = Family.elements_read

    def accepts(self, x: Tensor) -> bool:
        return len(x.shape) > 0

    def draw_shape(self, choices: Choices, rank: int) -> Shape:
        return draw_small_shape(choices, rank, empty_percent=6)

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        """Joins the values that it is to read. To a single one it adds that value again, or constants."""
        if request.style == "channels" and len(request.x.shape) > 1 and choices.chance(85):
            return request.step(self, {"axis": 1})
        axis = _draw_axis(choices, request)
        count = choices.pick(_COUNTS) if len(request.inputs) == 1 else choices.pick((2, 2, 2, 3))
        step = request.step(self, {"axis": axis})
        for slot in range(len(request.inputs), count):
            operand = _draw_operand(choices, request, axis)
            if slot == 1 and isinstance(operand, Tensor) and 0 not in operand.shape:
                operand = maybe_quantized(choices, request, operand)
            step = step.with_input(slot, operand)
        return step.edit(swapped=True) if count > 1 and choices.chance(35) else step

    def fits(self, step: Step, shapes: Sequence[Shape]) -> bool:
        if len({len(shape) for shape in shapes}) > 1:
            return False
        axis = step.attrs.get("axis", 1) % len(shapes[0])
        return len({shape[:axis] + shape[axis + 1 :] for shape in shapes}) == 1

    def plainer(self, step: Step) -> Iterator[Step]:
        """The steps that lack one of more than two operands. What computed it can then go too."""
        if len(step.inputs) <= 2:
            return
        for slot in range(len(step.inputs)):
            inputs = step.inputs[:slot] + step.inputs[slot + 1 :]
            if isinstance(inputs[0], str):
                yield step._replace(inputs=inputs)

    def oddness(self, step: Step) -> int:
        return max(0, len(step.inputs) - 2)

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
