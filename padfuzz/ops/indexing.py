"""The ops that read or write elements at given indices. They are judged, and never drawn.

https://onnx.ai/onnx/operators/onnx__ScatterND.html, and the pages beside it.
"""

from __future__ import annotations

import math

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Op
from padfuzz.ops.core.doubt import except_in_doubt, inexact_elements, tolerance_of
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import LARGEST, TINIEST, Unknown, Value, affordable, require, widened

Shape = tuple[int, ...]

_REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "mean": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
_NEGATIVE_CLASSES_SINCE = 11  # Before, OneHot's indices "must be non-negative".
_INDEX_LIMIT = 2.0**63  # OneHot casts its indices to int64, which is not defined from here on.


def _from_the_start(indices: np.ndarray, size: int) -> np.ndarray:
    """Checks indices into an axis of this size, and counts the negative ones from its start."""
    require(indices.dtype.kind == "i", "the indices must be integers")
    indices = indices.astype(np.int64)
    require(((-size <= indices) & (indices < size)).all(), "an index is out of range")
    return np.where(indices < 0, indices + size, indices)


def _element_positions(node: Node, shape: Shape, indices: np.ndarray) -> np.ndarray:
    """The positions, in the flattened data, that the indices of GatherElements or ScatterElements address."""
    axis = node.attrs.get("axis", 0)
    require(indices.ndim == len(shape), "the indices must have the rank of the data")
    require(-len(shape) <= axis < len(shape), "axis must be in range")
    axis %= len(shape)
    fits = all(count <= shape[i] for i, count in enumerate(indices.shape) if i != axis)
    require(fits, "the indices may be longer than the data only along axis")
    coordinates: list[np.ndarray] = list(np.indices(indices.shape, sparse=True))
    coordinates[axis] = _from_the_start(indices, shape[axis])
    positions = np.zeros(indices.shape, np.int64)
    for size, coordinate in zip(shape, coordinates, strict=True):
        positions = positions * size + coordinate
    return positions


def _slice_positions(shape: Shape, indices: np.ndarray, batch_dims: int) -> np.ndarray:
    """The positions, in the flattened data, that the index tuples of GatherND or ScatterND address."""
    require(0 <= batch_dims < min(len(shape), indices.ndim), "batch_dims must be below both ranks")
    require(indices.shape[:batch_dims] == shape[:batch_dims], "the batch axes of data and indices must match")
    tuples, addressed = indices.shape[:-1], batch_dims + indices.shape[-1]
    require(addressed <= len(shape), "an index tuple may not be longer than the rank of the data")
    slice_shape = shape[addressed:]
    affordable((*tuples, *slice_shape))
    batches = np.indices(tuples, sparse=True)[:batch_dims]
    given = [_from_the_start(indices[..., i], size) for i, size in enumerate(shape[batch_dims:addressed])]
    slices = np.zeros(tuples, np.int64)
    for size, coordinate in zip(shape[:addressed], [*batches, *given], strict=True):
        slices = slices * size + coordinate
    length = math.prod(slice_shape)
    return np.add.outer(slices * length, np.arange(length).reshape(slice_shape))


def gather_elements(sem: Semantics, node: Node, x: Value, indices: Value) -> list[Value]:
    """Evaluates GatherElements."""
    positions = _element_positions(node, x.array.shape, indices.array)
    return [x.moved(lambda a: a.ravel()[positions])]


def gather_nd(sem: Semantics, node: Node, x: Value, indices: Value) -> list[Value]:
    """Evaluates GatherND."""
    require(indices.array.shape[-1] > 0, "an index tuple may not be empty")
    positions = _slice_positions(x.array.shape, indices.array, node.attrs.get("batch_dims", 0))
    return [x.moved(lambda a: np.asarray(a.ravel()[positions]))]


def _folded(function: np.ufunc, data: np.ndarray, positions: np.ndarray, updates: np.ndarray) -> np.ndarray:
    """A copy of the data, in which each element is combined with all the updates that address it."""
    result = data.flatten()
    function.at(result, positions.ravel(), updates.ravel())
    return result.reshape(data.shape)


def _replaced(sem: Semantics, x: Value, positions: np.ndarray, updates: Value) -> Value:
    """Scatters without a reduction. An element that is given two different values is unjudged."""
    y = x.array.copy()
    y.put(positions, updates.array)
    kept = y.take(positions)
    lost = (kept != updates.array) & ~(np.isnan(kept) & np.isnan(updates.array))
    clashes = _folded(np.logical_or, np.zeros(y.shape, bool), positions, lost)
    if np.bincount(positions.ravel()).max() > 1:
        sem.notes.add("scatter-clash")
    if x.tolerance is None and updates.tolerance is None:
        return except_in_doubt(y, clashes)
    tolerance = tolerance_of(x).copy()
    tolerance.put(positions, 0)
    return except_in_doubt(y, clashes, _folded(np.maximum, tolerance, positions, tolerance_of(updates)))


def _extremes(function: np.ufunc, x: Value, positions: np.ndarray, updates: Value) -> Value:
    """Scatters with the reduction max or min. The spec does not say what those make of a NaN."""
    y = _folded(function, x.array, positions, updates.array)
    met_nan = _folded(np.logical_or, np.zeros(y.shape, bool), positions, np.isnan(y.take(positions)))
    if x.tolerance is None and updates.tolerance is None:
        return except_in_doubt(y, met_nan)
    return except_in_doubt(y, met_nan, _folded(np.maximum, tolerance_of(x), positions, tolerance_of(updates)))


def _integer_totals(reduction: str, x: Value, positions: np.ndarray, updates: Value) -> Value:
    """Scatters integers with the reduction add, mul or mean. Sums and products wrap, as in Add and Mul."""
    if reduction == "mean":
        # Python's integers do not overflow, and their division rounds down, as the spec asks.
        totals = _folded(np.add, x.array.astype(object), positions, updates.array.astype(object))
        y = (totals // _term_counts(x, positions).astype(object)).astype(x.array.dtype)
    else:
        y = _folded(_REDUCTIONS[reduction], x.array, positions, updates.array)
    return except_in_doubt(y, _folded(np.maximum, tolerance_of(x), positions, tolerance_of(updates)) > 0)


def _term_counts(x: Value, positions: np.ndarray) -> np.ndarray:
    """The number of values that are reduced into each element, with that element itself."""
    return np.bincount(positions.ravel(), minlength=x.array.size).reshape(x.array.shape) + 1


def _float_totals(sem: Semantics, reduction: str, x: Value, positions: np.ndarray, updates: Value) -> Value:
    """Scatters floats with the reduction add, mul or mean, which a runtime may do in any order."""
    function, dtype = _REDUCTIONS[reduction], x.array.dtype
    data, terms = x.array.astype(np.float64), updates.array.astype(np.float64)
    counts = _term_counts(x, positions)
    exact = _folded(function, data, positions, terms)
    magnitude = _folded(function, np.abs(data), positions, np.abs(terms))
    if reduction == "mul":
        data_bound, term_bounds = np.abs(data) + tolerance_of(x), np.abs(terms) + tolerance_of(updates)
        inherited = _folded(function, data_bound, positions, term_bounds) - magnitude
        # A partial product may overflow, or underflow and then be multiplied by the large factors.
        large = _folded(function, np.fmax(data_bound, 1), positions, np.fmax(term_bounds, 1))
        inherited = np.where(large < LARGEST[dtype] / 2, inherited + large * TINIEST[dtype], np.inf)
    else:
        inherited = _folded(function, tolerance_of(x), positions, tolerance_of(updates))
    if reduction == "mean":
        exact, inherited = exact / counts, inherited / counts
    y = widened(sem.rounded(exact, magnitude, int(counts.max()), dtype), inherited)
    return Value(y.array, np.where(counts > 1, tolerance_of(y), tolerance_of(x)))


def _scattered(sem: Semantics, node: Node, x: Value, positions: np.ndarray, updates: Value) -> Value:
    """The data with each update written to, or reduced into, its position."""
    reduction = node.attrs.get("reduction", "none")
    require(reduction == "none" or reduction in _REDUCTIONS, "reduction has an unknown value")
    require(updates.array.dtype == x.array.dtype, "the data and the updates must have one type")
    require(
        updates.array.shape == positions.shape, "the updates must have the shape that the indices address"
    )
    if not positions.size:
        return x
    if reduction == "none":
        return _replaced(sem, x, positions, updates)
    if x.array.dtype == bool:
        raise Unknown(f"{node.op} that reduces booleans")
    if reduction in ("max", "min"):
        return _extremes(_REDUCTIONS[reduction], x, positions, updates)
    if x.array.dtype.kind != "f":
        return _integer_totals(reduction, x, positions, updates)
    return _float_totals(sem, reduction, x, positions, updates)


def scatter_elements(sem: Semantics, node: Node, x: Value, indices: Value, updates: Value) -> list[Value]:
    """Evaluates ScatterElements."""
    return [_scattered(sem, node, x, _element_positions(node, x.array.shape, indices.array), updates)]


def scatter_nd(sem: Semantics, node: Node, x: Value, indices: Value, updates: Value) -> list[Value]:
    """Evaluates ScatterND."""
    return [_scattered(sem, node, x, _slice_positions(x.array.shape, indices.array, 0), updates)]


def one_hot(sem: Semantics, node: Node, indices: Value, depth: Value, values: Value) -> list[Value]:
    """Evaluates OneHot. An index that is in doubt leaves all its classes unjudged."""
    rank = indices.array.ndim + 1
    axis = node.attrs.get("axis", -1)
    require(-rank <= axis < rank, "axis must be in range")
    require(values.array.shape == (2,), "values must hold the off value and the on value")
    count = int(depth.array.item())
    require(count >= 0, "depth may not be negative")
    affordable((indices.array.size, count))
    given = np.trunc(indices.array.astype(np.float64))[..., None]
    doubt = np.expand_dims(inexact_elements(indices), -1) | ~(np.abs(given) < _INDEX_LIMIT)
    if sem.opset < _NEGATIVE_CLASSES_SINCE:
        doubt |= (-count <= given) & (given < 0)
    is_on = np.where(given < 0, given + count, given) == np.arange(count)
    y = except_in_doubt(values.array[is_on.astype(np.intp)], doubt)
    return [y.moved(lambda a: np.moveaxis(a, -1, axis))]


AMBIGUITIES = (
    Ambiguity(
        "scatter-clash",
        Permits.REFUSAL,
        "Two updates of a scatter may not address one element. If they do, either may be kept.",
    ),
)
_INDEXED = {"index": (1,)}
OPS = (
    Op("GatherElements", gather_elements, traits=Trait.EXACT | Trait.SELECTS, operand_roles=_INDEXED),
    Op("GatherND", gather_nd, traits=Trait.EXACT | Trait.SELECTS, operand_roles=_INDEXED),
    Op("ScatterElements", scatter_elements, inexact_operands=(2,), operand_roles=_INDEXED),
    Op("ScatterND", scatter_nd, traits=Trait.SHAPE_ARITHMETIC, inexact_operands=(2,), operand_roles=_INDEXED),
    Op("OneHot", one_hot, traits=Trait.EXACT, operand_roles={"structure": (1,)}),
)
