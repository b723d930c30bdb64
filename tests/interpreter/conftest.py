import numpy as np
import pytest

from padfuzz.interpreter import interpret
from padfuzz.model.case import Case, Node


def _array(values):
    return values if isinstance(values, np.ndarray | np.generic) else np.array([[values]], np.float32)


@pytest.fixture
def solve():
    """Interprets one node. A list is one float32 plane; an array is taken as it is."""

    def solve(op, *operands, opset=19, strict=False, outputs=("y",), **attrs):
        names = tuple("" if x is None else f"x{i}" for i, x in enumerate(operands))
        inputs = {name: np.asarray(_array(x)) for name, x in zip(names, operands, strict=True) if name}
        attrs = {("kernel_shape" if key == "k" else key): value for key, value in attrs.items()}
        return interpret(Case(opset, [Node(op, names, outputs, attrs)], inputs, {}, outputs), strict=strict)

    return solve


@pytest.fixture
def answers(solve):
    """Every permitted last output, flattened, with None for an element that is not judged."""

    def answers(*args, **kwargs):
        found = []
        for answer in solve(*args, **kwargs).answers:
            y, tolerance, *_ = answer.outputs[-1]
            open_ = np.zeros(y.shape, bool) if tolerance is None else np.isinf(tolerance)
            found.append([None if o else v for v, o in zip(y.ravel().tolist(), open_.ravel(), strict=True)])
        return found

    return answers
