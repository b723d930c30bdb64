"""Marking the steps and the needs of a trigger that are only its example's.

The marks change no bound, and so neither what is recognized nor an id. They keep a report from blaming them.
"""

from __future__ import annotations

from padfuzz.model.edits import pruned, with_step
from padfuzz.model.plan import Plan, Step, literal
from padfuzz.ops import DRAWN
from padfuzz.ops.core.features import Sort, StepContext
from padfuzz.ops.core.traits import Trait
from padfuzz.plans.features import OPSET
from padfuzz.reduce.joint_passes import FILLERS
from padfuzz.triage.learn.fault import TargetFaultTest
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.probe import same_complaint
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key, key_of

_MIXING = next(name for name, op in DRAWN.items() if (Trait.MIXES | Trait.APPROXIMATED) in op.traits)
_UNRELATED = (*FILLERS, _MIXING)
"""Two element-wise ops, and one that is not, since a fusion may take any activation."""


def mark_bystanders(study: TriggerStudy, test: TargetFaultTest) -> None:
    """Marks the steps for which any op will do, and the needs that no case has shown to be the fault's."""
    trigger = study.trigger
    for key in trigger.needs():
        trigger[key].incidental = _only_comes_with_another(study, key)
    if not test.predicts_failures:  # A misreading is about its op.
        for context, step in zip(study.example.trial.steps, trigger.steps, strict=True):
            step.is_any_op = not step.is_twin and all(_will_do(study, test, context, op) for op in _UNRELATED)


def _in_place_of(context: StepContext, op: str) -> Plan:
    """The plan with another op for a step. If that changes the shape of a graph input, so does the input."""
    plan, step, x, y = context.plan, context.step, context.x, context.y
    source = step.inputs[0]
    if source in plan.feeds and (x.shape, x.dtype) != (y.shape, y.dtype):
        source = f"{step.outputs[0]}_fed"
        plan = plan._replace(feeds={source: literal(y, y.dtype.name)} | plan.feeds)
    plan = with_step(plan, context.index, Step(op, (source,), step.outputs[:1], {}))
    return pruned(plan._replace(outputs=tuple(name for name in plan.outputs if name not in step.outputs[1:])))


def _will_do(study: TriggerStudy, test: TargetFaultTest, context: StepContext, op: str) -> bool:
    """Whether the example fails alike with another op for one step. Two that are just wrong are not alike."""
    if not isinstance(context.step.inputs[0], str):
        return False
    if len(study.trigger.steps) == 1 and not test.can_prove:
        return False
    case = study.example.edited(_in_place_of(context, op))
    if case is None or len(case.trial.steps) != len(study.trigger.steps):
        return False
    # A checker may go on to complain of the step itself.
    verdict = test.prober.judge(case.trial)
    alike = test.outcome(case) is Outcome.FAILS or same_complaint(verdict, test.example.verdict)
    return alike and test.has_the_same_blame(case)


def _is_shown_alone(study: TriggerStudy, key: Key) -> bool:
    """Whether some case has passed that lies across this feature's bounds, and across no other's."""
    passed = (*study.spared.values(), *study.passing)
    return any(set(map(key_of, case.crossed(study.trigger))) == {key} for case in passed)


def _only_comes_with_another(study: TriggerStudy, key: Key) -> bool:
    """Whether a need was never taken out without another, which does cure a case by itself."""
    if key.feature.sort is Sort.CIRCUMSTANCE or study.trigger[key].decisive or _is_shown_alone(study, key):
        return False
    without = [case for bound, case in study.spared.items() if bound.key == key]
    needs = [other for other in study.trigger.needs() if other != key and other.feature is not OPSET]
    others = [other for other in needs if _is_shown_alone(study, other)]
    if not without:  # The example cannot be written without it. Only a misreading says that it need not be.
        return bool(others) and study.test.predicts_failures
    return all(any(case[other] in study.trigger[other].harmless for other in others) for case in without)
