"""Cutting some nodes out of a model, as a model of their own.

The nodes keep their attributes, weights and symbolic sizes, so that a target treats them as it does in the
whole. That is why the extraction of `onnx` or `onnx_ir`, which knows no computed values, is not used.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padfuzz.graphs.declarations import Feeds, declaration
from padfuzz.graphs.network import CONSTANTS_APART_SINCE, Network, Nodes


def is_finite(x: np.ndarray) -> bool:
    """Whether the array has no infinity and no NaN."""
    return x.dtype.kind != "f" or bool(np.isfinite(x).all())


def is_plain(array: np.ndarray) -> bool:
    """Whether the array has one of NumPy's own numeric or boolean types. A worker can be sent no other."""
    dtype = array.dtype
    # An array that came from another process has a copy of its type, which NumPy does not call built in.
    return dtype.kind in "biuf" and dtype.isnative and np.dtype(dtype.type).isbuiltin == 1


def _with_producers(network: Network, nodes: Nodes, values: Container[str], folded: Container[str]) -> Nodes:
    """The nodes, with those that compute their constants, or an operand that has no array, as a sequence."""
    found = set[int]()
    pending = list(nodes)
    while pending:
        i = pending.pop()
        if i in found:
            continue
        found.add(i)
        for name in network.reads[i]:
            stays_computed = name in network.constants and name not in folded
            if (stays_computed or name not in values) and name in network.producers:
                pending.append(network.producers[name])
    return tuple(sorted(found))


def _output(network: Network, name: str, values: Mapping[str, np.ndarray]) -> onnx.ValueInfoProto:
    """The declaration of an output of the cut: the model's own if that has a shape, or else its rank."""
    declared = network.declared.get(name)
    if declared and declared.type.tensor_type.HasField("shape"):
        return declared
    if name in values:
        return declaration(name, values[name], [None] * values[name].ndim)
    return onnx.ValueInfoProto(name=name)


def _forget_unbound_symbols(graph: onnx.GraphProto) -> None:
    """Clears each symbolic dimension that no input has.

    In the whole model an input gives each symbol its size. Here one may be left that no input has.
    """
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
    folded: Container[str] = (),
) -> tuple[onnx.ModelProto, Feeds]:
    """A model of these nodes and these outputs, and its inputs, which are taken from `values`.

    A computed constant brings along the nodes that compute it, unless it is in `folded`. Then it becomes an
    initializer.
    """
    whole = network.model
    nodes = _with_producers(network, nodes, values, folded)
    written = network.written_by(nodes)
    read = [x for x in dict.fromkeys(name for i in nodes for name in network.reads[i]) if x not in written]
    varying = [name for name in read if name not in network.constants]
    # What a target could fold in the whole model is an initializer here, unless no input would be left.
    graph_inputs = [name for name in varying if name not in network.foldable] or varying
    graph_inputs = [name for name in graph_inputs if is_plain(values[name])]
    model = helper.make_model(
        helper.make_graph([network.protos[i] for i in nodes], "block", [], []),
        opset_imports=whole.opset_import,
        ir_version=whole.ir_version,
        doc_string=whole.doc_string,
        functions=whole.functions,
    )
    graph = model.graph
    graph.input.extend(
        declaration(name, values[name], network.dims(name, values[name].shape)) for name in graph_inputs
    )
    for name in read:
        if name in network.sparse:
            graph.sparse_initializer.append(network.sparse[name])
        elif name in graph_inputs:
            if name in network.initializers:  # A target may take this default for the value that is fed.
                graph.initializer.append(network.initializers[name])
        else:
            if name in network.initializers and name in network.constants:
                graph.initializer.append(network.initializers[name])
            else:
                graph.initializer.append(numpy_helper.from_array(values[name], name))
            if name in network.inputs or whole.ir_version < CONSTANTS_APART_SINCE:
                graph.input.append(declaration(name, values[name], values[name].shape))
    graph.output.extend(_output(network, name, values) for name in outputs)
    inner = (name for i in nodes for name in network.writes[i] if name not in outputs)
    graph.value_info.extend(network.declared[name] for name in inner if name in network.declared)
    _forget_unbound_symbols(graph)
    return model, {name: values[name] for name in graph_inputs}
