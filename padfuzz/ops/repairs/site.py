"""`Site`: the node that a rewrite replaces, what is known of its operands, and the nodes that replace it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from padfuzz.model.case import Node

_LISTS_AS_INPUTS_SINCE = {"Slice": 10, "Pad": 11}
BROADCASTS_SINCE = 7
"""The opset from which Add, Mul and the like broadcast as NumPy does."""
END = np.iinfo(np.int64).max
"""The end of a Slice that reaches to the end of its axis."""


class Unsuitable(Exception):
    """The rewrite does not apply here, or would hold only for the sizes of the present inputs."""


def need(condition: object) -> None:
    """Raises `Unsuitable` unless the condition holds."""
    if not condition:
        raise Unsuitable


class SiteGraph(Protocol):
    """What a rewrite may ask about the model around its node."""

    opset: int
    values: Mapping[str, np.ndarray]
    """Every value of the model, on one set of inputs."""

    def is_constant(self, name: str) -> bool:
        """Whether a value is the same on every input."""

    def is_fixed(self, name: str, axis: int) -> bool:
        """Whether a value's size along an axis is the same on every input."""

    def maker(self, name: str) -> Node | None:
        """The node that computes a value, or None for a graph input or an initializer."""

    def fresh(self, stem: str) -> str:
        """A new name that starts with `stem`."""


class Site:
    """One node that is being rewritten, and the `nodes` and `constants` that are to replace it.

    `data` is the name of the node's first input, `x` that input's value, and `y` the value of its first
    output. The last node that is added gives the result, unless an earlier one has the output's name.
    """

    def __init__(self, graph: SiteGraph, node: Node) -> None:
        self.graph = graph
        self.opset = graph.opset
        self.node = node
        self.op = node.op
        self.attrs = node.attrs
        self.data = node.inputs[0]
        self.x = graph.values[self.data]
        self.y = graph.values[node.outputs[0]]
        self.nodes: list[Node] = []
        self.constants: dict[str, np.ndarray] = {}

    def operand(self, slot: int) -> str:
        """The name of one of the node's operands, or "" if it is left out."""
        return self.node.inputs[slot] if slot < len(self.node.inputs) else ""

    def known(self, name: str) -> np.ndarray:
        """The value of a constant. The rewrite is unsuitable if the name is not one."""
        need(name and self.graph.is_constant(name))
        return self.graph.values[name]

    def size(self, axis: int) -> int:
        """The data's size along an axis. The rewrite is unsuitable if that size can vary."""
        self.need_fixed(axis)
        return self.x.shape[axis]

    def need_fixed(self, *axes: int) -> None:
        """Raises `Unsuitable` unless the data has the same size along these axes on every input."""
        need(all(self.graph.is_fixed(self.data, axis) for axis in axes))

    def known_operands(self) -> list[np.ndarray | None]:
        """The values of the operands after the data, with None for one that is left out.

        All must be constants.
        """
        return [self.known(name) if name else None for name in self.node.inputs[1:]]

    def constant(self, values: Any, dtype: Any = np.int64) -> str:
        """Adds a constant, and returns its name."""
        name = self.graph.fresh(self.node.outputs[0])
        self.constants[name] = np.array(values, dtype)
        return name

    def add(self, op: str, *inputs: str, **attrs: Any) -> str:
        """Adds a node, and returns the name of its output. An attribute that is None is left out."""
        name = self.graph.fresh(self.node.outputs[0])
        self.nodes.append(Node(op, inputs, (name,), {k: v for k, v in attrs.items() if v is not None}))
        return name

    def again(self, *first_inputs: str, **attrs: Any) -> str:
        """Adds a copy of the node with other first operands, and with these attributes set, or removed where
        None.
        """
        name = self.add(
            self.op, *first_inputs, *self.node.inputs[len(first_inputs) :], **(self.attrs | attrs)
        )
        self.nodes[-1] = self.nodes[-1]._replace(outputs=(name, *self.node.outputs[1:]))
        return name

    def add_slice(self, x: str, starts: list[int], ends: list[int], axes: list[int]) -> str:
        """Adds a Slice in the form of the model's opset, and returns the name of its output."""
        if self.opset < _LISTS_AS_INPUTS_SINCE["Slice"]:
            return self.add("Slice", x, starts=tuple(starts), ends=tuple(ends), axes=tuple(axes))
        return self.add("Slice", x, *map(self.constant, (starts, ends, axes)))

    def add_pad(self, x: str, pads: list[int], fill: Any = 0, mode: str | None = None) -> str:
        """Adds a Pad in the form of the model's opset, and returns the name of its output."""
        if self.opset < _LISTS_AS_INPUTS_SINCE["Pad"]:
            return self.add("Pad", x, pads=tuple(pads), value=float(fill) if fill else None, mode=mode)
        value = [self.constant(fill, self.x.dtype)] if fill else []
        return self.add("Pad", x, self.constant(pads), *value, mode=mode)

    def finished(self) -> list[Node]:
        """The nodes that were added, of which one now has the name of the replaced node's output."""
        if any(self.node.outputs[0] in node.outputs for node in self.nodes):
            return self.nodes
        *first, last = self.nodes
        return [*first, last._replace(outputs=(self.node.outputs[0], *last.outputs[1:]))]


Rewrite = Callable[[Site], object]
"""A function that adds a site's replacement. Its docstring is what a user is told."""
