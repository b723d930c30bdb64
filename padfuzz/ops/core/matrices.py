"""What Gemm and MatMul compute. How they are drawn and edited is in `ops/dense.py`."""

from __future__ import annotations

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.grid import grid_of, product, sharpened, total
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Grid, Unknown, Value, affordable, require, summed, unjudged, widened

_PIECE = 1 << 22  # The most elements of a matrix to hold in float64 at once.
OPTIONAL_C_SINCE = 11
_ANY_RANK_SINCE = 29  # From here on, Gemm's A need not be a matrix.
_ZERO_BETA_SINCE = 29  # "When beta is zero, C does not contribute to the result."


def float_type(node: Node, *operands: Value) -> np.dtype:
    """The one float type of a node's operands. Raises if they are integers or have several types."""
    dtype = operands[0].array.dtype
    if dtype.kind != "f":
        raise Unknown(f"{node.op} of integers")
    require(all(x.array.dtype == dtype for x in operands), "the operands must have one type")
    return dtype


def _float64_product(a: np.ndarray, b: np.ndarray, *, absolute: bool = False) -> np.ndarray:
    """The matrix product in float64, of the absolute values if `absolute`.

    A large `b` is converted in pieces.
    """
    cast = np.abs if absolute else np.asarray
    left = cast(a, dtype=np.float64)
    if b.ndim < 2 or b.size <= _PIECE:
        return np.asarray(left @ cast(b, dtype=np.float64))
    pieces = np.array_split(b, min(b.shape[-1], b.size // _PIECE + 1), -1)
    return np.concatenate([left @ cast(piece, dtype=np.float64) for piece in pieces], -1)


def _affine_grid(a: Value, b: Value, c: Value | None, alpha: float, beta: float) -> Grid | None:
    """The grid of alpha * a @ b + beta * c. Large weights are not searched for one."""
    left = grid_of(a)
    if left is None or b.array.size > _PIECE:
        return None
    terms = product(left, grid_of(b))
    if terms is None:
        return None
    sums = terms._replace(reach=terms.reach * a.array.shape[-1])
    return total(product(sums, grid_of(alpha)), product(grid_of(c), grid_of(beta)))


def _affine(
    sem: Semantics, a: Value, b: Value, c: Value | None = None, alpha: float = 1, beta: float = 1
) -> Value:
    """Computes alpha * a @ b + beta * c."""
    left, right = a.array.shape, b.array.shape
    columns = right[-1:] if len(right) > 1 else ()
    affordable((*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *columns))
    exact = alpha * _float64_product(a.array, b.array)
    magnitude = abs(alpha) * _float64_product(a.array, b.array, absolute=True)
    is_finite = np.isfinite(magnitude).all()
    inherited = []
    if a.tolerance is not None:
        inherited.append(abs(alpha) * _float64_product(a.tolerance, b.array, absolute=True))
    if b.tolerance is not None:
        largest = a.array if a.tolerance is None else np.abs(a.array) + a.tolerance
        inherited.append(abs(alpha) * _float64_product(largest, b.tolerance, absolute=True))
    if c is not None and beta != 0:
        added = beta * np.broadcast_to(c.array, exact.shape).astype(np.float64)
        exact = exact + added
        magnitude = magnitude + np.abs(added)
        if c.tolerance is not None:
            inherited.append(abs(beta) * c.tolerance)
    y = sem.rounded(np.asarray(exact), np.asarray(magnitude), left[-1] + 2, a.array.dtype)
    if not is_finite:
        sem.notes.add("zero-times-inf")
        return Value(y.array, unjudged(None, True, y.array.shape))
    return sharpened(widened(y, summed(inherited)), _affine_grid(a, b, c, alpha, beta))


def _transposed(x: Value) -> Value:
    """Swaps the last two axes. A vector stays as it is."""
    if x.array.ndim < 2:
        return x
    return x.moved(lambda array: array.swapaxes(-1, -2))


def matmul(sem: Semantics, node: Node, a: Value, b: Value) -> list[Value]:
    """Evaluates MatMul."""
    float_type(node, a, b)
    return [_affine(sem, a, b)]


def gemm(sem: Semantics, node: Node, a: Value, b: Value, c: Value | None = None) -> list[Value]:
    """Evaluates Gemm."""
    float_type(node, *[x for x in (a, b, c) if x is not None])
    require(c is not None or sem.opset >= OPTIONAL_C_SINCE, "Gemm's C may be left out from opset 11")
    fits = a.array.ndim == 2 or (a.array.ndim > 0 and sem.opset >= _ANY_RANK_SINCE)
    require(fits and b.array.ndim == 2, "Gemm's B is a matrix, and before opset 29 so is A")
    if node.attrs.get("transA"):
        a = _transposed(a)
    if node.attrs.get("transB"):
        b = _transposed(b)
    beta = node.attrs.get("beta", 1)
    y = _affine(sem, a, b, c, node.attrs.get("alpha", 1), beta)
    if c is None or beta != 0 or sem.strict or sem.opset >= _ZERO_BETA_SINCE:
        return [y]
    # The older texts leave it to the runtime whether 0 * C is worked out, which is NaN where C is not finite.
    spoilt = ~np.isfinite(c.array)
    if c.tolerance is not None:
        spoilt |= np.isinf(c.tolerance)
    if not spoilt.any():
        return [y]
    sem.notes.add("zero-times-inf")
    return [Value(y.array, unjudged(y.tolerance, spoilt, y.array.shape))]
