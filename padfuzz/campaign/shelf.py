"""The cases that a job drew last, kept so that its other targets need not draw and interpret them again."""

from __future__ import annotations

from functools import cached_property

from padfuzz.campaign.recipes import opset_in, try_trial_of
from padfuzz.campaign.sources import NumberedCase, Source
from padfuzz.interpreter.deferred import DeferredTrial
from padfuzz.interpreter.trial import Trial
from padfuzz.model.opsets import NEWEST
from padfuzz.model.plan import Plan

LARGEST_TASK = 2048
"""The most cases of one task, and of a shelf. A job holds the trials of both in memory at once."""


class PreparedCase:
    """A case, and its trial once some target has needed that."""

    def __init__(self, case: NumberedCase, *, strict: bool) -> None:
        self.case = case
        self._strict = strict

    @classmethod
    def respelt(cls, number: int, trial: Trial) -> PreparedCase:
        """A case that is another in a new spelling, and so has its answers already."""
        prepared = cls(NumberedCase(number, trial.plan, is_respelt=True), strict=trial.strict)
        prepared.trial = trial
        return prepared

    @cached_property
    def _deferred(self) -> DeferredTrial | None:
        recipe = self.case.recipe
        return DeferredTrial(recipe, strict=self._strict) if isinstance(recipe, Plan) else None

    @cached_property
    def trial(self) -> Trial | None:
        """The trial with its answers, or None if the case is invalid or has none."""
        if self._deferred:
            return self._deferred.interpreted
        return try_trial_of(self.case.recipe, strict=self._strict) if self.case.recipe else None

    @property
    def trial_for_an_optimizer(self) -> Trial | None:
        """The same trial, with its answers deferred if its model can be written without them."""
        if self._deferred and self._deferred.can_be_written:
            return self._deferred
        return self.trial


class Shelf:
    """The latest cases of the one source that all the targets of a run share."""

    def __init__(self) -> None:
        self._cases: dict[int, PreparedCase] = {}

    def case(self, source: Source, number: int, max_opset: int, *, strict: bool) -> PreparedCase:
        """The case with this number. One whose opset is too new for the target is drawn for it alone."""
        if number not in self._cases:
            if len(self._cases) >= LARGEST_TASK:
                del self._cases[next(iter(self._cases))]
            self._cases[number] = PreparedCase(source.case(number, NEWEST), strict=strict)
        shared = self._cases[number]
        if shared.case.recipe and opset_in(shared.case.recipe) <= max_opset:
            return shared
        return PreparedCase(source.case(number, max_opset), strict=strict)
