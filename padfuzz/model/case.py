"""A case: an ONNX graph and its inputs, as plain data that is cheap to make and to interpret."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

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
    """The values of its graph inputs, by name. The first is the data."""
    initializers: dict[str, np.ndarray]
    outputs: tuple[str, ...]
    symbolic: bool = False
    """The data inputs declare named dimensions instead of sizes."""
    declared: bool = False
    """Outputs and intermediate values declare their sizes, as exporters write them."""
    source: bytes | None = None
    """The model as it was read, which is what a target must be given."""
    hints: str = ""
    """The model's doc string, which tells an adapter how to run it: see `targets/hints.py`."""
