"""Sums, products and means of integers, with which exporters compute sizes."""

from __future__ import annotations

import numpy as np

from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.ties import any_of
from padfuzz.ops.core.values import Value, unjudged

_EXACT_IN_FLOAT64 = 2.0**53


def integer_result(sem: Semantics, y: np.ndarray, reach: np.ndarray, inexact: np.ndarray) -> Value:
    """An integer result, none of whose partial results is larger than `reach`.

    It is open where one may overflow, as runtimes then wrap or saturate, and where a term is `inexact`.
    """
    y = np.asarray(y)
    overflow = ~(np.asarray(reach) <= np.iinfo(y.dtype).max)
    if overflow.any():
        sem.notes.add("float-sum")
    is_open = overflow | inexact
    return Value(y, unjudged(None, is_open, y.shape) if is_open.any() else None)


def either_neighbour(
    sem: Semantics, exact: np.ndarray, reach: np.ndarray, inexact: np.ndarray, dtype: np.dtype
) -> Value:
    """An integer result of a division or a root, for which the spec names no rounding.

    The first answer rounds towards 0. The other arguments are those of `integer_result`.
    """
    reach = np.where(reach < _EXACT_IN_FLOAT64, reach, np.inf)  # Runtimes compute such results in floats.
    towards_zero = np.trunc(exact)
    away = towards_zero + np.sign(exact - towards_zero)
    y = integer_result(sem, towards_zero.astype(dtype), reach, inexact)
    if (away == towards_zero).all():
        return y
    sem.notes.add("integer-mean")
    return any_of(y, [Value(np.asarray(away.astype(dtype)))])
