"""RoiAlign: https://onnx.ai/onnx/operators/onnx__RoiAlign.html

This module has its misreadings, and draws, repairs and reduces its steps. Its meaning and its features are in
`sampling/`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Shape, Step, Tensor, literal
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Choices, Family, Focus, Sizes, StepRequest
from padfuzz.ops.core.features import Parameter, StepContext
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value
from padfuzz.ops.sampling.roi_features import ROI_FEATURES, shifted_back, with_boxes
from padfuzz.ops.sampling.roi_meaning import (
    TRANSFORM,
    TRANSFORM_SINCE,
    TRANSFORMS,
    RoiSettings,
    box_samples,
    roi_align,
)
from padfuzz.ops.sampling.values import MOST_TRIED_ALONE, binary_places, coarser, fitted

_SCALES = (None, None, 1.0, 0.5, 0.5, 0.25, 0.0625, 2.0)
"""The scales to draw. A power of two keeps a box's length exact, and with it the number of samples."""
_BOX_KINDS = (*["inside"] * 12, *["whole"] * 2, *["small"] * 3, *["outside"] * 5, "empty", "reversed")
_OUTPUT_SIZES = {"output_height": 2, "output_width": 3}
"""The attributes that give the output's size, each with its axis."""

_SHIFT_RULE = (
    "RoiAlign scales a box by spatial_scale, and then takes off 0.5 under half_pixel. That is the default "
    "from opset 16. Before, there is no shift."
)
_RATIO_RULE = (
    "RoiAlign takes sampling_ratio samples along each axis of a bin. If that is 0 or absent, it takes the "
    "bin's size, rounded up."
)
_MAX_RULE = (
    "RoiAlign computes each sample by bilinear interpolation, and mode max takes the largest in a bin."
)


class FirstImageForAll(Misreading):
    """every box lay in the first image"""

    name = "roi-ignored-batch-indices"
    rule = "RoiAlign takes each box from the image that batch_indices names."
    predicate = "ignore batch_indices"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return [*args[:2], args[2].moved(np.zeros_like)]


class RowsBeforeColumns(Misreading):
    """a box were given as [y1, x1, y2, x2]"""

    name = "roi-axes-reversed"
    rule = "A box of RoiAlign is [x1, y1, x2, y2], where x runs along the last axis."
    predicate = "read boxes as [y1, x1, y2, x2]"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return [args[0], args[1].moved(lambda boxes: boxes[:, [1, 0, 3, 2]]), args[2]]


def _default_ratio(ratio: int) -> type[Misreading]:
    return misread(
        f"roi-default-ratio-{ratio}",
        f"the default of sampling_ratio were {ratio}",
        _RATIO_RULE,
        lambda attrs: {"sampling_ratio": attrs.get("sampling_ratio", ratio)},
        predicate=f"default sampling_ratio to {ratio} instead of 0",
        implies=("roi_sampling_ratio",),
    )


def _adaptive_as(ratio: int) -> type[Misreading]:
    return misread(
        f"roi-adaptive-as-{ratio}",
        f"an adaptive sampling_ratio were always {ratio}",
        _RATIO_RULE,
        lambda attrs: {"sampling_ratio": attrs.get("sampling_ratio") or ratio},
        predicate=f"treat sampling_ratio=0 as {ratio}",
        implies=("roi_sampling_ratio",),
    )


_MISREADINGS = (
    # It comes first because, on one negative sample, a misplaced sample can give 0 too.
    misread(
        "roi-max-from-zero",
        "mode max started from 0, and so were never negative",
        _MAX_RULE,
        {"least_maximum": 0.0},
        predicate="return 0 instead of a negative maximum",
    ),
    *map(_default_ratio, (1, 2)),
    *map(_adaptive_as, (1, 2)),
    misread(
        "roi-ignored-ratio",
        "sampling_ratio were always 0",
        _RATIO_RULE,
        {"sampling_ratio": None},
        predicate="ignore sampling_ratio",
        implies=("roi_sampling_ratio",),
    ),
    misread(
        "roi-default-unshifted",
        f"the default of {TRANSFORM} were output_half_pixel",
        _SHIFT_RULE,
        lambda attrs: {TRANSFORM: attrs.get(TRANSFORM, "output_half_pixel")},
        predicate="default coordinate_transformation_mode to output_half_pixel",
        implies=("roi_transform",),
    ),
    misread(
        "roi-shifted-before-16",
        "half_pixel were the default before opset 16 too",
        _SHIFT_RULE,
        lambda attrs: {TRANSFORM: attrs.get(TRANSFORM, "half_pixel")},
        predicate="apply the half_pixel shift before opset 16",
        mentions=("roi_transform",),
    ),
    *(
        misread(
            f"roi-as-{name.replace('_', '-')}",
            f"coordinate_transformation_mode were {name}",
            _SHIFT_RULE,
            {TRANSFORM: name},
            predicate=f"treat {other} as {name}",
            mentions=("roi_transform",),
        )
        for name, other in permutations(TRANSFORMS)
    ),
    misread(
        "roi-shifted-first",
        "a box were shifted by 0.5 before it is scaled",
        _SHIFT_RULE,
        {"shifts_before_scaling": True},
        predicate="shift boxes by 0.5 before scaling them",
    ),
    misread(
        "roi-ignored-scale",
        "spatial_scale were always 1",
        _SHIFT_RULE,
        {"spatial_scale": None},
        predicate="ignore spatial_scale",
        implies=("roi_spatial_scale",),
    ),
    misread(
        "roi-always-widened",
        "a box were at least one element wide and high under half_pixel too",
        "RoiAlign divides a box into bins as it is given, however small it is.",
        {"widens_every_box": True},
        predicate="widen boxes to size 1 under half_pixel",
        mentions=("roi_transform",),
    ),
    misread(
        "roi-ignored-mode",
        "mode were avg",
        _MAX_RULE,
        {"mode": None},
        predicate="ignore mode=max, using avg",
        mentions=("roi_mode",),
    ),
    misread(
        "roi-max-of-terms",
        "mode max took the largest weighted neighbour of a sample, and not their sum",
        _MAX_RULE,
        {"maximum_of": "weighted corners"},
        predicate="take the largest bilinear term instead of their sum for mode=max",
        mentions=("roi_mode",),
    ),
    misread(
        "roi-max-of-neighbours",
        "mode max took the largest neighbour of a sample, without interpolating",
        _MAX_RULE,
        {"maximum_of": "corners"},
        predicate="skip interpolation for mode=max",
        mentions=("roi_mode",),
    ),
    FirstImageForAll,
    RowsBeforeColumns,
)


def _draw_span(choices: Choices, kind: str, size: int) -> tuple[float, float]:
    """Draws the start and the end of a box along an axis, in quarters of an element."""
    if kind == "whole":
        return 0, size
    start = choices.pick(range(4 * (size - 1) + 1)) / 4
    if kind == "empty":
        return start, start
    if kind == "small":
        return start, start + choices.pick((0.5, 0.25, 0.75))
    end = choices.pick(range(4 * size, int(4 * start) + 3, -1)) / 4
    if kind == "reversed":
        return end, start
    if kind == "outside":
        beyond = choices.pick((0.5, 0.75, 1.25, 2.5, 4.0))
        return choices.pick(((start, size + beyond), (-beyond, end), (size + beyond, size + beyond + 1.5)))
    return start, end


def _draw_box(choices: Choices, height: int, width: int) -> list[float]:
    """Draws a box at the scale of the input. Half the time, it is of its kind along only one axis."""
    kind = choices.pick(_BOX_KINDS)
    kinds = choices.pick(((kind, kind), (kind, kind), (kind, "inside"), ("inside", kind)))
    x1, x2 = _draw_span(choices, kinds[0], width)
    y1, y2 = _draw_span(choices, kinds[1], height)
    return [x1, y1, x2, y2]


class RoiAlign(Family):
    """The RoiAlign op."""

    evaluate = staticmethod(roi_align)
    traits = Trait.INTERPOLATES
    focus = Focus.WINDOW
    order = 51
    lead_axes = 2
    ranks = (4,)
    channels = (1, 1, 2, 3)
    since = 10
    inexact_operands = (1,)
    operand_names = ("rois", "batch_indices")
    operand_roles = {"coordinates": (1, 2), "index": (2,)}
    outline = "the elements that its samples interpolate"
    features = ROI_FEATURES
    misreadings = _MISREADINGS
    rule = (
        "RoiAlign divides each box into bins, and pools bilinear samples that are spaced evenly in each bin."
    )

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        batch, _, height, width = request.x.shape
        sizes = (7, 2, 4, 8) if request.sizes is Sizes.WIDE else (None, None, 2, 2, 3, 4)
        bins = (choices.pick(sizes), choices.pick(sizes))
        count = choices.pick((1, 1, 2, 3))
        if request.keeps_shape:
            count, bins = batch, (height, width)
        elif request.last and choices.chance(3):  # A detector that has found nothing.
            count = 0
        images = literal([choices.pick(range(batch)) for _ in range(count)], "int64")
        step = request.step(self, {}, Tensor((count, 4), request.x.dtype), images).edit(
            output_height=bins[0],
            output_width=bins[1],
            mode=choices.pick((None, "avg", "avg", "max")),
            sampling_ratio=choices.pick((None, None, 0, 0, 1, 2, 2, 3)),
            spatial_scale=choices.pick(_SCALES),
        )
        if request.opset >= TRANSFORM_SINCE:
            step = step.edit(**{TRANSFORM: choices.pick((None, *TRANSFORMS))})
        boxes = [_draw_box(choices, height, width) for _ in range(count)]
        return with_boxes(step, np.reshape(boxes, (count, 4)))

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x, boxes, _ = inputs
        bins = [step.attrs.get(name, 1) for name in _OUTPUT_SIZES]
        return [Tensor((boxes.shape[0], x.shape[1], *bins), x.dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Gives constant boxes the input's type, and each box the index of an image that exists."""
        x, boxes, images = inputs
        if isinstance(step.inputs[1], Tensor) and not boxes.quantized:
            values = fitted(boxes._replace(dtype=x.dtype).array(), 1, 4)
            step = step.with_tensor(1, shape=values.shape, dtype=x.dtype, data=values)
        if isinstance(step.inputs[2], Tensor):
            indices = fitted(images.array(), 0, boxes.shape[0]).clip(0, x.shape[0] - 1)
            step = step.with_input(2, literal(indices, "int64"))
        return step

    def parameters(self, step: Step) -> list[Parameter]:
        found = [Parameter(name, 0, step.attrs.get(name, 1), 1, axis) for name, axis in _OUTPUT_SIZES.items()]
        if ratio := step.attrs.get("sampling_ratio"):
            found.append(Parameter("sampling_ratio", 0, ratio, 1, -1, modest=2))
        boxes = step.inputs[1]
        if isinstance(boxes, Tensor) and boxes.shape[0]:
            found.append(Parameter("boxes", 0, boxes.shape[0], 1, 0))
        return found

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        if parameter.name == "boxes":
            return step.with_tensor(1, shape=(value, 4))
        is_default = parameter.name in _OUTPUT_SIZES and value == 1
        return step.edit(**{parameter.name: None if is_default else value})

    def moved_to_opset(self, step: Step, old: int, new: int) -> Step:
        """Moves the boxes to make up for a transform that the new opset lacks, or has another default for."""
        moved = step.edit(**{TRANSFORM: None}) if new < TRANSFORM_SINCE else step
        return shifted_back(
            moved, RoiSettings.of(moved.attrs, new).shift - RoiSettings.of(step.attrs, old).shift
        )

    def plainer(self, step: Step) -> Iterator[Step]:
        """With one of its boxes alone, or with boxes that are rounder, smaller or nearer the origin."""
        boxes, images = step.inputs[1:]
        if not isinstance(boxes, Tensor) or not isinstance(images, Tensor):
            return
        values = boxes.array().astype(np.float64)
        if 1 < len(values) <= MOST_TRIED_ALONE:
            for box, image in zip(values, images.array(), strict=True):
                yield step.with_input(1, literal([box], boxes.dtype)).with_input(2, literal([image], "int64"))
        yield step.with_tensor(2, data=np.zeros(images.shape, np.int64))
        with np.errstate(invalid="ignore"):
            options = [
                np.broadcast_to(box, values.shape) for box in ([0, 0, 1, 1], [0, 0, 2, 1], [0, 0, 1, 2])
            ]
            for is_along in ([True, False] * 2, [False, True] * 2):
                at_the_origin = values - np.tile(values[:, :2], 2)
                for changed in ([0, 0, 1, 1], at_the_origin, values / 2, values - [0, 0, 1, 1]):
                    options.append(np.where(is_along, changed, values))
        for option in (*options, *coarser(values)):
            yield step.with_tensor(1, data=option)

    def oddness(self, step: Step) -> int:
        return sum(binary_places(x.array()) for x in step.inputs[1:] if isinstance(x, Tensor))

    def plainest(self, like: Step, x: Tensor) -> Step:
        """A RoiAlign of the first element of the input of another step."""
        operands = (like.inputs[0], literal([[0, 0, 1, 1]], x.dtype), literal([0], "int64"))
        return like._replace(op=self.name, inputs=operands, attrs={}, stored_apart=())

    elements_read = Family.elements_read

    def elements_behind(self, context: StepContext, sem: Semantics, output: Shape) -> list[list[int]]:
        index, channel, *bins = output
        boxes, images = map(context.value, context.step.inputs[1:])
        with np.errstate(all="ignore"):
            placed = box_samples(
                sem, RoiSettings.of(context.attrs, sem.opset), Value(boxes[index]), context.x
            )
        if placed is None:
            return [[], [], [], []]
        read = [[int(images[index])], [channel]]
        for samples, at in zip(placed, bins, strict=True):
            read.append(np.unique(samples.neighbours[at][samples.weights[at] > 0]).tolist())
        return read


AMBIGUITIES = (
    Ambiguity(
        "roi-max",
        Permits.SEVERAL_VALUES,
        "By its text, RoiAlign's max takes the largest interpolated sample. ONNX's node test takes the "
        "largest of a sample's four weighted neighbours, as onnxruntime and onnx.reference do.",
    ),
    Ambiguity(
        "roi-small",
        Permits.SEVERAL_VALUES,
        "Without half_pixel, is a box of RoiAlign made at least one element wide and high?",
    ),
    Ambiguity(
        "roi-outside",
        Permits.SEVERAL_VALUES,
        "Is a sample of RoiAlign that lies an element or more outside the input 0, or the border's value?",
    ),
    Ambiguity(
        "roi-empty",
        Permits.REFUSAL,
        "A box of RoiAlign that ends before it starts, or that gets no sample, has no mean and no maximum.",
    ),
)
OPS = (RoiAlign("RoiAlign"),)
