"""The encoding of messages between padfuzz and a worker.

They hold only built-in values, so the two ends may have different versions of Python and NumPy.
"""

from __future__ import annotations

import marshal
from typing import Any

import numpy as np

HEADER = 8
"""The size of the little-endian length that starts each message."""
_MARSHAL_VERSION = 4  # Every supported Python reads it.


def frame(message: Any) -> bytes:
    """A message as the bytes to send: its length, then its body."""
    body = marshal.dumps(message, _MARSHAL_VERSION)
    return len(body).to_bytes(HEADER, "little") + body


def pack(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    """A numeric array as built-in values."""
    if array.dtype.kind not in "biufc":
        raise TypeError(f"expected a numeric array, got one of {array.dtype}")
    return array.dtype.str, array.shape, array.tobytes()


def unpack(packed: tuple[str, tuple[int, ...], bytes]) -> np.ndarray:
    """The array that `pack` was given. It is read-only, since it shares the message's memory."""
    dtype, shape, data = packed
    return np.ndarray(shape, dtype, data)
