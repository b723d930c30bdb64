"""Deciding whether a case shows the fault of one example, and not another fault of the same target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from padfuzz.judge.verdict import Kind
from padfuzz.ops.core.features import Sort
from padfuzz.triage.blame import Blame
from padfuzz.triage.location import Location
from padfuzz.triage.names import is_due_to_clashing_names
from padfuzz.triage.predict import changes_answer, predicting, predicts, refutes
from padfuzz.triage.probe import Mismatch, Prober, are_only_zeros, is_distinctive, same_symptom
from padfuzz.triage.recognize import Outcome, outcome_of
from padfuzz.triage.trigger import Key


class FaultTest(ABC):
    """What learning asks about a case. A subclass must give the outcome of each, and may know more."""

    predicts_failures = False
    """`may_show` tells nearly exactly which cases fail, since a misreading was named."""
    is_of_a_rewrite = False
    """The fault is in what an optimizer made of the graph."""
    raises = False
    """The fault is an error, so that any answer at all is free of it."""
    can_prove = False
    """The fault has a mark of its own, by which `is_proven` can tell it from others."""
    failing_cases: Sequence[Location] = ()
    """Each case whose outcome was a failure, in order."""

    @abstractmethod
    def outcome(self, case: Location) -> Outcome:
        """Whether a case fails with the example's symptom, passes, or tells nothing."""

    def may_show(self, case: Location) -> bool:
        """Whether the fault could show in a case. The target is not asked."""
        return True

    def is_worth_asking(self, case: Location) -> bool:
        """Whether the fault could show in a case, and the target is likely to answer it."""
        return self.may_show(case)

    def is_proven(self, case: Location) -> bool:
        """Whether a failing case bears the fault's own mark."""
        return False

    def has_the_same_blame(self, case: Location) -> bool:
        """Whether a failing case still fails under just the passes that the example is blamed on."""
        return True

    def fails_otherwise(self, case: Location) -> bool:
        """Whether a case whose outcome is unclear fails in a way that no known cause explains."""
        return False

    def is_hidden(self, case: Location) -> bool:
        """Whether a case whose outcome is unclear was not declined, but met another fault."""
        return False

    def fails_only_later(self, case: Location) -> bool:
        """Whether a case is free of the symptom, and fails only a check that comes after."""
        return False

    def spoils_a_sound_shape(self, case: Location) -> bool:
        """Whether a failing case has the wrong shape, although the example's was right."""
        return False

    def goes_wrong_alike(self, base: Location, case: Location, key: Key) -> bool:
        """Whether a failing case goes wrong in the same way with another value of one setting."""
        return True


class TargetFaultTest(FaultTest):
    """The test of one fault of a real target. If `checked`, only models that pass onnx's full check count."""

    def __init__(self, prober: Prober, example: Mismatch, blame: Blame, *, checked: bool) -> None:
        self.prober = prober
        self.example = example
        self.blame = blame
        self.predicts_failures = blame.misreading is not None
        self.can_prove = self.predicts_failures or is_distinctive(example.verdict)
        self.is_of_a_rewrite = example.verdict.after is not None or bool(blame.passes)
        self.raises = example.kind is Kind.ERROR
        self._checked = checked
        # By a case's fingerprint: whether it fails only for its names, and whether the misreading matters.
        self._in_names: dict[int, bool] = {}
        self._misread: dict[int, bool] = {}
        self._location = Location.of(example.trial)
        self.failing_cases: list[Location] = []

    @property
    def failures(self) -> list[Mismatch]:
        """The failing cases with their verdicts, which the prober has kept."""
        return [self.mismatch(case) for case in self.failing_cases]

    def mismatch(self, case: Location) -> Mismatch:
        """A failing case with its verdict."""
        return Mismatch(case.trial, self.prober.judge(case.trial))

    def may_show(self, case: Location) -> bool:
        if self.blame.misreading is None:
            return True
        key = case.trial.fingerprint
        if key not in self._misread:
            self._misread[key] = changes_answer(self.blame.misreading, case.trial)
        return self._misread[key]

    def is_worth_asking(self, case: Location) -> bool:
        return not self.prober.is_refused(case.trial) and self.may_show(case)

    def outcome(self, case: Location) -> Outcome:
        if not self.may_show(case):
            return Outcome.PASSES
        outcome = outcome_of(self.prober, case.trial, self.example.verdict, checked=self._checked)
        if outcome is not Outcome.FAILS:
            return outcome
        failure, misreading = self.mismatch(case), self.blame.misreading
        if not misreading and self._is_a_fault_in_names(case):
            return Outcome.UNCLEAR
        if misreading and refutes(misreading, case.trial, failure.verdict.actual):
            # At another rank other code runs. At this one, a second bug may be hiding the first.
            same_rank = case.main.x.ndim == self._location.main.x.ndim
            return Outcome.UNCLEAR if same_rank else Outcome.PASSES
        if not misreading and self._has_a_misreading_of_its_own(case):
            return Outcome.UNCLEAR
        self.failing_cases.append(case)
        return Outcome.FAILS

    def _is_a_fault_in_names(self, case: Location) -> bool:
        """Whether a case fails only for names that the example lacks, such as those of a second bias."""
        key = case.trial.fingerprint
        if key not in self._in_names:
            self._in_names[key] = is_due_to_clashing_names(self.prober, case.trial)
        return self._in_names[key]

    def _has_a_misreading_of_its_own(self, case: Location) -> bool:
        """Whether a case has another mode than the example, and a misreading that the example refutes."""
        first = self._location
        settings = (key for key in first.features() if key.feature.sort is Sort.SETTING and key.feature.write)
        if all(
            case[key] == first[key] or key.feature.values[0] in (case[key], first[key]) for key in settings
        ):
            return False
        names = predicting(case.trial, self.prober.judge(case.trial).actual)
        trial, verdict = self.example
        return bool(names and verdict.actual) and all(refutes(name, trial, verdict.actual) for name in names)

    def is_far_less_wrong(self, case: Location) -> bool:
        """Whether a failing case is off only in the last digits, and the example by more."""
        return _is_nearly_right(self.mismatch(case)) and not _is_nearly_right(self.example)

    def is_proven(self, case: Location) -> bool:
        """Whether the misreading gives exactly its wrong output, or it raises the same error at one line."""
        seen, own = self.prober.judge(case.trial), self.example.verdict
        if self.blame.misreading:
            return predicts((self.blame.misreading,), case.trial, seen.actual)
        return is_distinctive(own) and same_symptom(seen, own) and seen.source == own.source

    def has_the_same_blame(self, case: Location) -> bool:
        return not self.blame.passes or self.prober.target.judge(case.trial, self.blame.passes).failed

    def fails_otherwise(self, case: Location) -> bool:
        seen = self.prober.judge(case.trial)
        return (
            seen.failed and outcome_of(self.prober, case.trial, seen, checked=self._checked) is Outcome.FAILS
        )

    def is_hidden(self, case: Location) -> bool:
        return self.prober.judge(case.trial).failed

    def fails_only_later(self, case: Location) -> bool:
        seen, kind = self.prober.judge(case.trial), self.example.kind
        return seen.kind is Kind.BREAKS_RUNTIME and kind not in (Kind.BREAKS_RUNTIME, seen.hidden)

    def spoils_a_sound_shape(self, case: Location) -> bool:
        return (self.example.kind, self.mismatch(case).kind) == (Kind.WRONG_VALUE, Kind.WRONG_SHAPE)

    def goes_wrong_alike(self, base: Location, case: Location, key: Key) -> bool:
        """Whether both are proven, have no outputs to compare, are off alike, or ignore the setting."""
        ours, theirs = self.prober.judge(base.trial).actual, self.prober.judge(case.trial).actual
        if not self.has_the_same_blame(case):
            return False
        if self.blame.misreading or ours is None or theirs is None:
            return True
        if len(ours) == len(theirs) and all(map(_are_close, ours, theirs)) and not are_only_zeros(ours):
            return True  # The target takes no notice of the value.
        if _are_off_alike(ours, base.trial.expected, theirs, case.trial.expected):
            return True
        return any(
            _is_answer_with(base, key, value, ours) and _is_answer_with(case, key, value, theirs)
            for value in key.feature.values
        )


def _are_close(a: np.ndarray, b: np.ndarray) -> bool:
    """Equal but for the rounding of float16."""
    return a.shape == b.shape and bool(np.allclose(a, b, rtol=2e-3, equal_nan=True))


def _is_nearly_right(mismatch: Mismatch) -> bool:
    actual, expected = mismatch.verdict.actual or (), mismatch.trial.expected
    return len(actual) == len(expected) and all(map(_are_close, actual, expected))


def _is_answer_with(case: Location, key: Key, value: str, outputs: Sequence[np.ndarray]) -> bool:
    """Whether these outputs would be right if a setting had this value."""
    return any(
        len(outputs) == len(other.trial.expected) and all(map(_are_close, outputs, other.trial.expected))
        for other in case.with_value(key, value)
    )


def _are_off_alike(*outputs: Sequence[np.ndarray]) -> bool:
    """Whether one case's wrong outputs stand to its right ones as another's do. They come in that order."""
    return all(_is_off_alike(*(y.astype(np.float64) for y in row)) for row in zip(*outputs, strict=False))


def _is_off_alike(a: np.ndarray, right_a: np.ndarray, b: np.ndarray, right_b: np.ndarray) -> bool:
    """Whether the shapes are off by as much, or the wrong elements are equal or off by one sum or factor."""
    if a.shape != right_a.shape or b.shape != right_b.shape:
        if not a.ndim == right_a.ndim == b.ndim == right_b.ndim:
            return a.ndim - right_a.ndim == b.ndim - right_b.ndim != 0
        return np.array_equal(np.subtract(a.shape, right_a.shape), np.subtract(b.shape, right_b.shape))
    wrong_a = ~np.isclose(a, right_a, rtol=2e-3, equal_nan=True)
    wrong_b = ~np.isclose(b, right_b, rtol=2e-3, equal_nan=True)
    if not wrong_a.any() or not wrong_b.any():
        return wrong_a.any() == wrong_b.any()
    with np.errstate(all="ignore"):
        relations = [(a, b), (a - right_a, b - right_b), (a / right_a, b / right_b)]
    return any(_are_close(np.unique(of_a[wrong_a]), np.unique(of_b[wrong_b])) for of_a, of_b in relations)
