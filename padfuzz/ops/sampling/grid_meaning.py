"""The meaning of GridSample: https://onnx.ai/onnx/operators/onnx__GridSample.html

The text leaves the filters to PyTorch's `grid_sample`, to which it refers, and ONNX's node tests have that
function's results. So the cubic filter is Keys's with a = -0.75, and padding applies to each element that a
filter reads. Such an element is called a tap.

In this module, the points of each image are flattened: a coordinate array has the shape (N, points).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.base import Attrs
from padfuzz.ops.core.doubt import tolerance_of
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.ties import any_of
from padfuzz.ops.core.values import EPSILON, LARGEST, Undefined, Unknown, Value, affordable, require, unjudged
from padfuzz.ops.sampling.precision import (
    NO_POSITION,
    UNKNOWN_POSITION,
    are_exact,
    coordinate_type,
    plane_maxima,
    steepest_steps,
    unbounded_planes,
)

ANY_RANK_SINCE = 20
"""The opset that allows any number of spatial axes, renames the modes, and says how a tie is rounded."""
MODES = ("linear", "nearest", "cubic")
OLD_MODE_NAMES = {"linear": "bilinear", "cubic": "bicubic"}
PADDINGS = ("zeros", "border", "reflection")
_REACH = 2  # No filter reads an element that is further than this from its point.
_CUBIC_GAIN = 1.375  # The largest sum of the cubic weights' sizes, which they have halfway between elements.
_CUBIC_SLOPE = 2  # A cubic curve is less than twice as steep as the steepest step between its elements.
_ROUNDINGS_PER_AXIS = {"linear": 3, "cubic": 12}
"""A filter's error, in roundings of its largest tap. A cubic weight is a difference of terms near 6."""


class GridSettings(NamedTuple):
    """How a GridSample reads. The fields after its three attributes are set only by misreadings."""

    mode: str = "linear"
    padding_mode: str = "zeros"
    align_corners: int = 0
    cubic_coefficient: float = -0.75
    tie_rounding: str = "even"
    """Where nearest goes from halfway between two elements: to the "even" one, "up", or "away" from 0."""
    pads_points: bool = False
    """The padding moves a point to within the outermost centres, before the filter is placed around it."""
    pads_along_all_axes: bool = False
    """As `pads_points`, but only for the padding `border` and a point that is outside along some axis."""
    truncates_weights: bool = False
    """The weights for an input of integers are cast to integers."""
    reflects_at_centres: bool = False
    """Reflection is about the outermost centres even without align_corners."""

    @classmethod
    def of(cls, attrs: Attrs) -> GridSettings:
        """The settings of a node or a step, whichever opset's name its mode has."""
        settings = cls(**{name: value for name, value in attrs.items() if name in cls._fields})
        return settings._replace(mode=new_mode_name(settings.mode))


def new_mode_name(mode: str) -> str:
    """The name that a mode has from opset 20 on."""
    return next((new for new, old in OLD_MODE_NAMES.items() if old == mode), mode)


def mode_name(mode: str, opset: int) -> str:
    """The name that a mode has at an opset."""
    return OLD_MODE_NAMES.get(mode, mode) if opset < ANY_RANK_SINCE else new_mode_name(mode)


class Positions(NamedTuple):
    """Where the points lie along one axis of the input, in elements. The first element's centre is at 0."""

    size: int
    """The length of the axis."""
    at: np.ndarray
    slack: np.ndarray
    """How far from there a runtime's position may be. It is infinite where the point has no position."""


def in_elements(coordinates: np.ndarray, size: int, align_corners: int) -> np.ndarray:
    """Converts coordinates, which run from -1 to 1 across an axis, to positions in elements."""
    if align_corners:
        return (coordinates + 1) * (size - 1) / 2
    return ((coordinates + 1) * size - 1) / 2


def _positions(settings: GridSettings, given: Value, size: int, dtype: np.dtype) -> Positions:
    """The positions for one axis's coordinates, which a runtime converts in `dtype`."""
    coordinates = given.array.astype(np.float64)
    length = size - 1 if settings.align_corners else size
    at = in_elements(coordinates, size, settings.align_corners)
    magnitude = (np.abs(coordinates) + 1) * size
    scaled = (coordinates, coordinates + 1, coordinates * length, (coordinates + 1) * length, at)
    # These stand for any sum or difference of a position and an end of the axis, or its outermost centre.
    reflected = (np.abs(at) + 2 * size, np.abs(at) + 2 * size + 0.5)
    is_exact = are_exact(dtype, *scaled, *reflected)
    slack = np.where(is_exact, 0, magnitude * EPSILON[dtype]) + tolerance_of(given) * length / 2
    has_position = (magnitude < LARGEST[dtype]) & np.isfinite(slack)
    if settings.padding_mode != "reflection":
        # Out of every filter's reach, all positions give one value.
        slack = np.where((at + slack < -_REACH) | (at - slack > size - 1 + _REACH), 0, slack)
        at = np.where(slack == 0, at.clip(-_REACH - 1, size + _REACH), at)
    return Positions(size, np.where(has_position, at, 0), np.where(has_position, slack, np.inf))


def _reflected(settings: GridSettings, at: np.ndarray, size: int) -> np.ndarray:
    """Reflects positions at the two borders, which the coordinates -1 and 1 name, until they are inside."""
    margin = 0 if settings.align_corners or settings.reflects_at_centres else 0.5
    length = size - 1 + 2 * margin
    if length == 0:
        return np.zeros_like(at)
    return length - np.abs((at + margin) % (2 * length) - length) - margin


class Taps(NamedTuple):
    """One tap of each point, along one axis."""

    element: np.ndarray
    """The element that it reads, after padding."""
    is_data: np.ndarray
    """False where it reads a padding of 0 instead."""
    weight: np.ndarray | float = 1.0


def _padded(settings: GridSettings, index: np.ndarray, size: int, weight: np.ndarray | float = 1.0) -> Taps:
    """The taps at some whole positions, which may lie outside the axis."""
    if settings.padding_mode == "reflection":
        index = _reflected(settings, index, size)
    inside = index.clip(0, size - 1)
    return Taps(inside.astype(np.intp), (inside == index) | (settings.padding_mode != "zeros"), weight)


def _cubic_weight(distance: np.ndarray, a: float) -> np.ndarray:
    """Keys's cubic filter, at distances of up to 2."""
    near = (distance - 1) * ((a + 2) * distance**2 - distance - 1)
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, far)


def _rounded(at: np.ndarray, tie_rounding: str) -> np.ndarray:
    if tie_rounding == "up":
        return np.floor(at + 0.5)
    if tie_rounding == "away":
        return np.sign(at) * np.floor(np.abs(at) + 0.5)
    return np.rint(at)


def taps_at(settings: GridSettings, at: np.ndarray, size: int) -> list[Taps]:
    """The one, two or four taps of the filter around each position along an axis."""
    if settings.padding_mode == "reflection":
        at = _reflected(settings, at, size)
    if settings.pads_points and settings.padding_mode != "zeros":
        at = at.clip(0, size - 1)
    if settings.mode == "nearest":
        return [_padded(settings, _rounded(at, settings.tie_rounding), size)]
    taps = []
    for offset in (0, 1) if settings.mode == "linear" else (-1, 0, 1, 2):
        index = np.floor(at) + offset
        distance = np.abs(index - at)
        is_linear = settings.mode == "linear"
        weight = 1 - distance if is_linear else _cubic_weight(distance, settings.cubic_coefficient)
        taps.append(_padded(settings, index, size, weight))
    return taps


def _gathered(x: np.ndarray, taps: Sequence[Taps]) -> np.ndarray:
    """The elements at one tap for each spatial axis, in the shape (N, C, points)."""
    batch, channels, *sizes = x.shape
    flat = np.ravel_multi_index(tuple(tap.element for tap in taps), sizes)
    elements = np.take_along_axis(x.reshape(batch, channels, math.prod(sizes)), flat[:, None], 2)
    is_data = np.logical_and.reduce([tap.is_data for tap in taps])
    return np.where(is_data[:, None], elements, x.dtype.type(0))


def _nearest(sem: Semantics, settings: GridSettings, x: Value, axes: Sequence[Positions]) -> Value:
    """Nearest mode. Where a tie is open, or within a point's slack, both of its neighbours are right."""
    choices = []
    is_open = np.zeros(axes[0].at.shape, bool)
    for size, at, slack in axes:
        (nearest,) = taps_at(settings, at, size)
        may_differ = slack > 0
        if sem.opset < ANY_RANK_SINCE and not sem.strict and settings.tie_rounding == "even":
            may_differ = np.ones_like(may_differ)
        if settings.padding_mode == "reflection":
            # Rounding before or after the reflection gives different neighbours the even index.
            may_differ = may_differ | (_reflected(settings, at, size) != at)
        bounded = np.where(np.isfinite(slack), slack, 0)
        lowest, highest = np.ceil(at - bounded - 0.5), np.floor(at + bounded + 0.5)
        is_open |= highest - lowest > 1
        is_tied = may_differ & (lowest != highest)
        options = [nearest]
        for index in (lowest, highest) if is_tied.any() else ():
            other = _padded(settings, index, size)
            option = Taps(*(np.where(is_tied, new, old) for new, old in zip(other, nearest, strict=True)))
            if (option.element != nearest.element).any() or (option.is_data != nearest.is_data).any():
                options.append(option)
        choices.append(options)

    def sampled(taps: Sequence[Taps]) -> Value:
        return x.moved(lambda array: _gathered(array, taps))

    first, *others = map(sampled, itertools.product(*choices))
    if others:
        sem.notes.add("grid-tie")
    y = any_of(first, others)
    if is_open.any():
        sem.notes.add(UNKNOWN_POSITION.name)
        y = y._replace(tolerance=unjudged(y.tolerance, is_open[:, None], y.array.shape))
    return y


def _cubic_at_the_border(
    sem: Semantics, settings: GridSettings, axes: Sequence[Positions]
) -> list[Positions]:
    """The positions at which the cubic filter is placed under the padding mode `border`.

    The text gives "border values" to a point outside [-1, 1]. PyTorch and onnxruntime give them to each tap,
    so the filter overshoots beside the image. onnx.reference first moves the point to the outermost centre.
    """
    margin = 0 if settings.align_corners else 0.5
    beyond = [np.maximum(-margin - at, at - (size - 1 + margin)) for size, at, _ in axes]
    if settings.pads_along_all_axes:
        is_outside = np.max(beyond, 0) > 0
        return [
            Positions(size, np.where(is_outside, at.clip(0, size - 1), at), slack) for size, at, slack in axes
        ]
    matters = any(
        (size > 1) and ((distance + slack > 0) & (distance + margin < 1)).any()
        for distance, (size, _, slack) in zip(beyond, axes, strict=True)
    )
    if not matters or sem.choose("cubic-border", "taps padded", "point moved") == "taps padded":
        return list(axes)
    moved = []
    for distance, (size, at, slack) in zip(beyond, axes, strict=True):
        # A point that may or may not be outside may or may not be moved.
        slack = np.where(np.abs(distance) < slack, slack + margin, slack)
        moved.append(Positions(size, np.where(distance > 0, at.clip(0, size - 1), at), slack))
    return moved


def _error_of_positions(
    settings: GridSettings, x: Value, axes: Sequence[Positions], spread: np.ndarray
) -> np.ndarray | float:
    """How far the slack of the positions can move each interpolated value.

    `spread` is the most by which a point's taps differ. That bounds the slope as long as the point keeps
    those taps. Otherwise only the steepest step in its whole channel does.
    """
    steepness = _CUBIC_SLOPE * _CUBIC_GAIN ** (len(axes) - 1) if settings.mode == "cubic" else 1
    keeps_taps = np.logical_and.reduce([np.abs(at - np.rint(at)) >= slack for _, at, slack in axes])
    local = np.where(keeps_taps[:, None], spread, np.inf)
    error: np.ndarray | float = 0.0
    for axis, positions in enumerate(axes, 2):
        if positions.slack.any():
            steps = steepest_steps(x, axis, zero_padded=settings.padding_mode == "zeros")
            error = error + steepness * np.minimum(local, steps[:, :, None]) * positions.slack[:, None]
    return error


def _interpolated(
    sem: Semantics, settings: GridSettings, x: Value, axes: Sequence[Positions], weight_type: np.dtype
) -> Value:
    """Linear and cubic mode. A runtime computes the weights in `weight_type`."""
    dtype = x.array.dtype
    if dtype.kind == "b":
        raise Unknown("GridSample that interpolates booleans")
    if settings.mode == "cubic" and settings.padding_mode == "border":
        axes = _cubic_at_the_border(sem, settings, axes)
    data = x.array.astype(np.float64)
    shape = (*data.shape[:2], axes[0].at.shape[1])
    exact, inherited = np.zeros(shape), np.zeros(shape)
    lowest, highest = np.full(shape, np.inf), np.full(shape, -np.inf)
    for taps in itertools.product(*(taps_at(settings, at, size) for size, at, _ in axes)):
        weights = [tap.weight for tap in taps]
        if settings.truncates_weights and dtype.kind != "f":
            weights = [np.trunc(weight) for weight in weights]
        weight = np.asarray(math.prod(weights))[:, None]
        elements = _gathered(data, taps)
        exact += weight * elements
        errors = 0.0 if x.tolerance is None else _gathered(tolerance_of(x), taps)
        inherited += np.abs(weight) * errors
        lowest, highest = np.minimum(lowest, elements - errors), np.maximum(highest, elements + errors)

    largest = np.maximum(-lowest, highest)
    roundings = _ROUNDINGS_PER_AXIS[settings.mode] * len(axes)
    y = sem.rounded(exact, largest, roundings, dtype if dtype.kind == "f" else np.dtype(np.float32))
    tolerance = tolerance_of(y) + inherited + _error_of_positions(settings, x, axes, highest - lowest)
    if weight_type != y.array.dtype:
        tolerance = tolerance + largest * roundings * EPSILON[weight_type]
    is_open = unbounded_planes(sem, x)[:, :, None]
    if dtype.kind != "f":
        # The result is "cast to integer at the end", which may truncate or round.
        limits = np.iinfo(dtype)
        overflows = (exact < limits.min) | (exact > limits.max)
        if overflows.any():
            sem.notes.add("cast-range")
        is_open = is_open | overflows
        y = Value(np.nan_to_num(exact).clip(limits.min, limits.max).astype(dtype))
        tolerance = tolerance + 1
    elif (plane_maxima(x.array) > LARGEST[dtype] / 8).any():  # The weights' sizes add up to less than 4.
        sem.notes.add("float-sum")
        is_open = is_open | (largest > LARGEST[dtype] / 8)
    return Value(y.array, unjudged(np.fmin(tolerance, np.inf), is_open, shape))


def _check(sem: Semantics, node: Node, x: np.ndarray, grid: np.ndarray) -> None:
    """Raises `Invalid` unless a node's attributes and operands are as the spec asks."""
    names = [mode_name(mode, sem.opset) for mode in MODES]
    require(node.attrs.get("mode", names[0]) in names, f"GridSample's mode must be one of {names}")
    require(node.attrs.get("padding_mode", "zeros") in PADDINGS, "GridSample has an unknown padding_mode")
    require(x.ndim > 2, "GridSample's input needs a spatial axis")
    require(x.ndim == 4 or sem.opset >= ANY_RANK_SINCE, "before opset 20, GridSample's input has four axes")
    require(grid.dtype.kind == "f", "GridSample's grid must hold floats")
    require(
        grid.ndim == x.ndim and grid.shape[0] == x.shape[0] and grid.shape[-1] == x.ndim - 2,
        "GridSample's grid needs its input's rank and batch, and a coordinate for each spatial axis",
    )
    if 0 in x.shape[2:]:
        raise Undefined("zero-size")


def grid_sample(sem: Semantics, node: Node, x: Value, grid: Value) -> list[Value]:
    """Evaluates GridSample."""
    _check(sem, node, x.array, grid.array)
    settings = GridSettings.of(node.attrs)
    batch, channels, *sizes = x.array.shape
    shape = (batch, channels, *grid.array.shape[1:-1])
    affordable(shape)
    points = grid.moved(lambda array: array.reshape(batch, math.prod(shape[2:]), len(sizes)))
    dtype = coordinate_type(x.array, grid.array)
    axes = []
    for axis, size in enumerate(sizes):
        # A point lists its coordinates from the innermost axis to the outermost.
        coordinates = Value(points.array[..., -1 - axis], tolerance_of(points)[..., -1 - axis])
        axes.append(_positions(settings, coordinates, size, dtype))

    if settings.mode == "nearest":
        y = _nearest(sem, settings, x, axes)
    else:
        y = _interpolated(sem, settings, x, axes, dtype)
    is_nowhere = np.logical_or.reduce([np.isinf(positions.slack) for positions in axes])
    if is_nowhere.any():
        # A grid that earlier nodes left open is no reason to refuse the model.
        is_left_open = np.isinf(tolerance_of(grid)).any()
        sem.notes.add(UNKNOWN_POSITION.name if is_left_open else NO_POSITION.name)
        y = y._replace(tolerance=unjudged(y.tolerance, is_nowhere[:, None], y.array.shape), grid=None)
    ties = None if y.ties is None else y.ties.reshape(*shape, y.ties.shape[-1])
    return [y.moved(lambda array: array.reshape(shape))._replace(ties=ties)]
