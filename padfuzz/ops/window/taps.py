"""Gathering the taps of every window into one array."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from padfuzz.ops.core.semantics import Axis
from padfuzz.ops.core.values import Unknown, affordable

_OUTSIDE = 1 << 40
_BAND_TAPS = 1 << 22  # Gathered at once, so that a layer's memory does not grow with its kernel.
_MOST_TAPS = 1 << 34  # In one node. More would take several minutes.


@lru_cache(maxsize=8192)
def _axis_taps(axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """Each tap's position (huge outside the input), and each window's count of taps that are not overhang."""
    starts = np.arange(axis.windows)[:, None] * axis.stride - axis.begin
    at = starts + np.arange(axis.kernel) * axis.dilation
    return np.where((at >= 0) & (at < axis.size), at, _OUTSIDE), (at < axis.size + axis.end).sum(1)


def bands(axes: list[Axis], planes: int) -> list[list[Axis]]:
    """The windows in runs, in the order of the output. `planes` counts batch and channels."""
    taps = planes * math.prod([axis.kernel * axis.windows for axis in axes])
    if taps <= _BAND_TAPS:
        return [axes]
    if taps > _MOST_TAPS:
        raise Unknown(f"a layer of more than {_MOST_TAPS:,} taps")
    affordable((planes, *[axis.windows for axis in axes]))
    if (i := next((i for i, axis in enumerate(axes) if axis.windows > 1), None)) is None:
        return [axes]
    axis, found = axes[i], []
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
    """(taps, windows): where each tap lies in the flattened plane, or the plane's size if outside it."""
    sizes = [axis.kernel * axis.windows for axis in axes]
    affordable(sizes)
    return (_small_offsets if math.prod(sizes) < 256 else _offsets)(tuple(axes))


def _offsets(axes: tuple[Axis, ...]) -> np.ndarray:
    first = axes[0]
    offsets, plane = np.minimum(_axis_taps(first)[0].T, first.size), first.size
    for axis in axes[1:]:
        plane *= axis.size
        crossed = (offsets * axis.size)[:, None, :, None] + _axis_taps(axis)[0].T[:, None, :]
        offsets = np.minimum(crossed, plane).reshape(len(offsets) * axis.kernel, -1)
    return offsets


_small_offsets = lru_cache(maxsize=8192)(_offsets)


def inside_counts(axes: list[Axis]) -> np.ndarray:
    counts = _axis_taps(axes[0])[1]
    for axis in axes[1:]:
        counts = (counts[:, None] * _axis_taps(axis)[1]).ravel()
    return counts


def gather(x: np.ndarray, offsets: np.ndarray, fill: float, dtype: object = np.float64) -> np.ndarray:
    """(batch, channel, taps, windows)"""
    batch, channels, plane = x.shape[0], x.shape[1], math.prod(x.shape[2:])
    affordable((batch, channels, offsets.size))
    padded = np.empty((batch, channels, plane + 1), dtype)  # type: ignore[call-overload]
    padded[:, :, :plane] = x.reshape(batch, channels, plane)
    padded[:, :, plane] = fill
    return padded.take(offsets, 2)


def extra_windows(axes: list[Axis]) -> np.ndarray | None:
    """The windows that are tolerated but have no value, if there are any."""
    mask = None
    for i, axis in enumerate(axes):
        if axis.extra:
            mask = np.zeros([a.windows for a in axes], bool) if mask is None else mask
            mask[(slice(None),) * i + (-1,)] = True
    return None if mask is None else mask.ravel()
