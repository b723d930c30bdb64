"""Reading a case as a plan: the inverse of `build`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from padfuzz.model.case import Case, Node
from padfuzz.model.plan import Plan, Step, Tensor


def _tensor(array: np.ndarray) -> Tensor:
    return Tensor(array.shape, array.dtype.name, array)


def lift(case: Case, values: Mapping[str, np.ndarray], *, fold: bool) -> Plan:
    """`values` has every value in the graph. Names are replaced, so none of a user's survives.

    With `fold`, everything that does not depend on the data becomes a constant of the step that uses it.
    """
    constants = set(case.initializers) - set(case.inputs)
    form = "initializer"
    data = {node.inputs[0] for node in case.nodes if node.inputs and node.op != "ConstantOfShape"}
    operands = set(case.inputs) - data - set(case.outputs)
    if fold and operands and not constants:
        constants, form = operands, "input"
    nodes, computed = [], set[str]()
    for node in case.nodes:
        known = node.op == "Shape" or all(name in constants for name in node.inputs if name)
        if (node.op == "Constant" or (fold and known)) and not set(node.outputs) & set(case.outputs):
            constants.update(node.outputs)
            if node.op != "Constant":
                computed.update(node.outputs)
            elif form != "input":
                form = "node"
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.inputs} | set(case.outputs)
    fed = [name for name in case.inputs if name in used and name not in constants]
    names = {name: f"x{i or ''}" for i, name in enumerate(fed)}
    names |= {name: f"t{i}" for i, name in enumerate(y for node in nodes for y in node.outputs if y)}
    names |= {name: f"y{i or ''}" for i, name in enumerate(case.outputs) if name not in fed} | {"": ""}
    steps = []
    for node in nodes:
        inputs = tuple(_tensor(values[x]) if x in constants else names[x] for x in node.inputs)
        step = Step(node.op, inputs, tuple(names[y] for y in node.outputs), node.attrs)
        if all(x in constants for x in node.inputs[1:] if x) and node.op in ("Pad", "Reshape"):
            step = step._replace(inputs=inputs[:1], attrs=_meaning(node, values, computed))
        steps.append(step)
    feeds = {names[name]: _tensor(case.inputs[name]) for name in fed}
    outputs = tuple(names[y] for y in case.outputs)
    return Plan(case.opset, feeds, tuple(steps), outputs, form, case.symbolic, case.declared)


def _meaning(node: Node, values: Mapping[str, np.ndarray], computed: set[str]) -> dict[str, Any]:
    attrs, x = dict(node.attrs), values[node.inputs[0]]
    first, value, axes = (values[name] if name else None for name in (*node.inputs[1:], "", "", "")[:3])
    if first is None:
        return attrs | ({"value": x.dtype.type(attrs["value"])} if "value" in attrs else {})
    if node.op == "Reshape":
        return attrs | {"shape": tuple(first.tolist())}
    pads = np.zeros((2, x.ndim), int)
    pads[:, slice(None) if axes is None else axes] = first.reshape(2, -1)
    attrs["pads"] = tuple(pads.ravel().tolist())
    if value is not None:
        attrs["value"] = value.ravel()[0]
    if axes is not None:
        attrs |= {"axes": tuple(axes.tolist()), "axes_type": axes.dtype.name}
    if node.inputs[1] in computed:
        attrs["computed"] = True
    return attrs
