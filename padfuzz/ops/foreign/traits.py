"""The traits, operand roles and output ranges of ops that the interpreter lacks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from padfuzz.ops.core.traits import Trait

_NAMES = {
    Trait.EXACT: """
        Identity Dropout Constant ConstantOfShape Shape Size Cast CastLike Reshape Flatten Squeeze Unsqueeze
        Transpose Slice Split Concat Tile Expand Pad CenterCropPad DepthToSpace SpaceToDepth Trilu Compress
        Where Gather GatherElements GatherND ReverseSequence OneHot NonZero Unique TopK ArgMax ArgMin Hardmax
        MaxPool GlobalMaxPool MaxUnpool ReduceMax ReduceMin Max Min Relu ThresholdedRelu Clip Abs Neg Sign
        Floor Ceil Round Mod IsNaN IsInf Equal Less LessOrEqual Greater GreaterOrEqual Not And Or Xor BitShift
        BitwiseAnd BitwiseOr BitwiseXor BitwiseNot
    """,
    Trait.CASTS: "Cast CastLike",
    Trait.INTERPOLATES: "Resize Upsample GridSample RoiAlign DeformConv",
    Trait.APPROXIMATED: """
        Sigmoid Tanh Erf Gelu Mish Swish Softplus Elu Selu Celu Exp Log Sin Cos Softmax LogSoftmax
        RNN GRU LSTM
    """,
    Trait.SIZED_BY_FLOATS: "Resize Upsample Range",
    Trait.RANDOM: "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Multinomial Bernoulli",
    Trait.RANDOM_IN_TRAINING: "Dropout",
    Trait.MIXES: "Gemm MatMul Softmax MatMulInteger DynamicQuantizeLinear com.microsoft.QLinearAdd",
    Trait.CONFINES: "Relu Clip HardSigmoid Sqrt",
    Trait.KEEPS_RANGE: """
        Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Concat Dropout MaxPool AveragePool
        GlobalMaxPool GlobalAveragePool Pad
    """,
    Trait.KEEPS_SIGN: "Add Sum Mul",
    Trait.SHAPE_ONLY: "Shape Size",
    Trait.NO_COPY: "Shape Reshape",
    Trait.SHAPE_ARITHMETIC: """
        Abs Ceil Floor Max Min Mod Neg Pow Range Reciprocal Round And Equal Greater GreaterOrEqual Less
        LessOrEqual Not Or Where CastLike ReduceMax ReduceMin ReduceProd ReduceSum ScatterND Size Split
    """,
    Trait.PERMUTES_AXES: "Transpose",
    Trait.INTEGER_CONV: "ConvInteger QLinearConv",
}
OPS_BY_TRAIT = {trait: frozenset(names.split()) for trait, names in _NAMES.items()}

_SHAPED = "Tile Split TopK Upsample CumSum ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd"
OPERAND_ROLES: dict[str, Mapping[str, Sequence[int]]] = {
    **{op: {"structure": (1,)} for op in _SHAPED.split()},
    **{op: {"index": (1,)} for op in ("GatherElements", "GatherND", "ScatterElements", "ScatterND")},
    "RoiAlign": {"index": (2,)},
    "Range": {"structure": (0, 1, 2)},
}
"""By op, what `Op.operand_roles` would be."""
OUTPUT_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("Relu", "Sqrt", "Abs", "Exp", "Softplus"), (0, math.inf)),
    **dict.fromkeys(("HardSigmoid", "Sigmoid", "Softmax"), (0, 1)),
    **dict.fromkeys(("Tanh", "Erf", "Sin", "Cos", "Softsign"), (-1, 1)),
}
"""By op, the least and the largest value that it gives, whatever its input."""
