"""The oracle: the ONNX spec in NumPy, which says so where the spec permits several answers or none."""

from padfuzz.interpreter.run import OPS, Answer, Truth, interpret
from padfuzz.interpreter.values import Invalid, Undefined, Unknown, Value

__all__ = ["OPS", "Answer", "Invalid", "Truth", "Undefined", "Unknown", "Value", "interpret"]
