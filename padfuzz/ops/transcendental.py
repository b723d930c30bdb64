"""Exp, Log, Pow, the trigonometric functions and the rarer activations. They are judged, and never drawn.

Each `error` is so large that no runtime takes more than half of the tolerance, apart from its faults: see
benchmarks/approximations.py.
https://onnx.ai/onnx/operators/onnx__Pow.html, and the pages beside it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.base import Op
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Unknown, Value, affordable
from padfuzz.ops.curves import formulas
from padfuzz.ops.curves.curve import (
    Curve,
    approximated,
    at,
    every_half_turn,
    exponential,
    gated,
    largest_change,
    precision,
    relative,
)

_BROADCASTS_SINCE = 7  # Older opsets broadcast by attributes, which the interpreter does not cover.
_POW_ERROR = 1e-6
_SWISH_DIP = -1.2784645  # Where x * sigmoid(x) has its minimum.
_EXACT_POWERS = 2**24  # Runtimes compute a power of integers in floats, and float32 holds all up to this.


def _integer_power(base: Value, exponent: Value, exact: np.ndarray) -> Value:
    """A power of integers. The spec does not say how one that is no whole number is rounded."""
    is_inexact = any(x.tolerance is not None and x.tolerance.any() for x in (base, exponent))
    if is_inexact or not ((exact == np.rint(exact)) & (np.abs(exact) <= _EXACT_POWERS)).all():
        raise Unknown("a power of integers that is large or not whole")
    return Value(exact.astype(base.array.dtype))


def _change_of_power(x: np.ndarray, reach: np.ndarray | None, p: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """How far from `exact` a power can be that has this exponent, and a base within `reach` of `x`."""
    y = x**p
    if reach is None:
        return np.abs(y - exact)
    return np.abs(y - exact) + largest_change(lambda moved: moved**p, x, y, reach, [0])


def power(sem: Semantics, node: Node, base: Value, exponent: Value) -> list[Value]:
    """Evaluates Pow. The result has the type of the base."""
    if sem.opset < _BROADCASTS_SINCE and base.array.shape != exponent.array.shape:
        raise Unknown("broadcasting before opset 7")
    affordable(np.broadcast_shapes(base.array.shape, exponent.array.shape))
    dtype = base.array.dtype
    x, p = base.array.astype(np.float64), exponent.array.astype(np.float64)
    exact = np.asarray(x**p)
    if dtype.kind != "f":
        return [_integer_power(base, exponent, exact)]

    # It may be computed as exp(p * ln(x)), where the rounding of the product is a share of the result.
    size = np.asarray(np.abs(exact))
    rounding = np.where(size > 0, size * np.abs(np.log(size)), 0) * precision(dtype)
    exponents = [p]
    if exponent.tolerance is not None:
        exponents = [p - exponent.tolerance, p + exponent.tolerance]
    change = np.maximum.reduce([_change_of_power(x, base.tolerance, other, exact) for other in exponents])
    return [approximated(sem, exact, size, _POW_ERROR, rounding + change, dtype)]


def _swish_dip(x: np.ndarray, alpha: float) -> list[float]:
    return [_SWISH_DIP / alpha] if alpha else []


def _function(name: str, curve: Curve, traits: Trait = Trait.APPROXIMATED, **more: Any) -> Op:
    return Op(name, curve, traits=traits, in_place=True, **more)


_UP_TO_ONE = (-1, 1)
_AT_WHOLE_HALF_TURNS = every_half_turn(0)
_BETWEEN_HALF_TURNS = every_half_turn(math.pi / 2)
OPS = (
    _function("Selu", Curve(formulas.selu, 2e-6, exponential, at(0))),
    _function("Softsign", Curve(formulas.softsign, 1e-6, relative), Trait(0), value_range=_UP_TO_ONE),
    _function("Swish", Curve(formulas.swish, 1e-6, gated, _swish_dip)),
    _function("Exp", Curve(np.exp, 1e-6, relative, rounds_argument=True), value_range=(0, math.inf)),
    _function("Log", Curve(np.log, 1e-6)),
    _function("Reciprocal", Curve(np.reciprocal, 1e-6, relative, at(0)), Trait.SHAPE_ARITHMETIC),
    _function(
        "Sin", Curve(np.sin, 5e-4, turns=_BETWEEN_HALF_TURNS, rounds_argument=True), value_range=_UP_TO_ONE
    ),
    _function(
        "Cos", Curve(np.cos, 5e-4, turns=_AT_WHOLE_HALF_TURNS, rounds_argument=True), value_range=_UP_TO_ONE
    ),
    _function("Tan", Curve(np.tan, 5e-4, turns=_BETWEEN_HALF_TURNS, rounds_argument=True)),
    _function("Asin", Curve(np.arcsin, 1e-4)),
    _function("Acos", Curve(np.arccos, 1e-4)),
    _function("Atan", Curve(np.arctan, 2e-6)),
    _function("Sinh", Curve(np.sinh, 1e-6, rounds_argument=True)),
    _function("Cosh", Curve(np.cosh, 1e-6, turns=at(0), rounds_argument=True)),
    _function("Asinh", Curve(np.arcsinh, 1e-6)),
    _function("Acosh", Curve(np.arccosh, 1e-6)),
    _function("Atanh", Curve(np.arctanh, 1e-6)),
    Op("Pow", power, traits=Trait.SHAPE_ARITHMETIC, in_place=True, inexact_operands=(1,)),
)
