"""Faults in where the windows of a pool or a convolution lie."""

from __future__ import annotations

from padfuzz.ops.core.semantics import POOLS, Axis
from planted.fault import fault
from planted.runtime import Call


def _recounted(axis: Axis, *, ceil: bool = False) -> Axis:
    span = axis.size + axis.begin + axis.end - (axis.kernel - 1) * axis.dilation - 1
    return axis._replace(windows=(span + (axis.stride - 1) * ceil) // axis.stride + 1)


@fault(*POOLS, catalogued=True, origin="SOFIE")
def pads_interleaved(c: Call) -> None:
    """Pools read pads as begin, end, begin, end."""
    if pads := c.attrs.get("pads"):
        c.attrs["pads"] = pads[0::2] + pads[1::2]


@fault("MaxPool", "AveragePool", stage="axis", catalogued=True, origin="TVM")
def last_window_kept(c: Call, number: int, axis: Axis) -> Axis:
    """With ceil_mode, a last window that starts past the input is kept."""
    explicit = c.attrs.get("auto_pad", "NOTSET") == "NOTSET"
    return _recounted(axis, ceil=True) if explicit and c.attrs.get("ceil_mode") else axis


@fault("Conv", *POOLS, catalogued=True, origin="Burn")
def pads_averaged(c: Call) -> None:
    """Both sides get the mean of the begin and end pads."""
    if pads := c.attrs.get("pads"):
        c.attrs["pads"] = tuple((b + e) // 2 for b, e in zip(pads, pads[c.rank :], strict=False)) * 2


@fault("Conv", *POOLS, catalogued=True, origin="Burn")
def same_unpadded(c: Call) -> None:
    """SAME_UPPER and SAME_LOWER add no padding."""
    if c.same:
        del c.attrs["auto_pad"]


@fault(*POOLS, catalogued=True, origin="Burn")
def ceil_ignored(c: Call) -> None:
    """ceil_mode is never read."""
    c.attrs.pop("ceil_mode", None)


@fault("AveragePool", catalogued=True, origin="Burn")
def average_undilated(c: Call) -> None:
    """AveragePool never reads dilations."""
    c.attrs.pop("dilations", None)


@fault(*POOLS, stage="axis", catalogued=True, origin="onnxruntime, onnx.reference")
def same_from_plain_kernel(c: Call, number: int, axis: Axis) -> Axis:
    """A pool's SAME pads come from the undilated kernel, so the output falls short."""
    if not c.same or axis.dilation == 1 or axis.kernel == 1:
        return axis
    total = max(0, (axis.windows - 1) * axis.stride + axis.kernel - axis.size)
    begin = (total + (c.attrs["auto_pad"] == "SAME_LOWER")) // 2
    return _recounted(axis._replace(begin=begin, end=total - begin))


@fault("MaxPool", stage="axis", origin="onnx.reference")
def unit_stride_loses_end_pad(c: Call, number: int, axis: Axis) -> Axis:
    """MaxPool's path for unit strides sizes its output without the end pads."""
    return _recounted(axis._replace(end=0)) if "pads" in c.attrs and max(c.each("strides")) == 1 else axis


@fault("Conv", catalogued=True)
def conv_same_sides_swapped(c: Call) -> None:
    """Conv puts the odd SAME pad on the wrong side."""
    if c.same:
        c.attrs["auto_pad"] = "SAME_UPPER" if c.attrs["auto_pad"] == "SAME_LOWER" else "SAME_LOWER"


@fault("ConvTranspose", catalogued=True)
def transposed_begin_on_both_sides(c: Call) -> None:
    """ConvTranspose keeps one pad per axis, the begin."""
    if pads := c.attrs.get("pads"):
        c.attrs["pads"] = pads[: c.rank] * 2


@fault("MaxPool", "AveragePool", catalogued=True)
def strides_default_to_kernel(c: Call) -> None:
    """Missing strides default to the kernel, as in PyTorch."""
    c.attrs.setdefault("strides", c.kernel)


@fault("Conv", catalogued=True)
def conv3d_pads_reversed(c: Call) -> None:
    """The grouped 3-D kernel takes its pads as width, height, depth."""
    if c.rank == 3 and c.attrs.get("group", 1) > 1 and (pads := c.attrs.get("pads")):
        c.attrs["pads"] = pads[2::-1] + pads[:2:-1]


@fault("MaxPool", catalogued=True)
def early_maxpool3d_undilated(c: Call) -> None:
    """The 3-D MaxPool registered for opsets 10 and 11 never gained dilations."""
    if c.rank == 3 and c.opset in (10, 11):
        c.attrs.pop("dilations", None)


@fault("ConvTranspose", catalogued=True)
def output_padding_ignored(c: Call) -> None:
    """ConvTranspose never reads output_padding."""
    c.attrs.pop("output_padding", None)


@fault("Conv")
def conv2d_strides_swapped(c: Call) -> None:
    """2-D Conv takes its strides as x, y."""
    if c.rank == 2 and "strides" in c.attrs:
        c.attrs["strides"] = c.attrs["strides"][::-1]


@fault("LpPool")
def first_dilation_for_all(c: Call) -> None:
    """LpPool keeps one dilation, the first."""
    if "dilations" in c.attrs:
        c.attrs["dilations"] = c.attrs["dilations"][:1] * c.rank


@fault("AveragePool", stage="axis")
def sparse_windows_packed(c: Call, number: int, axis: Axis) -> Axis:
    """In 2-D, AveragePool's row buffer advances by at most the kernel, whatever the stride."""
    packed = c.rank == 2 and number == 0 and axis.dilation == 1
    return axis._replace(stride=min(axis.stride, axis.kernel)) if packed else axis


@fault("Conv", stage="axis")
def begin_pad_dilated(c: Call, number: int, axis: Axis) -> Axis:
    """A strided Conv reads (tap - pad) * dilation where it should read tap * dilation - pad."""
    return axis._replace(begin=axis.begin * axis.dilation) if axis.stride > 1 and axis.begin > 0 else axis


@fault("MaxPool", stage="axis")
def ceil_adds_a_window(c: Call, number: int, axis: Axis) -> Axis:
    """ceil_mode is written as floor plus one, which is a window too many where the stride divides."""
    if not c.attrs.get("ceil_mode") or c.attrs.get("auto_pad", "NOTSET") != "NOTSET" or axis.stride == 1:
        return axis
    windows = _recounted(axis).windows
    return axis._replace(windows=windows + 1) if windows * axis.stride < axis.size + axis.begin else axis


@fault("AveragePool")
def whole_plane_shortcut(c: Call) -> None:
    """A kernel as large as the input is taken for a global pool, whatever the pads."""
    if c.kernel == c.x.shape[2:]:
        c.op, c.attrs = "GlobalAveragePool", {}
