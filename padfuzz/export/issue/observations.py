"""Facts about an example or an optimizer's result that a reader would otherwise have to work out.

They are given as sentences in Markdown, and as none if there is nothing to say.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import onnx

from padfuzz.export import text
from padfuzz.export.issue import names
from padfuzz.graphs.declarations import size_of
from padfuzz.interpreter import Value
from padfuzz.model.decode import opset_of
from padfuzz.model.walk import defined_names

_LIKE_ROUNDING = 1e-3
"""A difference can be taken for rounding if it is below this, and below this part of the largest value."""


def duplicates(model: onnx.ModelProto) -> list[tuple[str, list[str]]]:
    """Each set of nodes that have equal inputs and attributes, as their op and their first outputs."""
    fed = {info.name for info in model.graph.input}
    constants = {
        tensor.name: (tensor.data_type, tuple(tensor.dims), onnx.numpy_helper.to_array(tensor).tobytes())
        for tensor in model.graph.initializer
        if tensor.name not in fed
    }
    alike = defaultdict(list)
    for node in model.graph.node:
        if node.input and node.output:
            attributes = sorted(attribute.SerializeToString() for attribute in node.attribute)
            operands = [constants.get(name, name) for name in node.input]
            alike[node.op_type, tuple(operands), tuple(attributes)].append(node.output[0])
    return [(op, outputs) for (op, _, _), outputs in alike.items() if len(outputs) > 1]


def duplicate_nodes(model: onnx.ModelProto, *, are_needed: bool) -> list[str]:
    """Which nodes compute the same.

    Minimizing makes separate constants equal. So unless duplicates `are_needed`, only nodes that read the
    very same tensors are pointed out.
    """
    reads = {node.output[0]: tuple(node.input) for node in model.graph.node if node.output}
    return [
        f"The {text.prose(op)} nodes that give {names.both(map(text.code, outputs))} have equal inputs and "
        "attributes."
        for op, outputs in duplicates(model)
        if are_needed or len({reads[name] for name in outputs}) == 1
    ]


def in_a_function_body(model: onnx.ModelProto, values: Mapping[str, np.ndarray], error: str) -> list[str]:
    """Says so if an error is about an op that only onnx's own expansion of one of the model's nodes has.

    `values` has the model's tensors by name.
    """
    words = set(re.findall(r"\w+", error)) - {node.op_type for node in model.graph.node}
    for node in model.graph.node:
        if named := sorted(words & _ops_in_body(node, opset_of(model), values)):
            return [
                f"The error names {names.both(named)}, which is not in the model but in onnx's function body "
                f"for {text.prose(node.op_type)}, so the fix may belong in onnx."
            ]
    return []


def _ops_in_body(node: onnx.NodeProto, opset: int, values: Mapping[str, np.ndarray]) -> set[str]:
    """The ops by which onnx defines a node, where that depends on the node and its types. Otherwise none."""
    if not onnx.defs.has(node.op_type, opset, node.domain) or not all(x in values for x in node.input if x):
        return set()
    schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
    if not schema.has_context_dependent_function:  # type: ignore[attr-defined]
        return set()
    types = [onnx.TypeProto() for _ in node.input]
    for declared, name in zip(types, node.input, strict=True):
        if name:
            elem_type = onnx.helper.np_dtype_to_tensor_dtype(values[name].dtype)
            declared.CopyFrom(onnx.helper.make_tensor_type_proto(elem_type, values[name].shape))
    serialized = node.SerializeToString(), [declared.SerializeToString() for declared in types]
    try:
        body = schema.get_context_dependent_function(*serialized)  # type: ignore[attr-defined]
    except (RuntimeError, ValueError):  # It has no body for these types, or at its own opset.
        return set()
    return {inner.op_type for inner in onnx.FunctionProto.FromString(body).node}


def damage(original: onnx.ModelProto, result: onnx.ModelProto, values: Mapping[str, np.ndarray]) -> list[str]:
    """What a rewrite has broken in a graph, where the checker's message does not say what or how.

    `values` has the original's tensors by name.
    """
    before, after = original.graph, result.graph
    return [*_lost_shapes(before, after), *_wrong_shapes(before, after, values), *_lost_tensors(after)]


def _same_tensors(original: onnx.GraphProto, result: onnx.GraphProto) -> set[str]:
    """The names that stand for the same tensor in both graphs.

    Those are the inputs and outputs, the unchanged constants, and what unchanged nodes make of such tensors.
    """
    same = {"", *(info.name for info in (*original.input, *original.output))}
    same |= {tensor.name for tensor in result.initializer if tensor in original.initializer}
    old_nodes = [_without_name(node) for node in original.node]
    for node in result.node:
        if _without_name(node) in old_nodes and same.issuperset(node.input):
            same.update(node.output)
    return same


def _without_name(node: onnx.NodeProto) -> tuple:
    attributes = sorted(node.attribute, key=lambda attribute: attribute.name)
    return node.op_type, list(node.input), list(node.output), attributes


def _wrong_shapes(
    original: onnx.GraphProto, result: onnx.GraphProto, values: Mapping[str, np.ndarray]
) -> list[str]:
    """The tensors that the result declares with another shape than they have in the original."""
    same = _same_tensors(original, result)
    when = for_which_sizes(original, values)
    should = "but its shape is" if when else "which should be"
    sentences = []
    for info in (*result.output, *result.value_info):
        tensor = info.type.tensor_type
        if info.name in same and info.name in values and tensor.HasField("shape"):
            sizes, right = list(map(size_of, tensor.shape.dim)), list(values[info.name].shape)
            if len(sizes) != len(right) or any(n not in (None, m) for n, m in zip(sizes, right, strict=True)):
                declared = f"[{', '.join('?' if size is None else str(size) for size in sizes)}]"
                name = text.code(info.name)
                sentences.append(f"It declares {name} with the shape {declared}, {should} {right}{when}.")
    return list(dict.fromkeys(sentences))


def for_which_sizes(original: onnx.GraphProto, values: Mapping[str, np.ndarray]) -> str:
    """A clause with the example's shapes of the inputs that have free sizes. Empty if none has."""
    shapes = [
        f"{text.code(info.name)} has the shape {list(values[info.name].shape)}"
        for info in original.input
        if info.name in values and None in map(size_of, info.type.tensor_type.shape.dim)
    ]
    return f" when {names.both(shapes)}" if shapes else ""


def _lost_shapes(original: onnx.GraphProto, result: onnx.GraphProto) -> list[str]:
    declared = {info.name for info in original.output if info.type.tensor_type.HasField("shape")}
    return [
        f"The graph output {text.code(info.name)} has lost the shape that the original declares for it."
        for info in result.output
        if info.name in declared and not info.type.tensor_type.HasField("shape")
    ]


def _lost_tensors(result: onnx.GraphProto) -> list[str]:
    defined = defined_names(result) | {""}  # The empty name stands for an operand that is left out.
    lost = list(dict.fromkeys(name for node in result.node for name in node.input if name not in defined))
    if not lost:
        return []
    return [f"It reads {names.both(map(text.code, lost))}, which no node, input or initializer defines."]


def small_difference(right: list[Value], actual: list[np.ndarray]) -> list[str]:
    """Why a difference that looks like rounding is not. Empty unless every output is that close."""
    largest, allowed = 0.0, 0.0
    for value, y in zip(right, actual, strict=True):
        if value.array.shape != y.shape or value.ties is not None:
            return []
        expected = value.array.astype(np.float64)
        tolerance = np.broadcast_to(0 if value.tolerance is None else value.tolerance, y.shape)
        if not (np.isfinite(expected).all() and np.isfinite(y).all()):
            return []
        gaps = np.abs(y - expected)
        gaps = np.where(gaps > tolerance, gaps, 0)
        if not gaps.any():
            continue
        if y.dtype.kind != "f" or gaps.max() > _LIKE_ROUNDING * min(1, np.abs(expected).max()):
            return []
        if gaps.max() > largest:
            largest, allowed = gaps.max(), tolerance.flat[gaps.argmax()]
    if not largest:
        return []
    if allowed <= np.finfo(np.float32).tiny:  # That only lets a runtime flush subnormal numbers to 0.
        return [f"The difference is only {largest:.2g}, but nothing has to be rounded in that element."]
    return [
        f"The difference is only {largest:.2g}, but rounding in this type explains at most {allowed:.2g}."
    ]
