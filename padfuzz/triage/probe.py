"""Asking a target about a case, once."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.experience import Experience
from padfuzz.judge.refusals import traits
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict, family
from padfuzz.triage.cause import Cause

_DISTINCTIVE_WORDS = 5  # A signature of fewer words could belong to any fault.
_ROUNDING = 1e-3  # relative; about one step of float16
_STEADY_REPEATS = 10  # A fault of one call in two passes for a steady one by a chance of 1 in 1,000.


class Mismatch(NamedTuple):
    trial: Trial
    verdict: Verdict

    @property
    def kind(self) -> Kind:
        assert self.verdict.kind
        return self.verdict.kind


def same_symptom(a: Verdict | Cause, b: Verdict | Cause) -> bool:
    return family(a.kind) == family(b.kind) and a.signature == b.signature


def same_complaint(a: Verdict | Cause, b: Verdict | Cause) -> bool:
    """Whether one's message holds the other's. A tool may check a result, and raise what the checker says."""
    few, many = sorted(({*x.signature.rsplit(" at ", 1)[0].split()} for x in (a, b)), key=len)
    return (
        {a.kind, b.kind} <= {Kind.ERROR, Kind.INVALID_OUTPUT}
        and len(few) >= _DISTINCTIVE_WORDS
        and few <= many
    )


def same_failure(a: Verdict, b: Verdict) -> bool:
    """Whether two targets fail one case alike: with one symptom, and the same outputs but for rounding."""
    ours, theirs = a.actual or [], b.actual or []
    return (
        a.failed
        and b.failed
        and (same_symptom(a, b) or same_complaint(a, b))
        and [y.shape for y in ours] == [y.shape for y in theirs]
        and all(np.allclose(y, z, _ROUNDING, equal_nan=True) for y, z in zip(ours, theirs, strict=True))
    )


def is_distinctive(symptom: Verdict | Cause) -> bool:
    """Whether its error message alone tells it from other faults."""
    return len(symptom.signature.split()) >= _DISTINCTIVE_WORDS


class Prober:
    """A target, the causes known of it, and its verdicts so far."""

    def __init__(self, target: Target, known: list[Cause], experience: Experience | None = None) -> None:
        self.target, self.known, self.experience = target, known, experience
        self._verdicts: dict[int, Verdict] = {}
        self.failures: list[Trial] = []
        """Those that it answered wrongly or raised on, in order."""
        self.bounds: dict[Hashable, bool] = {}
        """What was found out about the bounds of the known triggers: see `bounds`."""

    def forget(self) -> None:
        self._verdicts.clear()
        self.failures.clear()

    def is_refused(self, trial: Trial) -> bool:
        """Whether it is of a kind that the target has always declined."""
        too_new = trial.case.opset > self.target.max_opset
        return too_new or bool(self.experience and self.experience.refusals.always_refuses(traits(trial)))

    def _remembered_verdict(self, trial: Trial) -> Verdict:
        if not self.experience or self.target.sound_calls is not None:
            return self._steady_verdict(trial)
        verdict = self.experience.recall(trial) or self._steady_verdict(trial)
        self.experience.remember(trial, verdict)
        return verdict

    def _steady_verdict(self, trial: Trial) -> Verdict:
        """Where answers were seen to vary, a case fails only if it does so each time."""
        verdict = self.target.judge_traced(trial)
        varies = self.target.sound_calls is not None and verdict.kind is not Kind.HANG
        for _ in range(_STEADY_REPEATS * varies):
            verdict = self.target.judge(trial) if verdict.failed else verdict
        return verdict

    def judge(self, trial: Trial) -> Verdict:
        if trial.fingerprint not in self._verdicts:
            verdict = self._verdicts[trial.fingerprint] = self._remembered_verdict(trial)
            self.failures += [trial] * (verdict.failed and verdict.kind is not Kind.HANG)
        return self._verdicts[trial.fingerprint]

    def right_answers(self) -> list[Verdict]:
        return [verdict for verdict in self._verdicts.values() if verdict.right]

    def mismatch(self, trial: Trial) -> Mismatch | None:
        return Mismatch(trial, verdict) if (verdict := self.judge(trial)).failed else None
