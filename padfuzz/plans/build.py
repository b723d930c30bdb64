"""Writing a plan as a case, in its opset's own form."""

from __future__ import annotations

from typing import Any

import numpy as np

from padfuzz.model.case import Case, Node
from padfuzz.model.plan import SWAPPED, Plan, Step, Tensor
from padfuzz.ops import CONSTANT, OPS
from padfuzz.plans.quantized_constants import write_quantized

ANY_CONSTANT_SINCE = 9  # The opset before which a Constant node holds only floats.


def build(plan: Plan) -> Case:
    """The case that a plan describes. It is not checked."""
    writer = _Writer(plan)
    for step in plan.steps:
        writer.step(step)
    return writer.case


class _Writer:
    """Writes a plan's steps as nodes, and gives their constants names and a place in the model."""

    def __init__(self, plan: Plan) -> None:
        inputs = {name: tensor.array() for name, tensor in plan.feeds.items()}
        self.case = Case(plan.opset, [], inputs, {}, plan.outputs, plan.symbolic, plan.declared)
        self.opset = plan.opset
        self._storage = ""
        self._taken: set[str] = set()
        self._shared: dict[object, str] = {}

    def step(self, step: Step) -> None:
        """Adds the node of one step, and whatever holds or computes its operands."""
        op = OPS[step.op]
        self._storage = step.constants
        names = []
        for slot, x in enumerate(step.inputs):
            if isinstance(x, Tensor):
                stem = op.operand_names[slot - 1] if 0 < slot <= len(op.operand_names) else "c"
                x = self._tensor(stem, x)
            names.append(x)
        if SWAPPED in step.attrs:
            step, names = step.edit(**{SWAPPED: None}), names[::-1]
        attrs, held = op.write(step, self)
        self.case.nodes.append(Node(step.op, (*names, *held), step.outputs, attrs))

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
        """Adds a constant in the form in which the current step stores them, and returns its name."""
        name, array = self._fresh(stem), np.asarray(values, dtype)
        if self._storage == "input":
            self.case.inputs[name] = array
        elif self._storage == "node" and (self.opset >= ANY_CONSTANT_SINCE or array.dtype.kind == "f"):
            self.case.nodes.append(Node(CONSTANT, (), (name,), {"value": array}))
        else:
            self.case.initializers[name] = array
        return name

    def node(self, op: str, *inputs: str, **attrs: Any) -> str:
        """Adds a node that computes an operand, and returns the name of its output."""
        name = self._fresh(op.lower())
        self.case.nodes.append(Node(op, inputs, (name,), attrs))
        return name
