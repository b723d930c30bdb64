"""The one route from a mismatch to its cause, for campaigns and audits alike.

`cause_of` decides which of triage's stages a mismatch can go through:

- A case with a plan that fails each time is recognized as a known cause, or explained by `pipeline`.
- A case that was read from a model is first restated as a plan. If no plan fails as the model does, it is cut
  into the groups of nodes that fail by themselves (`model_parts`), and each goes this route. One that still
  has no plan is described as it was written (`unlearnt`), or recognized or reduced as a model
  (`known_models`).
- A plan with an op that is not drawn goes the way of a model, since no trigger can name that op's settings.
- A failure that comes and goes is counted over many calls (`unsteady`).
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import onnx

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.judge.measured import MeasuredTrial, trial_for
from padfuzz.judge.verdict import Kind, family
from padfuzz.reduce.crops import cropped
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.known_models import KnownModels
from padfuzz.triage.location import as_plan
from padfuzz.triage.model_parts import failing_parts
from padfuzz.triage.pipeline import Explained, Unfinished, explain
from padfuzz.triage.planless import as_seen, can_be_learnt, has_plan, model_of
from padfuzz.triage.probe import Mismatch, Prober, covers, same_symptom
from padfuzz.triage.recognize import at_sight, by_names, recognize
from padfuzz.triage.reduce import Keep
from padfuzz.triage.unlearnt import costly_hang, provisional, sometimes, unreduced
from padfuzz.triage.unsteady import calls_to_trust, is_lucky_hit, may_be_the_machine


def cause_of(
    prober: Prober,
    mismatch: Mismatch,
    unsteady: Sequence[Cause],
    keep: Keep,
    models: KnownModels | None = None,
) -> Cause | Explained:
    """The known cause of any mismatch, or else a new cause with its example.

    `unsteady` has the target's known faults that come and go, and `models` those that have no plan. A new
    cause is provisional if time ran out first, or if a case without a plan did not fail each time. Raises
    Flaky if nothing can be held against the target.
    """
    if not mismatch.verdict.failed:
        raise Flaky
    models = models or KnownModels(prober.target)
    _beware_of(prober, unsteady)
    known = []
    for part in _parts(prober, mismatch):
        if has_plan(part.trial):
            found = _cause_of_plan(prober, part, keep)
        else:
            found = _known_cause_of_model(prober, models, part) or _cause_of_model(prober, models, part, keep)
        if isinstance(found, Explained):
            return found
        known.append(found)
    return known[0]


def known_cause_of(
    prober: Prober, mismatch: Mismatch, unsteady: Sequence[Cause], models: KnownModels | None = None
) -> Cause | None:
    """The known cause of a mismatch, if all of its faults are known. This takes only a few calls."""
    models = models or KnownModels(prober.target)
    _beware_of(prober, unsteady)
    known = []
    for part in _parts(prober, mismatch):
        if has_plan(part.trial):
            found = _known_cause_of_plan(prober, part)
        else:
            found = _known_cause_of_model(prober, models, part)
        if found is None:
            return None
        known.append(found)
    return known[0]


def cause_at_sight(prober: Prober, mismatch: Mismatch, models: KnownModels) -> Cause | None:
    """The known cause of a mismatch, if that can be told with hardly a call to the target."""
    return at_sight(prober, mismatch) if can_be_learnt(mismatch.trial) else models.at_sight(mismatch)


def _beware_of(prober: Prober, unsteady: Sequence[Cause]) -> None:
    """Keeps the known faults that come and go from spoiling what the prober learns of others."""
    if unsteady:
        prober.target.trusted_calls = calls_to_trust(prober.target, unsteady)
    if list(unsteady) != list(prober.unsteady):
        prober.unsteady = list(unsteady)
        prober.forget()


def _parts(prober: Prober, mismatch: Mismatch) -> Iterator[Mismatch]:
    """The mismatches that are to be explained in place of this one, each with a plan if it can have one."""
    mismatch = with_plan(prober, mismatch)
    if can_be_learnt(mismatch.trial):
        yield mismatch
        return
    mismatch = _as_model(mismatch)
    for part in failing_parts(prober.target, mismatch):
        planned = part if part is mismatch else with_plan(prober, part)
        yield planned if can_be_learnt(planned.trial) else _as_model(planned)


def _as_model(mismatch: Mismatch) -> Mismatch:
    """The same mismatch, in a case that is read from its model and so has no plan."""
    trial = mismatch.trial
    if not has_plan(trial):
        return mismatch
    return mismatch._replace(trial=trial_for(*model_of(trial), strict=trial.strict))


def _known_cause_of_plan(prober: Prober, mismatch: Mismatch) -> Cause | None:
    found = _known_unsteady_cause(prober, mismatch) or recognize(prober, mismatch)
    return found if isinstance(found, Cause) else None


def _known_unsteady_cause(prober: Prober, mismatch: Mismatch) -> Cause | None:
    """The known unsteady cause that covers a mismatch, unless the case fails each time."""
    covering = [cause for cause in prober.unsteady if covers(cause, mismatch)]
    return covering[0] if covering and not prober.mismatch(mismatch.trial) else None


def with_plan(prober: Prober, mismatch: Mismatch) -> Mismatch:
    """The same failure in a case that has a plan, cropped if it is large.

    The mismatch itself is returned if it has a plan already, or if no plan of it fails in the same way.
    """
    if has_plan(mismatch.trial):
        return mismatch

    def fails_alike(trial: Trial) -> bool:
        verdict = prober.judge(trial)
        return verdict.failed and same_symptom(verdict, mismatch.verdict)

    for restated in _restatements(mismatch.trial):
        if fails_alike(restated):
            smaller = cropped(restated, fails_alike)
            return Mismatch(smaller, prober.judge(smaller))
    return mismatch


def _restatements(trial: Trial) -> Iterator[Trial]:
    """A model as a plan: with and without its constants folded, and its output shapes declared."""
    if isinstance(trial, MeasuredTrial):
        return
    plans = [trial.lifted(fold=True), trial.lifted(fold=False)]
    plans += [plan._replace(declared=not plan.declared) for plan in plans]
    for plan in plans:
        # A plan without an input could not be varied.
        if plan.feeds and (restated := try_from_plan(plan, strict=trial.strict)):
            yield restated


def _cause_of_plan(prober: Prober, mismatch: Mismatch, keep: Keep) -> Cause | Explained:
    """Takes the failure for a steady one until it is seen to vary."""
    target = prober.target
    with contextlib.suppress(Flaky):
        return _known_unsteady_cause(prober, mismatch) or _steady_cause(prober, mismatch, keep)
    if mismatch.kind is not Kind.HANG:  # A timeout says nothing about the worker's answers.
        # An unknown fault that comes and goes may have disturbed the search, so search again with more care.
        target.trusted_calls = calls_to_trust(target, prober.unsteady)
        with prober.doubting_all(), contextlib.suppress(Flaky):
            return _steady_cause(prober, mismatch, keep)
    return _unsteady_cause(prober, mismatch, keep)


def _steady_cause(prober: Prober, mismatch: Mismatch, keep: Keep) -> Cause | Explained:
    """The cause of a mismatch that has a plan. Raises Flaky unless it fails each time."""
    if prober.target.trusted_calls is not None:
        again = prober.mismatch(mismatch.trial)
        if again is None:
            raise Flaky
        mismatch = again
    recognized = recognize(prober, mismatch)
    if isinstance(recognized, Cause):
        return recognized
    if recognized.kind is not Kind.HANG:
        return _explained(prober, recognized, keep)
    # A compiler's time grows with the graph, so no shorter limit tells its hangs from its answers.
    if not prober.target.info.compiles:
        with contextlib.suppress(Flaky):
            return _explained(prober, recognized, keep)
    return costly_hang(prober.target, recognized, keep)


def _explained(prober: Prober, mismatch: Mismatch, keep: Keep) -> Explained:
    """The cause of a mismatch that no known one accounts for. It is provisional if time runs out."""
    try:
        return explain(prober, mismatch, keep)
    except Unfinished as stop:
        (smallest,) = stop.args
        if any(family(cause.kind) == family(smallest.verdict.kind) for cause in prober.known):
            raise  # It may well be a known cause that was not recognized.
        return provisional(prober.target, smallest)
    finally:
        prober.forget()


def _unsteady_cause(prober: Prober, mismatch: Mismatch, keep: Keep) -> Cause | Explained:
    """The known or new cause of a mismatch that has a plan, and does not fail each time."""
    for cause in prober.unsteady:
        if covers(cause, mismatch):
            return cause
    for cause in prober.known:
        if is_lucky_hit(cause, *mismatch):
            return cause
    return sometimes(prober.target, mismatch, keep)


def _known_cause_of_model(prober: Prober, models: KnownModels, mismatch: Mismatch) -> Cause | None:
    """The known cause of a mismatch without a plan. It may lie in names, which restating it changes."""
    if cause := models.known_cause_of(mismatch):
        return cause
    return None if isinstance(mismatch.trial, MeasuredTrial) else next(by_names(prober, mismatch), None)


def _cause_of_model(prober: Prober, models: KnownModels, mismatch: Mismatch, keep: Keep) -> Cause | Explained:
    """The cause of a mismatch whose case has no plan, or none that was seen to fail."""
    target = models.target
    trial, verdict = mismatch
    restated = next(_restatements(trial), None)
    # A plan can hold neither local functions nor the measured tolerance that `expected` comes with.
    needs_the_model = bool(verdict.expected or onnx.load_model_from_string(trial.model).functions)
    try:
        if restated is None or needs_the_model or not can_be_learnt(restated):
            return models.explain(mismatch)
        return unreduced(target, mismatch, restated)
    except Flaky:
        if planned := as_plan(trial):
            return _unsteady_cause(prober, Mismatch(planned, verdict), keep)
        if may_be_the_machine(verdict):
            raise
        return as_seen(target, mismatch, "it does not fail each time")
