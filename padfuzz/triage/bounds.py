"""Whether a failing case lies inside a known cause's trigger, or the fault has spread beyond it.

A trigger is bounded by changes to its example after which the target was right: another type, a stride of 1,
a shorter axis. A case that crosses a bound is no hit, whatever version the target says it is, since a user
may have rebuilt the code behind it.

Bounds are of two sorts:

1. *Firm* bounds are the ops, the type, the opset, the rank, and the settings that the fault needs. Targets
   choose their code by these, so a failure on the other side is always another fault, or one that has spread.
2. The others, such as sizes and geometry, may hold only near the example: a stride of 1 may be harmless at
   its length and not at another. For these, the example is tried again just across the bound. While the
   target still gets that right, the fault is where it was. Once that fails too, it has spread.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from padfuzz.interpreter import Invalid, Undefined, Unknown
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.severity import is_usual
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import DTYPE, OPSET, RANK
from padfuzz.triage.cause import Cause, Known, Way
from padfuzz.triage.evidence import StoredCase
from padfuzz.triage.location import Location, as_plan, locations, placements
from padfuzz.triage.neighbours import neighbours, other_sizes
from padfuzz.triage.predict import changes_answer, predicts
from padfuzz.triage.probe import Prober, is_distinctive, same_symptom
from padfuzz.triage.trigger import Bound, Key, SizeBound, Trigger, ValueBound, is_of_a_value

_CASES_ACROSS = 4  # As many as learning a trigger tries for one value.


def locations_inside(prober: Prober, cause: Cause, trial: Trial) -> Iterator[Location]:
    """The locations at which a case lies inside a cause's trigger. It may ask the target a few questions."""
    outer = cause.inside if isinstance(cause, Known) else ()
    if outer and not any(any(locations_inside(prober, way, trial)) for way in outer):
        return
    for location in placements(trial, cause.trigger):
        crossed = _crossed(location, cause.trigger)
        if _is_as_unusual(location, cause) and not any(_shuts_out(prober, cause, bound) for bound in crossed):
            yield location


def _is_as_unusual(location: Location, cause: Cause) -> bool:
    """A fault that is graded low for needing an unusual form does not account for a case without one."""
    if cause.only_unusual and is_usual(location.trial):
        return False
    keys = cause.trigger.unusual() if cause.learnt else []
    return not keys or any(location[key] in key.feature.unusual for key in keys)


def _is_needed_setting(trigger: Trigger, key: Key) -> bool:
    """Whether the fault needs this mode or flag. A Pad's value is neither: its harm depends on the op."""
    return key.feature.sort is Sort.SETTING and not key.feature.per_op and key in trigger.needs()


def _crossed(location: Location, trigger: Trigger) -> list[Bound]:
    """The bounds that a case lies across.

    Of a needed setting, each value that was not seen to fail is one.
    """
    untried = [
        ValueBound(key, location[key])
        for key, constraint in trigger.constraints()
        if constraint.needed and location[key] not in (*constraint.fails, *constraint.excluded)
        if _is_needed_setting(trigger, key)
    ]
    return [*location.crossed(trigger), *untried]


def _shuts_out(prober: Prober, cause: Cause, bound: Bound) -> bool:
    """Whether a case across this bound is outside the trigger. It is worked out once for each bound."""
    if not isinstance(cause, Way):
        return True  # Without its example nothing can be tried again, so every bound is firm.
    key = (cause.id, cause.example, bound)
    if key not in prober.bounds:
        prober.bounds[key] = _is_firm_or_has_spread(prober, cause, bound)
    return prober.bounds[key]


def _is_firm_or_has_spread(prober: Prober, cause: Way, bound: Bound) -> bool:
    trigger, trial = cause.trigger, _editable(cause.example, cause.strict)
    example = next(placements(trial, trigger), None) if trial else None
    if example is None:
        return True
    across = [location.trial for location in _just_across(example, trigger, bound)]
    # That the target is right where a misreading makes no difference says nothing about the target.
    telling = [case for case in across if not cause.misreading or changes_answer(cause.misreading, case)]
    if is_of_a_value(bound):
        feature, needed = bound.key.feature, _is_needed_setting(trigger, bound.key)
        if bound.value in trigger[bound.key].other_faults:
            return True
        if needed and bound.value != feature.values[0]:
            return True  # The fault needs one mode, say, and this case has another.
        if needed or feature in (DTYPE, OPSET, RANK):
            return bool(telling) or not across
    if any(prober.judge(case).right for case in telling):
        return False
    return any(_fails_by(prober, cause, case) for case in telling)


@lru_cache(maxsize=256)  # More than any target has causes.
def _editable(example: StoredCase, strict: bool) -> Trial | None:
    try:
        return as_plan(example.trial(strict=strict))
    except (Invalid, Undefined, Unknown):
        return None


def _just_across(example: Location, trigger: Trigger, bound: Bound) -> list[Location]:
    """The example, changed in a few ways so that it lies just across the bound."""

    def crosses_only_it(location: Location) -> bool:
        return _crossed(location, trigger) == [bound]

    if isinstance(bound, SizeBound):
        smaller = list(filter(crosses_only_it, other_sizes(example)))
        smaller.sort(key=lambda location: -location.size(bound.step, bound.measure))
        return smaller[:_CASES_ACROSS]
    if bound.key.feature.write:
        return list(islice(example.with_value(bound.key, bound.value), _CASES_ACROSS))
    return list(islice(neighbours([example], crosses_only_it), _CASES_ACROSS))


def _fails_by(prober: Prober, cause: Cause, case: Trial) -> bool:
    """Whether a case now fails by this cause, and not by another."""
    verdict = prober.judge(case)
    if cause.misreading and verdict.actual is not None:
        return predicts((cause.misreading,), case, verdict.actual, sizes=cause.misreads_shape)
    if not verdict.failed or not same_symptom(cause, verdict):
        return False
    others = (
        other
        for other in prober.known
        if other.learnt and other.id != cause.id and same_symptom(other, verdict)
    )
    return is_distinctive(cause) or not any(any(locations(case, other.trigger)) for other in others)
