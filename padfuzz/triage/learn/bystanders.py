"""Marking the steps and the features of a trigger that are only its example's.

The marks change no bound, and so neither what is recognized nor an id. They keep a report from blaming them.
"""

from __future__ import annotations

import numpy as np

from padfuzz.interpreter import Invalid, Undefined, Unknown
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.model.edits import pruned, with_step
from padfuzz.model.plan import Plan, Step, literal
from padfuzz.ops import DRAWN, OPS
from padfuzz.ops.core.features import Sort, StepContext
from padfuzz.ops.core.traits import Trait
from padfuzz.plans.features import OPSET, RANK
from padfuzz.plans.storage import CONSTANTS, INPUT_DEFAULTS, STORED_APART
from padfuzz.reduce.joint_passes import FILLERS
from padfuzz.triage.learn.conditions import LEAST_EVIDENCE
from padfuzz.triage.learn.fault import TargetFaultTest
from padfuzz.triage.learn.needless import is_needless
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location
from padfuzz.triage.probe import is_distinctive, same_complaint, same_symptom
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Constraint, Key, key_of

_MIXING = next(name for name, op in DRAWN.items() if (Trait.MIXES | Trait.APPROXIMATED) in op.traits)
_UNRELATED = (*FILLERS, _MIXING)
"""Two element-wise ops, and one that is not, since a fusion may take any activation."""
_NO_RIVALS = (OPSET, STORED_APART)
"""These cannot be told in another need's place. One brings it in, and one says which operand it is about."""


def mark_bystanders(study: TriggerStudy, test: TargetFaultTest) -> None:
    """Marks the steps for which any op will do, and the features that no case has shown to matter."""
    trigger = study.trigger
    idle = []
    if _raises_for_its_defaults(test):
        idle = [CONSTANTS, STORED_APART, INPUT_DEFAULTS]
        idle += [feature for step in study.example.trial.plan.steps for feature in OPS[step.op].features]
    for key, constraint in trigger.constraints():
        constraint.incidental = key.feature in idle or is_needless(study, test, key)
    # Those come first, since no other need can be said to follow from one of them.
    unproven = [key for key in study.keys if _is_unproven(study, key) or _only_keeps_its_step(study, key)]
    for key in unproven:
        trigger[key].incidental = True
    if not test.predicts_failures:  # A misreading is about its op.
        for context, step in zip(study.example.trial.steps, trigger.steps, strict=True):
            step.is_any_op = not step.is_twin and _will_any_op_do(study, test, context)


def _only_keeps_its_step(study: TriggerStudy, key: Key) -> bool:
    """Whether a rewrite was right without a need only where its step did nothing, and so could be removed."""
    trigger = study.trigger
    if not (study.test.is_of_a_rewrite and trigger[key].needed and len(trigger.steps) > 1):
        return False
    step = study.example.steps[key.step]
    if step is None or key.feature not in OPS[step.step.op].features or key.feature.sort is not Sort.SETTING:
        return False
    if np.array_equal(step.x, step.y):  # It does nothing in the example either, and is not removed for that.
        return False
    right = (case for case in (*study.spared.values(), *study.passing) if case[key] in trigger[key].harmless)
    contexts = [case.steps[key.step] for case in right]
    return bool(contexts) and all(context and np.array_equal(context.x, context.y) for context in contexts)


def _in_place_of(context: StepContext, op: str) -> Plan:
    """The plan with another op for a step. If that changes the shape of a graph input, so does the input."""
    plan, step, x, y = context.plan, context.step, context.x, context.y
    source = step.inputs[0]
    if source in plan.feeds and (x.shape, x.dtype) != (y.shape, y.dtype):
        source = f"{step.outputs[0]}_fed"
        plan = plan._replace(feeds={source: literal(y, y.dtype.name)} | plan.feeds)
    plan = with_step(plan, context.index, Step(op, (source,), step.outputs[:1], {}))
    return pruned(plan._replace(outputs=tuple(name for name in plan.outputs if name not in step.outputs[1:])))


def _will_any_op_do(study: TriggerStudy, test: TargetFaultTest, context: StepContext) -> bool:
    """Whether the example fails alike with unrelated ops for one step.

    Two lone ops that are just wrong are not alike, so those need a mark. No fusion is at work in a lone op,
    so two others are enough there, if the third cannot take its input.
    """
    steps = len(study.trigger.steps)
    has_a_mark = test.can_prove or test.example.kind is Kind.WRONG_DTYPE
    if not isinstance(context.step.inputs[0], str) or (steps == 1 and not has_a_mark):
        return False
    edited = (study.example.edited(_in_place_of(context, op)) for op in _UNRELATED)
    cases = [case for case in edited if case and len(case.trial.steps) == steps]
    enough = len(FILLERS) if steps == 1 else len(_UNRELATED)
    return len(cases) >= enough and all(_fails_alike(test, case) for case in cases)


def _fails_alike(test: TargetFaultTest, case: Location) -> bool:
    # A checker may go on to complain of the step itself.
    verdict = test.prober.judge(case.trial)
    alike = test.outcome(case) is Outcome.FAILS or same_complaint(verdict, test.example.verdict)
    return alike and test.has_the_same_blame(case)


def _raises_for_its_defaults(test: TargetFaultTest) -> bool:
    """Whether the example raises the same error when its initializers are no longer overridden.

    The other ways of storing a constant were tried with the value that is fed. An error that is about the
    default's value was gone in those, and so seemed to need the overriding. The ops' own features are read
    from the fed values too, so they do not say what is wrong with the default.
    """
    trial, verdict = test.example
    case = trial.case
    others = {name: x for name, x in case.inputs.items() if name not in case.initializers}
    if len(others) == len(case.inputs) or not is_distinctive(verdict):
        return False
    try:
        plain = Trial(case._replace(inputs=others, source=None), strict=trial.strict)
    except (Invalid, Undefined, Unknown):
        return False
    return same_symptom(test.prober.judge(plain), verdict)


def _is_unproven(study: TriggerStudy, key: Key) -> bool:
    """Whether nothing shows that the harmless values of a feature are what made their cases pass."""
    constraint = study.trigger[key]
    if not constraint.harmless or key.feature.sort is Sort.CIRCUMSTANCE:
        return False
    if key.feature is RANK and (not _ends_at_a_harmless_rank(constraint) or _ranks_alter_steps(study, key)):
        return True
    if _is_shown_alone(study, key):
        return False
    if constraint.needed:
        return _only_comes_with_another(study, key)
    # The example has the simplest value because it was reduced. Only a misreading can give a better reason.
    return not study.test.predicts_failures


def _ends_at_a_harmless_rank(ranks: Constraint) -> bool:
    """Whether a rank next to the failing ones is harmless. If those told nothing, the fault may go on."""
    return any(abs(int(right) - int(wrong)) == 1 for right in ranks.harmless for wrong in ranks.fails)


def _ranks_alter_steps(study: TriggerStudy, key: Key) -> bool:
    """Whether a rewrite was right at other ranks only where some step came to add or drop other axes.

    A Reshape keeps its target shape when its input gets a further axis, and so does something else. A rewrite
    goes by what the steps do, whereas a runtime may well have code for each rank.
    """

    def axes_added(case: Location) -> list[int]:
        return [context.y.ndim - context.x.ndim for context in case.trial.steps]

    right = (
        case for case in (*study.spared.values(), *study.passing) if case[key] in study.trigger[key].harmless
    )
    return study.test.is_of_a_rewrite and axes_added(study.example) not in map(axes_added, right)


def _is_shown_alone(study: TriggerStudy, key: Key) -> bool:
    """Whether cases have passed that lie across the bounds of this feature or condition, and of no other.

    The example is enough, since it is known to have all else that the fault needs. A varied case may lack
    something that the trigger does not name, so it takes several of those.
    """

    def crosses_only_it(case: Location) -> bool:
        return set(map(key_of, case.crossed(study.trigger))) == {key}

    varied = list(filter(crosses_only_it, study.passing))
    return len(varied) >= LEAST_EVIDENCE or any(map(crosses_only_it, study.spared.values()))


def _only_comes_with_another(study: TriggerStudy, key: Key) -> bool:
    """Whether a need was never taken out without another need or a condition, which does cure by itself."""
    trigger, predicts_failures = study.trigger, study.test.predicts_failures
    # If the target declined the example without the feature, its other harmless values cannot stand for that.
    if trigger[key].decisive or key.feature.values[0] in trigger[key].unclear:
        return False
    rivals = [other for other in trigger.needs() if other != key and other.feature not in _NO_RIVALS]
    rivals = [other for other in rivals if not trigger[other].incidental]
    if not predicts_failures:  # A report on a misreading leaves conditions out, so none could take its place.
        rivals += [other for other in trigger.conditions() if other.feature.sort is not Sort.INCIDENTAL]
    shown = {other for other in rivals if _is_shown_alone(study, other)}
    without = [case for bound, case in study.spared.items() if bound.key == key]
    if not without:
        # The example cannot be written without it. An attribute or an input is then part of what it does,
        # unless a misreading says otherwise. A rank or a shape only follows from the example's sizes.
        can_be_left_out = key.feature.values[0] in ("absent", "no")
        return bool(shown) and (predicts_failures or not can_be_left_out)
    return all(not shown.isdisjoint(map(key_of, case.crossed(trigger))) for case in without)
