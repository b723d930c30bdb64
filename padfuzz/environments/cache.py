"""The cache of environments on disk. An environment appears in it whole or not at all.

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
"""The key of the release that a target's name means when it has no version."""
_BUILD_PREFIX = ".build-"
_REPLACED_PREFIX = ".replaced-"


class PackageCache:
    """The cached environments of one package, each under a key. Change it only while it is `locked`."""

    def __init__(self, package: str) -> None:
        root = os.environ.get("PADFUZZ_CACHE") or platformdirs.user_cache_dir("padfuzz")
        self.folder = Path(root).expanduser().resolve() / "environments" / package

    def get(self, key: str) -> Path | None:
        """The folder of the finished environment with this key, if there is one."""
        link = self.folder / key
        return link.resolve() if os.path.isdir(link) else None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes from changing this cache. Afterwards, deletes the unpublished builds."""
        from filelock import FileLock  # It loads asyncio, which a mere `get` should not wait for.

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock"):
                try:
                    yield
                finally:
                    self._delete_unpublished()
        except OSError as error:
            raise TargetUnavailable(
                f"Cannot write to {self.folder}: {error.strerror}. Set PADFUZZ_CACHE to another folder."
            ) from error

    def new_build(self) -> Path:
        """A path for a new environment. It does not exist yet, as micromamba demands."""
        build = Path(tempfile.mkdtemp(prefix=_BUILD_PREFIX, dir=self.folder))
        build.rmdir()
        return build

    def publish(self, key: str, name: str) -> None:
        """Links a key to a build or to another key, given by its name, in one atomic step."""
        draft = self.folder / ".link"
        draft.unlink(missing_ok=True)
        draft.symlink_to(name)
        draft.replace(self.folder / key)

    def replace(self, key: str, build: Path) -> None:
        """Publishes a build in place of the key's present one.

        A run may still be using the old build, so that is kept until the key is next replaced.
        """
        if old := self.get(key):
            self.publish(f"{_REPLACED_PREFIX}{key}", old.name)
        self.publish(key, build.name)

    def _delete_unpublished(self) -> None:
        published = {link.resolve() for link in self.folder.iterdir() if link.is_symlink()}
        for build in set(self.folder.glob(f"{_BUILD_PREFIX}*")) - published:
            shutil.rmtree(build, ignore_errors=True)
