"""The interpreters on this machine that could host a target. None is ever downloaded."""

from __future__ import annotations

import contextlib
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
    version: tuple[int, ...]
    path: str


def installed() -> list[Python]:
    """One for each minor version: padfuzz's own, then the rest from new to old."""
    found = [Python(sys.version_info[:3], sys.executable)]
    listed = []
    with contextlib.suppress(TargetUnavailable):
        listing = output_of(uv.find_uv_bin(), "python", "list", "--only-installed", "--output-format", "json")
        listed = [
            (entry["version"], entry["path"])
            for entry in json.loads(listing)
            if (entry["implementation"], entry["variant"]) == ("cpython", "default")
        ]
    # uv sees only the version that pyenv has selected.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    listed += [(path.parents[1].name, str(path)) for path in pyenv.glob("versions/*/bin/python")]
    others = [
        Python(tuple(map(int, v.split("."))), path) for v, path in listed if re.fullmatch(r"3\.\d+\.\d+", v)
    ]
    for python in sorted(others, reverse=True):
        if python.version >= OLDEST and all(python.version[:2] != seen.version[:2] for seen in found):
            found.append(python)
    return found
