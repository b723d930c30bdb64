"""The meaning of RoiAlign: https://onnx.ai/onnx/operators/onnx__RoiAlign.html

Each box is divided into bins, one for each output element. A bin is divided evenly again, and the input is
interpolated at the middle of each part. Those values, the samples, are pooled.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.base import Attrs
from padfuzz.ops.core.doubt import tolerance_of
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import EPSILON, LARGEST, Undefined, Value, affordable, require, unjudged
from padfuzz.ops.sampling.precision import (
    NO_POSITION,
    UNKNOWN_POSITION,
    are_exact,
    coordinate_type,
    plane_maxima,
    steepest_steps,
    unbounded_planes,
)

TRANSFORM = "coordinate_transformation_mode"
TRANSFORMS = ("half_pixel", "output_half_pixel")
TRANSFORM_SINCE = 16
"""The opset that adds the attribute. Its text calls output_half_pixel the backward-compatible behaviour."""
_ROUNDINGS_OF_A_SAMPLE = 6  # Three for each axis: a weight, a product and a sum.
_ROUNDINGS_OF_A_POSITION = 2  # In units of EPSILON, which is at least two roundings.


class RoiSettings(NamedTuple):
    """How a RoiAlign reads. The fields after its attributes are set only by misreadings."""

    mode: str = "avg"
    output_height: int = 1
    output_width: int = 1
    sampling_ratio: int = 0
    spatial_scale: float = 1.0
    coordinate_transformation_mode: str = TRANSFORMS[0]
    widens_every_box: bool = False
    """A box is made at least one element wide under half_pixel too."""
    shifts_before_scaling: bool = False
    maximum_of: str = ""
    """What mode max takes the largest of: "samples", "weighted corners" or plain "corners"."""
    least_maximum: float = -np.inf
    """The value from which mode max starts."""

    @classmethod
    def of(cls, attrs: Attrs, opset: int) -> RoiSettings:
        """The settings of a node or a step at an opset."""
        given = {name: value for name, value in attrs.items() if name in cls._fields}
        if opset < TRANSFORM_SINCE:
            given.setdefault(TRANSFORM, "output_half_pixel")
        return cls(**given)

    @property
    def shift(self) -> float:
        """What is taken off a scaled coordinate to give a position, at which the first centre is 0."""
        if self.coordinate_transformation_mode != "half_pixel":
            return 0.0
        return 0.5 * self.spatial_scale if self.shifts_before_scaling else 0.5


class Span(NamedTuple):
    """A box along one axis of the input, in elements."""

    start: float
    length: float
    slack: float
    """How far a runtime's start and end may be from these. It is 0 if no step of computing them rounds."""


def spans(sem: Semantics, settings: RoiSettings, box: Value, dtype: np.dtype) -> list[Span]:
    """The spans of a box [x1, y1, x2, y2] along the height and the width. `dtype` is a runtime's for them."""
    given = box.array.astype(np.float64)
    scaled = given * settings.spatial_scale
    ends = scaled - settings.shift
    lengths = np.tile(ends[2:] - ends[:2], 2)
    rounding = np.where(
        are_exact(dtype, given, scaled, ends, lengths), 0, (np.abs(scaled) + 1) * EPSILON[dtype]
    )
    slack = rounding + tolerance_of(box) * abs(settings.spatial_scale)
    found = []
    for axis in (1, 0):
        length = lengths[axis]
        # The text has no least size. The code of the paper that it cites has, and knows no half_pixel.
        if length < 1 and settings.shift == 0 and not settings.widens_every_box:
            if sem.choose("roi-small", "widened", "as given") == "widened" and length >= 0:
                length = 1.0
        elif settings.widens_every_box and length >= 0:
            length = max(length, 1.0)
        found.append(Span(ends[axis], length, max(slack[axis], slack[axis + 2])))
    return found


class Samples(NamedTuple):
    """The samples of a box along one axis. Each array has a row for each bin and a column for each sample."""

    neighbours: np.ndarray
    """Along a further last axis, the two elements between which each sample lies."""
    weights: np.ndarray
    """The weights of those. Both are 0 for a sample that lies too far outside to count."""
    slack: float
    """How far a runtime's sample may lie from each."""
    borderline: np.ndarray
    """The samples that may or may not lie too far outside to count."""


def sample_count(settings: RoiSettings, span: Span, bins: int) -> int:
    """The number of samples in each bin along one axis."""
    return settings.sampling_ratio or int(np.ceil(span.length / bins))


def samples_of(sem: Semantics, span: Span, bins: int, count: int, size: int, dtype: np.dtype) -> Samples:
    """Places `count` samples in each bin, along an axis of `size` elements."""
    affordable((bins, count))
    at = span.start + (np.arange(bins * count).reshape(bins, count) + 0.5) * (span.length / (bins * count))
    slack = span.slack + (abs(span.start) + span.length) * EPSILON[dtype] * _ROUNDINGS_OF_A_POSITION
    # The text does not say what lies outside. The node tests repeat the border just beside the input, and the
    # paper's code gives 0 from one element beyond the outermost centres.
    beyond = np.maximum(-1 - at, at - size)
    counts = np.ones(at.shape, bool)
    borderline = np.zeros(at.shape, bool)
    if (beyond >= -slack).any() and sem.choose("roi-outside", "zero", "border") == "zero":
        counts = beyond <= 0
        borderline = np.abs(beyond) <= slack
    at = at.clip(0, size - 1)
    below = np.floor(at)
    neighbours = np.stack([below, np.minimum(below + 1, size - 1)], -1).astype(np.intp)
    weights = np.stack([1 - (at - below), at - below], -1) * counts[..., None]
    return Samples(neighbours, weights, slack, borderline)


def _corners(image: np.ndarray, rows: Samples, columns: Samples) -> np.ndarray:
    """The four elements around each sample. The axes are C, and (bin, sample, neighbour) for each axis."""
    affordable((len(image), rows.neighbours.size, columns.neighbours.size))
    return image[:, rows.neighbours[..., None, None, None], columns.neighbours]


def _pooled(pooling: str, corners: np.ndarray, rows: Samples, columns: Samples) -> np.ndarray:
    """The output for one box, in the shape (C, bins, bins)."""
    weights = np.multiply.outer(rows.weights, columns.weights)
    if pooling == "corners":
        return (corners * weights.any((2, 5), keepdims=True)).max((2, 3, 5, 6))
    weighted = corners * weights
    if pooling == "weighted corners":
        return weighted.max((2, 3, 5, 6))
    samples = weighted.sum((3, 6))
    return samples.max((2, 4)) if pooling == "samples" else samples.mean((2, 4))


def _pooling(sem: Semantics, settings: RoiSettings) -> str:
    """What a bin's value is: the "mean" of its samples, or the largest of what `maximum_of` names.

    By the text, mode max pools the interpolated samples. ONNX's node test, onnxruntime and onnx.reference
    instead take the largest of the four terms that an interpolation would add up.
    """
    if settings.mode == "avg":
        return "mean"
    if settings.maximum_of:
        return settings.maximum_of
    return "samples" if sem.strict else sem.choose("roi-max", "samples", "weighted corners")


def _is_placed(sem: Semantics, settings: RoiSettings, box: list[Span], dtype: np.dtype) -> bool:
    """Whether the spec says where a box's samples lie. If not, the ambiguity is noted."""
    for span, bins in zip(box, (settings.output_height, settings.output_width), strict=True):
        if not abs(span.start) + abs(span.length) + span.slack < LARGEST[dtype]:
            sem.notes.add(UNKNOWN_POSITION.name if np.isinf(span.slack) else NO_POSITION.name)
            return False
        if span.length < 0 or sample_count(settings, span, bins) == 0:
            sem.notes.add("roi-empty")
            return False
        shortest, longest = (span._replace(length=span.length + sign * 2 * span.slack) for sign in (-1, 1))
        if sample_count(settings, shortest, bins) != sample_count(settings, longest, bins):
            sem.notes.add(UNKNOWN_POSITION.name)
            return False
    return True


def box_samples(
    sem: Semantics, settings: RoiSettings, box: Value, x: np.ndarray
) -> tuple[Samples, Samples] | None:
    """The samples of a box along the height and the width of `x`, or None if the spec does not place them."""
    dtype = coordinate_type(x)
    along = spans(sem, settings, box, dtype)
    if not _is_placed(sem, settings, along, dtype):
        return None
    rows, columns = (
        samples_of(sem, span, bins, sample_count(settings, span, bins), size, dtype)
        for span, bins, size in zip(
            along, (settings.output_height, settings.output_width), x.shape[2:], strict=True
        )
    )
    return rows, columns


def _check(settings: RoiSettings, x: np.ndarray, boxes: np.ndarray, images: np.ndarray) -> None:
    """Raises `Invalid` unless a node's attributes and operands are as the spec asks."""
    require(settings.mode in ("avg", "max"), "RoiAlign's mode must be avg or max")
    require(settings.coordinate_transformation_mode in TRANSFORMS, f"RoiAlign has an unknown {TRANSFORM}")
    require(min(settings.output_height, settings.output_width) > 0, "RoiAlign's output size must be positive")
    require(settings.sampling_ratio >= 0, "RoiAlign's sampling_ratio may not be negative")
    require(x.ndim == 4 and x.dtype.kind == "f", "RoiAlign's input has four axes of floats")
    require(boxes.dtype == x.dtype, "RoiAlign's boxes have the type of its input")
    require(
        images.ndim == 1 and boxes.shape == (len(images), 4), "RoiAlign needs 4 numbers and an index per box"
    )
    require(((images >= 0) & (images < len(x))).all(), "RoiAlign's batch_indices must lie within the batch")
    if 0 in x.shape[2:]:
        raise Undefined("zero-size")


def roi_align(sem: Semantics, node: Node, x: Value, boxes: Value, images: Value) -> list[Value]:
    """Evaluates RoiAlign."""
    settings = RoiSettings.of(node.attrs, sem.opset)
    _check(settings, x.array, boxes.array, images.array)
    dtype = x.array.dtype
    shape = (len(images.array), x.array.shape[1], settings.output_height, settings.output_width)
    affordable(shape)
    pooling = _pooling(sem, settings)
    data = x.array.astype(np.float64)
    peaks = (plane_maxima(data) + plane_maxima(tolerance_of(x)))[..., None, None]
    # One weighted corner goes from its whole value to 0 as a sample moves by one element.
    slopes = [
        steepest_steps(x, axis, zero_padded=False)[..., None, None]
        if pooling in ("mean", "samples")
        else peaks
        for axis in (2, 3)
    ]
    exact, tolerance = np.zeros(shape), np.full(shape, np.inf)
    for index, image in enumerate(images.array):
        box = Value(boxes.array[index], tolerance_of(boxes)[index])
        placed = box_samples(sem, settings, box, x.array)
        if placed is None:
            continue
        rows, columns = placed
        corners = _corners(data[image], rows, columns)
        exact[index] = _pooled(pooling, corners, rows, columns)
        if settings.mode == "max":
            exact[index] = np.maximum(exact[index], settings.least_maximum)

        summed = rows.borderline.shape[1] * columns.borderline.shape[1] if pooling == "mean" else 1
        largest = np.abs(corners).max((2, 3, 5, 6))
        # The samples are added up before they are divided, and that sum may overflow.
        total = sem.rounded(exact[index], largest * summed, _ROUNDINGS_OF_A_SAMPLE + summed, dtype)
        error = tolerance_of(total) / summed
        error = error + slopes[0][image] * rows.slack + slopes[1][image] * columns.slack
        if x.tolerance is not None:
            error = error + _corners(tolerance_of(x)[image], rows, columns).max((2, 3, 5, 6))
        # A borderline sample may be 0 or its value, which changes a mean by its share.
        shares = np.add.outer(rows.borderline.mean(1), columns.borderline.mean(1))
        tolerance[index] = error + peaks[image] * (shares if pooling == "mean" else shares > 0)
    is_open = unbounded_planes(sem, x)[images.array][..., None, None]
    return [Value(exact.astype(dtype), unjudged(np.fmin(tolerance, np.inf), is_open, shape))]
