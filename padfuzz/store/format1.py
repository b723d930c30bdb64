"""The migration of format 1, which stored a trigger in the flat spelling that ids are made from."""

from __future__ import annotations

from padfuzz.plans.features import OF_THE_INPUT
from padfuzz.triage.id_spelling import FIRST, NAMES, FlatTrigger
from padfuzz.triage.trigger import Constraint, StepTrigger, Trigger

_IDS = {name: id for id, name in NAMES.items()}
_OF_THE_INPUT = {feature.id for feature in OF_THE_INPUT}
_WINDOWS = ("MaxPool", "AveragePool", "LpPool", "Conv", "ConvTranspose", "ConvInteger", "QLinearConv")
"""Beside the main op, one of these stood for any of them."""


def upgraded(flat: FlatTrigger) -> Trigger:
    """The trigger in the current format. It is met by the same cases as before."""
    lead = [StepTrigger(ops=[flat.lead])] if flat.lead else []
    main = StepTrigger(ops=flat.ops, after=[0] if lead else [])
    beside = [
        StepTrigger(ops=[op, *(other for other in _WINDOWS if op in _WINDOWS and other != op)])
        for op in flat.beside
    ]

    def place(name: str) -> tuple[StepTrigger, str]:
        id = _IDS.get(plain := name.removeprefix(FIRST), plain)
        return lead[0] if lead and (plain != name or id in _OF_THE_INPUT) else main, id

    for name in flat.fails | flat.harmless:
        step, id = place(name)
        fails, harmless = (
            [_IDS.get(v, v) for v in lists.get(name, ())] for lists in (flat.fails, flat.harmless)
        )
        step.features[id] = Constraint(fails, harmless, name in flat.needs)
    for step, id in map(place, flat.conditions):
        step.conditions.append(id)
    return Trigger(steps=[*lead, main, *beside], main=len(lead))
