"""The lab: one target, the causes known of it, and a memory of the trials that it was asked."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

from msgspec.structs import replace

from padfuzz.interpreter.ambiguities import UNJUDGED
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.rewrites import checker_error
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict, family
from padfuzz.reduce.driver import fingerprint
from padfuzz.reduce.edits import bypassed
from padfuzz.reduce.refit import refit
from padfuzz.reduce.site import main_step, plan_of
from padfuzz.triage.cause import Cause
from padfuzz.triage.predict import changes_answer, predicts
from padfuzz.triage.view import GEOMETRY, View, views

_REMOVALS = 3
TELLING = 5  # A signature of fewer words could belong to any fault.


class Mismatch(NamedTuple):
    trial: Trial
    verdict: Verdict


def alike(a: Verdict | Cause, b: Verdict | Cause) -> bool:
    return family(a.kind) == family(b.kind) and a.signature == b.signature


class Lab:
    def __init__(self, target: Target, known: list[Cause]) -> None:
        self.target, self.known = target, known
        self._verdicts: dict[int, Verdict] = {}

    def forget(self) -> None:
        self._verdicts.clear()

    def judge(self, trial: Trial) -> Verdict:
        key = fingerprint(trial)
        if key not in self._verdicts:
            self._verdicts[key] = self.target.judge(trial)
        return self._verdicts[key]

    def shows(self, trial: Trial, symptom: Verdict, *, checked: bool = True) -> bool | None:
        """True if the trial has this symptom and no known cause, False if it is free of it, and else None."""
        verdict = self.judge(trial)
        if not verdict.failed:
            # With cells that are not judged, a pass shows nothing.
            return False if verdict.right and not trial.truth.ambiguities & UNJUDGED else None
        if not alike(verdict, symptom):
            # Validity is checked first, so any other complaint means that the result was valid.
            valid = verdict.kind in (Kind.BREAKS_RUNTIME, Kind.WRONG_VALUE, Kind.WRONG_SHAPE)
            return False if symptom.kind == Kind.INVALID_OUTPUT and valid else None
        if isinstance(self.recognize(Mismatch(trial, verdict)), Cause):
            return None
        # A model that the full check rejects would be poor evidence, even where the check is wrong.
        return None if checked and checker_error(trial.model, full=True) else True

    def recognize(self, mismatch: Mismatch, depth: int = 3) -> Cause | Mismatch:
        """The known cause that explains a mismatch, or what still fails with the known triggers taken out."""
        if cause := self._predicted(mismatch):
            return cause
        residue = None
        for cause, view in ((c, v) for c in self.known for v in _suspects(c, mismatch)):
            outcomes = []
            for trial in islice(self._removals(view, cause), _REMOVALS):
                if not (verdict := self.judge(trial)).failed:
                    return cause
                outcomes.append(Mismatch(trial, verdict))
            if outcomes:
                residue = residue or outcomes[0]
            elif alike(cause, mismatch.verdict):
                return cause  # Nothing is left of this case once the trigger is taken out.
        if residue is None:
            return mismatch
        return self.recognize(residue, depth - 1) if depth else residue

    def _predicted(self, mismatch: Mismatch) -> Cause | None:
        (trial, verdict), version = mismatch, self.target.version
        if verdict.actual is None:
            telling = len(verdict.signature.split()) >= TELLING
            return next(
                (c for c in self.known if telling and alike(c, verdict) and _in_reach(c, trial, version)),
                None,
            )
        suspects = {
            c.misreading: c for c in reversed(self.known) if c.misreading and _in_reach(c, trial, version)
        }
        for name, cause in suspects.items():
            if predicts((name,), trial, verdict.actual):
                return cause
        active = [name for name in suspects if changes_answer(name, trial)] if len(suspects) > 1 else []
        for names in dict.fromkeys([*combinations(active, 2), tuple(suspects)]) if active else ():
            if predicts(names, trial, verdict.actual):
                return suspects[active[0]]
        return None

    def _removals(self, view: View, cause: Cause) -> Iterator[Trial]:
        """The case without the cause's trigger, in one way for each feature, where the target answers."""
        trigger = cause.trigger
        for name in dict.fromkeys([*trigger.needs, *trigger.harmless]):
            options = (v.trial for value in trigger.harmless[name][:3] for v in view.with_value(name, value))
            yield from islice(filter(self._answers, islice(options, 4)), 1)
        for site in filter(None, (view.lead, view.main)):
            trial = refit(bypassed(site.plan, site.index), strict=view.trial.strict)
            if trial and self._answers(trial):
                yield trial

    def _answers(self, trial: Trial) -> bool:
        verdict = self.judge(trial)
        return verdict.failed or verdict.right


def _suspects(cause: Cause, mismatch: Mismatch) -> list[View]:
    """The places in a failing trial at which this cause may be at work."""
    trigger = cause.trigger
    if not cause.misreading:
        # The pads that onnxruntime refuses also leave a window empty, which shows where it has no kernel.
        emptied = cause.kind == Kind.BREAKS_RUNTIME and mismatch.verdict.opened & {"empty-window", "big-pads"}
        return list(views(mismatch.trial, trigger)) if emptied or alike(cause, mismatch.verdict) else []
    # A misreading can also make its target raise or crash. It knows best at which geometries it matters.
    harmless = {name: values for name, values in trigger.harmless.items() if name not in GEOMETRY}
    found = list(views(mismatch.trial, replace(trigger, harmless=harmless, conditions=[])))
    return found if found and changes_answer(cause.misreading, mismatch.trial) else []


def _in_reach(cause: Cause, trial: Trial, version: str) -> bool:
    """Whether the trial has a step at which the target was not seen to be free of the cause.

    On the version that they were learnt on, limits other than the op are too often a coincidence.
    """
    plan = plan_of(trial)
    limits = {
        name: values for name, values in cause.limits.items() if name == "op" or version != cause.learnt_on
    }
    places = [i for i, step in enumerate(plan.steps) if step.op in cause.trigger.ops] or [main_step(plan)]
    return any(
        all(View(trial, i, None)[name] not in values for name, values in limits.items()) for i in places
    )
