"""Resize, as one matrix of weights for each axis: https://onnx.ai/onnx/operators/onnx__Resize.html"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Shape
from padfuzz.ops.core.base import Attrs
from padfuzz.ops.core.semantics import Semantics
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


def _coordinates(sem: Semantics, attrs: Attrs, line: Line) -> tuple[np.ndarray, bool]:
    """Where each output cell lies in the input, NaN if that is not given, and whether float32 is exact."""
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
            return np.array([middle], float), _is_dyadic(start, end)
        step = (end - start) * (size - 1) / (length - 1)
        return start * (size - 1) + at * step, _is_dyadic(start, end, step)
    exact = _is_dyadic(scale, 1 / scale)
    if transform == "pytorch_half_pixel" and out == 1:
        return np.full(1, sem.lone_coordinate()), True
    if transform == "asymmetric":
        return at / scale, exact
    offset = {"half_pixel_symmetric": size / 2 * (1 - out / length) - 0.5, "tf_half_pixel_for_nn": 0.0}
    return (at + 0.5) / scale + offset.get(transform, -0.5), exact and _is_dyadic(offset.get(transform, 0))


def lands_inexactly(sem: Semantics, attrs: Attrs, line: Line) -> bool:
    """Whether an output cell lies right on an input cell, by arithmetic that floats may round either way."""
    at, exact = _coordinates(sem, attrs, line)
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


def weights(sem: Semantics, attrs: Attrs, line: Line) -> Weights:
    affordable((line.size, line.out))
    if sem.opset < COORDINATES_SINCE:
        # No transform is given. All of them agree only on repeating each cell a whole number of times.
        repeats = line.scale == 1 or (line.scale.is_integer() and attrs.get("mode", "nearest") == "nearest")
        at, exact = np.arange(line.out) // line.scale if repeats else np.full(line.out, np.nan), True
    else:
        at, exact = _coordinates(sem, attrs, line)
    unknown, at, last = np.isnan(at), np.nan_to_num(at), line.size - 1
    error = 0 if exact else _FLOAT32_ERROR * line.size * (np.arange(line.out) + np.abs(at) > 0)
    crops, matrix = attrs.get(TRANSFORM) == CROP, np.zeros((line.out, line.size))
    outside = ((at < 0) | (at > last)) & crops
    unknown |= ((np.abs(at) < error) | (np.abs(at - last) < error)) & crops
    if attrs.get("mode", "nearest") == "nearest":
        rounding = ROUNDINGS[attrs.get("nearest_mode", "round_prefer_floor")]
        below, nearest, above = (
            np.clip(rounding(at + shift), 0, last).astype(int) for shift in (-error, 0, error)
        )
        matrix[np.arange(line.out), nearest] = 1
        return Weights(matrix, unknown | (below != above), outside)
    narrowing = min(line.scale, 1) if attrs.get("antialias") else 1
    if narrowing < 1 and sem.reading.get("resize-scale", "as given") != "as given":
        narrowing = line.out / line.size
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
    # How far the filter is stretched is given by the scale, which a crop or aligned corners do not use.
    unscaled = (
        bool(attrs.get("antialias"))
        and attrs.get(TRANSFORM) in ("align_corners", CROP)
        and line.out < line.size
    )
    return Weights(matrix, unknown | unscaled | ((np.abs(sums[:, 0]) < 0.01) & ~outside), outside)


def _is_untouched(sem: Semantics, attrs: Attrs, line: Line) -> bool:
    if line != Line(line.size, line.size, 1.0):
        return sem.copies_axis(line.size, line.out)
    # This transform alone moves the cells of an axis that is not resized, even those of the batch.
    stays = attrs.get("mode", "nearest") == "nearest" and "ceil" not in attrs.get("nearest_mode", "")
    if attrs.get(TRANSFORM) != "tf_half_pixel_for_nn" or stays or line.size == 1:
        return True
    return sem.choose("unscaled-axis", "shifted", "copied") == "copied"


def resize(sem: Semantics, node: Node, x: Value, *operands: Value | None) -> list[Value]:
    attrs, dtype = held(node, [v and v.array for v in operands], x.array.shape), x.array.dtype
    blends = attrs.get("mode", "nearest") != "nearest"
    modes = ("nearest", "linear", "cubic")[: 2 + (sem.opset >= COORDINATES_SINCE)]
    require(attrs.get("mode", "nearest") in modes, "unknown Resize mode")
    require(TRANSFORM not in attrs or sem.opset in TRANSFORMS.get(attrs[TRANSFORM], ()), "unknown transform")
    axes = lines(attrs, x.array.shape)
    affordable(line.out for line in axes)
    y, magnitude = x.array, np.abs(x.array, dtype=np.float64)
    doubt = np.zeros(y.shape) if x.tolerance is None else x.tolerance
    unbounded, outside, undecided = np.isinf(doubt), np.zeros((), bool), np.zeros((), bool)
    for axis, line in enumerate(axes):
        if _is_untouched(sem, attrs, line):
            continue
        matrix, unknown, beyond = weights(sem, attrs, line)
        if blends:
            rows = zip((y, magnitude, doubt), (matrix, np.abs(matrix), np.abs(matrix)), strict=True)
            y, magnitude, doubt = (np.moveaxis(np.tensordot(m, v, (1, axis)), 0, axis) for v, m in rows)
        else:
            y, doubt = y.take(matrix.argmax(1), axis), doubt.take(matrix.argmax(1), axis)
        along = (-1, *[1] * (y.ndim - axis - 1))
        outside, undecided = outside | beyond.reshape(along), undecided | unknown.reshape(along)
    if blends and dtype.kind == "f":
        (rounded,) = with_doubt(
            sem.rounded(y, magnitude, 2 * sum(line.scale != 1 for line in axes), dtype), doubt
        )
        doubt = np.asarray(rounded.tolerance) + _BLEND_ERROR * float(np.abs(x.array).max())
    elif blends:  # How an integer result is rounded is not given.
        y, doubt = np.rint(y).clip(np.iinfo(dtype).min, np.iinfo(dtype).max), doubt + 1
    if blends and (unbounded.any() or not np.isfinite(x.array).all()):
        sem.notes.add("zero-times-inf")
        doubt = np.full(y.shape, np.inf)
    if undecided.any():
        sem.notes.add("resize-cell")
    y = (
        np.where(outside, attrs.get("extrapolation_value", 0), y).astype(dtype)
        if blends or outside.any()
        else y
    )
    doubt = unjudged(doubt, undecided, y.shape)
    return [Value(y, doubt if doubt.any() else None, grid=None if blends or outside.any() else x.grid)]
