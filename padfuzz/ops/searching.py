"""TopK and NonZero, which give the indices of some elements. They are judged, and never drawn.

https://onnx.ai/onnx/operators/onnx__TopK.html and https://onnx.ai/onnx/operators/onnx__NonZero.html
"""

from __future__ import annotations

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Op
from padfuzz.ops.core.doubt import except_in_doubt, interval, reaches, unjudged_elements
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Unknown, Value, affordable, require


def _ranking(rows: np.ndarray, *, largest: bool) -> np.ndarray:
    """The indices that sort each row. Of two equal elements, the one with the lower index comes first."""
    if largest:
        # `~` reverses the order of integers without the overflow of `-`.
        rows = -rows if rows.dtype.kind == "f" else ~rows
    return np.argsort(rows, axis=-1, kind="stable")


def _overlaps_an_earlier(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Where an element of ascending rows may swap with one before it. Two exact elements never swap."""
    is_inexact = low < high
    of_all = np.maximum.accumulate(high, -1)[..., :-1]
    of_inexact = np.fmax.accumulate(np.where(is_inexact, high, np.nan), -1)[..., :-1]
    overlaps = np.zeros(low.shape, bool)
    overlaps[..., 1:] = low[..., 1:] <= np.where(is_inexact[..., 1:], of_all, of_inexact)
    return overlaps


def _ranking_errors(ranked: Value, *, largest: bool) -> tuple[np.ndarray, np.ndarray]:
    """For sorted rows: the tolerance of the value at each rank, and where its index is in doubt."""
    ascending = ranked.array.astype(np.float64)
    if largest:
        ascending = -ascending
    low, high = interval(Value(ascending, ranked.tolerance))
    # The value at a rank lies between those that the least and the largest right rows have at that rank.
    distance = np.fmax(ascending - np.sort(low), np.sort(high) - ascending)
    overlaps_a_later = _overlaps_an_earlier(-high[..., ::-1], -low[..., ::-1])[..., ::-1]
    return np.fmax(distance, 0), _overlaps_an_earlier(low, high) | overlaps_a_later


def top_k(sem: Semantics, node: Node, x: Value, k: Value | None = None) -> list[Value]:
    """Evaluates TopK, whose `k` is an attribute before opset 10. The spec gives a NaN no rank."""
    axis = node.attrs.get("axis", -1)
    largest = bool(node.attrs.get("largest", 1))
    require(-x.array.ndim <= axis < x.array.ndim, "axis must be in range")
    count = node.attrs["k"] if k is None else k.array.item()
    require(0 <= count <= x.array.shape[axis], "k must lie between 0 and the length of the axis")

    rows = x.moved(lambda a: np.moveaxis(a, axis, -1))
    order = _ranking(rows.array, largest=largest)
    ranked = rows.moved(lambda a: np.take_along_axis(a, order, -1))
    unordered = (np.isnan(rows.array) | unjudged_elements(rows)).any(-1, keepdims=True)
    if count > 1 and not node.attrs.get("sorted", 1):
        sem.notes.add("unsorted-top")
        unordered = np.ones_like(unordered)
    tolerance, index_doubt = None, unordered
    if x.tolerance is not None:
        tolerance, may_swap = _ranking_errors(ranked, largest=largest)
        index_doubt = unordered | may_swap
    results = [
        except_in_doubt(ranked.array, unordered, tolerance),
        except_in_doubt(order.astype(np.int64), index_doubt),
    ]
    return [y.moved(lambda a: np.moveaxis(a[..., :count], -1, axis)) for y in results]


def non_zero(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates NonZero. The output has a row for each axis, so that of a scalar has none."""
    if reaches(x, 0).any():
        raise Unknown("NonZero of an inexact value that may be 0")
    affordable((x.array.ndim, int(np.count_nonzero(x.array))))
    return [Value(np.argwhere(x.array).T.astype(np.int64))]


AMBIGUITIES = (
    Ambiguity("unsorted-top", Permits.ANY_VALUE, "With sorted=0, TopK may give its elements in any order."),
)
OPS = (
    Op("TopK", top_k, traits=Trait.EXACT, operand_roles={"structure": (1,)}),
    Op("NonZero", non_zero, traits=Trait.EXACT),
)
