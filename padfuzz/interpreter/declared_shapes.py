"""What a model declares of the shapes that its nodes compute, so that all of it is true."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from padfuzz.interpreter.run import Truth, interpret
from padfuzz.model.case import Case, Dimensions
from padfuzz.ops.core.values import Invalid, Undefined, Unknown

Values = Mapping[str, np.ndarray]
_GROWTH = ((1, 3), (0, 2), (1, 0))
"""What to add to the batch and to each other open size for another input shape, in the order to try.

A constant in the model may pin either.
"""


def values_at_another_size(case: Case, truth: Truth) -> Values | None:
    """A case's values for a larger first input, if it leaves sizes open and is valid at some others."""
    name, x = next(iter(case.inputs.items()))
    if x.size == 0 or name not in case.open_shapes:
        return None
    for batch, length in _GROWTH:
        shape = list(x.shape)
        for axis, declared in enumerate(case.open_shapes[name]):
            if not isinstance(declared, int):
                shape[axis] += length if axis else batch
        if tuple(shape) == x.shape:
            continue
        with suppress(Invalid, Undefined, Unknown):
            other = interpret(case._replace(inputs=case.inputs | {name: np.resize(x, shape)}))
            if other.ambiguities <= truth.ambiguities:
                return other.values
    return None


def _symbols(name: str, rank: int) -> Dimensions:
    """A symbol of its own for each axis of a value."""
    return tuple([f"{name}_{axis}" for axis in range(rank)])


def _partly_symbolic(case: Case, name: str, values: Values, other: Values) -> Dimensions:
    """A value's shape as an exporter declares it: with a symbol for each size that differs in `other`.

    A size that follows one of the input's has that one's symbol.
    """
    first = next(iter(case.inputs))
    of_the_input = zip(values[first].shape, other[first].shape, strict=True)
    known = dict(zip(of_the_input, case.open_shapes[first], strict=True))
    shape, other_shape = values[name].shape, other[name].shape
    own = _symbols(name, len(shape))
    if len(shape) != len(other_shape):
        return own
    sizes = zip(shape, other_shape, own, strict=True)
    return tuple([a if a == b else known.get((a, b), symbol) for a, b, symbol in sizes])


def declared_shapes(
    case: Case, values: Values, other: Values | None, *, sized: bool
) -> dict[str, Dimensions]:
    """The shapes to declare for a case's outputs, and for the inner values that get a value_info.

    Sizes are given only if `sized`. `other` has the values at another size of a symbolic input.
    """

    def with_sizes(name: str) -> Dimensions:
        return values[name].shape if other is None else _partly_symbolic(case, name, values, other)

    shapes = {name: with_sizes(name) if sized else (None,) * values[name].ndim for name in case.outputs}
    if case.value_info == "symbolic":
        shapes |= {name: _symbols(name, values[name].ndim) for name in case.inner_names}
    elif sized and case.value_info != "absent":
        shapes |= {name: with_sizes(name) for name in case.inner_names}
    return shapes
