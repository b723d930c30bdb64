"""Restating a model for a release that reads only older opsets or IR versions, where that changes nothing."""

from __future__ import annotations

import onnx

from padfuzz.model.walk import all_nodes, domain_of, graphs_in


def _imports_above(model: onnx.ModelProto, max_opset: int) -> list[onnx.OperatorSetIdProto]:
    """The imports of ONNX's own domain that are too new. Each function has imports of its own."""
    imports = [
        *model.opset_import,
        *(entry for function in model.functions for entry in function.opset_import),
    ]
    return [entry for entry in imports if domain_of(entry) == "" and entry.version > max_opset]


def _is_unchanged_since(model: onnx.ModelProto, opset: int, max_opset: int) -> bool:
    """Whether each op of the model has the same definition at both opsets."""
    nodes = list(model.graph.node)
    for function in model.functions:
        nodes += function.node
        nodes += [node for graph in graphs_in(function.attribute_proto) for node in graph.node]
    standard_ops = {node.op_type for node in all_nodes(nodes) if domain_of(node) == ""}
    return all(
        onnx.defs.has(op, opset, "") and onnx.defs.get_schema(op, opset).since_version <= max_opset
        for op in standard_ops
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
