"""The rules by which a cause is the same as a known one that has a misreading."""

from __future__ import annotations

from itertools import islice

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import BAD_RESULTS, Kind, Verdict
from padfuzz.ops import MISREADINGS
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import DATA, OP, SYMBOLIC
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import Location, locations
from padfuzz.triage.needs import Needs
from padfuzz.triage.neighbours import neighbours
from padfuzz.triage.predict import changes_answer, disagree, predicts, refutes

_AGREEING_CASES = 16
"""Two misreadings that differ in one case in four agree on so many by a chance of 1 in 100."""


def same_misreading(known: Cause, new: Cause) -> bool:
    """One misreading is one cause, unless the new one shows where the known one was seen not to."""
    return not _beyond_limits(known, new) or _same_escape(known, new)


def _beyond_limits(known: Cause, new: Cause) -> bool:
    """Whether the new one is in an op that was seen to be free of the known one."""
    return new.trigger.ops[0] in known.limits.get(OP.id, ())


def _same_escape(known: Cause, new: Cause) -> bool:
    """Both go away with symbolic sizes, so both come from a rewrite that needs static ones, not a kernel."""
    return all(
        any(key.feature is SYMBOLIC and "yes" in seen.harmless for key, seen in cause.trigger.constraints())
        for cause in (known, new)
    )


def follows_from_misreading(known: Cause, new: Cause, example: Trial, seen: Verdict | None) -> bool:
    """Whether the known misreading is behind a fault in which it could not be named.

    That is so where it leaves no window, where the target raises, and where a further setting alters it.
    """
    misreading = MISREADINGS.get(known.misreading or "")
    if not misreading or known.passes != new.passes:
        return False
    if new.kind not in BAD_RESULTS:
        return False
    if new.kind is Kind.ERROR:
        return _is_enclosed(known, new, example) or _raises_for_it(known, new, example)
    if new.misreading and _is_special_case(known, new, example):
        return True
    if new.misreading or (seen and refutes(misreading.name, example, seen.actual, sizes=known.missizes)):
        fits_too = seen is not None and predicts((misreading.name,), example, seen.actual)
        return (fits_too or is_altered(known, new)) and _is_enclosed(known, new, example)
    old, young = Needs.of(known), Needs.of(new)
    return _is_enclosed(known, new, example) or (
        new.kind in known.kinds
        and new.trigger.ops[0] in misreading.ops
        and not _beyond_limits(known, new)
        and (old.chain, old.settings) == (young.chain, young.settings)
        and bool(old.settings)
        and changes_answer(misreading.name, example)
    )


def is_altered(known: Cause, new: Cause) -> bool:
    """Whether the new one may be the known misreading in the same steps, as a further setting alters it."""
    old, young = ({key.feature for key in cause.trigger.settings()} for cause in (known, new))
    same_steps = len(known.trigger.steps) == len(new.trigger.steps)
    return known.misreading in new.only_within and same_steps and bool(young - old)


def _is_special_case(known: Cause, new: Cause, example: Trial) -> bool:
    """Wherever the new misreading matters, the known one gives the same answer."""
    names = [known.misreading or "", new.misreading or ""]
    met = locations(example, known.trigger, lambda key: key.feature.sort is Sort.SETTING)
    if names[0] not in new.only_within or _beyond_limits(known, new) or not any(met):
        return False
    near = neighbours([Location.of(example)], lambda place: changes_answer(names[1], place.trial))
    trials = [place.trial for place in islice(near, _AGREEING_CASES)]
    return len(trials) == _AGREEING_CASES and not any(disagree(names, trial) for trial in trials)


def _is_enclosed(known: Cause, new: Cause, example: Trial) -> bool:
    """The new fault was seen only in cases that the known one spoils anyway."""
    met = locations(example, known.trigger, lambda key: bool(key.feature.write) and key.feature is not DATA)
    return known.misreading in new.only_within and {*new.trigger.ops} <= {*known.trigger.ops} and any(met)


def _raises_for_it(known: Cause, new: Cause, example: Trial) -> bool:
    """Code that misreads a setting raises on the sizes that do not fit what it has made of it."""
    name, old, young = known.misreading or "", Needs.of(known), Needs.of(new)
    old_ops, young_ops = ({op for step in cause.trigger.steps for op in step.ops} for cause in (known, new))
    return (
        bool(MISREADINGS[name].ops & old_ops & young_ops)
        and set() < young.settings <= old.settings
        and young.conditions <= old.conditions
        and changes_answer(name, example)
        and (young.sizes <= old.sizes or not refutes(name, example, None))
    )
