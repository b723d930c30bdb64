"""The type and shape of every value in a graph, without running it.

onnx's inference does the routine work, node by node. It is wrong about some windows and does not follow
computed pads, so the interpreter sizes every window and evaluates the small tensors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from padfuzz.intake.signature import Feeds, size_of, spell
from padfuzz.interpreter import OPS, Invalid, Undefined, Unknown, interpret
from padfuzz.model.case import GLOBAL_POOLS, POOLS, WINDOWED, Case, Node
from padfuzz.model.decode import decode

Dims = tuple[int | None, ...]
SMALL = 256
_MOST_TAPS = 1 << 22
_PER_AXIS = ("strides", "dilations", "output_padding", "output_shape")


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
        if node.op in ("Shape", "Reshape") and forms[names[0]].size < 1 << 40:
            shape: Any = forms[names[0]].dims
            dtype = helper.tensor_dtype_to_np_dtype(forms[names[0]].elem_type)
            hollow = {names[0]: np.broadcast_to(np.float32(0).astype(dtype), shape)} | operands
            if len(hollow) == len(set(names)):
                return self._evaluate(node, hollow, trace, keep=node.op == "Shape" or names[0] in values)
        results = self._infer(proto, trace)
        if node.op in WINDOWED:
            results = self._windows(node, trace, results, pick)
        forms.update(results)
        _check_fit(node, trace)
        small = results and all(form.size <= SMALL for form in results.values())
        if (
            small
            and node.op in OPS
            and node.op not in WINDOWED + GLOBAL_POOLS
            and len(operands) == len(set(names))
        ):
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

    def _windows(
        self, node: Node, trace: Trace, results: Mapping[str, Form], pick: Callable[..., int]
    ) -> dict[str, Form]:
        x, attrs = trace.forms[node.inputs[0]].dims or (), node.attrs
        weights = (
            () if node.op in POOLS else trace.forms[node.inputs[3 if node.op == "QLinearConv" else 1]].dims
        )
        if weights and x[1] and weights[0] and weights[1]:
            channels = weights[0] if node.op == "ConvTranspose" else weights[1] * attrs.get("group", 1)
            if x[1] != channels:
                raise Invalid(f"the weights are for {channels} channels")
        kernel, rank = attrs.get("kernel_shape") or (weights or ())[2:], len(x) - 2
        op = node.op if node.op in (*POOLS, "ConvTranspose") else "Conv"
        sizes = []
        for axis, size in enumerate(x[2:]):
            line: dict[str, Any] = {key: attrs[key] for key in ("auto_pad", "ceil_mode") if key in attrs}
            line |= {key: (attrs[key][axis],) for key in _PER_AXIS if key in attrs}
            line |= {"pads": attrs["pads"][axis::rank]} if "pads" in attrs else {}
            permitted = _window_counts(op, self.case.opset, size, kernel[axis], tuple(line.items()))
            sizes.append(pick(permitted) if permitted else None)
        return {y: form._replace(dims=form.dims and (*form.dims[:2], *sizes)) for y, form in results.items()}


@lru_cache(maxsize=4096)
def _window_counts(
    op: str, opset: int, size: int | None, kernel: int | None, line: tuple[tuple[str, Any], ...]
) -> tuple[int, ...]:
    """The output sizes that the spec permits along one axis; none if it does not say."""
    if size is None or kernel is None:
        return ()
    reach = math.prod(1 + sum(map(abs, value)) for _, value in line if isinstance(value, tuple))
    if (size + kernel) * kernel * reach > _MOST_TAPS or kernel < 1:
        return ()
    operands = {"x": np.zeros((1, 1, size), np.float32)}
    if op not in POOLS:
        operands["w"] = np.zeros((1, 1, kernel), np.float32)
    node = Node(op, tuple(operands), ("y",), dict(line, kernel_shape=(kernel,)))
    try:
        truth = interpret(Case(opset, [node], operands, {}, ("y",)))
    except Undefined as error:
        if error.args == ("zero-size",):
            raise Invalid("the window is larger than its input") from error
        return ()
    return tuple(answer.outputs[0].array.shape[2] for answer in truth.answers)


def _check_fit(node: Node, trace: Trace) -> None:
    """Rules about sizes that onnx's inference does not enforce."""
    if node.op == "Gemm":
        a, b = (trace.forms[name].dims or (None, None) for name in node.inputs[:2])
        inner = {a[0 if node.attrs.get("transA") else 1], b[1 if node.attrs.get("transB") else 0]}
        if len(inner - {None}) > 1:
            raise Invalid("the inner sizes differ")
    elif node.op == "Pad" and node.outputs[0] in trace.forms:
        x, y = (trace.forms[name].dims or () for name in (node.inputs[0], node.outputs[0]))
        if trace.forms[node.outputs[0]].size == 0 < trace.forms[node.inputs[0]].size:
            trace.problems.append(f"Pad crops all of {spell(x)} away")
        pads = node.attrs.get("pads", trace.values.get((*node.inputs, "")[1], ()))
        if node.attrs.get("mode") == "reflect" and len(pads) == 2 * len(x) == 2 * len(y):
            widths = zip(pads, x + x, strict=True)
            if any(size is not None and pad >= max(1, size) for pad, size in widths):
                trace.problems.append(f"Pad reflects more than {spell(x)} holds")
