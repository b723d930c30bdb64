"""The records of one target's findings during a campaign: how the stored entries did, and the hits of each.

`open` takes in how the target did on its stored entries, and `hit` counts the cases of a known finding. Two
other modules work on a tracker: `filing` adds each newly explained cause, and `closing` decides at the end
what is fixed.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Collection

from msgspec.structs import replace

from padfuzz.campaign.records import TrackedFinding, line_for
from padfuzz.campaign.replays import Replay, Result, Stored, Verification
from padfuzz.campaign.report import FindingReport
from padfuzz.campaign.stored_ways import stored_ways
from padfuzz.campaign.tasks import Startup
from padfuzz.environments.spec import Spec
from padfuzz.judge.verdict import Kind, family
from padfuzz.store import history
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause, Known, Way
from padfuzz.triage.evidence import AsModel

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
        self.runs_optional_passes = False
        self.records = {
            entry.finding.id: TrackedFinding(entry, stored=True)
            for entry in entries
            if entry.finding.target in (spec.name, *names)
        }
        """By id, all that is known of each stored finding, and of each that was found since."""
        self._positions = itertools.count()
        for record in self.records.values():
            record.in_background = only is not None and record.id not in only
        self.own = [record.entry for record in self.records.values() if not record.in_background]
        """Its stored entries outside the background, as they were before this run."""
        self.unjudged = [record.entry for record in self.records.values() if record.in_background]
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
        return {id: record.entry for id, record in self.records.items()}

    @property
    def lines(self) -> dict[str, FindingReport]:
        """By id, the findings that the report lists. Of the background, those are only the regressions."""
        return {
            id: record.line
            for id, record in self.records.items()
            if record.line and (not record.in_background or record.line.status == "regressed")
        }

    @property
    def lines_of_stored(self) -> dict[str, FindingReport]:
        """By id, the lines of the stored findings, with those that the background would have."""
        return {id: record.line for id, record in self.records.items() if record.line and record.stored}

    @property
    def results(self) -> dict[str, Result]:
        """By id, how the target did on each stored example."""
        return {id: record.result for id, record in self.records.items() if record.result}

    @property
    def cases(self) -> dict[str, list[int]]:
        """By id, the numbers of the cases that showed each finding."""
        return {id: record.cases for id, record in self.records.items()}

    @property
    def causes(self) -> list[Cause]:
        """Every way that can explain a mismatch. The list only grows, and has a finding's own way first."""
        ways = {position: way for record in self.records.values() for position, way in record.ways.items()}
        return [ways[position] for position in sorted(ways)]

    @property
    def unsteady(self) -> list[Cause]:
        """The faults that come and go. One whose example now fails differently is left out."""
        return [
            record.finding
            for record in self.records.values()
            if record.finding.unsteady and not record.finding.batched and record.result is not Result.CHANGED
        ]

    @property
    def planless(self) -> list[Way]:
        """The faults that were reduced as models, and whose examples fail as they did."""
        return [
            record.own_way
            for record in self.records.values()
            if isinstance(record.finding.sighting, AsModel)
            and not record.finding.provisional
            and record.result in (None, Result.FAILS)
        ]

    def with_result(self, result: Result) -> list[TrackedFinding]:
        """The stored findings on whose examples the target had this result."""
        return [record for record in self.records.values() if record.result is result]

    def stored(self) -> list[Stored]:
        """The stored entries, in the form in which a job replays them."""
        return [Stored.of(entry) for entry in self.own]

    def covered(self) -> frozenset[tuple[str, str]]:
        """The families of fault that the target is known to have, each with every op of their triggers."""
        findings = [record.finding for record in self.records.values() if record.is_failing]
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
        self.runs_optional_passes = startup.runs_optional_passes
        self.origin = history.origin_of(self.spec, startup.version, startup.device)
        for entry, replay in zip(self.own, startup.replays, strict=True):
            record = self._take_replay(entry, replay, startup)
            if record.result is Result.PASSES and not self.is_known_to_pass(record):
                self.unverified.append(entry)
            if record.needs_explaining:
                self.unfinished.append(entry)

    def open_background(self, startup: Startup) -> None:
        """Takes in how the target did on the `unjudged` entries."""
        for entry, replay in zip(self.unjudged, startup.replays, strict=True):
            self._take_replay(entry, replay, startup)
        self.unjudged = []

    def _take_replay(self, entry: Entry, replay: Replay, startup: Startup) -> TrackedFinding:
        record = self.records[entry.finding.id]
        record.was_fixed = history.is_fixed(entry.finding, self.version, self.origin)
        record.result = self._result_of(record, replay, startup.changed.get(record.id))
        if record.result is Result.FAILS:
            self.observe(record, fails=True)
            for way in stored_ways(entry, startup.lines.get(record.id, ""), self.spec, self.version):
                self.add_way(record, way)
        return record

    def _result_of(self, record: TrackedFinding, replay: Replay, change: str | None) -> Result:
        """What a replay means for a finding. `change` says how its failure differs from the stored one."""
        finding, (result, verdict) = record.finding, replay
        if result is Result.PASSES and history.is_of_another_device(
            finding, self.version, self.device, self.origin
        ):
            found_on = finding.device or "another device"
            self.note(record, f"passes on {self.device}, but is not fixed: it was found on {found_on}")
            return Result.OUT_OF_REACH
        if result is Result.FAILS and change:
            self.note(record, f"is not fixed: its case now {change}")
            return Result.CHANGED
        if result is Result.CHANGED:
            self.note(record, f"is not fixed: its case was a {finding.kind} and is now a {verdict.kind}")
        if verdict.deliberate:
            if not record.in_background:
                self.corpus.withdraw(record.entry, verdict.message, keep=True)
            self.note(record, f"is withdrawn: {verdict.message}")
        elif result is Result.DECLINED:
            what = "is declined" if verdict.declined else "has no verdict"
            self.note(record, f"was not judged, and is not fixed: its case {what} ({verdict.message})")
        return result

    def is_known_to_pass(self, record: TrackedFinding) -> bool:
        """Whether this release is on record as passing. It cannot change, so one verification will do."""
        return self.origin == history.PUBLISHED and self.version in record.finding.passes_on

    # Changing and finding one record

    def observe(self, record: TrackedFinding, *, fails: bool) -> FindingReport:
        """Saves how this version did on a stored finding, and gives that its line in the report."""
        status = "fixed"

        def add_to_history(finding: Finding) -> None:
            nonlocal status
            status = history.observe(finding, self.version, fails, self.origin)

        entry = record.entry
        if record.in_background:
            add_to_history(copy.deepcopy(entry.finding))
        # With some passes left out, a right answer says nothing of a fault that shows by default.
        elif fails or not self.spec.passes or entry.finding.run_with:
            entry = self.corpus.update(entry, add_to_history)
        record.line = line_for(entry, self.spec, self.version, status)
        return record.line

    def note(self, record: TrackedFinding, text: str) -> None:
        """Adds a notice that has a finding as the subject of `text`, unless that is in the background."""
        if not record.in_background:
            self.notices.append(f"{self.spec.text}: {record.id} {text}.")

    def add_way(self, record: TrackedFinding, way: Known) -> None:
        """Gives a finding one more way that can explain a mismatch. It comes last in `causes`."""
        record.ways[next(self._positions)] = replace(way, id=record.id)

    def hit(self, cause_id: str, index: int | None) -> None:
        """Counts a case as a hit of a finding. `index` is None for a case that is not the campaign's own."""
        record = self.records[self.current_id(cause_id)]
        # A fault that comes and goes may not have shown in its own example, and then has no line yet.
        line = record.line or self.observe(record, fails=True)
        if index is not None:
            line.hits += 1
            line.first_case = min(line.first_case or index + 1, index + 1)
            record.cases.append(index)

    def current_id(self, id: str) -> str:
        """The id of the listed finding that has replaced this one, or else the id itself."""
        listed = [record for record in self.records.values() if record.line]
        if any(record.id == id for record in listed):
            return id
        return next((record.id for record in listed if id in record.finding.former_ids), id)

    def note_verification(self, id: str, verification: Verification) -> None:
        """Records how the cases across a passing entry's trigger did."""
        self.records[id].verification = verification
