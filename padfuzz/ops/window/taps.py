"""Gathering the taps of all windows into one array, so that a pool or a convolution is one NumPy reduction.

A *plane* is the input for one sample and one channel, flattened. A tap's *offset* is its index there.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from padfuzz.ops.core.semantics import Axis
from padfuzz.ops.core.values import Unknown, affordable

_OUTSIDE = 1 << 40  # Stands for a position outside the input. It is larger than any real one.
# The most taps to gather at once, so that a layer's memory does not grow with its kernel.
_BAND_TAPS = 1 << 22
_MOST_TAPS = 1 << 34  # The most taps in one node. More would take several minutes.
_MOST_CACHED_TAPS = 256  # Small geometries recur from case to case, so their offsets are cached.


@lru_cache(maxsize=4096)
def _axis_taps(axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: the position of each window's taps, and how many of them lie in the input or its pads.

    A position outside the input is `_OUTSIDE`.
    """
    starts = np.arange(axis.windows)[:, None] * axis.stride - axis.begin
    at = starts + np.arange(axis.kernel) * axis.dilation
    return np.where((at >= 0) & (at < axis.size), at, _OUTSIDE), (at < axis.size + axis.end).sum(1)


def bands(axes: list[Axis], planes: int) -> list[list[Axis]]:
    """Splits the windows into bands whose taps fit in memory, in the order of the output.

    Each band is a list of axes that has only some of the windows. `planes` is the batch times the channels.
    """
    taps = planes * math.prod([axis.kernel * axis.windows for axis in axes])
    if taps <= _BAND_TAPS:
        return [axes]
    if taps > _MOST_TAPS:
        raise Unknown(f"a layer of more than {_MOST_TAPS:,} taps")
    affordable((planes, *[axis.windows for axis in axes]))
    divisible = [i for i, axis in enumerate(axes) if axis.windows > 1]
    if not divisible:
        return [axes]
    i = divisible[0]
    axis = axes[i]
    found = []
    step = max(1, axis.windows * _BAND_TAPS // taps)
    for start in range(0, axis.windows, step):
        stop = min(start + step, axis.windows)
        run = axis._replace(
            begin=axis.begin - start * axis.stride,
            windows=stop - start,
            extra=axis.extra and stop == axis.windows,
        )
        found += bands([*axes[:i], run, *axes[i + 1 :]], planes)
    return found


def tap_offsets(axes: list[Axis]) -> np.ndarray:
    """The offset of each tap, with the shape (taps, windows).

    A tap outside the input has the plane's size.
    """
    sizes = [axis.kernel * axis.windows for axis in axes]
    affordable(sizes)
    if math.prod(sizes) < _MOST_CACHED_TAPS:
        return _cached_offsets(tuple(axes))
    return _offsets(tuple(axes))


def _offsets(axes: tuple[Axis, ...]) -> np.ndarray:
    first = axes[0]
    offsets = np.minimum(_axis_taps(first)[0].T, first.size)
    plane = first.size
    for axis in axes[1:]:
        plane *= axis.size
        crossed = (offsets * axis.size)[:, None, :, None] + _axis_taps(axis)[0].T[:, None, :]
        offsets = np.minimum(crossed, plane).reshape(len(offsets) * axis.kernel, -1)
    return offsets


_cached_offsets = lru_cache(maxsize=2048)(_offsets)


def inside_counts(axes: list[Axis]) -> np.ndarray:
    """For each window, the number of its taps that lie in the input or its pads."""
    counts = _axis_taps(axes[0])[1]
    for axis in axes[1:]:
        counts = (counts[:, None] * _axis_taps(axis)[1]).ravel()
    return counts


def gather(x: np.ndarray, offsets: np.ndarray, fill: float, dtype: object = np.float64) -> np.ndarray:
    """The value at each tap, with the shape (batch, channel, taps, windows).

    Outside the input it is `fill`.
    """
    batch = x.shape[0]
    channels = x.shape[1]
    plane = math.prod(x.shape[2:])
    affordable((batch, channels, offsets.size))
    padded = np.empty((batch, channels, plane + 1), dtype)  # type: ignore[call-overload]
    padded[:, :, :plane] = x.reshape(batch, channels, plane)
    padded[:, :, plane] = fill
    return padded.take(offsets, 2)


def extra_windows(axes: list[Axis]) -> np.ndarray | None:
    """A mask of the windows that the spec tolerates but gives no value, or None if there are none."""
    mask = None
    for i, axis in enumerate(axes):
        if axis.extra:
            if mask is None:
                mask = np.zeros([a.windows for a in axes], bool)
            mask[(slice(None),) * i + (-1,)] = True
    return None if mask is None else mask.ravel()
