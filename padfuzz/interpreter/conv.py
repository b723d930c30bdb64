"""Conv, ConvTranspose and the two integer convolutions."""

from __future__ import annotations

import math

import numpy as np

from padfuzz.interpreter.semantics import Axis, Semantics, geometry
from padfuzz.interpreter.values import Undefined, Value, affordable, require, unjudged
from padfuzz.interpreter.windows import gather, tap_offsets
from padfuzz.model.case import Node


class _Forward:
    """The linear map of one convolution, applied alike to values, magnitudes and error bounds."""

    def __init__(self, sem: Semantics, node: Node, x: tuple[int, ...], w: tuple[int, ...]) -> None:
        self.group = node.attrs.get("group", 1)
        require(len(x) == len(w) >= 3 and self.group > 0, "input and weights must have one rank, at least 3")
        require(node.attrs.get("kernel_shape", w[2:]) == w[2:], "kernel_shape must match the weights")
        if 0 in w or 0 in x[1:]:
            raise Undefined("zero-size")
        self.terms = x[1] // self.group * math.prod(w[2:])
        self.prepare(sem, node, x, w)
        affordable(self.shape)

    def prepare(self, sem: Semantics, node: Node, x: tuple[int, ...], w: tuple[int, ...]) -> None:
        require(x[1] == w[1] * self.group and w[0] % self.group == 0, "channels must fit weights and group")
        axes = sem.axes(node, x[2:], w[2:])
        self.offsets = tap_offsets(axes)
        self.shape = (x[0], w[0], *[axis.windows for axis in axes])

    def __call__(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        taps = gather(x, self.offsets, 0).reshape(len(x), self.group, self.terms, self.offsets.shape[1])
        return (w.reshape(self.group, -1, self.terms) @ taps).reshape(self.shape)


class _Transposed(_Forward):
    """Input `i` and tap `t` land where a convolution's window `i` would read its tap `t`."""

    def prepare(self, sem: Semantics, node: Node, x: tuple[int, ...], w: tuple[int, ...]) -> None:
        require(x[1] == w[0] and w[0] % self.group == 0, "channels must fit weights and group")
        rank, auto, strides, dilations, pads = geometry(node, x[2:], w[2:])
        more = node.attrs.get("output_padding", (0,) * rank)
        wanted = node.attrs.get("output_shape", ())[-rank:]
        require(len(more) == rank and len(wanted) in (0, rank), "attributes must cover the spatial axes")
        axes, self.settled = [], True
        for i, (n, k, s, d) in enumerate(zip(x[2:], w[2:], strides, dilations, strict=True)):
            require(0 <= more[i] < max(s, d), "output_padding must be less than the stride or the dilation")
            full = s * (n - 1) + more[i] + (k - 1) * d + 1
            begin, size = pads[i], full - pads[i] - pads[rank + i]
            if wanted or auto[0] == "S":
                size = wanted[i] if wanted else n * s
                total = full - size
                if not wanted and (total < 0 or more[i]):
                    raise Undefined("transpose-split")
                if total < 0 or (total % 2 and sem.opset < 11):
                    self.settled = False
                    sem.notes.add("transpose-split")
                begin = total // 2 if auto == "SAME_UPPER" else total - total // 2
            if size <= 0:
                raise Undefined("zero-size")
            axes.append(Axis(size, k, s, d, begin, 0, n))
        self.offsets = tap_offsets(axes)
        self.shape = (x[0], w[1] * self.group, *[axis.size for axis in axes])

    def __call__(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        (taps, cells), group = self.offsets.shape, self.group
        planes, plane = self.shape[0] * self.shape[1], math.prod(self.shape[2:]) + 1
        inputs = x.reshape(len(x), group, len(w) // group, cells).astype(np.float64)
        products = w.reshape(group, len(w) // group, -1).swapaxes(1, 2) @ inputs
        targets = np.arange(planes)[:, None] * plane + self.offsets.reshape(taps * cells)
        y = np.bincount(targets.ravel(), products.ravel(), planes * plane)
        return y.reshape(planes, plane)[:, :-1].reshape(self.shape).astype(np.float64)


def _per_map(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return values.reshape(-1, *[1] * (len(shape) - 2))


def conv(sem: Semantics, node: Node, x: Value, w: Value, b: Value | None = None) -> list[Value]:
    dtype = x.array.dtype
    require(dtype.kind == "f" and w.array.dtype == dtype, "input and weights must be floats of one type")
    apply = (_Forward if node.op == "Conv" else _Transposed)(sem, node, x.array.shape, w.array.shape)
    sizes, weights = np.abs(x.array), np.abs(w.array)
    exact, magnitude = apply(x.array, w.array), apply(sizes, weights)
    if b is not None:
        require(b.array.shape == apply.shape[1:2], "the bias has one element per output channel")
        bias = _per_map(b.array, apply.shape)
        exact, magnitude = exact + bias, magnitude + np.abs(bias)
    y, tolerance, _ = sem.rounded(exact, magnitude, apply.terms + 1, dtype)
    assert tolerance is not None
    doubtful = [v.tolerance for v in (x, w, b) if v is not None and v.tolerance is not None]
    if not math.isfinite(sizes.max(initial=0)) or not math.isfinite(weights.max()):
        sem.notes.add("zero-times-inf")
        tolerance = unjudged(tolerance, True, y.shape)
    elif not getattr(apply, "settled", True) or any(np.isinf(s).any() for s in doubtful):
        tolerance = unjudged(tolerance, True, y.shape)
    elif doubtful:
        tolerance = tolerance + (0 if x.tolerance is None else apply(x.tolerance, weights))
        tolerance = tolerance + (0 if w.tolerance is None else apply(sizes, w.tolerance))
        tolerance = tolerance + (
            0 if b is None or b.tolerance is None else _per_map(b.tolerance, apply.shape)
        )
    return [Value(y, tolerance)]


def _integer_sum(sem: Semantics, node: Node, x: Value, w: Value, zeros: list[Value | None]) -> Value:
    """Subtracting the zero point first is what makes the padding stand for it."""
    require({x.array.dtype.name, w.array.dtype.name} <= {"int8", "uint8"}, "input and weights must be 8-bit")
    x_zero, w_zero = (np.zeros(1) if zero is None else zero.array.astype(np.float64) for zero in zeros)
    apply = _Forward(sem, node, x.array.shape, w.array.shape)
    weights = w.array - w_zero.reshape(-1, *[1] * (w.array.ndim - 1))
    y = apply(x.array - x_zero.item(), weights)
    return Value(y, None if x.tolerance is None and w.tolerance is None else unjudged(None, True, y.shape))


def conv_integer(
    sem: Semantics, node: Node, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> list[Value]:
    y = _integer_sum(sem, node, x, w, [x_zero, w_zero])
    return [Value(y.array.astype(np.int32), y.tolerance)]


def qlinear_conv(sem: Semantics, node: Node, *args: Value) -> list[Value]:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = args
    total, tolerance, _ = _integer_sum(sem, node, x, w, [x_zero, w_zero])
    if bias and bias[0] is not None:
        total = total + _per_map(bias[0].array, total.shape)
    scale = (
        x_scale.array.item() * _per_map(w_scale.array.astype(np.float64), total.shape) / y_scale.array.item()
    )
    limits = np.iinfo(y_zero.array.dtype)
    y = np.clip(np.rint(total * scale) + y_zero.array.item(), limits.min, limits.max)
    # The spec does not say how the rescaling rounds.
    return [Value(y.astype(y_zero.array.dtype), np.ones(y.shape) if tolerance is None else tolerance)]
