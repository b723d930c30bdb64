"""The reductions that are judged and never drawn, with ArgMax, ArgMin, CumSum and Einsum.

https://onnx.ai/onnx/operators/onnx__ReduceSum.html, and the pages beside it. What the Reduce ops compute is
in `statistics/reducing.py`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Shape
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import ALL_OPERANDS, Op
from padfuzz.ops.core.doubt import tolerance_of
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import MOST_ELEMENTS, Unknown, Value, affordable, require, unjudged, widened
from padfuzz.ops.shaping.family import require_known_axes
from padfuzz.ops.statistics import reducing
from padfuzz.ops.statistics.axes import in_shape, plain_axes, reduced_shape
from padfuzz.ops.statistics.integers import integer_result
from padfuzz.ops.statistics.ranking import winners
from padfuzz.ops.statistics.sums import Bounded, summing_error

AMBIGUITIES = (
    Ambiguity("empty-reduction", Permits.REFUSAL, "The mean of no elements is undefined."),
    Ambiguity(
        "integer-mean", Permits.SEVERAL_VALUES, "Which way is the mean or the L2 norm of integers rounded?"
    ),
    Ambiguity(
        "nan-extremum",
        Permits.ANY_VALUE,
        "Is a NaN the largest and the least element of its row, or neither?",
    ),
    Ambiguity(
        "near-tie",
        Permits.SEVERAL_VALUES,
        "Which of two elements is larger, if they differ only by rounding?",
    ),
)
_MOST_RIVALS = 8  # Each is listed for the whole output. An index with more of them is left open.


def arg_extremum(sem: Semantics, node: Node, x: Value, *, largest: bool) -> list[Value]:
    """Evaluates ArgMax or ArgMin."""
    require_known_axes(sem, [node.attrs.get("axis", 0)])
    (axis,) = plain_axes([node.attrs.get("axis", 0)], x.array.ndim)
    if x.array.shape[axis] == 0:
        raise Unknown(f"{node.op} along an empty axis")
    rows = x.moved(lambda a: np.moveaxis(a, axis, -1))
    index, rivals = winners(sem, rows, largest=largest, last=bool(node.attrs.get("select_last_index")))
    y = Value(index[..., 0])
    if rivals.any():
        positions = np.argsort(~rivals, -1, kind="stable")[..., :_MOST_RIVALS]
        ties = np.where(np.take_along_axis(rivals, positions, -1), positions, index)
        is_open = rivals.sum(-1) > _MOST_RIVALS
        y = Value(y.array, unjudged(None, is_open, y.array.shape) if is_open.any() else None, ties)
    return [in_shape(y, reduced_shape(x.array.shape, (axis,), node.attrs.get("keepdims", 1)))]


def cumulative_sum(sem: Semantics, node: Node, x: Value, axis_operand: Value) -> list[Value]:
    """Evaluates CumSum."""
    (axis,) = plain_axes([axis_operand.array.item()], x.array.ndim)
    dtype = x.array.dtype
    direction = -1 if node.attrs.get("reverse") else 1

    def running(array: np.ndarray, *, exclusive: object) -> np.ndarray:
        sums = np.cumsum(np.moveaxis(array, axis, 0)[::direction], 0, array.dtype)
        if exclusive:
            sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
        return np.moveaxis(sums[::direction], 0, axis)

    exclusive = node.attrs.get("exclusive")
    data, error = Bounded.of(x)
    inherited = running(error, exclusive=exclusive)
    # A runtime may get an exclusive sum by taking each element off the inclusive one.
    magnitude = running(np.abs(data) + error, exclusive=False)
    if dtype.kind != "f":
        return [integer_result(sem, running(x.array, exclusive=exclusive), magnitude, inherited > 0)]
    rounding = summing_error(sem, magnitude, data.shape[axis], dtype)
    if exclusive:
        rounding = unjudged(rounding, ~np.isfinite(magnitude), data.shape)
    return [Bounded(running(data, exclusive=exclusive), inherited + rounding).rounded(sem, dtype)]


def _einsum_sizes(equation: str, shapes: Sequence[Shape]) -> tuple[Shape, int]:
    """The sizes of an Einsum's output axes, in some order, and the number of terms in each of its sums."""
    left, arrow, output = equation.partition("->")
    sizes: dict[str, int] = {}
    stacks = []
    for term, shape in zip(left.split(","), shapes, strict=True):
        before, _, after = term.partition("...")
        end = len(shape) - len(after)
        stacks.append(shape[len(before) : end])
        for letter, size in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
            sizes[letter] = size if size != 1 else sizes.get(letter, 1)
    stack = np.broadcast_shapes(*stacks)
    if arrow and stack and "..." not in output:
        raise Unknown("an Einsum that sums over its ellipsis")
    kept = [letter for letter in sizes if (letter in output if arrow else left.count(letter) == 1)]
    terms = math.prod([size for letter, size in sizes.items() if letter not in kept])
    return (*stack, *[sizes[letter] for letter in kept]), terms


def einsum(sem: Semantics, node: Node, *operands: Value) -> list[Value]:
    """Evaluates Einsum."""
    equation = node.attrs["equation"].replace(" ", "")
    dtype = operands[0].array.dtype
    require(all(x.array.dtype == dtype for x in operands), "the operands must have one type")
    output_sizes, terms = _einsum_sizes(equation, [x.array.shape for x in operands])
    affordable(output_sizes)

    # By default NumPy allows no intermediate result that is larger than an operand, and then loops naively.
    order: Any = ("greedy", MOST_ELEMENTS) if len(operands) > 1 else False

    def contracted(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.asarray(np.einsum(equation, *arrays, optimize=order))

    sizes = [np.abs(x.array.astype(np.float64)) for x in operands]
    magnitude = largest = contracted(sizes)
    if any(x.tolerance is not None for x in operands):
        largest = contracted([size + tolerance_of(x) for size, x in zip(sizes, operands, strict=True)])
    if dtype.kind != "f":
        y = contracted([x.array for x in operands]).astype(dtype)
        return [integer_result(sem, y, magnitude, np.asarray(largest != magnitude))]
    exact = contracted([x.array.astype(np.float64) for x in operands])
    if not np.isfinite(magnitude).all():
        sem.notes.add("zero-times-inf")
        return [Value(exact.astype(dtype), unjudged(None, True, exact.shape))]
    return [widened(sem.rounded(exact, largest, terms + len(operands), dtype), largest - magnitude)]


def _reduction(name: str, reducer: reducing.Reducer, traits: Trait, **more: object) -> Op:
    return Op(name, reducing.evaluator(reducer), traits=traits, operand_roles={"structure": (1,)}, **more)


_OF_SIZES = Trait.MIXES | Trait.KEEPS_SIGN | Trait.SHAPE_ARITHMETIC
_CHOOSES = Trait.EXACT | Trait.KEEPS_RANGE | Trait.SHAPE_ARITHMETIC
_NOT_NEGATIVE = (0, math.inf)
OPS = (
    _reduction("ReduceSum", reducing.reduce_sum, _OF_SIZES),
    _reduction("ReduceProd", reducing.reduce_prod, _OF_SIZES),
    _reduction("ReduceMax", reducing.reduce_max, _CHOOSES),
    _reduction("ReduceMin", reducing.reduce_min, _CHOOSES),
    _reduction("ReduceL1", reducing.reduce_l1, Trait.MIXES, value_range=_NOT_NEGATIVE),
    _reduction("ReduceL2", reducing.reduce_l2, Trait.MIXES, value_range=_NOT_NEGATIVE),
    _reduction("ReduceSumSquare", reducing.reduce_sum_square, Trait.MIXES, value_range=_NOT_NEGATIVE),
    _reduction("ReduceLogSum", reducing.reduce_log_sum, Trait.MIXES | Trait.APPROXIMATED),
    _reduction("ReduceLogSumExp", reducing.reduce_log_sum_exp, Trait.MIXES | Trait.APPROXIMATED),
    Op("ArgMax", partial(arg_extremum, largest=True), traits=Trait.EXACT),
    Op("ArgMin", partial(arg_extremum, largest=False), traits=Trait.EXACT),
    Op("CumSum", cumulative_sum, traits=Trait.MIXES | Trait.KEEPS_SIGN, operand_roles={"structure": (1,)}),
    Op("Einsum", einsum, traits=Trait.MIXES, inexact_operands=ALL_OPERANDS),
)
