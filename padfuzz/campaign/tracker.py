"""One target's findings during a campaign: which are known, new, fixed or regressed, and their hits.

A tracker lives through three phases. `open` takes in how the target did on its stored entries. Then `add`
files each newly explained cause, and `hit` counts the cases of the known ones. `close` decides what is fixed.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Collection, Mapping
from functools import partial

from msgspec.structs import asdict, replace

from padfuzz.campaign.changes import way_of
from padfuzz.campaign.duplicates import absorb, are_duplicates, inherit
from padfuzz.campaign.fixes import is_remainder, what_is_left, why_fixed, why_not_fixed
from padfuzz.campaign.records import TrackedFinding, line_for, refresh
from padfuzz.campaign.replays import Replay, Result, Stored, Verification
from padfuzz.campaign.report import FindingReport
from padfuzz.campaign.stored_ways import further_way, save_way, stored_ways
from padfuzz.campaign.tasks import Discovery, Startup
from padfuzz.environments.spec import Spec
from padfuzz.judge.verdict import Kind, family
from padfuzz.store import history
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry, open_titles
from padfuzz.store.finding import Finding, finding_of
from padfuzz.store.layout import case_files
from padfuzz.targets.base import Role
from padfuzz.triage.batched import batched_id
from padfuzz.triage.cause import Cause, Known, Way
from padfuzz.triage.describe import TargetFacts
from padfuzz.triage.evidence import AsModel, Succession
from padfuzz.triage.identify import precedence
from padfuzz.triage.ids import digest, id_of
from padfuzz.triage.probe import Mismatch, is_distinctive
from padfuzz.triage.unlearnt import provisional
from padfuzz.triage.wording import reword, set_apart

_ENOUGH_COSTLY_HITS = {Kind.HANG: 1, Kind.CRASH: 3}
"""A further hit of these kinds costs a whole time limit or a new worker, so few are enough."""


class FindingTracker:
    """Keeps one target's findings during a campaign, and saves each change to the corpus at once.

    Of `entries` it takes the target's own, and those of targets with these other `names`. If `only` has
    the ids of some, the rest are the *background*, which explains mismatches but is not reported or changed.
    """

    def __init__(
        self,
        corpus: Corpus,
        entries: list[Entry],
        spec: Spec,
        names: Collection[str] = (),
        only: Collection[str] | None = None,
    ) -> None:
        self.corpus = corpus
        self.spec = spec
        self.version = ""
        self.origin = history.PUBLISHED
        self.role = Role.RUNTIME
        self.device = ""
        self._runs_optional_passes = False
        self._records = {
            entry.finding.id: TrackedFinding(entry, stored=True)
            for entry in entries
            if entry.finding.target in (spec.name, *names)
        }
        self._positions = itertools.count()
        for record in self._records.values():
            record.in_background = only is not None and record.id not in only
        self.own = [record.entry for record in self._records.values() if not record.in_background]
        """Its stored entries outside the background, as they were before this run."""
        self.unjudged = [record.entry for record in self._records.values() if record.in_background]
        """The background, until `open_background`. No mismatch may be explained before that."""
        self.unfinished: list[Entry] = []
        """Work for the queue: stored entries whose example fails, and is still to be explained."""
        self.unverified: list[Entry] = []
        """Work for the queue: stored entries whose example passes, and whose fix is still to be verified."""
        self.notices: list[str] = []

    # Views of the records. Each is built anew when it is read.

    @property
    def entries(self) -> dict[str, Entry]:
        """By id, the stored entries and those found since."""
        return {id: record.entry for id, record in self._records.items()}

    @property
    def lines(self) -> dict[str, FindingReport]:
        """By id, the findings that the report lists. Of the background, those are only the regressions."""
        return {
            id: record.line
            for id, record in self._records.items()
            if record.line and (not record.in_background or record.line.status == "regressed")
        }

    @property
    def lines_of_stored(self) -> dict[str, FindingReport]:
        """By id, the lines of the stored findings, with those that the background would have."""
        return {id: record.line for id, record in self._records.items() if record.line and record.stored}

    @property
    def results(self) -> dict[str, Result]:
        """By id, how the target did on each stored example."""
        return {id: record.result for id, record in self._records.items() if record.result}

    @property
    def cases(self) -> dict[str, list[int]]:
        """By id, the numbers of the cases that showed each finding."""
        return {id: record.cases for id, record in self._records.items()}

    @property
    def causes(self) -> list[Cause]:
        """Every way that can explain a mismatch. The list only grows, and has a finding's own way first."""
        ways = {position: way for record in self._records.values() for position, way in record.ways.items()}
        return [ways[position] for position in sorted(ways)]

    @property
    def unsteady(self) -> list[Cause]:
        """The faults that come and go. One whose example now fails differently is left out."""
        return [
            record.finding
            for record in self._records.values()
            if record.finding.unsteady and not record.finding.batched and record.result is not Result.CHANGED
        ]

    @property
    def planless(self) -> list[Way]:
        """The faults that were reduced as models, and whose examples fail as they did."""
        return [
            record.own_way
            for record in self._records.values()
            if isinstance(record.finding.sighting, AsModel)
            and not record.finding.provisional
            and record.result in (None, Result.FAILS)
        ]

    def record_of(self, id: str) -> TrackedFinding:
        """All that is known of the finding with this id."""
        return self._records[id]

    def stored(self) -> list[Stored]:
        """The stored entries, in the form in which a job replays them."""
        return [Stored.of(entry) for entry in self.own]

    def covered(self) -> frozenset[tuple[str, str]]:
        """The families of fault that the target is known to have, each with every op of their triggers."""
        findings = [record.finding for record in self._records.values() if record.is_failing]
        return frozenset(
            (family(finding.kind), op)
            for finding in findings
            for step in finding.trigger.steps
            for op in step.ops
        )

    def saturated(self, enough: int) -> list[Cause]:
        """The causes with `enough` hits, which further cases would only confirm."""
        lines = self.lines
        return [
            cause
            for cause in self.causes
            if lines[cause.id].hits >= min(enough, _ENOUGH_COSTLY_HITS.get(cause.kind, enough))
        ]

    # Opening

    def open(self, startup: Startup) -> None:
        """Takes in how the target did on its stored entries."""
        self.version, self.role, self.device = startup.version, startup.role, startup.device
        self._runs_optional_passes = startup.runs_optional_passes
        self.origin = history.origin_of(self.spec, startup.version, startup.device)
        for entry, replay in zip(self.own, startup.replays, strict=True):
            record = self._take_replay(entry, replay, startup)
            if record.result is Result.PASSES and not self._is_settled(record):
                self.unverified.append(entry)
            if record.needs_explaining:
                self.unfinished.append(entry)

    def open_background(self, startup: Startup) -> None:
        """Takes in how the target did on the `unjudged` entries."""
        for entry, replay in zip(self.unjudged, startup.replays, strict=True):
            self._take_replay(entry, replay, startup)
        self.unjudged = []

    def _take_replay(self, entry: Entry, replay: Replay, startup: Startup) -> TrackedFinding:
        record = self._records[entry.finding.id]
        record.was_fixed = history.is_fixed(entry.finding, self.version, self.origin)
        record.result = self._result_of(record, replay, startup.changed.get(record.id))
        if record.result is Result.FAILS:
            self._observe(record, fails=True)
            for way in stored_ways(entry, startup.lines.get(record.id, ""), self.spec, self.version):
                self._add_way(record, way)
        return record

    def _result_of(self, record: TrackedFinding, replay: Replay, change: str | None) -> Result:
        """What a replay means for a finding. `change` says how its failure differs from the stored one."""
        finding, (result, verdict) = record.finding, replay
        if result is Result.PASSES and history.is_of_another_device(
            finding, self.version, self.device, self.origin
        ):
            found_on = finding.device or "another device"
            self._note(record, f"passes on {self.device}, but is not fixed: it was found on {found_on}")
            return Result.OUT_OF_REACH
        if result is Result.FAILS and change:
            self._note(record, f"is not fixed: its case now {change}")
            return Result.CHANGED
        if result is Result.CHANGED:
            self._note(record, f"is not fixed: its case was a {finding.kind} and is now a {verdict.kind}")
        if verdict.deliberate:
            if not record.in_background:
                self.corpus.withdraw(record.entry, verdict.message, keep=True)
            self._note(record, f"is withdrawn: {verdict.message}")
        elif result is Result.DECLINED:
            what = "is declined" if verdict.declined else "has no verdict"
            self._note(record, f"was not judged, and is not fixed: its case {what} ({verdict.message})")
        return result

    def _is_settled(self, record: TrackedFinding) -> bool:
        """Whether this release is on record as passing. It cannot change, so one verification will do."""
        return self.origin == history.PUBLISHED and self.version in record.finding.passes_on

    def _observe(self, record: TrackedFinding, *, fails: bool) -> FindingReport:
        """Saves how this version did on a stored finding, and gives that its line in the report."""
        status = "fixed"

        def observe(finding: Finding) -> None:
            nonlocal status
            status = history.observe(finding, self.version, fails, self.origin)

        entry = record.entry
        if record.in_background:
            observe(copy.deepcopy(entry.finding))
        # With some passes left out, a right answer says nothing of a fault that shows by default.
        elif fails or not self.spec.passes or entry.finding.run_with:
            entry = self.corpus.update(entry, observe)
        record.line = line_for(entry, self.spec, self.version, status)
        return record.line

    def _note(self, record: TrackedFinding, text: str) -> None:
        if not record.in_background:
            self.notices.append(f"{self.spec.text}: {record.id} {text}.")

    def _add_way(self, record: TrackedFinding, way: Known) -> None:
        record.ways[next(self._positions)] = replace(way, id=record.id)

    # Hits and new findings

    def hit(self, cause_id: str, index: int | None) -> None:
        """Counts a case as a hit of a finding. `index` is None for a case that is not the campaign's own."""
        record = self._records[self._current_id(cause_id)]
        # A fault that comes and goes may not have shown in its own example, and then has no line yet.
        line = record.line or self._observe(record, fails=True)
        if index is not None:
            line.hits += 1
            line.first_case = min(line.first_case or index + 1, index + 1)
            record.cases.append(index)

    def _current_id(self, id: str) -> str:
        """The id of the listed finding that has replaced this one, or else the id itself."""
        listed = [record for record in self._records.values() if record.line]
        if any(record.id == id for record in listed):
            return id
        return next((record.id for record in listed if id in record.finding.former_ids), id)

    def add(self, discovery: Discovery, changed: Entry | None = None) -> str:
        """Files an explained cause, as a new finding or as a way to a known one, and returns the id.

        `changed` is the stored entry from whose example it was learnt, if that now fails differently.
        """
        finding = replace(discovery.finding, id=self._id_for(discovery.finding))
        known = self._records.get(finding.id)
        if known is None or known.line is None:
            finding = self._as_new(finding, discovery.files, changed)
            known = self._records.get(finding.id)
        entry = Entry.in_memory(self.corpus.folder, finding, discovery.files)
        if known and (known.stored or not finding.explains_others):
            self.hit(known.id, None)
            if finding.explains_others:
                self._add_way_to_stored(known, entry)
            return known.id
        return self._add_to_this_run(entry, discovery.files, known).id

    def _id_for(self, finding: Finding) -> str:
        """The id that triage gave a finding, brought up to date with what the tracker has done since."""
        id = self._current_id(finding.id)
        if id != finding.id and finding.learnt:
            # A former id proves no duplicate of a stored finding, which triage has just kept this one out of.
            # Nor does one that is made from settings, since two causes can need the same.
            is_stored = id in self.results
            if is_stored or not (finding.misreading or is_distinctive(finding)):
                return self._free_id(finding.id)
        if finding.batched:
            of_any_op = batched_id(finding.target, finding.kind)
            return of_any_op if of_any_op in self.lines | self.lines_of_stored else id
        if finding.provisional and id in self.results:  # An unexplained case is no hit of a stored entry.
            return self._free_id(id)
        return id

    def _free_id(self, id: str) -> str:
        """This id, or one made from it, that no finding has or has had."""
        taken = {
            other for record in self._records.values() for other in (record.id, *record.finding.former_ids)
        }
        while id in taken:
            id = digest(id, "again")
        return id

    def _as_new(self, finding: Finding, files: Mapping[str, bytes], changed: Entry | None) -> Finding:
        """A finding with all that a new entry says besides: where it was found, and what it follows."""
        finding = replace(finding, found_in=self.origin.key)
        if changed:
            finding.follows = changed.finding.id
            finding.succession = Succession(was=changed.finding.kind)
        elif old := self._partly_fixed(Entry.in_memory(self.corpus.folder, finding, files)):
            finding.follows = old.id
            finding.succession = what_is_left(finding, old)
        # Only a stored entry whose case fails as it did describes a fault. An unsteady one may pass by luck.
        results = self.results
        while results.get(finding.id, Result.FAILS) is not Result.FAILS and not finding.unsteady:
            finding.id = digest(finding.id, "again")
        reword(finding)
        return finding

    def _partly_fixed(self, new: Entry) -> Finding | None:
        """The stored finding of which a new one is what a fix has left, if any."""
        passing = [record.finding for record in self._with(Result.PASSES) if record.line is None]
        candidates = [old for old in passing if is_remainder(new.finding, new.trial, old)]
        # The one with the same id fits best. After that, an original is preferred to an earlier remainder.
        return min(candidates, key=lambda old: (old.id != new.finding.id, bool(old.follows)), default=None)

    def _with(self, result: Result) -> list[TrackedFinding]:
        return [record for record in self._records.values() if record.result is result]

    def _add_way_to_stored(self, record: TrackedFinding, entry: Entry) -> None:
        """Notes a further way to a stored finding. It is saved unless another file or build has shown it."""
        self._add_way(record, further_way(entry, record.finding, record.ways.values(), self.spec))
        if not record.in_background and record.finding.found_in == self.origin.key:
            record.entry = self.corpus.update(record.entry, partial(save_way, entry=entry))

    def _add_to_this_run(
        self, entry: Entry, files: Mapping[str, bytes], named: TrackedFinding | None
    ) -> TrackedFinding:
        """Files a cause among this run's findings. `named` is the one that triage took it for, if any.

        Of all the ways to one cause, the first by `precedence` is the finding, and absorbs the others.
        """
        duplicates = self._duplicates_of(entry)
        finding = entry.finding
        home = named
        if named is None:
            home = next((d for d in duplicates if precedence(d.finding) <= precedence(finding)), None)
        elif named in duplicates and self._may_replace(finding, named):
            finding = replace(finding, id=id_of(finding), found_in=self.origin.key)
            home = None
        if home:
            as_a_way = Entry.in_memory(self.corpus.folder, replace(finding, id=home.id), files)
            self._absorb(home, as_a_way)
            self._add_way(home, Known(**asdict(way_of(as_a_way))))
            return home
        replaced = [d for d in duplicates if precedence(finding) < precedence(d.finding)]
        record = self._save(finding, files, replaced)
        for old in replaced:
            self._replace(old, record)
        return record

    def _may_replace(self, way: Finding, record: TrackedFinding) -> bool:
        """Whether a further way to a finding comes first by `precedence`, and would give it another id."""
        id = id_of(way)
        return precedence(way) < precedence(record.finding) and self._free_id(id) == id

    def _duplicates_of(self, entry: Entry) -> list[TrackedFinding]:
        """This run's findings that have the same cause as an entry. What a fix has left stands apart."""

        def is_comparable(finding: Finding) -> bool:
            return bool(finding.learnt or finding.mark) and not finding.follows

        if not is_comparable(entry.finding):
            return []
        records = (record for record in self._records.values() if not record.stored)
        return [r for r in records if is_comparable(r.finding) and are_duplicates(r.entry, entry)]

    def _save(
        self, finding: Finding, files: Mapping[str, bytes], replaced: Collection[TrackedFinding] = ()
    ) -> TrackedFinding:
        """Saves a new finding, with a title that no other has but those that it is about to replace."""
        others = (record.entry for record in self._records.values() if record not in replaced)
        set_apart(finding, open_titles(finding.target, others))
        entry = self.corpus.add(finding, files)
        entry = self.corpus.update(entry, lambda saved: history.record(saved, self.version, True))
        record = TrackedFinding(entry, line=line_for(entry, self.spec, self.version, "new"))
        self._records[finding.id] = record
        if finding.explains_others:
            self._add_way(
                record, Known(**asdict(way_of(Entry.in_memory(self.corpus.folder, finding, files))))
            )
        return record

    def _absorb(self, record: TrackedFinding, other: Entry) -> None:
        record.entry = self.corpus.update(record.entry, partial(absorb, entry=other))
        if record.line:
            refresh(record.line, record.finding)

    def _replace(self, old: TrackedFinding, heir: TrackedFinding) -> None:
        """Makes a finding of this run one more way to another, which takes over its id and its hits."""
        self._absorb(heir, old.entry)
        # The heir's own way moves to the earliest of their positions, since triage compares with the first.
        positions = sorted([*heir.ways, *old.ways])
        ways = [*heir.ways.values(), *(replace(way, id=heir.id) for way in old.ways.values())]
        heir.ways = dict(zip(positions, ways, strict=True))
        self.withdraw(old.id, heir.id)

    def save_unexplained(self, mismatch: Mismatch, why: str) -> str:
        """Saves a case as it is, as a provisional finding, and returns its id. The target is not asked.

        `why` ends up in the explanation. One case of this run stands for all with its kind and its op, since
        those are likely to have one cause.
        """
        cause = provisional(TargetFacts(self.spec, self.version, self.role), mismatch, why).cause
        for record in self._records.values():
            other = record.finding
            alike = (other.kind, other.trigger.ops) == (cause.kind, cause.trigger.ops)
            if other.provisional and not record.stored and alike:
                return record.id
        finding = finding_of(cause, mismatch, self.version, [], mismatch.verdict.after)
        if self._runs_optional_passes:  # Nothing says yet that the default passes show it.
            finding.run_with = list(self.spec.passes or ())
        finding.id = self._free_id(cause.id)
        finding.device = self.device
        finding.found_in = self.origin.key
        files = case_files(mismatch.trial, mismatch.verdict.expected)
        with contextlib.suppress(Exception):  # The case may be one on which padfuzz has just failed.
            finding = self._as_new(finding, files, None)
        return self._save(finding, files).id

    def withdraw(self, id: str, heir: str | None = None) -> None:
        """Takes out a finding of this run. `heir` is the one that its case has turned out to be a hit of."""
        record = self._records.pop(id)
        if heir is None:
            self.corpus.withdraw(record.entry, "its failure did not repeat")
            return
        successor = self._records[self._current_id(heir)]
        successor.entry = self.corpus.replace(record.entry, successor.entry)
        for index in record.cases:
            self.hit(successor.id, index)

    # Stored entries that were explained or verified in this run

    def settle(self, entry: Entry, cause_id: str) -> None:
        """Notes the cause of a stored entry's example. A provisional entry is replaced by that cause's."""
        old = self._records[entry.finding.id]
        heir = self._records[self._current_id(cause_id)]
        old.explained_by = heir.id
        if heir is old or old.result is not Result.FAILS:
            return
        if heir.in_background:
            self._note(old, f"has the cause of {heir.id}; replay the two together to merge them")
        else:
            self.inherit(cause_id, entry.finding)
            self._replace_provisional(old, heir)

    def inherit(self, id: str, old: Finding) -> None:
        """Gives a finding the ids, the link and the note of an old one whose example has led to it."""
        record = self._records[self._current_id(id)]
        record.entry = self.corpus.update(record.entry, partial(inherit, old=old))

    def _replace_provisional(self, old: TrackedFinding, heir: TrackedFinding) -> None:
        heir.entry = self.corpus.replace(old.entry, heir.entry)
        before, line = old.line, heir.line
        old.line = None
        assert before and line
        line.link, line.note = heir.finding.link, heir.finding.note
        # The fault was reported when it was saved, so it is not new again unless it has proved to be worse.
        if line.status != "regressed" and line.severity.rank >= before.severity.rank:
            line.status = before.status

    def note_verification(self, id: str, verification: Verification) -> None:
        """Records how the cases across a passing entry's trigger did."""
        self._records[id].verification = verification

    # Closing

    def close(self) -> None:
        """Decides which stored findings are fixed. Until now, a case could have shown a remainder."""
        for record in self._with(Result.PASSES):
            if record.line is None and not record.in_background:
                self._conclude(record)
        for record in self._with(Result.CHANGED):
            if not record.explained_by and not record.in_background:
                self._report(
                    record, "regressed", "its case now fails in another way, which is not yet explained"
                )

    def _report(self, record: TrackedFinding, status: str, remark: str) -> FindingReport:
        """Gives a stored finding a line in the report, without changing its entry."""
        record.line = replace(line_for(record.entry, self.spec, self.version, status), remark=remark)
        return record.line

    def _conclude(self, record: TrackedFinding) -> None:
        """Reports a finding whose example passes as fixed or as still known, or says why it cannot tell."""
        verification, unsteady = record.verification, record.finding.unsteady
        if remainders := ", ".join(self._remainders_of(record.id)):
            remark = f"partly fixed: its own case passes, and {remainders} is what is left"
            line = self._report(record, "known", remark)
        elif unsteady and not unsteady.repeated:
            line = self._report(
                record, "known", "not seen this time, but it is too rare for that to show a fix"
            )
        elif self._is_settled(record):
            line = self._observe(record, fails=False)
        elif reason := why_not_fixed(verification):
            self._note(record, reason)
            return
        else:
            assert verification
            line = self._observe(record, fails=False)
            line.remark = why_fixed(verification)
        if verification:
            line.verified = verification.right
            if verification.rewrites_lost:
                line.rewrite_lost = True
                line.remark += f"; but {verification.rewrites_lost}"
                self._note(record, f"passes, but {verification.rewrites_lost}")

    def _remainders_of(self, id: str) -> list[str]:
        """The ids of the findings that still fail and follow this one, directly or through others."""
        lineage = [id]
        for ancestor in lineage:  # The list grows while it is walked.
            for record in self._records.values():
                if record.finding.follows == ancestor and record.id not in lineage:
                    lineage.append(record.id)
        return [other for other in lineage[1:] if self._records[other].is_failing]
