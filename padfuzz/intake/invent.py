"""Making up values for the inputs that a report leaves out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from padfuzz.errors import InputError
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import limits
from padfuzz.intake.op_rules import LOOKUP
from padfuzz.intake.signature import Shape, Slot
from padfuzz.model.case import Case
from padfuzz.model.plan import Tensor
from padfuzz.ops import OPS, operand_roles, ops_with
from padfuzz.ops.core.traits import Trait

PATTERNS = ("negative", "mixed", "positive", "fractions")
_INDEX_PERIOD = 2039
"""A prime, so that no usual length of a sequence is a multiple of it."""


def element_count(shapes: Mapping[str, Shape]) -> int:
    """The number that the limit on made-up elements applies to. An empty axis does not hide the others."""
    return sum(math.prod(size or 1 for size in shape) for shape in shapes.values())


class Inventor:
    def __init__(self, case: Case, slots: Sequence[Slot]) -> None:
        self.case, self.slots = case, slots
        self.roles: dict[str, tuple[str, str]] = {}
        for node in reversed(case.nodes):
            inherited = next((self.roles[y] for y in node.outputs if y in self.roles), None)
            if inherited and node.op not in ops_with(Trait.SHAPE_ONLY):
                for name in filter(None, node.inputs):
                    self.roles.setdefault(name, inherited)
            roles = operand_roles(node.op)
            for role, positions in roles.items():
                self.roles |= {x: (role, node.op) for i, x in enumerate(node.inputs) if x and i in positions}
        self.readers = {
            x: (node, i) for node in case.nodes if node.op in OPS for i, x in enumerate(node.inputs)
        }

    def role(self, slot: Slot) -> str:
        role, _ = self.roles.get(slot.name, ("data", ""))
        # An image is data even where, far downstream, it decides a count or a scale.
        is_data = slot.dtype.kind == "f" and len(slot.dims or ()) > 1 and role != "weights"
        return "data" if is_data else role

    def operands(self) -> Feeds:
        """The inputs that decide shapes, which are the same in every set."""
        feeds = {}
        for slot in self.slots:
            ask = f"Give it with --input {slot.name}=FILE."
            if slot.dtype.kind == "O":
                raise InputError(f"padfuzz cannot make up the strings of the input {slot.name!r}. {ask}")
            if self.role(slot) != "structure":
                continue
            length, values = slot.dims[0] if slot.dims else None, None
            if slot.name in self.readers and isinstance(length, int) and 0 < length < 2 * limits.RANK:
                node, position = self.readers[slot.name]
                values = OPS[node.op].made_up(node, position, length)
            if values is None:
                op = self.roles[slot.name][1]
                raise InputError(
                    f"The input {slot.name!r} decides the shape of a {op}, so it cannot be made up. {ask}"
                )
            feeds[slot.name] = np.array(values, slot.dtype)
        return feeds

    def sets(self, shapes: Mapping[str, Shape]) -> list[Feeds]:
        """One set for each pattern."""
        return [self.one_set(shapes, pattern) for pattern in PATTERNS]

    def one_set(self, shapes: Mapping[str, Shape], pattern: str = "fractions") -> Feeds:
        """By default the pattern is the one that is most like real data."""
        total = element_count(shapes)
        if total > limits.MADE_UP_ELEMENTS:
            raise InputError(
                f"The inputs to make up have {total:,} elements; the limit is {limits.MADE_UP_ELEMENTS:,}. "
                "Give them with --input, or choose smaller sizes with --shape."
            )
        feeds = self.operands()
        for position, slot in enumerate([slot for slot in self.slots if slot.name not in feeds]):
            values = self._values(slot, math.prod(shapes[slot.name]), pattern)
            # Each input is rotated by its position, or two of one shape would be equal.
            feeds[slot.name] = np.roll(values, position).reshape(shapes[slot.name])
        return feeds

    def _table_length(self, slot: Slot) -> int:
        """How many indices are surely valid: 1, unless the input does nothing but look up constants."""
        lengths = []
        for node in self.case.nodes:
            if slot.name in node.inputs and node.op not in ops_with(Trait.SHAPE_ONLY):
                table = self.case.initializers.get(node.inputs[0])
                if node.op != LOOKUP or table is None or node.attrs.get("axis", 0) or not table.ndim:
                    return 1
                lengths.append(len(table))
        return max(1, min(lengths, default=1))

    def _values(self, slot: Slot, size: int, pattern: str) -> np.ndarray:
        role, dtype = self.role(slot), slot.dtype
        if role == "index" and "int" in dtype.name:
            # A long cycle, so that the samples of a batch differ even if the table has only two rows.
            return (np.arange(size) ** 2 % _INDEX_PERIOD % self._table_length(slot)).astype(dtype)
        if role == "scale":
            return (0.5 ** (1 + np.arange(size) % 3)).astype(dtype)
        name = "signed-weights" if role == "weights" else "mixed" if pattern == "fractions" else pattern
        source = dtype.name if dtype.name in ("float32", "float64", "float16") else "int8"
        values = Tensor((size,), source, name).array()
        if dtype.kind == "b":
            return values > 0
        if dtype.kind == "u" and dtype.itemsize > 1:
            values = np.abs(values)
        if pattern == "fractions" and "float" in dtype.name and role != "weights":
            values = values / 2 ** int(np.abs(values).max(initial=1)).bit_length()
        return values.astype(dtype)
