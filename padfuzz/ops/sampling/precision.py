"""How far a runtime's coordinates may lie from the exact ones, and how far that can move a sampled value."""

from __future__ import annotations

import numpy as np

from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.doubt import tolerance_of
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Value

_LARGEST_EXACT = 2.0**24
"""Beyond this, float32 skips whole numbers. A result that it still holds may have been rounded in float64."""

NO_POSITION = Ambiguity(
    "sample-nowhere",
    Permits.REFUSAL,
    "Where does GridSample or RoiAlign read at a coordinate that is not finite, or overflows when scaled?",
)
UNKNOWN_POSITION = Ambiguity(
    "sample-position",
    Permits.ANY_VALUE,
    "Rounding can move a point of GridSample past several elements, or change RoiAlign's number of samples.",
)


def coordinate_type(*operands: np.ndarray) -> np.dtype:
    """The narrowest type in which a runtime may work out coordinates. Many use float32 even for doubles."""
    has_half = any(operand.dtype == np.float16 for operand in operands)
    return np.dtype(np.float16 if has_half else np.float32)


def are_exact(dtype: np.dtype, *intermediates: np.ndarray) -> np.ndarray:
    """Where a type holds each of these intermediate results, so that no order of computing them rounds."""
    held = [(values.astype(dtype) == values) & (np.abs(values) < _LARGEST_EXACT) for values in intermediates]
    return np.logical_and.reduce(held)


def plane_maxima(values: np.ndarray) -> np.ndarray:
    """The largest absolute value in each channel of each image, as an array of shape (N, C)."""
    return np.abs(values, dtype=np.float64).max(tuple(range(2, values.ndim)), initial=0)


def steepest_steps(x: Value, axis: int, *, zero_padded: bool) -> np.ndarray:
    """For each channel of each image, the most by which two neighbours along an axis can differ.

    Linear interpolation changes by no more than this for each element that a coordinate moves. With
    `zero_padded`, the step from the border to 0 counts too.
    """
    data = x.array.astype(np.float64)
    steps = np.diff(data, axis=axis, prepend=0, append=0) if zero_padded else np.diff(data, axis=axis)
    return plane_maxima(steps) + 2 * plane_maxima(tolerance_of(x))


def unbounded_planes(sem: Semantics, x: Value) -> np.ndarray:
    """The channels of each image that have, or may have, an infinity or a NaN, as a mask of shape (N, C).

    Runtimes multiply elements that a sample does not need by a weight of 0, which spreads a NaN.
    """
    unbounded = ~np.isfinite(plane_maxima(x.array) + plane_maxima(tolerance_of(x)))
    if unbounded.any():
        sem.notes.add("zero-times-inf")
    return unbounded
