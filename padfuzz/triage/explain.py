"""From one unexplained mismatch to a confirmed, minimized and explained cause."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import onnx
from msgspec.structs import replace

from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.reduce.features import OP
from padfuzz.targets.base import Role
from padfuzz.triage import words
from padfuzz.triage.cause import Cause, Trigger
from padfuzz.triage.example import Search, Shrinker, known_twin
from padfuzz.triage.identity import digest, identity, same_cause
from padfuzz.triage.lab import Lab, Mismatch, alike
from padfuzz.triage.learn import Learner
from padfuzz.triage.misreadings import CATALOGUE
from padfuzz.triage.naming import find_passes
from padfuzz.triage.predict import changes_answer, is_definite, predicts
from padfuzz.triage.view import View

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
            [mismatch.trial] * (1 if kind == Kind.HANG else 2 if target.info.slow else times)
        )
    finally:
        worker.forks = forks
    if not all(verdict.failed and alike(verdict, mismatch.verdict) for verdict in verdicts):
        raise Flaky
    return verdicts[0]


def explain(
    lab: Lab,
    mismatch: Mismatch,
    *,
    shrink: Shrinker | None = None,
    opsets: Collection[int] = (),
    faithful: bool = False,
) -> Explained:
    """Raises Flaky or OutOfTime. See `Search` for the options."""
    target, hangs = lab.target, mismatch.verdict.kind == Kind.HANG
    search = Search(
        lab,
        mismatch,
        1 if target.info.slow or mismatch.verdict.kind in (Kind.HANG, Kind.CRASH) else 3,
        opsets,
        faithful,
    )
    if not hangs:  # A hang has had its full time already.
        _repeat(lab, mismatch, 6, fresh=target.worker.facts["forkable"])
    try:
        # Most probes of a hang hang too, so they get little time. The example gets all of it at the end.
        with target.limited(max(_PROBE_TIMEOUT, 5 * target.latency) if hangs else target.timeout):
            misreading, example = search.run(shrink), search.best
            if not example.verdict.failed:
                raise Flaky
            twin = None if misreading else known_twin(lab, example)
            cause = _study(lab, example, misreading, search.effort, search.checked)
        # Only a cause's first trigger is compared with, or each further way to it could widen it again.
        firsts = {old.id: old for old in reversed(lab.known)}.values()
        if same := twin or next((old for old in firsts if same_cause(old, cause, example.trial)), None):
            return Explained(replace(cause, id=same.id), example)
        if any(known.id == cause.id for known in lab.known):
            cause.id = digest(cause.id, cause.trigger.conditions, cause.limits)
        with target.limited(target.patience):
            # The answer is worked out anew from the model's bytes, as whoever reads the entry will.
            trial = example.trial
            saved = Trial.of(onnx.load_model_from_string(trial.model), trial.case.inputs, strict=trial.strict)
            return Explained(
                cause, Mismatch(trial, _repeat(lab, Mismatch(saved, example.verdict), 40, fresh=True))
            )
    except OutOfTime as error:
        raise Unfinished(mismatch if hangs else search.best) from error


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
    verdict = (
        _repeat(lab, mismatch, 40, fresh=True) if mismatch.verdict.kind != Kind.HANG else mismatch.verdict
    )
    cause = _described(lab, verdict, Learner(View.of(mismatch.trial), lambda _: None, 0).trigger, [], None)
    cause.title += " (not yet explained)"
    explanation = "time ran out before its trigger was learnt; the next run on this corpus finishes it"
    cause = replace(cause, id=digest(cause.id, "provisional"), explanation=explanation, provisional=True)
    return Explained(replace(cause, strict=mismatch.trial.strict), mismatch)


def _study(lab: Lab, example: Mismatch, misreading: str | None, effort: int, checked: bool) -> Cause:
    target, (trial, verdict) = lab.target, example
    blamed = find_passes(target, example)
    if trial.must_refuse:
        return _described(lab, verdict, Trigger(ops=[UNDEFINED_OP]), blamed, None)

    def test(view: View) -> bool | None:
        if misreading and not changes_answer(misreading, view.trial):
            return False
        return lab.shows(view.trial, verdict, checked=checked)

    def differs(view: View) -> bool:
        return lab.judge(view.trial).kind == Kind.BREAKS_RUNTIME != verdict.kind

    learner = Learner(View.of(trial), test, effort, differs)
    trigger = learner.learn()
    limits = _widen(lab, learner, example, blamed, misreading)
    strict = trial.strict and not target.judge(Trial(trial.case)).failed
    cause = replace(_described(lab, verdict, trigger, blamed, misreading), limits=limits, strict=strict)
    if misreading:
        # Where the target is right although the misreading would matter, the title says so.
        spared = (
            name for (name, _), view in learner.witnesses.items() if changes_answer(misreading, view.trial)
        )
        cause.title += words.only_with(
            trigger, [name for name in dict.fromkeys(spared) if name in trigger.harmless]
        )
    return cause


def _described(
    lab: Lab, verdict: Verdict, trigger: Trigger, blamed: list[str], misreading: str | None
) -> Cause:
    target, reader = lab.target, CATALOGUE[misreading] if misreading else None
    assert verdict.kind
    rewrites = bool(blamed) or target.role != Role.RUNTIME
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
        return bool(verdict.signature or learner.needs_the_same(view))

    for op, candidates in learner.other_ops():
        answered = [(view, outcome) for view in candidates if (outcome := learner.test(view)) is not None]
        failing = [view for view, outcome in answered if outcome]
        same = next(filter(same_fault, failing[:2]), None)
        # On small pads many misreadings agree, so one must hold on all the cases that could refute it.
        if same and (
            not misreading or all(same_fault(v) for v in failing if is_definite(misreading, v.trial))
        ):
            learner.adopt(same)
        elif any(changes_answer(misreading, view.trial) if misreading else blamed for view, _ in answered):
            limits.setdefault("op", []).append(op)
    trigger.ops.sort(key=OP.place)
    learner.name_needs()
    for (name, value), witness in learner.witnesses.items():
        coarse = name in ("opset", "rank", "dtype") and value in trigger.harmless.get(name, ())
        if misreading and coarse and changes_answer(misreading, witness.trial):
            limits.setdefault(name, []).append(value)
    return limits
