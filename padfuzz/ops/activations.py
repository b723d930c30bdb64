"""Relu, LeakyRelu, PRelu and Clip: https://onnx.ai/onnx/operators/onnx__Clip.html"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops.arithmetic import CONSTANT_SHAPE, draw_constant, fitted_constant, with_two
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, StepRequest, Writer
from padfuzz.ops.core.features import Feature, StepContext, Tag, condition, real
from padfuzz.ops.core.grid import either, grid_of, product, sharpened
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.quantized_operands import OPERAND_FEATURES, maybe_quantized
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.ties import any_of
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import (
    EPSILON,
    LARGEST,
    Undefined,
    Unknown,
    Value,
    nearest_of_type,
    require,
    unjudged,
    widened,
)
from padfuzz.ops.elementwise import Elementwise

_BOUNDS_AS_INPUTS_SINCE = 11
_CROSSED_BOUNDS_SINCE = 13  # From here on, the text says what a min above the max gives.
_SLOPE_RULE = (
    "PRelu multiplies negative elements by the slope, which is aligned with the input at its last axis."
)
_BOUNDS = ("min", "max")
_DRAWN_BOUNDS = (
    (0, 6),
    (0, 6),
    (-2, 6),
    (-2, 6),
    (-1, 3),
    (1, 5),
    (-5, -1),
    (-3, 0),
    (None, 6),
    (None, -1),
    (0, None),
    (-2, None),
    (2, None),
    (None, 2),
    (1, 3),
    (-4, 2),
    (None, None),
)
"""The (min, max) to draw for Clip, with Relu6 first. None leaves a bound out."""
_NEARLY_RELU6 = (*[(0, 6)] * 12, (0, 5), (1, 6), (0, None))


def unjudged_where(y: Value, mask: np.ndarray) -> list[Value]:
    """An op's outputs, with the masked elements unjudged.

    The spec does not say what these ops make of a NaN.
    """
    if mask.any():
        return [y._replace(tolerance=unjudged(y.tolerance, mask, y.array.shape))]
    return [y]


def relu(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Relu."""
    y = np.maximum(x.array, x.array.dtype.type(0))
    return unjudged_where(Value(y, x.tolerance, grid=x.grid), y != y)


def in_single_precision(y: Value, magnitude: np.ndarray) -> Value:
    """Widens a float64 result's tolerance to float32's, because it depends on an attribute, which is a
    float32.
    """
    if y.array.dtype != np.float64:
        return y
    return widened(y, np.where(np.isfinite(magnitude), magnitude, 0) * EPSILON[np.dtype(np.float32)])


def _leaky(sem: Semantics, x: Value, slope: np.ndarray | float) -> list[Value]:
    """Multiplies the negative elements by a slope, which is an operand's array or an attribute's float."""
    if x.array.dtype.kind != "f":
        raise Unknown("a slope on integers")
    exact = np.where(x.array < 0, x.array.astype(np.float64) * slope, x.array)
    y = sem.rounded(exact, np.abs(exact), 0, x.array.dtype)
    if x.tolerance is not None:
        y = widened(y, x.tolerance * np.maximum(np.abs(slope), 1))
    if isinstance(slope, float):
        y = in_single_precision(y, np.abs(exact))
    grid = grid_of(x)
    return unjudged_where(sharpened(y, either([grid, product(grid, grid_of(slope))])), ~np.isfinite(x.array))


def leaky_relu(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates LeakyRelu."""
    return _leaky(sem, x, float(np.float32(node.attrs.get("alpha", 0.01))))


def prelu(sem: Semantics, node: Node, x: Value, slope: Value) -> list[Value]:
    """Evaluates PRelu."""
    if sem.opset < 7 and slope.array.size > 1:
        raise Unknown("broadcasting before opset 7")
    (y,) = _leaky(sem, x, np.broadcast_to(slope.array, x.array.shape))
    if slope.tolerance is None:
        return [y]
    lowest = x.array if x.tolerance is None else x.array - x.tolerance
    inherited = np.where(lowest < 0, np.abs(lowest, dtype=np.float64) * slope.tolerance, 0)
    return [sharpened(widened(y, inherited), either([grid_of(x), product(grid_of(x), grid_of(slope))]))]


def clip(sem: Semantics, node: Node, x: Value, *bounds: Value | None) -> list[Value]:
    """Evaluates Clip."""
    dtype = x.array.dtype
    given = dict(node.attrs)
    for name, bound in zip(_BOUNDS, bounds, strict=False):
        if bound is not None:
            require(
                bound.array.size == 1 and bound.array.dtype == dtype, "a bound is a scalar of the data's type"
            )
            given[name] = bound.array.item()
    low, high = given.get("min"), given.get("max")
    crossed = low is not None and high is not None and low > high
    if crossed and sem.opset < _CROSSED_BOUNDS_SINCE and not sem.strict:
        raise Undefined("crossed-bounds")
    y = x.array
    if low is not None:
        y = np.maximum(y, dtype.type(low))
    if high is not None:
        y = np.minimum(y, dtype.type(high))
    grid = None if x.grid is None else either([x.grid, grid_of(low), grid_of(high)])
    result = Value(y, x.tolerance, grid=grid)
    if dtype.kind == "f" and (low is None or high is None):
        result = _with_default_bounds(sem, result, has_min=low is not None, has_max=high is not None)
    return unjudged_where(result, y != y)


def _with_default_bounds(sem: Semantics, y: Value, *, has_min: bool, has_max: bool) -> Value:
    """Adds, as ties, what Clip gives if a missing bound is the type's largest finite number.

    That is what the text says, while most runtimes apply no bound. While the bounds were attributes, their
    default was float32's largest number, even for float64 data.
    """
    dtype = y.array.dtype
    limits = {LARGEST[dtype]}
    if sem.opset < _BOUNDS_AS_INPUTS_SINCE:
        limits.add(min(LARGEST[dtype], LARGEST[np.dtype(np.float32)]))
    bounded = []
    for limit in sorted(limits):
        array = y.array.clip(-np.inf if has_min else -limit, np.inf if has_max else limit)
        bounded.append(Value(np.asarray(array, dtype)))
    result = any_of(y, bounded)
    if result.ties is not None:
        sem.notes.add("clip-default")
    return result


def _bound(name: str, examples: dict[str, int], **more: Any) -> Feature:
    """Makes the feature of the sign of Clip's min or max. `examples` has a bound for each of its values."""

    def read(context: StepContext) -> str:
        bound = context.attrs.get(name)
        if bound is None:
            return "absent"
        if bound == 0:
            return "0"
        return "gt0" if bound > 0 else "negative"

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        dtype = context.x.dtype
        yield context.edited(**{name: None if value == "absent" else nearest_of_type(examples[value], dtype)})
        low, high = _bounds_of(context.step)
        if low > high and value != "absent":  # Bounds of any sign can stay crossed.
            high = examples[value] - 1 if name == "min" else examples[value]
            yield context.edited(min=nearest_of_type(high + 1, dtype), max=nearest_of_type(high, dtype))

    phrases = {
        "absent": f"no {name}",
        "0": f"{name}=0",
        "gt0": f"{name} > 0",
        "negative": f"{name} < 0",
        "0 gt0": f"{name} >= 0",
        "0 negative": f"{name} <= 0",
        "0 gt0 negative": f"{name} given",
    }
    return Feature(
        f"clip_{name}",
        ("absent", *examples),
        read,
        write,
        words=f"Clip {name}",
        phrases=phrases,
        tags=Tag.OFTEN_GIVEN,
        **more,
    )


def _bounds_of(step: Step) -> tuple[float, float]:
    """The min and the max of a Clip, or of a Relu, which is a Clip with a min of 0."""
    if step.op == "Relu":
        return 0, math.inf
    return float(step.attrs.get("min", -math.inf)), float(step.attrs.get("max", math.inf))


def _earlier_bounds(context: StepContext) -> list[tuple[float, float]]:
    """The bounds of the Clips and Relus directly before a step, which an optimizer may fuse with it."""
    bounds = []
    source = context.step.names_read[:1]
    for step in reversed(context.plan.steps[: context.index]):
        if step.op in ("Clip", "Relu") and step.outputs[0] in source:
            bounds.append(_bounds_of(step))
            source = step.names_read[:1]
    return bounds


def _min_above_earlier_max(context: StepContext) -> bool:
    low, _ = _bounds_of(context.step)
    return any(low > earlier_high for _, earlier_high in _earlier_bounds(context))


def _max_below_earlier_min(context: StepContext) -> bool:
    _, high = _bounds_of(context.step)
    return any(high < earlier_low for earlier_low, _ in _earlier_bounds(context))


def _min_above_max(context: StepContext) -> bool:
    """Whether a Clip's bounds cross as they are fed, or as the model stores them for a target to load."""
    step = stored = context.step
    assert isinstance(context.op, Clip)
    for slot, name in enumerate(_BOUNDS, start=1):
        is_an_operand = name in step.attrs and context.plan.opset >= _BOUNDS_AS_INPUTS_SINCE
        if is_an_operand and step.storage(slot) == "default":
            stored = stored.edit(**{name: context.op.misleading_default(slot, np.asarray(step.attrs[name]))})
    return any(low > high for low, high in map(_bounds_of, (step, stored)))


# Two Clips whose ranges do not overlap cannot be fused by intersecting those ranges.
_MIN_ABOVE_EARLIER_MAX = condition(
    "min_above_earlier_max",
    "min above the previous max",
    _min_above_earlier_max,
    implies=("clip_min", "clip_max"),
)
_MAX_BELOW_EARLIER_MIN = condition(
    "max_below_earlier_min",
    "max below the previous min",
    _max_below_earlier_min,
    implies=("clip_min", "clip_max"),
)
_MIN_ABOVE_MAX = condition("min_above_max", "min above max", _min_above_max, implies=("clip_min", "clip_max"))


class Clip(Elementwise):
    """The Clip op.

    Its step has the attributes `min` and `max`, of the data's type, whatever form the opset gives them.
    In the style "relu6" they are mostly 0 and 6.
    """

    evaluate = staticmethod(clip)
    traits = Trait.EXACT | Trait.CONFINES | Trait.SELECTS
    since = 6
    operands_since = _BOUNDS_AS_INPUTS_SINCE
    features = (
        _bound("min", {"0": 0, "gt0": 1, "negative": -2}),
        _bound("max", {"gt0": 2, "0": 0, "negative": -1}, unusual=frozenset({"0", "negative"})),
        _MIN_ABOVE_EARLIER_MAX,
        _MAX_BELOW_EARLIER_MIN,
        _MIN_ABOVE_MAX,
    )
    rule = "Clip gives min(max, max(x, min))."

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        for sibling in request.siblings:
            # Two Clips that differ only in which bound they leave out must not be taken for one.
            if sibling.op == self.name and len(sibling.attrs) == 1 and choices.chance(30):
                low, high = (sibling.attrs.get(name) for name in _BOUNDS)
                return request.step(self, {}).edit(min=high, max=low)
        options = _NEARLY_RELU6 if request.style == "relu6" else _DRAWN_BOUNDS
        bounds = zip(_BOUNDS, choices.pick(options), strict=True)
        return request.step(
            self, {name: nearest_of_type(n, request.x.dtype) for name, n in bounds if n is not None}
        )

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        if writer.opset < _BOUNDS_AS_INPUTS_SINCE:
            return {name: float(np.float32(bound)) for name, bound in step.attrs.items()}, []
        names = [
            writer.constant(name, step.attrs[name], None) if name in step.attrs else "" for name in _BOUNDS
        ]
        while names and not names[-1]:  # A trailing operand that is left out needs no empty name.
            names.pop()
        return {}, names

    def output_range(self, node: Node, constants: Mapping[str, np.ndarray]) -> tuple[float, float] | None:
        given = dict(node.attrs)
        for bound, name in zip(_BOUNDS, node.inputs[1:], strict=False):
            if name and name not in constants:
                return None
            if name:
                given[bound] = constants[name].item()
        high = given.get("max", math.inf)
        return min(given.get("min", -math.inf), high), high

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        given = node.attrs | {
            name: x.item() for name, x in zip(_BOUNDS, operands[1:], strict=False) if x is not None
        }
        return {name: nearest_of_type(given[name], operands[0].dtype) for name in _BOUNDS if name in given}

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return step.edit(
            **{name: nearest_of_type(bound.item(), inputs[0].dtype) for name, bound in step.attrs.items()}
        )

    def plainest(self, like: Step, x: Tensor) -> Step:
        low, high = map(np.dtype(x.dtype).type, _DRAWN_BOUNDS[0])
        return super().plainest(like, x).edit(min=low, max=high)


class SlopeByChannel(Misreading):
    """PRelu's slope always ran along the channels"""

    name = "slope-by-channel"
    rule = _SLOPE_RULE
    predicate = "broadcast the slope along the channels"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        x, slope = args
        if x.array.ndim < 2:
            return args
        channels = x.array.shape[1]
        if 1 < slope.array.size < channels:
            raise Unknown("the slope would be read past its end")
        shape = (channels, *[1] * (x.array.ndim - 2))
        return [x, slope.moved(lambda array: np.resize(array, shape))]


class PRelu(Elementwise):
    """The PRelu op, whose slope is a constant that broadcasts with the input, or a value of its shape."""

    evaluate = staticmethod(prelu)
    misreadings = (SlopeByChannel,)
    since = 7
    operand_names = ("slope",)
    inexact_operands = (1,)
    features = (CONSTANT_SHAPE, *OPERAND_FEATURES)
    rule = _SLOPE_RULE

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        if len(request.inputs) > 1:
            return request.step(self, {})
        slope = draw_constant(choices, request.x, may_grow=False)
        return request.step(self, {}, maybe_quantized(choices, request, slope))

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return fitted_constant(step, inputs[0])

    def plainest(self, like: Step, x: Tensor) -> Step:
        return with_two(super().plainest(like, x), x)

    def gain(self, step: Step) -> float:
        return 2


class Sloped(Elementwise):
    """An activation whose attributes are all optional, such as LeakyRelu."""

    drawn: Mapping[str, Sequence[float | str | None]] = {}
    """The values to draw for each attribute. None leaves it out."""

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        return request.step(self, {}).edit(
            **{name: choices.pick(values) for name, values in self.drawn.items()}
        )

    def gain(self, step: Step) -> float:
        return 4


AMBIGUITIES = (
    Ambiguity(
        "crossed-bounds", Permits.REFUSAL, "Before opset 13, Clip's text does not cover a min above the max."
    ),
    Ambiguity(
        "clip-default",
        Permits.SEVERAL_VALUES,
        "Is a missing bound of Clip the largest finite number, or no bound?",
    ),
)
OPS = (
    Elementwise(
        "Relu",
        evaluate=relu,
        traits=Trait.EXACT | Trait.CONFINES | Trait.SELECTS,
        value_range=(0, math.inf),
        since=6,
        features=(_MIN_ABOVE_EARLIER_MAX,),
        rule="Relu gives the larger of x and 0.",
    ),
    Clip("Clip"),
    PRelu("PRelu"),
    Sloped(
        "LeakyRelu",
        evaluate=leaky_relu,
        since=6,
        drawn={"alpha": (None, 0.5, 0.25, 0.25, 2.0, -1.0)},
        features=(
            real(
                "alpha",
                "leaky_alpha",
                {"lt1": 0.5, "gt1": 2.0, "negative": -1.0},
                unusual=frozenset({"gt1", "negative"}),
            ),
        ),
        rule="LeakyRelu multiplies negative elements by alpha, which is 0.01 by default.",
    ),
)
