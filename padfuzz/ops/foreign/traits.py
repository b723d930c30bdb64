"""The traits, operand roles and output ranges of ops that the interpreter lacks.

An op that the interpreter covers has these in its own definition, and is not listed here.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from padfuzz.ops.core.traits import Trait

_NAMES = {
    Trait.EXACT: """
        Size Tile CenterCropPad DepthToSpace SpaceToDepth Trilu Compress Where GatherElements GatherND
        ReverseSequence OneHot NonZero Unique TopK ArgMax ArgMin Hardmax ReduceMax ReduceMin
        ThresholdedRelu Abs Neg Sign Floor Ceil Round Mod IsNaN IsInf Equal Less LessOrEqual Greater
        GreaterOrEqual Not And Or Xor BitShift BitwiseAnd BitwiseOr BitwiseXor BitwiseNot
    """,
    Trait.INTERPOLATES: "Upsample GridSample RoiAlign DeformConv",
    Trait.APPROXIMATED: """
        Sigmoid Tanh Erf Gelu Mish Swish Softplus Elu Selu Celu Exp Log Sin Cos LogSoftmax RNN GRU LSTM
    """,
    Trait.SIZED_BY_FLOATS: "Upsample Range",
    Trait.RANDOM: "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Multinomial Bernoulli",
    Trait.SHAPE_ONLY: "Size",
    Trait.SHAPE_ARITHMETIC: """
        Abs Ceil Floor Mod Neg Pow Range Reciprocal Round And Equal Greater GreaterOrEqual Less
        LessOrEqual Not Or Where ReduceMax ReduceMin ReduceProd ReduceSum ScatterND Size
    """,
}
OPS_BY_TRAIT = {trait: frozenset(names.split()) for trait, names in _NAMES.items()}

_SHAPED = "Tile TopK Upsample CumSum ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd"
OPERAND_ROLES: dict[str, Mapping[str, Sequence[int]]] = {
    **{op: {"structure": (1,)} for op in _SHAPED.split()},
    **{op: {"index": (1,)} for op in ("GatherElements", "GatherND", "ScatterElements", "ScatterND")},
    "RoiAlign": {"index": (2,)},
    "Range": {"structure": (0, 1, 2)},
}
"""By op, what `Op.operand_roles` would be."""
OUTPUT_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("Abs", "Exp", "Softplus"), (0, math.inf)),
    "Sigmoid": (0, 1),
    **dict.fromkeys(("Tanh", "Erf", "Sin", "Cos", "Softsign"), (-1, 1)),
}
"""By op, the least and the largest value that it gives, whatever its input."""
