"""Which elements of a discontinuous op's result are in doubt, because an operand has a tolerance.

No tolerance can be carried across a jump: the floor of 2 ± 1e-7 may be 1. So such an op is evaluated at both
ends of each operand's interval. An element on which the ends agree is exact, and any other is unjudged.
"""

from __future__ import annotations

import numpy as np

from padfuzz.ops.core.values import Value, unjudged

Mask = np.ndarray | np.bool_
"""A boolean for each element, or one for all."""


def tolerance_of(x: Value) -> np.ndarray:
    """The tolerance of each element of a value, which is 0 where it is exact."""
    return np.broadcast_to(0.0 if x.tolerance is None else x.tolerance, x.array.shape)


def inexact_elements(x: Value) -> Mask:
    """Where a right answer may differ from a value."""
    return np.False_ if x.tolerance is None else x.tolerance > 0


def unjudged_elements(x: Value) -> Mask:
    """Where a right answer may hold anything, even a NaN."""
    return np.False_ if x.tolerance is None else np.isinf(x.tolerance)


def interval(x: Value) -> tuple[np.ndarray, np.ndarray]:
    """The least and the largest right value of each element, in float64."""
    middle = x.array.astype(np.float64)
    tolerance = tolerance_of(x)
    anything = np.isinf(tolerance)
    return np.where(anything, -np.inf, middle - tolerance), np.where(anything, np.inf, middle + tolerance)


def reaches(x: Value, point: float) -> Mask:
    """Where an inexact element may be this number, or lie on either side of it."""
    if x.tolerance is None:
        return np.False_
    low, high = interval(x)
    return (x.tolerance > 0) & (low <= point) & (point <= high)


def except_in_doubt(y: np.ndarray, doubt: Mask, tolerance: np.ndarray | None = None) -> Value:
    """A result whose elements are unjudged where they are in `doubt`. The others are exact by default."""
    y = np.asarray(y)
    if doubt.any():
        return Value(y, unjudged(tolerance, np.broadcast_to(doubt, y.shape), y.shape))
    return Value(y, None if tolerance is None else np.asarray(tolerance))
