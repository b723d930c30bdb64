"""The element-wise neighbours of padding: casts, activations, normalization and quantization."""

from __future__ import annotations

import numpy as np
from onnx import helper

from padfuzz.interpreter.semantics import Semantics
from padfuzz.interpreter.values import EPSILON, LARGEST, TINIEST, Unknown, Value, require, unjudged
from padfuzz.model.case import Node


def _plain(code: int) -> np.dtype:
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if dtype.kind not in "biuf" or dtype.isbuiltin != 1:
        raise Unknown(f"the type {dtype}")
    return dtype


def _plus(y: Value, doubt: np.ndarray | None) -> list[Value]:
    if doubt is None:
        return [y]
    tolerance = np.nan_to_num(doubt, nan=np.inf, posinf=np.inf) + (0 if y.tolerance is None else y.tolerance)
    return [Value(y.array, np.broadcast_to(tolerance, y.array.shape))]


def cast(sem: Semantics, node: Node, x: Value, like: Value | None = None) -> list[Value]:
    if like is None and sem.opset < 6:
        raise Unknown("Cast before opset 6")
    to, source = _plain(node.attrs["to"]) if like is None else like.array.dtype, x.array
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
    return _plus(y, sum(doubts[1:], doubts[0]) if doubts else None)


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
    return _plus(sem.rounded(exact, np.abs(exact), 1, a.array.dtype), doubt)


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
        (y,) = _plus(y, np.where(np.isfinite(centred), centred * np.abs(drift), 0))
    # Scaling and dividing come in either order, and the first may overflow where the result would not.
    peak = centred * np.maximum(1, np.maximum(np.abs(gamma), np.nan_to_num(np.abs(factor / gamma))))
    if (overflow := np.isfinite(centred) & (peak >= LARGEST[dtype] / 2)).any():
        sem.notes.add("float-sum")
        y = Value(y.array, unjudged(y.tolerance, overflow, y.array.shape))
    return _plus(y, None if x.tolerance is None else x.tolerance * np.abs(factor))


def _along(node: Node, x: Value, parameter: Value | None) -> np.ndarray:
    """A scale or zero point, shaped to broadcast over `x`."""
    if node.attrs.get("block_size") or node.attrs.get("precision"):
        raise Unknown("quantization by blocks, or at a given precision")
    values = np.zeros(1) if parameter is None else parameter.array.astype(np.float64)
    if values.size == 1:
        return values.reshape(())
    return values.reshape(-1, *[1] * (x.array.ndim - 1 - node.attrs.get("axis", 1) % x.array.ndim))


def quantize(sem: Semantics, node: Node, x: Value, scale: Value, zero: Value | None = None) -> list[Value]:
    dtype = _plain(node.attrs.get("output_dtype") or 2) if zero is None else zero.array.dtype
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
    dtype = _plain(node.attrs["output_dtype"]) if node.attrs.get("output_dtype") else scale.array.dtype
    return _plus(
        sem.rounded(exact, np.abs(exact), 0, dtype),
        None if x.tolerance is None else x.tolerance * np.abs(step),
    )
