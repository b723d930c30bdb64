"""When two causes are one, and the id that stays the same from run to run."""

from __future__ import annotations

import hashlib

import msgspec

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import family
from padfuzz.triage.cause import Cause, Trigger
from padfuzz.triage.conditions import INCIDENTAL
from padfuzz.triage.lab import TELLING, alike
from padfuzz.triage.view import FIRST, GEOMETRY, views

_SIZES = {*GEOMETRY, "rank", "batch", "input channels", "output channels"}
_SAME_ROOT = {"wrong", "error", "invalid-output"}


def digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:8]


def _needs(trigger: Trigger) -> set[tuple[str, str]]:
    """What the fault needs, without what follows from the minimized case's particular numbers."""
    needs = {
        (name, trigger.fails[name][0]) for name in trigger.needs if name not in ("opset", "data", "kernel")
    }
    needs |= {("op", op) for op in (trigger.lead, *trigger.beside)}
    failing = sorted(map(int, trigger.fails.get("opset", ["0"])))
    harmless = sorted(map(int, trigger.harmless.get("opset", failing)))
    if harmless[0] < failing[0]:
        needs.add(("from opset", str(failing[0])))
    if harmless[-1] > failing[-1]:
        needs.add(("to opset", str(failing[-1])))
    return needs


def _telling(trigger: Trigger) -> set[str]:
    return {name for name in trigger.conditions if name.removeprefix(FIRST) not in INCIDENTAL}


def identity(cause: Cause) -> str:
    trigger = cause.trigger
    if cause.misreading:
        what: list[object] = [cause.misreading]
    elif len(cause.signature.split()) >= TELLING:
        what = [cause.signature]
    else:
        what = [family(cause.kind), cause.signature, sorted(_needs(trigger))]
    return digest(cause.target, cause.passes, trigger.ops[0], *what)


def same_cause(known: Cause, new: Cause, example: Trial) -> bool:
    """Whether `new`, which `known` did not explain, is still only another way to it."""
    old, young = _telling(known.trigger), _telling(new.trigger)
    if known.id == new.id:
        apart = any(
            set(values) & set(new.trigger.fails.get(name, ())) for name, values in known.limits.items()
        )
        return (
            not (apart and known.learnt_on != new.learnt_on)
            if new.misreading
            else not (old and young and old.isdisjoint(young))
        )
    if known.passes != new.passes or new.misreading or not set(known.trigger.ops) & set(new.trigger.ops):
        return False
    more, fewer = _needs(known.trigger), _needs(new.trigger)
    if alike(known, new):
        # The known trigger took a coincidence of sizes for a need. On a later version, though, a
        # broader fault may really be a new one.
        shared = any(name not in (*_SIZES, "op") for name, _ in fewer)
        sizes_only = fewer <= more and {name for name, _ in more - fewer} <= _SIZES
        return sizes_only and (shared or fewer == more) and young <= old and known.learnt_on == new.learnt_on
    # One trigger with two symptoms: a misplaced window may as well raise as mislead.
    met = any(views(example, msgspec.structs.replace(known.trigger, conditions=[])))
    same_data = ("data" in known.trigger.needs) == ("data" in new.trigger.needs)
    related = {family(known.kind), family(new.kind)} <= _SAME_ROOT
    return related and met and same_data and more == fewer and old == young
