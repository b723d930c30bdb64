"""Step 3 of learning: putting each bound of a proposed trigger to the test.

The example is a special case. A value may be harmless to it by a coincidence of its sizes, and a reader who
is told so would conclude that real models are safe. So each bound is tried on varied cases that lie across it
and across no other. It falls if one of them fails by the same fault.

That last part matters as much. If another bug could bring a bound down, the trigger would grow over that bug
and hide it.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import TypeGuard

from padfuzz.model.plan import lowest
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.features import DATA, DTYPE, OPSET, RANK
from padfuzz.triage.learn.conditions import common_conditions, propose_conditions, survey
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
    with_other_settings,
    with_value_somehow,
)
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Bound, Key, SizeBound, ValueBound

_MISS = 0.02  # The chance that is accepted of keeping a false bound.
_MOST_LUCK = 0.2  # Where the budget leaves a larger chance, the bound is not claimed.
_LEAST_TRIES = {Sort.SETTING: 2, Sort.CIRCUMSTANCE: 3}
_LEAST_TRIES_OF_NUMBERS = 5  # Whether other numbers bring a fault about is more often a matter of luck.
_MOST_NEAREST = 3  # Tries that go to the example itself. The others go to cases that differ more.
_EDITS = 24  # Cases of each source from which the tries are chosen. Each costs about a millisecond.
_DRAWS, _MOST_DRAWN = 300, 60  # Of the graphs of a fitting pattern, one in five has the right ops.
_MOST_ROUNDS = 30  # Each bound that falls can bring new conditions up. This ends the search in any case.


def refute_bounds(study: TriggerStudy) -> None:
    """Tests the trigger's bounds until each that is left has stood."""
    refuter = _Refuter(study)
    stood: set[Bound] = set()
    for _ in range(_MOST_ROUNDS):
        propose_conditions(study)
        waiting = [bound for bound in study.trigger.bounds() if bound not in stood]
        # Conditions and thresholds come first, since they say which cases can show the fault at all.
        waiting.sort(key=_is_of_a_value)
        if not waiting:
            return
        for bound in waiting:
            if not refuter.stands(bound):
                break
            stood.add(bound)
    propose_conditions(study, among=[bound.key for bound in stood if isinstance(bound, ValueBound)])


def _is_of_a_value(bound: Bound) -> TypeGuard[ValueBound]:
    """Whether a bound is a value that can be set, and not a condition or a threshold."""
    return isinstance(bound, ValueBound) and bound.key.feature.write is not None


def _key_of(bound: Bound) -> Key | None:
    return bound.key if isinstance(bound, ValueBound) else None


class _Refuter:
    """Looks for cases that fail across a bound."""

    def __init__(self, study: TriggerStudy) -> None:
        self.study = study
        self.trigger = study.trigger
        self.rng = random.Random(0)
        self._widened: set[Key] = set()

    def stands(self, bound: Bound) -> bool:
        """Tests a bound, and takes it out of the trigger unless it stands. The cases are kept as evidence."""
        study = self.study
        if not self._is_in_doubt(bound):
            return True
        in_doubt = False
        for case in islice(self._cases_across(bound), self._tries(bound)):
            outcome = study.test.outcome(case)
            if outcome is Outcome.PASSES:
                study.passing.append(case)
            elif outcome is Outcome.FAILS and self._is_the_same_fault(case, bound):
                study.failing.append(case)
                self._drop(bound)
                return False
            elif not in_doubt:
                in_doubt = self._may_be_another_face(case, bound)
        if in_doubt or self._is_beyond_testing(bound):
            self._withdraw(bound)
            return False
        return True

    def _withdraw(self, bound: Bound) -> None:
        """Takes a bound out that is not shown to be true, without claiming that the fault shows across it."""
        if not _is_of_a_value(bound):
            self.trigger.drop(bound)
            return
        constraint = self.trigger[bound.key]
        constraint.move(bound.value, constraint.unclear)
        self.trigger.mark_needs()
        self._widened.add(bound.key)

    def _drop(self, bound: Bound) -> None:
        """Takes a bound out.

        The cases that a value lets in are sampled, so a condition can take its place.
        """
        self.trigger.drop(bound)
        if not _is_of_a_value(bound):
            return
        if spared := self.study.spared.pop(bound, None):
            self.study.passing.append(spared)
        if bound.key.feature.sort is not Sort.CIRCUMSTANCE and not self._widened:
            survey(self.study, seed=1)
        self._widened.add(bound.key)

    def _is_needed(self, bound: Bound) -> bool:
        """Whether a bound is that the fault needs a feature, and not that it needs the feature's absence."""
        if not _is_of_a_value(bound):
            return False
        simplicity = bound.key.feature.place
        return simplicity(bound.value) < simplicity(self.trigger[bound.key].fails[0])

    def _is_in_doubt(self, bound: Bound) -> bool:
        """Whether the example's own numbers could have made a value seem harmless."""
        if not isinstance(bound, ValueBound):
            return True
        if bound.key.feature is OPSET:  # It changes no number.
            return False
        if bound.value not in bound.key.feature.rare or bound.key in self._widened:
            return True
        # Most rare values only spell a harmless one in another way. A misreading tells which without a call.
        return self.study.test.predicts_failures

    def _tries(self, bound: Bound) -> int:
        """So many cases that one would fail if the bound were false, going by how many fail within it."""
        key, least = _key_of(bound), _LEAST_TRIES_OF_NUMBERS
        if key:
            least = _LEAST_TRIES.get(key.feature.sort, least)
        enough = math.ceil(math.log(_MISS) / math.log(self._passing_share()))
        return min(max(least, enough), self.study.budget.refutations)

    def _passing_share(self) -> float:
        """An estimate of how many cases pass although they meet the trigger."""
        study = self.study
        passes = len(
            [case for case in study.passing if case.within(self.trigger) and study.test.may_show(case)]
        )
        return (passes + 1) / (passes + len(study.failing) + 2)

    def _is_beyond_testing(self, bound: Bound) -> bool:
        """Whether so few cases fail at all that a bound such as "only on short axes" would stand by luck."""
        if (
            self.trigger.coincidences()
        ):  # Nearly any change undoes one, so each value would seem to be needed.
            return isinstance(bound, SizeBound) or self._is_needed(bound)
        if not _is_of_a_value(bound) or self._is_needed(bound) or bound.key.feature is RANK:
            return False
        if bound.key.feature.sort not in (Sort.GEOMETRY, Sort.SIZE):
            return False
        return self._passing_share() ** self._tries(bound) > _MOST_LUCK

    def _is_the_same_fault(self, case: Location, bound: Bound) -> bool:
        """Whether a case that fails across a bound does so by the example's fault.

        It does if it bears the fault's own mark, or meets its coincidence. Otherwise it must pass without
        each other thing that the fault needs. If that cannot tell, or the bound is itself a need, it must
        have the example's settings.
        """
        study, key = self.study, _key_of(bound)
        if study.test.is_proven(case) or any(map(case.meets, self.trigger.coincidences())):
            return True
        if study.test.predicts_failures or not study.test.has_the_same_blame(case):
            return False
        cures = self._cures(case, bound)
        if Outcome.FAILS in cures:
            return False
        extras = study.extras(case, but=key)
        if self._is_needed(bound):
            return not extras
        # A value that the example had no room for is no sign of another fault.
        return bool(cures) or all(case[key] in self.trigger[key].untried(key.feature) for key in extras)

    def _may_be_another_face(self, case: Location, bound: Bound) -> bool:
        """Whether a case fails with another symptom across a bound of numbers, and needs what the fault does.

        A further attribute may alter what a mistake gives. That does not show it to be the same fault, but
        the trigger must not say that the target is right there.
        """
        if not _is_of_a_value(bound) or bound.key.feature.sort is Sort.SETTING or self._is_needed(bound):
            return False
        if bound.key.feature is RANK or self.study.test.outcome(case) is Outcome.FAILS:
            return False  # At another rank other code runs.
        return self.study.test.fails_otherwise(case) and self._cures(case, bound) == {Outcome.PASSES}

    def _cures(self, case: Location, bound: Bound) -> set[Outcome]:
        """The outcomes without each other need.

        Any fault of a window may need a kernel, so that is left in.
        """
        needs = [key for key in self.trigger.needs() if key != _key_of(bound) and key.feature is not KERNEL]
        return set(self.study.cures(case, needs))

    def _cases_across(self, bound: Bound) -> Iterator[Location]:
        """Cases that cross only this bound. Those most like the failing ones take turns with the others."""
        study, key = self.study, _key_of(bound)
        # Only a case with the example's settings can refute a need, unless the fault has a mark of its own.
        plain = self._is_needed(bound) and not (study.test.can_prove or self.trigger.coincidences())
        seen = {case.trial.fingerprint for case in (*study.passing, *study.spared.values())}

        def tells(case: Location) -> bool:
            if case.trial.fingerprint in seen or case.crossed(self.trigger) != [bound]:
                return False
            seen.add(case.trial.fingerprint)
            if not study.is_clear(case) or (plain and study.extras(case, but=key)):
                return False
            return study.test.is_worth_asking(case)

        nearest = chain(self._realigned(bound), self._with_new_room(bound))
        if (
            key and key.feature.sort is Sort.CIRCUMSTANCE
        ):  # Other data moves no number, so failing cases tell most.
            nearest = chain(nearest, self._bases(bound))
        yield from islice(filter(tells, nearest), _MOST_NEAREST)
        sources = (filter(tells, source) for source in self._sources(bound, plain=plain))
        varied = filter(None, chain.from_iterable(zip_longest(*sources)))
        if study.test.predicts_failures:  # Each of them would fail by the misreading.
            yield from varied
            return
        waiting, common = list(varied), common_conditions(study)
        while waiting:
            likest = max(waiting, key=lambda case: len(list(filter(case.meets, common))))
            waiting.remove(likest)
            yield likest
            if waiting:
                yield waiting.pop(0)

    def _sources(self, bound: Bound, *, plain: bool) -> list[Iterable[Location]]:
        """Each way of getting cases that may lie across a bound. If `plain`, drawn ones lose their extras."""
        key, bases = _key_of(bound), self._bases(bound)
        spread = not plain and not _is_of_a_value(bound)
        sources: list[Iterable[Location]] = [
            self._drawn_across(bound, plain=plain),
            neighbours(bases, lambda _: True, tries=2 * _EDITS, spread=spread),
            self._at_real_sizes(bases),
            self._with_other_settings(bound),
            bases,
        ]
        if key is None or key.feature.sort in (Sort.RELATION, Sort.SIZE):
            sources.append(other_sizes(self.study.example))
        if any(step.at_least for step in self.trigger.steps):  # Just above a threshold, rounding may hide it.
            sources.insert(0, list(other_sizes(bases[-1]))[::-1])
        if key and key.feature is DATA:
            sources.insert(0, self._with_marked_data(bases, lambda _: 0))  # As after a Relu or a Pad.
        if key and key.feature in (
            DATA,
            DTYPE,
        ):  # Setting either loses an extreme value that the fault may need.
            sources.append(self._with_marked_data(bases, lowest))
        return sources

    def _moved_across(self, case: Location, bound: Bound) -> Location:
        """The case with the bound's value, if that can be set."""
        if isinstance(bound, SizeBound) or case.crosses(bound):
            return case
        return with_value_somehow(case, bound.key, bound.value, self.rng)

    def _bases(self, bound: Bound) -> list[Location]:
        """The latest failing cases, which are the least like the example, moved across the bound."""
        latest = self.study.failing[::-1][: _EDITS // 3]
        return [self._moved_across(case, bound) for case in (*latest, self.study.example)]

    def _with_other_settings(self, bound: Bound) -> Iterator[Location]:
        """Failing cases with further settings, which may open another way to the fault."""
        for seed in range(_EDITS):
            case = self._moved_across(self.rng.choice(self.study.failing), bound)
            case = with_other_settings(case, self.trigger, self.rng)
            yield next(neighbours([case], lambda _: True, tries=1, spread=False, seed=seed), case)

    def _realigned(self, bound: Bound) -> Iterator[Location]:
        """The example across a bound, with its last windows where they were."""
        example = self.study.example
        if _is_of_a_value(bound):
            yield from filter(None, (aligned_like(case, example) for case in example.with_value(*bound)))

    def _with_new_room(self, bound: Bound) -> Iterator[Location]:
        """The example across a bound, with each value that could not be tried before.

        With a second channel, say, a constant can be one for each channel.
        """
        spared = self.study.spared.get(bound) if isinstance(bound, ValueBound) else None
        if spared is None:
            return
        for key in self.study.keys:
            for value in self.trigger[key].untried(key.feature):
                yield from islice(spared.with_value(key, value), 1)

    def _with_marked_data(self, bases: list[Location], mark: Callable[[str], float]) -> Iterator[Location]:
        """Two of the cases, with most of their input set to a value that `mark` gives for its type."""
        for base in (bases[-1], bases[0]):
            x = data_of(base).copy()
            x.reshape(-1)[x.size // 3 :] = mark(x.dtype.name)
            if found := with_data(base, x):
                yield found

    def _at_real_sizes(self, bases: list[Location]) -> Iterator[Location]:
        for base in neighbours(bases, lambda _: True, tries=_EDITS // 2, spread=False, seed=1):
            if found := at_a_real_size(base, self.rng):
                yield found

    @cached_property
    def _drawn(self) -> list[Location]:
        example = self.study.example
        cases = drawn(self.trigger, self._newest_opset, strict=example.trial.strict)
        small = (case for case in islice(cases, _DRAWS) if case and case.main.y.size < MOST_ELEMENTS)
        return list(islice(small, _MOST_DRAWN))

    @property
    def _newest_opset(self) -> int:
        return max(map(int, self.trigger[self.study.example.at_main(OPSET)].fails))

    def _drawn_across(self, bound: Bound, *, plain: bool) -> Iterator[Location]:
        """Drawn cases that are brought into the trigger, and then across the bound.

        The nearest come first.
        """
        study, key = self.study, _key_of(bound)
        cases = sorted(self._drawn, key=lambda case: len(set(case.crossed(self.trigger)) ^ {bound}))
        for case in cases if study.test.predicts_failures else cases[:_EDITS]:
            for extra in study.extras(case, but=key) if plain else ():
                case = next(case.with_value(extra, study.example[extra]), case)
            yield self._moved_across(pulled_in(case, self.trigger, self.rng, kept=key), bound)
