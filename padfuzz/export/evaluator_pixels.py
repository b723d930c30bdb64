"""Ops that move pixels, for the second interpreter. `evaluator.py` says what this code may use.

onnx.reference has Upsample only at opset 9 and for whole scales. Its releases differ on which shape the
indices of MaxUnpool address, and the older ones ignore a negative axis of CenterCropPad.
"""

from __future__ import annotations

import typing

import numpy as np

from padfuzz.export.evaluator_resize import resize


def max_unpool(call: typing.Any, x: np.ndarray, indices: np.ndarray, output_shape: typing.Any = None) -> list:
    """MaxUnpool."""
    assert indices.shape == x.shape, "MaxUnpool takes one index for each value"
    if output_shape is None:
        rank = x.ndim - 2
        begin, end = np.reshape(call.attrs.get("pads", [0, 0] * rank), (2, rank))
        last_start = (np.array(x.shape[2:]) - 1) * call.attrs.get("strides", 1)
        output_shape = (*x.shape[:2], *(last_start + call.attrs["kernel_shape"] - begin - end))
    y = np.zeros(output_shape, x.dtype)
    np.put(y, indices, x)
    return [y]


def center_crop_pad(call: typing.Any, x: np.ndarray, shape: np.ndarray) -> list:
    """CenterCropPad."""
    for axis, wanted in zip(call.attrs.get("axes", range(x.ndim)), shape.tolist()):
        rows = np.moveaxis(x, axis, 0)
        kept = min(len(rows), wanted)
        source, target = (len(rows) - kept) // 2, (wanted - kept) // 2
        resized = np.zeros((wanted, *rows.shape[1:]), x.dtype)
        resized[target : target + kept] = rows[source : source + kept]
        x = np.moveaxis(resized, 0, axis)
    return [x]


def upsample(call: typing.Any, x: np.ndarray, scales: typing.Any = None) -> list:
    """Upsample, as the Resize of opset 10."""
    assert call.opset < 10, "Upsample is deprecated from opset 10"
    attrs = call.attrs
    if scales is None:
        scales = attrs.get("scales") or [1, 1, attrs["height_scale"], attrs["width_scale"]]
    mode = attrs.get("mode", b"nearest").replace(b"bilinear", b"linear")
    return resize(call._replace(attrs={"mode": mode}), x, np.array(scales, "float32"))
