"""Shape inference in the onnx package."""

from __future__ import annotations

from .base import Export, Info, Role
from .onnx_package import OnnxAdapter

EXPORT = Export("""
def attempt():
    model = make_model()
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.ClearField("type")
    return onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True, data_prop=True)
""")
INFO = Info("onnx-shape-inference", Role.SHAPES, EXPORT, "onnx")


class ShapeInferenceAdapter(OnnxAdapter):
    """Infers a model's output types with `onnx.shape_inference`, in strict mode."""

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        """The model with inferred shapes in place of the declared ones."""
        proto = self.load(model)
        del proto.graph.value_info[:]
        for output in proto.graph.output:
            output.ClearField("type")
        infer = self.onnx.shape_inference.infer_shapes
        return infer(proto, check_type=True, strict_mode=True, data_prop=True).SerializeToString()


Adapter = ShapeInferenceAdapter
