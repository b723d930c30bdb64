"""Measuring how far rounding moves a model's outputs.

The interpreter bounds rounding by its worst case, which it cannot do for an op that it lacks, and which
permits any value after a few layers. Here the model is run again with every value that a runtime might round
disturbed a little, and the outputs are watched: https://en.wikipedia.org/wiki/Monte_Carlo_arithmetic
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network
from padfuzz.interpreter import Value
from padfuzz.judge.compare import all_match
from padfuzz.judge.disturbance import Disturbance, relative_noise
from padfuzz.judge.witnesses import Witnesses

_RUNS = 12  # A value on the edge of a step goes over it in every other run, and so is missed once in 4,000.
_MARGIN = 2.5  # times the most that any run moved. Two steps of a quantized output are within it, three not.
_CLEAR = 4  # Only a difference of so many tolerances accuses a target. A smaller one is undecided.
_COARSE_SLICE = 16  # In 8 or 16 bits few elements move in one run, so only so many together say how far.
_FLOOR = 1e-3  # of the most that any element moved. Winograd's method leaks into rows of zeros.


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The absolute difference of each element. It is infinite where only one of the two is finite."""
    with np.errstate(all="ignore"):
        distance = np.abs(a.astype(np.float64) - b)
    same = (a == b) | ((a != a) & (b != b))  # The second term is for two NaNs.
    return np.where(same, 0, np.where(np.isnan(distance), np.inf, distance))


def _tolerance(moved: np.ndarray, *, coarse: bool) -> np.ndarray:
    """The tolerance of each element, from the most that the quietest slice through it moved.

    Its channel is one such slice, and so are its row and its column. So large values elsewhere in the tensor
    widen no tolerance, whichever axis sets them apart.
    """
    finite = np.where(np.isinf(moved), 0, moved)
    most = finite.max(initial=0)
    quietest = np.full(moved.shape, most)
    for axis, size in enumerate(moved.shape):
        if size and (not coarse or moved.size // size >= _COARSE_SLICE):
            others = tuple(other for other in range(moved.ndim) if other != axis)
            quietest = np.minimum(quietest, finite.max(others, keepdims=True, initial=0))
    return np.where(np.isinf(moved), np.inf, _MARGIN * np.maximum(quietest, _FLOOR * most))


def largest_finite(x: np.ndarray) -> float:
    """The size of the largest finite element."""
    return float(np.abs(x[np.isfinite(x)], dtype=np.float64).max(initial=0))


def _is_swamped(right: np.ndarray, moved: np.ndarray) -> bool:
    """Whether rounding moves some element by more than the whole output's size.

    A Softmax of many large, equal values is like that. Which of its elements move in a few runs is chance.
    """
    return right.dtype.kind == "f" and largest_finite(moved) > largest_finite(right)


def is_clearly_off(right: Sequence[Value], outputs: Sequence[np.ndarray]) -> bool:
    """Whether outputs lie so far outside a measured tolerance that no luck in measuring explains it."""
    wide = [y if y.tolerance is None else y._replace(tolerance=_CLEAR * y.tolerance) for y in right]
    return not all_match(wide, outputs)


def _least_movement(right: np.ndarray) -> np.ndarray:
    """How far each element moves by the rounding of the last node alone."""
    if right.dtype.kind != "f":
        return np.zeros(right.shape)
    size = np.where(np.isfinite(right), np.abs(right, dtype=np.float64), 0)
    return size * relative_noise(right.dtype) + float(np.finfo(right.dtype).tiny)


def is_plainly_close(right: np.ndarray, y: np.ndarray) -> bool:
    """Whether an output is so near the right one that no measuring could find it clearly off."""
    return not is_clearly_off([Value(right, _tolerance(_least_movement(right), coarse=False))], [y])


class Rounding:
    """The rounding of one model on one set of inputs. It is measured only as far as a comparison needs."""

    def __init__(self, network: Network, inputs: Feeds, witnesses: Witnesses) -> None:
        self._network = network
        self._inputs = inputs
        self._witnesses = witnesses
        self._disturbance: Disturbance | None = None
        self._undisturbed: list[np.ndarray] = []
        self._moved: dict[int, np.ndarray] = {}
        """By the position of an output, the most that each of its elements has moved in any run."""
        self._runs = 0
        self.is_measurable = True
        """False once it is known that no witness runs the model."""
        self.changes_shapes = False
        """Rounding alone can change the shape of an output, as that of NonZero."""

    def around(self, right: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> list[Value]:
        """The right outputs with their tolerances. Measuring stops early once those admit `outputs`."""
        while True:
            values = [self._value(position, y) for position, y in enumerate(right)]
            if all_match(values, outputs) or self._runs == _RUNS or not self.is_measurable:
                return values
            self._run_once_more()

    def _value(self, position: int, right: np.ndarray) -> Value:
        """One right output, with the tolerance that the runs so far give it."""
        moved = _least_movement(right)
        measured = self._moved.get(position)
        if measured is not None:
            # The witness may have a fault of its own that gives the output another shape.
            moved = np.maximum(moved, measured if measured.shape == right.shape else measured.max(initial=0))
        if _is_swamped(right, moved):
            moved = np.maximum(moved, largest_finite(moved))
        coarse = self._disturbance is not None and self._disturbance.is_coarse
        return Value(right, _tolerance(moved, coarse=coarse))

    def _run_once_more(self) -> None:
        """Runs the model with a new disturbance, and notes how far its outputs move."""
        if self._disturbance is None:
            self._disturbance = Disturbance(self._network, self._inputs)
            self._witness, reply = self._witnesses.first_answer(self._network.model, self._inputs)
            if reply.status != "outputs":
                self.is_measurable = False
                return
            self._undisturbed = reply.value
        reply = self._witness.run(*self._disturbance.applied(seed=self._runs))
        self._runs += 1
        if reply.status != "outputs":
            self.is_measurable = bool(self._moved)
            return
        for position, (before, after) in enumerate(zip(self._undisturbed, reply.value, strict=True)):
            if before.shape != after.shape:
                self.changes_shapes = True
            else:
                self._moved[position] = np.maximum(self._moved.get(position, 0), _distance(before, after))
