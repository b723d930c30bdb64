"""Joining the entries of several shards in one corpus, so that no fact about a finding is lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from padfuzz.campaign.duplicates import absorb, are_duplicates, covers
from padfuzz.campaign.report import FindingReport
from padfuzz.store import history
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry, open_titles
from padfuzz.store.finding import Finding
from padfuzz.store.layout import FINDING_FILE, as_json, owner_of
from padfuzz.triage.identify import precedence
from padfuzz.triage.ids import digest
from padfuzz.triage.wording import set_apart


class ShardEntry(NamedTuple):
    """An entry as one shard left it."""

    shard: Path
    entry: Entry
    lines: list[FindingReport]
    """What the shard's report says of it, for each target that it was tried on."""

    @property
    def is_new(self) -> bool:
        """Whether this shard found it, and did not start with it in its corpus."""
        return any(line.status == "new" for line in self.lines)


def join(corpus: Corpus, copies: Sequence[ShardEntry]) -> dict[tuple[Path, str], Entry]:
    """Puts the shards' entries into the corpus. Returns, by shard and id, the entry that stands for each."""
    joiner = _Joiner(corpus, copies)
    best_by_id: dict[str, tuple] = {}
    for copy in copies:
        id, key = copy.entry.finding.id, precedence(copy.entry.finding)
        best_by_id[id] = min(key, best_by_id.get(id, key))

    def order(copy: ShardEntry) -> tuple:
        """The first copy of a cause gives the merged entry its id, its example and its trigger."""
        finding = copy.entry.finding
        return (
            joiner.is_disputed(copy),  # A copy that calls it fixed must not give the state.
            copy.is_new,  # Stored entries keep their ids.
            owner_of(copy.entry.folder) is not None,  # An owner brings its shared entries along.
            bool(copy.lines),
            best_by_id[finding.id],  # The copies of one id come together.
            precedence(finding),
        )

    ids = {}
    for copy in sorted(copies, key=order):
        key_of_copy = (copy.shard, copy.entry.finding.id)  # Adding it may change its id.
        ids[key_of_copy] = joiner.add(copy)
    return {key_of_copy: joiner.kept[id] for key_of_copy, id in ids.items()}


class _Joiner:
    """Adds the shards' entries to a corpus one by one, each to the entry of its cause if there is one."""

    def __init__(self, corpus: Corpus, copies: Sequence[ShardEntry]) -> None:
        self.corpus = corpus
        self.kept = {entry.finding.id: entry for entry in corpus.entries()}
        """By id, the entries of the merged corpus."""
        self._absorbed_by: dict[str, str] = {}
        """By the id of a duplicate, the id of the entry that stands for it."""
        self._shards = defaultdict[str, set[Path]](set)
        """By id, the shards that have the entry or a duplicate of it."""
        for copy in copies:
            self._shards[copy.entry.finding.id].add(copy.shard)
        self._failing = {
            (line.spec, line.id) for copy in copies for line in copy.lines if line.status != "fixed"
        }

    def is_disputed(self, copy: ShardEntry) -> bool:
        """Whether this shard calls a finding fixed that another has seen to fail."""
        return any(line.status == "fixed" and (line.spec, line.id) in self._failing for line in copy.lines)

    def add(self, copy: ShardEntry) -> str:
        """Adds a shard's entry, and returns the id of the entry that now stands for it."""
        home = self.corpus.hand_over(copy.entry, self._home_of(copy))
        home = self.corpus.update(home, partial(_take_in, copy=copy, disputed=self.is_disputed(copy)))
        self.kept[home.finding.id] = home
        return home.finding.id

    def _home_of(self, copy: ShardEntry) -> Entry:
        """The entry of the merged corpus that is to stand for a copy. It is saved if there is none yet."""
        entry, finding = copy.entry, copy.entry.finding
        home = self.kept.get(self._absorbed_by.get(finding.id, finding.id))
        # Entries that a shard started with stay as they are. Only new ones can clash, or be duplicates.
        if not copy.is_new:
            return home or self._save(entry)
        if home and _are_two_faults(home, entry):
            finding.id = digest(finding.id, finding.trigger)
            self._shards[finding.id].add(copy.shard)
            home = self.kept.get(finding.id)
        if home:
            return home
        home = self._original_of(entry)
        if home is None:
            return self._save(entry)
        self._absorbed_by[finding.id] = home.finding.id
        self._shards[home.finding.id] |= self._shards[finding.id]
        if owner_of(entry.folder):  # A copy of it may have come along with the entry that it is filed under.
            for stray in self.corpus.entries():
                if stray.finding.id == finding.id:
                    home = self.corpus.replace(stray, home)
        return home

    def _original_of(self, entry: Entry) -> Entry | None:
        """A kept entry, with another id, of which this one is a duplicate."""
        finding = entry.finding
        for other in self.kept.values():
            # A shard that has both could ask the target, and kept them apart.
            if not self._shards[finding.id].isdisjoint(self._shards[other.finding.id]):
                continue
            # An unexplained case may be worse than the cause that it resembles. The next run will tell.
            if finding.provisional and finding.severity.rank < other.finding.severity.rank:
                continue
            if covers(other.finding, entry):
                return other
        return None

    def _save(self, entry: Entry) -> Entry:
        """Saves an entry with all its files. Two shards may each have given one title to another cause."""
        finding = entry.finding
        set_apart(finding, open_titles(finding.target, self.kept.values()))
        files = dict(entry.files())
        if (finding.id, finding.title) != (entry.document["id"], entry.document["title"]):
            renamed = {"id": finding.id, "title": finding.title, "title_details": finding.title_details}
            files[FINDING_FILE] = as_json(entry.document | renamed)
        return self.corpus.add(finding, files)


def _are_two_faults(kept: Entry, other: Entry) -> bool:
    """Whether two entries with one id are of different causes, which one run would have told apart."""
    a, b = kept.finding, other.finding
    comparable = a.learnt and b.learnt and a.state != "fixed" and not set(a.fails_on).isdisjoint(b.fails_on)
    return comparable and a.trigger != b.trigger and not are_duplicates(kept, other)


def _take_in(finding: Finding, copy: ShardEntry, *, disputed: bool) -> None:
    """Adds a shard's copy to a finding, with its history. A `disputed` fix is not recorded."""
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
        _take_states(finding, other)


def _take_states(finding: Finding, copy: Finding) -> None:
    """Takes over what a shard has seen of a fix or a regression. A regression is never overwritten."""
    if copy.state != "open" and finding.state != "regressed":
        finding.state = copy.state
    for origin, state in copy.elsewhere.items():
        if finding.elsewhere.get(origin) != "regressed":
            finding.elsewhere[origin] = state
