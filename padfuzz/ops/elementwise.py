"""Cast, and the base class of the element-wise ops: https://onnx.ai/onnx/operators/onnx__Cast.html"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from padfuzz.model.case import Node
from padfuzz.model.plan import FLOATS, Step, Tensor
from padfuzz.ops.core.base import Choices, Family, Op, StepRequest
from padfuzz.ops.core.grid import sharpened
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import EPSILON, TINIEST, Unknown, Value, unjudged

_NUMBERED_TYPES_SINCE = 6
"""Before this opset, Cast's `to` is a string."""


def plain_type(code: int) -> np.dtype:
    """The NumPy type for an ONNX type code.

    Raises `Unknown` for one that NumPy itself lacks, such as bfloat16.
    """
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if dtype.kind not in "biuf" or dtype.isbuiltin != 1:
        raise Unknown(f"the type {dtype}")
    return dtype


def cast(sem: Semantics, node: Node, x: Value, like: Value | None = None) -> list[Value]:
    """Evaluates Cast, or with `like` CastLike."""
    if like is None and sem.opset < _NUMBERED_TYPES_SINCE:
        raise Unknown("Cast before opset 6")
    to = plain_type(node.attrs["to"]) if like is None else like.array.dtype
    source = x.array
    y = source.astype(to)
    tolerance = x.tolerance
    was_inexact = False if tolerance is None else tolerance > 0
    if to.kind in "iu" and source.dtype.kind == "f":
        inexact = (y.astype(np.float64) != source) | was_inexact
        if inexact.any():
            sem.notes.add("cast-range")
            return [Value(y, unjudged(None, inexact, y.shape))]
    elif to.kind == "f":
        # The spec names no rounding mode, so either neighbour of a value that does not fit is right.
        inexact = np.isfinite(y) & ((y != source) | was_inexact)
        if inexact.any():
            spacing = np.abs(y, dtype=np.float64) * EPSILON[to] + TINIEST[to]
            rounding = np.where(inexact, spacing, 0)
            tolerance = rounding if tolerance is None else rounding + tolerance
    elif tolerance is not None:
        tolerance = unjudged(None, was_inexact, y.shape)
    return [sharpened(Value(y, tolerance), x.grid)]


class Elementwise(Family):
    """A drawn op that computes each output element from the input element at the same position.

    The defaults suit an op with one operand and no attribute.
    """

    in_place = True
    features: Sequence[Any] = ()
    misreadings: Sequence[Any] = ()
    parameters = Op.parameters
    elements_read = Op.elements_read

    def accepts(self, x: Tensor) -> bool:
        return len(x.shape) >= self.lead_axes

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        return request.step(self, {})

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return step

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [inputs[0]]

    def plainest(self, like: Step, x: Tensor) -> Step:
        """This op, without attributes, on the input of another step."""
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs={})


class Cast(Elementwise):
    """The Cast op. It is drawn only to float types."""

    evaluate = staticmethod(cast)
    traits = Trait.EXACT | Trait.CASTS | Trait.SELECTS
    since = _NUMBERED_TYPES_SINCE
    integers_since = _NUMBERED_TYPES_SINCE
    converts_to = FLOATS
    rule = "Cast gives the nearest value of the new type."

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        to = choices.pick([dtype for dtype in request.wanted if dtype in FLOATS])
        return request.step(self, {"to": helper.np_dtype_to_tensor_dtype(np.dtype(to))})

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [inputs[0]._replace(dtype=plain_type(step.attrs["to"]).name)]


OPS = (
    Cast("Cast"),
    Op(
        "CastLike",
        cast,
        traits=Trait.EXACT | Trait.CASTS | Trait.SHAPE_ARITHMETIC,
        in_place=True,
        inexact_operands=(1,),
    ),
)
