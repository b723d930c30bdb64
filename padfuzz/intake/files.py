"""Opening a user's file, with a named cause for each way that can go wrong."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from pathlib import Path, PureWindowsPath

from padfuzz.errors import InputError
from padfuzz.intake import limits

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]++|\\.)*+"?|#[^\n]*', re.DOTALL)
_READ: ContextVar[set[Path]] = ContextVar("files read")


@contextmanager
def recording() -> Iterator[set[Path]]:
    """Collects the files that are read meanwhile. Every reader calls `vet` first, so none is missed."""
    paths: set[Path] = set()
    token = _READ.set(paths)
    try:
        yield paths
    finally:
        _READ.reset(token)


def record(path: Path) -> None:
    """Notes that a file is read, if a recording is under way."""
    _READ.get(set()).add(Path(os.path.realpath(path)))


def vet(path: Path, limit: int) -> int:
    """Checks that a path is a regular file with content, of at most `limit` bytes, and returns its size."""
    status = path.stat()
    record(path)
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not a regular file.")
    if not status.st_size:
        raise InputError(f"{path} is empty.")
    limits.at_most(limit, status.st_size, path, "bytes")
    with path.open("rb") as file:
        if b"version https://git-lfs" in file.read(32):
            raise InputError(
                f"{path} is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`."
            )
    return status.st_size


def read_bytes(path: Path) -> bytes:
    """The content of a binary file, within the limit on its size."""
    vet(path, limits.FILE_BYTES)
    return path.read_bytes()


def read_text(path: Path) -> str:
    """The content of a UTF-8 file. It goes to a recursive parser, so the nesting of brackets is limited."""
    vet(path, limits.TEXT_BYTES)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (see byte {error.start}). Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text (it has NUL bytes). Save it as UTF-8.")
    if not text.strip():
        raise InputError(f"{path} is empty.")
    brackets = re.finditer(r"[\[\](){}]", _STRING_OR_COMMENT.sub("", text))
    depths = accumulate(1 if bracket[0] in "[({" else -1 for bracket in brackets)
    if any(depth > limits.TEXT_DEPTH for depth in depths):
        raise InputError(f"{path} nests brackets deeper than the limit of {limits.TEXT_DEPTH}.")
    return text


def inside(folder: Path, name: str, owner: object) -> Path:
    """The path that a relative `name` leads to, which must be within the folder.

    `owner` is the file that holds the name, for the error message.
    """
    written = PureWindowsPath(name)  # Knows both separators, and drive letters.
    if written.anchor:
        raise InputError(f"{owner} has the absolute path {name!r}, which leads outside its own folder.")
    return contained(folder, folder.joinpath(*written.parts), owner)


def contained(folder: Path, path: Path, owner: object = None) -> Path:
    """The path itself, after checking that no link or `..` leads out of the folder."""
    subject = f"{owner or folder} has the path {str(path.relative_to(folder))!r}"
    try:
        if not path.resolve().is_relative_to(folder.resolve()):
            advice = ""
            if path.is_symlink():
                advice = (
                    f" It is a symbolic link to {path.readlink()}: "
                    "copy the files themselves into one folder, as `cp -L` does."
                )
            raise InputError(f"{subject}, which leads outside its own folder.{advice}")
    except (ValueError, RuntimeError) as error:  # A NUL in the name, or a loop of links.
        raise InputError(f"{subject}, which cannot be followed: {error}.") from error
    return path
