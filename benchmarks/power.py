"""The fuzzer's power: plants faults in a target, runs a campaign on it, and reports what came of it.

./dev python benchmarks/power.py                                  every fault alone, on 10 seeds
./dev python benchmarks/power.py --fault 'fold-*' --seeds 3       some faults
./dev python benchmarks/power.py --sets 10 --seeds 1              sets of five at once
"""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import io
import json
import math
import multiprocessing
import random
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from onnx import numpy_helper
from planted import FAULTS, plant, write_target
from planted.exposure import compatible, exposes

from padfuzz import cli
from padfuzz.interpreter.trial import Trial

SET_SIZE = 5
WORST = 5000
MUST_BE_NAMED = {"pads-interleaved": "interleaved", "last-window-kept": "last"}


class Finding(NamedTuple):
    id: str
    title: str
    first_case: int | None
    misreading: str | None
    trial: Trial

    @property
    def size(self) -> tuple[int, int]:
        """The saved model's nodes, and the elements of its data input."""
        case = self.trial.case
        return sum(node.op != "Constant" for node in case.nodes), next(iter(case.inputs.values())).size


class Goal(NamedTuple):
    text: str
    measured: str
    met: bool


def print_goals(goals: list[Goal]) -> int:
    """Prints each goal with what was measured, and returns the exit status."""
    for goal in goals:
        print(f"{'met' if goal.met else 'MISSED':8}{goal.text}: {goal.measured}")
    return 0 if all(goal.met for goal in goals) else 1


def _saved(folder: Path) -> Trial:
    model = onnx.load(folder / "model.onnx")
    paths = [folder / "test_data_set_0" / f"input_{i}.pb" for i in range(len(model.graph.input))]
    arrays = [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]
    return Trial.of(model, {info.name: x for info, x in zip(model.graph.input, arrays, strict=True)})


def report_of(target: Path, seed: int, cases: int) -> dict[str, Any]:
    """One run in the current folder, as its JSON."""
    arguments = f"run --target {target} --cases {cases} --seed {seed} --jobs 1 --json".split()
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = cli.main(arguments, standalone_mode=False)
        except SystemExit as stop:
            status = stop.code
    if status not in (None, 0, 1):
        raise RuntimeError(
            f"padfuzz gave status {status}, seed {seed}, on:\n{target.read_text()}{err.getvalue()}"
        )
    return json.loads(out.getvalue())


def campaign(names: list[str], seed: int, cases: int) -> list[Finding]:
    """One run in an empty folder. The target's file name stays the same, so that ids can be compared."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        target = write_target(Path("planted_target.py"), FAULTS[names[0]].role, names)
        return [
            Finding(f["id"], f["title"], f["first_case"], f.get("misreading"), _saved(Path(f["path"])))
            for f in report_of(target, seed, cases)["findings"]
            if f.get("path")
        ]


def until_found(name: str, seed: int, cases: int) -> list[Finding]:
    """A run that finds nothing is repeated with more cases. Its first cases are the same."""
    while not (found := campaign([name], seed, cases)) and cases < WORST:
        cases = min(4 * cases, WORST)
    return found


def _shows(name: str, finding: Finding) -> bool:
    role = FAULTS[name].role
    return exposes(finding.trial, role, plant(role, [name]))


def _list(findings: list[Finding], seed: int) -> None:
    for f in findings:
        print(f"    seed {seed}, case {f.first_case}, size {f.size}: {f.id}  {f.title}")


def alone(names: list[str], seeds: range, cases: int, verbose: bool, jobs: int) -> Iterator[Goal]:
    print(f"{'fault (* catalogued)':34}found median  worst findings ids nodes inputs  misreading named")
    firsts: list[float] = []
    counts: dict[str, list[int]] = {}
    false = 0
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"))
    started = {name: [pool.submit(until_found, name, seed, cases) for seed in seeds] for name in names}
    for name in names:
        runs = [future.result() for future in started[name]]
        found = [finding for run in runs for finding in run]
        false += sum(not _shows(name, finding) for finding in found)
        own = [min((f.first_case for f in run if f.first_case), default=math.inf) for run in runs]
        firsts += own
        counts[name] = sizes = [len(run) for run in runs]
        nodes, inputs = (max((f.size[i] for f in found), default=0) for i in (0, 1))
        spread, ids = f"{min(sizes)}-{max(sizes)}", len({f.id for f in found})
        named = Counter(f.misreading or "-" for f in found)
        print(
            f"{name + '*' * FAULTS[name].catalogued:34}{sum(map(bool, runs)):5}{statistics.median(own):7.0f}"
            f"{max(own):7.0f}{spread:>9}{ids:4}{nodes:6}{inputs:7} ",
            ", ".join(f"{reading} ({count})" for reading, count in named.most_common()),
            flush=True,
        )
        for seed, run in zip(seeds, runs if verbose else (), strict=False):
            _list(run, seed)
        if word := MUST_BE_NAMED.get(name):
            right = sum(any(word in (f.misreading or "") for f in run) for run in runs)
            yield Goal(f"{name} is named as such", f"{right} of {len(runs)} seeds", right == len(runs))
    pool.shutdown()
    missed, median, worst = firsts.count(math.inf), statistics.median(firsts), max(firsts)
    single, most = sum(set(sizes) == {1} for sizes in counts.values()), max(map(max, counts.values()))
    yield Goal("every fault is found on every seed", f"{missed} of {len(firsts)} runs missed", not missed)
    yield Goal("the median is within 200 cases", f"{median:.0f}", median <= 200)
    yield Goal("the worst is within 5,000 cases", f"{worst:.0f}", worst <= WORST)
    yield Goal("90% give one finding on every seed", f"{single} of {len(names)}", single >= 0.9 * len(names))
    ones = sum(sizes.count(1) for sizes in counts.values())
    yield Goal("90% of runs give one finding", f"{ones} of {len(firsts)}", ones >= 0.9 * len(firsts))
    yield Goal("none gives more than three", f"at most {most}", most <= 3)
    yield Goal("every saved model shows its fault", f"{false} do not", not false)


def _sets(names: list[str], count: int, seed: int) -> Iterator[list[str]]:
    rng = random.Random(seed)
    for _ in range(200 * count):
        role = FAULTS[rng.choice(names)].role
        peers = [name for name in names if FAULTS[name].role == role]
        if len(peers) >= SET_SIZE and compatible(chosen := sorted(rng.sample(peers, SET_SIZE))):
            yield chosen
            if not (count := count - 1):
                return
    raise SystemExit(f"The chosen faults hold too few sets of {SET_SIZE} that do not mask each other.")


def together(names: list[str], sets: int, seeds: range, cases: int, verbose: bool) -> Iterator[Goal]:
    complete, counts = 0, []
    for chosen in _sets(names, sets, seeds.start):
        print(", ".join(chosen))
        for seed in seeds:
            run = campaign(chosen, seed, cases)
            missed = [name for name in chosen if not any(_shows(name, finding) for finding in run)]
            print(f"  seed {seed}: {len(run)} findings, missed: {', '.join(missed) or 'none'}", flush=True)
            _list(run if verbose else [], seed)
            complete += not missed
            counts.append(len(run))
    yield Goal("all five are reported", f"{complete} of {len(counts)} runs", complete == len(counts))
    yield Goal("in at most seven findings", f"at most {max(counts)}", max(counts) <= 7)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fault", action="append", metavar="PATTERN", help="a name or a glob; default: all")
    parser.add_argument("--seeds", type=int, default=10, help="how many seeds")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=5000, help="cases in each run")
    parser.add_argument("--sets", type=int, default=0, help="plant this many sets of five instead")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    parser.add_argument("--verbose", action="store_true", help="list every finding")
    parser.add_argument("--list", action="store_true", help="describe the faults and stop")
    options = parser.parse_args()
    patterns = options.fault or ["*"]
    if idle := [pattern for pattern in patterns if not fnmatch.filter(FAULTS, pattern)]:
        parser.error(f"no fault matches {idle[0]!r}; see --list")
    if min(options.seeds, options.cases, options.jobs) < 1 or options.sets < 0:
        parser.error("--seeds, --cases, --jobs and --sets must be positive")
    names = [name for name in FAULTS if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)]
    if options.list:
        for fault in map(FAULTS.__getitem__, names):
            origin = f" Seen in {fault.origin}." if fault.origin else ""
            print(f"{fault.name + '*' * fault.catalogued:34}{fault.summary}{origin}")
        print(f"\n{len(names)} faults, {sum(FAULTS[name].catalogued for name in names)} in the catalogue (*)")
        return 0
    how = range(options.first_seed, options.first_seed + options.seeds), options.cases, options.verbose
    goals = list(together(names, options.sets, *how) if options.sets else alone(names, *how, options.jobs))
    print()
    return print_goals(goals)


if __name__ == "__main__":
    sys.exit(main())
