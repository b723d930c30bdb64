"""Edits to the operands that hold coordinates. Their values are always explicit, and never a pattern's."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

MOST_TRIED_ALONE = 24
"""The most points or boxes that the reducer tries one by one. It first halves a longer list."""
_FINEST = 10  # The binary places that reduction tells apart.


def fitted(values: np.ndarray, axis: int, size: int) -> np.ndarray:
    """The array with another length along one axis: cut short, or with its entries repeated."""
    if not values.shape[axis]:
        return np.zeros((*values.shape[:axis], size, *values.shape[axis + 1 :]), values.dtype)
    return values.take(range(size), axis, mode="wrap")


def binary_places(values: np.ndarray) -> int:
    """The number of binary digits in some coordinates, in all. Coordinates with fewer are easier to read."""
    sizes = np.abs(values[np.isfinite(values)], dtype=np.float64)
    fractional = sum(int(np.count_nonzero(sizes % 2.0**-places)) for places in range(_FINEST + 1))
    return fractional + int(np.log2(sizes + 1).astype(int).sum())


def coarser(values: np.ndarray) -> Iterator[np.ndarray]:
    """The coordinates rounded to whole numbers, to halves, and so on."""
    for places in (0, 1, 2, 3, 4, 6):
        rounded = np.rint(values.astype(np.float64) * 2**places) / 2**places + 0.0  # Adding 0 removes a -0.
        if not np.array_equal(rounded, values, equal_nan=True):
            yield rounded
