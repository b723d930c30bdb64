"""The scopes that `sweep` enumerates: small spaces of cases, each of which can be tried in full.

A scope is a list of grids, and a grid is every combination of some choices. The order of the grids, the
choices and their options gives each case its number, on which shards and resumed sweeps rely.
docs/commands.md describes each scope.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np

from padfuzz.campaign.sources import NumberedCase
from padfuzz.model.opsets import has_attribute, versions_of
from padfuzz.model.plan import SWAPPED, Plan, Shape, Step, Tensor
from padfuzz.triage.reduce import Keep

_WINDOW_OPS = ("MaxPool", "AveragePool", "LpPool", "Conv")
_LAST_OPSET = 22  # A scope's cases are fixed, so that its statement means the same with every onnx.
_AUTO_PADS = ("VALID", "SAME_UPPER", "SAME_LOWER")
_PAD_SINCE = 2  # In opset 1, Pad's attribute has another name.
_WRAP_SINCE = 19
_COMMON_OPSET = 13  # Nearly every release of every target reads it.


class _Grid(NamedTuple):
    """The cases for every combination of some choices."""

    make: Callable[..., Plan]
    """Builds a case from one option of each choice, given as keyword arguments."""
    choices: dict[str, list[Any]]

    @property
    def size(self) -> int:
        """The number of cases."""
        return math.prod(len(options) for options in self.choices.values())

    def plan(self, index: int) -> Plan:
        """Builds one case. The index is read as a number with one digit for each choice, lowest first."""
        chosen = {}
        for name, options in self.choices.items():
            index, digit = divmod(index, len(options))
            chosen[name] = options[digit]
        return self.make(**chosen)


def _opsets(op: str) -> list[int]:
    """Returns the opsets in which an op changed."""
    return [opset for opset in versions_of(op) if opset <= _LAST_OPSET]


def _tuples(least: int, most: int, length: int) -> list[Any]:
    """Returns every tuple of this length whose items lie between two bounds, both included."""
    return list(product(range(least, most + 1), repeat=length))


def _window_plan(
    op: str, opset: int, size: Shape, padding: Shape | str, fill: float | None = None, **attrs: Any
) -> Plan:
    """Builds a pool or a Conv. With `fill`, a Pad first adds one element of that value on each side."""
    if isinstance(padding, str):
        attrs["auto_pad"] = padding
    else:
        attrs["pads"] = padding
    steps = []
    source = "x"
    if fill is not None:
        steps.append(Step("Pad", ("x",), ("t",), {"pads": (0, 0, 1, 0, 0, 1), "value": np.float32(fill)}))
        source = "t"
    inputs: tuple[str | Tensor, ...] = (source,)
    if op == "Conv":
        inputs = (source, Tensor((1, 1, *attrs["kernel_shape"]), "float32", "weights"))
    steps.append(Step(op, inputs, ("y",), attrs))
    # Only negative data shows a maximum that has seen padding.
    x = Tensor((1, 1, *size), "float32", "negative" if op == "MaxPool" else "mixed")
    return Plan(opset, {"x": x}, tuple(steps), ("y",))


class _WindowLimits(NamedTuple):
    """The number of spatial axes of a scope of window ops, and its largest values on each of them."""

    rank: int
    size: int
    kernel: int
    stride: int
    pad: int


_LIMITS_1D = _WindowLimits(rank=1, size=6, kernel=3, stride=3, pad=2)
_LIMITS_2D = _WindowLimits(rank=2, size=3, kernel=2, stride=2, pad=1)


def _window_choices(op: str, opset: int, limits: _WindowLimits) -> dict[str, list[Any]]:
    """Returns the choices for a pool or a Conv, with the attributes that it has in this opset."""
    rank = limits.rank
    choices = {
        "size": _tuples(1, limits.size, rank),
        "kernel_shape": _tuples(1, limits.kernel, rank),
        "strides": _tuples(1, limits.stride, rank),
        "padding": [*_tuples(0, limits.pad, 2 * rank), *_AUTO_PADS],
    }
    optional = {"dilations": _tuples(1, 2, rank), "ceil_mode": [0, 1], "count_include_pad": [0, 1]}
    for name, options in optional.items():
        if has_attribute(op, name, opset):
            choices[name] = options
    return choices


def _windows_1d() -> Iterator[_Grid]:
    """The scope `1d`: each window op, at each opset where it changed."""
    for op in _WINDOW_OPS:
        for opset in _opsets(op):
            yield _Grid(partial(_window_plan, op, opset), _window_choices(op, opset, _LIMITS_1D))


def _fusions() -> Iterator[_Grid]:
    """The scope `fusions`: `1d` after a Pad whose value may, or may not, be folded into the op."""
    for op in _WINDOW_OPS:
        for opset in sorted({max(opset, _PAD_SINCE) for opset in _opsets(op)}):
            choices = _window_choices(op, opset, _LIMITS_1D)
            choices["fill"] = [0.0, -math.inf, 1.0]
            yield _Grid(partial(_window_plan, op, opset), choices)


def _windows_2d() -> Iterator[_Grid]:
    """The scope `2d`: each window op at its newest opset only, which has every attribute."""
    for op in _WINDOW_OPS:
        opset = max(_opsets(op))
        yield _Grid(partial(_window_plan, op, opset), _window_choices(op, opset, _LIMITS_2D))


def _conv_transpose_plan(
    opset: int, size: int, kernel: int, spacing: Shape, crop: dict[str, Any], group: int
) -> Plan:
    """Builds a 1-D ConvTranspose. `crop` is the one attribute that decides how its output is cropped."""
    stride, dilation, output_padding = spacing
    attrs = {
        "strides": (stride,),
        "dilations": (dilation,),
        "output_padding": (output_padding,),
        "group": group,
    }
    weights = Tensor((2, 2, kernel), "float32", "weights")
    step = Step("ConvTranspose", ("x", weights), ("y",), attrs | crop)
    return Plan(opset, {"x": Tensor((1, 2, size), "float32", "mixed")}, (step,), ("y",))


def _conv_transposes() -> Iterator[_Grid]:
    """The scope `conv-transpose`."""
    # These three are one choice, because the valid values of `output_padding` depend on the other two.
    spacings = [
        (stride, dilation, output_padding)
        for stride in (1, 2, 3)
        for dilation in (1, 2)
        for output_padding in range(max(stride, dilation))
    ]
    choices: dict[str, list[Any]] = {
        "size": [1, 2, 3, 4],
        "kernel": [1, 2, 3],
        "spacing": spacings,
        "crop": [
            *({"pads": pads} for pads in _tuples(0, 2, 2)),
            *({"auto_pad": name} for name in _AUTO_PADS),
            *({"output_shape": shape} for shape in _tuples(1, 6, 1)),
        ],
        "group": [1, 2],
    }
    for opset in _opsets("ConvTranspose"):
        yield _Grid(partial(_conv_transpose_plan, opset), choices)


def _pad_plan(opset: int, mode: str, rows: Shape, columns: Shape) -> Plan:
    """Builds a 2-D Pad. `rows` and `columns` are each a size, and the pads at its beginning and its end."""
    height, top, bottom = rows
    width, left, right = columns
    step = Step("Pad", ("x",), ("y",), {"mode": mode, "pads": (0, 0, top, left, 0, 0, bottom, right)})
    return Plan(opset, {"x": Tensor((1, 1, height, width), "float32", "positive")}, (step,), ("y",))


def _pad_modes() -> Iterator[_Grid]:
    """The scope `pad-modes`."""
    axes = [(size, *pads) for size in (1, 2, 3) for pads in _tuples(-1, 3, 2) if size + sum(pads) >= 0]
    for opset in _opsets("Pad"):
        if opset < _PAD_SINCE:
            continue
        modes = ["constant", "edge", "reflect"]
        if opset >= _WRAP_SINCE:
            modes.append("wrap")
        yield _Grid(partial(_pad_plan, opset), {"mode": modes, "rows": axes, "columns": axes})


def _broadcast_plan(
    conv_first: bool,
    shapes: tuple[Shape, Shape],
    op: str,
    swapped: bool,
    kernel: int,
    bias: bool,
    depthwise: bool,
) -> Plan:
    """Builds a Conv that keeps its input's shape, and an arithmetic op with a constant before or after it.

    `shapes` are those of the input and the constant. All values are positive, so that any can be a divisor.
    """
    input_shape, constant_shape = shapes
    channels = input_shape[1]
    group = channels if depthwise else 1
    conv_operands = [Tensor((channels, channels // group, kernel, kernel), "float32", "weights")]
    if bias:
        conv_operands.append(Tensor((channels,), "float32", "weights"))
    conv_attrs = {"pads": (kernel // 2,) * 4, "group": group}
    constant = Tensor(constant_shape, "float32", "weights")
    op_attrs = {SWAPPED: True} if swapped else {}
    if conv_first:
        first = Step("Conv", ("x", *conv_operands), ("t",), conv_attrs)
        second = Step(op, ("t", constant), ("y",), op_attrs)
    else:
        first = Step(op, ("x", constant), ("t",), op_attrs)
        second = Step("Conv", ("t", *conv_operands), ("y",), conv_attrs)
    return Plan(_COMMON_OPSET, {"x": Tensor(input_shape, "float32", "positive")}, (first, second), ("y",))


def _shapes_that_broadcast(shape: Shape, *, may_add_an_axis: bool) -> list[Shape]:
    """Returns each shape that broadcasts to `shape`, once. If allowed, it may have a further leading 1."""
    shapes = []
    for full in product(*[(1, size) for size in shape]):
        if may_add_an_axis:
            shapes.append((1, *full))
        shapes += [full[dropped:] for dropped in range(len(full) + 1)]
    return list(dict.fromkeys(shapes))


def _broadcasts() -> Iterator[_Grid]:
    """The scope `broadcast`."""
    input_shapes = list(product((1, 2), (2, 3), (2, 3), (2, 3)))
    for conv_first in (False, True):
        # Before the Conv, a constant with a further axis would give the Conv an input of the wrong rank.
        shapes = [
            (input_shape, constant_shape)
            for input_shape in input_shapes
            for constant_shape in _shapes_that_broadcast(input_shape, may_add_an_axis=conv_first)
        ]
        choices: dict[str, list[Any]] = {
            "shapes": shapes,
            "op": ["Add", "Sub", "Mul", "Div"],
            "kernel": [1, 3],
            "swapped": [False, True],
            "bias": [False, True],
            "depthwise": [False, True],
        }
        yield _Grid(partial(_broadcast_plan, conv_first), choices)


SCOPES: dict[str, Callable[[], Iterator[_Grid]]] = {
    "1d": _windows_1d,
    "fusions": _fusions,
    "2d": _windows_2d,
    "conv-transpose": _conv_transposes,
    "pad-modes": _pad_modes,
    "broadcast": _broadcasts,
}
"""Each scope's name, and the function that yields its grids."""


@cache
def _grids(scope: str) -> tuple[list[_Grid], list[int]]:
    """Returns a scope's grids, and the number of each one's first case, followed by the scope's size."""
    grids = list(SCOPES[scope]())
    return grids, [0, *accumulate(grid.size for grid in grids)]


class Swept(NamedTuple):
    """The cases of one scope, as a campaign's source."""

    scope: str
    keep: Keep = Keep()

    @property
    def size(self) -> int:
        """The number of cases in the scope."""
        _, starts = _grids(self.scope)
        return starts[-1]

    def case(self, number: int, max_opset: int) -> NumberedCase:
        """Builds the case with this number."""
        return NumberedCase(number, self.plan(number, max_opset))

    def plan(self, number: int, max_opset: int) -> Plan:
        """Builds the plan with this number. Its opset is part of the case, so `max_opset` is ignored."""
        grids, starts = _grids(self.scope)
        index = bisect_right(starts, number) - 1
        return grids[index].plan(number - starts[index])
