"""GroupNormalization, and InstanceNormalization, in which each channel is a group of its own.

https://onnx.ai/onnx/operators/onnx__GroupNormalization.html
https://onnx.ai/onnx/operators/onnx__InstanceNormalization.html
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import resized
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops.core.base import Choices, Reader, StepRequest
from padfuzz.ops.core.features import Feature, Parameter, Sort, StepContext, attribute, condition
from padfuzz.ops.core.matrices import float_type
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Unknown, Value, require
from padfuzz.ops.statistics.axes import readers_over
from padfuzz.ops.statistics.family import (
    EPSILON_FEATURES,
    MISREADINGS,
    SQUARES_OVERFLOW,
    Normalization,
    bias_of,
    draw_epsilon,
    draw_scale,
)
from padfuzz.ops.statistics.standardizing import (
    SINGLE,
    Formula,
    coarser,
    row_statistics,
    standardized,
    stash_type,
)
from padfuzz.ops.window.features import PLANES

_PER_CHANNEL_SINCE = 21
"""Before this opset, GroupNormalization has a scale and a bias for each group, and no `stash_type`.

That version is deprecated, and onnx's checker refuses it. So it is judged, but not drawn.
"""
_STASH_TYPES = (*[None] * 9, 1, 1, 10, 11)  # ONNX's codes for float32, float16 and float64.
_GROUP_RULE = (
    "GroupNormalization standardizes each group of adjacent channels in each sample, "
    "and from opset 21 has a scale and a bias for each channel."
)


def _in_groups(
    sem: Semantics, node: Node, x: Value, operands: Sequence[Value], groups: int, accumulator: np.dtype
) -> Value:
    """Normalizes each group of each sample. The `operands`, a scale and a bias, are per channel or group."""
    batch, channels, *spatial = x.array.shape
    if channels == 0:
        raise Unknown("a normalization of no channels")
    grouped = x.moved(lambda a: a.reshape(batch, groups, channels // groups, math.prod(spatial)))
    scale, bias = (operand.moved(lambda a: a.reshape(groups, -1, 1)) for operand in operands)
    rows = row_statistics(sem, grouped, (2, 3), Formula.of(node, accumulator))
    return standardized(sem, grouped, rows, scale, bias).moved(lambda a: a.reshape(x.array.shape))


def instance_normalization(sem: Semantics, node: Node, x: Value, scale: Value, bias: Value) -> list[Value]:
    """Evaluates InstanceNormalization, whose sums may be taken in the type of its data, or in float32.

    It has no `stash_type`, whose default in the other normalizations is float32 even for float64 data.
    """
    dtype = float_type(node, x, scale, bias)
    if x.array.ndim == 2:
        raise Unknown("InstanceNormalization without a spatial axis")
    channels = x.array.shape[1]
    require(scale.array.shape == bias.array.shape == (channels,), "the scale and the bias are per channel")
    return [_in_groups(sem, node, x, (scale, bias), channels, coarser(dtype, SINGLE))]


def group_normalization(sem: Semantics, node: Node, x: Value, scale: Value, bias: Value) -> list[Value]:
    """Evaluates GroupNormalization."""
    dtype = float_type(node, x, scale, bias)
    groups = node.attrs["num_groups"]
    channels = x.array.shape[1]
    require(groups > 0 and channels % groups == 0, "num_groups must divide the number of channels")
    is_per_channel = sem.opset >= _PER_CHANNEL_SINCE
    require(
        scale.array.shape == bias.array.shape == (channels if is_per_channel else groups,),
        "the scale and the bias are per group before opset 21, and per channel from then on",
    )
    accumulator = stash_type(node, dtype) if is_per_channel else dtype
    return [_in_groups(sem, node, x, (scale, bias), groups, accumulator)]


class ScalePerGroup(Misreading):
    """the scale and the bias were per group, as before opset 21"""

    name = "scale-per-group"
    rule = _GROUP_RULE
    predicate = "apply scale and bias per group instead of per channel"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        groups = node.attrs["num_groups"]
        x, *operands = args
        return [x, *[v.moved(lambda a: np.repeat(a[:groups], len(a) // groups)) for v in operands]]


class GroupsAsGroupSize(Misreading):
    """num_groups were the number of channels in a group"""

    name = "groups-as-group-size"
    rule = _GROUP_RULE
    predicate = "read num_groups as the channels per group"
    implies = ("norm_group_size", "num_groups")

    @staticmethod
    def attributes(attrs: dict[str, Any], args: list[Any]) -> dict[str, Any]:
        return {"num_groups": args[0].array.shape[1] // attrs["num_groups"]}


class GroupPerChannel(Misreading):
    """each channel were a group of its own"""

    name = "group-per-channel"
    rule = _GROUP_RULE
    predicate = "normalize each channel alone instead of each group"

    @staticmethod
    def attributes(attrs: dict[str, Any], args: list[Any]) -> dict[str, Any]:
        return {"num_groups": args[0].array.shape[1]}


def _group_size(context: StepContext) -> int:
    return context.x.shape[1] // context.attrs.get("num_groups", context.x.shape[1])


def _group_of(size: int, channel: int) -> range:
    """The channels in the same group as one channel."""
    first = channel - channel % size
    return range(first, first + size)


def _write_groups(context: StepContext, value: str) -> Iterator[Plan]:
    groups = 1 if value == "1" else 2
    yield resized(context.edited(num_groups=groups), 1, groups * _group_size(context))
    yield context.edited(num_groups=groups)
    yield context.edited(num_groups=context.x.shape[1])


def _write_group_size(context: StepContext, value: str) -> Iterator[Plan]:
    size = 1 if value == "1" else 2
    yield resized(context.plan, 1, context.attrs["num_groups"] * size)
    yield context.edited(num_groups=max(1, context.x.shape[1] // size))


_BATCH, _CHANNELS = PLANES
_ONE_POSITION = condition(
    "norm_one_position", "spatial axes of size 1", lambda context: math.prod(context.x.shape[2:]) == 1
)


class _OverChannels(Normalization):
    """What the two ops share: an input with a batch and channels, and a scale and a bias for each channel."""

    lead_axes = 2

    def _draw_with(self, choices: Choices, request: StepRequest, **attrs: Any) -> Step:
        shape, dtype = request.x.shape[1:2], request.x.dtype
        step = request.step(self, {}, draw_scale(choices, shape, dtype), bias_of(shape, dtype))
        return step.edit(epsilon=draw_epsilon(choices), **attrs)

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        x = inputs[0]
        for slot in (1, 2):
            step = step.with_tensor(slot, shape=x.shape[1:2], dtype=x.dtype)
        return step

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        readers = readers_over(context.x.shape, range(2, context.x.ndim))
        readers[1] = partial(_group_of, _group_size(context))
        return readers


class InstanceNormalization(_OverChannels):
    """The InstanceNormalization op."""

    evaluate = staticmethod(instance_normalization)
    since = 6  # The first version takes only four axes.
    channels = (1, 2, 2, 3, 4)
    features = (*EPSILON_FEATURES, _BATCH, _CHANNELS, _ONE_POSITION, SQUARES_OVERFLOW)
    rule = "InstanceNormalization standardizes each channel of each sample, then scales and shifts it."

    def accepts(self, x: Tensor) -> bool:
        """A channel must have two elements, as the result would otherwise hide all that came before."""
        return super().accepts(x) and math.prod(x.shape[2:]) > 1

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        return self._draw_with(choices, request)


class GroupNormalization(_OverChannels):
    """The GroupNormalization op."""

    evaluate = staticmethod(group_normalization)
    since = _PER_CHANNEL_SINCE
    channels = (2, 3, 4, 4, 6, 6, 8)
    features = (
        *EPSILON_FEATURES,
        SQUARES_OVERFLOW,
        Feature(
            "num_groups",
            ("1", "gt1"),
            lambda context: "1" if context.attrs["num_groups"] == 1 else "gt1",
            _write_groups,
            phrases={"1": "one group", "gt1": "several groups"},
        ),
        Feature(
            "norm_group_size",
            ("1", "gt1"),
            lambda context: "1" if _group_size(context) == 1 else "gt1",
            _write_group_size,
            words="channels per group",
            sort=Sort.SIZE,
            phrases={"1": "one channel per group", "gt1": "several channels per group"},
        ),
        attribute(
            "stash_type",
            ("1", "10", "11"),
            "group_stash_type",
            words="stash_type",
            unusual=frozenset({"10", "11"}),
            phrases={"10": "stash_type float16", "11": "stash_type double", "10 11": "stash_type not float"},
        ),
        _BATCH,
        _ONE_POSITION,
    )
    misreadings = (*MISREADINGS, ScalePerGroup, GroupPerChannel, GroupsAsGroupSize)
    rule = _GROUP_RULE

    def accepts(self, x: Tensor) -> bool:
        return super().accepts(x) and math.prod(x.shape[1:]) > 1

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        """Mostly draws several groups of several channels, where the channel count allows that."""
        channels = request.x.shape[1]
        proper = [n for n in range(2, channels) if channels % n == 0]
        options = [1, *proper * 4]
        if math.prod(request.x.shape[2:]) > 1:
            options.append(channels)
        groups = choices.pick(options)
        return self._draw_with(choices, request, num_groups=groups, stash_type=choices.pick(_STASH_TYPES))

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Also lowers `num_groups` until it divides the channels."""
        channels = inputs[0].shape[1]
        groups = max(n for n in range(1, step.attrs["num_groups"] + 1) if channels % n == 0)
        return super().repair(step, inputs).edit(num_groups=groups)

    def parameters(self, step: Step) -> list[Parameter]:
        return [Parameter("num_groups", 0, step.attrs["num_groups"], least=1, axis=1, modest=2, most=4)]

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        return step.edit(num_groups=value)

    def size_problem(self, node: Node, x: Sequence[Any], y: Sequence[Any], known: Mapping[str, Any]) -> str:
        groups = node.attrs.get("num_groups", 0)
        if len(x) > 1 and x[1] is not None and groups > 0 and x[1] % groups:
            return f"cannot divide the channels of {{x}} into {groups} groups"
        return ""


OPS = (InstanceNormalization("InstanceNormalization"), GroupNormalization("GroupNormalization"))
