"""Finding the interpreters on this machine that could host a target. None is ever downloaded."""

from __future__ import annotations

import json
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

import uv

from padfuzz.environments.commands import output_of
from padfuzz.errors import TargetUnavailable

# The oldest that the files in padfuzz/targets are written for.
OLDEST = (3, 9)


class Python(NamedTuple):
    """An installed CPython interpreter."""

    version: tuple[int, ...]
    path: str


def _listed_by_uv() -> list[tuple[str, str]]:
    """The version and path of each standard CPython that uv finds."""
    try:
        listing = output_of(uv.find_uv_bin(), "python", "list", "--only-installed", "--output-format", "json")
    except TargetUnavailable:
        return []
    return [
        (entry["version"], entry["path"])
        for entry in json.loads(listing)
        if entry["implementation"] == "cpython" and entry["variant"] == "default"
    ]


def _listed_by_pyenv() -> list[tuple[str, str]]:
    """The version and path of each Python in pyenv. uv sees only the one that pyenv has selected."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return [(path.parents[1].name, str(path)) for path in root.glob("versions/*/bin/python")]


def installed() -> list[Python]:
    """One interpreter for each minor version: padfuzz's own, then the rest from new to old."""
    others = []
    for version, path in _listed_by_uv() + _listed_by_pyenv():
        if re.fullmatch(r"3\.\d+\.\d+", version):  # Not a pre-release, nor another implementation.
            others.append(Python(tuple(map(int, version.split("."))), path))
    found = [Python(sys.version_info[:3], sys.executable)]
    for python in sorted(others, reverse=True):
        is_new_minor = all(python.version[:2] != seen.version[:2] for seen in found)
        if python.version >= OLDEST and is_new_minor:
            found.append(python)
    return found
