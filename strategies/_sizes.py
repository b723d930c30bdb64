"""Drawing the shape of a case's input, and limiting the size of its values."""

from __future__ import annotations

import math
from functools import partial

from padfuzz.model.edits import with_feeds, with_steps
from padfuzz.model.plan import FLOATS, Plan, Shape, Step, Tensor
from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import WIDE_CHANNELS, Choices, Family, Sizes

RANKS = {Sizes.BLOCK: (3, 4, 4, 4, 4, 4, 4, 5), Sizes.WIDE: (3, *[4] * 10)}
"""The input ranks to draw for blocks and wide layers. For other patterns, the main op says."""
_BLOCK_LENGTHS = (1, 2, 3, 4, 5, 6)
_WIDE_LENGTHS = (1, 3, 7, 8, 9, 14, 16, 17, 28, 31, 32, 33, 56, 64)
"""The spatial sizes of wide layers: those of real networks, and those around the multiples of a vector."""
_MOST_ELEMENTS = 3000
"""The most elements in a wide input. Runtimes choose their kernels by each size, not by the product."""
_ROOM = {"float16": 2**11, "float32": 2**15, "float64": 2**15}
"""How many grid steps a result may span: what float16 holds exactly, or Winograd's error leaves room for."""
_MARGIN = 1.5
"""By how much the largest sum in a result may exceed the mean one."""


def draw_shape(choices: Choices, main: Family, sizes: Sizes, rank: int) -> Shape:
    """Draws the shape of a case's first input."""
    if sizes is Sizes.CORNERS:
        return main.draw_shape(choices, rank)
    if sizes is Sizes.BLOCK:
        return _draw_block_shape(choices, rank)
    return _draw_wide_shape(choices, rank)


def _draw_block_shape(choices: Choices, rank: int) -> Shape:
    if rank < 3:
        return tuple([choices.pick(_BLOCK_LENGTHS) for _ in range(rank)])
    if choices.chance(35):  # Equal sizes fool a fusion that tells axes by their sizes.
        size = choices.pick((2, 3, 4) if rank < 5 else (2, 3))
        return (choices.pick((1, 1, size)), *[size] * (rank - 1))
    batch = choices.pick((1, 1, 1, 2))
    channels = choices.pick((1, 2, 2, 3, 4))
    lengths = _BLOCK_LENGTHS if rank < 5 else _BLOCK_LENGTHS[:-1]
    return (batch, channels, *[choices.pick(lengths) for _ in range(rank - 2)])


def _draw_wide_shape(choices: Choices, rank: int) -> Shape:
    batch = choices.pick((1, 1, 1, 2, 3))
    channels = choices.pick((3, 3, 4, *WIDE_CHANNELS))
    room = _MOST_ELEMENTS // (batch * channels)
    width = choices.pick([length for length in _WIDE_LENGTHS if length <= room])
    heights = [length for length in (2, *_WIDE_LENGTHS) if length * width <= room]
    return (batch, channels, *[choices.pick(heights) for _ in range(rank - 3)], width)


def _free_weights(step: Step) -> list[int]:
    """The slots of a step's float weights whose largest value is not yet set."""
    slots = DRAWN[step.op].operand_roles.get("weights", ())
    return [
        i
        for i, x in enumerate(step.inputs)
        if i in slots and isinstance(x, Tensor) and not x.most and x.dtype in FLOATS
    ]


def with_small_values(plan: Plan) -> Plan:
    """Limits a plan's inputs and weights to the largest at which the whole graph should be exact in its type.

    The result then lies on a grid, and is judged with a narrow tolerance: see `ops/core/grid.py`.
    """
    gain = math.prod([DRAWN[step.op].gain(step) for step in plan.steps])
    dtype = next(iter(plan.feeds.values())).dtype
    if any(DRAWN[step.op].converts_to == FLOATS for step in plan.steps):
        dtype = "float16"  # A Cast may convert to the narrowest float.
    if gain in (0, 1) or dtype not in FLOATS:  # An edit may leave a layer without weights, whose gain is 0.
        return plan
    room = _ROOM[dtype] / gain / _MARGIN
    layers = len([step for step in plan.steps if _free_weights(step)])
    largest_input = room
    if layers:
        # The room is shared out as a product, in which the input gets as much as two layers. The largest of a
        # tensor's values is about twice their mean.
        mean_weight = max(1.0, room ** (1 / (layers + 2)))
        largest_input = 2 * room / mean_weight**layers
        plan = with_steps(plan, partial(_with_weights_up_to, max(1, int(2 * mean_weight) - 2)))
    most = max(3, int(largest_input))
    return with_feeds(plan, lambda x: x if x.most else x._replace(most=most))


def _with_weights_up_to(most: int, step: Step) -> Step:
    for slot in _free_weights(step):
        step = step.with_tensor(slot, most=most)
    return step
