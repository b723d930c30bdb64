"""A quick first reduction of a real layer, before the stages that interpret each case many times."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from padfuzz.interpreter.trial import Trial
from padfuzz.model.edits import with_feeds
from padfuzz.model.plan import Plan, Tensor, literal
from padfuzz.reduce.refit import refit

_FEW_CELLS = 2000
_SHORT = 8  # An axis of this length is left to the reducer, which knows what goes with it.


def _halves(plan: Plan) -> Iterator[Plan]:
    """Along the longest axes first. One more cell keeps a remainder that a stride may need."""
    shape = max((x.shape for x in plan.feeds.values()), key=len)
    for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
        size = shape[axis]
        for cells in (range(size // 2), range(size // 2 + 1), range(size // 2, size)) * (size > _SHORT):

            def half(x: Tensor, cells: range = cells, axis: int = axis) -> Tensor:
                alike = len(x.shape) == len(shape) and x.shape[axis] == shape[axis]
                return literal(x.array().take(cells, axis), x.dtype) if alike else x

            yield with_feeds(plan, half)


def cropped(trial: Trial, still_fails: Callable[[Trial], bool]) -> Trial:
    while sum(x.size for x in trial.case.inputs.values()) > _FEW_CELLS:
        smaller = (refit(plan, strict=trial.strict, grow=False) for plan in _halves(trial.plan))
        if (found := next(filter(still_fails, filter(None, smaller)), None)) is None:
            break
        trial = found
    return trial
