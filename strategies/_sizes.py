"""How large a drawn case's input is, and its values."""

from __future__ import annotations

import math

from padfuzz.model.edits import with_feeds, with_steps
from padfuzz.model.plan import FLOATS, Plan, Shape, Step, Tensor
from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import WIDE_CHANNELS, Choices, Family, Sizes

RANKS = {Sizes.BLOCK: (3, 4, 4, 4, 4, 4, 4, 5), Sizes.WIDE: (3, *[4] * 10)}
_ROWS = (1, 3, 7, 8, 9, 14, 16, 17, 28, 31, 32, 33, 56, 64)
_MOST_CELLS = 3000  # in a wide input. Kernels are chosen by each size, not by their product.
_ROOM = {"float16": 2**11, "float32": 2**15, "float64": 2**15}
"""The steps that a result may span: what float16 holds exactly, and what Winograd's error leaves room for."""
_MARGIN = 1.5  # for the cell whose sum is larger than the mean


def draw_shape(c: Choices, main: Family, sizes: Sizes, rank: int) -> Shape:
    if sizes is Sizes.CORNERS:
        return main.draw_shape(c, rank)
    if sizes is Sizes.BLOCK:
        if c.chance(35):
            size = c.pick((2, 3, 4) if rank < 5 else (2, 3))
            return (c.pick((1, 1, size)), *[size] * (rank - 1))
        return (
            c.pick((1, 1, 1, 2)),
            c.pick((1, 2, 2, 3, 4)),
            *[c.pick((1, 2, 3, 4, 5, 6)[: 18 // rank + 2]) for _ in range(rank - 2)],
        )
    batch, channels = c.pick((1, 1, 1, 2, 3)), c.pick((3, 3, 4, *WIDE_CHANNELS))
    room = _MOST_CELLS // (batch * channels)
    width = c.pick([row for row in _ROWS if row <= room])
    heights = [row for row in (2, *_ROWS) if row * width <= room]
    return (batch, channels, *[c.pick(heights) for _ in range(rank - 3)], width)


def _weights(step: Step) -> list[int]:
    """The slots of the float weights whose size is still free."""
    slots = DRAWN[step.op].operand_roles.get("weights", ())
    return [
        i
        for i, x in enumerate(step.inputs)
        if i in slots and isinstance(x, Tensor) and not x.most and x.dtype in FLOATS
    ]


def with_small_values(plan: Plan) -> Plan:
    """With the largest inputs and weights at which the whole graph should still be exact in its type."""
    gain = math.prod([DRAWN[step.op].gain(step) for step in plan.steps])
    dtype = next(iter(plan.feeds.values())).dtype
    casts = any(DRAWN[step.op].converts_to == FLOATS for step in plan.steps)
    if gain == 1 or (dtype not in FLOATS and not casts):
        return plan
    room, layers = (
        _ROOM["float16" if casts else dtype] / gain / _MARGIN,
        sum(bool(_weights(s)) for s in plan.steps),
    )
    # A pattern's mean is about half of its largest value. The input gets as much room as two layers.
    mean = max(1.0, room ** (1 / (layers + 2))) if layers else 1.0

    def small(step: Step) -> Step:
        for slot in _weights(step):
            step = step.with_tensor(slot, most=max(1, int(2 * mean) - 2))
        return step

    most = max(3, int((2 if layers else 1) * room / mean**layers))
    return with_feeds(with_steps(plan, small), lambda x: x if x.most else x._replace(most=most))
