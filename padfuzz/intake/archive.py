"""Reading zip files within limits. An .npz is a zip file too."""

from __future__ import annotations

import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from padfuzz.errors import InputError
from padfuzz.intake import files, limits


def _declared_members(path: Path, size: int) -> int:
    """The number of members that the archive's end record declares.

    `zipfile` would list millions of members before we could refuse.
    """
    with path.open("rb") as file:
        file.seek(max(0, size - (1 << 16) - 22))  # The record has 22 bytes, and a comment of up to 64 KiB.
        _, found, record = file.read().rpartition(b"PK\5\6")
    return int.from_bytes(record[6:8], "little") if found else 0


@contextmanager
def opened(path: Path) -> Iterator[zipfile.ZipFile]:
    """Opens an archive that is within the limits, and turns any damage into an InputError.

    `zipfile` reads no more of a member than it declares, so the declared sizes are a true bound.
    """
    size = files.vet(path, limits.FILE_BYTES)
    limits.at_most(limits.MEMBERS, _declared_members(path, size), path, "members or more")
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            limits.at_most(limits.MEMBERS, len(members), path, "members")
            limits.at_most(limits.FILE_BYTES, sum(m.file_size for m in members), path, "bytes when unpacked")
            if any(m.flag_bits & 1 for m in members):
                raise InputError(f"{path} is encrypted. Unpack it and give the folder.")
            # For the other methods `zipfile` inflates a whole block in memory, however large.
            if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
                raise InputError(f"{path} is not compressed with deflate. Unpack it and give the folder.")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError) as error:
        raise InputError(f"{path} is truncated, damaged or not a zip file: {error}.") from error


def unpack(path: Path, folder: Path) -> None:
    """Unpacks an archive into a folder. Links, and paths that lead out of the folder, are refused."""
    with opened(path) as archive:
        for member in archive.infolist():
            target = files.inside(folder, member.filename, path)
            limits.at_most(limits.TEXT_DEPTH, len(target.relative_to(folder).parts), path, "nested folders")
            if stat.S_ISLNK(member.external_attr >> 16):
                raise InputError(f"{path} has the symbolic link {member.filename!r}. Zip the file itself.")
            if not member.filename.endswith(("/", "\\")):
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
