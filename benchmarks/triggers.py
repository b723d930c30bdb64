"""How true the trigger of each planted fault is, what it costs, and whether its severity depends on the seed.

Each fault is planted alone, and found by a whole run. Its triggers are then tried on cases of another seed,
drawn as in a default run, wide ones included.

recall     the share of the failing cases that meet a trigger
precision  the share of the cases that meet a trigger and fail
calls      what the target counts in the whole run, less the drawn cases that it was sent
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
from power import Goal, print_goals, report_of

from padfuzz.store.corpus import Corpus
from padfuzz.triage.cause import Cause
from padfuzz.triage.variants import meets

RUN_LENGTHS = (400, 1600, 5000)  # A run that finds nothing is repeated with more cases.
FRESH_SEED = 1000
PRECISION_CASES = 4000  # Nearly all of them pass, so more would cost much and tell little.
_COUNTING = """

def {name}(model, *inputs, uncounted={name}):
    with open("calls", "ab") as file:
        file.write(b".")
    return uncounted(model, *inputs)
"""


class Measure(NamedTuple):
    """What one run made of one fault."""

    calls: int
    findings: int
    severity: str
    """That of its worst finding."""
    recall: float
    precision: float


def _run(name: str, seed: int, cases: int) -> tuple[int, list[Cause]]:
    """The calls that a run spends beyond its drawn cases, and its findings."""
    role = FAULTS[name].role
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        target = write_target(Path("planted_target.py"), role, [name])
        target.write_text(
            target.read_text() + _COUNTING.format(name="run" if role == "runtime" else "optimize")
        )
        (counts,) = report_of(target, seed, cases)["targets"]
        beyond = Path("calls").stat().st_size - (counts["cases"] - counts["skipped"])
        return beyond, [entry.finding for entry in Corpus(Path("corpus")).entries()]


def _share(part: set[int], whole: set[int] | frozenset[int]) -> float:
    return len(part & whole) / len(whole) if whole else 1.0


def measure(name: str, seeds: range, fresh_cases: int) -> list[Measure]:
    """One measure for each seed on which a fault is found."""
    fresh, failing = drawn(FRESH_SEED, fresh_cases), hits(name, FRESH_SEED, fresh_cases)
    tried = failing | {index for index in fresh if index < PRECISION_CASES}
    measures = []
    for seed in seeds:
        for cases in RUN_LENGTHS:
            calls, findings = _run(name, seed, cases)
            if not findings:
                continue
            ways = [way for finding in findings for way in (finding, *finding.ways)]
            met = {index for index in tried if any(meets(way, fresh[index]) for way in ways)}
            # The failing cases of the whole sample stand for those of its first part, and are more exact.
            rightly = len(met & failing) * min(1, PRECISION_CASES / fresh_cases)
            precision = rightly / (rightly + len(met - failing)) if met else 1.0
            severity = min((finding.severity for finding in findings), key=lambda grade: grade.rank)
            measures.append(Measure(calls, len(findings), severity, _share(met, failing), precision))
            break
    return measures


def _row(label: str, measures: list[Measure]) -> str:
    calls, findings, severities, recall, precision = zip(*measures, strict=True)
    means = "".join(f"{statistics.mean(column):10.3f}" for column in (findings, recall, precision))
    return f"{label:36}{statistics.median(calls):6.0f}{means}  {' '.join(sorted(set(severities)))}"


def _goals(by_fault: dict[str, list[Measure]], seeds: int) -> list[Goal]:
    """The goals, each over all the runs. For recall and precision, the faults that meet it alone follow."""
    every = [one for measures in by_fault.values() for one in measures]
    found = {name: measures for name, measures in by_fault.items() if measures}
    goals = [Goal("each is found on every seed", f"{len(every)} runs", len(every) == seeds * len(by_fault))]
    for field, least in (("recall", 0.99), ("precision", 0.75)):
        means = [statistics.mean(getattr(one, field) for one in measures) for measures in found.values()]
        mean, alone = statistics.mean(means), len([mean for mean in means if mean >= least])
        goals.append(
            Goal(f"the mean {field} is {least}", f"{mean:.3f}; {alone} of {len(means)} faults", mean >= least)
        )
    calls = statistics.median(one.calls for one in every)
    steady = [name for name, measures in found.items() if len({one.severity for one in measures}) == 1]
    single = [name for name, measures in found.items() if all(one.findings == 1 for one in measures)]
    return [
        *goals,
        Goal("the median cost is within 130 calls", f"{calls:.0f}", calls <= 130),
        Goal("95% have one severity", f"{len(steady)} of {len(found)}", len(steady) >= 0.95 * len(found)),
        Goal(
            "90% give one finding on every seed",
            f"{len(single)} of {len(found)}",
            len(single) >= 0.9 * len(found),
        ),
    ]


def main() -> int:
    """Prints a row for each fault, and then the goals for runtimes and for optimizers."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fault", action="append", metavar="PATTERN", help="a name or a glob; default: all")
    parser.add_argument("--role", choices=("runtime", "optimizer"), help="default: both")
    parser.add_argument("--seeds", type=int, default=5, help="how many seeds")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--fresh", type=int, default=20_000, help="drawn cases to try the triggers on")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    options = parser.parse_args()
    names = [
        name
        for name, fault in FAULTS.items()
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.fault or ["*"])
        if options.role in (None, fault.role)
    ]
    if not names or min(options.seeds, options.jobs, options.fresh) < 1:
        parser.error("no fault matches, or --seeds, --fresh or --jobs is not positive")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    by_role: dict[str, dict[str, list[Measure]]] = {}
    print(f"{'fault':36} calls  findings    recall precision  severity")
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        results = pool.map(measure, names, [seeds] * len(names), [options.fresh] * len(names))
        for name, measures in zip(names, results, strict=True):
            print(_row(name, measures) if measures else f"{name:36}not found", flush=True)
            by_role.setdefault(FAULTS[name].role, {})[name] = measures
    status = 0
    for role, by_fault in by_role.items():
        print(f"\nFaults of the {role}:")
        status |= print_goals(_goals(by_fault, options.seeds)) if any(by_fault.values()) else 1
    return status


if __name__ == "__main__":
    sys.exit(main())
