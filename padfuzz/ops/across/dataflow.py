"""What cutting a user's model into blocks needs to know of ops."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from padfuzz.model.case import Node

MIXING = ("Gemm", "MatMul", "Softmax", "MatMulInteger", "DynamicQuantizeLinear", "com.microsoft.QLinearAdd")
"""Like a window op, each mixes many cells into one or widens the tolerance, so a block has one of them."""
CONFINING = ("Relu", "Clip", "HardSigmoid", "Sqrt")
"""They keep some values from the nodes after them, which would hide a fault that needs those values."""
RANDOM = (
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Multinomial",
    "Bernoulli",
)
RANDOM_IN_TRAINING = "Dropout"
"""The interpreter covers it only where it is not random."""
KEEPING_RANGES = (
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Concat", "Dropout"),
    *("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "Pad"),
)
"""Their result lies between the least and the largest of their operands' elements and 0."""
KEEPING_SIGNS = ("Add", "Sum", "Mul")
"""They give a negative value only if an operand has one."""
_RANGES = {
    **dict.fromkeys(("Relu", "Sqrt", "Abs", "Exp", "Softplus"), (0, math.inf)),
    **dict.fromkeys(("HardSigmoid", "Sigmoid", "Softmax"), (0, 1)),
    **dict.fromkeys(("Tanh", "Erf", "Sin", "Cos", "Softsign"), (-1, 1)),
}


def output_range(node: Node, constants: Mapping[str, np.ndarray]) -> tuple[float, float] | None:
    """The bounds that a node sets, whatever its input. `constants` has those of its operands that are."""
    if node.op != "Clip":
        return _RANGES.get(node.op)
    operands = dict(zip(("min", "max"), node.inputs[1:], strict=False))
    if any(name and name not in constants for name in operands.values()):
        return None
    given = node.attrs | {bound: constants[name].item() for bound, name in operands.items() if name}
    high = given.get("max", math.inf)
    return min(given.get("min", -math.inf), high), high


def is_standard(node: Node) -> bool:
    """Whether its op is of ONNX's own domain."""
    return "." not in node.op
