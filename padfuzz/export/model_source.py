"""Writes the parts of a model as Python source that builds them with `onnx.helper`.

The public functions are filters of the templates: `parts.jinja` puts them together.
"""

from __future__ import annotations

import keyword
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import helper, numpy_helper

from padfuzz.export.text import python


def tensor(proto: onnx.TensorProto) -> str:
    """An expression that makes this tensor."""
    arguments = [python(numpy_helper.to_array(proto))]
    if proto.name:
        arguments.append(python(proto.name))
    return f"onnx.numpy_helper.from_array({', '.join(arguments)})"


def value_info(info: onnx.ValueInfoProto) -> str:
    """The arguments of `helper.make_tensor_value_info` for this value."""
    dtype = onnx.TensorProto.DataType.Name(info.type.tensor_type.elem_type)
    return f"{python(info.name)}, TensorProto.{dtype}, {python(_dimensions(info))}"


def node(proto: onnx.NodeProto) -> str:
    """The arguments of `helper.make_node` for this node, without the attributes that `empty_lists` gives."""
    arguments = [python(proto.op_type), python(list(proto.input)), python(list(proto.output))]
    if proto.name:
        arguments.append(f"name={python(proto.name)}")
    if proto.domain:
        arguments.append(f"domain={python(proto.domain)}")
    for attribute in proto.attribute:
        name = attribute.name
        value = helper.get_attribute_value(attribute)
        if value == []:
            continue
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            arguments.append(f"{name}={_attribute_value(value)}")
        else:
            arguments.append(f"**{{{python(name)}: {_attribute_value(value)}}}")
    return ", ".join(arguments)


def empty_lists(graph: onnx.GraphProto) -> list[tuple[int, str, str]]:
    """The node index, name and type of each attribute that is an empty list.

    `helper.make_node` cannot tell the type of such a list, so it has to be added afterwards.
    """
    return [
        (index, attribute.name, onnx.AttributeProto.AttributeType.Name(attribute.type))
        for index, proto in enumerate(graph.node)
        for attribute in proto.attribute
        if helper.get_attribute_value(attribute) == []
    ]


def serialized(proto: Message) -> str:
    """An expression that parses this message from its bytes, for what helper calls cannot make briefly."""
    return f'onnx.{type(proto).__name__}.FromString(bytes.fromhex("{proto.SerializeToString().hex()}"))'


def _dimensions(info: onnx.ValueInfoProto) -> list[int | str | None] | None:
    """A value's shape as `helper` takes it. None stands for an unknown size, or an unknown rank."""
    if not info.type.tensor_type.HasField("shape"):
        return None
    dimensions: list[int | str | None] = []
    for dimension in info.type.tensor_type.shape.dim:
        if dimension.HasField("dim_value"):
            dimensions.append(dimension.dim_value)
        else:
            dimensions.append(dimension.dim_param or None)
    return dimensions


def _attribute_value(value: Any) -> str:
    if isinstance(value, onnx.TensorProto):
        return tensor(value)
    if isinstance(value, onnx.GraphProto) and _fits_one_expression(value):
        return _subgraph(value)
    if isinstance(value, onnx.GraphProto | onnx.SparseTensorProto | onnx.TypeProto):
        return serialized(value)
    if isinstance(value, float):  # It is a float32, which needs fewer digits.
        return python(np.float32(value))
    if isinstance(value, bytes) and value.isascii():
        return python(value.decode())
    return python(value)


def _fits_one_expression(graph: onnx.GraphProto) -> bool:
    """Whether `_subgraph` can write this graph in full."""
    only_tensors = all(info.type.HasField("tensor_type") for info in (*graph.input, *graph.output))
    return only_tensors and not graph.sparse_initializer and not empty_lists(graph)


def _subgraph(graph: onnx.GraphProto) -> str:
    """An expression that makes the graph of an If or a Loop."""
    nodes = "".join(f"\n    helper.make_node({node(proto)})," for proto in graph.node)
    inputs = ", ".join(f"helper.make_tensor_value_info({value_info(info)})" for info in graph.input)
    outputs = ", ".join(f"helper.make_tensor_value_info({value_info(info)})" for info in graph.output)
    initializers = ", ".join(map(tensor, graph.initializer))
    return f"helper.make_graph([{nodes}\n], {python(graph.name)}, [{inputs}], [{outputs}], [{initializers}])"
