"""Telling rounding from a real difference between a tensor of the original and one of the rewritten model."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from padfuzz.against.execution import ModelRunner
from padfuzz.audit.report import Difference
from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network, Nodes
from padfuzz.interpreter import Value
from padfuzz.judge.compare import all_match, wrong_elements
from padfuzz.judge.disturbance import relative_noise
from padfuzz.judge.rounding import Rounding, is_clearly_off, is_plainly_close, largest_finite


class Closeness(IntEnum):
    """How two tensors compare, the closest first."""

    ROUNDING = 0
    """They are equal, or differ by no more than rounding does."""
    UNCLEAR = 1
    """They differ, but rounding has not been ruled out."""
    APART = 2


class Computation(NamedTuple):
    """A tensor of one model, with the nodes whose rounding it may have."""

    runner: ModelRunner
    nodes: Nodes
    values: Feeds
    name: str

    @property
    def array(self) -> np.ndarray:
        """The tensor's value."""
        return self.values[self.name]


def are_comparable(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two tensors could stand for each other. A model may compute in shorter or longer floats."""
    return a.shape == b.shape and (a.dtype == b.dtype or a.dtype.kind == b.dtype.kind == "f")


def converted(x: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A tensor in the type of another."""
    with np.errstate(over="ignore"):
        return x.astype(like.dtype, copy=False)


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The absolute difference of each element. It is infinite where only one of the two is finite."""
    with np.errstate(all="ignore"):
        distance = np.abs(a.astype(np.float64) - b)
    # Two large integers may be equal as floats.
    distance = np.where(np.isnan(distance) | (distance == 0), np.inf, distance)
    return np.where(wrong_elements(Value(a), b), distance, 0)


def relative_error(a: np.ndarray, b: np.ndarray) -> float:
    """The largest difference of two tensors, as a share of their largest element. 0 means equal."""
    if not are_comparable(a, b):
        return math.inf
    if a.dtype == b.dtype and a.tobytes() == b.tobytes():
        return 0.0
    largest = float(distances(a, b).max(initial=0))
    return largest / (max(largest_finite(a), largest_finite(b)) or 1.0)


def is_nearly_equal(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two tensors are so close that the rounding of a single node explains it."""
    error = relative_error(a, b)
    if error == 0:
        return True
    if math.isinf(error) or a.dtype.kind != "f":
        return False
    short, long = sorted((a, b), key=lambda x: x.itemsize)
    return error <= relative_noise(short.dtype) and is_plainly_close(short, converted(long, short))


def _by_rounding_of(own: Computation, other: np.ndarray) -> Closeness:
    """How close another tensor is, by the measured rounding of one computation."""
    if not own.nodes:
        return Closeness.APART
    model, feeds = own.runner.cut(own.nodes, own.values, [own.name])
    rounding = Rounding(Network(model, feeds), feeds, own.runner.witnesses)
    outputs = [converted(other, own.array)]
    right = rounding.around([own.array], outputs)
    if all_match(right, outputs):
        return Closeness.ROUNDING
    if rounding.is_measurable and not rounding.changes_shapes and is_clearly_off(right, outputs):
        return Closeness.APART
    return Closeness.UNCLEAR


def _is_widened(own: Computation, other: np.ndarray) -> bool:
    """Whether a tensor is made from float16, and is another one but for that precision.

    Measuring misses this where the nodes only move or cast the short floats that they are given.
    """
    operands = (own.values.get(name) for name in own.runner.network.inputs_of(own.nodes))
    if own.array.dtype.kind != "f" or not any(x is not None and x.dtype == np.float16 for x in operands):
        return False
    short = converted(own.array, np.empty(0, np.float16))
    return is_nearly_equal(short, own.array) and is_nearly_equal(short, other)


def measured_closeness(original: Computation, rewritten: Computation) -> Closeness:
    """How close two tensors are, by the rounding of whichever computation rounds more."""
    a, b = original.array, rewritten.array
    if is_nearly_equal(a, b):
        return Closeness.ROUNDING
    if a.dtype.kind != b.dtype.kind or (a.dtype != b.dtype and a.dtype.kind != "f"):
        return Closeness.APART
    if _is_widened(original, b) or _is_widened(rewritten, a):
        return Closeness.ROUNDING
    first = _by_rounding_of(original, b)
    if first is Closeness.ROUNDING:
        return first
    return min(first, _by_rounding_of(rewritten, a))


def difference_between(a: np.ndarray, b: np.ndarray) -> Difference | None:
    """How far `b` is from `a`, if they can be compared. It counts the elements that are off beyond doubt."""
    if not are_comparable(a, b):
        return None
    distance = distances(a, b)
    largest = float(distance.max(initial=0))
    scale = largest_finite(a)
    noise = relative_noise(a.dtype) * scale if a.dtype.kind == "f" else 0
    relative = largest / scale if scale else math.inf
    return Difference(largest, relative if largest else 0.0, int((distance > noise).sum()), a.size)
