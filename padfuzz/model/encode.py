"""Writing a case as a serialized ONNX model.

Protobuf messages concatenate, so a model is put together from cached pieces, most of which onnx itself wrote.
That is several times faster than filling in a `ModelProto`, and makes joining graphs free.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from padfuzz.model.case import Case, Dimensions, Node
from padfuzz.model.opsets import ir_version

_CACHE = 16384  # Entries of each cache. Drawn cases repeat the same few names, shapes and attributes.
_LENGTH_DELIMITED = 2  # Protobuf's wire type for strings, bytes and messages.


def _key(message: Any, field: str) -> bytes:
    """The byte that starts a length-delimited field of a protobuf message. Its number must be below 16."""
    return bytes([message.DESCRIPTOR.fields_by_name[field].number << 3 | _LENGTH_DELIMITED])


_MODEL_GRAPH = _key(ModelProto, "graph")
_MODEL_DOC_STRING = _key(ModelProto, "doc_string")
_GRAPH_NAME = _key(GraphProto, "name")
_GRAPH_NODE = _key(GraphProto, "node")
_GRAPH_INITIALIZER = _key(GraphProto, "initializer")
_GRAPH_INPUT = _key(GraphProto, "input")
_GRAPH_OUTPUT = _key(GraphProto, "output")
_GRAPH_VALUE_INFO = _key(GraphProto, "value_info")
_NODE_INPUT = _key(NodeProto, "input")
_NODE_OUTPUT = _key(NodeProto, "output")
_NODE_OP_TYPE = _key(NodeProto, "op_type")
_NODE_ATTRIBUTE = _key(NodeProto, "attribute")
_TENSOR_NAME = _key(TensorProto, "name")
_TENSOR_RAW_DATA = _key(TensorProto, "raw_data")
_VALUE_NAME = _key(ValueInfoProto, "name")


def _varint(number: int) -> bytes:
    """A number as protobuf writes it: seven bits to a byte, lowest first, with the top bit for "more"."""
    if number < 128:
        return bytes([number])
    return bytes([number & 127 | 128]) + _varint(number >> 7)


_SMALL_VARINTS = [_varint(number) for number in range(1024)]


def _field(key: bytes, body: bytes) -> bytes:
    """A length-delimited field."""
    size = len(body)
    return key + (_SMALL_VARINTS[size] if size < len(_SMALL_VARINTS) else _varint(size)) + body


@lru_cache(maxsize=_CACHE)
def _text(key: bytes, text: str) -> bytes:
    """A string field."""
    return _field(key, text.encode())


def _attribute(name: str, value: Any) -> bytes:
    """One attribute field of a node."""
    if isinstance(value, np.ndarray):
        value = numpy_helper.from_array(value)
    is_empty_list = isinstance(value, tuple) and not value  # onnx cannot tell the type of that.
    kind = onnx.AttributeProto.INTS if is_empty_list else None
    return _field(_NODE_ATTRIBUTE, helper.make_attribute(name, value, attr_type=kind).SerializeToString())


_cached_attribute = lru_cache(maxsize=_CACHE, typed=True)(_attribute)


@lru_cache(maxsize=_CACHE)
def _type(dtype: np.dtype, shape: Dimensions) -> bytes:
    """The type field of a ValueInfoProto."""
    proto = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)
    return ValueInfoProto(type=proto).SerializeToString()


@lru_cache(maxsize=_CACHE)
def _tensor_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    """A TensorProto without its name and its data."""
    return TensorProto(dims=shape, data_type=helper.np_dtype_to_tensor_dtype(dtype)).SerializeToString()


def _node(node: Node, suffix: str) -> bytes:
    """One node field of a graph. An operand or an output that is left out keeps its empty name."""
    parts = [_text(_NODE_INPUT, name + suffix if name else "") for name in node.inputs]
    parts += [_text(_NODE_OUTPUT, name + suffix if name else "") for name in node.outputs]
    parts.append(_text(_NODE_OP_TYPE, node.op))
    for name, value in node.attrs.items():
        # A cache would take -0.0 for 0.0, and cannot hash an array.
        if isinstance(value, float | np.ndarray):
            parts.append(_attribute(name, value))
        else:
            parts.append(_cached_attribute(name, value))
    return _field(_GRAPH_NODE, b"".join(parts))


def _value_info(key: bytes, name: str, dtype: np.dtype, shape: Dimensions, suffix: str) -> bytes:
    """One input, output or value_info field of a graph."""
    if suffix:
        shape = tuple([size + suffix if isinstance(size, str) else size for size in shape])
    return _field(key, _text(_VALUE_NAME, name + suffix) + _type(dtype, shape))


def encode_graph(
    case: Case, values: Mapping[str, np.ndarray], shapes: Mapping[str, Dimensions], suffix: str = ""
) -> bytes:
    """Serializes the fields of a case's graph, for `encode_model`.

    `values` gives the type of each node output. `shapes` has what to declare of each graph output, and of the
    inner values that get a value_info. `suffix` ends every name, so that several graphs can share a model.
    """
    parts = [_node(node, suffix) for node in case.nodes]
    for name, x in case.initializers.items():
        tensor = _tensor_header(x.dtype, x.shape) + _text(_TENSOR_NAME, name + suffix)
        parts.append(_field(_GRAPH_INITIALIZER, tensor + _field(_TENSOR_RAW_DATA, x.tobytes())))
    for name, x in case.inputs.items():
        parts.append(_value_info(_GRAPH_INPUT, name, x.dtype, case.open_shapes.get(name, x.shape), suffix))
    for name in case.outputs:
        parts.append(_value_info(_GRAPH_OUTPUT, name, values[name].dtype, shapes[name], suffix))
    for name, shape in shapes.items():
        if name not in case.outputs:
            parts.append(_value_info(_GRAPH_VALUE_INFO, name, values[name].dtype, shape, suffix))
    return b"".join(parts)


@lru_cache
def _model_header(opset: int) -> bytes:
    """A ModelProto without its graph."""
    imports = [helper.make_opsetid("", opset)]
    return ModelProto(ir_version=ir_version(opset), opset_import=imports).SerializeToString()


def encode_model(opset: int, *graphs: bytes, hints: str = "") -> bytes:
    """Serializes one model that holds all these graphs side by side. Their names must differ."""
    model = _model_header(opset)
    if hints:
        model += _text(_MODEL_DOC_STRING, hints)
    return model + _field(_MODEL_GRAPH, b"".join((*graphs, _text(_GRAPH_NAME, "padfuzz"))))
