"""Judging a runtime by itself: the same model and inputs must give the same outputs each time."""

from __future__ import annotations

import numpy as np

from padfuzz.interpreter import Value
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import Reply
from padfuzz.judge.compare import all_match, difference
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.verdict import Kind, Status, Verdict, mismatch
from padfuzz.judge.witnesses import Witnesses


def variation(trial: Trial, first: list[np.ndarray], again: Reply, witnesses: Witnesses) -> Verdict | None:
    """The mismatch between two runs, if they differ by more than the order of a sum can explain.

    An output that depends on a random node may differ.
    """
    if again.status != "outputs":
        kind = Kind.CRASH if again.status == "crash" else Kind.ERROR
        return mismatch(kind, f"it runs the model only sometimes: {again.value}")
    if all_match(list(map(Value, first)), again.value):
        return None
    right = MeasuredTrial.like(trial).tolerating(first, again.value, witnesses)
    if all_match(right, again.value):
        return None
    kind, message = difference([right], again.value)
    message = f"its output varies from run to run: {message}"
    return Verdict(Status.MISMATCHED, kind, message, actual=again.value, expected=right)
