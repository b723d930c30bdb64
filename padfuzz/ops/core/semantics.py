"""`Semantics`, one reading of the ONNX spec, and the geometry of windows.

Each decision that several ops share, or that implementers get wrong, is a method, so that a misreading can
override it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.ambiguities import SETTLED_SINCE
from padfuzz.ops.core.values import EPSILON, LARGEST, TINIEST, Undefined, Value, require

POOLS = ("MaxPool", "AveragePool", "LpPool")


class Axis(NamedTuple):
    """The windows of a pool or a convolution along one spatial axis.

    Window `o` reads the positions `o * stride - begin + t * dilation`, for each `t` below `kernel`. Each of
    those positions is called a tap.
    """

    size: int
    """The length of the input, without pads."""
    kernel: int
    stride: int
    dilation: int
    begin: int
    """The pad before the input. If it is negative, the first window starts inside the input."""
    end: int
    """The pad after the input."""
    windows: int
    """The number of windows, which is the length of the output."""
    extra: bool = False
    """The spec tolerates the last window, but gives it no value."""

    @property
    def extent(self) -> int:
        """The length of the dilated kernel."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def span(self) -> int:
        """How far a window can move within the padded input."""
        return self.size + self.begin + self.end - self.extent

    @property
    def last_start(self) -> int:
        """The position in the input of the last window's first tap."""
        return (self.windows - 1) * self.stride - self.begin


def ceil_div(a: int, b: int) -> int:
    """The quotient of two integers, rounded up."""
    return -(-a // b)


def window_count(span: int, stride: int, ceil: bool) -> int:
    """The number of windows that start within `span` of the first, rounded up if `ceil`."""
    if ceil:
        return ceil_div(span, stride) + 1
    return span // stride + 1


class Semantics:
    """One reading of the spec, under which the interpreter evaluates a graph once.

    `reading` has the option to take for some ambiguities. `strict` holds every opset to the newest text.
    While the graph is evaluated, `choices` collects the options of each ambiguity that offered a choice, and
    `notes` the names of all ambiguities that were met.
    """

    def __init__(self, opset: int, reading: dict[str, str], *, strict: bool = False) -> None:
        self.opset = opset
        self.reading = reading
        self.strict = strict
        self.choices: dict[str, tuple[str, ...]] = {}
        self.notes: set[str] = set()

    def choose(self, key: str, *options: str) -> str:
        """Returns the option that this reading takes on an ambiguity, and records that there was a choice.

        The first option is the default, and follows the newest text. `key` is the ambiguity's name, perhaps
        with a detail after a space. The detail names the op where several ops share the ambiguity, because a
        target may read each in its own way.
        """
        name = key.partition(" ")[0]
        self.choices[key] = options
        self.notes.add(name)
        return self.reading.get(key) or self.reading.get(name, options[0])

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        """A hook before each node: returns the node and its operands as this reading understands them."""
        return node, args

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        """A hook after each node: returns its results as this reading gives them."""
        return results

    def axes(self, node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> list[Axis]:
        """Places the windows of a pool or a convolution along each of the input's spatial `sizes`."""
        rank, auto_pad, strides, dilations, pads = geometry(node, sizes, kernel)
        ceil = bool(node.attrs.get("ceil_mode"))
        axes = []
        for i in range(rank):
            plain = (node.op, sizes[i], kernel[i], strides[i], dilations[i])
            if auto_pad.startswith("SAME"):
                axes.append(self.same_axis(*plain, auto_pad == "SAME_UPPER", ceil))
                continue
            round_up = ceil
            if ceil and auto_pad == "VALID":
                span = sizes[i] - (kernel[i] - 1) * dilations[i] - 1
                round_up = self._valid_rounds_up(node.op, span, strides[i])
            axes.append(self.explicit_axis(*plain, pads[i], pads[rank + i], round_up))
        return axes

    def _valid_rounds_up(self, op: str, span: int, stride: int) -> bool:
        """Whether ceil_mode has an effect under VALID. The text says no, and shape inference says yes."""
        if self.strict or span % stride == 0:
            return False
        return self.choose(f"valid-ceil ({op})", "down", "up") == "up"

    def explicit_axis(
        self, op: str, size: int, kernel: int, stride: int, dilation: int, begin: int, end: int, ceil: bool
    ) -> Axis:
        """Places the windows along one axis whose pads are given."""
        span = size + begin + end - (kernel - 1) * dilation - 1
        windows = window_count(span, stride, ceil)
        if windows <= 0:
            raise Undefined("zero-size")
        axis = Axis(size, kernel, stride, dilation, begin, end, windows)
        if op not in POOLS or axis.last_start < size:
            return axis

        # The last window starts past the input. From opset 22, the texts of MaxPool and AveragePool drop it,
        # but shape inference drops only one window, and only under ceil_mode.
        text_drops_it = op != "LpPool" and self.opset >= SETTLED_SINCE
        if not ceil:
            if text_drops_it:
                raise Undefined("big-pads")
            return axis
        if axis.last_start - stride >= size:
            raise Undefined("big-pads")
        must_drop = text_drops_it or (self.strict and op != "LpPool")
        if must_drop or self.choose(f"last-window ({op})", "dropped", "kept") != "kept":
            return axis._replace(windows=windows - 1)
        return axis._replace(extra=True)

    def same_axis(
        self, op: str, size: int, kernel: int, stride: int, dilation: int, upper: bool, ceil: bool
    ) -> Axis:
        """Places the windows along one axis under SAME_UPPER, if `upper`, or else SAME_LOWER."""
        windows = ceil_div(size, stride)
        total = (windows - 1) * stride + (kernel - 1) * dilation + 1 - size
        if total >= 0:
            begin = total // 2 if upper else total - total // 2
            return Axis(size, kernel, stride, dilation, begin, total - begin, windows)

        # The windows cover less than the input. Runtimes start them at 0, or skip up to half of the excess.
        start = 0
        if op in POOLS or total < -1:
            starts = [f"starts at {at}" for at in range(ceil_div(-total, 2) + 1)]
            start = starts.index(self.choose(f"negative-same ({op}, total {total})", *starts))
        may_add = ceil and self.opset < SETTLED_SINCE and not self.strict
        if may_add and self.choose(f"same-ceil ({op})", "no", "adds") == "adds":
            return Axis(size, kernel, stride, dilation, -start, 0, windows + 1, extra=True)
        return Axis(size, kernel, stride, dilation, -start, 0, windows)

    def max_padding(self, dtype: np.dtype) -> float:
        """What MaxPool sees outside its input: a value that never wins."""
        return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min

    def divisor(self, node: Node, real: np.ndarray, inside: np.ndarray, taps: int) -> np.ndarray | int:
        """AveragePool's divisor for each window.

        `real` counts each window's taps in the input, `inside` those in the input or its pads, and `taps` is
        the kernel's size.
        """
        if not node.attrs.get("count_include_pad"):
            return real
        if (inside != taps).any() and self.choose("overhang-divisor", "counted", "not counted") != "counted":
            return inside
        return taps

    def copies_axis(self, size: int, out: int) -> bool:
        """Whether Resize leaves an axis alone, whatever its scale and crop."""
        return False

    def lone_coordinate(self) -> float:
        """The input coordinate that pytorch_half_pixel gives an axis that is resized to one element."""
        return 0.0

    def rounded(self, exact: np.ndarray, magnitude: np.ndarray, terms: int, dtype: np.dtype) -> Value:
        """Converts an exact result to `dtype`, with the tolerance of a sum in that type.

        The sum has `terms` terms, added in any order, whose absolute values add up to `magnitude`.
        """
        tolerance = magnitude * ((terms + 2) * EPSILON[dtype]) + TINIEST[dtype]
        if magnitude.size and not magnitude.max() < LARGEST[dtype] / 2:
            # A real infinity among the terms gives an exact answer. Finite terms that overflow do not.
            finite = np.isfinite(magnitude) | (dtype == np.float64)
            overflow = finite & ~(magnitude < LARGEST[dtype] / 2)
            tolerance = np.where(overflow, np.inf, np.where(finite, tolerance, 0))
            if overflow.any():
                self.notes.add("float-sum")
        return Value(exact.astype(dtype), tolerance)


def is_same(attrs: dict[str, Any]) -> bool:
    """Whether a window op's auto_pad is SAME_UPPER or SAME_LOWER."""
    return attrs.get("auto_pad", "").startswith("SAME")


def geometry(node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> tuple[int, str, Any, Any, Any]:
    """A window op's rank, auto_pad, strides, dilations and pads, checked and with defaults filled in."""
    attrs = node.attrs
    rank = len(sizes)
    auto_pad = attrs.get("auto_pad", "NOTSET")
    strides = attrs.get("strides", (1,) * rank)
    dilations = attrs.get("dilations", (1,) * rank)
    pads = attrs.get("pads", (0, 0) * rank)
    require(auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), "auto_pad has an unknown value")
    require(auto_pad == "NOTSET" or "pads" not in attrs, "pads and auto_pad may not be used together")
    require(
        0 < rank == len(kernel) == len(strides) == len(dilations) == len(pads) / 2,
        "kernel_shape, strides, dilations and pads must cover the spatial axes",
    )
    require(min(*kernel, *strides, *dilations) > 0, "kernel_shape, strides and dilations must be positive")
    require(min(pads) >= 0, "the pads of a pool or a convolution may not be negative")
    if 0 in sizes:
        raise Undefined("zero-size")
    return rank, auto_pad, strides, dilations, pads
