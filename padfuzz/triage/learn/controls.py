"""Step 5 of learning: marking the parts of a trigger that a controlled experiment backs.

A trigger may rest on varied cases, or on a misreading, since its job is to recognize further cases. A reader
will try what a report says on the example. So the report says only what was seen in the example itself, with
one thing changed.
"""

from __future__ import annotations

from itertools import chain, islice

from padfuzz.judge.verdict import Verdict
from padfuzz.ops.core.features import Sort
from padfuzz.reduce.passes import fewer_steps
from padfuzz.reduce.refit import refit
from padfuzz.triage.learn.conditions import LEAST_EVIDENCE
from padfuzz.triage.learn.fault import TargetFaultTest
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location
from padfuzz.triage.probe import Prober, same_symptom
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key, ValueBound

_MANY = 0.25  # A smaller share may be right by the luck of its data.
_FOLLOWING = (Sort.GEOMETRY, Sort.SIZE)
"""These move as a matter of course: a dilation brings a wider kernel, and that a longer input."""


def mark_what_is_backed(study: TriggerStudy, test: TargetFaultTest) -> None:
    """Marks the decisive features, the cures, the words that fit, and how far the trigger is exact."""
    _drop_too_narrow_words(study, test)
    _mark_decisive(study)
    _mark_seen_right(study, test.prober)
    study.trigger.has_exceptions = _has_exceptions(study)
    study.trigger.has_idle_steps = _has_idle_steps(test)


def _mark_decisive(study: TriggerStudy) -> None:
    """Marks the features by which the target gets right a case that has all else that the fault needs."""
    trigger, test = study.trigger, study.test
    for (key, value), case in study.spared.items():
        if value not in trigger[key].harmless:
            continue
        if test.predicts_failures:
            has_all_else = test.may_show(case)
        else:
            has_all_else = all(study.keeps(case, other) for other in trigger.needs() if other != key)
        if has_all_else:
            trigger[key].decisive = True


def _changes_only(study: TriggerStudy, case: Location, key: Key) -> bool:
    """Whether a case differs from the example in no other setting or circumstance."""
    others = (other for other in study.keys if other != key and other.feature.sort not in _FOLLOWING)
    return all(case[other] == study.example[other] for other in others)


def _mark_seen_right(study: TriggerStudy, prober: Prober) -> None:
    """Marks the harmless values that a report may offer as cures of the example. The target is not asked.

    A value is also harmless where the misreading makes no difference, which is not run, and where another
    fault shows. A cure was run, was right in each way of setting it, and changed nothing else.
    """
    trigger = study.trigger

    def cures(case: Location, verdict: Verdict, bound: ValueBound) -> bool:
        return verdict.right and case.crossed(trigger) == [bound] and _changes_only(study, case, bound.key)

    for bound in study.spared:
        if bound.value not in trigger[bound.key].harmless:
            continue
        cases = islice(study.example.with_value(*bound), study.budget.ways_per_value)
        run = [(case, seen) for case in cases if (seen := prober.answer_so_far(case.trial))]
        if run and all(cures(case, verdict, bound) for case, verdict in run):
            trigger[bound.key].seen_right.append(bound.value)


def _drop_too_narrow_words(study: TriggerStudy, test: TargetFaultTest) -> None:
    """Drops the narrower words for a value, if the fault also shows where they do not fit."""
    own = [case for case in test.failing_cases if case.within(study.trigger)]
    for key, constraint in study.trigger.constraints():
        if key.feature.exactly is None:
            continue
        for value, words in list(constraint.exactly.items()):
            cases = chain(own, study.example.with_value(key, value))
            others = (case for case in cases if case[key] == value and case.exactly(key) != words)
            if Outcome.FAILS in map(test.outcome, others):
                del constraint.exactly[value]


def _has_exceptions(study: TriggerStudy) -> bool:
    """Whether many of the cases with varied numbers that meet the trigger were right."""
    right = len(study.passing_inside())
    return right >= max(LEAST_EVIDENCE, _MANY * (right + len(study.failing)))


def _has_idle_steps(test: TargetFaultTest) -> bool:
    """Whether the example fails alike with fewer steps. Reduction keeps those if a known cause then shows."""
    prober, (trial, verdict) = test.prober, test.example
    if not any(same_symptom(cause, verdict) for cause in prober.known):
        return False
    shorter = (plan for plan in fewer_steps(trial) if len(plan.steps) < len(trial.plan.steps))
    parts = filter(None, (refit(plan, strict=trial.strict) for plan in shorter))
    return any(found and same_symptom(found.verdict, verdict) for found in map(prober.mismatch, parts))
