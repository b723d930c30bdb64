"""The right outputs as an exported test holds them: with tolerances that are short, and hide no fault."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from padfuzz.export.render import rounded_up
from padfuzz.interpreter import Value
from padfuzz.judge.compare import all_match
from padfuzz.store.entry import Entry

_NEGLIGIBLE = 1e-3
"""An element may get this much more tolerance, relative to its size, so that an output needs only one."""


def permitted_answers(entry: Entry, rewritten: bool = False) -> list[list[Value]]:
    """The answers that the spec permits, each once, with the newest text's first.

    A tolerance is None for an exact output, and has no axes if one number serves all elements.
    It is doubled for a `rewritten` graph, which rounds too, in its own way.
    """
    wrong = entry.finding.wrong_outputs()
    distinct: dict[tuple, list[Value]] = {}
    for answer in entry.truth.answers:
        values = _with_short_tolerances(answer.outputs, wrong, 2 if rewritten else 1)
        parts = [x for value in values for x in (value.array, value.tolerance, value.ties)]
        distinct.setdefault(tuple(None if x is None else (x.shape, x.tobytes()) for x in parts), values)
    return list(distinct.values())


def _with_short_tolerances(answer: Sequence[Value], wrong: list[np.ndarray], factor: int) -> list[Value]:
    """The answer with the shortest tolerances by which the recorded wrong outputs still fail."""

    def changed(shorten: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> list[Value]:
        values = []
        for value in answer:
            if value.tolerance is None or not value.tolerance.any():
                tolerance = None
            else:
                tolerance = shorten(value.array, value.tolerance.astype(np.float64))
            values.append(value._replace(tolerance=tolerance, ties=value.ties if value.has_ties else None))
        return values

    shortest = changed(lambda array, tolerance: _one_if_alike(array, rounded_up(tolerance * factor)))
    if not all_match(shortest, wrong) or all_match(answer, wrong):  # The second: it is permitted after all.
        return shortest
    rounded = changed(lambda _, tolerance: rounded_up(tolerance * factor))
    if not all_match(rounded, wrong):
        return rounded
    return changed(lambda _, tolerance: tolerance)


def _one_if_alike(array: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """The largest of an output's tolerances, unless some element would be judged much less strictly by it."""
    largest = tolerances.max()
    if not np.isfinite(largest):
        return tolerances
    sizes = np.fmax(np.abs(array.astype(np.float64)), 1)
    return np.array(largest) if (largest - tolerances <= _NEGLIGIBLE * sizes).all() else tolerances
