"""Environments from the Python package index, made by uv."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import uv
from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from padfuzz.environments import index, pythons
from padfuzz.environments.commands import output_of
from padfuzz.errors import TargetUnavailable

_NEVER = "sys_platform == 'never'"  # An override with a marker that is never true drops a requirement.
# Packages that are released together reach the index some hours apart.
_GRACE = timedelta(days=1)
# Many wheels that were built for NumPy 1 do not say so, and fail only when imported.
_NUMPYS = ("numpy", "numpy<2")


@functools.cache
def _tags(version: tuple[int, ...]) -> frozenset[tags.Tag]:
    """The wheel tags that this version of CPython accepts on this machine."""
    interpreter = f"cp{version[0]}{version[1]}"
    own = tags.cpython_tags(version[:2], abis=[interpreter])
    return frozenset((*own, *tags.compatible_tags(version[:2], interpreter)))


def _fits(wheel: index.Wheel, python: pythons.Python) -> bool:
    """Whether a wheel can be installed for this Python."""
    try:
        allowed = SpecifierSet(wheel.requires_python).contains(".".join(map(str, python.version)))
    except InvalidSpecifier:
        allowed = True
    return allowed and not wheel.tags.isdisjoint(_tags(python.version))


class PyPI:
    """Lists and installs the releases of one package on the Python package index.

    `left_out` names requirements that are never installed with it.
    """

    def __init__(self, package: str, left_out: Sequence[str] = ()) -> None:
        self._package = package
        self._left_out = left_out
        self._wheels = index.wheels(index.configured(), package)

    @functools.cached_property
    def _pythons(self) -> list[pythons.Python]:
        return pythons.installed()

    def versions(self) -> list[str]:
        """Every version that has a wheel, oldest first. Pre-releases and yanked ones are included."""
        return [str(version) for version in sorted({wheel.version for wheel in self._wheels})]

    def releases(self) -> list[str]:
        """The final releases that are not yanked, oldest first."""
        offered = {w.version for w in self._wheels if not w.yanked and not w.version.is_prerelease}
        return [str(version) for version in sorted(offered)]

    def newest(self) -> str:
        """The newest final release that has a wheel for a Python on this machine."""
        for version in reversed(self.releases()):
            if self._hosts(version):
                return version
        raise TargetUnavailable(f"No release of {self._package} has a wheel for this machine.")

    def recipes(self, version: str, extras: Sequence[str], *, of_today: bool) -> list[Callable[[Path], None]]:
        """Functions that each try to make the environment in a given folder, the best first.

        A release rarely bounds its dependencies from above, so it is given those of its own day. Today's
        are the fallback, for an index without dates or a Python that is newer than the release. With
        `of_today`, only those are tried.
        """
        hosts = self._hosts(version)
        if not hosts:
            have = ", ".join(f"{python.version[0]}.{python.version[1]}" for python in self._pythons)
            raise TargetUnavailable(
                f"{self._package} {version} has no wheel for this machine and its Pythons ({have}). "
                "`uv python install 3.N` adds one; the oldest that padfuzz can drive is 3.9."
            )
        wanted = [f"{self._package}=={version}", *extras]
        attempts: list[tuple[pythons.Python, datetime | None]] = []
        if not of_today:
            for python, uploaded in hosts.items():
                if uploaded:
                    attempts.append((python, uploaded + _GRACE))
        preferred_python = next(iter(hosts))
        attempts.append((preferred_python, None))
        return [
            functools.partial(self._make, python, [*wanted, numpy], cutoff)
            for python, cutoff in attempts
            for numpy in _NUMPYS
        ]

    def _hosts(self, version: str) -> dict[pythons.Python, datetime | None]:
        """Each Python that the release has a wheel for, with the date of that wheel."""
        wheels = [wheel for wheel in self._wheels if wheel.version == Version(version)]
        return {
            python: wheel.uploaded for python in self._pythons for wheel in wheels if _fits(wheel, python)
        }

    def _make(self, python: pythons.Python, wanted: list[str], cutoff: datetime | None, folder: Path) -> None:
        """Makes an environment with the wanted packages. Files uploaded after `cutoff` are not used."""
        tool = uv.find_uv_bin()
        env = os.environ | {"UV_PYTHON_DOWNLOADS": "never"}
        output_of(tool, "venv", "--quiet", "--python", python.path, folder, env=env)
        overrides = folder / "overrides.txt"
        overrides.write_text("".join(f"{name}; {_NEVER}\n" for name in self._left_out))
        # Wheels only: a build from source would take an hour, and would not be the published binary.
        options = ["--quiet", "--only-binary", ":all:", "--overrides", overrides.as_uri()]
        if cutoff:
            options += ["--exclude-newer", cutoff.isoformat()]
        output_of(
            tool, "pip", "install", "--compile-bytecode", "--python", folder, *options, *wanted, env=env
        )
