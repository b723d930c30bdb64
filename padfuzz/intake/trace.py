"""Tracing a graph: working out the type and shape of every value, without running it.

onnx's inference does the routine work, node by node. It is wrong about some windows and does not follow
computed pads, so the interpreter sizes every window and evaluates the small tensors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from padfuzz.graphs.connections import Connections
from padfuzz.graphs.declarations import SMALL, Feeds, size_of
from padfuzz.intake.op_rules import BRANCHING, size_misfit
from padfuzz.intake.signature import spell
from padfuzz.interpreter import Invalid, Undefined, Unknown, interpret
from padfuzz.model import walk
from padfuzz.model.case import Case, Node
from padfuzz.model.decode import decode
from padfuzz.ops import OPS, ops_with
from padfuzz.ops.core.base import Focus
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.window.family import Window, weight_slot

Dims = tuple[int | None, ...]

_LARGEST_PLACEHOLDER = 1 << 56
"""Elements. A placeholder takes no memory, but NumPy still counts its bytes in 63 bits."""


class TensorType(NamedTuple):
    """A tensor's element type and shape.

    `dims` is None if the rank is unknown, and has None for each size that is.
    """

    elem_type: int
    dims: Dims | None

    @property
    def size(self) -> float:
        """The number of elements; infinite if unknown."""
        return math.inf if self.dims is None or None in self.dims else math.prod(d or 0 for d in self.dims)


_UNKNOWN = TensorType(onnx.TensorProto.UNDEFINED, None)


def tensor_type_of(proto: onnx.TypeProto) -> TensorType:
    """The element type and shape that a declaration states."""
    tensor = proto.tensor_type
    return TensorType(
        tensor.elem_type, tuple(map(size_of, tensor.shape.dim)) if tensor.HasField("shape") else None
    )


def _type_of_array(array: np.ndarray) -> TensorType:
    return TensorType(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def _common(a: TensorType, b: TensorType) -> TensorType:
    """What is true of a value that has either form."""
    if a.elem_type != b.elem_type:
        return _UNKNOWN
    if a.dims is None or b.dims is None or len(a.dims) != len(b.dims):
        return TensorType(a.elem_type, None)
    return TensorType(a.elem_type, tuple(m if m == n else None for m, n in zip(a.dims, b.dims, strict=True)))


class ShapeProblem(NamedTuple):
    """Why a node cannot run, or should not be tried, at the traced sizes."""

    node: str
    message: str
    breaks_rule: bool
    """The model is invalid, and not merely one whose answer the spec leaves open."""


class _Misfit(Invalid):
    """The operands' sizes do not fit together, by a rule that onnx's inference does not enforce."""


@dataclass
class ShapeTrace:
    """What is known of a graph's values at one size of its inputs."""

    tensor_types: dict[str, TensorType]
    values: Feeds
    """The small values that could be computed, such as pads."""
    pick: Callable[..., int]
    """`min` or `max`, to choose where the spec permits several sizes."""
    problems: list[ShapeProblem] = field(default_factory=list)
    inner: dict[str, TensorType] = field(default_factory=dict)
    """The types of the values in the branches of an If."""
    branch_problems: list[ShapeProblem] = field(default_factory=list)
    """Those in a branch that may not be taken."""
    picked: bool = False
    """The spec permitted several sizes somewhere."""


class _DecodedGraph:
    """A graph, decoded once for all of its traces."""

    def __init__(self, model: onnx.ModelProto, versions: dict[str, int]) -> None:
        self.graph = model.graph
        self.case = decode(model, {})
        self.schemas = [walk.schema_of(node, versions) for node in self.graph.node]
        self.branches = {
            position: {
                a.name: _DecodedGraph(onnx.ModelProto(graph=a.g, opset_import=model.opset_import), versions)
                for a in self.graph.node[position].attribute
            }
            for position, node in enumerate(self.case.nodes)
            if node.op == BRANCHING
        }


class ShapeTracer:
    """Traces the shapes of one model, as often as needed and at any size of its inputs."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._versions = walk.versions_of(model.opset_import)
        self._imports = [helper.make_opsetid(*entry) for entry in self._versions.items()]
        self._main = _DecodedGraph(model, self._versions)
        self.model = model
        self.case = self._main.case

    def trace(
        self,
        feeds: Feeds,
        pick: Callable[..., int] = min,
        *,
        shapes: Mapping[str, Dims] | None = None,
        stop_unless: Collection[str] | None = None,
    ) -> ShapeTrace:
        """Traces the model on these inputs. Only small scalars and vectors have their elements read.

        `pick` chooses where the spec permits several sizes. The inputs in `shapes` get those shapes and no
        values. With `stop_unless`, the first problem at any node but those ends the walk.
        """
        arrays = self.case.initializers | feeds
        known = {k: x for k, x in arrays.items() if x.size <= SMALL and (x.ndim <= 1 or k not in feeds)}
        trace = ShapeTrace({name: _type_of_array(x) for name, x in arrays.items()}, known, pick)
        for info in self.model.graph.input:
            if shapes and info.name in shapes:
                trace.tensor_types[info.name] = TensorType(info.type.tensor_type.elem_type, shapes[info.name])
                known.pop(info.name, None)
        self._walk(self._main, trace, stop_unless)
        return trace

    def is_complete(self, trace: ShapeTrace) -> bool:
        """Whether every size was worked out, so that no problem can have been missed."""
        read = (name for node in self.case.nodes for name in node.inputs if name)
        names = {*read, *self.case.outputs}
        is_sized = all(
            name in trace.tensor_types and trace.tensor_types[name].size < math.inf for name in names
        )
        return is_sized and not trace.branch_problems

    @cached_property
    def _from_data(self) -> set[str]:
        """The values that depend on what the inputs hold, and not only on their shapes."""
        inputs = [info.name for info in self.model.graph.input]
        return self.connections.reached_at_any_depth(inputs, ignoring=ops_with(Trait.SHAPE_ONLY))

    @cached_property
    def connections(self) -> Connections:
        """What each node of the main graph reads and writes."""
        return Connections(self.model.graph)

    def _walk(
        self, scope: _DecodedGraph, trace: ShapeTrace, stop_unless: Collection[str] | None = None
    ) -> None:
        """Adds each node of a graph to the trace, or else the problem that it has."""
        for position, (proto, node) in enumerate(zip(scope.graph.node, scope.case.nodes, strict=True)):
            try:
                if position in scope.branches:
                    self._branch(node, scope.branches[position], trace)
                elif walk.subgraphs(proto):
                    # A loop is not followed. Its names must not be taken for those of another subgraph.
                    names = (info.name for info in walk.subgraph_declarations([proto]))
                    trace.inner |= dict.fromkeys(names, _UNKNOWN)
                elif schema := scope.schemas[position]:
                    self._step(proto, node, schema, trace)
            except (_Misfit, shape_inference.InferenceError, onnx.checker.ValidationError) as error:
                # After a choice among permitted sizes, another choice might have fitted.
                trace.problems.append(_problem(proto, trace, error, breaks_rule=not trace.picked))
            except (Invalid, ValueError) as error:
                trace.problems.append(_problem(proto, trace, error, breaks_rule=False))
            except (Unknown, Undefined, RuntimeError, IndexError):
                continue  # No claim is made about these outputs.
            if stop_unless is not None and any(p.node not in stop_unless for p in trace.problems):
                return

    def _branch(self, node: Node, branches: Mapping[str, _DecodedGraph], trace: ShapeTrace) -> None:
        """Traces an If.

        An If has the outputs of the branch that the shapes select, or else what both have in common.
        """
        condition = trace.values.get(node.inputs[0])
        taken = None
        if condition is not None and node.inputs[0] not in self._from_data:
            taken = "then_branch" if condition.all() else "else_branch"
        possible = []
        for name, scope in branches.items():
            inside = self._enter(scope, trace)
            if name == taken:
                trace.problems += inside.problems
                trace.branch_problems += inside.branch_problems
                pairs = zip(node.outputs, scope.case.outputs, strict=False)
                trace.values |= {y: inside.values[result] for y, result in pairs if result in inside.values}
            else:
                trace.branch_problems += inside.problems + inside.branch_problems
            if taken in (name, None):
                possible.append([inside.tensor_types.get(result) for result in scope.case.outputs])
        for y, first, last in zip(node.outputs, possible[0], possible[-1], strict=False):
            if first and last:
                trace.tensor_types[y] = _common(first, last)

    def _enter(self, scope: _DecodedGraph, outer: ShapeTrace) -> ShapeTrace:
        """The trace of a branch. The types of its own values are added to `outer.inner`."""
        constants = scope.case.initializers
        inside = ShapeTrace(
            outer.tensor_types | {name: _type_of_array(x) for name, x in constants.items()},
            outer.values | {name: x for name, x in constants.items() if x.size <= SMALL},
            outer.pick,
            inner=outer.inner,
            picked=outer.picked,
        )
        self._walk(scope, inside)
        outer.picked = inside.picked
        for name in (*constants, *(y for node in scope.case.nodes for y in node.outputs)):
            tensor_type = inside.tensor_types.get(name, _UNKNOWN)
            outer.inner[name] = _common(
                outer.inner.get(name, tensor_type), tensor_type
            )  # Branches may share a name.
        return inside

    def _step(self, proto: onnx.NodeProto, node: Node, schema: onnx.defs.OpSchema, trace: ShapeTrace) -> None:
        """Traces a node without subgraphs. Small values, which may be shapes, are computed too."""
        names = [name for name in node.inputs if name]
        if not all(name in trace.tensor_types for name in names):
            return
        operands = {name: trace.values[name] for name in names if name in trace.values}
        if node.op in ops_with(Trait.NO_COPY) and trace.tensor_types[names[0]].size < _LARGEST_PLACEHOLDER:
            # Such an op only views its data, so the interpreter can run it on an array that takes no memory.
            with_placeholder = {names[0]: _placeholder(trace.tensor_types[names[0]])} | operands
            if len(with_placeholder) == len(set(names)):
                is_real = node.op in ops_with(Trait.SHAPE_ONLY) or names[0] in operands
                self._evaluate(node, with_placeholder, trace, keep=is_real)
                return
        results = self._infer(proto, schema, trace)
        op = OPS.get(node.op)
        if isinstance(op, Window):
            sizes = self._windows(op, node, trace)
            results |= {
                y: tensor_type._replace(dims=(*tensor_type.dims[:2], *sizes))
                for y, tensor_type in results.items()
                if tensor_type.dims
            }
        trace.tensor_types.update(results)
        _check_fit(proto, node, trace)
        has_all_operands = len(operands) == len(set(names))
        if not (
            has_all_operands
            and results
            and all(tensor_type.size <= SMALL for tensor_type in results.values())
        ):
            return
        if op and op.focus is not Focus.WINDOW:
            with suppress(Unknown):
                self._evaluate(node, operands, trace, keep=True)
                return
        if node.op in ops_with(Trait.SHAPE_ARITHMETIC):
            self._evaluate_by_reference(proto, operands, trace)

    def _evaluate(self, node: Node, operands: Feeds, trace: ShapeTrace, *, keep: bool) -> None:
        """Runs a node on the interpreter for its outputs' types. With `keep`, the values are recorded too."""
        values = interpret(Case(self.case.opset, [node], operands, {}, node.outputs[:1])).values
        for name in values.keys() & node.outputs:
            trace.tensor_types[name] = _type_of_array(np.asarray(values[name]))
            if keep:
                trace.values[name] = np.asarray(values[name])

    def _evaluate_by_reference(self, proto: onnx.NodeProto, operands: Feeds, trace: ShapeTrace) -> None:
        """Computes shape arithmetic that the interpreter declines with onnx.reference."""
        from onnx.reference import ReferenceEvaluator  # It is slow to import, and few models need it.

        try:
            with np.errstate(all="ignore"):
                results = ReferenceEvaluator(proto, opsets=self._versions).run(None, operands)
        except Exception as error:  # It raises whatever NumPy does.
            raise Unknown(proto.op_type) from error
        for name, result in zip(proto.output, results, strict=False):
            if _type_of_array(np.asarray(result)) == trace.tensor_types.get(name):
                trace.values[name] = np.asarray(result)

    def _infer(
        self, proto: onnx.NodeProto, schema: onnx.defs.OpSchema, trace: ShapeTrace
    ) -> dict[str, TensorType]:
        """The types of a node's outputs by onnx's inference."""
        names = [name for name in proto.input if name]
        types = shape_inference.infer_node_outputs(
            schema,
            proto,
            {name: helper.make_tensor_type_proto(*trace.tensor_types[name]) for name in names},
            {name: _readable(trace.values[name]) for name in names if name in trace.values},
            opset_imports=self._imports,
        )
        return {
            name: tensor_type_of(found)
            for name, found in types.items()
            if name and found.tensor_type.elem_type
        }

    def _windows(self, op: Window, node: Node, trace: ShapeTrace) -> list[int | None]:
        """The spatial sizes of the node's output."""
        x = trace.tensor_types[node.inputs[0]].dims or ()
        position = weight_slot(node)
        weights = (
            (trace.tensor_types[node.inputs[position]].dims or ()) if position < len(node.inputs) else ()
        )
        if weights and x[1]:
            channels = op.input_channels(node.attrs, weights)
            if channels and channels != x[1]:
                raise _Misfit(f"the weights are for {channels} channels")
        kernel = node.attrs.get("kernel_shape") or weights[2:]
        sizes: list[int | None] = []
        for axis, size in enumerate(x[2:]):
            if size is None or not kernel[axis]:
                sizes.append(None)
                continue
            permitted = op.permitted_sizes(node, self.case.opset, axis, size, kernel[axis] or 0)
            sizes.append(trace.pick(permitted) if permitted else None)
            if len(set(permitted)) > 1:
                trace.picked = True
        return sizes


def _placeholder(tensor_type: TensorType) -> np.ndarray:
    """An array of zeros of a known type and shape, which takes no memory."""
    shape: Any = tensor_type.dims
    return np.broadcast_to(
        np.float32(0).astype(helper.tensor_dtype_to_np_dtype(tensor_type.elem_type)), shape
    )


def _readable(value: np.ndarray) -> onnx.TensorProto:
    """A value for onnx's inference, which reads some operands only as int64 where int32 is valid too."""
    return numpy_helper.from_array(value.astype(np.int64) if value.dtype == np.int32 else value)


def _problem(
    proto: onnx.NodeProto, trace: ShapeTrace, error: Exception, *, breaks_rule: bool
) -> ShapeProblem:
    shapes = ", ".join(
        spell(trace.tensor_types[x].dims or ()) for x in proto.input if x in trace.tensor_types
    )
    message = f"{proto.op_type} of {shapes}: {' '.join(str(error).split())[:500]}"
    return ShapeProblem(walk.label(proto), message, breaks_rule)


def _check_fit(proto: onnx.NodeProto, node: Node, trace: ShapeTrace) -> None:
    """Applies the rules about sizes that onnx's inference does not enforce."""
    shapes = [trace.tensor_types[name].dims for name in node.inputs if name]
    if not shapes:
        return
    if broken := size_misfit(node, shapes):
        raise _Misfit(broken)
    if node.op in OPS and shapes[0] and (y := trace.tensor_types.get(node.outputs[0])):
        problem = OPS[node.op].size_problem(node, shapes[0], y.dims or (), trace.values)
        if problem:
            message = f"{node.op} {problem.format(x=spell(shapes[0]))}"
            trace.problems.append(ShapeProblem(walk.label(proto), message, breaks_rule=False))
