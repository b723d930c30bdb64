"""A case as a serialized ONNX model.

Protobuf messages concatenate, so a model is put together from cached pieces that onnx itself wrote.
That is several times faster than filling in a `ModelProto`, and makes joining graphs free.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padfuzz.model.case import Case
from padfuzz.model.opsets import ir_version

_CACHE = 16384
# Keys of GraphProto's and NodeProto's fields: the field number, and the wire type for "length follows".
_NODE, _INITIALIZER, _INPUT, _OUTPUT, _VALUE_INFO, _ATTRIBUTE = (
    b"\x0a",
    b"\x2a",
    b"\x5a",
    b"\x62",
    b"\x6a",
    b"\x2a",
)
_GRAPH, _RAW_DATA = b"\x3a", b"\x4a"


def _length(size: int) -> bytes:
    return bytes([size]) if size < 128 else bytes([size & 127 | 128]) + _length(size >> 7)


_LENGTHS = [_length(size) for size in range(1024)]


def _field(key: bytes, body: bytes) -> bytes:
    size = len(body)
    return key + (_LENGTHS[size] if size < len(_LENGTHS) else _length(size)) + body


@lru_cache(maxsize=_CACHE)
def _name(name: str, number: int) -> bytes:
    return _field(bytes([number << 3 | 2]), name.encode())


def _attribute(name: str, value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        value = numpy_helper.from_array(value)
    kind = onnx.AttributeProto.INTS if isinstance(value, tuple) and not value else None
    return _field(_ATTRIBUTE, helper.make_attribute(name, value, attr_type=kind).SerializeToString())


_cached_attribute = lru_cache(maxsize=_CACHE, typed=True)(_attribute)


@lru_cache(maxsize=_CACHE)
def _type(dtype: np.dtype, shape: tuple[int | str | None, ...]) -> bytes:
    proto = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)
    return onnx.ValueInfoProto(type=proto).SerializeToString()


@lru_cache(maxsize=_CACHE)
def _tensor_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    return onnx.TensorProto(dims=shape, data_type=helper.np_dtype_to_tensor_dtype(dtype)).SerializeToString()


def encode_graph(case: Case, values: Mapping[str, np.ndarray], *, sized: bool, suffix: str = "") -> bytes:
    """`values` gives the type of each node output. Their sizes are declared only if `sized`.

    `suffix` ends every name, so that several graphs can share a model.
    """
    parts = []
    for op, inputs, outputs, attrs in case.nodes:
        node = [_name(x and x + suffix, 1) for x in inputs] + [_name(y and y + suffix, 2) for y in outputs]
        node.append(_name(op, 4))
        for name, value in attrs.items():
            # A cache would take -0.0 for 0.0, and cannot hash an array.
            write = _attribute if isinstance(value, float | np.ndarray) else _cached_attribute
            node.append(write(name, value))
        parts.append(_field(_NODE, b"".join(node)))
    for name, x in case.initializers.items():
        tensor = _tensor_header(x.dtype, x.shape) + _name(name + suffix, 8) + _field(_RAW_DATA, x.tobytes())
        parts.append(_field(_INITIALIZER, tensor))
    for position, (name, x) in enumerate(case.inputs.items()):
        shape: tuple[int | str, ...] = x.shape
        if case.symbolic and position == 0:
            shape = tuple(
                [size if axis == 1 else f"{name}{suffix}_{axis}" for axis, size in enumerate(shape)]
            )
        parts.append(_field(_INPUT, _name(name + suffix, 1) + _type(x.dtype, shape)))
    for name in case.outputs:
        y = values[name]
        parts.append(
            _field(_OUTPUT, _name(name + suffix, 1) + _type(y.dtype, y.shape if sized else (None,) * y.ndim))
        )
    if sized:
        for name in (
            name for node in case.nodes for name in node.outputs if name and name not in case.outputs
        ):
            parts.append(
                _field(_VALUE_INFO, _name(name + suffix, 1) + _type(values[name].dtype, values[name].shape))
            )
    return b"".join(parts)


@lru_cache
def _model_header(opset: int) -> bytes:
    imports = [helper.make_opsetid("", opset)]
    return onnx.ModelProto(ir_version=ir_version(opset), opset_import=imports).SerializeToString()


def encode_model(opset: int, *graphs: bytes) -> bytes:
    """One model that holds all these graphs, whose names must differ, side by side."""
    return _model_header(opset) + _field(_GRAPH, b"".join((*graphs, _name("padfuzz", 2))))
