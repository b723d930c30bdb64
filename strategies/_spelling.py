"""Drawing how a plan is written: where its constants are, what it declares, and its names and order.

Each unusual choice is rare, so that a case mostly has one at most, and a rewrite meets all its other
conditions.
"""

from __future__ import annotations

from padfuzz.model.edits import with_spelling, with_step, with_steps
from padfuzz.model.plan import STORAGES, Plan
from padfuzz.model.spelling import Spelling
from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import Choices
from padfuzz.plans.build import constant_slots
from padfuzz.plans.edits import lead_axes
from padfuzz.plans.spellings import every_decoy, other_orders
from padfuzz.plans.storage import is_plainly_stored

# In these tables, an option that is listed twice is twice as likely.
_STORAGES_OF_ALL = (*["initializer"] * 40, *["node"] * 5, *["input"] * 4, "computed")
_STORAGES_OF_ONE = ("input", "input", "input", "input", "default", "default", "computed", "node")
_WHAT_IS_STORED_APART = (*["one operand"] * 5, "one step", "each operand")
_OPEN_AXES = (*["all_but_channels"] * 4, *["batch"] * 4, "last", "last", "channels", "rank")
_OPEN_AXES_WITHOUT_A_WINDOW = (*_OPEN_AXES, "last", "all", "all", *["rank"] * 5)
"""The rewrites of other ops go by shapes more, and a window's kernel tells the rank anyway."""
_OPEN_AXES_THAT_ARE_READ = (*_OPEN_AXES_WITHOUT_A_WINDOW, *["all"] * 12)
"""Optimizers fold each known size away, so what they do with a whole Shape shows only if none is known."""
_VALUE_INFOS = (*["as_outputs"] * 16, "absent", "absent", "absent", "symbolic")


def draw_storage(choices: Choices) -> str:
    """Draws how a graph stores all its constants. `spelt` may store some apart, if they are initializers."""
    return choices.pick(_STORAGES_OF_ALL)


def with_some_stored_apart(choices: Choices, plan: Plan) -> Plan:
    """The plan with a way of storing of its own for one operand, for one step, or for each operand."""
    slots = [constant_slots(step, plan.opset) for step in plan.steps]
    operands = [(index, slot) for index, own in enumerate(slots) for slot in own]
    if not operands:
        return plan
    what = choices.pick(_WHAT_IS_STORED_APART)
    if what == "each operand":
        return with_steps(
            plan,
            lambda step: step.with_storages(
                {slot: choices.pick(STORAGES) for slot in constant_slots(step, plan.opset)}
            ),
        )
    index, slot = choices.pick(operands)
    ways = dict.fromkeys(slots[index], STORAGES[0])
    chosen = list(ways) if what == "one step" else [slot]
    ways |= dict.fromkeys(chosen, choices.pick(_STORAGES_OF_ONE))
    return with_step(plan, index, plan.steps[index].with_storages(ways))


def spelt(choices: Choices, plan: Plan) -> Plan:
    """Draws the spelling of a plan, and whether it is symbolic and declares its shapes."""
    stored_apart_percent = 16 if len(plan.steps) == 1 else 24  # Most rewrites are of several steps.
    if choices.chance(stored_apart_percent) and all(map(is_plainly_stored, plan.steps)):
        plan = with_some_stored_apart(choices, plan)
    reads_sizes = any(DRAWN[step.op].depends_on_sizes(step) for step in plan.steps)
    has_window = lead_axes(plan) > 0
    symbolic_percent = 18 if has_window else 26
    symbolic = choices.chance(65 if reads_sizes else symbolic_percent)
    spelling = Spelling(
        value_info=choices.pick(_VALUE_INFOS),
        empty_names=choices.chance(5),
        explicit_defaults=choices.chance(8),
    )
    if symbolic:
        kinds = _OPEN_AXES_THAT_ARE_READ if reads_sizes else _OPEN_AXES_WITHOUT_A_WINDOW
        open_axes = choices.pick(_OPEN_AXES if has_window else kinds)
        spelling = spelling._replace(open_axes=open_axes, unnamed_sizes=choices.chance(20))
    plan = plan._replace(
        symbolic=symbolic,
        declared=choices.chance(40),
        rerun=symbolic and choices.chance(50),
        spelling=spelling,
    )
    if len(plan.steps) > 1:
        if choices.chance(30):
            plan = choices.pick(list(other_orders(plan)))
        if choices.chance(2):
            plan = with_spelling(plan, decoys=every_decoy(plan))
    return plan
