"""Where the largest or the least element of a row is, for ArgMax, ArgMin and Hardmax."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Value
from padfuzz.ops.statistics.sums import Bounded


class Winners(NamedTuple):
    """The winner of each row along the last axis."""

    position: np.ndarray
    """Its index, with a last axis of size 1."""
    rivals: np.ndarray
    """A mask of the other elements that may win instead, because some of the row is inexact or NaN."""


def winners(sem: Semantics, x: Value, *, largest: bool, last: bool = False) -> Winners:
    """Finds the largest or the least element of each row. Of equal ones the first wins, or the `last`."""
    find = np.argmax if largest else np.argmin
    length = x.array.shape[-1]
    index = length - 1 - find(x.array[..., ::-1], -1) if last else find(x.array, -1)
    index = np.asarray(index, np.int64)[..., None]

    data, error = Bounded.of(x)
    if not largest:
        data = -data
    has_nan = np.isnan(data).any(-1, keepdims=True)
    # Written so that a NaN, which an infinite error may also make, keeps an element in the running.
    in_the_running = ~(data + error < (data - error).max(-1, keepdims=True))
    is_unsure = (in_the_running & (error > 0)).any(-1, keepdims=True)
    rivals = in_the_running & (is_unsure | has_nan) & (np.arange(length) != index)
    if has_nan.any():
        sem.notes.add("nan-extremum")
    if (rivals & ~has_nan).any():
        sem.notes.add("near-tie")
    return Winners(index, rivals)
