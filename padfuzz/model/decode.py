"""Reading an ONNX model as a case."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padfuzz.model.case import Case, Dimensions, Node
from padfuzz.model.walk import domain_of


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    """An attribute's value as a `Node` holds it: text as str, a tensor as an array, and a list as a tuple."""
    value = helper.get_attribute_value(attribute)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return tuple(value) if isinstance(value, list) else value


def opset_of(model: onnx.ModelProto) -> int:
    """The version of ONNX's own domain that a model imports, or 1 if it imports none."""
    return max((entry.version for entry in model.opset_import if domain_of(entry) == ""), default=1)


def decode(model: onnx.ModelProto, inputs: Mapping[str, np.ndarray], source: bytes | None = None) -> Case:
    """Makes a case of a model and its inputs. Inputs that the model does not take are left out.

    `source` is the model's serialized form, which targets then get unchanged.
    """
    graph = model.graph
    nodes = [
        Node(
            node.op_type if domain_of(node) == "" else f"{node.domain}.{node.op_type}",
            tuple(node.input),
            tuple(node.output),
            {attribute.name: attribute_value(attribute) for attribute in node.attribute},
        )
        for node in graph.node
    ]
    inputs_given = [info for info in graph.input if info.name in inputs]
    declared = all(None not in _dimensions(info) for info in graph.output)
    return Case(
        opset_of(model),
        nodes,
        {info.name: inputs[info.name] for info in inputs_given},
        {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer},
        tuple(info.name for info in graph.output),
        open_shapes=open_shapes(graph, inputs),
        declared=declared,
        source=source,
        hints=model.doc_string,
        value_info=_value_info(graph, has_inner_values=len(nodes) > len(graph.output), declared=declared),
    )


def _dimensions(info: onnx.ValueInfoProto) -> Dimensions:
    """The shape that a value declares."""
    dims = info.type.tensor_type.shape.dim
    return tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in dims)


def open_shapes(graph: onnx.GraphProto, fed: Container[str]) -> dict[str, Dimensions]:
    """The declared shapes of the graph inputs that are fed and that leave a size open."""
    shapes = {info.name: _dimensions(info) for info in graph.input if info.name in fed}
    return {name: shape for name, shape in shapes.items() if not all(isinstance(n, int) for n in shape)}


def _value_info(graph: onnx.GraphProto, *, has_inner_values: bool, declared: bool) -> str:
    """Which of `VALUE_INFOS` is nearest to what a graph declares of its inner values."""
    sizes = [size for info in graph.value_info for size in _dimensions(info)]
    if sizes and all(isinstance(size, str) for size in sizes):
        return "symbolic"
    if declared and has_inner_values and not graph.value_info:
        return "absent"
    return "as_outputs"
