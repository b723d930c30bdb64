"""ReduceMean: https://onnx.ai/onnx/operators/onnx__ReduceMean.html

Its step always holds `axes` as an attribute, whatever form the opset gives it. What it computes is in
`statistics/reducing.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, Family, Reader, StepRequest, Writer
from padfuzz.ops.core.features import (
    Feature,
    Parameter,
    StepContext,
    attribute,
    axis_order,
    condition,
)
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.shaping.family import NEGATIVE_AXES_SINCE, draw_axis_signs, shuffled
from padfuzz.ops.statistics.axes import Axes, count_over, listed_or_default, readers_over, reduced_shape
from padfuzz.ops.statistics.reducing import evaluator, reduce_mean

_OPERAND_SINCE = 18
"""The opset from which the axes are an operand, and from which there is a `noop_with_empty_axes`."""
_NOOP = "noop_with_empty_axes"
_RULE = "ReduceMean averages over the listed axes, which stay with a size of 1 unless keepdims is 0."
_EMPTY_RULE = "With no axis listed, ReduceMean averages over all, or with noop_with_empty_axes=1 over none."


def _axes_of(attrs: Attrs, rank: int) -> Axes:
    return listed_or_default(attrs.get("axes"), rank, attrs.get(_NOOP))


def _reduced(context: StepContext) -> Axes:
    return _axes_of(context.attrs, context.x.ndim)


class IgnoredAxesOperand(Misreading):
    """its axes operand were absent"""

    name = "ignored-axes-operand"
    rule = "From opset 18, ReduceMean takes its axes from its second operand."
    predicate = "ignore the axes input"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return args[:1]


def _read_axes(context: StepContext) -> str:
    axes = context.attrs.get("axes")
    if axes is None:
        return "absent"
    if not axes:
        # An empty list is only written as an operand.
        return "empty" if context.plan.opset >= _OPERAND_SINCE else "absent"
    return "negative" if min(axes) < 0 else "given"


def _write_axes(context: StepContext, value: str) -> Iterator[Plan]:
    rank = context.x.ndim
    if value == "absent":
        yield context.edited(axes=None)
    elif value == "empty":
        if context.plan.opset >= _OPERAND_SINCE:
            yield context.edited(axes=())
    elif rank > 0:
        axes = [axis % rank for axis in context.attrs.get("axes") or _reduced(context) or (-1,)]
        yield context.edited(axes=tuple([axis - rank if value == "negative" else axis for axis in axes]))


def _of_the_axes(id: str, words: str, holds: Callable[[Axes, int], object]) -> Feature:
    """Makes a condition on the reduced axes, if there are any, and the input's rank."""

    def read(context: StepContext) -> object:
        axes = _reduced(context)
        return axes and holds(axes, context.x.ndim)

    return condition(id, words, read)


def _keepdims_in_words(context: StepContext) -> str:
    """A fusion of two means may need their keepdims to differ, and not to have any one value."""
    used = {step.attrs.get("keepdims", 1) for step in context.plan.steps if step.op == context.step.op}
    return "differing keepdims" if len(used) > 1 else ""


_FEATURES = (
    Feature(
        "mean_axes",
        ("given", "negative", "absent", "empty"),
        _read_axes,
        _write_axes,
        words="ReduceMean axes",
        unusual=frozenset({"empty"}),
        phrases={
            "negative": "negative axes",
            "absent": "no axes given",
            "empty": "an empty list of axes",
            "given negative": "listed axes",
            "absent empty": "no axis listed",
            "given negative empty": "axes given",
        },
    ),
    attribute("keepdims", ("1", "0"), "mean_keepdims", exactly=_keepdims_in_words, words="keepdims"),
    attribute(_NOOP, id="mean_noop", words=_NOOP, only_if_used=True, unusual=frozenset({"1"})),
    axis_order("mean_unsorted"),
    _of_the_axes("mean_of_all", "a mean over all axes", lambda axes, rank: len(axes) == rank),
    _of_the_axes("mean_of_first", "a mean over the first axis", lambda axes, rank: axes[0] == 0),
    _of_the_axes(
        "mean_keeps_last", "a mean that leaves the last axis", lambda axes, rank: axes[-1] < rank - 1
    ),
    _of_the_axes(
        "mean_apart",
        "a mean over axes that are not adjacent",
        lambda axes, rank: axes[-1] - axes[0] >= len(axes),
    ),
    _of_the_axes("mean_of_several", "a mean over several axes", lambda axes, rank: len(axes) > 1),
    condition("mean_of_one", "a mean of one element", lambda c: count_over(c.x.shape, _reduced(c)) == 1),
)


def _draw_spatial(choices: Choices, request: StepRequest) -> Attrs:
    """Draws a global average pool as exporters write it. An input without spatial axes gives its last."""
    rank = len(request.x.shape)
    axes = tuple(range(min(2, rank - 1), rank))
    if request.opset >= NEGATIVE_AXES_SINCE and choices.chance(50):
        axes = tuple([axis - rank for axis in axes[:: choices.pick((-1, 1))]])
    keepdims = 0 if request.style == "pooled" and rank > 1 else choices.pick((1, 1, None))
    noop = choices.pick((None, 0)) if request.opset >= _OPERAND_SINCE else None
    return {"axes": axes, "keepdims": keepdims, _NOOP: noop}


def _draw_any(choices: Choices, request: StepRequest) -> Attrs:
    shape = request.x.shape
    rank = len(shape)
    has_operand = request.opset >= _OPERAND_SINCE
    noop = choices.pick((None, None, None, 0, 1)) if has_operand else None
    axes: Shape | None
    if choices.chance(15):
        axes = choices.pick((None, ())) if has_operand else None
        noop = choices.pick((noop, 1)) if has_operand else None
    else:
        candidates: Sequence[int] = range(rank)
        if request.keeps_shape:
            candidates = [axis for axis in candidates if shape[axis] == 1] or candidates
        listed = shuffled(choices, candidates[::-1])[: choices.pick((1, 1, 2, 2, 3))]
        if choices.chance(60):
            listed.sort()
        axes = draw_axis_signs(choices, request, listed, rank)
    attrs = {"axes": axes, _NOOP: noop}
    # A scalar is only ever a graph's output.
    must_keep = request.keeps_shape or (not request.last and len(_axes_of(attrs, rank)) == rank)
    return attrs | {"keepdims": choices.pick((None, 1) if must_keep else (None, 1, 0, 0))}


class ReduceMean(Family):
    """The ReduceMean op.

    In the style "spatial" it is a global average pool, and in the style "pooled" one that gives a matrix.
    """

    evaluate = staticmethod(evaluator(reduce_mean))
    traits = Trait.MIXES | Trait.KEEPS_RANGE
    order = 125  # After the ops that more targets have, which a fault of any op is named after.
    ranks = (1, 2, 2, 3, 3, 4, 4, 4, 5)
    channels = (1, 2, 2, 3, 4)
    operands_since = _OPERAND_SINCE
    operand_roles = {"structure": (1,)}
    features = _FEATURES
    misreadings = (
        misread(
            "ignored-keepdims",
            "keepdims were always 1",
            _RULE,
            {"keepdims": None},
            predicate="ignore keepdims=0",
            implies=("mean_keepdims",),
        ),
        misread(
            "keepdims-default-0",
            "keepdims were 0 by default",
            _RULE,
            lambda attrs: {"keepdims": attrs.get("keepdims", 0)},
            predicate="default keepdims to 0 instead of 1",
            implies=("mean_keepdims",),
        ),
        misread(
            "ignored-noop",
            f"{_NOOP} were always 0",
            _EMPTY_RULE,
            {_NOOP: None},
            predicate="ignore noop_with_empty_axes",
            implies=("mean_noop",),
        ),
        misread(
            "empty-axes-as-noop",
            f"{_NOOP} were always 1",
            _EMPTY_RULE,
            {_NOOP: 1},
            predicate="skip the reduction for empty axes instead of reducing all",
            mentions=("mean_axes",),
        ),
        IgnoredAxesOperand,
    )
    rule = _RULE

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        is_spatial = request.style in ("spatial", "pooled")
        return request.step(self, {}).edit(**(_draw_spatial if is_spatial else _draw_any)(choices, request))

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        if writer.opset < _OPERAND_SINCE or "axes" not in step.attrs:
            return self.at_opset(step, writer.opset).attrs, []
        return step.edit(axes=None).attrs, [writer.constant("axes", step.attrs["axes"])]

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        if len(operands) < 2:
            return node.attrs
        return node.attrs | {"axes": tuple(operands[1].ravel().tolist())}

    def at_opset(self, step: Step, opset: int) -> Step:
        """An empty list, and the default of the flag, are only written where the axes are an operand."""
        if opset >= _OPERAND_SINCE:
            return step
        return step.edit(**{name: step.attrs.get(name) or None for name in ("axes", _NOOP)})

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        axes = _axes_of(step.attrs, len(x.shape))
        return [Tensor(reduced_shape(x.shape, axes, step.attrs.get("keepdims", 1)), x.dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Moves the axes that the input lacks to the nearest that it has, and drops those that coincide."""
        rank = len(inputs[0].shape)
        if not step.attrs.get("axes") or rank == 0:
            return step
        inside = [min(max(axis, -rank), rank - 1) for axis in step.attrs["axes"]]
        return step.edit(axes=tuple({axis % rank: axis for axis in inside}.values()))

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        old = step.attrs.get("axes", ())
        kept = tuple([axis if axis < 0 else axes.index(axis) for axis in old if axis < 0 or axis in axes])
        return step.edit(axes=kept) if kept else step

    def parameters(self, step: Step) -> list[Parameter]:
        axes = step.attrs.get("axes", ())
        return [Parameter("axes", i, axis, 0, -1, modest=axis) for i, axis in enumerate(axes) if axis >= 0]

    def plainer(self, step: Step) -> list[Step]:
        """The steps that lack one of its axes."""
        axes = step.attrs.get("axes", ())
        return [step.edit(axes=axes[:i] + axes[i + 1 :]) for i in range(len(axes)) if len(axes) > 1]

    def oddness(self, step: Step) -> int:
        return len(step.attrs.get("axes", ()))

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader] | None:
        if context.x.ndim != context.y.ndim:
            return None
        return readers_over(context.x.shape, _reduced(context))

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        return _EMPTY_RULE if "mean_noop" in needs else self.rule

    def gain(self, step: Step) -> float:
        return 8  # Its sum must not overflow in float16.


OPS = (ReduceMean("ReduceMean"),)
