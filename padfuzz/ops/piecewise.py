"""The element-wise ops that are linear between corners or jumps. They are judged, and never drawn.

https://onnx.ai/onnx/operators/onnx__Floor.html, and the pages beside it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.base import Op
from padfuzz.ops.core.doubt import (
    Mask,
    except_in_doubt,
    inexact_elements,
    interval,
    reaches,
    tolerance_of,
    unjudged_elements,
)
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Unknown, Value, affordable, nearest_of_type, require, widened

Function = Callable[[np.ndarray], np.ndarray]

_FLOORED_FLOATS_SINCE = 28  # Before, Mod takes floats only with fmod=1.
_WHOLE_IN_FLOAT32 = 1 << 24  # Shrink's bias is a float32, and a larger integer is rounded when it is added.


def mirrored(function: Function, sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Abs or Neg, which keep their input's tolerance. The lowest integer has no opposite."""
    y = np.asarray(function(x.array))
    if x.array.dtype.kind == "i":
        lowest = np.iinfo(x.array.dtype).min
        overflows = (x.array == lowest) | reaches(x, lowest)
        if overflows.any():
            return [except_in_doubt(y, overflows, x.tolerance)]
    return [Value(y, x.tolerance, grid=x.grid)]


def staircase(function: Function, sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Floor, Ceil or Round: a function that never falls, and is constant between its jumps."""
    doubt: Mask = np.False_
    if x.tolerance is not None:
        low, high = interval(x)
        doubt = function(low) < function(high)
    return [except_in_doubt(function(x.array), doubt)]


def sign(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Sign. The spec gives a NaN no sign."""
    return [except_in_doubt(np.sign(x.array), reaches(x, 0) | np.isnan(x.array))]


def _exceeds(x: Value, threshold: float) -> tuple[np.ndarray, Mask]:
    """Where a value is above an attribute, and where that is in doubt.

    The text compares with the attribute itself, and the op's function first converts it to the value's type.
    """
    converted = float(nearest_of_type(threshold, x.array.dtype))
    low, high = interval(x)
    doubt = (low <= max(threshold, converted)) & (high > min(threshold, converted))
    return x.array.astype(np.float64) > threshold, doubt


def thresholded_relu(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates ThresholdedRelu. A NaN may pass or become 0, as in Relu."""
    alpha = node.attrs.get("alpha", 1.0)
    passes, doubt = _exceeds(x, alpha)
    y = np.where(passes, x.array, np.zeros_like(x.array))
    tolerance = None if x.tolerance is None else np.where(passes | doubt, x.tolerance, 0)
    at_jump = doubt if alpha != 0 else np.False_
    return [except_in_doubt(y, at_jump | np.isnan(x.array), tolerance)]


def shrink(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Shrink. It has no jump if `bias` equals `lambd`, as in PyTorch's Softshrink."""
    bias, lambd = node.attrs.get("bias", 0.0), node.attrs.get("lambd", 0.5)
    dtype = x.array.dtype
    data = x.array.astype(np.float64)
    above, near_top = _exceeds(x, lambd)
    below, near_bottom = _exceeds(Value(-(x.array if dtype.kind == "f" else data), x.tolerance), lambd)
    near = near_top | near_bottom
    exact = np.where(below, data + bias, np.where(above, data - bias, 0))
    if dtype.kind != "f":
        y = exact.astype(dtype)
        is_rounded = np.abs(data) + abs(bias) > _WHOLE_IN_FLOAT32
        return [except_in_doubt(y, near | inexact_elements(x) | is_rounded | (y != exact))]

    may_pass = above | below | near
    result = Value(exact.astype(dtype))
    if bias != 0:
        result = sem.rounded(exact, np.where(may_pass, np.abs(data) + abs(bias), 0), 1, dtype)
    if x.tolerance is not None:
        result = widened(result, np.where(may_pass, x.tolerance, 0))
    at_jump = np.False_ if bias == lambd >= 0 else near
    return [except_in_doubt(result.array, at_jump | np.isnan(data), result.tolerance)]


def _remainder_error(a: Value, b: Value, to_whole: Function) -> np.ndarray:
    """The error that a remainder inherits. It is infinite where the whole quotient is in doubt."""
    divisors = interval(b)
    quotients = [to_whole(dividend / divisor) for dividend in interval(a) for divisor in divisors]
    least, most = np.min(quotients, 0), np.max(quotients, 0)
    doubt = (least != most) | reaches(b, 0) | unjudged_elements(a)
    error_bound = np.where(doubt, np.inf, tolerance_of(a) + np.abs(most) * tolerance_of(b))
    return np.where(inexact_elements(a) | inexact_elements(b), error_bound, 0)


def mod(sem: Semantics, node: Node, a: Value, b: Value) -> list[Value]:
    """Evaluates Mod. The result has the sign of `a` with fmod=1, and otherwise that of `b`."""
    dtype = a.array.dtype
    fmod = node.attrs.get("fmod", 0)
    require(fmod in (0, 1), "fmod must be 0 or 1")
    require(b.array.dtype == dtype, "the operands must have one type")
    affordable(np.broadcast_shapes(a.array.shape, b.array.shape))
    y = Value(np.asarray((np.fmod if fmod else np.mod)(a.array, b.array)))
    if dtype.kind != "f":
        overflows = dtype.kind == "i" and ((a.array == np.iinfo(dtype).min) & (b.array == -1)).any()
        if overflows or not b.array.all():
            raise Unknown("an integer remainder whose quotient is not defined")
        return [except_in_doubt(y.array, inexact_elements(a) | inexact_elements(b))]

    if not fmod:
        require(sem.opset >= _FLOORED_FLOATS_SINCE, "Mod of floats needs fmod=1 before opset 28")
        # Where the signs differ, the divisor is added to an exact remainder, which rounds.
        y = sem.rounded(y.array, np.nan_to_num(np.abs(y.array, dtype=np.float64), posinf=np.inf), 1, dtype)
    if a.tolerance is None and b.tolerance is None:
        return [y]
    return [widened(y, _remainder_error(a, b, np.trunc if fmod else np.floor))]


_ON_SIZES = Trait.EXACT | Trait.SELECTS | Trait.SHAPE_ARITHMETIC
OPS = (
    Op("Abs", partial(mirrored, np.abs), traits=_ON_SIZES, value_range=(0, math.inf)),
    Op("Neg", partial(mirrored, np.negative), traits=_ON_SIZES),
    Op("Floor", partial(staircase, np.floor), traits=_ON_SIZES),
    Op("Ceil", partial(staircase, np.ceil), traits=_ON_SIZES),
    Op("Round", partial(staircase, np.rint), traits=_ON_SIZES),
    Op("Sign", sign, traits=Trait.EXACT | Trait.SELECTS, value_range=(-1, 1)),
    Op("ThresholdedRelu", thresholded_relu, traits=Trait.EXACT | Trait.SELECTS),
    Op("Shrink", shrink, traits=Trait.SELECTS),
    Op("Mod", mod, traits=Trait.EXACT | Trait.SHAPE_ARITHMETIC, inexact_operands=(1,)),
)
