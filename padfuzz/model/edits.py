"""Edits to a plan that need no knowledge of its ops. They may leave it in need of repair."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from padfuzz.model.plan import Plan, Step, Tensor


def with_step(plan: Plan, index: int, step: Step) -> Plan:
    return plan._replace(steps=(*plan.steps[:index], step, *plan.steps[index + 1 :]))


def with_steps(plan: Plan, change: Callable[[Step], Step]) -> Plan:
    return plan._replace(steps=tuple(map(change, plan.steps)))


def with_feeds(plan: Plan, change: Callable[[Tensor], Tensor]) -> Plan:
    return plan._replace(feeds={name: change(x) for name, x in plan.feeds.items()})


def resized(plan: Plan, axis: int, size: int) -> Plan:
    """Every feed that has this axis gets this size on it."""
    return with_feeds(
        plan, lambda x: x._replace(shape=tuple(size if i == axis else n for i, n in enumerate(x.shape)))
    )


def pruned(plan: Plan) -> Plan:
    """Without the steps and feeds that no output needs."""
    needed, steps = set(plan.outputs), []
    for step in reversed(plan.steps):
        if needed.intersection(step.outputs):
            if not needed.intersection(step.outputs[1:]):
                step = step._replace(outputs=step.outputs[:1])
            steps.append(step)
            needed.update(step.names_read)
    return plan._replace(
        steps=tuple(reversed(steps)), feeds={k: x for k, x in plan.feeds.items() if k in needed}
    )


def renamed(plan: Plan, names: dict[str, str]) -> Plan:
    def new(operands: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(names.get(x, x) if isinstance(x, str) else x for x in operands)

    steps = tuple(step._replace(inputs=new(step.inputs), outputs=new(step.outputs)) for step in plan.steps)
    feeds = dict(zip(new(list(plan.feeds)), plan.feeds.values(), strict=True))
    return plan._replace(feeds=feeds, steps=steps, outputs=tuple(dict.fromkeys(new(plan.outputs))))


def tidied(plan: Plan) -> Plan:
    """With the same few names whatever the case began as."""
    inner = [y for step in plan.steps for y in step.outputs if y and y not in plan.outputs]
    groups = {"t": inner, "y": plan.outputs, "x": plan.feeds}
    return renamed(
        plan, {name: f"{stem}{i or ''}" for stem, names in groups.items() for i, name in enumerate(names)}
    )


def bypassed(plan: Plan, index: int) -> Plan:
    """Whatever read this step's output now reads its input."""
    step = plan.steps[index]
    rest = plan._replace(steps=plan.steps[:index] + plan.steps[index + 1 :])
    if step.inputs and isinstance(step.inputs[0], str):
        rest = renamed(rest, {step.outputs[0]: step.inputs[0]})
    made = {y for other in rest.steps for y in other.outputs}
    return pruned(rest._replace(outputs=tuple(y for y in rest.outputs if y in made)))


def cut(plan: Plan, name: str, value: Tensor) -> Plan:
    """The value `name` is fed in, instead of being computed."""
    steps = tuple(step for step in plan.steps if name not in step.outputs)
    made = {y for step in steps for y in step.outputs}
    feeds = {name: value} | plan.feeds
    return pruned(
        plan._replace(feeds=feeds, steps=steps, outputs=tuple(y for y in plan.outputs if y in made))
    )


def retyped(plan: Plan, old: str, new: str) -> Plan:
    def change(x: Any) -> Any:
        return x._replace(dtype=new) if isinstance(x, Tensor) and x.dtype == old else x

    return with_feeds(
        with_steps(plan, lambda step: step._replace(inputs=tuple(map(change, step.inputs)))), change
    )
