"""The patterns of ops that only rearrange elements, in the combinations that optimizers rewrite.

Such a rewrite drops a node that does nothing, merges two of a kind, or moves one past another. So each op's
styles draw both what meets its conditions and what just misses one. Many patterns end in an op of `_READERS`,
because optimizers keep a node that makes a graph output.
"""

from padfuzz.ops.core.base import Sizes
from padfuzz.strategies._patterns.pattern import INPUT, Ops, Pattern, Use

_READERS = ("Relu", "Relu", "Identity")
_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_LOW_RANKS = (1, 2, 2, 2, 3)
_MIXING = Use("Transpose", style="mixing")
_HALF = Use("Slice", reads=(INPUT,), style="part")


def _nearly_nothing(ops: Ops) -> Use:
    """A step that leaves its input as it is, or would but for one number."""
    return Use(ops, style="nearly nothing")


_IDLE = (
    Pattern("slice-whole", Use({"Slice": 7}, style="whole"), ranks=_LOW_RANKS, since=10),
    Pattern("slice-whole-read", Use({"Slice": 5}, style="whole"), _READERS, ranks=_LOW_RANKS, since=10),
    Pattern(
        "idle",
        _nearly_nothing({"Pad": 3, "Concat": 3, "Reshape": 3, "Expand": 3, "Transpose": 2, "Split": 1}),
        _READERS,
        ranks=_LOW_RANKS,
    ),
    Pattern(
        "idle-last",
        Use(_READERS),
        _nearly_nothing({"Concat": 1, "Identity": 1, "Transpose": 1, "Pad": 1}),
        ranks=_LOW_RANKS,
    ),
    Pattern("idle-exposed", Use(_READERS, exposed=True), _nearly_nothing({"Concat": 1}), ranks=_LOW_RANKS),
    Pattern(
        "idle-between",
        Use(_READERS, exposed=True),
        _nearly_nothing({"Concat": 1}),
        _READERS,
        ranks=_LOW_RANKS,
    ),
)
"""Nodes that may do nothing."""
_SLICES = (
    Pattern("slice-halves", Use({"Slice": 24}, style="part"), _HALF, ranks=(1, 2, 2, 2), since=18),
    Pattern("slice-slice", "Slice", {"Slice": 7}, ranks=(2, 2, 2, 4), since=10),
    Pattern("slice-slice-slice", "Slice", "Slice", {"Slice": 1}, ranks=(2, 4, 5)),
    Pattern(
        "slice-slice-shared", "Slice", {"Slice": 3}, Use(("Slice", "Slice", "Relu"), reads=(0,)), ranks=(2, 4)
    ),
)
_CONCATS = (
    Pattern("concat-concat", "Concat", {"Concat": 4}, ranks=_LOW_RANKS),
    Pattern("concat-concat-shared", "Concat", {"Concat": 1}, Use(("Concat", "Relu"), reads=(0,)), ranks=(2,)),
    Pattern("split-concat", {"Split": 1}, ("Concat", "Squeeze", "Relu")),
)
_TRANSPOSES = (
    Pattern("transpose-transpose", _MIXING, {"Transpose": 5}),
    Pattern("transpose-shared", _MIXING, {"Transpose": 1}, Use(("Transpose", "Relu"), reads=(0,))),
    Pattern(
        "transpose-view-transpose",
        Use({"Transpose": 8}, style="mixing"),
        Use("Reshape", style="view"),
        _MIXING,
        ranks=(2, 3, 3, 3, 4),
    ),
    Pattern("transpose-squeeze-transpose", _MIXING, {"Squeeze": 5}, _MIXING, ranks=(3, 4, 4, 5), since=11),
    Pattern(
        "transpose-unsqueeze-transpose", _MIXING, {"Unsqueeze": 4}, _MIXING, ranks=(2, 3, 3, 3), since=11
    ),
    Pattern(
        "transpose-view-shared",
        Use({"Transpose": 1}, style="mixing"),
        Use(("Reshape", "Squeeze", "Unsqueeze"), style="view"),
        _MIXING,
        Use("Relu", reads=(0,)),
        ranks=(3,),
    ),
    Pattern(
        "transpose-viewed-twice",
        Use({"Transpose": 1}, style="mixing"),
        Use(("Reshape", "Squeeze", "Unsqueeze"), style="view"),
        _MIXING,
        Use("Relu", reads=(1,)),
        ranks=(3,),
    ),
    Pattern("transpose-reshape", Use({"Transpose": 4}, style="nearly a view"), "Reshape", ranks=(2, 3, 3, 4)),
    Pattern(
        "transpose-reshape-computed",
        Use({"Transpose": 3}, style="nearly a view"),
        Use("Reshape", style="computed"),
        ranks=(2, 2, 3),
        since=10,
    ),
    Pattern(
        "transpose-unbind",
        Use({"Transpose": 2}, style="mixing"),
        "Slice",
        "Squeeze",
        ("Mul", "Transpose"),
        ranks=(3, 4, 5),
    ),
    Pattern("reshape-transpose", Use("Reshape", style="view"), Use({"Transpose": 2}, style="nearly a view")),
)
_RESHAPES = (
    Pattern("reshape-computed", Use({"Reshape": 3}, style="computed"), ranks=(2, 2, 3), since=10),
    Pattern(
        "view-computed",
        Use({"Reshape": 9, "Expand": 4}, style="computed"),
        sizes=Sizes.BLOCK,
        ranks=(1, 2, 2, 2, 3, 3),
        since=10,
    ),
    Pattern("reshape-shared", "Reshape", {"Reshape": 2}, Use(("Reshape", "Relu"), reads=(0,))),
    Pattern("flatten", {"Flatten": 5}),
    Pattern("unsqueeze-unsqueeze", "Unsqueeze", {"Unsqueeze": 5}),
    Pattern(
        "unsqueeze-twice",
        Use("Unsqueeze", style="one axis"),
        Use({"Unsqueeze": 7}, style="one axis"),
        since=13,
    ),
    Pattern("unsqueeze-shared", "Unsqueeze", {"Unsqueeze": 1}, Use(("Unsqueeze", "Relu"), reads=(0,))),
    Pattern(
        "squeeze-reshape",
        Use({"Squeeze": 3}, style="all"),
        Use("Reshape", style="mostly flat"),
        ranks=(2, 2, 3),
    ),
    Pattern("view-view", {"Flatten": 1, "Squeeze": 1, "Unsqueeze": 1, "Expand": 1}, (*_VIEWS, "Expand")),
    Pattern("conv-view", {"Conv": 1}, ("Reshape", "Flatten")),
)
LAYOUT = (*_IDLE, *_SLICES, *_CONCATS, *_TRANSPOSES, *_RESHAPES)
