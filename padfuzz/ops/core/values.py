"""The values that the interpreter computes with, and the three exceptions by which it declines a model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

MOST_ELEMENTS = 1 << 27
"""The most elements in one tensor: 1 GiB in float64, and room for the first dense layer of VGG."""
MISFITS = (ValueError, IndexError, KeyError, TypeError, AttributeError, OverflowError)
"""What NumPy and Python raise when an op is given operands that do not fit it."""


class Grid(NamedTuple):
    """A spacing and a bound that all the terms of a computation keep to: see `grid.py`."""

    step: float
    """Every term that went into a value is a multiple of this power of two."""
    reach: float
    """No partial result was larger than this."""


class Value(NamedTuple):
    """A tensor that the interpreter computed, with how far a right answer may differ from it."""

    array: np.ndarray
    tolerance: np.ndarray | None = None
    """How far a right answer may lie from each element: None if exact, inf where the spec leaves it open."""
    ties: np.ndarray | None = None
    """Along a last axis, further values that are right for each element: see `ties.py`."""
    grid: Grid | None = None
    """For a value with a tolerance, the grid on which the exact answer lies: see `grid.py`."""

    @property
    def has_ties(self) -> bool:
        """Whether some element has a further right value."""
        return self.ties is not None and bool((self.ties != self.array[..., None]).any())

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> Value:
        """Applies a function that only rearranges elements to the array and to its tolerance."""
        tolerance = None if self.tolerance is None else move(self.tolerance)
        return Value(move(self.array), tolerance, grid=self.grid)


class Invalid(Exception):
    """The model breaks a rule of the spec."""


class Undefined(Exception):
    """The spec gives this model no answer, not even a shape. The argument names the ambiguity."""


class Unknown(Exception):
    """The model has an op, or a type, that the interpreter does not cover."""


def require(condition: object, rule: str) -> None:
    """Raises `Invalid`, with the rule as its message, unless the condition holds."""
    if not condition:
        raise Invalid(rule)


@contextmanager
def as_invalid(op: str) -> Iterator[None]:
    """Turns the errors of operands that do not fit an op into `Invalid`.

    The simple ops leave it to NumPy to check ranks, axes and broadcasts. An operand may also be missing.
    """
    try:
        yield
    except MISFITS as error:
        raise Invalid(f"{op} cannot take these operands: {error!r}") from error


def affordable(sizes: Iterable[int]) -> None:
    """Raises `Unknown` if a tensor of these sizes is too large to compute.

    A few bytes of model can ask for more memory than there is.
    """
    if math.prod(sizes) > MOST_ELEMENTS:
        raise Unknown(f"a tensor of more than {MOST_ELEMENTS:,} elements")


def unjudged(tolerance: np.ndarray | None, where: np.ndarray | bool, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the tolerance, made infinite `where` any value is permitted.

    None stands for a tolerance of 0.
    """
    return np.where(where, np.inf, np.zeros(shape) if tolerance is None else tolerance)


def widened(y: Value, error_bound: np.ndarray | None) -> Value:
    """Adds to a result's tolerance, usually the error that it inherits from inexact operands."""
    if error_bound is None:
        return y
    tolerance = np.zeros(y.array.shape) if y.tolerance is None else y.tolerance
    return Value(y.array, np.asarray(tolerance + np.fmin(error_bound, np.inf)))  # fmin makes a NaN infinite.


def summed(error_bounds: Sequence[np.ndarray]) -> np.ndarray | None:
    """The sum of some error bounds, or None if there are none."""
    if not error_bounds:
        return None
    return sum(error_bounds[1:], error_bounds[0])


def optional_array(operand: Value | None) -> np.ndarray | None:
    """The array of an operand that may be left out."""
    return None if operand is None else operand.array


def nearest_of_type(number: float, dtype: np.dtype | str) -> Any:
    """A number as a NumPy scalar of this type. An integer type saturates, and a float type may overflow."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        number = int(min(max(number, limits.min), limits.max))
    with np.errstate(over="ignore"):
        return dtype.type(number)


_FLOATS = {np.dtype(t): np.finfo(t) for t in (np.float16, np.float32, np.float64)}
# Wide types get four times the textbook bound, for fast algorithms that reorder products as well as sums.
EPSILON = {t: float(info.eps) * (1 if t == np.float16 else 4) for t, info in _FLOATS.items()}
LARGEST = {t: float(info.max) for t, info in _FLOATS.items()}
TINIEST = {t: float(info.tiny) for t, info in _FLOATS.items()}
