"""Walking a model's protobuf: its nodes, the subgraphs in their attributes, and their declarations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import onnx


def graphs_in(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.GraphProto]:
    """The graphs that these attributes hold."""
    for attribute in attributes:
        if attribute.HasField("g"):
            yield attribute.g
        else:
            yield from attribute.graphs


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    """The graphs that the node itself holds, such as the branches of an If."""
    return list(graphs_in(node.attribute))


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, each followed by those of its subgraphs at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def all_subgraphs(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    """The subgraphs of the nodes, at any depth."""
    for node in all_nodes(nodes):
        yield from subgraphs(node)


def subgraph_declarations(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.ValueInfoProto]:
    """The inputs, outputs and `value_info` of the nodes' subgraphs, at any depth."""
    for graph in all_subgraphs(nodes):
        yield from (*graph.input, *graph.output, *graph.value_info)


def initializer_names(graph: onnx.GraphProto) -> set[str]:
    """The names of a graph's initializers, dense and sparse."""
    dense = {tensor.name for tensor in graph.initializer}
    return dense | {tensor.values.name for tensor in graph.sparse_initializer}


def defined_names(graph: onnx.GraphProto) -> set[str]:
    """The names of a graph's inputs, its initializers and its nodes' outputs. Subgraphs are not entered."""
    inputs = {info.name for info in graph.input}
    computed = {name for node in graph.node for name in node.output}
    return inputs | initializer_names(graph) | computed


def label(node: onnx.NodeProto) -> str:
    """The node's name. A node that has none goes by its op and its first output."""
    if node.name:
        return node.name
    first_output = next((name for name in node.output if name), "")
    return f"{node.op_type}:{first_output}"


def domain_of(entry: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    """The domain of a node or an opset import. Of the two spellings of ONNX's own, it gives the empty one."""
    return "" if entry.domain == "ai.onnx" else entry.domain


def versions_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    """The opset of each domain that a model or a function imports."""
    return {domain_of(entry): entry.version for entry in imports}


def schema_of(node: onnx.NodeProto, versions: dict[str, int]) -> onnx.defs.OpSchema | None:
    """The schema of the node's op at these opsets, or None for an op that onnx does not define."""
    domain = domain_of(node)
    try:
        return onnx.defs.get_schema(node.op_type, versions[domain], domain)
    except (KeyError, TypeError, onnx.defs.SchemaError):  # A damaged name or version gives a TypeError.
        return None
