"""Edits to a plan's structure. They may leave it invalid: `refit` mends what it can."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import CONVS, GLOBAL_POOLS, POOLS, WINDOWED
from padfuzz.model.plan import FLOATS, Plan, Step, Tensor, literal, lowest

_PER_AXIS = {"kernel_shape": 1, "strides": 1, "dilations": 1, "output_padding": 0, "output_shape": 1}
_INTEGER_CONVS = ("ConvInteger", "QLinearConv")


def with_step(plan: Plan, index: int, step: Step) -> Plan:
    return plan._replace(steps=(*plan.steps[:index], step, *plan.steps[index + 1 :]))


def with_attrs(plan: Plan, index: int, **attrs: Any) -> Plan:
    return with_step(plan, index, plan.steps[index].edit(**attrs))


def with_input(step: Step, slot: int, operand: str | Tensor) -> Step:
    return step._replace(inputs=(*step.inputs[:slot], operand, *step.inputs[slot + 1 :]))


def with_weights(step: Step, change: Callable[[tuple[int, ...]], Sequence[int]]) -> Step:
    weights = step.inputs[step.weight_slot] if step.op in CONVS else None
    if not isinstance(weights, Tensor):
        return step
    return with_input(step, step.weight_slot, weights._replace(shape=tuple(change(weights.shape))))


def with_kernel(step: Step, kernel: tuple[int, ...]) -> Step:
    step = with_weights(step, lambda shape: shape[:2] + kernel)
    return step.edit(kernel_shape=kernel) if "kernel_shape" in step.attrs else step


def with_feeds(plan: Plan, change: Callable[[Tensor], Tensor]) -> Plan:
    return plan._replace(feeds={name: change(x) for name, x in plan.feeds.items()})


def pruned(plan: Plan) -> Plan:
    """Without the steps and feeds that no output needs."""
    needed, steps = set(plan.outputs), []
    for step in reversed(plan.steps):
        if needed.intersection(step.outputs):
            if step.op == "MaxPool" and not needed.intersection(step.outputs[1:]):
                step = step._replace(outputs=step.outputs[:1])
            steps.append(step)
            needed.update(x for x in step.inputs if isinstance(x, str))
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


def cut(plan: Plan, name: str, value: np.ndarray) -> Plan:
    """The value `name` is fed in, instead of being computed."""
    steps = tuple(step for step in plan.steps if name not in step.outputs)
    made = {y for step in steps for y in step.outputs}
    feeds = {name: Tensor(value.shape, value.dtype.name, value)} | plan.feeds
    return pruned(
        plan._replace(feeds=feeds, steps=steps, outputs=tuple(y for y in plan.outputs if y in made))
    )


def reindexed(plan: Plan, axes: Sequence[int | None]) -> Plan:
    """Every tensor gets these of its axes. None is a new axis of size 1 on which nothing happens."""

    def take(values: Sequence[int], neutral: int, first: int = 0) -> tuple[int, ...]:
        picks = [None if axis is None else axis - first for axis in axes[first:]]
        return tuple(values[i] if i is not None and 0 <= i < len(values) else neutral for i in picks)

    def both_sides(pads: Sequence[int], first: int) -> tuple[int, ...]:
        return take(pads[: len(pads) // 2], 0, first) + take(pads[len(pads) // 2 :], 0, first)

    steps = []
    for step in plan.steps:
        attrs = step.attrs
        if step.op == "Pad" and "pads" in attrs:
            step = step.edit(pads=both_sides(attrs["pads"], 0))
        elif step.op in WINDOWED:
            step = step.edit(
                **{name: take(attrs[name], one, 2) for name, one in _PER_AXIS.items() if name in attrs}
            )
            step = step.edit(pads=both_sides(attrs["pads"], 2)) if "pads" in attrs else step
            step = with_weights(step, lambda shape: shape[:2] + take(shape[2:], 1, 2))
        steps.append(step)
    return with_feeds(plan._replace(steps=tuple(steps)), lambda x: x._replace(shape=take(x.shape, 1)))


def _converted(value: Any, old: str, new: str) -> Any:
    if value == lowest(old) and value != 0:
        value = lowest(new)
    limits = (-np.inf, np.inf) if new in FLOATS else (np.iinfo(new).min, np.iinfo(new).max)
    with np.errstate(all="ignore"):
        return np.clip(np.float64(value), *limits).astype(new)


def retyped(plan: Plan, old: str, new: str) -> Plan:
    def change(x: Any) -> Any:
        if not isinstance(x, Tensor) or x.dtype != old:
            return x
        with np.errstate(all="ignore"):
            return x._replace(dtype=new, data=x.data if isinstance(x.data, str) else x.data.astype(new))

    steps = []
    for step in plan.steps:
        step = step._replace(inputs=tuple(map(change, step.inputs)))
        value = step.attrs.get("value") if step.op == "Pad" else None
        steps.append(
            step.edit(value=_converted(value, old, new)) if getattr(value, "dtype", "") == old else step
        )
    return with_feeds(plan._replace(steps=tuple(steps)), change)


def with_op(plan: Plan, index: int, op: str, x: np.ndarray) -> Plan:
    """Another op in this step's place, with the same windows where it has any. `x` is the step's input."""
    old, dtype = plan.steps[index], x.dtype.name
    if x.ndim < 3 and op not in ("Pad", "Reshape"):
        return with_op(
            reindexed(plan, [*[None] * (3 - x.ndim), *range(x.ndim)]), index, op, np.zeros((1, 1, 1), dtype)
        )
    wanted = "uint8" if op in _INTEGER_CONVS else "float32"
    if (dtype in FLOATS) == (op in _INTEGER_CONVS) and (op in _INTEGER_CONVS or old.op in _INTEGER_CONVS):
        plan, dtype = retyped(plan, dtype, wanted), wanted
    kernel = (old.kernel if old.op in WINDOWED else ()) or (1,) * (x.ndim - 2)
    shared = ("auto_pad", "strides", "dilations", "pads", *(["ceil_mode"] if op in POOLS else []))
    attrs = {name: old.attrs[name] for name in shared if name in old.attrs and old.op in WINDOWED}
    operands: tuple[Tensor, ...] = ()
    if op in POOLS:
        attrs["kernel_shape"] = kernel
    elif op in CONVS:
        weights = Tensor((1, 1, *kernel), dtype, "weights")
        if old.op in CONVS:
            attrs |= {name: old.attrs[name] for name in ("group", "kernel_shape") if name in old.attrs}
        one, zero = literal(1, "float32"), literal(0, dtype)
        operands = (one, zero, weights, one, zero, one, zero) if op == "QLinearConv" else (weights,)
    else:
        attrs = {} if op in GLOBAL_POOLS else {"pads": (0, 0) * x.ndim} if op == "Pad" else {"shape": x.shape}
    plan = with_step(plan, index, Step(op, (old.inputs[0], *operands), old.outputs[:1], attrs))
    return plan._replace(outputs=tuple(y for y in plan.outputs if y not in old.outputs[1:]))
