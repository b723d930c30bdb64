"""What a user has added to an entry: files, keys of `finding.json`, a link and a note.

When one entry takes another's place, these go with it. Where two names clash, both are kept, and the one that
comes in gets the id of the entry that it came from.
"""

from __future__ import annotations

import filecmp
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from padfuzz.store import files
from padfuzz.store.entry import DATA, SHARED, Entry, Finding
from padfuzz.triage.trigger import Trigger

_WRITTEN_BY_PADFUZZ = re.compile(rf"finding\.json|model\.onnx(txt)?|{DATA}/(input|output)_\d+\.pb")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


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
            elif not _WRITTEN_BY_PADFUZZ.fullmatch(name):
                yield path

    return list(walk(entry.folder))


def user_keys(entry: Entry) -> dict[str, Any]:
    """The keys that a user has added. One inside the trigger gets the name `trigger.KEY`."""
    document = entry.document
    keys = {key: value for key, value in document.items() if key not in Finding.__struct_fields__}
    for key, value in document["trigger"].items():
        if key not in Trigger.__struct_fields__:
            keys[f"trigger.{key}"] = value
    return keys


def has_belongings(entry: Entry) -> bool:
    finding = entry.finding
    return bool(finding.link or finding.note or user_keys(entry) or user_files(entry) or entry.shared())


def _names(stem: str, suffix: str, id: str) -> Iterator[str]:
    """A name as it is, and then the ones to try if that is taken."""
    yield f"{stem}{suffix}"
    yield f"{stem}.{id}{suffix}"
    for number in count(2):
        yield f"{stem}.{id}.{number}{suffix}"


def _is_same_file(a: Path, b: Path) -> bool:
    if a.is_symlink() or b.is_symlink():
        return a.is_symlink() and b.is_symlink() and a.readlink() == b.readlink()
    return a.is_file() and b.is_file() and filecmp.cmp(a, b, shallow=False)


def _folder_for(parent: Path, name: str, id: str) -> Path:
    places = (parent / other for other in _names(name, "", id))
    folder = next(p for p in places if _is_folder(p) or not (p.exists() or p.is_symlink()))
    files.make_folder(folder)
    return folder


def _copy_into(source: Path, parent: Path, id: str) -> None:
    if _is_folder(source):
        folder = _folder_for(parent, source.name, id)
        for path in sorted(source.iterdir()):
            _copy_into(path, folder, id)
        return
    for name in _names(source.stem, source.suffix, id):
        place = parent / name
        if _is_same_file(source, place):
            return
        if not (place.exists() or place.is_symlink()):
            files.copy(source, place)
            return


def copy_files(old: Entry, heir: Path) -> None:
    """Copies a user's files into the folder of the heir. Doing so again changes nothing."""
    id = old.finding.id
    for source in user_files(old):
        parent = heir
        for name in source.relative_to(old.folder).parent.parts:
            parent = _folder_for(parent, name, id)
        _copy_into(source, parent, id)


def inherited_keys(old: Entry, heir: Entry) -> dict[str, Any]:
    """The keys of the heir's `finding.json` that change, so that it holds all that a user wrote in either."""
    changes, taken = dict[str, Any](), user_keys(heir)
    for key, value in user_keys(old).items():
        name = next(name for name in _names(key, "", old.finding.id) if taken.get(name, value) == value)
        if name not in taken:
            changes[name] = taken[name] = value
    link, note = heir.finding.link or old.finding.link, heir.finding.note
    # There is room for one link, so a second goes into the note.
    for text in (old.finding.note, old.finding.link):
        if text != link and text not in note:
            note = f"{note}\n{text}" if note else text
    if (link, note) != (heir.finding.link, heir.finding.note):
        changes |= {"link": link, "note": note}
    return changes
