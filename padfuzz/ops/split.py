"""Split: https://onnx.ai/onnx/operators/onnx__Split.html

Whatever form the opset gives them, its step has one of two attributes: `split`, the lengths of its parts, or
`num_outputs`, for parts of equal length. It may have fewer outputs than parts: the others are left unread.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import pruned
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, StepRequest, Writer
from padfuzz.ops.core.features import Feature, Parameter, StepContext, Tag, condition, switch
from padfuzz.ops.core.further_outputs import with_further_outputs
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Semantics, ceil_div
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.twins import unlike_a_twin
from padfuzz.ops.core.values import Unknown, Value, require
from padfuzz.ops.shaping.family import Rearranging, draw_axis_signs, require_known_axes

_SINCE = 2  # Split-1 has no default axis, and may take its lengths as floats.
_OPERAND_SINCE = 13
_NUM_OUTPUTS_SINCE = 18


def _equal_lengths(size: int, count: int, opset: int) -> Shape:
    """The lengths of so many equal parts. From opset 18, the last may be shorter."""
    length = ceil_div(size, count)
    last = size - (count - 1) * length
    if last != length:
        require(opset >= _NUM_OUTPUTS_SINCE, "before opset 18, equal parts must divide the axis")
        if last <= 0:
            raise Unknown("a Split whose equal parts leave nothing for the last")
    return (*[length] * (count - 1), last)


def _lengths(attrs: Attrs, shape: Shape, opset: int) -> Shape:
    """The lengths of the parts, from a step's attributes."""
    size = shape[attrs.get("axis", 0)]
    if "split" not in attrs:
        return _equal_lengths(size, attrs["num_outputs"], opset)
    lengths = attrs["split"]
    require(sum(lengths) == size and min(lengths) >= 0, "Split's lengths must add up to the axis")
    return lengths


def _step_attributes(node: Node, split: np.ndarray | None) -> Attrs:
    if split is not None:
        return node.attrs | {"split": tuple(split.tolist())}
    return node.attrs if "split" in node.attrs else {"num_outputs": len(node.outputs)} | node.attrs


def split(sem: Semantics, node: Node, x: Value, operand: Value | None = None) -> list[Value]:
    """Evaluates Split."""
    if sem.opset < _SINCE:
        raise Unknown("Split before opset 2")
    if sem.opset >= _NUM_OUTPUTS_SINCE:
        require((operand is None) == ("num_outputs" in node.attrs), "Split has either split or num_outputs")
    axis = node.attrs.get("axis", 0)
    require_known_axes(sem, [axis])
    attrs = _step_attributes(node, None if operand is None else operand.array)
    require(_count(attrs) == len(node.outputs), "Split must have an output for each part")
    lengths = _lengths(attrs, x.array.shape, sem.opset)
    parts = [np.arange(end - length, end) for length, end in zip(lengths, accumulate(lengths), strict=True)]
    return [x.moved(partial(np.take, indices=part, axis=axis)) for part in parts]


class DefaultAxisOne(Misreading):
    """Split's axis were 1 by default"""

    name = "split-default-axis-1"
    rule = "Without an axis, Split cuts axis 0."
    predicate = "default axis to 1 instead of 0"

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        """Equal parts seldom divide the wrong axis, so the last ones take what is left, if anything."""
        if node.op in DefaultAxisOne.ops and "axis" not in node.attrs and args[0].array.ndim > 1:
            size, count = args[0].array.shape[1], len(node.outputs)
            borders = np.minimum(np.arange(count + 1) * ceil_div(size, count), size)
            node = node._replace(attrs={"axis": 1, "split": tuple(np.diff(borders).tolist())} | node.attrs)
        return super().read(node, args)


def _count(attrs: Attrs) -> int:
    """The number of a step's parts."""
    return len(attrs["split"]) if "split" in attrs else attrs["num_outputs"]


def _lengths_at(context: StepContext) -> Shape:
    return _lengths(context.attrs, context.x.shape, context.plan.opset)


def _leaves_a_remainder(context: StepContext) -> bool:
    return "split" not in context.attrs and len(set(_lengths_at(context))) > 1


def _write_lengths(context: StepContext, value: str) -> list[Plan]:
    if value == "yes":
        return [context.edited(split=_lengths_at(context), num_outputs=None)]
    return [context.edited(split=None, num_outputs=_count(context.attrs))]


def _read_count(context: StepContext) -> str:
    count = _count(context.attrs)
    return "gt2" if count > 2 else str(count)


def _with_count(context: StepContext, count: int) -> Iterator[Plan]:
    """The plan with another number of parts, and without the outputs that it then lacks."""
    step = context.step._replace(outputs=context.step.outputs[:count])
    if "split" in step.attrs:
        step = step.edit(split=(*step.attrs["split"], *[1] * count)[:count])  # `repair` makes them add up.
    else:
        step = step.edit(num_outputs=count)
    lost = context.step.outputs[count:]
    plan = context.replaced(step)
    if not any(name and plan.readers(name) for name in lost):
        yield pruned(plan._replace(outputs=tuple([name for name in plan.outputs if name not in lost])))


def _read_axis(context: StepContext) -> str:
    axis = context.attrs.get("axis")
    if axis is None:
        return "absent"
    if axis < 0:
        return "negative"
    return "gt0" if axis > 0 else "0"


def _write_axis(context: StepContext, value: str) -> list[Plan]:
    rank = context.x.ndim
    axis = context.attrs.get("axis", 0) % rank
    return [
        context.edited(axis={"absent": None, "0": 0, "gt0": axis or rank - 1, "negative": axis - rank}[value])
    ]


def _draw_lengths(choices: Choices, size: int, count: int) -> Shape:
    """Draws lengths that add up to a size. The first is not 0, since another step may read that part."""
    ends = sorted([choices.pick(range(1, size + 1)) for _ in range(count - 1)])
    return tuple([end - start for start, end in zip([0, *ends], [*ends, size], strict=True)])


class Split(Rearranging):
    """The Split op. A later step reads its first part, and the others are graph outputs."""

    evaluate = staticmethod(split)
    traits = Rearranging.traits | Trait.SHAPE_ARITHMETIC
    since = integers_since = _SINCE
    operands_since = _OPERAND_SINCE
    operand_roles = {"structure": (1,)}
    empty_percent = 0
    features = (
        Feature(
            "split_parts",
            ("1", "2", "gt2"),
            _read_count,
            lambda context, value: _with_count(context, 3 if value == "gt2" else int(value)),
            words="Split parts",
            phrases={
                "1": "one part",
                "2": "two parts",
                "gt2": "more than two parts",
                "2 gt2": "several parts",
            },
            nearly_always=frozenset({"2", "gt2"}),
        ),
        Feature(
            "split_axis",
            ("absent", "0", "gt0", "negative"),
            _read_axis,
            _write_axis,
            words="Split axis",
            rare=("0",),
            tags=Tag.CHOOSES_AN_AXIS,
        ),
        switch(
            "split_lengths",
            lambda c: "split" in c.attrs,
            _write_lengths,
            words="lengths given",
            phrases={"yes": "split lengths given"},
            tags=Tag.OFTEN_GIVEN,
        ),
        unlike_a_twin("split_counts_differ", "unequal output counts", lambda c: _count(c.attrs), _with_count),
        # Of two conditions that fit equally well, triage names the first.
        condition(
            "split_remainder",
            "a num_outputs that does not divide the axis",
            _leaves_a_remainder,
            implies=("split_parts",),
        ),
        condition(
            "split_uneven",
            "parts of different lengths",
            lambda c: len(set(_lengths_at(c))) > 1,
            implies=("split_parts",),
        ),
        condition("split_empty", "an empty part", lambda c: 0 in _lengths_at(c), unusual=frozenset({"yes"})),
    )
    misreadings = (DefaultAxisOne,)
    rule = "Split cuts an axis into parts of the given lengths, or into equal ones with a shorter last."
    shape_rule = rule

    def accepts(self, x: Tensor) -> bool:
        return super().accepts(x) and 0 not in x.shape

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        shape = request.x.shape
        axis = choices.pick([axis for axis, size in enumerate(shape) if size > 1] or [0])
        size = shape[axis]
        count = 1 if request.keeps_shape else min(choices.pick((1, 2, 2, 2, 3, 3)), size)
        leaves_a_last_part = (count - 1) * ceil_div(size, count) < size
        can_be_equal = size % count == 0 or (request.opset >= _NUM_OUTPUTS_SINCE and leaves_a_last_part)
        if can_be_equal and choices.chance(55):
            step = request.step(self, {"num_outputs": count})
        else:
            step = request.step(self, {"split": _draw_lengths(choices, size, count)})
        if axis > 0 or choices.chance(50):
            step = step.edit(axis=draw_axis_signs(choices, request, [axis], len(shape))[0])
        if choices.chance(20):
            return step  # Its further parts are left unread.
        return with_further_outputs(step, [f"part{i}" for i in range(1, count)])

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        if "split" not in step.attrs:
            return (step if writer.opset >= _NUM_OUTPUTS_SINCE else step.edit(num_outputs=None)).attrs, []
        if writer.opset < _OPERAND_SINCE:
            return step.attrs, []
        return step.edit(split=None).attrs, [writer.constant("split", step.attrs["split"])]

    def least_outputs(self, step: Step, opset: int) -> int:
        return _count(step.attrs)

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        return _step_attributes(node, operands[1] if len(operands) > 1 else None)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        axis = step.attrs.get("axis", 0) % len(x.shape)
        lengths = _lengths(step.attrs, x.shape, sem.opset)
        return [Tensor((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype) for length in lengths]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Moves the axis inside the input, and changes the lengths from the last back until they add up."""
        shape = inputs[0].shape
        if "axis" in step.attrs:
            step = step.edit(axis=min(max(step.attrs["axis"], -len(shape)), len(shape) - 1))
        if "split" not in step.attrs:
            return step
        lengths = list(step.attrs["split"])
        size = shape[step.attrs.get("axis", 0)]
        for least in (1, 0):  # A part becomes empty only if it must.
            for i in reversed(range(len(lengths))):
                lengths[i] = max(lengths[i] + size - sum(lengths), min(lengths[i], least))
        return step.edit(split=tuple(lengths))

    def parameters(self, step: Step) -> list[Parameter]:
        """The lengths but the last, which follows from them."""
        lengths = step.attrs.get("split", ())[:-1]
        return [Parameter("split", i, length, 1, -1) for i, length in enumerate(lengths) if length > 0]

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        axis = step.attrs.get("axis", 0)
        if axis not in axes or axes.index(axis) == axis:
            return step
        return step.edit(axis=axes.index(axis))


OPS = (Split("Split"),)
