"""Making up values for the inputs that a report leaves out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from padfuzz.errors import InputError
from padfuzz.intake import limits
from padfuzz.intake.signature import Feeds, Shape, Slot
from padfuzz.model.case import Case
from padfuzz.model.plan import Tensor

PATTERNS = ("negative", "mixed", "positive", "fractions")

# The operands, by position, for which arbitrary numbers would be invalid or would blur the result.
_ROLES: dict[str, dict[str, tuple[int, ...]]] = {
    "structure": {
        **dict.fromkeys(
            ("Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "Split", "TopK", "Upsample"), (1,)
        ),
        **dict.fromkeys(("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd", "CumSum"), (1,)),
        "Pad": (1, 3),
        "Slice": (1, 2, 3, 4),
        "Resize": (1, 2, 3),
        "MaxUnpool": (1, 2),
        "ConstantOfShape": (0,),
        "Range": (0, 1, 2),
    },
    "index": dict.fromkeys(("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"), (1,)),
    "scale": {
        "QuantizeLinear": (1,),
        "DequantizeLinear": (1,),
        "QLinearConv": (1, 4, 6),
        "BatchNormalization": (4,),
    },
    "weights": {"Conv": (1, 2), "ConvTranspose": (1, 2), "ConvInteger": (1,), "QLinearConv": (3, 8)},
}


class Inventor:
    def __init__(self, case: Case, slots: Sequence[Slot]) -> None:
        self.slots = slots
        self.roles: dict[str, tuple[str, str]] = {}
        for node in reversed(case.nodes):
            inherited = next((self.roles[y] for y in node.outputs if y in self.roles), None)
            if inherited and node.op not in ("Shape", "Size"):
                for name in filter(None, node.inputs):
                    self.roles.setdefault(name, inherited)
            for role, ops in _ROLES.items():
                for position in ops.get(node.op, ()):
                    if position < len(node.inputs) and node.inputs[position]:
                        self.roles[node.inputs[position]] = (role, node.op)
        self.pads = {node.inputs[1]: node for node in case.nodes if node.op == "Pad" and len(node.inputs) > 1}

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
            length = slot.dims[0] if slot.dims else None
            if (
                slot.name not in self.pads
                or not isinstance(length, int)
                or length not in range(2, 2 * limits.RANK, 2)
            ):
                op = self.roles[slot.name][1]
                raise InputError(
                    f"The input {slot.name!r} decides the shape of a {op}, so it cannot be made up. {ask}"
                )
            rank, has_axes = length // 2, any(self.pads[slot.name].inputs[3:])
            side = [int(has_axes or rank < 3 or axis >= 2) for axis in range(rank)]
            feeds[slot.name] = np.array(side * 2, slot.dtype)
        return feeds

    def sets(self, shapes: Mapping[str, Shape]) -> list[Feeds]:
        """One set for each pattern."""
        total = sum(math.prod(size or 1 for size in shape) for shape in shapes.values())
        if total > limits.MADE_UP_ELEMENTS:
            raise InputError(
                f"The inputs to make up have {total:,} elements; the limit is {limits.MADE_UP_ELEMENTS:,}. "
                "Give them with --input, or choose smaller sizes with --shape."
            )
        operands = self.operands()
        free = [slot for slot in self.slots if slot.name not in operands]
        # Each input is rotated by its position, or two of one shape would be equal.
        return [
            operands
            | {
                s.name: np.roll(self._values(s, math.prod(shapes[s.name]), p), i).reshape(shapes[s.name])
                for i, s in enumerate(free)
            }
            for p in PATTERNS
        ]

    def _values(self, slot: Slot, size: int, pattern: str) -> np.ndarray:
        role, dtype = self.role(slot), slot.dtype
        if role == "index" and "int" in dtype.name:
            return np.zeros(size, dtype)  # The one index that every axis has.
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
