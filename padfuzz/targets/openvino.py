"""OpenVINO's CPU plug-in, in single precision and without its telemetry."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING

from .base import BaseAdapter, Export, Info, Role
from .model_file import Graph

if TYPE_CHECKING:
    import numpy as np

REFUSALS = (
    (r"No conversion rule found|does not support the following ONNX operations", "no such op"),
    (r"Unsupported padding mode", "no such Pad mode"),
)
EXPORT = Export(
    """
def attempt():
    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": "1"}
    compiled = core.compile_model(core.read_model(MODEL), "CPU", settings)
    results = compiled.create_infer_request().infer(list(INPUTS.values()))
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
    refusals=REFUSALS,
    slow=True,
    timeout=15.0,
    fork_per_case=True,
)
# The default precision is bfloat16 on some processors.
_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": "1"}


class Adapter(BaseAdapter):
    def __init__(self) -> None:
        # Importing openvino imports its model converter, which reports usage, unless that import fails.
        for module in ("openvino.tools", "openvino_telemetry"):
            sys.modules[module] = None  # type: ignore[assignment]
        import openvino

        api = openvino if hasattr(openvino, "Core") else importlib.import_module("openvino.runtime")
        self.core = api.Core()
        self.version = api.get_version().partition("-")[0]
        # Loads the plug-in once for all cases. Compiling here would start threads, which a fork loses.
        self.core.get_versions("CPU")

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        outputs = Graph(model).outputs()
        if any(value.dtype == "float64" for value in outputs):
            raise NotImplementedError("the CPU plug-in computes float64 in float32")
        compiled = self.core.compile_model(self.core.read_model(model), "CPU", _SETTINGS)
        feeds = list(inputs.values())
        # It may rename an input, so they go by position. It also drops those that nothing reads.
        if len(compiled.inputs) != len(feeds):
            raise NotImplementedError("a model with an unused input is not passed to OpenVINO")
        results = compiled.create_infer_request().infer(feeds)
        return [results[port].copy() for port in compiled.outputs]
