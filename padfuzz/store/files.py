"""Writing so that a full disk or a killed process leaves the old state or the new, and nothing between."""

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


def writable_folder(folder: Path, what: str) -> None:
    """Makes the folder, and removes what killed writers left in it. Writers must hold its lock."""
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
    """One writer at a time. The lock is on the folder itself, so it leaves no file behind."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    staging = path.with_name(f"{_PARTIAL}{os.getpid()}")
    try:
        yield staging / "new"
        (staging / "new").replace(path)
    except OSError as error:
        raise PadfuzzError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_file(path: Path, data: bytes) -> None:
    with _staged(path) as new:
        _write(new, data)


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    with _staged(folder) as new:
        for name, data in files.items():
            _write(new / name, data)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise PadfuzzError(f"Cannot write {folder}: {error.strerror}.") from error


def copy(source: Path, place: Path) -> None:
    """Copies a file, a link or a whole folder. Links stay links."""
    with _staged(place) as new:
        new.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, new, symlinks=True)
        else:
            shutil.copy2(source, new, follow_symlinks=False)


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder.replace(folder.with_name(f"{_PARTIAL}{folder.name}")))
