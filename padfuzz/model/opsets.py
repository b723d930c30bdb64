"""Which opset first has each op, attribute and type."""

from __future__ import annotations

from functools import cache

import onnx

CHECKED_OPSET = 29
"""The newest opset whose text the interpreter was checked against."""
NEWEST = min(CHECKED_OPSET, onnx.defs.onnx_opset_version())
OPSETS = (
    *(v for v in (1, 2, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 18, 19, 21, 22, 23, 24, 25, 28) if v < NEWEST),
    NEWEST,
)
"""Every opset at which a generated op changes, and the newest."""

OP_SINCE = {
    "Pad": 2,  # Pad-1 contradicts itself about the layout of its pads.
    "LpPool": 2,
    "GlobalLpPool": 2,
    "Cast": 6,
    "Relu": 6,
    "BatchNormalization": 9,
    "ConvInteger": 10,
    "QLinearConv": 10,
    "QuantizeLinear": 10,
    "DequantizeLinear": 10,
}
CEIL_SINCE = {"MaxPool": 10, "AveragePool": 10, "LpPool": 18}
DILATIONS_SINCE = {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}
INTEGERS_SINCE = {"Pad": 11, "MaxPool": 12, "Reshape": 5}


@cache
def ir_version(opset: int) -> int:
    """The lowest IR version for an opset. IR 3 is left out: there no initializer is a true constant."""
    return max(4, min(row[1] for row in onnx.helper.VERSION_TABLE if row[2] >= opset))
