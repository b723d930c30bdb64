"""A stored finding whose case still fails: whether it fails as it did, and what it explains today."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec.structs import asdict, replace

from padfuzz.interpreter import Value
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.store.entry import Entry, Finding
from padfuzz.triage.cause import Cause, Known, Way
from padfuzz.triage.evidence import Example
from padfuzz.triage.probe import Mismatch, same_complaint, same_symptom
from padfuzz.triage.source import may_come_from

_ROUNDING = 1e-4  # Relative. A float32 sum of a few thousand terms, in another order, stays within it.
_REPEATS = 2  # With the replay, that is three equal answers from two processes.
_ROUNDING_STEPS = 2  # For a type with fewer digits, so many units in the last place.


def _is_close(old: np.ndarray, new: np.ndarray, right: Value | None) -> bool:
    """Whether two outputs differ only by rounding. Elements that may hold anything are left out."""
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return False
    relative = (
        max(_ROUNDING, _ROUNDING_STEPS * float(np.finfo(new.dtype).eps)) if new.dtype.kind == "f" else 0
    )
    tolerance = np.zeros(new.shape)
    if right is not None and right.tolerance is not None and right.array.shape == new.shape:
        tolerance += 2 * right.tolerance  # Each of the two may be off by it.
    a, b = old.astype(np.float64), new.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        close = np.isclose(a, b, relative, 0, equal_nan=True) | (np.abs(a - b) <= tolerance)
    return bool(np.all(close | np.isinf(tolerance)))


def _are_close(old: Sequence[np.ndarray], verdict: Verdict, trial: Trial) -> bool:
    new = verdict.actual
    if new is None or len(old) != len(new):
        return False
    right = dict(enumerate(verdict.expected or trial.truth.answers[0].outputs))
    return all(_is_close(a, b, right.get(i)) for i, (a, b) in enumerate(zip(old, new, strict=True)))


def _difference(finding: Finding, trial: Trial, verdict: Verdict) -> str:
    """In words, how a failure differs from the one that is stored."""
    if finding.provisional or finding.unsteady or verdict.kind is not finding.kind:
        return ""
    if Kind.CRASH in finding.kinds:  # What damaged memory gives differs from machine to machine.
        return ""
    if finding.actual is not None and verdict.actual is not None:
        same = _are_close([output.array() for output in finding.actual], verdict, trial)
        return "" if same else "gives another wrong output"
    # Where an error is raised from is no part of it, since code moves.
    old, new = (signature.rsplit(" at ", 1)[0] for signature in (finding.signature, verdict.signature))
    return "" if old == new or same_complaint(finding, verdict) else "fails with another error"


def _is_steady(target: Target, trial: Trial, verdict: Verdict) -> bool:
    with target.limited(target.patience):
        repeats = target.judge_in_turn([trial] * _REPEATS, fresh=False)
    return all(
        same_symptom(again, verdict) and (not verdict.actual or _are_close(verdict.actual, again, trial))
        for again in repeats
    )


def changed(target: Target, failing: Sequence[tuple[Finding, Mismatch]]) -> dict[str, str]:
    """By id and in words, the findings whose case now steadily gives another output or another error."""
    differing = [(f.id, words, now) for f, now in failing if (words := _difference(f, *now))]
    if differing:
        target.worker.stop()  # A fork of this process would hold the same uninitialised memory.
    return {id: words for id, words, now in differing if _is_steady(target, *now)}


def current_line(target: Target, finding: Finding, now: Mismatch) -> str:
    """The finding's line in today's code. It is empty if the code has moved, and the line is not known."""
    trial, verdict = now
    if verdict.source or not finding.source or finding.misreading:
        return verdict.source or finding.source
    return finding.source if may_come_from(finding.source, target.judge_traced(trial)) else ""


def way_of(entry: Entry) -> Way:
    """An entry's own trigger, symptom and example."""
    facts = {name: getattr(entry.finding, name) for name in Cause.__struct_fields__}
    return replace(Way(**facts, example=Example.of(entry.model, entry.inputs)), ways=[])


def known_ways(entry: Entry, line: str) -> list[Known]:
    """The ways to a stored finding that explain a mismatch. `line` is its `current_line`."""
    finding = entry.finding
    if not finding.explains_others:
        return []
    ways = [replace(way_of(entry), source=line), *(replace(way, source="") for way in finding.ways)]
    return [Known(**asdict(replace(way, id=finding.id)), stored=True) for way in ways]
