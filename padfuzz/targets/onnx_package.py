"""What the targets that take an `onnx.ModelProto` share."""

from __future__ import annotations

from .base import BaseAdapter


class OnnxAdapter(BaseAdapter):
    def __init__(self) -> None:
        import onnx

        self.onnx, self.load = onnx, onnx.load_model_from_string
        self.version = onnx.__version__
        self.max_opset, self.max_ir = onnx.defs.onnx_opset_version(), onnx.IR_VERSION
