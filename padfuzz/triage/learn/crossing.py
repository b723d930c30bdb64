"""Making varied cases that lie across one bound of a trigger, and across no other."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from padfuzz.model.edits import resized
from padfuzz.model.plan import lowest
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import DATA, DTYPE, EMPTY_RESULT, LONGEST_AXIS, OPSET
from padfuzz.triage import data_values
from padfuzz.triage.learn.conditions import common_conditions
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location
from padfuzz.triage.neighbours import (
    MOST_ELEMENTS,
    aligned_like,
    at_a_real_size,
    data_of,
    drawn,
    neighbours,
    other_sizes,
    pulled_in,
    with_data,
    with_one_number_moved,
    with_other_settings,
    with_value_somehow,
)
from padfuzz.triage.trigger import Bound, SizeBound, ValueBound, is_of_a_value, key_of

_MOST_NEAREST = 3  # Tries that go to the example itself. The others go to cases that differ more.
_CHOICE = 3  # Cases that are made for each try, so that one like the failing ones can be chosen.
_EDITS = 24  # The most cases that a source makes. Each costs about a millisecond.
_DRAWS, _MOST_DRAWN = 300, 60  # Of the graphs of a fitting pattern, one in five has the right ops.
_MOST_USELESS = 10
"""A source is given up after so many useless cases in a row. Across a true bound, a misreading makes no
difference to any case, and making them all would take longer than the rest of learning."""


def _in_turn(sources: Iterable[Iterable[Location]], tells: Callable[[Location], bool]) -> Iterator[Location]:
    """One case that tells something from each source in turn, for as long as it seems to have any."""
    waiting = deque(map(iter, sources))
    while waiting:
        source = waiting.popleft()
        if found := next(filter(tells, islice(source, _MOST_USELESS)), None):
            yield found
            waiting.append(source)


class CrossingCases:
    """The sources of such cases for one fault. The target is not asked here."""

    def __init__(self, study: TriggerStudy) -> None:
        self._study = study
        self._trigger = study.trigger
        self._rng = random.Random(0)

    def across(self, bound: Bound, count: int, *, plain: bool) -> Iterator[Location]:
        """Up to `count` new cases across a bound. If `plain`, they have the example's settings."""
        study = self._study
        seen = {case.trial.fingerprint for case in (*study.passing, *study.spared.values())}

        def tells(case: Location) -> bool:
            if case.trial.fingerprint in seen or case.crossed(self._trigger) != [bound]:
                return False
            seen.add(case.trial.fingerprint)
            if not study.is_clear(case) or (plain and study.extras(case, but=key_of(bound))):
                return False
            return study.test.is_worth_asking(case)

        def cases() -> Iterator[Location]:
            yield from islice(filter(tells, self._failed_already(bound)), 1)
            yield from islice(filter(tells, self._nearest(bound)), _MOST_NEAREST)
            in_turn = _in_turn(self._sources(bound, plain=plain), tells)
            if study.passing_inside():  # The fault needs more than the trigger says.
                yield from self._likely_ones_first(list(islice(in_turn, _CHOICE * count)))
            else:
                yield from in_turn

        return islice(cases(), count)

    def like_the_spared(self, bound: ValueBound) -> Iterator[Location]:
        """The case that was right across a bound, with other numbers, if it crosses further bounds too."""
        study, spared = self._study, self._study.spared.get(bound)
        crossed = spared.crossed(self._trigger) if spared else []
        if spared is None or len(crossed) < 2:
            return

        def is_alike(case: Location) -> bool:
            is_plain = study.is_clear(case) and not study.extras(case, but=bound.key)
            return (
                is_plain and case.main.y.size > spared.main.y.size and case.crossed(self._trigger) == crossed
            )

        yield from neighbours([spared], is_alike, tries=_EDITS, spread=False)

    def _likely_ones_first(self, waiting: list[Location]) -> Iterator[Location]:
        """The cases that meet most of the failing ones' conditions take turns with the others."""
        common = common_conditions(self._study)
        while waiting:
            likest = max(waiting, key=lambda case: len(list(filter(case.meets, common))))
            waiting.remove(likest)
            yield likest
            if waiting:
                yield waiting.pop(0)

    def _failed_already(self, bound: Bound) -> list[Location]:
        """The cases across a bound that failed when something else was tried, such as another rank."""
        return [case for case in self._study.test.failing_cases if case.crosses(bound)]

    def _nearest(self, bound: Bound) -> Iterator[Location]:
        """The example across a bound, with what the crossing has disturbed or made possible put right."""
        yield from islice(self._small_with_larger_values(bound), 1)
        study = self._study
        if not is_of_a_value(bound):
            if isinstance(bound, ValueBound):
                yield from with_one_number_moved(study.example)
            return
        yield from self._emptied(bound)
        if bound.key.feature is DATA:
            yield from self._with_one_sign_flipped()
        for case in study.example.with_value(*bound):
            if aligned := aligned_like(case, study.example):
                yield aligned
        # Across the bound there may be room for values that could not be tried, such as one for each channel.
        if spared := study.spared.get(bound):
            for key in study.keys:
                for value in self._trigger[key].untried(key.feature):
                    yield from islice(spared.with_value(key, value), 1)
            yield from self._in_other_modes(spared, bound)
        if bound.key.feature is DATA:  # Other data moves no number, so the failing cases tell most.
            failing = self._failing_across(bound)
            # Data of one sign may hold zeros too, as after a Relu or a Pad.
            yield from self._with_marked_data(failing, lambda _: 0)
            yield from failing

    def _in_other_modes(self, spared: Location, bound: ValueBound) -> Iterator[Location]:
        """A case with each other failing value of a needed setting. One mode may need what the next does not.

        Only a fault with a mark of its own can be told from another one there.
        """
        if not self._study.test.can_prove:
            return
        for key in self._trigger.needs():
            if key != bound.key and key.feature.sort is Sort.SETTING:
                for value in [value for value in self._trigger[key].fails if value != spared[key]]:
                    yield from islice(spared.with_value(key, value), 1)

    def _emptied(self, bound: ValueBound) -> Iterator[Location]:
        """The example across a bound with an empty input: the plainest way to an empty result."""
        spared = self._study.spared.get(bound)
        if spared is None or spared.at_main(EMPTY_RESULT) not in self._trigger.conditions():
            return
        for axis in range(data_of(spared).ndim):
            if found := spared.edited(resized(spared.trial.plan, axis, 0)):
                yield found

    def _small_with_larger_values(self, bound: Bound) -> Iterator[Location]:
        """The example below a length that it seems to need, with larger values.

        An input of n elements holds the numbers up to about n, so a length may stand in for a magnitude.
        """
        example = self._study.example
        if isinstance(bound, SizeBound):
            smaller: Iterable[Location] = filter(lambda case: case.crosses(bound), other_sizes(example))
        elif bound.key.feature is LONGEST_AXIS and bound.value == LONGEST_AXIS.values[0]:
            smaller = example.with_value(*bound)
        else:
            return
        for case in smaller:
            if found := with_data(case, data_values.larger(data_of(case), np.random.default_rng(0))):
                yield found

    def _sources(self, bound: Bound, *, plain: bool) -> list[Iterable[Location]]:
        """Each way of getting cases that may lie across a bound, the most promising first."""
        key, bases = key_of(bound), self._failing_across(bound)
        feature, example = key.feature if key else None, bases[-1]
        sources: list[Iterable[Location]] = []
        if any(
            step.at_least for step in self._trigger.steps
        ):  # Just above a threshold, rounding may hide it.
            sources.append(reversed(list(other_sizes(example))))
        sources += [
            self._drawn_across(bound, plain=plain),
            neighbours(bases, lambda _: True, tries=2 * _EDITS, spread=not (plain or is_of_a_value(bound))),
            self._at_real_sizes(bases),
            self._with_other_settings(bound),
            bases,
        ]
        if feature is None or feature.sort in (Sort.RELATION, Sort.SIZE):
            sources.append(other_sizes(self._study.example))
        if feature in (DATA, DTYPE):  # Setting either loses an extreme value that the fault may need.
            sources.append(self._with_marked_data(bases, lowest))
        return sources

    def _moved_across(self, case: Location, bound: Bound) -> Location:
        """The case with the bound's value, if that can be set."""
        if isinstance(bound, SizeBound) or case.crosses(bound):
            return case
        return with_value_somehow(case, bound.key, bound.value, self._rng)

    def _failing_across(self, bound: Bound) -> list[Location]:
        """The latest failing cases, which differ most from the example, and then that; each moved across."""
        latest = self._study.failing[::-1][: _EDITS // 3]
        return [self._moved_across(case, bound) for case in (*latest, self._study.example)]

    def _with_other_settings(self, bound: Bound) -> Iterator[Location]:
        """Failing cases with further settings, which may open another way to the fault."""
        for seed in range(_EDITS):
            case = self._moved_across(self._rng.choice(self._study.failing), bound)
            case = with_other_settings(case, self._trigger, self._rng)
            yield next(neighbours([case], lambda _: True, tries=1, spread=False, seed=seed), case)

    def _with_marked_data(self, bases: list[Location], mark: Callable[[str], float]) -> Iterator[Location]:
        """Two of the cases, with most of their input set to the value that `mark` gives for its type."""
        for base in (bases[-1], bases[0]):
            x = data_of(base).copy()
            x.reshape(-1)[x.size // 3 :] = mark(x.dtype.name)
            if found := with_data(base, x):
                yield found

    def _with_one_sign_flipped(self) -> Iterator[Location]:
        """The two largest failing cases, each with its middle element negated.

        That gives data of both signs and leaves most windows as they were. With half of the signs changed, a
        fault that needs a window of one sign would show only by luck.
        """
        for base in sorted(self._study.failing, key=lambda case: data_of(case).size)[-2:]:
            x = data_of(base).copy()
            if x.size < 2 or x.dtype.kind not in "fi":
                continue
            x.reshape(-1)[x.size // 2] *= -1
            if found := with_data(base, x):
                yield found

    def _at_real_sizes(self, bases: list[Location]) -> Iterator[Location]:
        for base in neighbours(bases, lambda _: True, tries=_EDITS // 2, spread=False, seed=1):
            if found := at_a_real_size(base, self._rng):
                yield found

    @cached_property
    def _drawn(self) -> list[Location]:
        """Drawn graphs of the trigger's steps, at no later opset than the fault was seen with."""
        example = self._study.example
        newest = max(map(int, self._trigger[example.at_main(OPSET)].fails))
        cases = islice(drawn(self._trigger, newest, strict=example.trial.strict), _DRAWS)
        return list(
            islice((case for case in cases if case and case.main.y.size < MOST_ELEMENTS), _MOST_DRAWN)
        )

    def _drawn_across(self, bound: Bound, *, plain: bool) -> Iterator[Location]:
        """Drawn cases that are brought into the trigger, and then across the bound, the nearest first."""
        study, key = self._study, key_of(bound)
        bounds = list(self._trigger.bounds())
        cases = sorted(self._drawn, key=lambda case: len(set(filter(case.crosses, bounds)) ^ {bound}))
        if not study.test.predicts_failures:  # A misreading passes most of them over, and so needs more.
            cases = cases[:_EDITS]
        for case in cases:
            if plain:
                for extra in study.extras(case, but=key):
                    case = next(case.with_value(extra, study.example[extra]), case)
            yield self._moved_across(pulled_in(case, self._trigger, self._rng, kept=key), bound)
