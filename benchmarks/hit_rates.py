"""How often a drawn case exposes each planted fault: what the strategies allow a campaign at best.

./dev python benchmarks/hit_rates.py --cases 20000
"""

from __future__ import annotations

import argparse
import sys

from planted import FAULTS, plant
from planted.exposure import drawn, exposes, hits


def main() -> int:
    """Prints each fault's hits.

    The exit status is 1 if a fault has none, or a target without faults fails.
    """
    parser = argparse.ArgumentParser(description="Count the drawn cases that expose each planted fault.")
    parser.add_argument("--fault", action="append", choices=FAULTS, metavar="NAME", help="default: all")
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    counts = {name: len(hits(name, options.seed, options.cases)) for name in options.fault or FAULTS}
    print(f"{'fault':34}{'role':11}{'catalogued':12}{'hits':>6}{'one in':>8}")
    for name in sorted(counts, key=counts.__getitem__):
        fault = FAULTS[name]
        gap = round(options.cases / counts[name]) if counts[name] else "-"
        print(f"{name:34}{fault.role:11}{'yes' if fault.catalogued else 'no':12}{counts[name]:6}{gap:>8}")
    unsound = 0
    for role in ("runtime", "optimizer"):
        base = plant(role, [])
        wrong = [i for i, trial in drawn(options.seed, options.cases).items() if exposes(trial, role, base)]
        print(f"The {role} without faults fails {len(wrong)} cases", *wrong[:10])
        unsound += len(wrong)
    return 1 if unsound or not all(counts.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
