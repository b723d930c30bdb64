"""Reading and writing the declared type and shape of a value."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper

Feeds = dict[str, np.ndarray]
"""Arrays by the name of their value. Mostly these are a model's inputs."""
SMALL = 256
"""The most elements of a value that may decide a shape, as pads and axes do. Inference reads only those."""


def size_of(dim: onnx.TensorShapeProto.Dimension) -> int | None:
    """A dimension's fixed size, if it has one. Some exporters write -1 for an unknown size."""
    return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None


def symbol_of(dim: onnx.TensorShapeProto.Dimension) -> str | None:
    """A dimension's symbol, if it has one. A placeholder such as "?" does not make two dimensions equal."""
    return None if dim.dim_param in ("", "?", "None", "-1") else str(dim.dim_param)


def declaration(name: str, array: np.ndarray, dims: Iterable[int | str | None]) -> onnx.ValueInfoProto:
    """The declaration of a tensor that has the array's element type, and these dimensions."""
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), list(dims))


def forget_shape(info: onnx.ValueInfoProto) -> None:
    """Leaves only the element type of a tensor's declaration."""
    if info.type.HasField("tensor_type"):
        info.type.tensor_type.ClearField("shape")
