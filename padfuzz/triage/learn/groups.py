"""Varying several features of an example in one question, since most of them make no difference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from padfuzz.ops import OPS
from padfuzz.ops.core.features import Sort
from padfuzz.triage.learn.fault import FaultTest
from padfuzz.triage.location import Location
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key

_MOST_SETTINGS = 2  # of the ops' own in one case. With more, it would too often meet another bug.


class Change(NamedTuple):
    """One feature set to one value."""

    key: Key
    value: str


class GroupTester:
    """Finds the changes to an example that keep its fault, by group testing."""

    def __init__(self, example: Location, keys: Sequence[Key], test: FaultTest) -> None:
        self._example = example
        self._test = test
        self._values = {key: example[key] for key in keys}
        self._suspects: set[Key] = set()
        self.failing: set[Change] = set()
        """The changes that were seen to keep the fault."""

    def vary(self, changes: Sequence[Change]) -> None:
        """Asks about these changes in groups. Once a value of a feature has passed, its others join none."""
        waiting = [change for change in changes if self._with(self._example, (), change)]
        while True:
            group, _ = self._gathered(waiting)
            if len(group) < 2:
                return
            self._ask(group)
            waiting = [
                change for change in waiting if change not in group and change.key not in self._suspects
            ]

    def _ask(self, changes: Sequence[Change], *, suspected: bool = False) -> bool:
        """Whether the changes keep the fault together. If not, each half is asked, down to single changes.

        They are `suspected` if the other half of their group has kept the fault, so that they cannot.
        """
        made, case = self._gathered(changes)
        if not made:
            return False
        if (len(made) == 1 or not suspected) and self._test.outcome(case) is Outcome.FAILS:
            self.failing.update(made)
            return True
        if len(made) == 1:
            self._suspects.add(made[0].key)
        else:
            half = len(made) // 2
            first_half_fails = self._ask(made[:half])
            self._ask(made[half:], suspected=first_half_fails)
        return False

    def _gathered(self, changes: Sequence[Change]) -> tuple[list[Change], Location]:
        """As many of these changes as go into one case, and that case."""
        made: list[Change] = []
        case = self._example
        for change in changes:
            settings = [key for key, _ in (*made, change) if self._is_own_setting(key)]
            if len(settings) > _MOST_SETTINGS or any(key == change.key for key, _ in made):
                continue
            if found := self._with(case, made, change):
                made.append(change)
                case = found
        return made, case

    def _with(self, case: Location, made: Sequence[Change], change: Change) -> Location | None:
        """The case with one more change, unless that moves another feature or is not worth asking about."""
        wanted = self._values | dict((*made, change))
        found = next(case.with_value(*change), None)
        if found is None or any(found[key] != value for key, value in wanted.items()):
            return None
        return found if self._test.is_worth_asking(found) else None

    def _is_own_setting(self, key: Key) -> bool:
        context = self._example.steps[key.step]
        if context is None or key.feature.sort is Sort.SIZE:
            return False
        return key.feature in OPS[context.step.op].features
