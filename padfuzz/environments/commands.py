"""Running a package manager, with its failure turned into a message."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from padfuzz.errors import TargetUnavailable


def output_of(*command: str | Path, env: Mapping[str, str] | None = None, stdin: str = "") -> str:
    tool = Path(command[0]).name
    # In an empty folder, the settings of whatever project the user is in cannot bend the resolution.
    with tempfile.TemporaryDirectory(prefix="padfuzz-") as folder:
        try:
            done = subprocess.run(
                command, input=stdin, capture_output=True, text=True, errors="replace", cwd=folder, env=env
            )
        except OSError as error:
            raise TargetUnavailable(f"cannot start {tool}: {error.strerror}") from error
    if done.returncode:
        last_words = "\n".join((done.stderr.strip() or done.stdout.strip()).splitlines()[-12:])
        raise TargetUnavailable(f"{tool} failed:\n{last_words}")
    return done.stdout
