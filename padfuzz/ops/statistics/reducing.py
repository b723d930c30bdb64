"""What each Reduce op computes: https://onnx.ai/onnx/operators/onnx__ReduceSum.html, and the pages beside it.

A `Reducer` keeps the reduced axes with a size of 1. With no axis to reduce it still takes its other steps,
so that ReduceSumSquare then gives the squares.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.doubt import tolerance_of
from padfuzz.ops.core.grid import grid_of, sharpened
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import EPSILON, LARGEST, TINIEST, Unknown, Value, affordable, unjudged
from padfuzz.ops.statistics.axes import Axes, count_over, in_shape, reduced_axes, reduced_shape
from padfuzz.ops.statistics.integers import either_neighbour, integer_result
from padfuzz.ops.statistics.sums import (
    FAST_EXP,
    Bounded,
    euclidean_norm,
    log_sum_exp,
    sum_of_sizes,
    sum_of_squares,
    sum_over,
)

Reducer = Callable[[Semantics, Value, Axes], Value]


def evaluator(reducer: Reducer) -> Callable[..., list[Value]]:
    """Makes the `evaluate` of a Reduce op, which reads the node's axes and `keepdims`."""

    def evaluate(sem: Semantics, node: Node, x: Value, listed: Value | None = None) -> list[Value]:
        axes = reduced_axes(sem, node, x.array.ndim, listed)
        shape = reduced_shape(x.array.shape, axes, node.attrs.get("keepdims", 1))
        affordable(shape)  # An empty input may have huge axes beside its empty one.
        if x.array.ndim == 0:  # NumPy's functions would give numbers for it, and not arrays.
            x = in_shape(x, (1,))
        y = reducer(sem, x, axes)
        if not x.array.size and reducer is not reduce_mean:  # The spec gives the value for no elements.
            y = Value(y.array)
        return [in_shape(y, shape)]

    return evaluate


def _is_float(x: Value) -> bool:
    return x.array.dtype.kind == "f"


def _has_inexact_term(x: Value, axes: Axes) -> np.ndarray:
    return np.asarray((tolerance_of(x) > 0).any(axes, keepdims=True))


def _sizes(x: Value) -> np.ndarray:
    return np.abs(x.array.astype(np.float64))


def _integer_sum(sem: Semantics, x: Value, axes: Axes, terms: np.ndarray, sizes: np.ndarray) -> Value:
    """The sum of integer terms that were made of `x`. `sizes` has their absolute values as floats."""
    y = terms.sum(axes, x.array.dtype, keepdims=True)
    return integer_result(sem, y, sizes.sum(axes, keepdims=True), _has_inexact_term(x, axes))


def reduce_sum(sem: Semantics, x: Value, axes: Axes) -> Value:
    """ReduceSum."""
    if not _is_float(x):
        return _integer_sum(sem, x, axes, x.array, _sizes(x))
    y = sum_over(sem, Bounded.of(x), axes, x.array.dtype).rounded(sem, x.array.dtype)
    grid = grid_of(x)
    if grid is None:
        return y
    return sharpened(y, grid._replace(reach=grid.reach * count_over(x.array.shape, axes)))


def reduce_mean(sem: Semantics, x: Value, axes: Axes) -> Value:
    """ReduceMean."""
    dtype = x.array.dtype
    count = count_over(x.array.shape, axes)
    if count == 0:
        y = np.zeros(reduced_shape(x.array.shape, axes, keepdims=True), dtype)
        sem.notes.add("empty-reduction")
        return Value(y, unjudged(None, True, y.shape))
    if not _is_float(x):
        exact = x.array.mean(axes, np.float64, keepdims=True)
        reach = _sizes(x).sum(axes, keepdims=True)
        return either_neighbour(sem, exact, reach, _has_inexact_term(x, axes), dtype)
    total = sum_over(sem, Bounded.of(x), axes, dtype)
    # A runtime may divide each term first, and the quotients may underflow.
    underflow = count * float(np.finfo(dtype).smallest_subnormal)
    return Bounded(total.exact / count, total.error / count + underflow).rounded(sem, dtype)


def reduce_l1(sem: Semantics, x: Value, axes: Axes) -> Value:
    """ReduceL1."""
    if not _is_float(x):
        return _integer_sum(sem, x, axes, np.abs(x.array), _sizes(x))
    return sum_of_sizes(sem, Bounded.of(x), axes, x.array.dtype).rounded(sem, x.array.dtype)


def reduce_sum_square(sem: Semantics, x: Value, axes: Axes) -> Value:
    """ReduceSumSquare."""
    if not _is_float(x):
        return _integer_sum(sem, x, axes, x.array * x.array, _sizes(x) ** 2)
    return sum_of_squares(sem, Bounded.of(x), axes, x.array.dtype).rounded(sem, x.array.dtype)


def reduce_l2(sem: Semantics, x: Value, axes: Axes) -> Value:
    """ReduceL2."""
    dtype = x.array.dtype
    if not _is_float(x):
        squares = (_sizes(x) ** 2).sum(axes, keepdims=True)
        return either_neighbour(sem, np.sqrt(squares), squares, _has_inexact_term(x, axes), dtype)
    return euclidean_norm(sem, Bounded.of(x), axes, dtype).rounded(sem, dtype)


def reduce_prod(sem: Semantics, x: Value, axes: Axes) -> Value:
    """ReduceProd."""
    dtype = x.array.dtype
    largest = _sizes(x) + tolerance_of(x)
    reach = np.maximum(largest, 1).prod(axes, keepdims=True)  # No partial product is larger, in any order.
    if not _is_float(x):
        y = x.array.prod(axes, dtype, keepdims=True)
        return integer_result(sem, y, reach, _has_inexact_term(x, axes))
    exact = x.array.prod(axes, np.float64, keepdims=True)
    count = count_over(x.array.shape, axes)
    error = largest.prod(axes, keepdims=True) * np.exp(count * EPSILON[dtype]) - np.abs(exact)
    error += reach * TINIEST[dtype]  # A partial product may underflow before the large factors come.
    overflow = ~(reach < LARGEST[dtype] / 2)
    if overflow.any():
        sem.notes.add("float-sum")
    return Bounded(exact, np.where(overflow, np.inf, error)).rounded(sem, dtype)


def _float_type_of_a_logarithm(x: Value) -> np.dtype:
    if not _is_float(x):
        raise Unknown("the logarithm of a sum of integers")  # The spec does not say which steps round.
    return x.array.dtype


def reduce_log_sum(sem: Semantics, x: Value, axes: Axes) -> Value:
    """ReduceLogSum."""
    dtype = _float_type_of_a_logarithm(x)
    total = sum_over(sem, Bounded.of(x), axes, dtype)
    only_zeros = ~x.array.any(axes, keepdims=True) & ~_has_inexact_term(x, axes)
    exact, error = Bounded(total.exact, np.where(only_zeros, 0, total.error)).through(np.log)
    surely_negative = total.exact + total.error < 0
    return Bounded(exact, np.where(surely_negative, 0, error + FAST_EXP)).rounded(sem, dtype)


def reduce_log_sum_exp(sem: Semantics, x: Value, axes: Axes) -> Value:
    """ReduceLogSumExp.

    Its function body takes the powers in float64 without a shift, so the result is open where those overflow
    or vanish.
    """
    dtype = _float_type_of_a_logarithm(x)
    count = count_over(x.array.shape, axes)
    exact, inherited = log_sum_exp(Bounded.of(x), axes)
    error = inherited + 2 * FAST_EXP + (count + 4) * EPSILON[dtype]
    out_of_range = np.isfinite(exact) & (np.abs(exact) > -np.log(TINIEST[np.dtype(np.float64)]))
    if out_of_range.any():
        sem.notes.add("float-sum")
    return Bounded(exact, np.where(out_of_range, np.inf, error)).rounded(sem, dtype)


def _limits(dtype: np.dtype) -> tuple[float, float]:
    """The least and the largest value of a type."""
    if dtype.kind == "f":
        return -np.inf, np.inf
    if dtype.kind == "b":
        return False, True
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _extremum(sem: Semantics, x: Value, axes: Axes, choose: np.ufunc, of_nothing: float) -> Value:
    """The largest or the least element. A runtime may or may not pass over a NaN."""

    def over(array: np.ndarray, initial: float) -> np.ndarray:
        return choose.reduce(array, axes, keepdims=True, initial=initial)

    y = over(x.array, of_nothing)
    tolerance = None if x.tolerance is None else tolerance_of(x).max(axes, keepdims=True, initial=0)
    if _is_float(x) and np.isnan(y).any():
        sem.notes.add("nan-extremum")
        return Value(y, unjudged(tolerance, np.isnan(y), y.shape))
    return Value(y, tolerance, grid=x.grid if x.array.size else None)


def reduce_max(sem: Semantics, x: Value, axes: Axes) -> Value:
    """ReduceMax. Of no elements, it is the least value of the type."""
    return _extremum(sem, x, axes, np.maximum, _limits(x.array.dtype)[0])


def reduce_min(sem: Semantics, x: Value, axes: Axes) -> Value:
    """ReduceMin. Of no elements, it is the largest value of the type."""
    return _extremum(sem, x, axes, np.minimum, _limits(x.array.dtype)[1])
