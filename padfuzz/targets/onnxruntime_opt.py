"""onnxruntime with all its graph optimizations on."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import onnxruntime
from .base import Info, Role
from .hints import is_threaded
from .model_file import Graph, Node

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .base import Runner

# It fuses a MatMul of quantized weights into MatMulNBits, which by default (level 4) quantizes the float
# input too. Level 1 computes in float32.
_EXACT_MATMUL = ("session.qdq_matmulnbits_accuracy_level", "1")
EXPORT = replace(
    onnxruntime.EXPORT,
    code=onnxruntime.EXPORT.code.replace(
        "DISABLE_ALL\n",
        'ENABLE_ALL\n    options.add_session_config_entry("{}", "{}")\n'.format(*_EXACT_MATMUL),
    ),
)
INFO = Info(
    "onnxruntime-opt",
    Role.RUNTIME,
    EXPORT,
    "onnxruntime",
    refusals=onnxruntime.REFUSALS,
    built_on="onnxruntime",
    unlike_default="with MatMulNBits in float32, though by default it quantizes that op's input to int8",
    shows_paths=True,
    turn_off=lambda passes: f"onnxruntime.InferenceSession(model, disabled_optimizers={_names(passes)!r})",
    approximating=("WeightBiasQuantization",),  # It quantizes float weights between quantized values.
)

# onnxruntime cannot list its optimizers, and ignores a name that it does not know.
OPTIMIZERS = """
    Pad_Fusion ReshapeFusion ConstantFolding ConstantSharing CommonSubexpressionElimination
    TransposeOptimizer NchwcTransformer NhwcTransformer EliminateIdentity EliminateSlice CastElimination
    CastChainElimination NoopElimination ConvAddFusion ConvMulFusion ConvBNFusion ConvActivationFusion
    ConvAddActivationFusion ReluQuantRewrite DoubleQDQPairsRemover QDQPropagationTransformer
    QDQSelectorActionTransformer QDQS8ToU8Transformer QDQFinalCleanupTransformer
    FuseReluClip ClipQuantRewrite DivMulFusion WeightBiasQuantization
"""


def _names(passes: Sequence[str]) -> list[str]:
    """The transpose optimizer runs a second time, under the provider's name."""
    return [*passes, *(f"{name}_CPUExecutionProvider" for name in passes if name == "TransposeOptimizer")]


def kernel_kind(node: Node, shapes: dict[str, tuple[int, ...]]) -> str:
    """What decides which of onnxruntime's kernels runs a node of the optimized graph."""
    blocked, attrs = node.domain.endswith("nchwc"), node.attributes
    words = ["blocked" if blocked else "", node.op]
    if node.op in ("Conv", "FusedConv") and (weights := shapes.get(node.inputs[1])):
        group = attrs.get("group", 1)
        words += [
            "dense" if group == 1 else "depthwise" if weights[1] == 1 else "grouped",
            "1x1" if max(weights[2:]) == 1 else "",
            "over 32 channels" if weights[1] * group > 32 else "",
            "with sum" if any(node.inputs[3:]) else "",
            "with activation" if "activation" in attrs else "",
        ]
    return " ".join(filter(None, words))


class Adapter(onnxruntime.Adapter):
    def __init__(self) -> None:
        super().__init__()
        self.level = self.ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        self.optimizing = self.options(self.level)
        self.passes = tuple(OPTIMIZERS.split())

    def options(self, level: Any, *, threaded: bool = False) -> Any:
        options = super().options(level, threaded=threaded)
        options.add_session_config_entry(*_EXACT_MATMUL)
        return options

    def _session(self, model: bytes, options: Any, passes: list[str] | None) -> Any:
        if passes is None:
            return self.session(model, options)
        return self.session(
            model, options, disabled_optimizers=_names([p for p in self.passes if p not in passes])
        )

    def prepare(self, model: bytes, passes: list[str] | None) -> Runner:
        session = self._session(
            model, self.options(self.level, threaded=True) if is_threaded(model) else self.optimizing, passes
        )
        return lambda inputs: session.run(None, inputs)

    def paths(self, model: bytes) -> list[str]:
        graph = Graph(self.optimize(model, None))
        shapes = {name: x.shape for name, x in graph.initializers().items()}
        return [
            kernel_kind(node, shapes)
            for node in graph.nodes()
            if node.domain or "Conv" in node.op or "Pool" in node.op
        ]

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        """The graph that `run` executes. It is shown, not judged: it may hold onnxruntime's own ops."""
        with tempfile.TemporaryDirectory() as folder:
            options = self.options(self.level)
            options.optimized_model_filepath = f"{folder}/model.onnx"
            self._session(model, options, passes)
            return Path(options.optimized_model_filepath).read_bytes()
