"""Whether two causes are one. The rules are in three files, by what they go on."""

from __future__ import annotations

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.triage.cause import Cause
from padfuzz.triage.needs import Needs
from padfuzz.triage.predict import refutes
from padfuzz.triage.probe import is_distinctive, same_symptom
from padfuzz.triage.same_misreading import follows_from_misreading, same_misreading
from padfuzz.triage.same_rewrite import same_rewrite
from padfuzz.triage.same_trigger import same_kernel, same_trigger
from padfuzz.triage.source import function_of, may_come_from


def same_cause(known: Cause, new: Cause, example: Trial, seen: Verdict | None = None) -> bool:
    """Whether a known cause accounts for a new one of its target. The reverse need not hold.

    What the known one says must be true of the new one's `example`, on which `seen` is the verdict.
    """
    if known.misreading and known.misreading == new.misreading:
        return same_misreading(known, new)
    if follows_from_misreading(known, new, example, seen) or same_rewrite(known, new, example):
        return True
    if known.passes != new.passes or (known.kind is Kind.MAKES_AMBIGUOUS and new.kind is not known.kind):
        return False
    if new.misreading and (known.misreading or new.kind not in known.kinds):
        return False
    if known.misreading and seen and refutes(known.misreading, example, seen.actual, sizes=known.missizes):
        return False
    if same_kernel(known, new, example):
        return True
    by_lines = known.source and new.source and known.target == new.target
    if by_lines and known.kind is new.kind is Kind.ERROR:
        one_mistake = _raise_for_one_mistake(known, new)
        if one_mistake or known.source != new.source:
            return one_mistake
    if by_lines and seen and not seen.source and not may_come_from(known.source, seen):
        return False
    return (is_distinctive(new) and same_symptom(known, new)) or same_trigger(known, new, example)


def _raise_for_one_mistake(known: Cause, new: Cause) -> bool:
    """Two lines of one function need the same settings, or two of one op need the same in every way."""
    old, young = Needs.of(known), Needs.of(new)
    one_place = function_of(known.source) == function_of(new.source)
    all_alike = old == young and known.trigger.ops == new.trigger.ops
    return old.settings == young.settings != set() and (one_place or all_alike)
