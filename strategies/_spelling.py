"""Drawing how a plan is written: where its constants are, what it declares, and its names and order.

Each unusual choice is rare, so that a case mostly has one at most, and a rewrite meets all its other
conditions.
"""

from __future__ import annotations

from padfuzz.model.edits import with_spelling, with_step
from padfuzz.model.plan import STORAGES, Plan
from padfuzz.model.spelling import Spelling
from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import Choices
from padfuzz.plans.build import constant_slots
from padfuzz.plans.edits import lead_axes
from padfuzz.plans.spellings import computing_first, every_decoy, first_needs
from padfuzz.plans.storage import is_plainly_stored

# In these tables, an option that is listed twice is twice as likely.
_STORAGES_OF_ALL = (*["initializer"] * 40, *["node"] * 5, *["input"] * 4, "computed")
_STORAGES_OF_ONE = (*["input"] * 6, "default", "default", "computed", "node")
_WHAT_IS_STORED_APART = (*["one operand"] * 8, "all operands", "each operand")
_STORED_APART_PERCENT = 21
_MOST_SLOTS_COUNTED = 3
"""A rewrite must check that each operand is a constant. So a step with fewer constants than this has only its
part of that chance of storing some apart."""
_OPEN_AXES = (*["all_but_channels"] * 4, *["batch"] * 4, "last", "last", "channels", "rank")
_OPEN_AXES_WITHOUT_A_WINDOW = (*_OPEN_AXES, "last", "all", "all", *["rank"] * 5)
"""The rewrites of other ops go by shapes more, and a window's kernel tells the rank anyway."""
_OPEN_AXES_THAT_ARE_READ = (*_OPEN_AXES_WITHOUT_A_WINDOW, *["all"] * 12)
"""Optimizers fold each known size away, so what they do with a whole Shape shows only if none is known."""
_MOST_STEPS_WITH_DECOYS = 4  # Each tensor gets ten, and some optimizers compare every pair of initializers.
_VALUE_INFOS = (*["as_outputs"] * 16, "absent", "absent", "absent", "symbolic")


def draw_storage(choices: Choices) -> str:
    """Draws how a graph stores all its constants. `spelt` may store some apart, if they are initializers."""
    return choices.pick(_STORAGES_OF_ALL)


def with_some_stored_apart(choices: Choices, plan: Plan) -> Plan:
    """The plan in which a few operands, or all those of a step, have a way of storing of their own."""
    for index, step in enumerate(plan.steps):
        if not is_plainly_stored(step) or not choices.chance(_STORED_APART_PERCENT):
            continue
        slots = list(constant_slots(step, plan.opset))
        if choices.pick(range(_MOST_SLOTS_COUNTED)[::-1]) >= len(slots):
            continue
        what = choices.pick(_WHAT_IS_STORED_APART)
        ways = dict.fromkeys(slots, STORAGES[0])
        if what == "each operand":
            ways = {slot: choices.pick(STORAGES) for slot in slots}
        else:
            chosen = slots if what == "all operands" else [choices.pick(slots)]
            ways |= dict.fromkeys(chosen, choices.pick(_STORAGES_OF_ONE))
        plan = with_step(plan, index, step.with_storages(ways))
    return plan


def spelt(choices: Choices, plan: Plan) -> Plan:
    """Draws the spelling of a plan, and whether it is symbolic and declares its shapes."""
    plan = with_some_stored_apart(choices, plan)
    reads_sizes = any(DRAWN[step.op].depends_on_sizes(step) for step in plan.steps)
    has_window = lead_axes(plan) > 0
    symbolic_percent = 18 if has_window else 26
    symbolic = choices.chance(65 if reads_sizes else symbolic_percent)
    spelling = Spelling(
        value_info=choices.pick(_VALUE_INFOS),
        empty_names=choices.chance(7),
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
            plan = computing_first(plan, choices.pick(first_needs(plan)))
        if len(plan.steps) <= _MOST_STEPS_WITH_DECOYS and choices.chance(3):
            plan = with_spelling(plan, decoys=every_decoy(plan))
    return plan
