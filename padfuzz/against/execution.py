"""Running a model on plain onnxruntime, so that every tensor in it is known."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper

from padfuzz.graphs.cut import cut, is_plain
from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network, Nodes
from padfuzz.isolation.worker import Reply
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.walk import domain_of, versions_of


class RunFailed(Exception):
    """onnxruntime gave no outputs."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.value)
        self.reply = reply


class ModelRunner:
    """One of the two models, with the means to run all or some of its nodes. A run may raise RunFailed.

    `fed` names the graph inputs that get a value.
    """

    def __init__(self, model: onnx.ModelProto, fed: Collection[str], witnesses: Witnesses) -> None:
        self.network = Network(model, fed)
        self.witnesses = witnesses
        self._versions = versions_of(model.opset_import)
        self._digests: dict[str, Hashable] = {}
        self._operations: dict[int, Hashable] = {}

    def can_fetch(self, name: str) -> bool:
        """Whether a worker can send a value. One of unknown type is taken for a tensor of numbers."""
        found = self.network.types.get(name, onnx.TypeProto())
        if found.WhichOneof("value") not in (None, "tensor_type"):
            return False
        code = found.tensor_type.elem_type
        if code not in helper.get_all_tensor_dtypes():
            return True
        return is_plain(np.empty(0, helper.tensor_dtype_to_np_dtype(code)))

    def tensors_of(self, nodes: Iterable[int]) -> list[str]:
        """Those outputs of these nodes that are needed, and that a worker can send."""
        network = self.network
        written = (name for i in nodes for name in network.writes[i])
        return [name for name in written if name in network.needed_values and self.can_fetch(name)]

    def given_values(self, feeds: Feeds) -> Feeds:
        """The values that are known before any node has run: the initializers, and these inputs."""
        network = self.network
        return network.case.initializers | {name: x for name, x in feeds.items() if name in network.inputs}

    def run(self, feeds: Feeds) -> Feeds:
        """All the values on these inputs. If onnxruntime cannot return the inner ones, just the outputs."""
        network = self.network
        inputs = {name: x for name, x in feeds.items() if name in network.inputs}
        inner = [name for name in self.tensors_of(sorted(network.needed)) if name not in network.outputs]
        exposed = onnx.ModelProto()
        exposed.CopyFrom(network.model)
        exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        try:
            return self.given_values(feeds) | self._outputs(exposed, inputs)
        except RunFailed:
            return self.given_values(feeds) | self._outputs(network.model, inputs)

    def cut(
        self, nodes: Iterable[int], values: Feeds, outputs: Sequence[str]
    ) -> tuple[onnx.ModelProto, Feeds]:
        """Some nodes as a model, with its inputs. Each constant that is in `values` is an initializer."""
        model, feeds = cut(self.network, Nodes(sorted(nodes)), values, outputs, folded=values)
        del model.graph.value_info[:]
        for info in model.graph.output:
            info.ClearField("type")  # After a difference, a shape need not be the declared one.
        return model, feeds

    def run_nodes(self, nodes: Collection[int], values: Feeds) -> Feeds:
        """What these nodes compute from `values`."""
        outputs = self.tensors_of(sorted(nodes))
        if not outputs:
            return {}
        return self._outputs(*self.cut(nodes, values, outputs))

    def rerun(self, values: Feeds, changed: Feeds) -> Feeds:
        """All the values, once some of them are `changed` and what follows from those is computed again."""
        network = self.network
        reached = network.reached_from(changed) - changed.keys()
        nodes = [i for i in network.live if reached.issuperset(network.writes[i])]
        values = values | changed
        return values | self.run_nodes(nodes, values)

    def _outputs(self, model: onnx.ModelProto, feeds: Feeds) -> Feeds:
        reply = self.witnesses.onnxruntime.run(model, feeds)
        if reply.status != "outputs":
            raise RunFailed(reply)
        return {info.name: np.asarray(y) for info, y in zip(model.graph.output, reply.value, strict=True)}

    def nodes_behind(self, name: str, known: Container[str]) -> Nodes:
        """The nodes that compute a value from constants, graph inputs and the `known` values."""
        network = self.network
        found = set[int]()
        pending = [name]
        while pending:
            i = network.producers.get(pending.pop())
            if i is not None and i not in found:
                found.add(i)
                pending += [x for x in network.data_read(i) if x not in known]
        return Nodes(sorted(found))

    def digest(self, name: str, values: Mapping[str, np.ndarray]) -> Hashable:
        """A key that is equal for equal constants, in either model and however they are stored."""
        if name in self._digests:
            return self._digests[name]
        network = self.network
        digest: Hashable
        if name in values:
            x = values[name]
            data = repr(x.tolist()).encode() if x.dtype.hasobject else x.tobytes()
            digest = (x.dtype.name, x.shape, hashlib.sha256(data).digest())
        elif name in network.sparse:
            digest = network.sparse[name].SerializeToString()
        else:
            i = network.producers[name]
            operands = tuple(self.digest(x, values) for x in network.reads[i])
            digest = (self.operation(i), operands, network.writes[i].index(name))
        self._digests[name] = digest
        return digest

    def operation(self, i: int) -> Hashable:
        """A key that is equal for nodes which do the same to their operands, in either model."""
        if i not in self._operations:
            node = self.network.protos[i]
            domain = domain_of(node)
            version = self._versions.get(domain, 0)
            if onnx.defs.has(node.op_type, version, domain):
                version = onnx.defs.get_schema(node.op_type, version, domain).since_version
            attributes = frozenset(attribute.SerializeToString() for attribute in node.attribute)
            slots = tuple(map(bool, node.input)), tuple(map(bool, node.output))
            self._operations[i] = (domain, node.op_type, version, attributes, slots)
        return self._operations[i]
