"""The settings of a model that has no plan, each with the edit that takes it out. No op is known by name.

A setting is an attribute, an optional operand, a negative axis, a constant in place of data, an element type
other than float32, or a value that is fed to an input which has a default. An attribute that a later opset
makes an operand keeps its name, so both forms are one setting.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padfuzz.graphs.declarations import declaration, forget_shape
from padfuzz.graphs.network import Network
from padfuzz.model.decode import opset_of
from padfuzz.model.walk import domain_of
from padfuzz.ops import CONSTANT
from padfuzz.reduce.models import ModelWithInputs

_AXES = ("axis", "axes")
_OPTIONAL = onnx.defs.OpSchema.FormalParameterOption.Optional
_FLOAT32 = onnx.TensorProto.FLOAT


class Setting(NamedTuple):
    """Something that a model's author has chosen, and that a fault may need."""

    name: str
    """It has the value only where that is text, which selects a mode. Other values vary within one fault."""
    without: Callable[[ModelWithInputs], ModelWithInputs | None]
    """Returns a copy of a model that lacks it, which may be invalid. None if there is nothing to take out."""
    selects_a_mode: bool = False
    """Its value is text. So it counts as needed even if the op cannot do without it."""


def redeclared(model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> ModelWithInputs:
    """Declares an edited model's values anew, as far as onnx can infer their shapes."""
    declared = [*model.graph.output, *model.graph.value_info]
    ranks = [len(info.type.tensor_type.shape.dim) for info in model.graph.output]
    for info in declared:
        forget_shape(info)
    # A constant that is declared without a shape would hide its own from the inference.
    bare = copy.deepcopy(model)
    del bare.graph.value_info[:]
    network = Network(bare, inputs)
    types = {name: declaration(name, x, x.shape).type for name, x in network.small_constants.items()}
    types.update(network.types)
    for info in declared:
        if info.name in types:
            info.type.CopyFrom(types[info.name])
    for info, rank in zip(model.graph.output, ranks, strict=True):
        if info.type.HasField("tensor_type") and not info.type.tensor_type.HasField("shape"):
            # The checker demands a rank. The caller sees whether the old one is still right.
            info.CopyFrom(
                helper.make_tensor_value_info(info.name, info.type.tensor_type.elem_type, [None] * rank)
            )
    return ModelWithInputs(model, inputs)


def _without_attribute(index: int, name: str, example: ModelWithInputs) -> ModelWithInputs:
    model = copy.deepcopy(example.model)
    attributes = model.graph.node[index].attribute
    attributes.remove(next(attribute for attribute in attributes if attribute.name == name))
    return redeclared(model, example.inputs)


def _without_operand(index: int, slot: int, example: ModelWithInputs) -> ModelWithInputs:
    model = copy.deepcopy(example.model)
    operands = model.graph.node[index].input
    operands[slot] = ""
    while operands and not operands[-1]:
        operands.pop()
    return redeclared(model, example.inputs)


def _formal_inputs(node: onnx.NodeProto, opset: int) -> list[onnx.defs.OpSchema.FormalParameter]:
    """What the spec calls a node's operands. There is nothing for an op that it does not define."""
    if domain_of(node) != "":
        return []
    try:
        return list(onnx.defs.get_schema(node.op_type, opset).inputs)
    except onnx.defs.SchemaError:
        return []


def _with_axes_from_the_front(index: int, example: ModelWithInputs) -> ModelWithInputs | None:
    """The model in which a node's negative axes, given as an attribute or a constant, are counted from 0."""
    model = copy.deepcopy(example.model)
    node = model.graph.node[index]
    network = Network(example.model, example.inputs)
    data_type = network.types.get(node.input[0], onnx.TypeProto()) if node.input else onnx.TypeProto()
    rank = len(data_type.tensor_type.shape.dim)
    if rank == 0:
        return None
    for attribute in node.attribute:
        if attribute.name in _AXES:
            attribute.ints[:] = [axis + rank if axis < 0 else axis for axis in attribute.ints]
            if attribute.i < 0:
                attribute.i += rank
    for slot, (name, formal) in enumerate(
        zip(node.input, _formal_inputs(node, opset_of(model)), strict=False)
    ):
        axes = network.small_constants.get(name)
        if formal.name in _AXES and axes is not None and (axes < 0).any():
            node.input[slot] = f"{name}_from_front"
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(axes % rank), node.input[slot]))
    return ModelWithInputs(model, example.inputs) if model != example.model else None


def _in_float32(dtype: np.dtype, example: ModelWithInputs) -> ModelWithInputs:
    """The model with float32 in place of a type. Of int64, which axes and shapes have too, only the data."""
    model = copy.deepcopy(example.model)
    graph = model.graph
    code = helper.np_dtype_to_tensor_dtype(dtype)
    changed = [name for name, x in example.inputs.items() if x.dtype == dtype]
    if dtype == np.int64:
        changed = changed[:1]
    else:
        constants = [attribute.t for node in graph.node for attribute in node.attribute]
        for tensor in (*graph.initializer, *constants):
            if tensor.data_type == code:
                changed.append(tensor.name)
                tensor.CopyFrom(
                    numpy_helper.from_array(numpy_helper.to_array(tensor).astype("f"), tensor.name)
                )
    for info in (*(x for x in graph.input if x.name in changed), *graph.value_info, *graph.output):
        if info.type.tensor_type.elem_type == code:
            info.type.tensor_type.elem_type = _FLOAT32
    inputs = {name: x.astype("f") if name in changed else x for name, x in example.inputs.items()}
    return ModelWithInputs(model, inputs)


def _without_defaults(example: ModelWithInputs) -> ModelWithInputs | None:
    """The model in which no input that is fed has a default."""
    model = copy.deepcopy(example.model)
    for tensor in [tensor for tensor in model.graph.initializer if tensor.name in example.inputs]:
        model.graph.initializer.remove(tensor)
    return ModelWithInputs(model, example.inputs) if model != example.model else None


def _with_a_fed_operand(example: ModelWithInputs) -> ModelWithInputs | None:
    """A model that has no input, with one in place of the first operand of its first node that has any."""
    model = copy.deepcopy(example.model)
    node = next((node for node in model.graph.node if node.input), None)
    x = Network(model, {}).small_constants.get(node.input[0]) if node else None
    if node is None or x is None:
        return None
    name = f"{node.input[0]}_fed"
    node.input[0] = name
    model.graph.input.append(declaration(name, x, x.shape))
    return ModelWithInputs(model, {name: x})


def settings_of(example: ModelWithInputs) -> Iterator[Setting]:
    """A model's settings. No edit moves a node, so each can be applied to the result of the earlier ones."""
    model = example.model
    network = Network(model, example.inputs)
    if not example.inputs:
        yield Setting("constant operands", _with_a_fed_operand)
    data = [*example.inputs.values()][:1]
    floats = [x for x in (*example.inputs.values(), *network.small_constants.values()) if x.dtype.kind == "f"]
    for dtype in dict.fromkeys(x.dtype for x in (*data, *floats)):
        if dtype != np.float32:
            yield Setting("integers" if dtype.kind in "iu" else dtype.name, partial(_in_float32, dtype))
    yield Setting("a fed input that has a default", _without_defaults)
    for index in network.non_constant or sorted(network.needed):
        node = model.graph.node[index]
        if node.op_type == CONSTANT:
            continue
        for attribute in node.attribute:
            without = partial(_without_attribute, index, attribute.name)
            if attribute.type == onnx.AttributeProto.STRING:
                mode = attribute.s.decode(errors="replace")
                yield Setting(f"{attribute.name} {mode}", without, selects_a_mode=True)
            else:
                yield Setting(attribute.name, without)
        formals = list(enumerate(zip(node.input, _formal_inputs(node, opset_of(model)), strict=False)))
        for slot, (operand, formal) in reversed(formals):
            if operand and formal.option == _OPTIONAL:
                yield Setting(formal.name, partial(_without_operand, index, slot))
        names = [
            *(attribute.name for attribute in node.attribute),
            *(formal.name for _, (_, formal) in formals),
        ]
        if any(name in _AXES for name in names):
            yield Setting("a negative axis", partial(_with_axes_from_the_front, index))
