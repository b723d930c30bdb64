"""(x - mean) / sqrt(variance + epsilon), and how far a right computation of it may be off.

The variance may be summed in two passes, or in one as E[x^2] - E[x]^2, which is how ONNX's own function
bodies have it. One pass loses digits where the mean is large beside the spread. If it can lose so many that
the number under the root is no longer positive, the result is open.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from padfuzz.model.case import Node
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import EPSILON, LARGEST, TINIEST, Unknown, Value, widened
from padfuzz.ops.statistics.axes import Axes, count_over
from padfuzz.ops.statistics.sums import Bounded, unit_roundoff

DEFAULT_EPSILON = 1e-5
UNBIASED = "unbiased"
EPSILON_AFTER_ROOT = "epsilon_after_root"
"""Two attributes that no model has. A misreading sets them, to ask for that field of a `Formula`."""
SINGLE = np.dtype(np.float32)
_STASH_TYPES: dict[int, np.dtype] = {
    TensorProto.FLOAT: SINGLE,
    TensorProto.FLOAT16: np.dtype(np.float16),
    TensorProto.DOUBLE: np.dtype(np.float64),
}
_OTHER_ROUNDINGS = 4  # Beside a sum's additions: a square, a reciprocal count, its product, a difference.


class Formula(NamedTuple):
    """How an op standardizes its input."""

    epsilon: float
    accumulator: np.dtype
    """The least precise type in which the sums may be taken."""
    centred: bool = True
    """The mean is taken off. If not, the mean square stands for the variance."""
    one_pass: bool = True
    """The variance may be taken as E[x^2] - E[x]^2."""
    unbiased: bool = False
    """The sum of squares is divided by one less than the count."""
    epsilon_after_root: bool = False
    """epsilon is added to the standard deviation, and not to the variance."""

    @classmethod
    def of(cls, node: Node, accumulator: np.dtype) -> Formula:
        """The formula of an Instance, Group or Layer normalization."""
        return cls(
            node.attrs.get("epsilon", DEFAULT_EPSILON),
            accumulator,
            unbiased=UNBIASED in node.attrs,
            epsilon_after_root=EPSILON_AFTER_ROOT in node.attrs,
        )

    def divisor(self, variance: np.ndarray, epsilon_factor: float = 1) -> np.ndarray:
        """What the centred input is divided by. It is NaN for the root of a negative number."""
        epsilon = self.epsilon * epsilon_factor
        if self.epsilon_after_root:
            return np.sqrt(variance) + epsilon
        return np.sqrt(variance + epsilon)


class Statistics(NamedTuple):
    """The mean of each row, and the reciprocal of its divisor. A row is what one mean is taken over."""

    mean: Bounded
    inverse: Bounded
    accumulator: np.dtype


def coarser(a: np.dtype, b: np.dtype) -> np.dtype:
    """The less precise of two float types."""
    return a if EPSILON[a] >= EPSILON[b] else b


def stash_type(node: Node, dtype: np.dtype) -> np.dtype:
    """The accumulator of a node that has a `stash_type`, for data of this type.

    A runtime is not blamed for keeping to float32 where the data has no more digits than that.
    """
    code = node.attrs.get("stash_type", TensorProto.FLOAT)
    if code not in _STASH_TYPES:
        raise Unknown(f"the stash_type {code}")
    return _STASH_TYPES[code] if dtype == np.float64 else coarser(_STASH_TYPES[code], SINGLE)


def row_statistics(sem: Semantics, x: Value, axes: Axes, formula: Formula) -> Statistics:
    """Computes the statistics of the rows that span these axes."""
    count = count_over(x.array.shape, axes)
    if count == 0:
        raise Unknown("a normalization over no elements")

    def average(array: np.ndarray) -> np.ndarray:
        return array.mean(axes, keepdims=True)

    accumulator = formula.accumulator
    unit = unit_roundoff(accumulator)
    data, inherited = Bounded.of(x)
    if coarser(x.array.dtype, accumulator) != x.array.dtype:  # The cast to the accumulator rounds.
        inherited = inherited + unit * np.abs(data)
    sizes = np.abs(data) + inherited
    mean_square = average(sizes**2)
    summing = (count + _OTHER_ROUNDINGS) * unit

    mean = Bounded(np.zeros(mean_square.shape), np.zeros(mean_square.shape))
    if formula.centred:
        mean = Bounded(average(data), average(inherited) + summing * average(sizes) + TINIEST[accumulator])
    variance = average((data - mean.exact) ** 2)

    # An error in the input moves the standard deviation by at most its own root mean square.
    moved = np.sqrt(average(inherited**2))
    rounding = summing * mean_square + TINIEST[accumulator]
    mean_rounding = summing * average(sizes)
    if not formula.one_pass:
        rounding = summing * (np.sqrt(variance) + moved + mean_rounding) ** 2 + TINIEST[accumulator]
        rounding += mean_rounding**2
    elif formula.centred:  # One pass takes off the square of a rounded mean.
        rounding += mean_rounding * (2 * (np.abs(mean.exact) + average(inherited)) + mean_rounding)
    least = np.maximum(np.sqrt(variance) - moved, 0) ** 2 - rounding
    if not (formula.centred and formula.one_pass):  # A mean of squares is never negative.
        least = np.maximum(least, 0)
    most = (np.sqrt(variance) + moved) ** 2 + rounding
    if formula.unbiased:
        variance, least, most = (bound * count / (count - 1) for bound in (variance, least, most))

    # epsilon is a float32 attribute, whose default may be read in either precision.
    drift = unit_roundoff(coarser(accumulator, SINGLE))
    inverse = 1 / formula.divisor(variance)
    above = 1 / formula.divisor(least, 1 - drift) - inverse
    below = inverse - 1 / formula.divisor(most, 1 + drift)
    error = np.maximum(above, below)

    overflow = ~(mean_square * count < LARGEST[accumulator] / 2)  # This is also true of a NaN.
    cancelled = ~np.isfinite(error) & ~overflow
    if overflow.any():
        sem.notes.add("float-sum")
    if cancelled.any():
        sem.notes.add("lost-variance")
    mean = Bounded(mean.exact, np.where(overflow, np.inf, mean.error))
    return Statistics(mean, Bounded(inverse, np.where(overflow | cancelled, np.inf, error)), accumulator)


def standardized(
    sem: Semantics, x: Value, rows: Statistics, scale: Value | None = None, bias: Value | None = None
) -> Value:
    """Computes (x - mean) * inverse * scale + bias. The result has the type of the scale, if there is one."""
    mean, inverse = rows.mean, rows.inverse
    data, inherited = Bounded.of(x)
    exact = (data - mean.exact) * inverse.exact
    largest_inverse = inverse.exact + inverse.error
    error = (inherited + mean.error) * largest_inverse + np.abs(data - mean.exact) * inverse.error
    # Runtimes multiply out the bracket, so they round terms that may be much larger than the result.
    magnitude = (np.abs(data) + np.abs(mean.exact)) * inverse.exact
    dtype = x.array.dtype
    if scale is not None:
        dtype = scale.array.dtype
        factor = Bounded.of(scale)
        error = error * (np.abs(factor.exact) + factor.error) + np.abs(exact) * factor.error
        exact = exact * factor.exact
        magnitude = magnitude * np.abs(factor.exact)
    if bias is not None:
        offset = Bounded.of(bias)
        exact = exact + offset.exact
        error = error + offset.error
        magnitude = magnitude + np.abs(offset.exact)
    coarsest = coarser(coarser(dtype, x.array.dtype), rows.accumulator)
    rounding = sem.rounded(exact, magnitude, 2, coarsest).tolerance
    return widened(Value(exact.astype(dtype), rounding), error)
