"""Hypothesis strategies for valid ONNX models around padding, pooling and convolution, with their inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypedDict, Unpack

import onnx
from numpy.typing import DTypeLike

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.model.edits import bypassed, cut, tidied
from padfuzz.model.plan import Plan
from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import Choices, Focus
from padfuzz.ops.core.features import StepContext
from padfuzz.plans.edits import main_step, try_repaired
from padfuzz.plans.features import DTYPE, RANK
from padfuzz.plans.storage import with_all_stored_as
from padfuzz.strategies._chain import Chain, ChainNode, node
from padfuzz.strategies._choices import HypothesisChoices
from padfuzz.strategies._example import Example, without_helper_nodes
from padfuzz.strategies._like import like
from padfuzz.strategies._limits import read_limits
from padfuzz.strategies._patterns import CHAINS, OPS, SINGLE_NODES, VALID, Pattern
from padfuzz.strategies._scope import NoAcceptedInput, Scope

if TYPE_CHECKING:
    from hypothesis import strategies as st

__all__ = ["OPS", "Example", "cases", "chain", "chains", "like", "node", "single_nodes"]
_KEEP_PERCENT = 95  # How often each step of a pattern stays in an example.
_ATTEMPTS = 5  # The inputs to try before an example is rejected. Hypothesis limits the draws in one example.


class _ChainLimits(TypedDict, total=False):
    """The optional keywords that each strategy takes: see `cases`."""

    opsets: int | Iterable[int]
    dtypes: DTypeLike | Iterable[DTypeLike]
    ranks: int | Iterable[int]
    max_size: int | None


class _Limits(_ChainLimits, total=False):
    """The keywords of the strategies that choose the ops themselves."""

    ops: Iterable[str]


def _is_within(plan: Plan, scope: Scope) -> bool:
    """Whether an edited plan still keeps to a scope's ops, ranks and sizes."""
    if not plan.feeds:
        return False
    shape = next(iter(plan.feeds.values())).shape
    if scope.ops and not any(step.op in scope.ops for step in plan.steps):
        return False
    if scope.ranks and len(shape) not in scope.ranks:
        return False
    return scope.max_size is None or max(shape, default=0) <= scope.max_size


def _focuses(plan: Plan) -> set[Focus]:
    """Which of a border op and a window op a plan has."""
    return {DRAWN[step.op].focus for step in plan.steps} - {Focus.NEIGHBOUR}


def _without_step(context: StepContext, scope: Scope, *, chain: bool) -> Trial | None:
    """The trial without one step, if that is valid and within the scope. A `chain` must remain one."""
    plan = context.plan
    candidates = [bypassed(plan, context.index)]
    if context.index == 0:
        candidates.insert(0, cut(plan, context.step.outputs[0], context.y_type))
    for candidate in candidates:
        smaller = try_repaired(candidate)
        if smaller is None or not _is_within(smaller, scope):
            continue
        if chain and (len(smaller.steps) < 2 or _focuses(smaller) != _focuses(plan)):
            continue
        if trial := try_from_plan(smaller):
            return trial
    return None


def _thinned(choices: Choices, trial: Trial, scope: Scope, *, chain: bool) -> Trial:
    """Leaves a step out now and then, and gives the values their standard names.

    These choices come last, so Hypothesis can shrink a node away without changing what any other choice
    means. It cannot do that by choosing a shorter pattern.
    """
    if len(trial.steps) > 1:
        for name in [step.outputs[0] for step in trial.plan.steps]:
            context = next((context for context in trial.steps if context.step.outputs[0] == name), None)
            if not choices.chance(_KEEP_PERCENT) and context is not None:
                trial = _without_step(context, scope, chain=chain) or trial
    return try_from_plan(tidied(trial.plan)) or trial


def _perhaps_with_initializers(choices: Choices, trial: Trial) -> Trial:
    """The trial, or rarely the same with every constant as an initializer.

    This is one last draw, which Hypothesis can shrink without changing what the earlier ones mean.
    """
    if choices.chance(97):
        return trial
    return try_from_plan(with_all_stored_as(trial.plan, "initializer")) or trial


def _strategy(draw_trial: Callable[[Choices], Trial | None]) -> st.SearchStrategy[Example]:
    """The strategy for a way to draw trials. It reports what it draws, for Hypothesis's statistics."""
    import hypothesis
    from hypothesis import strategies as st

    @st.composite
    def examples(draw: st.DrawFn) -> Example:
        trial = draw_trial(HypothesisChoices(draw))
        if trial is None:
            hypothesis.reject()
        trial = _perhaps_with_initializers(HypothesisChoices(draw), trial)
        main = trial.steps[main_step(trial.plan)]
        hypothesis.event("ops", "→".join(step.op for step in trial.plan.steps))
        hypothesis.event("opset", trial.plan.opset)
        settings = [f for f in DRAWN[main.step.op].features if f.counted and f.write]
        for feature in (DTYPE, RANK, *settings):
            hypothesis.event(feature.id, feature.read(main))
        inputs = {name: x.copy() for name, x in trial.case.inputs.items()}
        return Example(onnx.load_model_from_string(trial.model), inputs)

    return examples()


def _examples(patterns: Sequence[Pattern], given: _Limits) -> st.SearchStrategy[Example]:
    """The strategy for some patterns."""
    limits = read_limits(given, _Limits.__annotations__)
    # Hypothesis could not shrink a case of several graphs to the one that fails.
    scope = Scope(patterns=patterns, one_graph=True, **limits)
    # Helper nodes are further nodes, and read graph inputs of their own types and sizes.
    is_strict = patterns is SINGLE_NODES or any(map(limits.get, ("dtypes", "ranks", "max_size")))

    def draw_trial(choices: Choices) -> Trial | None:
        try:
            plan = scope.draw(choices, attempts=_ATTEMPTS)
        except NoAcceptedInput:
            return None
        trial = try_from_plan(without_helper_nodes(plan) if is_strict else plan)
        return trial and _thinned(choices, trial, scope, chain=patterns is CHAINS)

    return _strategy(draw_trial)


def cases(**limits: Unpack[_Limits]) -> st.SearchStrategy[Example]:
    """A strategy for any graph that holds one of `ops`, at one of `opsets`, and whose ops read only `dtypes`.

    Its input has one of `ranks`, and no axis longer than `max_size`. Each limit is optional.
    """
    return _examples(VALID, limits)


def single_nodes(**limits: Unpack[_Limits]) -> st.SearchStrategy[Example]:
    """A strategy for one op, with nothing beside it but what gives its constants.

    It takes the limits of `cases`.
    """
    return _examples(SINGLE_NODES, limits)


def chains(**limits: Unpack[_Limits]) -> st.SearchStrategy[Example]:
    """A strategy for a Pad with its consumers and neighbours, or for two Reshapes.

    It takes the limits of `cases`.
    """
    return _examples(CHAINS, limits)


def chain(
    *nodes: str | Iterable[str] | ChainNode, **limits: Unpack[_ChainLimits]
) -> st.SearchStrategy[Example]:
    """A strategy for just these ops in a row, each reading the one before.

    Each is the name of an op, a list of names to choose from, or a `node` with attributes. It takes the
    limits of `cases` but `ops`. Raises InputError for an unknown op, and if no such chain is valid.
    """
    links = [link if isinstance(link, ChainNode) else node(link) for link in nodes]
    chosen = Chain(links, **read_limits(limits, _ChainLimits.__annotations__))
    return _strategy(partial(chosen.draw, attempts=_ATTEMPTS))
