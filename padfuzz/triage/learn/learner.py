"""Stage 4: learning a fault's trigger, by varying its example."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from operator import ge
from typing import NamedTuple

from padfuzz.ops import OPS
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.edits import SIZE, parameters, with_parameter
from padfuzz.plans.features import DATA, LOWEST_INPUT, MEASURES, OPSET, RANK, RELATIONS
from padfuzz.triage.budget import Budget
from padfuzz.triage.learn.groups import Change, Groups
from padfuzz.triage.location import Location
from padfuzz.triage.neighbours import neighbours, other_sizes
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key, Trigger

Test = Callable[[Location], Outcome]
_MOST_CONDITIONS = 2  # More would fit the sample, not the fault.
_LEAST_THRESHOLD = 6  # A smaller size is most often just the room that a kernel and a stride need.
_WITHOUT_SURPRISE = 12  # cases. A condition that one neighbour in five lacks shows in 93 of 100 such samples.
_LEAST_EVIDENCE = 2  # cases; one may be a coincidence


class Learnt(NamedTuple):
    trigger: Trigger
    failing: list[Location]
    """The example, and the cases near it that fail too."""
    passing: dict[tuple[Key, str], Location]
    """For each harmless value, a case with it that the target gets right."""


class Foresight(NamedTuple):
    """What is known of a case without asking the target."""

    promising: Callable[[Location], bool] = lambda _: True
    """It is not of a kind that the target declines, and a named misreading matters to it."""
    predicted: Callable[[Location], bool] | None = None
    """It would fail by the misreading that was named, if one was."""


def learn_trigger(
    example: Location,
    test: Test,
    budget: Budget,
    fails_later: Callable[[Location], bool] = lambda _: False,
    foresight: Foresight = Foresight(),  # noqa: B008  (it is immutable)
) -> Learnt:
    """`fails_later` says if a case is free of the symptom, and fails only a later check."""
    learner = _Learner(example, test, budget, foresight)
    learner.vary_features(fails_later)
    learner.retest_kernel()
    learner.find_conditions()
    learner.find_relations()
    learner.retest_harmless_values()
    learner.test_ordinary_data()
    learner.find_thresholds()
    learner.fill_opsets()
    mark_needs(learner.trigger)
    return Learnt(learner.trigger, learner.failing, learner.witnesses)


def mark_needs(trigger: Trigger) -> None:
    for key, constraint in trigger.constraints():
        place = key.feature.place
        constraint.fails.sort(key=place)
        constraint.needed = any(place(value) < place(constraint.fails[0]) for value in constraint.harmless)


def now_fails(trigger: Trigger, key: Key, value: str) -> None:
    trigger[key].harmless.remove(value)
    trigger[key].fails.append(value)


class _Learner:
    def __init__(self, example: Location, test: Test, budget: Budget, foresight: Foresight) -> None:
        self.foresight = foresight
        self.example, self.test, self.budget, self.trigger = example, test, budget, example.as_trigger()
        self.keys, self.kernel = [key for key, _ in self.trigger.constraints()], example.at_main(KERNEL)
        self.failing, self.passing = [example], list[Location]()
        self.witnesses: dict[tuple[Key, str], Location] = {}
        self.untried_opsets: set[str] = set(OPSET.values) - {example[example.at_main(OPSET)]}

    def _is_simpler(self, key: Key, value: str) -> bool:
        return key.feature.place(value) < key.feature.place(self.example[key])

    def _values(self, key: Key) -> list[str]:
        feature = key.feature
        every = feature is not OPSET and (self.budget.rare_values or self.example[key] != feature.values[0])
        return [v for v in feature.values if v != self.example[key] and (every or v not in feature.rare)]

    def _opsets_between(self, key: Key, passed: Collection[tuple[Key, str]]) -> Iterator[str]:
        """The rare opsets: the two ends, then those between two that did not fare alike."""
        ordered = sorted(OPSET.values, key=int)

        def fared(opset: str) -> tuple[bool, bool]:
            return opset in self.trigger[key].fails, (key, opset) in passed

        yield from (opset for opset in (ordered[0], ordered[-1]) if opset in self.untried_opsets)
        for i, opset in enumerate(ordered):
            if opset in self.untried_opsets:
                below, above = (
                    next(other for other in side if other not in self.untried_opsets)
                    for side in (ordered[i::-1], ordered[i:])
                )
                if fared(below) != fared(above):
                    yield opset

    @cached_property
    def _roomier(self) -> Location | None:
        """The smallest case often meets a second bug, or a refusal, that a wider kernel avoids."""
        wider = islice(self.example.with_value(self.kernel, "gt1"), self.budget.ways_per_value - 1)
        return next(
            (p for p in wider if self.example[self.kernel] == "1" and self.test(p) is Outcome.FAILS), None
        )

    def _tries(self, key: Key, value: str) -> Iterator[tuple[Location, Outcome]]:
        # A new axis can go before or after the others, and a fault is often on one of them only.
        ways = self.budget.ways_per_value + (key.feature is RANK)
        for place in islice(self.example.with_value(key, value), ways):
            if self.test(place) is Outcome.UNCLEAR and key != self.kernel and self._roomier:
                place = next(self._roomier.with_value(key, value), place)
            yield place, self.test(place)

    def vary_features(self, fails_later: Callable[[Location], bool]) -> None:
        """Gives each feature each of its values. One is harmless if no way of setting it fails."""
        trigger, passed = self.trigger, dict[tuple[Key, str], Location]()
        groups = Groups(
            self.example, self.keys, lambda place: self.test(place) is Outcome.FAILS, self.foresight.promising
        )
        # The reducer has tried the simpler values. The opset comes first, as it decides what can be written.
        keys = sorted(self.keys, key=lambda key: key.feature is not OPSET)
        groups.vary([Change(k, v) for k in keys for v in self._values(k) if not self._is_simpler(k, v)])
        for key in self.keys:
            context, default = self.example.steps[key.step], key.feature.values[0]
            optional = (
                key.feature.sort is not Sort.GEOMETRY
                and context
                and key.feature in OPS[context.step.op].features
            )
            required = False
            rare = (
                self._opsets_between(key, passed) if key.feature is OPSET and self.budget.rare_values else ()
            )
            for value in chain(self._values(key), rare):
                if key.feature is OPSET:
                    self.untried_opsets.discard(value)
                if (key, value) in groups.failing:
                    trigger[key].fails.append(value)
                    continue
                tried = False
                for place, outcome in self._tries(key, value):
                    tried = True
                    if outcome is Outcome.FAILS:
                        trigger[key].fails.append(value)
                        break
                    if outcome is Outcome.PASSES or (value == default and fails_later(place)):
                        passed.setdefault((key, value), place)
                required |= bool(optional) and value == default and not tried
            if required and len(trigger[key].fails) == 1:
                trigger[key].harmless.append(default)  # With any other value the example is not valid.
        for (key, value), place in passed.items():
            # Setting one feature can move another, which may be the one that made the difference.
            alone = all(other == key or place[other] in trigger[other].fails for other in self.keys)
            if value not in trigger[key].fails and (alone or self._is_simpler(key, value)):
                trigger[key].harmless.append(value)
                self.witnesses[key, value] = place

    def _sample(self, places: Iterable[Location], count: int) -> None:
        for place in islice(places, count):
            if (outcome := self.test(place)) is not Outcome.UNCLEAR:
                (self.failing if outcome is Outcome.FAILS else self.passing).append(place)

    def _survey(self, places: Iterator[Location], count: int) -> None:
        """Asks about a first few. If none is a surprise, the rest are taken to go as foreseen."""
        predicted, passed = self.foresight.predicted, len(self.passing)
        if predicted and any(map(predicted, self.witnesses.values())):
            predicted = None  # The target is right in a case to which the misreading matters.
        self._sample(places, first := min(count, _WITHOUT_SURPRISE // (2 if predicted else 1)))
        if any(not predicted or predicted(place) for place in self.passing[passed:]):
            self._sample(places, count - first)
        elif predicted:
            for place in islice(places, count - first):
                if not predicted(place):
                    self._sample([place], 1)
                elif not place.trial.truth.ambiguities:
                    self.failing.append(place)

    def _others_with(self, key: Key, value: str) -> Iterator[Location]:
        """Cases with this value that are otherwise as the trigger wants them."""

        def wanted(place: Location) -> bool:
            return place[key] == value and place.within(self.trigger, key.__ne__)

        newest = self.failing[:0:-1][: 2 * self.budget.ways_per_value]
        bases = [place for base in newest for place in islice(base.with_value(key, value), 1)]
        yield from filter(wanted, bases)
        if key.feature.sort is Sort.GEOMETRY:
            yield from neighbours([self.witnesses[key, value], *bases], wanted, tries=40)

    def retest_kernel(self) -> None:
        """A fault seldom needs a kernel of 1 as such. It needs a relation that wider ones have too."""
        if not (witness := self.witnesses.get((self.kernel, "gt1"))):
            return
        plan = witness.trial.plan
        for owned in parameters(plan):
            p = owned.parameter
            if p.axis > 1 and p.name != KERNEL.id and (p.name == SIZE or p.value > p.least):
                plan = with_parameter(plan, owned, p.most if p.name == SIZE else p.value + 1)
        scaled = filter(None, [self.example.edited(plan)])
        self._sample(chain(scaled, self._others_with(self.kernel, "gt1")), 3 * self.budget.retests)
        if len(self.failing) > 1:
            now_fails(self.trigger, self.kernel, "gt1")
            del self.witnesses[self.kernel, "gt1"]
        else:
            self.passing.clear()

    def _best_conditions(self) -> list[Key]:
        """Few conditions that all failing cases meet, and that most passing ones do not."""
        conditions = [key for key in self.example.features() if not key.feature.write]
        common = [key for key in conditions if all(place.meets(key) for place in self.failing)]
        common.sort(
            key=lambda key: (key.step != self.example.main_place, key.feature.sort is Sort.INCIDENTAL)
        )
        chosen, passing = list[Key](), self.passing
        while common and len(chosen) < _MOST_CONDITIONS:
            met = {key: sum(place.meets(key) for place in passing) for key in common}
            # That all failing cases meet a coincidence says more than how many passing ones lack it.
            rare = [
                k
                for k in common
                if k.feature.sort is Sort.COINCIDENCE and len(passing) - met[k] >= _LEAST_EVIDENCE
            ]
            best = min(rare or common, key=met.__getitem__)
            left = [place for place in passing if place.meets(best)]
            if len(passing) - len(left) < _LEAST_EVIDENCE:
                break
            chosen.append(best)
            passing = left
        return chosen

    def _set_conditions(self, keys: list[Key]) -> None:
        for i, step in enumerate(self.trigger.steps):
            step.conditions = [key.feature.id for key in keys if key.step == i]

    def _try_without_common_conditions(self) -> None:
        """Nearly all random pads are uneven, say. That no such case passes says nothing of even ones."""
        for key in self.example.features():
            if key.feature.sort is not Sort.CONDITION or not all(place.meets(key) for place in self.failing):
                continue

            def lacks_it(place: Location, key: Key = key) -> bool:
                return not place.meets(key) and place.within(self.trigger)

            seen = sum(not place.meets(key) for place in self.passing)
            self._sample(neighbours(self.failing, lacks_it), max(0, _LEAST_EVIDENCE - seen))

    def find_conditions(self) -> None:
        """Samples nearby sizes, then tests each condition that fits them on cases that lack only it."""
        trigger, tested = self.trigger, list[Key]()
        self._survey(neighbours(self.failing, lambda place: place.within(trigger)), self.budget.neighbours)
        if not self.foresight.predicted:
            self._try_without_common_conditions()
        for _ in range(self.budget.retests + _MOST_CONDITIONS):
            self._set_conditions(best := self._best_conditions())
            if not (key := next((key for key in best if key not in tested), None)):
                return
            tested.append(key)

            def lacks_only_it(place: Location, key: Key = key) -> bool:
                return not place.meets(key) and place.within(trigger, key.__ne__)

            self._sample(neighbours(self.failing, lacks_only_it, seed=len(tested)), 2 * self.budget.retests)
        self._set_conditions([key for key in self._best_conditions() if key in tested])

    def _is_no_smaller(self, place: Location) -> bool:
        return all(map(ge, place.main.y.shape, self.example.main.y.shape))

    def find_relations(self) -> None:
        """A relation of sizes is needed if no case without it fails, and one with other sizes does.

        A smaller case is no evidence, since it may pass for being below a threshold.
        """
        shape = self.example.main.y.shape
        for key in (Key(i, relation) for i in range(len(self.example.steps)) for relation in RELATIONS):
            if not all(place.meets(key) for place in self.failing):
                continue
            others = [place for place in other_sizes(self.example) if place.within(self.trigger)]
            without = [place for place in others if self._is_no_smaller(place) and not place.meets(key)]
            spaced = without[:: max(1, len(without) // self.budget.retests)]
            outcomes = list(map(self.test, spaced))
            if Outcome.FAILS in outcomes or outcomes.count(Outcome.PASSES) < _LEAST_EVIDENCE:
                continue
            kept = [place for place in others if place.meets(key) and place.main.y.shape != shape]
            if Outcome.FAILS in map(self.test, kept[: self.budget.retests]):
                self.trigger.steps[key.step].conditions.append(key.feature.id)
                return

    def retest_harmless_values(self) -> None:
        """The example is a special case, in which a value may be harmless by coincidence."""
        for (key, value), witness in self.witnesses.items():
            # A needed feature stays needed, or another bug among the neighbours could pass for this one.
            # The exception is one that served only to bring a condition about.
            needed = self._is_simpler(key, value) and key.feature is not DATA
            if key.feature is OPSET or (needed and all(map(witness.meets, self.trigger.conditions()))):
                continue
            others = filter(None if needed else self.foresight.predicted, self._others_with(key, value))
            outcomes = list(map(self.test, islice(others, self.budget.retests)))
            failures, passes = outcomes.count(Outcome.FAILS), outcomes.count(Outcome.PASSES)
            if (failures >= _LEAST_EVIDENCE and not passes) if needed else (failures and failures >= passes):
                now_fails(self.trigger, key, value)
        data = next(key for key in self.keys if key.feature is DATA)
        if "mixed" in self.trigger[data].harmless and {"positive", "negative"} & set(
            self.trigger[data].fails
        ):
            now_fails(self.trigger, data, "mixed")  # It holds both signs, so somewhere it meets either.

    def test_ordinary_data(self) -> None:
        """An extreme value that reduction left in the input may be what the fault needs, and not its sign."""
        data = next(key for key in self.keys if key.feature is DATA)
        lowest, context = Key(data.step, LOWEST_INPUT), self.example.steps[data.step]
        if not (context and DATA.write and self.example.meets(lowest)):
            return
        ordinary = filter(None, map(self.example.edited, DATA.write(context, self.example[data])))
        step = self.trigger.steps[data.step]
        if set(map(self.test, ordinary)) == {Outcome.PASSES} and LOWEST_INPUT.id not in step.conditions:
            step.conditions.insert(0, LOWEST_INPUT.id)

    def _other_settings(self) -> Iterator[Location]:
        """The example with another failing value of one of its op's features, which may move a size."""
        for feature in OPS[self.example.main.step.op].features:
            key = self.example.at_main(feature)
            for value in self.trigger[key].fails[1:] if key in self.keys else ():
                yield from self.example.with_value(key, value)

    def find_thresholds(self) -> None:
        """A size that reduction could not lower is a threshold, if no case with a smaller one fails."""
        main, step = self.example.main, self.trigger.steps[self.trigger.main]
        large = {
            id: size for id, (_, measure) in MEASURES.items() if (size := measure(main)) >= _LEAST_THRESHOLD
        }
        others = [*self.failing, *other_sizes(self.example), *self._other_settings()] if large else []

        def counts(key: Key) -> bool:
            return key.feature.sort is not Sort.RELATION  # It may hold only above the threshold.

        for id, size in large.items():
            smaller = [
                place
                for place in others
                if MEASURES[id][1](place.main) < size and place.within(self.trigger, counts)
            ]
            smaller.sort(key=lambda place: (not self._is_no_smaller(place), -place.main.y.size))
            nearest = smaller[: self.budget.retests]
            if smaller and Outcome.FAILS not in map(
                self.test, [*(p for p in smaller if p in self.failing), *nearest]
            ):
                step.at_least[id] = size
        for (key, value), witness in self.witnesses.items():
            # It may have passed only for being too small.
            if value in self.trigger[key].harmless and not witness.is_large_enough(self.trigger):
                large_enough = (p for p in others if p[key] == value and p.within(self.trigger, key.__ne__))
                if Outcome.FAILS in map(self.test, islice(large_enough, self.budget.retests)):
                    now_fails(self.trigger, key, value)

    def fill_opsets(self) -> None:
        """An opset that was not tried goes with the one below it, since no op changed in between."""
        key = self.example.at_main(OPSET)
        fails, harmless = self.trigger[key].fails, self.trigger[key].harmless
        for opset in sorted(map(int, self.untried_opsets)):
            for values in (fails, harmless):
                if str(opset - 1) in values and str(opset) not in fails + harmless:
                    values.append(str(opset))
        harmless.sort(key=OPSET.place)
