"""The formulas of the smooth activations, in float64 and in forms that do not overflow on the way.

Each takes its op's attributes by name.
"""

from __future__ import annotations

import math

import numpy as np

from padfuzz.ops.core.values import require

_ERF_REACH = 6  # From here on, erf is 1 in float64.
_KNOTS_PER_UNIT = 256  # With these, the rest from the nearest knot is right to the last bit or two.
_ERF_AT_KNOTS = np.array([math.erf(i / _KNOTS_PER_UNIT) for i in range(_ERF_REACH * _KNOTS_PER_UNIT + 1)])
_GELU_CUBIC = 0.044715  # https://onnx.ai/onnx/operators/onnx__Gelu.html


def erf(x: np.ndarray) -> np.ndarray:
    """The error function, which NumPy lacks.

    It is the value at the nearest knot, plus the integral from there by Gauss's rule with two points.
    """
    size = np.fmin(np.abs(x), _ERF_REACH)  # A NaN comes back with the sign.
    index = np.rint(size * _KNOTS_PER_UNIT)
    half = (size - index / _KNOTS_PER_UNIT) / 2
    middle = size - half
    offset = half / math.sqrt(3)
    integral = half * (np.exp(-((middle - offset) ** 2)) + np.exp(-((middle + offset) ** 2)))
    return np.sign(x) * (_ERF_AT_KNOTS[index.astype(np.intp)] + integral * (2 / math.sqrt(math.pi)))


def sigmoid(x: np.ndarray) -> np.ndarray:
    """1 / (1 + exp(-x)). Where the power overflows, the quotient is rightly 0."""
    return 1 / (1 + np.exp(-x))


def softplus(x: np.ndarray) -> np.ndarray:
    """ln(exp(x) + 1)."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def softsign(x: np.ndarray) -> np.ndarray:
    """x / (1 + |x|)."""
    return x / (1 + np.abs(x))


def hard_swish(x: np.ndarray) -> np.ndarray:
    """x times a ramp from 0 at -3 to 1 at 3."""
    return x * np.clip(x / 6 + 0.5, 0, 1)


def swish(x: np.ndarray, alpha: float) -> np.ndarray:
    """x * sigmoid(alpha * x)."""
    return x * sigmoid(alpha * x)


def mish(x: np.ndarray) -> np.ndarray:
    """x * tanh(softplus(x))."""
    return x * np.tanh(softplus(x))


def gelu(x: np.ndarray, approximate: str) -> np.ndarray:
    """x times the normal distribution function, or times its estimate by tanh."""
    require(approximate in ("none", "tanh"), 'approximate is "none" or "tanh"')
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + _GELU_CUBIC * x * x)))
    return x / 2 * (1 + erf(x / math.sqrt(2)))


def elu(x: np.ndarray, alpha: float) -> np.ndarray:
    """alpha * (exp(x) - 1) below 0, and else x."""
    return np.where(x < 0, alpha * np.expm1(x), x)


def selu(x: np.ndarray, alpha: float, gamma: float) -> np.ndarray:
    """Elu times gamma."""
    return gamma * elu(x, alpha)


def celu(x: np.ndarray, alpha: float) -> np.ndarray:
    """alpha * (exp(x / alpha) - 1) below 0, and else x."""
    return np.where(x < 0, alpha * np.expm1(x / alpha), x)
