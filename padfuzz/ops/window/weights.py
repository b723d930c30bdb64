"""How the weights and the bias of a float layer are stored: quantized, or shared with another step.

This module draws such operands, and has their features and misreadings.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import with_steps
from padfuzz.model.opsets import PER_AXIS_SINCE
from padfuzz.model.plan import Plan, Quantization, Step, Tensor
from padfuzz.ops.core.base import Choices, StepRequest
from padfuzz.ops.core.features import Feature, StepContext, Tag, switch
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.values import Value
from padfuzz.ops.window.family import weights_of

WEIGHT_TYPE_ID = "weight_type"
"""The id of the feature that says whether a step's weights are quantized."""
_CHANNEL_SCALES = (0.5, 0.25, 1.0)
_ZEROS = {
    "int8": {"nonzero": (3,), "per_channel": (1, -2, 0)},
    "uint8": {"nonzero": (128,), "per_channel": (128, 120, 131)},
}
"""The zero points to use, by the weights' type and the value of the feature `weight_zeros`."""
_OWN_BIAS_FACTOR = 8
"""How much coarser than the sums a bias is quantized, where it has a scale of its own."""


def _input_scale(steps: tuple[Step, ...]) -> float:
    """The scale of the last DequantizeLinear among these steps, or 1 if that is not a constant."""
    scales = [step.inputs[1] for step in steps if step.op == "DequantizeLinear"]
    if scales and isinstance(scales[-1], Tensor):
        return float(scales[-1].array().flat[0])
    return 1.0


def _bias_for(weights: Quantization, x_scale: float, factor: float = 1) -> Quantization:
    """The quantization of a bias. With a `factor` of 1 it has the scale of an integer kernel's sums."""
    return Quantization("int32", tuple(x_scale * scale * factor for scale in weights.scales), (0,))


def draw_quantized(choices: Choices, request: StepRequest, operands: list[Tensor], axis: int) -> list[Tensor]:
    """Draws how to quantize the weights and the bias of a layer that reads a dequantized input.

    `axis` is that of the output channels in the weights. Now and then an operand stays a float.
    """
    if choices.chance(8):
        return operands
    dtype = choices.pick(("int8", "int8", "uint8"))
    per_channel = request.opset >= PER_AXIS_SINCE and choices.chance(40)
    zero_options = [(0,), (0,), (0,), _ZEROS[dtype]["nonzero"]]
    if per_channel:
        zero_options.append(_ZEROS[dtype]["per_channel"])
    zeros = choices.pick(zero_options)
    scales = _CHANNEL_SCALES if per_channel else (choices.pick((1.0, 0.5)),)
    quantization = Quantization(dtype, scales, zeros, axis)
    data = "weights" if dtype == "uint8" and zeros == (0,) else "signed-weights"
    result = [operands[0]._replace(data=data, most=7, quantized=quantization)]

    factor = choices.pick((1, 1, 1, _OWN_BIAS_FACTOR, _OWN_BIAS_FACTOR))
    of_the_bias = _bias_for(quantization, _input_scale(request.upstream[::-1]), factor)
    for bias in operands[1:]:
        result.append(bias._replace(most=31, quantized=None if choices.chance(10) else of_the_bias))
    return result


class BiasAtScaleOfSums(Misreading):
    """a quantized bias always had the scale of the input times that of the weights"""

    name = "bias-at-scale-of-sums"
    rule = "A bias is dequantized by its own scale, so it can join the integer sums only if it has theirs."
    predicate = "ignore the bias scale, assuming x_scale * w_scale"
    implies = ("bias", "bias_scale")
    scales: tuple[np.ndarray, ...] = ()
    """The scales of the last two DequantizeLinear nodes.

    A plan writes the input's, the weights', then the bias's.
    """

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        if node.op == "DequantizeLinear":
            if args[0].array.dtype == np.int32 and len(self.scales) == 2:
                node = node._replace(attrs=node.attrs | {"axis": 0})
                args = [args[0], Value(np.asarray(self.scales[0] * self.scales[1])), *args[2:]]
            self.scales = (*self.scales[-1:], args[1].array)
        return super().read(node, args)


class BiasRoundedToSums(Misreading):
    """a float bias were rounded to a multiple of the input's scale times that of the weights"""

    name = "bias-rounded-to-sums"
    rule = "A float bias is added as it is, and only the QuantizeLinear after the layer rounds."
    predicate = "round a float bias to a multiple of x_scale * w_scale"
    implies = ("bias",)
    steps: tuple[np.ndarray, ...] = ()
    """The scales of the DequantizeLinear nodes since the last layer: the input's and then the weights'."""

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        if node.op == "DequantizeLinear":
            self.steps = (*self.steps, args[1].array)
        elif node.op in BiasRoundedToSums.ops:
            if len(self.steps) == 2 and self.steps[0].size == 1 and len(args) == 3 and args[2] is not None:
                bias, step = args[2].array, self.steps[0] * self.steps[1]
                if step.size in (1, bias.size):
                    args = [*args[:2], Value((np.rint(bias / step) * step).astype(bias.dtype))]
            self.steps = ()
        return super().read(node, args)


def _quantization(context: StepContext, slot: int = 1) -> Quantization | None:
    """How a step's weights, or another constant operand, are quantized."""
    operand = context.step.operand(slot)
    return operand.quantized if isinstance(operand, Tensor) else None


def _read_bias_scale(context: StepContext) -> str:
    weights = _quantization(context)
    bias = _quantization(context, 2)
    if bias is None:
        return "absent"
    if weights is None:
        return "own"
    matching = _bias_for(weights, _input_scale(context.plan.steps[: context.index]))
    return "matching" if set(matching.scales) == set(bias.scales) else "own"


def off_grid_bias_in_words(context: StepContext) -> str:
    """Words for a float bias that would have to be rounded to join an integer kernel's sums. Otherwise ""."""
    weights, bias = _quantization(context), context.step.operand(2)
    if weights is None or not isinstance(bias, Tensor) or bias.quantized:
        return ""
    earlier = context.plan.steps[: context.index]
    if not any(step.op == "DequantizeLinear" for step in earlier):
        return ""
    scales = np.resize(_bias_for(weights, _input_scale(earlier)).scales, bias.shape)
    return "a bias that is no multiple of x_scale * w_scale" if (bias.array() % scales).any() else ""


def _requantized(context: StepContext, weights: Quantization | None, bias_scale: str) -> Plan:
    """The plan with the step's weights quantized so, and its bias as the value of `bias_scale` says."""
    bias = None
    if weights is not None and bias_scale != "absent":
        x_scale = _input_scale(context.plan.steps[: context.index])
        bias = _bias_for(weights, x_scale, _OWN_BIAS_FACTOR if bias_scale == "own" else 1)
    return context.replaced(context.step.with_tensor(1, quantized=weights).with_tensor(2, quantized=bias))


def _quantization_feature(
    id: str,
    words: str,
    values: tuple[str, ...],
    value_of: Callable[[Quantization], str],
    with_value: Callable[[Quantization, str], Quantization | None],
    phrases: dict[str, str],
    exactly: Callable[[StepContext], str] | None = None,
    **more: Any,
) -> Feature:
    """Makes the feature of one part of the weights' quantization. Float weights have the first value."""

    def read(context: StepContext) -> str:
        quantization = _quantization(context)
        if quantization is None:
            return values[0]
        # The model holds no more zero points than the weights have channels.
        channels = context.value(context.step.inputs[1]).shape[quantization.axis]
        return value_of(quantization._replace(zeros=quantization.zeros[:channels]))

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        if quantization := _quantization(context):
            yield _requantized(context, with_value(quantization, value), _read_bias_scale(context))

    return Feature(id, values, read, write, words=words, phrases=phrases, exactly=exactly, **more)


def _with_type(quantization: Quantization, dtype: str) -> Quantization | None:
    if dtype == "float":
        return None
    return _with_zeros(quantization._replace(dtype=dtype), _zeros(quantization))


def _scales(quantization: Quantization) -> str:
    return "per_channel" if len(quantization.scales) > 1 else "one"


def _with_scales(quantization: Quantization, value: str) -> Quantization:
    if value == "one":
        return quantization._replace(scales=(1.0,), zeros=quantization.zeros[:1])
    return quantization._replace(scales=_CHANNEL_SCALES)


def _zeros(quantization: Quantization) -> str:
    if len(set(quantization.zeros)) > 1:
        return "per_channel"
    return "nonzero" if any(quantization.zeros) else "0"


def _with_zeros(quantization: Quantization, value: str) -> Quantization:
    return quantization._replace(zeros=_ZEROS.get(quantization.dtype, {}).get(value, (0,)))


def _unsigned_weights_in_words(context: StepContext) -> str:
    """Words for uint8 weights that cannot be negative, which no real layer has. Otherwise ""."""
    weights = _quantization(context)
    is_unsigned = weights is not None and weights.dtype == "uint8" and not any(weights.zeros)
    return "uint8 weights of zero point 0" if is_unsigned else ""


def _is_bias_shared(context: StepContext) -> bool:
    """Whether another step has the same tensor as its bias."""
    own = context.step.operand(2)
    if not isinstance(own, Tensor) or not own.shared:
        return False
    others = [step.operand(2) for step in context.plan.steps if step is not context.step]
    return any(isinstance(x, Tensor) and x.shared and x.identity == own.identity for x in others)


def _write_bias_shared(context: StepContext, value: str) -> list[Plan]:
    return [with_steps(context.plan, lambda step: step.with_tensor(2, shared=value == "yes"))]


def _is_shared(context: StepContext) -> bool:
    """Whether another step has the same tensor as its weights."""
    own = weights_of(context.step)
    if own is None or not own.shared:
        return False
    others = [weights_of(step) for step in context.plan.steps if step is not context.step]
    return any(other is not None and other.shared and other.identity == own.identity for other in others)


def _write_shared(context: StepContext, value: str) -> list[Plan]:
    return [with_steps(context.plan, lambda step: step.with_tensor(1, shared=value == "yes"))]


QUANTIZATION_FEATURES = (
    _quantization_feature(
        WEIGHT_TYPE_ID,
        "weights stored as",
        ("float", "int8", "uint8"),
        attrgetter("dtype"),
        _with_type,
        {
            "float": "float weights",
            "int8": "int8 weights",
            "uint8": "uint8 weights",
            "int8 uint8": "quantized weights",
        },
        _unsigned_weights_in_words,
        tags=Tag.ABOUT_TYPES,
    ),
    _quantization_feature(
        "weight_scales",
        "weight scales",
        ("one", "per_channel"),
        _scales,
        _with_scales,
        {"one": "one weight scale", "per_channel": "per-channel weight scales"},
    ),
    _quantization_feature(
        "weight_zeros",
        "weight zero point",
        ("0", "nonzero", "per_channel"),
        _zeros,
        _with_zeros,
        {
            "0": "a weight zero point of 0",
            "nonzero": "a nonzero weight zero point",
            "per_channel": "per-channel weight zero points",
        },
        as_common_as_simplest="nonzero",
    ),
    Feature(
        "bias_scale",
        ("absent", "matching", "own"),
        _read_bias_scale,
        lambda context, value: [_requantized(context, _quantization(context), value)],
        words="bias scale",
        unusual=frozenset({"own"}),
        phrases={
            "absent": "a bias that is not quantized",
            "matching": "a quantized bias",
            "own": "a bias scale other than x_scale * w_scale",
            "matching own": "a quantized bias",
        },
    ),
)
"""The features of how a layer's weights and bias are quantized."""
WEIGHT_FEATURES = (
    *QUANTIZATION_FEATURES,
    switch("shared_weights", _is_shared, _write_shared, words="shared weights", once=True),
    switch(
        "shared_bias",
        _is_bias_shared,
        _write_bias_shared,
        words="a shared bias",
        once=True,
        only_if_used=True,
    ),
)
