"""Whether an optimizer has rewritten a model, or has only restated it."""

from __future__ import annotations

import hashlib
from collections import Counter

import onnx
from onnx import helper, numpy_helper

from padfuzz.ops import CONSTANT


def is_rewritten(original: bytes, result: bytes) -> bool:
    """Whether two models differ in their nodes, in how those are connected, or in a constant that they read.

    Names, the order of nodes, declared shapes, metadata and where a constant is stored do not count.
    """
    if original == result:
        return False
    return _computation(original) != _computation(result)


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _hash_of_tensor(tensor: onnx.TensorProto) -> str:
    array = numpy_helper.to_array(tensor)
    # The bytes of an array of strings are addresses.
    data = array.tolist() if array.dtype == object else hashlib.sha256(array.tobytes()).digest()
    return _hash(tensor.data_type, array.shape, data)


def _hash_of_attribute(attribute: onnx.AttributeProto) -> str:
    if attribute.type == onnx.AttributeProto.TENSOR:
        return _hash_of_tensor(attribute.t)
    return _hash(helper.get_attribute_value(attribute))


def _computation(serialized: bytes) -> tuple[Counter[str], list[str | None]]:
    """A model's nodes and its outputs, each as a hash of all that it is computed from."""
    model = onnx.load_model_from_string(serialized)
    graph = model.graph
    values = {tensor.name: _hash_of_tensor(tensor) for tensor in graph.initializer}
    for position, info in enumerate(graph.input):
        values[info.name] = _hash("input", position)
    nodes = Counter[str]()
    for node in graph.node:
        attributes = {attribute.name: _hash_of_attribute(attribute) for attribute in node.attribute}
        if node.op_type == CONSTANT and "value" in attributes:
            values[node.output[0]] = attributes["value"]
            continue
        operands = [values.get(name) for name in node.input]
        while operands and operands[-1] is None:  # An absent last operand may be written as "".
            operands.pop()
        computed = _hash(node.domain, node.op_type, sorted(attributes.items()), operands)
        nodes[computed] += 1
        values |= {name: _hash(computed, slot) for slot, name in enumerate(node.output) if name}
    nodes.update(_hash(function.SerializeToString()) for function in model.functions)
    return nodes, [values.get(info.name) for info in graph.output]
