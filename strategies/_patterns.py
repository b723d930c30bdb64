"""The patterns: the graphs that the generator draws, as data.

A pattern lists ops. The generator in `_scope.py` draws each step to fit the shape and the type of what it
reads.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops.core.base import Sizes

INPUT = -1
SECOND_INPUT = -2
"""What a step can read beside earlier steps. The second input has the type of the step's first operand."""
Ops = str | tuple[str, ...] | dict[str, int]
"""One op, or several to choose from. A main step is a dict, which gives each op's share of all cases."""


class Use(NamedTuple):
    """One step of a pattern, where it needs more than its ops."""

    ops: Ops
    reads: tuple[int, ...] = ()
    """The indices of the steps that it reads, or `INPUT` or `SECOND_INPUT`.

    By default, the step before it.
    """
    exposed: bool = False
    """Its output is a graph output although a step reads it."""
    channels_last: bool = False
    """What it reads has its channels last."""
    keeps_shape: bool = False
    """Its output has the shape of its input, so that a later step can join the two."""
    twin: int | None = None
    """An earlier step whose weights it shares."""


class Pattern:
    """A family of graphs: its name, its steps in order, and the kind of sizes that it is drawn with.

    Exactly one step must be a dict. That is the main step, which draws the input's shape.
    """

    def __init__(self, name: str, *steps: Ops | Use, sizes: Sizes = Sizes.CORNERS) -> None:
        self.name = name
        self.sizes = sizes
        self.steps: list[Use] = []
        for index, step in enumerate(steps):
            use = step if isinstance(step, Use) else Use(step)
            if not use.reads:
                use = use._replace(reads=(INPUT if index == 0 else index - 1,))
            self.steps.append(use)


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
"""One op alone."""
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
"""A Pad with its consumers and neighbours, which optimizers fold, and two Reshapes."""
_WINDOWS = ("Conv", "Conv", "Conv", "MaxPool", "AveragePool")
_ARITHMETIC = ("Add", "Mul", "Add", "Mul", "Sub", "Div")
_AFFINE = (*_ARITHMETIC, "BatchNormalization", "BatchNormalization", "BatchNormalization")
_ACTIVATIONS = ("Relu", "Relu", "Relu", "Clip", "Clip", "LeakyRelu", "PRelu", "HardSigmoid")
_NEIGHBOURS = (*_AFFINE, *_ACTIVATIONS, "Concat", "Transpose", "Slice", "Cast")
_JOINS = ("Add", "Add", "Add", "Sub", "Mul", "Concat")
_Q = "QuantizeLinear"
_DQ = "DequantizeLinear"
_block = partial(Pattern, sizes=Sizes.BLOCK)
_wide = partial(Pattern, sizes=Sizes.WIDE)


def _same(ops: Ops, *reads: int) -> Use:
    """A step whose output has the shape of its input."""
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
"""A window op among the neighbours that runtimes fuse with it."""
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
"""Window ops between DequantizeLinear and QuantizeLinear, and the integer convolutions."""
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
"""Layers with enough channels to reach vectorized and blocked kernels."""
VALID = (*SINGLE_NODES, *CHAINS, *BLOCKS, *QUANTIZED, *WIDE)
"""Every pattern of valid models."""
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
