"""How the steps of a trigger are connected: those in a row, and the words for those on other branches."""

from __future__ import annotations

from itertools import pairwise

from padfuzz.triage.trigger import StepTrigger, Trigger
from padfuzz.triage.wording.lists import all_of
from padfuzz.triage.wording.phrases import ops_in_words, step_name

ANY_OP = "a node of any op"
"""What a step is called whose op does not matter."""
SHARED_WEIGHTS = "shared_weights"
"""The id of the feature that says whether two steps read the same weights."""


def stages(trigger: Trigger) -> list[list[list[str]]]:
    """The ops of the steps that lead to the main one or follow from it.

    A stage has one step, or several of which none reads another.
    """
    found: list[list[list[str]]] = []
    for index, step in enumerate(trigger.in_line().steps):
        ops = [ANY_OP] if step.is_any_op else step.ops
        if found and index - 1 not in step.after:
            found[-1].append(ops)
        else:
            found.append([ops])
    return found


def _off_line(trigger: Trigger) -> dict[int, StepTrigger]:
    """By their position, the steps that neither lead to the main one nor follow from it."""
    line = [step.ops for step in trigger.in_line().steps]
    return {i: step for i, step in enumerate(trigger.steps) if not any(step.ops is ops for ops in line)}


def sharer_of_weights(trigger: Trigger) -> str:
    """The op of the one step on another branch, if the fault needs it to share weights. Otherwise empty."""
    off_line = list(_off_line(trigger).values())
    is_needed = any(key.feature.id == SHARED_WEIGHTS for key in trigger.needs())
    return off_line[0].ops[0] if is_needed and len(off_line) == 1 else ""


def neighbours(trigger: Trigger) -> str:
    """The steps on other branches of the graph, such as "a parallel MatMul". Empty if there are none."""
    off_line = _off_line(trigger)
    if not off_line:
        return ""
    if sharer := sharer_of_weights(trigger):  # Where in the graph that lies is beside the point.
        return f"weights shared with a {sharer} node"
    if twins := sum(step.is_twin for step in trigger.steps):
        return f"{twins} duplicate nodes" if twins > 2 else "a duplicate node"
    beside = {i: step for i, step in off_line.items() if not step.is_any_op}
    if beside:
        return _parallel_ops(trigger, beside)
    read = off_line[min(off_line)].after
    return f"a second consumer on the {step_name(trigger, max(read))}" if read else "a parallel branch"


def _parallel_ops(trigger: Trigger, beside: dict[int, StepTrigger]) -> str:
    """Some steps on other branches, by their ops. Those of the main line are not named again."""
    ops = [step.ops[0] for step in beside.values()]
    line = [step.ops[0] for step in trigger.in_line().steps]
    is_a_chain = all(earlier in beside[later].after for earlier, later in pairwise(beside))
    start = trigger.steps[min(trigger.steps[trigger.main].after, default=trigger.main)]
    share_a_tensor = trigger.example_inputs == 1 and beside[min(beside)].after == start.after
    where = "on one input" if share_a_tensor else "in parallel"
    if len(line) == 1 and {*ops} == {*line} and (len(ops) == 1 or not is_a_chain):
        return f"{len(ops) + 1} such nodes {where}"
    if is_a_chain:
        return f"2 such chains {where}" if ops == line else f"a parallel {ops_in_words(ops)}"
    return f"parallel {all_of(list(dict.fromkeys(ops)))} nodes"
