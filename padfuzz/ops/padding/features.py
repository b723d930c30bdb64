"""The features and conditions of Pad. `ops/pad.py` describes the attributes of its step."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from padfuzz.model.plan import Plan, lowest
from padfuzz.ops.core.axis_subset import axis_subset
from padfuzz.ops.core.features import (
    PAD_CONDITIONS,
    UNEVEN_PADS,
    Feature,
    Sort,
    StepContext,
    attribute,
    axis_order,
    condition,
    has_unsorted_axes,
    paired,
    switch,
    unpaired,
)
from padfuzz.ops.core.values import nearest_of_type
from padfuzz.ops.padding.meaning import AXES_SINCE, COPYING_MODES, INPUTS_SINCE

PLAIN_FILLS = (7, -7)
"""The values that reduction prefers.

They are far from a small example's elements, and on either side of them.
"""
_LONG_FILL = 7.654321
_PRINTED_DIGITS = 6
"""By default, C and C++ print so many, and a target that generates code may lose the rest."""


def typed_fill(value: Any, dtype: str) -> Any:
    """The value of this type that is nearest to a number, or its lowest finite value for "lowest"."""
    return nearest_of_type(lowest(dtype) if value == "lowest" else value, dtype)


def padded_axes(pads: Sequence[int]) -> list[int]:
    """The axes that have a pad or a crop. If none has, it is the last axis, since `axes` should list one."""
    pairs = paired(pads)
    return [axis for axis, pair in enumerate(pairs) if any(pair)] or [len(pads) // 2 - 1]


def _read_fill(context: StepContext) -> str:
    value = context.attrs.get("value")
    if value is None:
        return "absent"
    dtype = context.x.dtype.name
    if dtype == "float64" and context.plan.opset < INPUTS_SINCE:
        dtype = "float32"  # The attribute holds no more.
        value = typed_fill(value, dtype)
    if value == 0:
        return "-0" if np.signbit(value) else "0"
    if not math.isfinite(value):
        return str(float(value))
    return "lowest" if value == lowest(dtype) else "other"


def _write_fill(context: StepContext, value: str) -> list[Plan]:
    if value == "absent":
        return [context.edited(value=None)]
    fills: Sequence[Any]
    if value == "other":
        # The lowest value is also one of many digits, which may be all that a fault needs.
        fills = (_LONG_FILL, *PLAIN_FILLS) if _read_fill(context) == "lowest" else (*PLAIN_FILLS, 2.5)
    elif value == "lowest":
        fills = (value,)
    else:
        fills = (float(value),)
    return [context.edited(value=typed_fill(fill, context.x.dtype.name)) for fill in fills]


def _fill_in_words(context: StepContext) -> str:
    """Reduction prefers a short, positive value, so a fault whose example has another may need that."""
    if _read_fill(context) != "other":
        return ""
    value = context.attrs["value"]
    if typed_fill(float(f"{value:.{_PRINTED_DIGITS}g}"), context.x.dtype.name) != value:
        return f"a Pad value of more than {_PRINTED_DIGITS} digits"
    return "a negative Pad value" if value < 0 else ""


def _read_amounts(context: StepContext) -> str:
    adds = any(amount > 0 for amount in context.attrs["pads"])
    crops = any(amount < 0 for amount in context.attrs["pads"])
    if adds:
        return "both_signs" if crops else "positive"
    return "negative" if crops else "all0"


def _write_amounts(context: StepContext, value: str) -> Iterator[Plan]:
    pads = context.attrs["pads"]
    if value == "all0":
        yield context.edited(pads=(0,) * len(pads))
        return
    # The amounts of the other sign are first dropped, then flipped. Last, only the last axis gets new ones.
    if value == "positive" and any(pads):
        yield context.edited(pads=tuple(max(amount, 0) for amount in pads))
        yield context.edited(pads=tuple(abs(amount) for amount in pads))
    elif value == "negative" and any(pads):
        yield context.edited(pads=tuple(min(amount, 0) for amount in pads))
        yield context.edited(pads=tuple(-abs(amount) for amount in pads))
    for last in {"positive": [(1, 1)], "negative": [(-1, 0)], "both_signs": [(-1, 1), (1, -1)]}[value]:
        yield context.edited(pads=unpaired([*context.pads[:-1], last]))


def _pads_planes(context: StepContext) -> bool:
    """Whether it pads the batch or the channels.

    Axes 0 and 1 are those only beside a pool or a convolution.
    """
    has_window = any(step.op.endswith("Pool") or "Conv" in step.op for step in context.plan.steps)
    return has_window and any(begin or end for begin, end in context.pads[:2])


def _write_planes(context: StepContext, value: str) -> Iterator[Plan]:
    spatial = context.pads[2:]
    if value == "no":
        yield context.edited(pads=unpaired([(0, 0), (0, 0), *spatial]))
    else:
        yield context.edited(pads=unpaired([(0, 0), (0, 1), *spatial]))
        yield context.edited(pads=unpaired([(1, 0), (0, 0), *spatial]))


def _read_axes(context: StepContext) -> str:
    axes = context.attrs.get("axes")
    if axes is None or context.plan.opset < AXES_SINCE:
        return "absent"
    if context.attrs.get("axes_type") == "int32":
        return "int32"
    return "negative" if min(axes, default=0) < 0 else "given"


def _write_axes(context: StepContext, value: str) -> list[Plan]:
    rank = len(context.pads)
    if value == "absent" or rank == 0:
        return [context.edited(axes=None, axes_type=None)]
    listed = [axis % rank for axis in context.attrs.get("axes", ())] or padded_axes(context.attrs["pads"])
    axes = tuple(axis - rank if value == "negative" else axis for axis in listed)
    return [context.edited(axes=axes, axes_type="int32" if value == "int32" else "int64")]


def _has_computed_pads(context: StepContext) -> bool:
    return bool(context.attrs.get("computed")) and context.plan.opset >= INPUTS_SINCE


def _write_computed(context: StepContext, value: str) -> list[Plan]:
    return [
        context.edited(computed=True) if value == "yes" else context.edited(computed=None, input_shape=None)
    ]


def _has_pads_from_shape(context: StepContext) -> bool:
    return _has_computed_pads(context) and "input_shape" in context.attrs


def _write_from_shape(context: StepContext, value: str) -> list[Plan]:
    return [context.edited(computed=True, input_shape=context.x.shape if value == "yes" else None)]


def _reaches_length(context: StepContext) -> bool:
    return any(max(pair) >= size > 0 for pair, size in zip(context.pads, context.x.shape, strict=True))


def _crops_past_length(context: StepContext) -> bool:
    return any(-min(pair) > size for pair, size in zip(context.pads, context.x.shape, strict=True))


_NONZERO = ("other", "lowest", "-inf", "inf")
_AXES_GIVEN = ("given", "negative", "int32")
PAD_FEATURES = (
    attribute(
        "mode",
        ("constant", *COPYING_MODES),
        "pad_mode",
        words="Pad mode",
        counted={"Pad mode": COPYING_MODES},
        phrases={
            "absent constant": "Pad mode=constant",
            "edge reflect wrap": "Pad mode != constant",
        },
    ),
    Feature(
        "pad_value",
        ("absent", "0", "-0", *_NONZERO),
        _read_fill,
        _write_fill,
        words="Pad value",
        rare=("0", "-0", "lowest", "inf"),
        per_op=True,
        counted={"Pad value": _NONZERO},
        unusual=frozenset({"-0", "lowest", "inf"}),
        phrases={
            "absent 0": "a Pad value of 0",
            "absent 0 -0": "a Pad value of 0",
            "-inf inf": "an infinite Pad value",
            "other -inf inf": "a nonzero Pad value",
            "other lowest -inf inf": "a nonzero Pad value",
            "0 -0 other lowest -inf inf": "an explicit Pad value",
            "absent": "no Pad value",
            "0": "an explicit Pad value of 0",
            "-0": "a Pad value of -0.0",
            "other": "a nonzero Pad value",
            "lowest": "the type's lowest value as Pad value",
            "-inf": "a Pad value of -inf",
            "inf": "a Pad value of inf",
        },
        exactly=_fill_in_words,
    ),
    Feature(
        "pad_axes",
        ("absent", *_AXES_GIVEN),
        _read_axes,
        _write_axes,
        words="Pad axes",
        rare=("given", "int32"),
        counted={"Pad axes": _AXES_GIVEN},
        unusual=frozenset(_AXES_GIVEN),
        phrases={
            "given negative int32": "Pad's axes input",
            "negative": "negative Pad axes",
            "absent": "no Pad axes",
            "given": "non-negative Pad axes",
            "int32": "int32 Pad axes",
            "given negative": "Pad's axes input",
        },
    ),
    Feature(
        "pad_amounts",
        ("all0", "positive", "negative", "both_signs"),
        _read_amounts,
        _write_amounts,
        words="Pad amounts",
        sort=Sort.SIZE,
        counted={"Pad crops": ("negative", "both_signs")},
        unusual=frozenset({"both_signs"}),
        phrases={
            "negative both_signs": "negative pads",
            "negative": "negative pads",
            "both_signs": "pads of both signs",
            "all0": "a Pad that adds nothing",
            "positive": "a Pad that adds elements",
            "positive both_signs": "a Pad that adds elements",
            "positive negative both_signs": "a Pad that adds or removes elements",
        },
        nearly_always=frozenset({"positive"}),
        as_common_as_simplest="positive",
    ),
    switch(
        "pad_on_planes",
        _pads_planes,
        _write_planes,
        words="Pad on batch or channels",
        phrases={"yes": "a Pad on the batch or channel axis"},
    ),
    switch(
        "pad_computed", _has_computed_pads, _write_computed, column="computed pads", words="computed pads"
    ),
    switch(
        "pad_from_shape",
        _has_pads_from_shape,
        _write_from_shape,
        words="pads computed from Shape",
        only_if_used=True,
    ),
    axis_order(
        "pad_unsorted",
        holds=lambda c: c.plan.opset >= AXES_SINCE and has_unsorted_axes(c),
        # Which axis is padded decides only where a misplaced pad lands.
        brought_about_by="pad_on_planes",
    ),
    axis_subset("pad_some_axes", _read_axes),
    condition(
        "crop_above_length",
        "a crop longer than its axis",
        _crops_past_length,
        unusual=frozenset({"yes"}),
        implies=("pad_amounts",),
    ),
    condition("pad_reaches_length", "a pad at least as long as its axis", _reaches_length),
    UNEVEN_PADS,
    condition(
        "crop_and_pad",
        "a crop and a pad on one axis",
        lambda context: any(begin * end < 0 for begin, end in context.pads),
        unusual=frozenset({"yes"}),
        implies=("pad_amounts",),
    ),
    *PAD_CONDITIONS,
    condition(  # Many targets take that axis for the batch, and keep it apart from the others.
        "pad_on_first_axis",
        "a pad on the first axis",
        lambda context: len(context.pads) > 1 and any(context.pads[0]),
    ),
    condition(
        "begin_crop",
        "a crop at the beginning",
        lambda context: any(begin < 0 for begin, _ in context.pads),
        Sort.INCIDENTAL,
    ),
    condition(
        "end_crop",
        "a crop at the end",
        lambda context: any(end < 0 for _, end in context.pads),
        Sort.INCIDENTAL,
    ),
    condition(
        "pad_is_read",
        "a node after the Pad",
        lambda context: context.index + 1 < len(context.plan.steps),
        Sort.INCIDENTAL,
        column="after a Pad",
    ),
)
