"""Finding the tensor of the original model that a tensor of the rewritten model stands for."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Set

import numpy as np

from padfuzz.against.closeness import are_comparable, distances
from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network

_SAMPLE = 509  # elements, by which the candidates are first ranked. A prime falls on every row and column.
_FINALISTS = 4  # Only so many are compared in full. A few equal tensors in a row are common.
_RESEMBLANCE = 0.25
"""The `dissimilarity` below which two tensors are related. Unrelated ones have 0.5 or more."""


def dissimilarity(a: np.ndarray, b: np.ndarray) -> float:
    """The mean difference of two tensors, as a share of their spread. A few wrong elements add little."""
    distance = distances(a, b)
    if not distance.any():
        return 0.0
    finite = np.isfinite(distance) & np.isfinite(a)
    if not finite.any():
        return math.inf
    x = a[finite].astype(np.float64)
    with np.errstate(all="ignore"):
        spread = float(np.abs(x - x.mean()).mean() or np.abs(x).mean()) or 1.0
        return float(distance[finite].mean()) / spread + float(np.isinf(distance).mean())


def _sample(x: np.ndarray) -> np.ndarray:
    if x.size <= _SAMPLE:
        return x.reshape(-1)
    return x.flat[np.arange(_SAMPLE) * x.size // _SAMPLE]


def neighbouring_ops(network: Network, name: str) -> tuple[str, ...]:
    """The op that computes a tensor, or "" for an input, and then those that read it."""
    i = network.producers.get(name)
    readers = sorted(network.nodes[j].op for j in network.consumers(name))
    return ("" if i is None else network.nodes[i].op, *readers)


class CounterpartFinder:
    """The tensors of the original model, to be looked up by value, by name or by their place in the graph."""

    def __init__(self, network: Network, values: Feeds) -> None:
        self._network = network
        self._values = values
        self._by_shape = defaultdict[tuple[int, ...], list[str]](list)
        for name in (*network.inputs, *(y for i in network.live for y in network.writes[i])):
            if name in values and name not in network.constants:
                self._by_shape[values[name].shape].append(name)

    def _op_of(self, name: str) -> str:
        return neighbouring_ops(self._network, name)[0]

    def _copies(self, name: str) -> set[str]:
        """A tensor, and those after it that are equal to it, such as its sum with a bias of zeros."""
        network, values = self._network, self._values
        found = {name}
        pending = [name] if name in values else []
        while pending:
            for y in network.written_by(network.consumers(pending.pop())) - found:
                if y in values and np.array_equal(values[name], values[y]):
                    found.add(y)
                    pending.append(y)
        return found

    def by_value(self, name: str, ops: tuple[str, ...], y: np.ndarray, taken: Collection[str]) -> str | None:
        """The tensor that is most like `y`, which has this name and these `neighbouring_ops`, if any is.

        Of equal ones, the best is one that is not `taken`, then one with those readers, that name or that op.
        """
        values = self._values
        sample = _sample(y)

        def rank(x: str, a: np.ndarray, b: np.ndarray) -> tuple[float, bool, bool, bool, bool]:
            around = neighbouring_ops(self._network, x)
            return dissimilarity(a, b), x in taken, around[1:] != ops[1:], x != name, around[0] != ops[0]

        candidates = [x for x in self._by_shape[y.shape] if are_comparable(values[x], y)]
        candidates.sort(key=lambda x: rank(x, _sample(values[x]), sample))
        ranks = {x: rank(x, values[x], y) for x in candidates[:_FINALISTS]}
        best = min(ranks, key=ranks.__getitem__, default=None)
        return best if best is not None and ranks[best][0] < _RESEMBLANCE else None

    def by_name(self, name: str, op: str, y: np.ndarray) -> str | None:
        """The tensor of the same name, unless both its op and its shape show that it has another meaning."""
        if name not in self._values or name in self._network.constants:
            return None
        return name if self._op_of(name) == op or are_comparable(self._values[name], y) else None

    def follows(self, name: str, earlier: Collection[str]) -> bool:
        """Whether a tensor is computed from one of these, and none of these from it."""
        reached_from = self._network.reached_from
        return name in reached_from(earlier) and reached_from([name]).isdisjoint(earlier)

    def by_place(
        self, name: str, op: str, y: np.ndarray, operands: Set[str], taken: Collection[str]
    ) -> str | None:
        """An output of a node that reads these operands, if its name, its op or its shape singles one out."""
        network, values = self._network, self._values
        copies = {copy: x for x in sorted(operands) for copy in self._copies(x)}
        readers = sorted({i for x in copies for i in network.consumers(x)})
        outputs = [x for i in readers for x in network.writes[i] if x in values and x not in taken]
        # As many elements in another shape are a new layout, which fusions often bring in.
        free = [x for x in outputs if values[x].shape == y.shape or values[x].size != y.size]
        of_op = [x for x in free if self._op_of(x) == op]
        if name in of_op or (name in free and not of_op):
            return name
        of_shape = [x for x in free if are_comparable(values[x], y)]
        in_place = [
            x
            for x in of_shape
            if x not in copies and set(map(copies.get, network.data_read(network.producers[x]))) == operands
        ]
        for candidates in (of_op, [x for x in of_op if x in in_place], in_place):
            if len(candidates) == 1:
                return candidates[0]
        return None
