"""OpenVINO's CPU plug-in, in single precision and without its telemetry."""

from __future__ import annotations

import importlib
import os
import platform
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .base import BaseAdapter, Export, Info, Role
from .deliberate import Deliberate
from .hints import is_threaded
from .model_file import ParsedGraph, refuse_overrides

if TYPE_CHECKING:
    import numpy as np

    from .base import Runner

REFUSALS = (
    (r"No conversion rule found|does not support the following ONNX operations", "no such op"),
    (r"Unsupported padding mode", "no such Pad mode"),
    (r"this type of [\w ]+ mode is not supported", "no such Resize mode"),
    (r"only supports resize on spatial dimensions", "a Resize of the batch or the channels"),
    (r"entirely in the padding area", "an AveragePool with a window of padding alone"),
    (r"Kernel after dilation has size .* larger than the data shape", "a kernel wider than the padded input"),
    (r"(?s)GlobalLpPool.*must be static", "GlobalLpPool with symbolic channels"),
    (r"(?s)Col2Im.*(must have size \[[24]\]|must be a 1D input of shape \[2\])", "Col2Im outside 2-D"),
    (r"The supported shape of the (input data|grid) tensor is 4D", "GridSample outside 2-D"),
    (r"shape.rank\(\).is_static\(\) && shape.rank\(\).get_length\(\) == 4", "a tensor of unknown rank"),
    (r"rank (has to|must) be (known|static)|operation with dynamic rank", "a tensor of unknown rank"),
)
DELIBERATE = (
    Deliberate(
        "halves and rounds the int8 weights of a convolution of int8 data on a processor without VNNI",
        "https://github.com/uxlfoundation/oneDNN/blob/main/doc/advanced/int8_computations.md",
        "halved-weights",
        devices=("CPU (AVX2)", "CPU (AVX-512)"),
    ),
)
EXPORT = Export(
    """
def attempt():
    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY"}
    settings["INFERENCE_NUM_THREADS"] = "{{ 4 if threaded else 1 }}"
    compiled = core.compile_model(core.read_model(MODEL), "CPU", settings)
    request = compiled.create_infer_request()
{% if earlier %}
    request.infer(list(EARLIER_INPUTS.values()))
{% endif %}
    results = request.infer(list(INPUTS.values()))
    return [results[port].copy() for port in compiled.outputs]
""",
    ("openvino",),
    'sys.modules["openvino.tools"] = sys.modules["openvino_telemetry"] = None  # No telemetry.',
    has_onnx=False,
)
# Some cases corrupt its heap, and it then crashes on the next one.
INFO = Info(
    "openvino",
    Role.RUNTIME,
    EXPORT,
    "openvino",
    left_out=("openvino-telemetry",),
    refusals=REFUSALS,
    deliberate=DELIBERATE,
    unlike_default="in float32 and without dynamic quantization, though its default may be bfloat16",
    slow=True,
    timeout=15.0,
    fork_per_case=True,
    shows_paths=True,
)
# The default precision is bfloat16 on some processors. Outside the accuracy mode, it also quantizes the float
# input of a MatMul whose weights are quantized.
_SETTINGS = {
    "INFERENCE_PRECISION_HINT": "f32",
    "EXECUTION_MODE_HINT": "ACCURACY",
    "INFERENCE_NUM_THREADS": "1",
}
# It has kernels for each of these, with faults of their own. The keys are Linux's flags, the widest first.
_VECTOR_INSTRUCTIONS = {
    "avx512_vnni": "AVX-512 with VNNI",
    "avx512f": "AVX-512",
    "avx_vnni": "AVX2 with VNNI",
    "avx2": "AVX2",
}


def _processor() -> str:
    """Names this CPU by its widest vector instructions, or else by its architecture."""
    flags = Path("/proc/cpuinfo").read_text().split() if sys.platform == "linux" else []
    # oneDNN's own variable holds it to narrower instructions.
    limit = {"AVX2": "avx2", "AVX512_CORE": "avx512f"}.get(os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper())
    if limit in flags:
        flags = [limit]
    for flag, name in _VECTOR_INSTRUCTIONS.items():
        if flag in flags:
            return f"CPU ({name})"
    return f"CPU ({platform.machine()})"


class OpenVinoAdapter(BaseAdapter):
    """Compiles a model for OpenVINO's CPU plug-in, and runs it."""

    def __init__(self) -> None:
        # Importing openvino imports its model converter, which reports usage, unless that import fails.
        for module in ("openvino.tools", "openvino_telemetry"):
            sys.modules[module] = None  # type: ignore[assignment]
        import openvino

        api = openvino if hasattr(openvino, "Core") else importlib.import_module("openvino.runtime")
        self.core = api.Core()
        self.version = api.get_version().partition("-")[0]
        self.device = _processor()
        # Loads the plug-in once for all cases. Compiling here would start threads, which a fork loses.
        self.core.get_versions("CPU")

    def _compiled(self, model: bytes, settings: dict[str, str] = _SETTINGS) -> Any:
        if any(value.dtype == "float64" for value in ParsedGraph(model).outputs()):
            raise NotImplementedError("the CPU plug-in computes float64 in float32")
        threads = {"INFERENCE_NUM_THREADS": "4"} if is_threaded(model) else {}
        return self.core.compile_model(self.core.read_model(model), "CPU", {**settings, **threads})

    def prepare(self, model: bytes, passes: list[str] | None) -> Runner:
        compiled = self._compiled(model)
        request = compiled.create_infer_request()

        def run(inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
            # It may rename an input, so they go by position. It also drops those that nothing reads.
            if len(compiled.inputs) != len(inputs):
                refuse_overrides(model, inputs, "OpenVINO")
                raise NotImplementedError("a model with an unused input is not passed to OpenVINO")
            results = request.infer(list(inputs.values()))
            outputs = [results[port].copy() for port in compiled.outputs]
            if any(y.ndim and not any(y.shape) for y in outputs):
                self._raise_dropped_refusal(model, inputs)
            return outputs

        return run

    def _raise_dropped_refusal(self, model: bytes, inputs: dict[str, np.ndarray]) -> None:
        """Runs a model again without a stream, and raises the error if that is a known refusal.

        A stream of one thread, which is all that a machine of one core has, drops an error about a dynamic
        shape. It returns an output whose sizes are 0.
        """
        without_a_stream = {**_SETTINGS, "NUM_STREAMS": "0"}
        try:
            self._compiled(model, without_a_stream).create_infer_request().infer(list(inputs.values()))
        except RuntimeError as error:
            if any(re.search(pattern, str(error)) for pattern, _ in REFUSALS):
                raise

    def paths(self, model: bytes) -> list[str]:
        facts = [op.get_rt_info() for op in self._compiled(model).get_runtime_model().get_ops()]
        names = [[fact[key].astype(str) for key in ("layerType", "primitiveType")] for fact in facts]
        return [f"{layer} {kernel}" for layer, kernel in names if not kernel.startswith("unknown")]


Adapter = OpenVinoAdapter
