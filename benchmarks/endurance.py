"""Whether a long run slows down or grows: its last minute against its second. Linux only."""

from __future__ import annotations

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from padfuzz.campaign.engine import Options
from padfuzz.campaign.sources import Drawn
from padfuzz.commands.run import Shard, fuzz
from padfuzz.environments.spec import parse
from padfuzz.store.corpus import Corpus
from padfuzz.targets.registry import DEFAULT


def _megabytes(pid: int) -> float:
    """Of a process and all below it, with shared pages counted once."""
    total = 0.0
    with contextlib.suppress(OSError):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        total += int(rollup.partition("Pss:")[2].split()[0]) / 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_megabytes(int(child)) for child in children.read_text().split())
    return total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--target", action="append")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--corpus", type=Path, help="default: an empty one")
    options = parser.parse_args()
    specs = [parse(name) for name in options.target or DEFAULT]
    samples: list[list[tuple[float, int, float]]] = [[] for _ in range(options.minutes)]
    with tempfile.TemporaryDirectory() as folder:
        corpus, last = Corpus(options.corpus or Path(folder)), 0.0
        settings = Options(jobs=options.jobs, seconds=60 * options.minutes)
        for report in fuzz(specs, corpus, Drawn(options.seed), None, Shard(), settings):
            if time.monotonic() > last + 2 and report.seconds < 60 * options.minutes:
                last, cases = time.monotonic(), sum(target.cases for target in report.targets)
                samples[int(report.seconds // 60)].append((report.seconds, cases, _megabytes(os.getpid())))
    rates = [(minute[-1][1] - minute[0][1]) / (minute[-1][0] - minute[0][0]) for minute in samples]
    sizes = [statistics.mean(sample[2] for sample in minute) for minute in samples]
    for number, (rate, size) in enumerate(zip(rates, sizes, strict=True), 1):
        print(f"minute {number:2}: {rate:6,.0f} cases/s {size:6,.0f} MB")
    ratios = rates[-1] / rates[1], sizes[-1] / sizes[1]
    print("last minute over second: throughput {:.2f}, memory {:.2f}".format(*ratios))
    return 0 if all(abs(ratio - 1) <= 0.2 for ratio in ratios) else 1


if __name__ == "__main__":
    sys.exit(main())
