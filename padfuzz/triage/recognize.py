"""Stage 1: recognizing a mismatch as a further hit of a known cause.

It is one only if it lies inside that cause's trigger and shows its symptom. Some causes can be told at sight,
by their exact output or error. For the others, the trigger is taken out of the case, which must then pass.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain, combinations, islice

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.severity import severity_of
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.model.edits import bypassed, pruned
from padfuzz.model.plan import Plan
from padfuzz.ops import DRAWN, UNJUDGED
from padfuzz.ops.core.ambiguities import EMPTY_WINDOWS
from padfuzz.ops.core.features import Sort
from padfuzz.reduce import passes
from padfuzz.reduce.refit import refit
from padfuzz.targets.base import Role
from padfuzz.triage.bounds import locations_inside
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import AsWritten, ByNames
from padfuzz.triage.location import Location, as_plan, locations, placements
from padfuzz.triage.names import is_due_to
from padfuzz.triage.predict import changes_answer, predicts, refutes
from padfuzz.triage.probe import Mismatch, Prober, is_distinctive, same_symptom, shows_with
from padfuzz.triage.source import may_come_from

_REMOVALS = 3  # edits that take a trigger out of a case, since each may run into another bug
_TRIES_PER_FEATURE = 4  # edits of one feature that are made in search of one that the target does not decline
_ERROR_OPENING = 30  # characters of a signature, which are enough to get past the exception's name
_OVERLAPS = 3  # known causes that are taken out of one case in turn
_ROUNDING = 1e-5  # Relative. A node that is cut off hands on the interpreter's rounding, not the target's.


def recognize(prober: Prober, mismatch: Mismatch, overlaps: int = _OVERLAPS) -> Cause | Mismatch:
    """The known cause that explains a mismatch, or else what still fails with the known triggers taken out.

    A case may have several faults, so up to `overlaps` triggers are taken out in turn.
    """
    if cause := at_sight(prober, mismatch):
        return cause
    left = None
    for cause in _by_trigger(prober):
        if not _may_show_as(prober, cause, mismatch.kind):
            continue
        for location in _suspected_locations(prober, cause, mismatch):
            is_cured, rest = _taken_out(prober, location, cause)
            # Where the trigger is the whole case, nothing is left that could pass.
            nothing_left = rest is None and same_symptom(cause, mismatch.verdict)
            fits = (is_cured or nothing_left) and _is_true_of(prober, cause, location, mismatch)
            if fits and not _is_of_other_passes(prober, cause, mismatch):
                return cause
            left = left or rest
    if left and overlaps:
        return recognize(prober, left, overlaps - 1)
    return left or mismatch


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
        _by_names(prober, mismatch), _by_message(prober, mismatch), _by_prediction(prober, mismatch)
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


def _by_names(prober: Prober, mismatch: Mismatch) -> Iterator[Cause]:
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
        return not refutes(cause.misreading, trial, verdict.actual, sizes=cause.misreads_shape)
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


def helper_nodes(trial: Trial) -> Iterator[Trial]:
    """Each node that is only written to compute a step's operands, as a case of its own."""
    case = trial.case
    step_ops = {step.op for step in trial.plan.steps}
    for node in case.nodes:
        if node.op not in DRAWN or node.op in step_ops:
            continue
        inputs = {
            name: trial.truth.values[name] for name in node.inputs if name and name not in case.initializers
        }
        alone = case._replace(nodes=[node], inputs=inputs, outputs=node.outputs)
        if inputs and (part := as_plan(Trial(alone, strict=trial.strict))):
            yield part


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


def _is_among(output: np.ndarray, others: list[np.ndarray] | None) -> bool:
    """Whether an output is one of some others, apart from its type and from rounding."""
    values = output.astype(np.float64)
    return any(
        other.shape == output.shape
        and np.allclose(values, other.astype(np.float64), rtol=_ROUNDING, atol=0, equal_nan=True)
        for other in others or ()
    )


def _same_failure(part: Mismatch, whole: Mismatch) -> bool:
    """Whether a part of an example fails as the whole does."""
    alike = same_symptom(part.verdict, whole.verdict) or _errors_begin_alike(part, whole)
    return alike and _agree(whole, part.verdict.actual, whole.verdict.actual)


def _errors_begin_alike(first: Mismatch, second: Mismatch) -> bool:
    """Whether both raise with the same opening words. The rest may be about the nodes that follow."""
    if not first.kind is second.kind is Kind.ERROR:
        return False
    return first.verdict.signature[:_ERROR_OPENING] == second.verdict.signature[:_ERROR_OPENING]


def _agree(example: Mismatch, part: list[np.ndarray] | None, whole: list[np.ndarray] | None) -> bool:
    """Whether a part's outputs are among the whole's, in all that the example's symptom is about."""
    if example.kind is Kind.WRONG_SHAPE and {y.shape for y in part or ()} <= {y.shape for y in whole or ()}:
        return True
    return _is_loose(example) or all(_is_among(y, whole) for y in part or ())


def _is_loose(example: Mismatch) -> bool:
    """Whether an example's outputs cannot be compared: it has none, or some elements are not judged."""
    return example.verdict.actual is None or bool(example.trial.truth.ambiguities & UNJUDGED)


def recognize_disguised(prober: Prober, example: Mismatch) -> Cause | None:
    """A known cause that explains the very same failure in a part, or a plainer spelling, of an example.

    Reduction steers clear of known causes, so it can end on one in disguise.
    """
    plans = passes.fewer_steps(example.trial)
    if example.verdict.actual or example.kind is Kind.MAKES_AMBIGUOUS:  # Else there is nothing to compare.
        plans = chain(plans, passes.plain_features(example.trial))
    plainer = _failing_alike(prober, example, plans)
    return _first_known(prober, chain(_earlier_parts(prober, example), plainer))


def recognize_with_fewer_steps(prober: Prober, example: Mismatch) -> Cause | None:
    """A known cause that explains the very same failure in fewer of an example's steps."""
    if len(example.trial.plan.steps) == 1:
        return None
    return _first_known(prober, _failing_alike(prober, example, passes.fewer_steps(example.trial)))


def _first_known(prober: Prober, parts: Iterator[Mismatch]) -> Cause | None:
    if not prober.known:
        return None
    for part in parts:
        if isinstance(cause := recognize(prober, part), Cause):
            return cause
    return None


def beginnings(trial: Trial) -> Iterator[Trial]:
    """The case up to each of its steps but the last. A node that gets a wrong input may do anything."""
    plan = trial.plan
    for step in plan.steps[:-1]:
        handed_on = tuple(name for name in step.outputs if plan.readers(name)) or step.outputs[:1]
        if start := refit(pruned(plan._replace(outputs=handed_on)), strict=trial.strict, grow=False):
            yield start


def _earlier_parts(prober: Prober, example: Mismatch) -> Iterator[Mismatch]:
    """The parts of a runtime's example that come before its last node, and fail by themselves."""
    if prober.target.role is Role.RUNTIME:
        parts = chain(beginnings(example.trial), helper_nodes(example.trial))
        yield from filter(None, map(prober.mismatch, parts))


def _failing_alike(prober: Prober, example: Mismatch, plans: Iterator[Plan]) -> Iterator[Mismatch]:
    """Those of some plainer cases that have the example's right answer, and fail just as it does."""
    trial = example.trial
    for plan in plans:
        plainer = refit(plan, strict=trial.strict, grow=False)
        if plainer and _agree(example, plainer.expected, trial.expected):
            part = prober.mismatch(plainer)
            if part and _same_failure(part, example):
                yield part


class Outcome(Enum):
    """What a case says about the fault that is being explained."""

    FAILS = auto()
    """It has the symptom, and no known cause explains it."""
    PASSES = auto()
    """The target is right."""
    UNCLEAR = auto()
    """It was refused, or fails in another way."""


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
    if isinstance(recognize(prober, Mismatch(trial, verdict)), Cause):
        return Outcome.UNCLEAR
    if checked and checker_error(trial.model, full=True):
        return Outcome.UNCLEAR
    return Outcome.FAILS
