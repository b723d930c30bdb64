"""Reading a model as it is written.

`intake.load` also makes up inputs, repairs declarations and refuses a model that cannot run. For the second
file of a comparison, each of those would hide a difference.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import onnx

from padfuzz.errors import InputError
from padfuzz.graphs.declarations import forget_shape
from padfuzz.intake import archive, folder, model_check, script
from padfuzz.intake.functions import inlined
from padfuzz.intake.models import read_model
from padfuzz.model.walk import subgraph_declarations


def read_as_written(path: Path, run_script: bool, notices: list[str]) -> onnx.ModelProto:
    """The model in a file, a folder, a zip file or a script. Raises only InputError."""
    try:
        if path.suffix.lower() != ".zip" or path.is_dir():
            return _read(path, run_script, notices)
        with tempfile.TemporaryDirectory(prefix="padfuzz-") as scratch:
            archive.unpack(path, Path(scratch))
            try:
                return _read(Path(scratch), run_script, notices)
            except InputError as error:
                raise InputError(str(error).replace(scratch, str(path))) from error
    except FileNotFoundError as error:
        raise InputError(f"{error.filename} does not exist.") from error
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error


def _read(path: Path, run_script: bool, notices: list[str]) -> onnx.ModelProto:
    if path.is_dir():
        script_file = folder.find(path, "script", ".py") if run_script else None
        path = script_file or folder.find_model(path)
    if path.suffix.lower() != ".py":
        model = read_model(path)
    elif run_script:
        model, _ = script.capture(path, notices)
    else:
        raise InputError(f"{path} is a script, which padfuzz runs only with --run-script. Read it first.")
    try:
        model_check.check(model, notices)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return model


def undeclared(written: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with its functions inlined, and without the declarations that may be stale."""
    model = onnx.ModelProto()
    model.CopyFrom(inlined(written))
    del model.graph.value_info[:]
    for info in (*model.graph.output, *subgraph_declarations(model.graph.node)):
        forget_shape(info)
    return model
