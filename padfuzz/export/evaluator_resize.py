"""Resize for the second interpreter. `evaluator.py` says what this code may use."""

from __future__ import annotations

import typing

import numpy as np


def input_coordinate(
    attrs: dict, i: int, size: int, out: int, scale: float, start: float, end: float
) -> float:
    """Where output element `i` lies in the input, along an axis that Resize takes from `size` to `out`."""
    transform = attrs["coordinate_transformation_mode"].decode()
    length = size * scale
    if transform in ("align_corners", "tf_crop_and_resize"):
        if out > 1:
            return (start + i * (end - start) / (length - 1)) * (size - 1)
        return 0 if transform == "align_corners" else (start + end) / 2 * (size - 1)
    if transform == "asymmetric" or (transform == "pytorch_half_pixel" and out == 1):
        return i / scale
    if transform == "tf_half_pixel_for_nn":
        return (i + 0.5) / scale
    centring = size / 2 * (1 - out / length) if transform == "half_pixel_symmetric" else 0
    return (i + 0.5) / scale + centring - 0.5


def filter_weight(attrs: dict, distance: float) -> float:
    """The weight that Resize's linear or cubic filter gives an element at this distance."""
    if attrs["mode"] == b"linear":
        return max(1 - distance, 0)
    a = attrs.get("cubic_coeff_a", -0.75)
    if distance <= 1:
        return (a + 2) * distance**3 - (a + 3) * distance**2 + 1
    if distance < 2:
        return a * (distance**3 - 5 * distance**2 + 8 * distance - 4)
    return 0


def input_weights(attrs: dict, at: float, size: int, scale: float) -> np.ndarray:
    """The weight of each input element in the output element whose input coordinate is `at`."""
    weights = np.zeros(size)
    if attrs.get("mode", b"nearest") == b"nearest":
        nearest = {
            b"round_prefer_floor": np.ceil(at - 0.5),
            b"round_prefer_ceil": np.floor(at + 0.5),
            b"floor": np.floor(at),
            b"ceil": np.ceil(at),
        }[attrs.get("nearest_mode", b"round_prefer_floor")]
        weights[int(np.clip(nearest, 0, size - 1))] = 1
        return weights
    narrowing = min(scale, 1) if attrs.get("antialias") else 1
    for tap in range(int(at - 2 / narrowing) - 1, int(at + 2 / narrowing) + 2):
        if 0 <= tap < size or not attrs.get("exclude_outside"):
            weights[min(max(tap, 0), size - 1)] += filter_weight(attrs, abs(tap - at) * narrowing)
    return weights / (weights.sum() or 1)


def resize(call: typing.Any, x: np.ndarray, *operands: typing.Any) -> list:
    """Resize, one axis after another."""
    roi: typing.Any
    sizes: typing.Any
    if call.opset < 11:
        attrs = {"coordinate_transformation_mode": b"asymmetric", "nearest_mode": b"floor", **call.attrs}
        roi, scales, sizes = None, operands[0], None
    else:
        attrs = {"coordinate_transformation_mode": b"half_pixel", **call.attrs}
        roi, scales, sizes = (*operands, None, None)[:3]
    transform = attrs["coordinate_transformation_mode"]
    assert transform != b"half_pixel_symmetric" or call.opset >= 19, "unknown transform"
    assert transform != b"tf_half_pixel_for_nn" or call.opset <= 12, "unknown transform"
    crops = transform == b"tf_crop_and_resize"
    axes = attrs.get("axes", range(x.ndim))
    policy = attrs.get("keep_aspect_ratio_policy", b"stretch")
    lengths = np.take(x.shape, axes)
    if sizes is None or not sizes.size:
        scales = scales.astype("float64")
        sizes = np.floor(lengths * scales)
    elif policy == b"stretch":
        scales = sizes / lengths
    else:
        common = min(sizes / lengths) if policy == b"not_larger" else max(sizes / lengths)
        scales = np.full(len(axes), common)
        sizes = np.floor(lengths * scales + 0.5)
    y = x.astype("float64")
    outside = np.zeros([1] * x.ndim, bool)
    for i, axis in enumerate(axes):
        size, out = x.shape[axis], int(sizes[i])
        span = roi[i :: len(axes)].tolist() if crops else (0, 1)
        coordinates = np.array([input_coordinate(attrs, j, size, out, scales[i], *span) for j in range(out)])
        rows = [input_weights(attrs, at, size, scales[i]) for at in coordinates]
        # Elements of weight 0 are left out, so that an infinity among them gives no NaN.
        y = np.stack([np.tensordot(r[r != 0], y.compress(r != 0, axis), (0, axis)) for r in rows], axis)
        if crops:
            beyond = (coordinates < 0) | (coordinates > size - 1)
            outside = outside | beyond.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    y = np.where(outside, attrs.get("extrapolation_value", 0), y)
    return [(y if x.dtype.kind == "f" else np.rint(y)).astype(x.dtype)]
