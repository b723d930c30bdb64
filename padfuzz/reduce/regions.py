"""Narrowing a large graph down to the nodes that show a difference."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable


def narrowed(work: list[int], disagrees: Callable[[list[int]], bool]) -> list[int]:
    """A short run of nodes on which two runtimes still disagree, found by halving from each end."""
    end = bisect_left(range(len(work)), True, 1, key=lambda count: disagrees(work[:count]))
    start = bisect_left(range(end), True, 1, key=lambda skip: not disagrees(work[skip:end])) - 1
    return work[start:end]
