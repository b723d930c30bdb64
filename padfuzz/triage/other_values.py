"""Whether an example shows a known cause with another value of one of that cause's settings.

A trigger has only the values that failed near its own example, which may be too small for the others. Those
are then met later, and look like a fault of their own. But two separate mistakes do not give the very same
wrong outputs, so the target is asked about pairs of cases that differ in nothing but that value.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from padfuzz.ops.core.features import Sort
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import Location, placements
from padfuzz.triage.neighbours import neighbours
from padfuzz.triage.probe import Mismatch, Prober, are_only_zeros, same_failure, same_symptom
from padfuzz.triage.recognize import recognize
from padfuzz.triage.trigger import Key

_NEIGHBOURS = 24  # Sizes that are tried. Both values must fail at one, and a fault may need rare sizes.
_PAIRS = 2  # One pair of small outputs may agree by chance.


def known_at_another_value(prober: Prober, example: Mismatch) -> Cause | None:
    """The known cause that gives the example's wrong outputs too, where one setting has another value."""
    if example.verdict.actual is None:
        return None
    for cause in prober.known:
        if not cause.learnt or cause.misreading or not same_symptom(cause, example.verdict):
            continue
        for location in placements(example.trial, cause.trigger):
            key = _differing_setting(location, cause)
            if key and _goes_wrong_alike(prober, location, key, cause):
                return cause
    return None


def _differing_setting(location: Location, cause: Cause) -> Key | None:
    """The one setting that a cause needs with another value, unless the case has its default."""
    trigger = cause.trigger
    needed = (key for key in trigger.needs() if key.feature.sort is Sort.SETTING)
    differing = [key for key in needed if location[key] not in trigger[key].fails]
    if len(differing) != 1 or location[differing[0]] == differing[0].feature.values[0]:
        return None
    return differing[0]


def _goes_wrong_alike(prober: Prober, example: Location, key: Key, cause: Cause) -> bool:
    """Whether the first pairs of failing cases each have one wrong result, and not only zeros."""
    pairs = list(islice(_pairs(prober, example, key, cause), _PAIRS))
    if len(pairs) < _PAIRS or not all(same_failure(own.verdict, hit.verdict) for own, hit in pairs):
        return False
    return not all(are_only_zeros(own.verdict.actual or ()) for own, _ in pairs)


def _pairs(prober: Prober, example: Location, key: Key, cause: Cause) -> Iterator[tuple[Mismatch, Mismatch]]:
    """Failing cases near the example, each with a hit of the cause that differs from it only in a setting."""

    def keeps_its_settings(case: Location) -> bool:
        return case[key] == example[key] and _differing_setting(case, cause) == key

    nearby = islice(neighbours([example], keeps_its_settings, spread=False), _NEIGHBOURS)
    for case in chain([example], nearby):
        own = prober.mismatch(case.trial)
        other = next(case.with_value(key, cause.trigger[key].fails[0]), None) if own else None
        hit = prober.mismatch(other.trial) if other else None
        if own and hit and isinstance(found := recognize(prober, hit), Cause) and found.id == cause.id:
            yield own, hit
