"""Saved findings that have one cause: telling so without the target, and making one stand for both."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from padfuzz.campaign.changes import way_of
from padfuzz.judge.severity import worst
from padfuzz.judge.verdict import BAD_RESULTS, Kind, Status, Verdict
from padfuzz.store.entry import Entry, Finding
from padfuzz.triage.cause import Cause
from padfuzz.triage.identify import id_of
from padfuzz.triage.location import as_plan, locations
from padfuzz.triage.predict import refutes
from padfuzz.triage.probe import same_symptom
from padfuzz.triage.same_misreading import is_altered
from padfuzz.triage.sameness import same_cause
from padfuzz.triage.wording import reword


def covers(a: Finding, other: Entry) -> bool:
    """Whether `a` is the cause of the other entry's case too."""
    b = other.finding
    if a.target != b.target or a.provisional or a.state == "fixed" or not set(a.fails_on) & set(b.fails_on):
        return False
    if a.batched or b.batched:  # A joined model has many ops, and would meet triggers by chance.
        return False
    if a.is_planless or b.is_planless:  # Only its id says what its cause is.
        return False
    if a.unsteady or b.unsteady:
        anywhere = any(f.unsteady and f.unsteady.anywhere for f in (a, b))
        shared = anywhere or set(a.trigger.ops) & set(b.trigger.ops)
        return bool(a.unsteady and b.unsteady and shared) and same_symptom(a, b)
    if (example := as_plan(other.trial)) is None:
        return False
    if b.provisional:
        return same_symptom(a, b) and any(locations(example, a.trigger))
    return same_cause(a, b, example, Verdict(Status.MISMATCHED, b.kind, actual=_outputs(b)))


def _outputs(finding: Finding) -> list[np.ndarray] | None:
    return None if finding.actual is None else [y.array() for y in finding.actual]


def _covered_by(finding: Finding, failing: Sequence[Entry]) -> list[Entry]:
    """The earlier findings of which this one turns out to be the cause. What a fix left stands apart."""
    if not finding.learnt or finding.follows:
        return []
    return [e for e in failing if e.finding.learnt and not e.finding.follows and covers(finding, e)]


def place_new(finding: Finding, failing: Sequence[Entry]) -> tuple[Finding, list[Entry]]:
    """A new cause with the id under which it is kept, and the entries that give way to it.

    An entry that alone has a misreading stays. The cause is then one more way to that entry, if its title can
    be made to say so.
    """
    covered = _covered_by(finding, failing)
    staying = [entry for entry in covered if entry.finding.misreading and not finding.misreading]
    id = next((e.finding.id for e in staying if {e.finding.kind, finding.kind} <= BAD_RESULTS), finding.id)
    return replace(finding, id=id), [entry for entry in covered if entry not in staying]


def place_way(way: Finding, known: Entry, failing: Sequence[Entry]) -> tuple[Finding, list[Entry]]:
    """The same for a further way to a known cause. It takes that one's place if it alone has a misreading."""
    old = known.finding
    if not way.misreading or old.misreading or old.follows:
        return way, []
    others = (e for e in _covered_by(way, failing) if e is not known)
    return replace(way, id=id_of(way)), [known, *others]


def inherit(finding: Finding, old: Finding) -> None:
    """A finding takes another's place, so that one's ids, link and note lead to it."""
    finding.former_ids = sorted({*finding.former_ids, *old.former_ids, old.id} - {finding.id})
    finding.link, finding.note = finding.link or old.link, finding.note or old.note


def _add_symptom(finding: Finding, kind: Kind) -> None:
    """Records one more way in which a cause shows, in its title too. That never makes it less severe."""
    if kind not in finding.kinds:
        finding.also = sorted({*finding.also, kind})
        finding.severity = worst(finding.severity, finding.graded())
        reword(finding)


def _add_other_outputs(finding: Finding) -> None:
    if not finding.other_outputs:
        finding.other_outputs = True
        reword(finding)


def widen(finding: Finding, way: Entry) -> None:
    """A cause has been reached in another way. Its title must be true of that one too."""
    kind, name, outputs = way.finding.kind, finding.misreading, _outputs(way.finding)
    if kind not in BAD_RESULTS | {Kind.HANG} or finding.kind not in BAD_RESULTS | {Kind.CRASH}:
        return
    if name and outputs:
        altered = is_altered(finding, way.finding)
        if not (altered and refutes(name, way.trial, outputs, sizes=finding.missizes)):
            return
        _add_other_outputs(finding)
    elif name and kind is not Kind.ERROR:
        return
    _add_symptom(finding, kind)


def _add_ways(finding: Finding, other: Entry) -> None:
    """Keeps the other's triggers with their examples, so that the next run knows their cases too."""

    def facts(cause: Cause) -> tuple:
        return cause.trigger, cause.kind, cause.signature, cause.misreading

    if not other.finding.explains_others:
        return
    for way in (way_of(other), *other.finding.ways):
        if facts(way) not in map(facts, (finding, *finding.ways)):
            finding.ways = [*finding.ways, replace(way, id=finding.id)]


def absorb(finding: Finding, other: Entry) -> None:
    """A finding comes to stand for another of its cause, with all that is known of both."""
    if other.finding.id != finding.id:
        widen(finding, other)
    for kind in other.finding.kinds:
        _add_symptom(finding, kind)
    if finding.misreading and other.finding.other_outputs:
        _add_other_outputs(finding)
    _add_ways(finding, other)
    finding.severity = worst(finding.severity, other.finding.severity)
    inherit(finding, other.finding)
