"""The file that `audit --repair` writes: which names are refused, and what the user is told of it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from padfuzz.errors import InputError


class RepairFile:
    """The file that `--repair` names. It is checked before the audit starts, so that no work is wasted.

    Raises InputError if it cannot be written, or is one of the audit's inputs. `source` is the audit's PATH.
    """

    def __init__(self, named: Path, source: Path) -> None:
        self.named = named
        """The path as the user gave it."""
        self.path = Path(os.path.realpath(named))
        """Where to write. Symbolic links are followed, so that a link stays a link."""
        self._is_link = os.path.islink(named)
        self._existed = os.path.exists(self.path)
        if os.path.isdir(source) and Path(os.path.realpath(source)) in self.path.parents:
            raise InputError(
                f"--repair never changes its input, and {named} is in {source}. Name another file."
            )
        self.protect([source])
        if named.suffix.lower() != ".onnx":
            raise InputError(f"--repair writes a binary model, so {named} must end in .onnx.")
        if os.path.lexists(self.path) and not os.path.isfile(self.path):
            raise InputError(f"Cannot write {named}: it does not lead to a regular file.")
        folder = next(parent for parent in self.path.parents if os.path.exists(parent))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"Cannot write {named}: {folder} is not a folder that can be written to.")

    def protect(self, read: Iterable[Path]) -> None:
        """Raises InputError if it is one of these files that the audit reads, under any name."""
        if not self._existed:
            return
        for path in read:
            if os.path.exists(path) and self.path.samefile(path):
                raise InputError(
                    f"--repair never changes its input, and {self.named} is {path}, which the audit reads. "
                    "Name another file."
                )

    def notices(self) -> list[str]:
        """Tells the user of a link that was followed or a file that was replaced, once it is written."""
        if self._is_link:
            done = "replaced" if self._existed else "created"
            return [f"{self.named} is a symbolic link, so the repaired model {done} {self.path}."]
        if self._existed:
            return [f"The repaired model replaced the existing file {self.named}."]
        return []
