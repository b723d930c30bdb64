"""Finding the tensor of the original model that a tensor of the rewritten model stands for."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection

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
        i = self._network.producers.get(name)
        return "" if i is None else self._network.nodes[i].op

    def by_value(self, name: str, op: str, y: np.ndarray, taken: Collection[str]) -> str | None:
        """The tensor that is most like `y`, which the op `op` computes under this name, if any resembles it.

        Of equal ones, that of the same name is preferred, then one that is not `taken`, then one of that op.
        """
        values = self._values
        sample = _sample(y)

        def rank(candidate: str, a: np.ndarray, b: np.ndarray) -> tuple[float, bool, bool, bool]:
            return dissimilarity(a, b), candidate != name, candidate in taken, self._op_of(candidate) != op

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

    def by_place(
        self, name: str, op: str, operands: Collection[str], position: int, taken: Collection[str]
    ) -> str | None:
        """An output of a node that reads these operands: that of this name, or else the only one of this op.

        `position` is that of the output among its node's.
        """
        network = self._network
        readers = {i for x in operands for i in network.consumers(x)}
        outputs = [y for i in readers for y in network.writes[i][position : position + 1]]
        free = [y for y in outputs if y in self._values and y not in taken]
        alike = [y for y in free if self._op_of(y) == op]
        if name in alike or (name in free and not alike):
            return name
        return alike[0] if len(alike) == 1 else None
