"""Saving old entries in a new corpus, and merging them, so that each id leads to one entry.

Nothing here asks a target.
"""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from padfuzz.campaign.duplicates import absorb, are_duplicates, inherit
from padfuzz.environments.spec import parse
from padfuzz.judge.gaps import stated_reason
from padfuzz.judge.verdict import Kind
from padfuzz.store.corpus import WITHDRAWN, Corpus
from padfuzz.store.entry import Entry, open_titles
from padfuzz.store.finding import Finding
from padfuzz.store.layout import FINDING_FILE, as_json
from padfuzz.triage.identify import precedence
from padfuzz.triage.wording import reword, set_apart


def copy_reworded(old: list[Entry], made: Corpus) -> None:
    """Saves a target's entries in the empty corpus `made`, with words made anew from their stored causes.

    One whose stored error now counts as a refusal is withdrawn.
    """
    copies: list[Entry] = []
    for entry in sorted(old, key=lambda entry: precedence(entry.finding)):
        finding = replace(entry.finding, title_details=0)
        gap = stated_reason(finding.message, parse(finding.target).info.refusals)
        if gap and finding.kind is Kind.ERROR:
            withdraw_entry(entry, f"it is a gap, not a bug ({gap})", made)
            continue
        for cause in (finding, *finding.ways):
            reword(cause)
        set_apart(finding, open_titles(finding.target, copies))
        copies.append(copy_entry(entry, finding, made))


def absorb_remainders(made: Corpus) -> None:
    """Replaces each partly fixed entry by what is left of it, since an open entry's example must fail.

    One of several remainders gets its ids, so that each id leads to one entry. That is one of the entry's own
    kind if there is any, and of those the first by `precedence`.
    """
    entries = {entry.finding.id: entry for entry in made.entries()}

    def claim_to_the_ids(entry: Entry) -> tuple[int, ...]:
        old = entries.get(entry.finding.follows or "")
        return old is None or old.finding.kind is not entry.finding.kind, *precedence(entry.finding)

    replaced = set()
    for entry in sorted(entries.values(), key=claim_to_the_ids):
        if old := entries.get(entry.finding.follows or ""):
            finding = replace(entry.finding, follows=None, succession=None)
            reword(finding)
            if old.finding.id not in replaced:
                replaced.add(old.finding.id)
                inherit(finding, old.finding)
                made.remove(old)
            _save_anew(entry, finding, made)


def absorb_duplicates(made: Corpus, old_ids: Collection[str]) -> None:
    """Leaves one entry for each cause, as a single run would have. It keeps an old id if one has that.

    A regeneration is several runs, and a later run files nothing under a milder finding of an earlier one.
    """
    kept: list[Entry] = []
    for entry in sorted(made.entries(), key=lambda entry: precedence(entry.finding)):
        heir = next((other for other in kept if are_duplicates(other, entry)), None)
        if heir is None:
            kept.append(entry)
            continue
        finding, in_memory = replace(heir.finding, title_details=0), Entry(heir.folder, heir.files())
        absorb(finding, entry)
        if entry.finding.id in old_ids and finding.id not in old_ids:
            _exchange_id(finding, entry.finding.id)
        made.remove(entry)
        made.remove(heir)
        reword(finding)
        set_apart(finding, open_titles(finding.target, made.entries()))
        kept[kept.index(heir)] = copy_entry(in_memory, finding, made)


def take_back_ids(old: list[Entry]) -> None:
    """Takes each entry's own id out of the others' former ids, where a restored entry's still stands."""
    own_ids = {entry.finding.id for entry in old}
    for entry in old:
        entry.finding.former_ids = [id for id in entry.finding.former_ids if id not in own_ids]


def restore_ids(made: Corpus, old: list[Entry]) -> None:
    """Gives each cause that was filed under a new id the id of an old entry that has joined it."""
    old_findings = sorted((entry.finding for entry in old), key=precedence)
    for entry in made.entries():
        finding = replace(entry.finding)
        joined = [own for own in old_findings if own.id in finding.former_ids and own.kind in finding.kinds]
        if joined and all(own.id != finding.id for own in old_findings):
            _exchange_id(finding, joined[0].id)
            _save_anew(entry, finding, made)


def _exchange_id(finding: Finding, former_id: str) -> None:
    """Makes one of a finding's former ids its id, and that a former one."""
    finding.former_ids = sorted({*finding.former_ids, finding.id} - {former_id})
    finding.id = former_id
    finding.ways = [replace(way, id=former_id) for way in finding.ways]


def _save_anew(entry: Entry, finding: Finding, made: Corpus) -> None:
    """Replaces a saved entry by one with this finding, whose folder may have another name."""
    in_memory = Entry(entry.folder, entry.files())
    made.remove(entry)
    copy_entry(in_memory, finding, made)


def copy_entry(entry: Entry, finding: Finding, corpus: Corpus) -> Entry:
    """Saves an entry's files in a corpus, with this finding in place of its own."""
    corpus.prepare()
    return corpus.add(finding, {**entry.files(), FINDING_FILE: as_json(finding)})


def keep_entry(entry: Entry, made: Corpus) -> None:
    """Saves an entry with the cause that it has, of which only the words are made anew."""
    finding = replace(entry.finding)
    reword(finding)
    copy_entry(entry, finding, made)


def withdraw_entry(entry: Entry, reason: str, made: Corpus) -> None:
    """Saves an entry among the withdrawn ones, with the reason."""
    finding = replace(entry.finding, state="withdrawn", withdrawn=reason)
    copy_entry(entry, finding, Corpus(made.folder / WITHDRAWN))
