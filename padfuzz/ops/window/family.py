"""The part of the interface that is the same for every op with a kernel."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import with_step
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Attrs, Family, Focus, Reader
from padfuzz.ops.core.features import Parameter, StepContext, pads_taken, paired, taken
from padfuzz.ops.core.semantics import Axis, Semantics
from padfuzz.ops.core.values import Invalid, Undefined
from padfuzz.ops.window.draw import is_same

WINDOW = "Window o reads the cells o * stride - begin + t * dilation"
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
    return 3 if step.op == "QLinearConv" else 1


def weights_of(step: Step) -> Tensor | None:
    weights = step.operand(weight_slot(step))
    return weights if isinstance(weights, Tensor) else None


def kernel_of(step: Step) -> Shape:
    """Empty if the weights that give it are not a constant."""
    return step.attrs.get("kernel_shape") or (weights.shape[2:] if (weights := weights_of(step)) else ())


def kernel_at(context: StepContext) -> Shape:
    step = context.step
    return kernel_of(step) or context.value(step.inputs[weight_slot(step)]).shape[2:]


def with_kernel(step: Step, kernel: Shape) -> Step:
    if weights := weights_of(step):
        step = step.with_tensor(weight_slot(step), shape=weights.shape[:2] + kernel)
    return step.edit(kernel_shape=kernel) if "kernel_shape" in step.attrs else step


def taps(axis: Axis, window: int) -> list[int]:
    return [window * axis.stride - axis.begin + tap * axis.dilation for tap in range(axis.kernel)]


class Window(Family):
    focus, lead_axes = Focus.WINDOW, 2
    fold_rule = ""
    """When a Pad may be folded into it."""
    neutral_fill: float | None = None
    """The value that its own padding stands for, unless that is 0."""
    outline = "its window"

    def place_windows(self, sem: Semantics, attrs: Attrs, sizes: Shape, kernel: Shape) -> list[Axis]:
        return sem.axes(Node(self.name, (), (), attrs), sizes, kernel)

    def output_sizes(self, sem: Semantics, attrs: Attrs, sizes: Shape, kernel: Shape) -> Shape:
        return tuple([axis.windows for axis in self.place_windows(sem, attrs, sizes, kernel)])

    def input_channels(self, attrs: Attrs, weights: Sequence[Any]) -> int | None:
        """How many it must be given, if its weights say."""
        return None

    def permitted_sizes(self, node: Node, opset: int, axis: int, size: int, kernel: int) -> list[int]:
        """The output sizes that the spec permits along one spatial axis; none if it does not say."""
        attrs = node.attrs | {name: (node.attrs[name][axis],) for name in _NEUTRAL if name in node.attrs}
        attrs |= {"pads": paired(attrs["pads"])[axis]} if "pads" in attrs else {}
        readings, sizes = [dict[str, str]()], list[int]()
        for reading in readings:
            sem = Semantics(opset, reading)
            try:
                sizes += self.output_sizes(sem, attrs, (size,), (kernel,))
            except Undefined as error:
                if error.args == ("zero-size",):
                    raise Invalid("the window is larger than its input") from error
                return []
            readings += [
                reading | {k: o} for k, options in sem.choices.items() if k not in reading for o in options
            ]
        return sizes

    def parameters(self, step: Step) -> list[Parameter]:
        kernel = kernel_of(step)
        found = [Parameter("kernel", i, k, 1, 2 + i, modest=2, most=4) for i, k in enumerate(kernel)]
        for name, least, modest in (
            ("strides", 1, 2),
            ("dilations", 1, 2),
            ("pads", 0, 1),
            ("output_padding", 0, 1),
            ("crop", 0, 1),
        ):
            numbers = enumerate(step.attrs.get(name, ()))
            found += [Parameter(name, i, n, least, 2 + i % (len(kernel) or 1), modest) for i, n in numbers]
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
        attrs |= {"pads": pads_taken(step.attrs["pads"], axes, 2)} if "pads" in step.attrs else {}
        return with_kernel(step, taken(kernel_of(step), axes, 1, 2)).edit(**attrs)

    def geometry_like(self, like: Step, x: Tensor, *more: str) -> tuple[Attrs, Shape]:
        """For `plainest`: the attributes that place another step's windows, and its kernel."""
        if not (kernel := kernel_of(like)):
            return {}, (1,) * (len(x.shape) - 2)
        shared = ("auto_pad", "strides", "dilations", "pads", *more)
        return {name: like.attrs[name] for name in shared if name in like.attrs}, kernel

    def counterparts(self, context: StepContext) -> Iterator[Plan]:
        """Each op folds a Pad of another value."""
        for index in context.plan.upstream(context.index):
            step = context.plan.steps[index]
            if step.op == "Pad" and step.attrs.get("value") in {None, -np.inf} - {self.neutral_fill}:
                fill = self.neutral_fill and np.float32(self.neutral_fill)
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

    def cells_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        spatial = [lambda at, axis=axis: taps(axis, at) for axis in self.axes(context, sem)]
        return [lambda at: [at], lambda at: [at], *spatial]

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        if wrong_shape and "auto_pad" in needs:
            return "SAME gives ceil(size / stride) windows whatever the dilation, and VALID pads nothing."
        if wrong_shape:
            return (
                "An axis has (size + pads - dilated kernel) / stride + 1 windows, rounded down, "
                "or with ceil_mode rounded up, less a last one that starts past the input."
            )
        return self.fold_rule if "Pad" in absorbed and self.fold_rule else self.rule
