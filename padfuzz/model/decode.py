"""Reading an ONNX model as a case."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padfuzz.model.case import Case, Node
from padfuzz.model.walk import domain_of


def _attribute_value(attribute: onnx.AttributeProto) -> Any:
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
            {attribute.name: _attribute_value(attribute) for attribute in node.attribute},
        )
        for node in graph.node
    ]
    inputs_given = [info for info in graph.input if info.name in inputs]
    return Case(
        opset_of(model),
        nodes,
        {info.name: inputs[info.name] for info in inputs_given},
        {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer},
        tuple(info.name for info in graph.output),
        symbolic=not all(map(_is_sized, inputs_given)),
        declared=all(map(_is_sized, graph.output)),
        source=source,
        hints=model.doc_string,
    )


def _is_sized(info: onnx.ValueInfoProto) -> bool:
    """Whether a value declares a number for each of its dimensions."""
    return all(dim.HasField("dim_value") for dim in info.type.tensor_type.shape.dim)
