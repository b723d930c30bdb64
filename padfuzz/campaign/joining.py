"""Joining the entries of several shards in one corpus, so that no fact about a finding is lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from padfuzz.campaign.duplicates import absorb, covers
from padfuzz.campaign.report import FindingReport
from padfuzz.store import history
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry, Finding, as_json, open_titles, owner_of
from padfuzz.triage.identify import digest
from padfuzz.triage.needs import narrowness
from padfuzz.triage.wording import set_apart


class ShardEntry(NamedTuple):
    """An entry as one shard left it."""

    shard: Path
    entry: Entry
    lines: list[FindingReport]
    """What the shard's report says of it, for each target that it was tried on."""

    @property
    def is_new(self) -> bool:
        return any(line.status == "new" for line in self.lines)


def _are_two_faults(kept: Entry, other: Entry) -> bool:
    """Whether two entries with one id are of different causes, which one run would have told apart."""
    a, b = kept.finding, other.finding
    if not (a.learnt and b.learnt) or a.trigger == b.trigger or set(a.fails_on).isdisjoint(b.fails_on):
        return False
    return a.state != "fixed" and not covers(a, other) and not covers(b, kept)


def _take_in(finding: Finding, copy: ShardEntry, *, disputed: bool) -> None:
    """Adds a shard's facts to a finding. A fix is `disputed` if another shard saw the fault."""
    other = copy.entry.finding
    absorb(finding, copy.entry)
    finding.first_bad = finding.first_bad or other.first_bad
    finding.first_fixed = finding.first_fixed or other.first_fixed
    # This shard's own failures are the latest word on their versions.
    just_failed = {line.version for line in copy.lines if line.status != "fixed"} - set(other.passes_on)
    for version in other.fails_on:
        if version in just_failed or version not in finding.fails_on:
            history.record(finding, version, True)
    if disputed:
        return
    for version in other.passes_on:
        history.record(finding, version, False)
    if other.id == finding.id:
        if other.state != "open" and finding.state != "regressed":
            finding.state = other.state
        for place, state in other.elsewhere.items():
            if finding.elsewhere.get(place) != "regressed":
                finding.elsewhere[place] = state


class _Joiner:
    def __init__(self, corpus: Corpus, copies: Sequence[ShardEntry]) -> None:
        self.corpus, self.kept = corpus, {entry.finding.id: entry for entry in corpus.entries()}
        self.folded_into: dict[str, str] = {}
        self.shards = defaultdict[str, set[Path]](set)
        """By id, the shards that have the entry, or one that was folded into it."""
        for copy in copies:
            self.shards[copy.entry.finding.id].add(copy.shard)
        self.failing = {(f.spec, f.id) for copy in copies for f in copy.lines if f.status != "fixed"}

    def is_disputed(self, copy: ShardEntry) -> bool:
        return any(line.status == "fixed" and (line.spec, line.id) in self.failing for line in copy.lines)

    def _twin_of(self, entry: Entry) -> Entry | None:
        """A kept entry of the same cause under another id."""
        finding = entry.finding
        for other in self.kept.values():
            # A shard that has both could ask the target, and kept them apart.
            if not self.shards[finding.id].isdisjoint(self.shards[other.finding.id]):
                continue
            # An unexplained case may be worse than the cause that it resembles. The next run will tell.
            if finding.provisional and finding.severity.rank < other.finding.severity.rank:
                continue
            if covers(other.finding, entry):
                return other
        return None

    def _added(self, entry: Entry) -> Entry:
        """Saves an entry. Two shards may each have given one title to another cause."""
        finding = entry.finding
        set_apart(finding, open_titles(finding.target, self.kept.values()))
        files = dict(entry.files())
        if (finding.id, finding.title) != (entry.document["id"], entry.document["title"]):
            renamed = {"id": finding.id, "title": finding.title, "title_details": finding.title_details}
            files["finding.json"] = as_json(entry.document | renamed)
        return self.corpus.add(finding, files)

    def _home_of(self, copy: ShardEntry) -> Entry:
        entry, finding = copy.entry, copy.entry.finding
        home = self.kept.get(self.folded_into.get(finding.id, finding.id))
        if home and copy.is_new and _are_two_faults(home, entry):
            finding.id = digest(finding.id, finding.trigger)
            self.shards[finding.id].add(copy.shard)
            home = self.kept.get(finding.id)
        # Entries that a shard already knew stay apart. Only new ones can be duplicates.
        if home is None and copy.is_new and (home := self._twin_of(entry)):
            self.folded_into[finding.id] = home.finding.id
            self.shards[home.finding.id] |= self.shards[finding.id]
            # A shared entry has come along with the entry that it is filed under.
            for stray in self.corpus.entries() if owner_of(entry.folder) else ():
                if stray.finding.id == finding.id:
                    home = self.corpus.replace(stray, home)
        return home or self._added(entry)

    def add(self, copy: ShardEntry) -> str:
        """Returns the id of the entry that now stands for it."""
        home = self.corpus.hand_over(copy.entry, self._home_of(copy))
        home = self.corpus.update(home, partial(_take_in, copy=copy, disputed=self.is_disputed(copy)))
        self.kept[home.finding.id] = home
        return home.finding.id


def join(corpus: Corpus, copies: Sequence[ShardEntry]) -> dict[tuple[Path, str], Entry]:
    """Puts the shards' entries into the corpus. By shard and id, returns the entry that stands for each."""
    joiner, generality = _Joiner(corpus, copies), dict[str, tuple]()
    for finding in (copy.entry.finding for copy in copies):
        generality[finding.id] = min(generality.get(finding.id, narrowness(finding)), narrowness(finding))

    def turn(copy: ShardEntry) -> tuple:
        """The first of a cause gives the example and the trigger: the most general, and then the worst."""
        finding, shared = copy.entry.finding, owner_of(copy.entry.folder) is not None
        stage = (joiner.is_disputed(copy), copy.is_new, shared, bool(copy.lines))
        return *stage, generality[finding.id], finding.severity.rank, narrowness(finding)

    ids = {}
    for copy in sorted(copies, key=turn):
        key = copy.shard, copy.entry.finding.id
        ids[key] = joiner.add(copy)
    return {key: joiner.kept[id] for key, id in ids.items()}
