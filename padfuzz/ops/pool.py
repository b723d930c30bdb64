"""MaxPool, AveragePool, LpPool and their global forms: https://onnx.ai/onnx/operators/onnx__MaxPool.html"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.opsets import has_attribute
from padfuzz.model.plan import Plan, Step, Tensor, lowest
from padfuzz.ops.core import exported
from padfuzz.ops.core.base import Attrs, Choices, Family, Focus, Place, Reader
from padfuzz.ops.core.features import StepContext, attribute, condition, flag, switch
from padfuzz.ops.core.grid import grid_of, holds_exactly, product
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Axis, Semantics
from padfuzz.ops.core.values import (
    EPSILON,
    LARGEST,
    TINIEST,
    Grid,
    Undefined,
    Value,
    affordable,
    require,
    unjudged,
)
from padfuzz.ops.window.draw import draw_flag, draw_layer, draw_rows, fitted, is_same, margins_before, written
from padfuzz.ops.window.family import WINDOW, Window
from padfuzz.ops.window.features import PLANES, window_features
from padfuzz.ops.window.misreadings import OF_A_POOL
from padfuzz.ops.window.taps import bands, extra_windows, gather, inside_counts, tap_offsets

_DIVISOR = "AveragePool divides by the number of real taps, or with count_include_pad=1 by the kernel's size."
_NORM = "LpPool is the p-th root of the sum of |x|^p over the window's real taps."
_INDICES = "Indices address the whole input, in row-major order unless storage_order=1."


def pool(sem: Semantics, node: Node, x: Value) -> list[Value]:
    shape = x.array.shape
    require(len(shape) >= 3, "a pool's input has a batch, a channel and a spatial axis")
    if shape[1] == 0:
        raise Undefined("zero-size")
    if node.op.startswith("Global"):
        node = node._replace(
            op=node.op.removeprefix("Global"), attrs=node.attrs | {"kernel_shape": shape[2:]}
        )
    axes = sem.axes(node, shape[2:], node.attrs.get("kernel_shape", ()))
    out = shape[:2] + tuple([axis.windows for axis in axes])
    parts = [_pool_band(sem, node, x, band) for band in bands(axes, shape[0] * shape[1])]
    values = []
    for y, tolerance, ties, grid in parts[0] if len(parts) == 1 else map(_joined, zip(*parts, strict=True)):
        if ties is not None:
            ties = ties.reshape(*out, ties.shape[-1])
        values.append(
            Value(y.reshape(out), None if tolerance is None else tolerance.reshape(out), ties, grid)
        )
    return values


def _pool_band(sem: Semantics, node: Node, x: Value, axes: list[Axis]) -> list[Value]:
    """Each result is (batch, channel, windows)."""
    compute = _maximum if node.op == "MaxPool" else _mean if node.op == "AveragePool" else _norm
    results, empty = compute(sem, node, x, axes, tap_offsets(axes))
    extra = extra_windows(axes)
    if empty is not None and (empty if extra is None else empty & ~extra).any():
        sem.notes.add("empty-window")
        extra = empty if extra is None else empty | extra
    if extra is None:
        return results
    return [y._replace(tolerance=unjudged(y.tolerance, extra, y.array.shape)) for y in results]


def _joined(parts: Sequence[Value]) -> Value:
    y, tolerance, ties = np.concatenate([part.array for part in parts], 2), None, None
    if any(part.tolerance is not None for part in parts):
        tolerance = np.concatenate([unjudged(part.tolerance, False, part.array.shape) for part in parts], 2)
    if taps := max(0 if part.ties is None else part.ties.shape[-1] for part in parts):
        affordable((y.size, taps))
        ties = np.concatenate(
            [p.array[..., None].repeat(taps, -1) if p.ties is None else p.ties for p in parts], 2
        )
    return Value(y, tolerance, ties, parts[0].grid)


_Results = tuple[list[Value], np.ndarray | None]


def _maximum(sem: Semantics, node: Node, x: Value, axes: list[Axis], offsets: np.ndarray) -> _Results:
    dtype, plane = x.array.dtype, math.prod(x.array.shape[2:])
    taps = gather(x.array, offsets, sem.max_padding(dtype), dtype)
    y = taps.max(2)
    tolerance = None if x.tolerance is None else gather(x.tolerance, offsets, 0).max(2)
    if dtype.kind == "f" and (nan := np.isnan(y)).any():
        sem.notes.add("nan-max")
        tolerance = unjudged(tolerance, nan, y.shape)
    results, empty = [Value(y, tolerance, grid=x.grid)], offsets.min(0) == plane
    if len(node.outputs) > 1 and node.outputs[1]:
        winners = (taps == y[:, :, None]) & (offsets < plane)
        index = _addresses(sem, node, x.array.shape, offsets)
        first = np.take_along_axis(index, winners.argmax(2)[:, :, None], 2)
        tied, ties, doubt = winners.sum(2) > 1, None, None
        if tolerance is not None or empty.any():
            doubt = np.where(
                empty | (False if tolerance is None else tolerance > 0), np.inf, np.zeros(y.shape)
            )
        if tied.any():
            sem.notes.add("index-tie")
            ties = np.where(winners, index, first).swapaxes(2, 3)
        results.append(Value(first[:, :, 0], doubt, ties))
    return results, empty


def _addresses(sem: Semantics, node: Node, shape: tuple[int, ...], offsets: np.ndarray) -> np.ndarray:
    """The index that MaxPool reports for each tap."""
    batch, channels, *sizes = shape
    cells = np.arange(math.prod(shape), dtype=np.int64)
    if not node.attrs.get("storage_order"):
        cells = cells.reshape(shape)
    elif batch * channels > 1 and sem.choose("column-major", "per plane", "whole tensor") != "per plane":
        cells = cells.reshape(shape, order="F")
    else:
        cells = cells.reshape(batch, channels, *sizes[::-1]).transpose(0, 1, *range(len(shape) - 1, 1, -1))
    return gather(cells, offsets, -1, np.int64)


def _sums_exactly(x: Value, count: int) -> bool:
    return holds_exactly(x.array.dtype, product(grid_of(x), Grid(1, count)))


def _mean(sem: Semantics, node: Node, x: Value, axes: list[Axis], offsets: np.ndarray) -> _Results:
    require(x.array.dtype.kind == "f", "AveragePool takes floats")
    taps = gather(x.array, offsets, 0)
    real = (offsets < math.prod(x.array.shape[2:])).sum(0)
    extra, inside = extra_windows(axes), inside_counts(axes)
    if extra is not None:
        inside = np.where(extra, len(offsets), inside)
    divisor = np.maximum(sem.divisor(node, real, inside, len(offsets)), 1)
    # A sum on a grid is exact. Taps that are scaled before they are added round, but not all one way.
    terms = (
        math.ceil(math.sqrt(len(offsets)))
        if x.array.dtype == np.float16 and _sums_exactly(x, len(offsets))
        else len(offsets)
    )
    y, tolerance, *_ = sem.rounded(taps.sum(2) / divisor, np.abs(taps).sum(2), terms, x.array.dtype)
    assert tolerance is not None
    if not np.isfinite(y).all():
        # Finite terms that overflow to one infinity turn the other infinity into a NaN.
        finite = np.where(np.isfinite(taps), taps, 0)
        opposed = np.where(y[:, :, None] > 0, -finite, finite).clip(0).sum(2) >= LARGEST[y.dtype] / 2
        if (opposed := opposed & np.isinf(y)).any():
            sem.notes.add("float-sum")
            tolerance = unjudged(tolerance, opposed, y.shape)
    if x.tolerance is not None:
        tolerance = tolerance + gather(x.tolerance, offsets, 0).sum(2)
    return [Value(y, tolerance / divisor)], None if node.attrs.get("count_include_pad") else real == 0


def _norm(sem: Semantics, node: Node, x: Value, axes: list[Axis], offsets: np.ndarray) -> _Results:
    dtype, p = x.array.dtype, node.attrs.get("p", 2)
    require(dtype.kind == "f" and p > 0, "LpPool takes floats and a positive p")
    total = (np.abs(gather(x.array, offsets, 0)) ** p).sum(2)
    exact = total ** (1 / p)
    # pow(t, 1/p) rounds its exponent too, which costs a further log(t) in relative error.
    # The root then divides both errors by p.
    tolerance = exact * ((len(offsets) + np.abs(np.log(total + (total == 0)))) / p + 4) * EPSILON[dtype]
    # Each power may also underflow to 0.
    tolerance = np.where(np.isfinite(total), tolerance + (len(offsets) * TINIEST[dtype]) ** (1 / p), 0)
    # The powers may overflow even where the norm would not.
    powers = sem.rounded(total, total, 0, dtype).tolerance
    assert powers is not None
    overflow = np.isinf(powers)
    if np.isinf(total).any():
        overflow |= np.isinf(total) & np.isfinite(gather(x.array, offsets, 0)).all(2)
    tolerance[overflow] = np.inf
    if x.tolerance is not None:
        tolerance += gather(x.tolerance, offsets, 0).sum(2)
    return [Value(exact.astype(dtype), tolerance)], None


class DilatedDivisor(Misreading):
    """AveragePool divided by the dilated kernel's extent"""

    name, rule = "dilated-divisor", _DIVISOR

    def divisor(self, node: Node, real: np.ndarray, inside: np.ndarray, taps: int) -> np.ndarray | int:
        if not node.attrs.get("count_include_pad") or "dilations" not in node.attrs:
            return super().divisor(node, real, inside, taps)
        return int(np.prod((np.array(node.attrs["kernel_shape"]) - 1) * node.attrs["dilations"] + 1))


class MaxOfZeroPadding(Misreading):
    """MaxPool's padding held zeros"""

    name = "max-pads-with-zero"
    rule = "MaxPool looks only at real cells: its padding is not 0, nor any other value."

    def max_padding(self, dtype: np.dtype) -> float:
        return 0


class MaxOfLowestPadding(Misreading):
    """MaxPool's padding held the lowest finite number"""

    name, rule = "max-pads-with-lowest", MaxOfZeroPadding.rule

    def max_padding(self, dtype: np.dtype) -> float:
        return float(np.finfo(dtype).min) if dtype.kind == "f" else super().max_padding(dtype)


class LowestForInfinity(Misreading):
    """-inf were the lowest finite number"""

    name = "lowest-for-minus-infinity"
    rule = "The maximum of a window that holds only -inf is -inf."

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        y, *rest = super().write(node, args, results)
        if node.op.endswith("MaxPool") and y.array.dtype.kind == "f":
            y = y._replace(array=np.maximum(y.array, np.finfo(y.array.dtype).min))
        return [y, *rest]


class IndicesPerPlane(Misreading):
    """Indices restarted from 0 in every batch and channel"""

    name, rule = "indices-per-plane", _INDICES

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        results = super().write(node, args, results)
        if node.op != "MaxPool" or len(results) < 2:
            return results
        plane, (array, tolerance, ties, _) = np.prod(args[0].array.shape[2:]), results[1]
        return [results[0], Value(array % plane, tolerance, None if ties is None else ties % plane)]


class SignedPowers(Misreading):
    """LpPool took no absolute values"""

    name, rule = "norm-without-abs", _NORM

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        results = super().write(node, args, results)
        p = node.attrs.get("p", 2)
        if not node.op.endswith("LpPool") or p % 2 == 0:
            return results
        x, adding = args[0].array.astype(np.float64) ** p, node._replace(attrs=node.attrs | {"p": 1})
        above, below = (pool(self, adding, Value(np.maximum(side * x, 0)))[0].array for side in (1, -1))
        return [results[0]._replace(array=((above - below) ** (1 / p)).astype(args[0].array.dtype))]


def _write_indices(context: StepContext, value: str) -> list[Plan]:
    step = context.step
    y, others = step.outputs[0], tuple(y for y in context.plan.outputs if y not in step.outputs[1:])
    if value == "no":
        return [
            context.replaced(step._replace(outputs=(y,)).edit(storage_order=None))._replace(
                outputs=others or (y,)
            )
        ]
    return [
        context.replaced(step._replace(outputs=(y, f"{y}_indices")))._replace(
            outputs=(*others, f"{y}_indices")
        )
    ]


def _has_lowest_maximum(context: StepContext) -> bool:
    """Whether some window holds nothing above the lowest value of its type, which for a float includes -inf.

    A runtime that starts its search at that value, and looks for a larger one, finds nothing there.
    """
    bottom = lowest(context.x.dtype.name)
    # A window that lies wholly in the padding gives such a result too, so the input must have the value.
    return bool((context.y <= bottom).any() and (context.x <= bottom).any())


def _has_unusual_maximum(context: StepContext) -> bool:
    """Whether a window's maximum is the lowest value of a signed type. In uint8, a Relu leaves many zeros."""
    return context.x.dtype.kind != "u" and _has_lowest_maximum(context)


_LOWEST_MAXIMUM = condition(
    "lowest_maximum", "a window whose maximum is the lowest value of its type", _has_lowest_maximum
)


class Pool(Window):
    evaluate = staticmethod(pool)
    exported: Any = staticmethod(exported.pool)
    order = 0

    def draw(self, c: Choices, place: Place) -> Step:
        if layer := draw_layer(c, self.name, place):
            return place.step(self, layer[0] | {"kernel_shape": layer[1]} | self._draw_flags(c, place))
        margins = margins_before(place)
        attrs, rows = draw_rows(c, self.name, place, margins if margins and c.chance(55) else [])
        ceil = attrs.get("ceil_mode") and attrs.get("auto_pad") != "VALID"
        # onnxruntime refuses a pool whose pads reach its kernel, so few have such pads.
        wide = c.chance(8)
        for axis, size in enumerate(place.x.shape[2:] if not is_same(attrs) else ()):
            room = (
                size + rows[axis].stride - 1 if ceil else size
            )  # With ceil_mode, the only window may overhang.
            k, _, d, b, e = rows[axis] = fitted(rows[axis], room, wide_pads=wide)
            if (ceil or place.opset >= 22) and (k - 1) * d < room + b + min(e, k - 1):
                rows[axis] = rows[axis]._replace(end=min(e, (k - 1) * d))  # See the ambiguity "big-pads".
        attrs, attrs["kernel_shape"] = written(attrs, rows)
        step = place.step(self, attrs)
        if has_attribute(self.name, "storage_order", place.opset) and place.last and c.chance(25):
            attrs |= draw_flag(c, "storage_order")
            step = step._replace(outputs=(place.output, f"{place.output}_indices"))
        attrs |= self._draw_flags(c, place)
        return step

    def _draw_flags(self, c: Choices, place: Place) -> Attrs:
        if has_attribute(self.name, "count_include_pad", place.opset):
            return draw_flag(c, "count_include_pad")
        return {"p": p} if _P in self.features and (p := c.pick((None, None, 2, 1, 1, 3, 3, 4))) else {}

    def is_unusual(self, context: StepContext) -> bool:
        attrs = context.attrs
        # ceil_mode and count_include_pad come from PyTorch, whose pools have no auto_pad.
        if attrs.get("ceil_mode") and attrs.get("auto_pad", "NOTSET") != "NOTSET":
            return True
        if attrs.get("count_include_pad") and is_same(attrs):
            return True
        if self.name != "MaxPool":
            # PyTorch's and TensorFlow's average pooling ops take no dilation.
            return max(attrs.get("dilations", (1,))) > 1
        # An 8-bit MaxPool comes from a quantizer, and quantized pooling gives no indices.
        if any(context.step.outputs[1:]) and context.x.dtype.kind in "iu":
            return True
        return _has_unusual_maximum(context)

    def gain(self, step: Step) -> float:
        """A mean must tell one tap in so many, beside its own rounding."""
        taps = math.prod(step.attrs["kernel_shape"])
        return 1 if self.name == "MaxPool" else 4 * max(taps, 8) * (math.sqrt(taps) + 2)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        shape = x.shape[:2] + self.output_sizes(sem, step.attrs, x.shape[2:], step.attrs["kernel_shape"])
        return [Tensor(shape, x.dtype), Tensor(shape, "int64")]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return step

    def plainest(self, like: Step, x: Tensor) -> Step:
        attrs, attrs["kernel_shape"] = self.geometry_like(like, x, "ceil_mode")
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs=attrs)


class GlobalPool(Family):
    evaluate = staticmethod(pool)
    exported: Any = staticmethod(exported.pool)
    focus, lead_axes, order = Focus.WINDOW, 2, 20
    outline = "its window"

    def __init__(self, local: Pool, misreadings: Sequence[type[Misreading]]) -> None:
        features = list(PLANES)
        if _P in local.features:
            features.insert(0, _P)
        if _LOWEST_MAXIMUM in local.features:
            features.append(_LOWEST_MAXIMUM)
        traits = {"since": local.since, "rule": local.rule, "coverage_row": "Global pools"}
        super().__init__(f"Global{local.name}", features=features, misreadings=misreadings, **traits)

    def draw(self, c: Choices, place: Place) -> Step:
        p = c.pick((None, None, None, 2, 1, 3)) if _P in self.features else None
        return place.step(self, {"p": p} if p else {})

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        return [Tensor(x.shape[:2] + (1,) * len(x.shape[2:]), x.dtype)]

    repair, parameters = Pool.repair, Family.parameters

    def is_unusual(self, context: StepContext) -> bool:
        return _LOWEST_MAXIMUM in self.features and _has_unusual_maximum(context)

    def gain(self, step: Step) -> float:
        return 1 if self.name == "GlobalMaxPool" else 400  # As a pool of about 16 taps.

    def plainest(self, like: Step, x: Tensor) -> Step:
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs={})

    def cells_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        spatial = [lambda at, size=size: range(at, at + size) for size in context.x.shape[2:]]
        return [lambda at: [at], lambda at: [at], *spatial]


_CEIL_MODE = flag("ceil_mode")
_P = attribute("p", ("2", "1", "3", "4"), rare=("4",))
_OF_A_NORM = (misread("ignored-p", "p were always 2", _NORM, {"p": None}), SignedPowers)
_MAX = Pool(
    "MaxPool",
    integers_since=12,
    features=(
        *window_features(
            _CEIL_MODE,
            attribute("storage_order"),
            switch(
                "indices",
                lambda context: any(context.step.outputs[1:]),
                _write_indices,
                "Indices",
                words="Indices",
            ),
        ),
        _LOWEST_MAXIMUM,
    ),
    misreadings=(
        *OF_A_POOL,
        misread("ignored-storage-order", "storage_order were always 0", _INDICES, {"storage_order": None}),
        *(MaxOfZeroPadding, LowestForInfinity, MaxOfLowestPadding, IndicesPerPlane),
    ),
    rule=f"{WINDOW}; MaxPool gives the largest that lies in the input, and its index there.",
    fold_rule="MaxPool ignores its own padding, so only a Pad of -inf may be folded into it.",
    neutral_fill=-math.inf,
)
_AVERAGE = Pool(
    "AveragePool",
    features=window_features(_CEIL_MODE, flag("count_include_pad")),
    misreadings=(
        *OF_A_POOL,
        misread(
            "padding-always-counted", "count_include_pad were always 1", _DIVISOR, {"count_include_pad": 1}
        ),
        misread(
            "padding-never-counted", "count_include_pad were always 0", _DIVISOR, {"count_include_pad": 0}
        ),
        DilatedDivisor,
    ),
    rule=f"{WINDOW}; AveragePool divides their sum by the number in the input, "
    "or with count_include_pad=1 by the kernel's size.",
    fold_rule="Only a Pad of 0 may be folded into AveragePool, "
    "and only if all the padding is then counted as before.",
)
_LP = Pool(
    "LpPool",
    since=2,
    features=window_features(_CEIL_MODE, _P),
    misreadings=(*OF_A_POOL, *_OF_A_NORM),
    rule=f"{WINDOW}; LpPool gives the p-th root of the sum of |x|^p over those in the input.",
)
OPS = (
    _MAX,
    _AVERAGE,
    _LP,
    GlobalPool(_MAX, [LowestForInfinity]),
    GlobalPool(_AVERAGE, ()),
    GlobalPool(_LP, _OF_A_NORM),
)
