"""Edits to a plan that each op does in its own way, and the repair that follows any edit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from padfuzz.model.edits import retyped, with_feeds, with_step, with_steps
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops import DRAWN, OPS
from padfuzz.ops.core.features import Parameter, taken
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Invalid, Undefined, Unknown, as_invalid

SIZE = "size"
"""The name of a feed's parameters."""
_LARGEST_PROBE = 7  # The first size that picks no vectorized kernel.


def main_step(plan: Plan) -> int:
    """The index of the step that a case is about: the last one of the highest focus."""
    return max(range(len(plan.steps)), key=lambda i: (OPS[plan.steps[i].op].focus, i))


def lead_axes(plan: Plan) -> int:
    """The number of axes before the spatial ones: 2 if any step has a batch and channels, and else 0."""
    return max(OPS[step.op].lead_axes for step in plan.steps)


def repaired(plan: Plan) -> Plan:
    """The plan with each step made to fit its input.

    A feed that is only ever a further operand follows its step, as a constant would. Raises Invalid,
    Undefined or Unknown if a step cannot be made to fit.
    """
    sem, types, steps = Semantics(plan.opset, {}), dict(plan.feeds), []
    read = {name for step in plan.steps for name in step.names_read}
    following = plan.feeds.keys() - {
        step.inputs[0] for step in plan.steps if isinstance(step.operand(0), str) and step.inputs
    }

    def inputs(step: Step) -> list[Tensor | None]:
        return [types.get(x) if isinstance(x, str) else x for x in step.inputs]

    for step in plan.steps:
        op = OPS[step.op]
        slots = {slot: x for slot, x in enumerate(step.inputs) if isinstance(x, str) and x in following}
        for slot, name in slots.items():
            step = step.with_input(slot, types[name])
        with as_invalid(step.op):
            step = op.repair(step, inputs(step))
            if read.intersection(step.outputs):
                types.update(zip(step.outputs, op.infer(step, inputs(step), sem), strict=False))
        for slot, name in slots.items():
            types[name], step = inputs(step)[slot] or types[name], step.with_input(slot, name)
        steps.append(step)
    return plan._replace(feeds={name: types[name] for name in plan.feeds}, steps=tuple(steps))


def try_repaired(plan: Plan) -> Plan | None:
    """As `repaired`, but None if a step cannot be made to fit."""
    try:
        return repaired(plan)
    except (Invalid, Undefined, Unknown):
        return None


class Owned(NamedTuple):
    """A parameter, with the name of its feed or the index of its step."""

    owner: str | int
    parameter: Parameter


def parameters(plan: Plan) -> list[Owned]:
    """Every whole number in a plan that can be changed alone: its inputs' sizes, and its steps' own."""
    found = [
        Owned(name, Parameter(SIZE, axis, size, 1, axis, most=_LARGEST_PROBE))
        for name, x in plan.feeds.items()
        for axis, size in enumerate(x.shape)
        if size
    ]
    return found + [Owned(i, p) for i, step in enumerate(plan.steps) for p in OPS[step.op].parameters(step)]


def with_parameter(plan: Plan, owned: Owned, value: int) -> Plan:
    """The plan with one of its numbers changed. It may need repair."""
    owner, parameter = owned
    if isinstance(owner, str):
        x = plan.feeds[owner]
        return plan._replace(feeds=plan.feeds | {owner: x._replace(shape=parameter.put(x.shape, value))})
    step = plan.steps[owner]
    return with_step(plan, owner, OPS[step.op].with_parameter(step, parameter, value))


def with_axes(plan: Plan, axes: Sequence[int | None]) -> Plan:
    """The plan in which every tensor has just these of its axes. None is a new axis of size 1."""
    plan = with_steps(plan, lambda step: OPS[step.op].with_axes(step, axes))
    return with_feeds(plan, lambda x: x._replace(shape=taken(x.shape, axes, 1)))


def with_op(plan: Plan, index: int, name: str, x: Tensor) -> Plan:
    """The plan with another op in one step, with the same windows where it has any.

    `x` is the step's input.
    """
    op, rank = DRAWN[name], len(x.shape)
    if op.lead_axes and rank <= op.lead_axes:
        axes = [*[None] * (op.lead_axes + 1 - rank), *range(rank)]
        plan, x = with_axes(plan, axes), x._replace(shape=taken(x.shape, axes, 1))
    if x.dtype not in (dtypes := op.dtypes(plan.opset)):
        plan, x = retyped(plan, x.dtype, dtypes[0]), x._replace(dtype=dtypes[0])
    old = plan.steps[index]
    new = op.plainest(old._replace(outputs=old.outputs[:1]), x)
    return with_step(plan, index, new)._replace(
        outputs=tuple(y for y in plan.outputs if y not in old.outputs[1:])
    )
