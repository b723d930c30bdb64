"""Asking a target about cases while a mismatch is explained, and comparing the failures."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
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
_MISTAKEN = 1e-3  # The chance that is accepted of taking a fault that comes and goes for a steady one.
_MOST_REPEATS = 10  # That is what a fault of one call in two takes.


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


def covers(cause: Cause, mismatch: Mismatch) -> bool:
    """Whether an unsteady cause could account for a mismatch, by its symptom and its ops."""
    if not cause.unsteady or not same_symptom(cause, mismatch.verdict):
        return False
    ops = {node.op for node in mismatch.trial.case.nodes}
    return cause.unsteady.anywhere or all(ops.intersection(step.ops) for step in cause.trigger.steps)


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
    return same_outputs(a.actual or [], b.actual or [], _ROUNDING)


def output_shapes(outputs: Iterable[np.ndarray] | None) -> tuple[tuple[int, ...], ...]:
    """The shape of each of a target's outputs. An error has none."""
    return tuple(y.shape for y in outputs or ())


def same_outputs(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], rounding: float) -> bool:
    """Whether two lists of outputs have the same shapes, and the same values but for a relative rounding."""
    if output_shapes(ours) != output_shapes(theirs):
        return False
    return all(np.allclose(y, z, rounding, equal_nan=True) for y, z in zip(ours, theirs, strict=True))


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
        self.successes: list[Trial] = []
        """The cases that it got right, in order."""
        self.bounds: dict[Hashable, bool] = experience.bounds if experience else {}
        """What was found out about the bounds of the known triggers: see `bounds`."""
        self.unsteady: Sequence[Cause] = ()
        """The target's faults that come and go. A failure that one of them covers counts if it repeats."""
        self._doubts_all = False

    def judge(self, trial: Trial) -> Verdict:
        """The verdict on a case."""
        if trial.fingerprint not in self._verdicts:
            verdict = self._remembered_verdict(trial)
            self._verdicts[trial.fingerprint] = verdict
            if verdict.failed and verdict.kind is not Kind.HANG:
                self.failures.append(trial)
            elif verdict.right:
                self.successes.append(trial)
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
        self.successes.clear()

    @contextmanager
    def doubting_all(self) -> Iterator[None]:
        """Repeats every failure within the `with` block, for fear of an unsteady fault that is not known."""
        self.forget()
        self._doubts_all = True
        try:
            yield
        finally:
            self._doubts_all = False

    def _remembered_verdict(self, trial: Trial) -> Verdict:
        if not self.experience or self.target.trusted_calls is not None:
            return self._steady_verdict(trial)
        verdict = self.experience.recall(trial) or self._steady_verdict(trial)
        self.experience.remember(trial, verdict)
        return verdict

    def _steady_verdict(self, trial: Trial) -> Verdict:
        """The verdict on a case. A failure that may be of an unsteady fault has to come each time."""
        verdict = self.target.judge_traced(trial)
        if verdict.failed and verdict.kind is not Kind.HANG:
            for _ in range(self._repeats_for(Mismatch(trial, verdict))):
                again = self.target.judge(trial)
                if not again.failed:
                    return again
                if not same_symptom(again, verdict):  # It may have hidden a steady fault.
                    verdict = again
        return verdict

    def _repeats_for(self, mismatch: Mismatch) -> int:
        """How often a failure has to repeat, so that no unsteady fault is likely to account for it."""
        if self._doubts_all:
            return _MOST_REPEATS
        faults = [cause.unsteady for cause in self.unsteady if cause.unsteady and covers(cause, mismatch)]
        if self.target.trusted_calls == 1:  # Each call is a worker's first, so no state is left for it.
            faults = [fault for fault in faults if not fault.stateful]
        if not faults:
            return 0
        # One more failure and one more right answer keep a rate from few calls off both 0 and 1.
        rate = max((fault.failed + 1) / (fault.calls + 2) for fault in faults)
        return min(math.ceil(math.log(_MISTAKEN, rate)), _MOST_REPEATS)
