"""The reducer: applies the passes for as long as the case gets simpler and keeps its fault."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection

import numpy as np

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.model.plan import SIGNS, Tensor
from padfuzz.reduce import passes
from padfuzz.reduce.edits import tidied
from padfuzz.reduce.features import OP
from padfuzz.reduce.knobs import knobs
from padfuzz.reduce.refit import refit
from padfuzz.reduce.site import main_step, plan_of

_PATTERNS = (*SIGNS, "weights", "signed-weights")


def _particular(x: Tensor) -> int:
    """How many of its values are neither a pattern's, nor 0 or 1."""
    return (
        0 if isinstance(x.data, str) else int(np.count_nonzero(((values := x.array()) != 0) & (values != 1)))
    )


def complexity(trial: Trial) -> tuple[float, ...]:
    """Every accepted edit lowers this, so reduction ends."""
    plan = plan_of(trial)
    tensors = [
        *plan.feeds.values(),
        *(x for step in plan.steps for x in step.inputs if isinstance(x, Tensor)),
    ]
    places = {(site.index, f.name): f.place(f.of(site)) for site, f in passes.sited_features(trial)}
    minor = sum(places.pop(key) for key in list(places) if key[1] in ("opset", "data"))
    return (
        len(plan.steps),
        OP.place(plan.steps[main_step(plan)].op),
        len(plan.outputs),
        sum(size > 256 and size for size in (math.prod(x.shape) for x in tensors)),
        sum(map(_particular, tensors)),
        sum(not isinstance(x.data, str) for x in plan.feeds.values()),
        len(trial.truth.ambiguities) + any(0 in x.shape for x in plan.feeds.values()),
        sum(places.values()),
        sum(math.prod(n or 1 for n in x.shape) for x in plan.feeds.values()),
        sum(abs(knob.value - knob.least) + 1 for knob in knobs(plan)),
        minor + len(tensors),
        sum(_PATTERNS.index(x.data) if isinstance(x.data, str) else len(_PATTERNS) for x in tensors),
        sum(
            (v := step.attrs.get("value", 7)) != 7 and 1 + (v != -7)
            for step in plan.steps
            if step.op == "Pad"
        ),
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
    # Editing a large tensor is slow, so its size comes down before its features are tried.
    large = any(x.size > 256 for x in trial.case.inputs.values())
    fine = [passes.smaller_numbers, passes.halves, passes.plain_features][:: 1 if large else -1]
    quick = [
        passes.fewer_steps,
        passes.all_at_once,
        passes.fewer_axes,
        passes.plain_values,
        *fine,
        passes.wider_windows,
    ]
    late = [*[passes.plain_op] * (not keep_op), passes.plain_features_resized, passes.smaller_pairs]
    best, lowest, tried = trial, complexity(trial), {fingerprint(trial): True}

    def improve(propose: Callable) -> bool:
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
                key = fingerprint(candidate)
                if key not in tried and budget > 0:
                    budget -= 1
                    tried[key] = still_fails(candidate)
                if tried.get(key):
                    best, lowest, skip = candidate, cost, max(0, place - 3)
                    break
            else:
                break
        return best is not before

    while sum(map(improve, quick)) or any(map(improve, late)):
        pass
    return try_from_plan(tidied(plan_of(best)), strict=trial.strict) or best


def fingerprint(trial: Trial) -> int:
    return hash((trial.model, *[(x.shape, x.tobytes()) for x in trial.case.inputs.values()]))
