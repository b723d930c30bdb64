"""A model as the arguments of `onnx.helper` calls."""

from __future__ import annotations

import keyword
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import helper, numpy_helper

from padfuzz.export.text import python


def tensor(proto: onnx.TensorProto) -> str:
    name = f", {python(proto.name)}" if proto.name else ""
    return f"onnx.numpy_helper.from_array({python(numpy_helper.to_array(proto))}{name})"


def dimensions(info: onnx.ValueInfoProto) -> list[int | str | None] | None:
    if not info.type.tensor_type.HasField("shape"):
        return None
    dims = info.type.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in dims]


def value_info(info: onnx.ValueInfoProto) -> str:
    dtype = onnx.TensorProto.DataType.Name(info.type.tensor_type.elem_type)
    return f"{python(info.name)}, TensorProto.{dtype}, {python(dimensions(info))}"


def serialized(proto: Message) -> str:
    """For what has no short form as helper calls, such as a function."""
    return f'onnx.{type(proto).__name__}.FromString(bytes.fromhex("{proto.SerializeToString().hex()}"))'


def _has_a_short_form(graph: onnx.GraphProto) -> bool:
    tensors = all(info.type.HasField("tensor_type") for info in (*graph.input, *graph.output))
    return tensors and not graph.sparse_initializer and not empty_lists(graph)


def _subgraph(graph: onnx.GraphProto) -> str:
    nodes = "".join(f"\n    helper.make_node({node(proto)})," for proto in graph.node)
    inputs, outputs = (
        ", ".join(f"helper.make_tensor_value_info({value_info(info)})" for info in infos)
        for infos in (graph.input, graph.output)
    )
    constants = ", ".join(map(tensor, graph.initializer))
    return f"helper.make_graph([{nodes}\n], {python(graph.name)}, [{inputs}], [{outputs}], [{constants}])"


def _value(value: Any) -> str:
    if isinstance(value, onnx.TensorProto):
        return tensor(value)
    if isinstance(value, onnx.GraphProto) and _has_a_short_form(value):
        return _subgraph(value)
    if isinstance(value, onnx.GraphProto | onnx.SparseTensorProto | onnx.TypeProto):
        return serialized(value)
    if isinstance(value, float):
        return python(np.float32(value))
    return python(value.decode() if isinstance(value, bytes) and value.isascii() else value)


def node(proto: onnx.NodeProto) -> str:
    """Without the empty lists, whose type `make_node` cannot tell."""
    words = [python(proto.op_type), python(list(proto.input)), python(list(proto.output))]
    words += [f"{key}={python(text)}" for key in ("name", "domain") if (text := getattr(proto, key))]
    for attribute in proto.attribute:
        key, value = attribute.name, helper.get_attribute_value(attribute)
        if value != []:
            plain = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
            words.append(f"{key}={_value(value)}" if plain else f"**{{{python(key)}: {_value(value)}}}")
    return ", ".join(words)


def empty_lists(graph: onnx.GraphProto) -> list[tuple[int, str, str]]:
    """The node, name and type of each attribute that `node` leaves out."""
    return [
        (i, attribute.name, onnx.AttributeProto.AttributeType.Name(attribute.type))
        for i, proto in enumerate(graph.node)
        for attribute in proto.attribute
        if helper.get_attribute_value(attribute) == []
    ]
