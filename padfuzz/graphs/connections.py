"""Which values each node of a graph reads and writes, and what is computed from what."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import onnx

from padfuzz.model.walk import all_nodes, all_subgraphs, subgraphs

if TYPE_CHECKING:
    from padfuzz.graphs.wiring import Wiring


class Connections:
    """The flow of values through one graph, which has passed onnx's checker. A node goes by its index.

    A node with subgraphs counts as one node, which reads all that they capture.
    """

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self.protos = list(graph.node)
        self._with_subgraphs = {i for i, node in enumerate(self.protos) if subgraphs(node)}
        self.reads = [self._read_by(i) for i in range(len(self.protos))]
        """For each node, its inputs and then the values that its subgraphs capture."""
        self.writes = [[name for name in node.output if name] for node in self.protos]
        """For each node, its outputs. Optional inputs and outputs that are left out are in neither list."""

    @cached_property
    def wiring(self) -> Wiring:
        """The consumers of each value, and what subgraphs capture."""
        from padfuzz.graphs.wiring import Wiring  # It is slow to import, and drawn cases do not need it.

        return Wiring(self._graph)

    def _read_by(self, i: int, ignoring: Collection[str] = ()) -> list[str]:
        """What a node reads, but for what only the ops to ignore read."""
        node = self.protos[i]
        names = []
        if node.op_type not in ignoring:
            names += [name for name in node.input if name]
        if i in self._with_subgraphs:
            names += [name for name, op in self.wiring.captured[i] if op not in ignoring]
        return names

    def reached_from(self, names: Iterable[str], ignoring: Collection[str] = ()) -> set[str]:
        """These values, and those that are computed from them other than by the ops to ignore."""
        reached = set(names)
        for i, outputs in enumerate(self.writes):
            if not reached.isdisjoint(self._read_by(i, ignoring)):
                reached.update(outputs)
        return reached

    def reached_at_any_depth(self, names: Iterable[str], ignoring: Collection[str] = ()) -> set[str]:
        """`reached_from`, with all the values inside the subgraphs of each node that is reached."""
        reached = self.reached_from(names, ignoring)
        nodes = [self.protos[i] for i in self._with_subgraphs if not reached.isdisjoint(self.writes[i])]
        reached.update(name for node in all_nodes(nodes) for name in node.output if name)
        reached.update(info.name for graph in all_subgraphs(nodes) for info in graph.input)
        return reached
