"""Edits that make the sizes, the rank and the whole numbers of a model without a plan smaller.

No op is known by name, so an edit may leave the model invalid. The sizes and the rank are those of its first
input.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network
from padfuzz.like.schemas import is_axis, is_flag, must_stay, operand_name
from padfuzz.model.walk import schema_of, versions_of
from padfuzz.ops import CONSTANT, operand_roles
from padfuzz.reduce.models import ModelWithInputs, with_arrays
from padfuzz.triage.model_settings import redeclared

_COUNTS = (np.int32, np.int64)  # Narrower integers are quantized data, or zero points.


class WholeNumber(NamedTuple):
    """A count or some indices that a node has, as an attribute or a constant operand."""

    name: str
    values: np.ndarray
    with_values: Callable[[ModelWithInputs, np.ndarray], ModelWithInputs]
    """Returns a copy of a model that has other values in its place."""


def shape_of(example: ModelWithInputs) -> tuple[int, ...]:
    """The shape of a model's first input. A model without one counts as having a scalar."""
    return next((x.shape for x in example.inputs.values()), ())


def _stored(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    """The tensors of a model's initializers and Constant nodes, by name."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == CONSTANT and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
    return tensors


def _store(tensor: onnx.TensorProto, values: np.ndarray) -> None:
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def _data(example: ModelWithInputs) -> Feeds:
    """A model's inputs, and then its weights. A list of whole numbers is a shape, axes or the like."""
    stored = {name: numpy_helper.to_array(tensor) for name, tensor in _stored(example.model).items()}
    weights = {name: x for name, x in stored.items() if x.ndim > 1 or x.dtype not in _COUNTS}
    return example.inputs | weights | example.inputs


def _with_data(example: ModelWithInputs, arrays: Feeds) -> ModelWithInputs:
    """A copy with other values of the same rank for some inputs and weights."""
    model, inputs = with_arrays(example, arrays)
    for name, tensor in _stored(model).items():
        if name in arrays:
            _store(tensor, arrays[name])
    return ModelWithInputs(model, inputs)


def crops(example: ModelWithInputs, axis: int, size: int) -> Iterator[ModelWithInputs]:
    """The ways to cut one axis to this size: to its start or its end, and alone or with others as long."""
    (first, data), *others = _data(example).items()
    old = data.shape[axis]
    for kept in (range(size), range(old - size, old)):
        alone = {first: data.take(kept, axis)}
        yield _with_data(example, alone)
        together = {}
        for name, x in others:
            as_long = [i for i, n in enumerate(x.shape) if n == old]
            broadcast_with = axis - data.ndim + x.ndim
            if as_long:
                together[name] = x.take(kept, broadcast_with if broadcast_with in as_long else as_long[0])
        if together:
            yield _with_data(example, alone | together)


def _renumbered(axes: list[int], gone: int, rank: int) -> list[int]:
    """What some axes are called once one is taken out. Each is still counted from the same end."""
    left = []
    for axis in axes:
        if axis >= 0 and axis != gone:
            left.append(axis - 1 if axis > gone else axis)
        elif axis < 0 and axis + rank != gone:
            left.append(axis + 1 if axis + rank < gone else axis)
    return left


def _renumber_axes(model: onnx.ModelProto, gone: int, rank: int) -> bool:
    """Renumbers the axes that a model's nodes name. Returns False if one of them would be left with none."""
    stored = _stored(model)
    for node in model.graph.node:
        for attribute in (attribute for attribute in node.attribute if is_axis(attribute.name)):
            is_list = attribute.type == onnx.AttributeProto.INTS
            left = _renumbered(list(attribute.ints) if is_list else [attribute.i], gone, rank)
            if not left:
                return False
            if is_list:
                attribute.ints[:] = left
            else:
                attribute.i = left[0]
        schema = schema_of(node, versions_of(model.opset_import))
        for slot, name in enumerate(node.input):
            if is_axis(operand_name(schema, slot)) and name in stored:
                tensor = stored.pop(name)  # Two nodes may read it.
                axes = numpy_helper.to_array(tensor)
                left = _renumbered(axes.ravel().tolist(), gone, rank)
                if not left:
                    return False
                _store(tensor, np.array(left if axes.ndim else left[0], axes.dtype))
    return True


def lower_ranks(example: ModelWithInputs) -> Iterator[ModelWithInputs]:
    """The model without each axis in turn that has a size of 1 in all the data of its rank.

    The last is kept, since few ops take a scalar. Ranks that are equal stay so, because onnx's shape
    inference may crash on weights of another rank than the input's.
    """
    rank = len(shape_of(example))
    of_that_rank = {name: x for name, x in _data(example).items() if x.ndim == rank}
    for axis in range(rank) if rank > 1 else ():
        model = copy.deepcopy(example.model)
        if any(x.shape[axis] != 1 for x in of_that_rank.values()) or not _renumber_axes(model, axis, rank):
            continue
        arrays = {name: x.squeeze(axis) for name, x in of_that_rank.items()}
        for name, tensor in _stored(model).items():
            if name in arrays:
                _store(tensor, arrays[name])
        for info in model.graph.input:
            if info.name in arrays:
                del info.type.tensor_type.shape.dim[axis : axis + 1]
        yield redeclared(model, {name: arrays.get(name, x) for name, x in example.inputs.items()})


def _with_attribute(index: int, name: str, example: ModelWithInputs, value: np.ndarray) -> ModelWithInputs:
    model = copy.deepcopy(example.model)
    next(a for a in model.graph.node[index].attribute if a.name == name).i = int(value)
    return redeclared(model, example.inputs)


def _with_constant(name: str, example: ModelWithInputs, values: np.ndarray) -> ModelWithInputs:
    model = copy.deepcopy(example.model)
    _store(_stored(model)[name], values)
    return redeclared(model, example.inputs)


def whole_numbers(example: ModelWithInputs) -> Iterator[WholeNumber]:
    """A model's indices and its lone counts. Axes, flags and the codes of types are not among them."""
    model = example.model
    network = Network(model, example.inputs)
    stored = _stored(model)
    for index in network.non_constant or sorted(network.needed):
        node = model.graph.node[index]
        schema = schema_of(node, versions_of(model.opset_import))
        if schema is None or node.op_type == CONSTANT:
            continue
        for attribute in node.attribute:
            formal = schema.attributes.get(attribute.name)
            if formal is None or attribute.type != onnx.AttributeProto.INT:
                continue
            if not (is_axis(attribute.name) or is_flag(formal) or must_stay(schema, formal)):
                edit = partial(_with_attribute, index, attribute.name)
                yield WholeNumber(attribute.name, np.array(attribute.i), edit)
        for slot, name in enumerate(node.input):
            if name not in stored or name in example.inputs or is_axis(operand_name(schema, slot)):
                continue
            values = numpy_helper.to_array(stored[name])
            roles = operand_roles(node.op_type)
            is_count = values.size == 1 and slot in roles.get("structure", ())
            if values.size and values.dtype in _COUNTS and (is_count or slot in roles.get("index", ())):
                yield WholeNumber(operand_name(schema, slot), values, partial(_with_constant, name))
