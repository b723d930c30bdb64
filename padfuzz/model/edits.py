"""Edits to a plan that need no knowledge of its ops. Each returns a new plan, which may need repair."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from padfuzz.model.plan import FLOATS, Plan, Step, Tensor


def with_step(plan: Plan, index: int, step: Step) -> Plan:
    """The plan with another step at this index."""
    return plan._replace(steps=(*plan.steps[:index], step, *plan.steps[index + 1 :]))


def with_steps(plan: Plan, change: Callable[[Step], Step]) -> Plan:
    """The plan with a function applied to each of its steps."""
    return plan._replace(steps=tuple(map(change, plan.steps)))


def with_feeds(plan: Plan, change: Callable[[Tensor], Tensor]) -> Plan:
    """The plan with a function applied to each of its graph inputs."""
    return plan._replace(feeds={name: change(x) for name, x in plan.feeds.items()})


def with_spelling(plan: Plan, **fields: Any) -> Plan:
    """The plan with other values for some fields of its spelling."""
    return plan._replace(spelling=plan.spelling._replace(**fields))


def _add_in_order(plan: Plan, name: str, makers: dict[str, int], order: list[int]) -> None:
    """Appends to `order` the indices of the steps that a value needs, apart from those that it has."""
    index = makers.get(name)
    if index is not None and index not in order:
        for operand in plan.steps[index].names_read:
            _add_in_order(plan, operand, makers, order)
        order.append(index)


def in_order_of(plan: Plan, outputs: Sequence[str]) -> Plan:
    """The plan with its steps in the order in which these outputs need them. Any other steps come last."""
    makers = {name: index for index, step in enumerate(plan.steps) for name in step.outputs}
    order: list[int] = []
    for name in (*outputs, *makers):
        _add_in_order(plan, name, makers, order)
    return plan._replace(steps=tuple(plan.steps[index] for index in order))


def resized(plan: Plan, axis: int, size: int) -> Plan:
    """The plan in which every graph input that has this axis has this size along it."""
    return with_feeds(
        plan, lambda x: x._replace(shape=tuple(size if i == axis else n for i, n in enumerate(x.shape)))
    )


def pruned(plan: Plan) -> Plan:
    """The plan without the steps, further step outputs and graph inputs that no graph output needs."""
    needed = set(plan.outputs)
    steps = []
    for step in reversed(plan.steps):
        if needed.intersection(step.outputs):
            if not needed.intersection(step.outputs[1:]):
                step = step._replace(outputs=step.outputs[:1])
            steps.append(step)
            needed.update(step.names_read)
    feeds = {name: x for name, x in plan.feeds.items() if name in needed}
    return plan._replace(steps=tuple(reversed(steps)), feeds=feeds)


def renamed(plan: Plan, names: dict[str, str]) -> Plan:
    """The plan with values renamed, from each key of `names` to its value."""

    def new(operands: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(names.get(x, x) if isinstance(x, str) else x for x in operands)

    steps = tuple(step._replace(inputs=new(step.inputs), outputs=new(step.outputs)) for step in plan.steps)
    feeds = dict(zip(new(list(plan.feeds)), plan.feeds.values(), strict=True))
    outputs = tuple(dict.fromkeys(new(plan.outputs)))
    decoys = [decoy._replace(base=names.get(decoy.base, decoy.base)) for decoy in plan.spelling.decoys]
    return with_spelling(plan._replace(feeds=feeds, steps=steps, outputs=outputs), decoys=tuple(decoys))


def tidied(plan: Plan) -> Plan:
    """The plan with standard names: x, x1 for graph inputs, t, t1 for inner values and y, y1 for outputs."""
    inner = [y for step in plan.steps for y in step.outputs if y and y not in plan.outputs]
    new_names = {}
    for stem, names in (("t", inner), ("y", plan.outputs), ("x", plan.feeds)):
        for i, name in enumerate(names):
            new_names[name] = numbered(stem, i)
    return renamed(plan, new_names)


def numbered(stem: str, index: int) -> str:
    """The name of one among several values. The first has no number."""
    return stem if index == 0 else f"{stem}{index}"


def bypassed(plan: Plan, index: int) -> Plan:
    """The plan without one step. Whatever read that step's output reads its input instead."""
    step = plan.steps[index]
    rest = plan._replace(steps=plan.steps[:index] + plan.steps[index + 1 :])
    if step.inputs and isinstance(step.inputs[0], str):
        rest = renamed(rest, {step.outputs[0]: step.inputs[0]})
    made = {y for other in rest.steps for y in other.outputs}
    return pruned(rest._replace(outputs=tuple(y for y in rest.outputs if y in made)))


def cut(plan: Plan, name: str, value: Tensor) -> Plan:
    """The plan in which the value `name` is a graph input, instead of being computed."""
    steps = tuple(step for step in plan.steps if name not in step.outputs)
    made = {y for step in steps for y in step.outputs}
    feeds = {name: value} | plan.feeds
    return pruned(
        plan._replace(feeds=feeds, steps=steps, outputs=tuple(y for y in plan.outputs if y in made))
    )


def _with_type(x: Tensor, dtype: str) -> Tensor:
    """The tensor in another type. The lowest and the highest value of one float type become the other's."""
    if not isinstance(x.data, np.ndarray) or x.dtype not in FLOATS or dtype not in FLOATS:
        return x._replace(dtype=dtype)
    data = x.data.astype(np.float64)
    is_extreme = np.abs(data) == np.finfo(x.dtype).max
    if not is_extreme.any():
        return x._replace(dtype=dtype)
    data[is_extreme] = np.sign(data[is_extreme]) * np.finfo(dtype).max
    return x._replace(dtype=dtype, data=data)


def retyped(plan: Plan, old: str, new: str) -> Plan:
    """The plan in which each graph input and constant of the type `old` has the type `new`."""

    def change(x: Any) -> Any:
        return _with_type(x, new) if isinstance(x, Tensor) and x.dtype == old else x

    return with_feeds(
        with_steps(plan, lambda step: step._replace(inputs=tuple(map(change, step.inputs)))), change
    )
