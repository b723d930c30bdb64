"""The graphs that are drawn, as data. Each step is drawn to fit the type of what it reads."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops.core.base import Sizes

INPUT, SECOND_INPUT = -1, -2
"""What a step can read beside earlier steps. The second input has the type of the step's first operand."""
Ops = str | tuple[str, ...] | dict[str, int]
"""One op, or several to choose from. The step that a pattern is about gives each op's share of the cases."""


class Use(NamedTuple):
    ops: Ops
    reads: tuple[int, ...] = ()
    """By default, the step before it."""
    exposed: bool = False
    """Its output is a graph output although a step reads it."""
    channels_last: bool = False
    """What it reads has its channels last."""
    keeps_shape: bool = False
    twin: int | None = None
    """An earlier step whose weights it shares."""


class Pattern:
    def __init__(self, name: str, *steps: Ops | Use, sizes: Sizes = Sizes.CORNERS) -> None:
        uses = [step if isinstance(step, Use) else Use(step) for step in steps]
        self.name, self.sizes = name, sizes
        self.steps = [use._replace(reads=use.reads or (i - 1,)) for i, use in enumerate(uses)]


_COMMON = {"MaxPool": 2, "AveragePool": 2, "Conv": 2}
_RARE = {"MaxPool": 1, "AveragePool": 1, "Conv": 1}
_TO_CHANNELS_FIRST = Use("Transpose", channels_last=True)

SINGLE_NODES = (
    Pattern("pool", {"MaxPool": 34, "AveragePool": 30, "LpPool": 14}),
    Pattern("conv", {"Conv": 24, "ConvTranspose": 15, "ConvInteger": 2, "QLinearConv": 2}),
    Pattern("global-pool", {"GlobalMaxPool": 1, "GlobalAveragePool": 1, "GlobalLpPool": 2}),
    Pattern("pad", {"Pad": 22}),
    Pattern("reshape", {"Reshape": 14}),
    Pattern("slice", {"Slice": 10}),
    Pattern("resize", {"Resize": 34}),
    Pattern("lrn", {"LRN": 5}),
)
CHAINS = (
    Pattern("reshape-reshape", "Reshape", {"Reshape": 13}),
    Pattern("pad-pool", "Pad", {"MaxPool": 28, "AveragePool": 34, "LpPool": 6}),
    Pattern("pad-conv", "Pad", {"Conv": 26, "ConvTranspose": 2, "ConvInteger": 8, "QLinearConv": 2}),
    Pattern("pad-global-pool", "Pad", {"GlobalMaxPool": 2, "GlobalAveragePool": 2, "GlobalLpPool": 1}),
    Pattern("pad-exposed", Use("Pad", exposed=True), _RARE | {"Conv": 2}),
    Pattern("pad-shared", "Pad", _COMMON | {"Conv": 3}, Use(tuple(_COMMON), reads=(0,))),
    Pattern("pad-pad", "Pad", "Pad", _COMMON),
    Pattern("pad-cast", "Pad", "Cast", _COMMON),
    Pattern(
        "pad-channels-last", Use("Pad", channels_last=True), _TO_CHANNELS_FIRST, {"MaxPool": 1, "Conv": 1}
    ),
    Pattern(
        "pad-transposed",
        "Transpose",
        Use("Pad", channels_last=True),
        _TO_CHANNELS_FIRST,
        {"AveragePool": 1, "Conv": 1},
    ),
    Pattern("pad-after-neighbour", ("Relu", "BatchNormalization"), "Pad", {"MaxPool": 1, "Conv": 1}),
    Pattern("pad-neighbour", "Pad", ("Relu", "BatchNormalization"), _RARE),
    Pattern("pad-then-neighbour", "Pad", {"MaxPool": 1, "Conv": 1}, ("Relu", "BatchNormalization")),
    Pattern("pad-quantized", "DequantizeLinear", {"Pad": 2}, "QuantizeLinear"),
    Pattern(
        "pad-pool-quantized", "DequantizeLinear", "Pad", {"MaxPool": 1, "AveragePool": 1}, "QuantizeLinear"
    ),
)
_WINDOWS = ("Conv", "Conv", "Conv", "MaxPool", "AveragePool")
_ARITHMETIC = ("Add", "Mul", "Add", "Mul", "Sub", "Div")
_AFFINE = (*_ARITHMETIC, "BatchNormalization", "BatchNormalization", "BatchNormalization")
_ACTIVATIONS = ("Relu", "Relu", "Relu", "Clip", "Clip", "LeakyRelu", "PRelu", "HardSigmoid")
_NEIGHBOURS = (*_AFFINE, *_ACTIVATIONS, "Concat", "Transpose", "Slice", "Cast")
_JOINS = ("Add", "Add", "Add", "Sub", "Mul", "Concat")
_Q, _DQ = "QuantizeLinear", "DequantizeLinear"
_block, _wide = partial(Pattern, sizes=Sizes.BLOCK), partial(Pattern, sizes=Sizes.WIDE)


def _same(ops: Ops, *reads: int) -> Use:
    return Use(ops, reads, keeps_shape=True)


BLOCKS = (
    _block("window-affine", {"Conv": 34, "ConvTranspose": 4, "AveragePool": 1, "MaxPool": 1}, _AFFINE),
    _block(
        "window-neighbour",
        {"Conv": 7, "ConvTranspose": 2, "MaxPool": 2, "AveragePool": 2, "Resize": 1},
        _NEIGHBOURS,
    ),
    _block(
        "neighbour-window",
        (*_NEIGHBOURS, "Relu", "Relu"),
        {"Conv": 22, "ConvTranspose": 1, "MaxPool": 3, "AveragePool": 2, "Resize": 1},
    ),
    _block("window-affine-activation", {"Conv": 7}, _AFFINE, _ACTIVATIONS),
    _block("window-affine-affine", {"Conv": 4}, _AFFINE, _AFFINE),
    _block(
        "activations",
        {"Conv": 4, "Pad": 3, "MaxPool": 1},
        ("Relu", *_ACTIVATIONS),
        ("Clip", "Clip", "Clip", *_ACTIVATIONS),
    ),
    _block("relu-clip", {"Conv": 2, "MaxPool": 2, "Pad": 3}, "Relu", "Clip"),
    _block("second-user", {"Conv": 4}, (*_AFFINE, *_ACTIVATIONS), Use(_NEIGHBOURS, reads=(0,))),
    _block("window-window", {"Conv": 4, "MaxPool": 1}, _NEIGHBOURS, _WINDOWS),
    _block("conv-resize", {"Conv": 3}, "Resize"),
    _block("two-inputs", {"Conv": 2}, Use(_JOINS[:-1], reads=(0, SECOND_INPUT)), _ACTIVATIONS),
    _block("residual", _same({"Conv": 3, "MaxPool": 1}), Use(_JOINS, reads=(0, INPUT)), _ACTIVATIONS),
    _block("branches", _same({"Conv": 3}), _same(_WINDOWS, INPUT), Use(_JOINS, reads=(0, 1)), _NEIGHBOURS),
    _block(
        "shared-weights",
        _same({"Conv": 4}),
        Use(("Conv", "ConvTranspose", "ConvTranspose"), reads=(INPUT,), twin=0),
    ),
    _block(
        "shared-weights-folded", _same({"Conv": 3}), _AFFINE, Use("Conv", reads=(INPUT,), twin=0), _AFFINE
    ),
    _block("deep", {"Conv": 3}, "BatchNormalization", _ACTIVATIONS, "Pad", _WINDOWS, _NEIGHBOURS),
    _block(
        "deep-residual",
        {"Conv": 2},
        _ACTIVATIONS,
        _same("Conv"),
        "BatchNormalization",
        "Relu",
        _same("Conv"),
        Use("Add", reads=(5, 1)),
        _ACTIVATIONS,
    ),
)
_QUANTIZED = {
    "Conv": 7,
    "MaxPool": 5,
    "AveragePool": 4,
    "ConvTranspose": 1,
    "Pad": 1,
    "Resize": 1,
    "GlobalAveragePool": 1,
}
QUANTIZED = (
    _block("dq-window-q", _DQ, _QUANTIZED | {"Conv": 9, "LpPool": 1, "GlobalMaxPool": 1}, _Q),
    _block("dq-window", _DQ, {"MaxPool": 1, "Conv": 1}),
    _block("window-q", {"MaxPool": 1}, _Q),
    _block("qdq-window-qdq", _Q, _DQ, _QUANTIZED, _Q, _DQ),
    _block("qdq-conv-activation", _Q, _DQ, {"Conv": 3}, ("Relu", "Clip"), _Q, _DQ),
    _block("qdq-pad-conv", _DQ, "Pad", _Q, _DQ, {"Conv": 2}, _Q),
    _block("integer-conv", {"QLinearConv": 4, "ConvInteger": 2}),
)
WIDE = (
    _wide(
        "wide-window",
        {"Conv": 16, "ConvTranspose": 2, "MaxPool": 3, "AveragePool": 3, "GlobalAveragePool": 1, "Resize": 2},
    ),
    _wide("wide-activation", {"Conv": 13}, ("Relu", *_ACTIVATIONS)),
    _wide("wide-affine", {"Conv": 4}, _AFFINE, "Relu"),
    _wide("wide-pool", {"Conv": 3}, "Relu", ("MaxPool", "AveragePool", "GlobalAveragePool")),
    _wide("wide-sum", {"Conv": 2}, _same("Conv"), Use("Add", reads=(1, 0))),
    _wide("wide-residual", {"Conv": 8}, _same("Conv"), Use("Add", reads=(1, 0)), "Relu"),
    _wide("wide-integer", {"QLinearConv": 7, "ConvInteger": 1}),
    _wide("wide-quantized", _DQ, {"Conv": 3, "AveragePool": 1}, _Q),
)
VALID = (*SINGLE_NODES, *CHAINS, *BLOCKS, *QUANTIZED, *WIDE)
INVALID = (
    Pattern("undefined-op", {UNDEFINED_OP: 2}, "MaxPool"),
    Pattern("undefined-op-aside", {UNDEFINED_OP: 1}, Use("MaxPool", reads=(INPUT,))),
)
"""Models that every runtime must refuse."""
CORE = (*SINGLE_NODES, *CHAINS)
PATTERNS: dict[str, tuple[Pattern, ...]] = {
    "core": CORE,
    "blocks": BLOCKS,
    "quantized": QUANTIZED,
    "wide": WIDE,
}
PATTERNS |= {pattern.name: (pattern,) for pattern in VALID + INVALID}
"""What `--pattern` takes."""
