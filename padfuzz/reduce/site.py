"""A site: one step of a trial, with what is needed to describe it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from padfuzz.interpreter import Invalid, Undefined
from padfuzz.interpreter.semantics import Axis, Semantics
from padfuzz.interpreter.trial import Trial
from padfuzz.model.case import GLOBAL_POOLS, WINDOWED, Node
from padfuzz.model.plan import Plan, Tensor


def plan_of(trial: Trial) -> Plan:
    assert trial.plan is not None, "only a trial that was built from a plan can be edited"
    return trial.plan


class Site:
    def __init__(self, trial: Trial, index: int) -> None:
        self.trial, self.index, self.plan = trial, index, plan_of(trial)
        self.step = self.plan.steps[index]
        self.op, self.attrs = self.step.op, self.step.attrs
        self.windowed = self.op in WINDOWED

    def value(self, operand: str | Tensor) -> np.ndarray:
        if isinstance(operand, Tensor):
            return operand.array()
        # A trial that shared a batch has a suffix on every name.
        suffix = self.trial.case.outputs[0].removeprefix(self.plan.outputs[0])
        return self.trial.truth.values[operand + suffix]

    @cached_property
    def x(self) -> np.ndarray:
        return self.value((self.step.inputs or self.step.outputs)[0])

    @cached_property
    def y(self) -> np.ndarray:
        return self.value(self.step.outputs[0])

    @cached_property
    def kernel(self) -> tuple[int, ...]:
        if not self.windowed:
            return ()
        return self.step.kernel or self.value(self.step.inputs[self.step.weight_slot]).shape[2:]

    @cached_property
    def axes(self) -> list[Axis]:
        """A pool's or convolution's geometry, with auto_pad worked out."""
        if self.op == "ConvTranspose":
            return self._transposed_axes()
        if not self.windowed:
            return []
        try:
            return Semantics(self.plan.opset, {}).axes(
                Node(self.op, (), (), self.attrs), self.x.shape[2:], self.kernel
            )
        except (Invalid, Undefined):
            return []

    def _transposed_axes(self) -> list[Axis]:
        rank, axes = len(self.kernel), []
        for i, (n, k, out) in enumerate(zip(self.x.shape[2:], self.kernel, self.y.shape[2:], strict=True)):
            s, d = (self.attrs.get(name, (1,) * rank)[i] for name in ("strides", "dilations"))
            total = s * (n - 1) + self.attrs.get("output_padding", (0,) * rank)[i] + (k - 1) * d + 1 - out
            begin = total // 2 if self.attrs.get("auto_pad") == "SAME_UPPER" else total - total // 2
            if "pads" in self.attrs and "output_shape" not in self.attrs:
                begin = self.attrs["pads"][i]
            axes.append(Axis(out, k, s, d, begin, total - begin, n))
        return axes

    @cached_property
    def pads(self) -> list[tuple[int, int]]:
        """(begin, end) for each axis that the step can pad."""
        if self.op == "Pad":
            pads = self.attrs.get("pads", ())
            return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))
        return [(max(axis.begin, 0), max(axis.end, 0)) for axis in self.axes]


def main_step(plan: Plan) -> int:
    """The step that a case is about: its last pool or convolution, or else its last Pad or Reshape."""
    ranks = [
        2 if step.op in WINDOWED + GLOBAL_POOLS else step.op in ("Pad", "Reshape") for step in plan.steps
    ]
    return max(range(len(ranks)), key=lambda i: (ranks[i], i))
