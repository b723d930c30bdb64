"""From a reduced example and its blame to a whole cause: the trigger, and what its cases tell besides."""

from __future__ import annotations

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.severity import is_usual
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import OPSET
from padfuzz.triage.blame import Blame
from padfuzz.triage.budget import Budget
from padfuzz.triage.cause import Cause
from padfuzz.triage.describe import described
from padfuzz.triage.learn import learn_trigger
from padfuzz.triage.learn.bystanders import mark_bystanders
from padfuzz.triage.learn.controls import mark_what_is_backed
from padfuzz.triage.learn.fault import TargetFaultTest
from padfuzz.triage.learn.needless import widen_needs
from padfuzz.triage.learn.other_ops import OpTester
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.learn.unnamed import mark_unnamed_needs
from padfuzz.triage.location import Location, locations
from padfuzz.triage.predict import predicting, predicts
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.recognize import at_sight
from padfuzz.triage.source import is_never_read, suspect_line
from padfuzz.triage.trigger import Key, StepTrigger, Trigger
from padfuzz.triage.wording import reword


def learn_cause(prober: Prober, example: Mismatch, blame: Blame, budget: Budget, *, checked: bool) -> Cause:
    """The cause of an example, still without an id. `checked` is as for `TargetFaultTest`."""
    target, (trial, verdict) = prober.target, example
    if trial.must_refuse:
        return described(target, example, Trigger(steps=[StepTrigger(ops=[UNDEFINED_OP])]), blame)
    test = TargetFaultTest(prober, example, blame, checked=checked)
    study = learn_trigger(Location.of(trial), test, budget)
    limits = OpTester(study, test).add_other_ops()
    trigger = study.trigger
    widen_needs(study, test)
    mark_what_is_backed(study, test)
    mark_bystanders(study, test)
    mark_unnamed_needs(study, test)
    # What failed outside the trigger has turned out to be another fault.
    own = [failure for failure in test.failures if any(locations(failure.trial, trigger))]
    if example.kind is Kind.CRASH:
        own += _survived(prober, trigger)

    cause = described(target, example, trigger, blame)
    cause.learnt = True
    cause.limits = limits
    cause.only_unusual = not any(is_usual(failure.trial) for failure in (example, *own))
    cause.opsets_unread = _opsets_unread(target, trigger)
    cause.strict = trial.strict and not target.judge(Trial(trial.case)).failed
    if blame.misreading:
        cause.misreads_only_values = _misreads_only_values(blame.misreading, example)
    else:
        cause.also = _other_kinds(example, own)
    cause.source = verdict.source or _source_line(study, test, own)
    cause.severity = cause.graded()
    reword(cause)
    return cause


def _misreads_only_values(misreading: str, example: Mismatch) -> bool:
    """Whether a misreading gives the example's output only once that is given the right shape."""
    names, trial, actual = (misreading,), example.trial, example.verdict.actual
    return predicts(names, trial, actual) and not predicts(names, trial, actual, sizes=True)


def _source_line(study: TriggerStudy, test: TargetFaultTest, failing: list[Mismatch]) -> str:
    """The line to blame for a silent fault, if the target is written in Python and its lines tell."""
    prober, example = test.prober, test.example.verdict
    if test.blame.passes:  # A pass that overlooks a setting is still the place to look.
        folders = prober.target.worker.facts["pass_code"]
    else:
        folders = ()
        needs = [key for key in study.trigger.needs() if key.feature.sort is Sort.SETTING]
        without = (case for bound, case in study.spared.items() if bound.key in needs)
        if example.lines and any(is_never_read(example, prober.judge(case.trial)) for case in without):
            return ""
    return suspect_line(example, [failure.verdict for failure in failing], prober.right_answers(), folders)


def _survived(prober: Prober, trigger: Trigger) -> list[Mismatch]:
    """The cases that meet a crash's trigger and give wrong values. Damage to memory is not always noticed."""
    met = (prober.mismatch(trial) for trial in list(prober.failures) if any(locations(trial, trigger)))
    wrong = (other for other in met if other and other.kind is Kind.WRONG_VALUE)
    return [other for other in wrong if not at_sight(prober, other)]


def _opsets_unread(target: Target, trigger: Trigger) -> bool:
    """Whether the target computes by an onnxruntime that reads none of the failing opsets."""
    opsets = trigger[Key(trigger.main, OPSET)]
    return bool(opsets.harmless) and min(map(int, opsets.fails)) > target.newest_computed_opset()


def _other_kinds(example: Mismatch, failing: list[Mismatch]) -> list[Kind]:
    """The further kinds in which the fault showed. A case that a misreading predicts may be another fault."""
    if example.verdict.opened:
        return []
    others = (other for other in failing if other.kind is not example.kind and not other.verdict.opened)
    return sorted({other.kind for other in others if not predicting(other.trial, other.verdict.actual)})
