"""What cutting a user's model into blocks needs to know of ops."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from padfuzz.model.case import Node

MIXING = ("Gemm", "MatMul", "Softmax", "MatMulInteger", "DynamicQuantizeLinear", "com.microsoft.QLinearAdd")
"""Like a window op, each mixes many cells into one or widens the tolerance, so a block has one of them."""
WEIGHTED = ("Conv", "ConvTranspose")
"""Fast algorithms for these, such as Winograd's, spread a cell's rounding error over its whole tile."""
CONFINING = ("Relu", "Clip", "HardSigmoid", "Sqrt")
"""They keep some values from the nodes after them, which would hide a fault that needs those values."""
QUANTIZING = "QuantizeLinear"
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
KEEPING_SIGNS = (
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Concat"),
    *("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "Dropout", "Add", "Sum", "Mul"),
)
"""They give a negative value only if an operand has one."""
_NEVER_NEGATIVE = ("Relu", "HardSigmoid", "Sigmoid", "Sqrt", "Abs", "Exp", "Softmax", "Softplus")


def is_never_negative(node: Node, constants: Mapping[str, np.ndarray]) -> bool:
    """Whatever its input. `constants` has those of its operands that are."""
    if node.op != "Clip":
        return node.op in _NEVER_NEGATIVE
    given = [constants.get(name, -1) for name in node.inputs[1:]]
    bounds = given or [node.attrs.get("min", -1), node.attrs.get("max", 0)]
    return all(np.min(bound) >= 0 for bound in bounds)


def is_standard(node: Node) -> bool:
    """Whether its op is of ONNX's own domain."""
    return "." not in node.op
