"""The ways to a stored finding: those of the run that saved it, and those that later runs have added.

A way that is saved need not be explained again, which takes hundreds of calls and may end in a duplicate.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import asdict, replace

from padfuzz.campaign.changes import known_ways, way_of
from padfuzz.campaign.duplicates import add_passes_to_run, add_way
from padfuzz.environments.spec import Spec
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.triage.cause import Known, Way
from padfuzz.triage.spread import is_same_release


def stored_ways(entry: Entry, line: str, spec: Spec, version: str) -> list[Known]:
    """The ways to a stored finding that can explain a mismatch. `line` is its `current_line`."""
    finding, ways = entry.finding, known_ways(entry, line)
    if ways and is_same_release(spec, version, finding):  # No line can have moved.
        ways[1:] = (
            replace(way, source=saved.source) for way, saved in zip(ways[1:], finding.ways, strict=True)
        )
    return [_bounded(way, finding, ways, spec) if way.added_later else way for way in ways]


def further_way(entry: Entry, finding: Finding, ways: Iterable[Known], spec: Spec) -> Known:
    """An entry of this run as one more way to a stored finding, which has these `ways`."""
    return _bounded(Known(**asdict(_as_added(entry)), stored=True), finding, ways, spec)


def save_way(finding: Finding, entry: Entry) -> None:
    """Adds an entry's way to a stored finding, if it is new and there is room. Its words stay as they are."""
    add_passes_to_run(finding, entry.finding)
    add_way(finding, _as_added(entry))


def _as_added(entry: Entry) -> Way:
    return replace(way_of(entry), added_later=True)


def _bounded(way: Known, finding: Finding, ways: Iterable[Known], spec: Spec) -> Known:
    """A way that a later run added, as triage may use it.

    If that run tested another release or a build, the fault may have spread in between, and the way's trigger
    would hide that. It then holds only inside the ways of the first run.
    """
    if is_same_release(spec, way.learnt_on, finding):
        return way
    return replace(way, inside=tuple(other for other in ways if not other.added_later))
