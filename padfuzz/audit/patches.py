"""A rewrite's result, which can be put into a part of a model or into the whole."""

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
    output: str
    """The first output of the node that it replaces."""
    nodes: list[Node]
    constants: dict[str, np.ndarray]
    words: str


class _View:
    """A model and one trial of it, as a rewrite sees them."""

    def __init__(self, model: onnx.ModelProto, trial: Trial, fresh: Callable[[str], str]) -> None:
        self.network, self.opset, self._fresh = Network(model, trial.case.inputs), trial.case.opset, fresh
        self.values = {name: np.asarray(x) for name, x in trial.truth.values.items()}

    def is_constant(self, name: str) -> bool:
        """An initializer that is an input too is only a default."""
        network = self.network
        if (maker := network.maker.get(name)) is not None:
            return name in network.constants and all(map(self.is_constant, network.reads[maker]))
        replaceable = name in network.inputs and network.model.ir_version >= CONSTANTS_APART_SINCE
        return name in network.constants and not replaceable

    def is_fixed(self, name: str, axis: int) -> bool:
        return isinstance(self.network.dims(name, self.values[name].shape)[axis], int)

    def maker(self, name: str) -> Node | None:
        return self.network.nodes[self.network.maker[name]] if name in self.network.maker else None

    def fresh(self, stem: str) -> str:
        return self._fresh(stem)


def patches_for(model: onnx.ModelProto, trial: Trial, namer: Namer) -> Iterator[Patch]:
    """Each rewrite of each node that it suits."""
    view = _View(model, trial, namer)
    for rewrite in REWRITES:
        for i in reversed(view.network.live):
            site = Site(view, node := view.network.nodes[i])  # type: ignore[arg-type]
            try:
                rewrite(site)
            except (Unsuitable, Invalid, Undefined, Unknown, *MISFITS):
                continue
            yield Patch(node.outputs[0], site.finished(), site.constants, str(rewrite.__doc__))


def _protos(patch: Patch, old: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The last node of the old op, or else the last node, has the old one's name and metadata."""
    heir = max(range(len(patch.nodes)), key=lambda i: (patch.nodes[i].op == old.op_type, i))
    protos = []
    for i, (op, inputs, outputs, attrs) in enumerate(patch.nodes):
        proto = onnx.NodeProto(name=old.name and outputs[0] + f"_{op}")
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
    for i in reversed(range(len(items))):
        if items[i].name in names:
            del items[i]  # type: ignore[attr-defined]


def patched(model: onnx.ModelProto, patches: Sequence[Patch]) -> onnx.ModelProto:
    """A copy. Patches of nodes that it lacks are passed over. What only replaced nodes read is removed."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph, listed = result.graph, model.ir_version < CONSTANTS_APART_SINCE
    read = _read(graph)
    for patch in patches:
        place = next((i for i, node in enumerate(graph.node) if node.output[:1] == [patch.output]), None)
        if place is None:
            continue
        protos = _protos(patch, graph.node[place])
        del graph.node[place]
        for proto in reversed(protos):
            graph.node.insert(place, proto)
        for name, x in patch.constants.items():
            graph.initializer.append(numpy_helper.from_array(x, name))
            graph.input.extend([declaration(name, x, x.shape)] * listed)
        read.update(x for node in patch.nodes for x in node.inputs)
    while True:
        still = _read(graph)
        unread = read - still
        idle = [i for i, n in enumerate(graph.node) if unread & set(n.output) and not still & set(n.output)]
        if not idle:
            break
        for i in reversed(idle):
            del graph.node[i]
    kept = {y for node in graph.node for y in node.output} | {info.name for info in graph.input if not listed}
    gone = read - still - kept
    _remove(graph.input, gone & {tensor.name for tensor in graph.initializer})
    _remove(graph.initializer, gone)
    _remove(graph.value_info, gone)
    return result
