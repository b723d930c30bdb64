"""OpenCV's dnn module, on its own engine."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from .base import BaseAdapter, Export, Info, Role
from .model_file import ParsedGraph, refuse_overrides
from .native_log import native_log

if TYPE_CHECKING:
    from .base import Runner

REFUSALS = (
    (
        r"LayerNorm2: (weight rank|weight dims|bias dims) mismatch",
        "LayerNormalization with a scale or a bias that is broadcast",
    ),
    (r"Unsupported operations|Can't create layer", "no such op"),
    (r"unsupported data type|unsupported input/output type", "no kernel for this type"),
    (r"== CV_32F|func != nullptr in function 'forward'", "no kernel for this type"),
    (r"(?s)lrn_layer.*dims == 4", "LRN outside 2-D"),
    (r"x\.size\(\) == 4 \|\| x\.size\(\) == 5", "GridSample that is neither 2-D nor 3-D"),
    (r"LRN layer supports only positive odd values", "LRN of an even size"),
    (r"ONNX/Resize: \w+ must |1-D Resize2 expects", "Resize with axes or a crop, or outside 2-D"),
    (r"scales.size\(\) == 4|in function 'resizeCubic'", "Resize with axes or a crop, or outside 2-D"),
    (r"MaxPool with indices: only 4D", "MaxPool's Indices outside 2-D"),
    (r"kernel_shape.size\(\) == 2 in function 'parseMaxUnpool'", "MaxUnpool outside 2-D"),
    (r"(?s)max_unpooling_layer.*input.size\[0\] == 1", "MaxUnpool with a batch above 1"),
    (r"scales.total\(\) == 4 in function 'parseUpsample'", "Upsample outside 2-D"),
    (r"The function/feature is not implemented", "a feature that OpenCV marks as not implemented"),
)
EXPORT = Export(
    """
def attempt():
{% if "cannot be loaded" in finding.message %}
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_INFO)  # The reason is only in the log.
{% endif %}
    cv2.setNumThreads(1)
    engine = {"engine": cv2.dnn.ENGINE_OPENCV} if hasattr(cv2.dnn, "ENGINE_OPENCV") else {}
    net = cv2.dnn.readNetFromONNX(np.frombuffer(MODEL, np.uint8), **engine)
    for inputs in [{{ "EARLIER_INPUTS, " if earlier }}INPUTS]:
        for name, x in inputs.items():
            net.setInput(cv2.Mat(x, wrap_channels=False), name)
        outputs = net.forward({{ outputs | python }})
    return [np.empty(0, "float32") if y is None else np.array(y) for y in outputs]
""",
    ("cv2",),
    has_onnx=False,
    wraps_errors=True,
)
INFO = Info(
    "opencv",
    Role.RUNTIME,
    EXPORT,
    "opencv-python-headless",
    refusals=REFUSALS,
    unlike_default="on its own engine, though by default it may choose another",
)


class OpenCvAdapter(BaseAdapter):
    """Runs a model with `cv2.dnn`, on one thread."""

    def __init__(self) -> None:
        import cv2

        self.cv2 = cv2
        self.version = cv2.__version__
        cv2.setNumThreads(1)
        # The default may one day be the wrapper around onnxruntime.
        self.engine = {"engine": cv2.dnn.ENGINE_OPENCV} if hasattr(cv2.dnn, "ENGINE_OPENCV") else {}

    def _read(self, model: bytes) -> Any:
        return self.cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8), **self.engine)

    def _why_not_loaded(self, model: bytes) -> str:
        """Reads the model again to get the importer's own error, or the empty string if it gives none.

        That error is only in its log, at a level that is off by default.
        """
        logging = self.cv2.utils.logging
        level = logging.setLogLevel(logging.LOG_LEVEL_INFO)
        with native_log(1) as log:
            self._read(model)
            logging.setLogLevel(level)
            error = re.search(r"DNN/ONNX: error '.*? error: (.*(?:\n> .*)*)", log())
        return error[1] if error else ""

    def prepare(self, model: bytes, passes: list[str] | None) -> Runner:
        graph = ParsedGraph(model)
        values = [*graph.inputs(), *graph.outputs()]
        if self.cv2.getVersionMajor() < 5:
            if any(value.dtype != "float32" for value in values):
                raise NotImplementedError("OpenCV 4 takes and returns only float32")
            if any(value.shape is not None and len(value.shape) < 2 for value in values):
                raise NotImplementedError("OpenCV 4 has no arrays of fewer than two dimensions")
        net = self._read(model)

        def run(inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
            for name, x in inputs.items():
                try:
                    # The bindings may take a bare 3-D array for an image, with its last axis as channels.
                    net.setInput(self.cv2.Mat(x, wrap_channels=False), name)
                except self.cv2.error as error:
                    if "cannot be loaded" in str(error):
                        raise RuntimeError(f"{str(error).strip()}\n{self._why_not_loaded(model)}") from None
                    if "not found" in str(error):
                        refuse_overrides(model, {name: x}, "OpenCV")
                    raise
            outputs = net.forward([value.name for value in graph.outputs()])
            return [np.empty(0, "float32") if y is None else y for y in outputs]  # None is an empty Mat.

        return run


Adapter = OpenCvAdapter
