"""Cropping the inputs of a real layer: a quick first reduction, before the slower stages of triage."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from padfuzz.interpreter.trial import Trial
from padfuzz.model.edits import with_feeds
from padfuzz.model.plan import Plan, Tensor, literal
from padfuzz.reduce.refit import refit

_FEW_ELEMENTS = 2000  # Inputs of this size are quick to interpret.
_SHORT = 8  # An axis of this length is left to the reducer, which knows what goes with it.


def _halves(plan: Plan) -> Iterator[Plan]:
    """The plan with its inputs halved along one axis, the longest first."""
    shape = max((x.shape for x in plan.feeds.values()), key=len)
    for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
        size = shape[axis]
        if size <= _SHORT:
            continue
        # One more element keeps a remainder that a stride may need.
        for kept in (range(size // 2), range(size // 2 + 1), range(size // 2, size)):
            yield with_feeds(plan, partial(_cropped_input, shape=shape, axis=axis, kept=kept))


def _cropped_input(x: Tensor, *, shape: tuple[int, ...], axis: int, kept: range) -> Tensor:
    """The input with only these indices of an axis, if it has that axis as `shape` does."""
    if len(x.shape) == len(shape) and x.shape[axis] == shape[axis]:
        return literal(x.array().take(kept, axis), x.dtype)
    return x


def cropped(trial: Trial, still_fails: Callable[[Trial], bool]) -> Trial:
    """Halves a trial's inputs again and again, as long as they are large and it still fails."""
    while sum(x.size for x in trial.case.inputs.values()) > _FEW_ELEMENTS:
        for plan in _halves(trial.plan):
            smaller = refit(plan, strict=trial.strict, grow=False)
            if smaller and still_fails(smaller):
                trial = smaller
                break
        else:
            break
    return trial
