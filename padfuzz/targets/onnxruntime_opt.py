"""onnxruntime with all its graph optimizations on."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import onnxruntime
from .base import Info, Role

if TYPE_CHECKING:
    import numpy as np

EXPORT = replace(onnxruntime.EXPORT, code=onnxruntime.EXPORT.code.replace("DISABLE_ALL", "ENABLE_ALL"))
INFO = Info("onnxruntime-opt", Role.RUNTIME, EXPORT, "onnxruntime", refusals=onnxruntime.REFUSALS)

# onnxruntime cannot list its optimizers, and ignores a name that it does not know.
OPTIMIZERS = """
    Pad_Fusion ReshapeFusion ConstantFolding ConstantSharing CommonSubexpressionElimination
    TransposeOptimizer NchwcTransformer NhwcTransformer EliminateIdentity EliminateSlice CastElimination
    CastChainElimination NoopElimination ConvAddFusion ConvMulFusion ConvBNFusion ConvActivationFusion
    ConvAddActivationFusion ReluQuantRewrite DoubleQDQPairsRemover QDQPropagationTransformer
    QDQSelectorActionTransformer QDQS8ToU8Transformer QDQFinalCleanupTransformer
"""


class Adapter(onnxruntime.Adapter):
    def __init__(self) -> None:
        super().__init__()
        self.level = self.ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        self.optimizing = self.options(self.level)
        self.passes = tuple(OPTIMIZERS.split())

    def _session(self, model: bytes, options: Any, passes: list[str] | None) -> Any:
        if passes is None:
            return self.session(model, options)
        return self.session(model, options, disabled_optimizers=set(self.passes) - set(passes))

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        return self._session(model, self.optimizing, passes).run(None, inputs)

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        """The graph that `run` executes. It is shown, not judged: it may hold onnxruntime's own ops."""
        with tempfile.TemporaryDirectory() as folder:
            options = self.options(self.level)
            options.optimized_model_filepath = f"{folder}/model.onnx"
            self._session(model, options, passes)
            return Path(options.optimized_model_filepath).read_bytes()
