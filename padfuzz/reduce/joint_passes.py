"""Reduction passes that take out what only stands in for something else.

A fault may need two steps to agree, some op to be there, or several numbers to be in proportion. No edit of
one feature or number then keeps it, and the example would show a constant, an op or a size that is beside
the point.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from padfuzz.interpreter.trial import Trial
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.model.edits import pruned, with_step
from padfuzz.model.plan import Plan, Tensor
from padfuzz.ops import DRAWN, OPS
from padfuzz.ops.core.features import Feature, StepContext
from padfuzz.ops.core.traits import Trait
from padfuzz.plans.edits import parameters, with_parameter
from padfuzz.reduce.passes import fewer_steps
from padfuzz.reduce.refit import refit

ELEMENTWISE = [
    name
    for name, op in DRAWN.items()
    if op.in_place and not (op.focus or op.converts_to or name == UNDEFINED_OP)
]
"""The ops that can stand wherever a fault needs only that some op is there."""
_WITHOUT_SETTINGS = [name for name in ELEMENTWISE if not any(each.write for each in OPS[name].features)]
FILLERS = (_WITHOUT_SETTINGS[0], next(op for op in _WITHOUT_SETTINGS if Trait.EXACT not in OPS[op].traits))
"""Two unlike ops, since an optimizer may fuse one with the step beside it."""
_LEAST_TO_HALVE = 4  # Smaller numbers are reached by taking one off.


def like_steps(trial: Trial) -> list[list[StepContext]]:
    """The groups of several steps that have one op."""
    by_op: dict[str, list[StepContext]] = {}
    for context in trial.steps:
        by_op.setdefault(context.step.op, []).append(context)
    return [group for group in by_op.values() if len(group) > 1]


def twins(trial: Trial) -> list[list[StepContext]]:
    """The groups of several steps that apply one op to the same values."""
    groups = []
    for group in like_steps(trial):
        by_operands: dict[tuple[str, ...], list[StepContext]] = {}
        for context in group:
            by_operands.setdefault(tuple(context.step.names_read), []).append(context)
        groups += [same for same in by_operands.values() if len(same) > 1]
    return groups


def with_op_in_each(group: list[StepContext], op: str) -> Plan:
    """The plan with the plainest form of an element-wise op in place of each of these steps."""
    plan = group[0].plan
    for context in group:
        outputs = context.step.outputs
        kept = next((name for name in outputs if name in plan.outputs or plan.readers(name)), outputs[0])
        x = Tensor(context.x.shape, context.x.dtype.name)
        plan = with_step(plan, context.index, DRAWN[op].plainest(context.step._replace(outputs=(kept,)), x))
        lost = set(outputs) - {kept}
        plan = plan._replace(outputs=tuple(name for name in plan.outputs if name not in lost))
    return pruned(plan)


def plain_fillers(trial: Trial) -> Iterator[Plan]:
    """With an op that has no settings in place of twin steps, or of a step that may only fill a place."""
    if len(trial.steps) == 1:
        return
    groups = twins(trial)
    # Beside twins, any step may only be there to read one of them.
    singles = [[context] for context in trial.steps if groups or context.step.op in ELEMENTWISE]
    for group in chain(groups, singles):
        if isinstance(group[0].step.inputs[0], str):
            yield from (with_op_in_each(group, op) for op in FILLERS)


def _with_value_in_each(trial: Trial, group: list[StepContext], feature: Feature, value: str) -> Plan | None:
    for context in group:
        plan = next(iter(feature.ways_to(trial.steps[context.index], value)), None)
        edited = refit(plan, strict=trial.strict) if plan else None
        if edited is None or len(edited.steps) != len(trial.steps):
            return None
        trial = edited
    return trial.plan


def plain_features_together(trial: Trial) -> Iterator[Plan]:
    """With a simpler value of one feature in all the steps of one op, or in twins, which agree in it."""
    groups = {tuple(context.index for context in group): group for group in like_steps(trial) + twins(trial)}
    for group in groups.values():
        for feature in OPS[group[0].step.op].features:
            own, *others = {feature.read(context) for context in group}
            if feature.write and not others:
                simpler = feature.values[: feature.index_of(own)]
                yield from filter(None, (_with_value_in_each(trial, group, feature, v) for v in simpler))


def halved_together(trial: Trial) -> Iterator[Plan]:
    """With all the numbers halved, rounding down and then up, which keeps their proportions."""
    every = [owned for owned in parameters(trial.plan) if owned.parameter.value > 1]
    if len(every) < 2 or max(owned.parameter.value for owned in every) < _LEAST_TO_HALVE:
        return
    for rounding in (0, 1):
        plan = trial.plan
        for owned in every:
            half = (owned.parameter.value + rounding) // 2
            plan = with_parameter(plan, owned, max(half, owned.parameter.least))
        yield plan


def fewer_steps_same_inputs(trial: Trial) -> Iterator[Plan]:
    """Without some steps, but with the graph inputs that only they read, which may be all that they add."""
    feeds = trial.plan.feeds
    for plan in fewer_steps(trial) if len(feeds) > 1 else ():
        lost = {name: x for name, x in feeds.items() if name not in plan.feeds}
        if lost and plan.feeds:
            yield plan._replace(feeds=plan.feeds | lost)
