"""The size of an error."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from padfuzz.audit.report import Difference
from padfuzz.interpreter import Value
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.compare import wrong_cells
from padfuzz.judge.rounding import largest_finite
from padfuzz.judge.verdict import Verdict


def measure(rights: Sequence[Value], outputs: Sequence[np.ndarray]) -> Difference | None:
    """Of the output that is furthest off. None if the shapes differ."""
    if [right.array.shape for right in rights] != [y.shape for y in outputs]:
        return None
    found = [Difference(0, 0, 0, 0)]
    for right, y in zip(rights, outputs, strict=True):
        wrong = wrong_cells(right, y)
        cells = wrong if wrong.any() else wrong_cells(Value(right.array), y)
        with np.errstate(all="ignore"):
            gaps = np.abs(y[cells].astype(np.float64) - right.array[cells])
            largest = np.where(np.isnan(gaps), np.inf, gaps).max(initial=0)
            relative = largest and largest / largest_finite(right.array)
        found.append(Difference(float(largest), float(relative), int(wrong.sum()), y.size))
    return max(found, key=lambda d: (bool(d.wrong_cells), d.relative, d.cells))


def difference_of(trial: Trial | str, verdict: Verdict) -> Difference | None:
    """How far a verdict's outputs are from the nearest right ones, if it has values to compare."""
    if isinstance(trial, str) or not verdict.actual or verdict.opened:
        return None
    answers = [verdict.expected] if verdict.expected else [answer.outputs for answer in trial.truth.answers]
    found = (measure(answer, verdict.actual) for answer in answers)
    return min(filter(None, found), key=lambda difference: difference.wrong_cells, default=None)
