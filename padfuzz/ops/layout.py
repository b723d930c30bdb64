"""Identity, and the ops with which models hold constants and read shapes. Only Identity is drawn."""

from __future__ import annotations

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.base import Op
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Unknown, Value, affordable
from padfuzz.ops.elementwise import Elementwise


def identity(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Identity."""
    return [x]


def constant(sem: Semantics, node: Node) -> list[Value]:
    """Evaluates Constant, unless its value is a string or a sparse tensor."""
    ((name, value),) = node.attrs.items()
    if name == "value":
        return [Value(value)]
    if name not in ("value_int", "value_ints", "value_float", "value_floats"):
        raise Unknown(f"Constant with {name}")
    return [Value(np.array(value, np.int64 if "int" in name else np.float32))]


def constant_of_shape(sem: Semantics, node: Node, shape: Value) -> list[Value]:
    """Evaluates ConstantOfShape."""
    value = node.attrs.get("value", np.zeros(1, np.float32))
    affordable(shape.array.tolist())
    return [Value(np.broadcast_to(value.reshape(()), shape.array.tolist()))]


def shape_of(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Shape."""
    return [Value(np.array(x.array.shape[node.attrs.get("start", 0) : node.attrs.get("end")], np.int64))]


def gather(sem: Semantics, node: Node, x: Value, indices: Value) -> list[Value]:
    """Evaluates Gather."""
    return [x.moved(lambda a: np.asarray(a.take(indices.array, node.attrs.get("axis", 0))))]


OPS = (
    Elementwise(
        "Identity",
        evaluate=identity,
        traits=Trait.EXACT | Trait.KEEPS_RANGE | Trait.KEEPS_TIES,
        integers_since=1,
        rule="Identity's output is its input.",
    ),
    Op("Constant", constant, traits=Trait.EXACT),
    Op("ConstantOfShape", constant_of_shape, traits=Trait.EXACT, operand_roles={"structure": (0,)}),
    Op("Shape", shape_of, traits=Trait.EXACT | Trait.SHAPE_ONLY | Trait.NO_COPY),
    Op("Gather", gather, traits=Trait.EXACT | Trait.SELECTS, operand_roles={"index": (1,)}),
)
