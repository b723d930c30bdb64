"""The consumers of each value in a graph, and what subgraphs capture, from `onnx_ir`.

`onnx_ir` imports sympy, which takes half a second. So `Connections` imports this module only when it is
asked something that a campaign's drawn cases never need.
"""

from __future__ import annotations

from collections.abc import Iterator

import onnx
import onnx_ir as ir
from onnx import helper

from padfuzz.model.walk import subgraphs


class Wiring:
    """How the nodes of one graph are connected. A node goes by its index in the graph.

    A node with subgraphs counts as a consumer of each value that they capture from the graph around them.
    """

    def __init__(self, proto: onnx.GraphProto) -> None:
        graph = _deserialized(_names_only(proto))
        self.consumers: dict[str, list[int]] = {}
        """For each value that is read at all, its consumers in the order of the graph."""
        self.captured: dict[int, list[tuple[str, str]]] = {}
        """For each node, the values that its subgraphs capture, each with the op that reads it there."""
        # The first node declares the names that the graph is given: see `_names_only`.
        source, *nodes = graph
        values = [*source.outputs]
        indices = {}
        for index, node in enumerate(nodes):
            values += node.outputs
            indices[node] = index
            self.captured[index] = []
            for inner in _inner_nodes(node):
                indices[inner] = index
                outer = [value for value in inner.inputs if value is not None and value.graph is graph]
                self.captured[index] += [(str(value.name), inner.op_type) for value in outer]
        for value in values:
            if consumers := {indices[node] for node in value.consumers() if node in indices}:
                self.consumers[str(value.name)] = sorted(consumers)


def _inner_nodes(node: ir.Node) -> Iterator[ir.Node]:
    """The nodes in a node's subgraphs, at any depth."""
    for attribute in node.attributes.values():
        for graph in attribute.as_graphs():
            yield from ir.traversal.RecursiveGraphIterator(graph)


def _names_only(graph: onnx.GraphProto, *, nested: bool = False) -> onnx.GraphProto:
    """The graph without its weights and types, and with no attributes but its subgraphs.

    `onnx_ir` refuses some things that a valid model may have, such as a sparse tensor in an attribute. It
    also needs a node to read a value, so a subgraph gets a last node that reads its outputs.
    """
    given = [item.name for item in (*graph.input, *graph.initializer)]
    given += [tensor.values.name for tensor in graph.sparse_initializer]
    result = onnx.GraphProto()
    result.node.add(op_type="Given", output=dict.fromkeys(given))
    for node in graph.node:
        copy = result.node.add(op_type=node.op_type, input=node.input, output=node.output)
        if inner := [_names_only(subgraph, nested=True) for subgraph in subgraphs(node)]:
            copy.attribute.append(helper.make_attribute("subgraphs", inner))
    if nested:
        result.node.add(op_type="Returned", input=[info.name for info in graph.output])
    return result


def _deserialized(proto: onnx.GraphProto) -> ir.Graph:
    """The graph in `onnx_ir`'s form. That wraps any exception, the alarm that ends an audit among them."""
    try:
        return ir.serde.deserialize_graph(proto)
    except ir.serde.SerdeError as wrapper:
        error: BaseException = wrapper
        while isinstance(error, ir.serde.SerdeError) and error.__cause__:
            error = error.__cause__
        raise error from None
