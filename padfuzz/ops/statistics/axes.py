"""The axes that a reduction or a normalization spans, and how a drawn step's `axis` is edited."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Shape, Step
from padfuzz.ops.core.base import Reader, same_position
from padfuzz.ops.core.features import Feature, StepContext
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Unknown, Value, require
from padfuzz.ops.shaping.family import NEGATIVE_AXES_SINCE, require_known_axes

Axes = tuple[int, ...]
"""Axes in rising order, none of them negative."""


def plain_axes(axes: Sequence[int], rank: int) -> Axes:
    """Checks some axes of a tensor of this rank, counts them from the start, and sorts them."""
    require(all(-rank <= axis < rank for axis in axes), "each axis must lie between -rank and rank - 1")
    plain = sorted({axis % rank for axis in axes})
    if len(plain) < len(axes):
        raise Unknown("an axis that is listed twice")  # The spec neither forbids nor describes it.
    return tuple(plain)


def axes_from(axis: int, rank: int) -> Axes:
    """An axis and all those after it."""
    return tuple(range(plain_axes([axis], rank)[0], rank))


def listed_or_default(listed: Sequence[int] | None, rank: int, noop_with_empty_axes: object) -> Axes:
    """The axes of a reduction. An absent or an empty list means all of them, or with the flag none."""
    if listed:
        return plain_axes(listed, rank)
    return () if noop_with_empty_axes else tuple(range(rank))


def reduced_axes(sem: Semantics, node: Node, rank: int, operand: Value | None) -> Axes:
    """The axes of a Reduce node, which lists them in an attribute or in its second operand."""
    listed = node.attrs.get("axes") if operand is None else operand.array.ravel().tolist()
    require_known_axes(sem, listed or ())
    return listed_or_default(listed, rank, node.attrs.get("noop_with_empty_axes"))


def reduced_shape(shape: Shape, axes: Axes, keepdims: object) -> Shape:
    """The shape of a reduction's result."""
    if keepdims:
        return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


def in_shape(y: Value, shape: Shape) -> Value:
    """Gives another shape to a result, its tolerance and its ties."""
    result = y.moved(lambda array: np.asarray(array).reshape(shape))
    if y.ties is None:
        return result
    return result._replace(ties=y.ties.reshape(*shape, y.ties.shape[-1]))


def count_over(shape: Shape, axes: Axes) -> int:
    """The number of elements that go into one result of a reduction over these axes."""
    return math.prod([shape[axis] for axis in axes])


def _whole_axis(size: int, at: int) -> range:
    return range(size)


def readers_over(shape: Shape, axes: Collection[int]) -> list[Reader]:
    """For pictures: each output element reads the whole of these axes, and its own position on the others."""
    return [partial(_whole_axis, size) if axis in axes else same_position for axis, size in enumerate(shape)]


def _read_axis(context: StepContext) -> str:
    axis = context.attrs.get("axis")
    if axis is None:
        return "absent"
    if axis == -1:
        return "-1"
    if axis < 0:
        return "negative"
    if axis == context.x.ndim - 1:
        return "last"
    return "0" if axis == 0 else "inner"


def _write_axis(context: StepContext, value: str) -> Iterator[Plan]:
    if value in ("-1", "negative") and context.plan.opset < NEGATIVE_AXES_SINCE:
        return
    rank = context.x.ndim
    old = context.attrs.get("axis", -1) % rank
    options: dict[str, list[int | None]] = {
        "absent": [None],
        "-1": [-1],
        "last": [rank - 1],
        "inner": [old, 1],
        "0": [0],
        "negative": [old - rank, -2],
    }
    for axis in options[value]:
        yield context.edited(axis=axis)


def axis_feature(id: str, op: str, **more: Any) -> Feature:
    """Makes the feature of an op's `axis`."""
    return Feature(
        id,
        ("absent", "-1", "last", "inner", "0", "negative"),
        _read_axis,
        _write_axis,
        words=f"{op} axis",
        phrases={
            "absent": "no axis given",
            "last": "the last axis counted from the start",
            "inner": "an axis between the first and the last",
            "negative": "an axis below -1",
            "-1 negative": "a negative axis",
            "-1 last": "the last axis given",
            "absent -1 last": "the last axis",
            "last inner 0": "an axis counted from the start",
            "inner 0 negative": "an axis before the last",
            "absent inner 0 negative": "an axis before the last, given or by default",
        },
        **more,
    )


def with_axis_in_range(step: Step, rank: int) -> Step:
    """The step with its `axis` moved to the nearest one that an input of this rank has."""
    axis = step.attrs.get("axis")
    if axis is None or -rank <= axis < rank:
        return step
    return step.edit(axis=min(max(axis, -rank), rank - 1))


def with_axis_among(step: Step, axes: Sequence[int | None]) -> Step:
    """`Op.with_axes` for a step with an `axis`. One that counts from the end stays as it is."""
    axis = step.attrs.get("axis", -1)
    if axis < 0 or axis not in axes:
        return step
    return step.edit(axis=axes.index(axis))
