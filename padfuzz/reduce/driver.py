"""The reducer: applies the passes for as long as the case gets simpler and keeps its fault."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.model.edits import tidied, with_spelling
from padfuzz.model.plan import SIGNS, WEIGHTS, Plan, Tensor
from padfuzz.model.spelling import Spelling
from padfuzz.ops import OPS
from padfuzz.ops.core.features import Sort
from padfuzz.plans.edits import main_step, parameters
from padfuzz.plans.features import OP
from padfuzz.plans.storage import unplain_storages
from padfuzz.reduce import joint_passes, passes
from padfuzz.reduce.refit import refit

Pass = Callable[[Trial], Iterator[Plan]]
_PATTERNS = (*SIGNS, *WEIGHTS)
_LARGE = 256  # Editing a larger tensor is slow, so its size comes down before its features are tried.
_BACK_UP = 3  # A success shortens a pass's list of proposals, by about this much before its own position.
_BOLD = (
    passes.held_coordinates,
    passes.fewer_steps,
    passes.all_at_once,
    passes.fewer_decoys,
    passes.plain_storage,
    passes.smaller_equals,
    passes.fewer_axes,
    passes.plain_values,
    passes.plain_steps,
)
_SIZES_FIRST = (passes.smaller_numbers, passes.far_halves, passes.plain_features, passes.wider_windows)
_FEATURES_FIRST = (passes.plain_features, passes.far_halves, passes.smaller_numbers, passes.wider_windows)
_COSTLY = (
    passes.plain_op,
    joint_passes.fewer_steps_same_inputs,
    joint_passes.plain_fillers,
    joint_passes.plain_features_together,
    joint_passes.halved_together,
    passes.plain_features_resized,
    passes.smaller_together,
    passes.every_smaller_size,
)
_CHANGING_OPS = (passes.plain_op, joint_passes.plain_fillers)


class Complexity(NamedTuple):
    """How far a case is from the simplest, compared field by field.

    Every accepted edit lowers it, so reduction ends.
    """

    steps: int
    op: int
    """The rank of the main op, among which the pools are the plainest."""
    outputs: int
    large_tensors: int
    """The elements in tensors that are slow to edit."""
    particular_values: int
    """The values that are neither a pattern's, nor 0 or 1."""
    particular_feeds: int
    """The inputs whose values are not a pattern's."""
    ambiguities: int
    """Ambiguities and empty inputs, which make poor evidence."""
    unplain_constants: int
    """The constants that are not initializers, and the decoys."""
    features: int
    """How far the features are from their simplest values."""
    elements: int
    numbers: int
    """How far the sizes, strides and pads are from their least."""
    circumstances: int
    """As `features`, for the opset and the data; and the number of tensors."""
    patterns: int
    oddness: int
    """What only an op itself knows to be less plain."""


def complexity(trial: Trial) -> Complexity:
    """The complexity of a case."""
    plan = trial.plan
    feeds = plan.feeds.values()
    tensors = [*feeds, *(x for step in plan.steps for x in step.inputs if isinstance(x, Tensor))]
    # Coordinates are left to their op's `oddness`. Else a setting would be kept only to make them 0 or 1.
    coordinates = {
        id(step.inputs[slot])
        for step in plan.steps
        for slot in OPS[step.op].operand_roles.get("coordinates", ())
    }
    spelt_out = [x.array() for x in tensors if not isinstance(x.data, str) and id(x) not in coordinates]
    features = circumstances = 0
    for context, feature in passes.settable_features(trial):
        distance = feature.index_of(feature.read(context))
        if feature.sort is Sort.CIRCUMSTANCE:
            circumstances += distance
        else:
            features += distance
    ambiguities = len(trial.truth.ambiguities)
    if any(0 in x.shape for x in feeds):
        ambiguities += 1
    return Complexity(
        steps=len(plan.steps),
        op=OP.index_of(plan.steps[main_step(plan)].op),
        outputs=len(plan.outputs),
        large_tensors=sum(size for x in tensors if (size := math.prod(x.shape)) > _LARGE),
        particular_values=sum(int(np.count_nonzero((x != 0) & (x != 1))) for x in spelt_out),
        particular_feeds=len([x for x in feeds if not isinstance(x.data, str)]),
        ambiguities=ambiguities,
        unplain_constants=len(unplain_storages(plan)) + len(plan.spelling.decoys),
        features=features,
        elements=sum(math.prod(n or 1 for n in x.shape) for x in feeds),
        numbers=sum(abs(p.value - p.least) + 1 for _, p in parameters(plan)),
        circumstances=circumstances + len(tensors),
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
    """The simplest case that `still_fails`. The result is always the same one.

    It asks at most `budget` times, stays within `opsets` if any are given, and with `keep_op` keeps the main
    op.
    """
    large = any(x.size > _LARGE for x in trial.case.inputs.values())
    cheap = (*_BOLD, *(_SIZES_FIRST if large else _FEATURES_FIRST))
    costly = [propose for propose in _COSTLY if not (keep_op and propose in _CHANGING_OPS)]
    best, lowest = trial, complexity(trial)
    tried = {trial.fingerprint: True}

    def fails(candidate: Trial) -> bool:
        """Whether a case is known to fail. A new one is asked about while the budget lasts."""
        nonlocal budget
        if candidate.fingerprint not in tried and budget > 0:
            budget -= 1
            tried[candidate.fingerprint] = still_fails(candidate)
        return tried.get(candidate.fingerprint, False)

    def improve(propose: Pass) -> bool:
        """Goes once through a pass's proposals, carrying on from the same position after a success."""
        nonlocal best, lowest
        before, skip = best, 0
        while budget > 0 or propose is passes.plain_values:  # A pattern that changes no value is free.
            for position, plan in enumerate(propose(best)):
                if position < skip or (opsets and plan.opset not in opsets):
                    continue
                candidate = refit(plan, strict=trial.strict)
                if candidate is None or (cost := complexity(candidate)) >= lowest:
                    continue
                if fails(candidate):
                    best, lowest, skip = candidate, cost, max(0, position - _BACK_UP)
                    break
            else:
                break
        return best is not before

    # All the cheap passes run in each round. A costly one runs only when those are stuck.
    while True:
        improved = [improve(propose) for propose in cheap]
        if not any(improved) and not any(map(improve, costly)):
            break
    best = _without_idle_spellings(best)
    tidy = try_from_plan(tidied(best.plan), strict=trial.strict)
    return tidy if tidy and fails(tidy) else best  # A fault may need the names that tidying changes.


def _without_idle_spellings(trial: Trial) -> Trial:
    """The same model, from a plan without the spellings that change nothing in it.

    A later edit could bring such a one to life, and with it another fault.
    """
    for field, plain in Spelling()._asdict().items():
        if getattr(trial.plan.spelling, field) != plain:
            plainer = try_from_plan(with_spelling(trial.plan, **{field: plain}), strict=trial.strict)
            if plainer is not None and plainer.fingerprint == trial.fingerprint:
                trial = plainer
    return trial
