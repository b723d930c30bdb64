"""Col2Im: https://onnx.ai/onnx/operators/onnx__Col2Im.html

This module has its misreadings and features, and draws and repairs its steps. Its meaning is in
`pixels/columns.py`.

Its step holds `image_shape` and `block_shape` as attributes. Beside them it has, for each axis of the image,
the number of `blocks` and the `rest` that lies after the last of them. An edit keeps those two as far as it
can, and `repair` computes the image's shape anew.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import resized
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, Family, Focus, StepRequest, Writer
from padfuzz.ops.core.features import Feature, Parameter, Sort, StepContext, Tag, pads_taken, paired, taken
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Axis, Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value, require
from padfuzz.ops.pixels.columns import LEAST_IMAGE_AXES, block_offsets, col2im, into_image
from padfuzz.ops.pixels.geometry import conditions_named, misreadings_named
from padfuzz.ops.window.features import BATCH, count, read_per_axis
from padfuzz.ops.window.taps import tap_offsets

_SINCE = 18
_NEUTRAL = {"block_shape": 1, "blocks": 1, "rest": 0, "strides": 1, "dilations": 1}
"""The attributes of a step that have one number for each axis of the image, and the plainest number."""
# In these tables, an option that is listed twice is twice as likely.
_IMAGE_RANKS = (2, 2, 2, 2, 3)
_BLOCK_ELEMENTS = (1, 2, 4, 4, 6, 6, 9, 3, 8, 12)
_COLUMNS = (1, 2, 4, 4, 6, 6, 9, 3, 8, 12, 16)
_LAYOUT_RULE = (
    "Col2Im's input has the rows of one channel after another, and a column for each block; "
    "both a block's elements and the blocks are in row-major order."
)


def _shapes(args: list[Any]) -> tuple[Shape, Shape]:
    """The image's and the block's shape, from a node's operands."""
    return tuple(args[1].array.tolist()), tuple(args[2].array.tolist())


class OverlapsOverwritten(Misreading):
    """a block replaced what it overlaps, and were not added to it"""

    name = "overlaps-overwritten"
    rule = "Where Col2Im's blocks overlap, their elements are added."
    predicate = "overwrite overlapping blocks instead of adding them"

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        if node.op in OverlapsOverwritten.ops:
            image, block = _shapes(args)
            offsets = block_offsets(self, node, args[0].array.shape, image, block)
            results = [args[0].moved(partial(into_image, offsets=offsets, image=image, add=False))]
        return super().write(node, args, results)


class ChannelsInnermost(Misreading):
    """the rows went through all channels for one element of a block, and then for the next"""

    name = "block-channels-innermost"
    rule = _LAYOUT_RULE
    predicate = "read rows with the channel as the innermost index"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        elements = math.prod(_shapes(args)[1])

        def reordered(x: np.ndarray) -> np.ndarray:
            return x.reshape(len(x), elements, -1, x.shape[2]).swapaxes(1, 2).reshape(x.shape)

        return [args[0].moved(reordered), *args[1:]]


class ColumnMajorBlocks(Misreading):
    """the blocks were in column-major order"""

    name = "column-major-blocks"
    rule = _LAYOUT_RULE
    predicate = "place blocks in column-major order"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        blocks = [axis.windows for axis in Semantics(_SINCE, {}).axes(node, *_shapes(args))]
        order = np.arange(math.prod(blocks)).reshape(blocks, order="F").ravel()
        return [args[0].moved(lambda x: x[:, :, order]), *args[1:]]


def _image_rank(context: StepContext) -> int:
    return len(context.attrs["block_shape"])


def _channels(context: StepContext) -> int:
    return context.y.shape[1]


def _with_input_for(context: StepContext, step: Step, channels: int) -> Plan:
    """The plan with this step, and with a graph input that has the rows and columns which it calls for."""
    plan = resized(context.replaced(step), 1, channels * math.prod(step.attrs["block_shape"]))
    return resized(plan, 2, math.prod(step.attrs["blocks"]))


def _write_image_rank(context: StepContext, value: str) -> Iterator[Plan]:
    own: list[int | None] = list(range(_image_rank(context)))
    added: list[int | None] = [None] * (int(value) - len(own))
    options = [added + own, own + added] if added else [own[-int(value) :], own[: int(value)]]
    for axes in options:
        attrs = {
            name: taken(context.attrs[name], axes, neutral)
            for name, neutral in _NEUTRAL.items()
            if name in context.attrs
        }
        if "pads" in context.attrs:
            attrs["pads"] = pads_taken(context.attrs["pads"], axes)
        yield _with_input_for(context, context.step.edit(**attrs), _channels(context))


def _per_image_axis(name: str, neutral: int, lists: int = 1, **phrases: str) -> Feature:
    """Makes the feature of an attribute that has so many `lists` of a number for each axis of the image.

    `phrases` has the words for its `plain` and for its `raised` values.
    """
    plain = f"all{neutral}"
    raised = f"gt{neutral}"

    read = partial(read_per_axis, name, neutral)

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        length = lists * _image_rank(context)
        if value != raised:
            yield context.edited(**{name: (neutral,) * length if value == plain else None})
            return
        rest = (neutral,) * (length - 1)
        for numbers in ((neutral + 1,) * length, (*rest, neutral + 1), (neutral + 1, *rest)):
            yield context.edited(**{name: numbers})

    return Feature(
        f"block_{name}",
        ("absent", plain, raised),
        read,
        write,
        words=name,
        sort=Sort.GEOMETRY,
        rare=(plain,),
        counted={name: (raised,)},
        phrases={f"absent {plain}": phrases["plain"], raised: phrases["raised"]},
    )


def _count_per_axis(id: str, name: str, words: str, several: str, one: str) -> Feature:
    """Makes the feature of whether `block_shape` or `blocks` is above 1 along any axis."""

    def with_size(context: StepContext, size: int) -> Plan:
        step = context.step.edit(**{name: (size,) * _image_rank(context)})
        return _with_input_for(context, step, _channels(context))

    phrases = {"gt1": several, "1": one}
    return count(id, lambda c: max(c.attrs[name]), with_size, Sort.GEOMETRY, words=words, phrases=phrases)


_FEATURES = (
    Feature(
        "image_rank",
        ("2", "3", "4"),
        lambda context: str(_image_rank(context)),
        _write_image_rank,
        words="image axes",
        sort=Sort.SIZE,
        rare=("4",),
        unusual=frozenset({"4"}),
        counted={"3-D image": ("3", "4")},
        phrases={
            "2": "a 2-D image",
            "3": "a 3-D image",
            "3 4": "an image of more than 2 axes",
            "4": "a 4-D image",
        },
        tags=Tag.ABOUT_RANKS,
    ),
    _per_image_axis("dilations", 1, plain="dilations of 1", raised="dilations > 1"),
    _per_image_axis("pads", 0, lists=2, plain="no pads", raised="pads"),
    _per_image_axis("strides", 1, plain="strides of 1", raised="strides > 1"),
    _count_per_axis(
        "block_elements", "block_shape", "block_shape", "blocks of several elements", "blocks of one element"
    ),
    _count_per_axis("block_count", "blocks", "number of blocks", "more than one block", "a single block"),
    BATCH,
    count(
        "image_channels",
        _channels,
        lambda context, channels: _with_input_for(context, context.step, channels),
        words="output channels",
        phrases={"gt1": "several output channels", "1": "one output channel"},
    ),
    *conditions_named(
        *("stride_leaves_rest", "uneven_pads", "stride_above_kernel", "dilated_kernel", "pads_differ"),
        *("begin_pad", "end_pad", "kernels_differ", "strides_differ", "dilations_differ", "windows_overlap"),
    ),
)


def _divisors(number: int) -> list[int]:
    return [n for n in range(1, number + 1) if number % n == 0]


def _draw_factors(choices: Choices, product: int, rank: int) -> Shape:
    """Draws so many whole numbers that have this product. Where it can be, it is shared out among them."""
    factors = []
    for _ in range(rank - 1):
        divisors = _divisors(product)
        factors.append(choices.pick(divisors + 2 * divisors[1:-1]))
        product //= factors[-1]
    return (*factors, product)


def _dividing(factors: Sequence[int], number: int) -> list[int]:
    """The factors, each lowered as little as will make their product divide a number."""
    lowered = []
    for factor in factors:
        lowered.append(max(n for n in range(1, factor + 1) if number % n == 0))
        number //= lowered[-1]
    return lowered


def _covered(attrs: Attrs) -> list[int]:
    """Along each axis, the length from the first block's start to the last one's end, with pads."""
    ones = (1,) * len(attrs["blocks"])
    lists = (attrs["blocks"], attrs.get("strides", ones), attrs["block_shape"], attrs.get("dilations", ones))
    return [
        (blocks - 1) * stride + (size - 1) * dilation + 1
        for blocks, stride, size, dilation in zip(*lists, strict=True)
    ]


def _draw_pads(choices: Choices, covered: Sequence[int]) -> Shape:
    """Draws pads that leave something of each axis. PyTorch's, which are the same at both ends, are usual."""
    is_even = choices.chance(45)
    begins, ends = [], []
    for length in covered:
        begin = min(choices.pick((0, 1, 1, 2)), (length - 1) // 2 if is_even else length - 1)
        begins.append(begin)
        ends.append(begin if is_even else min(choices.pick((0, 1, 1, 2)), length - 1 - begin))
    return (*begins, *ends)


class Col2Im(Family):
    """The Col2Im op."""

    evaluate = staticmethod(col2im)
    traits = Trait.MIXES | Trait.KEEPS_SIGN
    focus = Focus.WINDOW
    lead_axes = 2
    ranks = (3,)
    since = operands_since = _SINCE
    crops_output = True
    outline = "the rows and columns that add to it"
    operand_roles = {"structure": (1, 2)}
    features = _FEATURES
    misreadings = (
        *misreadings_named(
            *("ignored-pads", "interleaved-pads", "swapped-pads", "begin-pads-twice", "end-pads-twice"),
            *("reversed-pad-axes", "ignored-dilations", "ignored-strides"),
        ),
        OverlapsOverwritten,
        ChannelsInnermost,
        ColumnMajorBlocks,
    )
    rule = "Col2Im adds element k of block i into the image at i * stride + k * dilation - pad_begin."
    shape_rule = "Col2Im's output has the batch, the channels, and then the sizes in image_shape."
    elements_read = Family.elements_read

    def draw_shape(self, choices: Choices, rank: int) -> Shape:
        rows = choices.pick((1, 1, 2, 3)) * choices.pick(_BLOCK_ELEMENTS)
        return choices.pick((1, 1, 1, 2)), rows, choices.pick(_COLUMNS)

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        _, rows, columns = request.x.shape
        rank = choices.pick(_IMAGE_RANKS)
        elements = choices.pick([n for n in _BLOCK_ELEMENTS if rows % n == 0 and n > 1] * 3 + [1])
        attrs: Attrs = {
            "block_shape": _draw_factors(choices, elements, rank),
            "blocks": _draw_factors(choices, columns, rank),
            "rest": (0,) * rank,
        }
        if choices.chance(60):
            attrs["strides"] = tuple([choices.pick((1, 2, 2, 3)) for _ in range(rank)])
            if choices.chance(40):
                attrs["rest"] = tuple([choices.pick(range(stride)) for stride in attrs["strides"]])
        if choices.chance(40):
            attrs["dilations"] = tuple([choices.pick((1, 2, 2, 3)) for _ in range(rank)])
        if choices.chance(60):
            attrs["pads"] = _draw_pads(choices, _covered(attrs))
        return self.repair(request.step(self, attrs), [request.x])

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        names = [writer.constant(name, step.attrs[name]) for name in ("image_shape", "block_shape")]
        return step.edit(image_shape=None, block_shape=None, blocks=None, rest=None).attrs, names

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        image, block = (tuple(shape.tolist()) for shape in operands[1:])
        axes = Semantics(_SINCE, {}).axes(node, image, block)
        return node.attrs | {
            "image_shape": image,
            "block_shape": block,
            "blocks": tuple([axis.windows for axis in axes]),
            "rest": tuple([axis.span % axis.stride for axis in axes]),
        }

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        channels = x.shape[1] // math.prod(step.attrs["block_shape"])
        return [Tensor((x.shape[0], channels, *step.attrs["image_shape"]), x.dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Fits the block's shape to the rows and the blocks to the columns, and the image to both."""
        shape = inputs[0].shape
        require(len(shape) == 3 and 0 not in shape, "Col2Im takes an input of 3 axes, none of them empty")
        _, rows, columns = shape
        leading = _dividing(step.attrs["blocks"][:-1], columns)
        step = step.edit(
            block_shape=tuple(_dividing(step.attrs["block_shape"], rows)),
            blocks=(*leading, columns // math.prod(leading)),
        )
        rank = len(step.attrs["blocks"])
        strides = step.attrs.get("strides", (1,) * rank)
        rest = [min(more, stride - 1) for more, stride in zip(step.attrs["rest"], strides, strict=True)]
        pads = paired(step.attrs.get("pads", (0, 0) * rank))
        image = [
            length + more - begin - end
            for length, more, (begin, end) in zip(_covered(step.attrs), rest, pads, strict=True)
        ]
        require(min(image) > 0, "the pads must leave something of the image")
        return step.edit(rest=tuple(rest), image_shape=tuple(image))

    def parameters(self, step: Step) -> list[Parameter]:
        found = []
        for name, least in (*_NEUTRAL.items(), ("pads", 0)):
            numbers = step.attrs.get(name, ())
            if name == "blocks":
                numbers = numbers[:-1]  # The last axis has as many as the columns leave.
            found += [Parameter(name, i, n, least, axis=-1, modest=least + 1) for i, n in enumerate(numbers)]
        return found

    def axes(self, context: StepContext, sem: Semantics) -> list[Axis]:
        node = Node(self.name, (), (), context.attrs)
        return sem.axes(node, context.attrs["image_shape"], context.attrs["block_shape"])

    def pads(self, context: StepContext) -> list[tuple[int, int]]:
        return paired(context.attrs.get("pads", (0, 0) * _image_rank(context)))

    def elements_behind(self, context: StepContext, sem: Semantics, output: Shape) -> list[list[int]]:
        """The rows and the columns of the input that hold a term of an output element."""
        sample, channel, *position = output
        offsets = tap_offsets(self.axes(context, sem))
        rows, columns = np.nonzero(offsets == np.ravel_multi_index(position, context.y.shape[2:]))
        return [[sample], np.unique(channel * len(offsets) + rows).tolist(), np.unique(columns).tolist()]

    def gain(self, step: Step) -> float:
        return math.prod(map(min, step.attrs["block_shape"], step.attrs["blocks"]))

    def plainest(self, like: Step, x: Tensor) -> Step:
        """A Col2Im with blocks of one element, which lays each row of another step's input out as it is."""
        ones = (1,) * LEAST_IMAGE_AXES
        image = (*ones[1:], x.shape[-1])
        attrs = {"image_shape": image, "block_shape": ones, "blocks": image, "rest": (0,) * len(ones)}
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs=attrs)


OPS = (Col2Im("Col2Im"),)
