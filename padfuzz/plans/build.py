"""Writing a plan as a case, in its opset's own form."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from padfuzz.model.case import Case, Dimensions, Node
from padfuzz.model.opsets import default_attributes, operand_count
from padfuzz.model.plan import SWAPPED, Plan, Shape, Step, Tensor
from padfuzz.ops import CONSTANT, OPS
from padfuzz.plans.helper_nodes import HIDES_RANK_SINCE, computing, hide_rank, with_decoys
from padfuzz.plans.quantized_constants import write_quantized

ANY_CONSTANT_SINCE = 9  # The opset before which a Constant node holds only floats.


def build(plan: Plan) -> Case:
    """The case that a plan describes. It is not checked."""
    writer = _Writer(plan)
    for step in plan.steps:
        writer.step(step)
    if plan.spelling.decoys:
        return with_decoys(writer.case, plan.spelling.decoys)
    return writer.case


def constant_slots(step: Step, opset: int) -> dict[int, bool]:
    """The slots in which a step has constants at this opset, each with whether one of them is a float."""
    writer = _Writer(Plan(opset, {}, (), ()))
    names, _ = writer.operands(step)
    arrays = {slot: writer.constants_behind(name) for slot, name in enumerate(names)}
    return {slot: any(x.dtype.kind == "f" for x in found.values()) for slot, found in arrays.items() if found}


@cache
def featureless_defaults(op: str, opset: int) -> dict[str, Any]:
    """The attributes of an op that have a default and that none of its features sets, with that default."""
    words = {word for feature in OPS[op].features for word in (feature.id, *feature.words.split())}
    return {name: value for name, value in default_attributes(op, opset).items() if name not in words}


def hides_rank(plan: Plan) -> bool:
    """Whether a plan's steps read its first input through a node that hides the rank."""
    return plan.symbolic and plan.spelling.open_axes == "rank" and plan.opset >= HIDES_RANK_SINCE


def open_axes(kind: str, rank: int) -> list[int]:
    """The axes that a symbolic input of this rank leaves open, for one of `OPEN_AXES`."""
    if rank == 0:
        return []
    one_axis = {"batch": 0, "last": rank - 1, "channels": min(1, rank - 1)}
    if kind in one_axis:
        return [one_axis[kind]]
    return [axis for axis in range(rank) if axis != 1 or kind == "all"]


def _open_shape(plan: Plan, name: str, shape: Shape) -> Dimensions:
    """The declared shape of a symbolic input."""
    dimensions: list[int | str | None] = list(shape)
    for axis in open_axes(plan.spelling.open_axes, len(shape)):
        dimensions[axis] = None if plan.spelling.unnamed_sizes else f"{name}_{axis}"
    return tuple(dimensions)


class _Writer:
    """Writes a plan's steps as nodes, and gives their constants names and a place in the model."""

    def __init__(self, plan: Plan) -> None:
        self.opset = plan.opset
        self._spelling = plan.spelling
        self._taken: set[str] = set()
        self._shared: dict[object, str] = {}
        # What the current step has asked for. A constant is stored once its operand's slot is known.
        self._new_constants: dict[str, np.ndarray] = {}
        self._new_nodes: dict[str, Node] = {}
        self._read_instead: dict[str, str] = {}

        inputs = {name: tensor.array() for name, tensor in plan.feeds.items()}
        open_shapes: dict[str, Dimensions] = {}
        self.case = Case(
            plan.opset,
            [],
            inputs,
            {},
            plan.outputs,
            open_shapes,
            plan.declared,
            value_info=plan.spelling.value_info,
        )
        if plan.symbolic and inputs:
            name, x = next(iter(inputs.items()))
            if hides_rank(plan):
                self._read_instead[name] = hide_rank(self.case, name)
                sizes = self.case.nodes[-1].inputs[1]
                open_shapes[sizes] = (None if plan.spelling.unnamed_sizes else f"{name}_rank",)
            elif x.ndim > 0:
                open_shapes[name] = _open_shape(plan, name, x.shape)

    def step(self, step: Step) -> None:
        """Adds the node of one step, and whatever holds or computes its operands."""
        op = OPS[step.op]
        names, attrs = self.operands(step)
        for slot, name in enumerate(names):
            for constant, array in self.constants_behind(name).items():
                self._store(constant, array, step, slot)
                del self._new_constants[constant]
        self.case.nodes.extend(self._new_nodes.values())
        self._new_nodes.clear()

        if SWAPPED in step.attrs:
            names.reverse()
        if self._spelling.empty_names:
            names += [""] * (operand_count(step.op, self.opset) - len(names))
        if self._spelling.explicit_defaults:
            attrs = featureless_defaults(step.op, self.opset) | attrs
        outputs = step.outputs
        while len(outputs) < op.least_outputs(step, self.opset):
            outputs += (self._fresh("unread"),)
        self.case.nodes.append(Node(step.op, tuple(names), outputs, attrs))

    def operands(self, step: Step) -> tuple[list[str], dict[str, Any]]:
        """The names of a step's operands, by slot, and its node's attributes."""
        op = OPS[step.op]
        if self._read_instead:
            inputs = [self._read_instead.get(x, x) if isinstance(x, str) else x for x in step.inputs]
            step = step._replace(inputs=tuple(inputs))
        names = []
        for slot, x in enumerate(step.inputs):
            if isinstance(x, Tensor):
                stem = op.operand_names[slot - 1] if 0 < slot <= len(op.operand_names) else "c"
                x = self._tensor(stem, x)
            names.append(x)
        if SWAPPED in step.attrs:
            step = step.edit(**{SWAPPED: None})
        attrs, held = op.write(step, self)
        return names + held, attrs

    def constants_behind(self, name: str) -> dict[str, np.ndarray]:
        """The constants, not stored yet, that an operand is or is computed from."""
        if name in self._new_constants:
            return {name: self._new_constants[name]}
        found: dict[str, np.ndarray] = {}
        if name in self._new_nodes:
            for operand in self._new_nodes[name].inputs:
                found |= self.constants_behind(operand)
        return found

    def _store(self, name: str, array: np.ndarray, step: Step, slot: int) -> None:
        """Puts a constant into the model, in the way in which a step stores the operand in this slot."""
        storage = step.storage(slot)
        if storage in ("input", "default"):
            self.case.inputs[name] = array
            if storage == "default":
                # The scale or the zero point of a quantized operand has no role of its own, and is kept.
                is_the_operand = name not in {x for node in self._new_nodes.values() for x in node.inputs}
                default = OPS[step.op].misleading_default(slot, array) if is_the_operand else array
                self.case.initializers[name] = default
        elif storage == "node" and (self.opset >= ANY_CONSTANT_SINCE or array.dtype.kind == "f"):
            self.case.nodes.append(Node(CONSTANT, (), (name,), {"value": array}))
        elif storage == "computed":
            source = self._fresh(f"stored_{name}")
            self.case.initializers[source], node = computing(array, source, name)
            self.case.nodes.append(node)
        else:
            self.case.initializers[name] = array

    def _tensor(self, stem: str, x: Tensor) -> str:
        if x.shared and x.identity in self._shared:
            return self._shared[x.identity]
        name = (
            write_quantized(self, stem, x, x.quantized)
            if x.quantized
            else self.constant(stem, x.array(), None)
        )
        return self._shared.setdefault(x.identity, name) if x.shared else name

    def _fresh(self, stem: str) -> str:
        """A name that is not taken yet.

        Names that differ only by underscores have found a fault in a target.
        """
        while stem in self._taken:
            stem += "_"
        self._taken.add(stem)
        return stem

    def constant(self, stem: str, values: Any, dtype: str | None = "int64") -> str:
        """Adds a constant for the current step, and returns its name."""
        name = self._fresh(stem)
        self._new_constants[name] = np.asarray(values, dtype)
        return name

    def node(self, op: str, *inputs: str, **attrs: Any) -> str:
        """Adds a node that computes an operand, and returns the name of its output."""
        name = self._fresh(op.lower())
        self._new_nodes[name] = Node(op, inputs, (name,), attrs)
        return name
