"""Installing a release of a target into a cached environment, and finding that environment again."""

from __future__ import annotations

import bisect
import contextlib
import re
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_version
from packaging.version import InvalidVersion, Version

from padfuzz.environments.cache import NEWEST, PackageCache
from padfuzz.errors import InputError, TargetUnavailable, unknown
from padfuzz.isolation.worker import Worker
from padfuzz.targets import registry
from padfuzz.targets.base import Info

if TYPE_CHECKING:
    from padfuzz.environments.conda import CondaForge
    from padfuzz.environments.pypi import PyPI


def find(name: str, version: str | None = None) -> Path | None:
    """The Python of the cached environment that holds this release, or None. It never uses the network.

    Without a version, it finds the environment that `install(name)` made.
    """
    name = registry.installed_as(name)
    info = _info(name)
    key = _key(name, version)
    if not info.package:
        return None
    folder = PackageCache(info.package).get(key)
    if folder is None:
        return None
    with contextlib.suppress(OSError):
        if _python(folder).exists() and _started_marker(folder, name).read_text() == " ".join(info.extras):
            return _python(folder)
    return None


def install(name: str, version: str | None = None) -> Path:
    """The Python of an environment that holds this release, or the newest one. It is made if absent.

    A named release gets the dependencies of its own day. The newest gets today's, as from a plain install.
    """
    name = registry.installed_as(name)
    info = _info(name)
    if version is not None:
        python = find(name, version)
        if python is not None:
            return python
    source = _source(name)
    release = source.newest() if version is None else _published(name, version, source)
    cache = PackageCache(info.package)
    with cache.locked():
        python = find(name, release)
        if python is None or (version is None and _is_stale(python, info)):
            python = _build(name, release, source, cache, of_today=version is None)
        if version is None:
            cache.publish(NEWEST, _key(name, release))
    return python


def releases(name: str) -> list[str]:
    """A target's published final releases, oldest first."""
    return _source(name).releases()


def _info(name: str) -> Info:
    if not registry.is_built_in(name):
        raise unknown("target", name, registry.NAMES)
    return registry.info_of(registry.module_of(name))


def _key(name: str, version: str | None) -> str:
    """A version's key in the cache, which is the same for every spelling of it."""
    if version is None:
        return NEWEST
    with contextlib.suppress(InvalidVersion):
        if re.fullmatch(r"[0-9A-Za-z.+]{1,64}", version):
            return canonicalize_version(Version(version))
    raise InputError(f"{version!r} is not a version. Write one release in full, as in {name}==1.2.3.")


def _source(name: str) -> PyPI | CondaForge:
    """The package index that a target is published on."""
    # Imported late: every run reads the cache, and few need an HTTP client.
    from padfuzz.environments.conda import CondaForge
    from padfuzz.environments.pypi import PyPI

    info = _info(name)
    if not info.package:
        raise TargetUnavailable(
            f"{name} has no published build. Build it yourself, and name the interpreter: {name}@PYTHON."
        )
    if info.source == "pypi":
        return PyPI(info.package, info.left_out)
    return CondaForge(info.package)


def _published(name: str, version: str, source: PyPI | CondaForge) -> str:
    """The version as its index spells it. If it is not there, raises InputError with the nearest ones."""
    for listed in source.versions():
        if Version(listed) == Version(version):
            return listed
    final = source.releases() or source.versions()
    position = bisect.bisect(final, Version(version), key=Version)
    nearest = ", ".join(final[max(position - 2, 0) : position + 2])
    raise InputError(f"{name} has no release {version} to install. The nearest are: {nearest}.")


def _is_stale(python: Path, info: Info) -> bool:
    """Whether an environment should be made anew, because its dependencies are those of another day.

    A conda environment never is, since it is too large to make daily.
    """
    return info.source == "pypi" and not _todays_marker(python.parent.parent).exists()


def _todays_marker(folder: Path) -> Path:
    """The file that says that an environment has the newest dependencies as of today."""
    return folder / f"padfuzz-dependencies-of-{date.today()}"


def _build(
    name: str, version: str, source: PyPI | CondaForge, cache: PackageCache, *, of_today: bool
) -> Path:
    """Tries each recipe until the target starts, publishes that environment, and returns its Python."""
    # Targets from one package share the environment, so it gets the extras of them all.
    sharers = [other for other in registry.NAMES if _info(other).package == _info(name).package]
    extras = sorted({extra for other in sharers for extra in _info(other).extras})
    extras = [extra.format(version=version, last=version.rpartition(".")[2]) for extra in extras]
    failures = []
    for make in source.recipes(version, extras, of_today=of_today):
        folder = cache.new_build()
        try:
            make(folder)
            _check_starts(folder, name)
        except TargetUnavailable as failure:
            failures.append(failure)
            continue
        for other in set(sharers) - {name}:
            # An old release may serve one of its targets and not another.
            with contextlib.suppress(TargetUnavailable):
                _check_starts(folder, other)
        if of_today:
            _todays_marker(folder).touch()
        cache.replace(_key(name, version), folder)
        return _python(folder)
    raise TargetUnavailable(f"Cannot install {name}=={version}: {failures[0]}") from failures[0]


def _check_starts(folder: Path, name: str) -> None:
    """Starts the target in an environment, and records that it did. Raises TargetUnavailable otherwise."""
    worker = Worker(str(_python(folder)), registry.module_of(name))
    try:
        worker.start()
    except TargetUnavailable as error:
        raise TargetUnavailable(f"it does not start: {error}") from error
    finally:
        worker.stop()
    _started_marker(folder, name).write_text(" ".join(_info(name).extras))


def _started_marker(folder: Path, name: str) -> Path:
    """The file that says that a target started here. It lists the extras, so new ones cause a new build."""
    return folder / f"padfuzz-{name}.txt"


def _python(folder: Path) -> Path:
    return folder / "bin" / "python"
