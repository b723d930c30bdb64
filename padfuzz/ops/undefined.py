"""An op that no opset defines. Every runtime must refuse a model that has it."""

from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops.elementwise import Elementwise
from padfuzz.ops.layout import identity

_RULE = "A model that uses an op which its opsets do not define must be refused."
# The model still has to declare types, so it is interpreted as if the op did nothing.
OPS = (Elementwise(UNDEFINED_OP, evaluate=identity, rule=_RULE, coverage_row="Undefined op"),)
