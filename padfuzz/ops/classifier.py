"""Gemm, MatMul, Sum, Softmax and Dropout: the rest of a usual CNN. They are judged, and never drawn.

https://onnx.ai/onnx/operators/onnx__Gemm.html, and the pages beside it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Step, Tensor
from padfuzz.ops.core.base import ALL_OPERANDS, Op
from padfuzz.ops.core.features import Parameter
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import EPSILON, Unknown, Value, affordable, require, summed, unjudged, widened

_PIECE = 1 << 22  # The most elements of a matrix to hold in float64 at once.
_FAST_EXP = 1e-4  # The relative error of exp, which runtimes compute by a short polynomial.
_FLUSHED = 1e-7  # A probability below this may come out as 0.
_MOST_LOGIT_ERROR = 0.25  # Logits with a larger tolerance leave their probabilities unjudged.
_ANY_RANK_SINCE = 29  # From here on, Gemm's A need not be a matrix.
_ZERO_BETA_SINCE = 29  # "When beta is zero, C does not contribute to the result."
ONE_AXIS_SINCE = 13  # Before, Softmax spans every axis from `axis` on.
_IS_TEST_UNTIL = 6  # Up to here, Dropout trains unless `is_test` is set.
_BOOL_MASK_SINCE = 10
_TRAINING_MODE_SINCE = 12


def _float_type(node: Node, *operands: Value) -> np.dtype:
    """The one float type of a node's operands. Raises if they are integers or have several types."""
    dtype = operands[0].array.dtype
    if dtype.kind != "f":
        raise Unknown(f"{node.op} of integers")
    require(all(x.array.dtype == dtype for x in operands), "the operands must have one type")
    return dtype


def _float64_product(a: np.ndarray, b: np.ndarray, *, absolute: bool = False) -> np.ndarray:
    """The matrix product in float64, of the absolute values if `absolute`.

    A large `b` is converted in pieces.
    """
    cast = np.abs if absolute else np.asarray
    left = cast(a, dtype=np.float64)
    if b.ndim < 2 or b.size <= _PIECE:
        return np.asarray(left @ cast(b, dtype=np.float64))
    pieces = np.array_split(b, min(b.shape[-1], b.size // _PIECE + 1), -1)
    return np.concatenate([left @ cast(piece, dtype=np.float64) for piece in pieces], -1)


def _affine(
    sem: Semantics, a: Value, b: Value, c: Value | None = None, alpha: float = 1, beta: float = 1
) -> Value:
    """Computes alpha * a @ b + beta * c."""
    left, right = a.array.shape, b.array.shape
    columns = right[-1:] if len(right) > 1 else ()
    affordable((*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *columns))
    exact = alpha * _float64_product(a.array, b.array)
    magnitude = abs(alpha) * _float64_product(a.array, b.array, absolute=True)
    is_finite = np.isfinite(magnitude).all()
    inherited = []
    if a.tolerance is not None:
        inherited.append(abs(alpha) * _float64_product(a.tolerance, b.array, absolute=True))
    if b.tolerance is not None:
        largest = a.array if a.tolerance is None else np.abs(a.array) + a.tolerance
        inherited.append(abs(alpha) * _float64_product(largest, b.tolerance, absolute=True))
    if c is not None and beta != 0:
        added = beta * np.broadcast_to(c.array, exact.shape).astype(np.float64)
        exact = exact + added
        magnitude = magnitude + np.abs(added)
        if c.tolerance is not None:
            inherited.append(abs(beta) * c.tolerance)
    y = sem.rounded(np.asarray(exact), np.asarray(magnitude), left[-1] + 2, a.array.dtype)
    if not is_finite:
        sem.notes.add("zero-times-inf")
        return Value(y.array, unjudged(None, True, y.array.shape))
    return widened(y, summed(inherited))


def _transposed(x: Value) -> Value:
    """Swaps the last two axes. A vector stays as it is."""
    if x.array.ndim < 2:
        return x
    return x.moved(lambda array: array.swapaxes(-1, -2))


def matmul(sem: Semantics, node: Node, a: Value, b: Value) -> list[Value]:
    """Evaluates MatMul."""
    _float_type(node, a, b)
    return [_affine(sem, a, b)]


def gemm(sem: Semantics, node: Node, a: Value, b: Value, c: Value | None = None) -> list[Value]:
    """Evaluates Gemm."""
    _float_type(node, *[x for x in (a, b, c) if x is not None])
    fits = a.array.ndim == 2 or (a.array.ndim > 0 and sem.opset >= _ANY_RANK_SINCE)
    require(fits and b.array.ndim == 2, "Gemm's B is a matrix, and before opset 29 so is A")
    if node.attrs.get("transA"):
        a = _transposed(a)
    if node.attrs.get("transB"):
        b = _transposed(b)
    beta = node.attrs.get("beta", 1)
    y = _affine(sem, a, b, c, node.attrs.get("alpha", 1), beta)
    if c is None or beta != 0 or sem.strict or sem.opset >= _ZERO_BETA_SINCE:
        return [y]
    # The older texts leave it to the runtime whether 0 * C is worked out, which is NaN where C is not finite.
    spoilt = ~np.isfinite(c.array)
    if c.tolerance is not None:
        spoilt |= np.isinf(c.tolerance)
    if not spoilt.any():
        return [y]
    sem.notes.add("zero-times-inf")
    return [Value(y.array, unjudged(y.tolerance, spoilt, y.array.shape))]


def sum_of(sem: Semantics, node: Node, *terms: Value) -> list[Value]:
    """Evaluates Sum."""
    dtype = _float_type(node, *terms)
    if len(terms) == 1:
        return [terms[0]]
    affordable(np.broadcast_shapes(*(x.array.shape for x in terms)))
    exact = np.asarray(sum(x.array.astype(np.float64) for x in terms))
    magnitude = np.asarray(sum(np.abs(x.array, dtype=np.float64) for x in terms))
    error_bounds = [x.tolerance for x in terms if x.tolerance is not None]
    y = sem.rounded(exact, magnitude, len(terms), dtype)
    return [widened(y, summed(error_bounds))]


def softmax(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Softmax. Before opset 13 it spans every axis from `axis` on."""
    dtype = _float_type(node, x)
    rank = x.array.ndim
    one_axis = sem.opset >= ONE_AXIS_SINCE
    axis = node.attrs.get("axis", -1 if one_axis else 1)
    if not one_axis and axis == rank:
        raise Unknown("Softmax over no axis")
    require(-rank <= axis < rank, "axis must be in range")
    axes = (axis,) if one_axis else tuple(range(axis % rank, rank))
    data = x.array.astype(np.float64)
    powers = np.exp(data - data.max(axes, keepdims=True, initial=-np.inf))
    exact = powers / powers.sum(axes, keepdims=True)
    inherited = np.zeros(data.shape) if x.tolerance is None else x.tolerance
    error_bound = inherited.max(axes, keepdims=True, initial=0)
    count = math.prod(data.shape[i] for i in axes)
    # An error of e in each logit changes a probability by a factor of at most exp(2 * e).
    tolerance = exact * (_FAST_EXP + (count + 16) * EPSILON[dtype] + np.expm1(2 * error_bound)) + _FLUSHED
    unsure = np.isnan(exact) | ~(error_bound <= _MOST_LOGIT_ERROR)
    return [Value(exact.astype(dtype), unjudged(tolerance, unsure, exact.shape))]


def dropout(
    sem: Semantics, node: Node, x: Value, ratio: Value | None = None, training: Value | None = None
) -> list[Value]:
    """Evaluates Dropout in inference mode, where it copies its input."""
    if sem.opset <= _IS_TEST_UNTIL:
        trains = not node.attrs.get("is_test")
    else:
        trains = training is not None and bool(training.array.any())
    if trains:
        raise Unknown("Dropout in training")
    shape = x.array.shape
    mask = np.ones(shape, bool if sem.opset >= _BOOL_MASK_SINCE else x.array.dtype)
    if sem.opset < _TRAINING_MODE_SINCE:  # The older texts do not say what the mask then holds.
        return [x, Value(mask, unjudged(None, True, shape))]
    return [x, Value(mask)]


def _weights_shape(step: Step) -> tuple[int, int] | None:
    """The (inputs, outputs) of a dense layer's weights, or None unless they are a constant matrix."""
    weights = step.operand(1)
    if not isinstance(weights, Tensor) or len(weights.shape) != 2:
        return None
    rows, columns = weights.shape
    return (columns, rows) if step.attrs.get("transB") else (rows, columns)


def _with_weights_shape(step: Step, inputs: int, outputs: int) -> Step:
    return step.with_tensor(1, shape=(outputs, inputs) if step.attrs.get("transB") else (inputs, outputs))


class _Dense(Op):
    """Gemm or MatMul. Constant weights are resized with the input, so that a real layer can be reduced."""

    traits = Trait.MIXES

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        inner = inputs[0].shape[0 if step.attrs.get("transA") else -1]
        shape = _weights_shape(step)
        if shape is None or inner == 0:
            return step
        return _with_weights_shape(step, inner, shape[1])

    def parameters(self, step: Step) -> list[Parameter]:
        shape = _weights_shape(step)
        if shape is None:
            return []
        return [Parameter("maps", 0, shape[1], least=1, axis=1)]

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        shape = _weights_shape(step)
        if shape is None:
            return step
        inner, outer = shape
        bias = step.operand(2)
        if isinstance(bias, Tensor) and bias.shape[-1:] == (outer,):
            step = step.with_tensor(2, shape=(*bias.shape[:-1], value))
        return _with_weights_shape(step, inner, value)


OPS = (
    _Dense("Gemm", gemm, inexact_operands=(1, 2), operand_names=("w", "b")),
    _Dense("MatMul", matmul, inexact_operands=(1,), operand_names=("w",)),
    Op("Sum", sum_of, traits=Trait.KEEPS_SIGN, inexact_operands=ALL_OPERANDS),
    Op("Softmax", softmax, traits=Trait.APPROXIMATED | Trait.MIXES, value_range=(0, 1)),
    Op(
        "Dropout",
        dropout,
        traits=Trait.EXACT | Trait.KEEPS_RANGE | Trait.RANDOM_IN_TRAINING | Trait.SELECTS,
        in_place=True,
        operand_roles={"scale": (1,)},
    ),
)
