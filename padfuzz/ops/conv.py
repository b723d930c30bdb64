"""Conv, which the other convolutions build on: https://onnx.ai/onnx/operators/onnx__Conv.html

What it computes is in `window/convolving.py`. As in the ONNX docs, `maps` are feature maps: output channels.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import resized, with_step
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.arithmetic import draw_nearly
from padfuzz.ops.core.base import WIDE_CHANNELS, Attrs, Choices, Reader, Sizes, StepRequest
from padfuzz.ops.core.features import Feature, Parameter, StepContext, switch
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.quantized_operands import reads_dequantized
from padfuzz.ops.core.semantics import Semantics, ceil_div, is_same
from padfuzz.ops.core.values import Undefined
from padfuzz.ops.window.convolving import conv
from padfuzz.ops.window.draw import AxisSettings, draw_geometry, draw_layer, fitted, written
from padfuzz.ops.window.family import WINDOW_RULE, Window, kernel_at, weight_slot, weights_of
from padfuzz.ops.window.features import GROUP_ID, WINDOW_IN_PADDING, count, group_of, window_features
from padfuzz.ops.window.misreadings import OF_ANY_WINDOW
from padfuzz.ops.window.weights import (
    WEIGHT_FEATURES,
    BiasAtScaleOfSums,
    BiasRoundedToSums,
    draw_quantized,
    off_grid_bias_in_words,
)

_WIDE_GROUPS = (8, 9, 10, 12, 16, 16, 17, 32, 32, 48)
"""The output channels for each group of a wide layer: multiples of the SIMD width, and others."""
_VISIBLE_INTEGER_BIAS = 64
"""A smaller bias on integer sums may be lost when they are rescaled."""


def _bias_slot(step: Step | Node) -> int:
    return 8 if step.op == "QLinearConv" else 2


def _bias_type(step: Step, x_type: str) -> str:
    return "int32" if step.op == "QLinearConv" else x_type


# A misreading's docstring ends the sentence "It behaves as if …". Its `ops` are set once an op lists it.
class FlippedKernel(Misreading):
    """the kernel were flipped"""

    name = "flipped-kernel"
    rule = "Conv is a cross-correlation: the first weight meets the window's first element."
    predicate = "flip the kernel"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return [args[0], args[1].moved(lambda w: np.flip(w, tuple(range(2, w.ndim)))), *args[2:]]


class StridedBeforePadded(Misreading):
    """a kernel of one element took its strides before its padding"""

    name = "strided-before-padded"
    rule = "The input is padded first, and the strides count from the start of the padding."
    predicate = "apply strides before pads for a kernel of size 1"

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        strides = node.attrs.get("strides")
        if node.op in StridedBeforePadded.ops and strides:
            kernel = args[weight_slot(node)].array.shape[2:]
            if set(kernel) == {1}:
                every_nth = (..., *(slice(None, None, stride) for stride in strides))
                args = [args[0].moved(lambda x: x[every_nth]), *args[1:]]
                node = node._replace(attrs=node.attrs | {"strides": (1,) * len(strides)})
        return super().read(node, args)


class IgnoredBias(Misreading):
    """the bias were not given"""

    name = "ignored-bias"
    rule = "The bias is added to every element of its output channel."
    predicate = "ignore the bias"
    implies = ("bias",)

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return args[: _bias_slot(node)]


def _with_maps(context: StepContext, plan: Plan, per_group: int) -> Plan:
    """The plan, in which the context's step gets this many output channels in each group."""
    step = plan.steps[context.index]
    if weights_of(step) is None:
        return plan
    assert isinstance(context.op, Conv)
    return with_step(plan, context.index, context.op.with_maps(step, per_group))


def _read_group(context: StepContext) -> str:
    if "group" not in context.attrs:
        return "absent"
    return "gt1" if group_of(context) > 1 else "1"


def _write_group(context: StepContext, value: str) -> Iterator[Plan]:
    channels_per_group = context.x.shape[1] // group_of(context)
    maps = context.y.shape[1]
    # First each group keeps its size.
    for group in (2, 3) if value == "gt1" else (1,):
        regrouped = context.edited(group=None if value == "absent" else group)
        yield _with_maps(
            context, resized(regrouped, 1, channels_per_group * group), maps // group_of(context)
        )
    # Then the output keeps its channels, since the fault may count those.
    for group in (2, maps) if value == "gt1" else (1,):
        regrouped = context.edited(group=None if value == "absent" else group)
        if group != group_of(context) and maps > 1:
            yield _with_maps(
                context, resized(regrouped, 1, channels_per_group * group), ceil_div(maps, group)
            )
        yield regrouped  # Here the input keeps its channels too, and `repair` fits the weights.


def _write_bias(context: StepContext, value: str) -> Iterator[Plan]:
    step = context.step
    inputs = step.inputs[: _bias_slot(step)]
    if value == "yes":
        inputs += (Tensor(context.y.shape[1:2], _bias_type(step, context.x.dtype.name), "weights"),)
    plan = context.replaced(step._replace(inputs=inputs))
    yield plan
    if value == "no" and context.x.shape[0] == 1 and WINDOW_IN_PADDING.read(context) == "yes":
        # Such a window now gives 0, as an element that was never written may. If a target has dropped the
        # window, a second image shows that by starting too early.
        yield resized(plan, 0, 2)


def redundant_attribute(name: str, given: Callable[[StepContext], Attrs], absent: Attrs) -> Feature:
    """Makes the feature of an attribute that may repeat what follows from the others.

    `given` computes the edit that spells it out for a step, and `absent` is the edit that removes it.
    """

    def read(context: StepContext) -> str:
        return "given" if name in context.attrs else "absent"

    def write(context: StepContext, value: str) -> list[Plan]:
        edit = given(context) if value == "given" else absent
        return [context.edited(**edit)]

    return Feature(name, ("absent", "given"), read, write, rare=("given",))


BIAS = switch(
    "bias",
    lambda context: context.step.operand(_bias_slot(context.step)),
    _write_bias,
    phrases={"yes": "a bias"},
    exactly=off_grid_bias_in_words,
    # A scale takes a bias off the grid of the sums.
    brought_about_by="qdq_scales",
    operand_name="B",
)
_GROUP = Feature(
    GROUP_ID,
    ("absent", "1", "gt1"),
    _read_group,
    _write_group,
    counted={"groups": ("gt1",)},
    phrases={"absent 1": "one group"},
)
_KERNEL_SHAPE = redundant_attribute(
    "kernel_shape", lambda context: {"kernel_shape": kernel_at(context)}, {"kernel_shape": None}
)
_OUTPUT_CHANNELS = count(
    "output_channels",
    lambda context: context.y.shape[1] // group_of(context),
    lambda context, maps: _with_maps(context, context.plan, maps),
    words="output channels",
    phrases={"gt1": "several output channels", "1": "one output channel per group"},
)


def conv_features(*own: Feature) -> tuple[Feature, ...]:
    """All the features of a convolution, given those that are its own."""
    return (*window_features(_GROUP, *own, _KERNEL_SHAPE), _OUTPUT_CHANNELS)


def draw_bias(choices: Choices, maps: int, dtype: str) -> list[Tensor]:
    """Draws a list that is empty or holds a bias. Some biases are all 0, which optimizers remove."""
    if not choices.chance(percent=42):
        return []
    if choices.chance(14):
        return [draw_zero_bias(choices, (maps,), dtype)]
    return [Tensor((maps,), dtype, "signed-weights")]


def draw_zero_bias(choices: Choices, shape: Shape, dtype: str) -> Tensor:
    """Draws a bias that is all 0, or that an optimizer could take for all 0."""
    if choices.chance(45):
        return Tensor(shape, dtype, np.zeros(1))
    return Tensor(shape, dtype, draw_nearly(choices, 0) * (_VISIBLE_INTEGER_BIAS if dtype == "int32" else 1))


def _draw_pointwise(choices: Choices, rank: int) -> tuple[Attrs, Shape]:
    """Draws the attributes and the kernel of a 1x1 layer, which now and then has strides or pads."""
    attrs: Attrs = {}
    if choices.chance(20):
        attrs["strides"] = (2,) * rank
    if choices.chance(20):
        attrs["pads"] = (1,) * (2 * rank)
    return attrs, (1,) * rank


def _draw_wide_groups(choices: Choices, channels: int, divisors: list[int]) -> tuple[int, int]:
    """Draws the number of groups of a wide layer, and the output channels of each."""
    few = choices.pick(divisors[1:3] or divisors)
    group = choices.pick((1, 1, channels, few))
    if group == channels and channels > 4:  # It is depthwise.
        return group, choices.pick((1, 1, 1, 2))
    return group, choices.pick(_WIDE_GROUPS if group > 1 else WIDE_CHANNELS)


class Conv(Window):
    """The Conv op, and the base class of the other convolutions.

    In the style "pointwise" it mostly has a 1x1 kernel, and in "zero bias" a bias that is 0 or nearly so.
    Steps in the style "shared bias" have one tensor as their bias, if they have as many output channels.
    """

    kin = "convolution"
    evaluate: Any = staticmethod(conv)
    order = 10  # After the pools, so a fault that they have too is named after one of them.
    channels = (1, 1, 2, 2, 3, 4, 4, 6)
    inexact_operands: Container[int] = (1, 2)
    operand_names: Sequence[str] = ("w", "b")
    operand_roles: Mapping[str, Sequence[int]] = {"weights": (1, 2)}
    output_channel_axis: int = 0
    """The axis of its weights that runs along the output channels."""
    features = conv_features(BIAS, *WEIGHT_FEATURES)
    misreadings: Sequence[type[Misreading]] = (
        *OF_ANY_WINDOW,
        FlippedKernel,
        StridedBeforePadded,
        BiasAtScaleOfSums,
        BiasRoundedToSums,
        IgnoredBias,
    )
    rule = (
        "Conv multiplies each window of the zero-padded input by the weights, sums over the channels of the "
        f"group, and adds the bias. {WINDOW_RULE}"
    )

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        earlier = request.shares_weights_with
        if earlier and (shared := weights_of(earlier)):
            return request.step(self, earlier.attrs, shared)
        x = request.x
        layer = draw_layer(choices, self.name, request)
        if request.style == "pointwise" and choices.chance(70):
            layer = _draw_pointwise(choices, len(x.shape) - 2)
        if layer is None:
            attrs, settings = draw_geometry(choices, self.name, request, margins=[])
            layer = self._fit(choices, attrs, settings, x.shape[2:])
        attrs, kernel = layer
        group, maps = self._draw_groups(choices, request, attrs, kernel)
        if group > 1 or choices.chance(30):
            attrs["group"] = group
        if choices.chance(55):
            attrs["kernel_shape"] = kernel
        signed = x.dtype != "uint8" and (request.sizes is not Sizes.CORNERS or choices.chance(50))
        shape = self._channel_sizes(x.shape[1], maps, group) + kernel
        weights = Tensor(shape, x.dtype, "signed-weights" if signed else "weights")
        operands = self._draw_operands(choices, request, weights, maps)
        if reads_dequantized(request):
            operands = draw_quantized(choices, request, operands, self.output_channel_axis)
        step = request.step(self, attrs, *operands)
        if request.style == "zero bias":
            bias = draw_zero_bias(choices, (maps,), _bias_type(step, x.dtype))
            return step.with_input(_bias_slot(step), bias)
        if request.style == "shared bias":
            bias = Tensor((maps,), _bias_type(step, x.dtype), "signed-weights", most=5, shared=True)
            return step.with_input(_bias_slot(step), bias)
        return step

    def _fit(
        self, choices: Choices, attrs: Attrs, settings: list[AxisSettings], sizes: Shape
    ) -> tuple[Attrs, Shape]:
        """Makes a drawn geometry fit the input's spatial sizes. Returns the attributes and the kernel."""
        if not is_same(attrs):
            settings = [
                fitted(along, size, wide_pads=True) for along, size in zip(settings, sizes, strict=True)
            ]
        return written(attrs, settings)

    def _draw_groups(
        self, choices: Choices, request: StepRequest, attrs: Attrs, kernel: Shape
    ) -> tuple[int, int]:
        """Draws the number of groups, and the number of output channels in all."""
        channels = request.x.shape[1]
        divisors = [n for n in range(1, channels + 1) if channels % n == 0]
        if request.sizes is Sizes.WIDE:
            group, per_group = _draw_wide_groups(choices, channels, divisors)
        else:
            group = choices.pick(divisors if request.sizes is Sizes.CORNERS else [1, 1, *divisors])
            per_group = choices.pick((1, 1, 2, 3))
        if request.keeps_shape:
            return group, channels
        if request.sizes is Sizes.BLOCK and choices.chance(45):
            # A fusion that tells axes by their sizes is fooled where there are as many channels as columns.
            with suppress(Undefined):
                width = self.output_sizes(Semantics(request.opset, {}), attrs, request.x.shape[2:], kernel)[
                    -1
                ]
                return math.gcd(group, width), width
        return group, group * per_group

    def _draw_operands(
        self, choices: Choices, request: StepRequest, weights: Tensor, maps: int
    ) -> list[Tensor]:
        """Draws all its constant operands, given the weights."""
        return [weights, *draw_bias(choices, maps, weights.dtype)]

    def gain(self, step: Step) -> float:
        """The number of products in one output element."""
        weights = weights_of(step)
        if weights is None:
            return 1
        return math.prod(weights.shape) / self._output_channels(weights.shape, step.attrs.get("group", 1))

    def _channel_sizes(self, channels: int, maps: int, group: int) -> Shape:
        """The first two sizes of its weights, for so many input and output channels."""
        return maps, channels // group

    def _output_channels(self, weights: Shape, group: int) -> int:
        """The output channels for weights of this shape, rounded up to a multiple of `group`."""
        return ceil_div(weights[0], group) * group

    def _output_type(self, inputs: Sequence[Any]) -> str:
        return inputs[0].dtype

    def input_channels(self, attrs: Attrs, weights: Sequence[Any]) -> int | None:
        if weights[1] is None:
            return None
        return weights[1] * attrs.get("group", 1)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x = inputs[0]
        weights = inputs[weight_slot(step)]
        sizes = self.output_sizes(sem, step.attrs, x.shape[2:], weights.shape[2:])
        maps = self._output_channels(weights.shape, step.attrs.get("group", 1))
        return [Tensor((x.shape[0], maps, *sizes), self._output_type(inputs))]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Makes the group divide the input's channels, and gives the constants the sizes and types
        to match.
        """
        x = inputs[0]
        weights = weights_of(step)
        if weights is None or len(x.shape) < 3 or x.shape[1] == 0:
            return step
        group = math.gcd(x.shape[1], step.attrs.get("group", 1))
        maps = self._output_channels(weights.shape, group)
        shape = self._channel_sizes(x.shape[1], maps, group) + weights.shape[2:]
        step = step.with_tensor(weight_slot(step), shape=shape)
        for slot in range(weight_slot(step) + 1, len(inputs)):
            if inputs[slot] is not None and len(inputs[slot].shape) == 1:  # It has a value per channel.
                step = step.with_tensor(slot, shape=(maps,))
        step = self._with_operand_types(step, inputs)
        return step.edit(group=group) if "group" in step.attrs else step

    def _with_operand_types(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Gives the weights and the bias the input's type."""
        for slot in range(1, len(inputs)):
            step = step.with_tensor(slot, dtype=inputs[0].dtype)
        return step

    def parameters(self, step: Step) -> list[Parameter]:
        """Adds `maps`, the output channels of one group, and `group` if there are several."""
        found = super().parameters(step)
        if weights := weights_of(step):
            group = step.attrs.get("group", 1)
            per_group = self._output_channels(weights.shape, group) // group
            found.append(Parameter("maps", 0, per_group, least=1, axis=1))
            if group > 1:
                found.append(Parameter("group", 0, group, least=2, axis=1, modest=2))
        return found

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        weights = weights_of(step)
        if weights is None or parameter.name not in ("maps", "group"):
            return super().with_parameter(step, parameter, value)
        if parameter.name == "maps":
            return self.with_maps(step, value)
        old_group = step.attrs.get("group", 1)
        per_group = self._output_channels(weights.shape, old_group) // old_group
        return self.with_maps(step, per_group, group=value).edit(group=value)

    def with_maps(self, step: Step, per_group: int, group: int | None = None) -> Step:
        """Resizes a step's constant weights for so many output channels in each of its, or so many,
        groups.
        """
        weights = weights_of(step)
        assert weights is not None
        if group is None:
            group = step.attrs.get("group", 1)
        channels = self.input_channels(step.attrs, weights.shape) or 1
        shape = self._channel_sizes(channels, per_group * group, group) + weights.shape[2:]
        return step.with_tensor(weight_slot(step), shape=shape)

    def plainest(self, like: Step, x: Tensor) -> Step:
        """This convolution with the windows of another step. `repair` then fits its weights to the input."""
        # A pool must have a kernel_shape, so only another convolution's is a choice worth keeping.
        kept = ("group", "kernel_shape") if weights_of(like) else ("group",)
        attrs, kernel = self.geometry_like(like, x, *kept)
        weights = Tensor((1, 1, *kernel), x.dtype, "weights")
        return like._replace(op=self.name, inputs=(like.inputs[0], weights), attrs=attrs)

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        channels_per_group = context.x.shape[1] // group_of(context)
        maps_per_group = context.y.shape[1] // group_of(context)

        def channels_of_group(at: int) -> range:
            first = at // maps_per_group * channels_per_group
            return range(first, first + channels_per_group)

        batch, _, *spatial = super().elements_read(context, sem)
        return [batch, channels_of_group, *spatial]


OPS = (Conv("Conv", fold_rule="Conv pads with 0, so only a Pad of 0 may be folded into it."),)
