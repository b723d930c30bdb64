"""DepthToSpace and SpaceToDepth, which move square blocks of pixels between the channels and the image.

https://onnx.ai/onnx/operators/onnx__DepthToSpace.html
https://onnx.ai/onnx/operators/onnx__SpaceToDepth.html

Each is the other's inverse. The *depth* is the number of channels on the side on which the blocks lie in the
image. On the other side there are `depth * blocksize ** 2`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import resized
from padfuzz.model.opsets import has_attribute
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Attrs, Choices, Family, Focus, Reader, StepRequest, same_position
from padfuzz.ops.core.features import Feature, Parameter, Sort, StepContext, attribute, condition
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value, require
from padfuzz.ops.pixels.shuffles import BLOCKSIZES, MODES, Shuffle, to_depth, to_space
from padfuzz.ops.window.features import BATCH, count

_ORDER_RULE = (
    "In an image of C channels, pixel (i, j) of a block in channel c belongs to the channel "
    "(i * blocksize + j) * C + c, or with mode CRD to (c * blocksize + i) * blocksize + j."
)
# In these tables, an option that is listed twice is twice as likely.
_DEPTHS = (1, 2, 2, 3, 2, 1, 4, 8)
"""The two modes differ only from a depth of 2."""
_BLOCK_COUNTS = (1, 2, 2, 3, 1, 4, 5)
_IDLE_PERCENT = 4
"""How often the blocksize is 1, with which the op does nothing and an optimizer may drop it."""


def _with_blocks_transposed(x: np.ndarray, block: int) -> np.ndarray:
    """An image in which each square block is mirrored along its diagonal."""
    batch, depth, height, width = x.shape
    blocks = x.reshape(batch, depth, height // block, block, width // block, block)
    return blocks.swapaxes(3, 5).reshape(x.shape)


class TransposedBlocks(Misreading):
    """the channels went through each block column by column, not row by row"""

    name = "transposed-blocks"
    rule = _ORDER_RULE
    predicate = "order each block by columns instead of rows"

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        if node.op in TransposedBlocks.ops:
            transposed = partial(_with_blocks_transposed, block=node.attrs["blocksize"])
            if node.op == "DepthToSpace":
                results = [results[0].moved(transposed)]
            else:
                results = _SPACE_TO_DEPTH.evaluate(self, node, args[0].moved(transposed))
        return super().write(node, args, results)


class BlocksOnlyReshaped(Misreading):
    """it only reshaped its input, and moved no element"""

    name = "blocks-only-reshaped"
    rule = _ORDER_RULE
    predicate = "reshape its input without moving elements"

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        if node.op in BlocksOnlyReshaped.ops:
            shape = results[0].array.shape
            results = [args[0].moved(lambda array: array.reshape(shape))]
        return super().write(node, args, results)


def _depth(context: StepContext) -> int:
    return min(context.x.shape[1], context.y.shape[1])


def _with_blocks(context: StepContext, depth: int, block: int) -> Plan:
    """The plan with this depth and blocksize, and with a graph input that gives as many blocks as before."""
    op = context.op
    assert isinstance(op, BlockMove)
    rows, columns = map(min, context.x.shape[2:], context.y.shape[2:])
    plan = context.edited(blocksize=block)
    for axis, size in enumerate(op.input_shape(len(context.x), depth, rows, columns, block)):
        if size != context.x.shape[axis]:
            plan = resized(plan, axis, size)
    return plan


def _read_blocksize(context: StepContext) -> str:
    block = context.attrs["blocksize"]
    return "gt2" if block > 2 else str(block)


def _write_blocksize(context: StepContext, value: str) -> Iterator[Plan]:
    for block in (3, 4) if value == "gt2" else (int(value),):
        yield _with_blocks(context, _depth(context), block)
        yield context.edited(blocksize=block)  # The step before it may not follow the graph's input.


_FEATURES = (
    attribute(
        "mode",
        MODES,
        "block_mode",
        words="mode",
        counted={"CRD": ("CRD",)},
        phrases={"absent DCR": "mode=DCR"},
    ),
    Feature(
        "blocksize",
        ("1", "2", "gt2"),
        _read_blocksize,
        _write_blocksize,
        sort=Sort.GEOMETRY,
        unusual=frozenset({"1"}),
        phrases={"2 gt2": "a blocksize above 1", "gt2": "a blocksize above 2", "1 2": "a blocksize below 3"},
        nearly_always=frozenset({"2"}),
    ),
    BATCH,
    count(
        "block_depth",
        _depth,
        lambda context, depth: _with_blocks(context, depth, context.attrs["blocksize"]),
        words="image channels",
        phrases={"gt1": "an image of several channels", "1": "an image of one channel"},
    ),
    condition("oblong_image", "a height that differs from the width", lambda c: c.x.shape[2] != c.x.shape[3]),
    condition(
        "several_blocks",
        "more than one block",
        lambda context: max(map(min, context.x.shape[2:], context.y.shape[2:])) > 1,
        Sort.INCIDENTAL,
    ),
)


class BlockMove(Family):
    """DepthToSpace or SpaceToDepth."""

    kin = "moving blocks"
    traits = Trait.EXACT | Trait.KEEPS_RANGE | Trait.SELECTS
    focus = Focus.BORDER
    lead_axes = 2
    ranks = (4,)
    integers_since = 1
    features = _FEATURES
    misreadings = (
        misread(
            "crd-as-dcr",
            "mode were always DCR",
            _ORDER_RULE,
            {"mode": None},
            predicate="use the DCR channel order instead of CRD",
            mentions=("block_mode",),
        ),
        misread(
            "dcr-as-crd",
            "mode were always CRD",
            _ORDER_RULE,
            {"mode": "CRD"},
            predicate="use the CRD channel order instead of DCR",
            mentions=("block_mode",),
        ),
        TransposedBlocks,
        BlocksOnlyReshaped,
    )
    rule = _ORDER_RULE

    @abstractmethod
    def misfit(self, shape: Sequence[int | None], block: int) -> str:
        """Says why a 4-D input cannot be cut into such blocks, or returns "". An unknown size is None."""

    @abstractmethod
    def input_shape(self, batch: int, depth: int, rows: int, columns: int, block: int) -> Shape:
        """The shape of the input whose image has so many rows and columns of blocks."""

    @abstractmethod
    def shuffle(self, shape: Shape, block: int, mode: str) -> Shuffle:
        """How it moves the elements of an input of this shape."""

    def _checked_shuffle(self, attrs: Attrs, shape: Shape) -> Shuffle:
        block = attrs["blocksize"]
        mode = attrs.get("mode", MODES[0])
        require(len(shape) == 4, f"{self.name} takes an input of 4 axes")
        require(block > 0, "blocksize must be positive")
        require(mode in MODES, f"unknown {self.name} mode")
        misfit = self.misfit(shape, block)
        require(not misfit, misfit)
        return self.shuffle(shape, block, mode)

    def evaluate(self, sem: Semantics, node: Node, x: Value) -> list[Value]:
        """Evaluates the op."""
        return [x.moved(self._checked_shuffle(node.attrs, x.array.shape).apply)]

    def broken_size_rule(self, node: Node, x: Sequence[int | None]) -> str:
        block = node.attrs.get("blocksize", 0)
        return self.misfit(x, block) if block > 0 and len(x) == 4 else ""

    def _fitting_blocks(self, shape: Shape) -> list[int]:
        """Those of `BLOCKSIZES` into which an input can be cut."""
        return [block for block in BLOCKSIZES if not self.misfit(shape, block)]

    def accepts(self, x: Tensor) -> bool:
        return super().accepts(x) and bool(self._fitting_blocks(x.shape))

    def draw_shape(self, choices: Choices, rank: int) -> Shape:
        batch = choices.pick((1, 1, 1, 2))
        depth = choices.pick(_DEPTHS)
        rows = choices.pick(_BLOCK_COUNTS)
        columns = choices.pick(_BLOCK_COUNTS)
        return self.input_shape(batch, depth, rows, columns, choices.pick(BLOCKSIZES))

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        blocks = self._fitting_blocks(request.x.shape)
        block = choices.pick(blocks)
        if request.keeps_shape or choices.chance(_IDLE_PERCENT):
            block = 1
        elif request.upstream and request.upstream[0].attrs.get("blocksize") in blocks and choices.chance(70):
            # An optimizer may drop a pair of inverse ops, but only if their modes agree too.
            block = request.upstream[0].attrs["blocksize"]
        step = request.step(self, {"blocksize": block})
        if has_attribute(self.name, "mode", request.opset):
            return step.edit(mode=choices.pick((None, "DCR", "CRD", "CRD")))
        return step

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        return [Tensor(self._checked_shuffle(step.attrs, x.shape).joined, x.dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Lowers a blocksize that no longer fits, but not to 1, with which the op would do nothing."""
        for block in range(step.attrs["blocksize"], 1, -1):
            if not self.misfit(inputs[0].shape, block):
                return step.edit(blocksize=block)
        return step

    def parameters(self, step: Step) -> list[Parameter]:
        return [Parameter("blocksize", 0, step.attrs["blocksize"], least=1, axis=-1, modest=2, most=4)]

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        return step.edit(blocksize=value)

    def plainest(self, like: Step, x: Tensor) -> Step:
        """This op with blocks of one pixel, on the input of another step."""
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs={"blocksize": 1})


class DepthToSpace(BlockMove):
    """The DepthToSpace op. It has a `mode` from opset 11."""

    least_size = 4
    outline = "the channels that fill its block"

    def misfit(self, shape: Sequence[int | None], block: int) -> str:
        if shape[1] is not None and shape[1] % block**2:
            return f"the channels must be a multiple of {block**2}"
        return ""

    def input_shape(self, batch: int, depth: int, rows: int, columns: int, block: int) -> Shape:
        return batch, depth * block**2, rows, columns

    def shuffle(self, shape: Shape, block: int, mode: str) -> Shuffle:
        return to_space(shape, block, mode)

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        block = context.attrs["blocksize"]
        depth = _depth(context)

        def channels(at: int) -> range:
            if context.attrs.get("mode") == "CRD":
                return range(at * block**2, (at + 1) * block**2)
            return range(at, depth * block**2, depth)

        def pixel(at: int) -> list[int]:
            return [at // block]

        return [same_position, channels, pixel, pixel]


class SpaceToDepth(BlockMove):
    """The SpaceToDepth op. It has a `mode` from opset 28.

    No earlier text gives the order of the channels. It is that of DCR, since the text of DepthToSpace calls
    the two ops each other's reverse.
    """

    least_size = 2
    outline = "the block that it comes from"

    def misfit(self, shape: Sequence[int | None], block: int) -> str:
        if any(size is not None and size % block for size in shape[2:]):
            return f"the height and width must be a multiple of {block}"
        return ""

    def input_shape(self, batch: int, depth: int, rows: int, columns: int, block: int) -> Shape:
        return batch, depth, rows * block, columns * block

    def shuffle(self, shape: Shape, block: int, mode: str) -> Shuffle:
        return to_depth(shape, block, mode)

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        block = context.attrs["blocksize"]

        def channel(at: int) -> list[int]:
            return [at // block**2 if context.attrs.get("mode") == "CRD" else at % _depth(context)]

        def pixels(at: int) -> range:
            return range(at * block, (at + 1) * block)

        return [same_position, channel, pixels, pixels]


_SPACE_TO_DEPTH = SpaceToDepth("SpaceToDepth")
OPS = (DepthToSpace("DepthToSpace"), _SPACE_TO_DEPTH)
