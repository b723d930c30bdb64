"""Some nodes of a model as a model of their own, written as they are in the whole."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padfuzz.graphs.network import Network, Nodes, typed
from padfuzz.intake.signature import Feeds

CONSTANTS_APART_SINCE = 4
"""The IR version before which each initializer must be a graph input too."""


def is_finite(x: np.ndarray) -> bool:
    return x.dtype.kind != "f" or bool(np.isfinite(x).all())


def is_plain(array: np.ndarray) -> bool:
    """Whether a worker can be sent it."""
    return array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1


def _with_makers(network: Network, nodes: Nodes, values: Container[str], folded: Container[int]) -> Nodes:
    """With the nodes that make their constants, and those that make a value which cannot be fed."""
    found, pending = set[int](), list(nodes)
    while pending:
        if (i := pending.pop()) not in found:
            found.add(i)
            for name in network.reads[i]:
                maker = network.maker.get(name)
                written = name in network.constants and maker not in folded
                pending += [maker] if maker is not None and (written or name not in values) else []
    return tuple(sorted(found))


def _output(network: Network, name: str, values: Mapping[str, np.ndarray]) -> onnx.ValueInfoProto:
    declared = network.declared.get(name)
    if declared and declared.type.tensor_type.HasField("shape"):
        return declared
    if name in values:
        return typed(name, values[name], [None] * values[name].ndim)
    return onnx.ValueInfoProto(name=name)


def _forget_unbound_symbols(graph: onnx.GraphProto) -> None:
    """In the whole model an input gives each symbol its size. Here one may be left that no input has."""
    bound = {dim.dim_param for info in graph.input for dim in info.type.tensor_type.shape.dim}
    for info in (*graph.value_info, *graph.output):
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param and dim.dim_param not in bound:
                dim.Clear()


def cut(
    network: Network,
    nodes: Nodes,
    values: Mapping[str, np.ndarray],
    outputs: Sequence[str],
    folded: Container[int] = (),
) -> tuple[onnx.ModelProto, Feeds]:
    """The model and its inputs. The constants that the `folded` nodes make become initializers."""
    whole, nodes = network.model, _with_makers(network, nodes, values, folded)
    made = {name for i in nodes for name in network.makes[i]}
    read = [x for x in dict.fromkeys(name for i in nodes for name in network.reads[i]) if x not in made]
    varying = [name for name in read if name not in network.constants]
    fed = [name for name in varying if name not in network.settled] or varying
    fed = [name for name in fed if is_plain(values[name])]
    model = helper.make_model(
        helper.make_graph([network.protos[i] for i in nodes], "block", [], []),
        opset_imports=whole.opset_import,
        ir_version=whole.ir_version,
        doc_string=whole.doc_string,
        functions=whole.functions,
    )
    graph = model.graph
    graph.input.extend(typed(name, values[name], network.dims(name, values[name].shape)) for name in fed)
    for name in read:
        if name in network.sparse:
            graph.sparse_initializer.append(network.sparse[name])
        elif name not in fed:
            stored = name in network.initializers and name in network.constants
            graph.initializer.append(
                network.initializers[name] if stored else numpy_helper.from_array(values[name], name)
            )
            if name in network.inputs or whole.ir_version < CONSTANTS_APART_SINCE:
                graph.input.append(typed(name, values[name], values[name].shape))
    graph.output.extend(_output(network, name, values) for name in outputs)
    inner = (name for i in nodes for name in network.makes[i] if name not in outputs)
    graph.value_info.extend(network.declared[name] for name in inner if name in network.declared)
    _forget_unbound_symbols(graph)
    return model, {name: values[name] for name in fed}
