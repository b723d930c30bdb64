"""When two causes are one, and the id that stays the same from run to run."""

from __future__ import annotations

import hashlib

import msgspec

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import family
from padfuzz.triage.cause import Cause, Trigger
from padfuzz.triage.conditions import INCIDENTAL
from padfuzz.triage.lab import TELLING, alike
from padfuzz.triage.learn import CIRCUMSTANTIAL
from padfuzz.triage.view import FIRST, GEOMETRY, views

_SIZES = {
    *GEOMETRY,
    "rank",
    "batch",
    "input channels",
    "output channels",
    "longest axis",
    FIRST + "Pad amounts",
}
_SAME_ROOT = {"wrong", "error", "invalid-output"}


def digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:8]


def _needs(trigger: Trigger) -> set[tuple[str, str]]:
    """What the fault needs, without what follows from the minimized case's particular numbers."""
    needs = {(name, trigger.fails[name][0]) for name in trigger.needs if name not in CIRCUMSTANTIAL}
    needs |= {("op", op) for op in (trigger.lead, *trigger.beside)}
    failing = sorted(map(int, trigger.fails.get("opset", ["0"])))
    harmless = sorted(map(int, trigger.harmless.get("opset", failing)))
    if harmless[0] < failing[0]:
        needs.add(("from opset", str(failing[0])))
    if harmless[-1] > failing[-1]:
        needs.add(("to opset", str(failing[-1])))
    return needs


def _names(trigger: Trigger) -> set[str]:
    """The features that a fault needs, by name. An empty tensor is only an extreme size."""
    names = {name for name in trigger.needs if name not in ("opset", "kernel")}
    names -= {"data"} if trigger.fails.get("data") == ["empty"] and len(names) > 1 else set()
    return names | {f"{name} {value}" for name, value in _needs(trigger) if name == "to opset"}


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
    if known.passes == new.passes and alike(known, new) and len(new.signature.split()) >= TELLING:
        return True
    if new.misreading and known.misreading == new.misreading and known.learnt_on == new.learnt_on:
        return not set(new.trigger.ops) & set(known.limits.get("op", ()))
    if known.passes != new.passes or not set(known.trigger.ops) & set(new.trigger.ops):
        return False
    was, now = _names(known.trigger), _names(new.trigger)
    if new.misreading and (known.misreading or not (alike(known, new) and was < now and len(was) > 1)):
        return False  # A misreading stands apart, unless it only mimics a known fault in a corner of it.
    if alike(known, new):
        # On a later version, a broader or a narrower fault may really be a new one.
        if known.learnt_on != new.learnt_on or known.trigger.lead != new.trigger.lead:
            return False
        # Either the known trigger took a coincidence of sizes for a need,
        fewer = now <= was and was - now <= _SIZES and bool(now - _SIZES or now == was) and young <= old
        # or it took a value for harmless that was so only at its example's sizes.
        meets = any(
            views(example, msgspec.structs.replace(known.trigger, harmless={}, conditions=sorted(old)))
        )
        nearly = not young and now - was <= _SIZES and bool(was - _SIZES)
        return fewer or (bool(was - {FIRST + "Pad amounts"}) and was <= now and (meets or nearly))
    # One trigger with two symptoms: a misplaced window may as well raise as mislead.
    harmless = {name: values for name, values in known.trigger.harmless.items() if name != "data"}
    if known.passes:  # Within one pass, the rest only decides which symptom shows.
        harmless = {name: values for name, values in harmless.items() if name in known.trigger.needs}
    met = any(
        views(example, msgspec.structs.replace(known.trigger, harmless=harmless, conditions=[], beside=[]))
    )
    related = {family(known.kind), family(new.kind)} <= _SAME_ROOT
    return related and met and was == now and old == young
