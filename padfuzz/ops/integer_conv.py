"""ConvInteger and QLinearConv: https://onnx.ai/onnx/operators/onnx__QLinearConv.html

They build on `conv.py`. What they compute is in `window/convolving.py`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.ops.conv import (
    BIAS,
    Conv,
    FlippedKernel,
    IgnoredBias,
    StridedBeforePadded,
    conv_features,
    draw_bias,
)
from padfuzz.ops.core.base import Choices, StepRequest
from padfuzz.ops.core.features import Feature, StepContext, Tag, paired, switch
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Axis
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value
from padfuzz.ops.quantize import EIGHT_BIT, draw_zero_point
from padfuzz.ops.window.convolving import conv_integer, qlinear_conv
from padfuzz.ops.window.family import weight_slot
from padfuzz.ops.window.misreadings import OF_ANY_WINDOW

_BY_NODE_TEST = (
    "The text names no padding value; this rests on ONNX's node test test_convinteger_with_padding."
)
# The indices of some operands.
_X_ZERO = 2
_W_SCALE = 4  # Only QLinearConv has this and the next.
_Y_ZERO = 7
_W_ZERO = {"ConvInteger": 3, "QLinearConv": 5}


class IntegerZeroPadding(Misreading):
    """an integer convolution padded with 0 instead of the zero point"""

    name = "integer-conv-pads-with-zero"
    rule = f"ConvInteger and QLinearConv pad with the input's zero point. {_BY_NODE_TEST}"
    predicate = "fill padding with 0 instead of the zero point"
    implies = ("zero_point",)

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        if "pads" not in node.attrs:
            return args
        widths = [(0, 0), (0, 0), *paired(node.attrs["pads"])]
        return [Value(np.pad(args[0].array, widths)), *args[1:]]

    def axes(self, node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> list[Axis]:
        if node.op in IntegerZeroPadding.ops:  # `operands` has padded the input already.
            node = node._replace(attrs={k: v for k, v in node.attrs.items() if k != "pads"})
        return super().axes(node, sizes, kernel)


def _zero_point(id: str, slots: dict[str, int], **more: Any) -> Feature:
    """Makes the feature of the input's or the weights' zero point. `slots` has its index in each op."""

    def read(context: StepContext) -> str:
        operand = context.step.operand(slots[context.step.op])
        if not operand:
            return "absent"
        zeros = context.value(operand)
        # A list is per channel even with one entry, unless it only follows the shape of a scale.
        is_a_list_of_its_own = zeros.ndim > 0 and context.step.op == "ConvInteger"
        if is_a_list_of_its_own or len(set(zeros.flat)) > 1:
            return "per_channel"
        return "nonzero" if zeros.any() else "0"

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        step = context.step
        slot = slots[step.op]
        if value == "absent":
            if step.op == "ConvInteger":  # QLinearConv requires both zero points.
                yield context.replaced(step._replace(inputs=step.inputs[:slot]))
            return
        if value == "per_channel" and slot == _X_ZERO:
            return
        # Each zero point has the type of its tensor, and an earlier one may not be left out.
        tensor = step.inputs[0 if slot == _X_ZERO else weight_slot(step)]
        zero = literal({"0": 0, "nonzero": 3, "per_channel": [1, 4]}[value], context.value(tensor).dtype.name)
        if not step.operand(_X_ZERO):
            step = step.with_input(_X_ZERO, literal(0, context.x.dtype.name))
        yield context.replaced(step.with_input(slot, zero))

    return Feature(id, ("absent", "0", "nonzero", "per_channel"), read, write, tags=Tag.OFTEN_GIVEN, **more)


def _write_channel_scales(context: StepContext, value: str) -> list[Plan]:
    shape = context.y.shape[1:2] if value == "yes" else ()
    step = context.step.with_tensor(_W_SCALE, shape=shape, data=np.array([0.25, 0.5]))
    return [context.replaced(step.with_tensor(_W_ZERO[step.op], shape=shape))]


_ZERO_POINTS = (
    _zero_point(
        "zero_point",
        dict.fromkeys(_W_ZERO, _X_ZERO),
        words="zero point",
        unusual=frozenset({"per_channel"}),
        phrases={
            "0 nonzero per_channel": "x_zero_point given",
            "nonzero per_channel": "a nonzero x_zero_point",
            "0": "x_zero_point=0",
            "nonzero": "a nonzero x_zero_point",
            "per_channel": "a per-channel x_zero_point",
            "absent": "no x_zero_point",
            "0 nonzero": "a scalar x_zero_point",
        },
    ),
    _zero_point(
        "weight_zero_point",
        _W_ZERO,
        words="weight zero point",
        phrases={
            "0 nonzero per_channel": "w_zero_point given",
            "nonzero per_channel": "a nonzero w_zero_point",
            "per_channel": "a 1-D w_zero_point",
            "0": "w_zero_point=0",
            "nonzero": "a nonzero scalar w_zero_point",
            "absent": "no w_zero_point",
            "0 nonzero": "a scalar w_zero_point",
        },
    ),
)
_CHANNEL_SCALES = switch(
    "channel_scales",
    lambda context: context.value(context.step.inputs[_W_SCALE]).ndim > 0,
    _write_channel_scales,
    words="a scale per channel",
    phrases={"yes": "a 1-D w_scale"},
    tags=Tag.ABOUT_RANKS,
)


def _draw_input_zero_point(choices: Choices, request: StepRequest) -> Tensor:
    """Often draws the value that a Pad before the step fills with, since only then can the two be folded."""
    fill = request.upstream[0].attrs.get("value") if request.upstream else None
    if fill and choices.chance(60):
        return literal(fill, request.x.dtype)
    return draw_zero_point(choices, request.x.dtype)


def _draw_weights(
    choices: Choices, request: StepRequest, weights: Tensor, maps: int
) -> tuple[Tensor, Tensor]:
    """Draws the type of the weights, and their zero point.

    The weights are small, because kernels that multiply uint8 by int8 may saturate their sums in 16 bits.
    """
    if request.x.dtype == "uint8" and choices.chance(50):
        weights = weights._replace(dtype="int8", data="signed-weights")
    if maps > 1 and choices.chance(35):
        zero = Tensor((maps,), weights.dtype, "weights", most=5)
    else:
        zero = draw_zero_point(choices, weights.dtype, weights=True)
    return weights._replace(most=7), zero


class ConvInteger(Conv):
    """The ConvInteger op, which takes 8-bit integers and gives their sums in int32."""

    evaluate: Any = staticmethod(conv_integer)
    traits = Trait.INTEGER_CONV
    since = 10
    inexact_operands = (1,)
    converts_to: tuple[str, ...] = ("int32",)
    operand_names: Sequence[str] = ("w", "x_zero", "w_zero")
    operand_roles: Mapping[str, Sequence[int]] = {"weights": (1,)}
    features = conv_features(*_ZERO_POINTS)
    misreadings: Sequence[type[Misreading]] = (
        *OF_ANY_WINDOW,
        FlippedKernel,
        StridedBeforePadded,
        IntegerZeroPadding,
    )
    rule = "ConvInteger convolves x - x_zero_point with w - w_zero_point, in 32-bit integers."

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        if "zero_point" in needs and not wrong_shape and ("Pad" in absorbed or "padding" in needs):
            fill = ", and a Pad with its own value" if "Pad" in absorbed else ""
            return f"{self.name} pads with the input's zero point{fill}. {_BY_NODE_TEST}"
        return super().rule_for(needs, wrong_shape=wrong_shape, absorbed=absorbed)

    def dtypes(self, opset: int) -> tuple[str, ...]:
        return EIGHT_BIT

    def _draw_operands(
        self, choices: Choices, request: StepRequest, weights: Tensor, maps: int
    ) -> list[Tensor]:
        weights, w_zero = _draw_weights(choices, request, weights, maps)
        operands = [weights, _draw_input_zero_point(choices, request), w_zero]
        count = choices.pick((1, 2, 2, 3, 3))  # The zero points are optional.
        return operands[:count]

    def _output_type(self, inputs: Sequence[Any]) -> str:
        return "int32"

    def _with_operand_types(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Gives each zero point the type of its tensor."""
        step = step.with_tensor(_X_ZERO, dtype=inputs[0].dtype)
        return step.with_tensor(_W_ZERO[self.name], dtype=inputs[weight_slot(step)].dtype)

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        # `Conv.repair` leaves a step alone if its weights are not a constant, but its zero points may be.
        return self._with_operand_types(super().repair(step, inputs), inputs)


class QLinearConv(ConvInteger):
    """The QLinearConv op, which quantizes its sums to 8 bits again."""

    evaluate = staticmethod(qlinear_conv)
    converts_to = ()
    inexact_operands = (3,)
    operand_names = ("x_scale", "x_zero", "w", "w_scale", "w_zero", "y_scale", "y_zero", "b")
    operand_roles = {"weights": (3, 8), "scale": (1, 4, 6)}
    features = conv_features(BIAS, *_ZERO_POINTS, _CHANNEL_SCALES)
    misreadings = (*OF_ANY_WINDOW, StridedBeforePadded, IgnoredBias, IntegerZeroPadding)
    rule = (
        "QLinearConv convolves x - x_zero_point with w - w_zero_point, adds the bias, multiplies each output "
        "channel by x_scale * w_scale / y_scale, rounds, and adds y_zero_point."
    )

    def _draw_operands(
        self, choices: Choices, request: StepRequest, weights: Tensor, maps: int
    ) -> list[Tensor]:
        # The scales are powers of two, so that rescaling is exact.
        x_scale = literal(0.5, "float32")
        y_scale = literal(choices.pick((4, 8, 16)), "float32")
        w_scale = literal(0.25, "float32")
        if maps > 1 and choices.chance(30):
            w_scale = Tensor((maps,), "float32", np.array([0.25, 0.5, 0.125]))
        weights, w_zero = _draw_weights(choices, request, weights, maps)
        if w_zero.shape != w_scale.shape:  # The two must have one shape.
            w_scale, w_zero = w_scale._replace(shape=(maps,)), w_zero._replace(shape=(maps,))
        x_zero = _draw_input_zero_point(choices, request)
        y_zero = draw_zero_point(choices, request.x.dtype)
        bias = draw_bias(choices, maps, "int32")
        return [x_scale, x_zero, weights, w_scale, w_zero, y_scale, y_zero, *bias]

    def _output_type(self, inputs: Sequence[Any]) -> str:
        return inputs[_Y_ZERO].dtype

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Also makes the weights' scale and zero point both per channel, if either is."""
        shape = max(inputs[_W_SCALE].shape, inputs[_W_ZERO[self.name]].shape)
        step = step.with_tensor(_W_SCALE, shape=shape).with_tensor(_W_ZERO[self.name], shape=shape)
        updated = [x if isinstance(x, Tensor) else inputs[i] for i, x in enumerate(step.inputs)]
        return super().repair(step, updated)

    def plainest(self, like: Step, x: Tensor) -> Step:
        step = super().plainest(like, x)
        data, weights = step.inputs
        one, zero = literal(1, "float32"), literal(0, x.dtype)
        return step._replace(inputs=(data, one, zero, weights, one, zero, one, zero))


OPS = (ConvInteger("ConvInteger"), QLinearConv("QLinearConv"))
