"""Slice: https://onnx.ai/onnx/operators/onnx__Slice.html

Its step has the attributes `starts`, `ends`, `axes` and `steps`, whatever form the opset gives them. They
are drawn in `shaping/slicing.py`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, Family, Focus, Reader, StepRequest, Writer
from padfuzz.ops.core.features import (
    Feature,
    Parameter,
    Sort,
    StepContext,
    Tag,
    axis_order,
    condition,
    switch,
)
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value, optional_array
from padfuzz.ops.shaping.family import TO_THE_END, read_axes, require_known_axes
from padfuzz.ops.shaping.slicing import OPERANDS, STEPS_SINCE, draw_slice

_CLAMP_SINCE = 13  # The older texts only refer to NumPy.
_INT32 = np.iinfo(np.int32)
_BOUND_WORDS = {"starts": "a start", "ends": "an end"}
_RULE = (
    "Slice takes the elements from start up to end, in the given steps. A negative start or end counts from "
    "the back, and both are then clamped to the axis."
)


def _ranges(attrs: Attrs, shape: Shape, *, clamps: bool = True) -> list[range]:
    """The positions that are kept along each axis.

    Going backwards from a start before the first element, NumPy keeps nothing. ONNX `clamps` that start to
    the first element.
    """
    kept = [range(size) for size in shape]
    steps = attrs.get("steps", [1] * len(attrs["starts"]))
    for start, end, axis, step in zip(attrs["starts"], attrs["ends"], _axes(attrs), steps, strict=True):
        first = max(start, -shape[axis]) if clamps else start
        kept[axis] = range(shape[axis])[first:end:step]
    return kept


def _step_attributes(node: Node, operands: Sequence[Any]) -> Attrs:
    """A node's attributes, with its operands after the first among them."""
    given = zip(OPERANDS, operands, strict=False)
    return node.attrs | {name: tuple(x.tolist()) for name, x in given if x is not None}


def evaluate(sem: Semantics, node: Node, x: Value, *operands: Value | None) -> list[Value]:
    """Evaluates Slice."""
    attrs = _step_attributes(node, [optional_array(v) for v in operands])
    require_known_axes(sem, _axes(attrs))
    kept = _ranges(attrs, x.array.shape)
    if sem.opset < _CLAMP_SINCE and not sem.strict:
        as_numpy = _ranges(attrs, x.array.shape, clamps=False)
        if as_numpy != kept and sem.choose("slice-start", "clamped", "as in NumPy") != "clamped":
            kept = as_numpy
    return [x.moved(lambda a: a[np.ix_(*kept)])]


class IgnoredSteps(Misreading):
    """Slice's steps were always 1"""

    name = "ignored-slice-steps"
    rule = "Slice takes every step-th element, backwards for a negative step."
    predicate = "ignore steps"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return args[:4]


class LargestEndIsOpen(Misreading):
    """the largest integer as a Slice's end meant "all the way", also backwards"""

    name = "largest-end-is-open"
    rule = "Slice clamps a large end to the last element, so going backwards to it keeps nothing."
    predicate = "treat an end of INT_MAX as open-ended for a negative step"
    mentions = ("slice_steps", "slice_huge_ends")

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        if len(args) < 5 or args[4] is None:
            return args
        ends = args[2].array
        limits = np.iinfo(ends.dtype)
        is_largest = np.isin(ends, (np.iinfo(np.int32).max, limits.max))
        opened = np.where(is_largest & (args[4].array < 0), limits.min, ends).astype(ends.dtype)
        return [*args[:2], Value(opened), *args[3:]]


def _axes(attrs: Attrs) -> Sequence[int]:
    """The axes that are sliced. By default they are the leading ones."""
    return attrs.get("axes", range(len(attrs["starts"])))


def _with_sizes(name: str, context: StepContext) -> list[tuple[int, int]]:
    """Each of the `starts` or the `ends`, with the length of its axis."""
    sizes = [context.x.shape[axis] for axis in _axes(context.attrs)]
    return list(zip(context.attrs[name], sizes, strict=True))


def _extreme_bound_in_words(name: str, context: StepContext) -> str:
    """Targets treat the extreme integers apart from other bounds that lie outside the axis."""
    far = {at for at, size in _with_sizes(name, context) if abs(at) > size}
    if far and far <= {TO_THE_END, _INT32.max}:
        return f"{_BOUND_WORDS[name]} of INT_MAX"
    if far and max(far) <= -TO_THE_END:
        return f"{_BOUND_WORDS[name]} near INT64_MIN"
    return ""


def _far_bound_in_words(name: str, context: StepContext) -> str:
    """A bound can leave its axis at either end, and a target may clamp only one."""
    far = [at for at, size in _with_sizes(name, context) if abs(at) > size]
    if far and max(far) < 0:
        return f"{_BOUND_WORDS[name]} below -dim"
    return _extreme_bound_in_words(name, context)


def _bound(name: str, far_values: tuple[int, int], **more: Any) -> Feature:
    """Makes the feature of how the `starts` or the `ends` are written. Of several, the least plain counts.

    `far_values` are the bounds to try for "beyond".
    """

    def read(context: StepContext) -> str:
        bounds = _with_sizes(name, context)
        if any(abs(at) > size for at, size in bounds):
            return "beyond"
        return "negative" if any(at < 0 for at, _ in bounds) else "inside"

    def write(context: StepContext, value: str) -> list[Plan]:
        bounds = _with_sizes(name, context)
        if value == "beyond":
            just_outside = tuple((size + 1) * (1 if far_values[0] > 0 else -1) for _, size in bounds)
            ways = [*((far,) * len(bounds) for far in far_values), just_outside]
            return [context.edited(**{name: way}) for way in ways]
        rewritten = []
        for at, size in bounds:
            from_start = at + size if at < 0 else at
            inside = min(max(from_start, 0), size)
            rewritten.append(min(inside - size, -1) if value == "negative" else inside)
        ways = [tuple(rewritten)]
        if value == "inside":  # Clamped, an end may lie before its start, which some targets refuse.
            moved = zip(bounds, rewritten, strict=True)
            ways.append(tuple(size if at < -size else new for (at, size), new in moved))
        return [context.edited(**{name: way}) for way in dict.fromkeys(ways)]

    values = ("inside", "negative", "beyond")
    exactly = partial(_far_bound_in_words, name)
    return Feature(f"slice_{name}", values, read, write, words=f"Slice {name}", exactly=exactly, **more)


def _huge_bound(name: str) -> Feature:
    """Makes the feature of whether one of the `starts` or the `ends` does not fit in 32 bits."""

    def holds(context: StepContext) -> bool:
        return any(not _INT32.min <= at <= _INT32.max for at in context.attrs[name])

    def write(context: StepContext, value: str) -> list[Plan]:
        bounds = _with_sizes(name, context)
        if value == "yes":
            moved = [TO_THE_END if at >= size else -TO_THE_END for at, size in bounds]
        else:  # Just outside the axis, a bound selects the same elements.
            moved = [min(max(at, -size - 1), size + 1) for at, size in bounds]
        return [context.edited(**{name: tuple(moved)})]

    return switch(
        f"slice_huge_{name}",
        holds,
        write,
        words=f"{_BOUND_WORDS[name]} beyond int32",
        sort=Sort.CIRCUMSTANCE,
        only_if_used=True,
        exactly=partial(_extreme_bound_in_words, name),
        brought_about_by=f"slice_{name}",
    )


def _read_steps(context: StepContext) -> str:
    steps = context.attrs.get("steps")
    if not steps:
        return "absent"
    if min(steps) < 0:
        return "negative"
    return "gt1" if max(steps) > 1 else "all1"


def _write_steps(context: StepContext, value: str) -> Iterator[Plan]:
    steps = None
    if value != "absent":
        steps = ({"all1": 1, "gt1": 2, "negative": -1}[value],) * len(context.attrs["starts"])
    backwards = value == "negative"
    if backwards == (_read_steps(context) == "negative"):  # The bounds still suit that direction.
        yield context.edited(steps=steps)
    sizes = tuple(context.x.shape[axis] for axis in _axes(context.attrs))
    zeros = (0,) * len(sizes)
    if backwards:
        yield context.edited(steps=steps, starts=sizes, ends=zeros)
    else:
        yield context.edited(steps=steps, starts=zeros, ends=sizes)


def _write_axes(context: StepContext, value: str) -> list[Plan]:
    rank = context.x.ndim
    axes = tuple(axis % rank - (rank if value == "negative" else 0) for axis in _axes(context.attrs))
    if value != "absent":
        return [context.edited(axes=axes)]
    # Without the list it would cut the leading axes, and a fault on another would seem to need the list.
    return [context.edited(axes=None)] if axes == tuple(range(len(axes))) else []


def _has_few_starts(context: StepContext) -> bool:
    """Whether it has no `axes`, and slices only the leading ones."""
    return "axes" not in context.attrs and len(context.attrs["starts"]) < context.x.ndim


def _write_few_starts(context: StepContext, value: str) -> Iterator[Plan]:
    """The plan with bounds that keep the whole of each further axis, or without those of its last axis."""
    attrs = context.attrs
    if "axes" in attrs:
        return
    count = len(attrs["starts"])
    if value == "yes":
        yield context.replaced(_only(context.step, range(max(1, count - 1))))
        return
    sizes = context.x.shape[count:]
    further = {"starts": (0,) * len(sizes), "ends": sizes, "steps": (1,) * len(sizes)}
    yield context.edited(**{name: (*attrs[name], *more) for name, more in further.items() if name in attrs})


def _slices_an_odd_axis(context: StepContext) -> bool:
    """Whether it cuts an axis that has no two halves. One of a single element cannot be cut."""
    sizes = (context.x.shape[axis] for axis in _axes(context.attrs))
    return any(size > 1 and size % 2 for size in sizes)


def _takes_a_half(context: StepContext) -> bool:
    """Whether it keeps exactly half of the last axis. Optimizers make a Split of two such Slices."""
    size, kept = context.x.shape[-1], _ranges(context.attrs, context.x.shape)[-1]
    return size > 1 and size % 2 == 0 and kept in (range(size // 2), range(size // 2, size))


def _starts_past_its_end(context: StepContext) -> bool:
    """Whether some start lies past its end in the direction of its step, and not just at it."""
    return any((kept.stop - kept.start) * kept.step < 0 for kept in _ranges(context.attrs, context.x.shape))


def _skips_elements(context: StepContext) -> bool:
    """Whether it leaves out the element of some axis that a step in its direction would meet first."""
    axes = zip(_ranges(context.attrs, context.x.shape), context.x.shape, strict=True)
    return any(kept and kept[0] != (0 if kept.step > 0 else size - 1) for kept, size in axes)


def _spans_every_axis(context: StepContext) -> bool:
    """Whether its bounds leave nothing out. Optimizers drop such a Slice, and may overlook its steps."""
    axes = zip(_ranges(context.attrs, context.x.shape), context.x.shape, strict=True)
    return all((kept.stop - kept.start) * np.sign(kept.step) >= size for kept, size in axes)


def _only(step: Step, kept: Sequence[int]) -> Step:
    """The step with only these entries of its starts, ends, axes and steps."""
    return step.edit(
        **{name: tuple(step.attrs[name][i] for i in kept) for name in OPERANDS if name in step.attrs}
    )


def _copied_position(kept: range, at: int) -> range:
    """The `Reader` of an axis of which these positions are kept."""
    return kept[at : at + 1]


class Slice(Family):
    """The Slice op."""

    evaluate: Any = staticmethod(evaluate)
    traits = Trait.EXACT | Trait.KEEPS_RANGE | Trait.SELECTS
    focus = Focus.BORDER
    ranks = (1, 2, 3, 4, 4)
    integers_since = 1
    operands_since = STEPS_SINCE
    operand_roles = {"structure": (1, 2, 3, 4)}
    features = (
        _bound(
            "starts",
            (-TO_THE_END, TO_THE_END),
            unusual=frozenset({"beyond"}),
            phrases={
                "beyond": "an out-of-range start",
                "negative": "a negative start",
                "negative beyond": "a negative or out-of-range start",
            },
        ),
        _bound(
            "ends",
            (TO_THE_END, -TO_THE_END),
            phrases={
                "beyond": "an out-of-range end",
                "negative": "a negative end",
                "negative beyond": "a negative or out-of-range end",
            },
        ),
        Feature(
            "slice_axes",
            ("absent", "given", "negative"),
            read_axes,
            _write_axes,
            words="Slice axes",
            rare=("given",),
            phrases={
                "given": "axes given",
                "negative": "negative axes",
                "absent": "no axes",
                "given negative": "axes given",
            },
            nearly_always=frozenset({"given"}),
            as_common_as_simplest="given",
        ),
        Feature(
            "slice_steps",
            ("absent", "all1", "gt1", "negative"),
            _read_steps,
            _write_steps,
            words="Slice steps",
            sort=Sort.GEOMETRY,
            phrases={
                "absent all1": "steps of 1",
                "all1 gt1 negative": "steps given",
                "gt1": "steps > 1",
                "negative": "a negative step",
                "gt1 negative": "steps other than 1",
            },
            tags=Tag.SELDOM_GIVEN,
        ),
        _huge_bound("starts"),
        _huge_bound("ends"),
        axis_order("slice_unsorted", lambda context, order: _only(context.step, order)),
        switch(
            "slice_few_starts",
            _has_few_starts,
            _write_few_starts,
            words="fewer starts than the rank",
            sort=Sort.GEOMETRY,
            only_if_used=True,
        ),
        condition("slice_odd_axis", "a sliced axis of odd length", _slices_an_odd_axis, tags=Tag.SELDOM_MET),
        condition("slice_half", "the last axis cut in half", _takes_a_half, tags=Tag.SELDOM_MET),
        condition("slice_crossed", "start and end in the wrong order", _starts_past_its_end),
        condition("slice_skips", "a start that skips elements", _skips_elements),
        condition("slice_spans_axis", "bounds that span the whole axis", _spans_every_axis),
    )
    misreadings = (LargestEndIsOpen, IgnoredSteps)
    rule = shape_rule = _RULE
    outline = "the element that it copies"

    def accepts(self, x: Tensor) -> bool:
        return len(x.shape) > 0 and 0 not in x.shape

    def draw_shape(self, choices: Choices, rank: int) -> Shape:
        if rank == 2 and choices.chance(25):
            return (4, 4)  # Bounds that suit one axis suit the other, so a rewrite can mix them up.
        shape = super().draw_shape(choices, rank)
        # Only a last axis of even length has two halves, and a short one leaves no room to miss them.
        return (*shape[:-1], choices.pick((4, 6, 8))) if choices.chance(40) else shape

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        return draw_slice(choices, self, request)

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        if writer.opset < STEPS_SINCE:
            return step.attrs, []
        names = [writer.constant(name, step.attrs[name]) if name in step.attrs else "" for name in OPERANDS]
        while not names[-1]:  # A trailing operand that is left out needs no empty name.
            names.pop()
        return {}, names

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        return _step_attributes(node, operands[1:])

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [Tensor(tuple(map(len, _ranges(step.attrs, inputs[0].shape))), inputs[0].dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return step  # Its bounds are clamped to any size.

    def parameters(self, step: Step) -> list[Parameter]:
        found = []
        for name, least in (("starts", 0), ("ends", 0), ("steps", 1)):
            for i, number in enumerate(step.attrs.get(name, ())):
                if abs(number) < TO_THE_END:  # Such a bound has no size to shrink: a feature moves it.
                    found.append(Parameter(name, i, number, least, axis=-1, modest=number))
        return found

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        old = _axes(step.attrs)
        if min(old) < 0:
            return step  # Without the old rank, they can only stay where they are from the end.
        kept = [i for i, axis in enumerate(old) if axis in axes]
        if not kept:
            return self.plainest(step, Tensor((1,), ""))
        new = tuple(axes.index(old[i]) for i in kept)
        stays_implicit = "axes" not in step.attrs and new == tuple(range(len(new)))
        return _only(step, kept).edit(axes=None if stays_implicit else new)

    def plainer(self, step: Step) -> list[Step]:
        """The steps that slice only one of its axes. All but the first must list that axis."""
        count = len(step.attrs["starts"])
        if count < 2:
            return []
        listed = step.edit(axes=tuple(_axes(step.attrs)))
        return [_only(step, [0]), *[_only(listed, [i]) for i in range(1, count)]]

    def oddness(self, step: Step) -> int:
        return len(step.attrs["starts"])

    def plainest(self, like: Step, x: Tensor) -> Step:
        """A Slice that keeps all of another step's input."""
        return like._replace(
            op=self.name, inputs=like.inputs[:1], attrs={"starts": (0,), "ends": x.shape[:1]}
        )

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        return [partial(_copied_position, kept) for kept in _ranges(context.attrs, context.x.shape)]


AMBIGUITIES = (
    Ambiguity(
        "slice-start",
        Permits.SEVERAL_SHAPES,
        "Before opset 13, does a backward Slice from before the first element keep that element?",
    ),
)
OPS = (Slice("Slice"),)
