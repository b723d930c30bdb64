"""What a model computes, apart from how it is written. The worker uses this too, so it needs only onnx."""

from __future__ import annotations

import hashlib
from collections import Counter

import numpy as np
import onnx
from onnx import helper, numpy_helper

_CONSTANT_TYPES = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
}
"""The attributes by which a Constant may give its numbers in place of a tensor."""


def is_rewritten(original: bytes, result: bytes) -> bool:
    """Whether two models differ in their nodes, in how those are connected, or in a constant that they read.

    Names, the order of nodes, declared shapes, metadata and where a constant is stored do not count.
    """
    if original == result:
        return False
    old, new = onnx.load_model_from_string(original), onnx.load_model_from_string(result)
    if old.graph == new.graph and old.functions == new.functions:
        return False
    return ops_differ(old, new) or computation_of(old) != computation_of(new)


def ops_differ(old: onnx.ModelProto, new: onnx.ModelProto) -> bool:
    """Whether two models have other ops, or other numbers of them. This shows most rewrites, and is quick."""
    ops = [
        sorted(node.op_type for node in model.graph.node if node.op_type != "Constant")
        for model in (old, new)
    ]
    return ops[0] != ops[1]


def computation_of(model: onnx.ModelProto) -> str:
    """A hash that two models share if neither is a rewrite of the other."""
    functions = sorted(function.SerializeToString() for function in model.functions)
    return _hash(_hash_of_graph(model.graph, {}), functions)


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _hash_of_array(array: np.ndarray) -> str:
    # The bytes of an array of strings are addresses.
    data = array.tolist() if array.dtype == object else hashlib.sha256(array.tobytes()).digest()
    return _hash(array.dtype.str, array.dtype.type.__name__, array.shape, data)


def _hash_of_tensor(tensor: onnx.TensorProto) -> str:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:  # No file that a model names is opened.
        return _hash([(entry.key, entry.value) for entry in tensor.external_data])
    try:
        return _hash_of_array(numpy_helper.to_array(tensor))
    except (ValueError, TypeError, KeyError):  # An optimizer's result may be malformed.
        return _hash(tensor.SerializeToString())


def _hash_of_attribute(attribute: onnx.AttributeProto, values: dict[str, str]) -> str:
    if attribute.type == onnx.AttributeProto.TENSOR:
        return _hash_of_tensor(attribute.t)
    if attribute.type == onnx.AttributeProto.GRAPH:
        return _hash_of_graph(attribute.g, values)
    if attribute.name in _CONSTANT_TYPES and attribute.type and not attribute.ref_attr_name:
        return _hash_of_array(
            np.array(helper.get_attribute_value(attribute), _CONSTANT_TYPES[attribute.name])
        )
    numbers = (attribute.i, attribute.f, list(attribute.ints), list(attribute.floats))
    return _hash(numbers, attribute.s, list(attribute.strings))


def _hash_of_graph(graph: onnx.GraphProto, outer: dict[str, str]) -> str:
    """A hash of a graph's nodes and outputs. Each value stands for all that it is computed from.

    An input that has a default counts as that constant, since tools differ in listing those as inputs.
    """
    stored = {tensor.name: _hash_of_tensor(tensor) for tensor in graph.initializer}
    depth = _hash(outer.get(""))  # No value has the empty name, so it can tell how deep a subgraph lies.
    values = {**outer, **stored, "": depth}
    for position, name in enumerate(info.name for info in graph.input if info.name not in stored):
        values[name] = _hash("input", depth, position)
    nodes: Counter[str] = Counter()
    for node in graph.node:
        attributes = sorted((a.name, _hash_of_attribute(a, values)) for a in node.attribute)
        if node.op_type == "Constant" and len(attributes) == len(node.output) == 1:
            values[node.output[0]] = attributes[0][1]
            continue
        operands = [values.get(name) if name else None for name in node.input]
        while operands and operands[-1] is None:  # An absent last operand may be written as "".
            operands.pop()
        computed = _hash("" if node.domain == "ai.onnx" else node.domain, node.op_type, attributes, operands)
        nodes[computed] += 1
        values.update((name, _hash(computed, slot)) for slot, name in enumerate(node.output) if name)
    return _hash(sorted(nodes.items()), [values.get(info.name) for info in graph.output])
