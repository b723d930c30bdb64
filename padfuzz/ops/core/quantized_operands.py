"""The constant second operand of an op that reads a dequantized value, stored as a quantizer stores it.

Its type, scale and zero point are chosen apart from the first operand's. The weights of a layer have more
forms: see `window/weights.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

from padfuzz.model.plan import FLOATS, Plan, Quantization, Tensor
from padfuzz.ops.core.base import Choices, StepRequest
from padfuzz.ops.core.features import Feature, StepContext, Tag

_ZERO_POINTS = {"int8": (0, 0, 3, -5), "uint8": (128, 5, 100, 0)}
_SCALES = (1.0, 0.5, 0.25)


def reads_dequantized(request: StepRequest) -> bool:
    """Whether the requested step's input is a float that has come through a DequantizeLinear."""
    return request.x.dtype in FLOATS and any(step.op == "DequantizeLinear" for step in request.upstream)


def maybe_quantized(choices: Choices, request: StepRequest, constant: Tensor) -> Tensor:
    """A constant of whole numbers, which is mostly stored as integers if the step's input is dequantized."""
    if not reads_dequantized(request) or not choices.chance(85):
        return constant
    dtype = choices.pick(tuple(_ZERO_POINTS))
    how = Quantization(dtype, (choices.pick(_SCALES),), (choices.pick(_ZERO_POINTS[dtype]),))
    return constant._replace(quantized=how)


def _feature(
    id: str,
    words: str,
    values: tuple[str, ...],
    value_of: Callable[[Quantization], str],
    with_value: Callable[[Quantization, str], Quantization | None],
    phrases: dict[str, str],
    **more: Any,
) -> Feature:
    """Makes the feature of one part of the operand's quantization. Any other operand has the first value."""

    def quantization(context: StepContext) -> Quantization | None:
        operand = context.step.operand(1)
        return operand.quantized if isinstance(operand, Tensor) else None

    def read(context: StepContext) -> str:
        how = quantization(context)
        return values[0] if how is None else value_of(how)

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        if how := quantization(context):
            yield context.replaced(context.step.with_tensor(1, quantized=with_value(how, value)))

    return Feature(id, values, read, write, words=words, only_if_used=True, phrases=phrases, **more)


def _with_type(how: Quantization, dtype: str) -> Quantization | None:
    if dtype == "float":
        return None
    return how._replace(dtype=dtype, zeros=(5,) if any(how.zeros) else (0,))


OPERAND_FEATURES = (
    _feature(
        "operand_type",
        "the constant's type",
        ("float", "int8", "uint8"),
        attrgetter("dtype"),
        _with_type,
        {
            "float": "a float constant",
            "int8": "an int8 constant",
            "uint8": "a uint8 constant",
            "int8 uint8": "an operand behind its own DequantizeLinear",
        },
        tags=Tag.ABOUT_TYPES,
    ),
    _feature(
        "operand_scale",
        "the constant's scale",
        ("1", "other"),
        lambda how: "1" if set(how.scales) == {1} else "other",
        lambda how, value: how._replace(scales=(1.0 if value == "1" else 0.5,)),
        {"1": "a constant whose scale is 1", "other": "a constant whose scale is not 1"},
    ),
    _feature(
        "operand_zero",
        "the constant's zero point",
        ("0", "nonzero"),
        lambda how: "nonzero" if any(how.zeros) else "0",
        lambda how, value: how._replace(zeros=(0 if value == "0" else 5,)),
        {"0": "a constant whose zero point is 0", "nonzero": "a constant with a nonzero zero point"},
    ),
)
