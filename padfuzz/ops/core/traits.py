"""Traits: the yes-or-no facts about an op that the stages go by, so that they need not know its name."""

from enum import Flag, auto


class Trait(Flag):
    """A fact about an op. Several are joined with `|`."""

    EXACT = auto()
    """It only moves, chooses or compares elements, so all runtimes agree on it to the last bit."""
    CASTS = auto()
    """It converts to another type, and rounds where that is a float of 16 bits."""
    INTERPOLATES = auto()
    """It rounds the coordinates at which it reads, which moves a result by more than rounding that would."""
    APPROXIMATED = auto()
    """Runtimes compute it by a short polynomial, whose error does not shrink with a small result."""
    SIZED_BY_FLOATS = auto()
    """Its operands after the first may be floats, and decide the size of the output."""
    RANDOM = auto()
    """Its output differs from run to run."""
    RANDOM_IN_TRAINING = auto()
    """It is random if its third operand, `training_mode`, is true."""
    MIXES = auto()
    """Like a window op, it mixes many elements into one or widens the tolerance."""
    CONFINES = auto()
    """It keeps some values from the nodes after it, which would hide a fault that needs those values."""
    KEEPS_RANGE = auto()
    """Its result lies between the least and the largest of its operands' elements and 0."""
    KEEPS_SIGN = auto()
    """It gives a negative value only if an operand has one."""
    SHAPE_ONLY = auto()
    """Its result does not depend on the values of its input."""
    NO_COPY = auto()
    """It can be evaluated on a placeholder of any size."""
    SHAPE_ARITHMETIC = auto()
    """Exporters compute sizes and pads with it, so onnx.reference is asked where the interpreter declines."""
    PERMUTES_AXES = auto()
    """It reorders the axes, so an input that goes straight into it may have its channels last."""
    INTEGER_CONV = auto()
    """It is a convolution of integers. Runtimes compute all of those by the same code."""
    SELECTS = auto()
    """Each output element depends on at most one element of its data, so ties can be followed through it."""
    KEEPS_TIES = auto()
    """Its `evaluate` is given its operands with their ties, and carries those into its output itself."""
