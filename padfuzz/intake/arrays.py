"""Reading input files (.npy, .npz, .pb, .json), and matching their values to the graph's inputs."""

from __future__ import annotations

import math
import os
import tokenize
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from numpy.lib import format as npy

from padfuzz.errors import InputError
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import archive, files, limits, tensors
from padfuzz.intake.json_values import from_lists, read_json
from padfuzz.intake.signature import GraphInput, input_named, required

SUFFIXES = (".npy", ".npz", ".pb", ".json")


def _read_npy(file: IO[bytes], size: int, subject: object) -> np.ndarray:
    """Reads one array. Its header is checked first, because NumPy allocates whatever that declares."""
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError(
                f"{subject} holds pickled objects, which padfuzz never loads. Save plain arrays."
            )
        wanted = math.prod(shape) * max(1, dtype.itemsize)
        limits.at_most(limits.FILE_BYTES, wanted, subject, "bytes according to its header")
        if wanted > size - file.tell():
            raise InputError(
                f"{subject} is truncated: it has {size - file.tell():,} of {wanted:,} bytes of data."
            )
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise InputError(f"{subject} is truncated, damaged or not a .npy file: {error}") from error


def read_tensor(path: Path) -> tuple[str, np.ndarray]:
    """The name and the array of a TensorProto file."""
    try:
        tensor = onnx.TensorProto.FromString(files.read_bytes(path))
    except DecodeError as error:
        raise InputError(f"{path} is truncated, damaged or not an ONNX TensorProto.") from error
    tensors.load_external([tensor], path)
    return tensor.name, tensors.to_array(tensor, path).copy()


def read_values(path: Path, graph_inputs: Mapping[str, GraphInput]) -> dict[str, Any]:
    """The arrays or nested lists in a file, by name. The name is empty for a file's one unnamed value."""
    match path.suffix.lower():
        case ".npy":
            size = files.vet(path, limits.FILE_BYTES)
            with path.open("rb") as file:
                return {"": _read_npy(file, size, path)}
        case ".npz":
            found = {}
            with archive.opened(path) as bundle:
                for member in bundle.infolist():
                    with bundle.open(member) as stream:
                        array = _read_npy(stream, member.file_size, f"{member.filename!r} in {path}")
                    found[member.filename.removesuffix(".npy")] = array
            # numpy.savez numbers the arrays that it is given without names.
            by_position = {f"arr_{i}": name for i, name in enumerate(required(graph_inputs))}
            return {key if key in graph_inputs else by_position.get(key, key): x for key, x in found.items()}
        case ".pb":
            name, array = read_tensor(path)
            return {name if name in graph_inputs else "": array}
        case ".json":
            document = read_json(path)
            return document if isinstance(document, dict) else {"": document}
    raise InputError(f"Cannot read input values from {path}. Use one of {', '.join(SUFFIXES)}.")


def as_feeds(values: Mapping[str, Any], graph_inputs: Mapping[str, GraphInput], source: object) -> Feeds:
    """The values as arrays. Nested lists get the element type of their graph input."""
    feeds = {}
    for name, value in values.items():
        graph_input = input_named(graph_inputs, name)
        is_array = isinstance(value, np.ndarray | np.generic)
        feeds[name] = np.asarray(value) if is_array else from_lists(value, graph_input, source)
    return feeds


def read_options(options: Sequence[str], graph_inputs: Mapping[str, GraphInput]) -> Feeds:
    """The values that the `--input` options give, by graph input."""
    feeds: Feeds = {}
    for option in options:
        name, path = _split(option, graph_inputs)
        values = read_values(path, graph_inputs)
        if not values:
            raise InputError(f"{path} holds no input values.")
        if name:
            input_named(graph_inputs, name)
            if name not in values and len(values) > 1:
                raise InputError(f"{path} has no value named {name!r}. It has: {', '.join(values)}.")
            values = {name: values[name] if name in values else values.popitem()[1]}
        elif "" in values:
            names = required(graph_inputs)
            if len(names) != 1:
                raise InputError(
                    f"Say which input {path} is for, with --input NAME=FILE. The model takes {names}."
                )
            values[names[0]] = values.pop("")
        if twice := values.keys() & feeds.keys():
            raise InputError(f"The input {min(twice)!r} is given twice, the second time in {path}.")
        feeds |= as_feeds(values, graph_inputs, path)
    return feeds


def _split(option: str, graph_inputs: Mapping[str, GraphInput]) -> tuple[str, Path]:
    """The name and the path in `[NAME=]PATH`. Names and paths may both hold an equals sign."""
    name = max((name for name in graph_inputs if option.startswith(f"{name}=")), key=len, default="")
    if not name and "=" in option and not Path(option).exists():
        name = option.partition("=")[0]
    # A shell does not expand a tilde that follows NAME=.
    path = option.removeprefix(f"{name}=") if name else option
    return name, Path(os.path.expanduser(path))
