"""Reshape: https://onnx.ai/onnx/operators/onnx__Reshape.html

Its step always holds `shape` as an attribute, whatever form the opset gives it. Other nodes may compute
it: see `shaping/computed.py`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from padfuzz.model.case import Node
from padfuzz.model.opsets import has_attribute
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, Family, Focus, StepRequest, Writer
from padfuzz.ops.core.features import Feature, Parameter, StepContext, condition, flag, switch, taken
from padfuzz.ops.core.misreading import misread
from padfuzz.ops.core.rows import ROW_STYLES, draw_rows
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value, require
from padfuzz.ops.pixels.shuffles import SHUFFLE_AXES, SHUFFLE_STYLES, draw_shuffle_shape
from padfuzz.ops.shaping import computed as shapes
from padfuzz.ops.shaping.family import MOST_AXES, has_new_zero, shuffled

_INPUT_SINCE = 5
# In these tables, an option that is listed twice is twice as likely.
_STYLES = (*["regrouped"] * 15, "same", "ones moved", "ones added", "split", "flat")
"""How a shape is drawn, unless the pattern says: see `_draw_sizes`."""
_MIXED_STYLES = {
    "view": (*["split"] * 5, "ones moved", "ones moved", "ones moved", "ones added", "permuted", "regrouped"),
    "nearly nothing": ("same", "same", "ones moved", "ones added", "ones added", "permuted", "flat"),
    "mostly flat": ("flat", "flat", "flat", "flat", "regrouped"),
    "computed": (
        "same",
        *["permuted"] * 3,
        "regrouped",
        "regrouped",
        "last axis",
        "last axis",
        "ones added",
        "split",
    ),
}
"""The styles that a pattern may ask for, each with those that it stands for."""


def _resolved(wanted: Shape, old: Shape, allowzero: object) -> Shape:
    """The output's shape: the `wanted` one with its 0s and its -1 worked out for an input of the
    shape `old`.
    """
    require(
        wanted.count(-1) <= 1 and min(wanted, default=0) >= -1, "a shape may have one -1, and nothing lower"
    )
    if not allowzero:
        require(0 not in wanted[len(old) :], "a 0 must have an input dimension to copy")
        wanted = tuple([size or old[axis] for axis, size in enumerate(wanted)])
    if -1 in wanted:
        rest = -math.prod(wanted)
        require(rest, "-1 cannot be inferred beside a dimension of size 0")
        wanted = tuple([math.prod(old) // rest if size == -1 else size for size in wanted])
    require(math.prod(wanted) == math.prod(old), "Reshape must keep the number of elements")
    return wanted


def reshape(sem: Semantics, node: Node, x: Value, shape: Value | None = None) -> list[Value]:
    """Evaluates Reshape."""
    wanted: Any = node.attrs.get("shape") if shape is None else tuple(shape.array.tolist())
    require(
        wanted is not None and (shape is None) == (sem.opset < _INPUT_SINCE),
        "Reshape's shape is an input from opset 5",
    )
    return [x.moved(lambda a: a.reshape(_resolved(wanted, x.array.shape, node.attrs.get("allowzero"))))]


def _shape_holds(id: str, special: int) -> Feature:
    """Makes the feature of whether the shape holds a special size: 0 or -1."""

    def read(context: StepContext) -> bool:
        return special in context.attrs["shape"]

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        shape = context.attrs["shape"]
        if value == "yes":
            for axis in range(len(shape)):
                yield context.edited(shape=(*shape[:axis], special, *shape[axis + 1 :]))
            return
        # The special size becomes the size that it stands for, or if that is 0, first -1 and then 1.
        for instead_of_zero in (-1, 1):
            spelt_out = [size or instead_of_zero for size in context.y.shape]
            yield context.edited(
                shape=tuple(new if old == special else old for old, new in zip(shape, spelt_out, strict=True))
            )

    return switch(id, read, write, words=f"a {special} in the shape")


def _write_allowzero(context: StepContext, value: str) -> Iterator[Plan]:
    """The plan with another allowzero. A real 0 is first moved to where it can copy one from the input."""
    allowzero = None if value == "absent" else int(value)
    old, wanted = context.x.shape, context.attrs["shape"]
    has_real_zero = context.attrs.get("allowzero") and has_new_zero(old, wanted)
    if has_real_zero and not allowzero and 0 in old and "taken" not in context.attrs:
        copying = (*[1] * old.index(0), 0, *[size or 1 for size in wanted])
        yield context.edited(allowzero=allowzero, shape=copying)
    yield context.edited(allowzero=allowzero)


def _draw_regrouped(choices: Choices, shape: Shape, *, copies: bool) -> list[int]:
    """Draws a shape of as many elements. It keeps some leading axes, which with `copies` are written as 0."""
    kept = min(choices.pick((0, 1, 1, 2)), len(shape))
    rest = [1] * choices.pick((1, 2, 2, 3))
    for size in shape[kept:]:
        factors = (2, size // 2) if size > 2 and size % 2 == 0 else (size,)
        for factor in factors:
            rest[choices.pick(range(len(rest)))] *= factor
    wanted = [*shape[:kept], *rest]
    if copies:
        for axis, size in enumerate(shape[: len(wanted)]):
            if wanted[axis] == size:
                wanted[axis] = 0
    if choices.chance(50):
        wanted[choices.pick(range(len(wanted))[::-1])] = -1
    return wanted


def _draw_split(choices: Choices, shape: Shape) -> list[int]:
    """Draws a shape in which one or two axes are each cut in two. A factor is 1 only if it must be."""
    groups = [[size] for size in shape]
    factors = [[n for n in range(2, size) if size % n == 0] for size in shape]
    axes = sorted(shuffled(choices, range(len(shape))), key=lambda axis: not factors[axis])
    for axis in axes[: min(choices.pick((1, 1, 2)), MOST_AXES - len(shape))]:
        factor = choices.pick(factors[axis] or (1, shape[axis]))
        groups[axis] = [factor, shape[axis] // factor]
    return [size for group in groups for size in group]


def _draw_with_ones(choices: Choices, shape: Shape, rank: int) -> list[int]:
    """Draws a shape of at least this rank that differs from another only in its axes of size 1."""
    wanted = [size for size in shape if size != 1]
    while len(wanted) < max(1, min(rank, MOST_AXES)):
        wanted.insert(choices.pick(range(len(wanted) + 1)), 1)
    return wanted


def _draw_sizes(choices: Choices, style: str, shape: Shape, *, allowzero: bool) -> list[int]:
    """Draws a shape in one of `_STYLES`, for an input that is not empty."""
    if style == "regrouped":
        return _draw_regrouped(choices, shape, copies=not allowzero and choices.chance(55))
    if style == "flat":
        return [choices.pick((-1, -1, -1, math.prod(shape)))]
    if style == "split":
        wanted = _draw_split(choices, shape)
    elif style == "last axis":  # It goes if its size is 1, and otherwise one of that size is appended.
        wanted = list(shape[:-1] if len(shape) > 1 and shape[-1] == 1 else (*shape, 1)[:MOST_AXES])
    elif style == "ones moved":
        wanted = _draw_with_ones(choices, shape, len(shape))
    elif style == "ones added":
        wanted = _draw_with_ones(choices, shape, len(shape) + choices.pick((1, 1, -1)))
    else:
        wanted = shuffled(choices, shape) if style == "permuted" else list(shape)
    if choices.chance(20):
        axis = choices.pick(range(len(wanted)))
        can_copy = not allowzero and shape[axis : axis + 1] == (wanted[axis],)
        wanted[axis] = choices.pick((-1, 0)) if can_copy else -1
    return wanted


def _draw_empty(choices: Choices, shape: Shape, *, allowzero: bool) -> list[int]:
    """Draws a shape for an empty input.

    One size is a real 0, a 0 that copies a 0, or a -1 that comes to 0.
    """
    wanted = [choices.pick((1, 2, 3, 4)) for _ in range(choices.pick((1, 2, 2, 3)))]
    axis = choices.pick(range(len(wanted)))
    copies_a_zero = axis < len(shape) and shape[axis] == 0
    wanted[axis] = 0 if allowzero or copies_a_zero else -1
    if allowzero:
        wanted[choices.pick(range(len(wanted)))] = 0
    return wanted


class Reshape(Family):
    """The Reshape op."""

    evaluate = staticmethod(reshape)
    traits = Trait.EXACT | Trait.KEEPS_RANGE | Trait.NO_COPY | Trait.SELECTS
    focus = Focus.BORDER
    order = 1
    ranks = (1, 2, 2, 3, 3, 4)
    integers_since = operands_since = _INPUT_SINCE
    operand_roles = {"structure": (1,)}
    features = (
        replace(flag("allowzero"), write=_write_allowzero),
        _shape_holds("shape_has_zero", 0),
        _shape_holds("shape_has_minus_one", -1),
        shapes.COMPUTED_SHAPE,
        condition("reshape_keeps_shape", "an unchanged shape", lambda c: c.x.shape == c.y.shape),
    )
    misreadings = (
        misread(
            "ignored-allowzero",
            "allowzero were always 0",
            "In Reshape's shape, 0 copies the input's dimension, unless allowzero=1 makes it a real 0.",
            {"allowzero": None},
            predicate="ignore allowzero",
            implies=("allowzero", "shape_has_zero"),
        ),
    )
    elements_read = Family.elements_read
    rule = "Reshape changes only the shape, and keeps the elements in their order."
    shape_rule = (
        "Reshape's output has the given shape, in which a 0 copies the input's dimension (unless "
        "allowzero=1) and a -1 is inferred."
    )

    def accepts(self, x: Tensor) -> bool:
        return 0 < len(x.shape) <= SHUFFLE_AXES

    def draw_shape(self, choices: Choices, rank: int) -> Shape:
        sizes = [choices.pick((1, 2, 2, 3, 3, 4, 5, 6)) for _ in range(rank)]
        if choices.chance(35):
            sizes[choices.pick(range(rank))] = 0
        return tuple(sizes)

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        shape = request.x.shape
        if request.style in ROW_STYLES and 0 not in shape:
            return request.step(self, {"shape": draw_rows(choices, request)})
        if request.style == "channel groups" and len(shape) > 1 and 0 not in shape:
            groups = choices.pick([n for n in range(1, shape[1] + 1) if shape[1] % n == 0])
            return request.step(self, {"shape": (choices.pick((0, shape[0])), groups, -1)})
        if request.style == "as the input" and math.prod(request.origin) == math.prod(shape) > 0:
            return request.step(self, {"shape": request.origin})
        if request.style in SHUFFLE_STYLES:
            return request.step(self, {"shape": draw_shuffle_shape(choices, request)})
        allowzero = None
        if has_attribute(self.name, "allowzero", request.opset):
            allowzero = choices.pick((None, 1, 1, 1) if 0 in shape else (None, None, 0, 1))
        if 0 in shape:
            wanted = _draw_empty(choices, shape, allowzero=bool(allowzero))
        else:
            style = "same" if request.keeps_shape else choices.pick(_MIXED_STYLES.get(request.style, _STYLES))
            wanted = _draw_sizes(choices, style, shape, allowzero=bool(allowzero))
        step = request.step(self, {}).edit(allowzero=allowzero, shape=tuple(wanted))
        if request.style == "computed" or choices.chance(5):
            return shapes.draw_computed(choices, request, step)
        return step

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        if writer.opset < _INPUT_SINCE:
            return shapes.as_written(step, writer.opset).attrs, []
        return shapes.write_shape(writer, step)

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        if len(operands) < 2:
            return node.attrs
        return shapes.read_shape(node, operands, computed)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        return [Tensor(_resolved(step.attrs["shape"], x.shape, step.attrs.get("allowzero")), x.dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Changes the sizes that are spelt out, from the last back, until the shape fits the input's
        elements.
        """
        shape = inputs[0].shape
        step = shapes.following(step, shape)
        wanted = list(step.attrs["shape"])
        needed = math.prod(shape)
        copies = not step.attrs.get("allowzero")
        sizes = [
            shape[axis] if size == 0 and copies and axis < len(shape) else size
            for axis, size in enumerate(wanted)
        ]
        given = abs(math.prod(sizes))
        spelt_out = [axis for axis in shapes.constant_positions(step) if wanted[axis] > 0]
        if not spelt_out or needed == 0 or given == 0:
            return step
        if given == needed or (-1 in wanted and needed % given == 0):
            return step
        for axis in reversed(spelt_out):
            given //= sizes[axis]
            wanted[axis] = 1
            if needed % given == 0 or axis == spelt_out[0]:
                if -1 not in wanted:  # Otherwise that takes up the difference.
                    wanted[axis] = max(1, needed // given)
                break
        return step.edit(shape=tuple(wanted))

    def parameters(self, step: Step) -> list[Parameter]:
        return shapes.size_parameters(step)

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        """A Reshape that keeps the rank gets the input's new axes too, so that it still does."""
        shape = step.attrs["shape"]
        if self.depends_on_sizes(step) or [axis for axis in axes if axis is not None] != [*range(len(shape))]:
            return step
        return step.edit(shape=taken(shape, axes, 1))

    def at_opset(self, step: Step, opset: int) -> Step:
        return shapes.as_written(step, opset)

    def depends_on_sizes(self, step: Step) -> bool:
        return "taken" in step.attrs

    def for_nonempty_input(self, step: Step) -> Step:
        return step.edit(shape=tuple(n or 1 for n in step.attrs["shape"]))

    def plainer(self, step: Step) -> list[Step]:
        return shapes.with_fewer_sizes(step)

    def oddness(self, step: Step) -> int:
        return shapes.size_count(step)

    def plainest(self, like: Step, x: Tensor) -> Step:
        """A Reshape that keeps the shape of another step's input."""
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs={"shape": x.shape})


OPS = (Reshape("Reshape"),)
