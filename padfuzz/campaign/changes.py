"""A stored finding whose example still fails: whether it fails as it did, and what it explains today."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec.structs import asdict, replace

from padfuzz.interpreter import Value
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.triage.cause import Cause, Known, Way
from padfuzz.triage.evidence import StoredCase
from padfuzz.triage.probe import Mismatch, same_complaint, same_symptom
from padfuzz.triage.source import may_come_from

_ROUNDING = 1e-4  # Relative. A float32 sum of a few thousand terms, in another order, stays within it.
_ROUNDING_STEPS = 2  # For a type with fewer digits, so many units in the last place.
_REPEATS = 2  # With the replay, that is three equal answers from two processes.


def changed(target: Target, failing: Sequence[tuple[Finding, Mismatch]]) -> dict[str, str]:
    """The findings whose example now steadily gives another output or another error than the stored one.

    `failing` has each finding with today's verdict. The result says in words, by id, what has changed.
    """
    differing = []
    for finding, now in failing:
        if words := _difference(finding, now):
            differing.append((finding.id, words, now))
    if differing:
        target.worker.stop()  # A fork of this process would hold the same uninitialised memory.
    return {id: words for id, words, now in differing if _is_steady(target, now)}


def _difference(finding: Finding, now: Mismatch) -> str:
    """How a failure of the stored kind differs from the stored one, in words. Empty if it does not."""
    verdict = now.verdict
    if finding.provisional or finding.unsteady or verdict.kind is not finding.kind:
        return ""
    if Kind.CRASH in finding.kinds:  # What damaged memory gives differs from machine to machine.
        return ""
    if finding.actual is not None and verdict.actual is not None:
        return "" if _gives(now, finding.wrong_outputs()) else "gives another wrong output"
    # Where an error is raised from is no part of it, since code moves.
    old, new = (signature.rsplit(" at ", 1)[0] for signature in (finding.signature, verdict.signature))
    return "" if old == new or same_complaint(finding, verdict) else "fails with another error"


def _is_steady(target: Target, now: Mismatch) -> bool:
    """Whether the target fails a case in the same way when it is asked again."""
    trial, verdict = now
    with target.limited(target.patience):
        repeats = target.judge_in_turn([trial] * _REPEATS, fresh=False)
    if not all(same_symptom(again, verdict) for again in repeats):
        return False
    return not verdict.actual or all(_gives(Mismatch(trial, again), verdict.actual) for again in repeats)


def _gives(mismatch: Mismatch, outputs: Sequence[np.ndarray]) -> bool:
    """Whether a mismatch has these wrong outputs, apart from rounding."""
    trial, verdict = mismatch
    if verdict.actual is None or len(outputs) != len(verdict.actual):
        return False
    right = dict(enumerate(verdict.expected or trial.truth.answers[0].outputs))
    return all(_is_close(outputs[i], actual, right.get(i)) for i, actual in enumerate(verdict.actual))


def _is_close(old: np.ndarray, new: np.ndarray, right: Value | None) -> bool:
    """Whether two outputs differ only by rounding. Elements that may hold anything are left out."""
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return False
    relative = 0.0
    if new.dtype.kind == "f":
        relative = max(_ROUNDING, _ROUNDING_STEPS * float(np.finfo(new.dtype).eps))
    tolerance = np.zeros(new.shape)
    if right is not None and right.tolerance is not None and right.array.shape == new.shape:
        tolerance += 2 * right.tolerance  # Each of the two may be off by it.
    a, b = old.astype(np.float64), new.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        close = np.isclose(a, b, relative, 0, equal_nan=True) | (np.abs(a - b) <= tolerance)
    return bool(np.all(close | np.isinf(tolerance)))


def current_line(target: Target, finding: Finding, now: Mismatch) -> str:
    """The finding's source line in today's code. Empty if the code has moved, so that it is not known."""
    trial, verdict = now
    if verdict.source:
        return verdict.source
    if not finding.source or finding.misreading:  # A misreading is recognized without its line.
        return finding.source
    return finding.source if may_come_from(finding.source, target.judge_traced(trial)) else ""


def way_of(entry: Entry) -> Way:
    """An entry's own way: its trigger, its symptom and its example."""
    facts = {name: getattr(entry.finding, name) for name in Cause.__struct_fields__}
    return replace(Way(**facts, example=StoredCase.of(entry.model, entry.inputs)), ways=[])


def known_ways(entry: Entry, line: str) -> list[Known]:
    """The ways to a stored finding that can explain a mismatch. `line` is its `current_line`."""
    finding = entry.finding
    if not finding.explains_others:
        return []
    # Only its own example is replayed, so the lines of the further ways may be out of date.
    ways = [replace(way_of(entry), source=line), *(replace(way, source="") for way in finding.ways)]
    return [Known(**asdict(replace(way, id=finding.id)), stored=True) for way in ways]
