"""Writes values as C++ source."""

from __future__ import annotations

import re
import textwrap
from typing import Any

import numpy as np

TYPES = {
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float16": "MLFloat16",
    "bfloat16": "BFloat16",
    "float32": "float",
    "float64": "double",
    "bool": "bool",
}
"""By NumPy's name. onnxruntime packs or wraps the other types, each in its own way."""
_INT64_MIN = -(2**63)
_INT64_MAX = 2**63 - 1
_LINE_WIDTH = 90


def scalar(value: Any) -> str:
    """A C++ expression for a NumPy scalar."""
    cpp_type = TYPES[value.dtype.name]
    if cpp_type.endswith("Float16"):
        return f"{cpp_type}({scalar(np.float32(value))})"
    limits = f"std::numeric_limits<{cpp_type}>"
    if value.dtype.kind != "f":
        if value.item() == _INT64_MIN:  # A literal has no sign, and this one's magnitude does not fit.
            return f"{limits}::min()"
        suffix = "u" if value.item() > _INT64_MAX else ""
        return str(value).lower() + suffix
    if np.isnan(value):
        return f"{limits}::quiet_NaN()"
    if np.isinf(value):
        sign = "-" if value < 0 else ""
        return f"{sign}{limits}::infinity()"
    suffix = "f" if value.dtype == np.float32 else ""
    return str(value) + suffix


def braced(values: np.ndarray) -> str:
    """The elements of an array, flat and wrapped, as an initializer list."""
    listed = ", ".join(map(scalar, values.ravel()))
    return "{" + "\n      ".join(textwrap.wrap(listed, _LINE_WIDTH, break_on_hyphens=False)) + "}"


def string(text: bytes) -> str:
    """A string literal, in which all but letters, digits and underscores are octal escapes."""
    escaped = re.sub(rb"\W", lambda found: b"\\%03o" % ord(found[0]), text)
    return f'"{escaped.decode()}"'
