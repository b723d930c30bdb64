"""What reading a user's model needs to know of ops, most of which the interpreter lacks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from padfuzz.model.case import Node

SHAPE_ONLY = ("Shape", "Size")
"""Their result does not depend on the values of their input."""
NO_COPY = ("Shape", "Reshape")
"""They can be evaluated on a placeholder of any size."""
MOVES_CHANNELS = "Transpose"
"""An input that goes straight into this is taken to have its channels last."""
_SHAPED = (
    "Tile",
    "Split",
    "TopK",
    "Upsample",
    "CumSum",
    *(f"Reduce{s}" for s in ("Mean", "Sum", "Max", "Min", "Prod")),
)
OPERAND_ROLES: dict[str, Mapping[str, Sequence[int]]] = {
    **{op: {"structure": (1,)} for op in _SHAPED},
    **{op: {"index": (1,)} for op in ("GatherElements", "GatherND", "ScatterElements", "ScatterND")},
    "RoiAlign": {"index": (2,)},
    "Range": {"structure": (0, 1, 2)},
}
"""The operands for which arbitrary numbers would be invalid, or would blur the result. Beside "structure",
which decides a shape, and "index", the ops of the interpreter have "scale" and "weights"."""


def misfit(node: Node, shapes: Sequence[Sequence[Any] | None]) -> str:
    """A rule about sizes that the node breaks, and that onnx's inference does not enforce."""
    if node.op != "Gemm":
        return ""
    a, b = (shape or (None, None) for shape in shapes[:2])
    inner = {a[0 if node.attrs.get("transA") else 1], b[1 if node.attrs.get("transB") else 0]}
    return "the inner sizes differ" if len(inner - {None}) > 1 else ""
