"""Patches: the nodes that a rewrite of `ops/repairs` puts in place of one node, and applying them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padfuzz.graphs.connections import Connections
from padfuzz.graphs.declarations import declaration
from padfuzz.graphs.network import CONSTANTS_APART_SINCE, Namer, Network
from padfuzz.interpreter import Invalid, Undefined, Unknown
from padfuzz.interpreter.trial import Trial
from padfuzz.model.case import Node
from padfuzz.ops.core.values import MISFITS
from padfuzz.ops.repairs import REWRITES
from padfuzz.ops.repairs.site import Site, Unsuitable


class Patch(NamedTuple):
    """The replacement of one node. It can be applied to the whole model, or to nodes cut out of it."""

    output: str
    """The first output of the node that it replaces."""
    nodes: list[Node]
    constants: dict[str, np.ndarray]
    words: str
    """What its rewrite does, for the report."""


class _View:
    """A model and one trial of it, as a rewrite sees them."""

    def __init__(self, model: onnx.ModelProto, trial: Trial, fresh: Callable[[str], str]) -> None:
        self.network = Network(model, trial.case.inputs)
        self.opset = trial.case.opset
        self._fresh = fresh
        self.values = {name: np.asarray(x) for name, x in trial.truth.values.items()}

    def is_constant(self, name: str) -> bool:
        """Whether a value can never change. An initializer that is an input too is only a default."""
        network = self.network
        producer = network.producers.get(name)
        if producer is not None:
            return name in network.constants and all(map(self.is_constant, network.reads[producer]))
        replaceable = name in network.inputs and network.model.ir_version >= CONSTANTS_APART_SINCE
        return name in network.constants and not replaceable

    def is_fixed(self, name: str, axis: int) -> bool:
        """Whether an axis of a value has the same size on every input."""
        return isinstance(self.network.dims(name, self.values[name].shape)[axis], int)

    def maker(self, name: str) -> Node | None:
        """The node that computes a value, if any."""
        return self.network.nodes[self.network.producers[name]] if name in self.network.producers else None

    def fresh(self, stem: str) -> str:
        """A name that the model does not use."""
        return self._fresh(stem)


def patches_for(model: onnx.ModelProto, trial: Trial, namer: Namer) -> Iterator[Patch]:
    """The patch that each rewrite makes of each node that it suits."""
    view = _View(model, trial, namer)
    for rewrite in REWRITES:
        for i in reversed(view.network.live):  # The nodes that an output needs, from the last to the first.
            node = view.network.nodes[i]
            site = Site(view, node)  # type: ignore[arg-type]  # It collects the nodes that a rewrite adds.
            try:
                rewrite(site)
            except (Unsuitable, Invalid, Undefined, Unknown, *MISFITS):
                continue
            yield Patch(node.outputs[0], site.finished(), site.constants, str(rewrite.__doc__))


def _protos(patch: Patch, old: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The patch's nodes as protobuf.

    One of them inherits the replaced node's name and metadata: the last with its op type, or else the last of
    all. The others are named after their outputs, whose names `Site` has taken from the `Namer`.
    """
    heir = max(range(len(patch.nodes)), key=lambda i: (patch.nodes[i].op == old.op_type, i))
    protos = []
    for i, (op, inputs, outputs, attrs) in enumerate(patch.nodes):
        proto = onnx.NodeProto(name=f"{outputs[0]}_{op}" if old.name else "")
        if i == heir:
            proto.CopyFrom(old)
            del proto.input[:], proto.output[:], proto.attribute[:]
        proto.MergeFrom(helper.make_node(op, inputs, outputs, **attrs))
        protos.append(proto)
    return protos


def _read(graph: onnx.GraphProto) -> set[str]:
    """The values that a node reads, and the graph's outputs."""
    return {name for names in Connections(graph).reads for name in names} | {y.name for y in graph.output}


def _remove(items: Sequence, names: Collection[str]) -> None:
    """Deletes the items with these names from a repeated field."""
    for i in reversed(range(len(items))):
        if items[i].name in names:
            del items[i]  # type: ignore[attr-defined]


def patched(model: onnx.ModelProto, patches: Sequence[Patch]) -> onnx.ModelProto:
    """A copy of the model with these patches. Patches of nodes that it lacks are skipped."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    lists_initializers = model.ir_version < CONSTANTS_APART_SINCE
    once_read = _read(graph)
    for patch in patches:
        index = next((i for i, node in enumerate(graph.node) if node.output[:1] == [patch.output]), None)
        if index is None:
            continue
        protos = _protos(patch, graph.node[index])
        del graph.node[index]
        for proto in reversed(protos):
            graph.node.insert(index, proto)
        for name, x in patch.constants.items():
            graph.initializer.append(numpy_helper.from_array(x, name))
            if lists_initializers:
                graph.input.append(declaration(name, x, x.shape))
        once_read.update(x for node in patch.nodes for x in node.inputs)
    _remove_orphans(graph, once_read, lists_initializers=lists_initializers)
    return result


def _remove_orphans(graph: onnx.GraphProto, once_read: set[str], *, lists_initializers: bool) -> None:
    """Removes the nodes and constants that only replaced nodes read. What the user left unused stays."""
    while True:
        still_read = _read(graph)
        orphans = once_read - still_read
        unused = [
            i
            for i, node in enumerate(graph.node)
            if orphans.intersection(node.output) and still_read.isdisjoint(node.output)
        ]
        if not unused:
            break
        for i in reversed(unused):
            del graph.node[i]
    orphans -= {y for node in graph.node for y in node.output}
    if not lists_initializers:  # Then each graph input is part of the model's interface.
        orphans -= {info.name for info in graph.input}
    _remove(graph.input, orphans & {tensor.name for tensor in graph.initializer})
    _remove(graph.initializer, orphans)
    _remove(graph.value_info, orphans)
