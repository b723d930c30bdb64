"""One reading of the spec: the decisions that the ops share, each a method that can be overridden."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.values import EPSILON, LARGEST, TINIEST, Undefined, Value, require

POOLS = ("MaxPool", "AveragePool", "LpPool")


class Axis(NamedTuple):
    """Window `o` reads the positions `o * stride - begin + t * dilation`, for `t` below `kernel`."""

    size: int
    kernel: int
    stride: int
    dilation: int
    begin: int
    end: int
    windows: int
    extra: bool = False
    """The last window is one that the spec tolerates, and gives no value."""


class Semantics:
    """`reading` settles ambiguities by name. Those met on the way gather in `choices` and `notes`."""

    def __init__(self, opset: int, reading: dict[str, str], *, strict: bool = False) -> None:
        self.opset, self.reading, self.strict = opset, reading, strict
        self.choices: dict[str, tuple[str, ...]] = {}
        self.notes: set[str] = set()

    def choose(self, key: str, *options: str) -> str:
        """`key` is an ambiguity's name, perhaps with a detail after a space. The newest text comes first.

        The detail names the op where several share the ambiguity: a target may read each in its own way.
        """
        name = key.partition(" ")[0]
        self.choices[key] = options
        self.notes.add(name)
        return self.reading.get(key) or self.reading.get(name, options[0])

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        """The node and its operands as this reading understands them."""
        return node, args

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        return results

    def axes(self, node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> list[Axis]:
        rank, auto, strides, dilations, pads = geometry(node, sizes, kernel)
        ceil = bool(node.attrs.get("ceil_mode"))
        axes = []
        for i in range(rank):
            n, k, s, d = sizes[i], kernel[i], strides[i], dilations[i]
            if auto[0] == "S":
                axes.append(self.same_axis(node.op, n, k, s, d, auto == "SAME_UPPER", ceil))
                continue
            round_up = ceil and (auto == "NOTSET" or self._valid_rounds_up(node.op, n - (k - 1) * d - 1, s))
            axes.append(self.explicit_axis(node.op, n, k, s, d, pads[i], pads[rank + i], round_up))
        return axes

    def _valid_rounds_up(self, op: str, span: int, stride: int) -> bool:
        if self.strict or span % stride == 0:
            return False
        return self.choose(f"valid-ceil ({op})", "down", "up") == "up"

    def explicit_axis(self, op: str, n: int, k: int, s: int, d: int, b: int, e: int, ceil: bool) -> Axis:
        span = n + b + e - (k - 1) * d - 1
        windows = (-(-span // s) if ceil else span // s) + 1
        if windows <= 0:
            raise Undefined("zero-size")
        if op in POOLS and (windows - 1) * s >= n + b:
            has_rule = op != "LpPool" and (self.opset >= 22 or self.strict)
            if (windows - 2) * s >= n + b if ceil else self.opset >= 22 and op != "LpPool":
                raise Undefined("big-pads")
            if ceil:
                kept = not has_rule and self.choose(f"last-window ({op})", "dropped", "kept") == "kept"
                return Axis(n, k, s, d, b, e, windows - (not kept), kept)
        return Axis(n, k, s, d, b, e, windows)

    def same_axis(self, op: str, n: int, k: int, s: int, d: int, upper: bool, ceil: bool) -> Axis:
        windows = -(-n // s)
        total = (windows - 1) * s + (k - 1) * d + 1 - n
        if total >= 0:
            begin = total // 2 if upper else total - total // 2
            return Axis(n, k, s, d, begin, total - begin, windows)
        starts = [f"starts at {start}" for start in range(-(total // 2) + 1)]
        start = 0
        if op in POOLS or total < -1:
            start = starts.index(self.choose(f"negative-same ({op}, total {total})", *starts))
        may_add = ceil and self.opset < 22 and not self.strict
        extra = may_add and self.choose(f"same-ceil ({op})", "no", "adds") == "adds"
        return Axis(n, k, s, d, -start, 0, windows + extra, extra)

    def max_padding(self, dtype: np.dtype) -> float:
        """What MaxPool sees outside its input: a value that never wins."""
        return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min

    def divisor(self, node: Node, real: np.ndarray, inside: np.ndarray, taps: int) -> np.ndarray | int:
        """AveragePool's divisor, given each window's count of real taps and of real or padding taps."""
        if not node.attrs.get("count_include_pad"):
            return real
        if (inside != taps).any() and self.choose("overhang-divisor", "counted", "not counted") != "counted":
            return inside
        return taps

    def copies_axis(self, size: int, out: int) -> bool:
        """Whether Resize leaves an axis alone, whatever its scale and crop."""
        return False

    def lone_coordinate(self) -> float:
        """Where pytorch_half_pixel puts the cell of an axis that is resized to one."""
        return 0.0

    def rounded(self, exact: np.ndarray, magnitude: np.ndarray, terms: int, dtype: np.dtype) -> Value:
        """A sum of `terms` numbers whose sizes add up to `magnitude`, computed in `dtype` in any order."""
        tolerance = magnitude * ((terms + 2) * EPSILON[dtype]) + TINIEST[dtype]
        if magnitude.size and not magnitude.max() < LARGEST[dtype] / 2:
            # A real infinity among the terms gives an exact answer. Finite terms that overflow do not.
            finite = np.isfinite(magnitude) | (dtype == np.float64)
            overflow = finite & ~(magnitude < LARGEST[dtype] / 2)
            tolerance = np.where(overflow, np.inf, np.where(finite, tolerance, 0))
            if overflow.any():
                self.notes.add("float-sum")
        return Value(exact.astype(dtype), tolerance)


def geometry(node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> tuple[int, str, Any, Any, Any]:
    """A window op's rank, auto_pad, strides, dilations and pads, checked and with defaults filled in."""
    attrs, rank = node.attrs, len(sizes)
    auto = attrs.get("auto_pad", "NOTSET")
    strides, dilations = attrs.get("strides", (1,) * rank), attrs.get("dilations", (1,) * rank)
    pads = attrs.get("pads", (0, 0) * rank)
    require(auto in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), "auto_pad has an unknown value")
    require(auto == "NOTSET" or "pads" not in attrs, "pads and auto_pad may not be used together")
    require(
        0 < rank == len(kernel) == len(strides) == len(dilations) == len(pads) / 2,
        "kernel_shape, strides, dilations and pads must cover the spatial axes",
    )
    require(min(*kernel, *strides, *dilations) > 0, "kernel_shape, strides and dilations must be positive")
    require(min(pads) >= 0, "the pads of a pool or a convolution may not be negative")
    if 0 in sizes:
        raise Undefined("zero-size")
    return rank, auto, strides, dilations, pads
