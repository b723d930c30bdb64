"""The type and shape of every value in a graph, without running it.

onnx's inference does the routine work, node by node. It is wrong about some windows and does not follow
computed pads, so the interpreter sizes every window and evaluates the small tensors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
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


class Form(NamedTuple):
    elem_type: int
    dims: Dims | None

    @property
    def size(self) -> float:
        """The number of elements; infinite if unknown."""
        return math.inf if self.dims is None or None in self.dims else math.prod(d or 0 for d in self.dims)


_UNKNOWN = Form(onnx.TensorProto.UNDEFINED, None)


def form_of(proto: onnx.TypeProto) -> Form:
    tensor = proto.tensor_type
    return Form(tensor.elem_type, tuple(map(size_of, tensor.shape.dim)) if tensor.HasField("shape") else None)


def _array_form(array: np.ndarray) -> Form:
    return Form(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def _common(a: Form, b: Form) -> Form:
    """What is true of a value that has either form."""
    if a.elem_type != b.elem_type:
        return _UNKNOWN
    if a.dims is None or b.dims is None or len(a.dims) != len(b.dims):
        return Form(a.elem_type, None)
    return Form(a.elem_type, tuple(m if m == n else None for m, n in zip(a.dims, b.dims, strict=True)))


class Problem(NamedTuple):
    """Why a node cannot run, or should not be tried, at the traced sizes."""

    node: str
    message: str
    breaks_rule: bool
    """The model is invalid, and not merely in a corner that the spec leaves open."""


class _Misfit(Invalid):
    """The operands' sizes do not fit together, by a rule that onnx's inference does not enforce."""


@dataclass
class Trace:
    forms: dict[str, Form]
    values: Feeds
    pick: Callable[..., int]
    problems: list[Problem] = field(default_factory=list)
    inner: dict[str, Form] = field(default_factory=dict)
    """The forms of the values in the branches of an If."""
    branch_problems: list[Problem] = field(default_factory=list)
    """Those in a branch that may not be taken."""
    picked: bool = False
    """The spec permitted several sizes somewhere."""


class _Scope:
    """A graph, decoded once for all of its traces."""

    def __init__(self, model: onnx.ModelProto, versions: dict[str, int]) -> None:
        self.graph, self.case = model.graph, decode(model, {})
        self.schemas = [walk.schema_of(node, versions) for node in self.graph.node]
        self.branches = {
            position: {
                a.name: _Scope(onnx.ModelProto(graph=a.g, opset_import=model.opset_import), versions)
                for a in self.graph.node[position].attribute
            }
            for position, node in enumerate(self.case.nodes)
            if node.op == BRANCHING
        }


class Tracer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._versions = walk.versions_of(model.opset_import)
        self._imports = [helper.make_opsetid(*entry) for entry in self._versions.items()]
        self._main = _Scope(model, self._versions)
        self.model, self.case = model, self._main.case

    def trace(
        self,
        feeds: Feeds,
        pick: Callable[..., int] = min,
        *,
        shapes: Mapping[str, Dims] | None = None,
        stop_unless: Collection[str] | None = None,
    ) -> Trace:
        """Of the feeds, only the values of small scalars and vectors are read.

        `pick` chooses where the spec permits several sizes. The inputs in `shapes` get those shapes and no
        values. With `stop_unless`, the first problem at any node but those ends the walk.
        """
        arrays = self.case.initializers | feeds
        known = {k: x for k, x in arrays.items() if x.size <= SMALL and (x.ndim <= 1 or k not in feeds)}
        trace = Trace({name: _array_form(x) for name, x in arrays.items()}, known, pick)
        for info in self.model.graph.input:
            if shapes and info.name in shapes:
                trace.forms[info.name] = Form(info.type.tensor_type.elem_type, shapes[info.name])
                known.pop(info.name, None)
        self._walk(self._main, trace, stop_unless)
        return trace

    def is_complete(self, trace: Trace) -> bool:
        """Whether every size was worked out, so that no problem can have been missed."""
        read = (name for node in self.case.nodes for name in node.inputs if name)
        names = {*read, *self.case.outputs}
        is_sized = all(name in trace.forms and trace.forms[name].size < math.inf for name in names)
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

    def _walk(self, scope: _Scope, trace: Trace, stop_unless: Collection[str] | None = None) -> None:
        for position, (proto, node) in enumerate(zip(scope.graph.node, scope.case.nodes, strict=True)):
            try:
                if position in scope.branches:
                    self._branch(node, scope.branches[position], trace)
                elif any(walk.subgraphs(proto)):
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

    def _branch(self, node: Node, branches: Mapping[str, _Scope], trace: Trace) -> None:
        """An If has the outputs of the branch that the shapes select, or else what both have in common."""
        condition, taken = trace.values.get(node.inputs[0]), None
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
                possible.append([inside.forms.get(result) for result in scope.case.outputs])
        for y, first, last in zip(node.outputs, possible[0], possible[-1], strict=False):
            if first and last:
                trace.forms[y] = _common(first, last)

    def _enter(self, scope: _Scope, outer: Trace) -> Trace:
        """The trace of a branch. The forms of its own values are added to `outer.inner`."""
        constants = scope.case.initializers
        inside = Trace(
            outer.forms | {name: _array_form(x) for name, x in constants.items()},
            outer.values | {name: x for name, x in constants.items() if x.size <= SMALL},
            outer.pick,
            inner=outer.inner,
            picked=outer.picked,
        )
        self._walk(scope, inside)
        outer.picked = inside.picked
        for name in (*constants, *(y for node in scope.case.nodes for y in node.outputs)):
            form = inside.forms.get(name, _UNKNOWN)
            outer.inner[name] = _common(outer.inner.get(name, form), form)  # Branches may share a name.
        return inside

    def _step(self, proto: onnx.NodeProto, node: Node, schema: onnx.defs.OpSchema, trace: Trace) -> None:
        forms, values = trace.forms, trace.values
        names = [name for name in node.inputs if name]
        if not all(name in forms for name in names):
            return
        operands = {name: values[name] for name in names if name in values}
        if node.op in ops_with(Trait.NO_COPY) and forms[names[0]].size < _LARGEST_PLACEHOLDER:
            shape: Any = forms[names[0]].dims
            dtype = helper.tensor_dtype_to_np_dtype(forms[names[0]].elem_type)
            hollow = {names[0]: np.broadcast_to(np.float32(0).astype(dtype), shape)} | operands
            if len(hollow) == len(set(names)):
                return self._evaluate(
                    node, hollow, trace, keep=node.op in ops_with(Trait.SHAPE_ONLY) or names[0] in values
                )
        results = self._infer(proto, schema, trace)
        if isinstance(op := OPS.get(node.op), Window):
            sizes = self._windows(op, node, trace)
            results = {y: f._replace(dims=f.dims and (*f.dims[:2], *sizes)) for y, f in results.items()}
        forms.update(results)
        _check_fit(proto, node, trace)
        if len(operands) < len(set(names)) or not results:
            return
        if op and op.focus is not Focus.WINDOW and all(form.size <= SMALL for form in results.values()):
            self._evaluate(node, operands, trace, keep=True)
        elif node.op in ops_with(Trait.SHAPE_ARITHMETIC) and all(f.size <= SMALL for f in results.values()):
            self._evaluate_by_reference(proto, operands, trace)

    def _evaluate(self, node: Node, operands: Feeds, trace: Trace, *, keep: bool) -> None:
        y = interpret(Case(self.case.opset, [node], operands, {}, node.outputs[:1])).values[node.outputs[0]]
        trace.forms[node.outputs[0]] = _array_form(np.asarray(y))
        if keep:
            trace.values[node.outputs[0]] = np.asarray(y)

    def _evaluate_by_reference(self, proto: onnx.NodeProto, operands: Feeds, trace: Trace) -> None:
        from onnx.reference import ReferenceEvaluator  # It is slow to import, and few models need it.

        try:
            with np.errstate(all="ignore"):
                results = ReferenceEvaluator(proto, opsets=self._versions).run(None, operands)
        except Exception as error:  # It raises whatever NumPy does.
            raise Unknown(proto.op_type) from error
        for name, result in zip(proto.output, results, strict=False):
            if _array_form(np.asarray(result)) == trace.forms.get(name):
                trace.values[name] = np.asarray(result)

    def _infer(self, proto: onnx.NodeProto, schema: onnx.defs.OpSchema, trace: Trace) -> dict[str, Form]:
        names = [name for name in proto.input if name]
        types = shape_inference.infer_node_outputs(
            schema,
            proto,
            {name: helper.make_tensor_type_proto(*trace.forms[name]) for name in names},
            {name: _readable(trace.values[name]) for name in names if name in trace.values},
            opset_imports=self._imports,
        )
        return {name: form_of(found) for name, found in types.items() if name and found.tensor_type.elem_type}

    def _windows(self, op: Window, node: Node, trace: Trace) -> list[int | None]:
        """The spatial sizes of the node's output."""
        x, slot = trace.forms[node.inputs[0]].dims or (), weight_slot(node)
        weights = (trace.forms[node.inputs[slot]].dims or ()) if slot < len(node.inputs) else ()
        if weights and x[1] and (channels := op.input_channels(node.attrs, weights)) and channels != x[1]:
            raise _Misfit(f"the weights are for {channels} channels")
        kernel, sizes = node.attrs.get("kernel_shape") or weights[2:], []
        for axis, size in enumerate(x[2:]):
            known = size is not None and (k := kernel[axis])
            permitted = op.permitted_sizes(node, self.case.opset, axis, size or 0, k or 0) if known else []
            sizes.append(trace.pick(permitted) if permitted else None)
            trace.picked |= len(set(permitted)) > 1
        return sizes


def _readable(value: np.ndarray) -> onnx.TensorProto:
    """onnx's inference reads some operands only as int64, though the spec permits int32 too."""
    return numpy_helper.from_array(value.astype(np.int64) if value.dtype == np.int32 else value)


def _problem(proto: onnx.NodeProto, trace: Trace, error: Exception, *, breaks_rule: bool) -> Problem:
    shapes = ", ".join(spell(trace.forms[x].dims or ()) for x in proto.input if x in trace.forms)
    message = f"{proto.op_type} of {shapes}: {' '.join(str(error).split())[:500]}"
    return Problem(walk.label(proto), message, breaks_rule)


def _check_fit(proto: onnx.NodeProto, node: Node, trace: Trace) -> None:
    shapes = [trace.forms[name].dims for name in node.inputs if name]
    if not shapes:
        return
    if broken := size_misfit(node, shapes):
        raise _Misfit(broken)
    if node.op in OPS and shapes[0] and (y := trace.forms.get(node.outputs[0])):
        problem = OPS[node.op].size_problem(node, shapes[0], y.dims or (), trace.values)
        if problem:
            message = f"{node.op} {problem.format(x=spell(shapes[0]))}"
            trace.problems.append(Problem(walk.label(proto), message, breaks_rule=False))
