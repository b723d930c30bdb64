"""Stage 6: an example counts only if it fails again, from its saved bytes, in a fresh worker."""

from __future__ import annotations

import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind
from padfuzz.triage.budget import HANG_MARGIN
from padfuzz.triage.probe import Mismatch, Prober, same_symptom

_LAST_PROBES = 3  # A worker that has gone bad stays so, and its last answers show it.


class Flaky(Exception):
    """The mismatch did not repeat."""


def as_saved(trial: Trial) -> Trial:
    """The case as whoever reads the entry gets it: parsed from its bytes, with its answer worked out anew."""
    if trial.case.source is not None:  # It was read from its bytes in the first place.
        return trial
    return Trial.of(onnx.load_model_from_string(trial.model), trial.case.inputs, strict=trial.strict)


def confirm(target: Target, mismatch: Mismatch, times: int, *, fresh: bool = True) -> Mismatch:
    """Repeats a mismatch, and returns it with the new verdict. Raises Flaky unless it fails each time.

    A hang gets far more time than the limit, since a case that merely ends late is none.
    """
    with target.limited(HANG_MARGIN * target.patience if mismatch.kind is Kind.HANG else target.timeout):
        verdicts = target.judge_in_turn([as_saved(mismatch.trial)] * times, fresh=fresh)
    if not all(verdict.failed and same_symptom(verdict, mismatch.verdict) for verdict in verdicts):
        raise Flaky
    return Mismatch(mismatch.trial, verdicts[0])


def confirm_probes(prober: Prober, most: int) -> None:
    """Repeats the last cases that a trigger was learnt from.

    Raises Flaky unless a fresh worker fails them.
    """
    target, last = prober.target, prober.failures[-min(most, _LAST_PROBES) :]
    if target.info.fork_per_case:
        return  # Each was asked of a sound worker already.
    if not all(verdict.failed for verdict in target.judge_in_turn(last, fresh=True)):
        raise Flaky
