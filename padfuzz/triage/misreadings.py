"""The catalogue of misreadings: each is the interpreter with one decision made wrongly."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from padfuzz.interpreter import Undefined, Value
from padfuzz.interpreter.pad import pad
from padfuzz.interpreter.pool import pool
from padfuzz.interpreter.semantics import Axis, Semantics
from padfuzz.model.case import CONVS, POOLS, WINDOWED, Node

Attrs = dict[str, Any]
CATALOGUE: dict[str, type[Misreading]] = {}

_PADS = "`pads` lists the begin of every axis, then the end of every axis, and each is used as given."
_SAME = (
    "SAME pads so that there are ceil(size / stride) windows of the dilated kernel; "
    "SAME_UPPER puts the odd cell at the end, SAME_LOWER at the beginning."
)
_CEIL = "With ceil_mode=1, and only then, the number of windows is rounded up."
_DILATIONS = "A window's taps lie `dilations` cells apart."
_STRIDES = "Windows start `strides` cells apart, and the default is 1."
_DIVISOR = "AveragePool divides by the number of real taps, or with count_include_pad=1 by the kernel's size."
_NORM = "LpPool is the p-th root of the sum of |x|^p over the window's real taps."
_INDICES = "Indices address the whole input, in row-major order unless storage_order=1."
_MODES = (
    "Pad's `edge` repeats the border, `reflect` mirrors about it, and `wrap` continues from the other side."
)
_ZERO = "In Reshape's shape, 0 copies the input's dimension, unless allowzero=1 makes it a real 0."


class Misreading(Semantics):
    """A subclass overrides one hook, or `attributes` or `operands`. They combine by inheritance."""

    name: ClassVar[str]
    as_if: ClassVar[str]
    rule: ClassVar[str]
    ops: ClassVar[tuple[str, ...]] = WINDOWED

    def __init_subclass__(cls, name: str = "") -> None:
        if name:
            cls.name, cls.as_if, CATALOGUE[name] = name, cls.__doc__ or "", cls

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        for cls in type(self).__mro__:
            if "name" in vars(cls) and issubclass(cls, Misreading) and node.op in cls.ops:
                if "attributes" in vars(cls):
                    attrs = node.attrs | cls.attributes(node.attrs, args)
                    node = node._replace(attrs={k: v for k, v in attrs.items() if v is not None})
                if "operands" in vars(cls):
                    args = cls.operands(node, args)
        return node, args

    @staticmethod
    def attributes(attrs: Attrs, args: list[Any]) -> Attrs:
        """The attributes to replace; None removes one."""
        return {}

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return args


def _sides(attrs: Attrs) -> tuple[tuple[int, ...], tuple[int, ...]]:
    pads = attrs.get("pads", ())
    return pads[: len(pads) // 2], pads[len(pads) // 2 :]


def _is_same(attrs: Attrs) -> bool:
    return attrs.get("auto_pad", "").startswith("SAME")


def _rewrite(name: str, as_if: str, rule: str, attributes: Any, ops: tuple[str, ...] = WINDOWED) -> None:
    """Catalogues a misreading that only replaces attributes."""
    body = {
        "__doc__": as_if,
        "rule": rule,
        "ops": ops,
        "attributes": staticmethod(lambda attrs, _: attributes(attrs)),
    }
    type(name, (Misreading,), body, name=name)


def _repad(name: str, as_if: str, change: Any) -> None:
    _rewrite(name, as_if, _PADS, lambda attrs: {"pads": tuple(change(*_sides(attrs))) or None})


_repad("ignored-pads", "pads were not given", lambda b, e: ())
_repad(
    "interleaved-pads",
    "pads were interleaved: begin, end, begin, end",
    lambda b, e: (b + e)[::2] + (b + e)[1::2],
)
_repad("swapped-pads", "begin and end pads were swapped", lambda b, e: e + b)
_repad(
    "averaged-pads",
    "uneven pads were averaged",
    lambda b, e: [(x + y) // 2 for x, y in zip(b, e, strict=True)] * 2,
)
_repad("begin-pads-twice", "the begin pads applied to both sides", lambda b, e: b + b)
_repad("end-pads-twice", "the end pads applied to both sides", lambda b, e: e + e)
_repad("reversed-pad-axes", "pads listed the axes backwards", lambda b, e: b[::-1] + e[::-1])
_rewrite(
    "same-as-valid", "SAME meant no padding", _SAME, lambda a: {"auto_pad": "VALID"} if _is_same(a) else {}
)
_rewrite(
    "same-sides-swapped",
    "SAME_UPPER and SAME_LOWER were swapped",
    _SAME,
    lambda a: {
        "auto_pad": {"SAME_UPPER": "SAME_LOWER", "SAME_LOWER": "SAME_UPPER"}.get(
            a.get("auto_pad"), a.get("auto_pad")
        )
    },
)
_rewrite(
    "same-lower-as-upper",
    "SAME_LOWER were SAME_UPPER",
    _SAME,
    lambda a: {"auto_pad": "SAME_UPPER"} if _is_same(a) else {},
)
_rewrite("ignored-ceil-mode", "ceil_mode were always 0", _CEIL, lambda a: {"ceil_mode": None}, POOLS)
_rewrite("always-ceil-mode", "ceil_mode were always 1", _CEIL, lambda a: {"ceil_mode": 1}, POOLS)
_rewrite("ignored-dilations", "dilations were always 1", _DILATIONS, lambda a: {"dilations": None})
_rewrite("ignored-strides", "strides were always 1", _STRIDES, lambda a: {"strides": None})
_rewrite(
    "strides-default-to-kernel",
    "strides defaulted to the kernel's size",
    _STRIDES,
    lambda a: {"strides": a.get("strides", a["kernel_shape"])},
    POOLS,
)
_rewrite(
    "padding-always-counted", "count_include_pad were always 1", _DIVISOR, lambda a: {"count_include_pad": 1}
)
_rewrite(
    "padding-never-counted", "count_include_pad were always 0", _DIVISOR, lambda a: {"count_include_pad": 0}
)
_rewrite("ignored-p", "p were always 2", _NORM, lambda a: {"p": None}, ("LpPool", "GlobalLpPool"))
_rewrite("ignored-storage-order", "storage_order were always 0", _INDICES, lambda a: {"storage_order": None})
_rewrite(
    "ignored-output-padding",
    "output_padding were not given",
    "ConvTranspose's output_padding lengthens the end of each axis.",
    lambda a: {"output_padding": None},
)
_rewrite(
    "ignored-output-shape",
    "output_shape were not given",
    "ConvTranspose's output_shape decides the output's size, and the pads follow from it.",
    lambda a: {"output_shape": None},
)
_rewrite(
    "output-shape-crops-the-end",
    "the odd cell that output_shape crops were at the end",
    "From opset 11, ConvTranspose crops the odd cell at the beginning, unless auto_pad is SAME_UPPER.",
    lambda a: {"auto_pad": "SAME_UPPER", "pads": None} if "output_shape" in a else {},
)
_rewrite("ignored-pad-mode", "Pad's mode were always constant", _MODES, lambda a: {"mode": None}, ("Pad",))
_rewrite(
    "pad-mode-as-edge",
    "Pad's mode were edge",
    _MODES,
    lambda a: {"mode": "edge"} if a.get("mode", "constant") != "constant" else {},
    ("Pad",),
)
_rewrite("ignored-allowzero", "allowzero were always 0", _ZERO, lambda a: {"allowzero": None}, ("Reshape",))


class DefaultPadsOfOne(Misreading, name="pads-default-to-one"):
    """absent pads meant 1 on every side"""

    rule = "Where `pads` is absent, nothing is padded."

    @staticmethod
    def attributes(attrs: Attrs, args: list[Any]) -> Attrs:
        absent = "pads" not in attrs and attrs.get("auto_pad", "NOTSET") == "NOTSET"
        return {"pads": (1, 1) * (args[0].array.ndim - 2)} if absent else {}


class KeptLastWindow(Misreading, name="kept-last-window"):
    """ceil_mode kept a last window that starts in the end padding"""

    rule = "With ceil_mode, a last window that would start past the input, in the end padding, is dropped."

    def explicit_axis(self, op: str, n: int, k: int, s: int, d: int, b: int, e: int, ceil: bool) -> Axis:
        axis = super().explicit_axis(op, n, k, s, d, b, e, ceil)
        windows = -(-(n + b + e - (k - 1) * d - 1) // s) + 1
        return axis._replace(windows=windows, extra=True) if ceil and windows > axis.windows else axis

    def same_axis(self, op: str, n: int, k: int, s: int, d: int, upper: bool, ceil: bool) -> Axis:
        axis = super().same_axis(op, n, k, s, d, upper, ceil)
        short = ceil and (axis.windows - 1) * s + (k - 1) * d + 1 < n
        return self.explicit_axis(op, n, k, s, d, 0, 0, ceil) if short else axis


class SplitOverhang(Misreading, name="overhang-on-both-sides"):
    """the room for ceil_mode's last window were split between both ends of the axis"""

    rule = "ceil_mode can add a last window, which overhangs the end; it does not move the others."

    def explicit_axis(self, op: str, n: int, k: int, s: int, d: int, b: int, e: int, ceil: bool) -> Axis:
        axis = super().explicit_axis(op, n, k, s, d, b, e, ceil)
        overhang = max(0, (axis.windows - 1) * s + (k - 1) * d + 1 - n - b - e)
        return axis._replace(begin=b + overhang // 2)


class SameIgnoresDilations(Misreading, name="same-ignores-dilations"):
    """SAME's padding were worked out for the undilated kernel"""

    rule = _SAME

    def same_axis(self, op: str, n: int, k: int, s: int, d: int, upper: bool, ceil: bool) -> Axis:
        plain = super().same_axis(op, n, k, s, 1, upper, ceil)
        if d == 1 or k == 1:
            return plain
        if (plain.windows - 1) * s + k < n:
            raise Undefined(
                "negative-same"
            )  # What such a target makes of its negative pads is its own affair.
        return self.explicit_axis(op, n, k, s, d, plain.begin, plain.end, ceil)


class SameIgnoresStrides(Misreading, name="same-ignores-strides"):
    """SAME's padding were worked out for stride 1"""

    rule = _SAME

    def same_axis(self, op: str, n: int, k: int, s: int, d: int, upper: bool, ceil: bool) -> Axis:
        return super().same_axis(op, n, k, 1, d, upper, ceil)._replace(stride=s, windows=-(-n // s))


class WidenedKernel(Misreading, name="dilations-widen-kernel"):
    """dilations widened the kernel instead of skipping cells"""

    rule = _DILATIONS

    def axes(self, node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> list[Axis]:
        axes = super().axes(node, sizes, kernel)
        wide = [axis._replace(kernel=(axis.kernel - 1) * axis.dilation + 1, dilation=1) for axis in axes]
        return wide if node.op in POOLS else axes


class DilatedDivisor(Misreading, name="dilated-divisor"):
    """AveragePool divided by the dilated kernel's extent"""

    rule = _DIVISOR

    def divisor(self, node: Node, real: np.ndarray, inside: np.ndarray, taps: int) -> np.ndarray | int:
        if not node.attrs.get("count_include_pad") or "dilations" not in node.attrs:
            return super().divisor(node, real, inside, taps)
        return int(np.prod((np.array(node.attrs["kernel_shape"]) - 1) * node.attrs["dilations"] + 1))


class MaxOfZeroPadding(Misreading, name="max-pads-with-zero"):
    """MaxPool's padding held zeros"""

    rule = "MaxPool looks only at real cells: its padding is not 0, nor any other value."

    def max_padding(self, dtype: np.dtype) -> float:
        return 0


class LowestForInfinity(Misreading, name="lowest-for-minus-infinity"):
    """-inf were the lowest finite number (low severity)"""

    rule = "The maximum of a window that holds only -inf is -inf."

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        y, *rest = super().write(node, args, results)
        if node.op.endswith("MaxPool") and y.array.dtype.kind == "f":
            y = y._replace(array=np.maximum(y.array, np.finfo(y.array.dtype).min))
        return [y, *rest]


class IndicesPerPlane(Misreading, name="indices-per-plane"):
    """Indices restarted from 0 in every batch and channel"""

    rule = _INDICES

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        results = super().write(node, args, results)
        if node.op != "MaxPool" or len(results) < 2:
            return results
        plane, (array, tolerance, ties) = np.prod(args[0].array.shape[2:]), results[1]
        return [results[0], Value(array % plane, tolerance, None if ties is None else ties % plane)]


class SignedPowers(Misreading, name="norm-without-abs"):
    """LpPool took no absolute values"""

    rule = _NORM

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        results = super().write(node, args, results)
        p = node.attrs.get("p", 2)
        if not node.op.endswith("LpPool") or p % 2 == 0:
            return results
        x, adding = args[0].array.astype(np.float64) ** p, node._replace(attrs=node.attrs | {"p": 1})
        above, below = (pool(self, adding, Value(np.maximum(side * x, 0)))[0].array for side in (1, -1))
        return [results[0]._replace(array=((above - below) ** (1 / p)).astype(args[0].array.dtype))]


class FlippedKernel(Misreading, name="flipped-kernel"):
    """the kernel were flipped"""

    rule, ops = "Conv is a cross-correlation: the first weight meets the window's first cell.", CONVS[:3]

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return [args[0], args[1].moved(lambda w: np.flip(w, tuple(range(2, w.ndim)))), *args[2:]]


class IgnoredBias(Misreading, name="ignored-bias"):
    """the bias were not given"""

    rule, ops = (
        "The bias is added to every cell of its output channel.",
        ("Conv", "ConvTranspose", "QLinearConv"),
    )

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return args[: 8 if node.op == "QLinearConv" else 2]


class IntegerZeroPadding(Misreading, name="integer-conv-pads-with-zero"):
    """an integer convolution padded with 0 instead of the zero point"""

    rule, ops = "ConvInteger and QLinearConv pad with the input's zero point.", CONVS[2:]

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        widths = [(0, 0), (0, 0), *zip(*_sides(node.attrs), strict=True)]
        return [Value(np.pad(args[0].array, widths)), *args[1:]] if "pads" in node.attrs else args

    def axes(self, node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> list[Axis]:
        attrs = {k: v for k, v in node.attrs.items() if k != "pads" or node.op not in CONVS[2:]}
        return super().axes(node._replace(attrs=attrs), sizes, kernel)


class IgnoredPadValue(Misreading, name="ignored-pad-value"):
    """Pad always filled with 0"""

    rule, ops = "In constant mode, Pad fills with the value that it is given.", ("Pad",)

    @staticmethod
    def attributes(attrs: Attrs, args: list[Any]) -> Attrs:
        return {"value": None}

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return [None if slot == 2 else arg for slot, arg in enumerate(args)]


class IgnoredCrops(Misreading, name="ignored-crops"):
    """Pad's negative pads were 0"""

    rule, ops = "A negative pad removes that many cells.", ("Pad",)

    @staticmethod
    def attributes(attrs: Attrs, args: list[Any]) -> Attrs:
        return {"pads": tuple(max(p, 0) for p in attrs.get("pads", ())) or None}

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return [Value(np.maximum(arg.array, 0)) if slot == 1 else arg for slot, arg in enumerate(args)]


class SymmetricReflect(Misreading, name="reflect-as-symmetric"):
    """reflect repeated the border cell"""

    rule = _MODES

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        if node.op != "Pad" or node.attrs.get("mode") != "reflect":
            return super().write(node, args, results)
        # Padding a block of True with False shows where the kept cells went.
        x, others = args[0].array, [None if slot == 1 else arg for slot, arg in enumerate(args[1:])]
        blank = node._replace(attrs={"pads": node.attrs.get("pads", ())})
        kept = np.nonzero(pad(self, blank, Value(np.ones(x.shape, bool)), *others)[0].array)
        y = results[0].array
        core = tuple(slice(at.min(), at.max() + 1) for at in kept)
        return [
            Value(
                np.pad(
                    y[core], [(s.start, n - s.stop) for s, n in zip(core, y.shape, strict=True)], "symmetric"
                )
            )
        ]
