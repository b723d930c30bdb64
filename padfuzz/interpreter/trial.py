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

_GROWTH = ((1, 3), (0, 2), (1, 0))
"""What to add to the batch and to each spatial size for another input shape, in the order to try.

A constant in the model may pin either.
"""


class Trial:
    """A case together with its right answers, which are in `truth`.

    The constructor raises `Invalid`, `Undefined` or `Unknown` where the interpreter has no answer.
    `must_refuse` says that the case has an op that nobody defines, so that the only right answer is an error.
    """

    def __init__(self, case: Case, plan: Plan | None = None, *, strict: bool = False) -> None:
        self.case = case
        self._plan = plan
        self.strict = strict
        self.must_refuse = UNDEFINED_OP in [node.op for node in case.nodes]
        self.truth: Truth = interpret(case, strict=strict)

    @classmethod
    def of(cls, model: onnx.ModelProto, inputs: dict[str, np.ndarray], *, strict: bool = False) -> Trial:
        """Makes the trial of an ONNX model and its inputs. It has no plan."""
        return cls(decode(model, inputs, model.SerializeToString()), strict=strict)

    @property
    def plan(self) -> Plan:
        """The plan that the trial was built from."""
        assert self._plan is not None, "only a trial that was built from a plan can be edited"
        return self._plan

    @cached_property
    def steps(self) -> list[StepContext]:
        """Each step of its plan, with the values that flow through it."""
        plan = self.plan
        values = self.truth.values
        return [StepContext(plan, i, OPS[step.op], values) for i, step in enumerate(plan.steps)]

    def lifted(self, *, fold: bool = True) -> Plan:
        """Makes a plan of a case that was read from a model.

        With `fold`, what nodes compute from constants becomes a constant.
        """
        return lift(self.case, self.truth.values, fold=fold)

    def graph(self, suffix: str = "") -> bytes:
        """The serialized graph, with this suffix on every name, so that several can be joined in
        one model.
        """
        # A declared shape would take sides where the spec permits several.
        sized = self.case.declared and not self.strict and not self.truth.ambiguities & OF_THE_SHAPE
        return encode_graph(self.case, self.truth.values, sized=sized, suffix=suffix)

    @cached_property
    def hints(self) -> str:
        """The model's doc string, which tells an adapter how to run it: see `targets/hints.py`."""
        plan = self._plan
        if plan is None or not (plan.threaded or plan.rerun):
            return self.case.hints
        hints = ["padfuzz: threaded."] if plan.threaded else []
        shape = self._other_shape() if plan.rerun and plan.symbolic else None
        if shape is not None:
            hints.append(f"padfuzz: first at {'x'.join(map(str, shape))}.")
        return " ".join(hints)

    def _other_shape(self) -> tuple[int, ...] | None:
        """A larger shape of the first input at which the model is valid too, if one is found.

        The channels stay, since they are never symbolic.
        """
        name, x = next(iter(self.case.inputs.items()))
        if x.size == 0 or x.ndim == 0:
            return None
        for batch, length in _GROWTH:
            shape = (x.shape[0] + batch, *x.shape[1:2], *[size + length for size in x.shape[2:]])
            with suppress(Invalid, Undefined, Unknown):
                truth = interpret(self.case._replace(inputs=self.case.inputs | {name: np.resize(x, shape)}))
                if shape != x.shape and truth.ambiguities <= self.truth.ambiguities:
                    return shape
        return None

    @cached_property
    def model(self) -> bytes:
        """The serialized model that a target is given."""
        return self.case.source or encode_model(self.case.opset, self.graph(), hints=self.hints)

    @cached_property
    def fingerprint(self) -> int:
        """A hash of the model and its inputs, which tells trials apart within one process."""
        return hash((self.model, *[(x.shape, x.tobytes()) for x in self.case.inputs.values()]))

    @property
    def expected(self) -> list[np.ndarray]:
        """The outputs of the first answer, which follows the spec's newest text."""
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
