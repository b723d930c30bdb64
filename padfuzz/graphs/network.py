"""A user's model as a graph: which of its values are constant, random or needed, and their types."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from padfuzz.graphs.connections import Connections
from padfuzz.graphs.declarations import SMALL, Feeds, declaration, size_of, symbol_of
from padfuzz.interpreter import Invalid, Undefined, Unknown, interpret
from padfuzz.model.case import Case
from padfuzz.model.decode import decode
from padfuzz.model.walk import all_nodes, all_subgraphs, domain_of, label
from padfuzz.ops import ops_with
from padfuzz.ops.core.traits import Trait

Nodes = tuple[int, ...]
"""Some nodes, as their indices in the graph, in its order."""
Dims = list[int | str | None]
"""A declared shape: for each axis a size, a symbol, or None if nothing is known."""
CONSTANTS_APART_SINCE = 4
"""The IR version before which each initializer must be a graph input too."""


class Network(Connections):
    """A model's graph, with all that can be known of it without running it.

    `given` names the graph inputs that get a value. Any other initializer is a constant.
    """

    def __init__(self, model: onnx.ModelProto, given: Collection[str]) -> None:
        graph = model.graph
        super().__init__(graph)
        self.model = model
        self.case = decode(model, {})
        self.nodes = self.case.nodes
        self.outputs = self.case.outputs
        self.inputs = {info.name: info for info in graph.input}
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}
        self.sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        self.declared = {info.name: info for info in (*graph.value_info, *graph.output)}
        self.random = {i for i in range(len(self.nodes)) if self._is_random(i)}
        """The nodes whose outputs differ from run to run."""
        self.constants = self._constants(given)
        """The values that depend on no graph input and no random node."""
        self.needed_values = self._needed_values()
        """The graph's outputs, and all that they are computed from."""
        self.needed = {i for i, names in enumerate(self.writes) if self.needed_values.intersection(names)}
        """The nodes on which an output depends."""
        self.non_constant: Nodes = tuple(
            i for i, y in enumerate(self.writes) if not self.constants.issuperset(y)
        )
        """The nodes that compute something other than constants."""
        self.live: Nodes = tuple(i for i in self.non_constant if i in self.needed)
        """The nodes that are both needed and not constant."""

    def _constants(self, given: Collection[str]) -> set[str]:
        constants = {*self.initializers, *self.sparse} - set(given)
        for i, names in enumerate(self.reads):
            if i not in self.random and constants.issuperset(names):
                constants.update(self.writes[i])
        return constants

    def _needed_values(self) -> set[str]:
        needed = set(self.outputs)
        for i in reversed(range(len(self.nodes))):
            if needed.intersection(self.writes[i]):
                needed.update(self.reads[i])
        return needed

    def _is_random(self, i: int) -> bool:
        node = self.nodes[i]
        # The third input of such an op is its `training_mode`.
        if node.op in ops_with(Trait.RANDOM_IN_TRAINING) and any(node.inputs[2:]):
            return self._may_be_true(node.inputs[2])
        return any(op in ops_with(Trait.RANDOM) for op in self.ops_within(i))

    def _may_be_true(self, name: str) -> bool:
        """False only for an initializer or a Constant that is false."""
        value = self.case.initializers.get(name)
        for node in self.nodes:
            if name in node.outputs:
                value = node.attrs.get("value")
        return value is None or bool(value.any())

    @cached_property
    def producers(self) -> Mapping[str, int]:
        """For each value that a node computes, that node."""
        return {name: i for i, names in enumerate(self.writes) for name in names}

    def consumers(self, name: str) -> list[int]:
        """The needed nodes that read a value, in the order of the graph."""
        return [i for i in self.wiring.consumers.get(name, ()) if i in self.needed]

    @cached_property
    def data_values(self) -> set[str]:
        """The values that depend on the elements of an input, and not just on its shape."""
        return self.reached_from(self.inputs.keys() - self.constants, ignoring=ops_with(Trait.SHAPE_ONLY))

    @cached_property
    def random_values(self) -> set[str]:
        """The values that depend on a random node."""
        return self.reached_from(name for i in self.random for name in self.writes[i])

    def ops_within(self, i: int) -> list[str]:
        """A node's op, and those of its subgraphs."""
        return [node.op_type for node in all_nodes([self.protos[i]])]

    def is_standard(self, i: int) -> bool:
        """Whether a node and its subgraphs have only ONNX's own ops. No target has to run any other."""
        return all(domain_of(node) == "" for node in all_nodes([self.protos[i]]))

    def label(self, i: int) -> str:
        """What a report calls a node."""
        return label(self.protos[i])

    def data_read(self, i: int) -> list[str]:
        """The values other than constants that a node reads, each once."""
        return [name for name in dict.fromkeys(self.reads[i]) if name not in self.constants]

    def written_by(self, nodes: Collection[int]) -> set[str]:
        """All the outputs of these nodes."""
        return {name for i in nodes for name in self.writes[i]}

    def touched_by(self, nodes: Collection[int]) -> set[str]:
        """All that these nodes read or write."""
        return {name for i in nodes for name in (*self.reads[i], *self.writes[i])}

    def inputs_of(self, nodes: Collection[int]) -> list[str]:
        """The values other than constants that these nodes take from the rest of the model."""
        own = self.written_by(nodes)
        return list(dict.fromkeys(name for i in nodes for name in self.data_read(i) if name not in own))

    def outputs_of(self, nodes: Collection[int]) -> list[str]:
        """What the rest of the model takes from these nodes. An output that nothing reads is not one."""
        inside = set(nodes)
        written = (name for i in nodes for name in self.writes[i])
        return [y for y in written if y in self.outputs or not inside.issuperset(self.consumers(y))]

    @cached_property
    def small_constants(self) -> Feeds:
        """The values of the constants that may decide a shape.

        Computed ones are included, such as an exporter's pads, at which onnx's inference would stop.
        """
        found = {k: x for k, x in self.case.initializers.items() if x.size <= SMALL and k in self.constants}
        for node, inputs, outputs in zip(self.nodes, self.reads, self.writes, strict=True):
            if len(outputs) == 1 and found.keys() >= set(inputs) and outputs[0] in self.constants:
                case = Case(self.case.opset, [node], {x: found[x] for x in inputs}, {}, tuple(outputs))
                with suppress(Invalid, Undefined, Unknown):
                    result = np.asarray(interpret(case).values[outputs[0]])
                    if result.size <= SMALL:
                        found[outputs[0]] = result
        return found

    @cached_property
    def types(self) -> Mapping[str, onnx.TypeProto]:
        """The type and shape of each value, as far as onnx infers them from the declared inputs."""
        return self.types_at({})

    def types_at(self, inputs: Feeds) -> dict[str, onnx.TypeProto]:
        """The types that onnx infers if some inputs have the shapes of these arrays."""
        model = helper.make_model(
            _without_weights(self.model.graph, inputs, self.small_constants),
            opset_imports=self.model.opset_import,
            ir_version=max(self.model.ir_version, CONSTANTS_APART_SINCE),
            functions=self.model.functions,
        )
        for info in (*model.graph.input, *model.graph.value_info, *model.graph.output):
            for dim in info.type.tensor_type.shape.dim:
                if size_of(dim) is None and symbol_of(dim) is None:
                    dim.Clear()  # Inference would compute with a size of -1.
        try:
            graph = shape_inference.infer_shapes(model, data_prop=True).graph
        except (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            graph = model.graph
        return {info.name: info.type for info in (*graph.value_info, *graph.output, *graph.input)}

    @cached_property
    def _has_fixed_inputs(self) -> bool:
        return all(self.is_sized(name) for name in self.inputs)

    def is_sized(self, name: str) -> bool:
        """Whether each dimension of a value is known to have a fixed size."""
        tensor = self.types.get(name, onnx.TypeProto()).tensor_type
        return tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim)

    def dims(self, name: str, shape: tuple[int, ...]) -> Dims:
        """How to declare a value that now has this shape: with a symbol for each size that may vary."""
        tensor = self.types.get(name, onnx.TypeProto()).tensor_type
        if name in self.constants:
            return list(shape)
        if not tensor.HasField("shape") or len(tensor.shape.dim) != len(shape):
            return list(shape) if self._has_fixed_inputs else [f"{name}_{i}" for i in range(len(shape))]
        dims: Dims = []
        for axis, (dim, size) in enumerate(zip(tensor.shape.dim, shape, strict=True)):
            if dim.HasField("dim_value"):
                dims.append(size)
            else:
                dims.append(dim.dim_param or f"{name}_{axis}")
        return dims

    @cached_property
    def foldable(self) -> set[str]:
        """The values that follow from constants and fixed shapes, and that a target may thus fold."""
        found = set[str]()
        for i in self.non_constant:
            inputs = self.data_read(i)
            reads_fixed_shape = self.nodes[i].op in ops_with(Trait.SHAPE_ONLY) and self.is_sized(inputs[0])
            if reads_fixed_shape or (inputs and found.issuperset(inputs) and i not in self.random):
                found.update(self.writes[i])
        return found


def _without_weights(graph: onnx.GraphProto, sized_as: Feeds, small: Feeds) -> onnx.GraphProto:
    """The graph for shape inference: the `small` constants are initializers, and all others are inputs."""
    inputs = {t.name: helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in graph.initializer}
    inputs |= {info.name: info for info in graph.input}
    inputs |= {name: declaration(name, x, x.shape) for name, x in sized_as.items()}
    return helper.make_graph(
        [node for node in graph.node if not small.keys() >= set(node.output)],
        "bare",
        [info for name, info in inputs.items() if name not in small],
        graph.output,
        [numpy_helper.from_array(x, name) for name, x in small.items()],
        value_info=graph.value_info,
    )


def _names_in(model: onnx.ModelProto) -> Iterator[str]:
    for graph in (model.graph, *all_subgraphs(model.graph.node)):
        yield from (item.name for item in (*graph.input, *graph.initializer, *graph.value_info, *graph.node))
        for node in graph.node:
            yield from node.output


class Namer:
    """Gives out names that a model does not use, such as `x_repair1` for the stem `x` and that `purpose`."""

    def __init__(self, model: onnx.ModelProto, purpose: str) -> None:
        self._taken = set(_names_in(model))
        self._suffix = f"_{purpose}"
        self._count = 0

    def __call__(self, stem: str) -> str:
        """A new name. If the stem is itself a name that was given out, its suffix is replaced."""
        stem = stem.partition(self._suffix)[0]
        while True:
            self._count += 1
            name = f"{stem}{self._suffix}{self._count}"
            if name not in self._taken:
                return name
