"""A location: the steps of a case that stand for the steps of a trigger."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import product

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.model.plan import Plan
from padfuzz.ops.core.features import Feature, StepContext
from padfuzz.plans.edits import main_step
from padfuzz.plans.features import MEASURES, applies, features_at
from padfuzz.reduce.refit import refit
from padfuzz.triage.trigger import Constraint, Key, StepTrigger, Trigger


def as_plan(trial: Trial) -> Trial | None:
    """The same case as one that can be edited, if it has a plan."""
    if isinstance(trial, MeasuredTrial):
        return None
    return try_from_plan(trial.lifted(), strict=trial.strict)


class Location:
    """Steps go by the name of their output, so that they are found again after an edit."""

    def __init__(self, trial: Trial, names: tuple[str, ...], main: int) -> None:
        by_name = {context.step.outputs[0]: context for context in trial.steps}
        self.trial, self.names, self.main_place = trial, names, main
        self.steps = [by_name.get(name) for name in names]

    @classmethod
    def of(cls, trial: Trial) -> Location:
        """In a minimized case, every step matters."""
        return cls(trial, tuple(step.outputs[0] for step in trial.plan.steps), main_step(trial.plan))

    @property
    def main(self) -> StepContext:
        context = self.steps[self.main_place]
        assert context
        return context

    def at_main(self, feature: Feature) -> Key:
        return Key(self.main_place, feature)

    def features(self) -> list[Key]:
        return [Key(i, f) for i, c in enumerate(self.steps) if c for f in features_at(c, self.main.index)]

    def __getitem__(self, key: Key) -> str:
        """A feature that the step lacks has its simplest value."""
        context, feature = self.steps[key.step], key.feature
        return feature.read(context) if context and applies(feature, context) else feature.values[0]

    def meets(self, condition: Key) -> bool:
        return self[condition] == "yes"

    def edited(self, plan: Plan) -> Location | None:
        """The same steps in an edited plan, if that can be made valid and still has the main one."""
        trial = refit(plan, strict=self.trial.strict)
        found = trial and Location(trial, self.names, self.main_place)
        return found if found and found.steps[self.main_place] else None

    def with_value(self, key: Key, value: str) -> Iterator[Location]:
        context = self.steps[key.step]
        for plan in key.feature.ways_to(context, value) if context and applies(key.feature, context) else ():
            if (found := self.edited(plan)) and found[key] == value:
                yield found

    def within(self, trigger: Trigger, counts: Callable[[Key], bool] = lambda _: True) -> bool:
        """Whether the features and the conditions that count are as the trigger wants them."""
        return (
            not any(
                constraint.harmless and counts(key) and self[key] in constraint.harmless
                for key, constraint in trigger.constraints()
            )
            and all(map(self.meets, filter(counts, trigger.conditions())))
            and self.is_large_enough(trigger)
        )

    def is_large_enough(self, trigger: Trigger) -> bool:
        rows = zip(self.steps, trigger.steps, strict=True)
        return all(
            c and MEASURES[id][1](c) >= least for c, step in rows for id, least in step.at_least.items()
        )

    def as_trigger(self) -> Trigger:
        """What one case tells: these ops, and that the fault was seen with these values."""
        plan = self.trial.plan
        steps = [StepTrigger(ops=[step.op], after=plan.upstream(i)) for i, step in enumerate(plan.steps)]
        for key in filter(lambda key: key.feature.write, self.features()):
            steps[key.step].features[key.feature.id] = Constraint([self[key]])
        return Trigger(steps=steps, main=self.main_place)


def placements(trial: Trial, trigger: Trigger) -> Iterator[Location]:
    """Every place in the trial that has the trigger's steps, whatever their features and sizes."""
    plan = trial.plan
    if len(trigger.steps) > len(plan.steps):
        return
    for chosen in product(
        *([i for i, step in enumerate(plan.steps) if step.op in s.ops] for s in trigger.steps)
    ):
        rows = zip(chosen, trigger.steps, strict=True)
        if len(set(chosen)) == len(chosen) and all(
            chosen[j] in plan.upstream(i) for i, s in rows for j in s.after
        ):
            yield Location(trial, tuple(plan.steps[i].outputs[0] for i in chosen), trigger.main)


def locations(
    trial: Trial, trigger: Trigger, counts: Callable[[Key], bool] = lambda _: True
) -> Iterator[Location]:
    """Every place in the trial at which the trigger is met."""
    return (place for place in placements(trial, trigger) if place.within(trigger, counts))
