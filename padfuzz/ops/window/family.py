"""`Window`, the base class of the pools and the convolutions, and access to a step's kernel and weights."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import with_step
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Attrs, Family, Focus, Reader, same_position
from padfuzz.ops.core.features import Parameter, StepContext, pads_taken, paired, taken
from padfuzz.ops.core.semantics import Axis, Semantics, is_same
from padfuzz.ops.core.values import Invalid, Undefined

WINDOW_RULE = "Along each axis, window i starts at i * stride - pad_begin, and steps by the dilation."
"""The end of the rule of each op with a kernel."""
_NEUTRAL = {
    "kernel_shape": 1,
    "strides": 1,
    "dilations": 1,
    "output_padding": 0,
    "output_shape": 1,
    "crop": 0,
}
"""The attributes with one number for each spatial axis, and the number that does nothing."""


def weight_slot(step: Step | Node) -> int:
    """The index of a convolution's weights among its operands."""
    return 3 if step.op == "QLinearConv" else 1


def weights_of(step: Step) -> Tensor | None:
    """A convolution's weights, if they are a constant."""
    weights = step.operand(weight_slot(step))
    return weights if isinstance(weights, Tensor) else None


def kernel_of(step: Step) -> Shape:
    """A step's kernel shape. It is empty if only weights that are not a constant give it."""
    if kernel := step.attrs.get("kernel_shape"):
        return kernel
    weights = weights_of(step)
    return weights.shape[2:] if weights else ()


def kernel_at(context: StepContext) -> Shape:
    """A step's kernel shape, also where its weights are computed or are a graph input."""
    step = context.step
    return kernel_of(step) or context.value(step.inputs[weight_slot(step)]).shape[2:]


def with_kernel(step: Step, kernel: Shape) -> Step:
    """The step with another kernel shape, in its weights and in its attribute, if it has either."""
    if weights := weights_of(step):
        step = step.with_tensor(weight_slot(step), shape=weights.shape[:2] + kernel)
    return step.edit(kernel_shape=kernel) if "kernel_shape" in step.attrs else step


def taps(axis: Axis, window: int) -> list[int]:
    """The input positions that one window reads along an axis. Some may lie in the padding."""
    return [window * axis.stride - axis.begin + tap * axis.dilation for tap in range(axis.kernel)]


def _size_rule(needs: Collection[str]) -> str:
    """The rule for the number of windows, for a fault that needs these features."""
    if "auto_pad" in needs:
        return (
            "With auto_pad SAME_UPPER or SAME_LOWER, each spatial axis of the output has "
            "ceil(input_size / stride) elements. With VALID, nothing is padded."
        )
    rule = (
        "Each spatial axis of the output has "
        "(input_size + pad_begin + pad_end - dilation * (kernel - 1) - 1) / stride + 1 elements"
    )
    if "ceil_mode" in needs:
        return (
            f"{rule}, rounded up with ceil_mode=1. From opset 22, MaxPool and AveragePool then drop a last "
            "window that would start in the end padding."
        )
    return f"{rule}, rounded down."


class Window(Family):
    """An op that slides a kernel over the spatial axes of its input."""

    focus = Focus.WINDOW
    lead_axes = 2
    fold_rule: str = ""
    """The rule that says when a Pad may be folded into it."""
    neutral_fill: float | None = None
    """The value that its own padding stands for, unless that is 0."""
    outline = "its window"

    def place_windows(self, sem: Semantics, attrs: Attrs, sizes: Shape, kernel: Shape) -> list[Axis]:
        """The windows along each spatial axis, for an input of these spatial sizes."""
        return sem.axes(Node(self.name, (), (), attrs), sizes, kernel)

    def output_sizes(self, sem: Semantics, attrs: Attrs, sizes: Shape, kernel: Shape) -> Shape:
        """The output's spatial sizes, for an input of these spatial sizes."""
        return tuple([axis.windows for axis in self.place_windows(sem, attrs, sizes, kernel)])

    def input_channels(self, attrs: Attrs, weights: Sequence[Any]) -> int | None:
        """The number of input channels that weights of this shape call for, or None if they do not say."""
        return None

    def permitted_sizes(self, node: Node, opset: int, axis: int, size: int, kernel: int) -> list[int]:
        """The output sizes that the spec permits along one spatial axis.

        It is empty if the spec does not say.
        """
        attrs = node.attrs | {name: (node.attrs[name][axis],) for name in _NEUTRAL if name in node.attrs}
        if "pads" in attrs:
            attrs["pads"] = paired(attrs["pads"])[axis]
        sizes: list[int] = []
        readings: list[dict[str, str]] = [{}]
        for reading in readings:  # The list grows as ambiguities are met.
            sem = Semantics(opset, reading)
            try:
                sizes += self.output_sizes(sem, attrs, (size,), (kernel,))
            except Undefined as error:
                if error.args == ("zero-size",):
                    raise Invalid("the window is larger than its input") from error
                return []
            for key, options in sem.choices.items():
                if key not in reading:
                    readings += [reading | {key: option} for option in options]
        return sizes

    def parameters(self, step: Step) -> list[Parameter]:
        kernel = kernel_of(step)
        found = [
            Parameter("kernel", i, k, least=1, axis=2 + i, modest=2, most=4) for i, k in enumerate(kernel)
        ]
        for name in ("strides", "dilations", "pads", "output_padding", "crop"):
            least = _NEUTRAL.get(name, 0)
            for i, number in enumerate(step.attrs.get(name, ())):
                axis = 2 + i % max(len(kernel), 1)  # The pads go through the axes twice.
                found.append(Parameter(name, i, number, least, axis, modest=least + 1))
        return found

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        if parameter.name == "kernel":
            return with_kernel(step, parameter.put(kernel_of(step), value))
        return super().with_parameter(step, parameter, value)

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        attrs = {
            name: taken(step.attrs[name], axes, one, 2)
            for name, one in _NEUTRAL.items()
            if name in step.attrs
        }
        if "pads" in step.attrs:
            attrs["pads"] = pads_taken(step.attrs["pads"], axes, 2)
        return with_kernel(step, taken(kernel_of(step), axes, 1, 2)).edit(**attrs)

    def geometry_like(self, like: Step, x: Tensor, *more: str) -> tuple[Attrs, Shape]:
        """For `plainest`: the attributes that position another step's windows, and its kernel.

        `more` names further attributes to keep.
        """
        if not (kernel := kernel_of(like)):
            return {}, (1,) * (len(x.shape) - 2)
        shared = ("auto_pad", "strides", "dilations", "pads", *more)
        return {name: like.attrs[name] for name in shared if name in like.attrs}, kernel

    def counterparts(self, context: StepContext) -> Iterator[Plan]:
        """The case with each earlier Pad filling with the value that this op can absorb: -inf or else 0."""
        fill = None if self.neutral_fill is None else np.float32(self.neutral_fill)
        for index in context.plan.upstream(context.index):
            step = context.plan.steps[index]
            if step.op != "Pad":
                continue
            value = step.attrs.get("value")
            if value in (None, -np.inf) and value != self.neutral_fill:
                yield with_step(context.plan, index, step.edit(value=fill))

    def axes(self, context: StepContext, sem: Semantics) -> list[Axis]:
        try:
            return self.place_windows(sem, context.attrs, context.x.shape[2:], kernel_at(context))
        except (Invalid, Undefined):
            return []

    def pads(self, context: StepContext) -> list[tuple[int, int]]:
        if is_same(context.attrs) or "output_shape" in context.attrs:
            return [(max(axis.begin, 0), max(axis.end, 0)) for axis in context.axes]
        return paired(context.attrs.get("pads") or (0, 0) * (context.x.ndim - 2))

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        return [same_position, same_position, *[partial(taps, axis) for axis in self.axes(context, sem)]]

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        if wrong_shape:
            return _size_rule(needs)
        # A Pad fills with 0 by default. If that is the op's own padding, only another value breaks the rule.
        has_wrong_fill = ("pad_value" in needs) == (self.neutral_fill in (None, 0))
        is_about_the_fill = has_wrong_fill and "indices" not in needs  # A fold moves indices with any fill.
        return self.fold_rule if "Pad" in absorbed and self.fold_rule and is_about_the_fill else self.rule
