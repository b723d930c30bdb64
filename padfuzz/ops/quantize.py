"""QuantizeLinear and DequantizeLinear: https://onnx.ai/onnx/operators/onnx__QuantizeLinear.html"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from onnx import TensorProto

from padfuzz.model.case import Node
from padfuzz.model.edits import retyped, with_feeds, with_step, with_steps
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.ops.core.base import Choices, StepRequest
from padfuzz.ops.core.features import Feature, Sort, StepContext, Tag, switch
from padfuzz.ops.core.grid import grid_of, product, sharpened, total
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.ties import any_of
from padfuzz.ops.core.values import EPSILON, Unknown, Value, unjudged, widened
from padfuzz.ops.elementwise import Elementwise, plain_type

EIGHT_BIT = ("uint8", "int8")
_HALF_SCALES_SINCE = 19  # From this opset on, the scales and the floats may be float16.
_COARSER = {"Conv": (8, 16, 64), "ConvTranspose": (8, 16, 64), "Gemm": (1, 4, 16), "MatMul": (1, 4, 16)}
"""For the ops whose sums are large, by how much the output's scale is to exceed the input's."""


def _along(node: Node, x: Value, parameter: Value | None) -> np.ndarray:
    """A scale or zero point, shaped to broadcast over `x`."""
    if node.attrs.get("block_size") or node.attrs.get("precision"):
        raise Unknown("quantization by blocks, or at a given precision")
    values = np.zeros(1) if parameter is None else parameter.array.astype(np.float64)
    if values.size == 1:
        return values.reshape(())
    return values.reshape(-1, *[1] * (x.array.ndim - 1 - node.attrs.get("axis", 1) % x.array.ndim))


def scale_of(scale: Value) -> np.ndarray:
    """A scale in float64. Raises `Unknown` if it holds a 0."""
    if not scale.array.all():
        raise Unknown("a scale of 0")
    return scale.array.astype(np.float64)


def to_integers(steps: np.ndarray, error_bound: np.ndarray, zero: np.ndarray, dtype: np.dtype) -> Value:
    """Rounds to the nearest even, adds the zero point and saturates.

    `steps` are the quotients by the scale, which may be off by `error_bound`.
    """
    limits = np.iinfo(dtype)
    low, y, high = (
        np.asarray(np.clip(np.rint(at) + zero, limits.min, limits.max))
        for at in (steps - error_bound, steps, steps + error_bound)
    )
    # Two neighbours are a tie. A wider choice includes the values in between, which takes a tolerance.
    tolerance = np.where(high - low > 1, np.maximum(y - low, high - y), 0)
    nearest = Value(y.astype(dtype), tolerance if tolerance.any() else None)
    return any_of(nearest, [Value(np.where(y == low, high, low).astype(dtype))])


def _shift_error(dtype: np.dtype) -> float:
    """The error, in steps, of a runtime that adds the zero point in float32 before it rounds."""
    limits = np.iinfo(dtype)
    return (limits.max - limits.min) * EPSILON[np.dtype(np.float32)]


def _division_error(x: np.ndarray, steps: np.ndarray, scale_type: np.dtype, dtype: np.dtype) -> np.ndarray:
    """How far a right quotient may lie from the exact one. The scale's type is that of the division."""
    precision = scale_type if scale_type in EPSILON else np.dtype(np.float32)
    error = np.abs(steps) * EPSILON[precision] + _shift_error(dtype)
    is_exact = (x.astype(precision) == x) & (steps.astype(precision) == steps)
    return np.where(is_exact, 0, error)


def _default_integer_type(attrs: dict[str, Any]) -> np.dtype:
    """The output type of a QuantizeLinear that has no zero point."""
    return plain_type(attrs.get("output_dtype") or TensorProto.UINT8)


def quantize(sem: Semantics, node: Node, x: Value, scale: Value, zero: Value | None = None) -> list[Value]:
    """Evaluates QuantizeLinear."""
    dtype = _default_integer_type(node.attrs) if zero is None else zero.array.dtype
    step = _along(node, x, Value(scale_of(scale)))
    steps = np.asarray(x.array.astype(np.float64) / step)
    error_bound = _division_error(x.array, steps, scale.array.dtype, dtype)
    if x.tolerance is not None:
        # A fused kernel may round such an input's quotient after adding the zero point, exact or not.
        error_bound = (
            error_bound + x.tolerance / np.abs(step) + np.where(x.tolerance > 0, _shift_error(dtype), 0)
        )
    # Every finite value saturates, but an infinity or a NaN is no number of steps.
    is_open = ~np.isfinite(steps + error_bound)
    y = to_integers(steps, np.where(is_open, 0, error_bound), _along(node, x, zero), dtype)
    if is_open.any():
        sem.notes.add("cast-range")
        y = y._replace(tolerance=unjudged(y.tolerance, is_open, y.array.shape))
    return [y]


def dequantize(sem: Semantics, node: Node, x: Value, scale: Value, zero: Value | None = None) -> list[Value]:
    """Evaluates DequantizeLinear."""
    step = _along(node, x, Value(scale_of(scale)))
    exact = np.asarray((x.array.astype(np.float64) - _along(node, x, zero)) * step)
    # A runtime may scale first and then subtract the scaled zero point, as OpenVINO does.
    magnitude = np.asarray((np.abs(x.array, dtype=np.float64) + np.abs(_along(node, x, zero))) * np.abs(step))
    dtype = plain_type(node.attrs["output_dtype"]) if node.attrs.get("output_dtype") else scale.array.dtype
    y = widened(
        sem.rounded(exact, magnitude, 0, dtype),
        None if x.tolerance is None else x.tolerance * np.abs(step),
    )
    return [sharpened(y, product(total(grid_of(x), grid_of(zero)), grid_of(step)))]


class ZeroPointBeforeRounding(Misreading):
    """the zero point were added before rounding, so that an odd one sends each tie the other way"""

    name = "zero-point-before-rounding"
    rule = "QuantizeLinear rounds x / scale to the nearest even first, and only then adds the zero point."
    predicate = "add the zero point before rounding instead of after"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        if len(args) < 3 or args[2] is None:
            return args
        x, scale, zero = args
        shifted = x.array + _along(node, x, zero) * _along(node, x, scale)
        return [Value(np.asarray(shifted), x.tolerance), scale, zero.moved(np.zeros_like)]


def draw_zero_point(choices: Choices, dtype: str, *, weights: bool = False) -> Tensor:
    """Draws a scalar zero point. That of `weights` is small, as they are."""
    options: tuple[int, ...]
    if dtype == "uint8":
        options = (0, 3, 5) if weights else (0, 3, 5, 100, 128)
    else:
        options = (0, 0, 3) if weights else (0, 0, 3, -5, 20)
    return literal(choices.pick(options), dtype)


def _draw_zero_points(choices: Choices, dtype: str, *, may_be_absent: bool) -> list[Tensor]:
    """Draws a list that holds a zero point, or now and then is empty."""
    if may_be_absent and choices.chance(10):
        return []
    return [draw_zero_point(choices, dtype)]


def _other_type(dtype: str) -> str:
    return "int8" if dtype == "uint8" else "uint8"


def _integer_type(context: StepContext, step: Step) -> str:
    """The type of a quantizing step's integers."""
    return context.value(step.outputs[0] if step.op == "QuantizeLinear" else step.inputs[0]).dtype.name


def _with_zero_point(context: StepContext, step: Step) -> Step:
    """A quantizing step with its zero point written out, if it has none."""
    if step.operand(2):
        return step
    shape = context.value(step.inputs[1]).shape
    return step.with_input(2, Tensor(shape, _integer_type(context, step), np.zeros(1)))


def _quantizing(context: StepContext) -> list[Step]:
    """All the QuantizeLinear and DequantizeLinear steps of a plan."""
    return [step for step in context.plan.steps if step.op in ("QuantizeLinear", "DequantizeLinear")]


def _operand_feature(id: str, slot: int, numbers: dict[str, float], **more: Any) -> Feature:
    """Makes the feature of the scales, or the zero points, of all quantizing steps together.

    `numbers` has two values, each with its example: all have the neutral number, or all have one other. The
    third value is "differing".
    """
    neutral, other = numbers

    def read(context: StepContext) -> str:
        seen: set[float] = set()
        for step in _quantizing(context):
            operand = step.operand(slot)
            seen.update(context.value(operand).ravel().tolist() if operand else [0])
        if len(seen) > 1:
            return "differing"
        return neutral if seen == {numbers[neutral]} else other

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        steps = _quantizing(context)
        # They differ from the last QuantizeLinear on, so that each pair still undoes itself.
        last = max([i for i, step in enumerate(steps) if step.op == "QuantizeLinear"], default=0)
        edited = {}
        for i, step in enumerate(steps):
            if value == "differing":
                number = numbers[other] if i < last else 2 * numbers[other]
            else:
                number = numbers[value]
            if slot == 2 and number:
                step = _with_zero_point(context, step)
            edited[step.outputs] = step.with_tensor(slot, shape=(), data=np.array(number))
        yield with_steps(context.plan, lambda step: edited.get(step.outputs, step))

    return Feature(id, (*numbers, "differing"), read, write, once=True, **more)


def _read_type(context: StepContext) -> str:
    return _integer_type(context, context.step)


def _with_integer_type(context: StepContext, step: Step, dtype: str) -> Step:
    """A quantizing step for integers of this type. A QuantizeLinear needs a zero point to give int8."""
    if step.op == "QuantizeLinear" and dtype != _integer_type(context, step):
        step = _with_zero_point(context, step)
    return step.with_tensor(2, dtype=dtype)


def _with_type_for_all(context: StepContext, new: str) -> Plan:
    """The plan in which every quantizing step has integers of this type."""
    old = _read_type(context)
    edited = {step.outputs: _with_integer_type(context, step, new) for step in _quantizing(context)}
    plan = with_steps(context.plan, lambda step: edited.get(step.outputs, step))
    return with_feeds(plan, lambda x: x._replace(dtype=new) if x.dtype == old else x)


def _integer_types(context: StepContext) -> set[str]:
    return {_integer_type(context, step) for step in _quantizing(context)}


def _types_in_words(context: StepContext) -> str:
    """Which way the type changes, if only the last step has another. The opposite change may be right."""
    *earlier, last = _quantizing(context)
    before, after = {_integer_type(context, step) for step in earlier}, _integer_type(context, last)
    if last.op != "QuantizeLinear" or len(before) != 1 or after in before:
        return ""
    return f"{before.pop()} input but {after} output"


def _write_types_differ(context: StepContext, value: str) -> Iterator[Plan]:
    own = _read_type(context)
    if value == "no":
        yield _with_type_for_all(context, own)
        return
    for index, step in reversed(list(enumerate(context.plan.steps))):
        if step.op == "QuantizeLinear":
            yield with_step(context.plan, index, _with_integer_type(context, step, _other_type(own)))


def _write_no_zero_point(context: StepContext, value: str) -> list[Plan]:
    if value == "yes":
        return [context.replaced(context.step._replace(inputs=context.step.inputs[:2]))]
    return [context.replaced(_with_zero_point(context, context.step))]


def _has_half_scales(context: StepContext) -> bool:
    return any(context.value(step.inputs[1]).dtype == np.float16 for step in _quantizing(context))


def _write_half_scales(context: StepContext, value: str) -> list[Plan]:
    old, new = ("float32", "float16") if value == "yes" else ("float16", "float32")
    return [retyped(context.plan, old, new)]


def _quotients(context: StepContext) -> tuple[np.ndarray, np.ndarray]:
    """A QuantizeLinear's input divided by its scale, and that scale. Only one scale for all is covered."""
    scale = context.value(context.step.inputs[1]).astype(np.float64)
    if scale.size != 1 or not scale.all():
        return np.zeros(0), scale
    return np.nan_to_num(context.x.astype(np.float64)) / scale.item(), scale.reshape(())


def _stands_alone(context: StepContext) -> bool:
    """Whether a step reads a graph input and gives a graph output."""
    x = context.step.inputs[0]
    return isinstance(x, str) and x in context.plan.feeds and context.step.outputs[0] in context.plan.outputs


def _has_tie(context: StepContext) -> bool:
    """Whether a lone QuantizeLinear must round an element that lies halfway between two steps.

    Triage could not take the ties out of a computed value. And where further ops follow, a tie is often just
    the only element of the example that is rounded at all.
    """
    return _stands_alone(context) and bool((_quotients(context)[0] % 1 == 0.5).any())


def _write_tie(context: StepContext, value: str) -> Iterator[Plan]:
    steps, scale = _quotients(context)
    if _stands_alone(context) and steps.size:
        plan, name = context.plan, context.step.names_read[0]
        moved = np.floor(steps) + 0.5 if value == "yes" else np.where(steps % 1 == 0.5, steps + 0.25, steps)
        yield plan._replace(feeds=plan.feeds | {name: plan.feeds[name]._replace(data=moved * scale)})


_TIE = switch(
    "quantize_tie",
    _has_tie,
    _write_tie,
    words="a rounding tie",
    sort=Sort.CIRCUMSTANCE,
    only_if_used=True,
)
_FEATURES = (
    Feature(
        "qdq_type",
        EIGHT_BIT,
        _read_type,
        lambda context, new: [_with_type_for_all(context, new)],
        words="quantized to",
        once=True,
        phrases={"uint8": "uint8 quantization", "int8": "int8 quantization"},
        tags=Tag.ABOUT_TYPES,
    ),
    _operand_feature(
        "qdq_zeros",
        2,
        {"0": 0, "nonzero": 5},
        words="zero points",
        phrases={
            "0": "zero points of 0",
            "nonzero": "a nonzero zero point",
            "differing": "differing zero points",
            "nonzero differing": "a nonzero zero point",
            "0 nonzero": "equal zero points",
        },
        words_beside_weights=("zero point", "activation zero point"),
    ),
    _operand_feature(
        "qdq_scales",
        1,
        {"1": 1, "other": 0.5},
        words="scales",
        phrases={
            "1": "scales of 1",
            "other": "a scale other than 1",
            "differing": "differing scales",
            "1 other": "equal scales",
            "other differing": "a scale other than 1",
        },
        as_common_as_simplest="other",
        words_beside_weights=("scale", "activation scale"),
    ),
    switch(
        "qdq_types_differ",
        lambda context: len(_integer_types(context)) > 1,
        _write_types_differ,
        words="values quantized to different types",
        once=True,
        only_if_used=True,
        phrases={"yes": "mixed int8/uint8"},
        exactly=_types_in_words,
        tags=Tag.ABOUT_TYPES,
        words_beside_weights=("int8/uint8", "int8/uint8 activations"),
    ),
    switch(
        "qdq_no_zero_point",
        lambda context: not context.step.operand(2),
        _write_no_zero_point,
        words="no zero point",
        only_if_used=True,
    ),
    switch(
        "qdq_half_scales",
        _has_half_scales,
        _write_half_scales,
        words="float16 scales",
        once=True,
        only_if_used=True,
        tags=Tag.ABOUT_TYPES,
        # Before opset 23, a scale has the data's type.
        brought_about_by="dtype",
    ),
)


class Dequantize(Elementwise):
    """The DequantizeLinear op."""

    kin = "quantization"
    evaluate: Any = staticmethod(dequantize)
    since = 10
    operand_names = ("scale", "zero")
    operand_roles = {"scale": (1,)}
    converts_to: tuple[str, ...] = ("float32",)
    features: tuple[Feature, ...] = _FEATURES
    rule = "DequantizeLinear gives (x - zero point) * scale."

    def dtypes(self, opset: int) -> tuple[str, ...]:
        return EIGHT_BIT

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        """Takes the scale and the zero point of the QuantizeLinear that it reads, if it reads one."""
        if request.upstream and request.upstream[0].op == "QuantizeLinear":
            operands: Any = request.upstream[0].inputs[1:]
            return request.step(self, {}, *operands)
        may_be_half = request.opset >= _HALF_SCALES_SINCE and "float16" in request.wanted
        dtype = "float16" if may_be_half and choices.chance(10) else "float32"
        scale = literal(choices.pick((1, 0.5, 2)), dtype)
        return request.step(self, {}, scale, *_draw_zero_points(choices, request.x.dtype, may_be_absent=True))

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return step.with_tensor(2, dtype=inputs[0].dtype)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        code = step.attrs.get("output_dtype")
        return [Tensor(inputs[0].shape, plain_type(code).name if code else inputs[1].dtype)]


class Quantize(Dequantize):
    """The QuantizeLinear op."""

    evaluate = staticmethod(quantize)
    converts_to = EIGHT_BIT
    features = (*_FEATURES, _TIE)
    misreadings = (ZeroPointBeforeRounding,)
    rule = "QuantizeLinear rounds x / scale to the nearest even, adds the zero point, and saturates."

    def dtypes(self, opset: int) -> tuple[str, ...]:
        return ("float32", "float16") if opset >= _HALF_SCALES_SINCE else ("float32",)

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        """Mostly takes the scale and the zero point of the DequantizeLinear before it, as a
        quantizer would.
        """
        types = [dtype for dtype in request.wanted if dtype in EIGHT_BIT] or list(EIGHT_BIT)

        def step(scale: Any, dtype: str) -> Step:
            zero = _draw_zero_points(choices, dtype, may_be_absent=dtype == "uint8")
            return request.step(self, {}, literal(scale, request.x.dtype), *zero)

        between = list(takewhile(lambda step: step.op != "DequantizeLinear", request.upstream))
        if len(between) == len(request.upstream):
            return step(choices.pick((1, 1, 0.5, 2)), choices.pick(types))  # At 2, each odd number is a tie.
        source: Any = request.upstream[len(between)]
        scale, zero = source.inputs[1].array(), source.inputs[2:]
        dtype = zero[0].dtype if zero else "uint8"
        if dtype not in types or choices.chance(12):
            dtype = _other_type(dtype) if _other_type(dtype) in types else dtype
        for layer in between:
            if layer.op in _COARSER:
                return step(scale * choices.pick(_COARSER[layer.op]), dtype)
        # An optimizer may drop the pair only if they agree, so some differ in just one respect.
        difference = choices.pick((*[None] * 4, "scale", "zero", "zero", "zero"))
        if difference == "zero" or dtype != (zero[0].dtype if zero else "uint8"):
            return step(scale, dtype)
        return request.step(self, {}, literal(scale / 2 if difference else scale, request.x.dtype), *zero)

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return step  # Its zero point gives the output's type, and so does not follow the input's.

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        zero = inputs[2] if len(inputs) > 2 else None
        dtype = _default_integer_type(step.attrs).name if zero is None else zero.dtype
        return [Tensor(inputs[0].shape, dtype)]


OPS = (Dequantize("DequantizeLinear"), Quantize("QuantizeLinear"))
