"""Comparing a target's outputs with one permitted answer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from padfuzz.interpreter import Value
from padfuzz.judge.verdict import Kind


def wrong_elements(value: Value, y: np.ndarray) -> np.ndarray:
    """A mask of the elements of `y` that `value` does not permit. The two must have the same shape.

    NaN equals NaN, and the two zeros are equal. An infinite tolerance permits anything, even a NaN.
    """
    right = value.array
    both_nan = (y != y) & (right != right)
    good = (y == right) | both_nan
    if value.tolerance is not None:
        with np.errstate(invalid="ignore", over="ignore"):
            is_near = np.abs(y.astype(np.float64) - right) <= value.tolerance
        # Two large int64 values may be one float64, so an exact element is not judged by its distance.
        good |= (is_near & (value.tolerance > 0)) | np.isinf(value.tolerance)
    if value.ties is not None:
        good |= (value.ties == y[..., None]).any(-1)
    return ~good


def matches(value: Value, y: np.ndarray) -> bool:
    """Whether an output has the right shape and type, and no wrong element."""
    right = value.array
    if right.shape != y.shape or right.dtype != y.dtype:
        return False
    if right.tobytes() == y.tobytes():  # Most outputs are exact, and this test is much quicker.
        return True
    return not wrong_elements(value, y).any()


def all_match(answer: Sequence[Value], outputs: Sequence[np.ndarray]) -> bool:
    """Whether there is one output for each value of the answer, and each matches it."""
    return len(answer) == len(outputs) and all(map(matches, answer, outputs))


def _nearest_answer(answers: Sequence[Sequence[Value]], outputs: Sequence[np.ndarray]) -> Sequence[Value]:
    """The first answer that has the outputs' shapes, or else the first of all."""
    shapes = [y.shape for y in outputs]
    for answer in answers:
        if [value.array.shape for value in answer] == shapes:
            return answer
    return answers[0]


def difference(answers: Sequence[Sequence[Value]], outputs: Sequence[np.ndarray]) -> tuple[Kind, str]:
    """The kind of a mismatch and a sentence about it. The outputs must match none of the answers.

    A wrong shape in any output is reported before a wrong type, and that before a wrong value.
    Exports rely on the sentence about any of these three starting with "output ".
    """
    answer = _nearest_answer(answers, outputs)
    if len(answer) != len(outputs):
        return Kind.INVALID_OUTPUT, f"{len(outputs)} outputs instead of {len(answer)}"
    pairs = list(zip(answer, outputs, strict=True))
    for i, (value, y) in enumerate(pairs):
        if value.array.shape != y.shape:
            message = f"output {i} has shape {list(y.shape)} instead of {list(value.array.shape)}"
            return Kind.WRONG_SHAPE, message
    for i, (value, y) in enumerate(pairs):
        if value.array.dtype != y.dtype:
            return Kind.WRONG_DTYPE, f"output {i} is {y.dtype} instead of {value.array.dtype}"
    for i, (value, y) in enumerate(pairs):
        if not matches(value, y):
            at = tuple(np.argwhere(wrong_elements(value, y))[0].tolist())
            return Kind.WRONG_VALUE, f"output {i} has {y[at]!s} instead of {value.array[at]!s} at {list(at)}"
    raise AssertionError("the outputs match one of the answers")
