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
from padfuzz.ops.core.base import Op
from padfuzz.ops.core.features import Parameter
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import EPSILON, Unknown, Value, affordable, require, unjudged
from padfuzz.ops.elementwise import with_doubt

_PIECE = 1 << 22  # Elements of a matrix that are held in float64 at once.
_FAST_EXP = 1e-4  # Relative. Runtimes compute exp by a short polynomial.
_FLUSHED = 1e-7  # A probability below this may come out as 0.
_MOST_DOUBT = 0.25  # Logits that are less sure than this leave their probabilities open.
_ANY_RANK_SINCE = 29
_ZERO_BETA_SINCE = 29  # "When beta is zero, C does not contribute to the result."
ONE_AXIS_SINCE, _IS_TEST_UNTIL, _BOOL_MASK_SINCE, _TRAINING_MODE_SINCE = 13, 6, 10, 12


def _floats(node: Node, *operands: Value) -> np.dtype:
    dtype = operands[0].array.dtype
    if dtype.kind != "f":
        raise Unknown(f"{node.op} of integers")
    require(all(x.array.dtype == dtype for x in operands), "the operands must have one type")
    return dtype


def _times(a: np.ndarray, b: np.ndarray, *, sizes: bool = False) -> np.ndarray:
    """In float64, and with `sizes` of the absolute values."""
    cast = np.abs if sizes else np.asarray
    left = cast(a, dtype=np.float64)
    if b.ndim < 2 or b.size <= _PIECE:
        return np.asarray(left @ cast(b, dtype=np.float64))
    pieces = np.array_split(b, min(b.shape[-1], b.size // _PIECE + 1), -1)
    return np.concatenate([left @ cast(piece, dtype=np.float64) for piece in pieces], -1)


def _affine(
    sem: Semantics, a: Value, b: Value, c: Value | None = None, alpha: float = 1, beta: float = 1
) -> list[Value]:
    """alpha * a @ b + beta * c"""
    left, right = a.array.shape, b.array.shape
    affordable((*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:]))
    exact, magnitude = alpha * _times(a.array, b.array), abs(alpha) * _times(a.array, b.array, sizes=True)
    doubts = [] if a.tolerance is None else [abs(alpha) * _times(a.tolerance, b.array, sizes=True)]
    if b.tolerance is not None:
        largest = a.array if a.tolerance is None else np.abs(a.array) + a.tolerance
        doubts.append(abs(alpha) * _times(largest, b.tolerance, sizes=True))
    is_finite = np.isfinite(magnitude).all()
    if c is not None and beta:
        added = beta * np.broadcast_to(c.array, exact.shape).astype(np.float64)
        exact, magnitude = exact + added, magnitude + np.abs(added)
        doubts += [] if c.tolerance is None else [abs(beta) * c.tolerance]
    y = sem.rounded(np.asarray(exact), np.asarray(magnitude), left[-1] + 2, a.array.dtype)
    if not is_finite:
        sem.notes.add("zero-times-inf")
        return [Value(y.array, unjudged(None, True, y.array.shape))]
    return with_doubt(y, sum(doubts[1:], doubts[0]) if doubts else None)


def matmul(sem: Semantics, node: Node, a: Value, b: Value) -> list[Value]:
    _floats(node, a, b)
    return _affine(sem, a, b)


def gemm(sem: Semantics, node: Node, a: Value, b: Value, c: Value | None = None) -> list[Value]:
    _floats(node, a, b, *([] if c is None else [c]))
    fits = a.array.ndim == 2 or (a.array.ndim and sem.opset >= _ANY_RANK_SINCE)
    require(fits and b.array.ndim == 2, "Gemm's B is a matrix, and before opset 29 so is A")
    a, b = (
        x.moved(lambda m: m.swapaxes(-1, -2)) if node.attrs.get(flag) and x.array.ndim > 1 else x
        for x, flag in ((a, "transA"), (b, "transB"))
    )
    beta = node.attrs.get("beta", 1)
    (y,) = _affine(sem, a, b, c, node.attrs.get("alpha", 1), beta)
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
    dtype = _floats(node, *terms)
    if len(terms) == 1:
        return [terms[0]]
    affordable(np.broadcast_shapes(*(x.array.shape for x in terms)))
    exact = np.asarray(sum(x.array.astype(np.float64) for x in terms))
    magnitude = np.asarray(sum(np.abs(x.array, dtype=np.float64) for x in terms))
    doubts = [x.tolerance for x in terms if x.tolerance is not None]
    y = sem.rounded(exact, magnitude, len(terms), dtype)
    return with_doubt(y, sum(doubts[1:], doubts[0]) if doubts else None)


def softmax(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Before opset 13 it spans every axis from `axis` on."""
    dtype, rank, one_axis = _floats(node, x), x.array.ndim, sem.opset >= ONE_AXIS_SINCE
    axis = node.attrs.get("axis", -1 if one_axis else 1)
    if not one_axis and axis == rank:
        raise Unknown("Softmax over no axis")
    require(-rank <= axis < rank, "axis must be in range")
    axes = (axis,) if one_axis else tuple(range(axis % rank, rank))
    data = x.array.astype(np.float64)
    powers = np.exp(data - data.max(axes, keepdims=True, initial=-np.inf))
    exact = powers / powers.sum(axes, keepdims=True)
    slack = np.zeros(data.shape) if x.tolerance is None else x.tolerance
    doubt = slack.max(axes, keepdims=True, initial=0)
    count = math.prod(data.shape[i] for i in axes)
    tolerance = exact * (_FAST_EXP + (count + 16) * EPSILON[dtype] + np.expm1(2 * doubt)) + _FLUSHED
    unsure = np.isnan(exact) | ~(doubt <= _MOST_DOUBT)
    return [Value(exact.astype(dtype), unjudged(tolerance, unsure, exact.shape))]


def dropout(
    sem: Semantics, node: Node, x: Value, ratio: Value | None = None, training: Value | None = None
) -> list[Value]:
    """In inference it copies. Only the texts that have `training_mode` say what its mask then holds."""
    trains = (
        not node.attrs.get("is_test") if sem.opset <= _IS_TEST_UNTIL else training and training.array.any()
    )
    if trains:
        raise Unknown("Dropout in training")
    shape = x.array.shape
    mask = np.ones(shape, bool if sem.opset >= _BOOL_MASK_SINCE else x.array.dtype)
    return [x, Value(mask, None if sem.opset >= _TRAINING_MODE_SINCE else unjudged(None, True, shape))]


class _Dense(Op):
    """Its constant weights follow its input, so that a real layer can be reduced."""

    def _resized(self, step: Step, inner: int | None = None, outer: int | None = None) -> Step:
        weights, bias, order = step.operand(1), step.operand(2), -1 if step.attrs.get("transB") else 1
        if not isinstance(weights, Tensor) or len(weights.shape) != 2:
            return step
        rows, columns = weights.shape[::order]
        if outer and isinstance(bias, Tensor) and bias.shape[-1:] == (columns,):
            step = step.with_tensor(2, shape=(*bias.shape[:-1], outer))
        return step.with_tensor(1, shape=(inner or rows, outer or columns)[::order])

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return self._resized(step, inner=inputs[0].shape[0 if step.attrs.get("transA") else -1])

    def parameters(self, step: Step) -> list[Parameter]:
        if not isinstance(weights := step.operand(1), Tensor) or len(weights.shape) != 2:
            return []
        return [Parameter("maps", 0, weights.shape[0 if step.attrs.get("transB") else 1], 1, 1)]

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        return self._resized(step, outer=value)


OPS = (
    _Dense("Gemm", gemm, inexact_operands=(1, 2), operand_names=("w", "b")),
    _Dense("MatMul", matmul, inexact_operands=(1,), operand_names=("w",)),
    Op("Sum", sum_of, inexact_operands=range(1 << 31)),
    Op("Softmax", softmax),
    Op("Dropout", dropout, in_place=True, selects=True, operand_roles={"scale": (1,)}),
)
