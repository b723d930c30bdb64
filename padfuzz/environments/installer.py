"""From a target's name and version to the Python of an environment in which its adapter starts."""

from __future__ import annotations

import bisect
import contextlib
import re
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_version
from packaging.version import InvalidVersion, Version

from padfuzz.environments.cache import NEWEST, Shelf
from padfuzz.errors import InputError, TargetUnavailable, unknown
from padfuzz.isolation.worker import Worker
from padfuzz.targets import registry
from padfuzz.targets.base import Info

if TYPE_CHECKING:
    from padfuzz.environments.conda import CondaForge
    from padfuzz.environments.pypi import PyPI


def find(name: str, version: str | None = None) -> Path | None:
    """The cached environment's Python, without the network. No version means what `install(name)` made."""
    name = registry.installed_as(name)
    info, key = _info(name), _key(name, version)
    folder = Shelf(info.package).get(key) if info.package else None
    if folder is None:
        return None
    with contextlib.suppress(OSError):
        if _python(folder).exists() and _stamp(folder, name).read_text() == " ".join(info.extras):
            return _python(folder)
    return None


def install(name: str, version: str | None = None) -> Path:
    """The Python of an environment that holds this release, or the newest one. It is made if absent.

    A named release gets the dependencies of its own day. The newest gets today's, as from a plain install.
    """
    name = registry.installed_as(name)
    info = _info(name)
    if version is not None and (python := find(name, version)):
        return python
    source = _source(name)
    release = source.newest() if version is None else _published(name, version, source)
    shelf = Shelf(info.package)
    with shelf.locked():
        python = find(name, release)
        if python is None or (version is None and _is_stale(python, info)):
            python = _build(name, release, source, shelf, of_today=version is None)
        if version is None:
            shelf.publish(NEWEST, _key(name, release))
    return python


def releases(name: str) -> list[str]:
    """The published final releases, oldest first."""
    return _source(name).releases()


def _info(name: str) -> Info:
    if not registry.is_built_in(name):
        raise unknown("target", name, registry.NAMES)
    return registry.info_of(registry.module_of(name))


def _key(name: str, version: str | None) -> str:
    """The name in the cache, the same for every spelling of a version."""
    if version is None:
        return NEWEST
    with contextlib.suppress(InvalidVersion):
        if re.fullmatch(r"[0-9A-Za-z.+]{1,64}", version):
            return canonicalize_version(Version(version))
    raise InputError(f"{version!r} is not a version. Write one release in full, as in {name}==1.2.3.")


def _source(name: str) -> PyPI | CondaForge:
    # Imported late: every run looks in the cache, and few need an HTTP client.
    from padfuzz.environments.conda import CondaForge
    from padfuzz.environments.pypi import PyPI

    info = _info(name)
    if not info.package:
        raise TargetUnavailable(
            f"{name} has no published build. Build it yourself, and name the interpreter: {name}@PYTHON."
        )
    return PyPI(info.package, info.left_out) if info.source == "pypi" else CondaForge(info.package)


def _published(name: str, version: str, source: PyPI | CondaForge) -> str:
    """The version as its index spells it."""
    for listed in source.versions():
        if Version(listed) == Version(version):
            return listed
    final = source.releases() or source.versions()
    place = bisect.bisect(final, Version(version), key=Version)
    nearest = ", ".join(final[max(place - 2, 0) : place + 2])
    raise InputError(f"{name} has no release {version} to install. The nearest are: {nearest}.")


def _is_stale(python: Path, info: Info) -> bool:
    """Whether its dependencies were chosen for another day. A conda environment is too large to remake."""
    return info.source == "pypi" and not _todays_mark(python.parent.parent).exists()


def _todays_mark(folder: Path) -> Path:
    return folder / f"padfuzz-dependencies-of-{date.today()}"


def _build(name: str, version: str, source: PyPI | CondaForge, shelf: Shelf, *, of_today: bool) -> Path:
    sharers = [other for other in registry.NAMES if _info(other).package == _info(name).package]
    extras = sorted({extra for other in sharers for extra in _info(other).extras})
    extras = [extra.format(version=version, last=version.rpartition(".")[2]) for extra in extras]
    failures = []
    for make in source.recipes(version, extras, of_today=of_today):
        folder = shelf.new_build()
        try:
            make(folder)
            _admit(folder, name)
        except TargetUnavailable as failure:
            failures.append(failure)
            continue
        for other in set(sharers) - {name}:
            # An old release may serve one of its targets and not another.
            with contextlib.suppress(TargetUnavailable):
                _admit(folder, other)
        if of_today:
            _todays_mark(folder).touch()
        shelf.replace(_key(name, version), folder)
        return _python(folder)
    raise TargetUnavailable(f"Cannot install {name}=={version}: {failures[0]}") from failures[0]


def _admit(folder: Path, name: str) -> None:
    worker = Worker(str(_python(folder)), registry.module_of(name))
    try:
        worker.start()
    except TargetUnavailable as error:
        raise TargetUnavailable(f"it does not start: {error}") from error
    finally:
        worker.stop()
    _stamp(folder, name).write_text(" ".join(_info(name).extras))


def _stamp(folder: Path, name: str) -> Path:
    """Says that the adapter started here, and with which extras, so that new extras cause a new build."""
    return folder / f"padfuzz-{name}.txt"


def _python(folder: Path) -> Path:
    return folder / "bin" / "python"
