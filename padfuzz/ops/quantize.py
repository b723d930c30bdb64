"""QuantizeLinear and DequantizeLinear: https://onnx.ai/onnx/operators/onnx__QuantizeLinear.html"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import with_feeds, with_steps
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.ops.core import exported
from padfuzz.ops.core.base import Choices, Place
from padfuzz.ops.core.features import Feature, StepContext
from padfuzz.ops.core.grid import grid_of, product, sharpened, total
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.ties import any_of
from padfuzz.ops.core.values import EPSILON, Unknown, Value, unjudged
from padfuzz.ops.elementwise import Elementwise, plain_type, with_doubt

EIGHT_BIT = ("uint8", "int8")


def _along(node: Node, x: Value, parameter: Value | None) -> np.ndarray:
    """A scale or zero point, shaped to broadcast over `x`."""
    if node.attrs.get("block_size") or node.attrs.get("precision"):
        raise Unknown("quantization by blocks, or at a given precision")
    values = np.zeros(1) if parameter is None else parameter.array.astype(np.float64)
    if values.size == 1:
        return values.reshape(())
    return values.reshape(-1, *[1] * (x.array.ndim - 1 - node.attrs.get("axis", 1) % x.array.ndim))


def scale_of(scale: Value) -> np.ndarray:
    if not scale.array.all():
        raise Unknown("a scale of 0")
    return scale.array.astype(np.float64)


def to_integers(steps: np.ndarray, doubt: np.ndarray, zero: np.ndarray, dtype: np.dtype) -> Value:
    """Rounds to the nearest even, adds the zero point and saturates, for steps that may be off by `doubt`."""
    limits = np.iinfo(dtype)
    low, y, high = (
        np.asarray(np.clip(np.rint(at) + zero, limits.min, limits.max))
        for at in (steps - doubt, steps, steps + doubt)
    )
    # Two neighbours are a tie. A wider choice includes the values in between, which takes a tolerance.
    tolerance = np.where(high - low > 1, np.maximum(y - low, high - y), 0)
    nearest = Value(y.astype(dtype), tolerance if tolerance.any() else None)
    return any_of(nearest, [Value(np.where(y == low, high, low).astype(dtype))])


def _shift_error(dtype: np.dtype) -> float:
    """In steps. Some runtimes add the zero point in float32 before they round."""
    limits = np.iinfo(dtype)
    return (limits.max - limits.min) * EPSILON[np.dtype(np.float32)]


def _division_error(x: np.ndarray, steps: np.ndarray, scale_type: np.dtype, dtype: np.dtype) -> np.ndarray:
    """How far a right quotient may lie from the exact one. The scale's type is that of the division."""
    precision = scale_type if scale_type in EPSILON else np.dtype(np.float32)
    error = np.abs(steps) * EPSILON[precision] + _shift_error(dtype)
    is_exact = (x.astype(precision) == x) & (steps.astype(precision) == steps)
    return np.where(is_exact, 0, error)


def quantize(sem: Semantics, node: Node, x: Value, scale: Value, zero: Value | None = None) -> list[Value]:
    dtype = plain_type(node.attrs.get("output_dtype") or 2) if zero is None else zero.array.dtype
    step = _along(node, x, Value(scale_of(scale)))
    steps = np.asarray(x.array.astype(np.float64) / step)
    doubt = _division_error(x.array, steps, scale.array.dtype, dtype)
    if x.tolerance is not None:
        # A fused kernel may round such an input's quotient after adding the zero point, exact or not.
        doubt = doubt + x.tolerance / np.abs(step) + np.where(x.tolerance > 0, _shift_error(dtype), 0)
    # Every finite value saturates, but an infinity or a NaN is no number of steps.
    is_open = ~np.isfinite(steps + doubt)
    y = to_integers(steps, np.where(is_open, 0, doubt), _along(node, x, zero), dtype)
    if is_open.any():
        sem.notes.add("cast-range")
        y = y._replace(tolerance=unjudged(y.tolerance, is_open, y.array.shape))
    return [y]


def dequantize(sem: Semantics, node: Node, x: Value, scale: Value, zero: Value | None = None) -> list[Value]:
    step = _along(node, x, Value(scale_of(scale)))
    exact = np.asarray((x.array.astype(np.float64) - _along(node, x, zero)) * step)
    # A runtime may scale first and then subtract the scaled zero point, as OpenVINO does.
    magnitude = np.asarray((np.abs(x.array, dtype=np.float64) + np.abs(_along(node, x, zero))) * np.abs(step))
    dtype = plain_type(node.attrs["output_dtype"]) if node.attrs.get("output_dtype") else scale.array.dtype
    (y,) = with_doubt(
        sem.rounded(exact, magnitude, 0, dtype),
        None if x.tolerance is None else x.tolerance * np.abs(step),
    )
    return [sharpened(y, product(total(grid_of(x), grid_of(zero)), grid_of(step)))]


def draw_zero_point(c: Choices, dtype: str, *, weights: bool = False) -> Tensor:
    options = (0, 3, 5, 100, 128) if dtype == "uint8" else (0, 0, 3, -5, 20)
    return literal(c.pick(options[:3] if weights else options), dtype)


def _quantizing(context: StepContext) -> list[Step]:
    return [step for step in context.plan.steps if step.op.endswith("uantizeLinear")]


def _parameter(id: str, words: str, slot: int, numbers: dict[str, float]) -> Feature:
    """The scales or the zero points of all such steps: all the plain number, all one other, or different."""
    plain, other = numbers

    def read(context: StepContext) -> str:
        operands = [step.operand(slot) for step in _quantizing(context)]
        seen = {n for x in operands for n in (context.value(x).ravel().tolist() if x else [0])}
        return "differing" if len(seen) > 1 else plain if seen == {numbers[plain]} else other

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        steps = _quantizing(context)
        # They differ from the last QuantizeLinear on, so that each pair still undoes itself.
        last = max([i for i, step in enumerate(steps) if step.op == "QuantizeLinear"], default=0)
        new = {
            step.outputs: numbers.get(value, numbers[other] * (1 + (i >= last)))
            for i, step in enumerate(steps)
        }
        yield with_steps(
            context.plan,
            lambda s: s.with_tensor(slot, shape=(), data=np.array(new[s.outputs])) if s.outputs in new else s,
        )

    return Feature(id, (*numbers, "differing"), read, write, words=words, once=True)


def _stored_type(context: StepContext) -> str:
    return (context.y if context.step.op == "QuantizeLinear" else context.x).dtype.name


_FEATURES = (
    Feature(
        "qdq_type",
        EIGHT_BIT,
        _stored_type,
        lambda context, new: [_with_type(context, new)],
        words="quantized to",
        once=True,
    ),
    _parameter("qdq_zeros", "zero points", 2, {"0": 0, "nonzero": 5}),
    _parameter("qdq_scales", "scales", 1, {"1": 1, "other": 0.5}),
)


def _with_type(context: StepContext, new: str) -> Plan:
    old, own = _stored_type(context), {step.outputs for step in _quantizing(context)}
    plan = with_steps(
        context.plan, lambda step: step.with_tensor(2, dtype=new) if step.outputs in own else step
    )
    return with_feeds(plan, lambda x: x._replace(dtype=new) if x.dtype == old else x)


def _before(place: Place, op: str) -> Step | None:
    return next((step for step in place.upstream if step.op == op), None)


class Dequantize(Elementwise):
    evaluate: Any = staticmethod(dequantize)
    exported: Any = staticmethod(exported.dequantize)
    since, operand_names, operand_roles = 10, ("scale", "zero"), {"scale": (1,)}
    converts_to: tuple[str, ...] = ("float32",)
    features = _FEATURES
    rule = "DequantizeLinear gives (x - zero point) * scale."

    def dtypes(self, opset: int) -> tuple[str, ...]:
        return EIGHT_BIT

    def draw(self, c: Choices, place: Place) -> Step:
        """With the scale and the zero point of the QuantizeLinear that it reads, if it reads one."""
        source = place.upstream[0] if place.upstream and place.upstream[0].op == "QuantizeLinear" else None
        own = literal(c.pick((1, 0.5, 2)), "float32"), draw_zero_point(c, place.x.dtype)
        return place.step(self, {})._replace(inputs=(*place.inputs, *(source.inputs[1:] if source else own)))

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return step.with_tensor(2, dtype=inputs[0].dtype) if self.name == "DequantizeLinear" else step

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        code = step.attrs.get("output_dtype")
        return [Tensor(inputs[0].shape, plain_type(code).name if code else inputs[1].dtype)]


class Quantize(Dequantize):
    evaluate = staticmethod(quantize)
    exported: Any = staticmethod(exported.quantize)
    converts_to = EIGHT_BIT
    rule = "QuantizeLinear rounds x / scale to the nearest even, adds the zero point, and saturates."

    def dtypes(self, opset: int) -> tuple[str, ...]:
        return ("float32",)

    def draw(self, c: Choices, place: Place) -> Step:
        """Mostly as the DequantizeLinear before it, but coarser after a convolution, whose sums are large."""
        source: Any = _before(place, "DequantizeLinear")
        if not source:
            dtype = c.pick([dtype for dtype in place.wanted if dtype in EIGHT_BIT] or EIGHT_BIT)
            scale = literal(c.pick((1, 1, 0.5, 2)), "float32")  # At 2, each odd number is a tie.
            return place.step(self, {}, scale, draw_zero_point(c, dtype))
        scale, zero = source.inputs[1:]
        if any("Conv" in step.op for step in takewhile(lambda step: step is not source, place.upstream)):
            scale, zero = (
                literal(scale.array() * c.pick((8, 16, 64)), "float32"),
                draw_zero_point(c, zero.dtype),
            )
        elif miss := c.pick((*[""] * 5, "scale", "zero", "zero", "type")):
            scale = literal(scale.array() / 2, "float32") if miss == "scale" else scale
            other = (
                EIGHT_BIT[zero.dtype == "uint8"]
                if miss == "type" and set(EIGHT_BIT) <= set(place.wanted)
                else zero.dtype
            )
            zero = zero if miss == "scale" else draw_zero_point(c, other)
        return place.step(self, {}, scale, zero)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        zero = (*inputs, None)[2]
        return [
            Tensor(
                inputs[0].shape, zero.dtype if zero else plain_type(step.attrs.get("output_dtype") or 2).name
            )
        ]


OPS = (Dequantize("DequantizeLinear"), Quantize("QuantizeLinear"))
