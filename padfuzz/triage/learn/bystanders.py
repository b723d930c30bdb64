"""Marking the steps and the features of a trigger that are only its example's.

The marks change no bound, and so neither what is recognized nor an id. They keep a report from blaming them.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from padfuzz.interpreter import Invalid, Undefined, Unknown
from padfuzz.interpreter.trial import Trial
from padfuzz.model.edits import pruned, with_step
from padfuzz.model.plan import Plan, Step, literal
from padfuzz.ops import DRAWN, OPS
from padfuzz.ops.core.features import Sort, StepContext
from padfuzz.ops.core.title_words import NEARLY_ALWAYS
from padfuzz.ops.core.traits import Trait
from padfuzz.plans.edits import lead_axes
from padfuzz.plans.features import IMAGE_RANK, OPSET, RANK, VECTOR
from padfuzz.plans.storage import CONSTANTS, INPUT_DEFAULTS, STORED_APART
from padfuzz.reduce.joint_passes import FILLERS
from padfuzz.triage.learn.conditions import LEAST_EVIDENCE
from padfuzz.triage.learn.fault import TargetFaultTest
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location
from padfuzz.triage.neighbours import as_a_layer
from padfuzz.triage.probe import is_distinctive, same_complaint, same_symptom
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Constraint, Key, ValueBound, key_of

_MIXING = next(name for name, op in DRAWN.items() if (Trait.MIXES | Trait.APPROXIMATED) in op.traits)
_UNRELATED = (*FILLERS, _MIXING)
"""Two element-wise ops, and one that is not, since a fusion may take any activation."""
_NO_RIVALS = (OPSET, STORED_APART)
"""These cannot be told in another need's place. One brings it in, and one says which operand it is about."""
_CHOSEN = (Sort.SETTING, Sort.GEOMETRY)
"""The sorts of feature that a model's author gives or leaves out."""


def mark_bystanders(study: TriggerStudy, test: TargetFaultTest) -> None:
    """Marks the steps for which any op will do, and the features that no case has shown to matter."""
    trigger = study.trigger
    idle = []
    if _raises_for_its_defaults(test):
        idle = [CONSTANTS, STORED_APART, INPUT_DEFAULTS]
        idle += [feature for step in study.example.trial.plan.steps for feature in OPS[step.op].features]
    for key, constraint in trigger.constraints():
        constraint.incidental = (
            key.feature in idle
            or _is_unproven(study, key)
            or _only_keeps_its_step(study, key)
            or _goes_wrong_without(study, key)
            or _has_the_error_without(study, test, key)
        )
    if not test.predicts_failures:  # A misreading is about its op.
        for context, step in zip(study.example.trial.steps, trigger.steps, strict=True):
            step.is_any_op = not step.is_twin and all(_will_do(study, test, context, op) for op in _UNRELATED)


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


def _goes_wrong_without(study: TriggerStudy, key: Key) -> bool:
    """Whether a case with the example's other settings fails without a need, and is cured by all the others.

    It may have another symptom, or pass for a known cause, so the bound stays. But the target is not right
    without this need, as a report that named it would suggest. One of the others has to be telling: two bugs
    may share what nearly all layers have.
    """
    trigger = study.trigger
    if not trigger[key].needed or study.test.can_prove or key.feature.sort not in _CHOSEN:
        return False
    others = (other for other in trigger.needs() if other != key and not trigger[other].incidental)
    if not any(other.feature.sort in _CHOSEN and other.feature.id not in NEARLY_ALWAYS for other in others):
        return False
    wrong = (case for bound, cases in study.wrong_across.items() if bound.key == key for case in cases)
    cases = chain(wrong, filter(study.test.is_hidden, _layers_without(study, key)))
    plain = (case for case in cases if not study.extras(case, but=key))
    cures = (study.cures_by_other_needs(case, key) for case in islice(plain, study.budget.retests))
    return {Outcome.PASSES} in cures


def _layers_without(study: TriggerStudy, key: Key) -> Iterator[Location]:
    """The example without one of its needs, as a small image layer. An axis of one element hides much."""
    trigger, rank = study.trigger, study.example.at_main(RANK)
    bound = ValueBound(key, trigger[key].harmless[0])
    case = study.spared.get(bound)
    if case is None or not lead_axes(case.trial.plan):
        return
    if case[rank] != IMAGE_RANK and IMAGE_RANK in trigger[rank].fails:
        case = next(case.with_value(rank, IMAGE_RANK), case)
    layer = as_a_layer(case, channels=VECTOR // 2, length=VECTOR // 2)
    if layer and layer.crossed(trigger) == [bound] and study.is_clear(layer):
        yield layer


def _has_the_error_without(study: TriggerStudy, test: TargetFaultTest, key: Key) -> bool:
    """Whether the example raises its error without a feature too, which then passed for a known cause."""
    default = key.feature.values[0]
    if not test.example.verdict.signature or default not in study.trigger[key].unclear:
        return False
    if study.trigger[key].harmless or key.feature.sort not in _CHOSEN:
        return False
    without = next(study.example.with_value(key, default), None)
    seen = test.prober.answer_so_far(without.trial) if without else None
    return seen is not None and seen.failed and same_symptom(seen, test.example.verdict)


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
    if key.feature is RANK and not _ends_at_a_harmless_rank(constraint):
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
