"""One target's findings during a campaign: which are known, new, fixed or regressed, and their hits."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial

from msgspec.structs import asdict, replace

from padfuzz.campaign.changes import known_ways, way_of
from padfuzz.campaign.duplicates import inherit, place_new, place_way, widen
from padfuzz.campaign.remainders import is_remainder, what_is_left
from padfuzz.campaign.replays import CASES, Result, Stored, Verification
from padfuzz.campaign.report import FindingReport
from padfuzz.campaign.tasks import Discovery, Startup
from padfuzz.environments.spec import Spec
from padfuzz.judge.verdict import Kind, family
from padfuzz.store import history
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry, Finding, case_files, finding_of, open_titles
from padfuzz.targets.base import Role
from padfuzz.triage.batched import batched_id
from padfuzz.triage.cause import Cause, Known, Way
from padfuzz.triage.evidence import Succession
from padfuzz.triage.identify import digest, id_of
from padfuzz.triage.pipeline import TargetFacts
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.unlearnt import provisional
from padfuzz.triage.wording import reword, set_apart


def _cause(finding: Finding) -> Cause:
    return Cause(**{name: getattr(finding, name) for name in Cause.__struct_fields__})


def _known(way: Way) -> Known:
    return Known(**asdict(way))


def line_for(entry: Entry, spec: Spec, version: str, status: str) -> FindingReport:
    shared = {
        name: getattr(entry.finding, name)
        for name in FindingReport.__struct_fields__
        if hasattr(entry.finding, name)
    }
    path, unsteady = "" if entry.unsaved else str(entry.folder), entry.finding.unsteady
    ops = list(dict.fromkeys(op for step in entry.finding.trigger.steps for op in step.ops))
    line = FindingReport(**shared, spec=spec.text, version=version, status=status, path=path, ops=ops)
    return replace(line, failed=unsteady.failed, calls=unsteady.calls) if unsteady else line


class FindingTracker:
    def __init__(self, corpus: Corpus, entries: list[Entry], spec: Spec, names: Collection[str] = ()) -> None:
        """The entries of targets with these `names` count as its own too."""
        self.corpus, self.spec, self.version, self.origin = corpus, spec, "", history.PUBLISHED
        own = (entry for entry in entries if entry.finding.target in (spec.name, *names))
        self.own = list({entry.finding.id: entry for entry in own}.values())
        self.entries = {entry.finding.id: entry for entry in self.own}
        """Its own, and those found since."""
        self.role, self.device = Role.RUNTIME, ""
        self.results: dict[str, Result] = {}
        self.causes: list[Cause] = []
        """Those that can explain a mismatch. A cause is here once for each way to it."""
        self.unsteady: list[Cause] = []
        self.lines: dict[str, FindingReport] = {}
        self.cases: dict[str, list[int]] = defaultdict(list)
        """By cause, the numbers of the cases that showed it."""
        self.unfinished: list[Entry] = []
        """Those whose case fails, and is still to be explained."""
        self.unverified: list[Entry] = []
        self.verifications: dict[str, Verification] = {}
        self.notices: list[str] = []
        self._explained: set[str] = set()

    def stored(self) -> list[Stored]:
        return list(map(Stored.of, self.own))

    def _observe(self, entry: Entry, fails: bool) -> FindingReport:
        statuses: list[str] = []
        # With some passes left out, a right answer says nothing of the whole target.
        if fails or not self.spec.passes:
            entry = self.corpus.update(
                entry, lambda f: statuses.append(history.observe(f, self.version, fails, self.origin))
            )
        line = line_for(entry, self.spec, self.version, statuses[0] if statuses else "fixed")
        self.lines[line.id] = line
        return line

    def _note(self, entry: Entry, text: str) -> None:
        self.notices.append(f"{self.spec.text}: {entry.finding.id} {text}.")

    def open(self, startup: Startup) -> None:
        """Takes in how the target did on its own entries."""
        self.version, self.role, self.device = startup.version, startup.role, startup.device
        self.origin = history.origin_of(self.spec, startup.version, startup.device)
        for entry, (result, verdict) in zip(self.own, startup.replays, strict=True):
            finding = entry.finding
            foreign = history.is_of_another_device(finding, self.version, startup.device, self.origin)
            if result is Result.PASSES and foreign:
                result = Result.OUT_OF_REACH
                found_on = finding.device or "another device"
                self._note(entry, f"passes on {startup.device}, but is not fixed: it was found on {found_on}")
            if result is Result.CHANGED:
                self._note(entry, f"is not fixed: its case was a {finding.kind} and is now a {verdict.kind}")
            elif result is Result.FAILS and finding.id in startup.changed:
                result = Result.CHANGED
                self._note(entry, f"is not fixed: its case now {startup.changed[finding.id]}")
            self.results[finding.id] = result
            if result is Result.FAILS:
                self._observe(entry, True)
                self.causes += known_ways(entry, startup.lines.get(finding.id, ""))
            if finding.batched:
                pass  # Its joined model cannot be explained, and it explains no case that fails alone.
            elif result is Result.CHANGED or (result is Result.FAILS and finding.provisional):
                self.unfinished.append(entry)
            elif finding.unsteady:
                self.unsteady.append(_cause(finding))
            if result is Result.DECLINED:
                what = "is declined" if verdict.declined else "has no verdict"
                self._note(entry, f"was not judged, and is not fixed: its case {what} ({verdict.message})")
            elif result is Result.PASSES and not self._is_settled(finding):
                self.unverified.append(entry)

    def _is_settled(self, finding: Finding) -> bool:
        """A release does not change, so one that is on record as passing is not tried anew each night."""
        return self.origin == history.PUBLISHED and self.version in finding.passes_on

    def _with(self, *results: Result) -> list[Entry]:
        return [entry for entry in self.own if self.results.get(entry.finding.id) in results]

    def hit(self, cause_id: str, index: int | None) -> None:
        cause_id = self._current(cause_id)
        # A fault that comes and goes may not have shown in its own case.
        line = self.lines.get(cause_id) or self._observe(self.entries[cause_id], True)
        if index is not None:
            line.hits += 1
            line.first_case = min(line.first_case or index + 1, index + 1)
            self.cases[cause_id].append(index)

    def _linked(self, discovery: Discovery, changed: Entry | None) -> Finding:
        """With an id of its own, and the name of the finding that it is left of, if any."""
        finding = discovery.finding
        example = Entry.in_memory(self.corpus.folder, finding, discovery.files).trial
        passing = [e.finding for e in self._with(Result.PASSES) if e.finding.id not in self.lines]
        if changed:
            old = changed.finding
            finding = replace(finding, follows=old.id, succession=Succession(was=old.kind))
        elif left := [old for old in passing if is_remainder(finding, example, old)]:
            old = min(left, key=lambda old: (old.id != finding.id, old.follows is not None))
            finding = replace(finding, follows=old.id, succession=what_is_left(finding, old))
        while self.results.get(finding.id) in (Result.PASSES, Result.CHANGED) and not finding.unsteady:
            finding = replace(finding, id=digest(finding.id, "again"))
        finding = replace(finding, found_in=self.origin.place)
        reword(finding)
        set_apart(finding, open_titles(finding.target, self.entries.values()))
        return finding

    def _widen(self, id: str, way: Entry) -> None:
        entry = self.entries[id] = self.corpus.update(self.entries[id], partial(widen, way=way))
        self.lines[id].title, self.lines[id].severity = entry.finding.title, entry.finding.severity

    def _current(self, id: str) -> str:
        """The id of the finding that has taken this one's place, or else itself."""
        heirs = (other for other in self.lines if id in self.entries[other].finding.former_ids)
        return id if id in self.lines else next(heirs, id)

    def _placed(self, discovery: Discovery, changed: Entry | None) -> tuple[Finding, list[Entry]]:
        """The finding with the id under which it is kept, and the entries whose place it takes."""
        finding = replace(discovery.finding, id=self._current(discovery.finding.id))
        if finding.batched:
            anywhere = batched_id(finding.target, finding.kind)
            finding = replace(finding, id=anywhere if anywhere in self.lines else finding.id)
        elif finding.provisional and finding.id in self.results:
            finding = replace(finding, id=self._free_id(finding.id))
        # A stored entry takes in only what triage has found it to describe: see `triage/spread.py`.
        failing = [
            self.entries[id] for id in dict.fromkeys(c.id for c in self.causes) if id not in self.results
        ]
        if finding.id not in self.lines:
            return place_new(self._linked(discovery._replace(finding=finding), changed), failing)
        if finding.id in self.results or id_of(finding) in self.entries:
            return finding, []
        return place_way(finding, self.entries[finding.id], failing)

    def _free_id(self, id: str) -> str:
        while id in self.entries:
            id = digest(id, "again")
        return id

    def _add_ways(self, id: str, ways: list[Way]) -> None:
        """A finding of this run keeps its further ways, so that the next run knows their cases."""

        def add(finding: Finding) -> None:
            examples = {way.example for way in finding.ways}
            finding.ways = finding.ways + [replace(way, id=id) for way in ways if way.example not in examples]
            finding.severity = finding.graded()

        self.entries[id] = self.corpus.update(self.entries[id], add)
        self.lines[id].severity = self.entries[id].finding.severity

    def _absorb(self, id: str, narrower: Entry) -> None:
        """A finding gives way to a more general one, which gets its id, its ways and its hits."""
        old, general = narrower.finding.id, _known(way_of(self.entries[id]))
        self.entries[id] = self.corpus.update(self.entries[id], partial(inherit, old=narrower.finding))
        self._widen(id, narrower)
        self._add_ways(id, [way_of(narrower), *narrower.finding.ways])
        ways = [replace(cause, id=id) for cause in self.causes if cause.id == old]
        self.causes = [general if cause.id == old else cause for cause in self.causes] + ways
        self.withdraw(old, id)

    def _save(self, finding: Finding, files: Mapping[str, bytes]) -> None:
        entry = self.corpus.add(finding, files)
        entry = self.corpus.update(entry, lambda stored: history.record(stored, self.version, True))
        self.entries[finding.id] = entry
        self.lines[finding.id] = line_for(entry, self.spec, self.version, "new")

    def add(self, discovery: Discovery, changed: Entry | None = None) -> str:
        """Saves a discovery if its cause is new, and returns its id. `changed`'s case may have shown it."""
        finding, narrower = self._placed(discovery, changed)
        way = Entry.in_memory(self.corpus.folder, finding, discovery.files)
        explains = finding.explains_others
        stored = finding.id in self.results
        if finding.id not in self.entries:
            self._save(finding, discovery.files)
        else:
            self.hit(finding.id, None)
            if explains and not stored:
                self._widen(finding.id, way)
                self._add_ways(finding.id, [way_of(way)])
        for entry in narrower:
            self._absorb(finding.id, entry)
        if explains and stored:
            self.causes.append(self._within_stored(way_of(way)))
        elif explains:
            self.causes.append(_known(way_of(way)))
        elif finding.unsteady and not finding.batched:
            self.unsteady.append(_cause(finding))
        return finding.id

    def _within_stored(self, way: Way) -> Known:
        """A further way to a stored finding. It must not widen what that one excuses."""
        ways = (cause for cause in self.causes if cause.id == way.id and isinstance(cause, Known))
        return Known(**asdict(way), stored=True, inside=tuple(other for other in ways if not other.inside))

    def save_unexplained(self, mismatch: Mismatch, why: str) -> str:
        """Saves a case as it is, as a provisional finding, and returns its id. The target is not asked.

        `why` ends up in the explanation. One case of this run stands for all with its kind and its op, since
        those are likely to have one cause.
        """
        cause = provisional(TargetFacts(self.spec, self.version, self.role), mismatch, why).cause
        for id, line in self.lines.items():
            other = self.entries[id].finding
            alike = (other.kind, other.trigger.ops) == (cause.kind, cause.trigger.ops)
            if other.provisional and line.status == "new" and alike:
                return id
        finding = finding_of(cause, mismatch, self.version, [], mismatch.verdict.after)
        finding.id, finding.device, finding.found_in = self._free_id(cause.id), self.device, self.origin.place
        files = case_files(mismatch.trial, mismatch.verdict.expected)
        with contextlib.suppress(Exception):  # The case may be one on which padfuzz has just failed.
            finding = self._linked(Discovery(0, finding, files), None)
        self._save(finding, files)
        return finding.id

    def settle(self, entry: Entry, cause_id: str) -> None:
        """An entry's case has been explained. If it was provisional, its cause's entry takes its place."""
        old, cause_id = entry.finding, self._current(cause_id)
        self._explained.add(old.id)
        if cause_id == old.id or self.results[old.id] is not Result.FAILS:
            return
        heir = self.corpus.replace(entry, self.entries[cause_id])
        heir = self.entries[cause_id] = self.corpus.update(heir, partial(inherit, old=old))
        line, before = self.lines[cause_id], self.lines.pop(old.id)
        line.link, line.note = heir.finding.link, heir.finding.note
        # The fault was reported when it was saved, unless it has turned out to be worse.
        if line.status != "regressed" and line.severity.rank >= before.severity.rank:
            line.status = before.status

    def note_verification(self, id: str, verification: Verification) -> None:
        """Records how the cases across a passing entry's trigger did."""
        self.verifications[id] = verification

    def covered(self) -> frozenset[tuple[str, str]]:
        """The kinds of fault that it is known to have, each with the ops of its triggers."""
        findings = (self.entries[id].finding for id, line in self.lines.items() if line.status != "fixed")
        return frozenset(
            (family(f.kind), op) for f in findings for step in f.trigger.steps for op in step.ops
        )

    def withdraw(self, id: str, heir: str | None = None) -> None:
        """Takes out an entry of this run. `heir` is the finding that its case has turned out to be of."""
        del self.lines[id]
        entry, cases = self.entries.pop(id), self.cases.pop(id, [])
        if heir is None:
            return self.corpus.withdraw(entry, "its failure did not repeat")
        heir = self._current(heir)
        self.entries[heir] = self.corpus.replace(entry, self.entries[heir])
        for index in cases:
            self.hit(heir, index)
        return None

    def _heirs(self, id: str) -> list[str]:
        """The findings that still fail, and are left of this one or of what was left of it."""
        heirs = [id]
        for parent in heirs:
            heirs += [k for k, e in self.entries.items() if e.finding.follows == parent and k not in heirs]
        return [k for k in heirs[1:] if k in self.lines and self.lines[k].status != "fixed"]

    def _conclude(self, entry: Entry) -> None:
        finding = entry.finding
        checked = self.verifications.get(finding.id)
        if heirs := self._heirs(finding.id):
            line = self.lines[finding.id] = line_for(entry, self.spec, self.version, "known")
            line.remark = f"partly fixed: its own case passes, and {', '.join(heirs)} is what is left"
        elif finding.unsteady and not finding.unsteady.repeated:
            line = self.lines[finding.id] = line_for(entry, self.spec, self.version, "known")
            line.remark = "not seen this time, but it is too rare for that to show a fix"
        elif self._is_settled(finding):
            line = self._observe(entry, False)
        elif checked is None:
            return self._note(entry, "passes its own case, but the run ended before the fix was verified")
        elif checked.right < CASES:
            counts = f"{checked.right} cases across its trigger are right, and it takes {CASES}"
            if checked.declined:
                counts += f"; {checked.declined} are declined"
            return self._note(
                entry, f"passes its own case, but is not verified, so not called fixed: {counts}"
            )
        else:
            line = self._observe(entry, False)
            line.remark = f"{checked.right} cases across its trigger are right"
            if checked.declined:
                line.remark += f", and {checked.declined} are declined"
        if checked:
            line.verified, line.rewrite_lost = checked.right, bool(checked.rewrites_lost)
        if checked and checked.rewrites_lost:
            line.remark += f"; but {checked.rewrites_lost}"
            self._note(entry, f"passes, but {checked.rewrites_lost}")
        return None

    def close(self) -> None:
        """An entry is called fixed only now, since any case of the run may have shown what is left of it."""
        for entry in self._with(Result.PASSES):
            if entry.finding.id not in self.lines:
                self._conclude(entry)
        for entry in self._with(Result.CHANGED):
            if (id := entry.finding.id) not in self._explained:
                self.lines[id] = line_for(entry, self.spec, self.version, "regressed")
                self.lines[id].remark = "its case now fails in another way, which is not yet explained"

    def saturated(self, enough: int) -> list[Cause]:
        """The causes that further cases would only confirm."""
        limits = {Kind.HANG: 1, Kind.CRASH: 3}
        return [c for c in self.causes if self.lines[c.id].hits >= min(enough, limits.get(c.kind, enough))]
