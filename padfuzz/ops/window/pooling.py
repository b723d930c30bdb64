"""The meaning of the pools: what MaxPool, AveragePool and LpPool compute, and to what tolerance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.grid import grid_of, holds_exactly, product
from padfuzz.ops.core.semantics import Axis, Semantics
from padfuzz.ops.core.values import (
    EPSILON,
    LARGEST,
    TINIEST,
    Grid,
    Undefined,
    Value,
    affordable,
    require,
    unjudged,
)
from padfuzz.ops.window.taps import bands, extra_windows, gather, inside_counts, tap_offsets


class _Band(NamedTuple):
    """What a pool computes for one band of windows."""

    results: list[Value]
    """Its outputs, each with the shape (batch, channel, windows)."""
    empty: np.ndarray | None
    """A mask of the windows that have no value because they hold no input element."""


def pool(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates any of the six pools. A global pool is a pool whose kernel is the whole input."""
    shape = x.array.shape
    require(len(shape) >= 3, "a pool's input has a batch, a channel and a spatial axis")
    if shape[1] == 0:
        raise Undefined("zero-size")
    if node.op.startswith("Global"):
        attrs = node.attrs | {"kernel_shape": shape[2:]}
        node = node._replace(op=node.op.removeprefix("Global"), attrs=attrs)
    axes = sem.axes(node, shape[2:], node.attrs.get("kernel_shape", ()))
    out = shape[:2] + tuple([axis.windows for axis in axes])
    parts = [_pool_band(sem, node, x, band) for band in bands(axes, shape[0] * shape[1])]
    values = []
    for pieces in zip(*parts, strict=True):
        y, tolerance, ties, grid = _joined(pieces)
        if tolerance is not None:
            tolerance = tolerance.reshape(out)
        if ties is not None:
            ties = ties.reshape(*out, ties.shape[-1])
        values.append(Value(y.reshape(out), tolerance, ties, grid))
    return values


def _pool_band(sem: Semantics, node: Node, x: Value, axes: list[Axis]) -> list[Value]:
    """The outputs for one band, in which the windows that the spec gives no value are left unjudged."""
    compute = {"MaxPool": _maximum, "AveragePool": _mean, "LpPool": _norm}[node.op]
    results, empty = compute(sem, node, x, axes, tap_offsets(axes))
    valueless = extra_windows(axes)
    if empty is not None:
        if valueless is not None:
            empty = empty & ~valueless
        if empty.any():
            sem.notes.add("empty-window")
            valueless = empty if valueless is None else empty | valueless
    if valueless is None:
        return results
    return [y._replace(tolerance=unjudged(y.tolerance, valueless, y.array.shape)) for y in results]


def _joined(parts: Sequence[Value]) -> Value:
    """Concatenates one output's bands."""
    if len(parts) == 1:
        return parts[0]
    y = np.concatenate([part.array for part in parts], 2)
    tolerance = ties = None
    if any(part.tolerance is not None for part in parts):
        tolerance = np.concatenate([unjudged(part.tolerance, False, part.array.shape) for part in parts], 2)
    taps = max(0 if part.ties is None else part.ties.shape[-1] for part in parts)
    if taps:
        affordable((y.size, taps))
        # A band without ties repeats its own values in their place.
        ties = np.concatenate(
            [p.array[..., None].repeat(taps, -1) if p.ties is None else p.ties for p in parts], 2
        )
    return Value(y, tolerance, ties, parts[0].grid)


def _maximum(sem: Semantics, node: Node, x: Value, axes: list[Axis], offsets: np.ndarray) -> _Band:
    """MaxPool, with its Indices if the node has that output."""
    dtype = x.array.dtype
    plane = math.prod(x.array.shape[2:])
    taps = gather(x.array, offsets, sem.max_padding(dtype), dtype)
    y = taps.max(2)
    tolerance = None if x.tolerance is None else gather(x.tolerance, offsets, 0).max(2)
    if dtype.kind == "f" and np.isnan(y).any():
        sem.notes.add("nan-max")
        tolerance = unjudged(tolerance, np.isnan(y), y.shape)
    maximum = Value(y, tolerance, grid=x.grid)
    empty = offsets.min(0) == plane
    if not any(node.outputs[1:2]):
        return _Band([maximum], empty)

    winners = (taps == y[:, :, None]) & (offsets < plane)
    indices = _tap_indices(sem, node, x.array.shape, offsets)
    first = np.take_along_axis(indices, winners.argmax(2)[:, :, None], 2)
    # Where the maximum is inexact, any tap may have won, so its index is not judged.
    index_tolerance = None
    if tolerance is not None:
        index_tolerance = unjudged(None, empty | (tolerance > 0), y.shape)
    elif empty.any():
        index_tolerance = unjudged(None, empty, y.shape)
    ties = None
    if (winners.sum(2) > 1).any():
        sem.notes.add("index-tie")
        ties = np.where(winners, indices, first).swapaxes(2, 3)
    return _Band([maximum, Value(first[:, :, 0], index_tolerance, ties)], empty)


def _tap_indices(sem: Semantics, node: Node, shape: tuple[int, ...], offsets: np.ndarray) -> np.ndarray:
    """The index that MaxPool reports for each tap, should that tap hold the maximum."""
    batch, channels, *sizes = shape
    indices = np.arange(math.prod(shape), dtype=np.int64)
    if not node.attrs.get("storage_order"):
        indices = indices.reshape(shape)
    elif batch * channels > 1 and sem.choose("column-major", "per plane", "whole tensor") != "per plane":
        indices = indices.reshape(shape, order="F")
    else:
        indices = indices.reshape(batch, channels, *sizes[::-1]).transpose(
            0, 1, *range(len(shape) - 1, 1, -1)
        )
    return gather(indices, offsets, -1, np.int64)


def _sums_exactly(x: Value, count: int) -> bool:
    """Whether the type of `x` holds any sum of `count` of its elements exactly."""
    return holds_exactly(x.array.dtype, product(grid_of(x), Grid(1, count)))


def _mean(sem: Semantics, node: Node, x: Value, axes: list[Axis], offsets: np.ndarray) -> _Band:
    """AveragePool."""
    require(x.array.dtype.kind == "f", "AveragePool takes floats")
    taps = gather(x.array, offsets, 0)
    real = (offsets < math.prod(x.array.shape[2:])).sum(0)
    inside = inside_counts(axes)
    extra = extra_windows(axes)
    if extra is not None:  # Such a window has no value, so it must not raise the question of its divisor.
        inside = np.where(extra, len(offsets), inside)
    divisor = np.maximum(sem.divisor(node, real, inside, len(offsets)), 1)
    terms = len(offsets)
    if x.array.dtype == np.float16 and _sums_exactly(x, terms):
        # The sum is exact. A runtime that divides each tap first does round, but those errors partly cancel.
        terms = math.ceil(math.sqrt(terms))
    y, tolerance, *_ = sem.rounded(taps.sum(2) / divisor, np.abs(taps).sum(2), terms, x.array.dtype)
    assert tolerance is not None
    if not np.isfinite(y).all():
        # Finite terms that overflow to one infinity turn the other infinity into a NaN.
        finite = np.where(np.isfinite(taps), taps, 0)
        opposing_sum = np.where(y[:, :, None] > 0, -finite, finite).clip(0).sum(2)
        may_be_nan = np.isinf(y) & (opposing_sum >= LARGEST[y.dtype] / 2)
        if may_be_nan.any():
            sem.notes.add("float-sum")
            tolerance = unjudged(tolerance, may_be_nan, y.shape)
    if x.tolerance is not None:
        tolerance = tolerance + gather(x.tolerance, offsets, 0).sum(2)
    empty = None if node.attrs.get("count_include_pad") else real == 0
    return _Band([Value(y, tolerance / divisor)], empty)


def _norm(sem: Semantics, node: Node, x: Value, axes: list[Axis], offsets: np.ndarray) -> _Band:
    """LpPool."""
    dtype = x.array.dtype
    p = node.attrs.get("p", 2)
    require(dtype.kind == "f" and p > 0, "LpPool takes floats and a positive p")
    total = (np.abs(gather(x.array, offsets, 0)) ** p).sum(2)
    exact = total ** (1 / p)
    # pow(t, 1/p) rounds its exponent too, which costs a further log(t) in relative error.
    # The root then divides both errors by p.
    log_error = np.abs(np.log(np.where(total == 0, 1, total)))
    tolerance = exact * ((len(offsets) + log_error) / p + 4) * EPSILON[dtype]
    # Each power may also underflow to 0.
    tolerance = np.where(np.isfinite(total), tolerance + (len(offsets) * TINIEST[dtype]) ** (1 / p), 0)
    # The powers may overflow even where the norm would not.
    of_the_powers = sem.rounded(total, total, 0, dtype).tolerance
    assert of_the_powers is not None
    overflow = np.isinf(of_the_powers)
    if np.isinf(total).any():
        overflow |= np.isinf(total) & np.isfinite(gather(x.array, offsets, 0)).all(2)
    tolerance[overflow] = np.inf
    if x.tolerance is not None:
        tolerance += gather(x.tolerance, offsets, 0).sum(2)
    return _Band([Value(exact.astype(dtype), tolerance)], None)
