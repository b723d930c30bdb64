"""The meaning of the four convolutions: what they compute, and to what tolerance."""

from __future__ import annotations

import math

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Shape
from padfuzz.ops.core.base import Attrs
from padfuzz.ops.core.grid import grid_of, product, sharpened, total
from padfuzz.ops.core.semantics import Axis, Semantics, geometry, is_same
from padfuzz.ops.core.values import Grid, Undefined, Value, affordable, require, unjudged
from padfuzz.ops.quantize import scale_of, to_integers
from padfuzz.ops.window.taps import bands, gather, tap_offsets

_TILE_NOISE = 1e-4
"""Relative to a channel's largest element. Winograd's F(6, 3) in float32 is off by a tenth of this."""
_TILED_FROM = 1000
"""The fewest input elements for which a runtime might use Winograd's method or an FFT."""
_TRANSPOSE_SETTLED_SINCE = 11
"""The opset whose text bounds output_padding, and says which end gets the odd element of a total padding."""


class _ConvMap:
    """A convolution without its bias, as a function of the input and the weights.

    It is set up once for their shapes, and then applied alike to values, magnitudes and error bounds.
    """

    settled = True
    """Whether the spec says where its windows lie."""

    def __init__(self, sem: Semantics, node: Node, x: Shape, w: Shape) -> None:
        self.group = node.attrs.get("group", 1)
        require(len(x) == len(w) >= 3 and self.group > 0, "input and weights must have one rank, at least 3")
        require(node.attrs.get("kernel_shape", w[2:]) == w[2:], "kernel_shape must match the weights")
        if 0 in w or 0 in x[1:]:
            raise Undefined("zero-size")
        self.terms = x[1] // self.group * math.prod(w[2:])  # The products in one output element.
        self._place_windows(sem, node, x, w)
        affordable(self.shape)

    def _place_windows(self, sem: Semantics, node: Node, x: Shape, w: Shape) -> None:
        """Sets `bands`, the windows, and `shape`, that of the output."""
        require(x[1] == w[1] * self.group and w[0] % self.group == 0, "channels must fit weights and group")
        axes = sem.axes(node, x[2:], w[2:])
        self.bands = bands(axes, x[0] * x[1])
        self.shape = (x[0], w[0], *[axis.windows for axis in axes])

    def __call__(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        filters = w.reshape(self.group, -1, self.terms)
        parts = []
        for band in self.bands:
            offsets = tap_offsets(band)
            columns = gather(x, offsets, 0).reshape(len(x), self.group, self.terms, offsets.shape[1])
            parts.append(filters @ columns)
        y = parts[0] if len(parts) == 1 else np.concatenate(parts, -1)
        return y.reshape(self.shape)


def uncropped_sizes(attrs: Attrs, sizes: Shape, kernel: Shape) -> list[int]:
    """The spatial sizes of a ConvTranspose's output before its pads are taken off."""
    strides = attrs.get("strides", (1,) * len(sizes))
    dilations = attrs.get("dilations", (1,) * len(sizes))
    output_padding = attrs.get("output_padding", (0,) * len(sizes))
    return [
        stride * (size - 1) + more + (k - 1) * dilation + 1
        for size, k, stride, dilation, more in zip(
            sizes, kernel, strides, dilations, output_padding, strict=True
        )
    ]


def transposed_axes(sem: Semantics, node: Node, sizes: Shape, kernel: Shape) -> tuple[list[Axis], bool]:
    """A ConvTranspose's windows, and whether the spec settles where they lie.

    They lie over its output, one for each input element. So an axis's `size` is that of the output.
    """
    rank, auto_pad, strides, dilations, pads = geometry(node, sizes, kernel)
    output_padding = node.attrs.get("output_padding", (0,) * rank)
    output_shape = node.attrs.get("output_shape", ())
    require(
        len(output_padding) == rank and len(output_shape) in (0, rank),
        "attributes must cover the spatial axes",
    )
    is_old = sem.opset < _TRANSPOSE_SETTLED_SINCE
    axes = []
    settled = True
    for i, full in enumerate(uncropped_sizes(node.attrs, sizes, kernel)):
        more = output_padding[i]
        limit = max(strides[i], dilations[i])
        if more >= limit and is_old:
            raise Undefined("transpose-split")
        require(0 <= more < limit, "output_padding must be less than the stride or the dilation")
        if output_shape:
            size = output_shape[i]
        elif is_same(node.attrs):
            size = sizes[i] * strides[i]
            if more and sem.choose("same-output-padding", "absorbed", "added") == "added":
                size += more
            if size > full:
                raise Undefined("transpose-split")
        else:
            size = full - pads[i] - pads[rank + i]
        total = full - size
        begin = pads[i]
        if output_shape or is_same(node.attrs):  # The pads then follow from the size.
            if total < 0 or (total % 2 and is_old):
                settled = False
                sem.notes.add("transpose-split")
            begin = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        if size <= 0:
            raise Undefined("zero-size")
        axes.append(Axis(size, kernel[i], strides[i], dilations[i], begin, total - begin, sizes[i]))
    return axes, settled


class _ConvTransposeMap(_ConvMap):
    """The same for ConvTranspose.

    Input `i` times tap `t` is added where a Conv's window `i` reads tap `t`.
    """

    def _place_windows(self, sem: Semantics, node: Node, x: Shape, w: Shape) -> None:
        require(x[1] == w[0] and w[0] % self.group == 0, "channels must fit weights and group")
        axes, self.settled = transposed_axes(sem, node, x[2:], w[2:])
        self.bands = bands(axes, x[0] * w[1] * self.group)
        self.shape = (x[0], w[1] * self.group, *[axis.size for axis in axes])

    def __call__(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        per_group = len(w) // self.group
        inputs = x.reshape(len(x), self.group, per_group, math.prod(x.shape[2:])).astype(np.float64)
        filters = w.reshape(self.group, per_group, -1).swapaxes(1, 2)
        planes = self.shape[0] * self.shape[1]
        plane = math.prod(self.shape[2:]) + 1  # A spare last element takes what the pads crop.
        y = np.zeros(planes * plane)
        start = 0
        for band in self.bands:
            offsets = tap_offsets(band)
            stop = start + offsets.shape[1]
            products = filters @ inputs[..., start:stop]
            targets = np.arange(planes)[:, None] * plane + offsets.ravel()
            y += np.bincount(targets.ravel(), products.ravel(), planes * plane)
            start = stop
        return y.reshape(planes, plane)[:, :-1].reshape(self.shape)


def _per_channel(values: np.ndarray, shape: Shape) -> np.ndarray:
    """One value for each output channel, shaped to broadcast over an output of this shape."""
    return values.reshape(-1, *[1] * (len(shape) - 2))


def conv(sem: Semantics, node: Node, x: Value, w: Value, b: Value | None = None) -> list[Value]:
    """Evaluates Conv or ConvTranspose."""
    dtype = x.array.dtype
    require(dtype.kind == "f" and w.array.dtype == dtype, "input and weights must be floats of one type")
    kind = _ConvMap if node.op == "Conv" else _ConvTransposeMap
    convolve = kind(sem, node, x.array.shape, w.array.shape)
    abs_x, abs_w = np.abs(x.array), np.abs(w.array)
    exact = convolve(x.array, w.array)
    magnitude = convolve(abs_x, abs_w)
    if b is not None:
        require(b.array.shape == convolve.shape[1:2], "the bias has one element per output channel")
        bias = _per_channel(b.array, convolve.shape)
        exact = exact + bias
        magnitude = magnitude + np.abs(bias)
    y, tolerance, *_ = sem.rounded(exact, magnitude, convolve.terms + 1, dtype)
    assert tolerance is not None

    inherited = [v.tolerance for v in (x, w, b) if v is not None and v.tolerance is not None]
    if not math.isfinite(abs_x.max(initial=0)) or not math.isfinite(abs_w.max()):
        sem.notes.add("zero-times-inf")
        tolerance = unjudged(tolerance, True, y.shape)
    elif not convolve.settled or any(np.isinf(bound).any() for bound in inherited):
        tolerance = unjudged(tolerance, True, y.shape)
    else:
        if x.tolerance is not None:
            tolerance = tolerance + convolve(x.tolerance, abs_w)
            abs_x = abs_x + x.tolerance
        if w.tolerance is not None:
            tolerance = tolerance + convolve(abs_x, w.tolerance)
        if b is not None and b.tolerance is not None:
            tolerance = tolerance + _per_channel(b.tolerance, convolve.shape)

    result = sharpened(Value(y, tolerance), _grid_of_sums(x, w, b, magnitude))
    if result.grid is None and x.array.size >= _TILED_FROM:
        result = Value(y, tolerance + _tile_noise(y))
    return [result]


def _grid_of_sums(x: Value, w: Value, b: Value | None, magnitude: np.ndarray) -> Grid | None:
    """The grid of a convolution's result. `magnitude` has each element's sum of absolute terms."""
    of_products = product(grid_of(x), grid_of(w))
    grid = total(of_products, grid_of(b))
    if of_products is None or grid is None:
        return None
    return grid._replace(reach=max(float(magnitude.max(initial=0)), of_products.reach))


def _tile_noise(y: np.ndarray) -> np.ndarray:
    """The error that a fast algorithm may add to each element, whatever that element's own terms are.

    Winograd's method and the FFT spread rounding over a whole tile, even into windows that hold only zeros. A
    tile never spans two output channels or two samples, so neither may hide an error in another.
    """
    sizes = np.where(np.isfinite(y), np.abs(y, dtype=np.float64), 0)
    return _TILE_NOISE * sizes.max(tuple(range(2, y.ndim)), keepdims=True)


def _integer_sums(
    sem: Semantics, node: Node, x: Value, w: Value, x_zero: Value | None, w_zero: Value | None
) -> Value:
    """The sums of an integer convolution, in float64. None is judged if an operand is inexact.

    The zero points are subtracted first, so the padding stands for the input's zero point.
    """
    require({x.array.dtype.name, w.array.dtype.name} <= {"int8", "uint8"}, "input and weights must be 8-bit")
    x_shift, w_shift = (
        np.zeros(1) if zero is None else zero.array.astype(np.float64) for zero in (x_zero, w_zero)
    )
    convolve = _ConvMap(sem, node, x.array.shape, w.array.shape)
    weights = w.array - w_shift.reshape(-1, *[1] * (w.array.ndim - 1))
    y = convolve(x.array - x_shift.item(), weights)
    if x.tolerance is None and w.tolerance is None:
        return Value(y)
    return Value(y, unjudged(None, True, y.shape))


def conv_integer(
    sem: Semantics, node: Node, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> list[Value]:
    """Evaluates ConvInteger."""
    y = _integer_sums(sem, node, x, w, x_zero, w_zero)
    return [Value(y.array.astype(np.int32), y.tolerance)]


def qlinear_conv(sem: Semantics, node: Node, *args: Value) -> list[Value]:
    """Evaluates QLinearConv."""
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = args
    sums, tolerance, *_ = _integer_sums(sem, node, x, w, x_zero, w_zero)
    if bias and bias[0] is not None:
        sums = sums + _per_channel(bias[0].array, sums.shape)
    scale = scale_of(x_scale).item() * _per_channel(scale_of(w_scale), sums.shape) / scale_of(y_scale).item()
    # The spec does not say how the rescaling rounds. Fixed point rounds twice, first at about the scale.
    error_bound = np.minimum(np.abs(scale), 0.25) + 1e-3
    y = to_integers(sums * scale, error_bound, y_zero.array.reshape(()), y_zero.array.dtype)
    return [y if tolerance is None else Value(y.array, tolerance)]
