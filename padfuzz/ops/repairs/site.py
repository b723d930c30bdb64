"""The node that a rewrite replaces, what is known of its operands, and the nodes that take its place."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from padfuzz.model.case import Node

_LISTS_AS_INPUTS_SINCE = {"Slice": 10, "Pad": 11}
BROADCASTS_SINCE = 7
END = np.iinfo(np.int64).max


class Unsuitable(Exception):
    """The rewrite does not apply here, or would hold only for today's sizes."""


def need(condition: object) -> None:
    if not condition:
        raise Unsuitable


class Graph(Protocol):
    opset: int
    values: Mapping[str, np.ndarray]
    """On one set of inputs."""

    def is_constant(self, name: str) -> bool: ...

    def is_fixed(self, name: str, axis: int) -> bool:
        """Whether that size is the same on every input."""

    def maker(self, name: str) -> Node | None: ...

    def fresh(self, stem: str) -> str: ...


class Site:
    """The last node that is added gives the result, unless an earlier one does already."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph, self.node, self.opset = graph, node, graph.opset
        self.op, self.attrs, self.data = node.op, node.attrs, node.inputs[0]
        self.x, self.y = graph.values[self.data], graph.values[node.outputs[0]]
        self.nodes: list[Node] = []
        self.constants: dict[str, np.ndarray] = {}

    def operand(self, slot: int) -> str:
        return self.node.inputs[slot] if slot < len(self.node.inputs) else ""

    def known(self, name: str) -> np.ndarray:
        need(name and self.graph.is_constant(name))
        return self.graph.values[name]

    def size(self, axis: int) -> int:
        """Of the data."""
        need(self.graph.is_fixed(self.data, axis))
        return self.x.shape[axis]

    def constant(self, values: Any, dtype: Any = np.int64) -> str:
        name = self.graph.fresh(self.node.outputs[0])
        self.constants[name] = np.array(values, dtype)
        return name

    def add(self, op: str, *inputs: str, **attrs: Any) -> str:
        name = self.graph.fresh(self.node.outputs[0])
        self.nodes.append(Node(op, inputs, (name,), {k: v for k, v in attrs.items() if v is not None}))
        return name

    def again(self, *first_inputs: str, **attrs: Any) -> str:
        """The same op with other first operands, and these attributes set, or removed where None."""
        name = self.add(
            self.op, *first_inputs, *self.node.inputs[len(first_inputs) :], **(self.attrs | attrs)
        )
        self.nodes[-1] = self.nodes[-1]._replace(outputs=(name, *self.node.outputs[1:]))
        return name

    def add_slice(self, x: str, starts: list[int], ends: list[int], axes: list[int]) -> str:
        if self.opset < _LISTS_AS_INPUTS_SINCE["Slice"]:
            return self.add("Slice", x, starts=tuple(starts), ends=tuple(ends), axes=tuple(axes))
        return self.add("Slice", x, *map(self.constant, (starts, ends, axes)))

    def add_pad(self, x: str, pads: list[int], fill: Any = 0, mode: str | None = None) -> str:
        if self.opset < _LISTS_AS_INPUTS_SINCE["Pad"]:
            return self.add("Pad", x, pads=tuple(pads), value=float(fill) or None, mode=mode)
        value = [self.constant(fill, self.x.dtype)] if fill else []
        return self.add("Pad", x, self.constant(pads), *value, mode=mode)

    def finished(self) -> list[Node]:
        if any(self.node.outputs[0] in node.outputs for node in self.nodes):
            return self.nodes
        *first, last = self.nodes
        return [*first, last._replace(outputs=(self.node.outputs[0], *last.outputs[1:]))]


Rewrite = Callable[[Site], object]
"""Its docstring's first line is what a user is told."""
