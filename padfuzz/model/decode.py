"""An ONNX model as a case."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padfuzz.model.case import Case, Node

_DEFAULT_DOMAIN = ("", "ai.onnx")


def _value(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return tuple(value) if isinstance(value, list) else value


def opset_of(model: onnx.ModelProto) -> int:
    return max((entry.version for entry in model.opset_import if entry.domain in _DEFAULT_DOMAIN), default=1)


def decode(model: onnx.ModelProto, inputs: Mapping[str, np.ndarray], source: bytes | None = None) -> Case:
    """Inputs that the model does not take are left out."""
    graph = model.graph
    nodes = [
        Node(
            node.op_type if node.domain in _DEFAULT_DOMAIN else f"{node.domain}.{node.op_type}",
            tuple(node.input),
            tuple(node.output),
            {attribute.name: _value(attribute) for attribute in node.attribute},
        )
        for node in graph.node
    ]
    fed = [info for info in graph.input if info.name in inputs]
    return Case(
        opset_of(model),
        nodes,
        {info.name: inputs[info.name] for info in fed},
        {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer},
        tuple(info.name for info in graph.output),
        symbolic=not all(map(_is_sized, fed)),
        declared=all(map(_is_sized, graph.output)),
        source=source,
        hints=model.doc_string,
    )


def _is_sized(info: onnx.ValueInfoProto) -> bool:
    return all(dim.HasField("dim_value") for dim in info.type.tensor_type.shape.dim)
