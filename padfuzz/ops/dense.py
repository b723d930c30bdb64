"""Gemm and MatMul, the dense layers: https://onnx.ai/onnx/operators/onnx__Gemm.html

What they compute is in `core/matrices.py`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from padfuzz.model.plan import SWAPPED, Plan, Shape, Step, Tensor
from padfuzz.ops.arithmetic import SWAPPED_OPERANDS
from padfuzz.ops.conv import draw_zero_bias
from padfuzz.ops.core.base import Choices, Family, StepRequest
from padfuzz.ops.core.features import Feature, Parameter, StepContext, Tag, condition, real, switch
from padfuzz.ops.core.matrices import OPTIONAL_C_SINCE, gemm, matmul
from padfuzz.ops.core.misreading import misread
from padfuzz.ops.core.quantized_operands import reads_dequantized
from padfuzz.ops.core.rows import product_shape
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.window.weights import QUANTIZATION_FEATURES, draw_quantized

_GEMM_RULE = "Gemm gives alpha * A' * B' + beta * C, where transA and transB say whether to transpose."
_LARGEST_WEIGHT = 3
# In these tables, an option that is listed twice is twice as likely.
_FACTORS = (*[None] * 5, 1.0, 1.0, 2.0, 0.5, -1.0)
"""The values to draw for alpha and beta. They keep a result on the grid."""
_C_FORMS = (*["columns"] * 7, "scalar", "one", "row", "column", "full", *["absent"] * 5)
_WEIGHT_RANKS = (*[2] * 13, 1, 3, 3, 4)


def _weights(step: Step) -> Tensor | None:
    """A step's second operand, if that is a constant with an axis."""
    weights = step.operand(1)
    return weights if isinstance(weights, Tensor) and weights.shape else None


def _sums_over_last_axis(step: Step) -> bool:
    """Whether the products are summed along the last axis of a step's weights, not the one before it."""
    return bool(step.attrs.get("transB")) or SWAPPED in step.attrs


def _with_size(shape: Shape, axis: int, size: int) -> Shape:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


def _draw_maps(choices: Choices, request: StepRequest, inner: int) -> int:
    """Draws the number of outputs for each row. Equal sizes hide a missing transposition from the checker."""
    if request.keeps_shape:
        return inner
    return choices.pick((2, 3, 1, 4, inner, inner, inner, request.x.shape[0]))


class _Dense(Family):
    """Gemm or MatMul. Constant weights are resized with the input, so that a real layer can be reduced."""

    kin = "matrix product"
    traits = Trait.MIXES
    order = 120  # After the element-wise ops, which a fault that any op has is named after.
    elements_read = Family.elements_read

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        x = inputs[0]
        weights = _weights(step)
        if weights is None or 0 in x.shape:
            return step
        inner = x.shape[-2:][0] if step.attrs.get("transA") or SWAPPED in step.attrs else x.shape[-1]
        shape = list(weights.shape)
        shape[-1 if _sums_over_last_axis(step) or len(shape) == 1 else -2] = inner
        for from_end in range(3, min(len(shape), len(x.shape)) + 1):  # The stacks must broadcast.
            if min(shape[-from_end], x.shape[-from_end]) > 1:
                shape[-from_end] = x.shape[-from_end]
        return step.with_tensor(1, shape=tuple(shape), dtype=x.dtype)

    def parameters(self, step: Step) -> list[Parameter]:
        """`maps`, the number of outputs for each row, and the sizes of a stack of weights."""
        weights = _weights(step)
        if weights is None or len(weights.shape) < 2:
            return []
        *stack, rows, columns = weights.shape
        maps = Parameter("maps", 0, rows if _sums_over_last_axis(step) else columns, least=1, axis=1)
        return [maps, *[Parameter("stack", i, size, least=1, axis=-1) for i, size in enumerate(stack)]]

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        weights = _weights(step)
        assert weights is not None
        axis = parameter.position
        if parameter.name == "maps":
            axis = -2 if _sums_over_last_axis(step) else -1
        return step.with_tensor(1, shape=_with_size(weights.shape, axis, value))

    def gain(self, step: Step) -> float:
        """The number of products in one output element, times a mean weight and what alpha adds."""
        weights = _weights(step)
        inner = 4 if weights is None else weights.shape[-1 if _sums_over_last_axis(step) else -2 :][0]
        return inner * (2 if step.attrs.get("alpha", 1) == 1 else 4)


def _transposition(name: str, slot: int) -> Feature:
    """Makes the feature of transA or transB. Setting it transposes a constant in that slot too."""

    def read(context: StepContext) -> str:
        if name not in context.attrs:
            return "absent"
        return "1" if context.attrs[name] else "0"

    def write(context: StepContext, value: str) -> list[Plan]:
        step = context.step.edit(**{name: None if value == "absent" else int(value)})
        matrix = step.operand(slot)
        if isinstance(matrix, Tensor) and len(matrix.shape) == 2 and (value == "1") != (read(context) == "1"):
            how = matrix.quantized and matrix.quantized._replace(axis=1 - matrix.quantized.axis)
            step = step.with_tensor(slot, shape=matrix.shape[::-1], data=matrix.array().T, quantized=how)
        return [context.replaced(step)]

    return Feature(name, ("absent", "0", "1"), read, write, rare=("0",))


def _c_shapes(rows: int, columns: int) -> dict[str, Shape]:
    """The shapes that Gemm's C can have, by value of the feature `gemm_c`."""
    return {
        "columns": (columns,),
        "scalar": (),
        "one": (1,),
        "row": (1, columns),
        "column": (rows, 1),
        "full": (rows, columns),
    }


def _read_c(context: StepContext) -> str:
    operand = context.step.operand(2)
    if not operand:
        return "absent"
    shape = context.value(operand).shape
    rows, columns = (1, *context.y.shape)[-2:]
    return next((form for form, own in _c_shapes(rows, columns).items() if own == shape), "full")


def _write_c(context: StepContext, value: str) -> Iterator[Plan]:
    step = context.step
    if value == "absent":
        yield context.replaced(step._replace(inputs=step.inputs[:2]))
        return
    c, plan = step.operand(2), context.plan
    shape = _c_shapes(*(1, *context.y.shape)[-2:])[value]
    if isinstance(c, str) and c in plan.feeds and c not in step.inputs[:2]:  # A constant may run other code.
        yield plan._replace(feeds=plan.feeds | {c: plan.feeds[c]._replace(shape=shape)})
    if not isinstance(c, Tensor):
        c = Tensor((), context.x.dtype.name, "signed-weights", most=_LARGEST_WEIGHT)
    yield context.replaced(step.with_input(2, c._replace(shape=shape)))


def _c_is_zero(context: StepContext) -> bool:
    c = context.step.operand(2)
    return isinstance(c, Tensor) and not c.array().any()


def _write_zero_c(context: StepContext, value: str) -> list[Plan]:
    return [context.replaced(context.step.with_tensor(2, data=np.zeros(1) if value == "yes" else "weights"))]


class Gemm(_Dense):
    """The Gemm op, of a matrix and constant weights, or of two matrices of one shape."""

    evaluate = staticmethod(gemm)
    since = 7  # Older opsets broadcast C by an attribute.
    ranks = (2,)
    inexact_operands = (1, 2)
    operand_names = ("w", "b")
    features = (
        _transposition("transA", 0),
        _transposition("transB", 1),
        real("alpha", "gemm_alpha", {"1": 1.0, "other": 0.5, "gt1": 2.0}, rare=("1",)),
        real("beta", "gemm_beta", {"1": 1.0, "other": 0.5, "gt1": 2.0, "0": 0.0}, rare=("1",)),
        Feature(
            "gemm_c",
            ("absent", *_c_shapes(1, 1)),
            _read_c,
            _write_c,
            words="C",
            phrases={
                "columns": "a C of shape [N]",
                "column": "a C of shape [M, 1]",
                "column full": "a C that differs between rows",
                "row column full": "a C of two axes",
                "columns scalar one row column full": "a bias C",
                "absent": "no C",
                "scalar": "a scalar C",
                "one": "a C of shape [1]",
                "row": "a C of shape [1, N]",
                "full": "a C of shape [M, N]",
            },
        ),
        switch("zero_c", _c_is_zero, _write_zero_c, words="a C of all 0", only_if_used=True),
        *QUANTIZATION_FEATURES,
    )
    misreadings = (
        misread(
            "ignored-gemm-alpha",
            "alpha were always 1",
            _GEMM_RULE,
            {"alpha": None},
            predicate="ignore alpha",
            implies=("gemm_alpha",),
        ),
        misread(
            "ignored-gemm-beta",
            "beta were always 1",
            _GEMM_RULE,
            {"beta": None},
            predicate="ignore beta",
            implies=("gemm_beta",),
        ),
    )
    rule = _GEMM_RULE

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        x = request.x
        trans_a = None if request.keeps_shape else choices.pick((*[None] * 4, 0, 0, 1))
        trans_b = choices.pick((None, 0, 1, 1, 1))
        rows, inner = x.shape[::-1] if trans_a else x.shape
        operands = []
        if len(request.inputs) > 1:
            trans_b, maps = (None if trans_a else 1), rows
        else:
            maps = _draw_maps(choices, request, inner)
            shape = (maps, inner) if trans_b else (inner, maps)
            operands.append(Tensor(shape, x.dtype, "signed-weights", most=_LARGEST_WEIGHT))

        form = choices.pick(_C_FORMS)
        needs_c = request.opset < OPTIONAL_C_SINCE or request.style == "zero bias"
        if form != "absent" or needs_c:
            c_shape = _c_shapes(rows, maps).get(form, (maps,))
            if request.style == "zero bias" or choices.chance(12):
                operands.append(draw_zero_bias(choices, c_shape, x.dtype))
            else:
                operands.append(Tensor(c_shape, x.dtype, "signed-weights", most=5))
        if len(request.inputs) == 1 and reads_dequantized(request):
            count = 2 if form == "columns" else 1  # A quantizer stores only such a C as integers.
            operands[:count] = draw_quantized(choices, request, operands[:count], 0 if trans_b else 1)
        return request.step(self, {}, *operands).edit(
            transA=trans_a, transB=trans_b, alpha=choices.pick(_FACTORS), beta=choices.pick((*_FACTORS, 0.0))
        )

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        a, b = inputs[0].shape, inputs[1].shape
        if step.attrs.get("transA"):
            a = (*a[:-2], *a[-2:][::-1])
        return [Tensor(product_shape(a, b[::-1] if step.attrs.get("transB") else b), inputs[0].dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Also makes C broadcast to the result."""
        step = super().repair(step, inputs)
        c = step.operand(2)
        if not isinstance(c, Tensor):
            return step
        (y,) = self.infer(step, [inputs[0], _weights(step) or inputs[1]], Semantics(0, {}))
        sizes = zip(c.shape[::-1], y.shape[::-1], strict=False)
        shape = tuple([1 if own == 1 else size for own, size in sizes][::-1])
        quantized = c.quantized if c.quantized and c.quantized.axis < len(shape) else None
        return step.with_tensor(2, shape=shape, dtype=y.dtype, quantized=quantized)


def _read_weight_rank(context: StepContext) -> str:
    rank = context.value(context.step.inputs[1]).ndim
    return "gt2" if rank > 2 else str(rank)


def _write_weight_rank(context: StepContext, value: str) -> Iterator[Plan]:
    weights = _weights(context.step)
    if weights is None:
        return
    matrix = (2, *weights.shape)[-2:]
    shape = {"1": matrix[:1], "2": matrix, "gt2": (2, *matrix)}[value]
    how = weights.quantized and weights.quantized._replace(axis=len(shape) - 1)
    yield context.replaced(context.step.with_tensor(1, shape=shape, quantized=how))


class MatMul(_Dense):
    """The MatMul op, with a constant on either side, or of two stacks of square matrices."""

    evaluate = staticmethod(matmul)
    ranks = (1, 2, 2, 3, 3, 4)
    swappable = True
    inexact_operands = (1,)
    operand_names = ("w",)
    features = (
        Feature(
            "weight_rank",
            ("2", "1", "gt2"),
            _read_weight_rank,
            _write_weight_rank,
            words="the other operand's rank",
            phrases={"1": "a 1-D weight", "gt2": "a batched weight", "2": "a 2-D weight"},
            tags=Tag.ABOUT_RANKS,
        ),
        SWAPPED_OPERANDS,
        *QUANTIZATION_FEATURES[:-1],
        condition(
            "matmul_vector", "a 1-D MatMul input", lambda context: context.x.ndim == 1, tags=Tag.ABOUT_RANKS
        ),
    )
    misreadings = ()
    rule = "MatMul multiplies the matrices in its operands' last two axes, and broadcasts the other axes."
    shape_rule = rule

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        x = request.x
        if len(request.inputs) > 1 and len(x.shape) > 1 and x.shape[-1] == x.shape[-2]:
            return request.step(self, {})
        request = request._replace(inputs=request.inputs[:1])  # No other two values of one shape fit.
        swapped = choices.chance(12)
        inner = x.shape[-2:][0] if swapped else x.shape[-1]
        rank = 2 if request.keeps_shape else choices.pick(_WEIGHT_RANKS)
        if rank == len(x.shape) == 1:  # Two vectors would give a scalar, which few ops take.
            rank = 2
        maps = _draw_maps(choices, request, inner)
        shape: Shape = (maps, inner) if swapped else (inner, maps)
        for from_end in range(3, rank + 1):
            own = x.shape[-from_end] if from_end <= len(x.shape) else 1
            shape = (choices.pick((1, own, own if own > 1 else 2)), *shape)
        weights = Tensor(shape if rank > 1 else (inner,), x.dtype, "signed-weights", most=_LARGEST_WEIGHT)
        if reads_dequantized(request):
            (weights,) = draw_quantized(choices, request, [weights], rank - 1)
        return request.step(self, {SWAPPED: True} if swapped else {}, weights)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        a, b = inputs[::-1] if SWAPPED in step.attrs else inputs
        return [Tensor(product_shape(a.shape, b.shape), inputs[0].dtype)]


OPS = (Gemm("Gemm"), MatMul("MatMul"))
