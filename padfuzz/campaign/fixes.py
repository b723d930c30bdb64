"""What it means that a stored finding's example now passes: a fix, a part of one, or too little to tell."""

from __future__ import annotations

from collections.abc import Iterator

from padfuzz.campaign.replays import CASES_TO_VERIFY_A_FIX, Verification
from padfuzz.interpreter.trial import Trial
from padfuzz.store.finding import Finding
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import Succession
from padfuzz.triage.location import as_plan
from padfuzz.triage.probe import same_symptom
from padfuzz.triage.trigger import Trigger
from padfuzz.triage.variants import meets


def is_remainder(new: Cause, example: Trial, old: Finding) -> bool:
    """Whether a new cause is what a fix has left of an old finding, whose own example passes.

    It is if its example meets the old trigger. Reduction takes out all that a fault does not need, so the
    example of an unrelated fault would not.
    """
    if (old.unsteady or not new.learnt) and not same_symptom(new, old):
        return False  # A trigger that was not learnt, or an example that was not reduced, is met by chance.
    if new.passes and old.passes and set(new.passes).isdisjoint(old.passes):
        return False
    if new.id == old.id:
        return True
    trial = as_plan(example)
    return trial is not None and meets(old, trial)


def what_is_left(new: Cause, old: Cause) -> Succession:
    """How a remainder differs from the old finding: the limits that only its own trigger has."""
    before = set(_limits(old.trigger))
    return Succession(narrower_in=[id for id, values in _limits(new.trigger) if (id, values) not in before])


def _limits(trigger: Trigger) -> Iterator[tuple[str, object]]:
    """The id of each feature, condition and size that limits a trigger, with what it is limited to."""
    for key, constraint in trigger.constraints():
        if constraint.excluded:
            yield key.feature.id, frozenset(constraint.fails)
    for step in trigger.steps:
        yield from ((id, True) for id in step.conditions)
        yield from step.at_least.items()


def why_not_fixed(verification: Verification | None) -> str:
    """Why a finding whose example passes cannot be called fixed yet. Empty if it can."""
    if verification is None:
        return "passes its own case, but the run ended before the fix was verified"
    if verification.right >= CASES_TO_VERIFY_A_FIX:
        return ""
    counts = f"{verification.right} cases across its trigger are right, and it takes {CASES_TO_VERIFY_A_FIX}"
    if verification.declined:
        counts += f"; {verification.declined} are declined"
    return f"passes its own case, but is not verified, so not called fixed: {counts}"


def why_fixed(verification: Verification) -> str:
    """The evidence on which a finding is called fixed, in words."""
    text = f"{verification.right} cases across its trigger are right"
    if verification.declined:
        text += f", and {verification.declined} are declined"
    return text
