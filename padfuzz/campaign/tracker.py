"""One target's findings during a campaign: which are known, new, fixed or regressed, and their hits."""

from __future__ import annotations

from msgspec.structs import replace

from padfuzz.campaign.report import FindingReport
from padfuzz.campaign.tasks import Discovery, Startup, Stored
from padfuzz.environments.spec import Spec
from padfuzz.judge.verdict import Kind, Status
from padfuzz.store import history
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry, Finding
from padfuzz.triage.cause import Cause
from padfuzz.triage.identify import digest


def _cause(finding: Finding) -> Cause:
    return Cause(**{name: getattr(finding, name) for name in Cause.__struct_fields__})


def line_for(entry: Entry, spec: Spec, version: str, status: str) -> FindingReport:
    shared = {
        name: getattr(entry.finding, name)
        for name in FindingReport.__struct_fields__
        if hasattr(entry.finding, name)
    }
    return FindingReport(**shared, spec=spec.text, version=version, status=status, path=str(entry.folder))


class FindingTracker:
    def __init__(self, corpus: Corpus, entries: list[Entry], spec: Spec) -> None:
        self.corpus, self.spec, self.version = corpus, spec, ""
        self.own = [entry for entry in entries if entry.finding.target == spec.name]
        self.causes: list[Cause] = []
        """Those that can explain a mismatch. A cause is here once for each way to it."""
        self.lines: dict[str, FindingReport] = {}
        self.unfinished: list[Entry] = []

    def stored(self) -> list[Stored]:
        return [Stored(entry.trial.model, entry.inputs, entry.finding.strict) for entry in self.own]

    def open(self, startup: Startup) -> None:
        """Takes in how the target did on its own entries."""
        self.version = startup.version
        for entry, status in zip(self.own, startup.statuses, strict=True):
            fails = status == Status.MISMATCHED
            # With some passes left out, an entry that passes has not been fixed. To decline a case is a
            # fix only in a later version than those that got it wrong.
            declined = status == Status.UNSUPPORTED and not history.is_newest(entry.finding, self.version)
            if status is None or declined or (self.spec.passes and not fails):
                continue
            statuses: list[str] = []

            def observe(finding: Finding, fails: bool = fails, statuses: list[str] = statuses) -> None:
                statuses.append(history.observe(finding, self.version, fails))

            entry = self.corpus.update(entry, observe)
            self.lines[entry.finding.id] = line_for(entry, self.spec, self.version, statuses[0])
            if fails and entry.finding.provisional:
                self.unfinished.append(entry)
            elif fails:
                self.causes.append(_cause(entry.finding))

    def hit(self, cause_id: str, index: int | None) -> None:
        line = self.lines[cause_id]
        if index is not None:
            line.hits += 1
            line.first_case = min(line.first_case or index + 1, index + 1)

    def add(self, discovery: Discovery) -> str:
        """Saves a discovery if its cause is new, and returns the cause's id."""
        finding = discovery.finding
        while finding.id in self.lines and self.lines[finding.id].status == "fixed":
            # The stored example passes, yet its cause lives on: the fix was partial.
            finding = replace(finding, id=digest(finding.id, "again"))
        if finding.id not in self.lines:
            entry = self.corpus.add(finding, discovery.files)
            entry = self.corpus.update(entry, lambda stored: history.record(stored, self.version, True))
            known = any(own.finding.id == finding.id for own in self.own)
            self.lines[finding.id] = line_for(entry, self.spec, self.version, "known" if known else "new")
        if not finding.provisional:
            self.causes.append(_cause(finding))
        return finding.id

    def settle(self, entry: Entry, cause_id: str) -> None:
        """A provisional entry has been explained: what the user knew of it passes to its cause's entry."""
        old = entry.finding
        if cause_id == old.id:
            return

        def inherit(finding: Finding) -> None:
            finding.link, finding.note = finding.link or old.link, finding.note or old.note

        heir = self.corpus.update(self.corpus.get(cause_id), inherit)
        self.lines[cause_id] = replace(
            self.lines[cause_id],
            status=self.lines.pop(old.id).status,
            link=heir.finding.link,
            note=heir.finding.note,
        )
        self.corpus.remove(entry)

    def saturated(self, enough: int) -> list[Cause]:
        """The causes that further cases would only confirm."""
        limits = {Kind.HANG: 1, Kind.CRASH: 3}
        return [c for c in self.causes if self.lines[c.id].hits >= min(enough, limits.get(c.kind, enough))]
