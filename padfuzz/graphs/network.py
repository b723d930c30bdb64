"""A user's model as a graph: who makes and who reads each value, and what is known of its shape."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from padfuzz.intake.graphs import all_nodes, label, subgraphs
from padfuzz.intake.signature import Feeds, size_of, symbol_of
from padfuzz.intake.trace import SMALL
from padfuzz.interpreter import Invalid, Undefined, Unknown, interpret
from padfuzz.model.case import Case
from padfuzz.model.decode import decode
from padfuzz.ops import ops_with
from padfuzz.ops.core.traits import Trait

Nodes = tuple[int, ...]
"""Positions in the graph, in its order."""
Dims = list[int | str | None]


def names_read(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from the graph around them."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {y for inner in graph.node for y in inner.output}
        own.update(info.name for info in graph.input)
        own.update(tensor.name for tensor in graph.initializer)
        used = [*(x for inner in graph.node for x in names_read(inner)), *(y.name for y in graph.output)]
        names += [name for name in used if name not in own]
    return names


def _names_in(graph: onnx.GraphProto) -> Iterator[str]:
    yield from (item.name for item in (*graph.input, *graph.initializer, *graph.value_info, *graph.node))
    for node in graph.node:
        yield from node.output
        for inner in subgraphs(node):
            yield from _names_in(inner)


class Namer:
    """Gives out names that a model does not use, such as `x_repair1` for the stem `x` and that `purpose`."""

    def __init__(self, model: onnx.ModelProto, purpose: str) -> None:
        self._taken, self._suffix = set(_names_in(model.graph)), f"_{purpose}"
        self._count = 0

    def __call__(self, stem: str) -> str:
        while True:
            self._count += 1
            if (name := f"{stem.partition(self._suffix)[0]}{self._suffix}{self._count}") not in self._taken:
                return name


def typed(name: str, array: np.ndarray, dims: Iterable[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), list(dims))


def _bare(graph: onnx.GraphProto, sized_as: Feeds, small: Feeds) -> onnx.GraphProto:
    inputs = {t.name: helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in graph.initializer}
    inputs |= {info.name: info for info in graph.input}
    inputs |= {name: typed(name, x, x.shape) for name, x in sized_as.items()}
    return helper.make_graph(
        [node for node in graph.node if not small.keys() >= set(node.output)],
        "bare",
        [info for name, info in inputs.items() if name not in small],
        graph.output,
        [numpy_helper.from_array(x, name) for name, x in small.items()],
        value_info=graph.value_info,
    )


def inferred_types(model: onnx.ModelProto, sized_as: Feeds, small: Feeds) -> dict[str, onnx.TypeProto]:
    """By onnx's inference, with some inputs at the sizes of these arrays. It reads only `small` constants."""
    bare = helper.make_model(
        _bare(model.graph, sized_as, small),
        opset_imports=model.opset_import,
        ir_version=max(model.ir_version, 4),
        functions=model.functions,
    )
    for info in (*bare.graph.input, *bare.graph.value_info, *bare.graph.output):
        for dim in info.type.tensor_type.shape.dim:
            if size_of(dim) is None and symbol_of(dim) is None:
                dim.Clear()  # Inference would compute with a size of -1.
    try:
        graph = shape_inference.infer_shapes(bare, data_prop=True).graph
    except (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        graph = bare.graph
    return {info.name: info.type for info in (*graph.value_info, *graph.output, *graph.input)}


class Network:
    """`fed` names the inputs that are given. Any other initializer is a constant."""

    def __init__(self, model: onnx.ModelProto, fed: Collection[str]) -> None:
        self.model, self.case, self.protos = model, decode(model, {}), list(model.graph.node)
        self.nodes, self.outputs = self.case.nodes, self.case.outputs
        self.initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        self.sparse = {tensor.values.name: tensor for tensor in model.graph.sparse_initializer}
        self.inputs = {info.name: info for info in model.graph.input}
        self.declared = {info.name: info for info in (*model.graph.value_info, *model.graph.output)}
        self.reads = list(map(names_read, self.protos))
        self.makes = [[y for y in node.outputs if y] for node in self.nodes]
        self.maker = {name: i for i, names in enumerate(self.makes) for name in names}
        self.random = {i for i in range(len(self.nodes)) if self._is_random(i)}
        self.constants = {*self.initializers, *self.sparse} - set(fed)
        for i, names in enumerate(self.reads):
            if i not in self.random and self.constants.issuperset(names):
                self.constants.update(self.makes[i])
        self.work: Nodes = tuple(i for i, y in enumerate(self.makes) if not self.constants.issuperset(y))
        """The nodes that are not constants."""
        needed, self.readers = set(self.outputs), defaultdict[str, list[int]](list)
        for i in reversed(range(len(self.nodes))):
            if needed.intersection(self.makes[i]):
                needed.update(self.reads[i])
                for name in dict.fromkeys(self.reads[i]):
                    self.readers[name].insert(0, i)
        self.live: Nodes = tuple(i for i in self.work if needed.intersection(self.makes[i]))
        """Those of `work` on which an output depends. `readers` has no other."""
        self.needed = {i for i, names in enumerate(self.makes) if needed.intersection(names)}
        """The live nodes, and those that make their constants."""

    def _is_random(self, i: int) -> bool:
        node = self.nodes[i]
        if node.op in ops_with(Trait.RANDOM_IN_TRAINING) and any(node.inputs[2:]):
            return self._may_be_true(node.inputs[2])
        return any(op in ops_with(Trait.RANDOM) for op in self.ops_within(i))

    def _may_be_true(self, name: str) -> bool:
        value = self.case.initializers.get(name)
        if name in self.maker:
            value = self.nodes[self.maker[name]].attrs.get("value")
        return value is None or bool(value.any())

    def reached_from(self, names: Iterable[str], ignoring: Collection[str] = ()) -> set[str]:
        """These values, and those that are computed from them other than by the ops to ignore."""
        reached = set(names)
        for node, read, made in zip(self.nodes, self.reads, self.makes, strict=True):
            if node.op not in ignoring and reached.intersection(read):
                reached.update(made)
        return reached

    @cached_property
    def data(self) -> set[str]:
        """The values that depend on the elements of an input, and not just on its shape."""
        return self.reached_from(self.inputs.keys() - self.constants, ignoring=ops_with(Trait.SHAPE_ONLY))

    @cached_property
    def fed_by_random(self) -> set[str]:
        return self.reached_from(name for i in self.random for name in self.makes[i])

    def ops_within(self, i: int) -> list[str]:
        """A node's op, and those of its subgraphs."""
        return [node.op_type for node in all_nodes([self.protos[i]])]

    def is_standard(self, i: int) -> bool:
        """No target is bound to run an op of another domain."""
        return all(node.domain in ("", "ai.onnx") for node in all_nodes([self.protos[i]]))

    def label(self, i: int) -> str:
        return label(self.protos[i])

    def data_read(self, i: int) -> list[str]:
        return [name for name in dict.fromkeys(self.reads[i]) if name not in self.constants]

    def inputs_of(self, nodes: Collection[int]) -> list[str]:
        inside = set(nodes)
        read = (name for i in nodes for name in self.data_read(i) if self.maker.get(name) not in inside)
        return list(dict.fromkeys(read))

    def outputs_of(self, nodes: Collection[int]) -> list[str]:
        """What the rest of the model takes from these nodes. An output that nothing reads is not one."""
        inside = set(nodes)
        made = (name for i in nodes for name in self.makes[i])
        return [y for y in made if y in self.outputs or not inside.issuperset(self.readers[y])]

    @cached_property
    def small_constants(self) -> Feeds:
        """Also computed ones, such as an exporter's pads, at which onnx's inference would stop."""
        found = {k: x for k, x in self.case.initializers.items() if x.size <= SMALL and k in self.constants}
        for node, read, made in zip(self.nodes, self.reads, self.makes, strict=True):
            if len(made) == 1 and found.keys() >= set(read) and made[0] in self.constants:
                case = Case(self.case.opset, [node], {x: found[x] for x in read}, {}, tuple(made))
                with suppress(Invalid, Undefined, Unknown):
                    y = np.asarray(interpret(case).values[made[0]])
                    found |= {made[0]: y} if y.size <= SMALL else {}
        return found

    @cached_property
    def types(self) -> Mapping[str, onnx.TypeProto]:
        return inferred_types(self.model, {}, self.small_constants)

    @cached_property
    def _has_fixed_inputs(self) -> bool:
        return all(self.is_sized(name) for name in self.inputs)

    def is_sized(self, name: str) -> bool:
        tensor = self.types.get(name, onnx.TypeProto()).tensor_type
        return tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim)

    def dims(self, name: str, shape: tuple[int, ...]) -> Dims:
        """A value's sizes as a target would know them: a symbol for each that may be another next time."""
        tensor = self.types.get(name, onnx.TypeProto()).tensor_type
        if name in self.constants:
            return list(shape)
        if not tensor.HasField("shape") or len(tensor.shape.dim) != len(shape):
            return list(shape) if self._has_fixed_inputs else [f"{name}_{i}" for i in range(len(shape))]
        return [
            size if dim.HasField("dim_value") else dim.dim_param or f"{name}_{i}"
            for i, (dim, size) in enumerate(zip(tensor.shape.dim, shape, strict=True))
        ]

    @cached_property
    def settled(self) -> set[str]:
        """The values that follow from constants and fixed shapes, and that a target may thus fold."""
        found = set[str]()
        for i in self.work:
            read = self.data_read(i)
            fixed = self.nodes[i].op in ops_with(Trait.SHAPE_ONLY) and self.is_sized(read[0])
            if fixed or (read and found.issuperset(read) and i not in self.random):
                found.update(self.makes[i])
        return found
