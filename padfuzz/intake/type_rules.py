"""Refusing a model that breaks a rule about types or about the values of its string attributes.

onnx's full check would refuse valid models too: it is wrong about the size of some windows, cannot read
int32 `axes` from a constant, and trusts stale declarations. So each node is shown to onnx alone, with the
types of its inputs but without their shapes or values.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

import onnx
from onnx import helper, shape_inference

from padfuzz.errors import InputError
from padfuzz.intake.op_rules import permitted_words
from padfuzz.model import walk
from padfuzz.model.opsets import CHECKED_OPSET

Types = dict[str, onnx.TypeProto]


def check_types(model: onnx.ModelProto) -> Types:
    """Checks a model that has no functions, and returns the types of its values, without shapes."""
    return _TypeChecker(model).check_graph(model.graph, {})


def _without_shape(declared: onnx.TypeProto) -> onnx.TypeProto | None:
    """The declared type without its shape, or None if it is not complete."""
    kind = declared.WhichOneof("value")
    if kind == "tensor_type":
        elem_type = declared.tensor_type.elem_type
        is_known = elem_type in helper.get_all_tensor_dtypes()
        return helper.make_tensor_type_proto(elem_type, None) if is_known else None
    if kind == "sequence_type" and (element := _without_shape(declared.sequence_type.elem_type)):
        return helper.make_sequence_type_proto(element)
    if kind == "optional_type" and (element := _without_shape(declared.optional_type.elem_type)):
        return helper.make_optional_type_proto(element)
    return None


def _spell(found: onnx.TypeProto) -> str:
    """A type as the op schemas write it, such as `tensor(float)`."""
    if found.HasField("sequence_type"):
        return f"seq({_spell(found.sequence_type.elem_type)})"
    if found.HasField("optional_type"):
        return f"optional({_spell(found.optional_type.elem_type)})"
    return f"tensor({onnx.TensorProto.DataType.Name(found.tensor_type.elem_type).lower()})"


@cache
def _formal_inputs(domain: str, op: str, version: int) -> list[tuple[str, str, list[str]]]:
    """For each input of an op: its name, its type parameter, and the types that it takes."""
    schema = onnx.defs.get_schema(op, version, domain)
    allowed = {rule.type_param_str: rule.allowed_type_strs for rule in schema.type_constraints}
    return [(x.name, x.type_str, list(allowed.get(x.type_str, [x.type_str]))) for x in schema.inputs]


def _refusal(node: onnx.NodeProto, message: object) -> InputError:
    brief = " ".join(str(message).split())[:500]
    return InputError(f"The model fails the ONNX checker at {walk.label(node)}: {brief}")


class _TypeChecker:
    """Checks the graphs of one model node by node."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.versions = walk.versions_of(model.opset_import)
        self.imports = [helper.make_opsetid(*entry) for entry in self.versions.items()]

    def check_graph(self, graph: onnx.GraphProto, outer: Mapping[str, onnx.TypeProto]) -> Types:
        """Checks a graph, given the types of the `outer` values.

        The types in the graph's scope. A declaration counts only where onnx cannot infer the type.
        """
        declared = {i.name: t for i in (*graph.value_info, *graph.output) if (t := _without_shape(i.type))}
        inputs = {info.name: t for info in graph.input if (t := _without_shape(info.type))}
        types = {**outer, **inputs}
        for tensor in graph.initializer:
            stored = helper.make_tensor_type_proto(tensor.data_type, None)
            types[tensor.name] = stored
            if inputs.get(tensor.name, stored) != stored:
                raise InputError(
                    f"The input {tensor.name!r} is declared as {_spell(inputs[tensor.name])}, "
                    f"but its initializer is a {_spell(stored)}."
                )
        for node in graph.node:
            inferred = self._check_node(node, types)
            for name in node.output:
                if found := inferred.get(name) or declared.get(name):
                    types[name] = found
        return types

    def _check_node(self, node: onnx.NodeProto, types: Types) -> Types:
        """Checks one node, and returns the types of its outputs, as far as they are known."""
        outline = self._outline(node, types)
        schema = walk.schema_of(node, self.versions)
        if schema is None:
            return {}
        self._check_words(node, schema)
        formals = _formal_inputs(schema.domain, schema.name, schema.since_version)
        for position, name in enumerate(node.input):
            formal, parameter, allowed = formals[min(position, len(formals) - 1)]
            if name in types and (found := _spell(types[name])) not in allowed:
                # These are the checker's words. It gets to them only if it knows the type of every input.
                raise _refusal(node, f"{formal} typestr: {parameter}, has unsupported type: {found}")
        names = [name for name in node.input if name]
        if outline is None or not all(name in types for name in names):
            return {}
        try:
            results = shape_inference.infer_node_outputs(
                schema, outline, {name: types[name] for name in names}, opset_imports=self.imports
            )
        except (shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            if _is_about_types(error):
                raise _refusal(node, error) from error
            return {}
        except (RuntimeError, ValueError, IndexError):  # Some inference functions assume a shape.
            return {}
        return {name: t for name, result in results.items() if (t := _without_shape(result))}

    def _check_words(self, node: onnx.NodeProto, schema: onnx.defs.OpSchema) -> None:
        """Refuses a string attribute with a value that its op does not define."""
        if schema.domain or schema.since_version > CHECKED_OPSET:
            return
        for attribute in node.attribute:
            if attribute.type != onnx.AttributeProto.STRING:
                continue
            word = attribute.s.decode(errors="replace")
            words = permitted_words(node.op_type, attribute.name, self.versions[""])
            if words and word not in words:
                raise InputError(
                    f"The model is not valid ONNX at {walk.label(node)}: at opset {self.versions['']}, "
                    f"{node.op_type}'s {attribute.name} cannot be {word!r}. "
                    f"It is one of {', '.join(filter(None, words))}."
                )

    def _outline(self, node: onnx.NodeProto, types: Types) -> onnx.NodeProto | None:
        """Checks the node's subgraphs, and gives the node with only their inputs and outputs.

        None if the type of one of those is not known.
        """
        if not walk.subgraphs(node):
            return node
        is_complete = True
        outline = onnx.NodeProto()
        outline.CopyFrom(node)
        for graph in walk.subgraphs(outline):
            inner = self.check_graph(graph, types)
            for info in (*graph.value_info, *graph.output):
                declared = _without_shape(info.type)
                if declared and inner.get(info.name, declared) != declared:
                    found = _spell(inner[info.name])
                    raise _refusal(node, f"{info.name!r} is declared as {_spell(declared)}, but is a {found}")
            for info in (*graph.input, *graph.output):
                if info.name in inner:
                    info.type.CopyFrom(inner[info.name])
                else:
                    is_complete = False
            for field in ("node", "initializer", "sparse_initializer", "value_info"):
                graph.ClearField(field)
        return outline if is_complete else None


def _is_about_types(error: Exception) -> bool:
    """Whether an inference error is about types. onnx tags the others, which may only miss a shape."""
    return "[ShapeInferenceError]" not in str(error)
