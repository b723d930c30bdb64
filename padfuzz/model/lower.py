"""Restating a model for a release that reads only older opsets or IR versions, where that changes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import onnx

_DEFAULT_DOMAIN = ("", "ai.onnx")


def _standard_ops(nodes: Iterable[onnx.NodeProto]) -> Iterator[str]:
    """The ops of ONNX's own domain among the nodes, and in their subgraphs at any depth."""
    for node in nodes:
        if node.domain in _DEFAULT_DOMAIN:
            yield node.op_type
        yield from _standard_ops(_nodes_of_subgraphs(node.attribute))


def _nodes_of_subgraphs(attributes: Iterable[onnx.AttributeProto]) -> list[onnx.NodeProto]:
    return [
        node for attribute in attributes for graph in (attribute.g, *attribute.graphs) for node in graph.node
    ]


def _imports_above(model: onnx.ModelProto, max_opset: int) -> list[onnx.OperatorSetIdProto]:
    """The imports of ONNX's own domain that are too new. Each function has imports of its own."""
    imports = [
        *model.opset_import,
        *(entry for function in model.functions for entry in function.opset_import),
    ]
    return [entry for entry in imports if entry.domain in _DEFAULT_DOMAIN and entry.version > max_opset]


def _is_unchanged_since(model: onnx.ModelProto, opset: int, max_opset: int) -> bool:
    """Whether each op of the model has the same definition at both opsets."""
    nodes = list(model.graph.node)
    for function in model.functions:
        nodes += [*function.node, *_nodes_of_subgraphs(function.attribute_proto)]
    return all(
        onnx.defs.has(op, opset, "") and onnx.defs.get_schema(op, opset).since_version <= max_opset
        for op in set(_standard_ops(nodes))
    )


def lowered(model: onnx.ModelProto, max_opset: int, max_ir: int) -> onnx.ModelProto:
    """The model within a release's limits, or the same object if there is nothing to lower.

    The opset is lowered only if no op has changed since, in the graph, its subgraphs or its functions.
    """
    too_new = [entry.version for entry in _imports_above(model, max_opset)]
    lowers_opset = bool(too_new) and _is_unchanged_since(model, max(too_new), max_opset)
    if not lowers_opset and model.ir_version <= max_ir:
        return model
    result = onnx.ModelProto()
    result.CopyFrom(model)
    result.ir_version = min(model.ir_version, max_ir)
    if lowers_opset:
        for entry in _imports_above(result, max_opset):
            entry.version = max_opset
    return result
