"""Writing a plan as a case, in its opset's own form."""

from __future__ import annotations

from typing import Any

import numpy as np

from padfuzz.model.case import Case, Node
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops import CONSTANT, OPS

ANY_CONSTANT_SINCE = 9  # Before, such a node holds only floats.


def build(plan: Plan) -> Case:
    """The result is not checked."""
    writer = _Writer(plan)
    for step in plan.steps:
        writer.step(step)
    return writer.case


class _Writer:
    def __init__(self, plan: Plan) -> None:
        inputs = {name: tensor.array() for name, tensor in plan.feeds.items()}
        self.case = Case(plan.opset, [], inputs, {}, plan.outputs, plan.symbolic, plan.declared)
        self.opset, self._storage, self._taken = plan.opset, "", set[str]()

    def step(self, step: Step) -> None:
        op, self._storage, names = OPS[step.op], step.constants, []
        for slot, x in enumerate(step.inputs):
            if isinstance(x, Tensor):
                stem = op.operand_names[slot - 1] if 0 < slot <= len(op.operand_names) else "c"
                x = self.constant(stem, x.array(), None)
            names.append(x)
        attrs, held = op.write(step, self)
        self.case.nodes.append(Node(step.op, (*names, *held), step.outputs, attrs))

    def _fresh(self, stem: str) -> str:
        while stem in self._taken:
            stem += "_"
        self._taken.add(stem)
        return stem

    def constant(self, stem: str, values: Any, dtype: str | None = "int64") -> str:
        name, array = self._fresh(stem), np.asarray(values, dtype)
        if self._storage == "input":
            self.case.inputs[name] = array
        elif self._storage == "node" and (self.opset >= ANY_CONSTANT_SINCE or array.dtype.kind == "f"):
            self.case.nodes.append(Node(CONSTANT, (), (name,), {"value": array}))
        else:
            self.case.initializers[name] = array
        return name

    def node(self, op: str, *inputs: str, **attrs: Any) -> str:
        name = self._fresh(op.lower())
        self.case.nodes.append(Node(op, inputs, (name,), attrs))
        return name
