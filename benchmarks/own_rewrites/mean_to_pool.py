"""Turns a ReduceMean over all spatial axes into a GlobalAveragePool.

The mistake is that `keepdims` is ignored. GlobalAveragePool always keeps the axes.
"""

from __future__ import annotations

import onnx
from onnx import helper

from own_rewrites import graphs

_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)  # onnxruntime has the pool for no other.
_LEAST_RANK = 3
_MOST_RANK = 5  # onnxruntime pools over three axes at most.


def _axes(graph: onnx.GraphProto, node: onnx.NodeProto) -> list[int]:
    """The axes that a ReduceMean names, as an attribute or a constant. Unknown ones give none."""
    if name := graphs.operand(node, 1):
        axes = graphs.constant(graph, name)
        return [] if axes is None else axes.ravel().tolist()
    return graphs.attributes(node).get("axes", [])


def optimize(model: onnx.ModelProto, *, corrected: bool) -> onnx.ModelProto:
    """Replaces each ReduceMean that averages over the spatial axes of a tensor that is not empty."""
    if not any(graphs.is_op(node, "ReduceMean") for node in model.graph.node):
        return model
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {
        info.name: info.type.tensor_type for info in (*inferred.input, *inferred.value_info, *inferred.output)
    }
    for node in model.graph.node:
        if not graphs.is_op(node, "ReduceMean") or node.input[0] not in types:
            continue
        tensor = types[node.input[0]]
        rank = len(tensor.shape.dim)
        is_empty = any(dim.HasField("dim_value") and dim.dim_value == 0 for dim in tensor.shape.dim)
        if tensor.elem_type not in _TYPES or not _LEAST_RANK <= rank <= _MOST_RANK or is_empty:
            continue
        if sorted(axis % rank for axis in _axes(model.graph, node)) != list(range(2, rank)):
            continue
        if corrected and not graphs.attributes(node).get("keepdims", 1):
            continue
        node.CopyFrom(helper.make_node("GlobalAveragePool", node.input[:1], node.output))
    return model
