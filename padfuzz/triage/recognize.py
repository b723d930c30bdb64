"""Stage 1: recognizing a mismatch as a further hit of a known cause.

It is one only if it lies inside that cause's trigger and shows its symptom. Some causes can be told at sight,
by their exact output or error. For the others, the trigger is taken out of the case, which must then pass.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain, combinations, islice, permutations

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.severity import severity_of
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.model.edits import bypassed
from padfuzz.ops import UNJUDGED
from padfuzz.ops.core.ambiguities import EMPTY_WINDOWS
from padfuzz.ops.core.features import Sort
from padfuzz.reduce.refit import refit
from padfuzz.triage.bounds import locations_inside
from padfuzz.triage.case_parts import helper_nodes
from padfuzz.triage.cause import Cause
from padfuzz.triage.error_term import has_error_term_of
from padfuzz.triage.evidence import AsWritten, ByNames
from padfuzz.triage.location import Location, locations, placements
from padfuzz.triage.names import is_due_to
from padfuzz.triage.predict import changes_answer, predicts, refutes
from padfuzz.triage.probe import Mismatch, Prober, is_distinctive, same_symptom, shows_with
from padfuzz.triage.source import may_come_from

_REMOVALS = 3  # edits that take a trigger out of a case, since each may run into another bug
_TRIES_PER_FEATURE = 4  # edits of one feature that are made in search of one that the target does not decline
_OVERLAPS = 3  # known causes that are taken out of one case in turn


def recognize(prober: Prober, mismatch: Mismatch, overlaps: int = _OVERLAPS) -> Cause | Mismatch:
    """The known cause that explains a mismatch, or else what still fails with the known triggers taken out.

    A case may have several faults, so up to `overlaps` triggers are taken out in turn.
    """
    if cause := at_sight(prober, mismatch):
        return cause
    left = None
    uncured = []
    for cause in _by_trigger(prober):
        if not _may_show_as(prober, cause, mismatch.kind):
            continue
        for location in _suspected_locations(prober, cause, mismatch):
            is_cured, rest = _taken_out(prober, location, cause)
            has_its_symptom = same_symptom(cause, mismatch.verdict)
            # Where the trigger is the whole case, nothing is left that could pass.
            nothing_left = rest is None and has_its_symptom
            if (is_cured or nothing_left) and _fits(prober, cause, location, mismatch):
                return cause
            if rest and has_its_symptom:
                uncured.append((cause, location))
            left = left or rest
    if not overlaps:
        return left or mismatch
    if left:
        found = recognize(prober, left, overlaps - 1)
        if isinstance(found, Mismatch) or _may_have(prober, mismatch, found):
            return found
    # Any fault that is left was brought in by an edit, so there too nothing could pass.
    fitting = (cause for cause, location in uncured if _fits(prober, cause, location, mismatch))
    return next(chain(fitting, _two_at_once(prober, mismatch)), mismatch)


def _fits(prober: Prober, cause: Cause, location: Location, mismatch: Mismatch) -> bool:
    """Whether a case fails as a cause says, and in the passes that it blames."""
    return _is_true_of(prober, cause, location, mismatch) and not _is_of_other_passes(prober, cause, mismatch)


def _may_have(prober: Prober, mismatch: Mismatch, cause: Cause) -> bool:
    """Whether a case itself may have a cause that an edit of it has shown, by any way to that cause."""
    if isinstance(cause.sighting, ByNames):
        return True
    ways = (way for way in prober.known if way.id == cause.id)
    return any(any(locations_inside(prober, way, mismatch.trial)) for way in ways)


def _two_at_once(prober: Prober, mismatch: Mismatch) -> Iterator[Cause]:
    """The known causes that have a mismatch's symptom, and are at work in it together with a second.

    Neither is true of such a case, since the other changes its outputs. But it has the needs of both, and
    taking out either leaves a hit of the other. A cause without a misreading comes first, as it claims less.
    """
    inside: dict[str, tuple[Cause, Location]] = {}
    for cause in sorted(_by_trigger(prober), key=lambda cause: bool(cause.misreading)):
        for location in locations_inside(prober, cause, mismatch.trial):
            if _has_the_needs(location, cause):
                inside.setdefault(cause.id, (cause, location))

    def leaves_a_hit(taken_out: Cause, location: Location, other: Cause) -> bool:
        removals = islice(_without_trigger(prober, location, taken_out), _REMOVALS)
        found = (recognize(prober, rest, overlaps=0) for rest in map(prober.mismatch, removals) if rest)
        return any(isinstance(cause, Cause) and cause.id == other.id for cause in found)

    for (first, of_first), (second, of_second) in permutations(inside.values(), 2):
        # What two misreadings give together is known exactly, so other outputs show a third fault.
        if not same_symptom(first, mismatch.verdict) or (first.misreading and second.misreading):
            continue
        if leaves_a_hit(first, of_first, second) and leaves_a_hit(second, of_second, first):
            yield first


def _has_the_needs(location: Location, cause: Cause) -> bool:
    """Whether a case has all that a cause needs, apart from circumstances such as negative inputs."""
    trigger = cause.trigger
    needs = (key for key in trigger.needs() if key.feature.sort is not Sort.CIRCUMSTANCE)
    return not any(location[key] in trigger[key].excluded for key in needs)


def _taken_out(prober: Prober, location: Location, cause: Cause) -> tuple[bool, Mismatch | None]:
    """Whether the case passes without the trigger, and if not, what still fails.

    If one way of taking it out passes, the others have only run into faults that the case itself lacks.
    """
    first = None
    for trial in islice(_without_trigger(prober, location, cause), _REMOVALS):
        if not (still := prober.mismatch(trial)):
            return True, None
        first = first or still
    return False, first


def at_sight(prober: Prober, mismatch: Mismatch) -> Cause | None:
    """The known cause that can be told by its own error, its exact output, or other tensor names."""
    causes = chain(
        by_names(prober, mismatch), _by_message(prober, mismatch), _by_prediction(prober, mismatch)
    )
    return next((cause for cause in causes if not _is_of_other_passes(prober, cause, mismatch)), None)


def _is_of_other_passes(prober: Prober, cause: Cause, mismatch: Mismatch) -> bool:
    """Whether a failure shows without the passes that a cause blames, and not with them alone.

    Two passes can make the same mistake, and the checker then has the same words for both. A cause with a
    mark lies in code that many passes share, so it blames none of them.
    """
    if cause.mark or not cause.passes:
        return False
    target = prober.target
    others = [name for name in target.passes if name not in cause.passes]
    if not others or not set(cause.passes) <= set(target.passes):
        return False
    return not shows_with(target, mismatch, cause.passes) and shows_with(target, mismatch, others)


def _by_trigger(prober: Prober) -> list[Cause]:
    """The known causes whose trigger says where they show.

    That of the others only describes their example.
    """
    return [cause for cause in prober.known if not isinstance(cause.sighting, ByNames | AsWritten)]


def by_names(prober: Prober, mismatch: Mismatch) -> Iterator[Cause]:
    """The known faults in tensor names without which the case is right."""
    for cause in prober.known:
        if not isinstance(cause.sighting, ByNames) or not _may_be_a_face_of(cause, mismatch):
            continue
        if is_due_to(prober, cause.sighting.names, mismatch):
            yield cause


def _may_be_a_face_of(cause: Cause, mismatch: Mismatch) -> bool:
    """Whether a mismatch is no worse than a cause.

    Two confused tensors give an error if their shapes differ.
    """
    return severity_of(mismatch.kind).rank >= severity_of(cause.kind).rank


def _is_true_of(prober: Prober, cause: Cause, location: Location, mismatch: Mismatch) -> bool:
    """Whether all that a cause says is true of this case: its symptom or misreading, and its source line.

    If a later node reads the faulty one's result, it may turn the fault into any other. A different symptom
    is then no objection.
    """
    trial, verdict = mismatch
    passed_on = bool(trial.plan.readers(location.main.step.outputs[0]))
    if cause.misreading and passed_on and verdict.actual is None:
        return True
    if cause.misreading:
        is_refuted = refutes(cause.misreading, trial, verdict.actual, sizes=cause.misreads_shape)
        return not is_refuted or has_error_term_of(prober, cause.misreading, location, mismatch)
    if passed_on and not same_symptom(cause, verdict):
        return True
    if not (passed_on or verdict.kind in cause.kinds or verdict.opened):
        return False
    return not _has_line(prober, cause) or may_come_from(cause.source, prober.judge(trial))


def _has_line(prober: Prober, cause: Cause) -> bool:
    """Whether a cause has a source line, and that is in this target's code."""
    return bool(cause.source) and cause.target == prober.target.spec.name


def _may_show_as(prober: Prober, cause: Cause, kind: Kind) -> bool:
    """Whether a cause could show as this kind.

    A crash or a hang is put down to a cause of another kind only on a target that damages its memory.
    """
    fatal = kind in (Kind.CRASH, Kind.HANG) and not prober.target.info.fork_per_case
    return not fatal or kind in cause.kinds


def _by_message(prober: Prober, mismatch: Mismatch) -> Iterator[Cause]:
    """The known causes that raise this very error, from the same line."""
    for cause in _by_trigger(prober):
        if not (is_distinctive(cause) and same_symptom(cause, mismatch.verdict)):
            continue
        if _has_line(prober, cause) and not may_come_from(cause.source, mismatch.verdict):
            continue
        trials = chain([mismatch.trial], helper_nodes(mismatch.trial))
        if any(any(locations_inside(prober, cause, trial)) for trial in trials):
            yield cause


def _by_prediction(prober: Prober, mismatch: Mismatch) -> Iterator[Cause]:
    """The known causes whose misreading gives exactly this output: alone, with a second, or with all."""
    trial, actual = mismatch.trial, mismatch.verdict.actual
    if actual is None:
        return
    candidates = [
        (cause.misreading, cause)
        for cause in prober.known
        if cause.misreading and any(placements(trial, cause.trigger))
    ]
    for name, cause in candidates:
        if predicts((name,), trial, actual, sizes=cause.misreads_shape) and any(
            locations_inside(prober, cause, trial)
        ):
            yield cause
    if len(dict(candidates)) < 2:
        return
    met = {name: cause for name, cause in reversed(candidates) if any(locations_inside(prober, cause, trial))}
    active = [name for name in met if changes_answer(name, trial)]
    if not active:
        return
    sizes = all(met[name].misreads_shape for name in active)
    for names in dict.fromkeys([*combinations(active, 2), tuple(met)]):
        if predicts(names, trial, actual, sizes=sizes):
            yield met[active[0]]


def _suspected_locations(prober: Prober, cause: Cause, mismatch: Mismatch) -> list[Location]:
    """The locations in a failing trial at which this cause may be at work."""
    trial = mismatch.trial
    if cause.misreading:
        # The misreading tells better than the trigger at which numbers it matters. So only the features
        # that can be set count here, without the geometry. The symptom may be any, even a crash.
        met = locations(
            trial,
            cause.trigger,
            lambda key: bool(key.feature.write) and key.feature.sort is not Sort.GEOMETRY,
        )
        suspected = list(met)
        if suspected and not changes_answer(cause.misreading, trial):
            return []
    else:
        suspected = _locations_with_symptom(cause, mismatch)
    inside = {location.names for location in locations_inside(prober, cause, trial)} if suspected else set()
    return [location for location in suspected if location.names in inside]


def _locations_with_symptom(cause: Cause, mismatch: Mismatch) -> list[Location]:
    """The locations that meet the trigger of a cause without a misreading, if the symptom fits it."""
    trial, verdict = mismatch
    # A rewrite that gives a pool pads as large as its kernel has two symptoms. onnxruntime refuses the result
    # if it implements that op and type. If not, the judge reports the window that holds only padding.
    emptied = cause.kind is Kind.BREAKS_RUNTIME and verdict.opened & EMPTY_WINDOWS
    if emptied or same_symptom(cause, verdict):
        return list(locations(trial, cause.trigger))
    # A node that reads a result of the wrong shape may do anything.
    misshapen = locations(trial, cause.trigger) if cause.kind is Kind.WRONG_SHAPE else ()
    return [location for location in misshapen if trial.plan.readers(location.main.step.outputs[0])]


def _without_trigger(prober: Prober, location: Location, cause: Cause) -> Iterator[Trial]:
    """Edits of the case that lie outside the cause's trigger, and that the target answers.

    First one feature at a time gets a harmless value, the needed ones first. Then one step is removed.
    """

    def is_answered(trial: Trial) -> bool:
        verdict = prober.judge(trial)
        return verdict.failed or verdict.right

    needs_first = sorted(cause.trigger.constraints(), key=lambda item: not item[1].needed)
    for key, constraint in needs_first:
        edits = (other.trial for value in constraint.harmless for other in location.with_value(key, value))
        yield from islice(filter(is_answered, islice(edits, _TRIES_PER_FEATURE)), 1)
    for context in filter(None, location.steps):
        trial = refit(bypassed(context.plan, context.index), strict=location.trial.strict)
        if trial and is_answered(trial):
            yield trial


class Outcome(Enum):
    """What a case says about the fault that is being explained."""

    FAILS = auto()
    """It has the symptom, and no known cause explains it."""
    PASSES = auto()
    """The target is right."""
    UNCLEAR = auto()
    """It was refused, or fails in another way."""


def _is_a_trap(verdict: Verdict) -> bool:
    """Whether a failure is a crash in arithmetic. Damage to memory ends in any of the other signals."""
    return verdict.kind is Kind.CRASH and "SIGFPE" in verdict.message


def outcome_of(prober: Prober, trial: Trial, symptom: Verdict, *, checked: bool) -> Outcome:
    """What a case says about a new fault. If `checked`, only a model that passes onnx's full check counts."""
    verdict = prober.judge(trial)
    if not verdict.failed:
        # Where some elements are not judged, a pass shows nothing.
        is_sure = verdict.right and not trial.truth.ambiguities & UNJUDGED
        return Outcome.PASSES if is_sure else Outcome.UNCLEAR
    if not same_symptom(verdict, symptom):
        # Validity is checked first, so any other complaint means that the result was valid.
        valid = verdict.kind in (Kind.BREAKS_RUNTIME, Kind.WRONG_VALUE, Kind.WRONG_SHAPE)
        return Outcome.PASSES if symptom.kind is Kind.INVALID_OUTPUT and valid else Outcome.UNCLEAR
    if _is_a_trap(verdict) != _is_a_trap(symptom):
        return Outcome.UNCLEAR
    if isinstance(recognize(prober, Mismatch(trial, verdict)), Cause):
        return Outcome.UNCLEAR
    if checked and checker_error(trial.model, full=True):
        return Outcome.UNCLEAR
    return Outcome.FAILS
