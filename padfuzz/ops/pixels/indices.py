"""Indices for MaxUnpool, such as a MaxPool gives: each lies in its own window, in its own plane.

They are described by *taps*, which count the positions of a window in row-major order. Unlike indices, taps
keep their sense when a size, a stride or a pad is edited.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from padfuzz.model.plan import Shape, Step
from padfuzz.ops.core.base import Choices, Op, StepRequest
from padfuzz.ops.core.semantics import Axis
from padfuzz.ops.window.taps import tap_offsets

UNPOOLED = "unpooled"
"""The style of a MaxPool that gives its Indices, and of the MaxUnpool that reads them."""


def _window_positions(axes: Sequence[Axis], planes: int) -> np.ndarray:
    """For each input element, the index of each tap of its window, or -1 for a tap in the padding."""
    size = math.prod([axis.size for axis in axes])
    offsets = tap_offsets(list(axes)).T
    positions = np.where(offsets < size, np.arange(planes)[:, None, None] * size + offsets, -1)
    return positions.reshape(-1, offsets.shape[1])


def _window_starts(axes: Sequence[Axis], planes: int) -> np.ndarray:
    """Indices that are distinct if the output has room for that: a stride apart, from each plane's start."""
    along = [np.minimum(np.arange(axis.windows) * axis.stride, axis.size - 1) for axis in axes]
    shape = (planes, *[axis.size for axis in axes])
    return np.ravel_multi_index(np.ix_(np.arange(planes), *along), shape).ravel()


def indices_at(taps: Sequence[int], axes: Sequence[Axis], shape: Shape) -> np.ndarray:
    """Indices for an input of this shape, whose elements take these taps in turn.

    An element whose tap lies in the padding, or is taken, gets the next free one, so that no two clash.
    """
    planes = shape[0] * shape[1]
    positions = _window_positions(axes, planes)
    elements, kernel = positions.shape
    wanted = np.resize(np.array(taps), elements)
    indices = np.full(elements, -1, np.int64)
    for shift in range(kernel):
        waiting = np.flatnonzero(indices < 0)
        tried = positions[waiting, (wanted[waiting] + shift) % kernel]
        tried, first = np.unique(tried, return_index=True)
        is_free = ~np.isin(tried, indices)
        indices[waiting[first[is_free]]] = tried[is_free]
        if indices.min() >= 0:
            return indices.reshape(shape)
    return _window_starts(axes, planes).astype(np.int64).reshape(shape)


def taps_of(indices: np.ndarray, axes: Sequence[Axis]) -> Shape | None:
    """The taps for which `indices_at` gives these indices, or None if there are none."""
    positions = _window_positions(axes, indices.shape[0] * indices.shape[1])
    taps = tuple((positions == indices.reshape(-1, 1)).argmax(1).tolist())
    return taps if np.array_equal(indices_at(taps, axes, indices.shape), indices) else None


def lie_in_windows(indices: np.ndarray, axes: Sequence[Axis]) -> bool:
    """Whether each index lies in the window of its own element."""
    positions = _window_positions(axes, indices.shape[0] * indices.shape[1])
    return bool((positions == indices.reshape(-1, 1)).any(1).all())


def draw_indexed_pool(choices: Choices, request: StepRequest, pool: Op) -> Step:
    """Draws a MaxPool with Indices, with only such attributes as a MaxUnpool has too."""
    kernel = choices.pick((2, 2, 2, 3))
    stride = choices.pick((kernel, kernel, 2, 1))
    pad = choices.pick((0, 0, (kernel - 1) // 2))
    sizes = request.x.shape[2:]
    attrs = {
        "kernel_shape": tuple([min(kernel, size + 2 * pad) for size in sizes]),
        "strides": (stride,) * len(sizes),
        "pads": (pad, pad) * len(sizes),
    }
    return request.step(pool, attrs)._replace(outputs=(request.output, f"{request.output}_indices"))
