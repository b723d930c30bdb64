"""Reading a case as a plan: the inverse of `build`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from padfuzz.model.case import Case, Node
from padfuzz.model.edits import pruned
from padfuzz.model.plan import STORAGES, SWAPPED, Plan, Step, Tensor
from padfuzz.model.spelling import OPEN_AXES, Spelling
from padfuzz.ops import CONSTANT, OPS, ops_with
from padfuzz.ops.core.base import ComputedValues
from padfuzz.ops.core.traits import Trait
from padfuzz.plans.build import featureless_defaults, open_axes
from padfuzz.plans.helper_nodes import is_computing, without_decoys, without_hidden_rank
from padfuzz.plans.quantized_constants import read_quantized


def _holds_a_parameter(name: str, slot: int) -> bool:
    """Whether an operand of an op is a weight, a scale or the like, and not a second input's data."""
    op = OPS[name]
    if any(slot in op.operand_roles.get(role, ()) for role in ("weights", "coordinates")):
        return True
    return slot > 0 and "scale" in op.operand_roles and not op.swappable


def _inputs_that_are_parameters(case: Case, *, has_initializers: bool) -> set[str]:
    """The graph inputs that hold weights, shapes or the like, and not data.

    A model without initializers has all its parameters as inputs, so there only a node's first operand is
    data.
    """
    if has_initializers:
        slots = [(node, slot, name) for node in case.nodes for slot, name in enumerate(node.inputs)]
        candidates = {name for _, _, name in slots if name in case.inputs}
        data = {name for node, slot, name in slots if not _holds_a_parameter(node.op, slot)}
    else:
        candidates = {name for node in case.nodes for name in node.inputs if name in case.inputs}
        data = {
            node.inputs[0]
            for node in case.nodes
            if node.inputs and 0 not in OPS[node.op].operand_roles.get("structure", ())
        }
    return candidates - data - set(case.outputs)


def _written_defaults(node: Node, opset: int) -> set[str]:
    """The attributes that a node writes out although they have their default and no feature sets them."""
    defaults = featureless_defaults(node.op, opset)
    return {name for name, value in defaults.items() if node.attrs.get(name) == value}


def _plainly_spelt(node: Node, opset: int) -> Node:
    """The node without the empty names after its last operand, and without its `_written_defaults`."""
    inputs = node.inputs
    while inputs and not inputs[-1]:
        inputs = inputs[:-1]
    redundant = _written_defaults(node, opset)
    return node._replace(inputs=inputs, attrs={k: v for k, v in node.attrs.items() if k not in redundant})


def _spelling_of(case: Case, *, hides_rank: bool) -> Spelling:
    """The spelling that is nearest to how a case is written, without its decoys."""
    shape = next(iter(case.open_shapes.values()), ())
    axes = [axis for axis, size in enumerate(shape) if not isinstance(size, int)]
    kind = next((kind for kind in OPEN_AXES if open_axes(kind, len(shape)) == axes), OPEN_AXES[0])
    return Spelling(
        open_axes="rank" if hides_rank else kind,
        unnamed_sizes=None in shape,
        value_info=case.value_info,
        empty_names=any(node.inputs[-1:] == ("",) for node in case.nodes),
        explicit_defaults=any(_written_defaults(node, case.opset) for node in case.nodes),
    )


def lift(case: Case, values: Mapping[str, np.ndarray], *, fold: bool) -> Plan:
    """The plan of a case. `values` has every value in its graph. None of a user's names survives.

    With `fold`, everything that does not depend on the data becomes a constant of the step that uses it.
    The operands that a step holds as attributes always do, so each op's step has one form.
    """
    case, decoys = without_decoys(case)
    with_known_rank = without_hidden_rank(case)
    spelling = _spelling_of(case, hides_rank=with_known_rank is not None)
    case = with_known_rank or case
    case = case._replace(nodes=[_plainly_spelt(node, case.opset) for node in case.nodes])

    stored = dict.fromkeys(case.initializers, "initializer") | dict.fromkeys(case.inputs, "input")
    stored |= dict.fromkeys(case.initializers.keys() & case.inputs.keys(), "default")
    constants = set(case.initializers)
    computed: dict[str, Node] = {}
    nodes = []

    def storage(names: Iterable[str]) -> str:
        return max(
            (stored[name] for name in names if name in stored), key=STORAGES.index, default=STORAGES[0]
        )

    if fold:
        constants |= _inputs_that_are_parameters(case, has_initializers=bool(constants - set(case.inputs)))
    if constants.issuperset(case.inputs):
        # One of them is the data, wherever it stands, and a plan without a feed could not be edited.
        constants -= set(case.inputs)
    for node in case.nodes:
        known = node.op in ops_with(Trait.SHAPE_ONLY) or constants.issuperset(filter(None, node.inputs))
        is_folded = (node.op == CONSTANT or (fold and known)) and not set(node.outputs) & set(case.outputs)
        only_holds_a_constant = node.op == CONSTANT or (
            is_folded
            and is_computing(node)
            and stored.get(node.inputs[0]) == "initializer"
            and node.inputs[0] not in computed
        )
        if not only_holds_a_constant:
            computed |= dict.fromkeys(node.outputs, node)
        if not is_folded:
            nodes.append(node)
            continue
        form = storage(constants.intersection(node.inputs))
        if only_holds_a_constant:
            form = "node" if node.op == CONSTANT else "computed"
        constants.update(node.outputs)
        stored |= dict.fromkeys(node.outputs, form)
    data_inputs = [name for name in case.inputs if name not in constants]
    names = {name: f"x{i or ''}" for i, name in enumerate(data_inputs)}
    names |= {name: f"t{i}" for i, name in enumerate(y for node in nodes for y in node.outputs if y)}
    names |= {name: f"y{i or ''}" for i, name in enumerate(case.outputs) if name not in data_inputs} | {
        "": ""
    }

    makers = {node.outputs[0]: node for node in case.nodes if node.outputs[0] in constants}
    uses = Counter(name for node in nodes for name in node.inputs)

    def tensor(name: str) -> Tensor:
        stored = read_quantized(makers[name], values) if name in makers else None
        whole = stored or Tensor(values[name].shape, values[name].dtype.name, values[name])
        return whole._replace(shared=uses[name] > 1 and whole.array().ndim > 1 and name in constants)

    computed_values = ComputedValues(computed, values)
    steps = []
    for node in nodes:
        op = OPS[node.op]
        kept = node.inputs[:1] if op.operands_since else node.inputs
        inputs = tuple(tensor(x) if x in constants else names[x] for x in kept)
        attrs = op.read(node, [values[x] if x else None for x in node.inputs], computed_values)
        operands = node.inputs
        if op.swappable and len(kept) == 2 and kept[0] in constants and kept[1] not in constants:
            inputs, operands, attrs = inputs[::-1], operands[::-1], attrs | {SWAPPED: True}
        step = Step(node.op, inputs, tuple(names[y] for y in node.outputs), attrs)
        held = [slot for slot, x in enumerate(operands) if x in constants or (x and slot >= len(kept))]
        steps.append(step.with_storages({slot: storage([operands[slot]]) for slot in held}))
    feeds, outputs = (
        {names[name]: tensor(name) for name in data_inputs},
        tuple(names[y] for y in case.outputs),
    )
    plan = Plan(
        case.opset,
        feeds,
        tuple(steps),
        outputs,
        case.symbolic,
        case.declared,
        "first at" in case.hints,
        "threaded" in case.hints,
    )
    decoys = tuple(decoy._replace(base=names.get(decoy.base, decoy.base)) for decoy in decoys)
    plan = plan._replace(spelling=spelling._replace(decoys=decoys))
    # A node that nothing reads may be the point of a case, so only what made held operands is removed.
    read = {name for node in nodes for name in node.inputs}
    unread = [names[y] for node in nodes for y in node.outputs if y and y not in read]
    plan = pruned(plan._replace(outputs=(*outputs, *unread)))._replace(outputs=outputs)
    # So may an input that nothing reads. It comes last, as the first is taken for the data.
    idle = [names[name] for name in data_inputs if not any(name in node.inputs for node in case.nodes)]
    return plan._replace(feeds=plan.feeds | {name: feeds[name] for name in idle}) if plan.feeds else plan
