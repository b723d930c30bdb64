"""What `check` and the pytest plug-in share: where to save failures, and what was saved.

This module must load neither onnx nor NumPy.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple


class SavedEntry(NamedTuple):
    """The corpus entry of a failure. Its fields are strings, which pytest-xdist can send."""

    id: str
    status: str
    """One of "new", "known" and "regressed"."""
    target: str
    title: str
    folder: str
    """The entry's own folder, as an absolute path."""


@dataclass
class Ledger:
    """The corpus of a pytest session, and what came of the failures that were to be saved."""

    corpus: str | None = None
    """The folder for calls of `check` that name none, as an absolute path."""
    entries: dict[str, SavedEntry] = field(default_factory=dict)
    """By their folders."""
    problems: set[str] = field(default_factory=set)
    """Why failures were not saved."""
    save_waiting: Callable[[], None] | None = None
    """Saves the failures that wait for Hypothesis to report one. It is set once any does."""

    def note(self, entry: SavedEntry) -> SavedEntry:
        """Records an entry, and returns it as recorded: what this session found or reopened stays so."""
        earlier = self.entries.get(entry.folder)
        if earlier and entry.status == "known":
            entry = entry._replace(status=earlier.status)
        self.entries[entry.folder] = entry
        return entry


LEDGERS = [Ledger()]
"""The last is in use. Each pytest session adds its own, since a test may run pytest in its own process."""
