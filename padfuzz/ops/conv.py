"""Conv, ConvTranspose and the integer convolutions: https://onnx.ai/onnx/operators/onnx__Conv.html"""

from __future__ import annotations

import math
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import resized, with_step
from padfuzz.model.plan import Plan, Shape, Step, Tensor, literal
from padfuzz.ops.core import exported
from padfuzz.ops.core.base import WIDE_CHANNELS, Attrs, Choices, Place, Reader, Sizes, Writer
from padfuzz.ops.core.features import Feature, Parameter, StepContext, paired, switch
from padfuzz.ops.core.grid import grid_of, product, sharpened, total
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Axis, Semantics, geometry
from padfuzz.ops.core.values import Undefined, Value, affordable, require, unjudged
from padfuzz.ops.quantize import EIGHT_BIT, draw_zero_point, scale_of, to_integers
from padfuzz.ops.window.draw import Row, draw_layer, draw_rows, fitted, is_same, written
from padfuzz.ops.window.family import WINDOW, Window, kernel_at, kernel_of, taps, weight_slot, weights_of
from padfuzz.ops.window.features import count, group_of, per_axis, window_features
from padfuzz.ops.window.misreadings import OF_ANY_WINDOW
from padfuzz.ops.window.taps import bands, gather, tap_offsets
from padfuzz.ops.window.weights import WEIGHT_FEATURES, BiasAtScaleOfSums, draw_quantized

_WIDE_GROUPS = (8, 9, 10, 12, 16, 16, 17, 32, 32, 48)  # channels in one of several groups
_TILE_NOISE = 1e-4  # of a channel's largest element. Winograd's F(6, 3) in float32 is off by a tenth of this.
_TILED_FROM = 1000  # input elements. No runtime has a fast algorithm for fewer.
_BY_NODE_TEST = (
    "The text names no padding value; this rests on ONNX's node test test_convinteger_with_padding."
)

_INTEGER_CONVS = frozenset({"ConvInteger", "QLinearConv"})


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
        self.bands = bands(axes, x[0] * x[1])
        self.shape = (x[0], w[0], *[axis.windows for axis in axes])

    def __call__(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        filters = w.reshape(self.group, -1, self.terms)
        parts = [
            filters @ gather(x, offsets, 0).reshape(len(x), self.group, self.terms, offsets.shape[1])
            for offsets in map(tap_offsets, self.bands)
        ]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts, -1)).reshape(self.shape)


def _uncropped(attrs: Attrs, sizes: Shape, kernel: Shape) -> list[int]:
    """The size of a ConvTranspose's output before its pads are taken off."""
    lists = [
        attrs.get(name, (one,) * len(sizes))
        for name, one in (("strides", 1), ("dilations", 1), ("output_padding", 0))
    ]
    return [s * (n - 1) + m + (k - 1) * d + 1 for n, k, s, d, m in zip(sizes, kernel, *lists, strict=True)]


def _transposed_axes(sem: Semantics, node: Node, sizes: Shape, kernel: Shape) -> tuple[list[Axis], bool]:
    """Its windows, which lie over its output, and whether the spec settles where."""
    rank, auto, strides, dilations, pads = geometry(node, sizes, kernel)
    more = node.attrs.get("output_padding", (0,) * rank)
    wanted = node.attrs.get("output_shape", ())
    require(len(more) == rank and len(wanted) in (0, rank), "attributes must cover the spatial axes")
    axes, settled = [], True
    rows = zip(sizes, kernel, strides, dilations, _uncropped(node.attrs, sizes, kernel), strict=True)
    for i, (n, k, s, d, full) in enumerate(rows):
        if more[i] >= max(s, d) and sem.opset < 11:  # The bound came into the text with opset 11.
            raise Undefined("transpose-split")
        require(0 <= more[i] < max(s, d), "output_padding must be less than the stride or the dilation")
        begin, size = pads[i], full - pads[i] - pads[rank + i]
        if wanted or auto[0] == "S":
            size = wanted[i] if wanted else n * s
            if not wanted and more[i] and sem.choose("same-output-padding", "absorbed", "added") == "added":
                size += more[i]
            total = full - size
            if not wanted and total < 0:
                raise Undefined("transpose-split")
            if total < 0 or (total % 2 and sem.opset < 11):
                settled = False
                sem.notes.add("transpose-split")
            begin = total // 2 if auto == "SAME_UPPER" else total - total // 2
        if size <= 0:
            raise Undefined("zero-size")
        axes.append(Axis(size, k, s, d, begin, full - size - begin, n))
    return axes, settled


class _Transposed(_Forward):
    """Input `i` and tap `t` land where a convolution's window `i` would read its tap `t`."""

    def prepare(self, sem: Semantics, node: Node, x: tuple[int, ...], w: tuple[int, ...]) -> None:
        require(x[1] == w[0] and w[0] % self.group == 0, "channels must fit weights and group")
        axes, self.settled = _transposed_axes(sem, node, x[2:], w[2:])
        self.bands = bands(axes, x[0] * w[1] * self.group)
        self.shape = (x[0], w[1] * self.group, *[axis.size for axis in axes])

    def __call__(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        group, start = self.group, 0
        planes, plane = self.shape[0] * self.shape[1], math.prod(self.shape[2:]) + 1
        inputs = x.reshape(len(x), group, len(w) // group, math.prod(x.shape[2:])).astype(np.float64)
        filters, y = w.reshape(group, len(w) // group, -1).swapaxes(1, 2), np.zeros(planes * plane)
        for offsets in map(tap_offsets, self.bands):
            products = filters @ inputs[..., start : (start := start + offsets.shape[1])]
            targets = np.arange(planes)[:, None] * plane + offsets.ravel()
            y += np.bincount(targets.ravel(), products.ravel(), planes * plane)
        return y.reshape(planes, plane)[:, :-1].reshape(self.shape)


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
    y, tolerance, *_ = sem.rounded(exact, magnitude, apply.terms + 1, dtype)
    assert tolerance is not None
    doubtful = [v.tolerance for v in (x, w, b) if v is not None and v.tolerance is not None]
    if not math.isfinite(sizes.max(initial=0)) or not math.isfinite(weights.max()):
        sem.notes.add("zero-times-inf")
        tolerance = unjudged(tolerance, True, y.shape)
    elif not getattr(apply, "settled", True) or any(np.isinf(s).any() for s in doubtful):
        tolerance = unjudged(tolerance, True, y.shape)
    elif doubtful:
        tolerance = tolerance + (0 if x.tolerance is None else apply(x.tolerance, weights))
        if w.tolerance is not None:
            tolerance = tolerance + apply(sizes if x.tolerance is None else sizes + x.tolerance, w.tolerance)
        tolerance = tolerance + (
            0 if b is None or b.tolerance is None else _per_map(b.tolerance, apply.shape)
        )
    grid = total(terms := product(grid_of(x), grid_of(w)), grid_of(b))
    reach = max(float(magnitude.max(initial=0)), terms.reach if terms else 0)
    result = sharpened(Value(y, tolerance), grid and grid._replace(reach=reach))
    if result.grid is None and x.array.size >= _TILED_FROM:
        result = Value(y, tolerance + _tile_noise(y))
    return [result]


def _tile_noise(y: np.ndarray) -> np.ndarray:
    """The error that a fast algorithm may add to each element, whatever that element's own terms are.

    Winograd's method and the FFT spread rounding over a whole tile, even into windows that hold only zeros. A
    tile never spans two output channels or two samples, so neither may hide an error in another.
    """
    sizes = np.where(np.isfinite(y), np.abs(y, dtype=np.float64), 0)
    return _TILE_NOISE * sizes.max(tuple(range(2, y.ndim)), keepdims=True)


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
    sums, tolerance, *_ = _integer_sum(sem, node, x, w, [x_zero, w_zero])
    if bias and bias[0] is not None:
        sums = sums + _per_map(bias[0].array, sums.shape)
    scale = scale_of(x_scale).item() * _per_map(scale_of(w_scale), sums.shape) / scale_of(y_scale).item()
    # The spec does not say how the rescaling rounds. Fixed point rounds twice, first at about the scale.
    doubt = np.minimum(np.abs(scale), 0.25) + 1e-3
    y = to_integers(sums * scale, doubt, y_zero.array.reshape(()), y_zero.array.dtype)
    return [y if tolerance is None else Value(y.array, tolerance)]


class FlippedKernel(Misreading):
    """the kernel were flipped"""

    name = "flipped-kernel"
    rule = "Conv is a cross-correlation: the first weight meets the window's first cell."

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return [args[0], args[1].moved(lambda w: np.flip(w, tuple(range(2, w.ndim)))), *args[2:]]


class StridedBeforePadded(Misreading):
    """a kernel of one cell took its strides before its padding"""

    name = "strided-before-padded"
    rule = "The input is padded first, and the strides count from the start of the padding."

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        if node.op in StridedBeforePadded.ops and (strides := node.attrs.get("strides")):
            weights = args[3 if node.op == "QLinearConv" else 1].array
            if set(weights.shape[2:]) == {1}:
                taken = args[0].moved(lambda x: x[(..., *(slice(None, None, s) for s in strides))])
                node, args = (
                    node._replace(attrs=node.attrs | {"strides": (1,) * len(strides)}),
                    [taken, *args[1:]],
                )
        return super().read(node, args)


class IgnoredBias(Misreading):
    """the bias were not given"""

    name = "ignored-bias"
    rule = "The bias is added to every cell of its output channel."

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return args[: 8 if node.op == "QLinearConv" else 2]


class OutputShapeWithoutPads(Misreading):
    """output_shape only cut off the end, and gave no pads"""

    name = "output-shape-without-pads"
    rule = "What ConvTranspose's output_shape takes off is split between both ends, as pads."

    @staticmethod
    def attributes(attrs: Attrs, args: list[Any]) -> Attrs:
        if "output_shape" not in attrs or is_same(attrs):
            return {}
        full = _uncropped(attrs, args[0].array.shape[2:], args[1].array.shape[2:])
        ends = tuple(map(int.__sub__, full, attrs["output_shape"]))
        return {"output_shape": None, "auto_pad": None, "pads": (0,) * len(ends) + ends}


class IgnoredOutputPadding(Misreading):
    """output_padding were not given"""

    name = "ignored-output-padding"
    rule = "ConvTranspose's output_padding lengthens the end of each axis, before output_shape crops it."

    @staticmethod
    def attributes(attrs: Attrs, args: list[Any]) -> Attrs:
        if "output_shape" not in attrs:
            return {"output_padding": None}
        # An output_shape that is then too long is still filled up at the end.
        bare = {name: value for name, value in attrs.items() if name != "output_padding"}
        full = _uncropped(bare, args[0].array.shape[2:], args[1].array.shape[2:])
        return {
            "output_padding": tuple(max(n - m, 0) for n, m in zip(attrs["output_shape"], full, strict=True))
        }


class IntegerZeroPadding(Misreading):
    """an integer convolution padded with 0 instead of the zero point"""

    name = "integer-conv-pads-with-zero"
    rule = f"ConvInteger and QLinearConv pad with the input's zero point. {_BY_NODE_TEST}"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        widths = [(0, 0), (0, 0), *paired(node.attrs.get("pads", ()))]
        return [Value(np.pad(args[0].array, widths)), *args[1:]] if "pads" in node.attrs else args

    def axes(self, node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> list[Axis]:
        attrs = {k: v for k, v in node.attrs.items() if k != "pads" or node.op not in _INTEGER_CONVS}
        return super().axes(node._replace(attrs=attrs), sizes, kernel)


def _draw_bias(c: Choices, maps: int, dtype: str) -> list[Tensor]:
    """None, or one. Some are all 0, which optimizers remove."""
    return [Tensor((maps,), dtype, np.zeros(1) if c.chance(8) else "signed-weights")] if c.chance(42) else []


def _bias_slot(step: Step) -> int:
    return 8 if step.op == "QLinearConv" else 2


def _with_maps(plan: Plan, index: int, per_group: int) -> Plan:
    step = plan.steps[index]
    op = next(op for op in OPS if op.name == step.op)
    return (
        with_step(plan, index, op.with_parameter(step, Parameter("maps", 0, 0, 1, 1), per_group))
        if weights_of(step)
        else plan
    )


def _write_group(context: StepContext, value: str) -> Iterator[Plan]:
    channels, maps = (x.shape[1] // group_of(context) for x in (context.x, context.y))
    for group in (2, 3) if value == "gt1" else (1,):
        plan = context.edited(group=None if value == "absent" else group)
        yield _with_maps(resized(plan, 1, channels * group), context.index, maps)
    # Then with as many output channels in all, since the fault may count those.
    total = context.y.shape[1]
    for group in (2, total) if value == "gt1" else (1,):
        if group != group_of(context) and total > 1:
            plan = context.edited(group=None if value == "absent" else group)
            yield _with_maps(resized(plan, 1, channels * group), context.index, -(-total // group))
        yield plan


def _write_bias(context: StepContext, value: str) -> list[Plan]:
    step = context.step
    bias = Tensor(
        context.y.shape[1:2], "int32" if step.op == "QLinearConv" else context.x.dtype.name, "weights"
    )
    return [
        context.replaced(step._replace(inputs=step.inputs[: _bias_slot(step)] + (bias,) * (value == "yes")))
    ]


def _zero_point(id: str, words: str, slots: dict[str, int]) -> Feature:
    def read(context: StepContext) -> str:
        operand = context.step.operand(slots[context.step.op])
        return (
            "absent"
            if not operand
            else "per_channel"
            if len(set(context.value(operand).flat)) > 1
            else "nonzero"
            if context.value(operand).any()
            else "0"
        )

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        step, slot = context.step, slots[context.step.op]
        if value != "absent":
            # Each zero point has the type of its tensor, and an earlier one may not be left out.
            dtype = context.value(step.inputs[0 if slot == 2 else weight_slot(step)]).dtype.name
            step = step.with_input(2, step.operand(2) or literal(0, context.x.dtype.name))
            zero = literal({"0": 0, "nonzero": 3, "per_channel": [1, 4]}[value], dtype)
            if value != "per_channel" or slot != 2:
                yield context.replaced(step.with_input(slot, zero))
        elif step.op == "ConvInteger":
            yield context.replaced(step._replace(inputs=step.inputs[:slot]))

    return Feature(id, ("absent", "0", "nonzero", "per_channel"), read, write, words=words)


def _spelt_out(name: str, attrs: Any, absent: Attrs) -> Feature:
    """An attribute that may repeat what follows from the others. `attrs` works it out for a step."""
    return Feature(
        name,
        ("absent", "given"),
        lambda context: "given" if name in context.attrs else "absent",
        lambda context, value: [context.edited(**(attrs(context) if value == "given" else absent))],
        rare=("given",),
    )


_GROUP = Feature(
    "group",
    ("absent", "1", "gt1"),
    lambda context: "absent" if "group" not in context.attrs else "gt1" if group_of(context) > 1 else "1",
    _write_group,
    counted={"groups": ("gt1",)},
)
_BIAS = switch("bias", lambda context: context.step.operand(_bias_slot(context.step)), _write_bias)
_ZERO_POINTS = (
    _zero_point("zero_point", "zero point", {"ConvInteger": 2, "QLinearConv": 2}),
    _zero_point("weight_zero_point", "weight zero point", {"ConvInteger": 3, "QLinearConv": 5}),
)
_KERNEL_SHAPE = _spelt_out("kernel_shape", lambda c: {"kernel_shape": kernel_at(c)}, {"kernel_shape": None})
_MAPS = count(
    "output_channels",
    lambda c: c.y.shape[1] // group_of(c),
    lambda c, n: _with_maps(c.plan, c.index, n),
    words="output channels",
)


def _features(*own: Feature) -> tuple[Feature, ...]:
    return (*window_features(_GROUP, *own, _KERNEL_SHAPE), _MAPS)


class Conv(Window):
    evaluate: Any = staticmethod(conv)
    exported: Any = staticmethod(exported.conv)
    order, channels = 10, (1, 1, 2, 2, 3, 4, 4, 6)
    inexact_operands: Container[int] = (1, 2)
    operand_names: Sequence[str] = ("w", "b")
    operand_roles: Mapping[str, Sequence[int]] = {"weights": (1, 2)}
    features = _features(_BIAS, *WEIGHT_FEATURES)
    misreadings: Sequence[type[Misreading]] = (
        *OF_ANY_WINDOW,
        FlippedKernel,
        StridedBeforePadded,
        BiasAtScaleOfSums,
        IgnoredBias,
    )
    rule = f"{WINDOW}; Conv sums them, padding as 0, times its group's weights, plus the bias."

    def draw(self, c: Choices, place: Place) -> Step:
        if place.twin and (weights := weights_of(place.twin)):
            return place.step(self, place.twin.attrs, weights)
        if not (layer := draw_layer(c, self.name, place)):
            attrs, rows = draw_rows(c, self.name, place, [])
            layer = self._fit(c, attrs, rows, place.x.shape[2:])
        (attrs, kernel), channels, dtype = layer, place.x.shape[1], place.x.dtype
        group, maps = self._draw_groups(c, place, attrs, kernel)
        if group > 1 or c.chance(30):
            attrs["group"] = group
        if c.chance(55):
            attrs["kernel_shape"] = kernel
        signed = dtype != "uint8" and (place.sizes is not Sizes.CORNERS or c.chance(50))
        weights = Tensor(
            self._lead(channels, maps, group) + kernel, dtype, "signed-weights" if signed else "weights"
        )
        operands = self._draw_operands(c, place, weights, maps)
        if (
            "float" in dtype
            and place.upstream
            and any(step.op == "DequantizeLinear" for step in place.upstream)
        ):
            operands = draw_quantized(c, place, operands, int(self.crops_output))
        return place.step(self, attrs, *operands)

    def _draw_groups(self, c: Choices, place: Place, attrs: Attrs, kernel: Shape) -> tuple[int, int]:
        """The number of groups, and of output channels."""
        channels = place.x.shape[1]
        divisors = [g for g in range(1, channels + 1) if channels % g == 0]
        if place.sizes is Sizes.WIDE:
            group = c.pick((1, 1, channels, c.pick(divisors[1:3] or divisors)))
            per_group = c.pick(
                (1, 1, 1, 2) if group == channels > 4 else _WIDE_GROUPS if group > 1 else WIDE_CHANNELS
            )
        else:
            group, per_group = (
                c.pick(divisors if place.sizes is Sizes.CORNERS else [1, 1, *divisors]),
                c.pick((1, 1, 2, 3)),
            )
        if place.sizes is Sizes.BLOCK and not place.keeps_shape and c.chance(45):
            # A fusion that tells axes by their sizes is fooled where there are as many channels as columns.
            with suppress(Undefined):
                width = self.output_sizes(Semantics(place.opset, {}), attrs, place.x.shape[2:], kernel)[-1]
                return math.gcd(group, width), width
        return group, channels if place.keeps_shape else group * per_group

    def gain(self, step: Step) -> float:
        weights = weights_of(step)
        return (
            math.prod(weights.shape) / self._maps(weights.shape, step.attrs.get("group", 1)) if weights else 1
        )

    def _fit(self, c: Choices, attrs: Attrs, rows: list[Row], sizes: Shape) -> tuple[Attrs, Shape]:
        if not is_same(attrs):
            rows = [fitted(row, size, wide_pads=True) for row, size in zip(rows, sizes, strict=True)]
        return written(attrs, rows)

    def _draw_operands(self, c: Choices, place: Place, weights: Tensor, maps: int) -> list[Tensor]:
        return [weights, *_draw_bias(c, maps, weights.dtype)]

    def _lead(self, channels: int, maps: int, group: int) -> Shape:
        """The first two sizes of its weights."""
        return maps, channels // group

    def _maps(self, weights: Shape, group: int) -> int:
        return -(-weights[0] // group) * group

    def input_channels(self, attrs: Attrs, weights: Sequence[Any]) -> int | None:
        return weights[1] and weights[1] * attrs.get("group", 1)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x, w = inputs[0], inputs[weight_slot(step)].shape
        sizes = self.output_sizes(sem, step.attrs, x.shape[2:], w[2:])
        dtype = {"ConvInteger": "int32", "QLinearConv": inputs[7:] and inputs[7].dtype}.get(
            self.name, x.dtype
        )
        return [Tensor((x.shape[0], self._maps(w, step.attrs.get("group", 1)), *sizes), dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        x, weights, slot = inputs[0], weights_of(step), weight_slot(step)
        if not weights or len(x.shape) < 3 or not x.shape[1]:
            return step
        group = math.gcd(x.shape[1], step.attrs.get("group", 1))
        maps = self._maps(weights.shape, group)
        step = step.with_tensor(slot, shape=self._lead(x.shape[1], maps, group) + weights.shape[2:])
        for other in range(1, len(inputs)):
            if other > slot and inputs[other] and len(inputs[other].shape) == 1:
                step = step.with_tensor(other, shape=(maps,))
            if self.name not in _INTEGER_CONVS:
                step = step.with_tensor(other, dtype=x.dtype)
        return step.edit(group=group) if "group" in step.attrs else step

    def parameters(self, step: Step) -> list[Parameter]:
        if not (weights := weights_of(step)):
            return super().parameters(step)
        group = step.attrs.get("group", 1)
        found = [Parameter("maps", 0, self._maps(weights.shape, group) // group, 1, 1)]
        return (
            super().parameters(step)
            + found
            + ([Parameter("group", 0, group, 2, 1, modest=2)] if group > 1 else [])
        )

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        """`maps` counts the output channels of one group."""
        if parameter.name not in ("maps", "group") or not (weights := weights_of(step)):
            return super().with_parameter(step, parameter, value)
        group = step.attrs.get("group", 1)
        maps, channels = (
            self._maps(weights.shape, group) // group,
            self.input_channels(step.attrs, weights.shape) or 1,
        )
        if parameter.name == "group":
            step, group, value = step.edit(group=value), value, maps
        return step.with_tensor(
            weight_slot(step), shape=self._lead(channels, value * group, group) + weights.shape[2:]
        )

    def plainest(self, like: Step, x: Tensor) -> Step:
        attrs, kernel = self.geometry_like(like, x, "group", *["kernel_shape"] * bool(weights_of(like)))
        weights, one, zero = (
            Tensor((1, 1, *kernel), x.dtype, "weights"),
            literal(1, "float32"),
            literal(0, x.dtype),
        )
        operands = (one, zero, weights, one, zero, one, zero) if self.name == "QLinearConv" else (weights,)
        return like._replace(op=self.name, inputs=(like.inputs[0], *operands), attrs=attrs)

    def cells_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        batch, _, *spatial = super().cells_read(context, sem)
        width, maps = (x.shape[1] // group_of(context) for x in (context.x, context.y))
        return [batch, lambda at: range(at // maps * width, (at // maps + 1) * width), *spatial]


class ConvTranspose(Conv):
    """Beside `output_shape`, its step holds `crop`: what that takes off each axis. Edits keep the crop."""

    exported = staticmethod(exported.conv_transpose)
    crops_output, outline = True, "the inputs that add to it"
    features = _features(
        _BIAS,
        *WEIGHT_FEATURES,
        per_axis("output_padding", 0),
        _spelt_out(
            "output_shape",
            lambda c: {"output_shape": c.y.shape[2:], "crop": tuple(map(sum, c.pads))},
            {"output_shape": None, "crop": None},
        ),
    )
    misreadings = (
        *OF_ANY_WINDOW,
        FlippedKernel,
        BiasAtScaleOfSums,
        IgnoredBias,
        misread(
            "ignored-output-shape",
            "output_shape were not given",
            "ConvTranspose's output_shape decides the output's size, and the pads follow from it.",
            {"output_shape": None},
        ),
        OutputShapeWithoutPads,
        IgnoredOutputPadding,  # It comes after the wider one, which wins where no case tells them apart.
        misread(
            "output-shape-crops-the-end",
            "the odd cell that output_shape crops were at the end",
            "From opset 11, ConvTranspose crops the odd cell at the beginning, except under SAME_UPPER.",
            lambda a: {"auto_pad": "SAME_UPPER", "pads": None} if "output_shape" in a else {},
        ),
    )
    rule = "ConvTranspose adds input i times tap t at i * stride + t * dilation - begin, within each group."

    def _fit(self, c: Choices, attrs: Attrs, rows: list[Row], sizes: Shape) -> tuple[Attrs, Shape]:
        for axis, (n, (k, s, d, b, e)) in enumerate(zip(sizes, rows, strict=True)):
            k = max(k, -(-(s - 1) // d) + 1) if is_same(attrs) else k  # See the ambiguity "transpose-split".
            last = s * (n - 1) + (k - 1) * d
            rows[axis] = Row(k, s, d, min(b, last), min(e, last - min(b, last)))
        attrs, kernel = written(attrs, rows)
        if not is_same(attrs) and c.chance(35):
            attrs["output_padding"] = tuple([c.pick(range(row.stride)) for row in rows])
        if attrs.get("auto_pad", "NOTSET") == "NOTSET" and c.chance(25):
            attrs.pop("pads", None)
            attrs |= self._cropped(attrs, sizes, kernel, [c.pick((0, 1, 2, 2)) for _ in rows])
        return attrs, kernel

    def _cropped(self, attrs: Attrs, sizes: Shape, kernel: Shape, crop: Sequence[int]) -> Attrs:
        full = _uncropped(attrs, sizes, kernel)
        # onnx's shape inference wants an output at least as large as the input.
        shape = tuple([max(n, f - less) for n, f, less in zip(sizes, full, crop, strict=True)])
        return {"output_shape": shape, "crop": tuple(map(int.__sub__, full, shape))}

    def _lead(self, channels: int, maps: int, group: int) -> Shape:
        return channels, maps // group

    def _maps(self, weights: Shape, group: int) -> int:
        return weights[1] * group

    def input_channels(self, attrs: Attrs, weights: Sequence[Any]) -> int | None:
        return weights[0]

    def place_windows(self, sem: Semantics, attrs: Attrs, sizes: Shape, kernel: Shape) -> list[Axis]:
        return _transposed_axes(sem, Node(self.name, (), (), attrs), sizes, kernel)[0]

    def output_sizes(self, sem: Semantics, attrs: Attrs, sizes: Shape, kernel: Shape) -> Shape:
        return tuple([axis.size for axis in self.place_windows(sem, attrs, sizes, kernel)])

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        return step.edit(crop=None).attrs, []

    def read(self, node: Node, operands: Sequence[Any], computed: Container[str]) -> Attrs:
        if "output_shape" not in node.attrs:
            return node.attrs
        full = _uncropped(node.attrs, operands[0].shape[2:], operands[1].shape[2:])
        return node.attrs | {"crop": tuple(map(int.__sub__, full, node.attrs["output_shape"]))}

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        step, sizes = super().repair(step, inputs), inputs[0].shape[2:]
        if more := step.attrs.get("output_padding"):
            strides = step.attrs.get("strides", (1,) * len(sizes))
            step = step.edit(output_padding=tuple(min(m, s - 1) for m, s in zip(more, strides, strict=True)))
        if "crop" in step.attrs:
            step = step.edit(
                **self._cropped(step.attrs, sizes, kernel_of(step) or inputs[1].shape[2:], step.attrs["crop"])
            )
        return step

    def cells_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        spatial = [lambda at, a=a: [i for i in range(a.windows) if at in taps(a, i)] for a in context.axes]
        return [*super().cells_read(context, sem)[:2], *spatial]

    def is_unusual(self, context: StepContext) -> bool:
        # PyTorch settles the output's size with output_padding, and TensorFlow with output_shape.
        return "output_shape" in context.attrs and any(context.attrs.get("output_padding", ()))

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        return self.rule


class ConvInteger(Conv):
    evaluate: Any = staticmethod(conv_integer)
    exported: Any = staticmethod(exported.conv_integer)
    since, inexact_operands = 10, (1,)
    converts_to: tuple[str, ...] = ("int32",)
    operand_names: Sequence[str] = ("w", "x_zero", "w_zero")
    operand_roles: Mapping[str, Sequence[int]] = {"weights": (1,)}
    features = _features(*_ZERO_POINTS)
    misreadings: Sequence[type[Misreading]] = (
        *OF_ANY_WINDOW,
        FlippedKernel,
        StridedBeforePadded,
        IntegerZeroPadding,
    )
    rule = f"{WINDOW}; ConvInteger subtracts the zero points first."

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        if "zero_point" in needs and not wrong_shape and ("Pad" in absorbed or "padding" in needs):
            return f"{self.name} pads with its zero point, and a Pad with its own value. {_BY_NODE_TEST}"
        return super().rule_for(needs, wrong_shape=wrong_shape, absorbed=absorbed)

    def dtypes(self, opset: int) -> tuple[str, ...]:
        return EIGHT_BIT

    def _input_zero_point(self, c: Choices, place: Place) -> Tensor:
        """Often the value that a Pad before it fills with, as it must be for the two to be folded."""
        fill = place.upstream[0].attrs.get("value") if place.upstream else None
        return literal(fill, place.x.dtype) if fill and c.chance(60) else draw_zero_point(c, place.x.dtype)

    def _draw_operands(self, c: Choices, place: Place, weights: Tensor, maps: int) -> list[Tensor]:
        weights, zero = self._draw_weights(c, place, weights, maps)
        return [weights, self._input_zero_point(c, place), zero][: c.pick((1, 2, 2, 3, 3))]

    def _draw_weights(self, c: Choices, place: Place, weights: Tensor, maps: int) -> tuple[Tensor, Tensor]:
        """Of either type, with their zero point. They are small: see docs/semantics.md on saturation."""
        if place.x.dtype == "uint8" and c.chance(50):
            weights = weights._replace(dtype="int8", data="signed-weights")
        per_channel = Tensor((maps,), weights.dtype, "weights", most=5)
        return weights._replace(most=7), per_channel if maps > 1 and c.chance(35) else draw_zero_point(
            c, weights.dtype, weights=True
        )

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """A zero point has the type of its tensor."""
        step, slot = super().repair(step, inputs), weight_slot(step)
        return step.with_tensor(2, dtype=inputs[0].dtype).with_tensor(
            5 if slot == 3 else 3, dtype=inputs[slot].dtype
        )


def _write_scales(context: StepContext, value: str) -> list[Plan]:
    shape = context.y.shape[1:2] if value == "yes" else ()
    return [
        context.replaced(
            context.step.with_tensor(4, shape=shape, data=np.array([0.25, 0.5])).with_tensor(5, shape=shape)
        )
    ]


class QLinearConv(ConvInteger):
    evaluate = staticmethod(qlinear_conv)
    exported: Any = staticmethod(exported.qlinear_conv)
    converts_to, inexact_operands = (), (3,)
    operand_names = ("x_scale", "x_zero", "w", "w_scale", "w_zero", "y_scale", "y_zero", "b")
    operand_roles = {"weights": (3, 8), "scale": (1, 4, 6)}
    features = _features(
        _BIAS,
        *_ZERO_POINTS,
        switch(
            "channel_scales",
            lambda c: c.value(c.step.inputs[4]).size > 1,
            _write_scales,
            words="a scale per channel",
        ),
    )
    misreadings = (*OF_ANY_WINDOW, StridedBeforePadded, IgnoredBias, IntegerZeroPadding)
    rule = f"{WINDOW}; QLinearConv subtracts the zero points first."

    def _draw_operands(self, c: Choices, place: Place, weights: Tensor, maps: int) -> list[Tensor]:
        x_scale, w_scale, y_scale = (literal(scale, "float32") for scale in (0.5, 0.25, c.pick((4, 8, 16))))
        if maps > 1 and c.chance(30):
            w_scale = Tensor((maps,), "float32", np.array([0.25, 0.5, 0.125]))
        weights, w_zero = self._draw_weights(c, place, weights, maps)
        if w_zero.shape != w_scale.shape:  # The two have one shape.
            w_scale, w_zero = w_scale._replace(shape=(maps,)), w_zero._replace(shape=(maps,))
        x_zero, y_zero = self._input_zero_point(c, place), draw_zero_point(c, place.x.dtype)
        bias = _draw_bias(c, maps, "int32")
        return [x_scale, x_zero, weights, w_scale, w_zero, y_scale, y_zero, *bias]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        shape = max(inputs[4].shape, inputs[5].shape)
        step = step.with_tensor(4, shape=shape).with_tensor(5, shape=shape)
        return super().repair(
            step, [x if isinstance(x, Tensor) else inputs[i] for i, x in enumerate(step.inputs)]
        )


OPS: tuple[Conv, ...] = (
    Conv("Conv", fold_rule="Conv pads with 0, so only a Pad of 0 may be folded into it."),
    ConvTranspose("ConvTranspose"),
    ConvInteger("ConvInteger"),
    QLinearConv("QLinearConv"),
)
