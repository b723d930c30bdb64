"""The shapes of the Reshapes that exporters write around a matrix product.

They regroup the leading axes and keep the last, so that a stack of matrices becomes one matrix and back.
"""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from padfuzz.model.plan import SWAPPED, Shape, Tensor
from padfuzz.ops.core.base import Choices, StepRequest

ROW_STYLES = ("regrouped rows", "restored rows")
"""The styles of such a Reshape: any grouping, or the shape of the product without the Reshape before it."""


def product_shape(a: Shape, b: Shape) -> Shape:
    """The shape of a matrix product, by NumPy's rules. Raises a ValueError if the shapes do not fit."""
    if not a or not b or a[-1] != b[-2:][0]:
        raise ValueError(f"the shapes {a} and {b} have no matrix product")
    columns = b[-1:] if len(b) > 1 else ()
    return (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *columns)


def _draw_regrouped(choices: Choices, shape: Shape) -> Shape:
    """Draws another shape of as many elements, which mostly has the same last axis."""
    *leading, last = shape
    rows = math.prod(leading)
    factor = choices.pick([n for n in range(1, rows + 1) if rows % n == 0])
    split = (factor, rows // factor, last)
    merged = (rows, last) if len(leading) != 1 else split
    halved = (2, rows, last // 2) if last % 2 == 0 else (rows * last,)
    matrices = (math.prod(shape[:-2]), *shape[-2:])
    return choices.pick(
        (merged, merged, merged, (-1, last), split, split, matrices, (1, *shape), shape[::-1], halved)
    )


def _restored(request: StepRequest) -> Shape | None:
    """What the product before the requested step would give for the graph's input, if it is of this size."""
    if not request.upstream or SWAPPED in request.upstream[0].attrs:
        return None
    origin = request.origin
    other = request.upstream[0].operand(1)
    with suppress(ValueError):
        shape = product_shape(origin, other.shape if isinstance(other, Tensor) else origin)
        if math.prod(shape) == math.prod(request.x.shape):
            return shape
    return None


def draw_rows(choices: Choices, request: StepRequest) -> Shape:
    """Draws the shape for a Reshape in one of `ROW_STYLES`, whose input has an axis and is not empty."""
    if request.style == "restored rows" and choices.chance(65):
        shape = _restored(request)
        if shape is not None:
            return shape
    return _draw_regrouped(choices, request.x.shape)
