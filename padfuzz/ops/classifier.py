"""Sum and Softmax: the rest of a usual CNN. They are judged, and never drawn.

https://onnx.ai/onnx/operators/onnx__Softmax.html, and the pages beside it.
"""

from __future__ import annotations

import math

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.base import ALL_OPERANDS, Op
from padfuzz.ops.core.matrices import float_type
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import EPSILON, Unknown, Value, affordable, require, summed, unjudged, widened

_FAST_EXP = 1e-4  # The relative error of exp, which runtimes compute by a short polynomial.
_FLUSHED = 1e-7  # A probability below this may come out as 0.
_MOST_LOGIT_ERROR = 0.25  # Logits with a larger tolerance leave their probabilities unjudged.
ONE_AXIS_SINCE = 13  # Before, Softmax spans every axis from `axis` on.


def sum_of(sem: Semantics, node: Node, *terms: Value) -> list[Value]:
    """Evaluates Sum."""
    dtype = float_type(node, *terms)
    if len(terms) == 1:
        return [terms[0]]
    affordable(np.broadcast_shapes(*(x.array.shape for x in terms)))
    exact = np.asarray(sum(x.array.astype(np.float64) for x in terms))
    magnitude = np.asarray(sum(np.abs(x.array, dtype=np.float64) for x in terms))
    error_bounds = [x.tolerance for x in terms if x.tolerance is not None]
    y = sem.rounded(exact, magnitude, len(terms), dtype)
    return [widened(y, summed(error_bounds))]


def softmax(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Softmax. Before opset 13 it spans every axis from `axis` on."""
    dtype = float_type(node, x)
    rank = x.array.ndim
    one_axis = sem.opset >= ONE_AXIS_SINCE
    axis = node.attrs.get("axis", -1 if one_axis else 1)
    if not one_axis and axis == rank:
        raise Unknown("Softmax over no axis")
    require(-rank <= axis < rank, "axis must be in range")
    axes = (axis,) if one_axis else tuple(range(axis % rank, rank))
    data = x.array.astype(np.float64)
    powers = np.exp(data - data.max(axes, keepdims=True, initial=-np.inf))
    exact = powers / powers.sum(axes, keepdims=True)
    inherited = np.zeros(data.shape) if x.tolerance is None else x.tolerance
    error_bound = inherited.max(axes, keepdims=True, initial=0)
    count = math.prod(data.shape[i] for i in axes)
    # An error of e in each logit changes a probability by a factor of at most exp(2 * e).
    tolerance = exact * (_FAST_EXP + (count + 16) * EPSILON[dtype] + np.expm1(2 * error_bound)) + _FLUSHED
    unsure = np.isnan(exact) | ~(error_bound <= _MOST_LOGIT_ERROR)
    return [Value(exact.astype(dtype), unjudged(tolerance, unsure, exact.shape))]


OPS = (
    Op("Sum", sum_of, traits=Trait.KEEPS_SIGN, inexact_operands=ALL_OPERANDS),
    Op("Softmax", softmax, traits=Trait.APPROXIMATED | Trait.MIXES, value_range=(0, 1)),
)
