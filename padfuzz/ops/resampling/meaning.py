"""The meaning of Resize: https://onnx.ai/onnx/operators/onnx__Resize.html

Along each axis, every output element has a coordinate in the input. The mode turns those coordinates into a
matrix of weights, and the matrices are applied one axis after another.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Shape
from padfuzz.ops.core.base import Attrs
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.ties import alternatives, any_of
from padfuzz.ops.core.values import Undefined, Value, affordable, optional_array, require, unjudged, widened

COORDINATES_SINCE = 11
"""The opset from which Resize has a coordinate_transformation_mode, `roi`, `sizes` and cubic mode."""
TRANSFORM = "coordinate_transformation_mode"
CROP = "tf_crop_and_resize"
TRANSFORMS = {
    "half_pixel": range(11, 99),
    "asymmetric": range(11, 99),
    "align_corners": range(11, 99),
    "pytorch_half_pixel": range(11, 99),
    "half_pixel_symmetric": range(19, 99),
    "tf_half_pixel_for_nn": range(11, 13),
    CROP: range(11, 99),
}
"""Each coordinate_transformation_mode, with the opsets that have it."""
ROUNDINGS: dict[str, Any] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "floor": np.floor,
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "ceil": np.ceil,
}
"""Each nearest_mode, with the function by which it rounds a coordinate."""
_FLOAT32_ERROR = 1e-5
"""The error of a coordinate that a runtime works out in float32, relative to the axis's length."""
_BLEND_ERROR = 1e-4
"""The error that this causes in an interpolated value, relative to the largest input element."""
_LEAST_WEIGHT_SUM = 0.01
"""Weights are divided by their sum. Below this, that magnifies rounding so much that nothing is judged."""


class ResizedAxis(NamedTuple):
    """How Resize changes one axis."""

    size: int
    """The length of the input."""
    out: int
    """The length of the output."""
    scale: float
    start: float = 0.0
    """With `end`, the part of the input that tf_crop_and_resize reads, as fractions of its length."""
    end: float = 1.0

    @property
    def is_kept(self) -> bool:
        """Whether the axis is neither scaled nor cropped."""
        return self == (self.size, self.size, 1.0, 0.0, 1.0)


def whole_roi(rank: int) -> tuple[float, ...]:
    """The `roi` that crops nothing."""
    return (0.0,) * rank + (1.0,) * rank


def step_attributes(node: Node, operands: Sequence[Any], shape: Shape) -> Attrs:
    """A node's attributes, with those of `roi`, `scales` and `sizes` that it has, expanded to every axis.

    `operands` has an array or None for each input after the first, whose shape is `shape`.
    """
    rank = len(shape)
    names = ("scales",) if len(operands) == 1 else ("roi", "scales", "sizes")
    given = {name: x.tolist() for name, x in zip(names, operands, strict=False) if x is not None and x.size}
    axes = [axis % rank for axis in node.attrs.get("axes", range(rank))]
    require(("scales" in given) != ("sizes" in given), "exactly one of scales and sizes must be given")
    require(len(set(axes)) == len(axes), "axes may not repeat")

    def spread(values: Sequence[Any], neutral: Sequence[Any]) -> tuple[Any, ...]:
        by_axis = dict(zip(axes, values, strict=True))
        return tuple(by_axis.get(axis, other) for axis, other in enumerate(neutral))

    attrs = dict(node.attrs)
    if "sizes" in given:
        attrs["sizes"] = spread(given["sizes"], shape)
    else:
        attrs["scales"] = spread(given["scales"], (1.0,) * rank)
    if attrs.get(TRANSFORM) == CROP:
        starts, ends = given["roi"][: len(axes)], given["roi"][len(axes) :]
        attrs["roi"] = spread(starts, (0.0,) * rank) + spread(ends, (1.0,) * rank)
    return attrs


def resized_axes(attrs: Attrs, shape: Shape) -> list[ResizedAxis]:
    """How each axis of an input changes, given the attributes of `step_attributes`."""
    if 0 in shape:
        raise Undefined("zero-size")
    rank = len(shape)
    roi = attrs["roi"] if attrs.get(TRANSFORM) == CROP else whole_roi(rank)
    if "sizes" in attrs:
        outs = list(attrs["sizes"])
        scales = [out / size for out, size in zip(outs, shape, strict=True)]
        policy = attrs.get("keep_aspect_ratio_policy", "stretch")
        if policy != "stretch":  # All listed axes then get one scale.
            listed = [axis % rank for axis in attrs.get("axes", range(rank))]
            pick = min if policy == "not_larger" else max
            common = pick([scales[axis] for axis in listed], default=1)
            for axis in listed:
                scales[axis] = common
                outs[axis] = _floor(common * shape[axis] + 0.5, exact=_is_dyadic(common))
    else:
        scales = [float(np.float32(scale)) for scale in attrs["scales"]]
        require(min(scales) > 0, "scales must be positive")
        if roi != whole_roi(rank):
            raise Undefined("resize-size")
        outs = [
            _floor(size * scale, exact=_is_dyadic(scale)) for size, scale in zip(shape, scales, strict=True)
        ]
    if min(outs) <= 0:
        raise Undefined("zero-size")
    return [ResizedAxis(*fields) for fields in zip(shape, outs, scales, roi[:rank], roi[rank:], strict=True)]


def _is_dyadic(*numbers: float) -> bool:
    """Whether float32 holds these numbers, and their products with a size, exactly."""
    return all(float(number * 256).is_integer() for number in numbers)


def _floor(length: float, *, exact: bool) -> int:
    """Rounds a scaled length down. Raises `Undefined` if float32 rounding could give another result."""
    if not exact and abs(length - round(length)) < length * _FLOAT32_ERROR:
        raise Undefined("resize-size")
    return math.floor(length)


class Coordinates(NamedTuple):
    """Where each output element of one axis lies in the input."""

    at: np.ndarray
    """The coordinates in exact arithmetic, with NaN where the spec gives none."""
    low: np.ndarray
    high: np.ndarray
    """With `low`, the bounds on what float arithmetic can make of them."""
    exact: bool
    """Whether float32 holds every number on the way, in any order of working."""


def _within_rounding(at: np.ndarray, along: ResizedAxis, *, exact: bool) -> Coordinates:
    """Gives coordinates the bounds of a formula of several terms, which each runtime arranges in
    its own way.
    """
    if exact:
        return Coordinates(at, at, at, exact)
    is_origin = (np.arange(along.out) == 0) & (at == 0)
    error = np.where(is_origin, 0, _FLOAT32_ERROR * along.size)
    return Coordinates(at, at - error, at + error, exact)


def _quotients(along: ResizedAxis, scale: float) -> Coordinates:
    """The asymmetric transform: one division, or one product with the reciprocal, in float32 or float64."""
    elements = np.arange(along.out, dtype=np.float64)
    at = elements / scale
    if not _is_dyadic(scale):
        return _within_rounding(at, along, exact=False)
    single = elements * float(np.float32(1 / scale))
    ways = np.array([at, elements * (1 / scale), single, single.astype(np.float32)])
    return Coordinates(at, ways.min(0), ways.max(0), _is_dyadic(1 / scale))


def _coordinates(sem: Semantics, attrs: Attrs, along: ResizedAxis) -> Coordinates:
    """Applies the coordinate_transformation_mode along one axis, as defined from opset 11."""
    size, out, scale, start, end = along
    transform = attrs.get(TRANSFORM, "half_pixel")
    positions = np.arange(out)
    length = size * scale
    # The text defines the scale as the ratio of the lengths, and the node tests use the one that is given.
    fractional = abs(length - out) > _FLOAT32_ERROR and transform != "half_pixel_symmetric"
    # The transforms between corners use a length where the others use a scale, so each may have its reading.
    question = "resize-scale between corners" if transform in ("align_corners", CROP) else "resize-scale"
    if fractional and sem.choose(question, "as given", "of the lengths") != "as given":
        scale, length = out / size, out
    if transform in ("align_corners", CROP):
        if out > 1:
            step = (end - start) * (size - 1) / (length - 1)
            at = start * (size - 1) + positions * step
            return _within_rounding(at, along, exact=_is_dyadic(start, end, step))
        middle = (start + end) / 2 * (size - 1)
        if transform == "align_corners" and size > 1:
            middle = np.nan  # The formula of align_corners divides by 0.
        return _within_rounding(np.array([middle], float), along, exact=_is_dyadic(start, end))
    if transform == "pytorch_half_pixel" and out == 1:
        return _within_rounding(np.full(1, sem.lone_coordinate()), along, exact=True)
    if transform == "asymmetric":
        return _quotients(along, scale)
    shift = -0.5
    if transform == "half_pixel_symmetric":
        shift = size / 2 * (1 - out / length) - 0.5
    elif transform == "tf_half_pixel_for_nn":
        shift = 0.0
    return _within_rounding(
        (positions + 0.5) / scale + shift, along, exact=_is_dyadic(scale, 1 / scale, shift)
    )


def _oldest_coordinates(sem: Semantics, attrs: Attrs, along: ResizedAxis) -> Coordinates:
    """Resize-10 names no transform, so it is judged only where it takes the nearest element at a whole scale.

    The later transforms then all repeat each element if the scale is 2. Beyond that each is a permitted
    reading.
    """
    if along.scale != 1 and (not along.scale.is_integer() or attrs.get("mode", "nearest") != "nearest"):
        return _within_rounding(np.full(along.out, np.nan), along, exact=True)
    transform = "half_pixel"
    if along.scale > 2 and along.size > 1 and not sem.strict:
        transform = sem.choose("resize-transform", "half_pixel", "asymmetric", "align_corners")
    if transform == "half_pixel":
        return _within_rounding(np.arange(along.out) // along.scale, along, exact=True)
    return _coordinates(sem, {TRANSFORM: transform}, along)


def lands_inexactly(sem: Semantics, attrs: Attrs, along: ResizedAxis) -> bool:
    """Whether an output element lies right on an input element, by arithmetic that floats may round either
    way.
    """
    at, _, _, exact = _coordinates(sem, attrs, along)
    whole = np.abs(at - np.rint(at)) < _FLOAT32_ERROR
    return not exact and bool(whole.any())


def starts_before_input(sem: Semantics, attrs: Attrs, along: ResizedAxis) -> bool:
    """Whether an output element has a negative coordinate in the input."""
    return bool((_coordinates(sem, attrs, along).at < -_FLOAT32_ERROR).any())


def _filter(attrs: Attrs, distance: np.ndarray) -> np.ndarray:
    """The weights that the linear or the cubic filter gives to elements at these distances."""
    if attrs["mode"] == "linear":
        return np.maximum(1 - distance, 0)
    a = attrs.get("cubic_coeff_a", -0.75)
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, np.where(distance < 2, a * (distance - 1) * (distance - 2) ** 2, 0))


class AxisWeights(NamedTuple):
    """How the output elements along one axis are computed from the input's."""

    matrix: np.ndarray
    """The weights, with the shape (output elements, input elements)."""
    open: np.ndarray
    """A mask of the output elements that the spec gives no value."""
    outside: np.ndarray
    """A mask of the output elements that get the extrapolation value."""


class RoundingEffects(NamedTuple):
    """What float rounding of the coordinates can change along one axis."""

    borderline: np.ndarray
    """A mask of the output elements that it can move across the border of a crop, in or out."""
    neighbours: np.ndarray | None
    """In nearest mode, each output element's other possible input element, or else its only one.

    It is None if rounding can change none.
    """


def _coordinates_at_opset(sem: Semantics, attrs: Attrs, along: ResizedAxis) -> Coordinates:
    if sem.opset < COORDINATES_SINCE:
        return _oldest_coordinates(sem, attrs, along)
    return _coordinates(sem, attrs, along)


def _nearest_elements(attrs: Attrs, along: ResizedAxis, at: np.ndarray) -> np.ndarray:
    """The input elements that nearest mode picks for these coordinates."""
    rounding = ROUNDINGS[attrs.get("nearest_mode", "round_prefer_floor")]
    return np.clip(rounding(np.nan_to_num(at)), 0, along.size - 1).astype(int)


def _rounding_effects(sem: Semantics, attrs: Attrs, along: ResizedAxis) -> RoundingEffects:
    at, low, high, _ = _coordinates_at_opset(sem, attrs, along)
    borderline = np.zeros(along.out, bool)
    if attrs.get(TRANSFORM) == CROP:
        last = along.size - 1
        borderline = ((low < 0) & (high >= 0)) | ((low <= last) & (high > last))
    if attrs.get("mode", "nearest") != "nearest":
        return RoundingEffects(borderline, None)
    below, nearest, above = (_nearest_elements(attrs, along, bound) for bound in (low, at, high))
    if (below == above).all():
        return RoundingEffects(borderline, None)
    return RoundingEffects(borderline, np.where(nearest == below, above, below))


def _narrowing(sem: Semantics, attrs: Attrs, along: ResizedAxis) -> float:
    """The scale by whose reciprocal antialiasing stretches the filter, or 1 if it does not."""
    if not attrs.get("antialias") or along.scale >= 1:
        return 1
    reading = sem.reading.get("resize-scale", "as given")
    is_rounded = abs(along.size * along.scale - along.out) > _FLOAT32_ERROR
    if is_rounded and attrs.get(TRANSFORM) in ("align_corners", CROP):
        # These transforms do not use the scale, so how they read the lengths says nothing of the filter.
        reading = sem.choose("antialias-scale", "as given", "of the lengths")
    return along.scale if reading == "as given" else along.out / along.size


def axis_weights(sem: Semantics, attrs: Attrs, along: ResizedAxis) -> AxisWeights:
    """Computes the weight of each input element in each output element along one axis."""
    affordable((along.size, along.out))
    at, low, high, _ = _coordinates_at_opset(sem, attrs, along)
    unknown = np.isnan(at)
    at = np.nan_to_num(at)
    last = along.size - 1
    outside = np.zeros(along.out, bool)
    if attrs.get(TRANSFORM) == CROP:
        outside = (at < 0) | (at > last)
    matrix = np.zeros((along.out, along.size))
    if attrs.get("mode", "nearest") == "nearest":
        matrix[np.arange(along.out), _nearest_elements(attrs, along, at)] = 1
        # On a very long axis, rounding can reach further than the two neighbours of a tie.
        return AxisWeights(matrix, unknown | (high - low > 1), outside)

    narrowing = _narrowing(sem, attrs, along)
    reach = math.ceil(2 / narrowing)  # The cubic filter, which is the wider, ends at a distance of 2.
    taps = np.floor(at).astype(int)[:, None] + np.arange(-reach, reach + 2)
    shares = _filter(attrs, np.abs(taps - at[:, None]) * narrowing)
    beyond = (taps < 0) | (taps > last)
    excludes = bool(attrs.get("exclude_outside"))
    if not excludes and narrowing < 1 and shares[beyond].any():
        # The text does not say what lies beyond the border. The node tests repeat it; PIL leaves it out.
        excludes = sem.choose("antialias-border", "repeated", "left out") != "repeated"
    if excludes:
        shares[beyond] = 0
    sums = shares.sum(1, keepdims=True)
    np.add.at(matrix, (np.arange(along.out)[:, None], taps.clip(0, last)), shares / np.where(sums, sums, 1))
    unstable = (np.abs(sums[:, 0]) < _LEAST_WEIGHT_SUM) & ~outside
    return AxisWeights(matrix, unknown | unstable, outside)


def _is_untouched(sem: Semantics, attrs: Attrs, along: ResizedAxis) -> bool:
    """Whether an axis is copied as it is."""
    if not along.is_kept:
        return sem.copies_axis(along.size, along.out)
    # This transform alone moves the elements of an axis that is not resized, even those of the batch.
    stays = attrs.get("mode", "nearest") == "nearest" and "ceil" not in attrs.get("nearest_mode", "")
    if attrs.get(TRANSFORM) != "tf_half_pixel_for_nn" or stays or along.size == 1:
        return True
    return sem.choose("unscaled-axis", "shifted", "copied") == "copied"


def _nearest(
    sem: Semantics, x: Value, by_axis: dict[int, AxisWeights], effects: dict[int, RoundingEffects]
) -> Value:
    """Nearest mode. A tie along one axis may fall either way, whatever becomes of those along the others."""
    candidates = [x]
    for axis, weights in by_axis.items():
        sources = [weights.matrix.argmax(1)]
        if (neighbours := effects[axis].neighbours) is not None:
            sources.append(neighbours)
        candidates = [
            y.moved(partial(np.take, indices=indices, axis=axis)) for y in candidates for indices in sources
        ]
    if len(candidates) > 1:
        sem.notes.add("resize-tie")
    return any_of(candidates[0], candidates[1:])


def _applied(matrix: np.ndarray, x: np.ndarray, axis: int) -> np.ndarray:
    """Multiplies a matrix into one axis of `x`."""
    return np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)


def _interpolated(sem: Semantics, x: Value, by_axis: dict[int, AxisWeights], terms: int) -> Value:
    """Linear and cubic mode. `terms` counts the roundings in one output element."""
    y = x.array
    dtype = y.dtype
    magnitude = np.abs(y, dtype=np.float64)
    tolerance = np.zeros(y.shape) if x.tolerance is None else x.tolerance
    unbounded = np.isinf(tolerance).any() or not np.isfinite(y).all()
    for axis, weights in by_axis.items():
        absolute = np.abs(weights.matrix)
        y = _applied(weights.matrix, y, axis)
        magnitude = _applied(absolute, magnitude, axis)
        tolerance = _applied(absolute, tolerance, axis)
    if dtype.kind == "f":
        rounded = widened(sem.rounded(y, magnitude, terms, dtype), tolerance)
        tolerance = np.asarray(rounded.tolerance) + _BLEND_ERROR * float(np.abs(x.array).max())
    else:  # The spec does not say how an integer result is rounded.
        y = np.rint(y).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        tolerance = tolerance + 1
    if unbounded:
        sem.notes.add("zero-times-inf")
        tolerance = np.full(y.shape, np.inf)
    return Value(y.astype(dtype), tolerance)


def _along_any_axis(masks: dict[int, np.ndarray], rank: int) -> np.ndarray:
    """The output elements that are marked along at least one axis."""
    marked = np.zeros((), bool)
    for axis, mask in masks.items():
        marked = marked | mask.reshape(-1, *[1] * (rank - axis - 1))
    return marked


def _extrapolated(
    sem: Semantics,
    y: Value,
    by_axis: dict[int, AxisWeights],
    effects: dict[int, RoundingEffects],
    fill: float,
) -> Value:
    """Puts the extrapolation value into the elements that a crop places outside the input."""

    def filled(masks: dict[int, np.ndarray]) -> Value:
        outside = _along_any_axis(masks, y.array.ndim)
        first, *others = (np.where(outside, fill, a).astype(a.dtype) for a in (y.array, *alternatives(y)))
        return any_of(Value(first, y.tolerance), list(map(Value, others)))

    exact = filled({axis: weights.outside for axis, weights in by_axis.items()})
    if not any(effect.borderline.any() for effect in effects.values()):
        return exact
    sem.notes.add("resize-tie")
    fewest = filled({axis: weights.outside & ~effects[axis].borderline for axis, weights in by_axis.items()})
    most = filled({axis: weights.outside | effects[axis].borderline for axis, weights in by_axis.items()})
    return any_of(exact, [fewest, most])


def resize(sem: Semantics, node: Node, x: Value, *operands: Value | None) -> list[Value]:
    """Evaluates Resize."""
    attrs = step_attributes(node, [optional_array(v) for v in operands], x.array.shape)
    modes = ("nearest", "linear", "cubic") if sem.opset >= COORDINATES_SINCE else ("nearest", "linear")
    require(attrs.get("mode", "nearest") in modes, "unknown Resize mode")
    require(TRANSFORM not in attrs or sem.opset in TRANSFORMS.get(attrs[TRANSFORM], ()), "unknown transform")
    axes = resized_axes(attrs, x.array.shape)
    affordable(along.out for along in axes)
    by_axis = {
        axis: axis_weights(sem, attrs, along)
        for axis, along in enumerate(axes)
        if not _is_untouched(sem, attrs, along)
    }
    effects = {axis: _rounding_effects(sem, attrs, axes[axis]) for axis in by_axis}
    if attrs.get("mode", "nearest") == "nearest":
        y = _nearest(sem, x, by_axis, effects)
    else:
        scaled = [along for along in axes if along.scale != 1]
        y = _interpolated(sem, x, by_axis, terms=2 * len(scaled))
    if any((weights.outside | effects[axis].borderline).any() for axis, weights in by_axis.items()):
        y = _extrapolated(sem, y, by_axis, effects, attrs.get("extrapolation_value", 0))
    undecided = _along_any_axis({axis: weights.open for axis, weights in by_axis.items()}, y.array.ndim)
    if undecided.any():
        sem.notes.add("resize-cell")
    tolerance = unjudged(y.tolerance, undecided, y.array.shape)
    return [y._replace(tolerance=tolerance if tolerance.any() else None)]
