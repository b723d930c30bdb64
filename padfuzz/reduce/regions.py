"""Narrowing a large graph down to the nodes that show a difference."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable

_REMOVALS = 60  # Enough for two guilty nodes among a thousand. Where all are needed, none would succeed.


def narrowed(nodes: list[int], shows: Callable[[list[int]], bool]) -> list[int]:
    """Few of the nodes that still show a difference, as `shows` tells. All of them together must.

    Bisection finds the shortest prefix that shows it, and then the shortest tail of that. Last, nodes in
    between are taken out.
    """
    end = bisect_left(range(len(nodes)), True, lo=1, key=lambda count: shows(nodes[:count]))
    start = bisect_left(range(end), True, lo=1, key=lambda skipped: not shows(nodes[skipped:end])) - 1
    return _without_inner_nodes(nodes[start:end], shows)


def _without_inner_nodes(nodes: list[int], shows: Callable[[list[int]], bool]) -> list[int]:
    """Takes out ever shorter runs of nodes. The first and the last are known to be needed."""
    tries = 0
    length = len(nodes) - 2
    while length > 0:
        position = 1
        while position < len(nodes) - 1 and tries < _REMOVALS:
            tries += 1
            rest = nodes[:position] + nodes[min(position + length, len(nodes) - 1) :]
            if shows(rest):
                nodes = rest
            else:
                position += length
        length //= 2
    return nodes
