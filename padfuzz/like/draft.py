"""A draft: the plan of a block or a variant, once it is known to be valid, with its values and its model."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import onnx

from padfuzz.graphs.cut import is_finite
from padfuzz.graphs.declarations import Feeds
from padfuzz.interpreter import Invalid, Undefined, Unknown
from padfuzz.interpreter.trial import Trial, from_plan, try_from_plan
from padfuzz.judge.validity import checker_error
from padfuzz.like.fitting import Fitter
from padfuzz.like.kept import MOST_ELEMENTS, kept_in, op_of
from padfuzz.like.values import within_exact_range
from padfuzz.like.writing import written
from padfuzz.model.edits import tidied
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.model.schema import fits_schemas
from padfuzz.ops import DRAWN, OPS
from padfuzz.ops.core.base import Focus
from padfuzz.ops.core.features import StepContext
from padfuzz.ops.core.values import as_invalid, require
from padfuzz.plans.edits import repaired
from padfuzz.reduce.models import ModelWithInputs

PATTERN = "like"
"""The name of the pattern that variants count under."""
NO_DRAFT = (Invalid, Undefined, Unknown)
"""What is raised for a plan that cannot be made valid."""


class NotANumber(Invalid):
    """A plan computes a NaN or overflows, which would hide a wrong result. Other inputs may not."""


class Draft(NamedTuple):
    """A valid plan, which may have kept nodes, with all that flows through it."""

    plan: Plan
    values: Mapping[str, np.ndarray]
    result: Plan | ModelWithInputs
    """What is handed on: a plan if the interpreter covers all of it, and otherwise a model."""
    digest: str
    """It tells apart any two drafts whose models or inputs differ."""

    def step(self, index: int) -> StepContext:
        """One step with its values. The index goes round, so any is valid."""
        index %= len(self.plan.steps)
        step = self.plan.steps[index]
        # A kept node may leave out its first operand or output, and is then described by another output.
        values = {**self.values, "": self.values[next(filter(None, step.outputs))]}
        return StepContext(self.plan, index, OPS[step.op], values)


def digest_of(model: bytes, inputs: Feeds) -> str:
    """A hash of a serialized model and its inputs that is the same in every process."""
    parts = [model, *(repr(x.shape).encode() + x.tobytes() for x in inputs.values())]
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _require_numbers(plan: Plan, values: Mapping[str, np.ndarray]) -> None:
    """Raises NotANumber for a NaN, and for an infinity that is not padding or does not come from one."""
    for step in plan.steps:
        for y in (values[name] for name in step.outputs if name in values):
            require(y.size <= MOST_ELEMENTS, "an output is too large")
            if is_finite(y):
                continue
            operands = [x.array() if isinstance(x, Tensor) else values[x] for x in step.inputs if x]
            is_handed_on = OPS[step.op].focus is Focus.BORDER or not all(map(is_finite, operands))
            if np.isnan(y).any() or not is_handed_on:
                raise NotANumber(f"{op_of(step)} gives a NaN or an infinity")


def _as_interpreted(step: Step) -> Step | None:
    """The step as the interpreter takes it, or None if a plan cannot hold its kept node."""
    kept = kept_in(step)
    if kept is None:
        return step
    if kept.op not in OPS or kept.op in DRAWN or OPS[kept.op].operands_since:
        return None
    return step._replace(op=kept.op, attrs=kept.attrs)


def _checked(plan: Plan, values: Mapping[str, np.ndarray], ready: Trial | ModelWithInputs) -> Draft:
    result: Plan | ModelWithInputs
    if isinstance(ready, Trial):
        model, inputs, result = ready.model, ready.case.inputs, ready.plan
    else:
        model, inputs, result = ready.model.SerializeToString(), ready.inputs, ready
    if message := checker_error(model, full=True):
        raise Invalid(message)
    return Draft(plan, values, result, digest_of(model, inputs))


def _interpreted_draft(plan: Plan, *, repairs: bool) -> Draft:
    """The draft of a plan of drawn ops. This is quicker than going step by step."""
    trial = from_plan(repaired(plan) if repairs else plan)
    require(fits_schemas(trial.case, trial.truth.values), "the opset has no such node")
    _require_numbers(trial.plan, trial.truth.values)
    return _checked(trial.plan, trial.truth.values, trial)


def _stepwise_draft(plan: Plan, *, repairs: bool) -> Draft:
    fitter = Fitter(plan, repairs=repairs)
    for step in plan.steps:
        fitter.add(step)
    plan = fitter.plan
    _require_numbers(plan, fitter.values)
    steps = tuple(filter(None, map(_as_interpreted, plan.steps)))
    if len(steps) == len(plan.steps) and (trial := try_from_plan(plan._replace(steps=steps))):
        return _checked(plan, fitter.values, trial)
    try:
        example = written(plan, fitter.values, has_open_shapes=fitter.has_open_shapes)
    except onnx.shape_inference.InferenceError as error:
        raise Invalid(str(error)) from error
    return _checked(plan, fitter.values, example)


def draft_of(plan: Plan, *, repairs: bool = True) -> Draft:
    """The draft of a plan, whose steps are first made to fit. Raises one of `NO_DRAFT`."""
    require(plan.steps and plan.outputs and plan.feeds, "nothing is left of the graph")
    require(all(math.prod(x.shape) <= MOST_ELEMENTS for x in plan.feeds.values()), "an input is too large")
    with as_invalid("the block"):
        plan = within_exact_range(tidied(plan._replace(pattern=PATTERN)))
        if not any(map(kept_in, plan.steps)):
            with suppress(Unknown):  # The interpreter may still take each step alone.
                return _interpreted_draft(plan, repairs=repairs)
        return _stepwise_draft(plan, repairs=repairs)
