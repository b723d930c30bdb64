"""Whether a failing case meets a known cause's trigger, or lies beyond it.

A trigger is bounded by changes to its example after which the target was right: another type, a stride of 1,
a shorter axis. Those changed examples are the bound's *witnesses*. A case that crosses a bound is no hit,
whatever version the target says it is, since a user may have rebuilt the code behind it.

Bounds are of two sorts:

1. *Firm* bounds are the ops, the type, the opset, the rank, and the settings that the fault needs. Targets
   choose their code by these, so a failure on the other side is always another fault, or one that has spread.
2. The others, such as sizes and geometry, hold only near the example: a stride of 1 may be harmless at its
   length and not at another. For these, the witnesses are asked again. While the target still gets one right,
   the fault is where it was. Once they fail too, it has spread.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from padfuzz.interpreter import Invalid, Undefined, Unknown
from padfuzz.interpreter.trial import Trial
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import DTYPE, MEASURES, OPSET, RANK
from padfuzz.triage.cause import Cause, Known, Way
from padfuzz.triage.evidence import Example
from padfuzz.triage.location import Location, as_plan, locations, placements
from padfuzz.triage.neighbours import neighbours, other_sizes
from padfuzz.triage.predict import changes_answer, predicts
from padfuzz.triage.probe import Prober, is_distinctive, same_symptom
from padfuzz.triage.trigger import Key, Trigger

_WITNESSES = 4  # As many as learning a trigger tries for one value.


class ValueBound(NamedTuple):
    """A value of a feature with which the fault was not seen. For a condition, the value is "no"."""

    key: Key
    value: str


class SizeBound(NamedTuple):
    """A size of a step, by its id in `MEASURES`, below which the fault was not seen."""

    step: int
    measure: str
    least: int

    def size_at(self, place: Location) -> int:
        context = place.steps[self.step]
        return MEASURES[self.measure][1](context) if context else 0


Bound = ValueBound | SizeBound


def _is_needed_setting(trigger: Trigger, key: Key) -> bool:
    """Whether the fault needs this mode or flag. A Pad's value is neither: its harm depends on the op."""
    return key.feature.sort is Sort.SETTING and not key.feature.per_op and key in trigger.needs()


def _crossed(place: Location, trigger: Trigger) -> Iterator[Bound]:
    for key, constraint in trigger.constraints():
        if not constraint.harmless or (value := place[key]) in constraint.fails:
            continue
        if value in constraint.harmless or _is_needed_setting(trigger, key):
            yield ValueBound(key, value)
    for key in trigger.conditions():
        if not place.meets(key):
            yield ValueBound(key, "no")
    for index, step in enumerate(trigger.steps):
        for measure, least in step.at_least.items():
            if (bound := SizeBound(index, measure, least)).size_at(place) < least:
                yield bound


@lru_cache(maxsize=256)  # More than any target has causes.
def _editable(example: Example, strict: bool) -> Trial | None:
    try:
        return as_plan(example.trial(strict=strict))
    except (Invalid, Undefined, Unknown):
        return None


def _witnesses(example: Location, trigger: Trigger, bound: Bound) -> list[Location]:
    """The example, changed so that it lies just across the bound."""

    def crosses_only_it(place: Location) -> bool:
        return list(_crossed(place, trigger)) == [bound]

    if isinstance(bound, SizeBound):
        smaller = filter(crosses_only_it, other_sizes(example))
        return sorted(smaller, key=bound.size_at, reverse=True)[:_WITNESSES]
    if bound.key.feature.write:
        return list(islice(example.with_value(bound.key, bound.value), _WITNESSES))
    return list(islice(neighbours([example], crosses_only_it), _WITNESSES))


def _shows(prober: Prober, cause: Cause, witness: Trial) -> bool:
    """Whether a witness now fails by this cause, and not by another."""
    verdict = prober.judge(witness)
    if cause.misreading and verdict.actual is not None:
        return predicts((cause.misreading,), witness, verdict.actual, sizes=cause.missizes)
    if not verdict.failed or not same_symptom(cause, verdict):
        return False
    others = (other for other in prober.known if other.id != cause.id and same_symptom(other, verdict))
    return is_distinctive(cause) or not any(any(locations(witness, other.trigger)) for other in others)


def _holds(prober: Prober, cause: Way, bound: Bound) -> bool:
    """Whether a case across this bound is outside the trigger."""
    trigger, trial = cause.trigger, _editable(cause.example, cause.strict)
    example = next(placements(trial, trigger), None) if trial else None
    if example is None:
        return True
    witnesses = [place.trial for place in _witnesses(example, trigger, bound)]
    # That the target is right where a misreading makes no difference says nothing about the target.
    telling = [w for w in witnesses if not cause.misreading or changes_answer(cause.misreading, w)]
    if isinstance(bound, ValueBound):
        feature, needed = bound.key.feature, _is_needed_setting(trigger, bound.key)
        if needed and bound.value != feature.values[0]:
            return True  # The fault needs one mode, say, and this case has another.
        if needed or feature in (DTYPE, OPSET, RANK):
            return bool(telling) or not witnesses
    if any(prober.judge(witness).right for witness in telling):
        return False
    return any(_shows(prober, cause, witness) for witness in telling)


def _is_outside(prober: Prober, cause: Cause, bound: Bound) -> bool:
    if not isinstance(cause, Way):
        return True  # Without its example there are no witnesses, so every bound is firm.
    key = (cause.id, cause.example, bound)
    if key not in prober.bounds:
        prober.bounds[key] = _holds(prober, cause, bound)
    return prober.bounds[key]


def _is_as_unusual(place: Location, cause: Cause) -> bool:
    """A fault that is graded low for needing an unusual form does not account for a case without one."""
    keys = cause.trigger.unusual() if cause.learnt else []
    return not keys or any(place[key] in key.feature.unusual for key in keys)


def places_inside(prober: Prober, cause: Cause, trial: Trial) -> Iterator[Location]:
    """The places at which a case meets the cause's trigger. It may ask the target about a few witnesses."""
    outer = cause.inside if isinstance(cause, Known) else ()
    if outer and not any(any(places_inside(prober, way, trial)) for way in outer):
        return
    for place in placements(trial, cause.trigger):
        crossed = _crossed(place, cause.trigger)
        if _is_as_unusual(place, cause) and not any(_is_outside(prober, cause, bound) for bound in crossed):
            yield place
