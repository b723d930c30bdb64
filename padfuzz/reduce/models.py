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
_PLAIN_DIGITS = (0, 1, 2)  # The decimals to which values are rounded, the fewest first.


class ModelWithInputs(NamedTuple):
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


def with_arrays(example: ModelWithInputs, arrays: Feeds) -> ModelWithInputs:
    """A copy with these inputs and initializers. The sizes declared for other values become unknown."""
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
    return ModelWithInputs(model, {name: arrays.get(name, x) for name, x in example.inputs.items()})


def _cropped(example: ModelWithInputs) -> Iterator[ModelWithInputs]:
    """The example with some axes of one size cut short, the longest first.

    It tries all the axes of that size together, as channels must be cut, then those at one position, and then
    each axis of an input alone.
    """
    arrays = _weights(example.model) | example.inputs
    sizes = sorted({size for x in arrays.values() for size in x.shape if size > 1}, reverse=True)
    for size in sizes:
        axes = [(name, axis) for name, x in arrays.items() for axis, n in enumerate(x.shape) if n == size]
        groups = [axes]
        for _, position in axes:
            groups.append([(name, axis) for name, axis in axes if axis == position])
        groups += [[(name, axis)] for name, axis in axes if name in example.inputs]
        half = (size + 1) // 2
        crops = (range(half), range(size - half, size), range(size - 1), range(1, size))
        for group in dict.fromkeys(map(tuple, groups)):
            for kept in dict.fromkeys(crops):
                smaller: Feeds = {}
                for name, axis in group:
                    smaller[name] = smaller.get(name, arrays[name]).take(kept, axis)
                yield with_arrays(example, smaller)


def _without_an_attribute(example: ModelWithInputs) -> Iterator[ModelWithInputs]:
    for i, node in enumerate(example.model.graph.node):
        for position in range(len(node.attribute)):
            model = _copy(example.model)
            del model.graph.node[i].attribute[position]
            yield ModelWithInputs(model, example.inputs)


def _with_plainer_values(example: ModelWithInputs) -> Iterator[ModelWithInputs]:
    """The example with one float input or weight rounded to few decimals."""
    for name, x in (_weights(example.model) | example.inputs).items():
        if x.dtype.kind != "f":
            continue
        for digits in _PLAIN_DIGITS:
            with np.errstate(all="ignore"):
                rounded = np.asarray(np.round(x, digits))
            if np.array_equal(rounded, x, equal_nan=True):
                break
            plainer = with_arrays(example, {name: rounded})
            # The shapes are the same, so what was declared of them stays.
            model = _copy(example.model)
            del model.graph.initializer[:]
            model.graph.initializer.extend(plainer.model.graph.initializer)
            yield ModelWithInputs(model, plainer.inputs)


def _plain_names(model: onnx.ModelProto) -> dict[str, str]:
    """A short new name for each value, by its old one: w, w1, w2 for weights, x for inputs, and so on."""
    graphs = _graphs(model)
    by_stem = {
        "w": [tensor.name for each in graphs for tensor in each.initializer],
        "x": [info.name for info in model.graph.input],
        "y": [info.name for info in model.graph.output],
        "t": [name for each in graphs for node in each.node for name in node.output],
        "s": [info.name for each in graphs for info in each.input],
    }
    names = {"": ""}  # An operand that is left out stays so.
    for stem, old_names in by_stem.items():
        unnamed = [name for name in dict.fromkeys(old_names) if name not in names]
        names |= {name: f"{stem}{i or ''}" for i, name in enumerate(unnamed)}
    return names


def _with_plain_names(example: ModelWithInputs) -> ModelWithInputs:
    """A copy without the user's names, comments and metadata, and without the opsets that no node uses."""
    model = _copy(example.model)
    names = _plain_names(model)
    symbols: dict[str, str] = {}
    for each in _graphs(model):
        each.name = "padfuzz"
        each.doc_string = ""
        for named in (*each.input, *each.output, *each.value_info, *each.initializer):
            named.name = names.get(named.name, named.name)
            named.doc_string = ""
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
        used = {"", "ai.onnx", *(node.domain for node in all_nodes(model.graph.node))}
        for entry in [entry for entry in model.opset_import if entry.domain not in used]:
            model.opset_import.remove(entry)
    return ModelWithInputs(model, {names[name]: x for name, x in example.inputs.items()})


def minimize_model(
    example: ModelWithInputs, still_fails: Callable[[ModelWithInputs], bool]
) -> ModelWithInputs:
    """The smallest form of a model that still fails, as far as cropping and simplifying find one.

    It is deterministic. Each accepted edit leaves fewer elements, attributes or digits, so it ends.
    """
    calls = 0
    for propose in (_cropped, _without_an_attribute, _cropped, _with_plainer_values):
        improved = True
        while improved:
            improved = False
            for candidate in propose(example):
                calls += 1
                if calls > _MOST_CALLS:
                    break
                if still_fails(candidate):
                    example = candidate
                    improved = True
                    break
    renamed = _with_plain_names(example)
    return renamed if still_fails(renamed) else example
