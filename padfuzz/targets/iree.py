"""IREE: its ONNX importer, its compiler for this machine's CPU, and its runtime."""

from __future__ import annotations

import importlib.metadata
import os
import re
import signal
import tempfile
from typing import TYPE_CHECKING, Any

from .base import BaseAdapter, Export, Info, Role, source_of
from .model_file import Graph

if TYPE_CHECKING:
    import numpy as np

    from .base import Runner

# IREE's guide to ONNX names this error as the sign of an op or a form that is not implemented.
REFUSALS = (
    (r"failed to legalize operation 'torch\.", "no lowering for this op or form"),
    ("No Op registered", "an unknown op"),
)


def compile_with_iree(model: bytes) -> Any:
    """What iree-import-onnx and iree-compile do. Returns the model's function."""
    from iree import compiler, runtime
    from iree.compiler.tools.import_onnx import __main__ as importer

    with tempfile.TemporaryDirectory() as folder:
        source, imported = os.path.join(folder, "model.onnx"), os.path.join(folder, "model.mlir")
        with open(source, "wb") as file:
            file.write(model)
        importer.main(importer.parse_arguments([source, "-o", imported]))
        flags = ["--iree-llvmcpu-target-cpu=host", "--mlir-disable-threading"]
        try:
            binary = compiler.compile_file(imported, target_backends=["llvm-cpu"], extra_args=flags)
        except compiler.CompilerToolError as error:
            if death := re.search(r"Error code: -(\d+)", str(error)):  # Its crash is the crash of the whole.
                signal.signal(int(death[1]), signal.SIG_DFL)
                signal.raise_signal(int(death[1]))
            first = re.search(r"error: (.*)", str(error))
            raise RuntimeError(first[1] if first else str(error)) from None
    module = runtime.load_vm_flatbuffer(binary, driver="local-sync")
    return module[module.vm_module.function_names[0].removesuffix("$async")]


def to_arrays(result: Any, dtypes: list[str]) -> list[Any]:
    """IREE's integers have no sign, so the model's declaration says which are unsigned."""
    arrays = [y.to_host().copy() for y in (result if isinstance(result, (tuple, list)) else [result])]
    return [y.view(dtypes[i]) if dtypes[i : i + 1] == [f"u{y.dtype}"] else y for i, y in enumerate(arrays)]


def _output_types(model: bytes) -> list[str]:
    return [value.dtype.name for value in Graph(model).outputs()]


EXPORT = Export(
    """
{{ helpers }}

def attempt():
    function = compile_with_iree(make_model().SerializeToString())
{% if earlier %}
    function(*EARLIER_INPUTS.values())
{% endif %}
    return to_arrays(function(*INPUTS.values()), {{ dtypes | python }})
""",
    ("re", "signal", "tempfile", "from typing import Any"),
    facts=lambda model, passes: {
        "helpers": source_of(compile_with_iree, to_arrays),
        "dtypes": _output_types(model),
    },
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


class Adapter(BaseAdapter):
    def __init__(self) -> None:
        import iree.compiler.tools.import_onnx.__main__
        import iree.runtime  # noqa: F401
        import onnx

        self.version = importlib.metadata.version(INFO.package)
        self.max_opset, self.max_ir = onnx.defs.onnx_opset_version(), onnx.IR_VERSION

    def prepare(self, model: bytes, passes: list[str] | None) -> Runner:
        graph = Graph(model)
        if any(value.dtype == "float64" for value in (*graph.inputs(), *graph.outputs())):
            raise NotImplementedError("IREE computes float64 in float32")
        if graph.initializers().keys() & {value.name for value in graph.inputs()}:
            raise NotImplementedError("IREE cannot feed an input that has an initializer")
        function = compile_with_iree(model)

        def run(inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
            return to_arrays(function(*inputs.values()), _output_types(model))

        return run
