"""Whether a reduced example is only another form of a known cause.

Reduction steers clear of known causes, so it can end on one of them and something that keeps it from being
recognized: a further node, another spelling, another value of a setting, or a larger size.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import numpy as np

from padfuzz.judge.verdict import Kind
from padfuzz.model.plan import Plan
from padfuzz.ops import UNJUDGED
from padfuzz.reduce import passes
from padfuzz.reduce.refit import refit
from padfuzz.targets.base import Role
from padfuzz.triage.case_parts import beginnings, helper_nodes, misshapen_beginnings
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import ByNames
from padfuzz.triage.location import locations
from padfuzz.triage.other_values import known_at_another_value
from padfuzz.triage.predict import predicts, predicts_shapes
from padfuzz.triage.probe import Mismatch, Prober, same_symptom
from padfuzz.triage.recognize import recognize

_ERROR_OPENING = 30  # characters of a signature, which are enough to get past the exception's name
_ROUNDING = 1e-5  # Relative. A node that is cut off hands on the interpreter's rounding, not the target's.


def known_in_disguise(prober: Prober, example: Mismatch, misreading: str | None = None) -> Cause | None:
    """The known cause of which an example is another form. `misreading` is the one that was named for it."""
    if not prober.known:
        return None
    trial = example.trial
    plans = passes.fewer_steps(trial)
    # A misreading is about one node, so it cannot be why the example has kept another beside that. In a chain
    # it may be about a fusion, and a first node that fails alone says nothing against that.
    if misreading and len(trial.plan.steps) == 1:
        return None
    if misreading and any(trial.plan.readers(step.outputs[0]) for step in trial.plan.steps):
        return _first_known(prober, _failing_alike(prober, example, plans))
    if example.verdict.actual or example.kind is Kind.MAKES_AMBIGUOUS:  # Else there is nothing to compare.
        plans = chain(plans, passes.plain_features(trial))
    parts = chain(_earlier_parts(prober, example), _failing_alike(prober, example, plans))
    return (
        _first_known(prober, parts)
        or known_at_another_value(prober, example)
        or _known_by_its_shape(prober, example)
    )


def _known_by_its_shape(prober: Prober, example: Mismatch) -> Cause | None:
    """The known misreading that gives an example's wrong shape, and at a smaller size its values too.

    Nothing says what belongs in an output of the wrong shape, so a report could only repeat the shape.
    """
    if example.kind is not Kind.WRONG_SHAPE:
        return None
    trial = example.trial
    for cause in prober.known:
        name = cause.misreading
        is_there = cause.misreads_shape and any(locations(trial, cause.trigger))
        if not (name and is_there and predicts_shapes(name, trial, example.verdict.actual)):
            continue
        smaller = filter(None, (refit(plan, strict=trial.strict) for plan in passes.smaller_numbers(trial)))
        if any(predicts((name,), case, prober.judge(case).actual, sizes=True) for case in smaller):
            return cause
    return None


def _first_known(prober: Prober, parts: Iterator[Mismatch]) -> Cause | None:
    """The first known cause of some parts, but none in names. Other names have not cured the example."""
    for part in parts:
        cause = recognize(prober, part)
        if isinstance(cause, Cause) and not isinstance(cause.sighting, ByNames):
            return cause
    return None


def _earlier_parts(prober: Prober, example: Mismatch) -> Iterator[Mismatch]:
    """The parts of a runtime's example that come before its last node, and hand their failure on.

    A part that gives no output alone did not run in that way in an example which gives one. It was fused.
    """
    if prober.target.role is not Role.RUNTIME:
        return
    parts = chain(beginnings(example.trial), helper_nodes(example.trial))
    for part in filter(None, map(prober.mismatch, parts)):
        if part.verdict.actual is not None or example.verdict.actual is None:
            yield part
    yield from misshapen_beginnings(prober, example)


def _failing_alike(prober: Prober, example: Mismatch, plans: Iterator[Plan]) -> Iterator[Mismatch]:
    """Those of some plainer cases that have the example's right answer, and fail just as it does."""
    trial = example.trial
    for plan in plans:
        plainer = refit(plan, strict=trial.strict, grow=False)
        if plainer and _agree(example, plainer.expected, trial.expected):
            part = prober.mismatch(plainer)
            if part and _same_failure(part, example):
                yield part


def _is_among(output: np.ndarray, others: list[np.ndarray] | None) -> bool:
    """Whether an output is one of some others, apart from its type and from rounding."""
    values = output.astype(np.float64)
    return any(
        other.shape == output.shape
        and np.allclose(values, other.astype(np.float64), rtol=_ROUNDING, atol=0, equal_nan=True)
        for other in others or ()
    )


def _same_failure(part: Mismatch, whole: Mismatch) -> bool:
    """Whether a part of an example fails as the whole does."""
    alike = same_symptom(part.verdict, whole.verdict) or _errors_begin_alike(part, whole)
    return alike and _agree(whole, part.verdict.actual, whole.verdict.actual)


def _errors_begin_alike(first: Mismatch, second: Mismatch) -> bool:
    """Whether both raise with the same opening words. The rest may be about the nodes that follow."""
    if not first.kind is second.kind is Kind.ERROR:
        return False
    return first.verdict.signature[:_ERROR_OPENING] == second.verdict.signature[:_ERROR_OPENING]


def _agree(example: Mismatch, part: list[np.ndarray] | None, whole: list[np.ndarray] | None) -> bool:
    """Whether a part's outputs are among the whole's, in all that the example's symptom is about."""
    if example.kind is Kind.WRONG_SHAPE and {y.shape for y in part or ()} <= {y.shape for y in whole or ()}:
        return True
    return _is_loose(example) or all(_is_among(y, whole) for y in part or ())


def _is_loose(example: Mismatch) -> bool:
    """Whether an example's outputs cannot be compared: it has none, or some elements are not judged."""
    return example.verdict.actual is None or bool(example.trial.truth.ambiguities & UNJUDGED)
