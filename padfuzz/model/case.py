"""A case: an ONNX graph and its inputs, as plain data that is cheap to make and to interpret."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.spelling import VALUE_INFOS

Dimensions = tuple[int | str | None, ...]
"""A declared shape. Each axis has a size, a symbol, or None if it has neither."""
UNDEFINED_OP = "NobodyDefinesThis"
"""The name of an op that no opset defines. Every runtime must refuse a model that has it."""


class Node(NamedTuple):
    """One node of a case. An operand or an output that is left out has the name ""."""

    op: str  # "domain.Op" outside the default domain
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: dict[str, Any]  # int, float, str, array, or a tuple of them

    @property
    def is_standard(self) -> bool:
        """Whether its op is of ONNX's own domain."""
        return "." not in self.op


class Case(NamedTuple):
    """A graph as it is written for one opset, with the values of its inputs."""

    opset: int
    nodes: list[Node]
    """Its nodes, in an order in which they can be evaluated."""
    inputs: dict[str, np.ndarray]
    """The values of its graph inputs, by name. The first is the data. One may override an initializer."""
    initializers: dict[str, np.ndarray]
    outputs: tuple[str, ...]
    open_shapes: Mapping[str, Dimensions] = {}
    """The declared shape of each graph input that leaves a size open."""
    declared: bool = False
    """Outputs and intermediate values declare their sizes, as exporters write them."""
    source: bytes | None = None
    """The model as it was read, which is what a target must be given."""
    hints: str = ""
    """The model's doc string, which tells an adapter how to run it: see `targets/hints.py`."""
    value_info: str = VALUE_INFOS[0]
    """What is declared of the inner values."""

    @property
    def symbolic(self) -> bool:
        """Whether a graph input leaves a size open."""
        return bool(self.open_shapes)

    @property
    def inner_names(self) -> list[str]:
        """The names of the values that nodes compute and that are not graph outputs."""
        return [name for node in self.nodes for name in node.outputs if name and name not in self.outputs]
