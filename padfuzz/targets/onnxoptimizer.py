"""The ONNX project's optimizer."""

from __future__ import annotations

from .base import Info, Role
from .onnx_package import OnnxAdapter

INFO = Info("onnxoptimizer", Role.OPTIMIZER, "onnxoptimizer")

# These are meant to change what a model takes or returns, so no answer of theirs can be called wrong.
CHANGE_THE_INTERFACE = {"split_init", "split_predict", "rewrite_input_dtype", "lift_lexical_references"}


class Adapter(OnnxAdapter):
    def __init__(self) -> None:
        super().__init__()
        import onnxoptimizer

        self.optimizer, self.version = onnxoptimizer, onnxoptimizer.__version__
        self.passes = tuple(onnxoptimizer.get_fuse_and_elimination_passes())
        others = set(onnxoptimizer.get_available_passes()) - set(self.passes) - CHANGE_THE_INTERFACE
        self.optional_passes = tuple(sorted(others))

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        return self.optimizer.optimize(self.load(model), passes).SerializeToString()
