"""Resize, as one matrix of weights for each axis: https://onnx.ai/onnx/operators/onnx__Resize.html"""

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
from padfuzz.ops.core.values import Undefined, Value, affordable, require, unjudged
from padfuzz.ops.elementwise import with_doubt

COORDINATES_SINCE = 11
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
"""With the opsets that have each."""
ROUNDINGS: dict[str, Any] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "floor": np.floor,
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "ceil": np.ceil,
}
_FLOAT32_ERROR = 1e-5  # of a coordinate that a runtime works out in float32, relative to the axis
_BLEND_ERROR = 1e-4  # what that makes of an interpolated value, relative to the largest cell


class Line(NamedTuple):
    """One axis."""

    size: int
    out: int
    scale: float
    start: float = 0.0
    end: float = 1.0


def held(node: Node, operands: Sequence[Any], shape: Shape) -> Attrs:
    """The node's attributes, with `roi`, `scales` and `sizes` among them for every axis, where given."""
    names = ("scales",) if len(operands) == 1 else ("roi", "scales", "sizes")
    given = {name: x.tolist() for name, x in zip(names, operands, strict=False) if x is not None and x.size}
    axes, attrs = [axis % len(shape) for axis in node.attrs.get("axes", range(len(shape)))], dict(node.attrs)
    require(("scales" in given) != ("sizes" in given), "exactly one of scales and sizes must be given")
    require(len(set(axes)) == len(axes), "axes may not repeat")

    def spread(values: Sequence[Any], neutral: Sequence[Any]) -> tuple[Any, ...]:
        by_axis = dict(zip(axes, values, strict=True))
        return tuple(by_axis.get(axis, other) for axis, other in enumerate(neutral))

    for name in given.keys() & {"scales", "sizes"}:
        attrs[name] = spread(given[name], shape if name == "sizes" else (1.0,) * len(shape))
    if attrs.get(TRANSFORM) == CROP:
        roi = given["roi"]
        attrs["roi"] = spread(roi[: len(axes)], (0.0,) * len(shape)) + spread(
            roi[len(axes) :], (1.0,) * len(shape)
        )
    return attrs


def lines(attrs: Attrs, shape: Shape) -> list[Line]:
    rank, policy = len(shape), attrs.get("keep_aspect_ratio_policy", "stretch")
    if 0 in shape:
        raise Undefined("zero-size")
    roi = attrs["roi"] if attrs.get(TRANSFORM) == CROP else (0.0,) * rank + (1.0,) * rank
    if "sizes" in attrs:
        outs = list(attrs["sizes"])
        scales = [out / size for out, size in zip(outs, shape, strict=True)]
        listed = [axis % rank for axis in attrs.get("axes", range(rank))] if policy != "stretch" else []
        common = (min if policy == "not_larger" else max)([scales[axis] for axis in listed], default=1)
        for axis in listed:
            scales[axis], outs[axis] = common, _floor(common * shape[axis] + 0.5, exact=_is_dyadic(common))
    else:
        scales = [float(np.float32(scale)) for scale in attrs["scales"]]
        require(min(scales) > 0, "scales must be positive")
        if roi != (0.0,) * rank + (1.0,) * rank:
            raise Undefined("resize-size")
        outs = [
            _floor(size * scale, exact=_is_dyadic(scale)) for size, scale in zip(shape, scales, strict=True)
        ]
    if min(outs) <= 0:
        raise Undefined("zero-size")
    return [Line(*row) for row in zip(shape, outs, scales, roi[:rank], roi[rank:], strict=True)]


def _is_dyadic(*numbers: float) -> bool:
    """Whether float32 holds them, and their products with a size, exactly."""
    return all(float(number * 256).is_integer() for number in numbers)


def _floor(length: float, *, exact: bool) -> int:
    if not exact and abs(length - round(length)) < length * _FLOAT32_ERROR:
        raise Undefined("resize-size")
    return math.floor(length)


class Coordinates(NamedTuple):
    """Where each output cell of one axis lies in the input."""

    at: np.ndarray
    """In exact arithmetic. NaN if the spec does not give it."""
    low: np.ndarray
    high: np.ndarray
    """The bounds on what float arithmetic can make of it."""
    exact: bool
    """Whether float32 holds every number on the way, in any order of working."""


def _within_rounding(at: np.ndarray, line: Line, *, exact: bool) -> Coordinates:
    """For a formula of several terms, which each runtime arranges in its own way."""
    if exact:
        return Coordinates(at, at, at, exact)
    is_origin = (np.arange(line.out) == 0) & (at == 0)
    error = np.where(is_origin, 0, _FLOAT32_ERROR * line.size)
    return Coordinates(at, at - error, at + error, exact)


def _quotients(line: Line, scale: float) -> Coordinates:
    """The asymmetric transform: one division, or one product with the reciprocal, in float32 or float64."""
    cells = np.arange(line.out, dtype=np.float64)
    at = cells / scale
    if not _is_dyadic(scale):
        return _within_rounding(at, line, exact=False)
    single = cells * float(np.float32(1 / scale))
    ways = np.array([at, cells * (1 / scale), single, single.astype(np.float32)])
    return Coordinates(at, ways.min(0), ways.max(0), _is_dyadic(1 / scale))


def _coordinates(sem: Semantics, attrs: Attrs, line: Line) -> Coordinates:
    (size, out, scale, start, end), at, transform = (
        line,
        np.arange(line.out),
        attrs.get(TRANSFORM, "half_pixel"),
    )
    length = size * scale
    # The text defines the scale as the ratio of the lengths, and the node tests use the one that is given.
    fractional = abs(length - out) > _FLOAT32_ERROR and transform != "half_pixel_symmetric"
    if fractional and sem.choose("resize-scale", "as given", "of the lengths") != "as given":
        scale, length = out / size, out
    if transform in ("align_corners", CROP):
        if out == 1:
            middle = (start + end) / 2 * (size - 1) if transform == CROP else np.nan if size > 1 else 0
            return _within_rounding(np.array([middle], float), line, exact=_is_dyadic(start, end))
        step = (end - start) * (size - 1) / (length - 1)
        return _within_rounding(start * (size - 1) + at * step, line, exact=_is_dyadic(start, end, step))
    if transform == "pytorch_half_pixel" and out == 1:
        return _within_rounding(np.full(1, sem.lone_coordinate()), line, exact=True)
    if transform == "asymmetric":
        return _quotients(line, scale)
    offset = {"half_pixel_symmetric": size / 2 * (1 - out / length) - 0.5, "tf_half_pixel_for_nn": 0.0}
    shift = offset.get(transform, -0.5)
    return _within_rounding((at + 0.5) / scale + shift, line, exact=_is_dyadic(scale, 1 / scale, shift))


def _oldest_coordinates(sem: Semantics, attrs: Attrs, line: Line) -> Coordinates:
    """Resize-10 names no transform, so it is judged only where it takes the nearest cell at a whole scale.

    The later transforms then all repeat each cell if the scale is 2. Beyond that each is a permitted reading.
    """
    if line.scale != 1 and (not line.scale.is_integer() or attrs.get("mode", "nearest") != "nearest"):
        return _within_rounding(np.full(line.out, np.nan), line, exact=True)
    transform = "half_pixel"
    if line.scale > 2 and line.size > 1 and not sem.strict:
        transform = sem.choose("resize-transform", "half_pixel", "asymmetric", "align_corners")
    if transform == "half_pixel":
        return _within_rounding(np.arange(line.out) // line.scale, line, exact=True)
    return _coordinates(sem, {TRANSFORM: transform}, line)


def lands_inexactly(sem: Semantics, attrs: Attrs, line: Line) -> bool:
    """Whether an output cell lies right on an input cell, by arithmetic that floats may round either way."""
    at, _, _, exact = _coordinates(sem, attrs, line)
    whole = np.abs(at - np.rint(at)) < _FLOAT32_ERROR
    return not exact and bool(whole.any())


def _filter(attrs: Attrs, distance: np.ndarray) -> np.ndarray:
    if attrs["mode"] == "linear":
        return np.maximum(1 - distance, 0)
    a = attrs.get("cubic_coeff_a", -0.75)
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, np.where(distance < 2, a * (distance - 1) * (distance - 2) ** 2, 0))


class Weights(NamedTuple):
    matrix: np.ndarray
    """(output cells, input cells)"""
    open: np.ndarray
    outside: np.ndarray
    """The output cells that get the extrapolation value."""


class Doubts(NamedTuple):
    """What float rounding of the coordinates can change along one axis."""

    borderline: np.ndarray
    """The output cells that it can move across the border of a crop, in or out."""
    neighbours: np.ndarray | None
    """For nearest, if it can decide a tie: each output cell's other input cell, or else its only one."""


def _places(sem: Semantics, attrs: Attrs, line: Line) -> Coordinates:
    if sem.opset < COORDINATES_SINCE:
        return _oldest_coordinates(sem, attrs, line)
    return _coordinates(sem, attrs, line)


def _nearest_cells(attrs: Attrs, line: Line, at: np.ndarray) -> np.ndarray:
    rounding = ROUNDINGS[attrs.get("nearest_mode", "round_prefer_floor")]
    return np.clip(rounding(np.nan_to_num(at)), 0, line.size - 1).astype(int)


def _doubts(sem: Semantics, attrs: Attrs, line: Line) -> Doubts:
    (at, low, high, _), last = _places(sem, attrs, line), line.size - 1
    borderline = (((low < 0) & (high >= 0)) | ((low <= last) & (high > last))) & (
        attrs.get(TRANSFORM) == CROP
    )
    below, nearest, above = (_nearest_cells(attrs, line, place) for place in (low, at, high))
    if attrs.get("mode", "nearest") != "nearest" or (below == above).all():
        return Doubts(borderline, None)
    return Doubts(borderline, np.where(nearest == below, above, below))


def _narrowing(sem: Semantics, attrs: Attrs, line: Line) -> float:
    """The scale by whose reciprocal antialiasing stretches the filter, or 1 if it does not."""
    if not attrs.get("antialias") or line.scale >= 1:
        return 1
    reading = sem.reading.get("resize-scale", "as given")
    is_rounded = abs(line.size * line.scale - line.out) > _FLOAT32_ERROR
    if is_rounded and attrs.get(TRANSFORM) in ("align_corners", CROP):
        # These transforms do not use the scale, so how they read the lengths says nothing of the filter.
        reading = sem.choose("antialias-scale", "as given", "of the lengths")
    return line.scale if reading == "as given" else line.out / line.size


def weights(sem: Semantics, attrs: Attrs, line: Line) -> Weights:
    affordable((line.size, line.out))
    at, low, high, _ = _places(sem, attrs, line)
    unknown, at, last = np.isnan(at), np.nan_to_num(at), line.size - 1
    matrix = np.zeros((line.out, line.size))
    outside = ((at < 0) | (at > last)) & (attrs.get(TRANSFORM) == CROP)
    if attrs.get("mode", "nearest") == "nearest":
        matrix[np.arange(line.out), _nearest_cells(attrs, line, at)] = 1
        # On a very long axis, rounding can reach further than the two neighbours of a tie.
        return Weights(matrix, unknown | (high - low > 1), outside)
    narrowing = _narrowing(sem, attrs, line)
    reach = math.ceil(2 / narrowing)
    taps = np.floor(at).astype(int)[:, None] + np.arange(-reach, reach + 2)
    shares, beyond = _filter(attrs, np.abs(taps - at[:, None]) * narrowing), (taps < 0) | (taps > last)
    # The text does not say what lies beyond the border. The node tests repeat it; PIL leaves it out.
    may_exclude = narrowing < 1 and not attrs.get("exclude_outside") and shares[beyond].any()
    if attrs.get("exclude_outside") or (
        may_exclude and sem.choose("antialias-border", "repeated", "left out") != "repeated"
    ):
        shares[beyond] = 0
    sums = shares.sum(1, keepdims=True)
    np.add.at(matrix, (np.arange(line.out)[:, None], taps.clip(0, last)), shares / np.where(sums, sums, 1))
    return Weights(matrix, unknown | ((np.abs(sums[:, 0]) < 0.01) & ~outside), outside)


def _is_untouched(sem: Semantics, attrs: Attrs, line: Line) -> bool:
    if line != Line(line.size, line.size, 1.0):
        return sem.copies_axis(line.size, line.out)
    # This transform alone moves the cells of an axis that is not resized, even those of the batch.
    stays = attrs.get("mode", "nearest") == "nearest" and "ceil" not in attrs.get("nearest_mode", "")
    if attrs.get(TRANSFORM) != "tf_half_pixel_for_nn" or stays or line.size == 1:
        return True
    return sem.choose("unscaled-axis", "shifted", "copied") == "copied"


def _nearest(sem: Semantics, x: Value, by_axis: dict[int, Weights], doubts: dict[int, Doubts]) -> Value:
    """A tie along one axis may fall either way whatever becomes of those along the others."""
    choices = [x]
    for axis, row in by_axis.items():
        sources = [cells for cells in (row.matrix.argmax(1), doubts[axis].neighbours) if cells is not None]
        choices = [y.moved(partial(np.take, indices=cells, axis=axis)) for y in choices for cells in sources]
    if len(choices) > 1:
        sem.notes.add("resize-tie")
    return any_of(choices[0], choices[1:])


def _interpolated(sem: Semantics, x: Value, by_axis: dict[int, Weights], terms: int) -> Value:
    y, dtype, magnitude = x.array, x.array.dtype, np.abs(x.array, dtype=np.float64)
    doubt = np.zeros(y.shape) if x.tolerance is None else x.tolerance
    unbounded = np.isinf(doubt).any() or not np.isfinite(y).all()
    for axis, (matrix, *_) in by_axis.items():
        rows = zip((y, magnitude, doubt), (matrix, np.abs(matrix), np.abs(matrix)), strict=True)
        y, magnitude, doubt = (np.moveaxis(np.tensordot(m, v, (1, axis)), 0, axis) for v, m in rows)
    if dtype.kind == "f":
        (rounded,) = with_doubt(sem.rounded(y, magnitude, terms, dtype), doubt)
        doubt = np.asarray(rounded.tolerance) + _BLEND_ERROR * float(np.abs(x.array).max())
    else:  # How an integer result is rounded is not given.
        y, doubt = np.rint(y).clip(np.iinfo(dtype).min, np.iinfo(dtype).max), doubt + 1
    if unbounded:
        sem.notes.add("zero-times-inf")
        doubt = np.full(y.shape, np.inf)
    return Value(y.astype(dtype), doubt)


def _along_any_axis(masks: dict[int, np.ndarray], rank: int) -> np.ndarray:
    """The output cells that are marked along at least one axis."""
    marked = np.zeros((), bool)
    for axis, mask in masks.items():
        marked = marked | mask.reshape(-1, *[1] * (rank - axis - 1))
    return marked


def _extrapolated(
    sem: Semantics, y: Value, by_axis: dict[int, Weights], doubts: dict[int, Doubts], fill: float
) -> Value:
    """With the extrapolation value in the cells that a crop puts outside the input."""

    def filled(masks: dict[int, np.ndarray]) -> Value:
        outside = _along_any_axis(masks, y.array.ndim)
        first, *others = (np.where(outside, fill, a).astype(a.dtype) for a in (y.array, *alternatives(y)))
        return any_of(Value(first, y.tolerance), list(map(Value, others)))

    exact = filled({axis: row.outside for axis, row in by_axis.items()})
    if not any(doubt.borderline.any() for doubt in doubts.values()):
        return exact
    sem.notes.add("resize-tie")
    fewest = filled({axis: row.outside & ~doubts[axis].borderline for axis, row in by_axis.items()})
    most = filled({axis: row.outside | doubts[axis].borderline for axis, row in by_axis.items()})
    return any_of(exact, [fewest, most])


def resize(sem: Semantics, node: Node, x: Value, *operands: Value | None) -> list[Value]:
    attrs = held(node, [v and v.array for v in operands], x.array.shape)
    modes = ("nearest", "linear", "cubic")[: 2 + (sem.opset >= COORDINATES_SINCE)]
    require(attrs.get("mode", "nearest") in modes, "unknown Resize mode")
    require(TRANSFORM not in attrs or sem.opset in TRANSFORMS.get(attrs[TRANSFORM], ()), "unknown transform")
    axes = lines(attrs, x.array.shape)
    affordable(line.out for line in axes)
    by_axis = {
        axis: weights(sem, attrs, line)
        for axis, line in enumerate(axes)
        if not _is_untouched(sem, attrs, line)
    }
    doubts = {axis: _doubts(sem, attrs, axes[axis]) for axis in by_axis}
    if attrs.get("mode", "nearest") == "nearest":
        y = _nearest(sem, x, by_axis, doubts)
    else:
        y = _interpolated(sem, x, by_axis, terms=2 * sum(line.scale != 1 for line in axes))
    if any((row.outside | doubts[axis].borderline).any() for axis, row in by_axis.items()):
        y = _extrapolated(sem, y, by_axis, doubts, attrs.get("extrapolation_value", 0))
    undecided = _along_any_axis({axis: row.open for axis, row in by_axis.items()}, y.array.ndim)
    if undecided.any():
        sem.notes.add("resize-cell")
    tolerance = unjudged(y.tolerance, undecided, y.array.shape)
    return [y._replace(tolerance=tolerance if tolerance.any() else None)]
