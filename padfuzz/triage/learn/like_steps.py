"""Varying the steps of one op together.

A fault may need two steps to agree, as one in merging equal nodes does. A change to either step then cures
it, and each of their values seems needed although any other would do for both.
"""

from __future__ import annotations

from padfuzz.reduce.joint_passes import like_steps
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key, ValueBound


def try_values_together(study: TriggerStudy) -> None:
    """Takes out the bounds that hold for each of several like steps alone, and not for all at once."""
    for group in like_steps(study.example.trial):
        first = group[0].index
        for key, value in [bound for bound in study.spared if bound.key.step == first]:
            bounds = [ValueBound(Key(context.index, key.feature), value) for context in group]
            if not all(bound in study.spared for bound in bounds):
                continue
            case = _across_all(study.spared[bounds[0]], bounds[1:])
            if case and study.test.outcome(case) is Outcome.FAILS and study.test.has_the_same_blame(case):
                for bound in bounds:
                    study.trigger.drop(bound)
                    del study.spared[bound]


def _across_all(case: Location, bounds: list[ValueBound]) -> Location | None:
    for bound in bounds:
        if (found := next(case.with_value(*bound), None)) is None:
            return None
        case = found
    return case
