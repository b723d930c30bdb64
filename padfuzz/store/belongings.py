"""What a user has added to an entry: files, keys of `finding.json`, a link and a note.

When one entry replaces another, these go to the new entry, which is called the heir. Where two names clash,
both are kept: the incoming name gets the id of the entry that it came from, as in `notes.3db83854.txt`.
"""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from padfuzz.store import files
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.store.layout import DATA, SHARED, is_written_by_padfuzz
from padfuzz.triage.trigger import Trigger


def user_files(entry: Entry) -> list[Path]:
    """The files, links and folders that a user has put into an entry. Shared entries are not among them."""
    if entry.unsaved:
        return []
    shared = {other.folder for other in entry.shared()}

    def walk(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if path in shared:
                continue
            name = path.relative_to(entry.folder).as_posix()
            if name in (DATA, SHARED) and _is_folder(path):
                yield from walk(path)
            elif not is_written_by_padfuzz(name):
                yield path

    return list(walk(entry.folder))


def user_keys(entry: Entry) -> dict[str, Any]:
    """The keys that a user has added to `finding.json`. One inside the trigger is named `trigger.KEY`."""
    document = entry.document
    keys = {key: value for key, value in document.items() if key not in Finding.__struct_fields__}
    for key, value in document["trigger"].items():
        if key not in Trigger.__struct_fields__:
            keys[f"trigger.{key}"] = value
    return keys


def has_belongings(entry: Entry) -> bool:
    """Whether removing the entry would lose something of a user's, or a shared entry."""
    finding = entry.finding
    return bool(finding.link or finding.note or user_keys(entry) or user_files(entry) or entry.shared())


def copy_files(old: Entry, heir: Path) -> None:
    """Copies a user's files into the folder of the heir. Doing so again changes nothing."""
    old_id = old.finding.id
    for source in user_files(old):
        parent = heir
        for name in source.relative_to(old.folder).parent.parts:
            parent = _make_subfolder(parent, name, old_id)
        _copy_into(source, parent, old_id)


def inherited_keys(old: Entry, heir: Entry) -> dict[str, Any]:
    """The keys of the heir's `finding.json` that must change to hold what a user wrote in either entry."""
    changes: dict[str, Any] = {}
    heir_keys = user_keys(heir)
    for key, value in user_keys(old).items():
        for name in _candidate_names(key, "", old.finding.id):
            if name not in heir_keys:
                heir_keys[name] = value
                changes[name] = value
            if heir_keys[name] == value:
                break

    link = heir.finding.link or old.finding.link
    note = heir.finding.note
    # There is room for one link, so a second goes into the note.
    for text in (old.finding.note, old.finding.link):
        if text != link and text not in note:
            note = f"{note}\n{text}" if note else text
    if link != heir.finding.link or note != heir.finding.note:
        changes |= {"link": link, "note": note}
    return changes


def _is_folder(path: Path) -> bool:
    """Whether it is a real folder, and not a link to one."""
    return path.is_dir() and not path.is_symlink()


def _candidate_names(stem: str, suffix: str, old_id: str) -> Iterator[str]:
    """Yields a name as it is, and then without end the ones to try if that is taken."""
    yield f"{stem}{suffix}"
    yield f"{stem}.{old_id}{suffix}"
    for number in count(2):
        yield f"{stem}.{old_id}.{number}{suffix}"


def _is_same_file(a: Path, b: Path) -> bool:
    """Whether two files have the same contents, or two links the same destination."""
    if a.is_symlink() or b.is_symlink():
        return a.is_symlink() and b.is_symlink() and a.readlink() == b.readlink()
    return a.is_file() and b.is_file() and filecmp.cmp(a, b, shallow=False)


def _make_subfolder(parent: Path, name: str, old_id: str) -> Path:
    """Finds or makes the subfolder of this name, or of another name if a file or a link has that one."""
    candidates = (parent / candidate for candidate in _candidate_names(name, "", old_id))
    folder = next(path for path in candidates if _is_folder(path) or not os.path.lexists(path))
    files.make_folder(folder)
    return folder


def _copy_into(source: Path, parent: Path, old_id: str) -> None:
    """Copies a file, link or folder into `parent`, unless an equal one is there. Nothing is overwritten."""
    if _is_folder(source):
        folder = _make_subfolder(parent, source.name, old_id)
        for path in sorted(source.iterdir()):
            _copy_into(path, folder, old_id)
        return
    for name in _candidate_names(source.stem, source.suffix, old_id):
        destination = parent / name
        if _is_same_file(source, destination):
            return
        if not os.path.lexists(destination):
            files.copy(source, destination)
            return
