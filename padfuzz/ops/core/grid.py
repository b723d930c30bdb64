"""Where every term of a computation is a small multiple of one step, it is exact in any order.

The worst-case bound on rounding is then far too wide: after a few layers, or in float16, it would accept any
value. See docs/semantics.md.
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
_FAST_ERROR = 2.0**-17
"""Relative to the sum of the terms' sizes. Winograd in float32 is off by a quarter of this."""


def grid_of(x: Value | np.ndarray | float | None) -> Grid | None:
    """An absent operand adds nothing."""
    if isinstance(x, Value):
        if x.grid or (x.tolerance is not None and x.tolerance.any()):
            return x.grid
        x = x.array
    array = np.asarray(0 if x is None else x)
    return _cached_grid(array.tobytes(), array.dtype) if array.nbytes <= _MOST_CACHED else _grid(array)


@lru_cache(maxsize=16384)
def _cached_grid(data: bytes, dtype: np.dtype) -> Grid | None:
    return _grid(np.frombuffer(data, dtype))


def _grid(x: np.ndarray) -> Grid | None:
    values = np.abs(x, dtype=np.float64)
    if not (reach := float(values.max(initial=0))) < _LARGEST:
        return None
    counts = values / _FINEST
    whole = counts.astype(np.int64)
    bits = int(np.bitwise_or.reduce(whole, None))
    return Grid((bits & -bits) * _FINEST or _LARGEST, reach) if (whole == counts).all() else None


def product(a: Grid | None, b: Grid | None) -> Grid | None:
    return a and b and Grid(a.step * b.step, a.reach * b.reach)


def total(a: Grid | None, b: Grid | None) -> Grid | None:
    return a and b and Grid(min(a.step, b.step), a.reach + b.reach)


def either(grids: Iterable[Grid | None]) -> Grid | None:
    """For a result whose every cell is a cell of one of these."""
    known = list(grids)
    if not all(known):
        return None
    return Grid(min(grid.step for grid in known if grid), max(grid.reach for grid in known if grid))


def holds_exactly(dtype: np.dtype, grid: Grid | None) -> bool:
    return grid is not None and grid.reach <= grid.step * _EXACT_STEPS.get(dtype, 0)


def sharpened(y: Value, grid: Grid | None) -> Value:
    """With a tolerance well under one step, if its type holds every partial result exactly."""
    if grid is None or y.tolerance is None or not holds_exactly(y.array.dtype, grid):
        return y
    most = max(grid.step * _SHARE_OF_A_STEP, grid.reach * _FAST_ERROR)
    return Value(y.array, np.where(np.isinf(y.tolerance), np.inf, np.minimum(y.tolerance, most)), grid=grid)
