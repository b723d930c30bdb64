"""Making a failing model smaller without knowing its ops. The caller tells which edits leave it valid."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from padfuzz.graphs.declarations import Feeds, declaration, size_of
from padfuzz.model.walk import all_nodes, all_subgraphs, subgraph_declarations

_MOST_CALLS = 300  # Halving four axes of 224, each in either half, takes about 60.
_PLAIN_DIGITS = (0, 1, 2)


class FedModel(NamedTuple):
    """A model and its inputs."""

    model: onnx.ModelProto
    inputs: Feeds


def _copy(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def _graphs(model: onnx.ModelProto) -> list[onnx.GraphProto]:
    return [model.graph, *all_subgraphs(model.graph.node)]


def _weights(model: onnx.ModelProto) -> Feeds:
    """The initializers that hold data. A list of whole numbers is a shape, axes or the like."""
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    return {name: x for name, x in arrays.items() if x.ndim > 1 or (x.ndim and x.dtype != np.int64)}


def with_arrays(example: FedModel, arrays: Feeds) -> FedModel:
    """With these inputs and initializers. The sizes that were declared for other values become unknown."""
    model = _copy(example.model)
    graph = model.graph
    for tensor in graph.initializer:
        if tensor.name in arrays and tensor.name not in example.inputs:
            tensor.CopyFrom(numpy_helper.from_array(arrays[tensor.name], tensor.name))
    for info in graph.input:
        if info.name in arrays:
            declared = zip(info.type.tensor_type.shape.dim, arrays[info.name].shape, strict=True)
            dims = [size if size_of(dim) is not None else dim.dim_param or None for dim, size in declared]
            info.CopyFrom(declaration(info.name, arrays[info.name], dims))
    for info in (*graph.output, *graph.value_info, *subgraph_declarations(graph.node)):
        for dim in info.type.tensor_type.shape.dim:
            dim.Clear()
    return FedModel(model, {name: arrays.get(name, x) for name, x in example.inputs.items()})


def _cropped(example: FedModel) -> Iterator[FedModel]:
    """With axes of one size cut short: all of them, as channels must be, or those at one position."""
    arrays = _weights(example.model) | example.inputs
    sizes = sorted({size for x in arrays.values() for size in x.shape if size > 1}, reverse=True)
    for size in sizes:
        axes = [(name, axis) for name, x in arrays.items() for axis, n in enumerate(x.shape) if n == size]
        groups = [axes, *([pair for pair in axes if pair[1] == axis] for _, axis in axes)]
        groups += [[pair] for pair in axes if pair[0] in example.inputs]
        half = (size + 1) // 2
        for group in dict.fromkeys(map(tuple, groups)):
            for kept in dict.fromkeys(
                (range(half), range(size - half, size), range(size - 1), range(1, size))
            ):
                smaller = dict[str, np.ndarray]()
                for name, axis in group:
                    smaller[name] = smaller.get(name, arrays[name]).take(kept, axis)
                yield with_arrays(example, smaller)


def _without_an_attribute(example: FedModel) -> Iterator[FedModel]:
    for i, node in enumerate(example.model.graph.node):
        for position in range(len(node.attribute)):
            model = _copy(example.model)
            del model.graph.node[i].attribute[position]
            yield FedModel(model, example.inputs)


def _with_plainer_values(example: FedModel) -> Iterator[FedModel]:
    for name, x in (_weights(example.model) | example.inputs).items():
        for digits in _PLAIN_DIGITS if x.dtype.kind == "f" else ():
            with np.errstate(all="ignore"):
                rounded = np.asarray(np.round(x, digits))
            if np.array_equal(rounded, x, equal_nan=True):
                break
            plainer = with_arrays(example, {name: rounded})
            # The shapes are the same, so what was declared of them stays.
            model = _copy(example.model)
            del model.graph.initializer[:]
            model.graph.initializer.extend(plainer.model.graph.initializer)
            yield FedModel(model, plainer.inputs)


def _with_plain_names(example: FedModel) -> FedModel:
    """Without the user's names, comments and metadata, and without the opsets that no node uses."""
    model = _copy(example.model)
    names, graph = {"": ""}, model.graph
    graphs = _graphs(model)
    groups = {
        "w": [tensor.name for each in graphs for tensor in each.initializer],
        "x": [info.name for info in graph.input],
        "y": [info.name for info in graph.output],
        "t": [name for each in graphs for node in each.node for name in node.output],
        "s": [info.name for each in graphs for info in each.input],
    }
    for stem, group in groups.items():
        unnamed = [name for name in dict.fromkeys(group) if name not in names]
        names |= {name: f"{stem}{i or ''}" for i, name in enumerate(unnamed)}
    symbols: dict[str, str] = {}
    for each in graphs:
        each.name, each.doc_string = "padfuzz", ""
        for named in (*each.input, *each.output, *each.value_info, *each.initializer):
            named.name, named.doc_string = names.get(named.name, named.name), ""
            named.ClearField("metadata_props")
        for info in (*each.input, *each.output, *each.value_info):
            for dim in (dim for dim in info.type.tensor_type.shape.dim if dim.dim_param):
                dim.dim_param = symbols.setdefault(dim.dim_param, f"n{len(symbols) or ''}")
        for node in each.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names[name] for name in node.output]
            for field in ("name", "doc_string", "metadata_props"):
                node.ClearField(field)
    for field in ("doc_string", "metadata_props", "producer_name", "producer_version", "domain"):
        model.ClearField(field)
    if not model.functions:
        used = {"", "ai.onnx", *(node.domain for node in all_nodes(graph.node))}
        for entry in [entry for entry in model.opset_import if entry.domain not in used]:
            model.opset_import.remove(entry)
    return FedModel(model, {names[name]: x for name, x in example.inputs.items()})


def minimize_model(example: FedModel, still_fails: Callable[[FedModel], bool]) -> FedModel:
    """Deterministic. Each accepted edit leaves fewer elements, attributes or digits, so it ends."""
    calls = 0
    for propose in (_cropped, _without_an_attribute, _cropped, _with_plainer_values):
        improved = True
        while improved:
            improved = False
            for candidate in propose(example):
                if (calls := calls + 1) > _MOST_CALLS:
                    break
                if still_fails(candidate):
                    example, improved = candidate, True
                    break
    renamed = _with_plain_names(example)
    return renamed if still_fails(renamed) else example
