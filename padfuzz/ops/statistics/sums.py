"""Sums over whole axes, and the few functions of them that several ops need, each with its error bound."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import EPSILON, TINIEST, Value, widened
from padfuzz.ops.statistics.axes import Axes, count_over

FAST_EXP = 1e-4
"""The relative error of exp, and the absolute one of log. Runtimes compute both by a short polynomial."""


class Bounded(NamedTuple):
    """An exact result in float64, and how far a right computation may lie from it: inf if anywhere."""

    exact: np.ndarray
    error: np.ndarray

    @classmethod
    def of(cls, x: Value) -> Bounded:
        """An operand and its tolerance."""
        data = x.array.astype(np.float64)
        return cls(data, np.broadcast_to(0.0 if x.tolerance is None else x.tolerance, data.shape))

    def rounded(self, sem: Semantics, dtype: np.dtype) -> Value:
        """The result in a float type, with the tolerance of two further roundings."""
        exact = np.asarray(self.exact)
        return widened(sem.rounded(exact, np.asarray(np.abs(exact)), 0, dtype), self.error)

    def through(self, rising: Callable[[np.ndarray], np.ndarray]) -> Bounded:
        """Applies a rising function. If the error reaches outside its domain, the result is open."""
        exact = rising(self.exact)
        error = np.maximum(rising(self.exact + self.error) - exact, exact - rising(self.exact - self.error))
        is_settled = (self.error == 0) | (np.isinf(self.exact) & np.isfinite(self.error))
        return Bounded(exact, np.where(is_settled, 0, np.fmin(error, np.inf)))  # fmin makes a NaN infinite.


def unit_roundoff(dtype: np.dtype) -> float:
    """The largest relative error of one rounding to a float type."""
    return float(np.finfo(dtype).eps) / 2


def summing_error(sem: Semantics, magnitude: np.ndarray, terms: int, dtype: np.dtype) -> np.ndarray:
    """The error of adding so many terms in any order, if their absolute values add up to `magnitude`.

    Each addition costs one rounding. `Semantics.rounded` allows several for the sake of fast convolutions,
    which over a whole axis would hide real faults.
    """
    magnitude = np.asarray(magnitude)
    as_many = math.ceil(terms * unit_roundoff(dtype) / EPSILON[dtype])
    return np.asarray(sem.rounded(magnitude, magnitude, as_many, dtype).tolerance)


def sum_over(sem: Semantics, terms: Bounded, axes: Axes, dtype: np.dtype) -> Bounded:
    """The sum over some axes, which keep a size of 1, accumulated in this type."""
    inherited = terms.error.sum(axes, keepdims=True)
    magnitude = np.abs(terms.exact).sum(axes, keepdims=True) + inherited
    rounding = summing_error(sem, magnitude, count_over(terms.exact.shape, axes), dtype)
    return Bounded(terms.exact.sum(axes, keepdims=True), inherited + rounding)


def sum_of_sizes(sem: Semantics, x: Bounded, axes: Axes, dtype: np.dtype) -> Bounded:
    """The sum of the absolute values: the L1 norm."""
    return sum_over(sem, Bounded(np.abs(x.exact), x.error), axes, dtype)


def sum_of_squares(sem: Semantics, x: Bounded, axes: Axes, dtype: np.dtype) -> Bounded:
    """The sum of the squares, each of which may underflow."""
    inherited = np.where(x.error > 0, x.error * (2 * np.abs(x.exact) + x.error), 0)
    return sum_over(sem, Bounded(x.exact**2, inherited + TINIEST[dtype]), axes, dtype)


def euclidean_norm(sem: Semantics, x: Bounded, axes: Axes, dtype: np.dtype) -> Bounded:
    """The root of the sum of the squares: the L2 norm."""
    return sum_of_squares(sem, x, axes, dtype).through(lambda squares: np.sqrt(np.maximum(squares, 0)))


def _log_sum_exp(data: np.ndarray, axes: Axes) -> np.ndarray:
    largest = data.max(axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(largest), largest, 0)
    return shift + np.log(np.exp(data - shift).sum(axes, keepdims=True))


def log_sum_exp(x: Bounded, axes: Axes) -> Bounded:
    """log(sum(exp(x))) over some axes, with the error that it inherits, and none of its own.

    The error of an element far below the largest, such as a masked logit, hardly counts.
    """
    exact = _log_sum_exp(x.exact, axes)
    if not x.error.any():
        return Bounded(exact, np.zeros(exact.shape))
    above = _log_sum_exp(x.exact + x.error, axes) - exact
    below = exact - _log_sum_exp(x.exact - x.error, axes)
    return Bounded(exact, np.fmin(np.maximum(above, below), np.inf))
