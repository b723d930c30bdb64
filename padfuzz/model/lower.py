"""Restating a model for a release that reads only older opsets or IR versions, where that changes nothing."""

from __future__ import annotations

import onnx

from padfuzz.model.decode import opset_of


def lowered(model: onnx.ModelProto, max_opset: int, max_ir: int) -> onnx.ModelProto:
    """The opset is lowered only if none of the model's ops has changed since."""
    opset = opset_of(model)
    ops = {node.op_type for node in model.graph.node if node.domain in ("", "ai.onnx")}
    same = opset > max_opset and all(
        onnx.defs.has(op, opset, "") and onnx.defs.get_schema(op, opset).since_version <= max_opset
        for op in ops
    )
    if not same and model.ir_version <= max_ir:
        return model
    result = onnx.ModelProto()
    result.CopyFrom(model)
    result.ir_version = min(model.ir_version, max_ir)
    for entry in result.opset_import:
        if same and entry.domain in ("", "ai.onnx"):
            entry.version = max_opset
    return result
