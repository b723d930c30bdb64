"""Faults in what a pool or a convolution computes from its windows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx

from planted.fault import fault
from planted.optimizer import Optimizer
from planted.runtime import Call


@fault("MaxPool", stage="model", origin="onnxruntime 1.20 to 1.23")
def runtime_fuses_zero_pad(model: onnx.ModelProto) -> onnx.ModelProto:
    """The runtime's own optimizer folds a Pad of 0 into MaxPool."""
    return Optimizer(["fold-zero-into-maxpool"], fuses=False)(model)


@fault("MaxPool", stage="after", catalogued=True, origin="onnxruntime")
def max_starts_at_lowest(c: Call, y: np.ndarray) -> np.ndarray:
    """The float32 maximum starts from the lowest finite number, so -inf never comes out."""
    return np.maximum(y, np.finfo(y.dtype).min) if y.dtype == np.float32 else y


@fault("MaxPool", catalogued=True)
def max_pads_with_zero(c: Call) -> None:
    """MaxPool copies its input into a zeroed buffer."""
    c.padding = 0


@fault("MaxPool", stage="after")
def max_starts_at_smallest(c: Call, y: np.ndarray) -> np.ndarray:
    """The float64 maximum starts from C++'s numeric_limits::min, which is positive."""
    return np.maximum(y, np.finfo(y.dtype).tiny) if y.dtype == np.float64 else y


@fault("MaxPool", stage="after")
def int8_compared_unsigned(c: Call, y: np.ndarray) -> np.ndarray:
    """int8 shares the uint8 kernel, so negative numbers win."""
    if y.dtype != np.int8:
        return y
    return Call(c.opset, c.node._replace(attrs=c.attrs), [c.x.view(np.uint8)], {}).compute()[0].view(np.int8)


@fault("MaxPool", catalogued=True)
def storage_order_ignored(c: Call) -> None:
    """Indices are always row-major."""
    c.attrs.pop("storage_order", None)


@fault("MaxPool", stage="indices", catalogued=True)
def indices_per_plane(c: Call, indices: np.ndarray) -> np.ndarray:
    """Indices start again in every channel, as in PyTorch."""
    return indices % math.prod(c.x.shape[2:])


@fault("MaxPool", stage="indices")
def indices_count_padding(c: Call, indices: np.ndarray) -> np.ndarray:
    """1-D indices address the padded row."""
    return indices + max(c.placed[0].begin, 0) if c.rank == 1 else indices


@fault("AveragePool", stage="divisor", catalogued=True, origin="Burn")
def ceil_counts_padding(c: Call, right: Any, real: Any, inside: Any, taps: int) -> Any:
    """With ceil_mode, explicit padding enters the divisor although count_include_pad is 0."""
    return inside if c.attrs.get("ceil_mode") and not c.attrs.get("count_include_pad") else right


@fault("AveragePool", stage="divisor", origin="onnx.reference")
def overhang_counted_as_data(c: Call, right: Any, real: Any, inside: Any, taps: int) -> Any:
    """The divisor leaves out the padding, but not the taps that ceil_mode adds beyond it."""
    return right if c.attrs.get("count_include_pad") else real + taps - inside


@fault("AveragePool", stage="divisor", catalogued=True)
def divisor_from_extent(c: Call, right: Any, real: Any, inside: Any, taps: int) -> Any:
    """With count_include_pad, a dilated window divides by the length that it spans."""
    extent = math.prod((axis.kernel - 1) * axis.dilation + 1 for axis in c.placed)
    return extent if c.attrs.get("count_include_pad") else right


@fault("AveragePool", stage="divisor")
def divisor_forgets_depth(c: Call, right: Any, real: Any, inside: Any, taps: int) -> Any:
    """From opset 19, the 3-D kernel with count_include_pad divides by height times width."""
    return (
        taps // c.kernel[0] if c.rank == 3 and c.opset >= 19 and c.attrs.get("count_include_pad") else right
    )


@fault("AveragePool", stage="after")
def half_comes_back_single(c: Call, y: np.ndarray) -> np.ndarray:
    """float16 AveragePool is computed in float32 and never cast back."""
    return y.astype(np.float32) if y.dtype == np.float16 else y


@fault("LpPool", catalogued=True)
def norm_always_euclidean(c: Call) -> None:
    """LpPool never reads p."""
    c.attrs.pop("p", None)


@fault("LpPool", stage="after", origin="onnx.reference")
def norm_from_mean(c: Call, y: np.ndarray) -> np.ndarray:
    """LpPool is a mean of powers times the kernel's size, which inflates a window that overhangs."""
    scale = np.ones(())
    for axis in c.placed:
        at = (
            np.arange(axis.windows)[:, None] * axis.stride
            - axis.begin
            + np.arange(axis.kernel) * axis.dilation
        )
        scale = scale[..., None] * axis.kernel / np.maximum((at < axis.size + axis.end).sum(1), 1)
    return (y * scale ** (1 / c.attrs.get("p", 2))).astype(y.dtype)


@fault("LpPool", stage="after")
def second_image_repeats_first(c: Call, y: np.ndarray) -> np.ndarray:
    """1-D LpPool never advances its input pointer from one image of the batch to the next."""
    return np.repeat(y[:1], len(y), 0) if c.rank == 1 else y


@fault("ConvTranspose", catalogued=True)
def transposed_kernel_flipped(c: Call) -> None:
    """ConvTranspose runs as a Conv over a spread-out input, without turning the kernel round."""
    c.args[1] = np.flip(c.args[1], tuple(range(2, c.x.ndim)))


@fault("ConvTranspose")
def transposed_weights_as_conv(c: Call) -> None:
    """Ungrouped ConvTranspose reads its weights in Conv's layout, output channels first."""
    if c.attrs.get("group", 1) == 1:
        w = c.args[1]
        c.args[1] = w.reshape(w.shape[1], w.shape[0], *w.shape[2:]).swapaxes(0, 1)


@fault("Conv", catalogued=True)
def depthwise_bias_dropped(c: Call) -> None:
    """The depthwise 1-D kernel has no bias."""
    if c.rank == 1 and 1 < c.attrs.get("group", 1) == c.x.shape[1]:
        del c.args[2:]


@fault("Conv")
def last_group_reuses_weights(c: Call) -> None:
    """A dilated Conv packs weights one group short, so the last group runs on those of the one before."""
    group = c.attrs.get("group", 1)
    if group > 1 and max(c.each("dilations")) > 1:
        w, maps = c.args[1], len(c.args[1]) // group
        c.args[1] = np.concatenate([w[:-maps], w[-2 * maps : -maps]])


@fault("Conv", stage="after")
def depthwise_maps_interleaved(c: Call, y: np.ndarray) -> np.ndarray:
    """2-D depthwise Conv orders its output channels by multiplier first, then by input channel."""
    group = c.attrs.get("group", 1)
    if c.rank != 2 or group != c.x.shape[1]:
        return y
    return y.reshape(len(y), group, y.shape[1] // group, *y.shape[2:]).swapaxes(1, 2).reshape(y.shape)


@fault("Conv", stage="after")
def vector_tail_unwritten(c: Call, y: np.ndarray) -> np.ndarray:
    """float32 Conv writes rows eight wide, and leaves the rest of a longer row at zero."""
    if y.dtype == np.float32 and y.shape[-1] > 8:
        y[..., y.shape[-1] // 8 * 8 :] = 0
    return y


@fault("ConvInteger", catalogued=True)
def integer_padding_is_zero(c: Call) -> None:
    """ConvInteger pads with 0 before it subtracts the zero point."""
    if pads := c.attrs.pop("pads", None):
        c.args[0] = np.pad(c.x, [(0, 0), (0, 0), *zip(pads, pads[c.rank :], strict=False)])


@fault("QLinearConv")
def weight_zero_point_ignored(c: Call) -> None:
    """QLinearConv assumes symmetric weights."""
    c.args[5] = np.zeros_like(c.args[5])
