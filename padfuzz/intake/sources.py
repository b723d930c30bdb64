"""The two entries to this package: `load` for a path of any kind, and `from_memory` for objects."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

from padfuzz.errors import InputError, InputsNeeded
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import archive, arrays, files, folder, model_check, script
from padfuzz.intake.models import read_model
from padfuzz.intake.signature import graph_inputs_of, required
from padfuzz.intake.submission import Submission, complete


def load(
    path: str | os.PathLike[str],
    inputs: Sequence[str] = (),
    shapes: Sequence[str] = (),
    run_script: bool = False,
    *,
    realistic: bool = False,
) -> Submission:
    """Reads a model and its inputs from a file, a folder, a zip file or a script.

    `inputs` and `shapes` are the `--input` and `--shape` options as typed. Raises only InputError.

    With `realistic`, symbolic dimensions get the sizes of real use, and `other_size` is filled in.
    """
    source = Path(path)
    try:
        with files.recording() as paths:
            if source.suffix.lower() != ".zip" or source.is_dir():
                submission = _load(source, inputs, shapes, run_script, realistic)
            else:
                with tempfile.TemporaryDirectory(prefix="padfuzz-") as scratch:
                    archive.unpack(source, Path(scratch))
                    try:
                        submission = _load(Path(scratch), inputs, shapes, run_script, realistic)
                    except InputError as error:
                        raise InputError(str(error).replace(scratch, str(source))) from error
        # Temporary copies are gone by now.
        return submission._replace(files=frozenset(filter(os.path.isfile, paths)))
    except FileNotFoundError as error:
        raise InputError(f"{error.filename} does not exist.") from error
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or source}: {error.strerror}.") from error


def _load(
    source: Path, inputs: Sequence[str], shapes: Sequence[str], run_script: bool, realistic: bool
) -> Submission:
    """Reads anything but a zip file. Values from `--input` override those that come with the model."""
    notices: list[str] = []
    root = source if source.is_dir() else None
    if root:
        script_file = folder.find(root, "script", ".py") if run_script else None
        source = script_file or folder.find_model(root)
    suffix = source.suffix.lower()
    captured: list[Feeds] = []
    if suffix == ".py":
        if not run_script:
            raise InputError(
                f"{source} is a script, which padfuzz runs only with --run-script. Read it first."
            )
        model, captured = script.capture(source, notices)
    elif suffix in (".npy", ".npz", ".json"):
        raise InputsNeeded(
            f"{source} holds values, not a model.", "Give the model, and this file with --input."
        )
    else:
        model = read_model(source)
    model_check.check(model, notices)
    graph_inputs = graph_inputs_of(model.graph)
    options = arrays.read_options(inputs, graph_inputs)
    given: list[Feeds] = []
    if not options or set(required(graph_inputs)) - options.keys():
        given = [arrays.as_feeds(feeds, graph_inputs, source) for feeds in captured]
        if root and not given:
            given = folder.data_sets(root, source, graph_inputs)
        if root and not given:
            given = [folder.loose_inputs(root, graph_inputs, options, notices)]
    return complete(model, [feeds | options for feeds in given or [{}]], shapes, notices, realistic=realistic)


def from_memory(model: onnx.ModelProto, inputs: Mapping[str, Any] | None = None) -> Submission:
    """The submission of a model and inputs that are given as objects.

    It works on copies. Inputs that are left out are made up.
    """
    if not isinstance(model, onnx.ModelProto):
        raise InputError(f"The model must be an onnx.ModelProto, not {type(model).__name__}.")
    if not isinstance(inputs, Mapping | None):
        raise InputError(f"The inputs must be a dict of arrays by name, not {type(inputs).__name__}.")
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    notices: list[str] = []
    model_check.check(copy, notices)
    return complete(copy, [arrays.as_feeds(inputs or {}, graph_inputs_of(copy.graph), "inputs")], (), notices)
