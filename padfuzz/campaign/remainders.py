"""Telling whether a new finding is what a fix left of an old one, and saying what is left."""

from __future__ import annotations

from collections.abc import Iterator

from padfuzz.interpreter.trial import Trial
from padfuzz.store.entry import Finding
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import Succession
from padfuzz.triage.location import as_plan
from padfuzz.triage.probe import same_symptom
from padfuzz.triage.trigger import Trigger
from padfuzz.triage.variants import meets


def is_remainder(new: Cause, example: Trial, old: Finding) -> bool:
    """Reduction takes out what a fault does not need, so another fault's example leaves the trigger."""
    if (old.unsteady or not new.learnt) and not same_symptom(new, old):
        return False  # A trigger that was not learnt, or an example that was not reduced, is met by chance.
    other_passes = new.passes and old.passes and set(new.passes).isdisjoint(old.passes)
    trial = as_plan(example)
    return not other_passes and (new.id == old.id or (trial is not None and meets(old, trial)))


def what_is_left(new: Cause, old: Cause) -> Succession:
    """The limits of the new trigger that the old one lacks, or has less narrowly."""
    before = set(_limits(old.trigger))
    return Succession(narrower_in=[id for id, values in _limits(new.trigger) if (id, values) not in before])


def _limits(trigger: Trigger) -> Iterator[tuple[str, object]]:
    """The id of each feature, condition and size that limits a trigger, with what it is limited to."""
    for key, constraint in trigger.constraints():
        if constraint.harmless:
            yield key.feature.id, frozenset(constraint.fails)
    for step in trigger.steps:
        yield from ((id, True) for id in step.conditions)
        yield from step.at_least.items()
