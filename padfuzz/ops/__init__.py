"""Everything that padfuzz knows about particular ops."""

CONSTANT = "Constant"
