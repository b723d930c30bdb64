"""From one unexplained mismatch to a confirmed, minimized and explained cause."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import msgspec

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.rewrites import complaint
from padfuzz.judge.verdict import Verdict, family
from padfuzz.reduce import passes
from padfuzz.reduce.driver import minimize
from padfuzz.reduce.features import OP
from padfuzz.reduce.refit import refit
from padfuzz.triage import words
from padfuzz.triage.cause import Cause, Trigger
from padfuzz.triage.lab import TELLING, Lab, Mismatch, alike
from padfuzz.triage.learn import Learner
from padfuzz.triage.misreadings import CATALOGUE
from padfuzz.triage.naming import find_misreading, find_passes
from padfuzz.triage.predict import bites, predicts
from padfuzz.triage.view import View, views

Shrinker = Callable[[Callable[[Trial], bool], int], Trial]
"""Given a test and a budget, a smaller trial that meets the test."""

_PROBE_TIMEOUT = 0.25


class Explained(NamedTuple):
    cause: Cause
    """If its id is a known cause's, this is one more way to that cause."""
    example: Mismatch


class Flaky(Exception):
    """The mismatch did not repeat."""


def repeats(lab: Lab, mismatch: Mismatch, *, fresh: bool) -> Verdict:
    """The verdict, if it is the same every time. A fast target is asked often enough to show a rare lapse."""
    target = lab.target
    costly = target.info.slow or mismatch.verdict.kind == "crash"
    times = 1 if mismatch.verdict.kind == "hang" else 2 if costly else 24 if fresh else 3
    if fresh and not target.worker.forks:
        target.worker.stop()
    verdicts = target.judge_each([mismatch.trial] * times)
    if not all(verdict.failed and alike(verdict, mismatch.verdict) for verdict in verdicts):
        raise Flaky
    return verdicts[0]


@contextmanager
def _cheap_losses(lab: Lab, kind: str) -> Iterator[None]:
    """While many probes crash or hang, each costs a copy of the worker and a short wait, not a restart."""
    target, worker = lab.target, lab.target.worker
    before = worker.forks, target.timeout
    if kind in ("crash", "hang") and not target.info.slow:
        worker.stop()
        worker.forks = True
    if kind == "hang":
        target.timeout = target.timeout / 10 if target.info.slow else _PROBE_TIMEOUT
    try:
        yield
    finally:
        worker.forks, target.timeout = before


def explain(
    lab: Lab,
    mismatch: Mismatch,
    *,
    shrink: Shrinker | None = None,
    opsets: Collection[int] = (),
    keep_op: bool = False,
) -> Explained:
    """Raises Flaky. `opsets` and `keep_op` hold the example to what the user asked about."""
    trial, symptom = mismatch
    effort = 1 if lab.target.info.slow or symptom.kind == "hang" else 3
    checked = not complaint(trial.model, full=True)

    def still_fails(candidate: Trial) -> bool:
        return bool(lab.shows(candidate, symptom, checked=checked))

    with _cheap_losses(lab, symptom.kind):
        repeats(lab, mismatch, fresh=False)
        if shrink and effort > 1:
            trial = shrink(still_fails, 30)
        trial = minimize(trial, still_fails, 90 if effort == 1 else 700, opsets=opsets, keep_op=keep_op)
        example = Mismatch(trial, lab.judge(trial))
        if not example.verdict.failed:
            raise Flaky
        twin = _known_twin(lab, example)
        cause = _study(lab, example, effort, checked)
    if same := twin or next((known for known in lab.known if _same_cause(known, cause, trial)), None):
        return Explained(msgspec.structs.replace(cause, id=same.id), example)
    return Explained(cause, Mismatch(trial, repeats(lab, example, fresh=True)))


def _known_twin(lab: Lab, example: Mismatch) -> Cause | None:
    """A known cause that explains the very same wrong output in a plainer spelling of the example."""
    wrong = [y.tolist() for y in example.verdict.actual or ()]
    for plan in passes.plain_features(example.trial) if wrong and lab.known else ():
        trial = refit(plan, strict=example.trial.strict, grow=False)
        if trial and [y.tolist() for y in trial.expected] == [y.tolist() for y in example.trial.expected]:
            verdict = lab.judge(trial)
            same = [y.tolist() for y in verdict.actual or ()] == wrong
            if same and isinstance(cause := lab.recognize(Mismatch(trial, verdict)), Cause):
                return cause
    return None


def _same_cause(known: Cause, new: Cause, example: Trial) -> bool:
    """One trigger with two symptoms is one cause: a misplaced window may as well raise as mislead."""
    if known.id == new.id:
        return True
    if known.passes != new.passes or (known.misreading and new.misreading):
        return False
    met = any(views(example, msgspec.structs.replace(known.trigger, conditions=[])))
    return met and _needs(known.trigger) == _needs(new.trigger) and not (alike(known, new) and new.misreading)


def _study(lab: Lab, example: Mismatch, effort: int, checked: bool) -> Cause:
    target, (trial, verdict) = lab.target, example
    blamed = find_passes(target, example)
    misreading = find_misreading(lab, example, effort) if target.role == "runtime" else None

    def test(view: View) -> bool | None:
        return lab.shows(view.trial, verdict, checked=checked)

    learner = Learner(View.of(trial), test, effort)
    if trial.must_refuse:
        trigger, limits = Trigger(ops=list(OP.values[:1]), beside=[], fails=learner.trigger.fails), {}
        trigger.ops = [next(step.op for step in learner.example.main.plan.steps if step.op not in OP.values)]
    else:
        trigger = learner.learn()
        limits = _widen(lab, learner, example, blamed, misreading)
    as_if = CATALOGUE[misreading].as_if if misreading else None
    rewrites = bool(blamed) or target.role != "runtime"
    cause = Cause(
        id="",
        target=target.spec.name,
        kind=verdict.kind,
        title=words.title(trigger, verdict.kind, as_if),
        explanation=words.explanation(trigger),
        rule=CATALOGUE[misreading].rule if misreading else words.rule(trigger, verdict.kind, rewrites),
        message=verdict.message,
        signature=verdict.signature,
        passes=blamed,
        misreading=misreading,
        behaves_as_if=as_if,
        limits=limits,
        strict=trial.strict and not target.judge(Trial(trial.case)).failed,
        trigger=trigger,
    )
    cause.id = _identity(cause)
    return cause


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
        if any(map(same_fault, islice((view for view, outcome in answered if outcome), 2))):
            trigger.ops.append(op)
        elif any(not misreading or bites(misreading, view.trial) for view, _ in answered):
            limits.setdefault("op", []).append(op)
    trigger.ops.sort(key=OP.place)
    for (name, value), witness in learner.witnesses.items():
        coarse = name in ("opset", "rank", "dtype") and value in trigger.harmless.get(name, ())
        if misreading and coarse and bites(misreading, witness.trial):
            limits.setdefault(name, []).append(value)
    return limits


def _needs(trigger: Trigger) -> list[object]:
    """What the fault needs, without what follows from the minimized case's particular numbers."""
    needs: list[object] = [trigger.lead, trigger.beside]
    needs += sorted(
        (name, trigger.fails[name][0]) for name in trigger.needs if name not in ("opset", "data", "kernel")
    )
    failing = sorted(map(int, trigger.fails["opset"]))
    harmless = sorted(map(int, trigger.harmless.get("opset", failing)))
    return [*needs, harmless[0] < failing[0] and failing[0], harmless[-1] > failing[-1] and failing[-1]]


def _identity(cause: Cause) -> str:
    """The same in every run that meets this cause, whichever case led to it."""
    trigger = cause.trigger
    if cause.misreading:
        what: list[object] = [cause.misreading, sorted(set(cause.limits) & {"opset"})]
    elif len(cause.signature.split()) >= TELLING:
        what = [cause.signature]
    else:
        what = [family(cause.kind), cause.signature, _needs(trigger)]
    digest = hashlib.sha256(msgspec.json.encode([cause.target, cause.passes, trigger.ops[0], *what]))
    return digest.hexdigest()[:8]
