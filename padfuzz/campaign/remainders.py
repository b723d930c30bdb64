"""Telling whether a new finding is what a fix left of an old one, and saying what is left."""

from __future__ import annotations

from padfuzz.interpreter.trial import Trial
from padfuzz.store.entry import Finding
from padfuzz.triage.across import as_plan, meets
from padfuzz.triage.cause import Cause
from padfuzz.triage.probe import same_symptom


def is_remainder(new: Cause, example: Trial, old: Finding) -> bool:
    """Reduction takes out what a fault does not need, so another fault's example leaves the trigger."""
    if (old.unsteady or not new.learnt) and not same_symptom(new, old):
        return False  # A trigger that was not learnt, or an example that was not reduced, is met by chance.
    other_passes = new.passes and old.passes and set(new.passes).isdisjoint(old.passes)
    trial = as_plan(example)
    return not other_passes and (new.id == old.id or (trial is not None and meets(old, trial)))


def what_is_left(new: Cause, old: Cause) -> str:
    """The parts of the new trigger's explanation that the old one's lacks."""
    if not new.learnt:
        return "partly fixed: still fails in other cases"
    before = old.explanation.split("; ")
    parts = [
        part for part in new.explanation.split("; ") if part not in before and not part.startswith("any ")
    ]
    where = [part.replace(" that ", " ", 1) for part in parts if " that " in part]
    rest = [part.removeprefix("needs ") for part in parts if " that " not in part]
    clauses = [f"where {' and '.join(where)}" * bool(where), f"with {'; '.join(rest)}" * bool(rest)]
    return f"partly fixed: still wrong {', '.join(filter(None, clauses)) or 'in other cases'}"
