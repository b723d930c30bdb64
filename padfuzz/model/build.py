"""Writing a plan as a case, in its opset's own form."""

from __future__ import annotations

from typing import Any

import numpy as np

from padfuzz.model.case import Case, Node
from padfuzz.model.plan import Plan, Step, Tensor


def build(plan: Plan, suffix: str = "") -> Case:
    """`suffix` ends every name, so that cases can share a model. The result is not checked."""
    return _Builder(plan, suffix).case


class _Builder:
    def __init__(self, plan: Plan, suffix: str) -> None:
        self.plan, self.suffix = plan, suffix
        self.taken: set[str] = set()
        inputs = {name + suffix: tensor.array() for name, tensor in plan.feeds.items()}
        outputs = tuple([name + suffix for name in plan.outputs])
        self.case = Case(plan.opset, [], inputs, {}, outputs, plan.symbolic, plan.declared)
        for step in plan.steps:
            names = [
                self.constant(_operand_name(step, slot), x.array())
                if isinstance(x, Tensor)
                else x and x + suffix
                for slot, x in enumerate(step.inputs)
            ]
            attrs = step.attrs
            if step.op == "Pad" and "pads" in attrs:
                attrs = self.pad(attrs, names)
            elif step.op == "Reshape" and "shape" in attrs and plan.opset >= 5:
                attrs = dict(attrs)
                names.append(self.integers("shape", attrs.pop("shape")))
            self.case.nodes.append(
                Node(step.op, tuple(names), tuple([y and y + suffix for y in step.outputs]), attrs)
            )

    def fresh(self, stem: str) -> str:
        while stem in self.taken:
            stem += "_"
        self.taken.add(stem)
        return stem + self.suffix

    def constant(self, stem: str, array: np.ndarray) -> str:
        name, form = self.fresh(stem), self.plan.constants
        if form == "input":
            self.case.inputs[name] = array
        elif form == "node" and (self.plan.opset >= 9 or array.dtype.kind == "f"):
            self.case.nodes.append(Node("Constant", (), (name,), {"value": array}))
        else:
            self.case.initializers[name] = array
        return name

    def integers(self, stem: str, values: Any, dtype: str = "int64") -> str:
        return self.constant(stem, np.array(values, dtype))

    def node(self, op: str, *inputs: str, **attrs: Any) -> str:
        name = self.fresh(op.lower())
        self.case.nodes.append(Node(op, inputs, (name,), attrs))
        return name

    def pad(self, attrs: dict[str, Any], names: list[str]) -> dict[str, Any]:
        written = {"mode": attrs["mode"]} if "mode" in attrs else {}
        pads, value = attrs["pads"], attrs.get("value")
        if self.plan.opset < 11:
            return written | {"pads": pads} | ({} if value is None else {"value": _attribute_float(value)})
        axes = attrs.get("axes") if self.plan.opset >= 18 else None
        if axes is not None:
            rank = len(pads) // 2
            pads = [pads[side + axis % rank] for side in (0, rank) for axis in axes]
        names.append(self.computed_pads(pads) if attrs.get("computed") else self.integers("pads", pads))
        if value is not None or axes is not None:
            names.append("" if value is None else self.constant("fill", np.asarray(value)))
        if axes is not None:
            names.append(self.integers("axes", axes, attrs.get("axes_type", "int64")))
        return written

    def computed_pads(self, pads: Any) -> str:
        """PyTorch's export: (begin, end) pairs from the last axis back, rearranged inside the graph."""
        rank = len(pads) // 2
        pairs = [pads[side + axis] for axis in reversed(range(rank)) for side in (0, rank)]
        while len(pairs) > 2 and pairs[-2:] == [0, 0]:
            del pairs[-2:]
        count = self.integers("count", [2 * rank - len(pairs)])
        zeros = self.node("ConstantOfShape", count, value=np.zeros(1, np.int64))
        joined = self.node("Concat", self.integers("pairs", pairs), zeros, axis=0)
        table = self.node("Reshape", joined, self.integers("two_columns", [-1, 2]))
        bounds = {"start": -1, "end": 1 - 2**63, "axis": 0, "step": -1}
        flipped = self.node("Slice", table, *(self.integers(stem, [v]) for stem, v in bounds.items()))
        flat = self.node(
            "Reshape", self.node("Transpose", flipped, perm=(1, 0)), self.integers("one_row", [-1])
        )
        return self.node("Cast", flat, to=7)


_OPERANDS = {
    "Conv": ("c", "w", "b"),
    "ConvTranspose": ("c", "w", "b"),
    "ConvInteger": ("c", "w", "x_zero", "w_zero"),
    "QLinearConv": ("c", "x_scale", "x_zero", "w", "w_scale", "w_zero", "y_scale", "y_zero", "b"),
    "QuantizeLinear": ("c", "scale", "zero"),
    "DequantizeLinear": ("c", "scale", "zero"),
    "BatchNormalization": ("c", "gamma", "beta", "mean", "variance"),
}


def _attribute_float(value: Any) -> float:
    """An attribute holds a float32, and the interpreter must see what the target will."""
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def _operand_name(step: Step, slot: int) -> str:
    return _OPERANDS[step.op][slot] if step.op in _OPERANDS else "c"
