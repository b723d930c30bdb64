"""What explaining a planted runtime fault costs, and how exact its trigger is.

The cost is the calls that the target counts in a whole run, less the drawn cases that it was sent. The
trigger is tried on cases of another seed: it should meet those that fail, and few others.
"""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import multiprocessing
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from planted import FAULTS, write_target
from planted.exposure import drawn, hits
from power import report_of

from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Finding
from padfuzz.triage.variants import meets

GOAL = 100
RUN_LENGTHS = (400, 1600, 5000)  # A run that finds nothing is repeated with more cases.
FRESH_SEED, FRESH_CASES = 1000, 4000
_COUNTING = """

def run(model, inputs, uncounted=run):
    with open("calls", "ab") as file:
        file.write(b".")
    return uncounted(model, inputs)
"""


class Measure(NamedTuple):
    calls: int
    findings: int
    recall: float
    """The share of the failing cases that meet a trigger."""
    precision: float
    """The share of the cases that meet a trigger and fail."""


def _run(name: str, seed: int, cases: int) -> tuple[int, list[Finding]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        target = write_target(Path("planted_target.py"), "runtime", [name])
        target.write_text(target.read_text() + _COUNTING)
        (counts,) = report_of(target, seed, cases)["targets"]
        beyond = Path("calls").stat().st_size - (counts["cases"] - counts["skipped"])
        return beyond, [entry.finding for entry in Corpus(Path("corpus")).entries()]


def measure(name: str, seeds: range) -> list[Measure]:
    fresh, failing, measures = drawn(FRESH_SEED, FRESH_CASES), hits(name, FRESH_SEED, FRESH_CASES), []
    for seed in seeds:
        for cases in RUN_LENGTHS:
            calls, findings = _run(name, seed, cases)
            if findings:
                met = {index for index, trial in fresh.items() if any(meets(f, trial) for f in findings)}
                both = len(met & failing)
                shares = (both / len(whole) if whole else 1.0 for whole in (failing, met))
                measures.append(Measure(calls, len(findings), *shares))
                break
    return measures


def _row(label: str, measures: list[Measure]) -> str:
    calls, findings, recall, precision = zip(*measures, strict=True)
    means = "".join(f"{statistics.mean(column):10.3f}" for column in (findings, recall, precision))
    return f"{label:36}{statistics.median(calls):6.0f}{means}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fault", default="*", metavar="PATTERN", help="a name or a glob; default: all")
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    options = parser.parse_args()
    names = [name for name in fnmatch.filter(FAULTS, options.fault) if FAULTS[name].role == "runtime"]
    if not names or min(options.seeds, options.jobs) < 1:
        parser.error("no runtime fault matches, or --seeds or --jobs is not positive")
    seeds, every = range(options.first_seed, options.first_seed + options.seeds), []
    print(f"{'fault':36} calls  findings    recall precision")
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        for name, measures in zip(names, pool.map(measure, names, [seeds] * len(names)), strict=True):
            print(_row(name, measures) if measures else f"{name:36}not found", flush=True)
            every += measures
    print(_row(f"all {len(every)} runs", every))
    return 0 if statistics.median(m.calls for m in every) <= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
