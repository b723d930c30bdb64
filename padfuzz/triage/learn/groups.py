"""Varying several features of an example in one question, since most of them make no difference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from padfuzz.ops import OPS
from padfuzz.ops.core.features import Sort
from padfuzz.triage.location import Location
from padfuzz.triage.trigger import Key

_MOST_SETTINGS = 2  # of the ops' own in one case. With more, it would too often meet another bug.


class Change(NamedTuple):
    key: Key
    value: str


def _is_setting(example: Location, key: Key) -> bool:
    context = example.steps[key.step]
    return bool(
        context and key.feature in OPS[context.step.op].features and key.feature.sort is not Sort.SIZE
    )


class Groups:
    """`promising` says, without asking the target, whether a case could show the fault."""

    def __init__(
        self,
        example: Location,
        keys: Sequence[Key],
        fails: Callable[[Location], bool],
        promising: Callable[[Location], bool],
    ) -> None:
        self.example, self.fails, self.promising = example, fails, promising
        self.values = {key: example[key] for key in keys}
        self.failing: set[Change] = set()
        """The changes that were seen to keep the fault."""
        self._suspects: set[Key] = set()

    def _with(self, place: Location, made: Sequence[Change], change: Change) -> Location | None:
        """With one more change, unless that moves another feature."""
        wanted = self.values | dict((*made, change))
        found = next(place.with_value(*change), None)
        kept = found and all(found[key] == value for key, value in wanted.items())
        return found if found and kept and self.promising(found) else None

    def _gathered(self, changes: Sequence[Change]) -> tuple[list[Change], Location]:
        """As many of these changes as go into one case, and that case."""
        made, place = list[Change](), self.example
        for change in changes:
            settings = sum(_is_setting(self.example, key) for key, _ in (*made, change))
            fits = settings <= _MOST_SETTINGS and all(key != change.key for key, _ in made)
            if fits and (found := self._with(place, made, change)):
                made, place = [*made, change], found
        return made, place

    def _ask(self, changes: Sequence[Change], *, suspected: bool = False) -> bool:
        """Whether they keep the fault together. If not, each half is asked, down to single changes."""
        made, place = self._gathered(changes)
        if not (suspected and len(made) > 1) and made and self.fails(place):
            self.failing.update(made)
            return True
        if len(made) == 1:
            self._suspects.add(made[0].key)
        elif made:
            half = len(made) // 2
            self._ask(made[half:], suspected=self._ask(made[:half]))
        return False

    def vary(self, changes: Sequence[Change]) -> None:
        """Once a value of a feature has been a surprise, its other values join no group."""
        waiting = [change for change in changes if self._with(self.example, (), change)]
        while len(group := self._gathered(waiting)[0]) > 1:
            self._ask(group)
            waiting = [c for c in waiting if c not in group and c.key not in self._suspects]
