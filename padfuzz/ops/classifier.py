"""Softmax, and the ops beside it that are judged and never drawn: LogSoftmax, Hardmax, Sum and Mean.

https://onnx.ai/onnx/operators/onnx__Softmax.html, and the pages beside it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Step, Tensor
from padfuzz.ops.core.base import ALL_OPERANDS, Attrs, Choices, Family, Op, Reader, StepRequest
from padfuzz.ops.core.features import StepContext, condition
from padfuzz.ops.core.matrices import float_type
from padfuzz.ops.core.misreading import misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.ties import any_of
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import EPSILON, TINIEST, Unknown, Value, affordable, summed, unjudged, widened
from padfuzz.ops.shaping.family import draw_axis_signs
from padfuzz.ops.statistics.axes import (
    Axes,
    axes_from,
    axis_feature,
    count_over,
    plain_axes,
    readers_over,
    with_axis_among,
    with_axis_in_range,
)
from padfuzz.ops.statistics.ranking import winners
from padfuzz.ops.statistics.sums import FAST_EXP, Bounded, log_sum_exp

ONE_AXIS_SINCE = 13  # Before, Softmax spans every axis from `axis` on.
_FLUSHED = 1e-7  # A probability below this may come out as 0.
_SHIFT_ROUNDINGS = 16  # A logit less the largest is rounded, and is above -16 unless its result is flushed.
_ONE_AXIS = "one_axis"
"""An attribute that no model has. A misreading sets it, to overrule the opset on what `axis` spans."""
_LARGE_LOGIT = 89  # Its exp overflows in float32.
_NEW_RULE = "From opset 13, Softmax normalizes along the one axis `axis`, by default the last."
_OLD_RULE = "Before opset 13, Softmax normalizes over all the axes from `axis` on, by default from axis 1."


def sum_of(sem: Semantics, node: Node, *terms: Value) -> list[Value]:
    """Evaluates Sum."""
    dtype = float_type(node, *terms)
    if len(terms) == 1:
        return [terms[0]]
    affordable(np.broadcast_shapes(*(x.array.shape for x in terms)))
    exact = np.asarray(sum(x.array.astype(np.float64) for x in terms))
    magnitude = np.asarray(sum(np.abs(x.array, dtype=np.float64) for x in terms))
    error_bounds = [x.tolerance for x in terms if x.tolerance is not None]
    y = sem.rounded(exact, magnitude, len(terms), dtype)
    return [widened(y, summed(error_bounds))]


def mean_of(sem: Semantics, node: Node, *terms: Value) -> list[Value]:
    """Evaluates Mean."""
    total = Bounded.of(sum_of(sem, node, *terms)[0])
    exact = np.asarray(sum(x.array.astype(np.float64) / len(terms) for x in terms))
    return [Bounded(exact, total.error / len(terms)).rounded(sem, terms[0].array.dtype)]


def _spanned_axes(attrs: Attrs, rank: int, opset: int) -> Axes:
    """The axes over which Softmax, LogSoftmax or Hardmax works."""
    is_new = opset >= ONE_AXIS_SINCE
    axis = attrs.get("axis", -1 if is_new else 1)
    if not is_new and axis == rank:
        raise Unknown("Softmax over no axis")
    if attrs.get(_ONE_AXIS, is_new):
        return plain_axes([axis], rank)
    return axes_from(axis, rank)


def _log_probabilities(sem: Semantics, node: Node, x: Value) -> tuple[Bounded, float]:
    """The logarithms of a Softmax with the error that they inherit, and the relative error of its powers.

    A row with a NaN, with +inf, or with nothing but -inf, is open.
    """
    dtype = float_type(node, x)
    axes = _spanned_axes(node.attrs, x.array.ndim, sem.opset)
    data, error = Bounded.of(x)
    shifted = data - data.max(axes, keepdims=True, initial=-np.inf)  # Huge logits would swallow the total.
    total = log_sum_exp(Bounded(shifted, error), axes)
    exact = shifted - total.exact
    rounding = FAST_EXP + (count_over(data.shape, axes) + _SHIFT_ROUNDINGS) * EPSILON[dtype]
    return Bounded(exact, unjudged(error + total.error, np.isnan(exact), exact.shape)), rounding


def softmax(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Softmax."""
    dtype = x.array.dtype
    logs, rounding = _log_probabilities(sem, node, x)
    exact, inherited = logs.through(lambda log: np.exp(np.minimum(log, 0)))
    tolerance = inherited + (exact + inherited) * rounding + max(_FLUSHED, TINIEST[dtype])
    return [Value(exact.astype(dtype), unjudged(tolerance, np.isinf(logs.error), exact.shape))]


def log_softmax(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates LogSoftmax.

    The text defines it as the logarithm of a Softmax, but its function body and ONNX's node tests
    keep the logarithm of a probability that underflows.
    """
    dtype = x.array.dtype
    logs, rounding = _log_probabilities(sem, node, x)
    # A runtime may add the largest logit to the total's logarithm, and then round at the size of the logits.
    at_logit_size = np.where(np.isfinite(x.array), np.abs(x.array, dtype=np.float64) * EPSILON[dtype], 0)
    error = logs.error + rounding + FAST_EXP + at_logit_size
    return [Bounded(logs.exact, error).rounded(sem, dtype)]


def hardmax(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Hardmax. Each element that may win its row, if several may, is 0 or 1."""
    dtype = float_type(node, x)
    shape = x.array.shape
    axes = _spanned_axes(node.attrs, len(shape), sem.opset)
    if not x.array.size:
        return [Value(x.array)]
    split = (math.prod(shape[: axes[0]]), count_over(shape, axes), -1)
    index, rivals = winners(sem, x.moved(lambda a: a.reshape(split).swapaxes(1, 2)), largest=True)
    wins = np.arange(split[1]) == index
    is_contested = rivals | (wins & rivals.any(-1, keepdims=True))
    first, other = (ones.swapaxes(1, 2).reshape(shape).astype(dtype) for ones in (wins, wins ^ is_contested))
    return [any_of(Value(first), [Value(other)])]


def _axes_of(context: StepContext) -> Axes:
    return _spanned_axes(context.attrs, context.x.ndim, context.plan.opset)


def _versions_differ(context: StepContext) -> bool:
    """Whether there are several elements after the step's axis, which only the old version spans."""
    return math.prod(context.x.shape[_axes_of(context)[0] + 1 :]) > 1


def _has_large_logit(context: StepContext) -> bool:
    return bool((np.abs(context.x) >= _LARGE_LOGIT).any())


class Softmax(Family):
    """The Softmax op. In the style "last axis", it is mostly as in attention."""

    evaluate = staticmethod(softmax)
    traits = Trait.APPROXIMATED | Trait.MIXES
    value_range = (0, 1)
    order = 135  # After the ops that more targets have, which a fault of any op is named after.
    ranks = (1, 2, 2, 3, 3, 3, 4, 4, 4, 5)
    channels = (1, 2, 2, 3, 4)
    features = (
        axis_feature("softmax_axis", "Softmax", as_common_as_simplest="-1"),
        condition("softmax_trailing", "several elements after the axis", _versions_differ),
        condition(
            "softmax_of_one", "a row of one element", lambda c: count_over(c.x.shape, _axes_of(c)) == 1
        ),
        condition("softmax_large", "a logit whose exp overflows or vanishes", _has_large_logit),
    )
    misreadings = (
        misread(
            "softmax-as-13",
            "it spanned only `axis`, by default the last, as from opset 13",
            _OLD_RULE,
            lambda attrs: {_ONE_AXIS: True, "axis": attrs.get("axis", -1)},
            predicate="follow opset 13's definition at earlier opsets",
        ),
        misread(
            "softmax-one-axis",
            "it spanned only `axis`, as from opset 13",
            _OLD_RULE,
            {_ONE_AXIS: True},
            predicate="normalize only one axis before opset 13",
        ),
        misread(
            "softmax-flattened",
            "it spanned every axis from `axis` on, as before opset 13",
            _NEW_RULE,
            {_ONE_AXIS: False},
            predicate="normalize all axes from axis on, as before opset 13",
        ),
        misread(
            "softmax-default-last",
            "axis were -1 by default, as from opset 13",
            _OLD_RULE,
            lambda attrs: {"axis": attrs.get("axis", -1)},
            predicate="default axis to -1 before opset 13",
        ),
        misread(
            "softmax-default-1",
            "axis were 1 by default, as before opset 13",
            _NEW_RULE,
            lambda attrs: {"axis": attrs.get("axis", 1)},
            predicate="default axis to 1 instead of -1",
        ),
    )
    parameters = Op.parameters
    rule = "Softmax divides exp(x) by its sum along `axis`, or before opset 13 over all axes from `axis` on."

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        shape = request.x.shape
        rank = len(shape)
        if request.style == "last axis" and shape[-1] > 1 and choices.chance(75):
            axis = rank - 1
        elif (rank > 1 or request.opset >= ONE_AXIS_SINCE) and choices.chance(20):
            return request.step(self, {})
        else:
            # Along an axis of one element, every result is 1.
            longer = [axis for axis in reversed(range(rank)) if shape[axis] > 1]
            axis = choices.pick([*longer * 4, *range(rank)])
        return request.step(self, {"axis": draw_axis_signs(choices, request, [axis], rank)[0]})

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [inputs[0]]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return with_axis_in_range(step, len(inputs[0].shape))

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        return with_axis_among(step, axes)

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        return readers_over(context.x.shape, _axes_of(context))

    def gain(self, step: Step) -> float:
        """Keeps most logits near enough to each other for several in a row to count.

        Those of a step without an axis stay large, which shows a runtime that does not take off the largest.
        """
        return 1000 if "axis" in step.attrs else 1


OPS = (
    Softmax("Softmax"),
    Op("LogSoftmax", log_softmax, traits=Trait.APPROXIMATED | Trait.MIXES, value_range=(-math.inf, 0)),
    Op("Hardmax", hardmax, traits=Trait.EXACT, value_range=(0, 1)),
    Op("Sum", sum_of, traits=Trait.KEEPS_SIGN, inexact_operands=ALL_OPERANDS),
    Op("Mean", mean_of, traits=Trait.KEEPS_RANGE, inexact_operands=ALL_OPERANDS),
)
