"""The features and conditions that every op with a kernel has."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from padfuzz.model.edits import resized, with_step
from padfuzz.model.plan import Plan
from padfuzz.ops.core.features import (
    PAD_CONDITIONS,
    UNEVEN_PADS,
    Feature,
    Sort,
    StepContext,
    Tag,
    condition,
    paired,
    unpaired,
)
from padfuzz.ops.core.semantics import Axis, ceil_div, is_same
from padfuzz.ops.window.family import kernel_at, with_kernel


def read_per_axis(name: str, neutral: int, context: StepContext) -> str:
    """Reads whether a list is absent, has only its `neutral` number, or has a larger one."""
    if name not in context.attrs:
        return "absent"
    return f"gt{neutral}" if max(context.attrs[name]) > neutral else f"all{neutral}"


def per_axis(name: str, neutral: int, **more: Any) -> Feature:
    """Makes the feature of a list with one number for each spatial axis, of which `neutral` has no effect."""
    plain = f"all{neutral}"
    raised = f"gt{neutral}"

    read = partial(read_per_axis, name, neutral)

    def write(context: StepContext, value: str) -> list[Plan]:
        if value == "absent":
            return [context.edited(**{name: None})]
        rest = (neutral,) * (context.x.ndim - 3)
        if value == plain:
            return [context.edited(**{name: (neutral, *rest)})]
        # It is raised along the last axis, then along the first, and then further along all.
        options = [(*rest, neutral + 1), (neutral + 1, *rest), (neutral + 2,) * (len(rest) + 1)]
        return [context.edited(**{name: option}) for option in dict.fromkeys(options)]

    return Feature(name, ("absent", plain, raised), read, write, rare=(plain,), **more)


def count(
    id: str,
    size_of: Callable[[StepContext], int],
    with_size: Callable[[StepContext, int], Plan],
    sort: Sort = Sort.SIZE,
    **more: Any,
) -> Feature:
    """Makes the feature of a size that is either 1 or more."""

    def read(context: StepContext) -> str:
        return "gt1" if size_of(context) > 1 else "1"

    def write(context: StepContext, value: str) -> list[Plan]:
        sizes = (1,) if value == "1" else (2, 3)
        return [with_size(context, size) for size in sizes]

    return Feature(id, ("1", "gt1"), read, write, sort=sort, **more)


def group_of(context: StepContext) -> int:
    """A convolution's number of groups. It is 1 for any other op."""
    return context.attrs.get("group", 1)


def _write_auto_pad(context: StepContext, value: str) -> Iterator[Plan]:
    auto_pad = None if value == "absent" else value
    if value in ("absent", "NOTSET"):
        # Explicit pads first take the amounts that the step has now, so that its windows stay the same.
        pads = unpaired(context.pads)
        yield context.edited(auto_pad=auto_pad, pads=pads if any(pads) else context.attrs.get("pads"))
    yield context.edited(auto_pad=auto_pad, pads=None)


def _read_padding(context: StepContext) -> str:
    if any(begin or end for begin, end in context.pads):
        return "some"
    return "all0" if "pads" in context.attrs else "absent"


def _write_padding(context: StepContext, value: str) -> Iterator[Plan]:
    rank = context.x.ndim - 2
    if value != "some":
        auto_pad = None if is_same(context.attrs) else context.attrs.get("auto_pad")
        yield context.edited(auto_pad=auto_pad, pads=None if value == "absent" else (0, 0) * rank)
        return
    # SAME pads only for a kernel above 1, and pads should be smaller than the kernel.
    step = with_kernel(context.step, tuple(max(k, 2) for k in kernel_at(context)))
    if is_same(context.attrs):
        yield context.replaced(step)
        return
    for pair in ((1, 1), (1, 0), (0, 1)):
        yield context.replaced(step.edit(pads=unpaired([pair] * rank)))


def _on_an_axis(
    id: str, words: str, holds: Callable[[Axis], object], sort: Sort = Sort.CONDITION, **more: Any
) -> Feature:
    """Makes a condition that is met if it holds along any spatial axis."""
    return condition(id, words, lambda context: any(map(holds, context.axes)), sort, **more)


def _differ(name: str, words: str, **more: Any) -> Feature:
    """Makes the condition that a field of `Axis` is not the same along all axes."""
    return condition(
        f"{name}s_differ",
        f"{words} that differ between axes",
        lambda context: len({getattr(axis, name) for axis in context.axes}) > 1,
        **more,
    )


def _starts_past_input(context: StepContext) -> bool:
    """Whether ceil_mode rounds up to a window that starts past the input, be that window kept or dropped."""
    if not context.attrs.get("ceil_mode"):
        return False
    return any(
        ceil_div(axis.span, axis.stride) * axis.stride - axis.begin >= axis.size for axis in context.axes
    )


def _overhangs(context: StepContext) -> bool:
    """Whether ceil_mode keeps a last window that ends past the input and its pads."""
    if not context.attrs.get("ceil_mode"):
        return False
    return any((axis.windows - 1) * axis.stride > axis.span for axis in context.axes)


def _needs_negative_padding(context: StepContext) -> bool:
    """Whether SAME's windows cover less than the input. An output_padding may make up for that."""
    if not is_same(context.attrs) or "output_padding" in context.attrs:
        return False
    return any((axis.windows - 1) * axis.stride + axis.extent < axis.size for axis in context.axes)


def _same_leaves_a_rest(context: StepContext) -> bool:
    """Whether SAME has to round the size of the output. Its pads hide that from the windows' own span."""
    return is_same(context.attrs) and any(axis.size % axis.stride for axis in context.axes)


def _has_odd_total(context: StepContext) -> bool:
    """Whether SAME or an output_shape leaves an element of padding that must go to one side."""
    if not is_same(context.attrs) and "output_shape" not in context.attrs:
        return False
    return any((begin + end) % 2 for begin, end in context.pads)


def _axes_after_pad(context: StepContext) -> list[tuple[Axis, tuple[int, int]]]:
    """Each spatial axis, with what the last Pad before this step adds to it. Empty without such a Pad."""
    for step in reversed(context.plan.steps[: context.index]):
        if step.op == "Pad":
            return list(zip(context.axes, paired(step.attrs["pads"])[2:], strict=False))
    return []


def _pads_add_up(context: StepContext) -> bool:
    """Whether folding the Pad before a pool would give it a pad that reaches its kernel."""
    return any(
        max(axis.begin + begin, axis.end + end) >= axis.kernel
        for axis, (begin, end) in _axes_after_pad(context)
    )


def _starts_in_the_pad(context: StepContext) -> bool:
    """Whether folding the Pad before a pool would make ceil_mode drop the last window."""
    if not context.attrs.get("ceil_mode"):
        return False
    return any(end > 0 and axis.last_start >= axis.size - end for axis, (_, end) in _axes_after_pad(context))


def _padded_sides(context: StepContext) -> list[bool]:
    """Whether any axis has a pad at its beginning, and whether any has one at its end."""
    return [any(side) for side in zip(*context.pads, strict=True)]


def _pad_reaches_kernel(context: StepContext) -> bool:
    return any(max(pair) >= kernel for pair, kernel in zip(context.pads, kernel_at(context), strict=False))


def _also_with_strides_instead(dilations: Feature) -> Feature:
    """The feature of dilations, which turns into strides those that have no effect on the windows.

    All that such a dilation can do is to take a target off its fast path, and a stride often does that too.
    """

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        dilated = [i for i, axis in enumerate(context.axes) if axis.dilation > 1]
        are_idle = all(context.axes[i].kernel == context.axes[i].stride == 1 for i in dilated)
        for plan in dilations.ways_to(context, value):
            yield plan
            if value == "absent" and dilated and are_idle:
                strides = tuple(2 if i in dilated else axis.stride for i, axis in enumerate(context.axes))
                strided = with_step(plan, context.index, plan.steps[context.index].edit(strides=strides))
                for i in dilated:
                    strided = resized(strided, 2 + i, 2 * context.x.shape[2 + i])
                yield strided

    return replace(dilations, write=write)


AUTO_PAD = Feature(
    "auto_pad",
    ("absent", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    lambda context: context.attrs.get("auto_pad", "absent"),
    _write_auto_pad,
    words="auto_pad",
    rare=("NOTSET",),
    counted={"SAME": ("SAME_UPPER", "SAME_LOWER"), "VALID": ("VALID",)},
    unusual=frozenset({"SAME_LOWER"}),
    phrases={
        "SAME_UPPER SAME_LOWER": "auto_pad=SAME_*",
        "VALID SAME_UPPER SAME_LOWER": "auto_pad set",
        "absent NOTSET": "explicit pads",
        "absent NOTSET VALID": "no SAME padding",
    },
)
DILATIONS = _also_with_strides_instead(
    per_axis(
        "dilations",
        1,
        sort=Sort.GEOMETRY,
        counted={"dilations": ("gt1",)},
        phrases={"absent all1": "dilations of 1", "all1 gt1": "dilations given"},
    )
)
STRIDES = per_axis(
    "strides",
    1,
    sort=Sort.GEOMETRY,
    counted={"strides": ("gt1",)},
    phrases={"absent all1": "strides of 1"},
    as_common_as_simplest="gt1",
)
PADDING = Feature(
    "padding",
    ("absent", "all0", "some"),
    _read_padding,
    _write_padding,
    sort=Sort.GEOMETRY,
    counted={"pads": ("some",)},
    phrases={
        "some": "padding",
        "absent all0": "no pads",
        "absent": "pads unset",
        "all0": "pads of 0",
        "all0 some": "pads given",
    },
)
GROUP_ID = "group"
"""The id of the convolutions' feature of groups, which are only another way to have channels."""
KERNEL = count(
    "kernel",
    lambda context: max(kernel_at(context)),
    lambda context, k: context.replaced(with_kernel(context.step, (k,) * (context.x.ndim - 2))),
    sort=Sort.GEOMETRY,
    per_op=True,
    phrases={"1": "a kernel of size 1", "gt1": "a kernel larger than 1"},
    nearly_always=frozenset({"gt1"}),
)
INPUT_CHANNELS = count(
    "input_channels",
    lambda context: context.x.shape[1] // group_of(context),
    lambda context, n: resized(context.plan, 1, n * group_of(context)),
    words="input channels",
    phrases={"gt1": "several input channels", "1": "one input channel per group"},
)
BATCH = count(
    "batch",
    lambda context: context.x.shape[0],
    lambda context, n: resized(context.plan, 0, n),
    words="batch size",
)
PLANES = (BATCH, INPUT_CHANNELS)
"""The features of the batch and the channel axis."""
WINDOW_IN_PADDING = _on_an_axis(
    "window_in_padding",
    "a window wholly in the padding",
    lambda a: a.begin >= a.extent or a.last_start >= a.size,
    tags=Tag.SELDOM_MET,
    implies=("padding", "kernel"),
)
# Where two conditions explain the same cases, the earlier one is named.
CONDITIONS = (
    condition("last_window_past_input", "a last window that starts past the input", _starts_past_input),
    condition("last_window_in_pad", "a last window that starts in the Pad's padding", _starts_in_the_pad),
    condition("last_window_overhangs", "an overhanging last window", _overhangs, implies=("strides",)),
    condition(
        "negative_same",
        "negative SAME padding",
        _needs_negative_padding,
        implies=("auto_pad", "strides", "kernel"),
    ),
    _on_an_axis(
        "stride_leaves_rest",
        "a stride that leaves a remainder",
        lambda a: a.span % a.stride != 0,
        implies=("strides",),
    ),
    condition(
        "same_leaves_rest",
        "a length that is no multiple of its stride",
        _same_leaves_a_rest,
        implies=("strides",),
    ),
    condition("odd_total_padding", "an odd total padding", _has_odd_total, implies=("padding",)),
    UNEVEN_PADS,
    _on_an_axis(
        "stride_above_kernel",
        "a stride larger than the kernel",
        lambda a: a.stride > a.kernel,
        implies=("strides",),
    ),
    _on_an_axis(
        "strided_unit_kernel",
        "kernel size 1 on a strided axis",
        lambda a: a.stride > a.kernel == 1,
        implies=("strides", "kernel"),
    ),
    condition(
        "pad_reaches_kernel",
        "a pad >= the kernel size",
        _pad_reaches_kernel,
        column="wide pads",
        unusual=frozenset({"yes"}),
        implies=("padding",),
        words_with_same="a SAME pad >= the kernel size",
    ),
    WINDOW_IN_PADDING,
    _on_an_axis(
        "dilated_kernel",
        "a dilated kernel",
        lambda a: a.kernel > 1 and a.dilation > 1,
        implies=("dilations", "block_dilations", "block_elements"),
    ),
    _on_an_axis(
        "spaced",
        "a stride or a dilation > 1",
        lambda a: max(a.stride, a.dilation) > 1,
        tags=Tag.CHOOSES_A_PATH,
    ),
    *PAD_CONDITIONS,
    condition(
        "only_begin_pads",
        "pads only at the beginning",
        lambda c: _padded_sides(c) == [True, False],
        implies=("padding",),
    ),
    condition(
        "only_end_pads",
        "pads only at the end",
        lambda c: _padded_sides(c) == [False, True],
        implies=("padding",),
    ),
    _differ("kernel", "kernel sizes"),
    _differ("stride", "strides", implies=("strides",)),
    _differ("dilation", "dilations", implies=("dilations",)),
    condition(
        "pads_add_up", "a kernel size <= one side's pads (Pad included)", _pads_add_up, implies=("padding",)
    ),
    condition(
        "one_position",
        "an output of one spatial element",
        lambda c: math.prod(c.y.shape[2:]) == 1,
        tags=Tag.SELDOM_MET,
    ),
    _on_an_axis(
        "window_above_input", "a window larger than the input", lambda a: a.extent > a.size, Sort.INCIDENTAL
    ),
    _on_an_axis("several_windows", "more than one window", lambda a: a.windows > 1, Sort.INCIDENTAL),
    _on_an_axis(
        "windows_overlap",
        "overlapping windows",
        lambda a: a.windows > 1 and a.extent > a.stride,
        Sort.INCIDENTAL,
    ),
    condition(
        "dilated_same",
        "SAME with dilations",
        lambda context: is_same(context.attrs) and DILATIONS.read(context) == "gt1",
        Sort.INCIDENTAL,
        "dilated SAME",
    ),
)


def window_features(*own: Feature) -> tuple[Feature, ...]:
    """All the features of an op with a kernel, given those that are its own."""
    return (AUTO_PAD, *own, DILATIONS, PADDING, STRIDES, KERNEL, *PLANES, *CONDITIONS)
