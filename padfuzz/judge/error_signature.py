"""The signature of an error: the part of its message that stays the same from case to case.

Signatures are stored in the corpus, and ids are made from them. So nothing here may change what
`signature_of` returns for any message. In particular, a new op is never added to the list below.
"""

from __future__ import annotations

import re

# Op names are left out of a signature, so that one error in two ops is one finding.
_OP_NAMES = """
    Add AveragePool BatchNormalization Cast CastLike Clip Concat Constant ConstantOfShape Conv ConvInteger
    ConvTranspose DequantizeLinear Div Dropout DynamicQuantizeLinear Expand Flatten Gather Gemm
    GlobalAveragePool GlobalLpPool GlobalMaxPool HardSigmoid Identity LRN LeakyRelu LpPool MatMul
    MatMulInteger MaxPool MaxUnpool Mul NobodyDefinesThis PRelu Pad QLinearConv QuantizeLinear Relu Reshape
    Resize Shape Slice Softmax Sqrt Squeeze Sub Sum Transpose Unsqueeze
"""
_VALUE_NAMES = "None True False float double half inf nan NOTSET VALID"
_IGNORED_WORDS = frozenset(_OP_NAMES.split() + _VALUE_NAMES.split())

# Quoted text, paths, words with a digit, and anything in brackets.
_CASE_DETAILS = re.compile(r"""'[^'\n]*'|"[^"\n]*"|\S*/\S*|\S*\d\S*|\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}""")

# A long message tends to end in a dump of the graph or of a stack, which differs from case to case.
_MOST_CHARACTERS = 2000
_MOST_WORDS = 40


def signature_of(message: str, site: str = "") -> str:
    """The distinct words of a message, without its numbers, names, shapes, paths, ops and types.

    `site` is the file and function that raised the error. It is appended, if it is known.
    """
    words = re.findall(r"[A-Za-z_]{2,}", _CASE_DETAILS.sub(" ", message[:_MOST_CHARACTERS]))
    kept = [word for word in words if word not in _IGNORED_WORDS and not word.startswith("SAME_")]
    parts = list(dict.fromkeys(kept))[:_MOST_WORDS]
    if site:
        parts.append(f"at {site}")
    return " ".join(parts)
