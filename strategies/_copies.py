"""Several graphs of one pattern in a case, side by side.

A rewrite with many conditions needs many tries before just one of them fails, and a target's cost lies mostly
in the model and not in its nodes. Copies that share an input also compete for the names that it makes up.
"""

from __future__ import annotations

from padfuzz.model.edits import renamed, tidied
from padfuzz.model.plan import Plan
from padfuzz.ops.core.base import Choices

_COPIES = (1, 1, 2, 3, 4, 4, 4)  # An option that is listed twice is twice as likely.
_MOST_STEPS = 12  # More make a failing case slow to minimize.


def draw_copy_count(choices: Choices, steps: int) -> int:
    """Draws how many graphs of a pattern with so many steps a case has."""
    return min(choices.pick(_COPIES), max(1, _MOST_STEPS // steps))


def beside(plan: Plan, other: Plan, *, shares_input: bool) -> Plan:
    """The plan with another one's steps beside its own. With `shares_input`, they have one first input."""
    values = [*other.feeds, *(y for step in other.steps for y in step.outputs if y)]
    names = {name: f"other {name}" for name in values}
    feeds = dict(plan.feeds)
    if shares_input:
        (name, x), (other_name, other_x) = next(iter(feeds.items())), next(iter(other.feeds.items()))
        names[other_name] = name
        # Its values must be small enough for both. A `most` of 0 is no limit.
        feeds[name] = x._replace(most=min(filter(None, (x.most, other_x.most)), default=0))
    other = renamed(other, names)
    feeds |= {name: x for name, x in other.feeds.items() if name not in feeds}
    return tidied(
        plan._replace(feeds=feeds, steps=plan.steps + other.steps, outputs=plan.outputs + other.outputs)
    )
