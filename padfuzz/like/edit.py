"""What every kind of change to a block has in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from padfuzz.model.plan import Plan, Tensor
from padfuzz.ops.core.base import Choices
from padfuzz.ops.core.features import StepContext

T = TypeVar("T")


class PlanEdit(NamedTuple):
    """An edited plan, which may need repair, and a few words for what was changed."""

    what: str
    plan: Plan


Change = Callable[[Choices, StepContext], Iterable[PlanEdit]]
"""A function that draws one change at or near a step.

It gives the ways to make that change, of which the first valid one is taken, or none if it does not apply.
"""


def shuffled(choices: Choices, options: Sequence[T]) -> list[T]:
    """The options in a drawn order."""
    rest = list(options)
    return [rest.pop(choices.pick(range(len(rest)))) for _ in options]


def constants_of(context: StepContext) -> list[tuple[int, Tensor]]:
    """A step's constant operands, each with its slot."""
    return [(slot, x) for slot, x in enumerate(context.step.inputs) if isinstance(x, Tensor)]


def other_number(choices: Choices, value: float, *, is_fraction: bool = False) -> float:
    """Draws a number in place of one that a rewrite may test for: a neutral one, or one that is near it."""
    if is_fraction:
        return choices.pick([other for other in (0.0, 0.25, 0.5) if other != value])
    # A rewrite may round a constant, or compare it too loosely.
    near = (value * 17 / 16, value * 15 / 16, value * 129 / 128, value + 1 / 16)
    options = (0.0, 1.0, -value, 2 * value, value / 2, value + 1, value - 1, 0.5, 3.0, -2.0, *near)
    return choices.pick([other for other in options if other != value])
