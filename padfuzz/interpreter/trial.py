"""A trial: a case with its right answers, ready to hand to a target."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import numpy as np
import onnx

from padfuzz.interpreter.run import Truth, interpret
from padfuzz.model.case import UNDEFINED_OP, Case
from padfuzz.model.decode import decode
from padfuzz.model.encode import encode_graph, encode_model
from padfuzz.model.plan import Plan
from padfuzz.model.schema import fits_schemas
from padfuzz.ops import OPS
from padfuzz.ops.core.ambiguities import OF_THE_SHAPE
from padfuzz.ops.core.features import StepContext
from padfuzz.ops.core.values import Invalid, Undefined, Unknown
from padfuzz.plans.build import build
from padfuzz.plans.lift import lift

_GROWTH = ((1, 3), (0, 2), (1, 0))  # of the batch and of each length; a constant may pin either


class Trial:
    """Raises Invalid, Undefined or Unknown where the interpreter has no answer."""

    def __init__(self, case: Case, plan: Plan | None = None, *, strict: bool = False) -> None:
        self.case, self._plan, self.strict = case, plan, strict
        self.must_refuse = UNDEFINED_OP in [node.op for node in case.nodes]
        self.truth: Truth = interpret(case, strict=strict)

    @classmethod
    def of(cls, model: onnx.ModelProto, inputs: dict[str, np.ndarray], *, strict: bool = False) -> Trial:
        return cls(decode(model, inputs, model.SerializeToString()), strict=strict)

    @property
    def plan(self) -> Plan:
        assert self._plan is not None, "only a trial that was built from a plan can be edited"
        return self._plan

    @cached_property
    def steps(self) -> list[StepContext]:
        plan, values = self.plan, self.truth.values
        return [StepContext(plan, i, OPS[step.op], values) for i, step in enumerate(plan.steps)]

    def lifted(self, *, fold: bool = True) -> Plan:
        """The plan of a case that was read from a model."""
        return lift(self.case, self.truth.values, fold=fold)

    def graph(self, suffix: str = "") -> bytes:
        # A declared shape would take sides where the spec permits several.
        sized = self.case.declared and not self.strict and not self.truth.ambiguities & OF_THE_SHAPE
        return encode_graph(self.case, self.truth.values, sized=sized, suffix=suffix)

    @cached_property
    def hints(self) -> str:
        """See `targets/hints.py`."""
        plan = self._plan
        if plan is None or not (plan.threaded or plan.rerun):
            return self.case.hints
        hints = ["padfuzz: threaded."] if plan.threaded else []
        if plan.rerun and plan.symbolic and (shape := self._other_shape()):
            hints.append(f"padfuzz: first at {'x'.join(map(str, shape))}.")
        return " ".join(hints)

    def _other_shape(self) -> tuple[int, ...] | None:
        """A larger first input at which the model is valid too. Its channels are not symbolic."""
        name, x = next(iter(self.case.inputs.items()))
        for batch, length in _GROWTH if x.size and x.ndim else ():
            shape = tuple(n + (batch, 0, length)[min(axis, 2)] for axis, n in enumerate(x.shape))
            with suppress(Invalid, Undefined, Unknown):
                truth = interpret(self.case._replace(inputs=self.case.inputs | {name: np.resize(x, shape)}))
                if shape != x.shape and truth.ambiguities <= self.truth.ambiguities:
                    return shape
        return None

    @cached_property
    def model(self) -> bytes:
        return self.case.source or encode_model(self.case.opset, self.graph(), hints=self.hints)

    @cached_property
    def fingerprint(self) -> int:
        return hash((self.model, *[(x.shape, x.tobytes()) for x in self.case.inputs.values()]))

    @property
    def expected(self) -> list[np.ndarray]:
        return [value.array for value in self.truth.answers[0].outputs]


def from_plan(plan: Plan, *, strict: bool = False) -> Trial:
    """The trial of a plan that is known to be valid."""
    return Trial(build(plan), plan, strict=strict)


def try_from_plan(plan: Plan, *, strict: bool = False) -> Trial | None:
    """The trial of an edited plan, or None if the edit left it invalid or without an answer."""
    try:
        trial = from_plan(plan, strict=strict)
    except (Invalid, Undefined, Unknown):
        return None
    return trial if fits_schemas(trial.case, trial.truth.values) else None
