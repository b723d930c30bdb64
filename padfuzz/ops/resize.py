"""Resize: https://onnx.ai/onnx/operators/onnx__Resize.html

This module has its misreadings, and draws, writes and repairs its steps. Its meaning and its features are in
`resampling/`.

Its step holds its operands as attributes, for every axis, and always has `scales`. If it has `sizes` too,
only those are written to the model, and `repair` keeps them in line with the scales.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.opsets import has_attribute
from padfuzz.model.plan import Shape, Step, Tensor
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.axis_subset import with_every_axis_still_listed
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, Family, Focus, Reader, StepRequest, Writer
from padfuzz.ops.core.features import StepContext, taken
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value
from padfuzz.ops.resampling.features import POLICY, RESIZE_FEATURES, changed_axes
from padfuzz.ops.resampling.meaning import (
    COORDINATES_SINCE,
    CROP,
    ROUNDINGS,
    TRANSFORM,
    TRANSFORMS,
    axis_weights,
    resize,
    resized_axes,
    step_attributes,
    whole_roi,
)
from padfuzz.ops.resampling.plain_scales import oddness_of_scales, with_a_plain_scale

_OPTIONAL_OPERANDS_SINCE = 13
"""Before this opset, an unused `roi` or `scales` is written as an empty tensor."""
_OPERANDS = ("roi", "scales", "sizes")
_PLAIN_SCALES = (1.0, 2.0, 0.5, 3.0, 1.5, 0.75)
"""The scales that reduction prefers, simplest first."""
_SCALES = (2.0, 2.0, 2.0, 0.5, 0.5, 3.0, 4.0, 1.5, 0.75, 0.25, 2.5, 1.25, 1.0)
"""The scales to draw. All are exact in float32, so that the output's size is never ambiguous."""
_CROPS = ((0.0, 1.0), (0.25, 0.75), (0.0, 0.5), (0.5, 1.5), (-0.25, 1.0))
"""The (start, end) of `roi` to draw for an axis. The last two reach outside the input."""
_COORDINATES_RULE = (
    "Resize finds each output element's coordinate in the input by its coordinate_transformation_mode."
)
_RULES_BY_NEED = {
    "resize_axes": "Only the axes that `axes` lists are resized, and a negative one counts from the back.",
    "antialias": "With antialias=1, a linear or cubic filter is stretched by max(1, 1 / scale).",
    "exclude_outside": "With exclude_outside=1, the weights of positions outside the input are set to 0, "
    "and the others are scaled to sum to 1.",
}
"""What is added to the rule for a fault that needs one of these features."""
_EVEN_IF_KEPT_RULE = "Resize applies its scale and its crop also along an axis that keeps its length."


def _sizes(shape: Shape, scales: Sequence[float]) -> Shape:
    """The sizes that these scales give an input, each at least 1.

    A product just under a whole number counts as that.
    """
    return tuple([max(1, int(size * scale + 1e-6)) for size, scale in zip(shape, scales, strict=True)])


def _scales(shape: Shape, sizes: Sequence[int]) -> tuple[float, ...]:
    """The scales that take an input's shape to these sizes."""
    return tuple(out / size for size, out in zip(shape, sizes, strict=True))


class SameShapeCopied(Misreading):
    """an input that keeps its shape were copied"""

    name = "same-shape-copied"
    rule = _EVEN_IF_KEPT_RULE
    predicate = "copy the input whenever its shape is unchanged"

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        if node.op in SameShapeCopied.ops and results[0].array.shape == args[0].array.shape:
            return [args[0]]
        return super().write(node, args, results)


class SameLengthCopied(Misreading):
    """an axis that keeps its length were copied"""

    name = "same-length-copied"
    rule = _EVEN_IF_KEPT_RULE
    predicate = "skip an axis whose length is unchanged"

    def copies_axis(self, size: int, out: int) -> bool:
        return size == out


class LoneCellOutside(Misreading):
    """pytorch_half_pixel put an axis of one output element at -0.5, not at 0"""

    name = "lone-cell-at-minus-half"
    rule = "With pytorch_half_pixel, the coordinate is 0 where the resized length is 1."
    predicate = "sample at -0.5, not 0, for pytorch_half_pixel and output length 1"
    mentions = ("resize_transform",)

    def lone_coordinate(self) -> float:
        return -0.5


class IgnoredRoi(Misreading):
    """roi always covered the whole input"""

    name = "ignored-roi"
    rule = "With tf_crop_and_resize, the output spans the part of the input that `roi` gives."
    predicate = "ignore roi"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        if node.attrs.get(TRANSFORM) != CROP:
            return args
        return [args[0], Value(np.array(whole_roi(args[1].array.size // 2))), *args[2:]]


def _draw_mode(choices: Choices, request: StepRequest) -> str | None:
    modes = [None, "nearest", "nearest"]
    if "float" in request.x.dtype:  # The spec does not say how interpolated integers are rounded.
        modes.append("linear")
        if request.opset >= COORDINATES_SINCE:
            modes += ["linear", "cubic", "cubic"]
    return choices.pick(modes)


def _draw_scales(choices: Choices, shape: Shape, first_axis: int) -> tuple[float, ...]:
    """Draws a scale for each axis from `first_axis` on. Half the time, they all get the same."""
    common = choices.pick(_SCALES) if choices.chance(50) else None
    scales = [1.0] * first_axis
    for size in shape[first_axis:]:
        scale = choices.pick(_SCALES) if common is None else common
        scales.append(scale if size * scale >= 1 else 1.0)
    return tuple(scales)


def _draw_transform(choices: Choices, opset: int, is_nearest: bool) -> str | None:
    names = [name for name, opsets in TRANSFORMS.items() if opset in opsets]
    return choices.pick([None, *[name for name in names if is_nearest or name != "tf_half_pixel_for_nn"]])


def _draw_sizes(choices: Choices, step: Step, shape: Shape, first_axis: int) -> Step:
    """Gives a step `sizes`. About half the axes get any length up to twice their own, or a little more."""
    sizes = list(_sizes(shape, step.attrs["scales"]))
    for axis in range(first_axis, len(shape)):
        if choices.chance(50):
            sizes[axis] = choices.pick(range(1, 2 * shape[axis] + 3))
    return step.edit(sizes=tuple(sizes), scales=_scales(shape, sizes))


def _draw_crop(choices: Choices, step: Step, rank: int) -> Step:
    """Gives a step the `roi` and the extrapolation_value of tf_crop_and_resize."""
    spans = [(0.0, 1.0) if axis < 2 else choices.pick(_CROPS) for axis in range(rank)]
    starts, ends = zip(*spans, strict=True)
    return step.edit(roi=starts + ends, extrapolation_value=choices.pick((None, 7.0)))


def _draw_opset_18_attributes(choices: Choices, step: Step, rank: int, is_nearest: bool) -> Step:
    """Gives some steps antialias, axes and a keep_aspect_ratio_policy."""
    if not is_nearest and choices.chance(35):
        step = step.edit(antialias=1, exclude_outside=choices.pick((None, 1)))
    if choices.chance(35):
        shift = choices.pick((0, rank))
        axes = sorted([axis - shift for axis in changed_axes(step.attrs)], reverse=choices.chance(30))
        step = step.edit(axes=tuple(axes))
        # A policy applies one scale to every listed axis, and a smaller one could leave an axis empty.
        if "sizes" in step.attrs and "roi" not in step.attrs and min(step.attrs["scales"]) >= 0.5:
            step = step.edit(**{POLICY: choices.pick((None, "stretch", "not_larger", "not_smaller"))})
    return step


def _for_listed_axes(attrs: Attrs, name: str) -> list[Any]:
    """A step's `roi`, `scales` or `sizes` as the node has them: only for its `axes`, if it lists any."""
    rank = len(attrs["scales"])
    axes = [axis % rank for axis in attrs.get("axes", range(rank))]
    # `roi` goes through the axes twice: it has their starts and then their ends.
    return [attrs[name][offset + axis] for offset in range(0, len(attrs[name]), rank) for axis in axes]


def _weighted_inputs(matrix: np.ndarray, at: int) -> list[int]:
    """The `Reader` of an axis with these weights."""
    return np.nonzero(matrix[at : at + 1])[1].tolist()


class Resize(Family):
    """The Resize op."""

    evaluate = staticmethod(resize)
    traits = Trait.INTERPOLATES | Trait.SIZED_BY_FLOATS
    focus = Focus.WINDOW
    order = 30
    lead_axes = 2
    ranks = (3, 4, 4, 4, 4, 4, 5)
    channels = (1, 1, 2, 3)
    since = 10
    integers_since = 10
    operands_since = 10
    operand_roles = {"structure": (1, 2, 3)}
    outline = "the elements that it interpolates"
    features = RESIZE_FEATURES
    misreadings = (
        SameShapeCopied,
        SameLengthCopied,
        LoneCellOutside,
        IgnoredRoi,
        *(
            misread(
                f"resize-as-{name.replace('_', '-')}",
                f"coordinate_transformation_mode were {name}",
                _COORDINATES_RULE,
                {TRANSFORM: name},
                one_mode=("resize_transform", name),
            )
            for name in ("half_pixel", "asymmetric")
        ),
        *(
            misread(
                f"nearest-as-{name.replace('_', '-')}",
                f"nearest_mode were {name}",
                "Resize rounds a coordinate by its nearest_mode, which is round_prefer_floor by default.",
                {"nearest_mode": name},
                one_mode=("nearest_mode", name),
            )
            for name in ROUNDINGS
        ),
        misread(
            "ignored-exclude-outside",
            "exclude_outside were always 0",
            "With exclude_outside, positions beyond the border get no weight.",
            {"exclude_outside": None},
            predicate="ignore exclude_outside",
            implies=("exclude_outside",),
        ),
        misread(
            "ignored-antialias",
            "antialias were always 0",
            "With antialias, the filter is stretched by 1 / scale.",
            {"antialias": None},
            predicate="ignore antialias",
            implies=("antialias",),
        ),
        misread(
            "ignored-cubic-coefficient",
            "cubic_coeff_a were always -0.75",
            "The cubic filter's shape is given by cubic_coeff_a.",
            {"cubic_coeff_a": None},
            predicate="ignore cubic_coeff_a",
            implies=("cubic_coeff_a",),
        ),
        misread(
            "ignored-aspect-ratio",
            "keep_aspect_ratio_policy were always stretch",
            "A policy other than stretch gives all listed axes one scale.",
            {POLICY: None},
            predicate="ignore keep_aspect_ratio_policy",
            implies=("keep_aspect_ratio_policy",),
        ),
    )
    rule = (
        "Resize maps each output element to a coordinate in the input, and interpolates there as its "
        "attributes say."
    )
    shape_rule = (
        "Resize's output has the given `sizes`, or else the input's sizes times `scales`, rounded down."
    )

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        if "keep_aspect_ratio_policy" in needs:
            return (
                "With keep_aspect_ratio_policy not_larger or not_smaller, all the resized axes get one "
                "scale: the least or the greatest of sizes[i] / input_size[i]. Each output size is that "
                "scale times the input's size, rounded to the nearest integer, with halves rounded up."
            )
        rule = super().rule_for(needs, wrong_shape=wrong_shape, absorbed=absorbed)
        return " ".join([rule, *(said for need, said in _RULES_BY_NEED.items() if need in needs)])

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        shape = request.x.shape
        mode = _draw_mode(choices, request)
        first_axis = 1 if choices.chance(4) else 2  # Few resize their channels.
        step = request.step(self, {"scales": _draw_scales(choices, shape, first_axis)}).edit(mode=mode)
        if request.opset < COORDINATES_SINCE:
            return step
        is_nearest = mode in (None, "nearest")
        transform = _draw_transform(choices, request.opset, is_nearest)
        if transform == CROP or choices.chance(45):  # A crop beside scales is the ambiguity "resize-size".
            step = _draw_sizes(choices, step, shape, first_axis)
        if transform == CROP:
            step = _draw_crop(choices, step, len(shape))
        step = step.edit(**{TRANSFORM: transform})
        if is_nearest:
            step = step.edit(nearest_mode=choices.pick((None, *ROUNDINGS)))
        if mode == "cubic":
            step = step.edit(
                cubic_coeff_a=choices.pick((None, -0.5)), exclude_outside=choices.pick((None, 0, 1, 1))
            )
        if has_attribute(self.name, "axes", request.opset):
            step = _draw_opset_18_attributes(choices, step, len(shape), is_nearest)
        return step

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        operands = {name: _for_listed_axes(step.attrs, name) for name in _OPERANDS if name in step.attrs}
        attrs = {name: value for name, value in step.attrs.items() if name not in _OPERANDS}
        if writer.opset < COORDINATES_SINCE:
            return attrs, [writer.constant("scales", operands["scales"], "float32")]
        if "sizes" in operands:
            del operands["scales"]
        names = []
        for name in ("roi", "scales"):
            if name in operands or writer.opset < _OPTIONAL_OPERANDS_SINCE:
                names.append(writer.constant(name, operands.get(name, []), "float32"))
            else:
                names.append("")
        if "sizes" in operands:
            names.append(writer.constant("sizes", operands["sizes"]))
        return attrs, names

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        shape = operands[0].shape
        attrs = step_attributes(node, operands[1:], shape)
        if "sizes" in attrs:
            attrs["scales"] = _scales(shape, attrs["sizes"])
        return attrs

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        return [Tensor(tuple([along.out for along in resized_axes(step.attrs, x.shape)]), x.dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Computes `sizes` anew from the scales, and makes `axes` list every axis that changes."""
        shape = inputs[0].shape
        rank = len(shape)
        if "sizes" in step.attrs:
            step = step.edit(sizes=_sizes(shape, step.attrs["scales"]))
        axes = step.attrs.get("axes")
        if not axes:
            return step
        changed = changed_axes(step.attrs)
        if all(-rank <= axis < rank for axis in axes) and set(changed) <= {axis % rank for axis in axes}:
            return step
        shift = rank if min(axes) < 0 else 0
        return step.edit(axes=tuple(axis - shift for axis in changed))

    parameters = Family.parameters

    def at_opset(self, step: Step, opset: int) -> Step:
        return step.edit(sizes=None) if opset < COORDINATES_SINCE else step

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        scales = step.attrs["scales"]
        if roi := step.attrs.get("roi"):
            starts, ends = roi[: len(scales)], roi[len(scales) :]
            step = step.edit(roi=taken(starts, axes, 0) + taken(ends, axes, 1))
        step = with_every_axis_still_listed(step, len(scales), len(axes))
        return step.edit(scales=tuple(map(float, taken(scales, axes, 1))))

    def plainer(self, step: Step) -> Iterator[Step]:
        yield from with_a_plain_scale(step, _PLAIN_SCALES)
        if "roi" in step.attrs:
            yield step.edit(roi=whole_roi(len(step.attrs["scales"])))

    def oddness(self, step: Step) -> int:
        odd_bounds = set(step.attrs.get("roi", ())) - {0, 1}
        return len(odd_bounds) + oddness_of_scales(step, _PLAIN_SCALES)

    def is_unusual(self, context: StepContext) -> bool:
        """Whether an attribute is set in a mode that does not read it.

        Exporters do spell out defaults in every mode, and PyTorch always writes a nearest_mode.
        """
        attrs = context.attrs
        mode = attrs.get("mode", "nearest")
        if mode == "nearest" and attrs.get("antialias"):
            return True
        # Only a cubic or a stretched filter has axis_weights beyond the border that could be excluded.
        if attrs.get("exclude_outside") and mode != "cubic" and not attrs.get("antialias"):
            return True
        if mode != "cubic" and attrs.get("cubic_coeff_a", -0.75) != -0.75:
            return True
        if mode != "nearest" and attrs.get(TRANSFORM) == "tf_half_pixel_for_nn":
            return True
        return attrs.get(TRANSFORM) != CROP and bool(attrs.get("extrapolation_value"))

    def gain(self, step: Step) -> float:
        return 1 if step.attrs.get("mode", "nearest") == "nearest" else 200

    def plainest(self, like: Step, x: Tensor) -> Step:
        """A Resize that leaves the input of another step as it is."""
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs={"scales": (1.0,) * len(x.shape)})

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        axes = resized_axes(context.attrs, context.x.shape)
        return [partial(_weighted_inputs, axis_weights(sem, context.attrs, along).matrix) for along in axes]


AMBIGUITIES = (
    Ambiguity(
        "resize-scale",
        Permits.SEVERAL_VALUES,
        "Where a scaled size is rounded, is Resize's scale the given one or that of the lengths?",
    ),
    Ambiguity(
        "resize-size",
        Permits.REFUSAL,
        "Resize's output size, if float32 rounding or a crop beside scales decides it.",
    ),
    Ambiguity(
        "resize-cell",
        Permits.ANY_VALUE,
        "The spec does not say where in the input some output element of Resize lies.",
    ),
    Ambiguity(
        "resize-tie",
        Permits.SEVERAL_VALUES,
        "Where float rounding can move a coordinate of Resize across a tie, either side is right.",
    ),
    Ambiguity(
        "resize-transform",
        Permits.SEVERAL_VALUES,
        "Resize-10 does not say where an output element lies in the input.",
    ),
    Ambiguity(
        "antialias-border",
        Permits.SEVERAL_VALUES,
        "Does Resize's stretched filter repeat the border, or leave out what lies beyond?",
    ),
    Ambiguity(
        "antialias-scale",
        Permits.SEVERAL_VALUES,
        "Under align_corners or a crop, which of the two scales stretches Resize's filter?",
    ),
    Ambiguity(
        "unscaled-axis",
        Permits.SEVERAL_VALUES,
        "Does tf_half_pixel_for_nn shift an axis that is not resized, such as the batch?",
    ),
)
OPS = (Resize("Resize"),)
