"""What the three rewrites need to know of a graph, and the edits that they make to it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_CONSTANTS_APART_SINCE = 4  # Before this IR version, each initializer must be a graph input too.


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """A node's attributes, by name."""
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def is_op(node: onnx.NodeProto, op: str) -> bool:
    """Whether a node is of one of ONNX's own ops."""
    return node.op_type == op and node.domain in ("", "ai.onnx")


def is_unpadded(attrs: dict[str, Any]) -> bool:
    """Whether a window op with these attributes has no padding."""
    return attrs.get("auto_pad", b"NOTSET") in (b"NOTSET", b"VALID") and not any(attrs.get("pads", ()))


def operand(node: onnx.NodeProto, slot: int) -> str:
    """The name of an optional operand, which is empty if it is left out in either way."""
    return node.input[slot] if slot < len(node.input) else ""


def constant(graph: onnx.GraphProto, name: str) -> np.ndarray | None:
    """The value of an initializer or a Constant. An initializer that is also an input may be overridden."""
    if any(info.name == name for info in graph.input):
        return None
    tensors = [tensor for tensor in graph.initializer if tensor.name == name]
    for node in graph.node:
        if is_op(node, "Constant") and node.output[0] == name:
            tensors += [attribute.t for attribute in node.attribute if attribute.name == "value"]
    return numpy_helper.to_array(tensors[0]) if tensors else None


def has_subgraphs(graph: onnx.GraphProto) -> bool:
    """Whether some node has a body, which may read any value."""
    return any(attribute.HasField("g") for node in graph.node for attribute in node.attribute)


def pairs(graph: onnx.GraphProto, op: str) -> Iterator[tuple[onnx.NodeProto, onnx.NodeProto]]:
    """Each two nodes of an op in a row, where nothing else reads the first one's output."""
    if has_subgraphs(graph):
        return
    reads = [*(name for node in graph.node for name in node.input), *(info.name for info in graph.output)]
    producers = {node.output[0]: node for node in graph.node if is_op(node, op)}
    for second in graph.node:
        if is_op(second, op) and second.input[0] in producers and reads.count(second.input[0]) == 1:
            yield producers[second.input[0]], second


def remove(graph: onnx.GraphProto, node: onnx.NodeProto) -> None:
    """Takes out a node that nothing reads any more, and the declaration of its output."""
    for info in [info for info in graph.value_info if info.name in node.output]:
        graph.value_info.remove(info)
    graph.node.remove(node)


def add_initializer(model: onnx.ModelProto, stem: str, array: np.ndarray) -> str:
    """Adds a constant under a name that is not taken, and returns the name."""
    graph = model.graph
    taken = {value.name for value in (*graph.input, *graph.initializer, *graph.value_info)}
    taken |= {name for node in graph.node for name in node.output}
    name = stem
    while name in taken:
        name += "_"
    graph.initializer.append(numpy_helper.from_array(array, name))
    model.ir_version = max(model.ir_version, _CONSTANTS_APART_SINCE)
    return name
