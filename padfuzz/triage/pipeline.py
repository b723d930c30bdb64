"""Explaining a mismatch that no known cause accounts for: reduce, blame, learn, identify, confirm."""

from __future__ import annotations

from functools import partial
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.severity import severity_of
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import BAD_RESULTS, Kind
from padfuzz.ops.core.features import Sort
from padfuzz.targets.base import Role
from padfuzz.triage.blame import Blame, find_misreading, find_passes, overlooked_settings
from padfuzz.triage.budget import budget_for
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky, confirm, confirm_probes
from padfuzz.triage.contrasts import contrasts
from padfuzz.triage.describe import described
from padfuzz.triage.disguises import known_in_disguise
from padfuzz.triage.evidence import ByNames
from padfuzz.triage.identify import identify
from padfuzz.triage.ids import digest
from padfuzz.triage.learn.cause import learn_cause
from padfuzz.triage.location import Location, locations
from padfuzz.triage.marks import mark_of
from padfuzz.triage.misinferred import blame_shape_inference
from padfuzz.triage.names import clash, names_that_matter
from padfuzz.triage.predict import misreadings_of, predicting, predicts
from padfuzz.triage.probe import Mismatch, Prober, same_failure
from padfuzz.triage.reduce import Keep, Reducer
from padfuzz.triage.source import lines_run_beside
from padfuzz.triage.spread import may_join
from padfuzz.triage.unread import confused_values
from padfuzz.triage.wording import reword

_FIRST_REPEATS = 2  # Enough to save reducing most mismatches that come by chance.
# Most probes of a hang hang too, so each gets only so many seconds, or so many times a good case's time.
_HANG_PROBE_SECONDS, _HANG_PROBE_LATENCIES = 0.08, 5


class Explained(NamedTuple):
    """A cause, with the reduced example that it was learnt from."""

    cause: Cause
    """If its id is a known cause's, this is one more way to that cause."""
    example: Mismatch


class Unfinished(OutOfTime):
    """Time ran out. The argument is the smallest case so far, whose mismatch has repeated."""


class _Studied(NamedTuple):
    """What stages 2 to 4 make of a mismatch."""

    example: Mismatch
    cause: Cause
    disguised: Cause | None = None
    """A known cause of which the example is only another form."""


def explain(prober: Prober, mismatch: Mismatch, keep: Keep) -> Explained:
    """The cause of a mismatch, with its id. Raises Flaky or Unfinished.

    It may be the cause of a clearer or a worse case that was met on the way. So the caller must then see
    whether the mismatch itself is recognized.
    """
    target, hangs = prober.target, mismatch.kind is Kind.HANG
    budget = budget_for(target, mismatch.kind)
    reducer = Reducer(prober, mismatch, budget, keep)
    if not hangs:  # A hang has had its full time already.
        confirm(target, mismatch, min(_FIRST_REPEATS, budget.repeats), fresh=target.worker.facts["forkable"])
    try:
        with target.limited(_hang_probe_seconds(target) if hangs else target.timeout):
            studied = _study(reducer, reducer.first_failure())
            if better := _better_example(reducer, studied):
                studied = _study(reducer, better)
            elif clean := _example_of_the_passes_alone(reducer, studied):
                # Reduction would lead back into the other fault, and the case is near an example already.
                studied = _study(Reducer(prober, clean, budget._replace(reduce_calls=0), keep), clean)
        if not hangs:
            confirm_probes(prober, budget.repeats)
        example, cause, _ = studied
        id, is_known = _identify(prober, studied)
        if not is_known:
            with target.limited(target.patience):
                example = confirm(target, example, budget.repeats)
        return Explained(replace(cause, id=id), example)
    except OutOfTime as error:
        raise Unfinished(mismatch if hangs else reducer.best) from error


def explain_as_it_is(prober: Prober, example: Mismatch) -> Explained:
    """The cause of a small example whose fault reduction loses. It is blamed on no misreading.

    Its plainer forms have another fault, so it is no disguise of theirs.
    """
    reducer = Reducer(prober, example, budget_for(prober.target, example.kind), Keep())
    studied = _learn_from(reducer, example, None)._replace(disguised=None)
    id, _ = _identify(prober, studied)
    return Explained(replace(studied.cause, id=id), example)


def _hang_probe_seconds(target: Target) -> float:
    """The time limit while a hang is explained."""
    return max(_HANG_PROBE_SECONDS, _HANG_PROBE_LATENCIES * target.latency)


def _study(reducer: Reducer, start: Mismatch) -> _Studied:
    """Stages 2 to 4: reduce, blame, and learn the trigger."""
    return _learn_from(reducer, *_reduce_and_blame(reducer, start))


def _learn_from(reducer: Reducer, example: Mismatch, misreading: str | None) -> _Studied:
    """All that can be found out about the fault of an example that is reduced already."""
    prober = reducer.prober
    blame = Blame(find_passes(prober.target, example), misreading)
    if names := names_that_matter(prober, example):
        cause = _cause_in_names(prober.target, example, blame.passes, names)
        return _Studied(example, replace(cause, mark=mark_of(example)))
    disguised = known_in_disguise(prober, example, misreading)
    cause = learn_cause(prober, example, blame, reducer.budget, checked=reducer.checked)
    cause.mark = mark_of(example)
    blame_shape_inference(prober.target, cause, example)
    if prober.target.role is Role.RUNTIME:
        cause.contrasts = contrasts(cause, example, prober.successes)
    cause.overlooked = overlooked_settings(prober.target, cause, example)
    if prober.target.role is Role.RUNTIME and not cause.passes:
        cause.confused = confused_values(cause, example)
    if cause.passes and cause.source:
        cause.lines_run = lines_run_beside(cause.source, example.verdict)
    return _Studied(example, cause, disguised)


def _reduce_and_blame(reducer: Reducer, start: Mismatch) -> tuple[Mismatch, str | None]:
    """The example and its misreading. It is reduced anew if the blame changes what it has to show."""
    prober = reducer.prober
    computes = prober.target.role is Role.RUNTIME and not start.trial.must_refuse
    may_misread = computes and start.kind is not Kind.CHANGES_READING
    suspected = predicting(start.trial, start.verdict.actual) if may_misread else []
    example = reducer.reduce(start, suspected)
    named = None
    if may_misread:
        named = find_misreading(prober, example, reducer.budget, suspected)
    if suspected and not named:
        example = reducer.reduce(example)
    elif may_misread and not named and (by_chance := _fitting_by_chance(prober, start, example)):
        example = reducer.reduce_clear_of(by_chance, start)
    elif named and not reducer.keep.op_and_kind:
        is_clear = _shows(named.name, example) and not example.trial.truth.ambiguities
        if not is_clear and _shows(named.name, named.predicted):
            example = reducer.reduce(named.predicted, [named.name])
    if not example.verdict.failed:
        raise Flaky
    return example, named.name if named else None


def _fitting_by_chance(prober: Prober, start: Mismatch, example: Mismatch) -> list[str]:
    """The known misreadings that predict an example, but not the outputs of the case that it came from.

    Many faults agree on a small enough case, and such an example would be filed under the wrong one.
    """
    if start.verdict.actual is None:
        return []
    known = dict.fromkeys(cause.misreading for cause in prober.known if cause.misreading)
    of_its_ops = set(misreadings_of(example.trial))
    return [
        name for name in known if name in of_its_ops and _shows(name, example) and not _shows(name, start)
    ]


def _shows(misreading: str, mismatch: Mismatch) -> bool:
    return predicts((misreading,), mismatch.trial, mismatch.verdict.actual)


def _cause_in_names(target: Target, example: Mismatch, passes: list[str], names: list[str]) -> Cause:
    """The cause of an example that is right with other names. Its ops are beside the point."""
    cause = described(target, example, Location.of(example.trial).as_trigger(), Blame(passes, None))
    cause.id = digest(cause.target, "names", "".join(clash(names)) or names, severity_of(example.kind))
    cause.sighting = ByNames(names)
    cause.rule = "A tensor's name says nothing but which tensor is meant."
    reword(cause)
    return cause


def _better_example(reducer: Reducer, studied: _Studied) -> Mismatch | None:
    """A case inside the trigger that fails in a worse way than the example, if learning has met one.

    One mistake may raise, or leave the answer open, in the case that was met first, and give plainly wrong
    values in the next. A finding is about the worst, so that its severity and id do not depend on the order.
    """
    prober, keep, (example, cause, _) = reducer.prober, reducer.keep, studied
    if keep.ambiguity or not cause.learnt:
        return None
    silent = severity_of(example.kind).rank == severity_of(Kind.WRONG_VALUE).rank
    if not example.verdict.opened and (silent or keep.symptom or example.kind not in BAD_RESULTS):
        return None
    settings = [key for key in cause.trigger.needs() if key.feature.sort is Sort.SETTING]
    for trial in list(prober.failures):
        # The numbers that a mistake needs to raise are often not those that it needs to mislead.
        met = locations(trial, cause.trigger, lambda key: not settings or key.feature.sort is Sort.SETTING)
        if prober.judge(trial).actual is not None and any(met) and reducer.is_unexplained(trial):
            return prober.mismatch(trial)
    return None


def _example_of_the_passes_alone(reducer: Reducer, studied: _Studied) -> Mismatch | None:
    """A case that is right without a runtime's passes, if the example has other wrong outputs without them.

    That example has two faults. The one in a kernel hides that a pass is to blame for the other.
    """
    prober, (example, cause, _) = reducer.prober, studied
    target = prober.target
    if target.role is not Role.RUNTIME or not target.passes or cause.passes or not cause.learnt:
        return None
    if example.verdict.actual is None or same_failure(target.judge(example.trial, []), example.verdict):
        return None

    def has_the_fault(other: Mismatch) -> bool:
        if other.kind is not example.kind:
            return False
        if cause.misreading:  # That tells better than a trigger which was learnt beside the other fault.
            return _shows(cause.misreading, other)
        return any(locations(other.trial, cause.trigger)) and reducer.is_unexplained(other.trial)

    met = (Mismatch(trial, prober.judge(trial)) for trial in list(prober.failures))
    alike = islice(filter(has_the_fault, met), reducer.budget.neighbours)
    return next((other for other in alike if target.judge(other.trial, []).right), None)


def _identify(prober: Prober, studied: _Studied) -> tuple[str, bool]:
    """Stage 5: the cause's id, and whether it is a known one's."""
    example, cause, disguised = studied
    joins = partial(may_join, prober, new=cause, example=example)
    for known in prober.known:
        if cause.mark and known.mark == cause.mark and joins(known):
            return known.id, True
    if cause.id:
        return cause.id, any(known.id == cause.id for known in prober.known)
    if disguised and joins(disguised, disguised=True):
        return disguised.id, True
    return identify(prober.known, cause, *example, may_join=joins)
