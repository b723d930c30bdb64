"""What is known of a fault while its trigger is learnt."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from padfuzz.ops import ARITHMETIC
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import GROUP_ID, KERNEL
from padfuzz.triage.budget import Budget
from padfuzz.triage.learn.fault import FaultTest
from padfuzz.triage.location import Location
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key, ValueBound

_WAYS_TO_CURE = 3  # of taking a need out of a case, since the target may decline some


class TriggerStudy:
    """A fault's example, the trigger so far, and the cases that speak for it."""

    def __init__(self, example: Location, test: FaultTest, budget: Budget) -> None:
        self.example = example
        self.test = test
        self.budget = budget
        self.trigger = example.as_trigger()
        self.trigger.example_rank = example.main.x.ndim
        self.trigger.example_inputs = len(example.trial.plan.feeds)
        self.keys = [key for key, _ in self.trigger.constraints()]
        """The example's features that can be set."""
        self.failing = [example]
        """Cases with varied numbers that show the fault. The trigger meets each of them."""
        self.passing: list[Location] = []
        """Such cases that the target gets right."""
        self.spared: dict[ValueBound, Location] = {}
        """For each value that was proposed as harmless, a case with it that is right: mostly the example."""
        self.required: set[Key] = set()
        """The features whose defaults count as harmless only since the example cannot be written so."""
        self.wrong_across: dict[ValueBound, list[Location]] = {}
        """For a bound that has stood, the cases across it that failed, though not provably by this fault."""
        self.withdrawn: set[Key] = set()
        """The conditions that every failing case meets, but that no case could put to the test."""

    def record(self, case: Location) -> Outcome:
        """Asks about a case, and keeps it as evidence."""
        outcome = self.test.outcome(case)
        if outcome is Outcome.FAILS:
            self.failing.append(case)
        elif outcome is Outcome.PASSES:
            self.passing.append(case)
        return outcome

    def are_right(self, cases: Iterable[Location]) -> bool:
        """Whether one of some cases passes, and none shows the fault. It asks no further once one does."""
        has_passed = False
        for outcome in map(self.test.outcome, cases):
            if outcome is Outcome.FAILS:
                return False
            has_passed = has_passed or outcome is Outcome.PASSES
        return has_passed

    def passing_inside(self) -> list[Location]:
        """The cases that pass although they meet the trigger, and the fault could show in them."""
        return [case for case in self.passing if case.within(self.trigger) and self.test.may_show(case)]

    def keeps(self, case: Location, need: Key) -> bool:
        """Whether a case has the example's value of a feature, also in any narrower sense."""
        example = self.example
        is_narrow = example[need] in self.trigger[need].exactly
        return case[need] == example[need] and not (is_narrow and case.exactly(need) != example.exactly(need))

    def is_clear(self, case: Location) -> bool:
        """Whether the spec is as clear on a case as on the example. If not, a pass may be mere luck."""
        return case.trial.truth.ambiguities - ARITHMETIC <= self.example.trial.truth.ambiguities

    def has_no_unclear_value(self, case: Location) -> bool:
        """Whether a case is free of the values with which the example told nothing."""
        return not any(case[key] in self.trigger[key].unclear for key in self.keys)

    def cures(self, case: Location, needs: Iterable[Key]) -> Iterator[Outcome]:
        """What becomes of a failing case without each of these needs, one at a time.

        If it is the example's fault, it passes each time. A need that cannot be taken out gives no outcome.
        """
        for key in needs:
            without = (
                other for value in self.trigger[key].harmless[:2] for other in case.with_value(key, value)
            )
            outcomes = map(self.test.outcome, islice(without, _WAYS_TO_CURE))
            yield from islice((outcome for outcome in outcomes if outcome is not Outcome.UNCLEAR), 1)

    def cures_by_other_needs(self, case: Location, but: Key | None) -> set[Outcome]:
        """The `cures` by all the needs but one, and but the kernel, which any fault of a window may need."""
        needs = [key for key in self.trigger.needs() if key != but and key.feature is not KERNEL]
        return set(self.cures(case, needs))

    def extras(self, case: Location, but: Key | None) -> list[Key]:
        """The settings and geometry, other than `but`, in which a case differs from the example.

        Another bug could come in by any of them. A wider kernel is only another number, and groups are only
        another way to have channels. What changed in the example along with `but` is part of that change.
        """
        changed = [other for bound, other in self.spared.items() if bound.key == but and case.crosses(bound)]
        return [
            key
            for key in self.keys
            if key.feature.sort in (Sort.SETTING, Sort.GEOMETRY) and key != but and key.feature is not KERNEL
            if not (key.feature.id == GROUP_ID and but and but.feature.sort is Sort.SIZE)
            if all(case[key] != other[key] for other in (self.example, *changed))
        ]
