"""Cast, and the base class of the element-wise ops: https://onnx.ai/onnx/operators/onnx__Cast.html"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from padfuzz.model.case import Node
from padfuzz.model.plan import FLOATS, Plan, Step, Tensor
from padfuzz.ops.core.base import Choices, Family, Op, StepRequest
from padfuzz.ops.core.features import StepContext, Tag, switch
from padfuzz.ops.core.grid import sharpened
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import EPSILON, TINIEST, Unknown, Value, unjudged

_NUMBERED_TYPES_SINCE = 6
"""Before this opset, Cast's `to` is a string."""
_MOST_IN_INT8 = 127
"""An input of no more elements holds only whole numbers that fit an int8."""
OFF_GRID_GAIN = 2**9
"""The `gain` of a step that no input keeps on a grid: a smooth activation, or part of one.

A large input would hide it, since they bend only between about -4 and 4. With this gain, a small Conv before
it gets weights of size 1 and inputs up to 3.
"""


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


class SaturatingCast(Misreading):
    """a Cast between integer types saturated"""

    name = "cast-saturates"
    rule = "Cast discards the high bits of an integer that the new type cannot hold."
    predicate = "saturate an integer that does not fit instead of wrapping it"
    implies = ("cast_to_integer",)

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        (x,), to = args, plain_type(node.attrs["to"])
        if not {x.array.dtype.kind, to.kind} <= {"i", "u"}:
            return args
        old, new = np.iinfo(x.array.dtype), np.iinfo(to)
        clamped = np.clip(x.array, max(old.min, new.min), min(old.max, new.max))
        return [x._replace(array=np.asarray(clamped, x.array.dtype))]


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


def _code_of(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _write_to_integer(context: StepContext, value: str) -> list[Plan]:
    return [context.edited(to=_code_of("int8" if value == "yes" else "float32"))]


def _overflow_in_words(context: StepContext) -> str:
    """Targets may saturate or wrap an integer that does not fit, and still be right about all others."""
    is_wrapped = {context.x.dtype.kind, context.y.dtype.kind} <= {"i", "u"} and (context.x != context.y).any()
    return "an integer that the new type cannot hold" if is_wrapped else ""


def _types_on_the_way(request: StepRequest) -> list[str]:
    """The types to draw for a Cast that another Cast reads. For each, the spec settles the result.

    One integer type wraps into another, while a float must be a whole number that fits, as an input's are.
    """
    types = ["float32", "float16", "float16", "float64"]
    if request.x.dtype not in FLOATS:
        types += ["uint8" if request.x.dtype == "int8" else "int8"] * 6 + ["int32", "bool"]
    elif not request.upstream:
        types += ["int32", "bool", "bool", "bool"]
        if math.prod(request.x.shape) <= _MOST_IN_INT8:
            types.append("int8")
    return types


class Cast(Elementwise):
    """The Cast op. It is drawn to a float type, unless only other Casts read it.

    With the style "narrow", it gives float16 if it may.
    """

    evaluate = staticmethod(cast)
    traits = Trait.EXACT | Trait.CASTS | Trait.SELECTS
    since = _NUMBERED_TYPES_SINCE
    integers_since = _NUMBERED_TYPES_SINCE
    converts_to = FLOATS
    features = (
        switch(
            "cast_to_integer",
            lambda context: context.y.dtype.kind != "f",
            _write_to_integer,
            words="a Cast to an integer type or bool",
            only_if_used=True,
            exactly=_overflow_in_words,
            tags=Tag.ABOUT_TYPES,
            # A sign makes an integer overflow.
            brought_about_by="data",
        ),
    )
    misreadings = (SaturatingCast,)
    rule = "Cast rounds to a float type, and discards the high bits of an integer that does not fit."

    def dtypes(self, opset: int) -> tuple[str, ...]:
        return (*super().dtypes(opset), "int32", "bool")

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        options = [dtype for dtype in request.wanted if dtype in FLOATS]
        if request.style == "narrow" and "float16" in options:
            options = ["float16"]
        elif request.readers == (self.name,):
            options = [dtype for dtype in _types_on_the_way(request) if dtype in request.wanted]
        elif request.upstream and request.upstream[0].op == self.name:
            options = list(dict.fromkeys(options))  # A rule for two Casts may hold for any one pair of types.
        return request.step(self, {"to": _code_of(choices.pick(options))})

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
