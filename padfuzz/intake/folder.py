"""Finding the model and its inputs in a folder, such as a backend test or an unpacked zip."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from padfuzz.errors import InputError
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import arrays, files, limits
from padfuzz.intake.signature import Slot, required

_ARCHIVES = (".zip", ".tar", ".gz", ".tgz")


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__")


def listing(folder: Path) -> list[Path]:
    found: list[Path] = []
    seen = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_litter(name)]
        if "finding.json" in names and "shared" in folders:
            folders.remove("shared")  # A corpus entry keeps other targets' entries there.
        seen += len(folders) + len(names)
        limits.at_most(limits.MEMBERS, seen, folder, "entries or more")
        found += [Path(parent, name) for name in names if not _is_litter(name)]
    return sorted(found)


def find(folder: Path, what: str, *suffixes: str) -> Path | None:
    """The one file of a kind. Of a model saved in several forms, the earliest suffix wins."""
    paths = [path for path in listing(folder) if path.suffix.lower() in suffixes]
    if len({path.with_suffix("") for path in paths}) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in paths[:6])
        raise InputError(f"{folder} holds more than one {what} ({names}). Give the path of the one to use.")
    return (
        files.contained(folder, min(paths, key=lambda p: suffixes.index(p.suffix.lower()))) if paths else None
    )


def find_model(folder: Path) -> Path:
    # A .txt beside a proper model is more likely to be a note.
    model = find(folder, "model", ".onnx", ".onnxtxt", ".onnxtext")
    if model is None and (script := find(folder, "script", ".py")):
        raise InputError(f"{folder} has no model, only {script.name}. If you trust it, add --run-script.")
    if model := model or find(folder, "model", ".txt"):
        return model
    if inner := next((path for path in listing(folder) if path.suffix.lower() in _ARCHIVES), None):
        name = inner.relative_to(folder)
        raise InputError(f"{folder} has no model, but holds the archive {name}. Take that out, and give it.")
    raise InputError(f"{folder} has no model (.onnx or .onnxtxt).")


def _numbered(pattern: str, folder: Path) -> list[tuple[int, Path]]:
    matches = ((re.fullmatch(pattern, path.name, re.IGNORECASE), path) for path in folder.iterdir())
    return sorted((int(match[1]), path) for match, path in matches if match)


def data_sets(root: Path, model: Path, slots: Mapping[str, Slot]) -> list[Feeds]:
    """The backend-test layout. Its runners go by position, so the tensors' names are often stale."""
    sets, order, total = [], required(slots), 0
    for _, folder in _numbered(r"test_data_set_(\d+)", model.parent):
        paths = _numbered(r"input_(\d+)\.pb", files.contained(root, folder))
        total += sum(files.contained(root, path).stat().st_size for _, path in paths)
        limits.at_most(limits.FILE_BYTES, total, root, "bytes of inputs or more")
        found = [(number, *arrays.read_tensor(path)) for number, path in paths]
        feeds = {name: array for _, name, array in found if name in slots}
        if len(feeds) < len(found):
            if found[-1][0] >= len(order):
                raise InputError(f"{paths[-1][1]} is one input too many: the model takes {order}.")
            feeds = {order[number]: array for number, _, array in found}
        if feeds:
            sets.append(feeds)
    return sets


def loose_inputs(root: Path, slots: Mapping[str, Slot], given: Feeds, notices: list[str]) -> Feeds:
    """Input files around the model. Their names are all there is to go by, so each choice is told."""
    order = required(slots)
    paths = [
        path
        for path in listing(root)
        if path.suffix.lower() in arrays.SUFFIXES
        and path.name != "finding.json"
        and (
            path.stem in slots
            or not re.search(r"^y$|^out|output|expect|actual|result", path.stem, re.IGNORECASE)
        )
    ]
    feeds: Feeds = {}
    for path in paths:
        values, shown = arrays.read_values(files.contained(root, path), slots), path.relative_to(root)
        if "" in values:
            numbered = re.fullmatch(r"input_?(\d+)", path.stem, re.IGNORECASE)
            if path.stem in slots:
                values[path.stem] = values[""]
            elif numbered and int(numbered[1]) < len(order):
                values[order[int(numbered[1])]] = values[""]
            elif len(order) == 1 and (path.stem.lower() == "input" or _alone(path, paths)):
                values[order[0]] = values[""]
        if values.keys() & slots.keys() <= given.keys():
            if not values.keys() & given.keys():
                notices.append(f"Ignored {shown}: it names none of the inputs {order}.")
            continue
        values = {name: value for name, value in values.items() if name in slots and name not in given}
        if twice := values.keys() & feeds.keys():
            raise InputError(f"{root} has two files for the input {min(twice)!r}. Choose one with --input.")
        feeds |= arrays.as_feeds(values, slots, path)
        notices.append(f"Read {', '.join(map(repr, values))} from {shown}.")
    return feeds


def _alone(path: Path, paths: list[Path]) -> bool:
    """A JSON file beside an array is taken for metadata."""
    return all(other == path or (other.suffix.lower() == ".json" != path.suffix.lower()) for other in paths)
