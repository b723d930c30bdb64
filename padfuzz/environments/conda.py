"""Environments from conda-forge, made by micromamba."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.version import InvalidVersion, Version

from padfuzz.environments.commands import output_of
from padfuzz.errors import TargetUnavailable

_CHANNEL = ("--override-channels", "--channel", "conda-forge")


class CondaForge:
    """Lists and installs the releases of one conda-forge package. It has the same methods as `PyPI`."""

    def __init__(self, package: str) -> None:
        tool = shutil.which("micromamba") or shutil.which(os.environ.get("MAMBA_EXE") or "micromamba")
        if tool is None:
            raise TargetUnavailable(
                f"{package} comes from conda-forge, which needs micromamba. Put it on PATH and try again."
            )
        self._tool = os.path.abspath(tool)
        self._package = package
        advice = f"Cannot list the releases of {package} on conda-forge. Check the network."
        try:
            listing = output_of(self._tool, "search", "--json", *_CHANNEL, package)
            builds = json.loads(listing)["result"]["pkgs"]
        except (TargetUnavailable, ValueError, KeyError) as error:
            raise TargetUnavailable(f"{advice} {error}") from error
        self._versions: dict[Version, str] = {}
        """How conda-forge spells each version."""
        for build in builds:
            with contextlib.suppress(InvalidVersion):
                self._versions[Version(build["version"])] = build["version"]
        if not self._versions:
            raise TargetUnavailable(advice)

    def versions(self) -> list[str]:
        """Every listed version, oldest first."""
        return [self._versions[version] for version in sorted(self._versions)]

    def releases(self) -> list[str]:
        """The final releases, oldest first."""
        return [version for version in self.versions() if not Version(version).is_prerelease]

    def newest(self) -> str:
        """The release that a plain install gives.

        The solver is asked, since the newest one listed may depend on something that a mirror lacks.
        """
        plan = output_of(
            self._tool, "create", "--dry-run", "--json", "-y", "-p", "./plan", *_CHANNEL, self._package
        )
        packages = json.loads(plan)["actions"]["LINK"]
        return next(package["version"] for package in packages if package["name"] == self._package)

    def recipes(self, version: str, extras: Sequence[str], *, of_today: bool) -> list[Callable[[Path], None]]:
        """Functions that each try to make the environment in a given folder.

        There is only one: the solver always gives today's dependencies, within the release's own bounds.
        """
        return [functools.partial(self._make, [f"{self._package}=={version}", "python", "numpy", *extras])]

    def _make(self, wanted: list[str], folder: Path) -> None:
        output_of(self._tool, "create", "--quiet", "-y", "-p", folder, *_CHANNEL, *wanted)
