"""The size of an error."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from padfuzz.audit.report import Difference
from padfuzz.interpreter import Value
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.compare import wrong_cells
from padfuzz.ops.across.dataflow import QUANTIZING

_NEAR, _NEAR_IN_SHORT_TYPES = 1e-3, 2e-2  # Of the largest value. Rounding adds up over many layers.
_STEPS, _NOISE_STEPS, _NOISE_BIAS = 255, 4, 0.1  # Truncating for rounding has a bias of half a step.
_FEW_CELLS = 16  # So few may all lie near zero by chance.


def _largest(y: np.ndarray) -> float:
    return float(np.abs(y[np.isfinite(y)], dtype=np.float64).max(initial=0))


def loosely(right: np.ndarray, *, coarse: bool) -> Value:
    """For the result of many layers. Nobody is accused on this tolerance."""
    share = (_NEAR_IN_SHORT_TYPES if coarse else _NEAR) * (right.dtype.kind == "f" or right.itemsize == 1)
    return Value(right, np.asarray(share * _largest(right)))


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
            relative = largest and largest / _largest(right.array)
        found.append(Difference(float(largest), float(relative), int(wrong.sum()), y.size))
    return max(found, key=lambda d: (bool(d.wrong_cells), d.relative, d.cells))


def error_of(trial: Trial, outputs: Sequence[np.ndarray] | None) -> Difference | None:
    """From the nearest of the permitted answers."""
    found = (measure(answer.outputs, outputs) for answer in trial.truth.answers) if outputs else ()
    return min((d for d in found if d and d.wrong_cells), key=lambda d: d.wrong_cells, default=None)


def is_blunt(trial: Trial) -> bool:
    """Rounding could explain an answer of all zeros, as after a sum of thousands of terms in float16."""
    outputs = [y for y in trial.truth.answers[0].outputs if y.array.dtype.kind == "f" and y.array.any()]
    return any(not wrong_cells(y, np.zeros_like(y.array)).any() for y in outputs if y.array.size > _FEW_CELLS)


def is_quantization_noise(trial: Trial, outputs: Sequence[np.ndarray]) -> bool:
    """A few steps, as often up as down, as from other ties, or from a fusion that rounds less often."""
    if not any(node.op == QUANTIZING for node in trial.case.nodes):
        return False
    for right, y in zip(trial.expected, outputs, strict=True):
        if right.size:
            gaps, span = y.astype(np.float64) - right, float(right.max()) - float(right.min())
            step = span / _STEPS if right.dtype.kind == "f" else 1
            if not (np.abs(gaps).max() <= _NOISE_STEPS * step and abs(gaps.mean()) <= _NOISE_BIAS * step):
                return False
    return True
