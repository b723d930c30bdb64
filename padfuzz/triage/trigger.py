"""A trigger: the ops, features and sizes with which a fault shows. It is stored in the corpus."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeGuard

import msgspec
from msgspec.structs import replace

from padfuzz.ops.core.features import Feature, Sort
from padfuzz.plans.features import FEATURES, MEASURES


class Key(NamedTuple):
    """One feature of one of a trigger's steps."""

    step: int
    feature: Feature


class Constraint(msgspec.Struct, omit_defaults=True):
    """What is known of a fault and one feature. A value in none of the lists was not tried."""

    fails: list[str]
    """The values with which the fault was seen, simplest first."""
    harmless: list[str] = []
    """The values with which the target was right each time."""
    needed: bool = False
    """A value that is simpler than all the failing ones is harmless."""
    decisive: bool = False
    """A harmless value makes a case right although it has everything else that the fault needs."""
    incidental: bool = False
    """Its harmless values may be so only for the example, so a report should not name it as a condition."""
    other_faults: list[str] = []
    """The values with which the target goes wrong too, but differently, and so by another fault."""
    unclear: list[str] = []
    """The values that were tried and told nothing: the target declined them, or failed for another reason."""
    seen_right: list[str] = []
    """The harmless values with which the example itself was run, and the target was right."""
    exactly: dict[str, str] = {}
    """Narrower words for the example's value, by that value: see `Feature.exactly`."""

    @property
    def excluded(self) -> list[str]:
        """The values that lie outside the trigger."""
        return self.harmless + self.other_faults

    def untried(self, feature: Feature) -> list[str]:
        """The values of its feature that are in none of the lists, apart from the rare ones."""
        tried = {*self.fails, *self.excluded, *self.unclear, *feature.rare}
        return [value for value in feature.values if value not in tried]

    def is_cured_by_writing_out(self, feature: Feature, *, run: bool = True) -> bool:
        """Whether the example is right with its feature's default written out: the first rare value.

        With `run`, that very case must have been run.
        """
        return bool(feature.rare) and feature.rare[0] in (self.seen_right if run else self.harmless)

    def move(self, value: str, to: list[str]) -> None:
        """Puts a value into one of the lists, and takes it out of the others."""
        for values in (self.fails, self.harmless, self.other_faults, self.unclear):
            if value in values:
                values.remove(value)
        to.append(value)


class ValueBound(NamedTuple):
    """A bound of a trigger: a value of a feature that lies outside it. For a condition, the value is "no"."""

    key: Key
    value: str


class SizeBound(NamedTuple):
    """A bound of a trigger: a size of a step, by its id in `MEASURES`, below which the fault was not seen."""

    step: int
    measure: str
    least: int


Bound = ValueBound | SizeBound


def is_of_a_value(bound: Bound) -> TypeGuard[ValueBound]:
    """Whether a bound is a value that can be set, and not a condition or a threshold."""
    return isinstance(bound, ValueBound) and bound.key.feature.write is not None


def key_of(bound: Bound) -> Key | None:
    """The feature or condition that a bound is about. A threshold has none."""
    return bound.key if isinstance(bound, ValueBound) else None


class StepTrigger(msgspec.Struct, kw_only=True):
    """What a fault needs of one step of a graph."""

    ops: list[str]
    """Any one of these ops will do."""
    is_twin: bool = False
    """Its op matters only in that a step beside it has the same, on the same input."""
    is_any_op: bool = False
    """Unrelated ops fail alike in its place, so neither its `ops` nor their own features are a condition."""
    has_equal_constants: bool = False
    """Some of its constant operands have to be equal, whatever their value."""
    after: list[int] = []
    """The trigger's steps whose results must reach this one."""
    features: dict[str, Constraint] = {}
    conditions: list[str] = []
    """The ids of features that cannot be set directly, such as uneven pads, and that must all hold."""
    at_least: dict[str, int] = {}
    """By the id of a size, the least with which the fault shows."""


def _joined_steps(a: StepTrigger, b: StepTrigger) -> StepTrigger:
    features = {}
    other_op = set(a.ops).isdisjoint(b.ops)
    for id, own in a.features.items():
        if other_op and id not in b.features:
            continue  # The other op has the fault without even having this feature.
        other = b.features.get(id, own)
        features[id] = Constraint(
            fails=list(dict.fromkeys([*own.fails, *other.fails])),
            harmless=[value for value in own.harmless if value not in other.fails],
            decisive=own.decisive,
            incidental=own.incidental and other.incidental,
            exactly=own.exactly if own.exactly == other.exactly else {},
        )
    return StepTrigger(
        ops=list(dict.fromkeys([*a.ops, *b.ops])),
        is_twin=a.is_twin and (b.is_twin or set(b.ops) <= set(a.ops)),
        is_any_op=a.is_any_op and b.is_any_op,
        has_equal_constants=a.has_equal_constants and b.has_equal_constants,
        after=a.after,
        features=features,
        conditions=[id for id in a.conditions if id in b.conditions],
        at_least={id: min(least, b.at_least[id]) for id, least in a.at_least.items() if id in b.at_least},
    )


class Trigger(msgspec.Struct, kw_only=True):
    """Where a fault shows: in these steps, unless a feature has a harmless value or a condition is unmet."""

    steps: list[StepTrigger]
    main: int = 0
    """The position of the step that the fault is named after."""
    has_idle_steps: bool = False
    """Its example has the same symptom without some of the steps, by a cause that was known."""
    has_exceptions: bool = False
    """Many cases that meet it were right, so the fault needs more than it says."""
    telling_shape: list[int] = []
    """The shape of its example's input, if the fault needs something of that which no bound says."""
    example_rank: int | None = None
    """The rank of the main step's input in its example, once it has been learnt."""
    example_inputs: int | None = None
    """The number of its example's graph inputs, once it has been learnt."""
    needs_small_tensors: bool = False
    """Its example was right at the sizes of real layers, though those cross no bound."""
    wrong_helpers: list[str] = []
    """The ops of some nodes that only compute a step's operand, if they go wrong without any of the steps."""

    @property
    def ops(self) -> list[str]:
        """The ops of the main step."""
        return self.steps[self.main].ops

    def __getitem__(self, key: Key) -> Constraint:
        return self.steps[key.step].features[key.feature.id]

    def constraints(self) -> Iterator[tuple[Key, Constraint]]:
        """Each feature of each step, with what is known of its values."""
        for i, step in enumerate(self.steps):
            for id, constraint in step.features.items():
                yield Key(i, FEATURES[id]), constraint

    def is_understood(self) -> bool:
        """Whether it is well formed, and names only features and sizes that this padfuzz has."""
        positions = range(len(self.steps))
        return self.main in positions and all(
            step.ops
            and FEATURES.keys() >= {*step.features, *step.conditions}
            and MEASURES.keys() >= step.at_least.keys()
            and all(i in positions for i in step.after)
            for step in self.steps
        )

    def in_line(self) -> Trigger:
        """The trigger without the steps that neither lead to the main one nor follow from it."""
        main = self.steps[self.main]
        kept = [
            i
            for i, step in enumerate(self.steps)
            if i == self.main or i in main.after or self.main in step.after
        ]
        steps = [
            replace(self.steps[i], after=[kept.index(j) for j in self.steps[i].after if j in kept])
            for i in kept
        ]
        return Trigger(steps=steps, main=kept.index(self.main))

    def joined(self, other: Trigger) -> Trigger:
        """The narrowest trigger that is met wherever either is.

        The other counts only if it has as many steps, and other ops in at most one. Else the result would
        name chains of ops that were never seen to fail.
        """
        if (len(self.steps), self.main) != (len(other.steps), other.main):
            return self
        if sum(set(a.ops).isdisjoint(b.ops) for a, b in zip(self.steps, other.steps, strict=True)) > 1:
            return self
        joined = replace(self, steps=list(map(_joined_steps, self.steps, other.steps)))
        joined.mark_needs()
        return joined

    def needs(self) -> list[Key]:
        """The features whose simplest values are harmless."""
        return [key for key, constraint in self.constraints() if constraint.needed]

    def settings(self) -> list[Key]:
        """The settings without which the fault was never seen, whether or not a case passed without them."""
        return [
            key
            for key, seen in self.constraints()
            if key.feature.sort is Sort.SETTING and key.feature.values[0] not in seen.fails
        ]

    def conditions(self) -> list[Key]:
        """The conditions of all its steps."""
        return [Key(i, FEATURES[id]) for i, step in enumerate(self.steps) for id in step.conditions]

    def bounds(self) -> Iterator[Bound]:
        """Each claim that the trigger makes about where the fault does not show."""
        for key, constraint in self.constraints():
            yield from (ValueBound(key, value) for value in constraint.excluded)
        yield from (ValueBound(key, "no") for key in self.conditions())
        for index, step in enumerate(self.steps):
            yield from (SizeBound(index, measure, least) for measure, least in step.at_least.items())

    def drop(self, bound: Bound) -> None:
        """Takes a bound out, since the fault was seen across it."""
        if isinstance(bound, SizeBound):
            del self.steps[bound.step].at_least[bound.measure]
        elif bound.key in self.conditions():
            self.steps[bound.key.step].conditions.remove(bound.key.feature.id)
        else:
            self[bound.key].move(bound.value, self[bound.key].fails)
            self.mark_needs()

    def mark_needs(self) -> None:
        """Puts each feature's values in order, and works out whether the fault needs the feature."""
        for key, constraint in self.constraints():
            simplicity = key.feature.index_of
            constraint.fails.sort(key=simplicity)
            constraint.harmless.sort(key=simplicity)
            simplest = simplicity(constraint.fails[0])
            constraint.needed = any(simplicity(value) < simplest for value in constraint.harmless)

    def coincidences(self) -> list[Key]:
        """The conditions that few cases meet."""
        return [key for key in self.conditions() if key.feature.sort is Sort.COINCIDENCE]

    def unusual(self) -> list[Key]:
        """The features and conditions with which it was seen only in forms that exporters do not write."""
        seen = [(key, constraint.fails) for key, constraint in self.constraints()]
        seen += [(key, ["yes"]) for key in self.conditions()]
        return [key for key, values in seen if key.feature.unusual.issuperset(values)]
