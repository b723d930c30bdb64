"""The patterns of ops that read their input at coordinates which an operand gives."""

from padfuzz.ops.core.base import Sizes
from padfuzz.strategies._patterns.pattern import Pattern

_BOTH = {"GridSample": 1, "RoiAlign": 1}

SAMPLING_NODES = (
    Pattern("grid-sample", {"GridSample": 20}),
    Pattern("roi-align", {"RoiAlign": 16}),
)
"""One such op alone."""
SAMPLING_BLOCKS = (
    Pattern("layer-sampling", ("Conv", "Conv", "Relu", "LeakyRelu"), _BOTH, sizes=Sizes.BLOCK, ranks=(4,)),
    Pattern("sampling-conv", _BOTH, "Conv", sizes=Sizes.BLOCK, ranks=(4,)),
    Pattern("wide-sampling", _BOTH, sizes=Sizes.WIDE, ranks=(4,)),
)
"""Such an op beside the layers whose memory layout a runtime may hand on to it, and with many channels."""
