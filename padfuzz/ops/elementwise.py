"""The element-wise neighbours of padding: casts, activations, arithmetic and normalization."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from padfuzz.model.case import Node
from padfuzz.model.plan import FLOATS, Step, Tensor
from padfuzz.ops.across import exported
from padfuzz.ops.core.base import Choices, Family, Op, Place
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import EPSILON, LARGEST, TINIEST, Unknown, Value, require, unjudged


def plain_type(code: int) -> np.dtype:
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if dtype.kind not in "biuf" or dtype.isbuiltin != 1:
        raise Unknown(f"the type {dtype}")
    return dtype


def with_doubt(y: Value, doubt: np.ndarray | None) -> list[Value]:
    if doubt is None:
        return [y]
    tolerance = np.nan_to_num(doubt, nan=np.inf, posinf=np.inf) + (0 if y.tolerance is None else y.tolerance)
    return [Value(y.array, np.broadcast_to(tolerance, y.array.shape))]


def cast(sem: Semantics, node: Node, x: Value, like: Value | None = None) -> list[Value]:
    if like is None and sem.opset < 6:
        raise Unknown("Cast before opset 6")
    to, source = plain_type(node.attrs["to"]) if like is None else like.array.dtype, x.array
    y, tolerance = source.astype(to), x.tolerance
    if to.kind in "iu" and source.dtype.kind == "f":
        inexact = (y.astype(np.float64) != source) | (False if tolerance is None else tolerance > 0)
        if inexact.any():
            sem.notes.add("cast-range")
            return [Value(y, unjudged(None, inexact, y.shape))]
    elif to.kind == "f":
        # The spec names no rounding mode, so either neighbour of a value that does not fit is right.
        inexact = np.isfinite(y) & ((y != source) | (False if tolerance is None else tolerance > 0))
        if inexact.any():
            step = np.abs(y, dtype=np.float64) * EPSILON[to] + TINIEST[to]
            tolerance = np.where(inexact, step, 0) + (0 if tolerance is None else tolerance)
    elif tolerance is not None:
        tolerance = unjudged(None, tolerance > 0, y.shape)
    return [Value(y, tolerance)]


def relu(sem: Semantics, node: Node, x: Value) -> list[Value]:
    y = np.maximum(x.array, x.array.dtype.type(0))
    nan = y != y
    return [Value(y, unjudged(x.tolerance, nan, y.shape) if nan.any() else x.tolerance)]


def arithmetic(sem: Semantics, node: Node, a: Value, b: Value) -> list[Value]:
    """Add, Sub and Mul."""
    if sem.opset < 7 and a.array.shape != b.array.shape:
        raise Unknown("broadcasting before opset 7")
    dtype, operation = a.array.dtype, {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}[node.op]
    require(dtype == b.array.dtype, "both operands must have one type")
    left, right = a.array.astype(np.float64), b.array.astype(np.float64)
    weights = (np.abs(right), np.abs(left)) if node.op == "Mul" else (1, 1)
    doubts = [
        v.tolerance * weight for v, weight in zip((a, b), weights, strict=True) if v.tolerance is not None
    ]
    if dtype.kind == "f":
        exact = np.asarray(operation(left, right))
        y = sem.rounded(exact, np.abs(exact) if node.op == "Mul" else np.abs(left) + np.abs(right), 1, dtype)
    else:
        y = Value(np.asarray(operation(a.array, b.array)))
    return with_doubt(y, sum(doubts[1:], doubts[0]) if doubts else None)


def _relative_doubt(value: Value) -> np.ndarray | float:
    """Twice the first-order bound, which holds while the doubt is small. Beyond that nothing is judged."""
    if value.tolerance is None:
        return 0.0
    ratio = np.nan_to_num(value.tolerance / np.abs(value.array), posinf=np.inf)
    return np.where(ratio < 0.25, 2 * ratio, np.inf)


def root_or_quotient(sem: Semantics, node: Node, a: Value, b: Value | None = None) -> list[Value]:
    """Sqrt and Div, which optimizers emit when they fold a BatchNormalization."""
    if (
        b is not None
        and a.array.dtype.kind in "iu"
        and a.tolerance is None
        and b.tolerance is None
        and b.array.all()
    ):
        quotient = (np.abs(a.array) // np.abs(b.array)) * np.sign(a.array) * np.sign(b.array)
        return [Value(np.asarray(quotient, a.array.dtype))]  # Integers round towards zero.
    if a.array.dtype.kind != "f" or (b is not None and sem.opset < 7 and a.array.shape != b.array.shape):
        raise Unknown(f"{node.op} of these operands")
    left = a.array.astype(np.float64)
    exact = np.asarray(np.sqrt(left) if b is None else left / b.array)
    doubt = np.abs(exact) * (_relative_doubt(a) + (0 if b is None else _relative_doubt(b)))
    return with_doubt(sem.rounded(exact, np.abs(exact), 1, a.array.dtype), doubt)


def batch_normalization(sem: Semantics, node: Node, x: Value, *statistics: Value) -> list[Value]:
    if node.attrs.get("training_mode") or any(node.outputs[1:]) or not node.attrs.get("spatial", 1):
        raise Unknown("BatchNormalization in training")
    channels = x.array.shape[1:2] or (1,)
    require(all(v.array.shape == channels for v in statistics), "statistics are per channel")
    gamma, beta, mean, variance = (
        v.array.astype(np.float64).reshape(-1, *[1] * (x.array.ndim - 2)) for v in statistics
    )
    epsilon = node.attrs.get("epsilon", 1e-5)
    factor = gamma / np.sqrt(variance + epsilon)
    centred, dtype = np.abs(x.array) + np.abs(mean), x.array.dtype
    y = sem.rounded((x.array - mean) * factor + beta, centred * np.abs(factor) + np.abs(beta), 6, dtype)
    if dtype == np.float64:
        # epsilon is a float32 attribute, so its default may be 1e-5 in either precision.
        drift = np.abs(factor) * epsilon * 2.0**-24 / (variance + epsilon)
        (y,) = with_doubt(y, np.where(np.isfinite(centred), centred * np.abs(drift), 0))
    # Scaling and dividing come in either order, and the first may overflow where the result would not.
    peak = centred * np.maximum(1, np.maximum(np.abs(gamma), np.nan_to_num(np.abs(factor / gamma))))
    if (overflow := np.isfinite(centred) & (peak >= LARGEST[dtype] / 2)).any():
        sem.notes.add("float-sum")
        y = Value(y.array, unjudged(y.tolerance, overflow, y.array.shape))
    return with_doubt(y, None if x.tolerance is None else x.tolerance * np.abs(factor))


class Elementwise(Family):
    """As it stands, an op with one operand and no attribute."""

    in_place = True
    features: Sequence[Any] = ()
    misreadings: Sequence[Any] = ()
    repair: Any = Op.repair
    parameters, cells_read = Op.parameters, Op.cells_read

    def draw(self, c: Choices, place: Place) -> Step:
        return place.step(self, {})

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [inputs[0]]


class Cast(Elementwise):
    evaluate = staticmethod(cast)
    since, integers_since, converts_to = 6, 6, FLOATS
    rule = "Cast gives the nearest value of the new type."

    def draw(self, c: Choices, place: Place) -> Step:
        to = c.pick([dtype for dtype in place.wanted if dtype in FLOATS])
        return place.step(self, {"to": helper.np_dtype_to_tensor_dtype(np.dtype(to))})

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [inputs[0]._replace(dtype=plain_type(step.attrs["to"]).name)]


class BatchNormalization(Elementwise):
    evaluate = staticmethod(batch_normalization)
    exported: Any = staticmethod(exported.batch_normalization)
    since, lead_axes = 9, 2
    operand_names, operand_roles = ("gamma", "beta", "mean", "variance"), {"scale": (4,)}
    rule = "BatchNormalization gives (x - mean) / sqrt(variance + epsilon) * gamma + beta, for each channel."

    def draw(self, c: Choices, place: Place) -> Step:
        patterns = ("signed-weights", "mixed", "positive", "weights")
        return place.step(self, {}, *[Tensor(place.x.shape[1:2], place.x.dtype, name) for name in patterns])

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        for slot in range(1, len(inputs)):
            step = step.with_tensor(slot, shape=inputs[0].shape[1:2] or (1,), dtype=inputs[0].dtype)
        return step


class Arithmetic(Elementwise):
    evaluate = staticmethod(arithmetic)
    since, inexact_operands = 7, (1,)
    rule = "Operands are aligned at their last axis, and a size of 1 is repeated."

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [Tensor(np.broadcast_shapes(inputs[0].shape, inputs[1].shape), inputs[0].dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """A constant gets the other operand's type, and its sizes wherever the constant's is not 1."""
        for slot, other in ((1, inputs[0]), (0, inputs[1])):
            if isinstance(constant := step.inputs[slot], Tensor):
                sizes = zip(constant.shape[::-1], (*other.shape[::-1], *constant.shape), strict=False)
                shape = tuple([n if own > 1 else own for own, n in sizes][::-1])
                return step.with_tensor(slot, shape=shape, dtype=other.dtype)
        return step


OPS = (
    Cast("Cast"),
    Op("CastLike", cast, in_place=True, inexact_operands=(1,)),
    Elementwise(
        "Relu", evaluate=relu, exported=exported.relu, since=6, rule="Relu gives the larger of x and 0."
    ),
    BatchNormalization("BatchNormalization"),
    *map(Arithmetic, ("Add", "Sub", "Mul")),
    Op("Div", root_or_quotient, inexact_operands=(1,)),
    Op("Sqrt", root_or_quotient),
)
