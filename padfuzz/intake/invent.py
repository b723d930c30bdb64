"""Making up values for the inputs that a report leaves out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from padfuzz.errors import InputsNeeded
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import limits
from padfuzz.intake.op_rules import LOOKUP
from padfuzz.intake.signature import GraphInput, Shape
from padfuzz.model.case import Case
from padfuzz.model.plan import Tensor
from padfuzz.ops import OPS, operand_roles, ops_with
from padfuzz.ops.core.traits import Trait

PATTERNS = ("negative", "mixed", "positive", "fractions")
"""The data patterns, each of which gives one set of made-up inputs."""
_INDEX_PERIOD = 2039
"""A prime, so that no usual length of a sequence is a multiple of it."""


def element_count(shapes: Mapping[str, Shape]) -> int:
    """The number that the limit on made-up elements applies to. An empty axis does not hide the others."""
    return sum(math.prod(size or 1 for size in shape) for shape in shapes.values())


def roles_in(case: Case) -> dict[str, tuple[str, str]]:
    """For each value that is not plain data: its role, such as "index", and the op that gives it that.

    A role is handed back from an operand to all that it is computed from, other than through a shape.
    """
    roles: dict[str, tuple[str, str]] = {}
    for node in reversed(case.nodes):
        inherited = next((roles[y] for y in node.outputs if y in roles), None)
        if inherited and node.op not in ops_with(Trait.SHAPE_ONLY):
            for name in filter(None, node.inputs):
                roles.setdefault(name, inherited)
        for role, positions in operand_roles(node.op).items():
            roles |= {x: (role, node.op) for i, x in enumerate(node.inputs) if x and i in positions}
    return roles


class InputMaker:
    """Makes up values for some graph inputs, to suit the use that the model makes of each."""

    def __init__(self, case: Case, graph_inputs: Sequence[GraphInput]) -> None:
        self.case = case
        self.graph_inputs = graph_inputs
        self.roles = roles_in(case)
        self.readers = {
            x: (node, i) for node in case.nodes if node.op in OPS for i, x in enumerate(node.inputs)
        }
        """For each value, the last node of a known op that reads it, and its position there."""

    def role(self, graph_input: GraphInput) -> str:
        """What an input is used as: "data", "weights", "index", "scale" or "structure" (a shape)."""
        role, _ = self.roles.get(graph_input.name, ("data", ""))
        # An image is data even where, far downstream, it decides a count or a scale.
        is_data = graph_input.dtype.kind == "f" and len(graph_input.dims or ()) > 1 and role != "weights"
        return "data" if is_data else role

    def operands(self) -> Feeds:
        """Values for the inputs that decide shapes, such as pads. They are the same in every set."""
        feeds = {}
        for graph_input in self.graph_inputs:
            ask = f"Give it with --input {graph_input.name}=FILE."
            if graph_input.dtype.kind == "O":
                raise InputsNeeded(
                    f"padfuzz cannot make up the strings of the input {graph_input.name!r}.", ask
                )
            if self.role(graph_input) != "structure":
                continue
            length = graph_input.dims[0] if graph_input.dims else None
            values = None
            if graph_input.name in self.readers and isinstance(length, int) and 0 < length < 2 * limits.RANK:
                node, position = self.readers[graph_input.name]
                values = OPS[node.op].default_operand(node, position, length)
            if values is None:
                op = self.roles[graph_input.name][1]
                raise InputsNeeded(
                    f"The input {graph_input.name!r} decides the shape of a {op}, so it cannot be made up.",
                    ask,
                )
            feeds[graph_input.name] = np.array(values, graph_input.dtype)
        return feeds

    def sets(self, shapes: Mapping[str, Shape]) -> list[Feeds]:
        """One set of inputs of these shapes for each pattern."""
        return [self.one_set(shapes, pattern) for pattern in PATTERNS]

    def one_set(self, shapes: Mapping[str, Shape], pattern: str = "fractions") -> Feeds:
        """A set of inputs of these shapes. By default its pattern is the one that is most like real data."""
        total = element_count(shapes)
        if total > limits.MADE_UP_ELEMENTS:
            raise InputsNeeded(
                f"The inputs to make up have {total:,} elements; the limit is {limits.MADE_UP_ELEMENTS:,}.",
                "Give them with --input, or choose smaller sizes with --shape.",
            )
        feeds = self.operands()
        for position, graph_input in enumerate(
            [graph_input for graph_input in self.graph_inputs if graph_input.name not in feeds]
        ):
            values = self._values(graph_input, math.prod(shapes[graph_input.name]), pattern)
            # Each input is rotated by its position, or two of one shape would be equal.
            feeds[graph_input.name] = np.roll(values, position).reshape(shapes[graph_input.name])
        return feeds

    def _table_length(self, graph_input: GraphInput) -> int:
        """How many indices are surely valid: 1, unless the input does nothing but look up constants."""
        lengths = []
        for node in self.case.nodes:
            if graph_input.name in node.inputs and node.op not in ops_with(Trait.SHAPE_ONLY):
                table = self.case.initializers.get(node.inputs[0])
                if node.op != LOOKUP or table is None or node.attrs.get("axis", 0) or not table.ndim:
                    return 1
                lengths.append(len(table))
        return max(1, min(lengths, default=1))

    def _values(self, graph_input: GraphInput, size: int, pattern: str) -> np.ndarray:
        """A flat array of made-up values for one input."""
        role = self.role(graph_input)
        dtype = graph_input.dtype
        if role == "index" and "int" in dtype.name:
            # A long cycle, so that the samples of a batch differ even if the table has only two rows.
            return (np.arange(size) ** 2 % _INDEX_PERIOD % self._table_length(graph_input)).astype(dtype)
        if role == "scale":
            return (0.5 ** (1 + np.arange(size) % 3)).astype(dtype)
        if role == "weights":
            name = "signed-weights"
        elif pattern == "fractions":
            name = "mixed"  # These whole numbers are scaled to below 1 at the end.
        else:
            name = pattern
        source = dtype.name if dtype.name in ("float32", "float64", "float16") else "int8"
        values = Tensor((size,), source, name).array()
        if dtype.kind == "b":
            return values > 0
        if dtype.kind == "u" and dtype.itemsize > 1:
            values = np.abs(values)
        if pattern == "fractions" and "float" in dtype.name and role != "weights":
            values = values / 2 ** int(np.abs(values).max(initial=1)).bit_length()
        return values.astype(dtype)
