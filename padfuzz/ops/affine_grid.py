"""AffineGrid, which makes a grid for GridSample: https://onnx.ai/onnx/operators/onnx__AffineGrid.html"""

from __future__ import annotations

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Op
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Undefined, Value, affordable, require, unjudged, widened

_ROUNDINGS_OF_A_CENTRE = 3  # A runtime divides by the size, multiplies by the index, and adds the start.


def _centres(size: int, align_corners: bool) -> np.ndarray:
    """The coordinates of the elements along an axis. A lone element is at 0."""
    from_the_middle = 2 * np.arange(size) - (size - 1)
    return from_the_middle / (max(size - 1, 1) if align_corners else size)


def affine_grid(sem: Semantics, node: Node, theta: Value, size: Value) -> list[Value]:
    """Evaluates AffineGrid."""
    require(size.array.shape in ((4,), (5,)), "AffineGrid's size has four or five entries")
    batch, _, *sizes = size.array.tolist()
    rank = len(sizes)
    require(theta.array.shape == (batch, rank, rank + 1), "AffineGrid needs one matrix for each image")
    require(min(sizes) >= 0, "AffineGrid's sizes may not be negative")
    if 0 in sizes:
        raise Undefined("zero-size")
    shape = (batch, *sizes, rank)
    affordable(shape)
    align_corners = bool(node.attrs.get("align_corners"))
    centres = np.meshgrid(*[_centres(length, align_corners) for length in sizes], indexing="ij")
    # Homogeneous coordinates, from the innermost axis to the outermost.
    points = np.stack([*centres[::-1], np.ones(sizes)], -1).reshape(-1, rank + 1)

    def transformed(points: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        return (points @ matrices.swapaxes(1, 2)).reshape(shape)

    matrices = theta.array.astype(np.float64)
    # A centre near 0 is a difference of numbers near 1, and has their rounding error.
    magnitude = transformed(np.ones_like(points), np.abs(matrices))
    # Runtimes space the centres in float32 even for doubles.
    dtype = theta.array.dtype
    working_type = np.dtype(np.float32) if dtype == np.float64 else dtype
    exact = transformed(points, matrices)
    tolerance = sem.rounded(exact, magnitude, rank + _ROUNDINGS_OF_A_CENTRE, working_type).tolerance
    y = Value(exact.astype(dtype), tolerance)
    if theta.tolerance is not None:
        y = widened(y, transformed(np.abs(points), np.broadcast_to(theta.tolerance, matrices.shape)))
    is_open = ~np.isfinite(magnitude)
    if is_open.any():
        sem.notes.add("zero-times-inf")
    if align_corners and 1 in sizes:
        sem.notes.add("affine-lone-element")
        is_open = np.ones(shape, bool)
    return [Value(y.array, unjudged(y.tolerance, is_open, shape))]


AMBIGUITIES = (
    Ambiguity(
        "affine-lone-element",
        Permits.ANY_VALUE,
        "With align_corners, AffineGrid puts the only element of an axis at both -1 and 1.",
    ),
)
OPS = (Op("AffineGrid", affine_grid, operand_names=("size",), operand_roles={"structure": (1,)}),)
