"""The reducer: applies the passes for as long as the case gets simpler and keeps its fault."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.model.edits import tidied
from padfuzz.model.plan import SIGNS, WEIGHTS, Plan, Tensor
from padfuzz.ops import OPS
from padfuzz.ops.core.features import Sort
from padfuzz.plans.edits import main_step, parameters
from padfuzz.plans.features import OP
from padfuzz.reduce import passes
from padfuzz.reduce.refit import refit

Pass = Callable[[Trial], Iterator[Plan]]
_PATTERNS = (*SIGNS, *WEIGHTS)
_LARGE = 256  # Editing a larger tensor is slow, so its size comes down before its features are tried.
_BACK_UP = 3  # A success shortens a pass's list of proposals, by about this much before its own place.
_BOLD = (
    passes.fewer_steps,
    passes.all_at_once,
    passes.smaller_equals,
    passes.fewer_axes,
    passes.plain_values,
    passes.plain_steps,
)
_SIZES_FIRST = (passes.smaller_numbers, passes.far_halves, passes.plain_features, passes.wider_windows)
_FEATURES_FIRST = (passes.plain_features, passes.far_halves, passes.smaller_numbers, passes.wider_windows)
_COSTLY = (passes.plain_op, passes.plain_features_resized, passes.smaller_together, passes.every_smaller_size)


class Complexity(NamedTuple):
    """Compared in this order. Every accepted edit lowers it, so reduction ends."""

    steps: int
    op: int
    outputs: int
    large_tensors: int
    particular_values: int
    """Those that are neither a pattern's, nor 0 or 1."""
    particular_feeds: int
    corners: int
    """Ambiguities and empty inputs, which make poor evidence."""
    features: int
    cells: int
    numbers: int
    circumstances: int
    patterns: int
    oddness: int


def complexity(trial: Trial) -> Complexity:
    plan, feeds = trial.plan, trial.plan.feeds.values()
    tensors = [*feeds, *(x for step in plan.steps for x in step.inputs if isinstance(x, Tensor))]
    spelt_out = [x.array() for x in tensors if not isinstance(x.data, str)]
    places = [(f.sort is Sort.CIRCUMSTANCE, f.place(f.read(c))) for c, f in passes.settable_features(trial)]
    return Complexity(
        steps=len(plan.steps),
        op=OP.place(plan.steps[main_step(plan)].op),
        outputs=len(plan.outputs),
        large_tensors=sum(size for x in tensors if (size := math.prod(x.shape)) > _LARGE),
        particular_values=sum(int(np.count_nonzero((x != 0) & (x != 1))) for x in spelt_out),
        particular_feeds=sum(not isinstance(x.data, str) for x in feeds),
        corners=len(trial.truth.ambiguities) + any(0 in x.shape for x in feeds),
        features=sum(place for circumstance, place in places if not circumstance),
        cells=sum(math.prod(n or 1 for n in x.shape) for x in feeds),
        numbers=sum(abs(p.value - p.least) + 1 for _, p in parameters(plan)),
        circumstances=sum(place for circumstance, place in places if circumstance) + len(tensors),
        patterns=sum(_PATTERNS.index(x.data) if isinstance(x.data, str) else len(_PATTERNS) for x in tensors),
        oddness=sum(OPS[step.op].oddness(step) for step in plan.steps),
    )


def minimize(
    trial: Trial,
    still_fails: Callable[[Trial], bool],
    budget: int,
    *,
    opsets: Collection[int] = (),
    keep_op: bool = False,
) -> Trial:
    """Deterministic. It asks `still_fails` at most `budget` times, and stays within `opsets` if given."""
    large = any(x.size > _LARGE for x in trial.case.inputs.values())
    cheap = (*_BOLD, *(_SIZES_FIRST if large else _FEATURES_FIRST))
    costly = [propose for propose in _COSTLY if not (keep_op and propose is passes.plain_op)]
    best, lowest, tried = trial, complexity(trial), {trial.fingerprint: True}

    def improve(propose: Pass) -> bool:
        """Goes once through a pass's proposals, carrying on from the same place after a success."""
        nonlocal best, lowest, budget
        before, skip = best, 0
        while budget > 0 or propose is passes.plain_values:  # A pattern that changes no value is free.
            for place, plan in enumerate(propose(best)):
                if place < skip or (opsets and plan.opset not in opsets):
                    continue
                candidate = refit(plan, strict=trial.strict)
                if candidate is None or (cost := complexity(candidate)) >= lowest:
                    continue
                if candidate.fingerprint not in tried and budget > 0:
                    budget -= 1
                    tried[candidate.fingerprint] = still_fails(candidate)
                if tried.get(candidate.fingerprint):
                    best, lowest, skip = candidate, cost, max(0, place - _BACK_UP)
                    break
            else:
                break
        return best is not before

    while sum(map(improve, cheap)) or any(map(improve, costly)):
        pass
    return try_from_plan(tidied(best.plan), strict=trial.strict) or best
