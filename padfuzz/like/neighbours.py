"""Changes to what surrounds a step: further steps, further readers of its output, and other operands."""

from __future__ import annotations

from collections.abc import Iterator

from padfuzz.like.edit import PlanEdit, constants_of
from padfuzz.like.kept import kept_in, op_of
from padfuzz.like.values import is_data
from padfuzz.model.edits import bypassed, pruned, renamed
from padfuzz.model.plan import DTYPES, Plan, Step, Tensor
from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import Choices, Family, StepRequest
from padfuzz.ops.core.features import StepContext
from padfuzz.strategies._patterns import OPS as DRAWN_NAMES

# A draft's values have the standard names, so these are free.
_NEW = "new"
_COPY = "copy_of_"
_MOST_STEPS_TO_REPEAT = 8


def _leading_to(plan: Plan, name: str) -> tuple[Step, ...]:
    """The steps of drawn ops that a value has come through, nearest first."""
    found = []
    for step in reversed(plan.steps):
        if name in step.outputs:
            if kept_in(step) or not step.names_read:
                break
            found.append(step)
            name = step.names_read[0]
    return tuple(found)


def drawn_step(
    choices: Choices,
    context: StepContext,
    op: Family,
    inputs: tuple[str, ...],
    output: str,
    *,
    wanted: tuple[str, ...],
) -> Step | None:
    """Draws a step that reads these values and gives one of the `wanted` types, if the op can."""
    plan = context.plan
    value = context.values[inputs[0]]
    x = Tensor(value.shape, value.dtype.name)
    gives = op.converts_to or (x.dtype,)
    can_read = (
        op.is_drawn_at(plan.opset) and x.dtype in op.dtypes(plan.opset) and value.size and op.accepts(x)
    )
    if not can_read or set(gives).isdisjoint(wanted):
        return None
    request = StepRequest(
        opset=plan.opset,
        inputs=inputs,
        output=output,
        x=x,
        upstream=_leading_to(plan, inputs[0]),
        wanted=wanted,
        readers=tuple(step.op for step in plan.readers(output)),
        constants=context.step.constants,
        siblings=tuple(
            step for step in plan.readers(inputs[0]) if not kept_in(step) and output not in step.outputs
        ),
    )
    return op.draw(choices, request)


def with_further_outputs(plan: Plan, step: Step) -> Plan:
    """The plan in which each output of a step that nothing reads is a graph output."""
    unread = [name for name in step.outputs if name and not plan.readers(name)]
    return plan._replace(outputs=tuple(dict.fromkeys((*plan.outputs, *unread))))


def _any_op(choices: Choices, plan: Plan) -> Family:
    """Draws a neighbour's op. A rewrite may match twice in a row, so the block's own are likelier."""
    own = [step.op for step in plan.steps if step.op in DRAWN_NAMES]
    return DRAWN[choices.pick(own if own and choices.chance(30) else DRAWN_NAMES)]


def _reading(step: Step, old: str, new: str) -> Step:
    return step._replace(inputs=tuple(new if isinstance(x, str) and x == old else x for x in step.inputs))


def _inserted(plan: Plan, index: int, step: Step) -> Plan:
    return with_further_outputs(plan._replace(steps=(*plan.steps[:index], step, *plan.steps[index:])), step)


def a_step_before(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """A drawn step between a step and one of the values that it reads, or before all their readers."""
    if not context.step.names_read:
        return
    name = choices.pick(context.step.names_read)
    plan = context.replaced(_reading(context.step, name, _NEW))
    index = context.index
    if name in plan.feeds:
        index = 0
        plan = plan._replace(steps=tuple(_reading(step, name, _NEW) for step in plan.steps))
    context = StepContext(plan, context.index, context.op, {**context.values, _NEW: context.values[name]})
    wanted = (context.values[name].dtype.name,)
    if step := drawn_step(choices, context, _any_op(choices, plan), (name,), _NEW, wanted=wanted):
        yield PlanEdit("a step before or between", _inserted(plan, index, step))


def a_step_after(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """A drawn step that reads a graph output, and takes its place."""
    plan = context.plan
    name = choices.pick(plan.outputs)
    if step := drawn_step(choices, context, _any_op(choices, plan), (name,), _NEW, wanted=DTYPES):
        outputs = tuple(_NEW if y == name else y for y in plan.outputs)
        yield PlanEdit("a step after", _inserted(plan._replace(outputs=outputs), len(plan.steps), step))


def a_second_reader(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """A further step beside this one, which a rewrite must leave its input."""
    plan, step = context.plan, context.step
    if not step.names_read:
        return
    new: Step | None = _sharing(step)._replace(outputs=tuple(y and _COPY + y for y in step.outputs))
    if choices.chance(75):
        new = drawn_step(choices, context, _any_op(choices, plan), (step.names_read[0],), _NEW, wanted=DTYPES)
    if new is not None:
        yield PlanEdit(
            "a second reader", _inserted(plan, choices.pick((len(plan.steps), context.index)), new)
        )


def an_inner_output(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """A step's output as a graph output too."""
    plan, name = context.plan, next(filter(None, context.step.outputs))
    if name not in plan.outputs:
        yield PlanEdit("an inner value as an output", plan._replace(outputs=(*plan.outputs, name)))


def _sharing(step: Step) -> Step:
    """The step with each of its constants one tensor with any equal one."""
    return step._replace(
        inputs=tuple(x._replace(shared=True) if isinstance(x, Tensor) else x for x in step.inputs)
    )


def twice(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """The whole block once more on the same inputs, with the same constants or with copies of them."""
    plan = context.plan
    if len(plan.steps) > _MOST_STEPS_TO_REPEAT:
        return
    if choices.chance(50):
        plan = plan._replace(steps=tuple(map(_sharing, plan.steps)))
    copy = renamed(plan, {y: _COPY + y for step in plan.steps for y in step.outputs if y})
    both = plan._replace(steps=plan.steps + copy.steps, outputs=plan.outputs + copy.outputs)
    yield PlanEdit("the block twice", both)


def another_operand(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """A step that reads a new graph input, or an earlier value of the same shape, in place of an operand.

    A rewrite may take for granted that two nodes read the same value, or that an operand is a constant.
    """
    plan, step = context.plan, context.step
    slots = [slot for slot, x in enumerate(step.inputs) if isinstance(x, str) and x]
    if DRAWN[step.op].swappable:
        slots += [slot for slot, _ in constants_of(context)]
    if not slots:
        return
    slot = choices.pick(slots)
    old = step.inputs[slot]
    value = context.values[old] if isinstance(old, str) else context.x
    earlier = [*plan.feeds, *(y for other in plan.steps[: context.index] for y in other.outputs if y)]
    alike = [name for name in earlier if context.values[name].shape == value.shape]
    others = [
        name for name in alike if context.values[name].dtype == value.dtype and name not in step.names_read
    ]
    if len(step.inputs) > 1:
        others += [name for name in step.names_read if name in alike and isinstance(old, str) and name != old]
    name = choices.pick([_NEW, *others[-1:]])
    if name == _NEW:
        like = next((x for x in plan.feeds.values() if x.dtype == value.dtype.name and is_data(x)), None)
        is_only_reader = isinstance(old, str) and old in plan.feeds and len(plan.readers(old)) == 1
        if like is None or (is_only_reader and len(step.names_read) == 1):
            return
        data = like.data if isinstance(like.data, str) else like.data.ravel()[::-1].copy()
        plan = plan._replace(feeds=plan.feeds | {_NEW: like._replace(shape=value.shape, data=data)})
    steps = (*plan.steps[: context.index], step.with_input(slot, name), *plan.steps[context.index + 1 :])
    yield PlanEdit(f"another operand for {op_of(step)}", pruned(plan._replace(steps=steps)))


def a_step_less(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """The block without one step."""
    if context.step.outputs[0]:
        yield PlanEdit(f"no {op_of(context.step)}", bypassed(context.plan, context.index))
