"""A trial whose answers are computed only if they turn out to be needed.

A graph that an optimizer leaves alone is right whatever it computes. To write its model takes only the shapes
and types of its values, and each op can tell those without computing an element.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from padfuzz.interpreter.run import Truth
from padfuzz.interpreter.trial import Trial
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.model.plan import Plan, Tensor
from padfuzz.ops import CONSTANT, DRAWN, OF_THE_SHAPE
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Invalid, Undefined, Unknown
from padfuzz.plans.build import build


def _placeholder(tensor: Tensor) -> np.ndarray:
    """An array of a tensor's shape and type, whose elements are all one zero in memory."""
    strides = (0,) * len(tensor.shape)
    return np.ndarray(tensor.shape, tensor.dtype, bytes(8), strides=strides)


class DeferredTrial(Trial):
    """The trial of a plan, before it is interpreted. `interpreted` is the same trial with its answers.

    Its own `truth` has no answers, and has placeholders for what the steps compute. It may be given to a
    target only if it `can_be_written`.
    """

    def __init__(self, plan: Plan, *, strict: bool = False) -> None:
        self.case = build(plan)
        self._plan = plan
        self.strict = strict
        self.must_refuse = any(step.op == UNDEFINED_OP for step in plan.steps)

    @cached_property
    def interpreted(self) -> Trial | None:
        """The trial with its answers, or None if the spec gives it none."""
        try:
            trial = Trial(self.case, self.plan, strict=self.strict)
        except (Invalid, Undefined, Unknown):
            return None
        if "model" in vars(self):  # It has been written, and need not be again.
            trial.model = self.model
        return trial

    @cached_property
    def truth(self) -> Truth:  # type: ignore[override]
        """The shapes and types of the values, without answers. Raises Invalid, Undefined or Unknown."""
        case = self.case
        values = case.initializers | case.inputs
        values |= {node.outputs[0]: node.attrs["value"] for node in case.nodes if node.op == CONSTANT}
        types = dict(self.plan.feeds)
        sem = Semantics(case.opset, {}, strict=self.strict)
        for step in self.plan.steps:
            inputs = [types.get(x) if isinstance(x, str) else x for x in step.inputs]
            for name, y in zip(step.outputs, DRAWN[step.op].infer(step, inputs, sem), strict=False):
                if name:
                    types[name] = y
                    values[name] = _placeholder(y)
        return Truth([], frozenset(sem.notes), values)

    @cached_property
    def can_be_written(self) -> bool:
        """Whether its model is that of `interpreted`: all that it declares is known without interpreting."""
        case, plan = self.case, self.plan
        if self.must_refuse or any(step.op not in DRAWN for step in plan.steps):
            return False
        if case.symbolic and (case.declared or plan.rerun):
            return False  # Such a model tells of its values at another size.
        try:
            truth = self.truth
        except (Invalid, Undefined, Unknown):
            return False
        declared = list(case.outputs)
        if case.declared or case.value_info == "symbolic":
            declared += case.inner_names
        declared += [step.outputs[0] for step in plan.steps]
        return not truth.ambiguities & OF_THE_SHAPE and all(name in truth.values for name in declared)


def with_answers(trial: Trial) -> Trial | None:
    """Any trial in the form that holds its answers, or None if it turns out to have none."""
    return trial.interpreted if isinstance(trial, DeferredTrial) else trial
