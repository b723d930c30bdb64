"""What an op's schema says about a kept node: its axes, its flags, its words, and its form at other opsets.

The schemas state most of this only in prose, so the rules here go by names and descriptions.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx.defs import OpSchema

from padfuzz.intake.op_rules import permitted_words
from padfuzz.like.kept import KEPT, KeptNode, with_attribute
from padfuzz.model.decode import attribute_value
from padfuzz.model.plan import Step, Tensor, literal
from padfuzz.ops import ops_with
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Invalid, require

NEGATIVE_AXES_SINCE = 11
"""The opset from which an axis may count from the back. The checker does not enforce this."""
_FLAG = re.compile(
    r"\b(whether|if (set|true|false|1|0|nonzero)|true|false|or not|(set to|is|=) ?[01]|flag|apply)\b", re.I
)
_TYPE_CODE = re.compile(r"data ?type|precision|element type|TensorProto", re.I)
_QUOTED_WORD = re.compile(r"""["'`](\w+)["'`]""")
_FROM_THE_BACK = re.compile(r"within bounds \[-s|negative ind", re.I)
_FRACTION = re.compile(r"\[0, ?1[)\]]")


def is_axis(name: str) -> bool:
    """Whether an attribute or an operand of this name holds one axis, or a list of axes."""
    return name in ("axis", "axes") or name.endswith("_axis")


def default_of(attribute: OpSchema.Attribute) -> Any:
    """An attribute's default, or None if its schema states none."""
    return attribute_value(attribute.default_value) if attribute.default_value.name else None


def is_flag(attribute: OpSchema.Attribute) -> bool:
    """Whether an integer attribute means yes or no."""
    return default_of(attribute) in (None, 0, 1) and bool(_FLAG.search(attribute.description))


def must_stay(schema: OpSchema, attribute: OpSchema.Attribute) -> bool:
    """Whether an attribute is left alone: it names a type, or one of its values leaves the result open."""
    if attribute.type == OpSchema.AttrType.INT and _TYPE_CODE.search(attribute.description):
        return not is_axis(attribute.name)
    return bool(re.search(f'"{attribute.name}" is [^.]*undefined', schema.doc or ""))


def is_fraction(description: str) -> bool:
    """Whether a description confines a number to lie between 0 and 1."""
    return bool(_FRACTION.search(description))


def words_of(schema: OpSchema, attribute: OpSchema.Attribute, opset: int) -> Sequence[str]:
    """The values of a string attribute, as far as they are known or its description lists them."""
    if known := permitted_words(schema.name, attribute.name, opset):
        return [word for word in known if word]
    text = attribute.description
    listed = _QUOTED_WORD.findall(text)
    if not listed and ":" in text:  # As in "Type of reduction to apply: none (default), add, mul."
        first_sentence = re.sub(r"\(.*?\)", "", text.partition(":")[2].partition(".")[0])
        listed = [word.strip() for word in first_sentence.split(",")]
    # A list that lacks the default is one of something else.
    if default_of(attribute) not in listed:
        return []
    return [word for word in dict.fromkeys(listed) if word.isidentifier()]


def broadcasts(schema: OpSchema | None) -> bool:
    """Whether the spec lets the operands of an op broadcast."""
    return schema is not None and "broadcast" in (schema.doc or "").lower()


def formal_input(schema: OpSchema | None, slot: int) -> OpSchema.FormalParameter | None:
    """What a schema says of the operand in a slot. Its last operand may stand for several."""
    if schema is None or not schema.inputs:
        return None
    return schema.inputs[min(slot, len(schema.inputs) - 1)]


def operand_name(schema: OpSchema | None, slot: int) -> str:
    """The name that a schema gives the operand in a slot, or "" without a schema."""
    formal = formal_input(schema, slot)
    return formal.name if formal else ""


def takes_negative_indices(schema: OpSchema | None, slot: int) -> bool:
    """Whether the spec lets the indices in a slot count from the back. The checker does not enforce this."""
    formal = formal_input(schema, slot)
    if schema is None or formal is None:
        return False
    return bool(_FROM_THE_BACK.search(f"{formal.description} {schema.doc}"))


def forbids_duplicate_indices(schema: OpSchema | None) -> bool:
    """Whether an op writes at its indices, so that the spec gives no result if one comes twice."""
    return schema is not None and any(formal.name == "updates" for formal in schema.inputs)


def with_operand(step: Step, slot: int, operand: str | Tensor) -> Step:
    """The step with an optional operand set, or left out if it is ""."""
    inputs = [*step.inputs, *[""] * (slot + 1 - len(step.inputs))]
    inputs[slot] = operand
    while inputs and isinstance(inputs[-1], str) and not inputs[-1]:
        inputs.pop()
    return step._replace(inputs=tuple(inputs))


def _slot_named(schema: OpSchema, name: str) -> int | None:
    return next((slot for slot, formal in enumerate(schema.inputs) if formal.name == name), None)


def axes_of(step: Step, schema: OpSchema) -> dict[str, Any]:
    """The axis settings of a kept node by name: an int, a tuple, or None for one that is left out.

    Each is an attribute or a constant operand.
    """
    attrs = step.attrs[KEPT].attrs
    found = {name: attrs.get(name) for name in sorted(schema.attributes) if is_axis(name)}
    for slot, formal in enumerate(schema.inputs):
        operand = step.operand(slot)
        if is_axis(formal.name) and isinstance(operand, Tensor):
            values = operand.array()
            found[formal.name] = tuple(values.tolist()) if values.ndim else int(values)
        elif is_axis(formal.name) and not operand:
            found[formal.name] = None
    return found


def with_setting(step: Step, schema: OpSchema, name: str, value: Any) -> Step:
    """The step with a value for an attribute, or for the constant operand of that name. None removes it."""
    slot = _slot_named(schema, name)
    if slot is None:
        return with_attribute(step, name, value)
    if value is None:
        return with_operand(step, slot, "")
    return with_operand(
        step, slot, literal(value, "float32" if np.asarray(value).dtype.kind == "f" else "int64")
    )


def at_opset(step: Step, old_opset: int, new_opset: int) -> Step:
    """A kept node in the form of another opset, where an attribute may be an operand. Raises Invalid."""
    kept: KeptNode = step.attrs[KEPT]
    old, new = kept.schema(old_opset), kept.schema(new_opset)
    if old is None:
        return step
    if new is None:
        raise Invalid(f"opset {new_opset} has no {kept.op}")
    for name, value in kept.attrs.items():
        if name in new.attributes:
            continue
        step = with_attribute(step, name, None)
        if _slot_named(new, name) is not None:
            step = with_setting(step, new, name, value)
        else:
            require(value == default_of(old.attributes[name]), f"opset {new_opset} has no {name}")
    for slot, formal in enumerate(old.inputs):
        operand = step.operand(slot)
        if formal.name in new.attributes and isinstance(operand, Tensor):
            step = with_attribute(with_operand(step, slot, ""), formal.name, operand.array().tolist())
    if new_opset < NEGATIVE_AXES_SINCE <= old_opset:
        given = [axes for axes in axes_of(step, new).values() if axes is not None]
        require(all(np.min(axes, initial=0) >= 0 for axes in given), "an axis is negative")
    return step


def _signature(schema: OpSchema) -> object:
    """What two ops have in common if a node of the one can be given the other."""
    keeps_type = schema.inputs[0].type_str == schema.outputs[0].type_str
    return sorted(schema.attributes), len(schema.inputs), len(schema.outputs), keeps_type


@cache
def _ops_by_signature(opset: int) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    for name in sorted(names - ops_with(Trait.RANDOM)):
        if onnx.defs.has(name, opset, "") and (schema := onnx.defs.get_schema(name, opset)).inputs:
            found.setdefault(repr(_signature(schema)), []).append(name)
    return found


def similar_ops(schema: OpSchema, opset: int) -> list[str]:
    """The other ops that have the same attributes and as many operands, as ReduceMax is to ReduceMean."""
    if schema.domain or not schema.inputs:
        return []
    return [
        name for name in _ops_by_signature(opset).get(repr(_signature(schema)), ()) if name != schema.name
    ]
