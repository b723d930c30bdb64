"""Explaining a target's mismatches without merging any causes, and saving each cause with its label."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from padfuzz.campaign.changes import way_of
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.store.entry import Entry
from padfuzz.store.finding import finding_of
from padfuzz.store.layout import as_json, case_files
from padfuzz.triage.cause import Cause, Known
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.probe import Prober
from padfuzz.triage.reduce import Keep
from padfuzz.triage.route import cause_of

VERSION = "1"
"""All causes are saved as seen on this one version, since causes of different versions are never merged."""


def causes_of(target: Target, trials: Iterable[Trial]) -> Iterator[Entry]:
    """The causes that one run would meet in these cases, if it took every explained cause for a new one.

    As in a run, a mismatch that an earlier cause accounts for is a hit, and is not explained.
    """
    known: list[Cause] = []
    prober = Prober(target, known)
    for trial in trials:
        mismatch = prober.mismatch(trial)
        if mismatch is None:
            continue
        try:
            result = cause_of(prober, mismatch, [], Keep())
        except Flaky:
            continue
        if not isinstance(result, Explained) or not result.cause.learnt:
            continue
        cause = replace(result.cause, id=f"{len(known):08x}")
        finding = finding_of(cause, result.example, VERSION, [], None)
        entry = Entry.in_memory(Path(), finding, case_files(result.example.trial))
        known.append(Known(**asdict(way_of(entry))))
        yield entry


def save(folder: Path, entry: Entry, **truth: Any) -> None:
    """Writes an entry to `folder`, with the keys of `pairs.Truth`."""
    finding = replace(entry.finding, state="open", fails_on=[VERSION], ways=[])
    document = msgspec.to_builtins(finding) | {"truth": truth}
    for name, content in {**entry.files(), "finding.json": as_json(document)}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
