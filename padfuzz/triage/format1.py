"""Triggers as format 1 stored them: one main op, one op before it, and features by their English names."""

from __future__ import annotations

import msgspec

from padfuzz.ops.across.format1_names import LEADS, NAMES, WINDOWS
from padfuzz.plans.features import OF_THE_INPUT
from padfuzz.triage.cause import Constraint, Key, StepTrigger, Trigger

_IDS = {name: id for id, name in NAMES.items()}
_FIRST = "first "
_OF_THE_INPUT = {feature.id for feature in OF_THE_INPUT}


class FlatTrigger(msgspec.Struct, kw_only=True):
    ops: list[str]
    lead: str = ""
    beside: list[str] = []
    fails: dict[str, list[str]] = {}
    harmless: dict[str, list[str]] = {}
    needs: list[str] = []
    conditions: list[str] = []


def upgraded(flat: FlatTrigger) -> Trigger:
    """It is met by the same cases as before."""
    lead = [StepTrigger(ops=[flat.lead])] if flat.lead else []
    main = StepTrigger(ops=flat.ops, after=[0] if lead else [])
    beside = [
        StepTrigger(ops=[op, *(other for other in WINDOWS if op in WINDOWS and other != op)])
        for op in flat.beside
    ]

    def place(name: str) -> tuple[StepTrigger, str]:
        id = _IDS.get(plain := name.removeprefix(_FIRST), plain)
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


def flattened(trigger: Trigger) -> FlatTrigger:
    """Ids are hashed from this form, so a cause has the id that it had in format 1."""
    steps = trigger.steps
    lead = next((i for i in range(trigger.main) if steps[i].ops[0] in LEADS), None)
    beside = sorted(step.ops[0] for i, step in enumerate(steps) if i not in (lead, trigger.main))

    def name(key: Key) -> str:
        own = NAMES.get(key.feature.id, key.feature.id)
        if key.step == trigger.main or key.feature in OF_THE_INPUT:
            return own
        return _FIRST + own if key.step == lead else f"step {key.step + 1} {own}"

    return FlatTrigger(
        ops=trigger.ops,
        lead="" if lead is None else steps[lead].ops[0],
        beside=beside,
        fails={name(key): [NAMES.get(v, v) for v in c.fails] for key, c in trigger.constraints()},
        harmless={
            name(key): [NAMES.get(v, v) for v in c.harmless] for key, c in trigger.constraints() if c.harmless
        },
        needs=list(map(name, trigger.needs())),
        conditions=list(map(name, trigger.conditions())),
    )
