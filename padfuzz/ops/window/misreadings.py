"""The misreadings of where the windows of a pool or a convolution lie.

A misreading's docstring is shown to users, after "it behaves as if".
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from padfuzz.model.case import Node
from padfuzz.model.plan import Shape
from padfuzz.ops.core.base import Attrs
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import POOLS, Axis, ceil_div, is_same, window_count
from padfuzz.ops.core.values import Undefined

_PADS = "`pads` lists the begin of every axis, then the end of every axis, and each is used as given."
_SAME = (
    "SAME pads so that there are ceil(size / stride) windows of the dilated kernel, "
    "or size * stride outputs of a ConvTranspose; "
    "SAME_UPPER puts the odd element at the end, SAME_LOWER at the beginning."
)
_CEIL = "With ceil_mode=1, and only then, the number of windows is rounded up."
_DILATIONS = "The elements of a window lie `dilations` apart."
_STRIDES = "Windows start `strides` elements apart, and the default is 1."
_OTHER_SIDE = {"SAME_UPPER": "SAME_LOWER", "SAME_LOWER": "SAME_UPPER"}


def _misread_pads(
    name: str, as_if: str, change: Callable[[Shape, Shape], Iterable[int]], predicate: str
) -> type[Misreading]:
    """Makes a misreading of `pads`. `change` gets the begins and the ends, and gives the new list."""

    def attributes(attrs: Attrs) -> Attrs:
        pads = attrs.get("pads", ())
        half = len(pads) // 2
        return {"pads": tuple(change(pads[:half], pads[half:])) or None}

    return misread(name, as_if, _PADS, attributes, predicate=predicate)


def _misread_same(name: str, as_if: str, change: Callable[[str], str], predicate: str) -> type[Misreading]:
    """Makes a misreading that takes SAME_UPPER or SAME_LOWER for the auto_pad that `change` gives."""

    def attributes(attrs: Attrs) -> Attrs:
        return {"auto_pad": change(attrs["auto_pad"])} if is_same(attrs) else {}

    return misread(name, as_if, _SAME, attributes, predicate=predicate, mentions=("auto_pad",))


class DefaultPadsOfOne(Misreading):
    """absent pads meant 1 on every side"""

    name = "pads-default-to-one"
    rule = "Where `pads` is absent, nothing is padded."
    predicate = "default pads to 1 instead of 0"

    @staticmethod
    def attributes(attrs: Attrs, args: list[Any]) -> Attrs:
        absent = "pads" not in attrs and attrs.get("auto_pad", "NOTSET") == "NOTSET"
        return {"pads": (1, 1) * (args[0].array.ndim - 2)} if absent else {}


class KeptLastWindow(Misreading):
    """ceil_mode kept a last window that starts in the end padding"""

    name = "kept-last-window"
    rule = "With ceil_mode, a last window that would start past the input, in the end padding, is dropped."
    predicate = "keep a last ceil_mode window that starts past the input"
    implies = ("ceil_mode",)

    def explicit_axis(
        self, op: str, size: int, kernel: int, stride: int, dilation: int, begin: int, end: int, ceil: bool
    ) -> Axis:
        axis = super().explicit_axis(op, size, kernel, stride, dilation, begin, end, ceil)
        windows = window_count(axis.span, stride, ceil)
        if windows > axis.windows:
            return axis._replace(windows=windows, extra=True)
        return axis

    def same_axis(
        self, op: str, size: int, kernel: int, stride: int, dilation: int, upper: bool, ceil: bool
    ) -> Axis:
        axis = super().same_axis(op, size, kernel, stride, dilation, upper, ceil)
        covered = (axis.windows - 1) * stride + axis.extent
        if ceil and covered < size:
            return self.explicit_axis(op, size, kernel, stride, dilation, 0, 0, ceil)
        return axis


class SplitOverhang(Misreading):
    """the room for ceil_mode's last window were split between both ends of the axis"""

    name = "overhang-on-both-sides"
    rule = "ceil_mode can add a last window, which overhangs the end; it does not move the others."
    predicate = "shift its windows if ceil_mode's last one overhangs by 2 or more"
    implies = ("ceil_mode",)

    def explicit_axis(
        self, op: str, size: int, kernel: int, stride: int, dilation: int, begin: int, end: int, ceil: bool
    ) -> Axis:
        axis = super().explicit_axis(op, size, kernel, stride, dilation, begin, end, ceil)
        overhang = max(0, (axis.windows - 1) * stride - axis.span)
        return axis._replace(begin=begin + overhang // 2)


class PadsCountedTwice(Misreading):
    """the pads were counted twice in the number of windows"""

    name = "pads-counted-twice"
    rule = "The number of windows follows from the input's size with each pad added once."
    predicate = "count pads twice in the output size"

    def explicit_axis(
        self, op: str, size: int, kernel: int, stride: int, dilation: int, begin: int, end: int, ceil: bool
    ) -> Axis:
        axis = super().explicit_axis(op, size, kernel, stride, dilation, begin, end, ceil)
        if begin + end == 0:
            return axis
        return axis._replace(windows=window_count(axis.span + begin + end, stride, ceil), extra=False)


class SameIgnoresDilations(Misreading):
    """SAME's padding were worked out for the undilated kernel"""

    name = "same-ignores-dilations"
    rule = _SAME
    predicate = "ignore dilations when computing SAME padding"
    mentions = ("auto_pad",)

    def same_axis(
        self, op: str, size: int, kernel: int, stride: int, dilation: int, upper: bool, ceil: bool
    ) -> Axis:
        plain = super().same_axis(op, size, kernel, stride, 1, upper, ceil)
        if dilation == 1 or kernel == 1:
            return plain
        if (plain.windows - 1) * stride + kernel < size:
            # The pads would be negative, and what a target then does cannot be predicted.
            raise Undefined("negative-same")
        return self.explicit_axis(op, size, kernel, stride, dilation, plain.begin, plain.end, ceil)


class SameIgnoresStrides(Misreading):
    """SAME's padding were worked out for stride 1"""

    name = "same-ignores-strides"
    rule = _SAME
    predicate = "ignore strides when computing SAME padding"
    mentions = ("auto_pad",)

    def same_axis(
        self, op: str, size: int, kernel: int, stride: int, dilation: int, upper: bool, ceil: bool
    ) -> Axis:
        unstrided = super().same_axis(op, size, kernel, 1, dilation, upper, ceil)
        return unstrided._replace(stride=stride, windows=ceil_div(size, stride))


class SameLowerRoundsDown(Misreading):
    """SAME_LOWER rounded the number of windows down"""

    name = "same-lower-rounds-down"
    rule = _SAME
    predicate = "round the output size down for SAME_LOWER"
    mentions = ("auto_pad",)

    def same_axis(
        self, op: str, size: int, kernel: int, stride: int, dilation: int, upper: bool, ceil: bool
    ) -> Axis:
        if upper or size % stride == 0:
            return super().same_axis(op, size, kernel, stride, dilation, upper, ceil)
        windows = size // stride
        if windows == 0:
            raise Undefined("zero-size")
        total = (windows - 1) * stride + (kernel - 1) * dilation + 1 - size
        return Axis(size, kernel, stride, dilation, total // 2, total - total // 2, windows)


class WidenedKernel(Misreading):
    """dilations widened the kernel instead of skipping elements"""

    name = "dilations-widen-kernel"
    rule = _DILATIONS
    predicate = "read the elements that dilations should skip"

    def axes(self, node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> list[Axis]:
        axes = super().axes(node, sizes, kernel)
        if node.op not in POOLS:  # A convolution has no weights for a wider kernel.
            return axes
        return [axis._replace(kernel=axis.extent, dilation=1) for axis in axes]


OF_ANY_WINDOW = (
    _misread_pads("ignored-pads", "pads were not given", lambda begins, ends: (), predicate="ignore pads"),
    _misread_pads(
        "interleaved-pads",
        "pads were interleaved: begin, end, begin, end",
        lambda begins, ends: (begins + ends)[::2] + (begins + ends)[1::2],
        predicate="read pads as begin, end, begin, end",
    ),
    _misread_pads(
        "swapped-pads",
        "begin and end pads were swapped",
        lambda begins, ends: ends + begins,
        predicate="swap the begin and end pads",
    ),
    _misread_pads(
        "averaged-pads",
        "uneven pads were averaged",
        lambda begins, ends: [(x + y) // 2 for x, y in zip(begins, ends, strict=True)] * 2,
        predicate="average uneven pads",
    ),
    _misread_pads(
        "begin-pads-twice",
        "the begin pads applied to both sides",
        lambda begins, ends: begins + begins,
        predicate="use the begin pads on both sides",
    ),
    _misread_pads(
        "end-pads-twice",
        "the end pads applied to both sides",
        lambda begins, ends: ends + ends,
        predicate="use the end pads on both sides",
    ),
    _misread_pads(
        "reversed-pad-axes",
        "pads listed the axes backwards",
        lambda begins, ends: begins[::-1] + ends[::-1],
        predicate="read pads in reverse axis order",
    ),
    _misread_same(
        "same-as-valid",
        "SAME meant no padding",
        lambda _: "VALID",
        predicate="add no padding for auto_pad=SAME_*",
    ),
    # Where both fit, the first is named: an example of the second would have been reduced to SAME_UPPER.
    _misread_same(
        "same-lower-as-upper",
        "SAME_LOWER were SAME_UPPER",
        lambda _: "SAME_UPPER",
        predicate="treat SAME_LOWER as SAME_UPPER",
    ),
    _misread_same(
        "same-sides-swapped",
        "SAME_UPPER and SAME_LOWER were swapped",
        _OTHER_SIDE.__getitem__,
        predicate="swap SAME_UPPER and SAME_LOWER",
    ),
    misread(
        "ignored-dilations",
        "dilations were always 1",
        _DILATIONS,
        {"dilations": None},
        predicate="ignore dilations",
    ),
    misread(
        "ignored-strides", "strides were always 1", _STRIDES, {"strides": None}, predicate="ignore strides"
    ),
    DefaultPadsOfOne,
    SameIgnoresDilations,
    SameIgnoresStrides,
    SameLowerRoundsDown,
)
"""The misreadings that every op with a kernel lists."""
OF_A_POOL = (
    *OF_ANY_WINDOW,
    misread(
        "ignored-ceil-mode",
        "ceil_mode were always 0",
        _CEIL,
        {"ceil_mode": None},
        predicate="ignore ceil_mode",
        implies=("ceil_mode",),
    ),
    misread(
        "always-ceil-mode",
        "ceil_mode were always 1",
        _CEIL,
        {"ceil_mode": 1},
        predicate="round the output size up instead of down",
    ),
    misread(
        "strides-default-to-kernel",
        "strides defaulted to the kernel's size",
        _STRIDES,
        lambda attrs: {"strides": attrs.get("strides", attrs["kernel_shape"])},
        predicate="default strides to the kernel size instead of 1",
    ),
    KeptLastWindow,
    SplitOverhang,
    WidenedKernel,
    PadsCountedTwice,
)
"""The misreadings that every pool with a kernel lists."""
