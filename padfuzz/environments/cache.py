"""The cache on disk, where an environment appears whole or not at all.

    <cache>/environments/<package>/.build-xxxx/   an environment, finished or not
    <cache>/environments/<package>/<version>      a link to a finished one
    <cache>/environments/<package>/newest         a link to the version that the plain name means

A conda environment cannot be moved once made, so it is published by a link and not by a rename. Each
build has a folder of its own because an installer may outlive a killed padfuzz and go on writing.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from padfuzz.errors import TargetUnavailable

NEWEST = "newest"
_BUILD, _REPLACED = ".build-", ".replaced-"


class Shelf:
    """The environments of one package. Change it only while it is `locked`."""

    def __init__(self, package: str) -> None:
        root = os.environ.get("PADFUZZ_CACHE") or platformdirs.user_cache_dir("padfuzz")
        self.folder = Path(root).expanduser().resolve() / "environments" / package

    def get(self, key: str) -> Path | None:
        link = self.folder / key
        return link.resolve() if os.path.isdir(link) else None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        from filelock import FileLock  # It loads asyncio, which a mere look-up should not wait for.

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock"):
                try:
                    yield
                finally:
                    self._sweep()
        except OSError as error:
            raise TargetUnavailable(
                f"Cannot write to {self.folder}: {error.strerror}. Set PADFUZZ_CACHE to another folder."
            ) from error

    def new_build(self) -> Path:
        """A path that does not exist yet, as micromamba demands."""
        build = Path(tempfile.mkdtemp(prefix=_BUILD, dir=self.folder))
        build.rmdir()
        return build

    def publish(self, key: str, entry: str) -> None:
        draft = self.folder / ".link"
        draft.unlink(missing_ok=True)
        draft.symlink_to(entry)
        draft.replace(self.folder / key)

    def replace(self, key: str, build: Path) -> None:
        """A run may still be using the build that this one replaces, so that is kept until the next."""
        if old := self.get(key):
            self.publish(f"{_REPLACED}{key}", old.name)
        self.publish(key, build.name)

    def _sweep(self) -> None:
        published = {link.resolve() for link in self.folder.iterdir() if link.is_symlink()}
        for build in set(self.folder.glob(f"{_BUILD}*")) - published:
            shutil.rmtree(build, ignore_errors=True)
