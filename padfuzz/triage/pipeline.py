"""The stages after `recognize`, in order: reduce, blame, learn the trigger, identify, confirm."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from padfuzz.environments.spec import Spec
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import BAD_RESULTS, Kind
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops import MISREADINGS
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import OPSET
from padfuzz.targets.base import Role
from padfuzz.triage.blame import Blame, find_misreading, find_passes
from padfuzz.triage.budget import BRIEF, HANG, SLOW, THOROUGH, Budget
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky, confirm, confirm_probes
from padfuzz.triage.identify import Identity, identify
from padfuzz.triage.learn.learner import Foresight, learn_trigger
from padfuzz.triage.learn.other_ops import add_other_ops, needs_the_same
from padfuzz.triage.learn.sparing import sparing
from padfuzz.triage.location import Location, locations
from padfuzz.triage.predict import changes_answer, misreadings_of, predicting, predicts, refutes
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.recognize import Outcome, at_sight, outcome_of, recognize_disguised
from padfuzz.triage.reduce import Keep, Reducer
from padfuzz.triage.source import suspect_line
from padfuzz.triage.spread import may_join
from padfuzz.triage.trigger import Key, StepTrigger, Trigger
from padfuzz.triage.wording import reword
from padfuzz.triage.wording.rules import broken_rule

_FIRST_REPEATS = 2  # Enough to save reducing most mismatches that come by chance.
# Most probes of a hang hang too, so each gets only so many seconds, or so many times a good case's time.
_HANG_PROBE_SECONDS, _HANG_PROBE_LATENCIES = 0.08, 5
_LEAST_ENCLOSED = 6  # failing cases. Fewer say little about where a fault does not show.


class Explained(NamedTuple):
    cause: Cause
    """If its id is a known cause's, this is one more way to that cause."""
    example: Mismatch


class TargetFacts(NamedTuple):
    """What it takes to describe a finding where the target itself is not at hand."""

    spec: Spec
    version: str
    role: Role


class Unfinished(OutOfTime):
    """Time ran out. The argument is the smallest case so far, whose mismatch has repeated."""


def budget_for(target: Target, kind: Kind) -> Budget:
    if kind is Kind.HANG:
        return HANG
    return SLOW if target.info.slow else BRIEF if kind is Kind.CRASH else THOROUGH


def _hang_probe_seconds(target: Target) -> float:
    """A compiler's time grows with the graph, so its probes get the limit that drawn cases do."""
    quick = max(_HANG_PROBE_SECONDS, _HANG_PROBE_LATENCIES * target.latency)
    return target.timeout if target.info.compiles else quick


def explain(prober: Prober, mismatch: Mismatch, keep: Keep) -> Explained:
    """Raises Flaky or OutOfTime."""
    target, hangs = prober.target, mismatch.kind is Kind.HANG
    budget = budget_for(target, mismatch.kind)
    reducer = Reducer(prober, mismatch, budget, keep)
    if not hangs:  # A hang has had its full time already.
        confirm(target, mismatch, min(_FIRST_REPEATS, budget.repeats), fresh=target.worker.facts["forkable"])
    try:
        with target.limited(_hang_probe_seconds(target) if hangs else target.timeout):
            example, cause, disguised = _stages(reducer, reducer.first_failure())
            # Learning tries far more cases than reducing does. One that is plainly wrong is better evidence.
            if definite := example.verdict.opened and not keep.ambiguity and _definite(reducer, cause):
                example, cause, disguised = _stages(reducer, definite)
        if not hangs:
            confirm_probes(prober, budget.repeats)
        joins = partial(may_join, prober, new=cause, example=example)
        if disguised and joins(disguised, disguised=True):
            identity = Identity(disguised.id, True)
        else:
            identity = identify(prober.known, cause, *example, may_join=joins)
        if not identity.known:
            with target.limited(target.patience):
                example = confirm(target, example, budget.repeats)
        return Explained(replace(cause, id=identity.id), example)
    except OutOfTime as error:
        raise Unfinished(mismatch if hangs else reducer.best) from error


def _stages(reducer: Reducer, start: Mismatch) -> tuple[Mismatch, Cause, Cause | None]:
    """The example, its cause, and a known cause of which it is only a disguise."""
    prober = reducer.prober
    example, misreading = _reduce(reducer, start)
    # A misreading is about one node, so it cannot be why the example has kept another beside that.
    plan = example.trial.plan
    side_by_side = len(plan.steps) > 1 and not any(plan.readers(step.outputs[0]) for step in plan.steps)
    disguised = recognize_disguised(prober, example) if side_by_side or not misreading else None
    blame = Blame(find_passes(prober.target, example), misreading)
    return example, _learn(prober, example, blame, reducer.budget, checked=reducer.checked), disguised


def _definite(reducer: Reducer, cause: Cause) -> Mismatch | None:
    prober = reducer.prober
    wrong = (trial for trial in list(prober.failures) if prober.judge(trial).actual is not None)
    found = (
        trial for trial in wrong if any(locations(trial, cause.trigger)) and reducer.is_unexplained(trial)
    )
    return next(map(prober.mismatch, found), None)


def _reduce(reducer: Reducer, start: Mismatch) -> tuple[Mismatch, str | None]:
    """The example and its misreading. It is reduced anew if the blame changes what it has to show."""
    runs = reducer.prober.target.role is Role.RUNTIME and not start.trial.must_refuse
    runs = runs and start.kind is not Kind.CHANGES_READING
    suspected = predicting(start.trial, start.verdict.actual) if runs else []
    example = reducer.reduce(start, suspected)
    named = (
        find_misreading(reducer.prober, example, reducer.budget, suspected)
        if runs and example.verdict.failed
        else None
    )
    if suspected and not named:
        example = reducer.reduce(example)
    elif named and not reducer.keep.op_and_kind:
        shows, witnessed = (
            predicts((named.name,), m.trial, m.verdict.actual) for m in (example, named.witness)
        )
        if witnessed and (not shows or example.trial.truth.ambiguities):
            example = reducer.reduce(named.witness, [named.name])
    if not example.verdict.failed:
        raise Flaky
    return example, named.name if named else None


def _learn(prober: Prober, example: Mismatch, blame: Blame, budget: Budget, *, checked: bool) -> Cause:
    target, (trial, verdict), misreading = prober.target, example, blame.misreading
    if trial.must_refuse:
        return described(target, example, Trigger(steps=[StepTrigger(ops=[UNDEFINED_OP])]), blame)

    failing, rank = list[Mismatch](), Location.of(trial).main.x.ndim

    def matters(place: Location) -> bool:
        return not misreading or changes_answer(misreading, place.trial)

    def test(place: Location) -> Outcome:
        if not matters(place):
            return Outcome.PASSES
        outcome = outcome_of(prober, place.trial, verdict, checked=checked)
        if outcome is not Outcome.FAILS:
            return outcome
        other = Mismatch(place.trial, prober.judge(place.trial))
        if misreading and refutes(misreading, other.trial, other.verdict.actual):
            # At another rank other code runs. At this one, a second bug may be hiding the first.
            return Outcome.UNCLEAR if place.main.x.ndim == rank else Outcome.PASSES
        if not misreading and _has_a_fault_of_its_own(place, other, example):
            return Outcome.UNCLEAR
        failing.append(other)
        return outcome

    def fails_later(place: Location) -> bool:
        other = prober.judge(place.trial)
        refused = verdict.kind is not Kind.BREAKS_RUNTIME and other.kind is Kind.BREAKS_RUNTIME
        return refused and other.hidden is not verdict.kind

    def same_fault(place: Location) -> bool:
        other = Mismatch(place.trial, prober.judge(place.trial))
        if misreading:
            return predicts((misreading,), place.trial, other.verdict.actual)
        if blame.passes and find_passes(target, other) != blame.passes:
            return False
        # Two ops that are both simply wrong have shown nothing in common.
        alike = other.kind in {mismatch.kind for mismatch in (example, *own)}
        return bool(verdict.signature) or (alike and needs_the_same(learnt, place, test))

    foresight = Foresight(
        lambda place: not prober.is_refused(place.trial) and matters(place), matters if misreading else None
    )
    learnt = learn_trigger(Location.of(trial), test, budget, fails_later, foresight)
    own = list(failing)  # In another op, it may turn out to be another fault that fails.
    limits = add_other_ops(learnt, blame, test, same_fault, budget)
    own += [other for other in failing[len(own) :] if any(locations(other.trial, learnt.trigger))]
    if example.kind is Kind.CRASH:
        own += _survived(prober, learnt.trigger)
    rules = target.worker.facts["pass_code"] if blame.passes else ()
    cause = replace(
        described(target, example, learnt.trigger, blame),
        learnt=True,
        limits=limits,
        only_within=_enclosing_misreadings(example, own),
        strict=trial.strict and not target.judge(Trial(trial.case)).failed,
        also=[] if misreading else _other_kinds(example, own),
        source=suspect_line(verdict, [other.verdict for other in own], prober.right_answers(), rules),
    )
    for key in sparing(learnt, misreading, lambda p: test(p) is Outcome.FAILS and same_fault(p), budget):
        cause.trigger[key].decisive = True
    cause.opsets_unread = _opsets_unread(target, learnt.trigger)
    cause.severity = cause.graded()
    reword(cause)
    return cause


def _has_a_fault_of_its_own(place: Location, other: Mismatch, example: Mismatch) -> bool:
    """Whether a case has another mode than the example, say, and a misreading that the example refutes."""
    first = Location.of(example.trial)
    settings = (key for key in first.features() if key.feature.sort is Sort.SETTING and key.feature.write)
    if all(place[key] == first[key] or key.feature.values[0] in (place[key], first[key]) for key in settings):
        return False
    names, (trial, verdict) = predicting(other.trial, other.verdict.actual), example
    return bool(names and verdict.actual) and all(refutes(name, trial, verdict.actual) for name in names)


def _enclosing_misreadings(example: Mismatch, failing: list[Mismatch]) -> list[str]:
    if len(failing) < _LEAST_ENCLOSED or example.kind not in BAD_RESULTS:
        return []
    trials = [mismatch.trial for mismatch in (example, *reversed(failing))]
    return [name for name in misreadings_of(example.trial) if all(changes_answer(name, t) for t in trials)]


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
    """A case of another kind that a misreading predicts may well be of another fault."""
    others = (
        m for m in failing if m.kind is not example.kind and not (m.verdict.opened or example.verdict.opened)
    )
    return sorted({other.kind for other in others if not predicting(other.trial, other.verdict.actual)})


def described(target: Target | TargetFacts, example: Mismatch, trigger: Trigger, blame: Blame) -> Cause:
    """A cause as far as its example and the blame tell it."""
    misreading = MISREADINGS[blame.misreading] if blame.misreading else None
    as_if, rewrites = (
        misreading.__doc__ if misreading else None,
        bool(blame.passes) or target.role is not Role.RUNTIME,
    )
    cause = Cause(
        id="",
        target=target.spec.name,
        kind=example.kind,
        rule=misreading.rule if misreading else broken_rule(trigger, example.kind, by_rewrite=rewrites),
        message=example.verdict.message,
        signature=example.verdict.signature,
        source=example.verdict.source,
        passes=blame.passes,
        misreading=blame.misreading,
        behaves_as_if=as_if,
        learnt_on=target.version,
        learnt=False,
        strict=example.trial.strict,
        trigger=trigger,
    )
    cause.severity = cause.graded()
    reword(cause)
    return cause
