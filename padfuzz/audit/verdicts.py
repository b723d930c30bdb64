"""Getting a target's verdict on some nodes of a user's model, comparing verdicts, and sizing an error."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from padfuzz.audit.node_group import RunnableModel
from padfuzz.audit.report import Difference
from padfuzz.intake.witness import is_exhaustion
from padfuzz.interpreter import Value
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.compare import wrong_elements
from padfuzz.judge.outputs import permits_anything
from padfuzz.judge.rounding import largest_finite
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Oracle, Status, Verdict, unjudged
from padfuzz.triage.probe import same_symptom

NO_ANSWER = (Kind.ERROR, Kind.CRASH, Kind.HANG)
"""The kinds of failure that leave no outputs."""
_LARGE = 10_000  # elements; beyond this a case may be slow without hanging
_ELEMENTS_PER_LIMIT = 20_000  # A target that loops in Python needs its own time limit for about so many.
_LEAST_LIMITS = 3  # Loading large weights takes time of its own.
_MOST_LIMITS = 24  # That is two minutes for a whole model on most targets.


def time_limit(target: Target, runnable: RunnableModel) -> float:
    """The seconds that a target gets for a model: its own limit, or a multiple of that for a large one."""
    if runnable.elements <= _LARGE:
        return target.patience
    limits = runnable.elements / _ELEMENTS_PER_LIMIT
    return target.patience * min(max(limits, _LEAST_LIMITS), _MOST_LIMITS)


def judge(
    target: Target, runnable: RunnableModel, passes: Sequence[str] | None = None, *, seconds: float = math.inf
) -> Verdict:
    """The target's verdict on a model, within the time that its size calls for, or these `seconds`.

    If that is neither right nor a difference, its message gives the reason. Running out of time or memory
    on a large model accuses nobody, and counts as declining it.
    """
    trial = runnable.trial(target)
    if isinstance(trial, str):
        return unjudged(trial)
    seconds = min(seconds, time_limit(target, runnable))
    with target.limited(seconds):
        verdict = target.judge(trial, passes)
    if runnable.elements > _LARGE:
        target.forget_trials()
        if verdict.kind is Kind.HANG:
            return Verdict(Status.UNSUPPORTED, verdict.kind, f"no answer within {seconds:.0f} s")
        if is_exhaustion(verdict.kind, verdict.message):
            return Verdict(Status.UNSUPPORTED, verdict.kind, "it runs out of memory")
    # Where the spec permits any output, agreeing with the interpreter shows nothing.
    if verdict.right and verdict.oracle is Oracle.INTERPRETER and permits_anything(trial.truth):
        why = f"no single answer ({', '.join(sorted(trial.truth.ambiguities)) or 'it is not finite'})"
        return verdict._replace(right=False, message=why)
    return verdict


def differs(verdict: Verdict) -> bool:
    """Whether the target is wrong, or differs where no oracle decides."""
    return verdict.failed or verdict.undecided


def is_too_large(verdict: Verdict) -> bool:
    """Whether this is `judge`'s verdict for running out of time or memory on a large model."""
    return verdict.declined and verdict.kind is not None


def same_trouble(a: Verdict, b: Verdict) -> bool:
    """Whether two verdicts are both wrong, both undecided or both refusals, and alike."""
    if a.declined and b.declined:
        if a.kind is not b.kind or a.raised != b.raised:
            return False
        # An error's message names the node, and a timeout's has a limit that goes by the size.
        message_varies = a.raised or is_too_large(a)
        return message_varies or a.message == b.message
    return differs(a) and differs(b) and a.failed == b.failed and same_symptom(a, b)


def difference_of(trial: Trial | str, verdict: Verdict) -> Difference | None:
    """How far a verdict's outputs are from the nearest right ones, if it has values to compare."""
    if isinstance(trial, str) or not verdict.actual or verdict.opened:
        return None
    answers = [verdict.expected] if verdict.expected else [answer.outputs for answer in trial.truth.answers]
    found = (_worst_difference(answer, verdict.actual) for answer in answers)
    return min(filter(None, found), key=lambda difference: difference.wrong_cells, default=None)


def _worst_difference(answer: Sequence[Value], outputs: Sequence[np.ndarray]) -> Difference | None:
    """The difference in the output that is furthest off, or None if the shapes differ."""
    if [right.array.shape for right in answer] != [y.shape for y in outputs]:
        return None
    found = [Difference(0, 0, 0, 0)]
    for right, y in zip(answer, outputs, strict=True):
        wrong = wrong_elements(right, y)
        # If every element is within its tolerance, the size of the rounding is given.
        measured = wrong if wrong.any() else wrong_elements(Value(right.array), y)
        with np.errstate(all="ignore"):
            errors = np.abs(y[measured].astype(np.float64) - right.array[measured])
            largest = np.where(np.isnan(errors), np.inf, errors).max(initial=0)
            relative = largest / largest_finite(right.array) if largest else 0
        found.append(Difference(float(largest), float(relative), int(wrong.sum()), y.size))
    return max(found, key=lambda d: (bool(d.wrong_cells), d.relative, d.cells))
