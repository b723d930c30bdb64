"""The features by which a target escapes a fault, which a title may therefore name."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from padfuzz.ops.core.features import Sort
from padfuzz.triage.budget import Budget
from padfuzz.triage.learn.learner import Learnt
from padfuzz.triage.location import Location
from padfuzz.triage.neighbours import neighbours
from padfuzz.triage.predict import changes_answer
from padfuzz.triage.trigger import Key


def sparing(
    learnt: Learnt, misreading: str | None, shows: Callable[[Location], bool], budget: Budget
) -> list[Key]:
    """Those by which it gets right a case that has all else that the fault needs."""
    example, needs = learnt.failing[0], learnt.trigger.needs()
    if not misreading:
        rest = (
            key
            for (key, _), place in learnt.passing.items()
            if all(place[other] == example[other] for other in needs if other != key)
        )
        return list(dict.fromkeys(rest))
    right = {
        key: place for (key, _), place in learnt.passing.items() if changes_answer(misreading, place.trial)
    }
    return [
        key
        for key, place in right.items()
        if not any(map(shows, islice(_other_routes(learnt, misreading, key, place), 2 * budget.retests)))
    ]


def _other_routes(learnt: Learnt, misreading: str, key: Key, right: Location) -> Iterator[Location]:
    """Cases with another geometry in the place of a needed one, since several may lead to the same code."""
    if key.feature.sort is not Sort.GEOMETRY or not learnt.trigger[key].needed:
        return
    moved = [
        place
        for other, seen in learnt.trigger.constraints()
        if other != key and other.feature.sort is Sort.GEOMETRY and seen.fails[-1] != right[other]
        for place in right.with_value(other, seen.fails[-1])
    ]
    if moved:
        yield from neighbours(
            moved, lambda p: p[key] == right[key] and changes_answer(misreading, p.trial), spread=False
        )
