"""Whether a case has the very error of a misreading, though the misreading does not predict its outputs.

A misreading may describe a fault exactly only in plain cases. Suppose that a runtime fuses `c - Conv(x)` and
forgets to negate the weights. Without a bias, that is "computes Add instead". With one it is not, but each
element is off by the same amount as before. A second fault that needs the bias would change that amount.
"""

from __future__ import annotations

import numpy as np

from padfuzz.judge.verdict import Kind
from padfuzz.triage.location import Location
from padfuzz.triage.predict import predicts
from padfuzz.triage.probe import Mismatch, Prober, are_only_zeros, same_outputs

_ROUNDING = 1e-5  # Relative. Inputs are small whole numbers, so one mistake gives nearly equal amounts.


def has_error_term_of(prober: Prober, misreading: str, location: Location, mismatch: Mismatch) -> bool:
    """Whether a case without one of its features is as a misreading predicts, and off by the same amounts."""
    own = _error_term(mismatch)
    if own is None:
        return False
    for key in location.features():
        default = key.feature.values[0]
        if not key.feature.write or location[key] == default:
            continue
        plainer = next(location.with_value(key, default), None)
        if plainer is None:
            continue
        # Asking the interpreter first saves asking the target.
        right = plainer.trial.expected
        if [y.shape for y in right] != [amounts.shape for amounts in own]:
            continue
        if not predicts((misreading,), plainer.trial, _off_by(right, own)):
            continue
        other = prober.mismatch(plainer.trial)
        theirs = _error_term(other) if other else None
        if theirs is not None and same_outputs(own, theirs, _ROUNDING):
            return True
    return False


def _error_term(mismatch: Mismatch) -> list[np.ndarray] | None:
    """By how much each element of each output is off. None if that would prove nothing."""
    trial, actual = mismatch.trial, mismatch.verdict.actual
    if mismatch.kind is not Kind.WRONG_VALUE or not actual or are_only_zeros(actual):
        return None
    pairs = list(zip(actual, trial.expected, strict=True))
    if not all(
        y.shape == right.shape and np.isfinite(y).all() and np.isfinite(right).all() for y, right in pairs
    ):
        return None
    return [y.astype(np.float64) - right.astype(np.float64) for y, right in pairs]


def _off_by(outputs: list[np.ndarray], error_term: list[np.ndarray]) -> list[np.ndarray]:
    """Some outputs, with these amounts added."""
    with np.errstate(all="ignore"):
        return [
            np.asarray(y + amounts).astype(y.dtype) for y, amounts in zip(outputs, error_term, strict=True)
        ]
