"""Drawing a Slice: any at all, or one of those that optimizers drop, merge or turn into another op."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from padfuzz.model.plan import Step
from padfuzz.ops.core.base import Attrs, Choices, Op, StepRequest
from padfuzz.ops.shaping.family import NEGATIVE_AXES_SINCE, TO_THE_END, shuffled

OPERANDS = ("starts", "ends", "axes", "steps")
STEPS_SINCE = 10
"""The opset from which Slice has steps, and takes all its bounds as operands."""
# In these tables, an option that is listed twice is twice as likely.
_NOT_QUITE_WHOLE = ("", "", "start", "start", "end", "end", "end", *["step"] * 3, "backwards", "backwards")
"""What keeps a Slice of a whole axis from doing nothing, if anything does."""
_NOT_QUITE_A_HALF = (*[""] * 8, *["axis"] * 4, *["cut"] * 3, "end", "end", "second axis")
"""What keeps the first of two Slices from taking just one half of the last axis, if anything does."""
_NOT_QUITE_THE_REST = (*[""] * 12, "outer bound", "outer bound", "cut", "cut", *["axis"] * 3, "step")
"""What keeps the second of two Slices from taking just the rest of an axis, if anything does."""
_PHASE_AXES = {"phase": (-2, -1), "row phase": (-2,), "column phase": (-1,)}
"""By style, the axes of which a Slice takes every second element."""
_NOT_QUITE_THE_NEXT_PHASE = (*[""] * 17, "order", "order", "offset")
"""What keeps a Slice from being the next one of a space-to-depth stem, if anything does."""


class _Bounds(NamedTuple):
    """What a Slice keeps of one axis, which is counted from the start."""

    axis: int
    start: int
    end: int
    step: int = 1


def _draw_range(choices: Choices, size: int, stepped: bool) -> tuple[int, int, int]:
    """Draws the start, end and step for one axis, which keep at least one element.

    Each bound is written plainly, or counted from the end, or where it means the same, beyond the axis.
    """
    step = choices.pick((1, 2, 3, -1, -1, -2)) if stepped else 1
    first = choices.pick(range(size))
    last = choices.pick(range(first, size)[::-1])
    far = choices.pick((size + 2, TO_THE_END))
    if step > 0:
        start, end = first, last + 1
        starts_at_border = start == 0
    else:
        start, end = last, first - 1
        starts_at_border = start == size - 1
        far = -far
    if starts_at_border and choices.chance(30):
        start = -far
    else:
        start -= choices.pick((0, size))
    # An end of -1 would mean the last element, so "before the first" can only be written as far out.
    if end < 0 or (end == size and choices.chance(50)):
        end = far
    else:
        end -= choices.pick((0, size if end < size else 0))
    return start, end, step


def _long_axes(request: StepRequest) -> list[int]:
    """The axes on which a Slice can leave something out, or else the last one."""
    shape = request.x.shape
    return [axis for axis, size in enumerate(shape) if size > 1] or [len(shape) - 1]


def _sliced_axes(step: Step, rank: int) -> list[int]:
    return [axis % rank for axis in step.attrs.get("axes", range(len(step.attrs["starts"])))]


def _attributes(choices: Choices, request: StepRequest, bounds: list[_Bounds], in_full_percent: int) -> Attrs:
    """Draws how some bounds are written. This often, both the axes and the steps are given needlessly."""
    axes, starts, ends, steps = zip(*bounds, strict=True)
    attrs = {"starts": starts, "ends": ends}
    in_full = choices.chance(in_full_percent)
    if in_full or axes != tuple(range(len(axes))) or choices.chance(50):  # Leading axes need not be listed.
        is_negative = request.opset >= NEGATIVE_AXES_SINCE and choices.chance(45)
        attrs["axes"] = tuple([axis - len(request.x.shape) if is_negative else axis for axis in axes])
    if request.opset >= STEPS_SINCE and (in_full or set(steps) != {1}):
        attrs["steps"] = steps
    return attrs


def _draw_any(choices: Choices, request: StepRequest) -> Attrs:
    shape = request.x.shape
    axes = [axis for axis in range(len(shape)) if choices.chance(50)] or [len(shape) - 1]
    if choices.chance(10):
        axes.reverse()
    stepped = request.opset >= STEPS_SINCE and choices.chance(60)
    bounds = [_Bounds(axis, *_draw_range(choices, shape[axis], stepped)) for axis in axes]
    return _attributes(choices, request, bounds, 15)


def _draw_in_a_row(choices: Choices, request: StepRequest) -> Attrs:
    """Draws a Slice of few axes. After another Slice they are mostly others, so that the two can merge."""
    shape = request.x.shape
    axes = shuffled(choices, _long_axes(request))
    if request.upstream and request.upstream[0].op == "Slice":
        before = _sliced_axes(request.upstream[0], len(shape))
        others = [axis for axis in axes if axis not in before]
        axes = others if others and choices.chance(65) else before
    stepped = request.opset >= STEPS_SINCE and choices.chance(50)
    axes = axes[: choices.pick((1, 1, 1, 2))]
    bounds = [_Bounds(axis, *_draw_range(choices, shape[axis], stepped)) for axis in axes]
    return _attributes(choices, request, bounds, 88)


def _draw_whole_axis(choices: Choices, axis: int, size: int) -> _Bounds:
    """Draws one of the ways of keeping a whole axis."""
    start = choices.pick((0, 0, 0, 0, 0, 0, -size, -size - 1))
    return _Bounds(axis, start, choices.pick((size, size, size + 1, TO_THE_END, TO_THE_END)))


def _draw_nearly_whole(choices: Choices, request: StepRequest) -> Attrs:
    """Draws a Slice that keeps everything as it is, or would but for one number."""
    shape = request.x.shape
    axes = shuffled(choices, _long_axes(request))[: choices.pick((1, 1, 1, 2))]
    bounds = [_draw_whole_axis(choices, axis, shape[axis]) for axis in axes]
    size = shape[axes[0]]
    flaw = choices.pick(("", "backwards") if request.keeps_shape else _NOT_QUITE_WHOLE)
    if flaw == "start" and size > 1:
        bounds[0] = bounds[0]._replace(start=choices.pick((1, 1, -1)))
    elif flaw == "end" and size > 1:
        bounds[0] = bounds[0]._replace(end=choices.pick((size - 1, size - 1, -1)))
    elif flaw == "step" and request.opset >= STEPS_SINCE:
        bounds[0] = bounds[0]._replace(step=choices.pick((2, -1)))  # The second keeps nothing.
    elif flaw == "backwards" and request.opset >= STEPS_SINCE:
        start = choices.pick((-1, size - 1, TO_THE_END))
        bounds[0] = _Bounds(axes[0], start, choices.pick((-TO_THE_END, -size - 1)), -1)
    return _attributes(choices, request, shuffled(choices, bounds), 80)


def _draw_first_part(choices: Choices, request: StepRequest) -> Attrs:
    """Draws the lower or the upper part of an axis, mostly of the last one and cut in the middle."""
    shape = request.x.shape
    flaw = choices.pick(_NOT_QUITE_A_HALF)
    other_axes = [axis for axis in _long_axes(request) if axis != len(shape) - 1]
    axis = choices.pick(other_axes) if other_axes and (flaw == "axis" or shape[-1] == 1) else len(shape) - 1
    # Bounds that would halve the last axis fool a rewrite that does not look at the axis.
    size = shape[-1] if 1 < shape[-1] < 2 * shape[axis] and choices.chance(85) else shape[axis]
    cut = max(1, size // 2)
    if flaw == "cut":
        cut = choices.pick([at for at in (cut + 1, cut - 1) if 0 < at < min(size, shape[axis])] or [cut])
    start, end = 0, cut
    if size > 1 and (flaw == "end" or choices.chance(60)):
        start, end = cut, size - 1 if flaw == "end" and cut < size - 1 else size
    attrs: Attrs = {"starts": (start,), "ends": (end,), "axes": (axis,)}
    if request.opset >= NEGATIVE_AXES_SINCE and choices.chance(50):
        attrs["axes"] = (axis - len(shape),)
    if flaw == "second axis" and other_axes and axis not in other_axes:
        other = choices.pick(other_axes)
        attrs = {"starts": (start, 0), "ends": (end, shape[other] - 1), "axes": (*attrs["axes"], other)}
    return attrs


def _draw_second_part(choices: Choices, request: StepRequest, first: Step) -> Attrs:
    """Draws the rest of the first axis that another Slice cuts, or what would be that but for one number."""
    shape = request.x.shape
    axes = _sliced_axes(first, len(shape))
    size = shape[axes[0]]
    is_upper = first.attrs["starts"][0] == 0
    cut = first.attrs["ends" if is_upper else "starts"][0]
    if is_upper and cut == shape[-1] // 2 and cut < size:
        size = shape[-1]  # See `_draw_first_part`.
    cut = min(max(cut, -size), size)  # Any Slice may stand beside this one, also one that runs to the end.
    outer = size if is_upper else 0
    attrs = dict(first.attrs)
    flaw = choices.pick(_NOT_QUITE_THE_REST)
    if flaw == "outer bound":
        outer += -1 if is_upper else 1
    elif flaw == "cut":
        cut += choices.pick((1, -1))
    elif flaw == "axis" and len(axes) < len(shape):
        attrs["axes"] = (choices.pick([axis for axis in range(len(shape)) if axis not in axes]), *axes[1:])
    if "steps" in attrs or (flaw == "step" and request.opset >= STEPS_SINCE):
        attrs["steps"] = (2 if flaw == "step" else 1, *attrs.get("steps", [1] * len(axes))[1:])
    start, end = (cut, outer) if is_upper else (outer, cut)
    return attrs | {"starts": (start, *attrs["starts"][1:]), "ends": (end, *attrs["ends"][1:])}


def _draw_phase(choices: Choices, request: StepRequest) -> Attrs:
    """Draws every second row, column or both, mostly from the first offsets that no Slice beside it has.

    The row's offset changes first, as in YOLO's Focus. Along an axis of odd length the phases differ in size,
    so no Concat joins them. Before Slice has steps, they are the axis's halves.
    """
    shape = request.x.shape
    axes = [axis % len(shape) for axis in _PHASE_AXES[request.style]]
    phases = [offsets[::-1] for offsets in product((0, 1), repeat=len(axes))]
    beside = [step for step in request.siblings if step.op == "Slice"]
    taken = [tuple(min(start, 1) for start in step.attrs["starts"]) for step in beside]
    free = [offsets for offsets in phases if offsets not in taken] or phases
    flaw = choices.pick(_NOT_QUITE_THE_NEXT_PHASE)
    offsets = choices.pick({"": free[:1], "order": free[::-1], "offset": phases}[flaw])
    bounds = []
    for axis, offset in zip(axes, offsets, strict=True):
        half = shape[axis] // 2
        if half == 0:
            bounds.append(_Bounds(axis, 0, 1))
        elif request.opset < STEPS_SINCE:
            bounds.append(_Bounds(axis, offset * half, (offset + 1) * half))
        else:
            bounds.append(_Bounds(axis, offset, TO_THE_END, 2))
    attrs = _attributes(choices, request, bounds, 100)
    return attrs | {"axes": tuple(axes)} if choices.chance(90) else attrs  # Exporters count from the start.


def _is_in_a_row(request: StepRequest) -> bool:
    """Whether a Slice follows another, or may be followed by one."""
    return "Slice" in request.readers or any(step.op == "Slice" for step in request.upstream[:1])


def _draw_attributes(choices: Choices, request: StepRequest) -> Attrs:
    if request.style in _PHASE_AXES:
        return _draw_phase(choices, request)
    if request.keeps_shape or request.style == "whole":
        return _draw_nearly_whole(choices, request)
    beside = [step for step in request.siblings if step.op == "Slice"]
    is_in_a_row = _is_in_a_row(request)
    if beside and request.last and (request.style == "part" or (not is_in_a_row and choices.chance(50))):
        return _draw_second_part(choices, request, beside[-1])
    if request.style == "part":
        return _draw_first_part(choices, request)
    if is_in_a_row and choices.chance(90):
        return _draw_in_a_row(choices, request)
    return _draw_nearly_whole(choices, request) if choices.chance(10) else _draw_any(choices, request)


def draw_slice(choices: Choices, op: Op, request: StepRequest) -> Step:
    """Draws a Slice. A pattern may ask for the style "whole" or "part", or one of `_PHASE_AXES`."""
    return request.step(op, _draw_attributes(choices, request))
