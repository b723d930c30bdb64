"""A trial: a case with its right answers, ready to hand to a target."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import onnx

from padfuzz.interpreter.declared_shapes import Values, declared_shapes, values_at_another_size
from padfuzz.interpreter.run import Truth, interpret
from padfuzz.model.case import UNDEFINED_OP, Case
from padfuzz.model.decode import decode
from padfuzz.model.encode import encode_graph, encode_model
from padfuzz.model.plan import Plan
from padfuzz.model.schema import fits_schemas
from padfuzz.ops import OF_THE_SHAPE, OPS
from padfuzz.ops.core.features import StepContext
from padfuzz.ops.core.values import Invalid, Undefined, Unknown
from padfuzz.plans.build import build
from padfuzz.plans.lift import lift


class Trial:
    """A case together with its right answers, which are in `truth`.

    The constructor raises `Invalid`, `Undefined` or `Unknown` where the interpreter has no answer. If
    the `truth` of a case with the same nodes and values is given, nothing is interpreted.
    `must_refuse` says that the case has an op that nobody defines, so that the only right answer is an error.
    """

    def __init__(
        self, case: Case, plan: Plan | None = None, *, strict: bool = False, truth: Truth | None = None
    ) -> None:
        self.case = case
        self._plan = plan
        self.strict = strict
        self.must_refuse = UNDEFINED_OP in [node.op for node in case.nodes]
        self.truth: Truth = truth or interpret(case, strict=strict)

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
        other = self._at_another_size if sized else None
        shapes = declared_shapes(self.case, self.truth.values, other, sized=sized)
        return encode_graph(self.case, self.truth.values, shapes, suffix)

    @cached_property
    def _at_another_size(self) -> Values | None:
        return values_at_another_size(self.case, self.truth) if self.case.symbolic else None

    @cached_property
    def hints(self) -> str:
        """The model's doc string, which tells an adapter how to run it: see `targets/hints.py`."""
        plan = self._plan
        if plan is None or not (plan.threaded or plan.rerun):
            return self.case.hints
        hints = ["padfuzz: threaded."] if plan.threaded else []
        if plan.rerun and self._at_another_size is not None:
            shape = self._at_another_size[next(iter(self.case.inputs))].shape
            hints.append(f"padfuzz: first at {'x'.join(map(str, shape))}.")
        return " ".join(hints)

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
