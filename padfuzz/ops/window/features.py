"""The features of every op with a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from padfuzz.model.edits import resized
from padfuzz.model.plan import Plan
from padfuzz.ops.core.features import (
    PAD_CONDITIONS,
    UNEVEN_PADS,
    Feature,
    Sort,
    StepContext,
    condition,
    paired,
    unpaired,
)
from padfuzz.ops.core.semantics import Axis
from padfuzz.ops.window.draw import is_same
from padfuzz.ops.window.family import kernel_at, with_kernel


def per_axis(name: str, neutral: int, **more: Any) -> Feature:
    absent, plain, raised = values = ("absent", f"all{neutral}", f"gt{neutral}")

    def read(context: StepContext) -> str:
        numbers = context.attrs.get(name)
        return absent if numbers is None else raised if max(numbers) > neutral else plain

    def write(context: StepContext, value: str) -> list[Plan]:
        rest = (neutral,) * (context.x.ndim - 3)
        higher = [(*rest, neutral + 1), (neutral + 1, *rest), (neutral + 2,) * (len(rest) + 1)]
        options: dict[str, list[Any]] = {absent: [None], plain: [(neutral, *rest)], raised: higher}
        return [context.edited(**{name: option}) for option in dict.fromkeys(options[value])]

    return Feature(name, values, read, write, rare=(plain,), **more)


def count(
    id: str, read: Callable[[StepContext], int], write: Callable[[StepContext, int], Plan], **more: Any
) -> Feature:
    return Feature(
        id,
        ("1", "gt1"),
        lambda context: "gt1" if read(context) > 1 else "1",
        lambda context, value: [write(context, n) for n in ((1,) if value == "1" else (2, 3))],
        sort=more.pop("sort", Sort.SIZE),
        **more,
    )


def group_of(context: StepContext) -> int:
    return context.attrs.get("group", 1)


def _write_auto_pad(context: StepContext, value: str) -> Iterator[Plan]:
    auto = None if value == "absent" else value
    if value in ("absent", "NOTSET"):
        pads = unpaired(context.pads)
        yield context.edited(auto_pad=auto, pads=pads if any(pads) else context.attrs.get("pads"))
    yield context.edited(auto_pad=auto, pads=None)


def _read_padding(context: StepContext) -> str:
    return "some" if any(map(any, context.pads)) else "all0" if "pads" in context.attrs else "absent"


def _write_padding(context: StepContext, value: str) -> Iterator[Plan]:
    rank, same = context.x.ndim - 2, is_same(context.attrs)
    if value != "some":
        auto = None if same else context.attrs.get("auto_pad")
        yield context.edited(auto_pad=auto, pads=None if value == "absent" else (0, 0) * rank)
        return
    step = with_kernel(context.step, tuple(max(k, 2) for k in kernel_at(context)))
    if same:
        yield context.replaced(step)
    else:
        yield from (
            context.replaced(step.edit(pads=unpaired([pair] * rank))) for pair in ((1, 1), (1, 0), (0, 1))
        )


def _extent(axis: Axis) -> int:
    return (axis.kernel - 1) * axis.dilation + 1


def _span(axis: Axis) -> int:
    return axis.size + axis.begin + axis.end - _extent(axis)


def _on_an_axis(id: str, words: str, holds: Callable[[Axis], object], sort: Sort = Sort.CONDITION) -> Feature:
    return condition(id, words, lambda context: any(map(holds, context.axes)), sort)


def _differ(name: str, words: str) -> Feature:
    return condition(
        f"{name}s_differ",
        f"{words} that differ between axes",
        lambda c: len({getattr(axis, name) for axis in c.axes}) > 1,
    )


def _starts_past_input(context: StepContext) -> bool:
    starts = (-(-_span(a) // a.stride) * a.stride - a.begin - a.size for a in context.axes)
    return bool(context.attrs.get("ceil_mode")) and max(starts, default=-1) >= 0


def _axes_after_pad(context: StepContext) -> Iterator[tuple[Axis, tuple[int, int]]]:
    """Each axis, with what the last Pad before this step adds to it."""
    before = [step.attrs["pads"] for step in context.plan.steps[: context.index] if step.op == "Pad"]
    return zip(context.axes, paired(before[-1])[2:] if before else (), strict=False)


def _pads_add_up(context: StepContext) -> bool:
    """Whether folding the Pad before a pool would give it a pad that reaches its kernel."""
    return any(max(a.begin + b, a.end + e) >= a.kernel for a, (b, e) in _axes_after_pad(context))


def _starts_in_the_pad(context: StepContext) -> bool:
    """Whether folding the Pad before a pool would make ceil_mode drop the last window."""
    return bool(context.attrs.get("ceil_mode")) and any(
        e > 0 and (a.windows - 1) * a.stride - a.begin >= a.size - e for a, (_, e) in _axes_after_pad(context)
    )


AUTO_PAD = Feature(
    "auto_pad",
    ("absent", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    lambda context: context.attrs.get("auto_pad", "absent"),
    _write_auto_pad,
    words="auto_pad",
    rare=("NOTSET",),
    counted={"SAME": ("SAME_UPPER", "SAME_LOWER"), "VALID": ("VALID",)},
)
DILATIONS = per_axis("dilations", 1, sort=Sort.GEOMETRY, counted={"dilations": ("gt1",)})
STRIDES = per_axis("strides", 1, sort=Sort.GEOMETRY, counted={"strides": ("gt1",)})
PADDING = Feature(
    "padding",
    ("absent", "all0", "some"),
    _read_padding,
    _write_padding,
    sort=Sort.GEOMETRY,
    counted={"pads": ("some",)},
)
KERNEL = count(
    "kernel",
    lambda context: max(kernel_at(context)),
    lambda context, k: context.replaced(with_kernel(context.step, (k,) * (context.x.ndim - 2))),
    sort=Sort.GEOMETRY,
    per_op=True,
)
INPUT_CHANNELS = count(
    "input_channels",
    lambda c: c.x.shape[1] // group_of(c),
    lambda c, n: resized(c.plan, 1, n * group_of(c)),
    words="input channels",
)
PLANES = (
    count("batch", lambda context: context.x.shape[0], lambda context, n: resized(context.plan, 0, n)),
    INPUT_CHANNELS,
)
# Where two conditions explain the same cases, the earlier one is named.
CONDITIONS = (
    condition(
        "last_window_past_input", "a rounded-up last window that starts past the input", _starts_past_input
    ),
    condition("last_window_in_pad", "a last window that starts in what the Pad adds", _starts_in_the_pad),
    _on_an_axis(
        "stride_leaves_rest", "a stride that does not divide the padded input", lambda a: _span(a) % a.stride
    ),
    UNEVEN_PADS,
    _on_an_axis("stride_above_kernel", "a stride larger than the kernel", lambda a: a.stride > a.kernel),
    condition(
        "pad_reaches_kernel",
        "a pad at least as large as the kernel",
        lambda c: any(map(int.__ge__, map(max, c.pads), kernel_at(c))),
        column="wide pads",
    ),
    _on_an_axis(
        "dilated_kernel", "a dilated kernel of more than one tap", lambda a: a.kernel > 1 and a.dilation > 1
    ),
    *PAD_CONDITIONS,
    _differ("kernel", "kernel sizes"),
    _differ("stride", "strides"),
    _differ("dilation", "dilations"),
    condition("pads_add_up", "the Pad's and its own pads adding up to the kernel's size", _pads_add_up),
    _on_an_axis(
        "window_above_input", "a window larger than the input", lambda a: _extent(a) > a.size, Sort.INCIDENTAL
    ),
    _on_an_axis("several_windows", "more than one window", lambda a: a.windows > 1, Sort.INCIDENTAL),
    _on_an_axis(
        "windows_overlap",
        "overlapping windows",
        lambda a: a.windows > 1 and _extent(a) > a.stride,
        Sort.INCIDENTAL,
    ),
    condition(
        "dilated_same",
        "SAME with dilations",
        lambda c: is_same(c.attrs) and DILATIONS.read(c) == "gt1",
        Sort.INCIDENTAL,
        "dilated SAME",
    ),
)


def window_features(*own: Feature) -> tuple[Feature, ...]:
    return (AUTO_PAD, *own, DILATIONS, PADDING, STRIDES, KERNEL, *PLANES, *CONDITIONS)
