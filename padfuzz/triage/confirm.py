"""Stage 6: an example counts only if it fails again, from its saved bytes, in a fresh worker."""

from __future__ import annotations

import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.triage.probe import Mismatch, same_symptom


class Flaky(Exception):
    """The mismatch did not repeat."""


def confirm(target: Target, mismatch: Mismatch, times: int, *, fresh: bool = True) -> Mismatch:
    """The mismatch with its verdict from these repeats. Raises Flaky unless that is the same every time."""
    trial = mismatch.trial
    # The answer is worked out anew, as whoever reads the entry will.
    saved = Trial.of(onnx.load_model_from_string(trial.model), trial.case.inputs, strict=trial.strict)
    verdicts = target.judge_repeatedly(saved, times, fresh=fresh)
    if not all(verdict.failed and same_symptom(verdict, mismatch.verdict) for verdict in verdicts):
        raise Flaky
    return Mismatch(trial, verdicts[0])
