"""Judging a saved entry again: its own case, and if that passes, cases across its trigger."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import Enum, auto
from itertools import filterfalse, islice
from typing import NamedTuple

import numpy as np
import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.outputs import permits_anything
from padfuzz.judge.target import TOO_NEW, Target
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.store.entry import Entry, Finding
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import Location
from padfuzz.triage.pipeline import budget_for
from padfuzz.triage.planless import variants
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.unsteady import series
from padfuzz.triage.variants import (
    across,
    beside,
    example_of,
    is_right_for_any_data,
    meets,
    rewritten,
    with_other_data,
)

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
        return self.finding.trial_of(onnx.load_model_from_string(self.model), self.inputs)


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
    """Whether a fault lies in a rewrite that this target can be asked to show."""
    if target.role is Role.RUNTIME:
        return bool(cause.passes and target.passes)
    return target.role is Role.OPTIMIZER


def left_alone(target: Target, finding: Finding, saved: Trial) -> tuple[list[Trial], int]:
    """The graphs beside an example that were rightly rewritten and are now left alone, and of how many."""
    before = {
        name: trial for name, trial in beside(finding, saved).items() if name in (finding.rewrote or ())
    }
    still = rewritten(target, finding, before)
    return [trial for name, trial in before.items() if name not in still], len(before)


def _rewrites_lost(target: Target, finding: Finding, saved: Trial) -> str:
    """In words, if a fix has turned a rewrite off.

    A right fix may give up a graph that was right only by coincidence, but not most of them.
    """
    if not rewrites_graphs(target, finding):
        return ""
    if finding.rewrote is None:  # Nothing is on record of what it did before, so no loss can be claimed.
        trials = beside(finding, saved)
        if trials and not rewritten(target, finding, trials | {"": saved}):
            return f"it no longer rewrites the example, nor any of {len(trials)} graphs beside it"
        return ""
    lost, before = left_alone(target, finding, saved)
    if 2 * len(lost) <= before:
        return ""
    return f"it now leaves alone {len(lost)} of {before} graphs that it rightly rewrote, so a rewrite is lost"


def _could_show(finding: Finding, trial: Trial) -> bool:
    """A case in which any value is permitted cannot show a wrong value, so passing it shows no fix."""
    return finding.kind is not Kind.WRONG_VALUE or not permits_anything(trial.truth)


def _verify_as_written(target: Target, trials: Iterator[Trial]) -> Verification:
    """Tries the saved model with other inputs. If it fails, the fault is still there, and nothing counts."""
    right = declined = 0
    for trial in trials:
        if right >= CASES:
            break
        verdict = target.judge(trial)
        if verdict.failed:
            return Verification()
        if verdict.right:
            right += 1
        else:
            declined += 1
    return Verification(right, declined)


def _by_other_ways(finding: Finding, max_opset: int) -> Iterator[Trial]:
    """For each further way to a finding, its example and that example's other forms."""
    for way in finding.ways:
        if example := example_of(way, way.example.trial(strict=way.strict)):
            yield example.trial
            yield from (place.trial for place in across(way, example, [example], max_opset, enough=0))


def _verify_across(
    target: Target,
    finding: Finding,
    example: Location,
    known: list[Cause],
    is_new: Callable[[Mismatch], bool],
) -> Verification | None:
    def may_hang(trial: Trial) -> bool:
        return any(meets(cause, trial) for cause in known if cause.kind is Kind.HANG)

    for trial in filterfalse(may_hang, _by_other_ways(finding, target.max_opset)):
        if (verdict := target.judge(trial)).failed and is_new(Mismatch(trial, verdict)):
            return None
    answered, declined = [example], 0
    for place in islice(across(finding, example, answered, target.max_opset, CASES + 1), _MOST_SENT):
        if may_hang(place.trial):
            continue
        verdict = target.judge(place.trial)
        if verdict.failed:
            if is_new(Mismatch(place.trial, verdict)):
                return None
        elif not verdict.right:
            declined += 1
        elif _could_show(finding, place.trial):
            answered.append(place)
    return Verification(len(answered) - 1, declined)


def verify(
    target: Target, stored: Stored, known: list[Cause], is_new: Callable[[Mismatch], bool]
) -> Verification | None:
    """Tries cases across an entry's trigger. None if it stopped at a mismatch that `is_new` did not know.

    Only a right answer counts: no case that is declined, times out, or fails for a known cause.
    """
    finding, saved = stored.finding, stored.trial()
    if finding.is_planless:
        with target.limited(target.patience):
            return _verify_as_written(target, variants(saved, target, _MOST_SENT))
    example = example_of(finding, saved)
    with target.limited(target.patience):
        if example is None:
            checked: Verification | None = _verify_as_written(target, with_other_data(saved, _MOST_SENT))
        else:
            checked = _verify_across(target, finding, example, known, is_new)
        # A fault whose trigger was not learnt may need something in the saved model that no plan has.
        if checked and not finding.learnt and not is_right_for_any_data(target, saved):
            return Verification()
    return checked and checked._replace(rewrites_lost=_rewrites_lost(target, finding, saved))
