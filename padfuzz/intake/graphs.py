"""Walking a model's nodes, subgraphs and declarations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import onnx


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """The graphs that the node itself holds, such as the branches of an If."""
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, each followed by those of its subgraphs at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def subgraph_declarations(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.ValueInfoProto]:
    """The inputs, outputs and `value_info` of the nodes' subgraphs, at any depth."""
    for node in all_nodes(nodes):
        for graph in subgraphs(node):
            yield from (*graph.input, *graph.output, *graph.value_info)


def forget_shape(info: onnx.ValueInfoProto) -> None:
    """Leaves only the element type of a tensor's declaration."""
    if info.type.HasField("tensor_type"):
        info.type.tensor_type.ClearField("shape")


def label(node: onnx.NodeProto) -> str:
    """The node's name. A node that has none goes by its op and its first output."""
    return node.name or f"{node.op_type}:{next(filter(None, node.output), '')}"


def domain_of(entry: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    """ONNX's own domain has two spellings, of which the schemas know the empty one."""
    return "" if entry.domain == "ai.onnx" else entry.domain


def versions_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    """The opset of each domain that a model or a function imports."""
    return {domain_of(entry): entry.version for entry in imports}


def schema_of(node: onnx.NodeProto, versions: dict[str, int]) -> onnx.defs.OpSchema | None:
    """None for an op that onnx does not define."""
    domain = domain_of(node)
    try:
        return onnx.defs.get_schema(node.op_type, versions[domain], domain)
    except (KeyError, TypeError, onnx.defs.SchemaError):  # A damaged name or version gives a TypeError.
        return None
