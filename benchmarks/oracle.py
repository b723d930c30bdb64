"""How sharp the oracle is on drawn cases, by pattern and by type.

./dev python benchmarks/oracle.py --cases 5000

A case is sharp if moving one judged output element, chosen at random, by one step is caught. A step is that
of the grid on which the answer lies, at most 1. Off a grid it is 1/16, or 1/16 of the largest value if less.
"""

from __future__ import annotations

import argparse
import random
import sys
from collections import Counter

import numpy as np

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.judge.outputs import judge_outputs
from padfuzz.strategies._scope import campaign_scope

GROUPS = ("core", "blocks", "quantized", "wide")


def is_sharp(trial: Trial, rng: random.Random) -> bool | None:
    """Whether moving one random element of the first output by one step is caught.

    None if no element is judged.
    """
    value = trial.truth.answers[0].outputs[0]
    y = value.array.copy()
    judged = np.isfinite(y) & (True if value.tolerance is None else np.isfinite(value.tolerance))
    if not judged.any():
        return None
    at = tuple(rng.choice(np.argwhere(judged).tolist()))
    step = min(value.grid.step, 1) if value.grid else 1.0
    if y.dtype.kind == "f" and value.tolerance is not None and not value.grid:
        step = min(float(np.abs(y[judged]).max()) or 1, 1) / 16
    if y.dtype.kind == "f":  # A huge value, such as a Pad's lowest, has no neighbour so near.
        step = max(step, float(np.abs(y[at] - np.nextafter(y[at], y.dtype.type(0)))))
    y[at] = y[at].item() + (-step if y[at] > 0 else step)
    return judge_outputs(trial, [y, *trial.expected[1:]]).failed


def main() -> int:
    """Prints the share of sharp cases by pattern and type. The exit status is 1 if it is under 99% in all."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=5000, help="of a default run")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = random.Random(0)
    counts = Counter[tuple[str, bool | None]]()
    scope = campaign_scope((), (), GROUPS)
    for index in range(options.cases):
        plan = scope.seeded(options.seed, index)
        trial = try_from_plan(plan)
        caught = None if trial is None else is_sharp(trial, rng)
        for row in ("all", plan.pattern, next(iter(plan.feeds.values())).dtype):
            counts[row, caught] += 1
    print(f"{'':28}  cases  unjudged  sharp")
    for row in sorted({row for row, _ in counts}):
        sharp, blunt, unjudged = (counts[row, outcome] for outcome in (True, False, None))
        print(f"{row:28}{sharp + blunt + unjudged:7}{unjudged:10}{sharp / max(sharp + blunt, 1):7.1%}")
    return 1 if counts["all", True] < 0.99 * (counts["all", True] + counts["all", False]) else 0


if __name__ == "__main__":
    sys.exit(main())
