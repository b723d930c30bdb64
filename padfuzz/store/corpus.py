"""A corpus folder, which several runs may read and write at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from padfuzz.errors import InputError, unknown
from padfuzz.store import files
from padfuzz.store.entry import DATA, SHARED, Entry, Finding, as_json, folder_name

SHIPPED = Path(str(resources.files("padfuzz.corpus"))).resolve()
"""The findings that come with padfuzz."""

WITHDRAWN = "withdrawn"
"""The subfolder for entries that are no longer held to be faults. They are found by id, and never judged."""


def _entry_folders(paths: Iterable[Path]) -> list[Path]:
    marks = ("finding.json", "model.onnx", DATA)
    return sorted(path for path in paths if any((path / mark).exists() for mark in marks))


class Corpus:
    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self.folder, self.read_only = folder, read_only
        """What is added to a read-only corpus, or changed in it, is so only in memory."""

    @classmethod
    def existing(cls, folder: Path | None) -> Corpus:
        """The named corpus, or else `./corpus`, or where there is none the shipped one."""
        if folder is None and not Path("corpus").exists():
            return cls(SHIPPED, read_only=True)
        if not (folder := folder or Path("corpus")).is_dir():
            raise InputError(f"There is no corpus folder {folder}.")
        return cls(folder)

    def prepare(self) -> None:
        files.writable_folder(self.folder, "corpus")

    def folders(self) -> list[Path]:
        return _entry_folders([*self.folder.glob("[!.]*"), *self.folder.glob(f"[!.]*/{SHARED}/[!.]*")])

    def withdrawn(self) -> list[Path]:
        return _entry_folders(self.folder.glob(f"{WITHDRAWN}/[!.]*"))

    def _folder_of(self, id: str) -> Path | None:
        return next((folder for folder in self.folders() if folder.name.endswith(f"-{id}")), None)

    def entries(self) -> list[Entry]:
        return [Entry(folder) for folder in self.folders()]

    @staticmethod
    def copies(entries: list[Entry]) -> list[str]:
        """A notice for each finding that is in several folders."""
        folders = defaultdict(list)
        for entry in entries:
            folders[entry.finding.id].append(repr(entry.folder.name))
        return [
            f"The finding {id} is in {len(names)} folders: {', '.join(names)}. Remove all but one."
            for id, names in folders.items()
            if len(names) > 1
        ]

    def get(self, name: str) -> Entry:
        """The entry with this id, or the start of it, or this folder name."""
        folders, wanted = [*self.folders(), *self.withdrawn()], Path(name.strip()).name.lower()
        ids = {folder: folder.name.rpartition("-")[2] for folder in folders}
        found = [f for f in folders if f.name.lower() == wanted or (wanted and ids[f].startswith(wanted))]
        found = found or [
            entry.folder
            for entry in self.entries()
            if wanted.rpartition("-")[2] in (entry.finding.id, *entry.finding.former_ids)
        ]
        if len(found) > 1:
            raise InputError(f"{name!r} could be any of: {', '.join(folder.name for folder in found)}.")
        if not found:
            raise unknown(f"finding in {self.folder}:", name, list(ids.values()) or ["(it has none)"])
        return Entry(found[0])

    def add(self, finding: Finding, case: Mapping[str, bytes]) -> Entry:
        """Saves a finding, unless another run has just saved the same one. `case` may bring its own JSON."""
        if self.read_only:
            return Entry.in_memory(self.folder, finding, case)
        with files.locked(self.folder):
            folder = self._folder_of(finding.id) or self.folder / folder_name(finding)
            if not folder.exists():
                files.write_folder(folder, {"finding.json": as_json(finding), **case})
            return Entry(folder)

    def update(
        self, entry: Entry, change: Callable[[Finding], object], keys: Mapping[str, Any] | None = None
    ) -> Entry:
        """Applies `change` to the finding as it is on disk now, and writes it only if that changes a fact.

        Of a user's own `keys`, those that it lacks are added.
        """
        if self.read_only:
            change(entry.finding)
            return entry
        with files.locked(self.folder):
            moved = None if entry.folder.exists() else self._folder_of(entry.finding.id)
            if not (moved or entry.folder.exists()):  # Another run has put a better one in its place.
                change(entry.finding)
                return entry
            entry = Entry(moved or entry.folder)
            before = msgspec.to_builtins(entry.finding)
            change(entry.finding)
            changed = {k: v for k, v in msgspec.to_builtins(entry.finding).items() if v != before[k]}
            changed |= {k: v for k, v in (keys or {}).items() if k not in before and k not in entry.document}
            if changed:
                files.write_file(entry.folder / "finding.json", as_json(entry.document | changed))
            return entry

    def file_under(self, owner: Entry, entry: Entry) -> Path:
        """Files an entry as shared with another, and returns its folder."""
        if self.read_only:
            return entry.folder
        folder = owner.folder / SHARED / entry.folder.name
        with files.locked(self.folder):
            if entry.folder.exists() and not folder.exists():  # Another run may have been first.
                folder.parent.mkdir(exist_ok=True)
                entry.folder.replace(folder)
        return folder

    def remove(self, entry: Entry) -> None:
        if self.read_only:
            return
        with files.locked(self.folder):
            if entry.folder.exists():
                files.remove_folder(entry.folder)
