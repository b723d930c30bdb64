"""The interpreter, padfuzz's first oracle: the ONNX spec in NumPy.

It gives every answer that the spec permits, and says so where the spec gives none. This package runs whole
graphs. What each op computes is in `padfuzz.ops`.
"""

from padfuzz.interpreter.run import Answer, Truth, interpret
from padfuzz.ops.core.values import Invalid, Undefined, Unknown, Value

__all__ = ["Answer", "Invalid", "Truth", "Undefined", "Unknown", "Value", "interpret"]
