"""A location: the steps of one case that stand for the steps of a trigger."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, repeat, tee

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.model.plan import Plan
from padfuzz.ops.core.features import Feature, StepContext
from padfuzz.plans.edits import main_step
from padfuzz.plans.features import MEASURES, applies, features_at
from padfuzz.plans.storage import CONSTANTS, storages
from padfuzz.reduce.refit import elements_of, refit
from padfuzz.triage.trigger import Bound, Constraint, Key, SizeBound, StepTrigger, Trigger

_MOST_NEW_ELEMENTS = 50_000
"""What one edit may add to a case. That is ample for a real layer's length or a kernel's threshold. Without a
limit, a few edits of a wide case multiply its channels until it takes a gigabyte."""


def as_plan(trial: Trial) -> Trial | None:
    """The same case as one that can be edited, if it has a plan."""
    if isinstance(trial, MeasuredTrial):
        return None
    plan = trial.lifted()
    return try_from_plan(plan, strict=trial.strict) if plan.steps else None


class Location:
    """A case, and which of its steps stand for a trigger's. Features are read and changed through it.

    The steps go by the `names` of their outputs, so that they are found again after an edit.
    """

    def __init__(self, trial: Trial, names: tuple[str, ...], main_index: int) -> None:
        by_name = {context.step.outputs[0]: context for context in trial.steps}
        self.trial = trial
        self.names = names
        self.main_index = main_index
        self.steps = [by_name.get(name) for name in names]
        """In the trigger's order. A step is None if an edit has removed it."""
        self._values: dict[Key, str] = {}
        self._with_values: dict[tuple[Key, str], Iterator[Location]] = {}

    @classmethod
    def of(cls, trial: Trial) -> Location:
        """The location of all the steps of a case. In a reduced case, each of them matters."""
        return cls(trial, tuple(step.outputs[0] for step in trial.plan.steps), main_step(trial.plan))

    @property
    def main(self) -> StepContext:
        """The step that the fault is named after."""
        context = self.steps[self.main_index]
        assert context
        return context

    def at_main(self, feature: Feature) -> Key:
        """The key of a feature of the main step."""
        return Key(self.main_index, feature)

    def features(self) -> list[Key]:
        """Every feature and condition that its steps have."""
        return [
            Key(index, feature)
            for index, context in enumerate(self.steps)
            if context
            for feature in features_at(context, self.main.index)
        ]

    def __getitem__(self, key: Key) -> str:
        """The value of a feature. One that the step lacks has its simplest value."""
        if key not in self._values:
            context, feature = self.steps[key.step], key.feature
            has_it = context is not None and applies(feature, context)
            self._values[key] = feature.read(context) if context and has_it else feature.values[0]
        return self._values[key]

    def exactly(self, key: Key) -> str:
        """The narrower words for the value of a feature, if it has any: see `Feature.exactly`."""
        context = self.steps[key.step]
        return key.feature.exactly(context) if key.feature.exactly and context else ""

    def meets(self, condition: Key) -> bool:
        """Whether a condition holds here."""
        return self[condition] == "yes"

    def size(self, step: int, measure: str) -> int:
        """A size of one of its steps, by its id in `MEASURES`."""
        context = self.steps[step]
        return MEASURES[measure].of(context) if context else 0

    def edited(self, plan: Plan) -> Location | None:
        """The same steps in an edited plan, if that can be made valid and still has the main one."""
        most_elements = elements_of(self.trial.plan) + _MOST_NEW_ELEMENTS
        trial = refit(plan, strict=self.trial.strict, most_elements=most_elements)
        if trial is None:
            return None
        found = Location(trial, self.names, self.main_index)
        return found if found.steps[self.main_index] else None

    def with_value(self, key: Key, value: str) -> Iterator[Location]:
        """The case with a feature set to a value, in each way that there is. The least change comes first.

        Learning asks for the same edit many times, so each is made and interpreted only once.
        """
        if (key, value) not in self._with_values:
            # A generator that held this very object would form a cycle, and keep every edit in memory.
            copy = Location(self.trial, self.names, self.main_index)
            self._with_values[key, value] = copy._edits_to(key, value)
        self._with_values[key, value], edits = tee(self._with_values[key, value])
        return edits

    def _edits_to(self, key: Key, value: str) -> Iterator[Location]:
        context = self.steps[key.step]
        if context is None or not applies(key.feature, context):
            return
        for plan in key.feature.ways_to(context, value):
            if (found := self.edited(plan)) and found[key] == value:
                yield found

    def crosses(self, bound: Bound) -> bool:
        """Whether the case lies on the far side of a bound."""
        if isinstance(bound, SizeBound):
            return self.size(bound.step, bound.measure) < bound.least
        if bound.key.feature is CONSTANTS:  # A bound was tested with all the constants stored in its way.
            return storages(filter(None, self.steps)) == {bound.value}
        return self[bound.key] == bound.value

    def crossed(self, trigger: Trigger) -> list[Bound]:
        """The bounds of a trigger that the case lies across."""
        return [bound for bound in trigger.bounds() if self.crosses(bound)]

    def within(self, trigger: Trigger, counts: Callable[[Key], bool] = lambda _: True) -> bool:
        """Whether the case crosses no bound of a trigger.

        Features for which `counts` is false are left out.
        """
        return not any(
            (isinstance(bound, SizeBound) or counts(bound.key)) and self.crosses(bound)
            for bound in trigger.bounds()
        )

    def as_trigger(self) -> Trigger:
        """What one failing case tells: its ops, and that the fault was seen with its values."""
        plan = self.trial.plan
        steps = [StepTrigger(ops=[step.op], after=plan.upstream(i)) for i, step in enumerate(plan.steps)]
        for key in self.features():
            if key.feature.write:
                value, words = self[key], self.exactly(key)
                exactly = {value: words} if words else {}
                steps[key.step].features[key.feature.id] = Constraint([value], exactly=exactly)
        return Trigger(steps=steps, main=self.main_index)


def placements(trial: Trial, trigger: Trigger) -> Iterator[Location]:
    """Every location in a case that has the trigger's ops in its order, whatever their features and sizes."""
    plan = trial.plan
    if len(trigger.steps) > len(plan.steps):
        return
    options = [[i for i, step in enumerate(plan.steps) if step.op in wanted.ops] for wanted in trigger.steps]

    def extended(chosen: tuple[int, ...], position: int) -> Iterator[tuple[int, ...]]:
        for i in options[position]:
            if i not in chosen and all(chosen[j] in plan.upstream(i) for j in trigger.steps[position].after):
                yield (*chosen, i)

    # Each step is placed after those that it follows. Trying every combination would take exponential time.
    found: Iterator[tuple[int, ...]] = iter([()])
    for position in range(len(options)):
        found = chain.from_iterable(map(extended, found, repeat(position)))
    for chosen in found:
        yield Location(trial, tuple(plan.steps[i].outputs[0] for i in chosen), trigger.main)


def locations(
    trial: Trial, trigger: Trigger, counts: Callable[[Key], bool] = lambda _: True
) -> Iterator[Location]:
    """Every location in a case at which the trigger is met. `counts` is as for `Location.within`."""
    return (location for location in placements(trial, trigger) if location.within(trigger, counts))
