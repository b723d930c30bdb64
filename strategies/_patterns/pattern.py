"""What a pattern is made of.

A pattern lists ops. The generator draws each step to fit the shape and the type of what it reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from padfuzz.ops.core.base import Sizes

INPUT = -1
SECOND_INPUT = -2
"""What a step can read beside earlier steps. The second input has the type of the step's first operand."""
Ops = str | tuple[str, ...] | dict[str, int]
"""One op, or several to choose from. A main step is a dict, which gives each op's share of all cases."""


class Use(NamedTuple):
    """One step of a pattern, where it needs more than its ops."""

    ops: Ops
    reads: tuple[int, ...] = ()
    """The indices of the steps that it reads, or `INPUT` or `SECOND_INPUT`.

    By default, the step before it. Only a `Joining` op can read values of several shapes.
    """
    exposed: bool = False
    """Its output is a graph output although a step reads it."""
    channels_last: bool = False
    """What it reads has its channels last."""
    keeps_shape: bool = False
    """Its output has the shape of its input, so that a later step can join the two."""
    shares_weights_with: int | None = None
    """An earlier step whose weights it shares."""
    copy_of: int | None = None
    """An earlier step whose op, attributes and constants it repeats."""
    style: str = ""
    """The name of a form of its op: see `StepRequest.style`."""
    shape_of: int | None = None
    """An earlier step, or `INPUT`, whose shape its output must have. It is drawn again until it does."""
    scalars: tuple[float, ...] = ()
    """The numbers of which one is its second operand. One that is listed twice is twice as likely."""

    @property
    def names(self) -> tuple[str, ...]:
        """The ops that it may have."""
        return (self.ops,) if isinstance(self.ops, str) else tuple(self.ops)


class Pattern:
    """A family of graphs: its name, its steps in order, and the kind of sizes that it is drawn with.

    Exactly one step must be a dict. That is the main step, which draws the input's shape. `ranks` are
    the input's, where those of the main op or of the sizes will not do. `since` is the opset from which
    optimizers rewrite the pattern. It is drawn at older ones less often. `shaped_by` is an op that draws the
    input's shape in place of the main step's.
    """

    def __init__(
        self,
        name: str,
        *steps: Ops | Use,
        sizes: Sizes = Sizes.CORNERS,
        ranks: Sequence[int] = (),
        since: int = 1,
        shaped_by: str = "",
    ) -> None:
        self.name = name
        self.ranks = ranks
        self.since = since
        self.shaped_by = shaped_by
        self.sizes = sizes
        self.steps: list[Use] = []
        for index, step in enumerate(steps):
            use = step if isinstance(step, Use) else Use(step)
            if not use.reads:
                use = use._replace(reads=(INPUT if index == 0 else index - 1,))
            self.steps.append(use)
