"""The patterns of means and normalizations around window ops and dense layers."""

from functools import partial

from padfuzz.ops.core.base import Sizes
from padfuzz.strategies._patterns.pattern import INPUT, SECOND_INPUT, Pattern, Use

_block = partial(Pattern, sizes=Sizes.BLOCK)
_tokens = partial(_block, ranks=(3, 3, 3, 2, 4))
_wide = partial(Pattern, sizes=Sizes.WIDE)

_OVER_CHANNELS = ("InstanceNormalization", "GroupNormalization")
_ACTIVATIONS = ("Relu", "Relu", "LeakyRelu", "LeakyRelu", "PRelu", "Clip", "HardSigmoid")
_CHANNELS_LAST = Use("Transpose", style="channels")
_LAYER_NORM = Use("LayerNormalization", style="last axis")
_GLOBAL_MEAN = Use("ReduceMean", style="spatial")
_EXPORTED_GROUP_NORM = (
    Use("Reshape", style="channel groups"),
    {"InstanceNormalization": 1},
    Use("Reshape", style="as the input"),
)

_ALONE = (
    Pattern("mean", {"ReduceMean": 2}),
    Pattern("normalization", {"InstanceNormalization": 1, "GroupNormalization": 1, "LayerNormalization": 1}),
    Pattern("softmax", {"Softmax": 1}),
)
_CHANNEL_NORMS = (
    _block("conv-norm", {"Conv": 1}, _OVER_CHANNELS, _ACTIVATIONS),
    _block("conv-norm-conv", {"Conv": 1}, _OVER_CHANNELS, _ACTIVATIONS, "Conv"),
    _block("grouped-norm", *_EXPORTED_GROUP_NORM),
    _block(
        "grouped-norm-affine",
        *_EXPORTED_GROUP_NORM,
        Use("Mul", style="along an axis"),
        Use("Add", style="along an axis"),
    ),
)
"""Instance and Group normalization. Exporters write the second as the first between two Reshapes."""
_LAYER_NORMS = (
    _block("conv-layer-norm", {"Conv": 1}, _CHANNELS_LAST, _LAYER_NORM),
    _block("conv-layer-norm-dense", {"Conv": 1}, _CHANNELS_LAST, _LAYER_NORM, "MatMul"),
    _tokens(
        "layer-norm-between",
        Use(("Add", "Add", "Reshape"), style="bias"),
        Use({"LayerNormalization": 2}, style="last axis"),
        ("MatMul", "MatMul", "Slice", "Pad"),
    ),
    _tokens("residual-layer-norm", Use("Add", reads=(INPUT, SECOND_INPUT)), {"LayerNormalization": 1}),
)
"""LayerNormalization as in ConvNeXt, and as in a transformer that works on windows."""
_MEANS = (
    _block("conv-mean", {"Conv": 1}, "ReduceMean"),
    _block("mean-conv", _GLOBAL_MEAN, {"Conv": 1}),
    _block("conv-mean-gemm", {"Conv": 1}, Use("ReduceMean", style="pooled"), "Gemm"),
    _block("layout-mean", ("Pad", "Transpose"), {"ReduceMean": 2}),
)
"""ReduceMean, which exporters write for a global average pool, and which optimizers turn back into one."""
_ATTENTION = (_tokens("attention", ("MatMul", "Add"), Use({"Softmax": 2}, style="last axis"), "MatMul"),)
_WIDE = (
    _wide("wide-norm", {"Conv": 1}, (*_OVER_CHANNELS, "LayerNormalization", "Softmax"), "Relu"),
    _wide("wide-mean", {"Conv": 1}, _GLOBAL_MEAN),
    _wide("wide-layer-norm", _CHANNELS_LAST, Use({"LayerNormalization": 1}, style="last axis")),
)
NORMALIZED: tuple[Pattern, ...] = (*_ALONE, *_CHANNEL_NORMS, *_LAYER_NORMS, *_MEANS, *_ATTENTION, *_WIDE)
