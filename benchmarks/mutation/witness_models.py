"""Reads the models that show a mutant to be a real fault, whether or not padfuzz can draw them.

A file holds models in ONNX's text format. Each starts in the first column, and its further lines are
indented. A header, `<ir_version: ...>`, holds for all the models after it. Three things may be left out:

- The type of an output, which is then inferred.
- The declaration of a tensor whose name gives its value: see `value_of`. One that starts with `x` becomes
  a graph input, and any other an initializer.
- The data. An input that is declared is fed the value that its name gives, or else a made-up one.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from padfuzz.errors import InputError, PadfuzzError
from padfuzz.intake import from_memory
from padfuzz.interpreter import Invalid
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.measured import trial_for

OWN_FOLDER = Path(__file__).with_name("witnesses")
_SHAPED = re.compile(r"(?P<sort>[xw])_(?P<shape>\d+(x\d+)*)(_[a-z]+)?")
_LISTED = re.compile(r"(?P<sort>[insv])(?P<numbers>(_m?\d+)+)(_[a-z]+)?")
_STARTS_A_PART = re.compile(r"^(?=[^\s}{])", re.MULTILINE)
_HEADER = re.compile(r"<\s*ir_version")


def value_of(name: str) -> np.ndarray | None:
    """Returns the value that a tensor's name stands for, if any. A last word only tells twins apart.

    | Name | Value |
    |---|---|
    | `x_2x3` | floats of this shape, of both signs |
    | `w_2x3`, `w_2x3_b` | positive floats of this shape |
    | `i_0_m1`, `v_0_m1` | the int64 and the float vector [0, -1] |
    | `n_2`, `s_2` | the int64 and the float scalar 2 |
    """
    if shaped := _SHAPED.fullmatch(name):
        shape = [int(size) for size in shaped["shape"].split("x")]
        size = int(np.prod(shape))
        values = np.random.default_rng(zlib.crc32(name.encode())).permutation(size) + 2
        if shaped["sort"] == "x":
            values = 2 * values - size - 2
        return values.reshape(shape).astype(np.float32)
    if listed := _LISTED.fullmatch(name):
        numbers = [int(number) for number in listed["numbers"].replace("m", "-").split("_")[1:]]
        vector = np.array(numbers, np.int64 if listed["sort"] in "in" else np.float32)
        return vector.reshape(()) if listed["sort"] in "ns" else vector
    return None


def _declare_named_values(graph: onnx.GraphProto) -> None:
    declared = {value.name for value in (*graph.input, *graph.initializer)}
    for name in dict.fromkeys(name for node in graph.node for name in node.input):
        value = value_of(name)
        if name in declared or value is None:
            continue
        if name.startswith("x"):
            graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, value.shape))
        else:
            graph.initializer.append(numpy_helper.from_array(value, name))


def _trial(text: str) -> Trial:
    model = onnx.parser.parse_model(text)
    _declare_named_values(model.graph)
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
    for output, typed in zip(model.graph.output, inferred.graph.output, strict=True):
        if not output.HasField("type"):
            output.CopyFrom(typed)
    named = {value.name: value_of(value.name) for value in model.graph.input}
    submission = from_memory(model, {name: value for name, value in named.items() if value is not None})
    return trial_for(submission.as_written, submission.input_sets[0])


def _models_in(text: str) -> Iterator[tuple[str, str]]:
    """Yields the name and the whole text of each model in a file."""
    header = ""
    for part in _STARTS_A_PART.split(text):
        if _HEADER.match(part):
            header = part
        elif part.strip() and not part.startswith("#"):
            yield part.partition("(")[0].strip(), header + part


def read_witnesses(folder: Path) -> dict[str, Trial]:
    """Returns the trial of each model in a folder, by `FILE:GRAPH`. Raises InputError for a bad one."""
    files = sorted(folder.glob("*.onnxtxt"))
    if not files:
        raise InputError(f"There is no .onnxtxt file in {folder}.")
    trials = {}
    problems = []
    for file in files:
        for graph, text in _models_in(file.read_text("utf-8")):
            name = f"{file.stem}:{graph}"
            if name in trials:
                problems.append(f"{name}: two models have this name")
            try:
                trials[name] = _trial(text)
            except (
                onnx.parser.ParseError,
                onnx.shape_inference.InferenceError,
                PadfuzzError,
                Invalid,
            ) as error:
                problems.append(f"{name}: {error}")
    if problems:
        raise InputError("\n".join([f"Some models in {folder} cannot be used.", *problems]))
    return trials
