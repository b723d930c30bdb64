"""Changes to a kept node, as far as its op's schema tells what is valid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import onnx
from onnx.defs import OpSchema

from padfuzz.like.edit import PlanEdit, other_number, shuffled
from padfuzz.like.kept import KEPT, KeptNode, with_kept
from padfuzz.like.schemas import (
    NEGATIVE_AXES_SINCE,
    axes_of,
    default_of,
    is_axis,
    is_flag,
    is_fraction,
    must_stay,
    similar_ops,
    with_operand,
    with_setting,
    words_of,
)
from padfuzz.like.values import LARGEST_CONSTANT
from padfuzz.model.plan import Tensor
from padfuzz.ops.core.base import Choices
from padfuzz.ops.core.features import StepContext

_TYPES = OpSchema.AttrType
_AXIS_CHANGES = ("moved", "moved", "negative", "reordered", "added", "dropped", "absent")
_AXIS_SHARE = 2  # An axis has more values than a flag, and so is changed this many times as often.


def _other_axes(choices: Choices, axes: Sequence[int], rank: int, *, may_be_negative: bool) -> list[int]:
    """Draws a list of distinct axes that differs in one way. An empty one is left out of the node."""
    axes = list(axes)
    free = [axis for axis in range(rank) if axis not in axes and axis - rank not in axes]
    how = choices.pick(_AXIS_CHANGES) if axes else "added"
    position = choices.pick(range(len(axes) or 1))
    if how == "moved" and free:
        axes[position] = choices.pick(free) - (rank if axes[position] < 0 else 0)
    elif how == "added" and free:
        axes.insert(choices.pick((0, len(axes))), choices.pick(free))
    elif how == "negative" and may_be_negative:
        for i in range(len(axes)) if choices.chance(60) else [position]:
            axes[i] += rank if axes[i] < 0 else -rank
    elif how == "reordered":
        axes = axes[1:] + axes[:1]
    elif how == "dropped":
        del axes[position]
    elif how == "absent":
        return []
    return axes


def _other_axis_setting(choices: Choices, context: StepContext, name: str, value: Any) -> Any:
    rank = max(context.x.ndim, context.y.ndim)  # The axes of Unsqueeze are those of its output.
    may_be_negative = context.plan.opset >= NEGATIVE_AXES_SINCE
    if name.endswith("axes"):
        return _other_axes(choices, value or (), rank, may_be_negative=may_be_negative) or None
    axes = [*range(rank), *(range(-rank, 0) if may_be_negative else ())]
    axis = choices.pick([other for other in (*axes, None) if other != value])
    return (axis,) if isinstance(value, tuple) and axis is not None else axis


def _other_values(choices: Choices, attribute: OpSchema.Attribute, value: Any) -> list[Any]:
    """Some other values for an attribute that holds numbers. `value` is its present one, or its default."""
    if attribute.type == _TYPES.INT and is_flag(attribute):
        return [0 if value else 1]
    if attribute.type == _TYPES.INT and value is not None:
        # A count of 0 is mostly invalid, and onnx's inference may divide by it.
        return [n for n in (value + 1, value - 1, 2 * value) if n > 0 and n != value]
    if attribute.type == _TYPES.FLOAT and value is not None:
        other = other_number(choices, value, is_fraction=is_fraction(attribute.description))
        # Such a number guards a division or scales one, where a negative one may well be forbidden.
        return [abs(other) if value > 0 else other]
    if attribute.type in (_TYPES.INTS, _TYPES.FLOATS) and value:
        position = choices.pick(range(len(value)))
        numbers = [n for n in (value[position] + 1, value[position] - 1) if n >= min(1, *value)]
        return [(*value[:position], n, *value[position + 1 :]) for n in numbers]
    return []


def _suits_any_operands(attribute: OpSchema.Attribute) -> bool:
    return attribute.type in (_TYPES.FLOAT, _TYPES.STRING) or (
        attribute.type == _TYPES.INT and is_flag(attribute)
    )


def another_attribute(choices: Choices, context: StepContext, schema: OpSchema) -> Iterator[PlanEdit]:
    """Another value for an attribute or an operand of axes, or a default that is written out or left out."""
    kept: KeptNode = context.attrs[KEPT]
    axes = axes_of(context.step, schema)
    others = [
        name for name, a in sorted(schema.attributes.items()) if not (is_axis(name) or must_stay(schema, a))
    ]
    if not kept.can_run:  # Only running it would tell which axes and counts suit its operands.
        axes = {}
        others = [name for name in others if _suits_any_operands(schema.attributes[name])]
    if not axes and not others:
        return
    name = choices.pick([*others, *list(axes) * _AXIS_SHARE])
    if name in axes:
        value = _other_axis_setting(choices, context, name, axes[name])
    else:
        attribute = schema.attributes[name]
        given, default = kept.attrs.get(name), default_of(attribute)
        present = default if given is None else given
        options: list[Any]
        if attribute.type == _TYPES.STRING:
            options = [word for word in words_of(schema, attribute, context.plan.opset) if word != present]
        else:
            options = _other_values(choices, attribute, present)
        respelt = default if given is None else None
        if default is not None and (not options or choices.chance(30)):
            options = [respelt]
        if not options:
            return
        value = choices.pick(options)
    yield PlanEdit(f"{kept.op} {name}", context.replaced(with_setting(context.step, schema, name, value)))


def another_optional_operand(choices: Choices, context: StepContext, schema: OpSchema) -> Iterator[PlanEdit]:
    """Without an optional operand, or with a bias. Other operands have shapes that only the prose gives."""
    step = context.step
    optional = [
        (slot, formal)
        for slot, formal in enumerate(schema.inputs)
        if formal.option == OpSchema.FormalParameterOption.Optional and not is_axis(formal.name)
    ]
    if not optional or step.attrs[KEPT].captured:
        return
    slot, formal = choices.pick(optional)
    what = f"{schema.name} {formal.name}"
    if step.operand(slot):
        yield PlanEdit(what, context.replaced(with_operand(step, slot, "")))
    elif formal.type_str == schema.inputs[0].type_str and "bias" in formal.description.lower():
        before = step.operand(slot - 1)
        like_the_one_before = [before.shape] if isinstance(before, Tensor) and len(before.shape) < 2 else []
        for shape in (*like_the_one_before, context.y.shape[-1:], context.y.shape[1:2]):
            operand = Tensor(shape, context.x.dtype.name, "signed-weights", most=LARGEST_CONSTANT)
            yield PlanEdit(what, context.replaced(with_operand(step, slot, operand)))


def a_similar_op(choices: Choices, context: StepContext, schema: OpSchema) -> Iterator[PlanEdit]:
    """Another op that takes the same attributes and operands."""
    kept: KeptNode = context.attrs[KEPT]
    for name in shuffled(choices, similar_ops(schema, context.plan.opset))[:3] if kept.can_run else ():
        proto = onnx.NodeProto(op_type=name, attribute=kept.proto.attribute)
        yield PlanEdit(f"another op for {kept.op}", context.replaced(with_kept(context.step, proto=proto)))
