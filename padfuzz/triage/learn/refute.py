"""Step 3 of learning: putting each bound of a proposed trigger to the test.

The example is a special case. A value may be harmless to it by a coincidence of its sizes, and a reader who
is told so would conclude that real models are safe. So each bound is tried on varied cases that lie across it
and across no other, which `crossing` makes. It then has one of three fates:

- It *falls*, if such a case fails by the same fault. The trigger grows.
- It is *withdrawn*, if it could not be shown to be true. The trigger then claims nothing about that value.
- It *stands*.

"By the same fault" matters. If another bug could bring a bound down, the trigger would grow over that bug and
hide it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice

from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import BATCH, GROUP_ID, KERNEL
from padfuzz.plans.features import DTYPE, LONGEST_AXIS, OPSET, RANK, USE
from padfuzz.triage.learn.conditions import propose_conditions, survey, try_without_common_conditions
from padfuzz.triage.learn.crossing import CrossingCases
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location
from padfuzz.triage.neighbours import at_nearby_lengths
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Bound, Key, SizeBound, ValueBound, is_of_a_value, key_of

_MISS = 0.02  # The chance that is accepted of keeping a false bound.
_MOST_LUCK = 0.2  # Where the budget leaves a larger chance, the bound is not claimed.
_LEAST_TRIES = {Sort.SETTING: 2, Sort.CIRCUMSTANCE: 4}
_LEAST_TRIES_OF_NUMBERS = 5  # Whether other numbers bring a fault about is more often a matter of luck.
_LENGTHS_IN_A_CONTROL = 3  # One may happen to move a window, or to leave a vector ragged.
_OF_NUMBERS = (Sort.GEOMETRY, Sort.SIZE)


def refute_bounds(study: TriggerStudy) -> None:
    """Tests the trigger's bounds until each that is left has stood.

    Each bound that goes can bring new conditions up. That ends, since none that has gone comes back.
    """
    refuter = _Refuter(study)
    stood: set[Bound] = set()
    while True:
        propose_conditions(study)
        waiting = sorted((bound for bound in study.trigger.bounds() if bound not in stood), key=_turn)
        if not waiting:
            return
        for bound in waiting:
            if not refuter.stands(bound):
                break
            stood.add(bound)


def _turn(bound: Bound) -> int:
    """The order of the tests.

    Conditions and thresholds come first, since they say which cases can show the fault at all. The kernel is
    next: a fault seldom needs one of 1 as such, and few conditions can be told with it.
    """
    if not is_of_a_value(bound):
        return 0
    return 1 if bound.key.feature is KERNEL else 2


def _across(case: Location, bound: Bound) -> Location:
    """The case with a bound's value again, if another edit has taken that away."""
    if not is_of_a_value(bound) or case.crosses(bound):
        return case
    return next(case.with_value(*bound), case)


class _Refuter:
    """Decides the fate of one bound after another."""

    def __init__(self, study: TriggerStudy) -> None:
        self.study = study
        self.trigger = study.trigger
        self._cases = CrossingCases(study)
        self._widened: set[Key] = set()
        """The features of which a value has ceased to be a bound."""
        self._has_surveyed = False

    def stands(self, bound: Bound) -> bool:
        """Tests a bound, and takes it out of the trigger unless it stands. The cases are kept as evidence."""
        study = self.study
        if not self._needs_a_test(bound):
            return True
        if self._serves_a_coincidence(bound) or self._any_length_would_cure(bound):
            self._withdraw(bound)
            return False
        # Only a case with the example's settings can refute a need, unless the fault has a mark of its own.
        plain = self._is_a_need(bound) and not study.test.can_prove
        in_doubt, outcomes = False, []
        for case in self._cases.across(bound, self._tries(bound), plain=plain):
            outcome = study.test.outcome(case)
            outcomes.append(outcome)
            if outcome is Outcome.FAILS and self._is_the_same_fault(case, bound):
                study.failing.append(case)
                self._drop(bound)
                return False
            if self._may_be_the_fault_altered(case, bound):
                in_doubt = True
            elif outcome is Outcome.PASSES:
                study.passing.append(case)
            elif is_of_a_value(bound) and study.test.is_hidden(case):
                study.wrong_across.setdefault(bound, []).append(case)
        if not outcomes and self._falls_with_others(bound):
            return False
        if in_doubt or self._is_only_foreseen(bound, outcomes) or self._could_stand_by_luck(bound):
            self._withdraw(bound)
            return False
        return True

    def _falls_with_others(self, bound: Bound) -> bool:
        """Tests a needed setting that no case could lack alone, with the bounds that are crossed along.

        They would otherwise shield each other: a constant of one element enlarges nothing, say. The case has
        the example's other settings, and must pass without each further need that has cured the example.
        """
        study, test = self.study, self.study.test
        if not (is_of_a_value(bound) and self._is_a_needed_setting(bound)) or test.predicts_failures:
            return False
        for case in islice(self._cases.like_the_spared(bound), _LEAST_TRIES[Sort.SETTING]):
            if test.outcome(case) is not Outcome.FAILS or test.spoils_a_sound_shape(case):
                continue
            crossed = case.crossed(self.trigger)
            untested = {*map(key_of, crossed), *study.required}
            others = [
                key for key in self.trigger.needs() if key not in untested and key.feature is not KERNEL
            ]
            if test.has_the_same_blame(case) and Outcome.FAILS not in study.cures(case, others):
                study.failing.append(case)
                for other in crossed:
                    self._drop(other)
                return True
        return False

    def _drop(self, bound: Bound) -> None:
        """Takes out a bound that has fallen, and samples what that lets in, so that a condition can show."""
        self.trigger.drop(bound)
        if not is_of_a_value(bound):
            return
        self._widened.add(bound.key)
        harmless, default = self.trigger[bound.key].harmless, bound.key.feature.values[0]
        if bound.key in self.study.required and default in harmless:  # Any value of it may do, then.
            harmless.remove(default)
            self.trigger.mark_needs()
        if spared := self.study.spared.pop(bound, None):
            self.study.passing.append(spared)
        if bound.key.feature.sort in _OF_NUMBERS and not self._has_surveyed:
            self._has_surveyed = True
            survey(self.study, seed=1)
        elif not self.study.test.predicts_failures:
            try_without_common_conditions(self.study)

    def _withdraw(self, bound: Bound) -> None:
        """Takes a bound out without claiming that the fault shows across it."""
        if not is_of_a_value(bound):
            self.trigger.drop(bound)
            if key := key_of(bound):
                self.study.withdrawn.add(key)
            return
        constraint = self.trigger[bound.key]
        constraint.move(bound.value, constraint.unclear)
        self.trigger.mark_needs()
        self._widened.add(bound.key)

    def _is_a_need(self, bound: Bound) -> bool:
        """Whether a bound says that the fault needs a feature, and not that it needs its absence."""
        if not is_of_a_value(bound):
            return False
        simplicity = bound.key.feature.index_of
        return simplicity(bound.value) < simplicity(self.trigger[bound.key].fails[0])

    def _promises_safety(self, bound: Bound) -> bool:
        """Whether a bound says that a target is right with pads, strides or larger sizes.

        Such a claim misleads most if it is false. The rank is left out, since at another one other code runs.
        """
        if not is_of_a_value(bound) or self._is_a_need(bound):
            return False
        return bound.key.feature.sort in _OF_NUMBERS and bound.key.feature is not RANK

    def _needs_a_test(self, bound: Bound) -> bool:
        """Whether the example's own numbers could have made a bound seem true."""
        if not is_of_a_value(bound):
            return True
        if bound.key.feature is OPSET:  # It changes no number.
            return False
        if bound.value not in bound.key.feature.rare or bound.key in self._widened:
            return True
        if bound.key.feature.values[0] in self.trigger[bound.key].unclear:  # It has to stand for the default.
            return True
        # Most rare values only spell a harmless one in another way. A misreading tells which without a call.
        return self.study.test.predicts_failures

    def _serves_a_coincidence(self, bound: Bound) -> bool:
        """Whether a bound may only serve to bring a coincidence about. Any change of a number undoes one."""
        if not self.trigger.coincidences():
            return False
        if is_of_a_value(bound):
            return bound.key.feature not in (DTYPE, USE)
        return isinstance(bound, SizeBound)

    def _any_length_would_cure(self, bound: Bound) -> bool:
        """Whether a bound on the length fails its control: the example passes at other lengths inside it too.

        The fault then needs the length to fit some other number, and being long or short is beside the point.
        """
        study = self.study
        if not is_of_a_value(bound) or bound.key.feature is not LONGEST_AXIS:
            return False
        inside = (case for case in at_nearby_lengths(study.example) if not case.crosses(bound))
        return study.are_right(islice(inside, _LENGTHS_IN_A_CONTROL))

    def _is_only_foreseen(self, bound: Bound, outcomes: list[Outcome]) -> bool:
        """Whether a condition or a length rests only on cases to which the misreading makes no difference.

        It does make one across the bound, in the cases that had these outcomes, and none of them was right.
        """
        is_of_numbers = not is_of_a_value(bound) or bound.key.feature is LONGEST_AXIS
        if not (is_of_numbers and self.study.test.predicts_failures):
            return False
        return bool(outcomes) and Outcome.PASSES not in outcomes

    def _passing_share(self) -> float:
        """An estimate of how many cases pass although they meet the trigger."""
        study = self.study
        passing = study.passing_inside()
        return (len(passing) + 1) / (len(passing) + len(study.failing) + 2)

    def _tries(self, bound: Bound) -> int:
        """So many cases that one would fail if the bound were false, as far as the budget goes."""
        least = _LEAST_TRIES_OF_NUMBERS
        if key := key_of(bound):
            least = _LEAST_TRIES.get(key.feature.sort, least)
        enough = math.ceil(math.log(_MISS) / math.log(self._passing_share()))
        return min(max(least, enough), self.study.budget.refutations)

    def _could_stand_by_luck(self, bound: Bound) -> bool:
        """Whether too few cases have passed across a promise of safety, given how many pass within it."""
        study = self.study
        if not self._promises_safety(bound):
            return False
        across = [
            case for case in (*study.passing, *study.spared.values()) if case.crossed(self.trigger) == [bound]
        ]
        if study.test.predicts_failures and not any(map(study.test.may_show, across)):
            return False  # The misreading makes no difference there.
        return self._passing_share() ** len(across) > _MOST_LUCK

    def _is_the_same_fault(self, case: Location, bound: Bound) -> bool:
        """Whether a case that fails across a bound does so by the example's fault.

        It does if it bears the fault's own mark, and has not come by another way. Without the mark, it must
        pass without each other thing that the fault needs. If that cannot tell, or the bound is itself a
        need, it must have the example's settings. Across a need, it must not owe its failure to another rank
        or batch either, nor have a wrong shape where the example has only wrong values.
        """
        test = self.study.test
        if test.is_proven(case):
            return not self._has_a_substitute(case, bound)
        if test.predicts_failures or not test.has_the_same_blame(case):
            return False
        cures = self.study.cures_by_other_needs(case, key_of(bound))
        if Outcome.FAILS in cures:
            return False
        extras = self.study.extras(case, but=key_of(bound))
        if self._is_a_need(bound):
            return not (extras or test.spoils_a_sound_shape(case) or self._fails_by_its_layout(case, bound))
        # A value that the example had no room for is no sign of another fault.
        return bool(cures) or all(case[key] in self.trigger[key].untried(key.feature) for key in extras)

    def _has_a_substitute(self, case: Location, bound: Bound) -> bool:
        """Whether a case lacks a needed setting or a condition, and is right without a setting of its own.

        The fault then needs one thing or the other. A trigger cannot say that, and without the bound it would
        name neither. So the case is left to be explained as another way to the same cause.
        """
        study, key = self.study, key_of(bound)
        if key is None or (is_of_a_value(bound) and not self._is_a_needed_setting(bound)):
            return False
        substitutes = [extra for extra in study.extras(case, but=key) if extra.feature.sort is Sort.SETTING]
        for extra in substitutes:
            without = (_across(way, bound) for way in islice(case.with_value(extra, study.example[extra]), 1))
            controls = (way for way in without if way.crossed(self.trigger) == [bound])
            if study.are_right(filter(study.test.may_show, controls)):
                return True
        return False

    def _is_a_needed_setting(self, bound: ValueBound) -> bool:
        return bound.key.feature.sort is Sort.SETTING and self._is_a_need(bound)

    def _fails_by_its_layout(self, case: Location, bound: Bound) -> bool:
        """Whether a case that fails across a bound is right in a layout in which the example fails."""
        for key, value in self._layouts_to_try(bound):
            if key != key_of(bound) and case[key] != value:
                moved = (_across(way, bound) for way in case.with_value(key, value))
                across = (way for way in moved if way[key] == value and way.crossed(self.trigger) == [bound])
                if self.study.are_right(islice(across, self.study.budget.ways_per_value)):
                    return True
        return False

    def _layouts_to_try(self, bound: Bound) -> Iterator[tuple[Key, str]]:
        """The example's rank and batch size, since any other can bring other code in. So can a mere vector.

        Where the bound is on the channels, the batch is left open, since it may stand in for them.
        """
        example, own = self.study.example, key_of(bound)
        rank, batch = example.at_main(RANK), example.at_main(BATCH)
        yield rank, example[rank]
        if example[rank] == "1" and "2" in self.trigger[rank].fails:
            yield rank, "2"
        if own is None or not (own.feature.sort is Sort.SIZE or own.feature.id == GROUP_ID):
            yield batch, example[batch]

    def _may_be_the_fault_altered(self, case: Location, bound: Bound) -> bool:
        """Whether a case breaks a promise of safety with another symptom, and needs what the fault needs.

        A further attribute may alter what a mistake gives. That does not show it to be the same fault, but
        the trigger must not say that the target is right there.
        """
        if not self._promises_safety(bound) or not self.study.test.fails_otherwise(case):
            return False
        return self.study.cures_by_other_needs(case, key_of(bound)) == {Outcome.PASSES}
