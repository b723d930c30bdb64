"""Atomic writes: a full disk or a killed process leaves the old file or the new one, and nothing between."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from padfuzz.errors import InputError, PadfuzzError

_PARTIAL = ".partial-"
"""The prefix of a folder that is being written or removed. Readers skip names that start with a dot."""


def writable_folder(folder: Path, what: str) -> None:
    """Makes a folder, checks that it can be written to, and removes what killed writers left in it.

    Live writers hold the folder's lock, so their work is not removed. `what` names it in the error message.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        with locked(folder):
            for leftover in [*folder.glob(f"{_PARTIAL}*"), *folder.glob(f"*/{_PARTIAL}*")]:
                shutil.rmtree(leftover, ignore_errors=True)
    except OSError as error:
        raise InputError(f"Cannot write to the {what} folder {folder}: {error.strerror}.") from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds a folder's lock, for one writer at a time. It is on the folder itself, and leaves no file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _write(path: Path, data: bytes) -> None:
    """Writes a file, and waits until it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, and then renames that to `path` in one step."""
    staging = path.with_name(f"{_PARTIAL}{os.getpid()}")
    try:
        yield staging / "new"
        (staging / "new").replace(path)
    except OSError as error:
        raise PadfuzzError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_file(path: Path, data: bytes) -> None:
    """Writes or replaces a file, whole or not at all."""
    with _staged(path) as new:
        _write(new, data)


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes a new folder with these files, whole or not at all."""
    with _staged(folder) as new:
        for name, data in files.items():
            _write(new / name, data)


def make_folder(folder: Path) -> None:
    """Makes an empty folder, unless it exists."""
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise PadfuzzError(f"Cannot write {folder}: {error.strerror}.") from error


def copy(source: Path, destination: Path) -> None:
    """Copies a file, a link or a whole folder. Links stay links."""
    with _staged(destination) as new:
        new.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, new, symlinks=True)
        else:
            shutil.copy2(source, new, follow_symlinks=False)


def remove_folder(folder: Path) -> None:
    """Deletes a folder. It is renamed first, so that no reader sees it half deleted."""
    hidden = folder.replace(folder.with_name(f"{_PARTIAL}{folder.name}"))
    shutil.rmtree(hidden)
