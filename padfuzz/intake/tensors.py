"""The tensors stored in a model or a .pb file, and their external data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from padfuzz.errors import InputError
from padfuzz.intake import files, limits
from padfuzz.model import walk


def stored(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every tensor, including those of attributes, subgraphs and functions."""
    yield from _in_graph(model.graph, 0)
    for function in model.functions:
        yield from _in_nodes(function.node, 0)


def _in_graph(graph: onnx.GraphProto, depth: int) -> Iterator[onnx.TensorProto]:
    if depth > limits.SUBGRAPH_DEPTH:
        raise InputError(f"The model nests subgraphs deeper than the limit of {limits.SUBGRAPH_DEPTH}.")
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _in_nodes(graph.node, depth)


def _in_nodes(nodes: Iterable[onnx.NodeProto], depth: int) -> Iterator[onnx.TensorProto]:
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
        has_one = attribute.HasField("sparse_tensor")
        sparse_tensors = [attribute.sparse_tensor] if has_one else attribute.sparse_tensors
        for sparse in sparse_tensors:
            yield from (sparse.values, sparse.indices)
        for graph in walk.graphs_in([attribute]):
            yield from _in_graph(graph, depth + 1)


def external(tensor: onnx.TensorProto) -> dict[str, str] | None:
    """A tensor's reference to its external data (location, offset, length), or None if it has none."""
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        return None
    return {str(entry.key): str(entry.value) for entry in tensor.external_data}


def load_external(tensors: Iterable[onnx.TensorProto], owner: Path) -> None:
    """Reads the tensors' external data into them. `owner` is the file that they come from.

    Every reference is checked, and the total is known, before the first byte is read.
    """
    pieces = []
    for tensor in tensors:
        entry = external(tensor)
        if entry is None:
            continue
        path = files.inside(owner.parent, entry.get("location", ""), owner)
        subject = f"the external data of {tensor.name!r}"
        if not path.is_file():
            raise InputError(f"{owner} keeps {subject} in {path}, which is missing. Put it beside the model.")
        size = files.vet(path, limits.FILE_BYTES)
        try:
            start = int(entry.get("offset", 0))
            length = int(entry.get("length", max(0, size - start)))
            if min(start, length) < 0:
                raise ValueError
        except ValueError as error:
            raise InputError(f"{owner} gives a bad offset or length for {subject}.") from error
        if start + length > size:
            raise InputError(
                f"{path} is truncated: it has {size:,} bytes, but {subject} ends at {start + length:,}."
            )
        pieces.append((tensor, path, start, length))
    total = owner.stat().st_size + sum(length for *_, length in pieces)
    limits.at_most(limits.FILE_BYTES, total, owner, "bytes with its external data")
    for tensor, path, start, length in pieces:
        with path.open("rb") as file:
            file.seek(start)
            tensor.raw_data = file.read(length)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def to_array(tensor: onnx.TensorProto, subject: object) -> np.ndarray:
    """A tensor as an array. Raises InputError, which names `subject`, if it is damaged or too large."""
    if external(tensor) is not None:
        raise InputError(f"{subject} has external data that is not loaded. Read the model with onnx.load.")
    limits.at_most(limits.RANK, len(tensor.dims), subject, "axes")
    limits.at_most(limits.FILE_BYTES, math.prod(tensor.dims), subject, "elements")
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError("a size is negative")
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise InputError(f"{subject} does not hold the tensor that it declares: {error}") from error
