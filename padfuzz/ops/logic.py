"""Comparisons, the ops on booleans and bits, and Where. They are judged, and never drawn.

https://onnx.ai/onnx/operators/onnx__Less.html, and the pages beside it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.base import Op
from padfuzz.ops.core.doubt import (
    except_in_doubt,
    inexact_elements,
    interval,
    tolerance_of,
    unjudged_elements,
)
from padfuzz.ops.core.grid import either, grid_of
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Unknown, Value, affordable, require

_BROADCASTS_SINCE = 7  # Before, an attribute asks for another kind of broadcasting.
_ANY_SHIFT_SINCE = 28  # The opset that defines a shift by the width of the type, or more.


def _check_pair(sem: Semantics, node: Node, a: Value, b: Value) -> None:
    """Raises unless two operands have one type, and broadcast as in NumPy."""
    require(a.array.dtype == b.array.dtype, "the operands must have one type")
    if sem.opset < _BROADCASTS_SINCE and a.array.shape != b.array.shape:
        require(node.attrs.get("broadcast"), "the operands must have one shape, unless broadcast is set")
        raise Unknown(f"{node.op} with the broadcast attribute")
    affordable(np.broadcast_shapes(a.array.shape, b.array.shape))


def comparison(relation: np.ufunc, sem: Semantics, node: Node, a: Value, b: Value) -> list[Value]:
    """Evaluates a comparison. It is in doubt where the intervals of two elements meet."""
    _check_pair(sem, node, a, b)
    y = relation(a.array, b.array)
    if a.tolerance is None and b.tolerance is None:
        return [Value(np.asarray(y))]
    (a_low, a_high), (b_low, b_high) = interval(a), interval(b)
    meet = (a_low <= b_high) & (b_low <= a_high)
    return [except_in_doubt(y, meet & (inexact_elements(a) | inexact_elements(b)))]


def connective(function: np.ufunc, sem: Semantics, node: Node, a: Value, b: Value) -> list[Value]:
    """Evaluates And, Or or Xor. One sure operand may decide the result, as False does in And."""
    _check_pair(sem, node, a, b)
    y = function(a.array, b.array)
    other_a, other_b = a.array ^ inexact_elements(a), b.array ^ inexact_elements(b)
    others = [function(other_a, b.array), function(a.array, other_b), function(other_a, other_b)]
    return [except_in_doubt(y, np.any([other != y for other in others], axis=0))]


def inverted(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Not or BitwiseNot."""
    return [except_in_doubt(~x.array, inexact_elements(x))]


def bitwise(function: np.ufunc, sem: Semantics, node: Node, a: Value, b: Value) -> list[Value]:
    """Evaluates BitwiseAnd, BitwiseOr or BitwiseXor."""
    _check_pair(sem, node, a, b)
    return [except_in_doubt(function(a.array, b.array), inexact_elements(a) | inexact_elements(b))]


def bit_shift(sem: Semantics, node: Node, x: Value, amount: Value) -> list[Value]:
    """Evaluates BitShift. A shift by a negative amount, or by the type's width, leaves only the sign."""
    _check_pair(sem, node, x, amount)
    direction = node.attrs["direction"]
    require(direction in ("LEFT", "RIGHT"), "direction must be LEFT or RIGHT")
    last_bit = 8 * x.array.itemsize - 1
    too_far = (amount.array < 0) | (amount.array > last_bit)
    places = np.where(too_far, last_bit, amount.array)
    # The last bit is shifted out by a second step, since no machine shifts by the whole width at once.
    shift = np.left_shift if direction == "LEFT" else np.right_shift
    y = shift(shift(x.array, places), too_far.astype(x.array.dtype))
    doubt = inexact_elements(x) | inexact_elements(amount)
    if sem.opset < _ANY_SHIFT_SINCE:
        doubt = doubt | too_far
    return [except_in_doubt(y, doubt)]


def is_nan(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates IsNaN. A finite tolerance admits no NaN, so it leaves no doubt."""
    return [except_in_doubt(np.isnan(x.array), unjudged_elements(x))]


def is_inf(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates IsInf. A finite tolerance admits no infinity, so it leaves no doubt."""
    y = np.zeros(x.array.shape, bool)
    if node.attrs.get("detect_positive", 1):
        y |= x.array == np.inf
    if node.attrs.get("detect_negative", 1):
        y |= x.array == -np.inf
    return [except_in_doubt(y, unjudged_elements(x))]


def where(sem: Semantics, node: Node, condition: Value, a: Value, b: Value) -> list[Value]:
    """Evaluates Where. An unsure condition leaves no doubt where both choices are the same."""
    require(condition.array.dtype == bool, "the condition must be boolean")
    require(a.array.dtype == b.array.dtype, "both choices must have one type")
    affordable(np.broadcast_shapes(condition.array.shape, a.array.shape, b.array.shape))
    y = np.where(condition.array, a.array, b.array)
    unsure = inexact_elements(condition)
    doubt = unsure & (a.array != b.array)
    if a.tolerance is None and b.tolerance is None:
        return [except_in_doubt(y, doubt)]
    of_a, of_b = tolerance_of(a), tolerance_of(b)
    tolerance = np.where(unsure, np.maximum(of_a, of_b), np.where(condition.array, of_a, of_b))
    return [except_in_doubt(y, doubt, tolerance)._replace(grid=either(map(grid_of, (a, b))))]


def _binary(name: str, evaluate: Callable[..., list[Value]], function: np.ufunc, traits: Trait) -> Op:
    """An op that applies a NumPy function to two operands, either of which may be inexact."""
    return Op(name, partial(evaluate, function), traits=traits, inexact_operands=(1,))


_ON_SIZES = Trait.EXACT | Trait.SHAPE_ARITHMETIC
OPS = (
    _binary("Equal", comparison, np.equal, _ON_SIZES),
    _binary("Less", comparison, np.less, _ON_SIZES),
    _binary("LessOrEqual", comparison, np.less_equal, _ON_SIZES),
    _binary("Greater", comparison, np.greater, _ON_SIZES),
    _binary("GreaterOrEqual", comparison, np.greater_equal, _ON_SIZES),
    _binary("And", connective, np.logical_and, _ON_SIZES),
    _binary("Or", connective, np.logical_or, _ON_SIZES),
    _binary("Xor", connective, np.logical_xor, Trait.EXACT),
    _binary("BitwiseAnd", bitwise, np.bitwise_and, Trait.EXACT),
    _binary("BitwiseOr", bitwise, np.bitwise_or, Trait.EXACT),
    _binary("BitwiseXor", bitwise, np.bitwise_xor, Trait.EXACT),
    Op("Not", inverted, traits=_ON_SIZES),
    Op("BitwiseNot", inverted, traits=Trait.EXACT),
    Op("BitShift", bit_shift, traits=Trait.EXACT, inexact_operands=(1,)),
    Op("IsNaN", is_nan, traits=Trait.EXACT),
    Op("IsInf", is_inf, traits=Trait.EXACT),
    Op("Where", where, traits=_ON_SIZES, inexact_operands=(1, 2)),
)
