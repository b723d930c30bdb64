"""The features of how a plan stores its constants: as initializers, in nodes or as graph inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import onnx

from padfuzz.model.edits import with_steps
from padfuzz.model.plan import STORAGES, SWAPPED, Plan, Step, Tensor
from padfuzz.ops import CONSTANT
from padfuzz.ops.core.features import Feature, StepContext, switch
from padfuzz.plans.build import ANY_CONSTANT_SINCE, build, constant_slots
from padfuzz.plans.helper_nodes import computing_in_words
from padfuzz.plans.lift import lift

_PLAINEST = STORAGES[0]
_SPECIAL_CASE_OF = {"computed": "node", "default": "input"}
"""The ways of storing that `CONSTANTS` counts as another one. Each has a feature of its own."""
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "later")
_MOST_NAMED = 2  # A title has no room for more operands.


def is_plainly_stored(step: Step) -> bool:
    """Whether a step asks for nothing but initializers."""
    return step.constants == _PLAINEST and not step.stored_apart


def storages_of(step: Step, opset: int) -> dict[int, str]:
    """By slot, how a step's constants are really stored at this opset, whatever it asks for."""
    found = {}
    for slot, is_float in constant_slots(step, opset).items():
        can_be_a_node = is_float or opset >= ANY_CONSTANT_SINCE
        storage = step.storage(slot)
        found[slot] = _PLAINEST if storage == "node" and not can_be_a_node else storage
    return found


def unplain_storages(plan: Plan) -> list[str]:
    """The way of storing of each of a plan's constants that is not an initializer."""
    steps = [step for step in plan.steps if not is_plainly_stored(step)]
    return [way for step in steps for way in storages_of(step, plan.opset).values() if way != _PLAINEST]


def storages(steps: Iterable[StepContext]) -> set[str]:
    """The ways in which some steps store their constants. `CONSTANTS` tells only the least plain."""
    ways = {way for context in steps for way in storages_of(context.step, context.plan.opset).values()}
    return ways or {_PLAINEST}


def _restored(plan: Plan, change: Callable[[str], str]) -> Plan:
    """The plan with a function applied to the way in which each constant is stored."""

    def restored(step: Step) -> Step:
        return step.with_storages({slot: change(way) for slot, way in storages_of(step, plan.opset).items()})

    return with_steps(plan, restored)


def with_all_stored_as(plan: Plan, storage: str) -> Plan:
    """The plan with all its constants stored in one way, and with them any that a later edit adds."""
    return with_steps(plan, lambda step: step._replace(constants=storage, stored_apart=()))


def _read_constants(context: StepContext) -> str:
    least_plain = max(unplain_storages(context.plan), key=STORAGES.index, default=_PLAINEST)
    return _SPECIAL_CASE_OF.get(least_plain, least_plain)


def _operand_name(step: Step, slot: int, opset: int) -> str:
    """The spec's name for the operand in a slot. Empty if it has none of its own, as in a Concat."""
    inputs = onnx.defs.get_schema(step.op, opset).inputs if onnx.defs.has(step.op, opset) else []
    position = len(step.inputs) - 1 - slot if SWAPPED in step.attrs else slot
    if position >= len(inputs) or inputs[position].option == inputs[position].option.Variadic:
        return ""
    return inputs[position].name


def _unplain_operands(context: StepContext) -> str:
    """Which operands are not initializers, if they are few, stored alike and of one op."""
    plan = context.plan
    stored = [
        (step.op, _operand_name(step, slot, plan.opset), way)
        for step in plan.steps
        for slot, way in storages_of(step, plan.opset).items()
    ]
    unplain = list(dict.fromkeys(each for each in stored if each[2] != _PLAINEST))
    names = [name for _, name, _ in unplain]
    if len({(op, way) for op, _, way in unplain}) != 1 or len(names) > _MOST_NAMED or not all(names):
        return ""
    (op, _, way), listed = unplain[0], " and ".join(names)
    words = {"input": f"non-constant {listed}", "node": f"{listed} from a {CONSTANT} node"}.get(way, "")
    has_rival = any(other != op for other, _, _ in stored)
    return f"{words} on the {op}" if words and has_rival else words


CONSTANTS = Feature(
    "constants",
    tuple(way for way in STORAGES if way not in _SPECIAL_CASE_OF),
    _read_constants,
    lambda context, value: [with_all_stored_as(context.plan, value)],
    rare=("node",),
    counted={"fed constants": ("input",)},
    unusual=frozenset({"input"}),
    exactly=_unplain_operands,
    phrases={
        "input": "a non-constant operand",
        "node": f"{CONSTANT} nodes as operands",
        "initializer node": "constant operands",
        "initializer": "initializers as operands",
        "node input": "operands that are not initializers",
    },
)


def _with_defaults_as_constants(context: StepContext) -> Plan:
    """The plan as a target sees it that takes no feed for an initializer. The fault may be in that value."""
    case = build(context.plan)
    fed = {name: x for name, x in case.inputs.items() if name not in case.initializers}
    plan = lift(case._replace(inputs=fed), {**context.values, **case.initializers}, fold=True)
    # Lifting spells the inputs' values out, which reduction would take for a step back.
    return plan._replace(feeds={name: context.plan.feeds.get(name, x) for name, x in plan.feeds.items()})


def _special_case(id: str, special: str, words: str, **more: Any) -> Feature:
    """Makes the feature of whether some constant is stored in one of the ways of `_SPECIAL_CASE_OF`."""
    general = _SPECIAL_CASE_OF[special]

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        old, new = (general, special) if value == "yes" else (special, general)
        yield _restored(context.plan, lambda way: new if way == old else way)
        if old == "default":
            yield _with_defaults_as_constants(context)
        yield with_all_stored_as(context.plan, new)

    def holds(context: StepContext) -> bool:
        return special in unplain_storages(context.plan)

    return switch(id, holds, write, words=words, only_if_used=True, **more)


def _computing_nodes(context: StepContext) -> str:
    """The least plain node that computes a constant. A fault may be about it, and not about the constant."""
    steps = (step for step in context.plan.steps if not is_plainly_stored(step))
    computed = [
        step.operand(slot)
        for step in steps
        for slot, way in storages_of(step, context.plan.opset).items()
        if way == "computed"
    ]
    # An operand that the step holds as an attribute is a list of numbers.
    ranks = {len(x.shape) if isinstance(x, Tensor) else 1 for x in computed}
    return computing_in_words(max(ranks)) if ranks else ""


def _overridden_default(context: StepContext) -> str:
    """The one number in the defaults that a plan overrides. Most faults need it to invite a rewrite."""
    case = build(context.plan)
    defaults = (x for name, x in case.initializers.items() if (case.inputs.get(name, x) != x).any())
    numbers = {float(number) for x in defaults for number in x.flat}
    return f"an overridable initializer that defaults to {min(numbers):g}" if len(numbers) == 1 else ""


COMPUTED_CONSTANTS = _special_case(
    "computed_constants", "computed", "a node-computed constant", exactly=_computing_nodes
)
INPUT_DEFAULTS = _special_case(
    "input_defaults", "default", "an overridable initializer", exactly=_overridden_default
)
SPECIAL_CASES = (COMPUTED_CONSTANTS, INPUT_DEFAULTS)
"""Each of these says more exactly what `CONSTANTS` says."""


def _ordinal(slot: int) -> str:
    """The value of `STORED_APART` for the operand in a slot."""
    return _ORDINALS[min(slot, len(_ORDINALS) - 1)]


def _read_stored_apart(context: StepContext) -> str:
    if not context.step.stored_apart:
        return "all"
    ways = storages_of(context.step, context.plan.opset)
    if len(set(ways.values())) < 2:
        return "all"
    return _ordinal(max(ways, key=lambda slot: STORAGES.index(ways[slot])))


def _write_stored_apart(context: StepContext, value: str) -> Iterator[Plan]:
    """The plan in which all of a step's constants, or just one, are stored as its least plain one is."""
    step = context.step
    ways = storages_of(step, context.plan.opset)
    least_plain = max(ways.values(), key=STORAGES.index, default=_PLAINEST)
    if value == "all":
        yield context.replaced(step.with_storages(dict.fromkeys(ways, least_plain)))
    for slot in ways:
        if _ordinal(slot) == value:
            yield context.replaced(step.with_storages(dict.fromkeys(ways, _PLAINEST) | {slot: least_plain}))


STORED_APART = Feature(
    "stored_apart",
    ("all", *_ORDINALS),
    _read_stored_apart,
    _write_stored_apart,
    words="which {op} operands are stored so:",
    only_if_used=True,
    phrases={
        **{ordinal: f"only the {ordinal} operand stored so" for ordinal in _ORDINALS[:-1]},
        " ".join(_ORDINALS): "only some operands stored so",
    },
)
"""Which of a step's operands is stored in the least plain way, if they are not all stored alike."""
