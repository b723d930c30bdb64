"""Upsample, which Resize replaced at opset 10: https://onnx.ai/onnx/operators/onnx__Upsample.html

It means what Resize-10 means, which is in `resampling/meaning.py`, but has no scale below 1. Its step always
has the form of opset 7: `scales` as an attribute, for every axis.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, Family, Focus, Reader, StepRequest, Writer
from padfuzz.ops.core.features import Feature, Sort, StepContext, attribute, condition, switch, taken
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Unknown, Value, optional_array, require
from padfuzz.ops.resampling.meaning import AxisWeights, axis_weights, resize, resized_axes
from padfuzz.ops.resampling.plain_scales import oddness_of_scales, with_a_plain_scale
from padfuzz.ops.window.features import PLANES

Scales = tuple[float, ...]
_ANY_AXIS_SINCE = 7
"""Before this opset it has a `height_scale` and a `width_scale`, and calls linear mode "bilinear"."""
_OPERAND_SINCE = 9
_LAST_OPSET = 9
_PLAIN_SCALES = (1.0, 2.0, 3.0, 1.5)
"""The scales that reduction prefers, simplest first."""
_SCALES = (2.0, 2.0, 2.0, 3.0, 2.0, 3.0, 4.0, 1.0, 1.5, 2.5)
"""The scales to draw. Most are whole, since the spec settles only the output's shape for any other."""
_RULE = (
    "Upsample gives each axis floor(size * scale) elements, "
    "and in nearest mode repeats each element as often as a whole scale says."
)


def _step_attributes(attrs: Attrs, operand: np.ndarray | None) -> Attrs:
    """A node's mode and scales in the form of opset 7. `operand` is its second input, if it has one."""
    if operand is not None:
        return attrs | {"scales": tuple(operand.tolist())}
    if "scales" in attrs:
        return attrs
    converted: Attrs = {"scales": (1.0, 1.0, attrs["height_scale"], attrs["width_scale"])}
    if "mode" in attrs:
        converted["mode"] = "linear" if attrs["mode"] == "bilinear" else attrs["mode"]
    return converted


def _upsampled(sem: Semantics, node: Node, attrs: Attrs, x: Value) -> list[Value]:
    """The result for the attributes of `_step_attributes`."""
    mode = attrs.get("mode", "nearest")
    scales = np.array(attrs["scales"], np.float32)
    require(scales.shape == (x.array.ndim,), "Upsample takes one scale for each axis")
    require((scales >= 1).all(), "Upsample's scales must be at least 1")
    if mode == "bilinear":  # The text names it only as a kind of linear mode, but exporters wrote it.
        raise Unknown("Upsample's mode bilinear from opset 7")
    if mode == "linear" and x.array.dtype == bool:
        raise Unknown("interpolated booleans")
    return resize(sem, node._replace(attrs={"mode": mode}), x, Value(scales))


def upsample(sem: Semantics, node: Node, x: Value, scales: Value | None = None) -> list[Value]:
    """Evaluates Upsample."""
    require(sem.opset <= _LAST_OPSET, "Upsample is deprecated from opset 10")
    return _upsampled(sem, node, _step_attributes(node.attrs, optional_array(scales)), x)


def _misread_scales(
    id: str, as_if: str, change: Callable[[Scales], Scales], predicate: str, implies: tuple[str, ...] = ()
) -> type[Misreading]:
    """Makes a misreading that takes other scales, in whichever form the node has them."""

    class MisreadScales(Misreading):
        """Its words are `as_if`."""

        name = id
        rule = _RULE

        def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
            if node.op in MisreadScales.ops:
                attrs = _step_attributes(node.attrs, args[1].array if len(args) > 1 else None)
                results = _upsampled(self, node, attrs | {"scales": change(attrs["scales"])}, args[0])
            return super().write(node, args, results)

    MisreadScales.__doc__ = as_if
    MisreadScales.predicate = predicate
    MisreadScales.implies = implies
    return MisreadScales


def _read_scales(context: StepContext) -> str:
    scales = context.attrs["scales"]
    if any(scale % 1 for scale in scales):
        return "fractional"
    return {1: "all1", 2: "2"}.get(max(scales), "gt2")


def _write_scales(context: StepContext, value: str) -> Iterator[Plan]:
    scales = context.attrs["scales"]
    for new in {"all1": (1.0,), "2": (2.0,), "gt2": (3.0, 4.0), "fractional": (1.5, 2.5)}[value]:
        yield context.edited(scales=tuple(new if scale != 1 else 1.0 for scale in scales))
        yield context.edited(scales=(*scales[:-1], new))


def _write_planes(context: StepContext, value: str) -> Iterator[Plan]:
    spatial = context.attrs["scales"][2:]
    if value == "yes":
        yield context.edited(scales=(1.0, 2.0, *spatial))
    else:
        yield context.edited(scales=(1.0, 1.0, *spatial))


_FEATURES = (
    attribute(
        "mode",
        ("nearest", "linear"),
        "upsample_mode",
        words="mode",
        counted={"linear": ("linear",)},
        phrases={"absent nearest": "mode=nearest"},
    ),
    Feature(
        "upsample_scales",
        ("all1", "2", "gt2", "fractional"),
        _read_scales,
        _write_scales,
        words="scales",
        sort=Sort.GEOMETRY,
        phrases={
            "all1": "scales of 1",
            "2": "a scale of 2",
            "gt2": "a whole scale above 2",
            "fractional": "a scale that is not a whole number",
            "2 gt2": "a whole scale above 1",
            "gt2 fractional": "a scale other than 1 or 2",
            "2 gt2 fractional": "a scale above 1",
        },
    ),
    switch(
        "upsample_planes",
        lambda context: set(context.attrs["scales"][:2]) != {1},
        _write_planes,
        words="a scaled batch or channels",
        unusual=frozenset({"yes"}),
    ),
    *PLANES,
    condition(
        "scales_differ", "scales that differ between axes", lambda c: len(set(c.attrs["scales"][2:])) > 1
    ),
)


def _sources(weights: AxisWeights, at: int) -> list[int]:
    """The `Reader` of an axis. An element whose position the spec leaves open may come from anywhere."""
    rows = weights.matrix[at : at + 1] + weights.open[at : at + 1, None]
    return np.nonzero(rows)[1].tolist()


class Upsample(Family):
    """The Upsample op. Its first version was experimental, so that is judged but not drawn."""

    evaluate = staticmethod(upsample)
    traits = Trait.INTERPOLATES | Trait.SIZED_BY_FLOATS
    focus = Focus.WINDOW
    lead_axes = 2
    ranks = (3, 4, 4, 4, 4, 4, 5)
    channels = (1, 1, 2, 3)
    since = integers_since = _ANY_AXIS_SINCE
    until = _LAST_OPSET
    operands_since = _OPERAND_SINCE
    operand_roles = {"structure": (1,)}
    outline = "the elements that it may come from"
    features = _FEATURES
    misreadings = (
        _misread_scales(
            "truncated-scales",
            "scales were rounded down to whole numbers",
            lambda scales: tuple(scale // 1 for scale in scales),
            predicate="round scales down to whole numbers",
            implies=("upsample_scales",),
        ),
        _misread_scales(
            "reversed-scales",
            "scales listed the spatial axes backwards",
            lambda scales: scales[:2] + scales[2:][::-1],
            predicate="read scales in reverse axis order",
            implies=("upsample_scales",),
        ),
        _misread_scales(
            "one-scale-for-all-axes",
            "the first spatial axis's scale applied to all of them",
            lambda scales: scales[:2] + scales[2:3] * len(scales[2:]),
            predicate="apply the first spatial scale to all axes",
        ),
        _misread_scales(
            "ignored-plane-scales",
            "the batch and the channels were never scaled",
            lambda scales: (1.0,) * len(scales[:2]) + scales[2:],
            predicate="ignore the batch and channel scales",
            implies=("upsample_planes", "resize_planes", "upsample_scales"),
        ),
    )
    rule = _RULE
    shape_rule = "Each axis of Upsample's output has floor(input_size * scale) elements."
    repair = Family.repair
    parameters = Family.parameters

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        rank = len(request.x.shape)
        first_axis = 1 if choices.chance(4) else 2  # Few scale their channels.
        common = choices.pick(_SCALES) if choices.chance(55) else None
        scales = [1.0] * first_axis + [common or choices.pick(_SCALES) for _ in range(first_axis, rank)]
        modes = [None, "nearest", "nearest", "nearest"]
        if "float" in request.x.dtype:  # The spec does not say how interpolated integers are rounded.
            modes.append("linear")
        return request.step(self, {"scales": tuple(scales)}).edit(mode=choices.pick(modes))

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        scales = step.attrs["scales"]
        if writer.opset >= _OPERAND_SINCE:
            return step.edit(scales=None).attrs, [writer.constant("scales", scales, "float32")]
        # Scales that the first version cannot express stay as they are, and its schema refuses them.
        if writer.opset >= _ANY_AXIS_SINCE or len(scales) != 4 or scales[:2] != (1, 1):
            return step.attrs, []
        if step.attrs.get("mode") == "linear":
            step = step.edit(mode="bilinear")
        return step.edit(scales=None, height_scale=scales[2], width_scale=scales[3]).attrs, []

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        return _step_attributes(node.attrs, operands[1] if len(operands) > 1 else None)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        return [Tensor(tuple([along.out for along in resized_axes(step.attrs, x.shape)]), x.dtype)]

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        return step.edit(scales=tuple(map(float, taken(step.attrs["scales"], axes, 1))))

    def plainer(self, step: Step) -> Iterator[Step]:
        return with_a_plain_scale(step, _PLAIN_SCALES)

    def oddness(self, step: Step) -> int:
        return oddness_of_scales(step, _PLAIN_SCALES)

    def plainest(self, like: Step, x: Tensor) -> Step:
        """An Upsample that leaves the input of another step as it is."""
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs={"scales": (1.0,) * len(x.shape)})

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        axes = resized_axes(context.attrs, context.x.shape)
        return [partial(_sources, axis_weights(sem, context.attrs, along)) for along in axes]


OPS = (Upsample("Upsample"),)
