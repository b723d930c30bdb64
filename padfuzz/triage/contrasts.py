"""Contrasts: the cases closest to an example that the target got right.

A trigger names only what some feature describes, and a fault may need more. A contrast needs no feature. It
says how the model was edited, so a reader can make the same edit and see where the fault ends. Reducing and
learning have run many such cases already, so the target is not asked.
"""

from __future__ import annotations

from collections.abc import Iterable

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind, family
from padfuzz.model.differences import CaseDifference, differences
from padfuzz.ops import ARITHMETIC
from padfuzz.triage.location import locations
from padfuzz.triage.probe import Mismatch, are_only_zeros
from padfuzz.triage.trigger import Trigger

_MOST_DIFFERENCES = 2  # One edit often forces another, as a further channel does for the weights.
_MOST_CONTRASTS = 4  # A longer list would hide the telling ones.


def contrasts(example: Mismatch, trigger: Trigger, right: Iterable[Trial]) -> list[list[CaseDifference]]:
    """How some of the `right` cases differ from an example, each in another part of the model.

    The closest come first, and of those the ones that meet the trigger, since they show what it leaves out.
    """
    candidates = []
    for case in right:
        found = differences(example.trial.case, case.case) if case.hints == example.trial.hints else None
        if found and len(found) <= _MOST_DIFFERENCES and _could_show_the_fault(case, example):
            is_outside = not any(locations(case, trigger))
            candidates.append((found, is_outside))
    candidates.sort(key=lambda candidate: (len(candidate[0]), candidate[1]))
    chosen = []
    told: set[tuple[str, ...]] = set()
    for found, _ in candidates:
        subjects = {difference.subject for difference in found}
        if told.isdisjoint(subjects):
            chosen.append(found)
            told |= subjects
    return chosen[:_MOST_CONTRASTS]


def _could_show_the_fault(case: Trial, example: Mismatch) -> bool:
    """Whether it means something that a case was right.

    It does not if the spec permits more answers for it than for the example. Nor can a wrong result be told
    from the right one in fewer elements than the example's, which are the fewest that reduction found, or in
    zeros.
    """
    if not case.truth.ambiguities - ARITHMETIC <= example.trial.truth.ambiguities:
        return False
    if family(example.kind) != family(Kind.WRONG_VALUE):
        return True
    is_smaller = sum(y.size for y in case.expected) < sum(y.size for y in example.trial.expected)
    has_lost_its_values = are_only_zeros(case.expected) and not are_only_zeros(example.trial.expected)
    return not (is_smaller or has_lost_its_values)
