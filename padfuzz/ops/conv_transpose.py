"""ConvTranspose: https://onnx.ai/onnx/operators/onnx__ConvTranspose.html

It builds on `conv.py`. What it computes is in `window/convolving.py`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from padfuzz.model.case import Node
from padfuzz.model.plan import Shape, Step
from padfuzz.ops.conv import BIAS, Conv, FlippedKernel, IgnoredBias, conv_features, redundant_attribute
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, Reader, Writer
from padfuzz.ops.core.features import StepContext
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Axis, Semantics, ceil_div, is_same
from padfuzz.ops.window.convolving import transposed_axes, uncropped_sizes
from padfuzz.ops.window.draw import AxisSettings, written
from padfuzz.ops.window.family import kernel_of, taps
from padfuzz.ops.window.features import per_axis
from padfuzz.ops.window.misreadings import OF_ANY_WINDOW
from padfuzz.ops.window.weights import WEIGHT_FEATURES, BiasAtScaleOfSums


def _crop(full: Sequence[int], output_shape: Sequence[int]) -> Shape:
    """What an output_shape takes off each axis of the uncropped output."""
    return tuple([whole - kept for whole, kept in zip(full, output_shape, strict=False)])


def _output_shape_for(attrs: Attrs, sizes: Shape, kernel: Shape, crop: Sequence[int]) -> Attrs:
    """The attributes `output_shape` and `crop` that take as much of this crop off the output as is valid."""
    full = uncropped_sizes(attrs, sizes, kernel)
    # onnx's shape inference wants an output at least as large as the input.
    shape = tuple([max(size, whole - less) for size, whole, less in zip(sizes, full, crop, strict=True)])
    return {"output_shape": shape, "crop": _crop(full, shape)}


def _present_output_shape(context: StepContext) -> Attrs:
    """The attributes `output_shape` and `crop` that spell out the output which a step has now."""
    return {"output_shape": context.y.shape[2:], "crop": tuple(begin + end for begin, end in context.pads)}


def _inputs_reaching(axis: Axis, at: int) -> list[int]:
    """The `Reader` of a spatial axis: the input positions whose windows cover this output position."""
    return [i for i in range(axis.windows) if at in taps(axis, i)]


class OutputShapeWithoutPads(Misreading):
    """output_shape only cut off the end, and the pads at the beginning were as given"""

    name = "output-shape-without-pads"
    rule = "What ConvTranspose's output_shape takes off is split between both ends, as pads."
    predicate = "crop only the end for output_shape instead of deriving pads"
    implies = ("output_shape",)

    @staticmethod
    def attributes(attrs: Attrs, args: list[Any]) -> Attrs:
        if "output_shape" not in attrs or is_same(attrs):
            return {}
        full = uncropped_sizes(attrs, args[0].array.shape[2:], args[1].array.shape[2:])
        totals = _crop(full, attrs["output_shape"])
        begins = tuple(attrs.get("pads", (0,) * len(totals))[: len(totals)])
        ends = tuple(total - begin for total, begin in zip(totals, begins, strict=True))
        return {"output_shape": None, "auto_pad": None, "pads": begins + ends}


class IgnoredOutputPadding(Misreading):
    """output_padding were not given"""

    name = "ignored-output-padding"
    rule = "ConvTranspose's output_padding lengthens the end of each axis, before output_shape crops it."
    predicate = "ignore output_padding"
    implies = ("output_padding",)

    @staticmethod
    def attributes(attrs: Attrs, args: list[Any]) -> Attrs:
        if "output_shape" not in attrs:
            return {"output_padding": None}
        # An output_shape that is then too long is still filled up at the end.
        bare = {name: value for name, value in attrs.items() if name != "output_padding"}
        full = uncropped_sizes(bare, args[0].array.shape[2:], args[1].array.shape[2:])
        return {
            "output_padding": tuple(max(n - m, 0) for n, m in zip(attrs["output_shape"], full, strict=True))
        }


class ConvTranspose(Conv):
    """The ConvTranspose op.

    Beside `output_shape`, its step holds `crop`: what that shape takes off each axis. An edit that changes
    the input keeps the crop, and `repair` computes the shape anew.
    """

    crops_output = True
    outline = "the inputs that add to it"
    output_channel_axis = 1
    features = conv_features(
        BIAS,
        *WEIGHT_FEATURES,
        per_axis("output_padding", 0),
        redundant_attribute("output_shape", _present_output_shape, {"output_shape": None, "crop": None}),
    )
    misreadings = (
        *OF_ANY_WINDOW,
        FlippedKernel,
        BiasAtScaleOfSums,
        IgnoredBias,
        misread(
            "ignored-output-shape",
            "output_shape were not given",
            "ConvTranspose's output_shape decides the output's size, and the pads follow from it.",
            {"output_shape": None},
            predicate="use pads as given instead of deriving them from output_shape",
            implies=("output_shape",),
        ),
        OutputShapeWithoutPads,
        IgnoredOutputPadding,  # It comes after the wider one, which wins where no case tells them apart.
        misread(
            "output-shape-crops-the-end",
            "the odd element that output_shape crops were at the end",
            "From opset 11, ConvTranspose crops the odd element at the beginning, except under SAME_UPPER.",
            lambda attrs: {"auto_pad": "SAME_UPPER", "pads": None} if "output_shape" in attrs else {},
            predicate="crop output_shape's odd element at the wrong end",
            implies=("output_shape",),
        ),
    )
    rule = (
        "ConvTranspose adds input element i times kernel element k to the output at "
        "i * stride + k * dilation - pad_begin, within each group, and then adds the bias."
    )

    def _fit(
        self, choices: Choices, attrs: Attrs, settings: list[AxisSettings], sizes: Shape
    ) -> tuple[Attrs, Shape]:
        """Lowers the pads so that some output is left, and draws output_padding and output_shape."""
        fitting = []
        for size, (kernel, stride, dilation, begin, end) in zip(sizes, settings, strict=True):
            if is_same(attrs):
                # A kernel shorter than the stride would need negative pads: the ambiguity "transpose-split".
                kernel = max(kernel, ceil_div(stride - 1, dilation) + 1)
            last = stride * (size - 1) + (kernel - 1) * dilation
            begin = min(begin, last)
            fitting.append(AxisSettings(kernel, stride, dilation, begin, min(end, last - begin)))
        attrs, kernel_shape = written(attrs, fitting)
        if not is_same(attrs) and choices.chance(35):
            attrs["output_padding"] = tuple([choices.pick(range(along.stride)) for along in fitting])
        if attrs.get("auto_pad", "NOTSET") == "NOTSET" and choices.chance(25):
            attrs.pop("pads", None)
            crop = [choices.pick((0, 1, 2, 2)) for _ in sizes]
            attrs |= _output_shape_for(attrs, sizes, kernel_shape, crop)
        return attrs, kernel_shape

    def _channel_sizes(self, channels: int, maps: int, group: int) -> Shape:
        return channels, maps // group

    def _output_channels(self, weights: Shape, group: int) -> int:
        return weights[1] * group

    def input_channels(self, attrs: Attrs, weights: Sequence[Any]) -> int | None:
        return weights[0]

    def place_windows(self, sem: Semantics, attrs: Attrs, sizes: Shape, kernel: Shape) -> list[Axis]:
        axes, _ = transposed_axes(sem, Node(self.name, (), (), attrs), sizes, kernel)
        return axes

    def output_sizes(self, sem: Semantics, attrs: Attrs, sizes: Shape, kernel: Shape) -> Shape:
        return tuple([axis.size for axis in self.place_windows(sem, attrs, sizes, kernel)])

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        return step.edit(crop=None).attrs, []

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        if "output_shape" not in node.attrs:
            return node.attrs
        full = uncropped_sizes(node.attrs, operands[0].shape[2:], operands[1].shape[2:])
        return node.attrs | {"crop": _crop(full, node.attrs["output_shape"])}

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        step = super().repair(step, inputs)
        sizes = inputs[0].shape[2:]
        if output_padding := step.attrs.get("output_padding"):
            strides = step.attrs.get("strides", (1,) * len(sizes))
            lowered = tuple(
                min(more, stride - 1) for more, stride in zip(output_padding, strides, strict=True)
            )
            step = step.edit(output_padding=lowered)
        if "crop" in step.attrs:
            kernel = kernel_of(step) or inputs[1].shape[2:]
            step = step.edit(**_output_shape_for(step.attrs, sizes, kernel, step.attrs["crop"]))
        return step

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        batch, channels, *_ = super().elements_read(context, sem)
        return [batch, channels, *[partial(_inputs_reaching, axis) for axis in context.axes]]

    def is_unusual(self, context: StepContext) -> bool:
        # PyTorch settles the output's size with output_padding, and TensorFlow with output_shape.
        return "output_shape" in context.attrs and any(context.attrs.get("output_padding", ()))

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        full_size = "stride * (input_size - 1) + output_padding + dilation * (kernel - 1) + 1"
        if "output_shape" in needs and wrong_shape:
            return "If output_shape is given, it is the size of ConvTranspose's output."
        if "output_shape" in needs:
            return (
                f"{self.rule} With output_shape, the total padding is {full_size} - output_shape, "
                "and is split between both ends."
            )
        if wrong_shape and "auto_pad" in needs:
            return (
                "With auto_pad SAME_UPPER or SAME_LOWER, each spatial axis of the output has "
                "input_size * stride elements. With VALID, nothing is padded."
            )
        if wrong_shape:
            return f"Each spatial axis of the output has {full_size} - pad_begin - pad_end elements."
        return self.rule


AMBIGUITIES = (
    Ambiguity(
        "transpose-split",
        Permits.SEVERAL_SHAPES,
        "The spec does not say how ConvTranspose splits a negative total padding. Before opset 11, its "
        "formula puts the odd element at the other end than later ones do.",
    ),
    Ambiguity(
        "same-output-padding",
        Permits.SEVERAL_SHAPES,
        "Under SAME, ConvTranspose's output_padding leaves the size alone by the text, and adds to it by "
        "shape inference.",
    ),
)
OPS = (ConvTranspose("ConvTranspose"),)
