"""Walking a model's nodes, subgraphs and declarations."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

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


def dependents(
    graph: onnx.GraphProto, names: Iterable[str], except_through: Collection[str] = ()
) -> set[str]:
    """The names, and all that is computed from them by ops other than `except_through`.

    A node with subgraphs counts as one op: if any part of it reads such a value, all its values are included.
    """
    found = set(names)
    for node in graph.node:
        parts = list(all_nodes([node]))
        read = {name for part in parts if part.op_type not in except_through for name in part.input}
        declared = {info.name for info in subgraph_declarations([node])}
        if not found.isdisjoint(read | declared):
            found.update(name for part in parts for name in part.output if name)
            found.update(info.name for part in parts for inner in subgraphs(part) for info in inner.input)
    return found
