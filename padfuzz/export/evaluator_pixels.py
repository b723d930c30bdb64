"""MaxUnpool and Upsample for the second interpreter. `evaluator.py` says what this code may use.

onnx.reference has Upsample only at opset 9 and for whole scales. Its releases differ on which shape the
indices of MaxUnpool address.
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


def upsample(call: typing.Any, x: np.ndarray, scales: typing.Any = None) -> list:
    """Upsample, as the Resize of opset 10."""
    assert call.opset < 10, "Upsample is deprecated from opset 10"
    attrs = call.attrs
    if scales is None:
        scales = attrs.get("scales") or [1, 1, attrs["height_scale"], attrs["width_scale"]]
    mode = attrs.get("mode", b"nearest").replace(b"bilinear", b"linear")
    return resize(call._replace(attrs={"mode": mode}), x, np.array(scales, "float32"))
