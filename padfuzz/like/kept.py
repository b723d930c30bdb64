"""Kept nodes: the nodes of a block whose ops padfuzz does not draw, and that stay as their author wrote them.

A plan holds such a node in a step of the op that nobody defines. Every edit and spelling of a plan then works
on the steps around it, and on its constants. `writing.py` puts the node itself back.
"""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from padfuzz.graphs.cut import is_plain
from padfuzz.graphs.declarations import SMALL, Feeds, declaration
from padfuzz.intake.op_rules import size_misfit
from padfuzz.intake.trace import tensor_type_of
from padfuzz.interpreter import Invalid, Unknown, interpret
from padfuzz.model.case import UNDEFINED_OP, Case, Node
from padfuzz.model.decode import attribute_value
from padfuzz.model.plan import Step, Tensor
from padfuzz.model.walk import (
    all_nodes,
    all_subgraphs,
    domain_of,
    schema_of,
    subgraph_declarations,
    subgraphs,
)
from padfuzz.ops import OPS, ops_with
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import require

KEPT = "kept"
"""The one attribute of a step that holds a kept node."""
MOST_ELEMENTS = 100_000
"""The most elements in any value of a variant. Only a block that cannot be shrunk comes near it."""
_CHANNELS_FIRST = re.compile(r"N x C x")  # How a schema states a least rank, which inference does not check.


class KeptNode(NamedTuple):
    """A node as it was written, with what is needed to make it fit other operands."""

    proto: onnx.NodeProto
    """It is never changed in place, and the names of its inputs and outputs do not count."""
    captured: tuple[str, ...]
    """What its subgraphs call the values that they capture. Those are the last inputs of its step."""
    domains: tuple[tuple[str, int], ...]
    """The opset of each domain other than ONNX's own that it uses."""
    operands: tuple[Tensor | None, ...]
    """The shapes and types of the inputs with which it last ran."""
    results: tuple[Tensor | None, ...]
    """Those of its outputs."""
    can_run: bool
    """Its values can be computed in this process. Otherwise they are made up, from their shapes."""

    @property
    def op(self) -> str:
        """Its op, with the domain before it if that is not ONNX's own."""
        return ".".join(filter(None, (domain_of(self.proto), self.proto.op_type)))

    @property
    def attrs(self) -> dict[str, Any]:
        """Its attributes, as a `Node` has them."""
        return {attribute.name: attribute_value(attribute) for attribute in self.proto.attribute}

    def schema(self, opset: int) -> onnx.defs.OpSchema | None:
        """The schema of its op in a model of this opset, if onnx has one."""
        return schema_of(self.proto, {"": opset, **dict(self.domains)})

    def written(self, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.NodeProto:
        """The node with the names that its step has in a model."""
        node = onnx.NodeProto()
        node.CopyFrom(self.proto)
        own = len(inputs) - len(self.captured)
        node.input[:] = inputs[:own]
        node.output[:] = outputs
        _rename_within(node, dict(zip(self.captured, inputs[own:], strict=True)))
        return node


def _rename_within(node: onnx.NodeProto, captured: dict[str, str]) -> None:
    """Renames what a node's subgraphs capture, and sets their own names apart from those of a plan."""

    def new(name: str) -> str:
        return captured.get(name, f"inner_{name}") if name else ""

    for graph in all_subgraphs([node]):
        for named in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            named.name = new(named.name)
        for inner in graph.node:
            inner.input[:] = map(new, list(inner.input))
            inner.output[:] = map(new, list(inner.output))


def kept_in(step: Step) -> KeptNode | None:
    """The node that a step holds, or None for a step of a drawn op."""
    return step.attrs.get(KEPT) if step.op == UNDEFINED_OP else None


def op_of(step: Step) -> str:
    """The op that a step is written with."""
    kept = kept_in(step)
    return kept.op if kept else step.op


def with_kept(step: Step, **fields: Any) -> Step:
    """The step with other values for some fields of its kept node."""
    return step.edit(**{KEPT: step.attrs[KEPT]._replace(**fields)})


def with_attribute(step: Step, name: str, value: Any) -> Step:
    """The step with one attribute of its kept node set, or removed if the value is None."""
    proto = onnx.NodeProto()
    proto.CopyFrom(step.attrs[KEPT].proto)
    others = [attribute for attribute in proto.attribute if attribute.name != name]
    del proto.attribute[:]
    proto.attribute.extend(others)
    if value is not None:
        proto.attribute.append(helper.make_attribute(name, value))
    return with_kept(step, proto=proto)


def without_inner_sizes(step: Step) -> Step:
    """The step without the sizes that its subgraphs declare, which are false for other operands."""
    proto = onnx.NodeProto()
    proto.CopyFrom(step.attrs[KEPT].proto)
    for info in subgraph_declarations([proto]):
        for dim in info.type.tensor_type.shape.dim:
            dim.Clear()
    return with_kept(step, proto=proto)


def type_of(x: np.ndarray | Tensor | None) -> Tensor | None:
    """The shape and the type of a value, without its elements."""
    return None if x is None else Tensor(x.shape, np.dtype(x.dtype).name)


def _inferred(kept: KeptNode, node: onnx.NodeProto, operands: Feeds, opset: int) -> dict[str, onnx.TypeProto]:
    """The types of a node's outputs by onnx's inference, which also checks the node against its schema."""
    schema = kept.schema(opset)
    if schema is None:
        require(domain_of(node), f"opset {opset} has no {kept.op}")
        return {}
    require(not schema.deprecated, f"{kept.op} is deprecated at opset {opset}")
    if node.input and node.input[0] and _CHANNELS_FIRST.search(schema.inputs[0].description):
        require(operands[node.input[0]].ndim > 2, f"{kept.op} needs a batch, channels and a further axis")
    types = {name: declaration(name, x, x.shape).type for name, x in operands.items()}
    small = {
        name: numpy_helper.from_array(x) for name, x in operands.items() if x.ndim < 2 and x.size <= SMALL
    }
    try:
        return shape_inference.infer_node_outputs(
            schema, node, types, small, opset_imports=_imports(kept, opset)
        )
    except (shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError) as error:
        raise Invalid(str(error)) from error


def _imports(kept: KeptNode, opset: int) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid(*entry) for entry in (("", opset), *kept.domains)]


def _run_reference(model: onnx.ModelProto, operands: Feeds) -> list[np.ndarray]:
    from onnx.reference import ReferenceEvaluator  # It is slow to import, and many blocks do not need it.

    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            results = ReferenceEvaluator(model).run(None, {name: x.copy() for name, x in operands.items()})
    except Exception as error:  # It raises whatever NumPy does.
        raise Invalid(f"{model.graph.node[0].op_type} cannot take these operands: {error!r}") from error
    return list(map(np.asarray, results))


@lru_cache(maxsize=1024)
def _run_on_ones(serialized: bytes) -> list[np.ndarray]:
    """The outputs of a model whose inputs are all 1."""
    model = onnx.load_model_from_string(serialized)
    types = {info.name: tensor_type_of(info.type) for info in model.graph.input}
    ones = {
        name: np.ones([size or 0 for size in dims or ()], helper.tensor_dtype_to_np_dtype(code))
        for name, (code, dims) in types.items()
    }
    return _run_reference(model, ones)


def _by_reference(kept: KeptNode, node: onnx.NodeProto, operands: Feeds, opset: int) -> list[np.ndarray]:
    """Runs a node on onnx.reference. Its values only steer the variants, and no target is judged by them.

    It is very slow to interpolate, so such a node is run once for each size of its data.
    """
    is_slow = kept.op in ops_with(Trait.INTERPOLATES)
    settings = {name: x for name, x in operands.items() if is_slow and x.ndim < 2}
    inputs = [declaration(name, x, x.shape) for name, x in operands.items() if name not in settings]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    initializers = [numpy_helper.from_array(x, name) for name, x in settings.items()]
    graph = helper.make_graph([node], "kept", inputs, outputs, initializers)
    model = helper.make_model(graph, opset_imports=_imports(kept, opset))
    return _run_on_ones(model.SerializeToString()) if is_slow else _run_reference(model, operands)


def _computed(kept: KeptNode, node: onnx.NodeProto, operands: Feeds, opset: int) -> list[np.ndarray]:
    """A node's outputs by the interpreter, or else by onnx.reference."""
    plain = Node(kept.op, tuple(node.input), tuple(node.output), kept.attrs)
    shapes = [operands[name].shape if name else None for name in node.input]
    if shapes and (misfit := size_misfit(plain, shapes)):
        raise Invalid(misfit)
    names = tuple(filter(None, node.output))
    if kept.op in OPS:
        try:
            values = interpret(Case(opset, [plain], operands, {}, names)).values
            return [np.asarray(values[name]) for name in names]
        except Unknown:
            pass
    return _by_reference(kept, node, operands, opset)


def _made_up(kept: KeptNode, slot: int, inferred: onnx.TypeProto, operands: Sequence[Any]) -> np.ndarray:
    """Values for an output of a node that cannot be run.

    Inference follows a subgraph, but checks little else. So any other node is known to be valid only on
    operands like its own, unless it has just one and gives a result like that.
    """
    given = tuple(map(type_of, operands))
    result = kept.results[slot]
    if result is not None and kept.operands == (result,) and operands[0].dtype == result.dtype:
        result = given[0]
    elif given != kept.operands:
        require(subgraphs(kept.proto), f"it is not known whether {kept.op} takes these operands")
        result = None
    code, dims = tensor_type_of(inferred)
    if code and dims is not None and None not in dims:
        result = Tensor(tuple(n or 0 for n in dims), helper.tensor_dtype_to_np_dtype(code).name)
    if result is None:
        raise Invalid(f"the shape of what {kept.op} gives is not known")
    if np.dtype(result.dtype).kind != "f":
        return np.zeros(result.shape, result.dtype)  # It is valid as an index.
    return result._replace(most=3).array()


def run_kept(step: Step, operands: Sequence[np.ndarray | None], opset: int) -> tuple[Step, Feeds]:
    """Runs the node of a step. Returns the step, which remembers these operands, and its outputs by name.

    Raises Invalid unless the schema, onnx's inference and the evaluation all accept it and agree.
    """
    kept: KeptNode = step.attrs[KEPT]
    names = ["" if x is None else f"operand{slot}" for slot, x in enumerate(operands)]
    arrays = {name: x for name, x in zip(names, operands, strict=True) if x is not None}
    node = kept.written(names, step.outputs)
    inferred = _inferred(kept, node, arrays, opset)
    types = {name: tensor_type_of(found) for name, found in inferred.items()}
    require(all(t.size <= MOST_ELEMENTS or math.isinf(t.size) for t in types.values()), "it is too large")

    slots = {name: slot for slot, name in enumerate(step.outputs) if name}
    if kept.can_run:
        values = dict(zip(slots, _computed(kept, node, arrays, opset), strict=True))
    else:
        values = {
            y: _made_up(kept, slot, inferred.get(y, onnx.TypeProto()), operands) for y, slot in slots.items()
        }
    for name, y in values.items():
        require(is_plain(y), "an output is not a tensor of numbers")
        code, dims = types.get(name, (0, None))
        if code:  # onnx.reference lets NumPy widen some types.
            values[name] = y.astype(helper.tensor_dtype_to_np_dtype(code), copy=False)
        if dims is not None:
            agrees = len(dims) == y.ndim and all(n in (None, m) for n, m in zip(dims, y.shape, strict=True))
            require(agrees, "an operand broadcasts where the spec does not let it")
    results = tuple(type_of(values.get(name)) for name in step.outputs)
    return with_kept(step, operands=tuple(map(type_of, operands)), results=results), values


def domains_used(node: onnx.NodeProto, versions: dict[str, int]) -> tuple[tuple[str, int], ...]:
    """The `domains` of a node, in a model that imports these."""
    used = {domain_of(inner) for inner in all_nodes([node])}
    return tuple((domain, version) for domain, version in versions.items() if domain and domain in used)
