"""What the interpreter computes with, and how it declines."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

MOST_ELEMENTS = 1 << 27
"""In one tensor: 1 GiB in float64, and room for the first dense layer of VGG."""
MISFITS = (ValueError, IndexError, KeyError, TypeError, AttributeError, OverflowError)


class Grid(NamedTuple):
    step: float
    """Every term that went into a value is a multiple of this power of two."""
    reach: float
    """No partial result was larger than this."""


class Value(NamedTuple):
    array: np.ndarray
    tolerance: np.ndarray | None = None
    """How far a right answer may lie from each element: None if exact, inf where the spec leaves it open."""
    ties: np.ndarray | None = None
    """Along a last axis, further values that are right for each element: see `ties.py`."""
    grid: Grid | None = None
    """For a value with a tolerance, the grid on which the exact answer lies: see `grid.py`."""

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> Value:
        """The result of an op that only rearranges elements."""
        return Value(
            move(self.array), None if self.tolerance is None else move(self.tolerance), grid=self.grid
        )


class Invalid(Exception):
    """The model breaks a rule of the spec."""


class Undefined(Exception):
    """The spec gives this model no answer, not even a shape. The argument names the ambiguity."""


class Unknown(Exception):
    """The model has an op, or a type, that the interpreter does not cover."""


def require(condition: object, rule: str) -> None:
    if not condition:
        raise Invalid(rule)


@contextmanager
def as_invalid(op: str) -> Iterator[None]:
    """NumPy checks ranks, axes and broadcasts for the small ops; operands may also be missing."""
    try:
        yield
    except MISFITS as error:
        raise Invalid(f"{op} cannot take these operands: {error!r}") from error


def affordable(sizes: Iterable[int]) -> None:
    """A few bytes of model can ask for more memory than there is."""
    if math.prod(sizes) > MOST_ELEMENTS:
        raise Unknown(f"a tensor of more than {MOST_ELEMENTS:,} elements")


def unjudged(tolerance: np.ndarray | None, where: np.ndarray | bool, shape: tuple[int, ...]) -> np.ndarray:
    return np.where(where, np.inf, np.zeros(shape) if tolerance is None else tolerance)


_FLOATS = {np.dtype(t): np.finfo(t) for t in (np.float16, np.float32, np.float64)}
# Wide types get four times the textbook bound, for fast algorithms that reorder products as well as sums.
EPSILON = {t: float(info.eps) * (1 if t == np.float16 else 4) for t, info in _FLOATS.items()}
LARGEST = {t: float(info.max) for t, info in _FLOATS.items()}
TINIEST = {t: float(info.tiny) for t, info in _FLOATS.items()}
