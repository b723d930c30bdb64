"""Grids, by which the interpreter knows that a float computation is exact and can narrow its tolerance.

If every term of a computation is a small multiple of one power of two, the result is exact in any order of
summing. The worst-case bound on rounding is then far too wide: after a few layers, or in float16, it would
accept any value. See docs/semantics.md.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from padfuzz.ops.core.values import Grid, Value

_FINEST = 2.0**-12  # A value that needs a finer step is taken to lie on no grid.
_LARGEST = 2.0**40  # Its count of finest steps must fit an int64.
_EXACT_STEPS = {np.dtype(t): 2.0 ** (np.finfo(t).nmant + 1) for t in (np.float16, np.float32, np.float64)}
_MOST_CACHED = 1024  # bytes. Small inputs and constants recur from case to case.
_SHARE_OF_A_STEP = 1 / 4
"""The tolerance on a grid. It is under half a step, so the next value on the grid is never accepted."""
_FAST_ERROR = 2.0**-17
"""The least tolerance, relative to the sum of the terms' sizes.

Winograd in float32 is off by a quarter of this.
"""


def grid_of(x: Value | np.ndarray | float | None) -> Grid | None:
    """The grid on which a value lies, or None if it lies on none. An operand that is left out counts as 0."""
    if isinstance(x, Value):
        if x.grid is not None:
            return x.grid
        if x.tolerance is not None and x.tolerance.any():
            return None
        x = x.array
    array = np.asarray(0 if x is None else x)
    if array.nbytes <= _MOST_CACHED:
        return _cached_grid(array.tobytes(), array.dtype)
    return _grid(array)


@lru_cache(maxsize=4096)
def _cached_grid(data: bytes, dtype: np.dtype) -> Grid | None:
    return _grid(np.frombuffer(data, dtype))


def _grid(x: np.ndarray) -> Grid | None:
    """The coarsest grid that holds every element of an exact array."""
    values = np.abs(x, dtype=np.float64)
    reach = float(values.max(initial=0))
    if not reach < _LARGEST:  # This is also true of a NaN.
        return None
    counts = values / _FINEST
    whole = counts.astype(np.int64)
    if not (whole == counts).all():
        return None
    bits = int(np.bitwise_or.reduce(whole, None))
    if bits == 0:  # Zeros lie on every grid.
        return Grid(_LARGEST, reach)
    # The lowest bit that is set in any count is the largest power of two that divides them all.
    return Grid((bits & -bits) * _FINEST, reach)


def product(a: Grid | None, b: Grid | None) -> Grid | None:
    """The grid of the product of two values."""
    if a is None or b is None:
        return None
    return Grid(a.step * b.step, a.reach * b.reach)


def total(a: Grid | None, b: Grid | None) -> Grid | None:
    """The grid of the sum, or the difference, of two values."""
    if a is None or b is None:
        return None
    return Grid(min(a.step, b.step), a.reach + b.reach)


def either(grids: Iterable[Grid | None]) -> Grid | None:
    """The grid of a result that takes each of its elements from one of several values."""
    known = []
    for grid in grids:
        if grid is None:
            return None
        known.append(grid)
    return Grid(min(grid.step for grid in known), max(grid.reach for grid in known))


def holds_exactly(dtype: np.dtype, grid: Grid | None) -> bool:
    """Whether a float type holds every multiple of the grid's step up to its reach."""
    return grid is not None and grid.reach <= grid.step * _EXACT_STEPS.get(dtype, 0)


def sharpened(y: Value, grid: Grid | None) -> Value:
    """Narrows a result's tolerance to well under one step, if its type holds every partial result exactly."""
    if grid is None or y.tolerance is None or not holds_exactly(y.array.dtype, grid):
        return y
    most = max(grid.step * _SHARE_OF_A_STEP, grid.reach * _FAST_ERROR)
    return Value(y.array, np.where(np.isinf(y.tolerance), np.inf, np.minimum(y.tolerance, most)), grid=grid)
