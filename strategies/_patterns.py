"""The graphs that are drawn, as data. Each step is drawn to fit the type of what it reads."""

from __future__ import annotations

from typing import NamedTuple

from padfuzz.model.case import UNDEFINED_OP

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


class Pattern:
    def __init__(self, name: str, *steps: Ops | Use) -> None:
        uses = [step if isinstance(step, Use) else Use(step) for step in steps]
        self.name = name
        self.steps = [use._replace(reads=use.reads or (i - 1,)) for i, use in enumerate(uses)]


_COMMON = {"MaxPool": 2, "AveragePool": 2, "Conv": 2}
_RARE = {"MaxPool": 1, "AveragePool": 1, "Conv": 1}
_TO_CHANNELS_FIRST = Use("Transpose", channels_last=True)

SINGLE_NODES = (
    Pattern("pool", {"MaxPool": 28, "AveragePool": 27, "LpPool": 14}),
    Pattern("conv", {"Conv": 24, "ConvTranspose": 15, "ConvInteger": 2, "QLinearConv": 2}),
    Pattern("global-pool", {"GlobalMaxPool": 1, "GlobalAveragePool": 1, "GlobalLpPool": 1}),
    Pattern("pad", {"Pad": 22}),
    Pattern("reshape", {"Reshape": 14}),
    Pattern("slice", {"Slice": 5}),
)
CHAINS = (
    Pattern("reshape-reshape", "Reshape", {"Reshape": 13}),
    Pattern("pad-pool", "Pad", {"MaxPool": 22, "AveragePool": 26, "LpPool": 6}),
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
BLOCKS = (
    Pattern("window-window", {"Conv": 2, "MaxPool": 1}, "Relu", tuple(_COMMON)),
    Pattern("window-two-inputs", {"Conv": 2}, Use(("Add", "Sub", "Mul"), reads=(0, SECOND_INPUT))),
)
VALID = (*SINGLE_NODES, *CHAINS, *BLOCKS)
INVALID = (
    Pattern("undefined-op", {UNDEFINED_OP: 2}, "MaxPool"),
    Pattern("undefined-op-aside", {UNDEFINED_OP: 1}, Use("MaxPool", reads=(INPUT,))),
)
"""Models that every runtime must refuse."""
