"""QuantizeLinear and DequantizeLinear: https://onnx.ai/onnx/operators/onnx__QuantizeLinear.html"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Step, Tensor, literal
from padfuzz.ops.across import exported
from padfuzz.ops.core.base import Choices, Place
from padfuzz.ops.core.semantics import Semantics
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


def quantize(sem: Semantics, node: Node, x: Value, scale: Value, zero: Value | None = None) -> list[Value]:
    dtype = plain_type(node.attrs.get("output_dtype") or 2) if zero is None else zero.array.dtype
    step, limits = _along(node, x, scale), np.iinfo(dtype)
    steps = x.array / step
    y = np.clip(np.rint(steps) + _along(node, x, zero), limits.min, limits.max).astype(dtype)
    # Near a half step, the rounding of the division decides. An infinity has no integer to saturate from.
    doubt = np.abs(steps) * EPSILON[scale.array.dtype] + (
        0 if x.tolerance is None else x.tolerance / np.abs(step)
    )
    tolerance = np.where(np.abs(steps % 1 - 0.5) <= doubt, np.ceil(doubt), 0)
    tolerance = unjudged(tolerance, ~(np.abs(steps) < 2**31), y.shape)
    if np.isinf(tolerance).any():
        sem.notes.add("cast-range")
    return [Value(y, tolerance if tolerance.any() else None)]


def dequantize(sem: Semantics, node: Node, x: Value, scale: Value, zero: Value | None = None) -> list[Value]:
    step = _along(node, x, scale)
    exact = np.asarray((x.array.astype(np.float64) - _along(node, x, zero)) * step)
    dtype = plain_type(node.attrs["output_dtype"]) if node.attrs.get("output_dtype") else scale.array.dtype
    return with_doubt(
        sem.rounded(exact, np.abs(exact), 0, dtype),
        None if x.tolerance is None else x.tolerance * np.abs(step),
    )


def draw_zero_point(c: Choices, dtype: str) -> Tensor:
    return literal(c.pick((0, 3, 5, 100) if dtype == "uint8" else (0, 3, -5, 20)), dtype)


class Dequantize(Elementwise):
    evaluate: Any = staticmethod(dequantize)
    exported: Any = staticmethod(exported.dequantize)
    since, operand_names, operand_roles = 10, ("scale", "zero"), {"scale": (1,)}
    converts_to: tuple[str, ...] = ("float32",)
    rule = "DequantizeLinear gives (x - zero point) * scale."

    def dtypes(self, opset: int) -> tuple[str, ...]:
        return EIGHT_BIT

    def draw(self, c: Choices, place: Place) -> Step:
        return place.step(
            self, {}, literal(c.pick((1, 0.5, 2)), "float32"), draw_zero_point(c, place.x.dtype)
        )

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
        """With the scale and the zero point of the DequantizeLinear before it."""
        source = next(step for step in place.upstream if step.op == "DequantizeLinear")
        return place.step(self, {})._replace(inputs=(*place.inputs, *source.inputs[1:]))

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        zero = (*inputs, None)[2]
        return [
            Tensor(
                inputs[0].shape, zero.dtype if zero else plain_type(step.attrs.get("output_dtype") or 2).name
            )
        ]


OPS = (Dequantize("DequantizeLinear"), Quantize("QuantizeLinear"))
