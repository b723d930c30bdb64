"""Min and Max: https://onnx.ai/onnx/operators/onnx__Max.html"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import SWAPPED, Plan, Step, Tensor
from padfuzz.ops.arithmetic import BROADCAST_FEATURES, Broadcasting, draw_constant
from padfuzz.ops.core.base import ALL_OPERANDS, Choices, StepRequest
from padfuzz.ops.core.features import Feature, StepContext, condition, switch
from padfuzz.ops.core.grid import either, grid_of
from padfuzz.ops.core.quantized_operands import maybe_quantized
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value, affordable, require, unjudged

_BROADCASTS_SINCE = 8
_INTEGERS_SINCE = 12
_BOUNDS = {"Max": (0, -1, -2, -3, -4, 1, 2), "Min": (6, 4, 3, 2, 1, 0, -2)}
"""The bounds to draw. They lie among an input's values, and those of a Max and a Min sometimes cross."""
_CONSTANT_COUNTS = (*[1] * 13, *[2] * 10, 0)


def extremum(sem: Semantics, node: Node, first: Value, *others: Value) -> list[Value]:
    """Evaluates Min or Max. The spec does not say what they make of a NaN."""
    operands = (first, *others)
    require(len({x.array.dtype for x in operands}) == 1, "all operands must have one type")
    shapes = {x.array.shape for x in operands}
    require(len(shapes) == 1 or sem.opset >= _BROADCASTS_SINCE, f"{node.op} broadcasts from opset 8")
    affordable(np.broadcast_shapes(*shapes))
    y = np.asarray(reduce(np.minimum if node.op == "Min" else np.maximum, [x.array for x in operands]))
    tolerances = [x.tolerance for x in operands if x.tolerance is not None]
    result = Value(y)
    if tolerances:
        widest = np.asarray(reduce(np.maximum, tolerances, np.zeros(y.shape)))
        result = Value(y, widest, grid=either(map(grid_of, operands)))
    if (y != y).any():
        result = Value(y, unjudged(result.tolerance, y != y, y.shape))
    return [result]


def _read_operands(context: StepContext) -> str:
    count = len(context.step.inputs)
    return "gt2" if count > 2 else str(count)


def _write_operands(context: StepContext, value: str) -> Iterator[Plan]:
    data, *others = context.step.inputs
    others += [Tensor((), context.x.dtype.name, np.array([bound])) for bound in (2, 1)]
    options: dict[str, list[list[int]]] = {"1": [[]], "2": [[0], [1]], "gt2": [[0, 1]]}
    for kept in options[value]:
        step = context.step._replace(inputs=(data, *(others[i] for i in kept)))
        # An operand takes its way of being stored along to its new slot.
        storages = {slot: context.step.storage(i + 1) for slot, i in enumerate(kept, start=1)}
        yield context.replaced(step.with_storages(storages) if context.step.stored_apart else step)


def _operands_in_words(context: StepContext) -> str:
    """A fault may need several constants only because their shapes can differ."""
    shapes = {x.shape for x in context.step.inputs if isinstance(x, Tensor)}
    return "two constant operands of different shapes" if len(shapes) > 1 else ""


def _has_unequal_operands(context: StepContext) -> bool:
    """Whether it has to broadcast more than two operands, for which targets have no binary kernel."""
    inputs = context.step.inputs
    return len(inputs) > 2 and len({context.value(x).shape for x in inputs}) > 1


def _write_unequal_operands(context: StepContext, value: str) -> Iterator[Plan]:
    step = context.step
    for slot, x in enumerate(step.inputs):
        if isinstance(x, Tensor):
            step = step.with_tensor(slot, shape=() if value == "yes" else context.x.shape)
    if value == "no" and context.y.size and context.y.dtype.kind == "f":
        # A smaller last operand may no longer win anywhere, which would hide that a target drops it.
        winner = context.y.max() + 1 if step.op == "Max" else context.y.min() - 1
        yield context.replaced(
            step.with_tensor(len(step.inputs) - 1, data=np.array([winner]), quantized=None)
        )
    yield context.replaced(step)


def _constants(step: Step) -> list[float]:
    """Every element of a step's constant operands."""
    return [number for x in step.inputs if isinstance(x, Tensor) for number in x.array().ravel().tolist()]


def _bounds_cross(context: StepContext) -> bool:
    """Whether a Min reads a Max, or a Max a Min, and some bound of the Max is above one of the Min."""
    step = context.step
    for earlier in context.plan.steps[: context.index]:
        if earlier.outputs[0] in step.names_read and {earlier.op, step.op} == {"Min", "Max"}:
            bounds = {one.op: _constants(one) for one in (earlier, step)}
            if max(bounds["Max"], default=-math.inf) > min(bounds["Min"], default=math.inf):
                return True
    return False


_OPERANDS = Feature(
    "operand_count",
    ("2", "1", "gt2"),
    _read_operands,
    _write_operands,
    words="operands",
    only_if_used=True,
    unusual=frozenset({"1"}),
    exactly=_operands_in_words,
    phrases={"1": "a single operand", "gt2": "more than two operands", "2": "two operands"},
)


class Extremum(Broadcasting):
    """Min or Max, of a value and up to two constants, or of two values."""

    evaluate = staticmethod(extremum)
    traits = Trait.EXACT | Trait.SHAPE_ARITHMETIC
    order = 110  # After the other element-wise ops, so a fault that they have too is named after one of them.
    since = _BROADCASTS_SINCE
    integers_since = _INTEGERS_SINCE
    inexact_operands = ALL_OPERANDS
    operand_names = ("bound", "bound")
    features = (
        *BROADCAST_FEATURES,
        _OPERANDS,
        switch(
            "unequal_operands",
            _has_unequal_operands,
            _write_unequal_operands,
            words="three operands of unequal shapes",
            only_if_used=True,
        ),
        condition("bounds_cross", "a lower bound above the upper bound", _bounds_cross),
    )

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        count = choices.pick(_CONSTANT_COUNTS) if len(request.inputs) == 1 else 0
        bounds = [self._draw_bound(choices, request) for _ in range(count)]
        if count > 1 and choices.chance(75):
            bounds = [bound._replace(shape=bounds[0].shape) for bound in bounds]
        if len(bounds) == 1:
            bounds = [maybe_quantized(choices, request, bounds[0])]
        step = request.step(self, {}, *bounds)
        if len(step.inputs) == 2 and choices.chance(8):
            return step.edit(**{SWAPPED: True})
        return step

    def _draw_bound(self, choices: Choices, request: StepRequest) -> Tensor:
        """Draws a constant operand. Most have one element, as those that an optimizer makes a Clip of."""
        x = request.x
        options = _BOUNDS[self.name]
        values = np.roll(options, -choices.pick(range(len(options))))
        if x.dtype == "uint8":
            values = np.abs(values)
        if choices.chance(18):
            return Tensor(draw_constant(choices, x, may_grow=request.last).shape, x.dtype, values)
        rank = len(x.shape)
        highest_rank = rank + 1 if request.last else rank
        return Tensor((1,) * choices.pick((*[0] * 9, min(1, rank), rank, highest_rank)), x.dtype, values)


OPS = (
    Extremum("Max", rule="Max gives the largest of its operands, which are aligned at their last axis."),
    Extremum("Min", rule="Min gives the least of its operands, which are aligned at their last axis."),
)
