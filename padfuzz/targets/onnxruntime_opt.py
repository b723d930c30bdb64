"""onnxruntime with all its graph optimizations on."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from . import onnxruntime
from .base import Info, Role
from .hints import is_threaded
from .model_file import ParsedGraph, ParsedNode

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


def _names_to_disable(passes: Sequence[str]) -> list[str]:
    """The optimizer names that onnxruntime must be given in order to turn these passes off."""
    names = list(passes)
    if "TransposeOptimizer" in passes:  # It runs a second time, under the provider's name.
        names.append("TransposeOptimizer_CPUExecutionProvider")
    return names


def _turn_off(passes: list[str]) -> str:
    """A line of Python that runs the default optimizers except these."""
    return f"onnxruntime.InferenceSession(model, disabled_optimizers={_names_to_disable(passes)!r})"


INFO = Info(
    "onnxruntime-opt",
    Role.RUNTIME,
    EXPORT,
    "onnxruntime",
    refusals=onnxruntime.REFUSALS,
    built_on="onnxruntime",
    unlike_default="with MatMulNBits in float32, though by default it quantizes that op's input to int8",
    shows_paths=True,
    turn_off=_turn_off,
    approximating=("WeightBiasQuantization",),  # It quantizes float weights between quantized values.
)

# onnxruntime cannot list its optimizers, and ignores a name that it does not know. These are its graph
# transformers for the CPU provider, which a verbose session log names; a test compares the two. Those that a
# session needs in order to run at all, such as CastFloat16Transformer, cannot be turned off and are left out.
TRANSFORMERS = """
    ReshapeFusion ConstantFolding ConstantSharing CommonSubexpressionElimination TransposeOptimizer
    NchwcTransformer NhwcTransformer ConvActivationFusion ConvAddActivationFusion DoubleQDQPairsRemover
    QDQPropagationTransformer QDQSelectorActionTransformer QDQS8ToU8Transformer QDQFinalCleanupTransformer
    WeightBiasQuantization WhereDummyDq FreeDimensionOverrideTransformer
    SliceConcatToSpaceToDepthFusion GatherSliceToSplitFusion GatherToSliceFusion
    MatMulAddFusion GemmActivationFusion MatmulTransposeFusion MatMulScaleFusion MatMulActivationFusion
    MatMulIntegerToFloatFusion DynamicQuantizeMatMulFusion MatMulNBitsFusion
    GeluFusionL1 GeluFusionL2 BiasGeluFusion FastGeluFusion QuickGeluFusion SwiGluFusion
    LayerNormFusionL1 LayerNormFusionL2 SimplifiedLayerNormFusion EmbedLayerNormFusion SkipLayerNormFusion
    BiasSkipLayerNormFusion AttentionFusion GroupQueryAttentionFusion GroupQueryAttentionPreNormFusion
    BiasSoftmaxFusion BiasDropoutFusion FuseFp16InitializerToFp32NodeTransformer
"""
# The log names its rewrite rules only as one transformer for each level. They are listed in
# `GenerateRewriteRules`, in onnxruntime/core/optimizer/graph_transformer_utils.cc.
REWRITE_RULES = """
    Pad_Fusion EliminateIdentity EliminateSlice EliminateDropout UnsqueezeElimination ExpandElimination
    CastElimination CastChainElimination PreShapeNodeElimination NoopElimination ConvAddFusion ConvMulFusion
    ConvBNFusion DivMulFusion FuseReluClip GemmSumFusion GemmTransposeFusion NotWhereFusion
    MatMul_BatchNormalization_Fusion LabelEncoderFusion ClipQuantRewrite ReluQuantRewrite
"""


def kernel_kind(node: ParsedNode, shapes: dict[str, tuple[int, ...]]) -> str:
    """Describes a node of the optimized graph by the facts that decide which kernel runs it.

    `shapes` are those of the graph's initializers.
    """
    words = [node.op]
    if node.domain.endswith("nchwc"):
        words.insert(0, "blocked")
    if node.op in ("Conv", "FusedConv") and shapes.get(node.inputs[1]):
        words += _convolution_kind(node, shapes[node.inputs[1]])
    return " ".join(words)


def _convolution_kind(node: ParsedNode, weight_shape: tuple[int, ...]) -> list[str]:
    """The further words of `kernel_kind` for a convolution."""
    groups = node.attributes.get("group", 1)
    channels_per_group = weight_shape[1]
    if groups == 1:
        words = ["dense"]
    elif channels_per_group == 1:
        words = ["depthwise"]
    else:
        words = ["grouped"]
    if max(weight_shape[2:]) == 1:
        words.append("1x1")
    if channels_per_group * groups > 32:
        words.append("over 32 channels")
    if any(node.inputs[3:]):
        words.append("with sum")
    if "activation" in node.attributes:
        words.append("with activation")
    return words


class OptimizingRuntimeAdapter(onnxruntime.OnnxRuntimeAdapter):
    """Runs a model in an onnxruntime session that optimizes it. Its passes are onnxruntime's optimizers."""

    def __init__(self) -> None:
        super().__init__()
        self.level = self.ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        self.optimizing = self.options(self.level)
        self.passes = (*REWRITE_RULES.split(), *TRANSFORMERS.split())

    def options(self, level: Any, *, threaded: bool = False) -> Any:
        options = super().options(level, threaded=threaded)
        options.add_session_config_entry(*_EXACT_MATMUL)
        return options

    def _session(self, model: bytes, options: Any, passes: list[str] | None) -> Any:
        """A session in which, of the optimizers that padfuzz knows by name, only `passes` run."""
        if passes is None:
            return self.session(model, options)
        others = [name for name in self.passes if name not in passes]
        return self.session(model, options, disabled_optimizers=_names_to_disable(others))

    def prepare(self, model: bytes, passes: list[str] | None) -> Runner:
        options = self.options(self.level, threaded=True) if is_threaded(model) else self.optimizing
        session = self._session(model, options, passes)
        return lambda inputs: session.run(None, inputs)

    def paths(self, model: bytes) -> list[str]:
        graph = ParsedGraph(self.optimize(model, None))
        shapes = {name: x.shape for name, x in graph.initializers().items()}
        return [
            kernel_kind(node, shapes)
            for node in graph.nodes()
            if node.domain or "Conv" in node.op or "Pool" in node.op
        ]

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        """The graph that `run` executes. It is shown, not judged: it may hold onnxruntime's own ops."""
        with tempfile.TemporaryFile() as file:  # It has no name, so a crash leaves nothing behind.
            options = self.options(self.level)
            options.optimized_model_filepath = f"/dev/fd/{file.fileno()}"
            self._session(model, options, passes)
            file.seek(0)
            return file.read()


Adapter = OptimizingRuntimeAdapter
