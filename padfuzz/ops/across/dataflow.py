"""What cutting a user's model into blocks needs to know of ops."""

MIXING = ("Gemm", "MatMul", "Softmax")
"""Like a window op, each mixes many cells into one and widens the tolerance, so a block has one of them."""
WEIGHTED = ("Conv", "ConvTranspose")
"""Fast algorithms for these, such as Winograd's, spread a cell's rounding error over its whole tile."""
CONFINING = ("Relu", "Clip", "HardSigmoid", "Sqrt")
"""They keep some values from the nodes after them, which would hide a fault that needs those values."""
RANDOM = (
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Multinomial",
    "Bernoulli",
)
RANDOM_IN_TRAINING = "Dropout"
"""The interpreter covers it only where it is not random."""
