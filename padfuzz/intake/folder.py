"""Finding the model and its inputs in a folder, such as a backend test or an unpacked zip."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from padfuzz.errors import InputError, InputsNeeded
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import arrays, files, limits
from padfuzz.intake.signature import GraphInput, required

_ARCHIVES = (".zip", ".tar", ".gz", ".tgz")


def _is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or was left by macOS or Python."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__")


def listing(folder: Path) -> list[Path]:
    """The files in a folder at any depth, sorted, without hidden ones."""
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
    """The folder's one file of a kind, if any.

    Of a model that is saved in several forms, the one with the earliest suffix is taken.
    """
    paths = [path for path in listing(folder) if path.suffix.lower() in suffixes]
    if len({path.with_suffix("") for path in paths}) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in paths[:6])
        raise InputError(f"{folder} holds more than one {what} ({names}). Give the path of the one to use.")
    if not paths:
        return None
    preferred = min(paths, key=lambda path: suffixes.index(path.suffix.lower()))
    return files.contained(folder, preferred)


def find_model(folder: Path) -> Path:
    """The folder's one model. If it has none, the error says what it has instead."""
    # A .txt beside a proper model is more likely to be a note.
    model = find(folder, "model", ".onnx", ".onnxtxt", ".onnxtext")
    if model is None and (script := find(folder, "script", ".py")):
        raise InputError(f"{folder} has no model, only {script.name}. If you trust it, add --run-script.")
    if model is None:
        model = find(folder, "model", ".txt")
    if model:
        return model
    if inner := next((path for path in listing(folder) if path.suffix.lower() in _ARCHIVES), None):
        name = inner.relative_to(folder)
        raise InputError(f"{folder} has no model, but holds the archive {name}. Take that out, and give it.")
    raise InputError(f"{folder} has no model (.onnx or .onnxtxt).")


def _numbered(pattern: str, folder: Path) -> list[tuple[int, Path]]:
    """The entries of a folder whose names match, each with the number in its name, in that order."""
    matches = ((re.fullmatch(pattern, path.name, re.IGNORECASE), path) for path in folder.iterdir())
    return sorted((int(match[1]), path) for match, path in matches if match)


def data_sets(root: Path, model: Path, graph_inputs: Mapping[str, GraphInput]) -> list[Feeds]:
    """The sets of inputs in the `test_data_set_N` folders of an ONNX backend test.

    The runners of those tests go by position, so the tensors' names are often stale.
    """
    sets = []
    order = required(graph_inputs)
    total = 0
    for _, folder in _numbered(r"test_data_set_(\d+)", model.parent):
        paths = _numbered(r"input_(\d+)\.pb", files.contained(root, folder))
        total += sum(files.contained(root, path).stat().st_size for _, path in paths)
        limits.at_most(limits.FILE_BYTES, total, root, "bytes of inputs or more")
        found = [(number, *arrays.read_tensor(path)) for number, path in paths]
        feeds = {name: array for _, name, array in found if name in graph_inputs}
        if len(feeds) < len(found):
            if found[-1][0] >= len(order):
                raise InputError(f"{paths[-1][1]} is one input too many: the model takes {order}.")
            feeds = {order[number]: array for number, _, array in found}
        if feeds:
            sets.append(feeds)
    return sets


def loose_inputs(
    root: Path, graph_inputs: Mapping[str, GraphInput], given: Feeds, notices: list[str]
) -> Feeds:
    """The inputs in the files around the model, other than those that are `given`.

    File names are all there is to go by, so each choice gets a notice.
    """
    order = required(graph_inputs)
    paths = [path for path in listing(root) if _may_hold_inputs(path, graph_inputs)]
    feeds: Feeds = {}
    for path in paths:
        values = arrays.read_values(files.contained(root, path), graph_inputs)
        shown = path.relative_to(root)
        if "" in values:
            numbered = re.fullmatch(r"input_?(\d+)", path.stem, re.IGNORECASE)
            if path.stem in graph_inputs:
                values[path.stem] = values[""]
            elif numbered and int(numbered[1]) < len(order):
                values[order[int(numbered[1])]] = values[""]
            elif len(order) == 1 and (path.stem.lower() == "input" or _alone(path, paths)):
                values[order[0]] = values[""]
        if values.keys() & graph_inputs.keys() <= given.keys():
            if not values.keys() & given.keys():
                notices.append(f"Ignored {shown}: it names none of the inputs {order}.")
            continue
        values = {name: value for name, value in values.items() if name in graph_inputs and name not in given}
        if twice := values.keys() & feeds.keys():
            raise InputsNeeded(
                f"{root} has two files for the input {min(twice)!r}.", "Choose one with --input."
            )
        feeds |= arrays.as_feeds(values, graph_inputs, path)
        notices.append(f"Read {', '.join(map(repr, values))} from {shown}.")
    return feeds


def _may_hold_inputs(path: Path, graph_inputs: Mapping[str, GraphInput]) -> bool:
    """Whether a file holds values, and is named after a graph input or at least not after outputs."""
    if path.suffix.lower() not in arrays.SUFFIXES or path.name == "finding.json":
        return False
    return path.stem in graph_inputs or not re.search(
        r"^y$|^out|output|expect|actual|result", path.stem, re.IGNORECASE
    )


def _alone(path: Path, paths: list[Path]) -> bool:
    """Whether it is the only file of values. A JSON file beside an array is taken for metadata."""
    others = [other for other in paths if other != path]
    if path.suffix.lower() == ".json":
        return not others
    return all(other.suffix.lower() == ".json" for other in others)
