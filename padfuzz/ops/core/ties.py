"""Ties: elements for which the spec permits a few separate values, and none in between.

A tie stays exact through ops that only select elements. Before any other op it becomes a tolerance that
reaches each of its values.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from padfuzz.ops.core.values import Value, affordable, unjudged

_ROOM_TO_ROUND = 1 + 1 / 16
"""Later nodes allow for the rounding of a tie's first value only, and its other values may be larger."""


def alternatives(x: Value) -> list[np.ndarray]:
    """Arrays that together hold every tied value of each element. There are none if it has no ties."""
    return [] if x.ties is None else [x.ties[..., i] for i in range(x.ties.shape[-1])]


def _differs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where two arrays differ. A NaN counts as equal to a NaN."""
    return (a != b) & ~((a != a) & (b != b))


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A tolerance around `a` that admits `b`. It is infinite if they differ and either is not finite."""
    distance = np.fmin(np.abs(a.astype(np.float64) - b), np.inf)  # fmin makes a NaN infinite.
    if a.dtype.kind == "f":
        distance = distance * _ROOM_TO_ROUND
    return np.where(_differs(a, b), distance, 0)


def any_of(first: Value, others: Sequence[Value]) -> Value:
    """A value in which each element may be that of `first`, or that of any of the others.

    Only exact values can be listed as ties. One that has a tolerance widens the tolerance of `first`, and
    a NaN, which equals nothing, leaves its element open.
    """
    tolerance = first.tolerance
    grid = first.grid
    tied = alternatives(first)
    for other in others:
        differs = _differs(first.array, other.array)
        if differs.any():
            tied.append(other.array)
        is_nan = differs & (other.array != other.array)
        if is_nan.any():
            tolerance = unjudged(tolerance, is_nan, first.array.shape)
        tied += alternatives(other)
        if other.tolerance is not None:
            distance = _distance(first.array, other.array)
            reach = np.where(other.tolerance > 0, other.tolerance + distance, 0)
            tolerance = reach if tolerance is None else np.maximum(tolerance, reach)
            if differs.any() or other.grid != first.grid:
                grid = None
    if not tied:
        return Value(first.array, tolerance, grid=grid)
    affordable((first.array.size, len(tied)))
    return Value(first.array, tolerance, np.stack(tied, -1), grid)


def without_ties(x: Value) -> Value:
    """Replaces a value's ties by a tolerance that reaches each of them.

    The result has no grid, since a grid would cap that tolerance.
    """
    if x.ties is None:
        return x
    tolerance = _distance(x.array[..., None], x.ties).max(-1)
    if not tolerance.any():
        return x._replace(ties=None)
    if x.tolerance is not None:
        tolerance = np.maximum(tolerance, x.tolerance)
    return Value(x.array, np.asarray(tolerance))
