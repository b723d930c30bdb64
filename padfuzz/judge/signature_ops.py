"""The op names that are left out of an error's signature, so that one error in two ops is one finding."""

_WORDS = """
    Add AveragePool BatchNormalization Cast CastLike Clip Concat Constant ConstantOfShape Conv ConvInteger
    ConvTranspose DequantizeLinear Div Dropout DynamicQuantizeLinear Expand Flatten Gather Gemm
    GlobalAveragePool GlobalLpPool GlobalMaxPool HardSigmoid Identity LRN LeakyRelu LpPool MatMul
    MatMulInteger MaxPool MaxUnpool Mul NobodyDefinesThis PRelu Pad QLinearConv QuantizeLinear Relu Reshape
    Resize Shape Slice Softmax Sqrt Squeeze Sub Sum Transpose Unsqueeze
"""
SIGNATURE_OPS = frozenset(_WORDS.split())
"""Stored signatures and ids were made without these words, so a new op is never added here."""
