"""Faults in quantized ops, in Resize and LRN, and in kernels that only a wide layer gets."""

from __future__ import annotations

import numpy as np

from planted.fault import fault
from planted.runtime import Call

_TRANSFORM = "coordinate_transformation_mode"


@fault("QLinearConv")
def first_weight_scale_for_all(c: Call) -> None:
    """QLinearConv reads one weight scale."""
    c.args[4] = np.full_like(c.args[4], c.args[4].flat[0])


@fault("ConvInteger")
def first_weight_zero_point_for_all(c: Call) -> None:
    """ConvInteger reads one weight zero point."""
    if (zero := c.operand(3)) is not None:
        c.args[3] = np.full_like(zero, zero.flat[0])


@fault("DequantizeLinear")
def negative_zero_point_as_unsigned(c: Call) -> None:
    """DequantizeLinear reads an int8 zero point as a uint8."""
    if (zero := c.operand(2)) is not None and zero.dtype == np.int8 and zero.size == 1:
        c.args[2] = zero.astype(np.uint8)


@fault("Resize", catalogued=True, origin="OpenVINO")
def exclude_outside_ignored(c: Call) -> None:
    """Cubic Resize always repeats the border."""
    if c.attrs.get("mode") == "cubic":
        c.attrs.pop("exclude_outside", None)


@fault("Resize", catalogued=True)
def antialias_ignored(c: Call) -> None:
    """Resize never stretches its filter."""
    c.attrs.pop("antialias", None)


@fault("Resize", catalogued=True)
def cubic_coefficient_fixed(c: Call) -> None:
    """Cubic Resize has PyTorch's coefficient built in."""
    c.attrs.pop("cubic_coeff_a", None)


@fault("Resize")
def nearest_ceil_rounds(c: Call) -> None:
    """nearest_mode ceil is taken for round_prefer_ceil."""
    if c.attrs.get("nearest_mode") == "ceil":
        c.attrs["nearest_mode"] = "round_prefer_ceil"


@fault("Resize", catalogued=True)
def linear_corners_not_aligned(c: Call) -> None:
    """Linear Resize treats align_corners as asymmetric."""
    if c.attrs.get("mode") == "linear" and c.attrs.get(_TRANSFORM) == "align_corners":
        c.attrs[_TRANSFORM] = "asymmetric"


@fault("Resize")
def resize_axes_sorted(c: Call) -> None:
    """Resize sorts its axes, and leaves the scales or sizes as they were listed."""
    if "axes" in c.attrs:
        c.attrs["axes"] = tuple(sorted(c.attrs["axes"]))


@fault("LRN", stage="after")
def even_region_leans_back(c: Call, y: np.ndarray) -> np.ndarray:
    """An LRN of even size has its further channel before the centre."""
    return Call(c.opset, c.node, [c.x[:, ::-1]], {}).compute()[0][:, ::-1]


@fault("QLinearConv", stage="after", origin="OpenCV")
def ninth_map_of_a_group_lost(c: Call, y: np.ndarray) -> np.ndarray:
    """A grouped QLinearConv packs eight output channels to a group, and repeats the first for the rest."""
    groups = y.reshape(len(y), c.attrs.get("group", 1), -1, *y.shape[2:]).copy()
    if groups.shape[1] > 1:
        groups[:, :, 8:] = groups[:, :, :1]
    return groups.reshape(y.shape)


@fault("Conv")
def pointwise_sums_64_channels(c: Call) -> None:
    """The 1x1 kernel leaves out the input channels after the 64th."""
    if max(c.kernel) == 1 and c.args[1].shape[1] > 64:
        c.args[1] = c.args[1] * (np.arange(c.args[1].shape[1]) < 64).reshape(-1, *[1] * c.rank)


@fault("Conv", stage="after")
def depthwise_row_stops_at_16(c: Call, y: np.ndarray) -> np.ndarray:
    """The depthwise kernel writes at most 16 cells of a row."""
    if 1 < c.attrs.get("group", 1) == c.x.shape[1]:
        y[..., 16:] = 0
    return y


@fault("MaxPool", catalogued=True)
def blocked_max_pads_with_zero(c: Call) -> None:
    """With a multiple of 8 channels, MaxPool copies its input into a zeroed, blocked buffer."""
    if c.x.shape[1] % 8 == 0:
        c.padding = 0


@fault("Conv")
def ragged_block_loses_bias(c: Call) -> None:
    """Beyond 16 output channels, those after the last whole block of 16 get no bias."""
    if (bias := c.operand(2)) is not None and len(bias) > 16:
        c.args[2] = bias * (np.arange(len(bias)) < len(bias) // 16 * 16)
