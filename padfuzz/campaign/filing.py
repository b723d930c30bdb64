"""Filing what triage has explained among a target's findings: as a new finding, or as a way to a known one.

This is where a finding gets its final id, and where two findings with one cause become one. Each function
takes the target's tracker, and saves its changes to the corpus at once.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from functools import partial

from msgspec.structs import asdict, replace

from padfuzz.campaign.changes import way_of
from padfuzz.campaign.duplicates import absorb, are_duplicates, inherit
from padfuzz.campaign.fixes import is_remainder, what_is_left
from padfuzz.campaign.records import TrackedFinding, line_for, refresh
from padfuzz.campaign.replays import Result
from padfuzz.campaign.stored_ways import further_way, save_way
from padfuzz.campaign.tasks import Discovery
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.store import history
from padfuzz.store.entry import Entry, open_titles
from padfuzz.store.finding import Finding, finding_of
from padfuzz.store.layout import case_files
from padfuzz.triage.batched import batched_id
from padfuzz.triage.cause import Cause, Known
from padfuzz.triage.describe import TargetFacts
from padfuzz.triage.evidence import Succession
from padfuzz.triage.identify import precedence
from padfuzz.triage.ids import digest, id_of
from padfuzz.triage.location import as_plan
from padfuzz.triage.probe import Mismatch, is_distinctive
from padfuzz.triage.unlearnt import provisional
from padfuzz.triage.unsteady import is_lucky_hit
from padfuzz.triage.wording import reword, set_apart


def add(tracker: FindingTracker, discovery: Discovery, changed: Entry | None = None) -> str:
    """Files an explained cause, as a new finding or as a way to a known one, and returns the id.

    `changed` is the stored entry from whose example it was learnt, if that now fails differently.
    """
    finding = replace(discovery.finding, id=_id_for(tracker, discovery.finding))
    known = tracker.records.get(finding.id)
    if known is None or known.line is None:
        finding = _as_new(tracker, finding, discovery.files, changed)
        known = tracker.records.get(finding.id)
    entry = Entry.in_memory(tracker.corpus.folder, finding, discovery.files)
    if known and (known.stored or not finding.explains_others):
        tracker.hit(known.id, None)
        if finding.explains_others:
            _add_way_to_stored(tracker, known, entry)
        return known.id
    return _add_to_this_run(tracker, entry, discovery.files, known).id


def _id_for(tracker: FindingTracker, finding: Finding) -> str:
    """The id that triage gave a finding, brought up to date with what the tracker has done since."""
    id = tracker.current_id(finding.id)
    if id != finding.id and finding.learnt:
        # A former id proves no duplicate of a stored finding, which triage has just kept this one out of.
        # Nor does one that is made from settings, since two causes can need the same.
        is_stored = id in tracker.results
        if is_stored or not (finding.misreading or is_distinctive(finding)):
            return _free_id(tracker, finding.id)
    if finding.batched:
        of_any_op = batched_id(finding.target, finding.kind)
        return of_any_op if of_any_op in tracker.lines | tracker.lines_of_stored else id
    if finding.provisional and id in tracker.results:  # An unexplained case is no hit of a stored entry.
        return _free_id(tracker, id)
    return id


def _free_id(tracker: FindingTracker, id: str) -> str:
    """This id, or one made from it, that no finding has or has had."""
    taken = {
        other for record in tracker.records.values() for other in (record.id, *record.finding.former_ids)
    }
    while id in taken:
        id = digest(id, "again")
    return id


def _as_new(
    tracker: FindingTracker, finding: Finding, files: Mapping[str, bytes], changed: Entry | None
) -> Finding:
    """A finding with all that a new entry says besides: where it was found, and what it follows."""
    finding = replace(finding, found_in=tracker.origin.key)
    if changed:
        finding.follows = changed.finding.id
        finding.succession = Succession(was=changed.finding.kind)
    elif old := _partly_fixed(tracker, Entry.in_memory(tracker.corpus.folder, finding, files)):
        finding.follows = old.id
        finding.succession = what_is_left(finding, old)
    # Only a stored entry whose case fails as it did describes a fault. An unsteady one may pass by luck.
    results = tracker.results
    while results.get(finding.id, Result.FAILS) is not Result.FAILS and not finding.unsteady:
        finding.id = digest(finding.id, "again")
    reword(finding)
    return finding


def _partly_fixed(tracker: FindingTracker, new: Entry) -> Finding | None:
    """The stored finding of which a new one is what a fix has left, if any."""
    passing = [record.finding for record in tracker.with_result(Result.PASSES) if record.line is None]
    candidates = [old for old in passing if is_remainder(new.finding, new.trial, old)]
    # The one with the same id fits best. After that, an original is preferred to an earlier remainder.
    return min(candidates, key=lambda old: (old.id != new.finding.id, bool(old.follows)), default=None)


def _add_way_to_stored(tracker: FindingTracker, record: TrackedFinding, entry: Entry) -> None:
    """Notes a further way to a stored finding. It is saved unless another file or build has shown it."""
    tracker.add_way(record, further_way(entry, record.finding, record.ways.values(), tracker.spec))
    if not record.in_background and record.finding.found_in == tracker.origin.key:
        record.entry = tracker.corpus.update(record.entry, partial(save_way, entry=entry))


def _add_to_this_run(
    tracker: FindingTracker, entry: Entry, files: Mapping[str, bytes], named: TrackedFinding | None
) -> TrackedFinding:
    """Files a cause among this run's findings. `named` is the one that triage took it for, if any.

    Of all the ways to one cause, the first by `precedence` is the finding, and absorbs the others.
    """
    duplicates = _duplicates_of(tracker, entry)
    finding = entry.finding
    home = named
    if named is None:
        home = next((d for d in duplicates if precedence(d.finding) <= precedence(finding)), None)
    elif named in duplicates and _may_replace(tracker, finding, named):
        finding = replace(finding, id=id_of(finding), found_in=tracker.origin.key)
        home = None
    if home:
        as_a_way = Entry.in_memory(tracker.corpus.folder, replace(finding, id=home.id), files)
        _absorb(tracker, home, as_a_way)
        tracker.add_way(home, Known(**asdict(way_of(as_a_way))))
        return home
    replaced = [d for d in duplicates if precedence(finding) < precedence(d.finding)]
    record = _save(tracker, finding, files, replaced)
    for old in replaced:
        _replace(tracker, old, record)
    return record


def _may_replace(tracker: FindingTracker, way: Finding, record: TrackedFinding) -> bool:
    """Whether a further way to a finding comes first by `precedence`, and would give it another id."""
    id = id_of(way)
    return precedence(way) < precedence(record.finding) and _free_id(tracker, id) == id


def _duplicates_of(tracker: FindingTracker, entry: Entry) -> list[TrackedFinding]:
    """This run's findings that have the same cause as an entry. What a fix has left stands apart."""

    def is_comparable(finding: Finding) -> bool:
        return bool(finding.learnt or finding.mark) and not finding.follows

    if not is_comparable(entry.finding):
        return []
    records = (record for record in tracker.records.values() if not record.stored)
    return [
        record
        for record in records
        if (is_comparable(record.finding) and are_duplicates(record.entry, entry))
        or is_lucky_case_of(entry.finding, record.entry)
    ]


def is_lucky_case_of(steady: Cause, entry: Entry) -> bool:
    """Whether an entry that comes and goes would have been a hit of a steady cause, had that been known."""
    example = as_plan(entry.trial) if entry.finding.unsteady and not entry.finding.batched else None
    return example is not None and is_lucky_hit(steady, example, entry.finding)


def _save(
    tracker: FindingTracker,
    finding: Finding,
    files: Mapping[str, bytes],
    replaced: Collection[TrackedFinding] = (),
) -> TrackedFinding:
    """Saves a new finding, with a title that no other has but those that it is about to replace."""
    others = (record.entry for record in tracker.records.values() if record not in replaced)
    set_apart(finding, open_titles(finding.target, others))
    entry = tracker.corpus.add(finding, files)
    entry = tracker.corpus.update(entry, lambda saved: history.record(saved, tracker.version, True))
    record = TrackedFinding(entry, line=line_for(entry, tracker.spec, tracker.version, "new"))
    tracker.records[finding.id] = record
    if finding.explains_others:
        own_way = way_of(Entry.in_memory(tracker.corpus.folder, finding, files))
        tracker.add_way(record, Known(**asdict(own_way)))
    return record


def _absorb(tracker: FindingTracker, record: TrackedFinding, other: Entry) -> None:
    """Makes a finding stand for another entry of its cause too, in the corpus and in the report."""
    record.entry = tracker.corpus.update(record.entry, partial(absorb, entry=other))
    if record.line:
        refresh(record.line, record.finding)


def _replace(tracker: FindingTracker, old: TrackedFinding, heir: TrackedFinding) -> None:
    """Makes a finding of this run one more way to another, which takes over its id and its hits."""
    _absorb(tracker, heir, old.entry)
    # The heir's own way moves to the earliest of their positions, since triage compares with the first.
    positions = sorted([*heir.ways, *old.ways])
    ways = [*heir.ways.values(), *(replace(way, id=heir.id) for way in old.ways.values())]
    heir.ways = dict(zip(positions, ways, strict=True))
    withdraw(tracker, old.id, heir.id)


def save_unexplained(tracker: FindingTracker, mismatch: Mismatch, why: str) -> str:
    """Saves a case as it is, as a provisional finding, and returns its id. The target is not asked.

    `why` ends up in the explanation. One case of this run stands for all with its kind and its op, since
    those are likely to have one cause.
    """
    cause = provisional(TargetFacts(tracker.spec, tracker.version, tracker.role), mismatch, why).cause
    for record in tracker.records.values():
        other = record.finding
        alike = (other.kind, other.trigger.ops) == (cause.kind, cause.trigger.ops)
        if other.provisional and not record.stored and alike:
            return record.id
    finding = finding_of(cause, mismatch, tracker.version, [], mismatch.verdict.after)
    if tracker.runs_optional_passes:  # Nothing says yet that the default passes show it.
        finding.run_with = list(tracker.spec.passes or ())
    finding.id = _free_id(tracker, cause.id)
    finding.device = tracker.device
    finding.found_in = tracker.origin.key
    files = case_files(mismatch.trial, mismatch.verdict.expected)
    with contextlib.suppress(Exception):  # The case may be one on which padfuzz has just failed.
        finding = _as_new(tracker, finding, files, None)
    return _save(tracker, finding, files).id


def withdraw(tracker: FindingTracker, id: str, heir: str | None = None) -> None:
    """Takes out a finding of this run. `heir` is the one that its case has turned out to be a hit of."""
    record = tracker.records.pop(id)
    if heir is None:
        tracker.corpus.withdraw(record.entry, "its failure did not repeat")
        return
    successor = tracker.records[tracker.current_id(heir)]
    successor.entry = tracker.corpus.replace(record.entry, successor.entry)
    for index in record.cases:
        tracker.hit(successor.id, index)


def settle(tracker: FindingTracker, entry: Entry, cause_id: str) -> None:
    """Notes the cause of a stored entry's example. A provisional entry is replaced by that cause's."""
    old = tracker.records[entry.finding.id]
    heir = tracker.records[tracker.current_id(cause_id)]
    old.explained_by = heir.id
    if heir is old or old.result is not Result.FAILS:
        return
    if heir.in_background:
        tracker.note(old, f"has the cause of {heir.id}; replay the two together to merge them")
    else:
        inherit_from(tracker, cause_id, entry.finding)
        _replace_provisional(tracker, old, heir)


def inherit_from(tracker: FindingTracker, id: str, old: Finding) -> None:
    """Gives a finding the ids, the link and the note of an old one whose example has led to it."""
    record = tracker.records[tracker.current_id(id)]
    record.entry = tracker.corpus.update(record.entry, partial(inherit, old=old))


def _replace_provisional(tracker: FindingTracker, old: TrackedFinding, heir: TrackedFinding) -> None:
    """Replaces a stored provisional entry by the finding that explains its example."""
    heir.entry = tracker.corpus.replace(old.entry, heir.entry)
    before, line = old.line, heir.line
    old.line = None
    assert before and line
    line.link, line.note = heir.finding.link, heir.finding.note
    # The fault was reported when it was saved, so it is not new again unless it has proved to be worse.
    if line.status != "regressed" and line.severity.rank >= before.severity.rank:
        line.status = before.status
