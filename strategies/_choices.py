"""The implementations of `Choices`: seeded ones for campaigns, and one that asks Hypothesis."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

T = TypeVar("T")


class SeededChoices:
    """Choices that depend only on a seed and a case's number.

    Campaigns use these, because a Hypothesis draw would cost more than judging the case: see docs/library.md.
    """

    def __init__(self, seed: int, index: int) -> None:
        # Python promises the same `random()` for a seed in every version, which it does not for `choice`.
        self._random = random.Random(f"{seed}/{index}").random

    def pick(self, options: Sequence[T]) -> T:
        """Returns one of the options, each entry as likely as any other."""
        return options[int(self._random() * len(options))]

    def chance(self, percent: int) -> bool:
        """Returns True this often in a hundred."""
        return self._random() * 100 < percent


@cache
def _below(count: int) -> SearchStrategy[int]:
    from hypothesis.strategies import sampled_from

    return sampled_from(range(count))


def _repeats_together(options: Sequence[T]) -> list[T]:
    """The options with each repeat beside its first, so that a smaller draw is never less simple."""
    try:
        return [*Counter(options).elements()]
    except TypeError:  # What cannot be hashed, such as a plan, is a repeat only if it is the same object.
        positions: dict[int, int] = {}
        for position, option in enumerate(options):
            positions.setdefault(id(option), position)
        return sorted(options, key=lambda option: positions[id(option)])


class HypothesisChoices:
    """Choices that Hypothesis makes. Each is one draw, so that it can be shrunk alone."""

    def __init__(self, draw: DrawFn) -> None:
        self._draw = draw

    def pick(self, options: Sequence[T]) -> T:
        """Returns one of the options. It shrinks towards the first."""
        return _repeats_together(options)[self._draw(_below(len(options)))]

    def chance(self, percent: int) -> bool:
        """Returns True this often in a hundred. It shrinks towards False."""
        return self._draw(_below(100)) >= 100 - percent
