"""Squeeze and Unsqueeze: https://onnx.ai/onnx/operators/onnx__Squeeze.html

Their steps always hold `axes` as an attribute, whatever form the opset gives it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, StepRequest, Writer
from padfuzz.ops.core.features import (
    Feature,
    Parameter,
    StepContext,
    axis_order,
    condition,
    has_unsorted_axes,
)
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Unknown, Value, require
from padfuzz.ops.shaping.family import (
    MOST_AXES,
    Rearranging,
    draw_axis_signs,
    read_axes,
    require_known_axes,
    shuffled,
)

_OPERAND_SINCE = 13


def _from_the_start(axes: Sequence[int], rank: int) -> list[int]:
    """The axes of a tensor of this rank, none of them negative."""
    require(all(-rank <= axis < rank for axis in axes), "each axis must lie between -rank and rank - 1")
    return [axis % rank for axis in axes]


def _ones(shape: Shape) -> list[int]:
    """The axes of size 1."""
    return [axis for axis, size in enumerate(shape) if size == 1]


def _squeezed(shape: Shape, axes: Sequence[int] | None) -> Shape:
    if axes is not None and not axes:
        raise Unknown("Squeeze with an empty list of axes")  # Runtimes remove no axis, or all of size 1.
    removed = _ones(shape) if axes is None else _from_the_start(axes, len(shape))
    require(all(shape[axis] == 1 for axis in removed), "Squeeze removes only axes of size 1")
    require(len(set(removed)) == len(removed), "no axis may be listed twice")
    return tuple([size for axis, size in enumerate(shape) if axis not in removed])


def _unsqueezed(shape: Shape, axes: Sequence[int] | None) -> Shape:
    require(axes is not None, "Unsqueeze must have axes")
    rank = len(shape) + len(axes or ())
    added = _from_the_start(axes or (), rank)
    require(len(set(added)) == len(added), "no axis may be listed twice")
    sizes = iter(shape)
    return tuple([1 if axis in added else next(sizes) for axis in range(rank)])


def _inserted_in_turn(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    """Where new axes end up, if each is inserted into what the ones before it have left."""
    is_new = [False] * rank
    for axis in axes:
        (position,) = _from_the_start([axis], len(is_new) + 1)
        is_new.insert(position, True)
    return tuple(position for position, new in enumerate(is_new) if new)


class AxesInTurn(Misreading):
    """Unsqueeze inserted its axes one after another, in the order in which they are listed"""

    name = "axes-inserted-in-turn"
    rule = "Unsqueeze's axes are positions in its output, and their order does not matter."
    predicate = "insert its axes one after another"

    @staticmethod
    def attributes(attrs: dict[str, Any], args: list[Any]) -> dict[str, Any]:
        return {"axes": _inserted_in_turn(attrs["axes"], args[0].array.ndim)} if "axes" in attrs else {}

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        x, *operands = args
        moved = [_inserted_in_turn(axes.array.ravel().tolist(), x.array.ndim) for axes in operands]
        return [x, *(Value(np.array(axes, np.int64)) for axes in moved)]


def _keeps_order(step: Step, opset: int) -> bool:
    """Whether a step's axes are written in their own order.

    Before opset 11, onnx's shape inference reads Squeeze's only in rising order.
    """
    return opset >= 11 or step.op == "Unsqueeze"


def _new_at_the_end(axes: Sequence[int | None]) -> int:
    """How many new axes `with_axes` puts after the old ones. A negative axis must reach so much further."""
    return len(list(takewhile(lambda axis: axis is None, reversed(axes))))


def _write_axes(context: StepContext, value: str) -> Iterator[Plan]:
    rank = max(context.x.ndim, context.y.ndim)
    axes = _from_the_start(context.attrs.get("axes", _ones(context.x.shape)), rank)
    if value == "absent":
        yield context.edited(axes=None)
    else:
        yield context.edited(axes=tuple([axis - rank if value == "negative" else axis for axis in axes]))


_SEVERAL_AXES = condition("several_axes", "several axes", lambda c: abs(c.x.ndim - c.y.ndim) > 1)
_AXIS_ORDER = axis_order(
    "squeeze_unsorted", holds=lambda c: _keeps_order(c.step, c.plan.opset) and has_unsorted_axes(c)
)


class _ChangesRank(Rearranging):
    """What Squeeze and Unsqueeze share. `reshaped` gives the output's shape from the input's and the axes."""

    operands_since = _OPERAND_SINCE
    operand_roles = {"structure": (1,)}
    reshaped: Any

    def evaluate(self, sem: Semantics, node: Node, x: Value, operand: Value | None = None) -> list[Value]:
        """Evaluates Squeeze or Unsqueeze."""
        axes = node.attrs.get("axes") if operand is None else operand.array.ravel().tolist()
        require_known_axes(sem, axes or ())
        shape = self.reshaped(x.array.shape, axes)
        return [x.moved(lambda a: a.reshape(shape))]

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        if "axes" not in step.attrs:
            return step.attrs, []
        if not _keeps_order(step, writer.opset):
            return {"axes": tuple(sorted(step.attrs["axes"]))}, []
        if writer.opset < _OPERAND_SINCE:
            return step.attrs, []
        return {}, [writer.constant("axes", step.attrs["axes"])]

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        return node.attrs if len(operands) < 2 else {"axes": tuple(operands[1].ravel().tolist())}

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [Tensor(self.reshaped(inputs[0].shape, step.attrs.get("axes")), inputs[0].dtype)]

    def plainer(self, step: Step) -> list[Step]:
        """The steps that lack one of its axes."""
        axes = step.attrs.get("axes", ())
        return [step.edit(axes=axes[:i] + axes[i + 1 :]) for i in range(len(axes)) if len(axes) > 1]

    def oddness(self, step: Step) -> int:
        return len(step.attrs.get("axes", ()))


class Squeeze(_ChangesRank):
    """The Squeeze op."""

    reshaped = staticmethod(_squeezed)
    features = (
        Feature(
            "squeeze_axes",
            ("given", "negative", "absent"),
            read_axes,
            _write_axes,
            words="Squeeze axes",
            phrases={
                "given": "non-negative axes",
                "negative": "negative axes",
                "absent": "no axes",
                "given negative": "axes given",
            },
        ),
        _AXIS_ORDER,
        _SEVERAL_AXES,
    )
    rule = "Squeeze removes the listed axes, or without a list every axis of size 1."
    shape_rule = rule

    def accepts(self, x: Tensor) -> bool:
        return super().accepts(x) and 1 in x.shape

    def draw_shape(self, choices: Choices, rank: int) -> Shape:
        shape = list(super().draw_shape(choices, rank))
        shape[choices.pick(range(rank))] = 1
        return tuple(shape)

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        shape = request.x.shape
        ones = _ones(shape)
        # A scalar is only ever a graph's output, unless no other result is possible.
        most = len(ones) if request.last else max(1, min(len(ones), len(shape) - 1))
        if most == len(ones) and choices.chance(75 if request.style == "all" else 25):
            return request.step(self, {})
        axes = shuffled(choices, ones)[: choices.pick(range(1, most + 1))]
        return request.step(self, {"axes": draw_axis_signs(choices, request, axes, len(shape))})

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Keeps the axes that still have the size 1. If none has, it takes another that does."""
        if "axes" not in step.attrs:
            return step
        shape = inputs[0].shape
        rank = len(shape)
        valid = {a % rank: a for a in step.attrs["axes"] if -rank <= a < rank and shape[a] == 1}
        return step.edit(axes=tuple(valid.values()) or tuple(_ones(shape)[:1]) or step.attrs["axes"])

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        old, shift = step.attrs.get("axes", ()), _new_at_the_end(axes)
        kept = tuple([a - shift if a < 0 else axes.index(a) for a in old if a < 0 or a in axes])
        return step.edit(axes=kept) if kept else step


class Unsqueeze(_ChangesRank):
    """The Unsqueeze op."""

    reshaped = staticmethod(_unsqueezed)
    ranks = (1, 1, 2, 2, 3)
    features = (
        Feature(
            "unsqueeze_axes",
            ("given", "negative"),
            read_axes,
            _write_axes,
            words="Unsqueeze axes",
            phrases={"given": "non-negative axes", "negative": "negative axes"},
        ),
        _AXIS_ORDER,
        _SEVERAL_AXES,
    )
    misreadings = (AxesInTurn,)
    rule = "Unsqueeze inserts axes of size 1, whose positions are those in its output."
    shape_rule = rule

    def accepts(self, x: Tensor) -> bool:
        return 0 < len(x.shape) < MOST_AXES

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        """A pattern may ask for the style "one axis", as PyTorch's exporter writes it."""
        rank = len(request.x.shape) + (1 if request.style == "one axis" else choices.pick((1, 1, 1, 2, 2, 3)))
        if not request.last:
            rank = min(rank, MOST_AXES)
        axes = shuffled(choices, range(rank))[: rank - len(request.x.shape)]
        return request.step(self, {"axes": draw_axis_signs(choices, request, axes, rank)})

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Moves the axes that lie outside the output to its border, and drops those that then coincide."""
        axes = step.attrs["axes"]
        while True:
            rank = len(inputs[0].shape) + len(axes)
            inside = [min(max(axis, -rank), rank - 1) for axis in axes]
            fitted = tuple({axis % rank: axis for axis in inside}.values())
            if fitted == axes:
                return step.edit(axes=axes)
            axes = fitted

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        shift = _new_at_the_end(axes)
        return step.edit(axes=tuple([axis - shift if axis < 0 else axis for axis in step.attrs["axes"]]))

    def parameters(self, step: Step) -> list[Parameter]:
        axes = step.attrs["axes"]
        return [Parameter("axes", i, axis, 0, -1, modest=axis) for i, axis in enumerate(axes) if axis >= 0]


OPS = (Squeeze("Squeeze"), Unsqueeze("Unsqueeze"))
