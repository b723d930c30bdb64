"""Judging a saved entry's own case again. If it passes, `verification` decides whether it is fixed."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.cores import usable_cores
from padfuzz.judge.by_design import by_design
from padfuzz.judge.target import TOO_NEW, Target
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.targets.hints import is_threaded
from padfuzz.triage.budget import budget_for
from padfuzz.triage.unsteady import series

CASES_TO_VERIFY_A_FIX = 200
"""The right cases that it takes to verify a fix. A fix that leaves 1 case in 30 of its trigger wrong gets
through so many by a chance of 1 in 1,000."""
_MEMORY_CORRUPTION = {Kind.CRASH, Kind.WRONG_VALUE}  # Either may come of one write out of bounds.


class Stored(NamedTuple):
    """A corpus entry in the form in which it is sent to a job, which may not have the corpus."""

    finding: Finding
    model: bytes
    inputs: dict[str, np.ndarray]

    @classmethod
    def of(cls, entry: Entry) -> Stored:
        """Reads an entry's case."""
        return cls(entry.finding, entry.trial.model, entry.inputs)

    def trial(self) -> Trial:
        """Returns the entry's case with its right answers."""
        return self.finding.trial_of(onnx.load_model_from_string(self.model), self.inputs)


class Result(Enum):
    """How a target does on an entry's own case today."""

    FAILS = auto()
    """It fails with the entry's kind of fault."""
    CHANGED = auto()
    """It fails, but in another way."""
    PASSES = auto()
    DECLINED = auto()
    """The target gave no answer that could be judged."""
    OUT_OF_REACH = auto()
    """This release cannot read its opset, or the fault needs passes or cores that this run lacks."""


class Replay(NamedTuple):
    """The result of judging an entry's case again, and the verdict that it rests on."""

    result: Result
    verdict: Verdict


class Verification(NamedTuple):
    """How a target did on further cases that meet the trigger of an entry whose own case passes."""

    right: int = 0
    declined: int = 0
    rewrites_lost: str = ""
    """Says so in words, if an optimizer passes only because it no longer rewrites these graphs."""


def replayed(target: Target, finding: Finding, trial: Trial, *, once: bool = False) -> Replay:
    """Judges an entry's case again.

    One right answer may be luck, so unless `once` is set, the case passes only if it is right many times.
    """
    verdict = judge_saved(target, trial, expects_hang=finding.kind is Kind.HANG)
    if verdict.right and not once:
        for repeat in _repeats(target, finding, trial):
            if repeat.failed:
                verdict = repeat
                break
    if verdict.failed:
        return Replay(Result.FAILS if _is_same_kind(target, finding, verdict) else Result.CHANGED, verdict)
    # Whether the entry is deliberate behaviour goes by its own outputs and device, and not by today's. Those
    # of its further ways are not stored, so one that has any stays.
    verdict = verdict._replace(deliberate=False) if verdict.deliberate else verdict
    is_own = finding.target == target.spec.name
    if finding.kind is Kind.WRONG_VALUE and is_own and not (finding.measured or finding.ways):
        verdict = by_design(target.info.deliberate, finding.device, trial, finding.wrong_outputs()) or verdict
    if verdict is TOO_NEW or _lacks_a_blamed_pass(target, finding) or _lacks_cores(trial):
        return Replay(Result.OUT_OF_REACH, verdict)
    return Replay(Result.PASSES if verdict.right else Result.DECLINED, verdict)


def judge_saved(target: Target, trial: Trial, *, expects_hang: bool = False) -> Verdict:
    """Judges a saved case, and once more if it crashes or unexpectedly hangs."""
    verdict = target.judge(trial)
    if verdict.kind is Kind.HANG and not expects_hang:  # It may only be slow.
        with target.limited(target.patience):
            verdict = target.judge(trial)
    if verdict.kind is Kind.CRASH:  # An earlier case may have damaged the worker.
        target.worker.renew()
        verdict = target.judge(trial)
    return verdict


def _repeats(target: Target, finding: Finding, trial: Trial) -> list[Verdict]:
    """Judges a case as often as it takes for this finding's fault to show, if it is still there."""
    unsteady = finding.unsteady
    if unsteady is None:
        return target.judge_in_turn([trial] * budget_for(target, finding.kind).rechecks, fresh=False)
    calls = unsteady.calls
    if unsteady.repeated and not target.info.slow:
        calls = max(calls, unsteady.enough_calls)
    earlier_case = unsteady.earlier.trial() if unsteady.earlier else None
    return series(target, trial, calls, earlier_case)


def _is_same_kind(target: Target, finding: Finding, verdict: Verdict) -> bool:
    """Whether a failure is of the finding's kind. Corrupted memory may give a crash or a wrong value."""
    if finding.kind in (verdict.kind, verdict.hidden):
        return True
    kind_may_vary = target.info.fork_per_case or verdict.kind in finding.also
    return kind_may_vary and {verdict.kind, finding.kind} <= _MEMORY_CORRUPTION


def _lacks_cores(trial: Trial) -> bool:
    """Whether a case needs threads and there is one core. A runtime may then start none, as OpenVINO does."""
    return is_threaded(trial.model) and usable_cores() == 1


def _lacks_a_blamed_pass(target: Target, finding: Finding) -> bool:
    """Whether the target has a pass that the finding blames, but does not run it."""
    facts = target.worker.facts
    not_running = {*facts["passes"], *facts["optional_passes"]} - set(target.passes)
    return not not_running.isdisjoint([*finding.passes, *finding.run_with])
