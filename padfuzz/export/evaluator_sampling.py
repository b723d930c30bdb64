"""GridSample and RoiAlign for the second interpreter. `evaluator.py` says what this code may use."""

from __future__ import annotations

import typing

import numpy as np


def mirrored(at: float, low: float, high: float) -> float:
    """A position, reflected at two borders until it lies between them."""
    if low == high:
        return low
    offset = (at - low) % (2 * (high - low))
    return low + min(offset, 2 * (high - low) - offset)


def grid_weights(attrs: dict, coordinate: float, size: int) -> dict:
    """By index, the weights of the elements that GridSample reads along one axis."""
    if not np.isfinite(coordinate):
        return {}
    mode = attrs.get("mode", b"linear")
    padding = attrs.get("padding_mode", b"zeros")
    low, high = (0, size - 1) if attrs.get("align_corners") else (-0.5, size - 0.5)
    at = low + (coordinate + 1) / 2 * (high - low)
    at = mirrored(at, low, high) if padding == b"reflection" else min(max(at, -3), size + 2)
    weights: dict = {}
    for index in range(int(np.floor(at)) - 1, int(np.floor(at)) + 3):
        d = abs(index - at)
        if mode == b"nearest":
            weight = float(index == round(at))
        elif mode.endswith(b"linear"):
            weight = max(1 - d, 0)
        else:
            weight = 1.25 * d**3 - 2.25 * d**2 + 1 if d <= 1 else -0.75 * (d - 1) * (d - 2) ** 2
        source = index
        if padding != b"zeros":
            source = (
                int(mirrored(index, low, high)) if padding == b"reflection" else min(max(index, 0), size - 1)
            )
        if weight and 0 <= source < size:
            weights[source] = weights.get(source, 0) + weight
    return weights


def weighted_sum(image: np.ndarray, by_axis: list) -> np.ndarray:
    """For each channel of an image, the sum of its elements with these weights along each spatial axis."""
    for weights in reversed(by_axis):
        image = image[..., list(weights)].astype("float64") @ np.array(list(weights.values()), "float64")
    return image


def grid_sample(call: typing.Any, x: np.ndarray, grid: np.ndarray) -> list:
    """GridSample."""
    y = np.zeros((*grid.shape[:-1], x.shape[1]))
    for point in np.ndindex(*grid.shape[:-1]):
        along = zip(grid[point][::-1].tolist(), x.shape[2:])
        y[point] = weighted_sum(x[point[0]], [grid_weights(call.attrs, at, size) for at, size in along])
    return [np.moveaxis(y, -1, 1).astype(x.dtype)]


def bin_samples(call: typing.Any, start: float, end: float, bins: int, size: int) -> list:
    """Along one axis of a box of RoiAlign: for each bin, the weights by index of each of its samples."""
    scale = call.attrs.get("spatial_scale", 1)
    transform = call.attrs.get("coordinate_transformation_mode", b"half_pixel")
    start, length = start * scale, (end - start) * scale
    if call.opset >= 16 and transform == b"half_pixel":
        start -= 0.5
    else:
        length = max(length, 1)
    count = call.attrs.get("sampling_ratio") or max(int(np.ceil(length / bins)), 1)
    samples = []
    for i in range(bins * count):
        at = start + (i + 0.5) * length / (bins * count)
        distances = np.abs(np.arange(size) - min(max(at, 0), size - 1))
        near = np.flatnonzero(distances < 1).tolist() if -1 <= at <= size else []
        samples.append({index: 1 - distances[index] for index in near})
    return [samples[i * count : (i + 1) * count] for i in range(bins)]


def roi_align(call: typing.Any, x: np.ndarray, boxes: np.ndarray, images: np.ndarray) -> list:
    """RoiAlign."""
    height, width = call.attrs.get("output_height", 1), call.attrs.get("output_width", 1)
    pooled = np.max if call.attrs.get("mode") == b"max" else np.mean
    y = np.zeros((len(boxes), x.shape[1], height, width))
    for box, (x1, y1, x2, y2) in enumerate(boxes.tolist()):
        rows = bin_samples(call, y1, y2, height, x.shape[2])
        columns = bin_samples(call, x1, x2, width, x.shape[3])
        for i, j in np.ndindex(height, width):
            samples = [
                weighted_sum(x[images[box]], [row, column]) for row in rows[i] for column in columns[j]
            ]
            y[box, :, i, j] = pooled(samples, 0)
    return [y.astype(x.dtype)]
