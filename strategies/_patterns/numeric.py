"""The patterns of bounds, casts and dense layers, in the combinations that optimizers rewrite."""

from functools import partial

from padfuzz.ops.core.base import Sizes
from padfuzz.strategies._patterns.pattern import INPUT, SECOND_INPUT, Ops, Pattern, Use

_block = partial(Pattern, sizes=Sizes.BLOCK)
_small = partial(_block, ranks=(2, 2, 1, 3, 3, 4))
_matrix = partial(_block, ranks=(2,))
_stack = partial(_block, ranks=(3, 3, 3, 2, 4, 4, 1))

_CLIP_OPERANDS = 11
"""The opset from which Clip has its bounds as operands, which is how optimizers write a merged one."""
_TRAINING_MODE = 14
"""The opset from which BatchNormalization has a training_mode, and statistics of their own type."""
_EXTREMA = ("Min", "Max")
_CLIPS = ("Clip", "Clip", "Relu")
_NEUTRAL = Use(("Add", "Sub", "Mul", "Div"), style="neutral")
_BIAS = Use("Add", style="bias")
_AFFINE = Use(("Add", "Mul"), style="bias")
_OTHER_USERS = ("LeakyRelu", "Sub")
_POOLS = ("AveragePool", "MaxPool")
_REGROUPED = Use("Reshape", style="regrouped rows")
_RESTORED = Use("Reshape", style="restored rows")
_UNUSUAL_NORMALIZATION = Use("BatchNormalization", style="unusual")


def _branch(first: Ops | Use, *rest: Ops | Use) -> tuple[Ops | Use, ...]:
    """A further chain of steps on the graph's input."""
    use = first if isinstance(first, Use) else Use(first)
    return (use._replace(reads=(INPUT,)), *rest)


_BOUNDS = (
    _small("min-max", {"Min": 1, "Max": 1}, _EXTREMA),
    _small("min-max-operands", {"Min": 6, "Max": 6}, _EXTREMA, since=_CLIP_OPERANDS),
    _small("clip-clip", {"Clip": 4, "Relu": 1}, _CLIPS, since=_CLIP_OPERANDS),
    _small("clip-extremum", {"Clip": 1}, _EXTREMA, _CLIPS),
    _small("clips-twice", {"Clip": 3}, _CLIPS, *_branch("Clip", _CLIPS), since=_CLIP_OPERANDS),
    _small("min-max-twice", {"Max": 1}, _EXTREMA, *_branch(_EXTREMA, _EXTREMA)),
)
"""Bounds in a row, which optimizers merge. Two chains on one input compete for made-up names."""
_NO_OPS = (
    _small("neutral", Use({"Sub": 1, "Div": 1}, style="neutral"), _NEUTRAL),
    _small("neutral-inside", Use({"Div": 8}, style="neutral"), _NEUTRAL, _NEUTRAL, "LeakyRelu"),
    _small("neutral-chain", Use({"Sub": 4}, style="neutral"), _NEUTRAL, _NEUTRAL),
    _small("dropout", ("Relu", "Mul"), {"Dropout": 2}, ("Relu", "Add")),
    _block("zero-bias", Use({"Conv": 1, "ConvTranspose": 1, "QLinearConv": 1}, style="zero bias")),
    _matrix("gemm-zero-bias", Use({"Gemm": 1}, style="zero bias")),
)
"""Nodes and operands that do nothing, which optimizers drop, and those that nearly do nothing."""
_CASTS = (
    _small("cast-cast", {"Cast": 2}, "Cast"),
    _small("integer-casts", "QuantizeLinear", {"Cast": 2}, "Cast"),
    _small("overflowing-cast", Use("Mul", style="huge"), Use({"Cast": 1}, style="narrow"), "Cast"),
)
"""Two Casts, of which the first may wrap or overflow, and can then not be dropped."""
_DENSE = (
    _stack("matmul-add", {"MatMul": 8}, _BIAS),
    _matrix("matrix-add", {"MatMul": 3}, _BIAS, ("Relu", "BatchNormalization")),
    _matrix("gemm-affine", {"Gemm": 1}, Use(("Add", "Mul", "Relu"), style="bias")),
    _matrix("gemm-normalization", {"Gemm": 4}, "BatchNormalization"),
    _matrix("gemm-reshape-affine", {"Gemm": 12}, _REGROUPED, _AFFINE),
    _stack("matmul-shared", {"MatMul": 2}, _BIAS, Use(_OTHER_USERS, reads=(0,))),
    _matrix("gemm-shared", {"Gemm": 2}, _REGROUPED, _AFFINE, Use(_OTHER_USERS, reads=(0,))),
    _matrix("gemm-reshape-shared", {"Gemm": 2}, _REGROUPED, _AFFINE, Use(_OTHER_USERS, reads=(1,))),
    _stack("matmul-transpose", {"MatMul": 1}, "Transpose"),
    _block("flatten-gemm", "Flatten", {"Gemm": 1}),
    _matrix("two-matrices", ("Transpose", "Relu"), Use({"Gemm": 1}, reads=(0, SECOND_INPUT))),
    _stack("reshape-matmul", _REGROUPED, {"MatMul": 4, "Gemm": 1}, _RESTORED),
    _stack(
        "reshapes-matmul",
        _REGROUPED,
        Use("Reshape", reads=(INPUT,), copy_of=0),
        Use({"MatMul": 1}, reads=(0, 1)),
        _RESTORED,
    ),
)
"""Dense layers with the neighbours that optimizers fold into them."""
_LAYERS = (
    _block("transposed-normalization", {"ConvTranspose": 3}, "BatchNormalization"),
    _block(
        "unusual-normalization", {"Conv": 4, "ConvTranspose": 1}, _UNUSUAL_NORMALIZATION, since=_TRAINING_MODE
    ),
    _block(
        "shared-bias",
        Use({"Conv": 1}, keeps_shape=True, style="shared bias"),
        ("BatchNormalization", "BatchNormalization", "Add", "Mul"),
        Use("Conv", reads=(INPUT,), keeps_shape=True, style="shared bias"),
    ),
    _block("conv-conv", Use({"Conv": 4}, style="pointwise"), "Conv"),
    _block("conv-pointwise", {"Conv": 1}, Use("Conv", style="pointwise")),
    Pattern("pool-pool", {"AveragePool": 1, "MaxPool": 1}, _POOLS),
    _block("pool-layers", {"AveragePool": 2, "MaxPool": 1}, ("AveragePool", *_POOLS)),
)
"""Window ops that optimizers merge with the next layer."""
NUMERIC: tuple[Pattern, ...] = (*_BOUNDS, *_NO_OPS, *_CASTS, *_DENSE, *_LAYERS)
