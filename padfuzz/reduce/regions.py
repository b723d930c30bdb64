"""Cutting a large graph into the small regions that the interpreter can judge."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from padfuzz.model.case import Case
from padfuzz.ops import OPS
from padfuzz.ops.core.base import Focus

_BEFORE, _AFTER, _SIBLINGS = 4, 2, 3  # nodes: as far as the rewrites of today's optimizers reach


class Region(NamedTuple):
    nodes: tuple[int, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Dataflow:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.maker = {name: i for i, node in enumerate(case.nodes) for name in node.outputs if name}
        self.readers = defaultdict(list)
        self.constants = {"", *case.initializers} - set(case.inputs)
        for i, node in enumerate(case.nodes):
            for name in node.inputs:
                self.readers[name].append(i)
            if node.op in OPS and self.constants.issuperset(node.inputs):
                self.constants.update(node.outputs)
        self.work = [i for i, node in enumerate(case.nodes) if not self.constants.issuperset(node.outputs)]
        """The nodes that depend on the data."""

    def region(self, chosen: Iterable[int]) -> Region:
        """These nodes, with those that make their constants. What others read stays an output."""
        nodes, pending = set(), list(chosen)
        while pending:
            if (i := pending.pop()) not in nodes:
                nodes.add(i)
                pending += [
                    self.maker[x]
                    for x in self.case.nodes[i].inputs
                    if x in self.constants and x in self.maker
                ]
        order = sorted(nodes)
        read = (name for i in order for name in self.case.nodes[i].inputs if name not in self.constants)
        made = (name for i in order for name in self.case.nodes[i].outputs if name not in self.constants)
        inputs = dict.fromkeys(name for name in read if self.maker.get(name) not in nodes)
        outputs = [
            name
            for name in made
            if name in self.case.outputs or not self.readers[name] or not nodes.issuperset(self.readers[name])
        ]
        return Region(tuple(order), tuple(inputs), tuple(outputs))

    def _focus(self, i: int) -> Focus:
        op = OPS.get(self.case.nodes[i].op)
        return op.focus if op else Focus.NEIGHBOUR

    def _passes_through(self, i: int | None) -> bool:
        """Whether node `i` is one that a rewrite could reach across."""
        if i is None or (node := self.case.nodes[i]).op not in OPS or self._focus(i) is Focus.WINDOW:
            return False
        return self._focus(i) is Focus.BORDER or self.constants.issuperset(node.inputs[1:])

    def _around(self, anchor: int) -> list[int]:
        nodes, chosen = self.case.nodes, [anchor]
        for _ in range(_BEFORE):
            if not self._passes_through(before := self.maker.get(nodes[chosen[-1]].inputs[0])):
                break
            assert before is not None
            chosen.append(before)
        for pad in [i for i in chosen[1:] if self._focus(i) is Focus.BORDER]:
            chosen[1:1] = [i for i in self.readers[nodes[pad].outputs[0]] if self._focus(i) is Focus.WINDOW][
                :_SIBLINGS
            ]
        last = anchor
        for _ in range(_AFTER):
            after = self.readers[nodes[last].outputs[0]]
            if len(after) != 1 or not self._passes_through(after[0]) or self._focus(after[0]):
                break
            chosen.append(last := after[0])
        return chosen

    def regions(self) -> list[Region]:
        """One around each op that pads, pools, convolves or reshapes. Those with the most such come first."""
        found = dict.fromkeys(self.region(self._around(i)) for i in self.work if self._focus(i))
        return sorted(found, key=lambda region: -sum(bool(self._focus(i)) for i in region.nodes))

    def case_of(self, region: Region, values: Mapping[str, np.ndarray]) -> Case:
        nodes = [self.case.nodes[i] for i in region.nodes]
        used = [name for node in nodes for name in node.inputs if name in self.constants]
        initializers = {name: self.case.initializers[name] for name in used if name in self.case.initializers}
        inputs = {name: values[name] for name in region.inputs}
        return Case(self.case.opset, nodes, inputs, initializers, region.outputs, declared=self.case.declared)


def narrowed(work: list[int], disagrees: Callable[[list[int]], bool]) -> list[int]:
    """A short run of nodes on which two runtimes still disagree, found by halving from each end."""
    end = bisect_left(range(len(work)), True, 1, key=lambda count: disagrees(work[:count]))
    start = bisect_left(range(end), True, 1, key=lambda skip: not disagrees(work[skip:end])) - 1
    return work[start:end]
