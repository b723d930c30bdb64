"""Checks that a case uses only the attributes, operands and types that its opset has.

onnx's full check would tell too, but it runs shape inference, which is slow and is itself under test.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

import numpy as np
import onnx

from padfuzz.model.case import UNDEFINED_OP, Case

_TYPE_NAMES = {"float32": "float", "float64": "double"}
_FLOAT = onnx.defs.OpSchema.AttrType.FLOAT


def _attributes_fit(schema: onnx.defs.OpSchema, is_float: dict[str, bool]) -> bool:
    """Whether a node has every required attribute and no unknown one.

    `is_float` has its attributes, and must match the schema too: LpPool's `p` was a float at opset 1.
    """
    required = {name for name, attribute in schema.attributes.items() if attribute.required}
    if not required <= set(is_float) <= set(schema.attributes):
        return False
    return all(given == (schema.attributes[name].type == _FLOAT) for name, given in is_float.items())


def _types_fit(schema: onnx.defs.OpSchema, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> bool:
    """Whether each operand and output has a type that is allowed, and those of one type parameter agree."""
    allowed = {
        constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints
    }
    bound: dict[str, str] = {}
    for formals, dtypes in ((schema.inputs, inputs), (schema.outputs, outputs)):
        for i, dtype in enumerate(dtypes):
            if not dtype:
                continue
            parameter = formals[min(i, len(formals) - 1)].type_str  # The last formal may be variadic.
            name = f"tensor({_TYPE_NAMES.get(dtype, dtype)})"
            if name not in allowed.get(parameter, [parameter]):
                return False
            if bound.setdefault(parameter, name) != name:
                return False
    return True


@cache
def _fits(
    op: str,
    opset: int,
    attributes: tuple[tuple[str, bool], ...],
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
) -> bool:
    """Checks one node, which is described by hashable values so that the answer can be cached."""
    if not onnx.defs.has(op, opset, ""):
        return op == UNDEFINED_OP
    schema = onnx.defs.get_schema(op, opset)
    if schema.deprecated:  # onnx's checker refuses such a node.
        return False
    if not schema.min_input <= len(inputs) <= schema.max_input or len(outputs) > schema.max_output:
        return False
    return _attributes_fit(schema, dict(attributes)) and _types_fit(schema, inputs, outputs)


def fits_schemas(case: Case, values: Mapping[str, np.ndarray]) -> bool:
    """Whether every node of a case fits its op's schema. `values` has all the graph's values."""

    def types(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple([values[name].dtype.name if name else "" for name in names])

    for node in case.nodes:
        attributes = tuple(
            [(name, isinstance(value, float | np.floating)) for name, value in node.attrs.items()]
        )
        if not _fits(node.op, case.opset, attributes, types(node.inputs), types(node.outputs)):
            return False
    return True
