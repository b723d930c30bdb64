"""Narrowing a large graph down to the nodes that show a difference."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable

_REMOVALS = 60  # Enough for two guilty nodes among a thousand. Where all are needed, none would succeed.


def narrowed(work: list[int], shows: Callable[[list[int]], bool]) -> list[int]:
    """Few nodes that still show it: a run, found by halving from each end, less what it does not need."""
    end = bisect_left(range(len(work)), True, 1, key=lambda count: shows(work[:count]))
    start = bisect_left(range(end), True, 1, key=lambda skip: not shows(work[skip:end])) - 1
    nodes, tries = work[start:end], 0
    span = len(nodes) - 2
    while span > 0:
        place = 1
        while place < len(nodes) - 1 and (tries := tries + 1) <= _REMOVALS:
            rest = nodes[:place] + nodes[min(place + span, len(nodes) - 1) :]
            nodes, place = (rest, place) if shows(rest) else (nodes, place + span)
        span //= 2
    return nodes
