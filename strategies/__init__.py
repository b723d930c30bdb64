"""Hypothesis strategies for valid ONNX models around padding, pooling and convolution, with their inputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypedDict, Unpack

import numpy as np
import onnx

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.model.edits import bypassed, cut, tidied
from padfuzz.model.plan import Plan
from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import Choices
from padfuzz.plans.edits import main_step, try_repaired
from padfuzz.plans.features import DTYPE, RANK
from padfuzz.strategies._choices import HypothesisChoices
from padfuzz.strategies._patterns import CHAINS, SINGLE_NODES, VALID, Pattern
from padfuzz.strategies._scope import OPS, Scope

if TYPE_CHECKING:
    from hypothesis import strategies as st

__all__ = ["OPS", "Example", "cases", "chains", "single_nodes"]
_KEEP_PERCENT = 95


class Example(NamedTuple):
    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]

    def __repr__(self) -> str:
        return f"Example({onnx.printer.to_text(self.model)!r}, {self.inputs!r})"


class _Limits(TypedDict, total=False):
    ops: Iterable[str]
    opsets: Iterable[int]
    dtypes: Iterable[str]
    ranks: Iterable[int]
    max_size: int | None


def _is_within(plan: Plan, scope: Scope) -> bool:
    x = next(iter(plan.feeds.values()), None)
    return (
        x is not None
        and (not scope.ops or any(step.op in scope.ops for step in plan.steps))
        and (not scope.ranks or len(x.shape) in scope.ranks)
        and (not scope.max_size or max(x.shape, default=0) <= scope.max_size)
    )


def _thinned(c: Choices, trial: Trial, scope: Scope, *, chain: bool) -> Trial:
    """Leaves a step out now and then.

    These choices come last, so Hypothesis can shrink a node away without changing what any other choice
    means. It cannot do that by choosing a shorter pattern.
    """
    focuses = {DRAWN[step.op].focus for step in trial.plan.steps if DRAWN[step.op].focus}
    for name in [step.outputs[0] for step in trial.plan.steps if len(trial.steps) > 1]:
        context = next((context for context in trial.steps if context.step.outputs[0] == name), None)
        if c.chance(_KEEP_PERCENT) or context is None:
            continue
        plan = trial.plan
        fed = [cut(plan, name, context.y_type)] if context.index == 0 else []
        for smaller in filter(None, map(try_repaired, [*fed, bypassed(plan, context.index)])):
            still_chain = len(smaller.steps) > 1 and focuses <= {
                DRAWN[step.op].focus for step in smaller.steps
            }
            if (
                _is_within(smaller, scope)
                and (still_chain or not chain)
                and (found := try_from_plan(smaller))
            ):
                trial = found
                break
    return try_from_plan(tidied(trial.plan)) or trial


def _examples(patterns: Sequence[Pattern], limits: _Limits) -> st.SearchStrategy[Example]:
    import hypothesis
    from hypothesis import strategies as st

    scope = Scope(patterns=patterns, **limits)

    @st.composite
    def examples(draw: st.DrawFn) -> Example:
        choices = HypothesisChoices(draw)
        trial = try_from_plan(scope.draw(choices)) or hypothesis.reject()
        trial = _thinned(choices, trial, scope, chain=patterns is CHAINS)
        main = trial.steps[main_step(trial.plan)]
        hypothesis.event("ops", "→".join(step.op for step in trial.plan.steps))
        hypothesis.event("opset", trial.plan.opset)
        for feature in (DTYPE, RANK, *(f for f in DRAWN[main.step.op].features if f.counted and f.write)):
            hypothesis.event(feature.id, feature.read(main))
        inputs = {name: x.copy() for name, x in trial.case.inputs.items()}
        return Example(onnx.load_model_from_string(trial.model), inputs)

    return examples()


def cases(**limits: Unpack[_Limits]) -> st.SearchStrategy[Example]:
    """Any graph that holds one of `ops`, at one of `opsets`, and whose ops read only `dtypes`.

    Its input has one of `ranks`, and no axis longer than `max_size`. Each limit is optional.
    """
    return _examples(VALID, limits)


def single_nodes(**limits: Unpack[_Limits]) -> st.SearchStrategy[Example]:
    """One op, with nothing beside it but what gives its constants. It takes the limits of `cases`."""
    return _examples(SINGLE_NODES, limits)


def chains(**limits: Unpack[_Limits]) -> st.SearchStrategy[Example]:
    """A Pad with its consumers and neighbours, or two Reshapes. It takes the limits of `cases`."""
    return _examples(CHAINS, limits)
