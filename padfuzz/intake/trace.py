"""The type and shape of every value in a graph, without running it.

onnx's inference does the routine work, node by node. It is wrong about some windows and does not follow
computed pads, so the interpreter sizes every window and evaluates the small tensors.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from padfuzz.intake.signature import Feeds, size_of, spell
from padfuzz.interpreter import Invalid, Undefined, Unknown, interpret
from padfuzz.model.case import Case, Node
from padfuzz.model.decode import decode
from padfuzz.ops import OPS
from padfuzz.ops.across.foreign import NO_COPY, SHAPE_ONLY, misfit
from padfuzz.ops.core.base import Focus
from padfuzz.ops.window.family import Window, weight_slot

Dims = tuple[int | None, ...]
SMALL = 256


class Form(NamedTuple):
    elem_type: int
    dims: Dims | None

    @property
    def size(self) -> float:
        """The number of elements; infinite if unknown."""
        return math.inf if self.dims is None or None in self.dims else math.prod(d or 0 for d in self.dims)


def form_of(proto: onnx.TypeProto) -> Form:
    tensor = proto.tensor_type
    return Form(tensor.elem_type, tuple(map(size_of, tensor.shape.dim)) if tensor.HasField("shape") else None)


def _array_form(array: np.ndarray) -> Form:
    return Form(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


class Trace(NamedTuple):
    forms: dict[str, Form]
    values: Feeds
    problems: list[str]
    """Why the model cannot run at these sizes."""


class Tracer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.case = model, decode(model, {})

    def trace(self, feeds: Feeds, pick: Callable[..., int] = min, *, stop: bool = False) -> Trace:
        """Only the values of small scalars and vectors are read, so the other feeds may be placeholders.

        `pick` chooses where the spec permits several sizes. With `stop`, the first problem ends the walk.
        """
        arrays = self.case.initializers | feeds
        known = {k: x for k, x in arrays.items() if x.size <= SMALL and (x.ndim <= 1 or k not in feeds)}
        trace = Trace({name: _array_form(x) for name, x in arrays.items()}, known, [])
        for proto, node in zip(self.model.graph.node, self.case.nodes, strict=True):
            try:
                self._step(proto, node, trace, pick)
            except (
                Invalid,
                shape_inference.InferenceError,
                onnx.checker.ValidationError,
                ValueError,
            ) as error:
                shapes = ", ".join(spell(trace.forms[x].dims or ()) for x in node.inputs if x in trace.forms)
                trace.problems.append(f"{node.op} of {shapes}: {error}")
                if stop:
                    break
            except (Unknown, Undefined, onnx.defs.SchemaError, RuntimeError, IndexError):
                continue  # No claim is made about these outputs.
        return trace

    def _step(self, proto: onnx.NodeProto, node: Node, trace: Trace, pick: Callable[..., int]) -> None:
        forms, values, _ = trace
        names = [name for name in node.inputs if name]
        if not all(name in forms for name in names):
            return
        operands = {name: values[name] for name in names if name in values}
        if node.op in NO_COPY and forms[names[0]].size < 1 << 40:
            shape: Any = forms[names[0]].dims
            dtype = helper.tensor_dtype_to_np_dtype(forms[names[0]].elem_type)
            hollow = {names[0]: np.broadcast_to(np.float32(0).astype(dtype), shape)} | operands
            if len(hollow) == len(set(names)):
                return self._evaluate(node, hollow, trace, keep=node.op in SHAPE_ONLY or names[0] in values)
        results = self._infer(proto, trace)
        if isinstance(op := OPS.get(node.op), Window):
            sizes = self._windows(op, node, trace, pick)
            results = {y: f._replace(dims=f.dims and (*f.dims[:2], *sizes)) for y, f in results.items()}
        forms.update(results)
        _check_fit(node, trace)
        small = results and all(form.size <= SMALL for form in results.values())
        if small and op and op.focus is not Focus.WINDOW and len(operands) == len(set(names)):
            self._evaluate(node, operands, trace, keep=True)

    def _evaluate(self, node: Node, operands: Feeds, trace: Trace, *, keep: bool) -> None:
        y = interpret(Case(self.case.opset, [node], operands, {}, node.outputs[:1])).values[node.outputs[0]]
        trace.forms[node.outputs[0]] = _array_form(np.asarray(y))
        if keep:
            trace.values[node.outputs[0]] = np.asarray(y)

    def _infer(self, proto: onnx.NodeProto, trace: Trace) -> dict[str, Form]:
        if any(attribute.HasField("g") for attribute in proto.attribute):
            raise Unknown("a subgraph, whose own declarations may be stale")
        imports = list(self.model.opset_import)
        version = next((entry.version for entry in imports if entry.domain == proto.domain), self.case.opset)
        names = [name for name in proto.input if name]
        types = shape_inference.infer_node_outputs(
            onnx.defs.get_schema(proto.op_type, version, proto.domain),
            proto,
            {name: helper.make_tensor_type_proto(*trace.forms[name]) for name in names},
            {name: numpy_helper.from_array(trace.values[name]) for name in names if name in trace.values},
            opset_imports=imports,
        )
        return {name: form_of(found) for name, found in types.items() if name and found.tensor_type.elem_type}

    def _windows(self, op: Window, node: Node, trace: Trace, pick: Callable[..., int]) -> list[int | None]:
        """The spatial sizes of the node's output."""
        x, slot = trace.forms[node.inputs[0]].dims or (), weight_slot(node)
        weights = (trace.forms[node.inputs[slot]].dims or ()) if slot < len(node.inputs) else ()
        if weights and x[1] and (channels := op.input_channels(node.attrs, weights)) and channels != x[1]:
            raise Invalid(f"the weights are for {channels} channels")
        kernel, sizes = node.attrs.get("kernel_shape") or weights[2:], []
        for axis, size in enumerate(x[2:]):
            known = size is not None and (k := kernel[axis])
            permitted = op.permitted_sizes(node, self.case.opset, axis, size or 0, k or 0) if known else []
            sizes.append(pick(permitted) if permitted else None)
        return sizes


def _check_fit(node: Node, trace: Trace) -> None:
    shapes = [trace.forms[name].dims for name in node.inputs if name]
    if broken := misfit(node, shapes):
        raise Invalid(broken)
    if node.op in OPS and shapes and shapes[0] and (y := trace.forms.get(node.outputs[0])):
        problem = OPS[node.op].size_problem(node, shapes[0], y.dims or (), trace.values)
        trace.problems.extend([f"{node.op} {problem.format(x=spell(shapes[0]))}"] if problem else [])
