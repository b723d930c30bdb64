"""MaxPool, AveragePool, LpPool and their global forms: https://onnx.ai/onnx/operators/onnx__MaxPool.html

This module has their misreadings, features and drawing. What they compute is in `window/pooling.py`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.opsets import has_attribute
from padfuzz.model.plan import Plan, Step, Tensor, lowest
from padfuzz.ops.core.ambiguities import SETTLED_SINCE, Ambiguity, Permits
from padfuzz.ops.core.base import Attrs, Choices, Family, Focus, Op, Reader, StepRequest, same_position
from padfuzz.ops.core.features import StepContext, Tag, attribute, condition, flag, switch
from padfuzz.ops.core.further_outputs import replaced_with_outputs, with_further_outputs
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Semantics, is_same
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value, widened
from padfuzz.ops.pixels.indices import UNPOOLED, draw_indexed_pool
from padfuzz.ops.quantize import dequantize
from padfuzz.ops.window.draw import (
    AxisSettings,
    draw_flag,
    draw_geometry,
    draw_layer,
    fitted,
    margins_before,
    written,
)
from padfuzz.ops.window.family import WINDOW_RULE, Window
from padfuzz.ops.window.features import PLANES, window_features
from padfuzz.ops.window.misreadings import OF_A_POOL
from padfuzz.ops.window.pooling import pool

_DIVISOR_RULE = (
    "AveragePool divides by the number of input elements in the window, "
    "or with count_include_pad=1 by the kernel's size."
)
_NORM_RULE = "LpPool is the p-th root of the sum of |x|^p over the input elements in the window."
_INDICES_RULE = (
    "Indices are positions in the whole flattened input, batch and channels included, in row-major order "
    "unless storage_order=1."
)


class DilatedDivisor(Misreading):
    """AveragePool divided by the dilated kernel's extent"""

    name = "dilated-divisor"
    rule = _DIVISOR_RULE
    predicate = "divide by the dilated kernel's extent"

    def divisor(self, node: Node, real: np.ndarray, inside: np.ndarray, taps: int) -> np.ndarray | int:
        if not node.attrs.get("count_include_pad") or "dilations" not in node.attrs:
            return super().divisor(node, real, inside, taps)
        return int(np.prod((np.array(node.attrs["kernel_shape"]) - 1) * node.attrs["dilations"] + 1))


class MaxOfZeroPadding(Misreading):
    """MaxPool's padding held zeros"""

    name = "max-pads-with-zero"
    rule = "MaxPool compares only input elements: its padding is not 0, nor any other value."
    predicate = "treat padding as 0 instead of -inf"

    def max_padding(self, dtype: np.dtype) -> float:
        return 0


class MaxOfLowestPadding(Misreading):
    """MaxPool's padding held the lowest finite number"""

    name = "max-pads-with-lowest"
    rule = MaxOfZeroPadding.rule
    predicate = "return the lowest finite value for -inf next to padding"

    def max_padding(self, dtype: np.dtype) -> float:
        return float(np.finfo(dtype).min) if dtype.kind == "f" else super().max_padding(dtype)


class LowestForInfinity(Misreading):
    """-inf were the lowest finite number"""

    name = "lowest-for-minus-infinity"
    rule = "The maximum of a window that holds only -inf is -inf."
    predicate = "return the lowest finite value instead of -inf"

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        y, *rest = super().write(node, args, results)
        if node.op.endswith("MaxPool") and y.array.dtype.kind == "f":
            y = y._replace(array=np.maximum(y.array, np.finfo(y.array.dtype).min))
        return [y, *rest]


class IndicesPerPlane(Misreading):
    """Indices restarted from 0 in every batch and channel"""

    name = "indices-per-plane"
    rule = _INDICES_RULE
    predicate = "restart Indices from 0 in each batch and channel"
    implies = ("indices",)

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        results = super().write(node, args, results)
        if node.op != "MaxPool" or len(results) < 2:
            return results
        plane = np.prod(args[0].array.shape[2:])
        array, tolerance, ties, _ = results[1]
        return [results[0], Value(array % plane, tolerance, None if ties is None else ties % plane)]


class SignedPowers(Misreading):
    """LpPool took no absolute values"""

    name = "norm-without-abs"
    rule = _NORM_RULE
    predicate = "omit the absolute value"

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        results = super().write(node, args, results)
        p = node.attrs.get("p", 2)
        if not node.op.endswith("LpPool") or p % 2 == 0:
            return results
        # With p=1 the pool adds absolute values, so the positive and the negative powers are added apart.
        powers = args[0].array.astype(np.float64) ** p
        adding = node._replace(attrs=node.attrs | {"p": 1})
        above = pool(self, adding, Value(np.maximum(powers, 0)))[0].array
        below = pool(self, adding, Value(np.maximum(-powers, 0)))[0].array
        return [results[0]._replace(array=((above - below) ** (1 / p)).astype(args[0].array.dtype))]


class NormOfMean(Misreading):
    """LpPool took the root of the powers' mean, and not of their sum"""

    name = "norm-of-mean"
    rule = _NORM_RULE
    predicate = "average the powers instead of adding them"

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        if node.op in NormOfMean.ops:
            taps = math.prod(node.attrs.get("kernel_shape", args[0].array.shape[2:]))
            y = results[0]
            results = [y._replace(array=y.array / taps ** (1 / node.attrs.get("p", 2)))]
        return super().write(node, args, results)


class MeanOfIntegerPadding(Misreading):
    """the padding of a quantized AveragePool held the integer 0, and not the zero point"""

    name = "mean-pads-with-integer-zero"
    rule = "With count_include_pad=1, padding counts as the real number 0, which is the zero point."
    predicate = "pad with the integer 0, not the zero point"
    fill = 0.0
    """What the integer 0 stands for in the output of the last DequantizeLinear."""

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        if node.op == "DequantizeLinear":
            integer_zero = Value(np.zeros_like(args[0].array))
            self.fill = float(next(dequantize(self, node, integer_zero, *args[1:])[0].array.flat, 0))
        elif node.op in MeanOfIntegerPadding.ops and self.fill:
            y = results[0]
            share_of_input = pool(self, node, Value(np.ones_like(args[0].array)))[0]
            shift = self.fill * (1 - share_of_input.array)
            rounding = self.rounded(shift, np.full(shift.shape, abs(self.fill)), 2, y.array.dtype)
            results = [widened(y._replace(array=y.array + rounding.array), rounding.tolerance)]
        return super().write(node, args, results)


def _write_indices(context: StepContext, value: str) -> list[Plan]:
    if value == "yes":
        return [replaced_with_outputs(context, with_further_outputs(context.step, ["indices"]))]
    plan = replaced_with_outputs(context, with_further_outputs(context.step, []).edit(storage_order=None))
    return [plan._replace(outputs=plan.outputs or context.step.outputs[:1])]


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
    "lowest_maximum", "a max at the type's lowest value", _has_lowest_maximum, tags=Tag.SELDOM_MET
)


def _fitted_to_pool(
    settings: AxisSettings, size: int, opset: int, *, ceil: bool, wide_pads: bool
) -> AxisSettings:
    """Narrows one axis's settings until the spec gives the pool an output size there."""
    room = size + settings.stride - 1 if ceil else size  # With ceil_mode, the only window may overhang.
    settings = fitted(settings, room, wide_pads=wide_pads)
    kernel, _, dilation, begin, end = settings
    reach = (kernel - 1) * dilation
    if (ceil or opset >= SETTLED_SINCE) and reach < room + begin + min(end, kernel - 1):
        # An end pad that holds whole windows would be the ambiguity "big-pads".
        return settings._replace(end=min(end, reach))
    return settings


class Pool(Window):
    """MaxPool, AveragePool or LpPool."""

    kin = "pooling"
    evaluate = staticmethod(pool)
    order = 0

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        if request.style == UNPOOLED:
            return draw_indexed_pool(choices, request, self)
        if layer := draw_layer(choices, self.name, request):
            attrs, kernel = layer
            return request.step(self, attrs | {"kernel_shape": kernel} | self._draw_own(choices, request))
        margins = margins_before(request)
        if margins and not choices.chance(55):
            margins = []
        attrs, settings = draw_geometry(choices, self.name, request, margins)
        # onnxruntime refuses a pool whose pads reach its kernel, so few have such pads.
        wide_pads = choices.chance(8)
        if not is_same(attrs):
            ceil = bool(attrs.get("ceil_mode")) and attrs.get("auto_pad") != "VALID"
            settings = [
                _fitted_to_pool(along, size, request.opset, ceil=ceil, wide_pads=wide_pads)
                for along, size in zip(settings, request.x.shape[2:], strict=True)
            ]
        attrs, kernel = written(attrs, settings)
        attrs["kernel_shape"] = kernel
        outputs: tuple[str, ...] = (request.output,)
        if has_attribute(self.name, "storage_order", request.opset) and request.last and choices.chance(25):
            attrs |= draw_flag(choices, "storage_order")
            outputs += (f"{request.output}_indices",)
        attrs |= self._draw_own(choices, request)
        return request.step(self, attrs)._replace(outputs=outputs)

    def _draw_own(self, choices: Choices, request: StepRequest) -> Attrs:
        """Draws AveragePool's count_include_pad, or LpPool's p."""
        if has_attribute(self.name, "count_include_pad", request.opset):
            return draw_flag(choices, "count_include_pad")
        if _P not in self.features:
            return {}
        p = choices.pick((None, None, 2, 1, 1, 3, 3, 4))
        return {} if p is None else {"p": p}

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
        """A mean or a norm is rounded, and one wrong tap among all its taps must still exceed that
        rounding.
        """
        if self.name == "MaxPool":
            return 1
        taps = math.prod(step.attrs["kernel_shape"])
        return 4 * max(taps, 8) * (math.sqrt(taps) + 2)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        shape = x.shape[:2] + self.output_sizes(sem, step.attrs, x.shape[2:], step.attrs["kernel_shape"])
        return [Tensor(shape, x.dtype), Tensor(shape, "int64")]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return step

    def plainest(self, like: Step, x: Tensor) -> Step:
        """This pool with the windows of another step."""
        attrs, kernel = self.geometry_like(like, x, "ceil_mode")
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs=attrs | {"kernel_shape": kernel})


def _whole_axis(size: int, at: int) -> range:
    """The `Reader` of a global pool along a spatial axis."""
    return range(at, at + size)


class GlobalPool(Family):
    """GlobalMaxPool, GlobalAveragePool or GlobalLpPool, made from the `local` pool of that kind."""

    kin = "global pooling"
    evaluate = staticmethod(pool)
    focus = Focus.WINDOW
    order = 20
    lead_axes = 2
    outline = "its window"
    coverage_row = "Global pools"
    repair = Op.repair
    parameters = Op.parameters

    def __init__(self, local: Pool, misreadings: Sequence[type[Misreading]]) -> None:
        features = list(PLANES)
        if _P in local.features:
            features.insert(0, _P)
        if _LOWEST_MAXIMUM in local.features:
            features.append(_LOWEST_MAXIMUM)
        super().__init__(
            f"Global{local.name}",
            features=features,
            misreadings=misreadings,
            since=local.since,
            rule=f"Global{local.name} is {local.name} with one window that covers all the spatial axes.",
            shape_rule="The output keeps the batch and the channels, and has size 1 on each spatial axis.",
            traits=local.traits,
        )

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        step = request.step(self, {})
        if _P in self.features:
            return step.edit(p=choices.pick((None, None, None, 2, 1, 3)))
        return step

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        return [Tensor(x.shape[:2] + (1,) * len(x.shape[2:]), x.dtype)]

    def is_unusual(self, context: StepContext) -> bool:
        return _LOWEST_MAXIMUM in self.features and _has_unusual_maximum(context)

    def gain(self, step: Step) -> float:
        return 1 if self.name == "GlobalMaxPool" else 400  # That of a pool with about 16 taps.

    def plainest(self, like: Step, x: Tensor) -> Step:
        """This pool on the input of another step."""
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs={})

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        return [same_position, same_position, *[partial(_whole_axis, size) for size in context.x.shape[2:]]]


_CEIL_MODE = flag("ceil_mode", phrases={"absent 0": "ceil_mode=0"})
_COUNT_INCLUDE_PAD = flag("count_include_pad", phrases={"absent 0": "count_include_pad=0"})
_STORAGE_ORDER = attribute("storage_order", unusual=frozenset({"1"}), phrases={"absent 0": "storage_order=0"})
_HAS_INDICES = switch(
    "indices",
    lambda context: any(context.step.outputs[1:]),
    _write_indices,
    column="Indices",
    words="Indices",
    phrases={"yes": "the Indices output"},
    output_name="Indices",
)
_P = attribute(
    "p", ("2", "1", "3", "4"), rare=("4",), unusual=frozenset({"3", "4"}), phrases={"1 3 4": "p other than 2"}
)
_OF_A_NORM = (
    misread(
        "ignored-p", "p were always 2", _NORM_RULE, {"p": None}, predicate="ignore p, using 2", implies=("p",)
    ),
    SignedPowers,
    NormOfMean,
)
_MAX = Pool(
    "MaxPool",
    integers_since=12,
    traits=Trait.EXACT | Trait.KEEPS_RANGE,
    features=(*window_features(_CEIL_MODE, _STORAGE_ORDER, _HAS_INDICES), _LOWEST_MAXIMUM),
    misreadings=(
        *OF_A_POOL,
        misread(
            "ignored-storage-order",
            "storage_order were always 0",
            _INDICES_RULE,
            {"storage_order": None},
            predicate="ignore storage_order",
            implies=("storage_order",),
        ),
        MaxOfZeroPadding,
        LowestForInfinity,
        MaxOfLowestPadding,
        IndicesPerPlane,
    ),
    rule="MaxPool gives the largest input element in each window, and as Indices its position in the "
    f"flattened input. {WINDOW_RULE}",
    fold_rule="MaxPool ignores its own padding, so only a Pad of -inf may be folded into it.",
    neutral_fill=-math.inf,
)
_AVERAGE = Pool(
    "AveragePool",
    traits=Trait.KEEPS_RANGE,
    features=window_features(_CEIL_MODE, _COUNT_INCLUDE_PAD),
    misreadings=(
        *OF_A_POOL,
        misread(
            "padding-always-counted",
            "padding always counted towards the divisor",
            "By default, AveragePool divides by the number of input elements in the window, without padding.",
            {"count_include_pad": 1},
            predicate="count positions outside the input in the divisor",
        ),
        misread(
            "padding-never-counted",
            "count_include_pad were always 0",
            _DIVISOR_RULE,
            {"count_include_pad": 0},
            predicate="ignore count_include_pad=1",
            implies=("count_include_pad",),
        ),
        DilatedDivisor,
        MeanOfIntegerPadding,
    ),
    rule="AveragePool gives the mean of each window, in which padding counts only with count_include_pad=1. "
    f"{WINDOW_RULE}",
    fold_rule="Only a Pad of 0 may be folded into AveragePool, "
    "and only if all the padding is then counted as before.",
)
_LP = Pool(
    "LpPool",
    since=2,
    features=window_features(_CEIL_MODE, _P),
    misreadings=(*OF_A_POOL, *_OF_A_NORM),
    rule=f"LpPool gives the p-th root of the sum of |x|^p over each window. {WINDOW_RULE}",
)
AMBIGUITIES = (
    Ambiguity("nan-max", Permits.SEVERAL_VALUES, "The maximum of a window that holds a NaN is not given."),
    Ambiguity(
        "index-tie",
        Permits.SEVERAL_VALUES,
        "Any element that holds the window's maximum gives a right index.",
    ),
    Ambiguity(
        "column-major", Permits.SEVERAL_VALUES, "Does storage_order=1 transpose batch and channel too?"
    ),
)
OPS = (
    _MAX,
    _AVERAGE,
    _LP,
    GlobalPool(_MAX, [LowestForInfinity]),
    GlobalPool(_AVERAGE, ()),
    GlobalPool(_LP, _OF_A_NORM),
)
