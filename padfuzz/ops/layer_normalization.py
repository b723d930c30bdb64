"""LayerNormalization: https://onnx.ai/onnx/operators/onnx__LayerNormalization.html

Its relatives RMSNormalization, MeanVarianceNormalization and LpNormalization are judged, and never drawn.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, Op, Reader, StepRequest, Writer
from padfuzz.ops.core.features import Feature, StepContext, attribute, condition
from padfuzz.ops.core.further_outputs import replaced_with_outputs, with_further_outputs
from padfuzz.ops.core.matrices import float_type
from padfuzz.ops.core.misreading import misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Unknown, Value, require, widened
from padfuzz.ops.statistics.axes import (
    Axes,
    axes_from,
    axis_feature,
    count_over,
    listed_or_default,
    plain_axes,
    readers_over,
    reduced_shape,
    with_axis_among,
    with_axis_in_range,
)
from padfuzz.ops.statistics.family import (
    EPSILON_FEATURES,
    MISREADINGS,
    SQUARES_OVERFLOW,
    Normalization,
    bias_of,
    draw_epsilon,
    draw_scale,
)
from padfuzz.ops.statistics.standardizing import SINGLE, Formula, row_statistics, standardized, stash_type
from padfuzz.ops.statistics.sums import Bounded, euclidean_norm, sum_of_sizes

AMBIGUITIES = (
    Ambiguity(
        "lost-variance",
        Permits.ANY_VALUE,
        "Where a row is nearly constant, a variance summed in one pass may come out below -epsilon.",
    ),
)
_RULE = "LayerNormalization standardizes over all the axes from `axis` on, and broadcasts its scale and bias."
_SCALE, _BIAS = 1, 2
_BROADCAST = "broadcast"
"""The attribute of a step that lists the slots whose operands do not have the normalized shape."""
_STATISTICS = {"none": (), "mean": ("mean",), "both": ("mean", "inverse")}
"""The stems of the further outputs, by value of the feature `layer_statistics`."""
_FORMS = (*["normalized"] * 12, "repeated", "repeated", "unsqueezed", "per-row")
"""The shapes to draw for a scale: see `_shapes`. One that is listed twice is twice as likely."""
_MVN_EPSILON = 1e-9
_MVN_STABLE_SINCE = 29  # From here on, MeanVarianceNormalization takes two passes, in float32 at least.


def _require_broadcast(x: Value, *operands: Value) -> None:
    shape = np.broadcast_shapes(x.array.shape, *[operand.array.shape for operand in operands])
    require(shape == x.array.shape, "the scale and the bias must broadcast to the input's shape")


def layer_normalization(
    sem: Semantics, node: Node, x: Value, scale: Value, bias: Value | None = None
) -> list[Value]:
    """Evaluates LayerNormalization. Its outputs are Y, Mean and InvStdDev."""
    operands = [scale] if bias is None else [scale, bias]
    dtype = float_type(node, x, *operands)
    _require_broadcast(x, *operands)
    if any(node.outputs[1:]) and node.attrs.get("stash_type", TensorProto.FLOAT) != TensorProto.FLOAT:
        raise Unknown("a Mean or an InvStdDev that is not float32")
    axes = axes_from(node.attrs.get("axis", -1), x.array.ndim)
    rows = row_statistics(sem, x, axes, Formula.of(node, stash_type(node, dtype)))
    y = standardized(sem, x, rows, scale, bias)
    return [y, rows.mean.rounded(sem, SINGLE), rows.inverse.rounded(sem, SINGLE)]


def rms_normalization(sem: Semantics, node: Node, x: Value, scale: Value) -> list[Value]:
    """Evaluates RMSNormalization, whose result has the type of its scale."""
    _require_broadcast(x, scale)
    formula = Formula.of(node, stash_type(node, float_type(node, x)))._replace(centred=False)
    axes = axes_from(node.attrs.get("axis", -1), x.array.ndim)
    return [standardized(sem, x, row_statistics(sem, x, axes, formula), scale)]


def mean_variance_normalization(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates MeanVarianceNormalization, which adds its epsilon to the standard deviation."""
    accumulator = float_type(node, x)
    is_stable = sem.opset >= _MVN_STABLE_SINCE
    if is_stable and accumulator == np.float16:
        accumulator = SINGLE
    axes = listed_or_default(node.attrs.get("axes", (0, 2, 3)), x.array.ndim, noop_with_empty_axes=False)
    epsilon = node.attrs.get("epsilon", _MVN_EPSILON)
    formula = Formula(epsilon, accumulator, one_pass=not is_stable, epsilon_after_root=True)
    y = standardized(sem, x, row_statistics(sem, x, axes, formula))
    if is_stable:
        return [y]
    # The first text has no epsilon, though its function body does, and runtimes still follow either.
    without = standardized(sem, x, row_statistics(sem, x, axes, formula._replace(epsilon=0)))
    return [widened(without, np.abs(without.array.astype(np.float64) - y.array))._replace(array=y.array)]


def lp_normalization(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates LpNormalization. A row of zeros stays as it is."""
    dtype = float_type(node, x)
    p = node.attrs.get("p", 2)
    require(p in (1, 2), "LpNormalization's p is 1 or 2")
    axes = plain_axes([node.attrs.get("axis", -1)], x.array.ndim)
    data = Bounded.of(x)
    norm = (sum_of_sizes if p == 1 else euclidean_norm)(sem, data, axes, dtype)
    exact = np.where(norm.exact == 0, 0, data.exact / norm.exact)
    error = (data.error + np.abs(exact) * norm.error) / np.maximum(norm.exact - norm.error, 0)
    is_zero = ((data.exact == 0) & (data.error == 0)).all(axes, keepdims=True)
    return [Bounded(exact, np.where(is_zero, 0, error)).rounded(sem, dtype)]


def _axes_of(attrs: Attrs, shape: Shape) -> Axes:
    return axes_from(attrs.get("axis", -1), len(shape))


def _shapes(attrs: Attrs, shape: Shape) -> dict[str, list[Shape]]:
    """The shapes that a scale or a bias can have for an input of this shape, by form."""
    first = _axes_of(attrs, shape)[0]
    normalized = shape[first:]
    return {
        "normalized": [normalized],
        "repeated": [normalized[1:] or (1,), (*normalized[:-1], 1), ()],
        "unsqueezed": [(1,) * first + normalized],
        "per-row": [shape, shape[:first] + (1,) * len(normalized)],
    }


def _with_operand(step: Step, slot: int, operand: Tensor, x: Shape) -> Step:
    """The step with another scale or bias, which it notes in `_BROADCAST` if need be."""
    slots = set(step.attrs.get(_BROADCAST, ())) - {slot}
    if operand.shape not in _shapes(step.attrs, x)["normalized"]:
        slots.add(slot)
    return step.with_input(slot, operand).edit(**{_BROADCAST: tuple(sorted(slots)) or None})


def _operand_feature(id: str, slot: int, noun: str, absent: tuple[str, ...] = ()) -> Feature:
    """Makes the feature of the shape of the scale or the bias."""

    def read(context: StepContext) -> str:
        if not context.step.operand(slot):
            return "absent"
        own = context.value(context.step.operand(slot)).shape
        (normalized,) = _shapes(context.attrs, context.x.shape)["normalized"]
        if own == normalized:
            return "normalized"
        if max(own[: -len(normalized)], default=1) > 1:
            return "per-row"
        return "unsqueezed" if own[-len(normalized) :] == normalized else "repeated"

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        step = context.step
        if value == "absent":
            yield context.replaced(step._replace(inputs=step.inputs[:slot]))
            return
        operand = step.operand(slot) or bias_of((), context.x.dtype.name)
        if isinstance(operand, Tensor):
            for shape in _shapes(step.attrs, context.x.shape)[value]:
                resized = operand._replace(shape=shape)
                yield context.replaced(_with_operand(step, slot, resized, context.x.shape))

    forms = ("normalized", "repeated", "unsqueezed", "per-row")
    phrases = {
        "normalized": f"a {noun} of the normalized shape",
        "repeated": f"a {noun} that is broadcast along a normalized axis",
        "unsqueezed": f"a {noun} with leading axes of size 1",
        "per-row": f"a {noun} that differs from row to row",
        "unsqueezed per-row": f"a {noun} with more than the normalized axes",
        "repeated per-row": f"a {noun} with more or fewer elements than a row",
        "repeated unsqueezed": f"a {noun} that is broadcast and the same for all rows",
        "repeated unsqueezed per-row": f"a {noun} that is broadcast",
    }
    if absent:
        phrases |= {"absent": f"no {noun}", " ".join(forms): f"a {noun}"}
    return Feature(
        id, (*absent, *forms), read, write, words=noun, unusual=frozenset(forms[1:]), phrases=phrases
    )


def _read_statistics(context: StepContext) -> str:
    return list(_STATISTICS)[len(context.step.outputs) - 1]


def _write_statistics(context: StepContext, value: str) -> list[Plan]:
    return [replaced_with_outputs(context, with_further_outputs(context.step, _STATISTICS[value]))]


def _row_length(context: StepContext) -> int:
    return count_over(context.x.shape, _axes_of(context.attrs, context.x.shape))


class LayerNormalization(Normalization):
    """The LayerNormalization op. In the style "last axis", it is as PyTorch exports it."""

    evaluate = staticmethod(layer_normalization)
    since = 17
    ranks = (1, 2, 2, 3, 3, 3, 4, 4, 5)
    features = (
        axis_feature("layer_axis", "LayerNormalization"),
        *EPSILON_FEATURES,
        _operand_feature("layer_scale", _SCALE, "scale"),
        _operand_feature("layer_bias", _BIAS, "bias", ("absent",)),
        Feature(
            "layer_statistics",
            tuple(_STATISTICS),
            _read_statistics,
            _write_statistics,
            words="further outputs",
            only_if_used=True,
            unusual=frozenset({"mean", "both"}),
            phrases={
                "mean": "a Mean output and no InvStdDev",
                "both": "an InvStdDev output",
                "mean both": "a Mean output",
                "none": "no further output",
            },
        ),
        attribute("stash_type", ("1",), "layer_stash_type", words="stash_type", only_if_used=True),
        condition("layer_rows", "several rows", lambda context: context.x.size > _row_length(context)),
        SQUARES_OVERFLOW,
    )
    misreadings = (
        *MISREADINGS,
        misread(
            "ignored-layer-axis",
            "axis were always -1",
            _RULE,
            {"axis": None},
            predicate="ignore axis, using -1",
        ),
    )
    rule = _RULE

    def accepts(self, x: Tensor) -> bool:
        """A row must have two elements, as the result would otherwise hide all that came before."""
        return super().accepts(x) and max(x.shape) > 1

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        x = request.x
        is_usual = request.style == "last axis" and x.shape[-1] > 1 and choices.chance(75)
        axis = choices.pick((-1, None)) if is_usual else self._draw_axis(choices, x.shape)
        step = request.step(self, {}).edit(
            axis=axis, epsilon=draw_epsilon(choices), stash_type=choices.pick((None, None, 1))
        )
        shapes = _shapes(step.attrs, x.shape)
        shape = choices.pick(shapes["normalized" if is_usual else choices.pick(_FORMS)])
        step = _with_operand(step, _SCALE, draw_scale(choices, shape, x.dtype), x.shape)
        if choices.chance(70):
            if not is_usual and choices.chance(25):
                shape = choices.pick(shapes[choices.pick(_FORMS)])
            step = _with_operand(step, _BIAS, bias_of(shape, x.dtype), x.shape)
        if not is_usual and choices.chance(20):
            return with_further_outputs(step, _STATISTICS[choices.pick(("both", "both", "mean"))])
        return step

    def _draw_axis(self, choices: Choices, shape: Shape) -> int | None:
        """Draws an axis from which on there are several elements."""
        rank = len(shape)
        axis = choices.pick([axis for axis in reversed(range(rank)) if max(shape[axis:]) > 1])
        if axis == rank - 1:
            return choices.pick((None, -1, axis))
        return choices.pick((axis, axis - rank))

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        return step.edit(**{_BROADCAST: None}).attrs, []

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        x, *others = operands
        normalized = _shapes(node.attrs, x.shape)["normalized"]
        slots = tuple(slot for slot, own in enumerate(others, 1) if own.shape not in normalized)
        return node.attrs | {_BROADCAST: slots} if slots else node.attrs

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        statistic = Tensor(reduced_shape(x.shape, _axes_of(step.attrs, x.shape), keepdims=True), "float32")
        return [x, statistic, statistic]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Gives the scale and the bias the normalized shape, or if they are broadcast, one that still is."""
        x = inputs[0]
        step = with_axis_in_range(step, len(x.shape))
        for slot in range(1, len(inputs)):
            (shape,) = _shapes(step.attrs, x.shape)["normalized"]
            if slot in step.attrs.get(_BROADCAST, ()) and inputs[slot] is not None:
                from_the_end = zip(inputs[slot].shape[::-1], x.shape[::-1], strict=False)
                shape = tuple([1 if own == 1 else size for own, size in from_the_end][::-1])
            step = step.with_tensor(slot, shape=shape, dtype=x.dtype)
        return step

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        return with_axis_among(step, axes)

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        return readers_over(context.x.shape, _axes_of(context.attrs, context.x.shape))

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        if "layer_statistics" in needs:
            return (
                "LayerNormalization's Mean and InvStdDev have the type that stash_type names, "
                "and the input's shape with a 1 for each normalized axis."
            )
        return super().rule_for(needs, wrong_shape=wrong_shape, absorbed=absorbed)


OPS = (
    LayerNormalization("LayerNormalization"),
    Op("RMSNormalization", rms_normalization, traits=Trait.MIXES, inexact_operands=(1,)),
    Op("MeanVarianceNormalization", mean_variance_normalization, traits=Trait.MIXES),
    Op("LpNormalization", lp_normalization, traits=Trait.MIXES | Trait.KEEPS_SIGN, value_range=(-1, 1)),
)
