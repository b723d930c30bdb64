"""Counting the variants of each model, and those that a target rewrote. The others did not test a rewrite."""

from __future__ import annotations

from padfuzz.campaign.report import Tally
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.targets.base import Role


def rewrote(target: Target, trial: Trial, verdict: Verdict) -> bool:
    """Whether a target changed the graph of a case. A runtime that has passes must be asked again."""
    if target.role is not Role.RUNTIME:
        return verdict.after is not None
    if verdict.status is Status.UNSUPPORTED or verdict.kind in (Kind.CRASH, Kind.HANG):
        return False
    return bool(target.passes) and target.rewrites(trial)


def count_variant(tally: Tally, model: str, target: Target, trial: Trial, verdict: Verdict) -> None:
    """Counts a variant of a model that was sent to the target."""
    is_unjudged = verdict.status is Status.AMBIGUOUS and not (verdict.right or verdict.undecided)
    tally.count_variant(model, rewritten=rewrote(target, trial, verdict), unjudged=is_unjudged)
