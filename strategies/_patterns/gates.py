"""The patterns of smooth activations, and of the gates and stems that runtimes fuse.

Each has the form that exporters write, and near misses which a fusion must leave alone.
"""

import math
from functools import partial

from padfuzz.ops.core.base import Sizes
from padfuzz.strategies._patterns.pattern import INPUT, SECOND_INPUT, Ops, Pattern, Use

_Q = "QuantizeLinear"
_DQ = "DequantizeLinear"
_block = partial(Pattern, sizes=Sizes.BLOCK)
_wide = partial(Pattern, sizes=Sizes.WIDE)
_image = partial(_block, ranks=(4,))

_COMMON = ("Sigmoid", "HardSwish", "Tanh", "Gelu")
_SMOOTH = (*_COMMON, *_COMMON, "Elu", "Mish", "Softplus", "Celu", "Erf")
_GATES = ("HardSigmoid", "HardSigmoid", "Sigmoid")
_WINDOWS = ("Conv", "Conv", "Conv", "MaxPool", "AveragePool")
_POINTWISE = Use("Conv", style="pointwise")
_HARD_SWISH_SINCE = 14
_GELU_SINCE = 20
_STEPS_SINCE = 10  # The opset from which Slice has steps.


def _with_number(ops: Ops, usual: float, near_miss: float, *reads: int) -> Use:
    """A step whose constant is the usual one five times in six."""
    return Use(ops, reads, scalars=(*[usual] * 5, near_miss))


def _squeeze(ops: Ops) -> Use:
    """The mean of each channel, which exporters write as a pool or as a reduction."""
    return Use(ops, style="spatial")


def _times(*reads: int) -> Use:
    return Use("Mul", reads)


def _phase(style: str, source: int = INPUT) -> Use:
    """A Slice of every second row, column or both, from an offset that none beside it has yet."""
    return Use("Slice", (source,), style=style)


def _stacked(*reads: int) -> Use:
    return Use("Concat", reads, style="channels")


_ACTIVATED = (
    _block("window-smooth", {"Conv": 3, "ConvTranspose": 1, "AveragePool": 1}, _SMOOTH),
    _block("window-smooth-window", {"Conv": 2}, _SMOOTH, _WINDOWS),
    _block("window-affine-smooth", {"Conv": 1}, ("BatchNormalization", "Add", "Div"), _SMOOTH),
    # A quotient gives them fractions, and a huge product inputs at which a plain formula overflows.
    _block("smooth-fractions", {"Div": 2}, _SMOOTH),
    _block("smooth-huge", Use({"Mul": 1}, style="huge"), (*_SMOOTH, "Softplus", "Mish")),
    _wide("wide-smooth", {"Conv": 2}, _SMOOTH),
    _block("dq-smooth-q", {_DQ: 1}, _SMOOTH, _Q),
    _block("qdq-conv-smooth", _DQ, {"Conv": 1}, _Q, _DQ, _SMOOTH, _Q),
)
"""A smooth activation after a window op, which runtimes fuse, or compute by a table of 256 values."""
_SELF_GATED = (
    _block("silu", {"Conv": 3}, "Sigmoid", _times(0, 1)),
    _wide("wide-silu", {"Conv": 1}, _GATES, _times(0, 1)),
    _block("hard-swish", {"Conv": 2}, "HardSigmoid", _times(0, 1)),
    _block(
        "hard-swish-clip",
        {"Conv": 1},
        _with_number("Add", 3, 2),
        Use("Clip", style="relu6"),
        _times(0, 2),
        _with_number("Div", 6, 5),
        since=_HARD_SWISH_SINCE,
    ),
    _block(
        "hard-swish-divided",
        _with_number({"Add": 1}, 3, 2),
        Use("Clip", style="relu6"),
        _with_number("Div", 6, 5),
        _times(INPUT, 2),
        since=_HARD_SWISH_SINCE,
    ),
    _block(
        "gelu-erf",
        _with_number({"Div": 1}, math.sqrt(2), 2),
        "Erf",
        _with_number("Add", 1, 2),
        _times(INPUT, 2),
        _with_number("Mul", 0.5, 0.25),
        since=_GELU_SINCE,
    ),
)
"""A value times a gate of itself, which optimizers turn into Swish, HardSwish or Gelu."""
_GATED = (
    _block("gate", {"Conv": 2}, _GATES, _times(1, SECOND_INPUT)),
    _block(
        "channel-gate",
        _squeeze({"GlobalAveragePool": 1, "ReduceMean": 1}),
        Use("Conv", shape_of=0),
        _GATES,
        _times(INPUT, 2),
    ),
    _block(
        "squeeze-excite",
        _squeeze({"GlobalAveragePool": 2, "ReduceMean": 1}),
        _POINTWISE,
        "Relu",
        _POINTWISE._replace(shape_of=0),
        _GATES,
        _times(INPUT, 4),
    ),
    _wide(
        "wide-squeeze-excite",
        {"Conv": 1},
        _squeeze(("GlobalAveragePool", "ReduceMean")),
        _POINTWISE,
        "Relu",
        _POINTWISE._replace(shape_of=1),
        _GATES,
        _times(0, 5),
    ),
)
"""A value times a gate of another, which looks just like those to a fusion that does not compare the two."""
_STEMS = (
    _image("focus", *[_phase("phase")] * 4, _stacked(0, 1, 2, 3), {"Conv": 1}, since=_STEPS_SINCE),
    _image(
        "focus-by-axis",
        Use({"Slice": 1}, style="row phase"),
        _phase("row phase"),
        *[_phase("column phase", rows) for rows in (0, 1, 0, 1)],
        _stacked(2, 3, 4, 5),
        since=_STEPS_SINCE,
    ),
    _image(
        "stacked-pools",
        {"Conv": 2},
        Use("MaxPool", keeps_shape=True),
        Use("MaxPool", copy_of=1),
        Use("MaxPool", copy_of=1),
        _stacked(0, 1, 2, 3),
        _POINTWISE,
    ),
    _image("skip-concat", {"Conv": 1}, _stacked(INPUT, 0), _WINDOWS),
)
"""Values side by side on the channels: YOLO's Focus stem and its SPPF, and DenseNet's skip."""
GATES: tuple[Pattern, ...] = (*_ACTIVATED, *_SELF_GATED, *_GATED, *_STEMS)
