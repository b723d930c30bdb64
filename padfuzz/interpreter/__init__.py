"""The oracle: the ONNX spec in NumPy, which says so where the spec permits several answers or none."""

from padfuzz.interpreter.run import Answer, Truth, interpret
from padfuzz.ops.core.values import Invalid, Undefined, Unknown, Value

__all__ = ["Answer", "Invalid", "Truth", "Undefined", "Unknown", "Value", "interpret"]
