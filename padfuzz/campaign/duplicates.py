"""Entries that have one cause: telling so without the target, and making one of them stand for both."""

from __future__ import annotations

from functools import lru_cache

from msgspec.structs import replace

from padfuzz.campaign.changes import way_of
from padfuzz.judge.severity import severity_of, worst
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.triage.cause import Cause, Way
from padfuzz.triage.evidence import ByNames
from padfuzz.triage.location import as_plan, locations
from padfuzz.triage.names import clash
from padfuzz.triage.probe import same_symptom
from padfuzz.triage.same_cause import same_cause
from padfuzz.triage.wording import reword

MOST_ADDED_WAYS = 16
"""The ways that later runs may add to a finding. Each takes a few kilobytes, and a fault that any op reaches
would gain some every night."""
# Each entry is compared with all the others, and lifting its example takes longer than the rule does.
_with_plan = lru_cache(maxsize=1024)(as_plan)


def covers(finding: Finding, entry: Entry) -> bool:
    """Whether a finding is the cause of another entry's example too.

    For causes with a learnt trigger this is `same_cause`. Little is known of the others.
    """
    other = entry.finding
    seen_together = finding.target == other.target and not set(finding.fails_on).isdisjoint(other.fails_on)
    if not seen_together or finding.state == "fixed":
        return False
    if finding.batched or other.batched:  # A joined model has many ops, and would meet triggers by chance.
        return False
    if finding.unsteady or other.unsteady:
        return _same_unsteady_fault(finding, other)
    if finding.mark and other.mark:
        return finding.mark == other.mark
    if _same_clash_of_names(finding, other):
        return True
    if not finding.learnt or other.is_planless:
        return False
    example = _with_plan(entry.trial)
    if example is None:
        return False
    if other.provisional:
        return same_symptom(finding, other) and any(locations(example, finding.trigger))
    return other.learnt and same_cause(finding, other, example, other.wrong_outputs() or None)


def _same_unsteady_fault(a: Finding, b: Finding) -> bool:
    """Faults that come and go are told apart only by their symptom and their ops."""
    if not a.unsteady or not b.unsteady or not same_symptom(a, b):
        return False
    return a.unsteady.anywhere or b.unsteady.anywhere or not set(a.trigger.ops).isdisjoint(b.trigger.ops)


def _same_clash_of_names(finding: Finding, other: Finding) -> bool:
    """Whether the same code confuses names that differ alike in both, and the other is no worse.

    Had the finding been known first, the other's example would have been a hit of it.
    """
    if not (isinstance(finding.sighting, ByNames) and isinstance(other.sighting, ByNames)):
        return False
    endings = clash(finding.sighting.names)
    clash_alike = bool(endings) and endings == clash(other.sighting.names)
    is_no_worse = severity_of(other.kind).rank >= severity_of(finding.kind).rank
    return clash_alike and finding.passes == other.passes and is_no_worse


def are_duplicates(a: Entry, b: Entry) -> bool:
    """Whether either of two entries covers the other."""
    return covers(a.finding, b) or covers(b.finding, a)


def absorb(finding: Finding, entry: Entry) -> None:
    """Makes a finding stand for another entry of its cause too, with all that is known of both.

    It gains the other's symptoms and severity, so it never comes to look milder. From an entry of its own
    target it also gains the ways, ids, link and note. An entry of another target keeps those for itself.
    Absorbing the same entry again changes nothing.
    """
    other = entry.finding
    before = _what_its_words_tell(finding)
    if other.target == finding.target:
        for way in (way_of(entry), *other.ways) if other.explains_others else ():
            add_way(finding, way)
        add_passes_to_run(finding, other)
        inherit(finding, other)
    if new_kinds := set(other.kinds) - set(finding.kinds):
        finding.also = sorted({*finding.also, *new_kinds})
    if finding.misreading and other.other_outputs:
        finding.other_outputs = True
    finding.severity = worst(finding.severity, other.severity)
    if _what_its_words_tell(finding) != before:
        finding.severity = worst(finding.severity, finding.graded())
        reword(finding)


def add_passes_to_run(finding: Finding, other: Finding) -> None:
    """Gives a finding the optional passes of another too, since it is fixed only once both are."""
    if finding.run_with or other.run_with:
        passes = [*(finding.run_with or finding.passes), *(other.run_with or other.passes)]
        finding.run_with = list(dict.fromkeys(passes))


def _what_its_words_tell(finding: Finding) -> tuple:
    """The facts that absorbing may change, and for which a finding is worded anew."""
    return finding.also, finding.other_outputs, [way for way in finding.ways if not way.added_later]


def inherit(finding: Finding, old: Finding) -> None:
    """Gives a finding the ids, the link and the note of one that it replaces, so that they lead to it."""
    finding.former_ids = sorted({*finding.former_ids, *old.former_ids, old.id} - {finding.id})
    finding.link = finding.link or old.link
    finding.note = finding.note or old.note


def _has_way(finding: Finding, way: Cause) -> bool:
    """Whether a finding has a way with this trigger, symptom and blame."""

    def facts(cause: Cause) -> tuple:
        return cause.trigger, cause.kind, cause.signature, cause.misreading, cause.passes

    return facts(way) in map(facts, (finding, *finding.ways))


def add_way(finding: Finding, way: Way) -> None:
    """Keeps a trigger with its example, so that the next run knows its cases too.

    A later run's way is dropped if the finding has `MOST_ADDED_WAYS` of those.
    """
    finding.severity = worst(finding.severity, way.severity)
    is_full = way.added_later and sum(other.added_later for other in finding.ways) >= MOST_ADDED_WAYS
    if not is_full and not _has_way(finding, way):
        finding.ways = [*finding.ways, replace(way, id=finding.id)]
