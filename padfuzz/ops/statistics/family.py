"""`Normalization`, the base of the drawn ops that standardize their input by its own mean and variance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.model.plan import Shape, Step, Tensor
from padfuzz.ops.core.base import Choices, Family, Op
from padfuzz.ops.core.features import StepContext, condition, real
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.twins import unlike_a_twin
from padfuzz.ops.statistics.standardizing import DEFAULT_EPSILON, EPSILON_AFTER_ROOT, UNBIASED

_EPSILONS = (None, None, 1e-6, 0.25, 0.25, 0.5, 0.5, 4.0, 4.0, 16.0)
"""The epsilons to draw. Most are large, since a small one vanishes beside the variance of whole numbers."""
_EPSILON_RULE = "A normalization divides by sqrt(variance + epsilon)."
_EPSILON = real(
    "epsilon",
    "norm_epsilon",
    {"large": 0.25, "small": 1e-6},  # Reduction prefers the first, whose effect no one takes for rounding.
    phrases={"small": "a small epsilon", "large": "a large epsilon"},
)
_EPSILONS_DIFFER = unlike_a_twin(
    "epsilons_differ",
    "different epsilons",
    lambda context: context.attrs.get("epsilon", DEFAULT_EPSILON),
    lambda context, epsilon: [context.edited(epsilon=epsilon)],
)
EPSILON_FEATURES = (_EPSILON, _EPSILONS_DIFFER)
MISREADINGS = (
    misread(
        "ignored-norm-epsilon",
        "epsilon were always 1e-5",
        _EPSILON_RULE,
        {"epsilon": None},
        predicate="ignore epsilon",
        implies=("norm_epsilon",),
    ),
    misread(
        "epsilon-after-root",
        "epsilon were added after the square root",
        _EPSILON_RULE,
        {EPSILON_AFTER_ROOT: 1},
        predicate="add epsilon after the square root",
        implies=("norm_epsilon",),
    ),
    misread(
        "unbiased-variance",
        "the variance were divided by n - 1",
        "A normalization's variance is the mean of the n squared distances from the mean.",
        {UNBIASED: 1},
        predicate="divide the variance by n - 1 instead of n",
    ),
)


def _squares_overflow(context: StepContext) -> bool:
    x = context.x
    if x.dtype != np.float16 or not np.isfinite(x).all():
        return False
    return bool(np.square(x, dtype=np.float64).sum() > np.finfo(x.dtype).max)


SQUARES_OVERFLOW = condition("squares_overflow", "a sum of squares that overflows", _squares_overflow)


def draw_epsilon(choices: Choices) -> float | None:
    """Draws an epsilon, or None for the default."""
    return choices.pick(_EPSILONS)


def draw_scale(choices: Choices, shape: Shape, dtype: str) -> Tensor:
    """Draws a scale whose elements mostly differ, so that one in the wrong place shows."""
    return Tensor(shape, dtype, choices.pick(("weights", "signed-weights")), most=5)


def bias_of(shape: Shape, dtype: str) -> Tensor:
    """A bias of small whole numbers."""
    return Tensor(shape, dtype, "mixed", most=3)


class Normalization(Family):
    """A drawn op that standardizes parts of its input, and then scales and shifts them."""

    kin = "normalization"
    traits = Trait.MIXES
    order = 130  # After the ops that more targets have, which a fault of any op is named after.
    inexact_operands = (1, 2)
    operand_names = ("scale", "bias")
    misreadings: Sequence[type[Misreading]] = MISREADINGS
    parameters = Op.parameters

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [inputs[0]]

    def gain(self, step: Step) -> float:
        return 100  # The sum of its squares must not overflow in float16, nor dwarf epsilon.
