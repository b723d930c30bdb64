"""The independent graphs that lie side by side in one model, and whether an optimizer changed each."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import onnx

from padfuzz.targets.computation import computation_of

Part = tuple[int, ...]
"""One graph of a model, as the positions of its outputs among the model's."""


def parts_of(model: onnx.ModelProto) -> list[Part]:
    """The graphs of a model that share nothing but graph inputs and constants."""
    graph = model.graph
    from_inputs = {info.name for info in graph.input} - {tensor.name for tensor in graph.initializer}
    groups: list[set[str]] = []
    for node in graph.node:
        if not from_inputs.isdisjoint(node.input):
            made = set(node.output) - {""}
            from_inputs |= made
            read = [group for group in groups if not group.isdisjoint(node.input)]
            groups = [group for group in groups if group not in read] + [made.union(*read)]
    parts = [tuple(i for i, info in enumerate(graph.output) if info.name in group) for group in groups]
    return [part for part in parts if part]


def alone(model: onnx.ModelProto, part: Sequence[int]) -> onnx.ModelProto:
    """A model of only one graph. Its names and its order follow from its outputs, and not from the model."""
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    inputs = {info.name: info for info in graph.input}
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    declared = {info.name: info for info in graph.value_info}
    result = onnx.ModelProto(opset_import=model.opset_import)
    names = {"": ""}
    symbols: dict[str, str] = {}

    def declare(info: onnx.ValueInfoProto, copy: onnx.ValueInfoProto) -> None:
        copy.name = names[info.name]
        copy.type.CopyFrom(info.type)
        for dim in copy.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = symbols.setdefault(dim.dim_param, f"size{len(symbols)}")

    def visit(name: str) -> str:
        if name in names:
            return names[name]
        if node := makers.get(name):
            operands = [visit(operand) for operand in node.input]
            outputs = [names.setdefault(output, f"value{len(names)}") for output in node.output]
            result.graph.node.add(
                op_type=node.op_type,
                domain=node.domain,
                input=operands,
                output=outputs,
                attribute=sorted(node.attribute, key=lambda attribute: attribute.name),
            )
            if name in declared:
                declare(declared[name], result.graph.value_info.add())
            return names[name]
        names[name] = f"value{len(names)}"
        if name in inputs:
            declare(inputs[name], result.graph.input.add())
        if name in initializers:
            result.graph.initializer.append(initializers[name])
            result.graph.initializer[-1].name = names[name]
        return names[name]

    for position in part:
        visit(graph.output[position].name)
        declare(graph.output[position], result.graph.output.add())
    return result


def identity_of(model: onnx.ModelProto, part: Part) -> bytes:
    """A hash that two graphs share if they differ in nothing but names and order."""
    return hashlib.sha256(alone(model, part).SerializeToString()).digest()


def is_part_rewritten(model: onnx.ModelProto, result: onnx.ModelProto, part: Part) -> bool:
    """Whether an optimizer's result computes this graph's outputs by other nodes or constants."""
    if len(result.graph.output) != len(model.graph.output):
        return False  # There is no telling which outputs are this graph's.
    return computation_of(alone(model, part)) != computation_of(alone(result, part))
