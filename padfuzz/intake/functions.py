"""Inlining a model's local functions, so that their nodes are judged like any other.

onnx.inliner binds the arguments and renames the values. It ignores the defaults of attributes, leaves out
a function that imports another opset, adds no import to the model, and names no node after its call. So
each call first gets a copy of its function in which those things are settled.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

import onnx
import onnx.inliner
from onnx import helper

from padfuzz.errors import InputError
from padfuzz.graphs.declarations import forget_shape
from padfuzz.intake import limits
from padfuzz.model import walk

_NAME_KEY = "padfuzz.name"
"""The metadata that carries a node's name through the inliner, which would add a number to it."""


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of the model with its functions inlined, or the model itself if it has none.

    An inlined node is named `call/node`.
    """
    if not model.functions:
        return model
    prepared = onnx.ModelProto()
    prepared.CopyFrom(model)
    del prepared.functions[:]
    copier = _FunctionCopier(model)
    copier.redirect_calls(prepared.graph.node, "", 0)
    del prepared.opset_import[:]
    prepared.opset_import.extend(helper.make_opsetid(*entry) for entry in copier.versions.items())
    for function in copier.copies:
        function.opset_import.extend(prepared.opset_import)
    prepared.functions.extend(copier.copies)
    try:
        result = onnx.inliner.inline_local_functions(prepared)
    except (onnx.checker.ValidationError, RuntimeError, ValueError) as error:
        raise InputError(f"The model's functions cannot be inlined: {error}") from error
    _name_nodes(result.graph)
    _drop_imports(result, {function.domain for function in model.functions})
    return result


class _FunctionCopier:
    """Makes one copy of a function for each call of it."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self.versions = walk.versions_of(model.opset_import)
        self.copies: list[onnx.FunctionProto] = []
        self.nodes = self.bytes = 0

    def redirect_calls(self, nodes: Iterable[onnx.NodeProto], prefix: str, depth: int) -> None:
        """Points each call among these nodes at a copy of its function, and marks other nodes with their
        names.

        `prefix` names the calls that lead to these nodes. It is empty in the main graph.
        """
        for node in list(walk.all_nodes(nodes)):
            name = prefix + walk.label(node)
            if function := self.functions.get((node.domain, node.op_type, node.overload)):
                node.op_type = self._copy(function, node, name, depth + 1)
                node.overload = ""
            elif prefix:
                node.metadata_props.add(key=_NAME_KEY, value=name)

    def _copy(self, function: onnx.FunctionProto, call: onnx.NodeProto, name: str, depth: int) -> str:
        """Copies a function for one call, and returns the name of the copy."""
        self.nodes += len(function.node)
        self.bytes += function.ByteSize()
        limits.at_most(limits.CALL_DEPTH, depth, "The model", "nested calls of functions or more")
        limits.at_most(limits.INLINED_NODES, self.nodes, "The model", "nodes or more in its calls")
        limits.at_most(limits.FILE_BYTES, self.bytes, "The model", "bytes or more in its calls")
        if len(call.input) > len(function.input) or len(call.output) > len(function.output):
            raise InputError(f"{name} has more inputs or outputs than the function {function.name}.")
        copy = onnx.FunctionProto()
        copy.CopyFrom(function)
        copy.name = f"{function.name}.call{len(self.copies)}"
        copy.overload = ""
        self.copies.append(copy)
        _apply_defaults(copy, {attribute.name for attribute in call.attribute})
        self._move_imports(copy, function.name)
        self.redirect_calls(copy.node, f"{name}/", depth)
        return copy.name

    def _move_imports(self, function: onnx.FunctionProto, name: str) -> None:
        """Moves a function's opset imports to the model.

        A function may import another opset than the model, if each of its ops is the same in both.

        See `FunctionProto.opset_import` in https://github.com/onnx/onnx/blob/main/onnx/onnx.proto.
        """
        own = walk.versions_of(function.opset_import)
        self.versions = own | self.versions
        del function.opset_import[:]
        for node in walk.all_nodes(function.node):
            written, read = walk.schema_of(node, own), walk.schema_of(node, self.versions)
            if written and not (read and read.since_version == written.since_version):
                domain = walk.domain_of(node)
                raise InputError(
                    f"The function {name} imports opset {own[domain]} and the model opset "
                    f"{self.versions[domain]}, but {node.op_type} is not the same in both."
                )


def _apply_defaults(function: onnx.FunctionProto, given: Collection[str]) -> None:
    """Resolves the function's references to attributes that are not `given`.

    A reference to an attribute that the call leaves out becomes its default, or is removed.
    """
    defaults = {attribute.name: attribute for attribute in function.attribute_proto}
    for node in list(walk.all_nodes(function.node)):
        for position, attribute in reversed(list(enumerate(node.attribute))):
            name, reference = attribute.name, attribute.ref_attr_name
            if not reference or reference in given:
                continue
            if reference in defaults:
                attribute.CopyFrom(defaults[reference])
                attribute.name = name
            else:
                del node.attribute[position]


def _name_nodes(graph: onnx.GraphProto) -> None:
    """Gives each inlined node the name that its metadata has carried through the inliner.

    A name that is taken gets a number, since onnxruntime refuses two nodes of one name.
    """
    nodes = list(walk.all_nodes(graph.node))
    uses = Counter(node.name for node in nodes)
    for node in nodes:
        if node.metadata_props and node.metadata_props[-1].key == _NAME_KEY:
            name = node.metadata_props.pop().value
            uses[name] += 1
            node.name = name if uses[name] == 1 else f"{name}#{uses[name]}"


def _drop_imports(model: onnx.ModelProto, domains: set[str]) -> None:
    """Removes the imports of these domains, unless a node still needs them or they are ONNX's own."""
    unused = domains - {"", *(walk.domain_of(node) for node in walk.all_nodes(model.graph.node))}
    for position, entry in reversed(list(enumerate(model.opset_import))):
        if entry.domain in unused:
            del model.opset_import[position]


def copy_declarations(source: onnx.ModelProto, written: onnx.ModelProto, repaired: Collection[str]) -> None:
    """Gives the model as it was written the declarations that were `repaired` in its inlined form."""
    if source is written or not repaired:
        return
    outer = {i.name: i.type for i in (*source.graph.value_info, *source.graph.output, *source.graph.input)}
    for info in (*written.graph.input, *written.graph.output, *written.graph.value_info):
        if info.name in repaired and info.name in outer:
            info.type.CopyFrom(outer[info.name])
    inner = list(walk.subgraph_declarations(source.graph.node))
    for info in walk.subgraph_declarations(written.graph.node):
        if info.name in repaired:
            types = [other.type for other in inner if other.name == info.name]
            if types and all(found == types[0] for found in types):
                info.type.CopyFrom(types[0])
            else:  # Two subgraphs use the name.
                forget_shape(info)
    # One declaration in a function stands for every call, so it cannot take the sizes of any.
    for function in written.functions:
        del function.value_info[:]
        for info in walk.subgraph_declarations(function.node):
            forget_shape(info)
