"""Judging a saved entry again: its own case, and if that passes, cases across its trigger."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

import numpy as np
import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import TOO_NEW, Target
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.store.entry import Entry, Finding
from padfuzz.targets.base import Role
from padfuzz.triage.across import across, beside, example_of, meets, rightly_rewritten
from padfuzz.triage.cause import Cause
from padfuzz.triage.pipeline import budget_for
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.unsteady import series

CASES = 200
"""A fix that leaves 1 case in 30 of its trigger wrong gets through so many by a chance of 1 in 1,000."""
_MOST_SENT = 10 * CASES  # Many may be declined, or meet another cause.
_CORRUPTION = {Kind.CRASH, Kind.WRONG_VALUE}  # Either may come of one write out of bounds.


class Stored(NamedTuple):
    """An entry, as it is sent to a job."""

    finding: Finding
    model: bytes
    inputs: dict[str, np.ndarray]

    @classmethod
    def of(cls, entry: Entry) -> Stored:
        return cls(entry.finding, entry.trial.model, entry.inputs)

    def trial(self) -> Trial:
        return Trial.of(onnx.load_model_from_string(self.model), self.inputs, strict=self.finding.strict)


class Result(Enum):
    FAILS = auto()
    CHANGED = auto()
    """It fails, but in another kind of way."""
    PASSES = auto()
    DECLINED = auto()
    OUT_OF_REACH = auto()
    """This release cannot read its opset, or the passes to blame are not among those that run."""


class Replay(NamedTuple):
    result: Result
    verdict: Verdict


def replayed(target: Target, finding: Finding, trial: Trial, *, once: bool = False) -> Replay:
    """One right answer may be luck, so a case passes only if it does so again and again."""
    verdict, unsteady, budget = target.judge(trial), finding.unsteady, budget_for(target, finding.kind)
    if verdict.kind is Kind.CRASH:  # An earlier case may have damaged the worker.
        target.worker.renew()
        verdict = target.judge(trial)
    if once or not verdict.right:
        repeats = []
    elif unsteady:
        calls = max(unsteady.calls, unsteady.enough_calls * unsteady.repeated * (not target.info.slow))
        repeats = series(target, trial, calls, unsteady.earlier.trial() if unsteady.earlier else None)
    else:
        repeats = target.judge_in_turn([trial] * budget.rechecks, fresh=False)
    verdict = next((other for other in repeats if other.failed), verdict)
    if verdict.failed:
        varies = target.info.fork_per_case or verdict.kind in finding.also
        corrupt = varies and {verdict.kind, finding.kind} <= _CORRUPTION
        return Replay(
            Result.FAILS if finding.kind in (verdict.kind, verdict.hidden) or corrupt else Result.CHANGED,
            verdict,
        )
    facts = target.worker.facts
    idle = {*facts["passes"], *facts["optional_passes"]} - set(target.passes)
    if verdict is TOO_NEW or idle.intersection(finding.passes):
        return Replay(Result.OUT_OF_REACH, verdict)
    return Replay(Result.PASSES if verdict.right else Result.DECLINED, verdict)


class Verification(NamedTuple):
    right: int = 0
    declined: int = 0
    rewrites_lost: str = ""
    """In words, if the optimizer passes by doing nothing."""


def rewrites_graphs(target: Target, cause: Cause) -> bool:
    return target.role is Role.OPTIMIZER or (target.role is Role.RUNTIME and bool(cause.passes))


def _rewrites_lost(target: Target, finding: Finding, saved: Trial) -> str:
    """A right fix may give up a graph that was right only by coincidence, but not most of them."""
    trials = beside(finding, saved) if rewrites_graphs(target, finding) else {}
    if finding.rewrote is None:  # Nothing is on record of what it did before.
        idle = trials and not rightly_rewritten(target, finding, trials | {"": saved})
        return f"it no longer rewrites the example, nor any of {len(trials)} graphs beside it" * bool(idle)
    before = {name: trial for name, trial in trials.items() if name in finding.rewrote}
    lost = len(before) - len(rightly_rewritten(target, finding, before))
    words = (
        f"it now leaves alone {lost} of {len(before)} graphs that it rightly rewrote, so a rewrite is lost"
    )
    return words * (2 * lost > len(before))


def verify(
    target: Target, stored: Stored, known: list[Cause], is_new: Callable[[Mismatch], bool]
) -> Verification | None:
    """Tries cases across the trigger. None if it stopped at a mismatch that `is_new` did not know."""
    finding, saved = stored.finding, stored.trial()
    if (example := example_of(finding, saved)) is None:
        return Verification()
    hangs, answered, declined = [cause for cause in known if cause.kind is Kind.HANG], [example], 0
    for place in islice(across(finding, example, answered, target.max_opset), _MOST_SENT):
        if any(meets(cause, place.trial) for cause in hangs):
            continue
        with target.limited(target.patience):
            verdict = target.judge(place.trial)
        if verdict.failed and is_new(Mismatch(place.trial, verdict)):
            return None
        answered += [place] * verdict.right
        declined += not (verdict.right or verdict.failed)
        if len(answered) > CASES:
            break
    return Verification(len(answered) - 1, declined, _rewrites_lost(target, finding, saved))
