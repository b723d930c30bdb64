"""Flatten: https://onnx.ai/onnx/operators/onnx__Flatten.html"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from padfuzz.model.case import Node
from padfuzz.model.edits import with_feeds
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Choices, StepRequest
from padfuzz.ops.core.features import Feature, StepContext, condition, switch
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Value, require
from padfuzz.ops.shaping.family import NEGATIVE_AXES_SINCE, Rearranging, has_new_zero, require_known_axes

_DENSE_OPS = frozenset({"Gemm", "MatMul"})


def _flattened(shape: Shape, axis: int) -> Shape:
    require(abs(axis) <= len(shape), "Flatten's axis must lie between -rank and rank")
    return math.prod(shape[:axis]), math.prod(shape[axis:])


def flatten(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Flatten."""
    axis = node.attrs.get("axis", 1)
    require_known_axes(sem, [axis])
    shape = _flattened(x.array.shape, axis)
    return [x.moved(lambda a: a.reshape(shape))]


def _read_axis(context: StepContext) -> str:
    axis = context.attrs.get("axis")
    if axis is None:
        return "absent"
    if axis < 0:
        return "negative"
    if axis <= 1:
        return str(axis)
    return "rank" if axis == context.x.ndim else "gt1"


def _write_axis(context: StepContext, value: str) -> list[Plan]:
    rank = context.x.ndim
    old = context.attrs.get("axis", 1)
    options: dict[str, list[int | None]] = {
        "absent": [None],
        "1": [1],
        "0": [0],
        "gt1": [old + rank if old < 0 else old, 2],
        "rank": [rank],
        "negative": [old - rank, -1],
    }
    return [context.edited(axis=axis) for axis in options[value]]


def _empty_side(id: str, words: str, side: int) -> Feature:
    """Makes the condition that one of the result's two axes is empty."""
    return condition(
        id, words, lambda context: not context.y.shape[side], unusual=frozenset({"yes"}), implies=("data",)
    )


def _with_each_axis_empty(context: StepContext, value: str) -> Iterator[Plan]:
    """The plan with one axis of its input after another as the only empty one."""

    def emptied(x: Tensor, axis: int) -> Tensor:
        return x._replace(shape=tuple(0 if i == axis else size or 1 for i, size in enumerate(x.shape)))

    for axis in range(context.x.ndim):
        yield with_feeds(context.plan, partial(emptied, axis=axis))


class Flatten(Rearranging):
    """The Flatten op."""

    evaluate = staticmethod(flatten)
    ranks = (1, 2, 2, 3, 3, 3, 4, 4)
    integers_since = 9
    features = (
        Feature(
            "flatten_axis",
            ("absent", "1", "0", "gt1", "rank", "negative"),
            _read_axis,
            _write_axis,
            words="Flatten axis",
            rare=("1",),
            phrases={"rank": "a Flatten axis equal to the rank", "negative": "a negative Flatten axis"},
        ),
        switch(
            "flatten_moves_zero",
            lambda context: has_new_zero(context.x.shape, context.y.shape),
            _with_each_axis_empty,
            words="a 0 dimension that changes its position",
            only_if_used=True,
            unusual=frozenset({"yes"}),
            # A 0 in an output's shape needs an empty input.
            brought_about_by="data",
        ),
        _empty_side("flatten_no_rows", "a 0 dimension before the axis", 0),
        _empty_side("flatten_no_columns", "a 0 dimension from the axis on", 1),
    )
    rule = "Flatten joins the axes before `axis` into one, and the others into a second."
    shape_rule = rule

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        rank = len(request.x.shape)
        if request.keeps_shape or choices.chance(70 if _DENSE_OPS.intersection(request.readers) else 25):
            return request.step(self, {}).edit(axis=choices.pick((None, 1)))
        axis = choices.pick(range(rank + 1))
        if axis < rank and request.opset >= NEGATIVE_AXES_SINCE and choices.chance(40):
            axis -= rank
        return request.step(self, {"axis": axis})

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [Tensor(_flattened(inputs[0].shape, step.attrs.get("axis", 1)), inputs[0].dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        rank = len(inputs[0].shape)
        axis = step.attrs.get("axis", 1)
        return step if abs(axis) <= rank else step.edit(axis=min(max(axis, -rank), rank))

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        axis = step.attrs.get("axis")
        if axis is None or axis < 0:
            return step
        before = [place for place, old in enumerate(axes) if old is not None and old < axis]
        return step.edit(axis=max(before, default=-1) + 1)

    def depends_on_sizes(self, step: Step) -> bool:
        return True  # Optimizers make a Reshape of it, whose shape they work out from the input's.


OPS = (Flatten("Flatten"),)
