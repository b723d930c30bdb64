"""How ops round. `judge/rounding.py` goes by this to measure the rounding of a whole model."""

_EXACT_WORDS = """
    Identity Dropout Constant ConstantOfShape Shape Size Cast CastLike Reshape Flatten Squeeze Unsqueeze
    Transpose Slice Split Concat Tile Expand Pad CenterCropPad DepthToSpace SpaceToDepth Trilu Compress
    Where Gather GatherElements GatherND ReverseSequence OneHot NonZero Unique TopK ArgMax ArgMin Hardmax
    MaxPool GlobalMaxPool MaxUnpool ReduceMax ReduceMin Max Min Relu ThresholdedRelu Clip Abs Neg Sign Floor
    Ceil Round Mod IsNaN IsInf Equal Less LessOrEqual Greater GreaterOrEqual Not And Or Xor BitShift
    BitwiseAnd BitwiseOr BitwiseXor BitwiseNot
"""
EXACT = frozenset(_EXACT_WORDS.split())
"""They only move, choose or compare elements, so all runtimes agree on them to the last bit."""
CASTS = frozenset({"Cast", "CastLike"})
"""They do round where the new type is a float of 16 bits."""
INTERPOLATING = frozenset({"Resize", "Upsample", "GridSample", "RoiAlign", "DeformConv"})
"""They round the coordinates at which they read, which moves a result by more than rounding it would."""
SIZED_BY_FLOATS = frozenset({"Resize", "Upsample", "Range"})
"""Their operands after the first decide the size of the output."""
_APPROXIMATED_WORDS = """
    Sigmoid Tanh Erf Gelu Mish Swish Softplus Elu Selu Celu Exp Log Sin Cos Softmax LogSoftmax RNN GRU LSTM
"""
APPROXIMATED = frozenset(_APPROXIMATED_WORDS.split())
"""Runtimes compute them by short polynomials, whose error does not shrink with a small result."""
