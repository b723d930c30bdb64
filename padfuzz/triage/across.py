"""Cases across a known trigger, by which a fix is told from one that only fits the saved example."""

from __future__ import annotations

import random
from collections.abc import Iterator
from itertools import count, islice

from padfuzz.errors import InputError
from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.judge.rewrites import checker_error
from padfuzz.judge.target import Target
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import OP
from padfuzz.strategies._scope import campaign_scope
from padfuzz.triage.cause import Cause, Key
from padfuzz.triage.location import Location, locations
from padfuzz.triage.neighbours import neighbours, other_sizes
from padfuzz.triage.predict import changes_answer

_ROUNDS = 3000  # A trigger that gives too few cases in so many has no more to give.
_DRAWS_PER_ROUND = 20  # Most drawn graphs have other steps than the trigger's.
_WAYS = 3  # of giving a feature a value


def as_plan(trial: Trial) -> Trial | None:
    return try_from_plan(trial.lifted(), strict=trial.strict)


def _steps_in(trial: Trial | None, cause: Cause) -> Location | None:
    """The trigger's steps, whatever their features."""
    return next(locations(trial, cause.trigger, lambda _: False), None) if trial else None


def example_of(cause: Cause, saved: Trial) -> Location | None:
    """A saved example, so that it can be edited."""
    return _steps_in(as_plan(saved), cause)


def meets(cause: Cause, trial: Trial) -> bool:
    """Whether the cause could be at work in this case."""
    matters = not cause.misreading or changes_answer(cause.misreading, trial)
    return matters and any(locations(trial, cause.trigger))


def _drawn(cause: Cause, max_opset: int, strict: bool) -> Iterator[Location | None]:
    """The generator's graphs of the trigger's steps. They have values that no edit of the example gives."""
    trigger = cause.trigger
    try:
        scope = campaign_scope(tuple(op for op in trigger.ops if op != UNDEFINED_OP), ())
    except InputError:
        return  # The example came from a user's model, and no such graph is drawn.
    for index in count():
        plan = scope.seeded(0, index, max_opset)
        alike = len(plan.steps) == len(trigger.steps) and all(
            any(step.op in wanted.ops for step in plan.steps) for wanted in trigger.steps
        )
        trial = try_from_plan(plan, strict=strict) if alike else None
        yield _steps_in(trial, cause)


def _with(place: Location, key: Key, value: str, rng: random.Random) -> Location:
    return rng.choice(list(islice(place.with_value(key, value), _WAYS)) or [place])


def _pulled_in(place: Location, cause: Cause, rng: random.Random) -> Location:
    for key, constraint in cause.trigger.constraints():
        if place[key] in constraint.harmless:
            place = _with(place, key, rng.choice(constraint.fails), rng)
    return place


def _candidates(cause: Cause, example: Location, bases: list[Location], max_opset: int) -> Iterator[Location]:
    trigger, rng = cause.trigger, random.Random(0)
    values = [(key, value) for key, constraint in trigger.constraints() for value in constraint.fails]
    values += [(Key(i, OP), op) for i, step in enumerate(trigger.steps) for op in step.ops]
    for key, value in values:
        yield from islice(example.with_value(key, value), _WAYS)
    yield from islice(other_sizes(example), 0, None, 2)
    features = list(dict.fromkeys(key for key, _ in values))
    drawn = _drawn(cause, max_opset, example.trial.strict)
    for seed in range(_ROUNDS):
        key = rng.choice(features)
        moved = _with(rng.choice(bases), key, rng.choice([v for k, v in values if k == key]), rng)
        yield from neighbours([moved], lambda _: True, tries=1, seed=seed)
        if place := next(filter(None, islice(drawn, _DRAWS_PER_ROUND)), None):
            yield _pulled_in(place, cause, rng)


def across(cause: Cause, example: Location, answered: list[Location], max_opset: int) -> Iterator[Location]:
    """Distinct cases that meet the trigger, always the same ones.

    Each value with which the fault was seen comes first. Further cases grow from those in `answered`, to
    which the caller adds, and from drawn ones.
    """
    # A model that the full check rejects would be poor evidence, unless the example is one too.
    seen, checked = set(), not checker_error(example.trial.model, full=True)
    for place in _candidates(cause, example, answered, max_opset):
        trial = place.trial
        if trial.fingerprint not in seen and trial.case.opset <= max_opset and meets(cause, trial):
            seen.add(trial.fingerprint)
            if not (checked and checker_error(trial.model, full=True)):
                yield place


def beside(cause: Cause, saved: Trial) -> dict[str, Trial]:
    """The example with one harmless value, by a name for that change. Other data make no other graph."""
    example = example_of(cause, saved)
    return {
        f"{key.step} {key.feature.id} {value}": place.trial
        for key, constraint in (cause.trigger.constraints() if example else ())
        if key.feature.sort is not Sort.CIRCUMSTANCE
        for value in constraint.harmless
        for place in islice(example.with_value(key, value) if example else (), 1)
    }


def rightly_rewritten(target: Target, cause: Cause, trials: dict[str, Trial]) -> list[str]:
    """The names of those that the blamed passes change, and that the target gets right."""
    passes = [name for name in cause.passes if name in target.passes] if cause.passes else None
    return [
        name for name, trial in trials.items() if target.rewrites(trial, passes) and target.judge(trial).right
    ]
