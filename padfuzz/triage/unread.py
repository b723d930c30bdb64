"""Settings that a runtime does not read. One such mistake shows in many ways, each with needs of its own.

A runtime that ignores Pad's axes gives a wrong shape if they are out of order. If they are only some of the
axes, it raises, since the pads are then too few. Both follow from the example with that one operand deleted,
so the interpreter can tell this without asking the target.
"""

from __future__ import annotations

from padfuzz.interpreter import Invalid, Undefined, Unknown, interpret
from padfuzz.judge.compare import all_match
from padfuzz.judge.verdict import Kind
from padfuzz.model.case import Case, Node
from padfuzz.triage.cause import Cause
from padfuzz.triage.identity import Identity
from padfuzz.triage.location import Location
from padfuzz.triage.probe import Mismatch, are_only_zeros
from padfuzz.triage.trigger import Key


def confused_values(cause: Cause, example: Mismatch) -> dict[str, list[str]]:
    """By needed setting of an op, the harmless values that the target may have taken the example's for."""
    location, trigger = Location.of(example.trial), cause.trigger
    own = Identity.of(cause).settings_of_its_ops
    confused = {}
    for key in (key for key in trigger.needs() if key.feature.id in own):
        cases = {value: _with_only_this_changed(location, key, value) for value in trigger[key].harmless}
        if values := [value for value, case in cases.items() if case and _accounts_for(case, example)]:
            confused[key.feature.id] = values
    return confused


def _with_only_this_changed(example: Location, key: Key, value: str) -> Case | None:
    """The case with the attributes and omitted operands of another value.

    Nothing is repaired to fit them, but that its node loses the outputs that it cannot have and nobody reads.
    """
    repaired = next(example.with_value(key, value), None)
    case, name = example.trial.case, example.names[key.step]
    old = _node_that_makes(name, case)
    new = _node_that_makes(name, repaired.trial.case) if repaired else None
    if old is None or new is None:
        return None
    inputs = tuple(own if kept else "" for own, kept in zip(old.inputs, new.inputs, strict=False))
    used = {*case.outputs, *(name for node in case.nodes for name in node.inputs)}
    count = len(new.outputs)
    outputs = old.outputs[:count] if used.isdisjoint(old.outputs[count:]) else old.outputs
    changed = Node(old.op, inputs, outputs, new.attrs)
    return case._replace(nodes=[changed if node is old else node for node in case.nodes])


def _node_that_makes(name: str, case: Case) -> Node | None:
    return next((node for node in case.nodes if name in node.outputs), None)


def _accounts_for(case: Case, example: Mismatch) -> bool:
    """Whether a case has exactly the example's wrong outputs, or is invalid where the target raises."""
    try:
        answers = interpret(case, strict=example.trial.strict).answers
    except Invalid:
        return example.kind is Kind.ERROR
    except (Undefined, Unknown):
        return False
    outputs = example.verdict.actual
    if outputs is None or are_only_zeros(outputs):
        return False
    return any(all_match(answer.outputs, outputs) for answer in answers)
