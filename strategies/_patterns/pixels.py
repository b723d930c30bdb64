"""The patterns of ops that move pixels: between channels and space, or to a larger or smaller image."""

from padfuzz.ops.core.base import Sizes
from padfuzz.strategies._patterns.pattern import Pattern, Use

_IMAGES = (4,)
"""The only rank that DepthToSpace and SpaceToDepth take."""
_INDEXED_POOL = Use("MaxPool", style="unpooled")


def _spelt_out(name: str, style: str, op: str) -> Pattern:
    """The three steps by which exporters spell out an op that moves blocks, or nearly those."""
    steps = (Use("Reshape", style=style), Use({"Transpose": 1}, style=style), Use("Reshape", style=style))
    return Pattern(name, *steps, ranks=_IMAGES, shaped_by=op)


PIXEL_NODES = (
    Pattern("unpool", {"MaxUnpool": 6}),
    Pattern("depth-space", {"DepthToSpace": 5, "SpaceToDepth": 3}),
    Pattern("upsample", {"Upsample": 4}),
    Pattern("col2im", {"Col2Im": 6}),
    Pattern("center-crop-pad", {"CenterCropPad": 4}),
)
"""One op alone."""
PIXEL_BLOCKS = (
    Pattern("conv-depth-to-space", {"Conv": 1}, "DepthToSpace", sizes=Sizes.BLOCK, ranks=_IMAGES),
    Pattern("space-to-depth-conv", {"SpaceToDepth": 1}, "Conv"),
    Pattern("depth-space-depth", {"DepthToSpace": 1}, "SpaceToDepth"),
    Pattern("space-depth-space", {"SpaceToDepth": 1}, "DepthToSpace"),
    Pattern("pool-unpool", _INDEXED_POOL, Use({"MaxUnpool": 1}, style="unpooled"), shaped_by="MaxPool"),
    Pattern(
        "pool-layer-unpool",
        _INDEXED_POOL,
        Use(("Relu", "Conv"), keeps_shape=True),
        Use({"MaxUnpool": 1}, style="unpooled"),
        sizes=Sizes.BLOCK,
    ),
    Pattern("conv-upsample", {"Conv": 1}, "Upsample", sizes=Sizes.BLOCK),
    Pattern(
        "wide-pixels",
        {"Conv": 1},
        ("DepthToSpace", "DepthToSpace", "SpaceToDepth", "Upsample"),
        sizes=Sizes.WIDE,
        ranks=_IMAGES,
    ),
    _spelt_out("pixel-shuffle", "shuffle", "DepthToSpace"),
    _spelt_out("pixel-unshuffle", "unshuffle", "SpaceToDepth"),
)
"""These ops beside a convolution or their inverse, and the shuffles that optimizers turn into them."""
