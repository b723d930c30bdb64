"""Measures the CPU time of short replays, as a multiple of the time to import their target and padfuzz.

The baseline is one Python process that runs `from padfuzz import check` and imports the target's modules in
`IMPORTS`. (`import padfuzz` alone loads nothing.) A replay is a whole command, with its jobs and its workers.
Linux only, since the time of a worker that outlives its parent is collected with `prctl`.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.store.entry import Entry
from padfuzz.store.layout import FINDING_FILE
from padfuzz.targets.registry import DEFAULT

IMPORTS = {
    "onnxruntime": "onnxruntime",
    "onnxruntime-opt": "onnxruntime",
    "onnx-reference": "onnx.reference",
    "onnxoptimizer": "onnxoptimizer",
    "onnxscript": "onnxscript.optimizer, onnxscript.rewriter",
}
_PR_SET_CHILD_SUBREAPER = 36  # https://man7.org/linux/man-pages/man2/PR_SET_CHILD_SUBREAPER.2const.html
# padfuzz's commands set these themselves. Without them, idle threads would inflate the baseline.
_ENVIRONMENT = os.environ | {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(arguments: list[str], folder: Path) -> tuple[float, str]:
    """Runs Python, and returns the CPU seconds of it and all its descendants, with what it printed."""
    before = _children_seconds()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=_ENVIRONMENT, capture_output=True, text=True
    )
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    if done.returncode not in (0, 1):
        raise SystemExit(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return _children_seconds() - before, done.stdout


def reopen_a_fixed_entry(entries: list[Entry], target: str) -> str:
    """Makes a fixed entry an open one of this target, so that it passes and is verified. Returns its id.

    That is the target's own if it has one, and else another default target's.
    """
    fixed = [entry for entry in entries if entry.finding.state == "fixed" and entry.finding.target in DEFAULT]
    entry = min(fixed, key=lambda entry: entry.finding.target != target)
    reopened: dict[str, object] = {"target": target, "state": "open", "passes_on": [], "first_fixed": None}
    document = entry.document | reopened
    (entry.folder / FINDING_FILE).write_text(json.dumps(document))
    return entry.finding.id


def measure(target: str, folder: Path, repeats: int) -> str:
    """Returns a target's row of the table. The commands take turns, so a change in load affects all alike."""
    entries = Corpus(shutil.copytree(SHIPPED, folder / "corpus")).entries()
    own = [entry.finding for entry in entries if entry.finding.target == target]
    failing = next(finding.id for finding in own if finding.state == "open")
    passing = reopen_a_fixed_entry(Corpus(shutil.copytree(SHIPPED, folder / "reopened")).entries(), target)
    replay = ["-m", "padfuzz", "replay"]
    commands = {
        "baseline": ["-c", f"from padfuzz import check; import {IMPORTS[target]}"],
        "quick": [*replay, "--quick", "--target", target, "--own"],
        "failing": [*replay, failing],
        "passing": [*replay, passing, "--corpus", "reopened", "--no-write", "--json"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    printed = {}
    for _ in range(repeats):
        for name, arguments in commands.items():
            took, printed[name] = timed(arguments, folder)
            seconds[name].append(took)
    if "1 known finding" not in printed["failing"]:
        raise SystemExit(f"{failing} was meant to fail still:\n{printed['failing']}")
    report = json.loads(printed["passing"])
    statuses = ", ".join(line["status"] for line in report["findings"]) or "not verified"
    baseline, *replays = (statistics.median(times) for times in seconds.values())
    cells = [target, str(len(own)), f"{baseline:.2f} s"]
    cells += [f"{took / baseline:.2f} ({took:.2f} s)" for took in replays]
    cells.append(f"{statuses}, {report['cases_verified']} cases")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Prints a Markdown table with a row for each target."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", choices=DEFAULT, help="default: each of them")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each command, for the median")
    arguments = parser.parse_args()
    if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise SystemExit("Cannot adopt orphaned workers, so their time would be left out.")
    print("| Target | Entries | Baseline | `--quick --own` | `ID`, failing | `ID`, passing | Which was |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for target in arguments.target or DEFAULT:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(target, Path(folder), arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
