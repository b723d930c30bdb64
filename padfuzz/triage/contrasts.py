"""Contrasts: the cases that differ from an example in one thing, and that a runtime got right.

A trigger names only what some feature describes, and a fault may need more. A contrast needs no feature. It
says how the model was edited, so a reader can make the same edit and see where the fault ends. Reducing and
learning have run many such cases already, so the target is not asked.
"""

from __future__ import annotations

from collections.abc import Iterable

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.model.differences import CaseDifference, differences
from padfuzz.ops import ARITHMETIC
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import locations
from padfuzz.triage.probe import Mismatch, are_only_zeros

_MOST_CONTRASTS = 3  # A longer list would hide the telling ones.


def contrasts(cause: Cause, example: Mismatch, right: Iterable[Trial]) -> list[CaseDifference]:
    """How some of the `right` cases differ from a cause's example, each in another part of the model.

    Those that meet the trigger come first, since they show what it leaves out.
    """
    if cause.passes:  # Nearly any edit cures such a fault, by keeping the rewrite from applying.
        return []
    close = []
    for case in right:
        found = _differences(example.trial, case)
        if len(found) == 1 and not _may_be_luck(case, found[0], example):
            close.append((case, found[0]))
    by_subject: dict[tuple[str, ...], CaseDifference] = {}
    for _, difference in sorted(close, key=lambda pair: not any(locations(pair[0], cause.trigger))):
        by_subject.setdefault(difference.subject, difference)
    return list(by_subject.values())[:_MOST_CONTRASTS]


def _differences(example: Trial, case: Trial) -> list[CaseDifference]:
    """How a case differs from the example. Empty if that cannot be told, or if it is to be run otherwise."""
    if case.hints != example.hints:
        return []
    return differences(example.case, case.case) or []


def _may_be_luck(case: Trial, difference: CaseDifference, example: Mismatch) -> bool:
    """Whether a case may have been right although the fault is at work in it.

    That is so if the spec permits more answers for it than for the example, or if its outputs are all zeros.
    And only an error shows whatever the numbers are. Any other fault may hide once a number changes.
    """
    if not case.truth.ambiguities - ARITHMETIC <= example.trial.truth.ambiguities:
        return True
    if are_only_zeros(case.expected):
        return True
    return example.kind is not Kind.ERROR and difference.brings_new_numbers
