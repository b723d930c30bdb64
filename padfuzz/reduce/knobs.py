"""The numbers in a plan that can be turned one at a time: sizes, kernels, strides, pads and so on."""

from __future__ import annotations

from typing import NamedTuple

from padfuzz.model.case import CONVS, WINDOWED
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.reduce.edits import with_kernel, with_step, with_weights

_LEAST = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0, "output_shape": 1}


class Knob(NamedTuple):
    owner: str | int  # a feed's name, or a step's index
    name: str
    position: int
    value: int
    least: int
    axis: int
    """The tensor axis that it acts on, or -1."""


def knobs(plan: Plan) -> list[Knob]:
    found = [
        Knob(name, "size", i, n, 1, i) for name, x in plan.feeds.items() for i, n in enumerate(x.shape) if n
    ]
    for index, step in enumerate(plan.steps):
        if step.op in WINDOWED:
            rank = len(step.kernel) or 1
            found += [Knob(index, "kernel", i, k, 1, 2 + i) for i, k in enumerate(step.kernel)]
            for name, least in _LEAST.items():
                found += [
                    Knob(index, name, i, v, least, 2 + i % rank)
                    for i, v in enumerate(step.attrs.get(name, ()))
                ]
            if step.op in CONVS and isinstance(weights := step.inputs[step.weight_slot], Tensor):
                at = int(step.op == "ConvTranspose")
                found.append(Knob(index, "maps", at, weights.shape[at], 1, 1))
        elif step.op == "Pad":
            pads = step.attrs.get("pads", ())
            found += [Knob(index, "pads", i, v, 0, i % (len(pads) // 2)) for i, v in enumerate(pads)]
        elif step.op == "Reshape":
            found += [
                Knob(index, "shape", i, v, 1, -1) for i, v in enumerate(step.attrs.get("shape", ())) if v > 0
            ]
    return found


def _uncropped(plan: Plan, step: Step) -> list[int]:
    """The size of a ConvTranspose's output before any crop, if it reads a feed."""
    sizes = plan.feeds[x].shape[2:] if isinstance(x := step.inputs[0], str) and x in plan.feeds else ()
    attrs = [
        step.attrs.get(name, (_LEAST[name],) * len(sizes))
        for name in ("strides", "dilations", "output_padding")
    ]
    return [
        s * (n - 1) + m + (k - 1) * d + 1 for n, k, s, d, m in zip(sizes, step.kernel, *attrs, strict=False)
    ]


def turned(plan: Plan, knob: Knob, value: int) -> Plan:
    """A ConvTranspose's output_shape moves along, so that it crops as much as before."""
    new = _turned(plan, knob, value)
    for index, step in enumerate(new.steps):
        if "output_shape" in step.attrs and (full := _uncropped(new, step)):
            rows = zip(step.attrs["output_shape"], full, _uncropped(plan, plan.steps[index]), strict=False)
            new = with_step(
                new, index, step.edit(output_shape=tuple(out + now - was for out, now, was in rows))
            )
    return new


def _turned(plan: Plan, knob: Knob, value: int) -> Plan:
    def put(values: tuple[int, ...]) -> tuple[int, ...]:
        return (*values[: knob.position], value, *values[knob.position + 1 :])

    if isinstance(knob.owner, str):
        x = plan.feeds[knob.owner]
        return plan._replace(feeds=plan.feeds | {knob.owner: x._replace(shape=put(x.shape))})
    step = plan.steps[knob.owner]
    if knob.name == "kernel":
        step = with_kernel(step, put(step.kernel))
    elif knob.name == "maps":
        step = with_weights(step, put)
    else:
        step = step.edit(**{knob.name: put(step.attrs[knob.name])})
    return with_step(plan, knob.owner, step)
