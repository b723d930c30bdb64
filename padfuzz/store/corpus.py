"""A corpus folder, which several runs may read and write at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from padfuzz.errors import InputError, unknown
from padfuzz.store import belongings, files
from padfuzz.store.entry import DATA, SHARED, Entry, Finding, as_json, folder_name, owner_of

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

    def _on_disk(self, entry: Entry) -> Entry | None:
        """The entry as it is now. A user may have edited it, and another run may have moved it."""
        folder = entry.folder if entry.folder.exists() else self._folder_of(entry.finding.id)
        return Entry(folder) if folder else None

    def hand_over(self, old: Entry, heir: Entry) -> Entry:
        """Gives `heir` all that a user has added to `old`, and returns it as it then is.

        That is files, keys, the link, the note and the shared entries that this corpus has nowhere else.
        `old` is left as it is, and may be of another corpus. Handing over twice changes nothing.
        """
        if self.read_only:
            for key, value in belongings.inherited_keys(old, heir).items():
                if key in Finding.__struct_fields__:
                    setattr(heir.finding, key, value)
            return heir
        with files.locked(self.folder):
            return self._hand_over(old, heir)

    def _hand_over(self, old: Entry, heir: Entry) -> Entry:
        source, home = old if old.unsaved else self._on_disk(old), self._on_disk(heir)
        if not source or not home or source.folder.resolve() == home.folder.resolve():
            return home or heir
        belongings.copy_files(source, home.folder)
        for inner in source.shared():
            places = (f for f in self.folders() if f.name.endswith(f"-{inner.finding.id}"))
            twin = next((f for f in places if f.resolve() != inner.folder.resolve()), None)
            if twin:
                self._hand_over(inner, Entry(twin))
            else:  # Entries are filed only one level deep.
                files.copy(inner.folder, (owner_of(home.folder) or home.folder) / SHARED / inner.folder.name)
        if changes := belongings.inherited_keys(source, home):
            files.write_file(home.folder / "finding.json", as_json(home.document | changes))
        return Entry(home.folder)

    def replace(self, old: Entry, heir: Entry) -> Entry:
        """Hands `old` over to `heir`, and removes it. It stays if the heir is no longer there."""
        if self.read_only:
            return self.hand_over(old, heir)
        with files.locked(self.folder):
            heir, source = self._hand_over(old, heir), self._on_disk(old)
            if source and heir.folder.exists() and not heir.folder.is_relative_to(source.folder):
                files.remove_folder(source.folder)
            return heir

    def withdraw(self, entry: Entry, reason: str) -> None:
        """Takes out an entry that has no heir. If a user has added to it, it is kept among the withdrawn."""
        if self.read_only:
            return
        with files.locked(self.folder):
            if not (source := self._on_disk(entry)):
                return
            for inner in source.shared():
                inner.folder.replace(self.folder / inner.folder.name)
            if belongings.has_belongings(source):
                folder = self.folder / WITHDRAWN / source.folder.name
                if folder.exists():
                    self._hand_over(source, Entry(folder))
                else:
                    files.copy(source.folder, folder)
                    document = source.document | {"state": "withdrawn", "withdrawn": reason}
                    files.write_file(folder / "finding.json", as_json(document))
            files.remove_folder(source.folder)

    def remove(self, entry: Entry) -> None:
        if self.read_only:
            return
        with files.locked(self.folder):
            if entry.folder.exists():
                files.remove_folder(entry.folder)
