"""Growing a pattern at random, so that any drawn op may meet any other.

Only the ops and their wiring are drawn here. The steps are then drawn as those of any pattern, and a pattern
that no input suits is given up.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import Choices, Sizes
from padfuzz.strategies._patterns import FREE, INPUT, LISTED, OPS, Pattern, Use

# In these tables, an option that is listed twice is twice as likely.
_FURTHER_STEPS = (1, 1, 1, 1, 2, 2, 2, 3, 4)
_WIRINGS = (*["in a row"] * 9, "side by side", "side by side", "twice", "joined")
_OP_CHOICES = ("the same", "the same", "as in a pattern", "as in a pattern", "any", "any", "any")
"""How an op is chosen, given the one before or beside it. Optimizers merge two of a kind, and fuse the pairs
that the patterns have."""
_MOST_STEPS = 6


@cache
def _any_op(opset: int) -> list[str]:
    """The ops of an opset. Those that padfuzz is about are listed more often than their neighbours."""
    names = [name for name in OPS if DRAWN[name].is_drawn_at(opset)]
    return [name for name in names for _ in range(1 + DRAWN[name].focus)]


@cache
def _followers(opset: int) -> dict[str, list[str]]:
    """For each op, those that read it in a listed pattern, each as often as it does."""
    followers = defaultdict[str, list[str]](list)
    for pattern in LISTED:
        for use in pattern.steps:
            readers = [name for name in use.names if DRAWN[name].is_drawn_at(opset)]
            if use.reads[0] >= 0:
                for name in pattern.steps[use.reads[0]].names:
                    followers[name] += readers
    return dict(followers)


def _op_near(choices: Choices, other: Use, opset: int) -> str:
    """Draws the op of a step that follows another, or stands beside it."""
    (name,) = other.names
    how = choices.pick(_OP_CHOICES)
    if how == "the same":
        return name
    if how == "as in a pattern" and _followers(opset).get(name):
        return choices.pick(_followers(opset)[name])
    return choices.pick(_any_op(opset))


def _repeated(choices: Choices, steps: Sequence[Use]) -> list[Use]:
    """The same ops once more on the same input. Each step is an exact copy, or is drawn anew."""
    copies = []
    is_exact = True
    for index, use in enumerate(steps):
        reads = tuple(source if source == INPUT else source + len(steps) for source in use.reads)
        # A step that reads a different value may not fit it, so only the leading ones can be exact.
        is_exact = is_exact and len(reads) == 1 and choices.chance(50)
        copies.append(use._replace(reads=reads, copy_of=index if is_exact else None))
    return copies


def _grow(choices: Choices, steps: list[Use], opset: int) -> None:
    """Adds a step, or repeats them all."""
    last = len(steps) - 1
    wiring = choices.pick(_WIRINGS)
    joins = [name for name in _any_op(opset) if DRAWN[name].swappable]
    if wiring == "twice" and 2 * len(steps) <= _MOST_STEPS:
        steps += _repeated(choices, steps)
    elif wiring == "side by side":
        beside = choices.pick(steps[::-1])
        steps.append(Use(_op_near(choices, beside, opset), beside.reads[:1]))
    elif wiring == "joined" and joins:
        other = choices.pick(range(INPUT, len(steps)))
        for index in range(other + 1, len(steps)):
            steps[index] = steps[index]._replace(keeps_shape=True)
        steps.append(Use(choices.pick(joins), (last, other)))
    else:
        steps.append(Use(_op_near(choices, steps[last], opset), (last,)))


def grown_pattern(choices: Choices, opset: int, first_ops: Sequence[str] = ()) -> Pattern:
    """Draws a pattern of two or more steps with one op each.

    With `first_ops`, it starts with one of those, or with any op that one of those then reads.
    """
    steps = [Use(choices.pick(_any_op(opset)), (INPUT,))]
    further = choices.pick(_FURTHER_STEPS)
    if first_ops and choices.chance(50):
        steps.append(Use(choices.pick(first_ops), (0,)))
        further -= 1
    elif first_ops:
        steps[0] = Use(choices.pick(first_ops), (INPUT,))
    for _ in range(further):
        if len(steps) < _MOST_STEPS:
            _grow(choices, steps, opset)
    ranks = [rank for use in steps for rank in DRAWN[use.names[0]].ranks]
    return Pattern(FREE.name, *steps, sizes=Sizes.BLOCK, ranks=ranks)
