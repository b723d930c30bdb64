"""Ops that runtimes compute by the same code, so that a fault of one is often the other's."""

INTEGER_CONVS = frozenset({"ConvInteger", "QLinearConv"})
"""The second is computed by way of the first."""
FUSED_FORMS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("DequantizeLinear", "Conv", "QuantizeLinear"): ("QLinearConv",)
}
"""A chain, and what runtimes fuse it into."""
