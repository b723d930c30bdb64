"""Other values for a case's data, with which a right answer is told from a lucky one."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

_LARGEST = 100  # Sums of such values are far from the limit of float16, and every 8-bit type holds them.


def _whole_numbers(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(1, _LARGEST, x.shape, endpoint=True)


def mixed(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random whole numbers of both signs. In an unsigned type the negative ones become the large ones."""
    return np.asarray(_whole_numbers(x, rng) * rng.choice([-1, 1], x.shape)).astype(x.dtype)


def larger(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random values with the signs of those in `x`, from the upper half of the range that is tried."""
    most = np.iinfo(x.dtype).max if x.dtype.name in ("int8", "uint8") else _LARGEST
    magnitudes = rng.integers(most // 2, most, x.shape, endpoint=True)
    return np.asarray(np.where(x < 0, -magnitudes, magnitudes)).astype(x.dtype)


def ordinary(x: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Arrays like `x` that are all negative, all positive, and mixed."""
    for sign in (-1, 1):
        yield np.asarray(sign * _whole_numbers(x, rng)).astype(x.dtype)
    yield mixed(x, rng)


def special(x: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Arrays like `x` with a value that code tends to use as a marker: everywhere, and in half the elements.

    A maximum starts from the lowest value, and padding is filled with that or with 0. The largest finite
    floats are left out, since a right target may overflow on the way to a finite answer.
    """
    if x.dtype.kind == "f":
        markers = [-np.inf, np.inf, 0]
    elif x.dtype.kind in "iu":
        markers = [np.iinfo(x.dtype).min, np.iinfo(x.dtype).max, 0]
    else:
        return
    for marker in dict.fromkeys(markers):
        filled = np.full_like(x, marker)
        yield filled
        yield np.where(rng.random(x.shape) < 0.5, filled, mixed(x, rng))


def near(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random values for an op of which padfuzz does not know the range: of about the size of those in `x`.

    Half of the time they keep their signs.
    """
    if x.dtype.kind != "f":
        return mixed(x, rng)
    size = np.abs(x[np.isfinite(x)]).max(initial=0) or 1
    signs = np.where(x < 0, -1, 1) if rng.random() < 0.5 else rng.choice([-1, 1], x.shape)
    return np.asarray(signs * rng.uniform(0, 2, x.shape) * size).astype(x.dtype)
