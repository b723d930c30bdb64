"""The features and conditions of Resize. `ops/resize.py` describes the attributes of its step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from padfuzz.model.edits import resized
from padfuzz.model.plan import Plan
from padfuzz.ops.core.axis_subset import axis_subset
from padfuzz.ops.core.base import Attrs
from padfuzz.ops.core.features import (
    Feature,
    Sort,
    StepContext,
    Tag,
    attribute,
    axis_order,
    condition,
    flag,
    real,
    switch,
)
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.resampling.meaning import (
    CROP,
    ROUNDINGS,
    TRANSFORM,
    TRANSFORMS,
    ResizedAxis,
    lands_inexactly,
    resized_axes,
    starts_before_input,
    whole_roi,
)
from padfuzz.ops.window.features import PLANES

POLICY = "keep_aspect_ratio_policy"


def changed_axes(attrs: Attrs) -> list[int]:
    """The axes that a step scales or crops. If none, it is the last axis, since `axes` should list one."""
    rank = len(attrs["scales"])
    roi = attrs.get("roi") or whole_roi(rank)
    changed = [axis for axis, scale in enumerate(attrs["scales"]) if scale != 1 or roi[axis::rank] != (0, 1)]
    return changed or [rank - 1]


def _read_direction(context: StepContext) -> str:
    """With `sizes`, the step's scales are only a wish: rounding or a policy may leave an axis as it is."""
    if "sizes" in context.attrs:
        changes = [out - size for size, out in zip(context.x.shape, context.y.shape, strict=True)]
    else:
        changes = [scale - 1 for scale in context.attrs["scales"]]
    grows, shrinks = max(changes) > 0, min(changes) < 0
    if grows:
        return "both" if shrinks else "up"
    return "down" if shrinks else "same"


def _resizes_planes(context: StepContext) -> bool:
    return set(context.attrs["scales"][:2]) != {1}


def _turned_around(context: StepContext, scale: float) -> Plan:
    """The plan with this scale on every axis that has one now, and with two elements there at least."""
    plan = context.edited(scales=tuple(1.0 if old == 1 else scale for old in context.attrs["scales"]))
    for axis in changed_axes(context.attrs):
        if context.x.shape[axis] == 1:
            plan = resized(plan, axis, 2)
    return plan


def _write_direction(context: StepContext, value: str) -> Iterator[Plan]:
    if _resizes_planes(context) and value in ("up", "down"):
        # A fault of those axes would otherwise seem to need the direction that they have.
        yield _turned_around(context, 2.0 if value == "up" else 0.5)
    rank = len(context.attrs["scales"])
    for up, down in ((2.0, 0.5), (1.5, 0.75)):
        last = {"same": (1.0,), "up": (up,), "down": (down,), "both": (down, up)}[value]
        if rank - len(last) >= 2:  # The batch and the channels keep their size.
            plan = context.edited(scales=(1.0,) * (rank - len(last)) + last)
            shrinking = rank - len(last)
            has_no_room = last[0] < 1 and context.x.shape[shrinking] == 1
            yield resized(plan, shrinking, 2) if has_no_room else plan


def _also_on_several_elements(feature: Feature) -> Feature:
    """A feature that is also set on a longer input, where each mode would copy the only element."""

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        for plan in feature.ways_to(context, value):
            yield plan
            if context.x.size == 1 and context.x.ndim:
                yield resized(plan, context.x.ndim - 1, 3)

    return replace(feature, write=write)


def _write_transform(context: StepContext, value: str) -> list[Plan]:
    step = context.step.edit(**{TRANSFORM: None if value == "absent" else value})
    if value == CROP:
        return [context.replaced(step.edit(roi=whole_roi(context.x.ndim), sizes=context.y.shape))]
    return [context.replaced(step.edit(roi=None, extrapolation_value=None))]


def _reaches_outside(context: StepContext) -> bool:
    return any(not 0 <= bound <= 1 for bound in context.attrs.get("roi") or ())


def _write_outside(context: StepContext, value: str) -> Iterator[Plan]:
    """A bound that is brought inside still crops, so that a fault of any crop shows as before."""
    roi = context.attrs.get("roi")
    if not roi:
        return
    if value == "yes":
        yield context.edited(roi=(*roi[:-1], 1.5))
    else:
        yield context.edited(roi=tuple(at if 0 <= at <= 1 else 0.25 if at < 0 else 0.75 for at in roi))


def _read_axes(context: StepContext) -> str:
    axes = context.attrs.get("axes")
    if axes is None:
        return "absent"
    return "negative" if min(axes) < 0 else "given"


def _write_axes(context: StepContext, value: str) -> list[Plan]:
    shift = context.x.ndim if value == "negative" else 0
    listed = [axis % context.x.ndim for axis in context.attrs.get("axes", ())] or changed_axes(context.attrs)
    return [context.edited(axes=None if value == "absent" else tuple(axis - shift for axis in listed))]


def _write_planes(context: StepContext, value: str) -> list[Plan]:
    return [context.edited(scales=(1.0, 2.0 if value == "yes" else 1.0, *context.attrs["scales"][2:]))]


def _lengths(context: StepContext) -> list[tuple[int, int, float]]:
    """The input's length, the output's length and the scale, for each axis."""
    return list(zip(context.x.shape, context.y.shape, context.attrs["scales"], strict=True))


def _on_an_axis(holds: Callable[[Semantics, Attrs, ResizedAxis], bool], context: StepContext) -> bool:
    sem = Semantics(context.plan.opset, {})
    return any(holds(sem, context.attrs, along) for along in resized_axes(context.attrs, context.x.shape))


RESIZE_FEATURES = (
    _also_on_several_elements(
        attribute(
            "mode",
            ("nearest", "linear", "cubic"),
            "resize_mode",
            words="mode",
            counted={"linear": ("linear",), "cubic": ("cubic",)},
            phrases={"absent nearest": "mode=nearest"},
        )
    ),
    Feature(
        "resize_transform",
        ("absent", *TRANSFORMS),
        lambda context: context.attrs.get(TRANSFORM, "absent"),
        _write_transform,
        words=TRANSFORM,
        rare=("half_pixel",),
        counted={"crop": (CROP,)},
        unusual=frozenset({"half_pixel_symmetric", CROP}),
        phrases={
            "absent half_pixel": "half_pixel",
            "half_pixel": "half_pixel",
            "asymmetric": "asymmetric coordinates",
            "align_corners": "align_corners coordinates",
            "pytorch_half_pixel": "pytorch_half_pixel",
            "half_pixel_symmetric": "half_pixel_symmetric",
            "tf_half_pixel_for_nn": "tf_half_pixel_for_nn",
            "tf_crop_and_resize": "tf_crop_and_resize",
        },
    ),
    attribute("nearest_mode", tuple(ROUNDINGS)),
    attribute("exclude_outside"),
    flag("antialias"),
    real("cubic_coeff_a", "cubic_coeff_a", {"given": -0.5}, unusual=frozenset({"given"})),
    real("extrapolation_value", "extrapolation_value", {"given": 7.0}),
    attribute(
        POLICY,
        ("stretch", "not_larger", "not_smaller"),
        unusual=frozenset({"not_larger", "not_smaller"}),
        phrases={"not_larger not_smaller": "keep_aspect_ratio_policy"},
    ),
    switch(
        "resize_sizes",
        lambda context: "sizes" in context.attrs,
        lambda context, value: [context.edited(sizes=context.y.shape if value == "yes" else None)],
        words="sizes",
        phrases={"yes": "sizes given", "no": "scales given"},
        tags=Tag.OFTEN_GIVEN,
    ),
    Feature(
        "resize_axes",
        ("absent", "given", "negative"),
        _read_axes,
        _write_axes,
        words="axes",
        unusual=frozenset({"given", "negative"}),
        phrases={"given negative": "axes given", "negative": "negative axes"},
    ),
    axis_order("resize_unsorted"),
    axis_subset("resize_some_axes", _read_axes),
    Feature(
        "resize_direction",
        ("same", "up", "down", "both"),
        _read_direction,
        _write_direction,
        words="scaling",
        sort=Sort.GEOMETRY,
        phrases={
            "up both": "upscaling",
            "down both": "downscaling",
            "up down both": "a change of size",
            "same": "an unchanged size",
            "up": "upscaling",
            "down": "downscaling",
            "both": "one axis scaled up and another down",
            "up down": "a change of size",
        },
        nearly_always=frozenset({"down", "up"}),
    ),
    switch(
        "resize_planes",
        _resizes_planes,
        _write_planes,
        words="resized batch or channels",
        unusual=frozenset({"yes"}),
        phrases={"yes": "the batch or channel axis resized"},
    ),
    switch(
        "resize_roi_outside",
        _reaches_outside,
        _write_outside,
        words="a tf_crop_and_resize roi outside the input",
        only_if_used=True,
    ),
    *PLANES,
    condition(
        "resize_to_one",
        "a resized length of 1",
        lambda context: any(size > out == 1 for size, out, _ in _lengths(context)),
        implies=("resize_direction",),
    ),
    condition(
        "resize_from_one",
        "an axis of one element resized",
        lambda context: any(out > size == 1 for size, out, _ in _lengths(context)),
    ),
    condition(
        "resize_lands_inexactly",
        "an integer source coordinate that is inexact in floats",
        partial(_on_an_axis, lands_inexactly),
        Sort.COINCIDENCE,
    ),
    condition(
        "resize_rounded",
        "a scaled size that is not a whole number",
        lambda context: (
            "sizes" not in context.attrs
            and any(size * scale != out for size, out, scale in _lengths(context))
        ),
    ),
    condition(
        "resize_uneven",
        "sizes that are not multiples of each other",
        lambda context: any(max(size, out) % min(size, out) for size, out, _ in _lengths(context)),
    ),
    condition(
        "resize_before_start",
        "a negative source coordinate",
        partial(_on_an_axis, starts_before_input),
        implies=("resize_direction",),
    ),
    condition(
        "resize_keeps_axis",
        "a spatial axis that keeps its size",
        lambda context: any(size == out for size, out, _ in _lengths(context)[2:]),
    ),
)
