"""What a target with certain misreadings would answer.

A misreading is a subclass of the interpreter's semantics, so a prediction is one more run of the interpreter.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from padfuzz.interpreter import Answer, Invalid, Undefined, Unknown, Value, interpret
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.compare import all_match, matches, wrong_elements
from padfuzz.model.case import Node
from padfuzz.ops import MISREADINGS, OPS
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Axis, Semantics


class _RightShape(Misreading):
    """A misreading's windows in an output of the right shape.

    Some targets size their output by one piece of code, which is right, and fill it by another.
    """

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        self.written = node
        return super().read(node, args)

    def explicit_axis(self, op: str, n: int, k: int, s: int, d: int, b: int, e: int, ceil: bool) -> Axis:
        return Axis(n, k, s, d, b, e, 0)

    def axes(self, node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> list[Axis]:
        if self.written.op != node.op:
            return Semantics(self.opset, {}).axes(node, sizes, kernel)
        right = Semantics(self.opset, {}).axes(self.written, sizes, kernel)
        wrong = super().axes(node, sizes, kernel)
        return [axis._replace(windows=own.windows) for axis, own in zip(wrong, right, strict=True)]


@cache
def _semantics(names: tuple[str, ...]) -> list[type[Semantics]]:
    """The semantics with these misreadings: as they are, and in an output of the right shape."""
    bases = tuple(MISREADINGS[name] for name in names)
    return [type("Misread", bases, {}), type("Misread", (_RightShape, *bases), {})]


def _answers(trial: Trial, reader: type[Semantics]) -> list[Answer]:
    try:
        return interpret(trial.case, strict=trial.strict, semantics=reader).answers
    except (Invalid, Undefined, Unknown):
        return []


def _flat_into(value: Value, right: np.ndarray) -> Value:
    """A wrongly shaped result, copied flat into an output of the right shape, as some targets do."""
    count = min(value.array.size, right.size)
    array = np.zeros(right.size, value.array.dtype)
    tolerance = np.full(right.size, np.inf)  # What is not written may hold anything.
    array[:count] = value.array.ravel()[:count]
    tolerance[:count] = 0 if value.tolerance is None else value.tolerance.ravel()[:count]
    return Value(array.reshape(right.shape), tolerance.reshape(right.shape))


def _predictions(names: tuple[str, ...], trial: Trial, sizes: bool = False) -> Iterator[list[Value]]:
    """Each set of outputs that a target with these misreadings might give.

    With `sizes`, the target is known to size its output by the misreading too.
    """
    plain, right_shape = _semantics(names)
    answers = _answers(trial, plain)
    yield from (answer.outputs for answer in answers)
    if sizes:
        return
    yield from (answer.outputs for answer in _answers(trial, right_shape))
    if not any(OPS[node.op].crops_output for node in trial.case.nodes):  # Every crop would look like that.
        yield from (list(map(_flat_into, answer.outputs, trial.expected)) for answer in answers)


def predicts(
    names: tuple[str, ...], trial: Trial, outputs: list[np.ndarray] | None, *, sizes: bool = False
) -> bool:
    """Whether these misreadings give exactly these wrong outputs, and rule out the right ones."""
    return outputs is not None and any(
        all_match(values, outputs) and not all_match(values, trial.expected)
        for values in _predictions(names, trial, sizes)
    )


def predicts_shapes(name: str, trial: Trial, outputs: list[np.ndarray] | None) -> bool:
    """Whether a misreading gives outputs of these shapes, whatever fills them."""
    shapes = [y.shape for y in outputs or ()]
    predictions = _predictions((name,), trial, sizes=True)
    return any([value.array.shape for value in values] == shapes for values in predictions)


def misreadings_of(trial: Trial) -> list[str]:
    """The names of the misreadings of the ops in a case."""
    ops = {node.op for node in trial.case.nodes}
    return [name for name, misreading in MISREADINGS.items() if misreading.ops & ops]


def predicting(trial: Trial, outputs: list[np.ndarray] | None) -> list[str]:
    """The names of the misreadings that each give exactly these wrong outputs."""
    return [name for name in misreadings_of(trial) if predicts((name,), trial, outputs)]


def _open_elements(answer: Answer) -> int:
    """The number of elements that may hold anything."""
    return sum(
        int(np.isinf(value.tolerance).sum()) for value in answer.outputs if value.tolerance is not None
    )


def _changes(name: str, trial: Trial) -> bool:
    """Whether a misreading gives an answer that is not permitted, or none, on the case's own data."""

    def permitted(answer: Answer) -> bool:
        outputs = [value.array for value in answer.outputs]
        return any(
            all_match(right.outputs, outputs) and _open_elements(answer) <= _open_elements(right)
            for right in trial.truth.answers
        )

    answers = _answers(trial, _semantics((name,))[0])
    return not answers or not all(map(permitted, answers))


def changes_answer(name: str, trial: Trial) -> bool:
    """Whether this misreading makes a difference to the trial."""
    if _changes(name, trial):
        return True
    # Small whole numbers can give a wrong window the right sum by chance.
    (first, x), *_ = trial.case.inputs.items()
    if x.dtype not in (np.float32, np.float64):
        return False
    with np.errstate(over="ignore"):
        uneven = (x * (1 + np.sqrt(np.arange(x.size) % 61).reshape(x.shape) / 16)).astype(x.dtype)
    return _changes(
        name, Trial(trial.case._replace(inputs=trial.case.inputs | {first: uneven}), strict=trial.strict)
    )


def disagree(names: list[str], trial: Trial) -> bool:
    """Whether the trial can tell these misreadings apart."""
    if len({changes_answer(name, trial) for name in names}) > 1:
        return True
    firsts = [answers[0].outputs for name in names if (answers := _answers(trial, _semantics((name,))[0]))]
    return any(not all_match(other, [value.array for value in firsts[0]]) for other in firsts[1:])


def is_definite(name: str, trial: Trial) -> bool:
    """Whether the misreading leads to an answer with no open element, which a target could contradict."""
    answers = _answers(trial, _semantics((name,))[0])
    if not answers or _open_elements(answers[0]):
        return False
    # Copied into the right shape, it may agree with the right answer as far as it goes.
    return not all_match(list(map(_flat_into, answers[0].outputs, trial.expected)), trial.expected)


def _is_right_or_as(predicted: list[Value], trial: Trial, outputs: list[np.ndarray]) -> bool:
    """Whether each element is right or as predicted. A kernel may treat only its borders wrongly."""

    def accounted(wrong: Value, right: Value, y: np.ndarray) -> bool:
        if not wrong.array.shape == right.array.shape == y.shape:
            return matches(wrong, y)
        return not (wrong_elements(wrong, y) & wrong_elements(right, y)).any()

    return len(predicted) == len(outputs) and any(
        all(map(accounted, predicted, right.outputs, outputs)) for right in trial.truth.answers
    )


def refutes(name: str, trial: Trial, outputs: list[np.ndarray] | None, *, sizes: bool = False) -> bool:
    """Whether a case fails otherwise than the misreading says. `outputs` is None if the target gave none."""
    answers = _answers(trial, _semantics((name,))[0])
    if not answers or _open_elements(answers[0]):
        return False
    if outputs is not None:
        return not any(
            _is_right_or_as(values, trial, outputs) for values in _predictions((name,), trial, sizes)
        )
    # A target that sizes a value by one piece of code, and fills it by another, raises where they disagree.
    wrong = interpret(trial.case, strict=trial.strict, semantics=_semantics((name,))[0]).values
    return all(wrong[key].shape == value.shape for key, value in trial.truth.values.items())
