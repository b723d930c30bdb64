"""From one unexplained mismatch to a confirmed, minimized and explained cause."""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.rewrites import complaint
from padfuzz.judge.verdict import Verdict
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.reduce import passes
from padfuzz.reduce.driver import minimize
from padfuzz.reduce.features import OP
from padfuzz.reduce.refit import refit
from padfuzz.triage import words
from padfuzz.triage.cause import Cause, Trigger
from padfuzz.triage.identity import digest, identity, same_cause
from padfuzz.triage.lab import Lab, Mismatch, alike
from padfuzz.triage.learn import Learner
from padfuzz.triage.misreadings import CATALOGUE
from padfuzz.triage.naming import find_misreading, find_passes
from padfuzz.triage.neighbours import neighbours
from padfuzz.triage.predict import bites, predicts
from padfuzz.triage.view import View

Shrinker = Callable[[Callable[[Trial], bool], int], Trial]
"""Given a test and a budget, a smaller trial that meets the test."""

_PROBE_TIMEOUT = 0.08


class Explained(NamedTuple):
    cause: Cause
    """If its id is a known cause's, this is one more way to that cause."""
    example: Mismatch


class Flaky(Exception):
    """The mismatch did not repeat."""


class Unfinished(OutOfTime):
    """Time ran out. The argument is the smallest case so far, whose mismatch has repeated."""


def _repeat(lab: Lab, mismatch: Mismatch, times: int, *, fresh: bool) -> Verdict:
    """The verdict, if it is the same every time."""
    target, worker, kind = lab.target, lab.target.worker, mismatch.verdict.kind
    if fresh and not target.info.fork_per_case:
        worker.renew()
    # In copies of one state, a target that fails by chance would seem to fail always.
    forks, worker.forks = worker.forks, target.info.fork_per_case
    try:
        verdicts = target.judge_each(
            [mismatch.trial] * (1 if kind == "hang" else 2 if target.info.slow else times)
        )
    finally:
        worker.forks = forks
    if not all(verdict.failed and alike(verdict, mismatch.verdict) for verdict in verdicts):
        raise Flaky
    return verdicts[0]


def _definite(lab: Lab, mismatch: Mismatch) -> Mismatch:
    """A neighbour in which a rewrite gives a wrong answer, where the mismatch itself only leaves it open."""
    view = View.of(mismatch.trial)
    bases = [*view.with_value("opset", "22"), view]
    for other in chain(bases, islice(neighbours(bases, lambda _: True, spread=False), 30)):
        if lab.shows(other.trial, mismatch.verdict) and (verdict := lab.judge(other.trial)).definite:
            return Mismatch(other.trial, verdict)
    return mismatch


def explain(
    lab: Lab,
    mismatch: Mismatch,
    *,
    shrink: Shrinker | None = None,
    opsets: Collection[int] = (),
    keep_op: bool = False,
) -> Explained:
    """Raises Flaky or OutOfTime. `opsets` and `keep_op` (which keeps the kind too) hold to the user's question."""
    target, symptom = lab.target, mismatch.verdict
    hangs = symptom.kind == "hang"
    effort = 1 if target.info.slow or hangs else 3
    checked = not complaint(mismatch.trial.model, full=True)
    best = mismatch

    def still_fails(candidate: Trial) -> bool:
        nonlocal best
        if not lab.shows(candidate, symptom, checked=checked):
            return False
        verdict = lab.judge(candidate)
        if best.verdict.definite > verdict.definite or (keep_op and verdict.kind != symptom.kind):
            return False
        best = Mismatch(candidate, verdict)
        return True

    def reduced(trial: Trial) -> Mismatch:
        trial = minimize(trial, still_fails, 120 if effort == 1 else 700, opsets=opsets, keep_op=keep_op)
        return Mismatch(trial, lab.judge(trial))

    if not hangs:  # A hang has had its full time already.
        _repeat(lab, mismatch, 6, fresh=target.worker.facts["forkable"])
    try:
        # Most probes of a hang hang too, so they get little time. The example gets all of it at the end.
        with target.limited(max(_PROBE_TIMEOUT, 10 * target.latency) if hangs else target.timeout):
            example = reduced(shrink(still_fails, 30) if shrink and effort > 1 else mismatch.trial)
            if (
                not example.verdict.definite
                and not opsets
                and (best := _definite(lab, example)).verdict.definite
            ):
                example = reduced(best.trial)
            if not example.verdict.failed:
                raise Flaky
            twin = _known_twin(lab, example)
            cause = _study(lab, example, effort, checked)
        if same := twin or next(
            (known for known in lab.known if same_cause(known, cause, example.trial)), None
        ):
            return Explained(replace(cause, id=same.id), example)
        if any(known.id == cause.id for known in lab.known):
            cause.id = digest(cause.id, cause.trigger.conditions, cause.limits)
        with target.limited(target.patience):
            return Explained(cause, Mismatch(example.trial, _repeat(lab, example, 40, fresh=True)))
    except OutOfTime as error:
        raise Unfinished(mismatch if hangs else best) from error


def unreduced(lab: Lab, mismatch: Mismatch, sketch: Trial) -> Explained:
    """The cause of a case that fails only as it was written. `sketch` is the same case as a plan."""
    trigger = Learner(View.of(sketch), lambda _: None, 0).trigger
    cause = _described(
        lab, _repeat(lab, mismatch, 10, fresh=True), trigger, find_passes(lab.target, mismatch), None
    )
    explanation = (
        "needs something in how the model is written: the same graph passes with other names and declarations"
    )
    return Explained(replace(cause, id=digest(cause.id, "unreduced"), explanation=explanation), mismatch)


def provisional(lab: Lab, mismatch: Mismatch) -> Explained:
    """A cause with no trigger, so that a fault is not lost for want of time to explain it."""
    verdict = _repeat(lab, mismatch, 40, fresh=True) if mismatch.verdict.kind != "hang" else mismatch.verdict
    cause = _described(lab, verdict, Learner(View.of(mismatch.trial), lambda _: None, 0).trigger, [], None)
    cause.title += " (not yet explained)"
    explanation = "time ran out before its trigger was learnt; the next run on this corpus finishes it"
    cause = replace(cause, id=digest(cause.id, "provisional"), explanation=explanation, provisional=True)
    return Explained(replace(cause, strict=mismatch.trial.strict), mismatch)


def _known_twin(lab: Lab, example: Mismatch) -> Cause | None:
    """A known cause that explains the very same wrong output in a plainer spelling of the example."""
    trial, verdict = example

    def listed(arrays: list[np.ndarray] | None) -> set[tuple[tuple[int, ...], bytes]]:
        return {(y.shape, y.astype(np.float64).tobytes()) for y in arrays or ()}

    plans = chain(passes.fewer_steps(trial), passes.plain_features(trial) if verdict.actual else ())
    for plan in plans if lab.known else ():
        twin = refit(plan, strict=trial.strict, grow=False)
        if twin and listed(twin.expected) <= listed(trial.expected):
            other = lab.judge(twin)
            same = other.failed and alike(other, verdict) and listed(other.actual) <= listed(verdict.actual)
            if same and isinstance(cause := lab.recognize(Mismatch(twin, other)), Cause):
                return cause
    return None


def _study(lab: Lab, example: Mismatch, effort: int, checked: bool) -> Cause:
    target, (trial, verdict) = lab.target, example
    blamed = find_passes(target, example)
    misreading = find_misreading(lab, example, effort) if target.role == "runtime" else None
    learner = Learner(View.of(trial), lambda view: lab.shows(view.trial, verdict, checked=checked), effort)
    if trial.must_refuse:
        return _described(lab, verdict, Trigger(ops=[UNDEFINED_OP]), blamed, None)
    trigger = learner.learn()
    limits = _widen(lab, learner, example, blamed, misreading)
    strict = trial.strict and not target.judge(Trial(trial.case)).failed
    return replace(_described(lab, verdict, trigger, blamed, misreading), limits=limits, strict=strict)


def _described(
    lab: Lab, verdict: Verdict, trigger: Trigger, blamed: list[str], misreading: str | None
) -> Cause:
    target, reader = lab.target, CATALOGUE[misreading] if misreading else None
    rewrites = bool(blamed) or target.role != "runtime"
    cause = Cause(
        id="",
        target=target.spec.name,
        kind=verdict.kind,
        title=words.title(trigger, verdict.kind, reader.as_if if reader else None),
        explanation=words.explanation(trigger),
        rule=reader.rule if reader else words.rule(trigger, verdict.kind, rewrites),
        message=verdict.message,
        signature=verdict.signature,
        passes=blamed,
        misreading=misreading,
        behaves_as_if=reader.as_if if reader else None,
        learnt_on=target.version,
        trigger=trigger,
    )
    return replace(cause, id=identity(cause))


def _widen(
    lab: Lab, learner: Learner, example: Mismatch, blamed: list[str], misreading: str | None
) -> dict[str, list[str]]:
    """Adds the other ops that have the fault to the trigger, and returns the cause's limits."""
    trigger, verdict, limits = learner.trigger, example.verdict, dict[str, list[str]]()

    def same_fault(view: View) -> bool:
        other = lab.judge(view.trial)
        if misreading:
            return predicts((misreading,), view.trial, other.actual)
        if blamed and find_passes(lab.target, Mismatch(view.trial, other)) != blamed:
            return False
        # Two ops that are both simply wrong have shown nothing in common.
        return bool(verdict.signature or (trigger.needs and learner.needs_the_same(view)))

    for op, candidates in learner.other_ops():
        answered = [(view, outcome) for view in candidates if (outcome := learner.test(view)) is not None]
        if same := next(filter(same_fault, islice((view for view, outcome in answered if outcome), 2)), None):
            learner.adopt(same)
        elif any(not misreading or bites(misreading, view.trial) for view, _ in answered):
            limits.setdefault("op", []).append(op)
    trigger.ops.sort(key=OP.place)
    for (name, value), witness in learner.witnesses.items():
        coarse = name in ("opset", "rank", "dtype") and value in trigger.harmless.get(name, ())
        if misreading and coarse and bites(misreading, witness.trial):
            limits.setdefault(name, []).append(value)
    return limits
