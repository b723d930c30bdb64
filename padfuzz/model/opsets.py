"""What each opset has, according to the installed onnx's schemas."""

from __future__ import annotations

from functools import cache
from typing import Any

import onnx

from padfuzz.model.decode import attribute_value

CHECKED_OPSET = 29
"""The newest opset whose text the interpreter was checked against."""
NEWEST = min(CHECKED_OPSET, onnx.defs.onnx_opset_version())
"""The newest opset that is drawn: both the interpreter and the installed onnx know it."""
PER_AXIS_SINCE = 13
"""The opset from which DequantizeLinear takes a scale for each position along an axis."""


@cache
def versions_of(op: str) -> list[int]:
    """The opsets at which an op changes."""
    opsets = (opset for opset in range(1, NEWEST + 1) if onnx.defs.has(op, opset, ""))
    return sorted({onnx.defs.get_schema(op, opset).since_version for opset in opsets})


@cache
def has_attribute(op: str, name: str, opset: int) -> bool:
    """Whether an op has an attribute at this opset."""
    return name in onnx.defs.get_schema(op, opset).attributes


@cache
def default_attributes(op: str, opset: int) -> dict[str, Any]:
    """The attributes of an op that have a default at this opset, with that default."""
    if not onnx.defs.has(op, opset, ""):
        return {}
    attributes = onnx.defs.get_schema(op, opset).attributes
    return {name: attribute_value(a.default_value) for name, a in attributes.items() if a.default_value.name}


@cache
def operand_count(op: str, opset: int) -> int:
    """The number of operands that an op has with all its optional ones. One that repeats counts once."""
    if not onnx.defs.has(op, opset, ""):
        return 0
    return len(onnx.defs.get_schema(op, opset).inputs)


@cache
def ir_version(opset: int) -> int:
    """The lowest IR version for an opset.

    It is at least 4, because before that a graph input could override any initializer.
    """
    return max(4, min(row[1] for row in onnx.helper.VERSION_TABLE if row[2] >= opset))
