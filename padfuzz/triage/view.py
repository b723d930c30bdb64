"""A view: a trial seen from the one or two steps that a fault is about."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from padfuzz.interpreter.trial import Trial
from padfuzz.model.case import WINDOWED
from padfuzz.model.plan import Plan
from padfuzz.reduce.features import OF_A_STEP, OF_THE_CASE, OF_THE_INPUT, OP, Feature, features_of
from padfuzz.reduce.refit import refit
from padfuzz.reduce.site import Site, main_step, plan_of
from padfuzz.triage.cause import Cause, Trigger
from padfuzz.triage.conditions import CONDITIONS

FIRST = "first "
"""Starts the name of a feature or a condition of the leading step."""
GEOMETRY = ("padding", "strides", "kernel", "dilations")
_FEATURES = {feature.name: feature for feature in (OP, *OF_THE_CASE, *OF_THE_INPUT, *OF_A_STEP)}
_OF_THE_INPUT = {feature.name for feature in OF_THE_INPUT}


def feature_named(name: str) -> Feature:
    return _FEATURES[name.removeprefix(FIRST)]


class View:
    def __init__(self, trial: Trial, main: int, lead: int | None) -> None:
        self.trial, self.main = trial, Site(trial, main)
        self.lead = None if lead is None else Site(trial, lead)

    @classmethod
    def of(cls, trial: Trial) -> View:
        """The view of a minimized case, every step of which matters."""
        plan = plan_of(trial)
        main = main_step(plan)
        return cls(
            trial, main, next((i for i in range(main) if plan.steps[i].op in ("Pad", "Reshape")), None)
        )

    def _site(self, name: str) -> Site:
        return self.lead if self.lead and (name.startswith(FIRST) or name in _OF_THE_INPUT) else self.main

    def names(self) -> list[str]:
        leading = [FIRST + feature.name for feature in features_of(self.lead.op)] if self.lead else []
        return [
            *leading,
            *(feature.name for feature in (*features_of(self.main.op), *OF_THE_INPUT, *OF_THE_CASE)),
        ]

    def __getitem__(self, name: str) -> str:
        return feature_named(name).of(self._site(name))

    def meets(self, condition: str) -> bool:
        return CONDITIONS[condition.removeprefix(FIRST)](self._site(condition))

    def conditions(self) -> list[str]:
        names = [prefix + name for prefix in ("", FIRST)[: 1 + bool(self.lead)] for name in CONDITIONS]
        return list(filter(self.meets, names))

    def edited(self, plan: Plan) -> View | None:
        """The same steps in an edited plan, if that can be made valid."""
        trial = refit(plan, strict=self.trial.strict)
        if trial is None:
            return None
        if len(plan.steps) != len(self.main.plan.steps):
            return View.of(trial)
        return View(trial, self.main.index, self.lead.index if self.lead else None)

    def with_value(self, name: str, value: str) -> Iterator[View]:
        feature, site = feature_named(name), self._site(name)
        for plan in feature.write(site, value) if not feature.ops or site.op in feature.ops else ():
            if (view := self.edited(plan)) and view[name] == value:
                yield view

    def within(self, trigger: Trigger, *, but: str = "") -> bool:
        """Whether the features and conditions are as the trigger wants them, leaving one aside."""
        return all(
            name == but or self[name] not in values for name, values in trigger.harmless.items()
        ) and all(name == but or self.meets(name) for name in trigger.conditions)


def _sorts(ops: list[str]) -> Counter[str]:
    """A second pool or convolution matters as a second reader, whichever it is."""
    return Counter("window" if op in WINDOWED else op for op in ops)


def views(trial: Trial, trigger: Trigger) -> Iterator[View]:
    """Every place in the trial at which the trigger is met."""
    ops = [step.op for step in plan_of(trial).steps]
    for main, op in enumerate(ops):
        if op not in trigger.ops or (trigger.beside and _sorts([op, *trigger.beside]) - _sorts(ops)):
            continue
        leads: list[int | None] = [i for i in range(main) if ops[i] == trigger.lead]
        for lead in leads if trigger.lead else [None]:
            if (view := View(trial, main, lead)).within(trigger):
                yield view


def is_understood(cause: Cause) -> bool:
    """Whether a stored cause speaks only of features and conditions that exist."""
    trigger = cause.trigger
    features = {name.removeprefix(FIRST) for name in (*trigger.harmless, *cause.limits)}
    conditions = {name.removeprefix(FIRST) for name in trigger.conditions}
    learnt = all(trigger.harmless.get(name) and trigger.fails.get(name) for name in trigger.needs)
    return bool(trigger.ops) and learnt and features <= set(_FEATURES) and conditions <= set(CONDITIONS)
