"""Making an edited plan valid again: operands follow their step's input, and the input grows if it must."""

from __future__ import annotations

import math

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.model.case import CONVS, WINDOWED
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.reduce.edits import pruned, with_feeds, with_input, with_step, with_weights

Shape = tuple[int, ...]


def _per_channel(step: Step, slots: range, channels: int) -> Step:
    for slot in slots:
        operand = step.inputs[slot]
        if isinstance(operand, Tensor) and len(operand.shape) == 1:
            step = with_input(step, slot, operand._replace(shape=(channels,)))
    return step


def _conv(step: Step, shape: Shape) -> Step:
    weights = (*step.inputs, "", "", "")[step.weight_slot]
    if not isinstance(weights, Tensor) or len(shape) < 3 or not shape[1]:
        return step
    channels, group = shape[1], math.gcd(shape[1], step.attrs.get("group", 1))
    step = step.edit(group=group) if "group" in step.attrs else step
    if step.op == "ConvTranspose":
        maps = weights.shape[1] * group
        step = _transposed(with_weights(step, lambda w: (channels, *w[1:])), shape[2:])
    else:
        maps = -(-weights.shape[0] // group) * group
        step = with_weights(step, lambda w: (maps, channels // group, *w[2:]))
    return _per_channel(step, range(step.weight_slot + 1, len(step.inputs)), maps)


def _transposed(step: Step, sizes: Shape) -> Step:
    ones = (1,) * len(sizes)
    strides, dilations = step.attrs.get("strides", ones), step.attrs.get("dilations", ones)
    more = tuple(
        min(m, s - 1) for m, s in zip(step.attrs.get("output_padding", [0] * 5), strides, strict=False)
    )
    rows = zip(sizes, step.kernel, strides, dilations, more, step.attrs.get("output_shape", ()), strict=False)
    wanted = tuple(max(n, min(out, s * (n - 1) + m + (k - 1) * d + 1)) for n, k, s, d, m, out in rows)
    return step.edit(
        output_padding=more if "output_padding" in step.attrs else None, output_shape=wanted or None
    )


def _reshape(step: Step, shape: Shape) -> Step:
    """The last size that is spelt out takes up the difference."""
    wanted, size = list(step.attrs["shape"]), math.prod(shape)
    copies = not step.attrs.get("allowzero")
    sizes = [shape[i] if n == 0 and copies and i < len(shape) else n for i, n in enumerate(wanted)]
    free = [i for i, n in enumerate(wanted) if n > 0]
    total = abs(math.prod(sizes))
    if not (free and size and total) or total == size or (-1 in wanted and size % total == 0):
        return step
    for i in reversed(free):
        if size % (total // sizes[i]) == 0 or i == free[0]:
            wanted[i] = 1 if -1 in wanted else max(1, size // (total // sizes[i]))
            break
        total, wanted[i] = total // sizes[i], 1
    return step.edit(shape=tuple(wanted))


def _pad(step: Step) -> Step:
    """The listed axes are those that are padded, in the style that they had."""
    axes, pads = step.attrs["axes"], step.attrs["pads"]
    rank = len(pads) // 2
    padded = [axis for axis in range(rank) if pads[axis] or pads[rank + axis]]
    if all(-rank <= a < rank for a in axes) and set(padded) <= {a % rank for a in axes}:
        return step
    listed = [axis - rank * (min(axes, default=0) < 0) for axis in padded or [rank - 1]]
    return step.edit(axes=tuple(listed if list(axes) == sorted(axes) else listed[::-1]))


def _conformed(plan: Plan) -> Plan:
    for index, step in enumerate(plan.steps):
        if step.op == "Pad" and "axes" in step.attrs:
            plan = with_step(plan, index, _pad(step))
        reshapes = step.op == "Reshape" and "shape" in step.attrs
        if not (step.op in (*CONVS, "BatchNormalization") or reshapes) or not isinstance(
            x := step.inputs[0], str
        ):
            continue
        if x in plan.feeds:
            shape = plan.feeds[x].shape
        elif before := try_from_plan(pruned(plan._replace(outputs=(x,)))):
            shape = before.truth.values[x].shape
        else:
            break
        if step.op == "BatchNormalization":
            step = _per_channel(step, range(1, len(step.inputs)), (*shape, 1, 1)[1])
        else:
            step = _reshape(step, shape) if reshapes else _conv(step, shape)
        plan = with_step(plan, index, step)
    return plan


def refit(plan: Plan, *, strict: bool = False, grow: bool = True) -> Trial | None:
    if not plan.steps or not plan.outputs or not plan.feeds:
        return None
    first = 2 if any(step.op in WINDOWED for step in plan.steps) else 0
    for more in (0, 1, 2, 4, 8) if grow else (0,):

        def grown(x: Tensor, more: int = more) -> Tensor:
            return x._replace(
                shape=tuple(n + more * (axis >= first and n > 0) for axis, n in enumerate(x.shape))
            )

        if trial := try_from_plan(_conformed(with_feeds(plan, grown)), strict=strict):
            return trial
    return None
