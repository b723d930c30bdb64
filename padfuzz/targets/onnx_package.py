"""The base class for adapters whose target takes an `onnx.ModelProto`."""

from __future__ import annotations

from .base import BaseAdapter


class OnnxAdapter(BaseAdapter):
    """Imports the onnx package, and takes the version and the opset and IR limits from it."""

    def __init__(self) -> None:
        import onnx

        self.onnx = onnx
        self.load = onnx.load_model_from_string
        self.version = onnx.__version__
        self.max_opset = onnx.defs.onnx_opset_version()
        self.max_ir = onnx.IR_VERSION
