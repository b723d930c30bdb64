"""Misreadings of where the windows lie."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from padfuzz.model.case import Node
from padfuzz.model.plan import Shape
from padfuzz.ops.core.base import Attrs
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import POOLS, Axis
from padfuzz.ops.core.values import Undefined
from padfuzz.ops.window.draw import is_same

_PADS = "`pads` lists the begin of every axis, then the end of every axis, and each is used as given."
_SAME = (
    "SAME pads so that there are ceil(size / stride) windows of the dilated kernel; "
    "SAME_UPPER puts the odd cell at the end, SAME_LOWER at the beginning."
)
_CEIL = "With ceil_mode=1, and only then, the number of windows is rounded up."
_DILATIONS = "A window's taps lie `dilations` cells apart."
_STRIDES = "Windows start `strides` cells apart, and the default is 1."
_OTHER_SIDE = {"SAME_UPPER": "SAME_LOWER", "SAME_LOWER": "SAME_UPPER"}


def _repad(name: str, as_if: str, change: Callable[[Shape, Shape], Iterable[int]]) -> type[Misreading]:
    """`change` gets the begins and the ends."""

    def attributes(attrs: Attrs) -> Attrs:
        pads = attrs.get("pads", ())
        return {"pads": tuple(change(pads[: len(pads) // 2], pads[len(pads) // 2 :])) or None}

    return misread(name, as_if, _PADS, attributes)


def _resame(name: str, as_if: str, change: Callable[[str], str]) -> type[Misreading]:
    return misread(name, as_if, _SAME, lambda a: {"auto_pad": change(a["auto_pad"])} if is_same(a) else {})


class DefaultPadsOfOne(Misreading):
    """absent pads meant 1 on every side"""

    name = "pads-default-to-one"
    rule = "Where `pads` is absent, nothing is padded."

    @staticmethod
    def attributes(attrs: Attrs, args: list[Any]) -> Attrs:
        absent = "pads" not in attrs and attrs.get("auto_pad", "NOTSET") == "NOTSET"
        return {"pads": (1, 1) * (args[0].array.ndim - 2)} if absent else {}


class KeptLastWindow(Misreading):
    """ceil_mode kept a last window that starts in the end padding"""

    name = "kept-last-window"
    rule = "With ceil_mode, a last window that would start past the input, in the end padding, is dropped."

    def explicit_axis(self, op: str, n: int, k: int, s: int, d: int, b: int, e: int, ceil: bool) -> Axis:
        axis = super().explicit_axis(op, n, k, s, d, b, e, ceil)
        windows = -(-(n + b + e - (k - 1) * d - 1) // s) + 1
        return axis._replace(windows=windows, extra=True) if ceil and windows > axis.windows else axis

    def same_axis(self, op: str, n: int, k: int, s: int, d: int, upper: bool, ceil: bool) -> Axis:
        axis = super().same_axis(op, n, k, s, d, upper, ceil)
        short = ceil and (axis.windows - 1) * s + (k - 1) * d + 1 < n
        return self.explicit_axis(op, n, k, s, d, 0, 0, ceil) if short else axis


class SplitOverhang(Misreading):
    """the room for ceil_mode's last window were split between both ends of the axis"""

    name = "overhang-on-both-sides"
    rule = "ceil_mode can add a last window, which overhangs the end; it does not move the others."

    def explicit_axis(self, op: str, n: int, k: int, s: int, d: int, b: int, e: int, ceil: bool) -> Axis:
        axis = super().explicit_axis(op, n, k, s, d, b, e, ceil)
        overhang = max(0, (axis.windows - 1) * s + (k - 1) * d + 1 - n - b - e)
        return axis._replace(begin=b + overhang // 2)


class PadsCountedTwice(Misreading):
    """the pads were counted twice in the number of windows"""

    name = "pads-counted-twice"
    rule = "The number of windows follows from the input's size with each pad added once."

    def explicit_axis(self, op: str, n: int, k: int, s: int, d: int, b: int, e: int, ceil: bool) -> Axis:
        axis = super().explicit_axis(op, n, k, s, d, b, e, ceil)
        span = n + 2 * (b + e) - (k - 1) * d - 1
        return (
            axis._replace(windows=(-(-span // s) if ceil else span // s) + 1, extra=False) if b + e else axis
        )


class SameIgnoresDilations(Misreading):
    """SAME's padding were worked out for the undilated kernel"""

    name, rule = "same-ignores-dilations", _SAME

    def same_axis(self, op: str, n: int, k: int, s: int, d: int, upper: bool, ceil: bool) -> Axis:
        plain = super().same_axis(op, n, k, s, 1, upper, ceil)
        if d == 1 or k == 1:
            return plain
        if (plain.windows - 1) * s + k < n:
            # What such a target makes of its negative pads is its own affair.
            raise Undefined("negative-same")
        return self.explicit_axis(op, n, k, s, d, plain.begin, plain.end, ceil)


class SameIgnoresStrides(Misreading):
    """SAME's padding were worked out for stride 1"""

    name, rule = "same-ignores-strides", _SAME

    def same_axis(self, op: str, n: int, k: int, s: int, d: int, upper: bool, ceil: bool) -> Axis:
        return super().same_axis(op, n, k, 1, d, upper, ceil)._replace(stride=s, windows=-(-n // s))


class SameLowerRoundsDown(Misreading):
    """SAME_LOWER rounded the number of windows down"""

    name, rule = "same-lower-rounds-down", _SAME

    def same_axis(self, op: str, n: int, k: int, s: int, d: int, upper: bool, ceil: bool) -> Axis:
        if upper or n % s == 0:
            return super().same_axis(op, n, k, s, d, upper, ceil)
        if n < s:
            raise Undefined("zero-size")
        total = (n // s - 1) * s + (k - 1) * d + 1 - n
        return Axis(n, k, s, d, total // 2, total - total // 2, n // s)


class WidenedKernel(Misreading):
    """dilations widened the kernel instead of skipping cells"""

    name, rule = "dilations-widen-kernel", _DILATIONS

    def axes(self, node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> list[Axis]:
        axes = super().axes(node, sizes, kernel)
        wide = [axis._replace(kernel=(axis.kernel - 1) * axis.dilation + 1, dilation=1) for axis in axes]
        return wide if node.op in POOLS else axes


OF_ANY_WINDOW = (
    _repad("ignored-pads", "pads were not given", lambda b, e: ()),
    _repad(
        "interleaved-pads",
        "pads were interleaved: begin, end, begin, end",
        lambda b, e: (b + e)[::2] + (b + e)[1::2],
    ),
    _repad("swapped-pads", "begin and end pads were swapped", lambda b, e: e + b),
    _repad(
        "averaged-pads",
        "uneven pads were averaged",
        lambda b, e: [(x + y) // 2 for x, y in zip(b, e, strict=True)] * 2,
    ),
    _repad("begin-pads-twice", "the begin pads applied to both sides", lambda b, e: b + b),
    _repad("end-pads-twice", "the end pads applied to both sides", lambda b, e: e + e),
    _repad("reversed-pad-axes", "pads listed the axes backwards", lambda b, e: b[::-1] + e[::-1]),
    _resame("same-as-valid", "SAME meant no padding", lambda _: "VALID"),
    # Where both fit, the first is named: an example of the second would have been reduced to SAME_UPPER.
    _resame("same-lower-as-upper", "SAME_LOWER were SAME_UPPER", lambda _: "SAME_UPPER"),
    _resame("same-sides-swapped", "SAME_UPPER and SAME_LOWER were swapped", _OTHER_SIDE.__getitem__),
    misread("ignored-dilations", "dilations were always 1", _DILATIONS, {"dilations": None}),
    misread("ignored-strides", "strides were always 1", _STRIDES, {"strides": None}),
    DefaultPadsOfOne,
    SameIgnoresDilations,
    SameIgnoresStrides,
    SameLowerRoundsDown,
)
OF_A_POOL = (
    *OF_ANY_WINDOW,
    misread("ignored-ceil-mode", "ceil_mode were always 0", _CEIL, {"ceil_mode": None}),
    misread("always-ceil-mode", "ceil_mode were always 1", _CEIL, {"ceil_mode": 1}),
    misread(
        "strides-default-to-kernel",
        "strides defaulted to the kernel's size",
        _STRIDES,
        lambda a: {"strides": a.get("strides", a["kernel_shape"])},
    ),
    KeptLastWindow,
    SplitOverhang,
    WidenedKernel,
    PadsCountedTwice,
)
