"""Stage 4, last part: trying other ops in the places of a trigger's own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from padfuzz.model.case import UNDEFINED_OP
from padfuzz.model.plan import Step, Tensor
from padfuzz.ops import DRAWN, OPS
from padfuzz.ops.core.ambiguities import SETTLED_SINCE
from padfuzz.ops.core.base import Focus
from padfuzz.ops.core.features import Sort, StepContext
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.features import DATA, DTYPE, EMPTY_RESULT, OP, OPSET, RANK
from padfuzz.triage.blame import Blame
from padfuzz.triage.budget import Budget
from padfuzz.triage.learn.learner import Learnt, Test, mark_needs, now_fails
from padfuzz.triage.location import Location
from padfuzz.triage.predict import changes_answer, is_definite
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key, Trigger

_RICH_OPSETS = ("19", str(SETTLED_SINCE))  # From these on, every pool has every attribute.
_ELEMENTWISE = [
    name
    for name, op in DRAWN.items()
    if op.in_place and not (op.focus or op.converts_to or name == UNDEFINED_OP)
]


def _with_op(learnt: Learnt, op: str, budget: Budget) -> list[Location]:
    """The failing cases rewritten for another op, at an opset that lets it take them."""
    trigger, (example, *others) = learnt.trigger, learnt.failing
    key, opset, kernel = map(example.at_main, (OP, OPSET, KERNEL))
    newer = [
        p for value in _RICH_OPSETS if value in trigger[opset].fails for p in example.with_value(opset, value)
    ]
    if not (base := next((p for p in (example, *newer) if any(p.with_value(key, op))), None)):
        return []
    wider = islice(base.with_value(kernel, "gt1"), base[kernel] == "1")
    moved = (
        p.edited(p.trial.plan._replace(opset=base.trial.plan.opset)) for p in others[: budget.retests + 1]
    )
    swapped = (place for p in (base, *wider, *moved) if p for place in p.with_value(key, op))
    fitting = list(islice((place for place in swapped if place.within(trigger)), budget.retests))
    return fitting + [
        p for first in fitting[:1] for p in map(first.edited, DRAWN[op].counterparts(first.main)) if p
    ]


def needs_the_same(learnt: Learnt, place: Location, test: Test) -> bool:
    """Whether a failing case passes without each thing that the example needs, if it needs any."""
    trigger, example = learnt.trigger, learnt.failing[0]
    # A neighbour with more features may fail in the other op by a bug that is that op's own.
    geometry = (
        key
        for key, _ in trigger.constraints()
        if key.feature.sort is Sort.GEOMETRY and not key.feature.per_op
    )
    if any(place[key] != example[key] for key in geometry):
        return False
    shared = [
        k
        for k in trigger.needs()
        if k.feature.sort is not Sort.CIRCUMSTANCE and k.feature is not KERNEL and place[k] == example[k]
    ]
    # Sizes alone say little, so then the circumstances must agree too.
    for key in shared if any(key.feature.sort is not Sort.SIZE for key in shared) else trigger.needs():
        without = (other for value in trigger[key].harmless[:2] for other in place.with_value(key, value))
        if (
            next((o for o in map(test, islice(without, 3)) if o is not Outcome.UNCLEAR), None)
            is Outcome.FAILS
        ):
            return False
    return bool(trigger.needs())


def _adopt(learnt: Learnt, place: Location, test: Test, budget: Budget) -> None:
    """Adds a failing case's op. What was harmless to the example's op may not be to this one."""
    trigger = learnt.trigger
    trigger.ops.append(place.main.step.op)
    for key, constraint in trigger.constraints():
        for value in list(constraint.harmless):
            retested = islice(place.with_value(key, value), budget.rare_values and key.feature.per_op)
            if value == place[key] or Outcome.FAILS in map(test, retested):
                now_fails(trigger, key, value)
                if key.feature is DATA and learnt.failing[0][key] == "empty":
                    _needs_empty_result(trigger, place)


def _needs_empty_result(trigger: Trigger, place: Location) -> None:
    """An op that crops can have an empty result without an empty input."""
    conditions = trigger.steps[trigger.main].conditions
    if place.meets(place.at_main(EMPTY_RESULT)) and EMPTY_RESULT.id not in conditions:
        conditions.append(EMPTY_RESULT.id)


def _side_ops(learnt: Learnt, test: Test) -> Iterator[tuple[int, str]]:
    """The ops that will do as well for a window that is not the main step."""
    example = learnt.failing[0]
    windows = [name for name in OP.values if OPS[name].focus is Focus.WINDOW]
    for i, step in enumerate(example.trial.plan.steps):
        for op in windows if i != example.main_place and step.op in windows else ():
            if op != step.op and Outcome.FAILS in map(test, example.with_value(Key(i, OP), op)):
                yield i, op


def _stand_ins(learnt: Learnt, context: StepContext) -> Iterator[Step]:
    """Other ops on the same operands; or any other, if the fault needs only that some op is there."""
    step, own = context.step, OPS[context.step.op]
    particular = any(
        key.step == context.index and key.feature in own.features for key in learnt.trigger.needs()
    )
    is_filler = context.index != learnt.trigger.main and not particular and len(step.names_read) == 1
    for op in (DRAWN[name] for name in _ELEMENTWISE if name != step.op):
        if own.swappable and op.swappable:
            yield step._replace(op=op.name)
        elif is_filler:
            yield op.plainest(step, Tensor(context.x.shape, context.x.dtype.name))


def _other_neighbours(
    learnt: Learnt, test: Test, same_fault: Callable[[Location], bool]
) -> Iterator[tuple[int, str]]:
    """The ops that will do as well for an element-wise step."""
    example = learnt.failing[0]
    for context in (context for context in example.trial.steps if context.step.op in _ELEMENTWISE):
        for step in _stand_ins(learnt, context):
            place = example.edited(context.replaced(step))
            if place and test(place) is Outcome.FAILS and same_fault(place):
                yield context.index, step.op


def add_other_ops(
    learnt: Learnt, blame: Blame, test: Test, same_fault: Callable[[Location], bool], budget: Budget
) -> dict[str, list[str]]:
    """Adds the other ops that have the fault to the trigger, and returns the cause's limits."""
    trigger, misreading, limits = learnt.trigger, blame.misreading, dict[str, list[str]]()
    before = {step.ops[0] for step in trigger.steps[: trigger.main] if OPS[step.ops[0]].focus is Focus.BORDER}
    for op in [op for op in OP.values if op not in {*trigger.ops, *before}]:
        answered = [place for place in _with_op(learnt, op, budget) if test(place) is not Outcome.UNCLEAR]
        failing = [place for place in answered if test(place) is Outcome.FAILS]
        same = next(filter(same_fault, failing[:2]), None)
        # On small pads many misreadings agree, so one must hold on all the cases that could refute it.
        if same and all(same_fault(p) for p in failing if misreading and is_definite(misreading, p.trial)):
            _adopt(learnt, same, test, budget)
        elif any(changes_answer(misreading, p.trial) if misreading else blame.passes for p in answered):
            limits.setdefault(OP.id, []).append(op)
    for i, op in [*_side_ops(learnt, test), *_other_neighbours(learnt, test, same_fault)]:
        trigger.steps[i].ops.append(op)
    for step in trigger.steps:
        step.ops.sort(key=list(OPS).index)
    mark_needs(trigger)
    for (key, value), witness in learnt.passing.items():
        coarse = key.feature in (OPSET, RANK, DTYPE) and value in trigger[key].harmless
        if misreading and coarse and changes_answer(misreading, witness.trial):
            limits.setdefault(key.feature.id, []).append(value)
    return limits
