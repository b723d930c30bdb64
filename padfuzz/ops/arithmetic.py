"""Add, Sub, Mul, Div and Sqrt, and the constants that broadcast with an input.

https://onnx.ai/onnx/repo-docs/Broadcasting.html
"""

from __future__ import annotations

import math
from collections.abc import Collection, Container, Iterator, Sequence
from functools import partial
from itertools import dropwhile, zip_longest
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import SWAPPED, Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Choices, Op, StepRequest
from padfuzz.ops.core.features import Feature, Parameter, StepContext, Tag, condition, switch
from padfuzz.ops.core.grid import grid_of, product, sharpened, total
from padfuzz.ops.core.joining import Joining
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.quantized_operands import OPERAND_FEATURES, maybe_quantized, reads_dequantized
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Unknown, Value, require, summed, widened
from padfuzz.ops.elementwise import OFF_GRID_GAIN, Elementwise

_DIVISORS = (2, -4, 0.5, 4, -2, 1)  # Powers of two keep a quotient exact.
_BROADCASTS_SINCE = 7  # Older opsets broadcast by attributes, which the interpreter does not cover.
_MOST_RELATIVE_ERROR = 0.25
_HUGE = 2**14  # From 4 on, a whole number times this is beyond float16, and far from its limit.
_MOST_RANK = 5  # A constant gives a result no more axes than the window ops take.
_RESULTS = {"Add": "sum", "Sub": "difference", "Mul": "product", "Div": "quotient"}


def arithmetic(sem: Semantics, node: Node, a: Value, b: Value) -> list[Value]:
    """Evaluates Add, Sub or Mul."""
    if sem.opset < _BROADCASTS_SINCE and a.array.shape != b.array.shape:
        raise Unknown("broadcasting before opset 7")
    dtype = a.array.dtype
    require(dtype == b.array.dtype, "both operands must have one type")
    operation = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}[node.op]
    left, right = a.array.astype(np.float64), b.array.astype(np.float64)
    if dtype.kind == "f":
        exact = np.asarray(operation(left, right))
        magnitude = np.abs(exact) if node.op == "Mul" else np.abs(left) + np.abs(right)
        y = sem.rounded(exact, magnitude, 1, dtype)
    else:
        y = Value(np.asarray(operation(a.array, b.array)))
    if node.op != "Mul":
        inherited = [v.tolerance for v in (a, b) if v.tolerance is not None]
        return [sharpened(widened(y, summed(inherited)), total(grid_of(a), grid_of(b)))]
    inherited = []
    if a.tolerance is not None:
        inherited.append(a.tolerance * np.abs(right))
    if b.tolerance is not None:
        inherited.append(b.tolerance * np.abs(left))
    if a.tolerance is not None and b.tolerance is not None:
        inherited.append(a.tolerance * b.tolerance)
    return [sharpened(widened(y, summed(inherited)), product(grid_of(a), grid_of(b)))]


def _relative_error(value: Value) -> np.ndarray | float:
    """A bound on the relative error that an operand's tolerance causes in a root or a quotient.

    It is twice the first-order bound, which holds while the tolerance is small. Beyond that it is infinite.
    """
    if value.tolerance is None:
        return 0.0
    ratio = np.nan_to_num(value.tolerance / np.abs(value.array), posinf=np.inf)
    return np.where(ratio < _MOST_RELATIVE_ERROR, 2 * ratio, np.inf)


def _truncated_quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Divides integers, rounding towards zero.

    It takes no absolute value, since the lowest integer has none.
    """
    if a.dtype.kind == "i" and ((a == np.iinfo(a.dtype).min) & (b == -1)).any():
        raise Unknown("an integer quotient that overflows")
    return np.asarray((a - np.fmod(a, b)) // b, a.dtype)


def sqrt(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Sqrt."""
    if x.array.dtype.kind != "f":
        raise Unknown("Sqrt of these operands")
    exact = np.asarray(np.sqrt(x.array.astype(np.float64)))
    y = sem.rounded(exact, np.abs(exact), 1, x.array.dtype)
    return [widened(y, np.abs(exact) * _relative_error(x))]


def div(sem: Semantics, node: Node, a: Value, b: Value) -> list[Value]:
    """Evaluates Div."""
    dtype = a.array.dtype
    if dtype.kind in "iu" and a.tolerance is None and b.tolerance is None and b.array.all():
        return [Value(_truncated_quotient(a.array, b.array))]
    if dtype.kind != "f" or (sem.opset < _BROADCASTS_SINCE and a.array.shape != b.array.shape):
        raise Unknown("Div of these operands")
    exact = np.asarray(a.array.astype(np.float64) / b.array)
    if b.tolerance is None and a.tolerance is not None:
        inherited = a.tolerance / np.abs(b.array)
    else:
        inherited = np.abs(exact) * (_relative_error(a) + _relative_error(b))
    y = widened(sem.rounded(exact, np.abs(exact), 1, dtype), inherited)
    mantissas, _ = np.frexp(b.array)
    if b.tolerance is None and (np.abs(mantissas) == 0.5).all():  # The divisors are powers of two.
        y = sharpened(y, product(grid_of(a), grid_of(1 / b.array.astype(np.float64))))
    return [y]


class ComputedAsAdd(Misreading):
    """it were an Add"""

    name = "computed-as-add"
    rule = "Each element-wise op applies its own operation to its operands."
    predicate = "compute Add instead"

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        """A kernel that several ops share may be built without being told which of them it is."""
        if node.op in ComputedAsAdd.ops and len(args) == 2:
            node = node._replace(op="Add")
        return super().read(node, args)


def _named_axes(rank: int) -> dict[str, int]:
    """The axes of an input of this rank that the values of `CONSTANT_SHAPE` name."""
    axes = {}
    if rank > 1:
        axes["channels"] = 1
    if rank > 2:
        axes["width"] = rank - 1
    if rank > 3:
        axes["height"] = rank - 2
    if rank > 0:
        axes["batch"] = 0
    return axes


def _constant_shapes(x: Shape) -> dict[str, Shape]:
    """The shapes that a constant can have beside an input of the shape `x`, by value of `CONSTANT_SHAPE`."""
    along = {name: (x[axis], *[1] * (len(x) - axis - 1)) for name, axis in _named_axes(len(x)).items()}
    return {"scalar": (), **along, "full": x}


def _at_rank(shape: Shape, rank: int) -> Shape:
    """The shape with leading 1s up to this rank, which broadcasts in the same way."""
    return (1,) * (rank - len(shape)) + shape


def _constant(context: StepContext) -> Tensor | None:
    """The step's second operand, if that is a constant."""
    operand = context.step.operand(1)
    return operand if isinstance(operand, Tensor) else None


def _read_shape(context: StepContext) -> str:
    constant = _constant(context)
    shape = () if constant is None else constant.shape
    rank = context.x.ndim
    varying = [rank - len(shape) + i for i, size in enumerate(shape) if size > 1]
    if not varying:
        return "scalar"
    for name, axis in _named_axes(rank).items():
        if varying == [axis]:
            return name
    return "full"


def _shape_in_words(context: StepContext) -> str:
    """Other words where a value's own would mislead: a vector has no first axis to speak of."""
    constant, value = _constant(context), _read_shape(context)
    if constant is None or value == "scalar":
        return ""
    if context.x.ndim <= 1:
        return "a non-scalar constant"
    if value == "full" and math.prod(constant.shape) < context.y.size:
        has_new_axis = math.prod(constant.shape[: -context.x.ndim]) > 1
        return f"a constant along {'a new axis' if has_new_axis else 'several axes'}"
    return ""


def _is_enlarged(context: StepContext) -> bool:
    """Whether a step's constants give its result more elements than its one other operand has."""
    return len(context.step.names_read) == 1 and context.y.size > context.x.size


def _fits_another_axis(axis: int, context: StepContext) -> bool:
    """Whether a constant has as many elements as this axis of the input, but does not lie along it.

    A fusion that only counts the elements takes it for a bias.
    """
    constant, shape = _constant(context), context.x.shape
    if constant is None or len(shape) < 2:
        return False
    from_the_end = axis % len(shape) - len(shape)
    along_it = constant.shape[from_the_end] if len(constant.shape) >= -from_the_end else 1
    return math.prod(constant.shape) == shape[axis] > along_it


def _write_shape(context: StepContext, value: str) -> Iterator[Plan]:
    constant = _constant(context)
    if constant is None:
        return
    # Along an axis of one element, the constant can vary only by making the result larger.
    grown = tuple(size if size > 1 else max((1, *constant.shape)) for size in context.x.shape)
    for x in dict.fromkeys((context.x.shape, grown)):
        shape = _constant_shapes(x).get(value)
        if shape is not None:
            step = context.step.with_tensor(1, shape=_at_rank(shape, len(constant.shape)))
            yield context.replaced(step)
    if value == "scalar":  # The constant's first element is often 1, and a product by 1 shows no fault.
        yield context.replaced(step.with_tensor(1, data="negative"))


def _read_rank(context: StepContext) -> str:
    constant = _constant(context)
    if constant is None or len(constant.shape) < context.x.ndim:
        return "lower"
    return "higher" if len(constant.shape) > context.x.ndim else "equal"


def _rank_in_words(context: StepContext) -> str:
    """The constant's own rank too, since a fault may need so many axes whatever the input has."""
    constant = _constant(context)
    if constant is None or (rank := len(constant.shape)) < context.x.ndim:
        return ""
    if rank > context.x.ndim:
        return f"a higher-rank ({rank}-D) constant"
    return f"a constant of the other operand's rank ({rank}-D)"


def _write_rank(context: StepContext, value: str) -> Iterator[Plan]:
    if constant := _constant(context):
        shape = tuple(dropwhile(lambda size: size <= 1, constant.shape))
        rank = {"lower": 0, "equal": context.x.ndim, "higher": context.x.ndim + 1}[value]
        yield context.replaced(context.step.with_tensor(1, shape=_at_rank(shape, rank)))


CONSTANT_SHAPE = Feature(
    "constant_along",
    ("scalar", "channels", "width", "height", "batch", "full"),
    _read_shape,
    _write_shape,
    words="a constant",
    unusual=frozenset({"batch", "height", "width"}),
    exactly=_shape_in_words,
    phrases={
        "width height batch": "a constant along a non-channel axis",
        "width height batch full": "a constant that is not per channel",
        "channels width height batch": "a constant that varies along one axis",
        "channels width height batch full": "a non-scalar constant",
        "scalar": "a one-element constant",
        "channels": "a per-channel constant",
        "width": "a constant along the last axis",
        "height": "a constant along the height",
        "batch": "a constant along the first axis",
        "full": "a full-size constant",
    },
    as_common_as_simplest="channels",
)
"""The axis along which a step's constant second operand varies."""
_CONSTANT_RANK = Feature(
    "constant_rank",
    ("lower", "equal", "higher"),
    _read_rank,
    _write_rank,
    words="the constant's rank",
    unusual=frozenset({"higher"}),
    exactly=_rank_in_words,
    phrases={
        "higher": "a higher-rank constant",
        "equal higher": "a constant of equal or higher rank",
        "lower": "a constant of lower rank than the input",
        "equal": "a constant of the other operand's rank",
    },
    tags=Tag.ABOUT_RANKS,
)
SWAPPED_OPERANDS = switch(
    "swapped",
    lambda context: SWAPPED in context.attrs,
    lambda context, value: [context.edited(**{SWAPPED: True if value == "yes" else None})],
    words="operands swapped",
    phrases={"yes": "the constant as first operand"},
)
_ENLARGES = condition(
    "constant_enlarges",
    "a constant that enlarges the result",
    _is_enlarged,
    unusual=frozenset({"yes"}),
    implies=("constant_along", "constant_rank"),
)
_FITS_ANOTHER_AXIS = (
    condition(
        "constant_fits_last",
        "a constant of a bias's length along another axis",
        partial(_fits_another_axis, -1),
        tags=Tag.SELDOM_MET,
        implies=("constant_along",),
    ),
    condition(
        "constant_fits_channels",
        "a constant of C elements on a non-channel axis",
        partial(_fits_another_axis, 1),
        tags=Tag.SELDOM_MET,
        implies=("constant_along",),
    ),
)
BROADCAST_FEATURES = (
    CONSTANT_SHAPE,
    _CONSTANT_RANK,
    SWAPPED_OPERANDS,
    *OPERAND_FEATURES,
    _ENLARGES,
    *_FITS_ANOTHER_AXIS,
)
"""The features of an op whose operands broadcast with each other."""


def _neutral_of(context: StepContext) -> float:
    assert isinstance(context.op, Op)
    return context.op.neutral_operand


def _is_neutral(context: StepContext) -> bool:
    constant = _constant(context)
    if constant is None or constant.quantized:
        return False
    return bool((constant.array() == _neutral_of(context)).all())


def _write_neutral(context: StepContext, value: str) -> list[Plan]:
    numbers = [_neutral_of(context)] if value == "yes" else [2, 4]
    return [context.replaced(context.step.with_tensor(1, data=np.array(numbers), quantized=None))]


_NEUTRAL = switch(
    "neutral_constant",
    _is_neutral,
    _write_neutral,
    words="a neutral constant",
    only_if_used=True,
    phrases={"yes": "a no-op constant (0 or 1)"},
    exactly=lambda context: "an all-ones constant" if _neutral_of(context) else "an all-zero constant",
)
"""Whether the constant is all 0 in a sum, or all 1 in a product, so that an optimizer may drop the node."""


def draw_nearly(choices: Choices, neutral: float) -> np.ndarray:
    """Draws the values of a constant that an optimizer could take for all `neutral`, although it is not."""
    other = neutral + 1
    return np.array(
        choices.pick(
            (
                [neutral, other],
                [other, neutral],
                [neutral, neutral, other],
                [neutral, neutral - 2],
                [other],
                [neutral - 2],
                [neutral + 3, neutral - 3],  # Their mean is neutral.
            )
        )
    )


def draw_constant(choices: Choices, x: Tensor, *, may_grow: bool) -> Tensor:
    """Draws a constant that broadcasts with `x`, along any axis and at any rank.

    With `may_grow`, the result may have more axes or elements than `x`.
    """
    along = choices.pick(("scalar", *["channels"] * 4, "width", "width", "height", "batch", "full", "full"))
    shape = list(_constant_shapes(x.shape).get(along, ()))
    if may_grow and choices.chance(8):
        for from_end in range(1, len(shape) + 1):
            if x.shape[-from_end] == 1 and choices.chance(50):
                shape[-from_end] = 2
    x_rank = len(x.shape)
    highest_rank = x_rank + 1 if may_grow else x_rank
    rank = choices.pick((0, 0, 1, x_rank, x_rank, highest_rank, highest_rank))
    data = choices.pick(("weights", "signed-weights"))
    return Tensor(_at_rank(tuple(shape), rank), x.dtype, data, most=choices.pick((3, 5)))


def _draw_neutral_shape(choices: Choices, request: StepRequest) -> Shape:
    """Draws the shape of a constant that is neutral, or nearly. Many make the result larger."""
    x = request.x.shape
    form = choices.pick((*["scalar"] * 3, *["fitting"] * 3, "larger", "larger"))
    if form == "scalar":
        return ()
    if form == "fitting":
        return choices.pick((x[-1:], x, draw_constant(choices, request.x, may_grow=False).shape))
    return _draw_larger_shape(choices, request)


def _draw_larger_shape(choices: Choices, request: StepRequest) -> Shape:
    """Draws the shape of a constant that gives the result more axes or elements, if it may have them."""
    x = request.x.shape
    options = []
    if 1 in x:
        filled = tuple(size if size != 1 else 2 for size in x)
        options += [filled, filled[x.index(1) :]]
    if len(x) < _MOST_RANK:
        options += [(1,) * (len(x) + 1), (2, *[1] * len(x))]
    return x if request.keeps_shape or not options else choices.pick(options)


def _draw_shape_like_the_channels(choices: Choices, x: Shape) -> Shape:
    """Draws the shape of a constant along the channels, or along another axis that is as long."""
    as_long = [axis for axis, size in enumerate(x) if size == x[1] > 1 and axis != 1]
    axis = choices.pick(as_long) if as_long and choices.chance(75) else 1
    return _at_rank((x[axis], *[1] * (len(x) - axis - 1)), choices.pick((0, 0, len(x) - 1, len(x))))


def fitted_constant(step: Step, x: Tensor, slot: int = 1) -> Step:
    """Makes a step's constant operand broadcast with `x` again, and gives it the type of `x`."""
    constant = step.operand(slot)
    if not isinstance(constant, Tensor):
        return step
    shape = list(constant.shape)
    # Shapes are aligned at their last axis. Where `x` has no axis, the constant's own sizes stand in.
    for from_end, size in enumerate(x.shape[::-1][: len(shape)], 1):
        own = shape[-from_end]
        shape[-from_end] = size if min(own, size) > 1 else min(own, 2)
    return step.with_tensor(slot, shape=tuple(shape), dtype=x.dtype)


def with_two(step: Step, x: Tensor) -> Step:
    """The step with a second operand of 2, the least whole number with which no op is the identity."""
    return step._replace(inputs=(step.inputs[0], Tensor((), x.dtype, np.array([2]))))


class Broadcasting(Elementwise, Joining):
    """An op whose operands broadcast with each other, and of which any may be a constant."""

    inexact_operands: Container[int] = (1,)
    swappable = True
    misreadings: Sequence[Any] = (ComputedAsAdd,)

    def fits(self, step: Step, shapes: Sequence[Shape]) -> bool:
        aligned = zip_longest(*[shape[::-1] for shape in shapes], fillvalue=1)
        return all(len({*sizes} - {1}) <= 1 for sizes in aligned)

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [Tensor(np.broadcast_shapes(*[x.shape for x in inputs]), inputs[0].dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        for slot in range(1, len(inputs)):
            step = fitted_constant(step, inputs[0], slot)
        return step

    def plainest(self, like: Step, x: Tensor) -> Step:
        return with_two(super().plainest(like, x), x)

    def parameters(self, step: Step) -> list[Parameter]:
        """One for each axis along which the constant varies.

        It is 2 for "varies", and can be lowered to 1.
        """
        constant = step.operand(1)
        if not isinstance(constant, Tensor):
            return []
        varying = [i for i, size in enumerate(constant.shape) if size > 1]
        return [Parameter("constant", i, 2, least=1, axis=-1, modest=2, most=2) for i in varying]

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        constant = step.inputs[1]
        assert isinstance(constant, Tensor)
        return step.with_tensor(1, shape=parameter.put(constant.shape, value))


class Arithmetic(Broadcasting):
    """Add, Sub, Mul or Div, of two values or of a value and a constant.

    Its styles say what the constant is: "neutral" or nearly so, a "bias" along the last axis, "along an axis"
    that a fusion could take for the channels, or "huge".
    """

    kin = "arithmetic"
    evaluate: Any = staticmethod(arithmetic)
    since = _BROADCASTS_SINCE
    features = (*BROADCAST_FEATURES, _NEUTRAL)
    rule = "The operands are broadcast as in NumPy: aligned at their last axis, with sizes of 1 repeated."

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        constants = [self._draw_constant(choices, request)] if len(request.inputs) == 1 else []
        swapped = choices.chance(40 if self.name in ("Sub", "Div") else 25)
        if request.style == "bias" and choices.chance(50):
            swapped = False  # Most fusions look for a bias only in the second place.
        if self.name == "Div" and constants and request.upstream:
            swapped = False  # Only a graph input is sure to hold no 0.
        return request.step(self, {SWAPPED: True} if swapped else {}, *constants)

    def _draw_constant(self, choices: Choices, request: StepRequest) -> Tensor:
        x = request.x
        if request.style == "huge" and x.dtype != "float16":
            return Tensor((), x.dtype, np.array([_HUGE]))
        if request.style == "neutral":
            return self._draw_neutral(choices, _draw_neutral_shape(choices, request), x.dtype)
        constant = draw_constant(choices, x, may_grow=request.last)
        if request.style == "bias":
            others = (constant.shape, (*x.shape[:-1], 1)[-2:], x.shape, _draw_larger_shape(choices, request))
            constant = constant._replace(
                shape=choices.pick((*[x.shape[-1:]] * 5, (), (), *others, others[-1]))
            )
        if request.style == "along an axis":
            constant = constant._replace(shape=_draw_shape_like_the_channels(choices, x.shape))
        if choices.chance(5):
            return self._draw_neutral(choices, constant.shape, x.dtype)
        if self.name == "Div" and reads_dequantized(request):  # These fit any integer type and zero point.
            return maybe_quantized(choices, request, constant._replace(data=np.array([2, 4, 1])))
        if self.name == "Div":
            return constant._replace(data=np.roll(_DIVISORS, choices.pick(range(4))))
        if math.prod(constant.shape) == 1 and choices.chance(80):
            constant = constant._replace(data=np.array([2]))  # The pattern would give it a 1.
        return maybe_quantized(choices, request, constant)

    def _draw_neutral(self, choices: Choices, shape: Shape, dtype: str) -> Tensor:
        """Draws a constant with which the op does nothing, or one that comes close."""
        neutral = self.neutral_operand
        if choices.chance(50):
            return Tensor(shape, dtype, np.array([neutral]))
        if math.prod(shape) == 1 or choices.chance(15):
            numbers = [neutral + 1, neutral + 1, -1]
            if self.name == "Mul" and choices.chance(45):  # Not more, as it hides what earlier steps did.
                numbers = [0]
            return Tensor(shape, dtype, np.array([choices.pick(numbers)]))
        return Tensor(shape, dtype, draw_nearly(choices, neutral))

    def gain(self, step: Step) -> float:
        constant = step.operand(1)
        if self.name == "Div" and isinstance(constant, Tensor) and not constant.shape:
            mantissa, _ = math.frexp(constant.array().item())
            if abs(mantissa) != 0.5:  # It is no power of two.
                return OFF_GRID_GAIN
        return {"Mul": 3, "Div": 8}.get(self.name, 1.5)

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        """The rule of broadcasting only for a fault that needs a constant's shape, or a wrong shape."""
        if wrong_shape or CONSTANT_SHAPE.id in needs or _CONSTANT_RANK.id in needs:
            return self.rule
        return f"{self.name} gives the {_RESULTS[self.name]} of its two operands, element by element."


OPS = (
    Arithmetic("Add", traits=Trait.KEEPS_SIGN, misreadings=()),
    Arithmetic("Sub"),
    Arithmetic("Mul", traits=Trait.KEEPS_SIGN, neutral_operand=1),
    Arithmetic("Div", evaluate=div, operand_roles={"scale": (1,)}, neutral_operand=1),
    Op("Sqrt", sqrt, traits=Trait.CONFINES, value_range=(0, math.inf)),
)
