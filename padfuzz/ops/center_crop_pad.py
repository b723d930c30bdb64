"""CenterCropPad: https://onnx.ai/onnx/operators/onnx__CenterCropPad.html

Its step holds `shape` as an attribute, and beside it `growth`: by how much that lengthens each axis of the
input, which is negative for a crop. An edit that changes the input keeps the growth, and `repair` computes
the shape anew. The step has `narrow_shape` if the shape is written in int32.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, Family, Focus, Reader, StepRequest, Writer
from padfuzz.ops.core.features import Feature, Parameter, Sort, StepContext, Tag, condition, switch, taken
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Semantics, ceil_div
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Undefined, Value, affordable, require
from padfuzz.ops.shaping.family import MOST_AXES, draw_axis_signs, read_axes, shuffled

_SINCE = 18
_GROWTHS = (-1, 1, -2, 2, -3, 3, -1, 1, -4, 4, -5, 0)
"""What to add to an axis. Most are odd, since only then can the centre be missed."""
_SIZES = (1, 2, 3, 4, 5, 6, 7, 4, 5)
_SIZES_OF_MANY_AXES = (1, 2, 3, 4, 5)
_CENTRE_RULE = (
    "CenterCropPad crops, or pads with zeros, by half the difference at each end of an axis; "
    "the odd element is cropped or added at the end."
)
_AXES_RULE = "The i-th size in CenterCropPad's shape is for the i-th of its axes."


def _output_shape(attrs: Attrs, sizes: Sequence[int], shape: Shape) -> Shape:
    """The shape that an input gets when the listed axes have these sizes."""
    rank = len(shape)
    axes = attrs.get("axes", range(rank))
    require(all(-rank <= axis < rank for axis in axes), "axes must lie within the input's rank")
    require(len(sizes) == len(axes), "shape must have one size for each of the axes")
    require(min(sizes, default=0) >= 0, "shape may have no negative size")
    by_axis = {axis % rank: size for axis, size in zip(axes, sizes, strict=True)}
    if len(by_axis) < len(axes):
        raise Undefined("repeated-crop-axis")
    return tuple([by_axis.get(axis, size) for axis, size in enumerate(shape)])


def _start(size: int, out: int) -> int:
    """The position in the input of the first output element along an axis. It is negative in the padding."""
    if out <= size:
        return (size - out) // 2
    return -((out - size) // 2)


def _placed(x: np.ndarray, shape: Shape, start_of: Callable[[int, int], int]) -> np.ndarray:
    """Crops and pads an array to a shape. `start_of` is a function like `_start`."""
    source, target = [], []
    for size, out in zip(x.shape, shape, strict=True):
        start = start_of(size, out)
        kept = min(size, out)
        source.append(slice(max(start, 0), max(start, 0) + kept))
        target.append(slice(max(-start, 0), max(-start, 0) + kept))
    y = np.zeros(shape, x.dtype)
    y[tuple(target)] = x[tuple(source)]
    return y


def center_crop_pad(sem: Semantics, node: Node, x: Value, shape: Value) -> list[Value]:
    """Evaluates CenterCropPad."""
    require(shape.array.ndim == 1, "shape must have one axis")
    out = _output_shape(node.attrs, shape.array.tolist(), x.array.shape)
    affordable(out)
    return [x.moved(partial(_placed, shape=out, start_of=_start))]


def _misread_start(
    id: str, as_if: str, start_of: Callable[[int, int], int], predicate: str, mentions: tuple[str, ...] = ()
) -> type[Misreading]:
    """Makes a misreading that has another function in place of `_start`."""

    class MisreadStart(Misreading):
        """Its words are `as_if`."""

        name = id
        rule = _CENTRE_RULE

        def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
            if node.op in MisreadStart.ops:
                results = [args[0].moved(partial(_placed, shape=results[0].array.shape, start_of=start_of))]
            return super().write(node, args, results)

    MisreadStart.__doc__ = as_if
    MisreadStart.predicate = predicate
    MisreadStart.mentions = mentions
    return MisreadStart


def _with_sorted_axes(attrs: Attrs) -> Attrs:
    return {"axes": tuple(sorted(attrs["axes"]))} if "axes" in attrs else {}


def _with_leading_axes(attrs: Attrs) -> Attrs:
    return {"axes": tuple(range(len(attrs["axes"])))} if "axes" in attrs else {}


def _changed_axes(growth: Sequence[int]) -> list[int]:
    """The axes that grow or shrink. If none does it is the last, since `axes` should list one."""
    return [axis for axis, more in enumerate(growth) if more] or [len(growth) - 1]


def _listed_axes(context: StepContext) -> list[int]:
    """The axes that a step lists, counted from the front, or else those that it changes."""
    axes = context.attrs.get("axes") or _changed_axes(context.attrs["growth"])
    return [axis % max(context.x.ndim, 1) for axis in axes]


def _write_axes(context: StepContext, value: str) -> list[Plan]:
    if value == "absent":
        return [context.edited(axes=None)]
    shift = context.x.ndim if value == "negative" else 0
    return [context.edited(axes=tuple(axis - shift for axis in _listed_axes(context)))]


def _has_unsorted_axes(context: StepContext) -> bool:
    axes = _listed_axes(context)
    return axes != sorted(axes)


def _read_direction(context: StepContext) -> str:
    crops = any(more < 0 for more in context.attrs["growth"])
    pads = any(more > 0 for more in context.attrs["growth"])
    if crops:
        return "both" if pads else "crop"
    return "pad" if pads else "same"


def _write_direction(context: StepContext, value: str) -> Iterator[Plan]:
    growth = context.attrs["growth"]
    sign = {"same": 0, "crop": -1, "pad": 1, "both": 1}[value]
    # The amounts first stay as they are, so that an odd one stays odd.
    amounts = [sign * abs(more) for more in growth]
    yield context.edited(growth=tuple(amounts))
    for axis in reversed(range(len(growth))):
        more = abs(growth[axis]) or 1
        changed = -more if value == "both" else sign * more
        yield context.edited(growth=(*amounts[:axis], changed, *amounts[axis + 1 :]))


_FEATURES = (
    Feature(
        "center_direction",
        ("same", "crop", "pad", "both"),
        _read_direction,
        _write_direction,
        words="change of size",
        sort=Sort.GEOMETRY,
        counted={"crop": ("crop", "both"), "pads": ("pad", "both")},
        phrases={
            "same": "no change of size",
            "crop": "only cropping",
            "pad": "only padding",
            "both": "a crop and a pad at once",
            "crop both": "a crop",
            "pad both": "padding",
            "crop pad both": "a change of size",
        },
    ),
    Feature(
        "center_axes",
        ("absent", "given", "negative"),
        read_axes,
        _write_axes,
        words="axes",
        phrases={"given negative": "axes given", "negative": "negative axes", "absent": "no axes"},
    ),
    switch(
        "center_narrow_shape",
        lambda context: "narrow_shape" in context.attrs,
        lambda context, value: [context.edited(narrow_shape=True if value == "yes" else None)],
        "int32 shape",
        words="a shape in int32",
        unusual=frozenset({"yes"}),
        tags=Tag.ABOUT_TYPES,
    ),
    condition(
        "odd_crop", "a crop by an odd amount", lambda c: any(n < 0 and n % 2 for n in c.attrs["growth"])
    ),
    condition(
        "odd_padding", "padding by an odd amount", lambda c: any(n > 0 and n % 2 for n in c.attrs["growth"])
    ),
    condition("center_unsorted_axes", "axes that are not in order", _has_unsorted_axes),
)


def _shifted(start: int, at: int) -> list[int]:
    """The `Reader` of an axis whose first output element lies at `start`."""
    return [start + at]


class CenterCropPad(Family):
    """The CenterCropPad op."""

    evaluate = staticmethod(center_crop_pad)
    traits = Trait.EXACT | Trait.KEEPS_RANGE | Trait.SELECTS
    focus = Focus.BORDER
    ranks = (1, 2, 2, 3, 3, 4, 4)
    since = integers_since = operands_since = _SINCE
    operand_roles = {"structure": (1,)}
    outline = "the position that it comes from"
    features = _FEATURES
    misreadings = (
        _misread_start(
            "odd-pad-at-the-beginning",
            "the odd element of the padding were at the beginning",
            lambda size, out: (size - out) // 2,
            predicate="put the odd element of padding at the beginning",
        ),
        _misread_start(
            "crop-start-rounded-up",
            "the start of a crop were rounded up",
            lambda size, out: ceil_div(size - out, 2),
            predicate="round the start of a crop up",
            mentions=("center_direction",),
        ),
        _misread_start(
            "crop-start-rounded-to-even",
            "the start of a crop were rounded to the nearest even number, as in torchvision",
            lambda size, out: round((size - out) / 2) if out < size else _start(size, out),
            predicate="round the start of a crop to even",
            mentions=("center_direction",),
        ),
        _misread_start(
            "not-centered",
            "only the end of an axis were cropped or padded",
            lambda size, out: 0,
            predicate="change only the end of an axis",
        ),
        misread(
            "sorted-crop-axes",
            "axes were sorted, but not shape",
            _AXES_RULE,
            _with_sorted_axes,
            predicate="sort axes without reordering shape",
            implies=("center_axes",),
        ),
        misread(
            "ignored-crop-axes",
            "shape were for the first axes",
            _AXES_RULE,
            _with_leading_axes,
            predicate="ignore axes",
            implies=("center_axes",),
        ),
    )
    rule = _CENTRE_RULE
    shape_rule = "CenterCropPad's output has the sizes in `shape` on its `axes`, and keeps the others."

    def accepts(self, x: Tensor) -> bool:
        return 0 < len(x.shape) <= MOST_AXES and 0 not in x.shape

    def draw_shape(self, choices: Choices, rank: int) -> Shape:
        return tuple([choices.pick(_SIZES if rank < 4 else _SIZES_OF_MANY_AXES) for _ in range(rank)])

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        rank = len(request.x.shape)
        if rank > 2 and choices.chance(50):  # An image keeps its channels, which come first or last.
            changed = list(range(2, rank)) if rank > 3 else choices.pick(([0, 1], [1, 2]))
        else:
            changed = shuffled(choices, range(rank))[: choices.pick(range(1, rank + 1))]
        growth = [0] * rank
        for axis in [] if request.keeps_shape else changed:
            growth[axis] = choices.pick(_GROWTHS)
        step = request.step(self, {"growth": tuple(growth)})
        if choices.chance(65):
            step = step.edit(axes=draw_axis_signs(choices, request, changed, rank))
        if choices.chance(10):
            step = step.edit(narrow_shape=True)
        return self.repair(step, [request.x])

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        dtype = "int32" if "narrow_shape" in step.attrs else "int64"
        shape = writer.constant("shape", step.attrs["shape"], dtype)
        return step.edit(shape=None, growth=None, narrow_shape=None).attrs, [shape]

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        x, sizes = operands
        out = _output_shape(node.attrs, sizes.tolist(), x.shape)
        growth = tuple([new - old for old, new in zip(x.shape, out, strict=True)])
        attrs = node.attrs | {"shape": tuple(sizes.tolist()), "growth": growth}
        if sizes.dtype == np.int32:
            attrs["narrow_shape"] = True
        return attrs

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        return [Tensor(_output_shape(step.attrs, step.attrs["shape"], x.shape), x.dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Computes `shape` anew from the growth, and makes `axes` list every axis that changes."""
        shape = inputs[0].shape
        rank = len(shape)
        least = 0 if 0 in step.attrs.get("shape", ()) else 1  # A crop leaves something, unless it never did.
        growth = taken(step.attrs["growth"], range(rank), 0)
        out = [max(size + more, least) for size, more in zip(shape, growth, strict=True)]
        growth = tuple([new - old for old, new in zip(shape, out, strict=True)])
        axes = step.attrs.get("axes")
        if axes is not None:
            listed = {axis % rank for axis in axes if -rank <= axis < rank}
            if len(listed) < len(axes) or any(growth[axis] for axis in set(range(rank)) - listed):
                shift = rank if min(axes, default=0) < 0 else 0
                axes = tuple([axis - shift for axis in _changed_axes(growth)])
        sizes = out if axes is None else [out[axis] for axis in axes]
        return step.edit(growth=growth, axes=axes, shape=tuple(sizes))

    def parameters(self, step: Step) -> list[Parameter]:
        growth = step.attrs["growth"]
        return [Parameter("growth", axis, more, least=0, axis=axis) for axis, more in enumerate(growth)]

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        rank = len(step.attrs["growth"])
        step = step.edit(growth=taken(step.attrs["growth"], axes, 0))
        if "axes" not in step.attrs:
            return step
        # Each listed axis that remains keeps its place in the list, and the end from which it is counted.
        listed = [
            axes.index(axis % rank) - (len(axes) if axis < 0 else 0)
            for axis in step.attrs["axes"]
            if axis % rank in axes
        ]
        return step.edit(axes=tuple(listed) or None)

    def plainest(self, like: Step, x: Tensor) -> Step:
        """A CenterCropPad that leaves the input of another step as it is."""
        attrs = {"shape": x.shape, "growth": (0,) * len(x.shape)}
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs=attrs)

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        return [partial(_shifted, start) for start in map(_start, context.x.shape, context.y.shape)]


AMBIGUITIES = (
    Ambiguity(
        "repeated-crop-axis", Permits.REFUSAL, "CenterCropPad is undefined if an axis is listed twice."
    ),
)
OPS = (CenterCropPad("CenterCropPad"),)
