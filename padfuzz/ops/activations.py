"""Relu, LeakyRelu, PRelu, Clip and HardSigmoid: https://onnx.ai/onnx/operators/onnx__Clip.html"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops.arithmetic import CONSTANT_SHAPE, draw_constant, fitted_constant, with_two
from padfuzz.ops.core import exported
from padfuzz.ops.core.base import Attrs, Choices, Place, Writer
from padfuzz.ops.core.features import Feature, StepContext, condition, real
from padfuzz.ops.core.grid import either, grid_of, product, sharpened, total
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.ties import any_of
from padfuzz.ops.core.values import EPSILON, LARGEST, Undefined, Unknown, Value, require, unjudged
from padfuzz.ops.elementwise import Elementwise, with_doubt

_BOUNDS_AS_INPUTS_SINCE, _CROSSED_BOUNDS_SINCE = 11, 13
_SLOPE_RULE = (
    "PRelu multiplies negative cells by the slope, which is aligned with the input at its last axis."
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
    (None, None),
)


def _open_where(y: Value, cells: np.ndarray) -> list[Value]:
    """The spec does not say what a comparison makes of a NaN."""
    return [y._replace(tolerance=unjudged(y.tolerance, cells, y.array.shape)) if cells.any() else y]


def relu(sem: Semantics, node: Node, x: Value) -> list[Value]:
    y = np.maximum(x.array, x.array.dtype.type(0))
    return _open_where(Value(y, x.tolerance, grid=x.grid), y != y)


def _in_single_precision(y: Value, magnitude: np.ndarray) -> Value:
    """An attribute is a float32, so a float64 result that depends on one need be no more exact than that."""
    doubt = np.where(np.isfinite(magnitude), magnitude, 0) * EPSILON[np.dtype(np.float32)]
    return with_doubt(y, doubt if y.array.dtype == np.float64 else None)[0]


def _leaky(sem: Semantics, x: Value, slope: np.ndarray | float) -> list[Value]:
    if x.array.dtype.kind != "f":
        raise Unknown("a slope on integers")
    exact = np.where(x.array < 0, x.array.astype(np.float64) * slope, x.array)
    doubt = None if x.tolerance is None else x.tolerance * np.maximum(np.abs(slope), 1)
    (y,) = with_doubt(sem.rounded(exact, np.abs(exact), 0, x.array.dtype), doubt)
    if isinstance(slope, float):
        y = _in_single_precision(y, np.abs(exact))
    grid = grid_of(x)
    return _open_where(sharpened(y, either([grid, product(grid, grid_of(slope))])), ~np.isfinite(x.array))


def leaky_relu(sem: Semantics, node: Node, x: Value) -> list[Value]:
    return _leaky(sem, x, float(np.float32(node.attrs.get("alpha", 0.01))))


def prelu(sem: Semantics, node: Node, x: Value, slope: Value) -> list[Value]:
    if sem.opset < 7 and slope.array.size > 1:
        raise Unknown("broadcasting before opset 7")
    return _leaky(sem, x, np.broadcast_to(slope.array, x.array.shape))


def clip(sem: Semantics, node: Node, x: Value, *bounds: Value | None) -> list[Value]:
    dtype = x.array.dtype
    require(
        all(v is None or (v.array.size == 1 and v.array.dtype == dtype) for v in bounds),
        "a bound is a scalar of the data's type",
    )
    given = node.attrs | {name: v.array.item() for name, v in zip(_BOUNDS, bounds, strict=False) if v}
    low, high = given.get("min"), given.get("max")
    covered = sem.strict or sem.opset >= _CROSSED_BOUNDS_SINCE
    if low is not None and high is not None and low > high and not covered:
        raise Undefined("crossed-bounds")
    y = x.array if low is None else np.maximum(x.array, dtype.type(low))
    y = y if high is None else np.minimum(y, dtype.type(high))
    result = Value(y, x.tolerance, grid=x.grid and either(map(grid_of, (x, low, high))))
    if dtype.kind == "f" and (low is None or high is None):
        result = _with_default_bounds(sem, result, has_min=low is not None, has_max=high is not None)
    return _open_where(result, y != y)


def _with_default_bounds(sem: Semantics, y: Value, *, has_min: bool, has_max: bool) -> Value:
    """A missing bound is the type's largest finite number by the text, and no bound in most runtimes.

    While the bounds were attributes, their default was float32's largest number, even for float64 data.
    """
    limits = {LARGEST[y.array.dtype]}
    if sem.opset < _BOUNDS_AS_INPUTS_SINCE:
        limits.add(min(*limits, LARGEST[np.dtype(np.float32)]))
    bounded = [y.array.clip(-np.inf if has_min else -n, np.inf if has_max else n) for n in sorted(limits)]
    result = any_of(y, [Value(np.asarray(array, y.array.dtype)) for array in bounded])
    if result.ties is not None:
        sem.notes.add("clip-default")
    return result


def hard_sigmoid(sem: Semantics, node: Node, x: Value) -> list[Value]:
    alpha, beta = (float(np.float32(node.attrs.get(*pair))) for pair in (("alpha", 0.2), ("beta", 0.5)))
    line = alpha * x.array.astype(np.float64)
    magnitude = np.minimum(np.abs(line), 1 + abs(beta)) + abs(beta)
    y = _in_single_precision(sem.rounded(np.clip(line + beta, 0, 1), magnitude, 1, x.array.dtype), magnitude)
    (y,) = with_doubt(y, None if x.tolerance is None else x.tolerance * abs(alpha))
    grid = total(product(grid_of(x), grid_of(alpha)), either(map(grid_of, (beta, 1.0))))
    return _open_where(sharpened(y, grid), ~np.isfinite(x.array))


def _as_bound(number: float, dtype: np.dtype | str) -> np.generic:
    """The value of this type that is nearest to a bound. An unsigned type, for one, has none below 0."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        number = min(max(number, np.iinfo(dtype).min), np.iinfo(dtype).max)
    with np.errstate(over="ignore"):
        return dtype.type(number)


def _bound(name: str, numbers: dict[str, int]) -> Feature:
    def read(context: StepContext) -> str:
        bound = context.attrs.get(name)
        return "absent" if bound is None else "0" if bound == 0 else "gt0" if bound > 0 else "negative"

    def write(context: StepContext, value: str) -> list[Plan]:
        return [
            context.edited(
                **{name: None if value == "absent" else _as_bound(numbers[value], context.x.dtype)}
            )
        ]

    return Feature(f"clip_{name}", ("absent", *numbers), read, write, words=f"Clip {name}")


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


# Two Clips whose ranges do not overlap cannot be fused by intersecting those ranges.
_MIN_ABOVE_EARLIER_MAX = condition(
    "min_above_earlier_max", "a min above the max of an earlier Clip", _min_above_earlier_max
)
_MAX_BELOW_EARLIER_MIN = condition(
    "max_below_earlier_min", "a max below the min of an earlier Clip or Relu", _max_below_earlier_min
)


class Clip(Elementwise):
    """Its step has the attributes `min` and `max`, of the data's type, whatever form the opset gives them."""

    evaluate = staticmethod(clip)
    selects = True
    since, operands_since = 6, _BOUNDS_AS_INPUTS_SINCE
    features = (
        _bound("min", {"0": 0, "gt0": 1, "negative": -2}),
        _bound("max", {"gt0": 2, "0": 0, "negative": -1}),
        _MIN_ABOVE_EARLIER_MAX,
        _MAX_BELOW_EARLIER_MIN,
    )
    rule = "Clip gives min(max, max(x, min))."

    def draw(self, c: Choices, place: Place) -> Step:
        bounds = zip(_BOUNDS, c.pick(_DRAWN_BOUNDS), strict=True)
        return place.step(self, {name: _as_bound(n, place.x.dtype) for name, n in bounds if n is not None})

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        if writer.opset < _BOUNDS_AS_INPUTS_SINCE:
            return {name: float(np.float32(bound)) for name, bound in step.attrs.items()}, []
        names = [
            writer.constant(name, step.attrs[name], None) if name in step.attrs else "" for name in _BOUNDS
        ]
        return {}, names[: 2 if names[1] else bool(names[0])]

    def read(self, node: Node, operands: Sequence[Any], computed: Container[str]) -> Attrs:
        given = node.attrs | {
            name: x.item() for name, x in zip(_BOUNDS, operands[1:], strict=False) if x is not None
        }
        return {name: _as_bound(given[name], operands[0].dtype) for name in _BOUNDS if name in given}

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return step.edit(
            **{name: _as_bound(bound.item(), inputs[0].dtype) for name, bound in step.attrs.items()}
        )

    def plainest(self, like: Step, x: Tensor) -> Step:
        low, high = map(np.dtype(x.dtype).type, _DRAWN_BOUNDS[0])
        return super().plainest(like, x).edit(min=low, max=high)


class SlopeByChannel(Misreading):
    """PRelu's slope always ran along the channels"""

    name, rule = "slope-by-channel", _SLOPE_RULE

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        x, slope = args
        shape = (*x.array.shape[1:2], *[1] * (x.array.ndim - 2))
        if shape and 1 < slope.array.size < shape[0]:
            raise Unknown("the slope would be read past its end")
        return [x, slope.moved(lambda s: np.resize(s, shape)) if shape else slope]


class PRelu(Elementwise):
    evaluate = staticmethod(prelu)
    misreadings = (SlopeByChannel,)
    since, operand_names, features = 7, ("slope",), (CONSTANT_SHAPE,)
    rule = _SLOPE_RULE

    def draw(self, c: Choices, place: Place) -> Step:
        return place.step(self, {}, draw_constant(c, place.x, may_grow=False))

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return fitted_constant(step, inputs[0])

    def plainest(self, like: Step, x: Tensor) -> Step:
        return with_two(super().plainest(like, x), x)

    def gain(self, step: Step) -> float:
        return 2


class Sloped(Elementwise):
    """An op whose attributes are optional real numbers. `drawn` has the values of each."""

    drawn: dict[str, tuple[float | None, ...]]

    def draw(self, c: Choices, place: Place) -> Step:
        return place.step(self, {}).edit(**{name: c.pick(values) for name, values in self.drawn.items()})

    def gain(self, step: Step) -> float:
        return 4


OPS = (
    Elementwise(
        "Relu",
        evaluate=relu,
        selects=True,
        exported=exported.relu,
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
        features=(real("alpha", "leaky_alpha", {"lt1": 0.5, "gt1": 2.0, "negative": -1.0}),),
        rule="LeakyRelu multiplies negative cells by alpha, which is 0.01 by default.",
    ),
    Sloped(
        "HardSigmoid",
        evaluate=hard_sigmoid,
        since=6,
        drawn={"alpha": (None, 0.125, 0.125, 0.25), "beta": (None, 0.5, 0.25)},
        features=(
            real("alpha", "sigmoid_alpha", {"given": 0.125}),
            real("beta", "sigmoid_beta", {"given": 0.25}),
        ),
        rule="HardSigmoid gives alpha * x + beta, kept between 0 and 1.",
    ),
)
