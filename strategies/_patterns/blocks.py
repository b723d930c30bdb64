"""The patterns of a window op among its neighbours, in small blocks and in wide layers."""

from functools import partial

from padfuzz.ops.core.base import Sizes
from padfuzz.strategies._patterns.pattern import INPUT, SECOND_INPUT, Ops, Pattern, Use

_WINDOWS = ("Conv", "Conv", "Conv", "MaxPool", "AveragePool")
_ARITHMETIC = ("Add", "Mul", "Add", "Mul", "Sub", "Div")
_AFFINE = (*_ARITHMETIC, "BatchNormalization", "BatchNormalization", "BatchNormalization")
_ACTIVATIONS = ("Relu", "Relu", "Relu", "Clip", "Clip", "LeakyRelu", "PRelu", "HardSigmoid")
_NEIGHBOURS = (*_AFFINE, *_ACTIVATIONS, "Concat", "Transpose", "Slice", "Cast")
_JOINS = ("Add", "Add", "Add", "Sub", "Mul", "Concat")
_Q = "QuantizeLinear"
_DQ = "DequantizeLinear"
_block = partial(Pattern, sizes=Sizes.BLOCK)
_wide = partial(Pattern, sizes=Sizes.WIDE)


def _same(ops: Ops, *reads: int) -> Use:
    """A step whose output has the shape of its input."""
    return Use(ops, reads, keeps_shape=True)


BLOCKS = (
    _block("window-affine", {"Conv": 30, "ConvTranspose": 4, "AveragePool": 1, "MaxPool": 1}, _AFFINE),
    _block(
        "conv-arithmetic",
        {"Conv": 11, "ConvTranspose": 4},
        Use(("Mul", "Mul", "Add", "Sub", "Sub"), style="along an axis"),
    ),
    _block(
        "window-neighbour",
        {"Conv": 7, "ConvTranspose": 2, "MaxPool": 2, "AveragePool": 2, "Resize": 1},
        _NEIGHBOURS,
    ),
    _block(
        "neighbour-window",
        (*_NEIGHBOURS, "Relu", "Relu"),
        {"Conv": 22, "ConvTranspose": 1, "MaxPool": 3, "AveragePool": 2, "Resize": 1},
    ),
    _block("window-affine-activation", {"Conv": 7}, _AFFINE, _ACTIVATIONS),
    _block("window-affine-affine", {"Conv": 4}, _AFFINE, _AFFINE),
    _block(
        "activations",
        {"Conv": 4, "Pad": 3, "MaxPool": 1},
        ("Relu", *_ACTIVATIONS),
        ("Clip", "Clip", "Clip", *_ACTIVATIONS),
    ),
    _block("relu-clip", {"Conv": 2, "MaxPool": 2, "Pad": 3}, "Relu", "Clip"),
    _block("second-user", {"Conv": 4}, (*_AFFINE, *_ACTIVATIONS), Use(_NEIGHBOURS, reads=(0,))),
    _block("window-window", {"Conv": 4, "MaxPool": 1}, _NEIGHBOURS, _WINDOWS),
    _block("conv-resize", {"Conv": 3}, "Resize"),
    _block("two-inputs", {"Conv": 2}, Use(_JOINS[:-1], reads=(0, SECOND_INPUT)), _ACTIVATIONS),
    _block("residual", _same({"Conv": 3, "MaxPool": 1}), Use(_JOINS, reads=(0, INPUT)), _ACTIVATIONS),
    _block("branches", _same({"Conv": 3}), _same(_WINDOWS, INPUT), Use(_JOINS, reads=(0, 1)), _NEIGHBOURS),
    _block(
        "shared-weights",
        _same({"Conv": 4}),
        Use(("Conv", "ConvTranspose", "ConvTranspose"), reads=(INPUT,), shares_weights_with=0),
    ),
    _block(
        "shared-weights-folded",
        _same({"Conv": 6}),
        _AFFINE,
        Use("Conv", reads=(INPUT,), shares_weights_with=0),
        _AFFINE,
    ),
    _block("deep", {"Conv": 3}, "BatchNormalization", _ACTIVATIONS, "Pad", _WINDOWS, _NEIGHBOURS),
    _block(
        "deep-residual",
        {"Conv": 2},
        _ACTIVATIONS,
        _same("Conv"),
        "BatchNormalization",
        "Relu",
        _same("Conv"),
        Use("Add", reads=(5, 1)),
        _ACTIVATIONS,
    ),
)
"""A window op among the neighbours that runtimes fuse with it."""
WIDE = (
    _wide(
        "wide-window",
        {"Conv": 16, "ConvTranspose": 2, "MaxPool": 3, "AveragePool": 3, "GlobalAveragePool": 1, "Resize": 2},
    ),
    _wide("wide-activation", {"Conv": 13}, ("Relu", *_ACTIVATIONS)),
    _wide("wide-affine", {"Conv": 4}, _AFFINE, "Relu"),
    _wide("wide-pool", {"Conv": 3}, "Relu", ("MaxPool", "AveragePool", "GlobalAveragePool")),
    _wide("wide-sum", {"Conv": 2}, _same("Conv"), Use("Add", reads=(1, 0))),
    _wide("wide-residual", {"Conv": 8}, _same("Conv"), Use("Add", reads=(1, 0)), "Relu"),
    _wide("wide-integer", {"QLinearConv": 7, "ConvInteger": 1}),
    _wide("wide-quantized", _DQ, {"Conv": 3, "AveragePool": 1}, _Q),
)
"""Layers with enough channels to reach vectorized and blocked kernels."""
