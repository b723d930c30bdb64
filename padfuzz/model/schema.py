"""Whether a case uses only the attributes, operands and types that its opset has.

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


@cache
def _fits(
    op: str,
    opset: int,
    kinds: tuple[tuple[str, bool], ...],
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
) -> bool:
    """`kinds` has each attribute's name, and whether it is a float: LpPool's `p` was one at opset 1."""
    attributes = dict(kinds)
    if not onnx.defs.has(op, opset, ""):
        return op == UNDEFINED_OP
    schema = onnx.defs.get_schema(op, opset)
    required = {name for name, attribute in schema.attributes.items() if attribute.required}
    if not required <= set(attributes) <= set(schema.attributes):
        return False
    floats = {name for name, attribute in schema.attributes.items() if attribute.type == _FLOAT}
    if any(is_float != (name in floats) for name, is_float in kinds):
        return False
    if not (schema.min_input <= len(inputs) <= schema.max_input and len(outputs) <= schema.max_output):
        return False
    allowed = {
        constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints
    }
    bound: dict[str, str] = {}
    for formals, dtypes in ((schema.inputs, inputs), (schema.outputs, outputs)):
        for i, dtype in enumerate(dtypes):
            parameter = formals[min(i, len(formals) - 1)].type_str
            name = f"tensor({_TYPE_NAMES.get(dtype, dtype)})"
            if dtype and (
                name not in allowed.get(parameter, [parameter]) or bound.setdefault(parameter, name) != name
            ):
                return False
    return True


def fits_schemas(case: Case, values: Mapping[str, np.ndarray]) -> bool:
    def types(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple([name and values[name].dtype.name for name in names])

    def kinds(attrs: Mapping[str, object]) -> tuple[tuple[str, bool], ...]:
        return tuple([(name, isinstance(value, float | np.floating)) for name, value in attrs.items()])

    return all(
        _fits(op, case.opset, kinds(attrs), types(ins), types(outs)) for op, ins, outs, attrs in case.nodes
    )
