"""Resize once more, a cell at a time, for exported tests: see `across/exported.py`."""

from __future__ import annotations

import typing

import numpy as np


def place_in_input(a: dict, i: int, size: int, out: int, scale: float, start: float, end: float) -> float:
    transform, length = a["coordinate_transformation_mode"].decode(), size * scale
    if transform in ("align_corners", "tf_crop_and_resize"):
        middle = 0 if transform == "align_corners" else (start + end) / 2
        return (start + i * (end - start) / (length - 1) if out > 1 else middle) * (size - 1)
    if transform == "asymmetric" or (transform == "pytorch_half_pixel" and out == 1):
        return i / scale
    centring = size / 2 * (1 - out / length) if transform == "half_pixel_symmetric" else 0
    return (i + 0.5) / scale + centring - 0.5 * (transform != "tf_half_pixel_for_nn")


def shares_of_input(a: dict, at: float, size: int, scale: float) -> np.ndarray:
    """What each input cell adds to the output cell that lies at this place."""
    shares, mode, c = np.zeros(size), a.get("mode", b"nearest").decode(), a.get("cubic_coeff_a", -0.75)
    if mode == "nearest":
        rounding = a.get("nearest_mode", b"round_prefer_floor")
        up = rounding in (b"ceil", b"round_prefer_floor")
        half = 0.5 * rounding.startswith(b"round")
        shares[int(np.clip(np.ceil(at - half) if up else np.floor(at + half), 0, size - 1))] = 1
        return shares
    narrowing = min(scale, 1) if a.get("antialias") else 1
    for tap in range(int(at - 2 / narrowing) - 1, int(at + 2 / narrowing) + 2):
        d = abs(tap - at) * narrowing
        cubic = (c + 2) * d**3 - (c + 3) * d**2 + 1 if d <= 1 else c * (d**3 - 5 * d**2 + 8 * d - 4) * (d < 2)
        if 0 <= tap < size or not a.get("exclude_outside"):
            shares[min(max(tap, 0), size - 1)] += max(1 - d, 0) if mode == "linear" else cubic
    return shares / (shares.sum() or 1)


def resized(call: typing.Any, x: np.ndarray, *operands: typing.Any) -> list:
    oldest = {"coordinate_transformation_mode": b"asymmetric", "nearest_mode": b"floor"}
    a = {"coordinate_transformation_mode": b"half_pixel", **(oldest if call.opset < 11 else {}), **call.attrs}
    lacking = {b"half_pixel_symmetric": call.opset < 19, b"tf_half_pixel_for_nn": call.opset > 12}
    assert not lacking.get(a["coordinate_transformation_mode"]), "unknown transform"
    given: typing.Any = (None, operands[0], None) if call.opset < 11 else (*operands, None, None)
    roi, scales, sizes = given[:3]
    axes, policy = a.get("axes", range(x.ndim)), a.get("keep_aspect_ratio_policy", b"stretch")
    lengths, crops = np.take(x.shape, axes), a["coordinate_transformation_mode"] == b"tf_crop_and_resize"
    if sizes is None or not sizes.size:
        scales = scales.astype("float64")
        sizes = np.floor(lengths * scales)
    elif policy == b"stretch":
        scales = sizes / lengths
    else:
        scales = np.full(len(axes), (min if policy == b"not_larger" else max)(sizes / lengths))
        sizes = np.floor(lengths * scales + 0.5)
    y, outside = x.astype("float64"), np.zeros([1] * x.ndim, bool)
    for i, axis in enumerate(axes):
        size, out, span = x.shape[axis], int(sizes[i]), roi[i :: len(axes)].tolist() if crops else (0, 1)
        places = np.array([place_in_input(a, cell, size, out, scales[i], *span) for cell in range(out)])
        rows = [shares_of_input(a, at, size, scales[i]) for at in places]
        y = np.stack([np.tensordot(r[r != 0], y.compress(r != 0, axis), (0, axis)) for r in rows], axis)
        beyond = ((places < 0) | (places > size - 1)) & crops
        outside = outside | beyond.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    y = np.where(outside, a.get("extrapolation_value", 0), y)
    return [(y if x.dtype.kind == "f" else np.rint(y)).astype(x.dtype)]
