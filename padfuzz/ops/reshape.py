"""Reshape: https://onnx.ai/onnx/operators/onnx__Reshape.html. Its step always has the attribute `shape`."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from typing import Any

from padfuzz.model.case import Node
from padfuzz.model.opsets import has_attribute
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core import exported
from padfuzz.ops.core.base import Attrs, Choices, Family, Focus, Place, Writer
from padfuzz.ops.core.features import Feature, Parameter, StepContext, flag, switch
from padfuzz.ops.core.misreading import misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Value, require

_INPUT_SINCE = 5


def _resolved(wanted: Shape, old: Shape, allowzero: object) -> Shape:
    require(
        wanted.count(-1) <= 1 and min(wanted, default=0) >= -1, "a shape may have one -1, and nothing lower"
    )
    if not allowzero:
        require(0 not in wanted[len(old) :], "a 0 must have an input dimension to copy")
        wanted = tuple([size or old[axis] for axis, size in enumerate(wanted)])
    if -1 in wanted:
        rest = -math.prod(wanted)
        require(rest, "-1 cannot be inferred beside a dimension of size 0")
        wanted = tuple([math.prod(old) // rest if size == -1 else size for size in wanted])
    require(math.prod(wanted) == math.prod(old), "Reshape must keep the number of elements")
    return wanted


def reshape(sem: Semantics, node: Node, x: Value, shape: Value | None = None) -> list[Value]:
    wanted: Any = node.attrs.get("shape") if shape is None else tuple(shape.array.tolist())
    require(
        wanted is not None and (shape is None) == (sem.opset < _INPUT_SINCE),
        "Reshape's shape is an input from opset 5",
    )
    return [x.moved(lambda a: a.reshape(_resolved(wanted, x.array.shape, node.attrs.get("allowzero"))))]


def _shape_holds(id: str, special: int) -> Feature:
    def write(context: StepContext, value: str) -> Iterator[Plan]:
        shape = context.attrs["shape"]
        if value == "yes":
            yield from (
                context.edited(shape=(*shape[:i], special, *shape[i + 1 :])) for i in range(len(shape))
            )
            return
        for zero in (-1, 1):
            sizes = zip(shape, context.y.shape, strict=True)
            yield context.edited(shape=tuple((size or zero) if n == special else n for n, size in sizes))

    return switch(
        id, lambda context: special in context.attrs["shape"], write, words=f"{special} in the shape"
    )


def _draw_regrouped(c: Choices, shape: Shape, *, copies: bool) -> list[int]:
    """A shape of the same size, which keeps some leading axes so that a 0 can copy them."""
    kept = min(c.pick((0, 1, 1, 2)), len(shape))
    rest = [1] * c.pick((1, 2, 2, 3))
    for size in shape[kept:]:
        for factor in (2, size // 2) if size > 2 and size % 2 == 0 else (size,):
            rest[c.pick(range(len(rest)))] *= factor
    wanted = [0 if copies and shape[i : i + 1] == (n,) else n for i, n in enumerate((*shape[:kept], *rest))]
    if c.chance(50):
        wanted[c.pick(range(len(wanted))[::-1])] = -1
    return wanted


def _draw_empty(c: Choices, shape: Shape, *, allowzero: bool) -> list[int]:
    wanted = [c.pick((1, 2, 3, 4)) for _ in range(c.pick((1, 2, 2, 3)))]
    at = c.pick(range(len(wanted)))
    wanted[at] = 0 if allowzero or shape[at : at + 1] == (0,) else -1
    if allowzero:
        wanted[c.pick(range(len(wanted)))] = 0
    return wanted


class Reshape(Family):
    evaluate = staticmethod(reshape)
    selects = True
    exported: Any = staticmethod(exported.reshape)
    focus, order, ranks = Focus.BORDER, 1, (1, 2, 2, 3, 3, 4)
    integers_since = operands_since = _INPUT_SINCE
    operand_roles = {"structure": (1,)}
    features = (flag("allowzero"), _shape_holds("shape_has_zero", 0), _shape_holds("shape_has_minus_one", -1))
    misreadings = (
        misread(
            "ignored-allowzero",
            "allowzero were always 0",
            "In Reshape's shape, 0 copies the input's dimension, unless allowzero=1 makes it a real 0.",
            {"allowzero": None},
        ),
    )
    cells_read = Family.cells_read
    rule = "Reshape keeps the elements in order; 0 copies a dimension unless allowzero=1, and -1 is inferred."

    def draw_shape(self, c: Choices, rank: int) -> Shape:
        sizes = [c.pick((1, 2, 2, 3, 3, 4, 5, 6)) for _ in range(rank)]
        if c.chance(35):
            sizes[c.pick(range(rank))] = 0
        return tuple(sizes)

    def draw(self, c: Choices, place: Place) -> Step:
        shape, allowzero = place.x.shape, None
        if has_attribute(self.name, "allowzero", place.opset):
            allowzero = c.pick((None, 1, 1, 1) if 0 in shape else (None, None, 0, 1))
        if 0 in shape:
            wanted = _draw_empty(c, shape, allowzero=bool(allowzero))
        else:
            wanted = _draw_regrouped(c, shape, copies=not allowzero and c.chance(55))
        return place.step(self, {}).edit(allowzero=allowzero, shape=tuple(wanted))

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        if writer.opset < _INPUT_SINCE:
            return step.attrs, []
        return step.edit(shape=None).attrs, [writer.constant("shape", step.attrs["shape"])]

    def read(self, node: Node, operands: Sequence[Any], computed: Container[str]) -> Attrs:
        return node.attrs | ({"shape": tuple(operands[1].tolist())} if operands[1:] else {})

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [
            Tensor(
                _resolved(step.attrs["shape"], inputs[0].shape, step.attrs.get("allowzero")), inputs[0].dtype
            )
        ]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """The last size that is spelt out takes up the difference."""
        wanted, shape = list(step.attrs["shape"]), inputs[0].shape
        copies, size = not step.attrs.get("allowzero"), math.prod(shape)
        sizes = [shape[i] if n == 0 and copies and i < len(shape) else n for i, n in enumerate(wanted)]
        free, total = [i for i, n in enumerate(wanted) if n > 0], abs(math.prod(sizes))
        if not (free and size and total) or total == size or (-1 in wanted and size % total == 0):
            return step
        for i in reversed(free):
            if size % (total // sizes[i]) == 0 or i == free[0]:
                wanted[i] = 1 if -1 in wanted else max(1, size // (total // sizes[i]))
                break
            total, wanted[i] = total // sizes[i], 1
        return step.edit(shape=tuple(wanted))

    def parameters(self, step: Step) -> list[Parameter]:
        return [Parameter("shape", i, n, 1, -1, modest=n) for i, n in enumerate(step.attrs["shape"]) if n > 0]

    def not_empty(self, step: Step) -> Step:
        return step.edit(shape=tuple(n or 1 for n in step.attrs["shape"]))

    def plainer(self, step: Step) -> list[Step]:
        shape = step.attrs["shape"]
        return [step.edit(shape=shape[:i] + shape[i + 1 :]) for i in range(len(shape)) if len(shape) > 1]

    def oddness(self, step: Step) -> int:
        return len(step.attrs["shape"])

    def plainest(self, like: Step, x: Tensor) -> Step:
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs={"shape": x.shape})


OPS = (Reshape("Reshape"),)
