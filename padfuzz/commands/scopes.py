"""The scopes that `sweep` enumerates. A case's number is its choices, read as the digits of a number."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.opsets import has_attribute, versions_of
from padfuzz.model.plan import SWAPPED, Plan, Shape, Step, Tensor
from padfuzz.triage.reduce import Keep

_WINDOW_OPS = ("MaxPool", "AveragePool", "LpPool", "Conv")
_LAST_OPSET = 22  # A scope's cases are fixed, so that its statement means the same with every onnx.
_AUTO_PADS = ("VALID", "SAME_UPPER", "SAME_LOWER")
_PAD_SINCE, _WRAP_SINCE = 2, 19
_COMMON_OPSET = 13  # Nearly every release of every target reads it.


class _Block(NamedTuple):
    """Every combination of these choices. `make` gets one of each, by name."""

    make: Callable[..., Plan]
    choices: dict[str, list[Any]]


def _opsets(op: str) -> list[int]:
    return [opset for opset in versions_of(op) if opset <= _LAST_OPSET]


def _tuples(least: int, most: int, count: int) -> list[Any]:
    return list(product(range(least, most + 1), repeat=count))


def _window(
    op: str, opset: int, size: Shape, padding: Shape | str, fill: float | None = None, **attrs: Any
) -> Plan:
    attrs["auto_pad" if isinstance(padding, str) else "pads"] = padding
    weights = (Tensor((1, 1, *attrs["kernel_shape"]), "float32", "weights"),) if op == "Conv" else ()
    steps = [Step(op, ("x" if fill is None else "t", *weights), ("y",), attrs)]
    if fill is not None:
        steps.insert(0, Step("Pad", ("x",), ("t",), {"pads": (0, 0, 1, 0, 0, 1), "value": np.float32(fill)}))
    # Only negative data shows a maximum that has seen padding.
    x = Tensor((1, 1, *size), "float32", "negative" if op == "MaxPool" else "mixed")
    return Plan(opset, {"x": x}, tuple(steps), ("y",))


def _windows(rank: int, fills: tuple[float, ...] = ()) -> Iterator[_Block]:
    """In 2-D only the newest opset is swept, which has every attribute."""
    size, kernel, stride, pad = (3, 2, 2, 1) if rank == 2 else (6, 3, 3, 2)
    optional = {"dilations": _tuples(1, 2, rank), "ceil_mode": [0, 1], "count_include_pad": [0, 1]}
    for op in _WINDOW_OPS:
        opsets = sorted({max(opset, _PAD_SINCE if fills else 1) for opset in _opsets(op)})
        for opset in opsets[-1:] if rank == 2 else opsets:
            choices = {
                "size": _tuples(1, size, rank),
                "kernel_shape": _tuples(1, kernel, rank),
                "strides": _tuples(1, stride, rank),
                "padding": [*_tuples(0, pad, 2 * rank), *_AUTO_PADS],
            }
            choices |= {name: options for name, options in optional.items() if has_attribute(op, name, opset)}
            yield _Block(partial(_window, op, opset), choices | ({"fill": list(fills)} if fills else {}))


def _transposed(opset: int, size: int, kernel: int, spacing: Shape, crop: dict[str, Any], group: int) -> Plan:
    stride, dilation, more = spacing
    attrs = {"strides": (stride,), "dilations": (dilation,), "output_padding": (more,), "group": group} | crop
    step = Step("ConvTranspose", ("x", Tensor((2, 2, kernel), "float32", "weights")), ("y",), attrs)
    return Plan(opset, {"x": Tensor((1, 2, size), "float32", "mixed")}, (step,), ("y",))


def _conv_transposes() -> Iterator[_Block]:
    choices: dict[str, list[Any]] = {
        "size": [1, 2, 3, 4],
        "kernel": [1, 2, 3],
        "spacing": [(s, d, more) for s in (1, 2, 3) for d in (1, 2) for more in range(max(s, d))],
        "crop": [
            *({"pads": pads} for pads in _tuples(0, 2, 2)),
            *({"auto_pad": name} for name in _AUTO_PADS),
            *({"output_shape": shape} for shape in _tuples(1, 6, 1)),
        ],
        "group": [1, 2],
    }
    yield from (_Block(partial(_transposed, opset), choices) for opset in _opsets("ConvTranspose"))


def _padded(opset: int, mode: str, rows: Shape, columns: Shape) -> Plan:
    sizes, begins, ends = zip(rows, columns, strict=True)
    step = Step("Pad", ("x",), ("y",), {"mode": mode, "pads": (0, 0, *begins, 0, 0, *ends)})
    return Plan(opset, {"x": Tensor((1, 1, *sizes), "float32", "positive")}, (step,), ("y",))


def _pad_modes() -> Iterator[_Block]:
    axes = [(size, *pads) for size in (1, 2, 3) for pads in _tuples(-1, 3, 2) if size + sum(pads) >= 0]
    for opset in (opset for opset in _opsets("Pad") if opset >= _PAD_SINCE):
        modes = ["constant", "edge", "reflect", *["wrap"] * (opset >= _WRAP_SINCE)]
        yield _Block(partial(_padded, opset), {"mode": modes, "rows": axes, "columns": axes})


def _with_neighbour(
    after: bool, shapes: tuple[Shape, Shape], op: str, swapped: bool, kernel: int, bias: bool, depthwise: bool
) -> Plan:
    """The Conv keeps its input's shape, and all values are positive, so that any can be a divisor."""
    x, constant = (
        Tensor(shape, "float32", data) for shape, data in zip(shapes, ("positive", "weights"), strict=True)
    )
    channels = x.shape[1]
    operands = [Tensor((channels, 1 if depthwise else channels, kernel, kernel), "float32", "weights")]
    operands += [Tensor((channels,), "float32", "weights")] * bias
    attrs = {"pads": (kernel // 2,) * 4, "group": channels if depthwise else 1}
    steps: list[tuple[str, list[Tensor], dict[str, Any]]] = [
        ("Conv", operands, attrs),
        (op, [constant], {SWAPPED: True} if swapped else {}),
    ]
    rows = zip(steps if after else steps[::-1], "xt", "ty", strict=True)
    chain = tuple(Step(name, (source, *more), (y,), own) for (name, more, own), source, y in rows)
    return Plan(_COMMON_OPSET, {"x": x}, chain, ("y",))


def _broadcasts() -> Iterator[_Block]:
    """After the Conv the constant may also have one more axis, which before it would spoil the rank."""
    for after in (False, True):
        shapes = {
            (x, constant[skipped:]): None
            for x in product((1, 2), *[(2, 3)] * 3)
            for constant in product([1], *[(1, size) for size in x])
            for skipped in range(not after, len(constant) + 1)
        }
        choices: dict[str, list[Any]] = {
            "shapes": list(shapes),
            "op": ["Add", "Sub", "Mul", "Div"],
            "kernel": [1, 3],
        }
        flags = {name: [False, True] for name in ("swapped", "bias", "depthwise")}
        yield _Block(partial(_with_neighbour, after), choices | flags)


SCOPES: dict[str, Callable[[], Iterator[_Block]]] = {
    "1d": partial(_windows, 1),
    "fusions": partial(_windows, 1, (0.0, -math.inf, 1.0)),
    "2d": partial(_windows, 2),
    "conv-transpose": _conv_transposes,
    "pad-modes": _pad_modes,
    "broadcast": _broadcasts,
}


@cache
def _blocks(scope: str) -> tuple[list[_Block], list[int]]:
    """The scope's blocks, and the number of each one's first case."""
    blocks = list(SCOPES[scope]())
    return blocks, [0, *accumulate(math.prod(map(len, block.choices.values())) for block in blocks)]


class Swept(NamedTuple):
    scope: str
    keep: Keep = Keep()

    @property
    def size(self) -> int:
        return _blocks(self.scope)[1][-1]

    def plan(self, index: int, max_opset: int) -> Plan:
        blocks, starts = _blocks(self.scope)
        place = bisect_right(starts, index) - 1
        (make, choices), rest, chosen = blocks[place], index - starts[place], {}
        for name, options in choices.items():
            rest, digit = divmod(rest, len(options))
            chosen[name] = options[digit]
        return make(**chosen)
