"""The way that a mismatch takes: through the stages if it comes each time, and else to be counted."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from padfuzz.judge.verdict import Kind, family
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.pipeline import Explained, Unfinished, explain
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.recognize import recognize
from padfuzz.triage.reduce import Keep
from padfuzz.triage.unlearnt import provisional, slow_when_smaller, sometimes
from padfuzz.triage.unsteady import covers, trusted_calls


def _steady_cause(prober: Prober, mismatch: Mismatch, keep: Keep) -> Cause | Explained:
    if prober.target.sound_calls is not None:
        if not (again := prober.mismatch(mismatch.trial)):
            raise Flaky
        mismatch = again
    left = recognize(prober, mismatch)
    if isinstance(left, Cause):
        return left
    try:
        return explain(prober, left, keep)
    except Unfinished as stop:
        (best,) = stop.args
        if any(family(cause.kind) == family(best.verdict.kind) for cause in prober.known):
            raise  # It may well be a known cause in another guise.
        return provisional(prober.target, best)
    finally:
        prober.forget()


def cause_of(prober: Prober, mismatch: Mismatch, unsteady: Sequence[Cause], keep: Keep) -> Cause | Explained:
    """A known cause, or a new one. Raises Flaky if nothing can be held against the target."""
    target = prober.target
    if not mismatch.verdict.failed:
        raise Flaky
    if target.sound_calls is None and not unsteady:
        with contextlib.suppress(Flaky):
            return _steady_cause(prober, mismatch, keep)
        if mismatch.kind is Kind.HANG:  # A timeout says nothing about the worker's answers.
            with contextlib.suppress(Flaky):
                return slow_when_smaller(target, mismatch, keep)
            return sometimes(target, mismatch, keep)
    target.sound_calls = trusted_calls(target, unsteady)
    prober.forget()
    with contextlib.suppress(Flaky):
        return _steady_cause(prober, mismatch, keep)
    known = (cause for cause in unsteady if covers(cause, mismatch))
    return next(known, None) or sometimes(target, mismatch, keep)


def known_cause_of(prober: Prober, mismatch: Mismatch, unsteady: Sequence[Cause]) -> Cause | None:
    """The known cause of a mismatch, if it has one. This takes a few questions, and explains nothing."""
    covering = [cause for cause in unsteady if covers(cause, mismatch)]
    if unsteady:
        prober.target.sound_calls = trusted_calls(prober.target, unsteady)
    if covering and not prober.mismatch(mismatch.trial):
        return covering[0]
    found = recognize(prober, mismatch)
    return found if isinstance(found, Cause) else None
