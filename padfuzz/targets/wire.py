"""Messages between padfuzz and a worker: built-in values only, so both ends may be any Python and NumPy."""

from __future__ import annotations

import marshal
from typing import Any

import numpy as np

HEADER = 8
_MARSHAL_VERSION = 4


def frame(message: Any) -> bytes:
    body = marshal.dumps(message, _MARSHAL_VERSION)
    return len(body).to_bytes(HEADER, "little") + body


def pack(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    if array.dtype.kind not in "biufc":
        raise TypeError(f"expected a numeric array, got one of {array.dtype}")
    return array.dtype.str, array.shape, array.tobytes()


def unpack(packed: tuple[str, tuple[int, ...], bytes]) -> np.ndarray:
    dtype, shape, data = packed
    return np.ndarray(shape, dtype, data)
