"""A fault that a target has from the one that it is built on is filed under that one's, and shown once."""

from __future__ import annotations

from pathlib import Path

from msgspec.structs import replace

from padfuzz.campaign.report import Report
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry, owner_of
from padfuzz.targets import registry
from padfuzz.triage.location import as_plan
from padfuzz.triage.probe import same_complaint, same_symptom
from padfuzz.triage.sameness import same_cause
from padfuzz.triage.variants import meets

_STILL_THERE = ("new", "known")


def _base_of(target: str) -> str:
    return registry.info_of(registry.module_of(target)).built_on if registry.is_built_in(target) else ""


def _owner(entry: Entry, entries: list[Entry]) -> Entry | None:
    """The finding of the other target by which that fails this entry's case."""
    own, example = entry.finding, as_plan(entry.trial)
    candidates = [
        other
        for other in entries
        if other.finding.target == _base_of(own.target)
        and other.finding.state != "fixed"
        and not (other.finding.provisional or other.finding.unsteady)
    ]
    if example is None:
        return None

    if (
        not own.shared_with
    ):  # The other gets this very case right, and yet the same pass may have the same fault.
        return next((e for e in candidates if own.passes and same_cause(e.finding, own, example)), None)

    def is_twin(other: Entry) -> bool:
        return same_cause(other.finding, replace(own, passes=other.finding.passes), example)

    def explains(other: Entry) -> bool:
        alike = same_symptom(other.finding, own) or same_complaint(other.finding, own)
        return alike and meets(other.finding, example)

    return next(filter(is_twin, candidates), None) or next(filter(explains, candidates), None)


def file_shared(corpus: Corpus, report: Report) -> None:
    """Moves each of the report's shared findings into its owner's folder, once the corpus has that."""
    lines = [f for f in report.findings if _base_of(f.target) and f.path and not owner_of(Path(f.path))]
    entries = corpus.entries() if lines else []
    for entry in entries:
        own = [line for line in lines if line.id == entry.finding.id]
        if own and (owner := _owner(entry, entries)):
            folder = corpus.file_under(owner, entry)
            for line in own:
                line.path = str(folder)


def show_once(report: Report) -> None:
    """A shared finding keeps a line of its own only where it has fared otherwise than its owner."""
    owners = {Path(f.path): f for f in report.findings if f.path and f.status in _STILL_THERE}
    for line in list(report.findings):
        folder = owner_of(Path(line.path))
        if folder in owners and line.status in _STILL_THERE:
            owners[folder].shared_by.append(line)
            report.findings.remove(line)
