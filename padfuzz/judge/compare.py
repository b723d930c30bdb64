"""Comparing a target's outputs with one permitted answer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from padfuzz.interpreter import Value
from padfuzz.judge.verdict import Kind


def wrong_cells(value: Value, y: np.ndarray) -> np.ndarray:
    """Where `y`, of the right shape, is wrong. NaN equals NaN, and the two zeros are equal."""
    right = value.array
    good = (y == right) | ((y != y) & (right != right))
    if value.tolerance is not None:
        with np.errstate(invalid="ignore", over="ignore"):
            good |= (np.abs(y.astype(np.float64) - right) <= value.tolerance) | np.isinf(value.tolerance)
    if value.ties is not None:
        good |= (value.ties == y[..., None]).any(-1)
    return ~good


def matches(value: Value, y: np.ndarray) -> bool:
    right = value.array
    if right.shape != y.shape or right.dtype != y.dtype:
        return False
    return right.tobytes() == y.tobytes() or not wrong_cells(value, y).any()


def all_match(answer: Sequence[Value], outputs: Sequence[np.ndarray]) -> bool:
    return len(answer) == len(outputs) and all(map(matches, answer, outputs))


def difference(answers: Sequence[Sequence[Value]], outputs: Sequence[np.ndarray]) -> tuple[Kind, str]:
    """The kind of a mismatch and a sentence about it, measured from the answer that comes nearest."""
    shapes = [y.shape for y in outputs]
    answer = next((a for a in answers if [v.array.shape for v in a] == shapes), answers[0])
    if len(answer) != len(outputs):
        return Kind.INVALID_OUTPUT, f"{len(outputs)} outputs instead of {len(answer)}"
    pairs = list(zip(answer, outputs, strict=True))
    for i, (value, y) in enumerate(pairs):
        if value.array.shape != y.shape:
            return (
                Kind.WRONG_SHAPE,
                f"output {i} has shape {list(y.shape)} instead of {list(value.array.shape)}",
            )
    for i, (value, y) in enumerate(pairs):
        if value.array.dtype != y.dtype:
            return Kind.WRONG_DTYPE, f"output {i} is {y.dtype} instead of {value.array.dtype}"
    i, (value, y) = next((i, pair) for i, pair in enumerate(pairs) if not matches(*pair))
    at = tuple(np.argwhere(wrong_cells(value, y))[0].tolist())
    return Kind.WRONG_VALUE, f"output {i} has {y[at]!s} instead of {value.array[at]!s} at {list(at)}"
