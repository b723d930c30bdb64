"""Reading some nodes of a user's model as a plan, without running the model."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import onnx
from onnx import helper

from padfuzz.graphs.cut import is_plain
from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network, Nodes
from padfuzz.intake.trace import ShapeTracer, tensor_type_of
from padfuzz.like.kept import KEPT, KeptNode, domains_used, type_of
from padfuzz.model.case import UNDEFINED_OP, Node
from padfuzz.model.plan import Plan
from padfuzz.model.walk import subgraphs, versions_of
from padfuzz.ops import CONSTANT, DRAWN, OPS
from padfuzz.ops.core.values import as_invalid, require
from padfuzz.plans.lift import lift

_STAND_IN = 1  # The value of every element of a tensor that is not computed. It is valid as a divisor.


class ModelReader:
    """Makes plans of the nodes of one model. Their sizes are still those of the model.

    The methods raise Invalid for nodes that have a value of unknown shape, or of a type that no plan has.
    """

    def __init__(self, model: onnx.ModelProto, inputs: Feeds) -> None:
        self.network = Network(model, inputs)
        self._inputs = {name: inputs[name] for name in self.network.inputs if name in inputs}
        self._trace = ShapeTracer(model).trace(self._inputs)
        self.known: Feeds = self._trace.values | self.network.case.initializers | self._inputs
        """The values whose elements are known: constants, inputs, and small ones such as computed shapes."""
        for node in self.network.nodes:
            if node.op == CONSTANT and isinstance(node.attrs.get("value"), np.ndarray):
                self.known[node.outputs[0]] = node.attrs["value"]

    @cached_property
    def _declared_types(self) -> dict[str, onnx.TypeProto]:
        return self.network.types_at(self._inputs)

    def value(self, name: str) -> np.ndarray | None:
        """A value, or a stand-in of its shape that takes no memory, or None if not even that is known."""
        if name in self.known:
            return self.known[name]
        found = self._trace.tensor_types.get(name)
        if found is None or found.dims is None or None in found.dims:
            found = tensor_type_of(self._declared_types.get(name, onnx.TypeProto()))
        if not found.elem_type or found.dims is None or None in found.dims:
            return None
        one = np.array(_STAND_IN).astype(helper.tensor_dtype_to_np_dtype(found.elem_type))
        return np.broadcast_to(one, [size or 0 for size in found.dims])

    def _is_stored(self, name: str) -> bool:
        """Whether the model holds a value or is given it, and does not compute it."""
        producer = self.network.producers.get(name)
        return producer is None or self.network.nodes[producer].op == CONSTANT

    def _is_kept(self, i: int, *, fold: bool) -> bool:
        """Whether a node stays as it is. A step of a drawn op needs the values of the operands it holds."""
        node = self.network.nodes[i]
        if node.op == CONSTANT:
            return False
        if node.op not in DRAWN or node.op == UNDEFINED_OP:
            is_folded = fold and node.op in OPS and self.network.constants.issuperset(self.network.writes[i])
            return not is_folded
        held = [name for name in node.inputs[1:] if name] if DRAWN[node.op].operands_since else []
        return not all(name in self.known and (fold or self._is_stored(name)) for name in held)

    def _stand_in(self, i: int) -> Node:
        network = self.network
        proto = onnx.NodeProto()
        proto.CopyFrom(network.protos[i])
        for field in ("name", "doc_string", "metadata_props", "input", "output"):
            proto.ClearField(field)
        node = network.nodes[i]
        captured = tuple(dict.fromkeys(name for name, _ in network.wiring.captured[i]))
        inputs = (*node.inputs, *captured)
        kept = KeptNode(
            proto,
            captured,
            domains_used(proto, versions_of(network.model.opset_import)),
            operands=tuple(type_of(self.value(name)) for name in inputs),
            results=tuple(type_of(self.value(name)) for name in node.outputs),
            # A loop may never end, and a random node would make the variants differ from run to run.
            can_run=network.is_standard(i) and not subgraphs(proto) and i not in network.random,
        )
        return Node(UNDEFINED_OP, inputs, node.outputs, {KEPT: kept})

    def _plan(self, nodes: Nodes, fed: list[str], outputs: tuple[str, ...], *, fold: bool) -> Plan:
        """The plan of some nodes. Whatever else they read than the values in `fed` is an initializer."""
        network = self.network
        written = network.written_by(nodes)
        values = {}
        for name in (*(x for i in nodes for x in network.reads[i]), *written):
            value = self.value(name)
            # A kept node's output may have a shape that depends on the data, and is found by running it.
            require(value is not None or name in written, f"the shape of {name} is not known")
            values[name] = np.zeros((), np.float32) if value is None else value
            require(is_plain(values[name]), f"{name} has the type {values[name].dtype}")
        require(written.issuperset(outputs), "a graph output is not computed")
        inputs = {name: values[name] for name in fed if name in values}
        dimensions = {name: tuple(network.dims(name, x.shape)) for name, x in inputs.items()}
        case = network.case._replace(
            nodes=[self._stand_in(i) if self._is_kept(i, fold=fold) else network.nodes[i] for i in nodes],
            inputs=inputs,
            initializers={
                name: x
                for name, x in values.items()
                if name not in written and (name not in inputs or name in network.initializers)
            },
            outputs=outputs,
            open_shapes={
                name: dims for name, dims in dimensions.items() if not all(isinstance(n, int) for n in dims)
            },
            hints="",
        )
        with as_invalid("the block"):
            return lift(case, values, fold=fold)

    def whole(self, *, fold: bool) -> Plan:
        """The plan of the whole model. Without `fold`, the nodes that compute constants and shapes stay."""
        nodes = tuple(range(len(self.network.nodes)))
        if fold:
            computed = self.network.constants & self.network.producers.keys()
            read = {name for i in self.network.non_constant for name in self.network.reads[i]}
            unknown = [self.value(name) for name in computed & read if name not in self.known]
            require(all(x is not None and x.ndim > 1 for x in unknown), "a setting is not known")
        return self._plan(nodes, list(self._inputs), self.network.outputs, fold=fold)

    def _makers(self, name: str) -> Iterator[int]:
        """The nodes that make a constant of stored tensors in one step, as one that dequantizes weights."""
        network = self.network
        i = network.producers.get(name)
        if i is None or name not in network.constants or network.nodes[i].op not in OPS:
            return
        if all(map(self._is_stored, network.reads[i])):
            yield from (network.producers[x] for x in network.reads[i] if x in network.producers)
            yield i

    def part(self, nodes: Nodes) -> Plan:
        """The plan of some nodes that compute data. Its outputs are the values that none of them reads.

        What the model computes from shapes and constants is a constant here.
        """
        network = self.network
        read = [name for i in nodes for name in network.reads[i]]
        fed = [name for name in network.inputs_of(nodes) if name in network.data_values]
        outputs = tuple(
            y for i in nodes for y in network.writes[i] if y not in read and y in network.needed_values
        )
        makers = {i for name in read for i in self._makers(name)}
        return self._plan(tuple(sorted({*nodes, *makers})), fed, outputs, fold=True)
