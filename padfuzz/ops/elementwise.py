"""Cast, and what the element-wise ops share: https://onnx.ai/onnx/operators/onnx__Cast.html"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from padfuzz.model.case import Node
from padfuzz.model.plan import FLOATS, Step, Tensor
from padfuzz.ops.core.base import Choices, Family, Op, Place
from padfuzz.ops.core.grid import sharpened
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import EPSILON, TINIEST, Unknown, Value, unjudged


def plain_type(code: int) -> np.dtype:
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if dtype.kind not in "biuf" or dtype.isbuiltin != 1:
        raise Unknown(f"the type {dtype}")
    return dtype


def with_doubt(y: Value, doubt: np.ndarray | None) -> list[Value]:
    if doubt is None:
        return [y]
    tolerance = np.zeros(y.array.shape) if y.tolerance is None else y.tolerance
    return [Value(y.array, np.asarray(tolerance + np.fmin(doubt, np.inf)))]  # fmin makes a NaN infinite.


def cast(sem: Semantics, node: Node, x: Value, like: Value | None = None) -> list[Value]:
    if like is None and sem.opset < 6:
        raise Unknown("Cast before opset 6")
    to, source = plain_type(node.attrs["to"]) if like is None else like.array.dtype, x.array
    y, tolerance = source.astype(to), x.tolerance
    if to.kind in "iu" and source.dtype.kind == "f":
        inexact = (y.astype(np.float64) != source) | (False if tolerance is None else tolerance > 0)
        if inexact.any():
            sem.notes.add("cast-range")
            return [Value(y, unjudged(None, inexact, y.shape))]
    elif to.kind == "f":
        # The spec names no rounding mode, so either neighbour of a value that does not fit is right.
        inexact = np.isfinite(y) & ((y != source) | (False if tolerance is None else tolerance > 0))
        if inexact.any():
            step = np.abs(y, dtype=np.float64) * EPSILON[to] + TINIEST[to]
            tolerance = np.where(inexact, step, 0) + (0 if tolerance is None else tolerance)
    elif tolerance is not None:
        tolerance = unjudged(None, tolerance > 0, y.shape)
    return [sharpened(Value(y, tolerance), x.grid)]


class Elementwise(Family):
    """As it stands, an op with one operand and no attribute."""

    in_place = True
    features: Sequence[Any] = ()
    misreadings: Sequence[Any] = ()
    parameters, cells_read = Op.parameters, Op.cells_read

    def draw(self, c: Choices, place: Place) -> Step:
        return place.step(self, {})

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return step

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [inputs[0]]

    def plainest(self, like: Step, x: Tensor) -> Step:
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs={})


class Cast(Elementwise):
    evaluate = staticmethod(cast)
    selects = True
    since, integers_since, converts_to = 6, 6, FLOATS
    rule = "Cast gives the nearest value of the new type."

    def draw(self, c: Choices, place: Place) -> Step:
        to = c.pick([dtype for dtype in place.wanted if dtype in FLOATS])
        return place.step(self, {"to": helper.np_dtype_to_tensor_dtype(np.dtype(to))})

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [inputs[0]._replace(dtype=plain_type(step.attrs["to"]).name)]


OPS = (Cast("Cast"), Op("CastLike", cast, in_place=True, inexact_operands=(1,)))
