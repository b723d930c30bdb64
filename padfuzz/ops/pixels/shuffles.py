"""Pixel shuffles: DepthToSpace and SpaceToDepth as a Reshape to six axes, a Transpose and a Reshape back.

The spec defines DepthToSpace so. Exporters write the three nodes too, and optimizers turn them into one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from padfuzz.model.plan import Shape
from padfuzz.ops.core.base import Choices, StepRequest

MODES = ("DCR", "CRD")
BLOCKSIZES = (2, 2, 3, 2, 3, 4)
"""The blocksizes to draw. One that is listed twice is twice as likely."""
SHUFFLE_STYLES = ("shuffle", "unshuffle")
"""The styles of the three steps that spell out a DepthToSpace, and of those for a SpaceToDepth."""
SHUFFLE_AXES = 6
_NEAR_MISS_PERCENT = 20
"""How often the Transpose, and how often the last Reshape, is not that of a shuffle."""


class Shuffle(NamedTuple):
    """A move of blocks, as the arguments of its three steps."""

    split: Shape
    perm: Shape
    joined: Shape

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Moves the elements of an array."""
        return x.reshape(self.split).transpose(self.perm).reshape(self.joined)


def to_space(shape: Shape, block: int, mode: str) -> Shuffle:
    """The shuffle of DepthToSpace."""
    batch, channels, rows, columns = shape
    depth = channels // block**2
    joined = (batch, depth, rows * block, columns * block)
    if mode == "CRD":
        return Shuffle((batch, depth, block, block, rows, columns), (0, 1, 4, 2, 5, 3), joined)
    return Shuffle((batch, block, block, depth, rows, columns), (0, 3, 4, 1, 5, 2), joined)


def to_depth(shape: Shape, block: int, mode: str) -> Shuffle:
    """The shuffle of SpaceToDepth."""
    batch, depth, height, width = shape
    rows, columns = height // block, width // block
    perm = (0, 1, 3, 5, 2, 4) if mode == "CRD" else (0, 3, 5, 1, 2, 4)
    return Shuffle(
        (batch, depth, rows, block, columns, block), perm, (batch, depth * block**2, rows, columns)
    )


def _shuffles(request: StepRequest) -> list[Shuffle]:
    """The shuffles in the requested style that fit the graph's input. Blocks of one pixel fit any."""
    shape = request.origin
    if request.style == "shuffle":
        blocks = [block for block in BLOCKSIZES if shape[1] % block**2 == 0]
        return [to_space(shape, block, mode) for block in blocks or [1] for mode in MODES]
    blocks = [block for block in BLOCKSIZES if shape[2] % block == shape[3] % block == 0]
    return [to_depth(shape, block, mode) for block in blocks or [1] for mode in MODES]


def _draw_begun(choices: Choices, request: StepRequest) -> Shuffle:
    """Draws one of the shuffles that begin with the graph's first step."""
    split = request.upstream[-1].attrs["shape"]
    return choices.pick([shuffle for shuffle in _shuffles(request) if shuffle.split[1:] == split[1:]])


def draw_shuffle_perm(choices: Choices, request: StepRequest) -> Shape:
    """Draws the perm of a shuffle's Transpose. A near miss swaps two axes, if possible of one size."""
    shuffle = _draw_begun(choices, request)
    perm = list(shuffle.perm)
    if choices.chance(_NEAR_MISS_PERCENT):
        pairs = [(i, j) for j in range(SHUFFLE_AXES) for i in range(j)]
        alike = [(i, j) for i, j in pairs if shuffle.split[perm[i]] == shuffle.split[perm[j]] > 1]
        i, j = choices.pick(alike or pairs)
        perm[i], perm[j] = perm[j], perm[i]
    return tuple(perm)


def draw_shuffle_shape(choices: Choices, request: StepRequest) -> Shape:
    """Draws the shape of a shuffle's first or last Reshape. A near miss joins the axes in another way."""
    if not request.upstream:
        shape = choices.pick(_shuffles(request)).split
    else:
        shape = _draw_begun(choices, request).joined
        if choices.chance(_NEAR_MISS_PERCENT):
            batch, channels, height, width = shape
            others = [
                (batch, channels, width, height),
                (batch, channels, height * width),
                (batch, 1, channels * height, width),
            ]
            shape = choices.pick(others)
    if choices.chance(30):  # Exporters leave the batch open in this way.
        return (-1, *shape[1:])
    return shape
