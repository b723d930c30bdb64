"""Step 1 of learning: giving each feature of the example each of its values."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from padfuzz.ops import OPS
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.edits import SIZE, parameters, with_parameter
from padfuzz.plans.features import IMAGE_RANK, OPSET, RANK
from padfuzz.triage.learn.groups import Change, GroupTester
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key, ValueBound

_ROOMY_RANK = 3  # With fewer axes, a setting cannot tell the first, the channels and a later one apart.
_CASES_FOR_A_DEFAULT = 3  # If so many tell nothing, the target declines the default itself.


def try_each_value(study: TriggerStudy) -> None:
    """Sorts each feature's values into those that fail, and those that are harmless to the example."""
    _ValueTester(study).run()
    study.trigger.mark_needs()


def try_values_that_need_room(study: TriggerStudy) -> None:
    """Tries the settings that the example is too small for, such as a constant along an axis."""
    roomy = _with_room(study.example)
    if roomy is None or not roomy.within(study.trigger):
        return
    for key in study.keys:
        constraint = study.trigger[key]
        if key.feature.sort is not Sort.SETTING:
            continue
        for value in constraint.untried(key.feature):
            case = next((case for case in roomy.with_value(key, value) if case.within(study.trigger)), None)
            if case is None:
                continue
            outcome = study.test.outcome(case)
            if outcome is Outcome.FAILS:
                constraint.fails.append(value)
            elif outcome is Outcome.PASSES and study.test.outcome(roomy) is Outcome.FAILS:
                constraint.harmless.append(value)
                study.spared[ValueBound(key, value)] = case
    study.trigger.mark_needs()


def try_defaults_on_other_cases(study: TriggerStudy) -> None:
    """Takes a setting out of the varied failing cases, if the example told nothing without it.

    The smallest case is often one that the target then declines, such as a window of padding alone.
    """
    for key, constraint in study.trigger.constraints():
        default = key.feature.values[0]
        if key.feature.sort is not Sort.SETTING or constraint.harmless or default not in constraint.unclear:
            continue
        for case in islice(_failing_cases_without(study, key), _CASES_FOR_A_DEFAULT):
            if study.test.outcome(case) is Outcome.PASSES:
                constraint.move(default, constraint.harmless)
                study.spared[ValueBound(key, default)] = case
                break
    study.trigger.mark_needs()


def _failing_cases_without(study: TriggerStudy, key: Key) -> Iterator[Location]:
    """The latest failing cases with a feature's default, where that leaves them inside the trigger."""
    for base in reversed(study.failing[1:]):
        case = next(base.with_value(key, key.feature.values[0]), None)
        if case and case.within(study.trigger) and study.is_clear(case) and study.test.is_worth_asking(case):
            yield case


def _with_room(example: Location) -> Location | None:
    """The example with at least three axes if it can have them, and two elements along each."""
    if example.main.x.ndim < _ROOMY_RANK:
        example = next(example.with_value(example.at_main(RANK), str(_ROOMY_RANK)), example)
    plan = example.trial.plan
    for owned in parameters(plan):
        if owned.parameter.name == SIZE or owned.parameter.axis == 1:
            plan = with_parameter(plan, owned, max(owned.parameter.value, 2))
    return example.edited(plan)


def set_other_faults_apart(study: TriggerStudy) -> None:
    """Where a setting matters, keeps only those of its failing values that go wrong as the example's does.

    One mode may be wrong by one mistake and the next by another. A trigger with both would hide the second.
    """
    for key, constraint in study.trigger.constraints():
        if key.feature.sort is not Sort.SETTING or not _matters(study, key):
            continue
        # A rewrite that goes wrong by another setting only lets the values of this one through.
        if study.test.is_of_a_rewrite and any(other != key for other in _needed_settings(study)):
            continue
        for value in [value for value in constraint.fails if value != study.example[key]]:
            pair = next(_failing_pairs(study, key, value), None)
            if pair and not study.test.goes_wrong_alike(*pair, key):
                constraint.move(value, constraint.other_faults)
    study.trigger.mark_needs()
    study.failing = [case for case in study.failing if case.within(study.trigger)]


def _needed_settings(study: TriggerStudy) -> list[Key]:
    return [key for key in study.trigger.needs() if key.feature.sort is Sort.SETTING]


def _failing_pairs(study: TriggerStudy, key: Key, value: str) -> Iterator[tuple[Location, Location]]:
    """Two failing cases that differ only in one setting: one has the example's value, and one has this.

    In the reduced example two values may come to the same, as one scale and one for each channel do. So a
    larger case comes first.
    """
    own = study.example[key]
    for base in filter(None, (_with_room(study.example), *study.failing)):
        if base[key] not in (own, value):  # Making room has changed it.
            base = next(base.with_value(key, own), base)
        if base[key] not in (own, value):
            continue
        others = base.with_value(key, value if base[key] == own else own)
        for other in islice(others, study.budget.ways_per_value):
            if study.test.outcome(base) is study.test.outcome(other) is Outcome.FAILS:
                yield base, other


def _matters(study: TriggerStudy, key: Key) -> bool:
    """Whether some value of a setting, and nothing else, has made the example pass."""
    return any(
        bound.key == key and case.crossed(study.trigger) == [bound] for bound, case in study.spared.items()
    )


class _ValueTester:
    """Asks about the values: in groups first, and then one by one where no group has failed with them."""

    def __init__(self, study: TriggerStudy) -> None:
        self.study = study
        self.example = study.example
        self.trigger = study.trigger
        self.groups = GroupTester(study.example, study.keys, study.test)
        self.passed: dict[ValueBound, list[Location]] = {}
        self.tried_opsets = {int(self.example[self.example.at_main(OPSET)])}

    def run(self) -> None:
        """Fills in the trigger's constraints."""
        # The opset comes first, as it decides what can be written. The reducer has tried the simpler values.
        keys = sorted(self.study.keys, key=lambda key: key.feature is not OPSET)
        changes = (Change(key, value) for key in keys for value in self._values(key))
        self.groups.vary([change for change in changes if not self._is_simpler(*change)])
        for key in self.study.keys:
            for value in self._values(key):
                self._try(key, value)
            if key.feature is OPSET:
                for value in self._rare_opsets(key):
                    self._try(key, value)
            if self._is_required(key):
                self.trigger[key].harmless.append(key.feature.values[0])
                self.study.required.add(key)
        for key, value in self._defaults_to_write_out():
            self._try(key, value)
        for bound, cases in self.passed.items():
            if case := next((case for case in cases if self._is_harmless(bound, case)), None):
                self.trigger[bound.key].move(bound.value, self.trigger[bound.key].harmless)
                self.study.spared[bound] = case
        self._fill_opsets()

    def _is_simpler(self, key: Key, value: str) -> bool:
        return key.feature.index_of(value) < key.feature.index_of(self.example[key])

    def _values(self, key: Key) -> list[str]:
        """The other values to try. Rare ones need a quick target, or an example that lacks the default."""
        feature, own = key.feature, self.example[key]
        with_rare = feature is not OPSET and (self.study.budget.rare_values or own != feature.values[0])
        return [
            value for value in feature.values if value != own and (with_rare or value not in feature.rare)
        ]

    def _defaults_to_write_out(self) -> list[Change]:
        """The defaults that a slow target is asked about after all, as the fault may need them to be omitted.

        It may if another value of the attribute has cured the example, or if nothing is known to be needed.
        """
        if self.study.budget.rare_values:
            return []
        curing = {bound.key for bound in self.passed}
        needs_nothing = not any(self._is_simpler(*bound) for bound in self.passed)
        return [
            Change(key, key.feature.rare[0])
            for key in self.study.keys
            if self.example[key] == key.feature.values[0] == "absent"
            if key.feature.rare[:1] == key.feature.values[1:2] and (needs_nothing or key in curing)
        ]

    def _try(self, key: Key, value: str) -> None:
        """A value fails if any way of setting it does."""
        if key.feature is OPSET:
            self.tried_opsets.add(int(value))
        constraint = self.trigger[key]
        if Change(key, value) in self.groups.failing:
            constraint.fails.append(value)
            return
        test, is_default = self.study.test, value == key.feature.values[0]
        for case in self._cases_with(key, value):
            outcome = test.outcome(case)
            if outcome is Outcome.FAILS:
                constraint.move(value, constraint.fails)
                return
            constraint.move(value, constraint.unclear)  # Until it is known to be harmless.
            if outcome is Outcome.PASSES or (is_default and test.fails_only_later(case)):
                self.passed.setdefault(ValueBound(key, value), []).append(case)

    def _cases_with(self, key: Key, value: str) -> Iterator[Location]:
        """The example with a value, in a few ways. Where one tells nothing, a roomier case is tried."""
        ways = self.study.budget.ways_per_value
        if key.feature is RANK:  # A new axis can go before or after the others, and a fault is often on one.
            ways += 1
        for case in islice(self.example.with_value(key, value), ways):
            if self.study.test.outcome(case) is Outcome.UNCLEAR and key.feature is not KERNEL and self._wider:
                case = next(self._wider.with_value(key, value), case)
            if self._is_a_need_in_doubt(case, key) and self._as_an_image:
                case = next(self._as_an_image.with_value(key, value), case)
            yield case
            if self.study.test.outcome(case) is Outcome.PASSES and (again := self._put_right(case, key)):
                yield again

    def _put_right(self, case: Location, key: Key) -> Location | None:
        """The case with the example's settings that setting one feature has taken away, if any can be had.

        A further axis, say, leaves a constant no longer of higher rank than the input.
        """
        restored = case
        for other in self.study.keys:
            own = self.example[other]
            if other == key or other.feature.sort is not Sort.SETTING:
                continue
            if other.feature.index_of(restored[other]) < other.feature.index_of(own):
                ways = islice(restored.with_value(other, own), self.study.budget.ways_per_value)
                restored = next((way for way in ways if way[key] == case[key]), restored)
        return None if restored is case else restored

    def _is_a_need_in_doubt(self, case: Location, key: Key) -> bool:
        """Whether another fault hides if the example would be right with a simpler value of a feature.

        A misreading says by itself what it needs, so no further need is looked for in another case.
        """
        test = self.study.test
        if test.predicts_failures or key.feature in (OPSET, RANK) or not self._is_simpler(key, case[key]):
            return False
        return test.outcome(case) is Outcome.UNCLEAR and test.is_hidden(case)

    @cached_property
    def _as_an_image(self) -> Location | None:
        """The example with two spatial axes, if it fails. Targets have the fewest other bugs there."""
        rank = self.example.at_main(RANK)
        if not OPS[self.example.main.step.op].lead_axes or self.example[rank] == IMAGE_RANK:
            return None
        images = islice(self.example.with_value(rank, IMAGE_RANK), self.study.budget.ways_per_value + 1)
        return next((case for case in images if self.study.test.outcome(case) is Outcome.FAILS), None)

    @cached_property
    def _wider(self) -> Location | None:
        """The example with a kernel above 1, if it fails. The smallest case often meets a second bug."""
        kernel = self.example.at_main(KERNEL)
        if self.example[kernel] != "1":
            return None
        wider = islice(self.example.with_value(kernel, "gt1"), self.study.budget.ways_per_value - 1)
        return next((case for case in wider if self.study.test.outcome(case) is Outcome.FAILS), None)

    def _is_required(self, key: Key) -> bool:
        """Whether the example is valid only with this optional attribute, which the fault then needs."""
        context, default = self.example.steps[key.step], key.feature.values[0]
        if context is None or key.feature not in OPS[context.step.op].features:
            return False
        if key.feature.sort is Sort.GEOMETRY or self.trigger[key].fails != [self.example[key]]:
            return False
        return self.example[key] != default and not any(self.example.with_value(key, default))

    def _is_harmless(self, bound: ValueBound, case: Location) -> bool:
        """Setting one feature can move another, which may be the one that made the case pass."""
        if bound.value in self.trigger[bound.key].fails:
            return False
        others = (key for key in self.study.keys if key != bound.key)
        return self._is_simpler(*bound) or all(case[key] in self.trigger[key].fails for key in others)

    def _rare_opsets(self, key: Key) -> Iterator[str]:
        """The opsets at which no window changes: the two ends, then any between two that differ.

        A slow target is asked only about the first, if its fault is one of the oldest opsets.
        """

        def outcome(opset: int) -> tuple[bool, bool]:
            return str(opset) in self.trigger[key].fails, ValueBound(key, str(opset)) in self.passed

        ordered = sorted(map(int, OPSET.values))
        if not self.study.budget.rare_values:
            oldest_fails, _ = outcome(min(self.tried_opsets))
            is_bounded = any(bound.key == key for bound in self.passed)
            if oldest_fails and is_bounded and ordered[0] not in self.tried_opsets:
                yield str(ordered[0])
            return
        yield from (str(opset) for opset in (ordered[0], ordered[-1]) if opset not in self.tried_opsets)
        for opset in ordered:
            if opset not in self.tried_opsets:
                below = max(other for other in self.tried_opsets if other < opset)
                above = min(other for other in self.tried_opsets if other > opset)
                if outcome(below) != outcome(above):
                    yield str(opset)

    def _fill_opsets(self) -> None:
        """An opset that was not tried goes with the one below it, since no op changed in between."""
        constraint = self.trigger[self.example.at_main(OPSET)]
        for opset in sorted(set(map(int, OPSET.values)) - self.tried_opsets):
            for values in (constraint.fails, constraint.harmless, constraint.unclear):
                if str(opset - 1) in values:
                    values.append(str(opset))
