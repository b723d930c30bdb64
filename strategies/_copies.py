"""Several graphs of one pattern in a case, side by side.

A rewrite with many conditions needs many tries before just one of them fails, and a target's cost lies mostly
in the model and not in its nodes. Copies that share an input also compete for the names that it makes up.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from padfuzz.model.edits import renamed, tidied
from padfuzz.model.plan import Plan
from padfuzz.ops.core.base import Choices

_COPIES = (1, 1, 2, 3, 4, 4, 4)  # An option that is listed twice is twice as likely.
_MOST_STEPS = 12  # More make a failing case slow to minimize.


class Copy(NamedTuple):
    """A further graph of a case."""

    plan: Plan
    shares_input: bool
    """Its first input is that of the case's first graph."""


def draw_copy_count(choices: Choices, steps: int, wanted: int = 0) -> int:
    """How many graphs of a pattern with so many steps a case has. It is drawn unless one is `wanted`."""
    return min(wanted or choices.pick(_COPIES), max(1, _MOST_STEPS // steps))


def beside(plan: Plan, copies: Sequence[Copy]) -> Plan:
    """The plan with the steps of others beside its own."""
    if not copies:
        return plan
    feeds = dict(plan.feeds)
    steps = plan.steps
    outputs = plan.outputs
    for position, (other, shares_input) in enumerate(copies):
        values = [*other.feeds, *(y for step in other.steps for y in step.outputs if y)]
        names = {name: f"copy {position} {name}" for name in values}
        if shares_input:
            (name, x), (other_name, other_x) = next(iter(feeds.items())), next(iter(other.feeds.items()))
            names[other_name] = name
            # Its values must be small enough for both. A `most` of 0 is no limit.
            feeds[name] = x._replace(most=min(filter(None, (x.most, other_x.most)), default=0))
        other = renamed(other, names)
        feeds |= {name: x for name, x in other.feeds.items() if name not in feeds}
        steps += other.steps
        outputs += other.outputs
    return tidied(plan._replace(feeds=feeds, steps=steps, outputs=outputs))
