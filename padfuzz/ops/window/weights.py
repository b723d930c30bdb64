"""How a float convolution's weights are stored: shared with another's, or quantized."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import with_steps
from padfuzz.model.opsets import PER_AXIS_SINCE
from padfuzz.model.plan import Plan, Quantization, Step, Tensor
from padfuzz.ops.core.base import Choices, Place
from padfuzz.ops.core.features import Feature, StepContext, switch
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.values import Value
from padfuzz.ops.window.family import weights_of

_CHANNEL_SCALES = (0.5, 0.25, 1.0)
_ZEROS = {
    "int8": {"nonzero": (3,), "per_channel": (1, -2, 0)},
    "uint8": {"nonzero": (128,), "per_channel": (128, 120, 131)},
}


def _input_scale(steps: tuple[Step, ...]) -> float:
    """That of the last DequantizeLinear among these."""
    scales = [step.inputs[1] for step in steps if step.op == "DequantizeLinear"]
    return float(scales[-1].array().flat[0]) if scales and isinstance(scales[-1], Tensor) else 1.0


def _bias_for(weights: Quantization, x_scale: float, factor: float = 1) -> Quantization:
    """An integer kernel adds the bias to its sums, so it must have their scale."""
    return Quantization("int32", tuple(x_scale * scale * factor for scale in weights.scales), (0,))


def draw_quantized(c: Choices, place: Place, operands: list[Tensor], axis: int) -> list[Tensor]:
    """The weights and the bias of a convolution that reads a dequantized input."""
    if c.chance(8):
        return operands
    (weights, *bias), dtype = operands, c.pick(("int8", "int8", "uint8"))
    per_channel = place.opset >= PER_AXIS_SINCE and c.chance(40)
    zeros = c.pick([(0,), (0,), (0,), *_ZEROS[dtype].values()][: 5 if per_channel else 4])
    how = Quantization(dtype, _CHANNEL_SCALES if per_channel else (c.pick((1.0, 0.5)),), zeros, axis)
    weights = weights._replace(
        data="weights" if dtype == "uint8" and zeros == (0,) else "signed-weights", most=7, quantized=how
    )
    stored = _bias_for(how, _input_scale(place.upstream[::-1]), c.pick((1, 1, 1, 8)))
    return [weights, *[x._replace(most=31, quantized=None if c.chance(10) else stored) for x in bias]]


class BiasAtScaleOfSums(Misreading):
    """a quantized bias always had the scale of the input times that of the weights"""

    name = "bias-at-scale-of-sums"
    rule = "A bias is dequantized by its own scale, so it can join the integer sums only if it has theirs."
    scales: tuple[np.ndarray, ...] = ()
    """Of the last two DequantizeLinear nodes. A plan writes the input's, the weights', then the bias's."""

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        if node.op == "DequantizeLinear":
            if args[0].array.dtype == np.int32 and len(self.scales) == 2:
                node = node._replace(attrs=node.attrs | {"axis": 0})
                args = [args[0], Value(np.asarray(self.scales[0] * self.scales[1])), *args[2:]]
            self.scales = (*self.scales[-1:], args[1].array)
        return super().read(node, args)


def _how(context: StepContext, slot: int = 1) -> Quantization | None:
    operand = context.step.operand(slot)
    return operand.quantized if isinstance(operand, Tensor) else None


def _read_bias(context: StepContext) -> str:
    weights, bias = _how(context), _how(context, 2)
    if not bias:
        return "absent"
    matching = weights and _bias_for(weights, _input_scale(context.plan.steps[: context.index])).scales
    return "matching" if matching and set(matching) == set(bias.scales) else "own"


def _stored(context: StepContext, weights: Quantization | None, bias: str) -> Plan:
    x_scale = _input_scale(context.plan.steps[: context.index])
    how = _bias_for(weights, x_scale, 8 if bias == "own" else 1) if weights and bias != "absent" else None
    return context.replaced(context.step.with_tensor(1, quantized=weights).with_tensor(2, quantized=how))


def _part(
    id: str,
    words: str,
    values: tuple[str, ...],
    read: Callable[[Quantization], str],
    change: Callable[[Quantization, str], Any],
) -> Feature:
    def write(context: StepContext, value: str) -> Iterator[Plan]:
        if how := _how(context):
            yield _stored(context, change(how, value), _read_bias(context))

    return Feature(id, values, lambda c: read(how) if (how := _how(c)) else values[0], write, words=words)


def _retyped(how: Quantization, dtype: str) -> Quantization | None:
    if dtype == "float":
        return None
    return how._replace(dtype=dtype, zeros=_ZEROS[dtype].get(_zeros(how), (0,)))


def _zeros(how: Quantization) -> str:
    return "per_channel" if len(set(how.zeros)) > 1 else "nonzero" if any(how.zeros) else "0"


def _is_shared(context: StepContext) -> bool:
    own = weights_of(context.step)
    others = [
        weights_of(step) for step in context.plan.steps if own and own.shared and step is not context.step
    ]
    return any(other and own and other.shared and other.identity == own.identity for other in others)


WEIGHT_FEATURES = (
    _part("weight_type", "weights stored as", ("float", "int8", "uint8"), lambda how: how.dtype, _retyped),
    _part(
        "weight_scales",
        "weight scales",
        ("one", "per_channel"),
        lambda how: "per_channel" if len(how.scales) > 1 else "one",
        lambda how, value: (
            how._replace(scales=_CHANNEL_SCALES)
            if value != "one"
            else how._replace(scales=(1.0,), zeros=how.zeros[:1])
        ),
    ),
    _part(
        "weight_zeros",
        "weight zero point",
        ("0", "nonzero", "per_channel"),
        _zeros,
        lambda how, value: how._replace(zeros=_ZEROS.get(how.dtype, {}).get(value, (0,))),
    ),
    Feature(
        "bias_scale",
        ("absent", "matching", "own"),
        _read_bias,
        lambda c, value: [_stored(c, _how(c), value)],
        words="bias scale",
    ),
    switch(
        "shared_weights",
        _is_shared,
        lambda c, value: [with_steps(c.plan, lambda step: step.with_tensor(1, shared=value == "yes"))],
        words="shared weights",
        once=True,
    ),
)
