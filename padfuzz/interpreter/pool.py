"""MaxPool, AveragePool, LpPool and their global forms."""

from __future__ import annotations

import math

import numpy as np

from padfuzz.interpreter.semantics import Axis, Semantics
from padfuzz.interpreter.values import EPSILON, LARGEST, TINIEST, Undefined, Value, require, unjudged
from padfuzz.interpreter.windows import extra_windows, gather, inside_counts, tap_offsets
from padfuzz.model.case import Node


def pool(sem: Semantics, node: Node, x: Value) -> list[Value]:
    shape = x.array.shape
    require(len(shape) >= 3, "a pool's input has a batch, a channel and a spatial axis")
    if shape[1] == 0:
        raise Undefined("zero-size")
    if node.op.startswith("Global"):
        node = node._replace(
            op=node.op.removeprefix("Global"), attrs=node.attrs | {"kernel_shape": shape[2:]}
        )
    axes = sem.axes(node, shape[2:], node.attrs.get("kernel_shape", ()))
    offsets = tap_offsets(axes)
    compute = _maximum if node.op == "MaxPool" else _mean if node.op == "AveragePool" else _norm
    results, empty = compute(sem, node, x, axes, offsets)
    extra = extra_windows(axes)
    if empty is not None and (empty if extra is None else empty & ~extra).any():
        sem.notes.add("empty-window")
        extra = empty if extra is None else empty | extra
    out = shape[:2] + tuple([axis.windows for axis in axes])
    values = []
    for y, tolerance, ties in results:
        if extra is not None:
            tolerance = unjudged(tolerance, extra, y.shape)
        if ties is not None:
            ties = ties.reshape(*out, len(offsets))
        values.append(Value(y.reshape(out), None if tolerance is None else tolerance.reshape(out), ties))
    return values


_Results = tuple[list[Value], np.ndarray | None]


def _maximum(sem: Semantics, node: Node, x: Value, axes: list[Axis], offsets: np.ndarray) -> _Results:
    dtype, plane = x.array.dtype, math.prod(x.array.shape[2:])
    taps = gather(x.array, offsets, sem.max_padding(dtype), dtype)
    y = taps.max(2)
    tolerance = None if x.tolerance is None else gather(x.tolerance, offsets, 0).max(2)
    if dtype.kind == "f" and (nan := np.isnan(y)).any():
        sem.notes.add("nan-max")
        tolerance = unjudged(tolerance, nan, y.shape)
    results, empty = [Value(y, tolerance)], offsets.min(0) == plane
    if len(node.outputs) > 1 and node.outputs[1]:
        winners = (taps == y[:, :, None]) & (offsets < plane)
        index = _addresses(sem, node, x.array.shape, offsets)
        first = np.take_along_axis(index, winners.argmax(2)[:, :, None], 2)
        tied, ties, doubt = winners.sum(2) > 1, None, None
        if tolerance is not None or empty.any():
            doubt = np.where(
                empty | (False if tolerance is None else tolerance > 0), np.inf, np.zeros(y.shape)
            )
        if tied.any():
            sem.notes.add("index-tie")
            ties = np.where(winners, index, first).swapaxes(2, 3)
        results.append(Value(first[:, :, 0], doubt, ties))
    return results, empty


def _addresses(sem: Semantics, node: Node, shape: tuple[int, ...], offsets: np.ndarray) -> np.ndarray:
    """The index that MaxPool reports for each tap."""
    batch, channels, *sizes = shape
    cells = np.arange(math.prod(shape), dtype=np.int64)
    if not node.attrs.get("storage_order"):
        cells = cells.reshape(shape)
    elif batch * channels > 1 and sem.choose("column-major", "per plane", "whole tensor") != "per plane":
        cells = cells.reshape(shape, order="F")
    else:
        cells = cells.reshape(batch, channels, *sizes[::-1]).transpose(0, 1, *range(len(shape) - 1, 1, -1))
    return gather(cells, offsets, -1, np.int64)


def _mean(sem: Semantics, node: Node, x: Value, axes: list[Axis], offsets: np.ndarray) -> _Results:
    require(x.array.dtype.kind == "f", "AveragePool takes floats")
    taps = gather(x.array, offsets, 0)
    real = (offsets < math.prod(x.array.shape[2:])).sum(0)
    extra, inside = extra_windows(axes), inside_counts(axes)
    if extra is not None:
        inside = np.where(extra, len(offsets), inside)
    divisor = np.maximum(sem.divisor(node, real, inside, len(offsets)), 1)
    y, tolerance, _ = sem.rounded(taps.sum(2) / divisor, np.abs(taps).sum(2), len(offsets), x.array.dtype)
    assert tolerance is not None
    if not np.isfinite(y).all():
        # Finite terms that overflow to one infinity turn the other infinity into a NaN.
        finite = np.where(np.isfinite(taps), taps, 0)
        opposed = np.where(y[:, :, None] > 0, -finite, finite).clip(0).sum(2) >= LARGEST[y.dtype] / 2
        if (opposed := opposed & np.isinf(y)).any():
            sem.notes.add("float-sum")
            tolerance = unjudged(tolerance, opposed, y.shape)
    if x.tolerance is not None:
        tolerance = tolerance + gather(x.tolerance, offsets, 0).sum(2)
    return [Value(y, tolerance / divisor)], None if node.attrs.get("count_include_pad") else real == 0


def _norm(sem: Semantics, node: Node, x: Value, axes: list[Axis], offsets: np.ndarray) -> _Results:
    dtype, p = x.array.dtype, node.attrs.get("p", 2)
    require(dtype.kind == "f" and p > 0, "LpPool takes floats and a positive p")
    total = (np.abs(gather(x.array, offsets, 0)) ** p).sum(2)
    exact = total ** (1 / p)
    # pow(t, 1/p) rounds its exponent too, which costs a further log(t) in relative error.
    tolerance = exact * (len(offsets) + 4 + np.abs(np.log(total + (total == 0)))) * EPSILON[dtype]
    # Each power may also underflow to 0.
    tolerance = np.where(np.isfinite(total), tolerance + (len(offsets) * TINIEST[dtype]) ** (1 / p), 0)
    # The powers may overflow even where the norm would not.
    powers = sem.rounded(total, total, 0, dtype).tolerance
    assert powers is not None
    overflow = np.isinf(powers)
    if np.isinf(total).any():
        overflow |= np.isinf(total) & np.isfinite(gather(x.array, offsets, 0)).all(2)
    tolerance[overflow] = np.inf
    if x.tolerance is not None:
        tolerance += gather(x.tolerance, offsets, 0).sum(2)
    return [Value(exact.astype(dtype), tolerance)], None
