"""What an export does about a fault that may not show in one run, and how long it waits for a hang."""

from __future__ import annotations

import re
from typing import NamedTuple

from padfuzz.export.driver import module_of
from padfuzz.judge.verdict import Kind
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.store.layout import case_files
from padfuzz.targets import registry
from padfuzz.triage.evidence import OnlySlow

_RUNS_FOR_LUCK = 20  # A fault of one run in three hides in so many by a chance of 1 in 3,000.
_MEMORY_FAULT = re.compile(r"SIGSEGV|SIGBUS|\b(?:malloc|realloc|free|munmap_chunk)\w*\(\)|corrupt")
"""The signals of a stray access, and glibc's words for a damaged heap."""


class Repeats(NamedTuple):
    """How often an export runs its case."""

    runs: int
    why: str
    """A sentence for the comment on the loop."""


def may_crash_by_chance(finding: Finding) -> bool:
    """Whether a crash that was steady for padfuzz may depend on what else lies in the process's memory."""
    if finding.kind is not Kind.CRASH:
        return False
    damages_its_heap = registry.info_of(module_of(finding)).fork_per_case and "SIGABRT" in finding.message
    return damages_its_heap or bool(_MEMORY_FAULT.search(f"{finding.message} {finding.printed}"))


def repeats_for(finding: Finding) -> Repeats | None:
    """The repeats that it takes for a fault to show. None if one run is enough.

    A slow target is run again only for a fault that was seen to come and go.
    """
    if unsteady := finding.unsteady:
        return Repeats(unsteady.first_failure + unsteady.enough_calls, "The fault comes and goes.")
    if registry.info_of(module_of(finding)).slow:
        return None
    if may_crash_by_chance(finding):
        return Repeats(_RUNS_FOR_LUCK, "A memory fault may not show in every run.")
    if finding.output_varies:
        return Repeats(_RUNS_FOR_LUCK, "The output varies between runs.")
    return None


def earlier_entry(entry: Entry) -> Entry | None:
    """The case that has to run in the same process before an entry's own fails, as an entry."""
    unsteady = entry.finding.unsteady
    if unsteady is None or unsteady.earlier is None:
        return None
    return Entry.in_memory(entry.folder, entry.finding, case_files(unsteady.earlier.trial()))


def hang_seconds(finding: Finding) -> int:
    """The time limit that the target was held to. The example has outlasted it several times over."""
    if isinstance(finding.sighting, OnlySlow):
        return max(round(finding.sighting.seconds), 1)
    return int(registry.info_of(module_of(finding)).timeout)
