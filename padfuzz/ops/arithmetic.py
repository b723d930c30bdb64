"""Add, Sub, Mul and Div, with broadcasting: https://onnx.ai/onnx/repo-docs/Broadcasting.html"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import SWAPPED, Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Choices, Op, Place
from padfuzz.ops.core.features import Feature, Parameter, StepContext, switch
from padfuzz.ops.core.grid import grid_of, product, sharpened, total
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Unknown, Value, require
from padfuzz.ops.elementwise import Elementwise, with_doubt

_DIVISORS = (2, -4, 0.5, 4, -2, 1)  # Powers of two keep a quotient exact.


def arithmetic(sem: Semantics, node: Node, a: Value, b: Value) -> list[Value]:
    """Add, Sub and Mul."""
    if sem.opset < 7 and a.array.shape != b.array.shape:
        raise Unknown("broadcasting before opset 7")
    dtype, operation = a.array.dtype, {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}[node.op]
    require(dtype == b.array.dtype, "both operands must have one type")
    left, right = a.array.astype(np.float64), b.array.astype(np.float64)
    weights = (np.abs(right), np.abs(left)) if node.op == "Mul" else (1, 1)
    doubts = [
        v.tolerance * weight for v, weight in zip((a, b), weights, strict=True) if v.tolerance is not None
    ]
    if node.op == "Mul" and a.tolerance is not None and b.tolerance is not None:
        doubts.append(a.tolerance * b.tolerance)
    if dtype.kind == "f":
        exact = np.asarray(operation(left, right))
        y = sem.rounded(exact, np.abs(exact) if node.op == "Mul" else np.abs(left) + np.abs(right), 1, dtype)
    else:
        y = Value(np.asarray(operation(a.array, b.array)))
    (y,) = with_doubt(y, sum(doubts[1:], doubts[0]) if doubts else None)
    return [sharpened(y, (product if node.op == "Mul" else total)(grid_of(a), grid_of(b)))]


def _relative_doubt(value: Value) -> np.ndarray | float:
    """Twice the first-order bound, which holds while the doubt is small. Beyond that nothing is judged."""
    if value.tolerance is None:
        return 0.0
    ratio = np.nan_to_num(value.tolerance / np.abs(value.array), posinf=np.inf)
    return np.where(ratio < 0.25, 2 * ratio, np.inf)


def _truncated_quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Integers round towards zero. No absolute value is taken, since the lowest integer has none."""
    if a.dtype.kind == "i" and ((a == np.iinfo(a.dtype).min) & (b == -1)).any():
        raise Unknown("an integer quotient that overflows")
    return np.asarray((a - np.fmod(a, b)) // b, a.dtype)


def root_or_quotient(sem: Semantics, node: Node, a: Value, b: Value | None = None) -> list[Value]:
    """Sqrt and Div."""
    if (
        b is not None
        and a.array.dtype.kind in "iu"
        and a.tolerance is None
        and b.tolerance is None
        and b.array.all()
    ):
        return [Value(_truncated_quotient(a.array, b.array))]
    if a.array.dtype.kind != "f" or (b is not None and sem.opset < 7 and a.array.shape != b.array.shape):
        raise Unknown(f"{node.op} of these operands")
    left = a.array.astype(np.float64)
    exact = np.asarray(np.sqrt(left) if b is None else left / b.array)
    doubt = np.abs(exact) * (_relative_doubt(a) + (0 if b is None else _relative_doubt(b)))
    if b is not None and b.tolerance is None and a.tolerance is not None:
        doubt = a.tolerance / np.abs(b.array)
    (y,) = with_doubt(sem.rounded(exact, np.abs(exact), 1, a.array.dtype), doubt)
    by_powers_of_two = b is not None and b.tolerance is None and (np.abs(np.frexp(b.array)[0]) == 0.5).all()
    return [
        sharpened(y, product(grid_of(a), grid_of(1 / b.array.astype(np.float64))))
        if b and by_powers_of_two
        else y
    ]


def _shapes(x: Shape) -> dict[str, Shape]:
    """The shapes that a constant can have beside `x`, by the values of CONSTANT_SHAPE."""
    along = {name: (x[axis], *[1] * (len(x) - axis - 1)) for name, axis in _axes(len(x)).items()}
    return {"scalar": (), **along, "full": x}


def _axes(rank: int) -> dict[str, int]:
    axes = {"channels": 1, "width": rank - 1, "height": rank - 2, "batch": 0}
    return {
        name: axis
        for name, axis in axes.items()
        if (axis > 1 or name in ("channels", "batch")) and axis < rank
    }


def _constant(context: StepContext) -> Tensor | None:
    operand = context.step.operand(1)
    return operand if isinstance(operand, Tensor) else None


def _read_shape(context: StepContext) -> str:
    shape, rank = (_constant(context) or Tensor((), "")).shape, context.x.ndim
    varying = [rank - len(shape) + i for i, size in enumerate(shape) if size > 1]
    return (
        "scalar"
        if not varying
        else next((name for name, axis in _axes(rank).items() if [axis] == varying), "full")
    )


def _write_shape(context: StepContext, value: str) -> Iterator[Plan]:
    """Along an axis of one cell, the constant can vary only by making the result larger."""
    if not (constant := _constant(context)):
        return
    grown = tuple(size if size > 1 else max((1, *constant.shape)) for size in context.x.shape)
    for x in dict.fromkeys((context.x.shape, grown)):
        if (shape := _shapes(x).get(value)) is not None:
            step = context.step.with_tensor(1, shape=(1,) * (len(constant.shape) - len(shape)) + shape)
            yield context.replaced(step)
    if value == "scalar":  # Its first cell is often 1, by which a product shows nothing.
        yield context.replaced(step.with_tensor(1, data="negative"))


def _read_rank(context: StepContext) -> str:
    more = len(constant.shape) - context.x.ndim if (constant := _constant(context)) else -1
    return "lower" if more < 0 else "higher" if more else "equal"


def _write_rank(context: StepContext, value: str) -> Iterator[Plan]:
    if constant := _constant(context):
        shape = constant.shape[
            next((i for i, size in enumerate(constant.shape) if size > 1), len(constant.shape)) :
        ]
        rank = {"lower": 0, "equal": context.x.ndim, "higher": context.x.ndim + 1}[value]
        yield context.replaced(context.step.with_tensor(1, shape=(1,) * (rank - len(shape)) + shape))


CONSTANT_SHAPE = Feature(
    "constant_along",
    ("scalar", "channels", "width", "height", "batch", "full"),
    _read_shape,
    _write_shape,
    words="a constant",
)
SWAPPED_OPERANDS = switch(
    "swapped",
    lambda c: SWAPPED in c.attrs,
    lambda c, value: [c.edited(**{SWAPPED: value == "yes" or None})],
    words="operands swapped",
)


def draw_constant(c: Choices, x: Tensor, *, may_grow: bool) -> Tensor:
    """Along any axis, at any rank. With `may_grow`, the result may have more axes or cells than `x`."""
    shapes = _shapes(x.shape)
    shape = shapes.get(
        c.pick(("scalar", *["channels"] * 4, "width", "width", "height", "batch", "full", "full")), ()
    )
    if may_grow and c.chance(8):
        shape = tuple(
            [
                2 if size == 1 and c.chance(50) else own
                for size, own in zip(x.shape[::-1], shape[::-1], strict=False)
            ][::-1]
        )
    rank = c.pick((0, 0, 1, len(x.shape), len(x.shape), *[len(x.shape) + may_grow] * 2))
    return Tensor(
        (1,) * (rank - len(shape)) + shape,
        x.dtype,
        c.pick(("weights", "signed-weights")),
        most=c.pick((3, 5)),
    )


def fitted_constant(step: Step, x: Tensor) -> Step:
    """The second operand gets the type of `x`, and its sizes wherever neither has a 1."""
    if not isinstance(constant := step.operand(1), Tensor):
        return step
    sizes = zip(constant.shape[::-1], (*x.shape[::-1], *constant.shape), strict=False)
    return step.with_tensor(
        1, shape=tuple([n if min(own, n) > 1 else min(own, 2) for own, n in sizes][::-1]), dtype=x.dtype
    )


def with_two(step: Step, x: Tensor) -> Step:
    """The step with a second operand of 2, the least whole number with which no op is the identity."""
    return step._replace(inputs=(step.inputs[0], Tensor((), x.dtype, np.array([2]))))


class Arithmetic(Elementwise):
    evaluate: Any = staticmethod(arithmetic)
    since, inexact_operands, swappable = 7, (1,), True
    features = (
        CONSTANT_SHAPE,
        Feature(
            "constant_rank",
            ("lower", "equal", "higher"),
            _read_rank,
            _write_rank,
            words="the constant's rank",
        ),
        SWAPPED_OPERANDS,
    )
    rule = "Operands are aligned at their last axis, and a size of 1 is repeated."

    def draw(self, c: Choices, place: Place) -> Step:
        constants = [draw_constant(c, place.x, may_grow=place.last)] if len(place.inputs) == 1 else []
        if self.name == "Div" and constants:
            return place.step(self, {}, constants[0]._replace(data=np.roll(_DIVISORS, c.pick(range(4)))))
        constants = [
            x._replace(data=np.array([2])) if math.prod(x.shape) == 1 and c.chance(80) else x
            for x in constants
        ]
        return place.step(
            self, {SWAPPED: True} if c.chance(45 if self.name == "Sub" else 25) else {}, *constants
        )

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [Tensor(np.broadcast_shapes(inputs[0].shape, inputs[1].shape), inputs[0].dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return fitted_constant(step, inputs[0])

    def plainest(self, like: Step, x: Tensor) -> Step:
        return with_two(super().plainest(like, x), x)

    def parameters(self, step: Step) -> list[Parameter]:
        shape = step.inputs[1].shape if isinstance(step.inputs[1], Tensor) else ()
        return [
            Parameter("constant", i, 2, 1, -1, modest=2, most=2) for i, size in enumerate(shape) if size > 1
        ]

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        """It only says whether the constant varies along an axis."""
        return step.with_tensor(1, shape=parameter.put(step.inputs[1].shape, value))  # type: ignore[union-attr]

    def gain(self, step: Step) -> float:
        return {"Mul": 3, "Div": 8}.get(self.name, 1.5)


OPS = (
    *map(Arithmetic, ("Add", "Sub", "Mul")),
    Arithmetic("Div", evaluate=root_or_quotient, operand_roles={"scale": (1,)}),
    Op("Sqrt", root_or_quotient),
)
