"""MNN: its ONNX converter, and its Module API on the CPU in full precision.

`MNN.tools` is never imported: it installs packages and reports usage. The converter is called without it.
"""

from __future__ import annotations

import ctypes
import os
import re
import sys
import tempfile
from typing import TYPE_CHECKING, Any

import numpy as np

from .base import NO_REASON, BaseAdapter, Export, Info, Role
from .hints import is_threaded
from .model_file import ParsedGraph, refuse_overrides
from .native_log import native_log

if TYPE_CHECKING:
    from .base import Runner

# The converter prints that something is unsupported, and then carries on with another meaning.
_GAP = re.compile(r"^.*(?:not support|don't support|unsupport).*$", re.IGNORECASE | re.MULTILINE)
# The types that its Python API can carry.
_INPUT_TYPES = ("float32", "int32", "int64")
_OUTPUT_TYPES = ("float32", "int64")


def load_with_mnn(model: bytes, inputs: list[str], outputs: list[str], threads: int) -> Any:
    """Converts a model with these input and output names, and loads the result as a module."""
    import _tools
    import MNN

    with tempfile.TemporaryDirectory() as folder:
        source = os.path.join(folder, "model.onnx")
        converted = os.path.join(folder, "model.mnn")
        with open(source, "wb") as file:
            file.write(model)
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", source, "--MNNModel", converted])
        if not os.path.exists(converted):
            raise RuntimeError("the converter wrote no model" + NO_REASON)
        try:
            return MNN.nn.load_module_from_file(
                converted, inputs, outputs, precision_mode=MNN.expr.PrecisionMode.High, thread_num=threads
            )
        except SystemError:  # Its own message names only the temporary file.
            raise RuntimeError("the converted model does not load" + NO_REASON) from None


def run_with_mnn(module: Any, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """Runs a loaded module, and returns its outputs with ONNX's types and layout.

    MNN holds every integer in 32 bits, and may hand back a result in its own packed layout.
    """
    from MNN import expr

    arrays = [np.array(x, "float32" if x.dtype.kind == "f" else "int32") for x in inputs]
    feeds = [
        expr.const(x, list(x.shape), expr.NCHW, expr.float if x.dtype.kind == "f" else expr.int)
        for x in arrays
    ]
    results = [
        expr.convert(y, expr.NCHW) if y.data_format == expr.NC4HW4 else y for y in module.forward(feeds)
    ]
    if not results:
        raise RuntimeError("the module gave no output" + NO_REASON)
    if impossible := [y.shape for y in results if min(y.shape, default=0) < 0]:  # No array can have it.
        raise RuntimeError(f"the module gave an output of negative size, with the shape {impossible[0]}")
    types = ["int32" if y.dtype == expr.int else "float32" for y in results]
    outputs = [np.array(y.read()) if y.size else np.empty(y.shape, t) for y, t in zip(results, types)]
    return [y.astype("int64") if y.dtype == "int32" else y for y in outputs]


EXPORT = Export(
    """
def attempt():
    with tempfile.TemporaryDirectory() as folder:
        source, converted = pathlib.Path(folder, "model.onnx"), os.path.join(folder, "model.mnn")
        source.write_bytes(MODEL)
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", str(source), "--MNNModel", converted])
        if not os.path.exists(converted):
            raise RuntimeError("the converter wrote no model")
        settings = {"precision_mode": expr.PrecisionMode.High, "thread_num": {{ 4 if threaded else 1 }}}
{% if "does not load" in finding.message %}
        try:
            module = nn.load_module_from_file(converted, list(INPUTS), {{ outputs | python }}, **settings)
        except SystemError as error:
            raise RuntimeError("the converted model does not load") from error
{% else %}
        module = nn.load_module_from_file(converted, list(INPUTS), {{ outputs | python }}, **settings)
{% endif %}
    for inputs in [{{ "EARLIER_INPUTS, " if earlier }}INPUTS]:  # MNN holds every integer in 32 bits.
        arrays = [np.array(x, "float32" if x.dtype.kind == "f" else "int32") for x in inputs.values()]
        kind = {"f": expr.float, "i": expr.int}
        results = module.forward([expr.const(x, [*x.shape], expr.NCHW, kind[x.dtype.kind]) for x in arrays])
{% filter indent(first=true) %}
{% include "mnn_results.py.jinja" %}
{% endfilter %}
    types = ["int32" if y.dtype == expr.int else "float32" for y in results]
    outputs = [np.array(y.read()) if y.size else np.empty(y.shape, t) for y, t in zip(results, types)]
    return [y.astype("int64") if y.dtype == "int32" else y for y in outputs]
""",
    ("os", "pathlib", "tempfile", "_tools", "from MNN import expr, nn"),
    'sys.modules["MNN.tools"] = None  # It reports usage.',
    has_onnx=False,
)
INFO = Info(
    "mnn",
    Role.RUNTIME,
    EXPORT,
    "mnn",
    left_out=("aliyun-log-python-sdk",),
    unlike_default="in its high precision mode, though its default may use lower precision",
    fork_per_case=True,
    large_tiles=("Conv",),
)


def _call_checking_log(function: Any, *arguments: Any) -> Any:
    """Calls a function, and raises NotImplementedError if MNN prints that something is unsupported."""
    with native_log(1) as printed, native_log(2) as complained:
        try:
            return function(*arguments)
        finally:
            ctypes.CDLL(None).fflush(None)  # C buffers its standard output.
            if gap := _GAP.search(printed() + complained()):
                without_time_and_file = re.sub(r"^\[[\d:]+\] \S*:\d+: ", "", gap[0])
                raise NotImplementedError(without_time_and_file.strip())


class MnnAdapter(BaseAdapter):
    """Converts a model to MNN's format, and runs it."""

    def __init__(self) -> None:
        sys.modules["MNN.tools"] = None  # type: ignore[assignment]
        import _tools  # noqa: F401  (a worker's copies then need not import it)
        import MNN

        self.version = MNN.version()

    def prepare(self, model: bytes, passes: list[str] | None) -> Runner:
        graph = ParsedGraph(model)
        initializers = graph.initializers()
        required = [value for value in graph.inputs() if value.name not in initializers]
        has_other_input = any(value.dtype.name not in _INPUT_TYPES for value in required)
        if has_other_input or any(value.dtype.name not in _OUTPUT_TYPES for value in graph.outputs()):
            raise NotImplementedError("MNN's Python API carries only float32 and indices")
        names = [value.name for value in required]
        outputs = [value.name for value in graph.outputs()]
        threads = 4 if is_threaded(model) else 1
        module = _call_checking_log(load_with_mnn, model, names, outputs, threads)

        def run(inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
            refuse_overrides(model, inputs, "MNN")
            if any(x.dtype == "int64" and (x != x.astype("int32")).any() for x in inputs.values()):
                raise NotImplementedError("MNN holds integers in 32 bits")
            return _call_checking_log(run_with_mnn, module, list(inputs.values()))

        return run


Adapter = MnnAdapter
