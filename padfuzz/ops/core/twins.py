"""Features that compare a step with its twin: an earlier step of the same op that has the same first input.

Optimizers merge such steps, and runtimes reuse one's compiled kernel for the other. The fault is then in what
tells the two apart, and not in the value that either has.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from padfuzz.model.plan import Plan
from padfuzz.ops.core.features import Feature, StepContext, Tag, switch


def twins_of(context: StepContext) -> list[StepContext]:
    """The earlier steps of a step's op that have its first input."""
    own = context.step
    return [
        StepContext(context.plan, index, context.op, context.values)
        for index, step in enumerate(context.plan.steps[: context.index])
        if step.op == own.op and step.names_read[:1] == own.names_read[:1]
    ]


def unlike_a_twin(
    id: str,
    words: str,
    number_of: Callable[[StepContext], float],
    with_number: Callable[[StepContext, Any], Iterable[Plan]],
) -> Feature:
    """Makes the feature of whether a step and a twin differ in some number, which `with_number` sets."""

    def holds(context: StepContext) -> bool:
        return any(number_of(twin) != number_of(context) for twin in twins_of(context))

    def write(context: StepContext, value: str) -> Iterable[Plan]:
        for twin in twins_of(context):
            # The larger number stays, as it is the less plain one, which the fault may need by itself.
            smaller, larger = sorted((twin, context), key=number_of)
            yield from with_number(smaller, number_of(larger) + (1 if value == "yes" else 0))

    return switch(id, holds, write, words=words, only_if_used=True, tags=Tag.BETWEEN_TWINS)
