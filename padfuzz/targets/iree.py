"""IREE: its ONNX importer, its compiler for this machine's CPU, and its runtime."""

from __future__ import annotations

import importlib.metadata
import os
import re
import signal
import tempfile
from typing import TYPE_CHECKING, Any

from .base import BaseAdapter, Export, Info, Role
from .model_file import ParsedGraph

if TYPE_CHECKING:
    import numpy as np

    from .base import Runner

# IREE's guide to ONNX names this error as the sign of an op or a form that is not implemented.
REFUSALS = (
    (r"failed to legalize operation 'torch\.", "no lowering for this op or form"),
    ("No Op registered", "an unknown op"),
)


def compile_with_iree(model: bytes) -> Any:
    """Compiles a model as iree-import-onnx and iree-compile do, and returns the function that runs it."""
    from iree import compiler, runtime
    from iree.compiler.tools.import_onnx import __main__ as importer

    with tempfile.TemporaryDirectory() as folder:
        source = os.path.join(folder, "model.onnx")
        imported = os.path.join(folder, "model.mlir")
        with open(source, "wb") as file:
            file.write(model)
        importer.main(importer.parse_arguments([source, "-o", imported]))
        flags = ["--iree-llvmcpu-target-cpu=host", "--mlir-disable-threading"]
        try:
            binary = compiler.compile_file(imported, target_backends=["llvm-cpu"], extra_args=flags)
        except compiler.CompilerToolError as error:
            # If the compiler crashed, this process dies of the same signal, so that it shows as a crash.
            if death := re.search(r"Error code: -(\d+)", str(error)):
                signal.signal(int(death[1]), signal.SIG_DFL)
                signal.raise_signal(int(death[1]))
            first = re.search(r"error: (.*)", str(error))
            raise RuntimeError(first[1] if first else str(error)) from None
    module = runtime.load_vm_flatbuffer(binary, driver="local-sync")
    return module[module.vm_module.function_names[0].removesuffix("$async")]


def to_arrays(result: Any, dtypes: list[str]) -> list[Any]:
    """Converts a compiled function's result to a list of NumPy arrays.

    IREE's integers have no sign, so the outputs' declared `dtypes` say which are unsigned.
    """
    results = result if isinstance(result, (tuple, list)) else [result]
    arrays = [y.to_host().copy() for y in results]
    for i, y in enumerate(arrays):
        if i < len(dtypes) and dtypes[i] == f"u{y.dtype}":
            arrays[i] = y.view(dtypes[i])
    return arrays


def _output_types(model: bytes) -> list[str]:
    return [value.dtype.name for value in ParsedGraph(model).outputs()]


EXPORT = Export(
    r"""
def attempt():
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(make_model(), f"{folder}/model.onnx")
        importer.main(importer.parse_arguments([f"{folder}/model.onnx", "-o", f"{folder}/model.mlir"]))
        options = {"extra_args": ["--iree-llvmcpu-target-cpu=host", "--mlir-disable-threading"]}
{% if finding.kind == "crash" %}
        try:
            binary = compiler.compile_file(f"{folder}/model.mlir", target_backends=["llvm-cpu"], **options)
        except compiler.CompilerToolError as error:
            if "Error code: -" in str(error):  # The compiler was killed by a signal.
                raise SystemExit(str(error)) from None
            raise
{% else %}
        binary = compiler.compile_file(f"{folder}/model.mlir", target_backends=["llvm-cpu"], **options)
{% endif %}
    module = runtime.load_vm_flatbuffer(binary, driver="local-sync")
    function = module[module.vm_module.function_names[0].removesuffix("$async")]
{% if earlier %}
    function(*EARLIER_INPUTS.values())
{% endif %}
    result = function(*INPUTS.values())
    outputs = [y.to_host().copy() for y in (result if isinstance(result, (tuple, list)) else [result])]
{% if dtypes | select("in", ["uint8", "uint16", "uint32", "uint64"]) | list %}
    dtypes = {{ dtypes | python }}  # IREE's integers have no sign.
    return [y.view(dtype) if dtype == f"u{y.dtype}" else y for y, dtype in zip(outputs, dtypes)]
{% else %}
    return outputs
{% endif %}
""",
    (
        "tempfile",
        "from iree import compiler, runtime",
        "from iree.compiler.tools.import_onnx import __main__ as importer",
    ),
    facts=lambda model, passes: {"dtypes": _output_types(model), "exit_is_crash": True},
    wraps_errors=True,
)
INFO = Info(
    "iree",
    Role.RUNTIME,
    EXPORT,
    "iree-base-compiler",
    extras=("iree-base-runtime=={version}", "onnx"),
    refusals=REFUSALS,
    graph_dump=": %",
    slow=True,
    timeout=60.0,
    batch=8,
    spawns=True,
)


class IreeAdapter(BaseAdapter):
    """Compiles a model with IREE for this CPU, and runs it."""

    def __init__(self) -> None:
        import iree.compiler.tools.import_onnx.__main__
        import iree.runtime  # noqa: F401
        import onnx

        self.version = importlib.metadata.version(INFO.package)
        self.max_opset = onnx.defs.onnx_opset_version()
        self.max_ir = onnx.IR_VERSION

    def prepare(self, model: bytes, passes: list[str] | None) -> Runner:
        graph = ParsedGraph(model)
        if any(value.dtype == "float64" for value in (*graph.inputs(), *graph.outputs())):
            raise NotImplementedError("IREE computes float64 in float32")
        if graph.initializers().keys() & {value.name for value in graph.inputs()}:
            raise NotImplementedError("IREE cannot override the initializer of a graph input")
        function = compile_with_iree(model)

        def run(inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
            return to_arrays(function(*inputs.values()), _output_types(model))

        return run


Adapter = IreeAdapter
