"""Stage 1: is a mismatch a further hit of a known cause?

It is only if it meets that cause's trigger and shows its symptom.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain, combinations, islice

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.model.edits import bypassed, pruned
from padfuzz.ops import DRAWN
from padfuzz.ops.core.ambiguities import EMPTY_WINDOWS, UNJUDGED
from padfuzz.ops.core.features import Sort
from padfuzz.reduce import passes
from padfuzz.reduce.refit import refit
from padfuzz.targets.base import Role
from padfuzz.triage.bounds import places_inside
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import ByNames
from padfuzz.triage.location import Location, as_plan, locations, placements
from padfuzz.triage.names import is_due_to
from padfuzz.triage.predict import changes_answer, predicts, refutes
from padfuzz.triage.probe import Mismatch, Prober, is_distinctive, same_symptom
from padfuzz.triage.source import may_come_from

_REMOVALS = 3  # ways of taking a trigger out, since each may run into another bug
_OVERLAPS = 3  # known causes that are taken out of one case in turn


def recognize(prober: Prober, mismatch: Mismatch, overlaps: int = _OVERLAPS) -> Cause | Mismatch:
    """The known cause that explains a mismatch, or what still fails with the known triggers taken out."""
    if cause := at_sight(prober, mismatch):
        return cause
    left = None
    for cause in _by_trigger(prober):
        if not _may_show_so(prober, cause, mismatch):
            continue
        for place in _suspected_places(prober, cause, mismatch):
            passes, rest = _taken_out(prober, place, cause)
            # Nothing may be left of a case once the trigger is taken out.
            gone = passes or (not rest and same_symptom(cause, mismatch.verdict))
            if gone and _holds(prober, cause, place, mismatch):
                return cause
            left = left or rest
    if left and overlaps:
        return recognize(prober, left, overlaps - 1)
    return left or mismatch


def _taken_out(prober: Prober, place: Location, cause: Cause) -> tuple[bool, Mismatch | None]:
    """Whether the case passes without the trigger, and if not, what still fails.

    If one way of taking it out passes, the others have only run into faults that the case itself lacks.
    """
    first = None
    for trial in islice(_without_trigger(prober, place, cause), _REMOVALS):
        if not (still := prober.mismatch(trial)):
            return True, None
        first = first or still
    return False, first


def at_sight(prober: Prober, mismatch: Mismatch) -> Cause | None:
    """The known cause that can be told by its own error or its exact output, without changing the case."""
    return _by_names(prober, mismatch) or _by_message(prober, mismatch) or _by_prediction(prober, mismatch)


def _by_trigger(prober: Prober) -> list[Cause]:
    """The known causes whose trigger says where they show."""
    return [cause for cause in prober.known if not isinstance(cause.sighting, ByNames)]


def _by_names(prober: Prober, mismatch: Mismatch) -> Cause | None:
    """The known fault in tensor names without which the case is right."""
    for cause in prober.known:
        if isinstance(cause.sighting, ByNames) and is_due_to(prober, cause.sighting.names, mismatch):
            return cause
    return None


def _holds(prober: Prober, cause: Cause, place: Location, mismatch: Mismatch) -> bool:
    """Whether all that a cause says is true of this case: its symptom or its misreading, and its line."""
    trial, verdict = mismatch
    # What a later node makes of a wrong result says nothing about the fault.
    passed_on = bool(trial.plan.readers(place.main.step.outputs[0]))
    if cause.misreading and passed_on and verdict.actual is None:
        return True
    if cause.misreading:
        return not refutes(cause.misreading, trial, verdict.actual, sizes=cause.missizes)
    if passed_on and not same_symptom(cause, verdict):
        return True
    if not (passed_on or verdict.kind in cause.kinds or verdict.opened):
        return False
    return not _has_line(prober, cause) or may_come_from(cause.source, prober.judge(trial))


def _has_line(prober: Prober, cause: Cause) -> bool:
    return bool(cause.source) and cause.target == prober.target.spec.name


def _may_show_so(prober: Prober, cause: Cause, mismatch: Mismatch) -> bool:
    """A crash or a hang is put down to a cause of another kind only on a target that damages its memory."""
    fatal = mismatch.kind in (Kind.CRASH, Kind.HANG) and not prober.target.info.fork_per_case
    return not fatal or mismatch.kind in cause.kinds


def _by_message(prober: Prober, mismatch: Mismatch) -> Cause | None:
    alike = (c for c in _by_trigger(prober) if is_distinctive(c) and same_symptom(c, mismatch.verdict))
    alike = (c for c in alike if not _has_line(prober, c) or may_come_from(c.source, mismatch.verdict))
    for cause in alike:
        trials = chain([mismatch.trial], helper_nodes(mismatch.trial))
        if any(any(places_inside(prober, cause, trial)) for trial in trials):
            return cause
    return None


def helper_nodes(trial: Trial) -> Iterator[Trial]:
    """Each node that is only written to compute a step's operands, as a case of its own."""
    case, own = trial.case, {step.op for step in trial.plan.steps}
    for node in (node for node in case.nodes if node.op in DRAWN and node.op not in own):
        fed = {
            name: trial.truth.values[name] for name in node.inputs if name and name not in case.initializers
        }
        alone = case._replace(nodes=[node], inputs=fed, outputs=node.outputs)
        if fed and (part := as_plan(Trial(alone, strict=trial.strict))):
            yield part


def _by_prediction(prober: Prober, mismatch: Mismatch) -> Cause | None:
    """Known misreadings give exactly this output: one alone, two together, or all."""
    trial, actual = mismatch.trial, mismatch.verdict.actual
    if actual is None:
        return None
    candidates = [
        (c.misreading, c) for c in prober.known if c.misreading and any(placements(trial, c.trigger))
    ]
    for name, cause in candidates:
        if predicts((name,), trial, actual, sizes=cause.missizes) and any(
            places_inside(prober, cause, trial)
        ):
            return cause
    if len(dict(candidates)) < 2:
        return None
    causes = {name: c for name, c in reversed(candidates) if any(places_inside(prober, c, trial))}
    active = [name for name in causes if changes_answer(name, trial)]
    groups = dict.fromkeys([*combinations(active, 2), tuple(causes)])
    sizes = all(causes[name].missizes for name in active)
    together = active and any(predicts(names, trial, actual, sizes=sizes) for names in groups)
    return causes[active[0]] if together else None


def _suspected_places(prober: Prober, cause: Cause, mismatch: Mismatch) -> list[Location]:
    """The places in a failing trial at which this cause may be at work."""
    trial = mismatch.trial
    if cause.misreading:
        # It can also make its target raise or crash, and knows best at which geometries it matters.
        met = locations(
            trial,
            cause.trigger,
            lambda key: bool(key.feature.write) and key.feature.sort is not Sort.GEOMETRY,
        )
        suspected = list(met)
        if suspected and not changes_answer(cause.misreading, trial):
            return []
    else:
        suspected = _places_with_symptom(cause, mismatch)
    inside = {place.names for place in places_inside(prober, cause, trial)} if suspected else set()
    return [place for place in suspected if place.names in inside]


def _places_with_symptom(cause: Cause, mismatch: Mismatch) -> list[Location]:
    trial, verdict = mismatch
    # The pads that onnxruntime refuses also leave a window empty, which shows where it has no kernel.
    emptied = cause.kind is Kind.BREAKS_RUNTIME and verdict.opened & EMPTY_WINDOWS
    if emptied or same_symptom(cause, verdict):
        return list(locations(trial, cause.trigger))
    # A node that is fed a result of the wrong shape may do anything.
    misshapen = locations(trial, cause.trigger) if cause.kind is Kind.WRONG_SHAPE else ()
    return [place for place in misshapen if trial.plan.readers(place.main.step.outputs[0])]


def _without_trigger(prober: Prober, place: Location, cause: Cause) -> Iterator[Trial]:
    """The case without the cause's trigger, in one way for each feature or step, where the target answers."""

    def answered(trial: Trial | None) -> bool:
        return trial is not None and ((verdict := prober.judge(trial)).failed or verdict.right)

    for key, constraint in sorted(cause.trigger.constraints(), key=lambda item: not item[1].needed):
        ways = (
            other.trial for value in constraint.harmless[:_REMOVALS] for other in place.with_value(key, value)
        )
        yield from islice(filter(answered, islice(ways, _REMOVALS + 1)), 1)
    for context in filter(None, place.steps):
        if (trial := refit(bypassed(context.plan, context.index), strict=place.trial.strict)) and answered(
            trial
        ):
            yield trial


def _listed(arrays: list[np.ndarray] | None) -> set[tuple[tuple[int, ...], bytes]]:
    return {(y.shape, y.astype(np.float64).tobytes()) for y in arrays or ()}


def _same_failure(part: Mismatch, whole: Mismatch) -> bool:
    # An error's text may go on about the nodes that follow the one at fault.
    alike = same_symptom(part.verdict, whole.verdict) or part.kind is whole.kind is Kind.ERROR
    return alike and _agree(whole, part.verdict.actual, whole.verdict.actual)


def _agree(example: Mismatch, part: list[np.ndarray] | None, whole: list[np.ndarray] | None) -> bool:
    """Whether a part's outputs are among the whole's, in all that the example's symptom is about."""
    if example.kind is Kind.WRONG_SHAPE and {y.shape for y in part or ()} <= {y.shape for y in whole or ()}:
        return True
    return _is_loose(example) or _listed(part) <= _listed(whole)


def _is_loose(example: Mismatch) -> bool:
    """It has no values to compare, or has kept an extreme one only to differ from a known cause."""
    return example.verdict.actual is None or bool(example.trial.truth.ambiguities & UNJUDGED)


def recognize_disguised(prober: Prober, example: Mismatch) -> Cause | None:
    """A known cause that explains the very same failure in a part, or a plainer spelling, of an example.

    Reduction steers clear of known causes, so it can end on one in disguise.
    """
    trial, plan = example.trial, example.trial.plan

    def parts() -> Iterator[Mismatch | None]:
        # A node that is fed another's wrong output may do anything.
        for step in plan.steps[:-1] if prober.target.role is Role.RUNTIME else ():
            start = refit(pruned(plan._replace(outputs=step.outputs[:1])), strict=trial.strict, grow=False)
            yield prober.mismatch(start) if start else None
        if prober.target.role is Role.RUNTIME:
            yield from map(prober.mismatch, helper_nodes(trial))
        comparable = example.verdict.actual or example.kind is Kind.MAKES_AMBIGUOUS
        for plainer in chain(passes.fewer_steps(trial), passes.plain_features(trial) if comparable else ()):
            twin = refit(plainer, strict=trial.strict, grow=False)
            if twin and _agree(example, twin.expected, trial.expected):
                yield part if (part := prober.mismatch(twin)) and _same_failure(part, example) else None

    found = (recognize(prober, part) for part in (parts() if prober.known else ()) if part)
    return next((cause for cause in found if isinstance(cause, Cause)), None)


class Outcome(Enum):
    FAILS = auto()
    """It has the symptom, and no known cause explains it."""
    PASSES = auto()
    UNCLEAR = auto()
    """It was refused, or fails in another way."""


def outcome_of(prober: Prober, trial: Trial, symptom: Verdict, *, checked: bool) -> Outcome:
    """What a case says about a new fault. If `checked`, only a model that passes onnx's full check counts."""
    verdict = prober.judge(trial)
    if not verdict.failed:
        # With cells that are not judged, a pass shows nothing.
        return Outcome.PASSES if verdict.right and not trial.truth.ambiguities & UNJUDGED else Outcome.UNCLEAR
    if not same_symptom(verdict, symptom):
        # Validity is checked first, so any other complaint means that the result was valid.
        valid = verdict.kind in (Kind.BREAKS_RUNTIME, Kind.WRONG_VALUE, Kind.WRONG_SHAPE)
        return Outcome.PASSES if symptom.kind is Kind.INVALID_OUTPUT and valid else Outcome.UNCLEAR
    known = isinstance(recognize(prober, Mismatch(trial, verdict)), Cause)
    return Outcome.UNCLEAR if known or (checked and checker_error(trial.model, full=True)) else Outcome.FAILS
