"""Asking a target about cases while a mismatch is explained, and comparing the failures."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.experience import Experience, feature_values
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict, family
from padfuzz.targets.base import NO_REASON, Role
from padfuzz.triage.cause import Cause

DISTINCTIVE_WORDS = 5  # A signature of fewer words could belong to any fault.
_ROUNDING = 1e-3  # Relative. It is about one step of float16.
_STEADY_REPEATS = 10  # A fault of one call in two passes for a steady one by a chance of 1 in 1,000.


class Mismatch(NamedTuple):
    """A case that a target has failed, with the verdict."""

    trial: Trial
    verdict: Verdict

    @property
    def kind(self) -> Kind:
        """The way in which it failed."""
        assert self.verdict.kind
        return self.verdict.kind


def same_symptom(a: Verdict | Cause, b: Verdict | Cause) -> bool:
    """Whether two failures are of one family of kinds and, if they are errors, have one signature."""
    return family(a.kind) == family(b.kind) and a.signature == b.signature


def shows_with(target: Target, mismatch: Mismatch, passes: list[str]) -> bool:
    """Whether a mismatch shows with the same symptom when only these passes run."""
    verdict = target.judge(mismatch.trial, passes)
    # A runtime's kernel words its error by the graph that the passes leave it.
    if not passes and target.role is Role.RUNTIME and verdict.kind is mismatch.kind:
        return True
    return verdict.failed and same_symptom(verdict, mismatch.verdict)


def same_complaint(a: Verdict | Cause, b: Verdict | Cause) -> bool:
    """Whether one error message holds all the words of another.

    A tool may check its result and raise what the checker says, where another returns the invalid result.
    """
    if not {a.kind, b.kind} <= {Kind.ERROR, Kind.INVALID_OUTPUT}:
        return False
    few, many = sorted((set(x.signature.rsplit(" at ", 1)[0].split()) for x in (a, b)), key=len)
    return len(few) >= DISTINCTIVE_WORDS and few <= many


def same_failure(a: Verdict, b: Verdict) -> bool:
    """Whether two targets fail one case alike: with one symptom, and the same outputs but for rounding."""
    if not (a.failed and b.failed and (same_symptom(a, b) or same_complaint(a, b))):
        return False
    ours, theirs = a.actual or [], b.actual or []
    if [y.shape for y in ours] != [y.shape for y in theirs]:
        return False
    return all(np.allclose(y, z, _ROUNDING, equal_nan=True) for y, z in zip(ours, theirs, strict=True))


def are_only_zeros(outputs: Iterable[np.ndarray]) -> bool:
    """Whether a target's outputs have no element other than zero.

    Such outputs prove nothing about a cause, because any fault that computes nothing gives them. So it is no
    evidence that they match a misreading's prediction, or the outputs of another case.
    """
    return not any(y.any() for y in outputs)


def is_distinctive(symptom: Verdict | Cause) -> bool:
    """Whether a failure's error message alone tells it from other faults."""
    return len(symptom.signature.split()) >= DISTINCTIVE_WORDS and NO_REASON not in symptom.message


class Prober:
    """Asks one target about cases, and never twice about the same one. It holds the target's known causes.

    With an `experience`, verdicts from earlier in the run are used too.
    """

    def __init__(self, target: Target, known: list[Cause], experience: Experience | None = None) -> None:
        self.target = target
        self.known = known
        self.experience = experience
        self._verdicts: dict[int, Verdict] = {}
        self.failures: list[Trial] = []
        """The cases that it answered wrongly or raised on, in order."""
        self.bounds: dict[Hashable, bool] = experience.bounds if experience else {}
        """What was found out about the bounds of the known triggers: see `bounds`."""

    def judge(self, trial: Trial) -> Verdict:
        """The verdict on a case."""
        if trial.fingerprint not in self._verdicts:
            verdict = self._remembered_verdict(trial)
            self._verdicts[trial.fingerprint] = verdict
            if verdict.failed and verdict.kind is not Kind.HANG:
                self.failures.append(trial)
        return self._verdicts[trial.fingerprint]

    def mismatch(self, trial: Trial) -> Mismatch | None:
        """The case with its verdict, if it fails."""
        verdict = self.judge(trial)
        return Mismatch(trial, verdict) if verdict.failed else None

    def answer_so_far(self, trial: Trial) -> Verdict | None:
        """The verdict on a case, if the target has been asked about it."""
        return self._verdicts.get(trial.fingerprint)

    def right_answers(self) -> list[Verdict]:
        """The verdicts on the cases that the target got right."""
        return [verdict for verdict in self._verdicts.values() if verdict.right]

    def is_refused(self, trial: Trial) -> bool:
        """Whether a case is of a kind that the target has always declined. The target is not asked."""
        if trial.case.opset > self.target.max_opset:
            return True
        return self.experience is not None and self.experience.refusals.always_refuses(feature_values(trial))

    def forget(self) -> None:
        """Drops the verdicts, once a mismatch is explained."""
        self._verdicts.clear()
        self.failures.clear()

    def _remembered_verdict(self, trial: Trial) -> Verdict:
        if not self.experience or self.target.trusted_calls is not None:
            return self._steady_verdict(trial)
        verdict = self.experience.recall(trial) or self._steady_verdict(trial)
        self.experience.remember(trial, verdict)
        return verdict

    def _steady_verdict(self, trial: Trial) -> Verdict:
        """Where the target's answers were seen to vary, a case fails only if it does so each time."""
        verdict = self.target.judge_traced(trial)
        if self.target.trusted_calls is not None and verdict.kind is not Kind.HANG:
            for _ in range(_STEADY_REPEATS):
                if verdict.failed:
                    verdict = self.target.judge(trial)
        return verdict
