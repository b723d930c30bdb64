"""Variants of a saved example, by which a fix is verified.

Cases across the trigger tell a whole fix from one that only fits the example. Cases just beside it tell
whether an optimizer's fix has given up rewrites that were right.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator
from itertools import chain, count, islice

import numpy as np
import onnx

from padfuzz.interpreter import Invalid, Undefined, Unknown
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.judge.validity import checker_error
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.features import OP
from padfuzz.triage import data_values
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import Location, as_plan, locations
from padfuzz.triage.neighbours import (
    data_of,
    drawn,
    neighbours,
    other_sizes,
    pulled_in,
    with_data,
    with_value_somehow,
)
from padfuzz.triage.predict import changes_answer
from padfuzz.triage.trigger import Constraint, Key

_ROUNDS = 3000  # A trigger that gives too few cases in so many has no more to give.
_DRAWS_PER_ROUND = 20  # Most drawn graphs have other steps than the trigger's.
_WAYS = 3  # of giving a feature a value. Each may meet a coincidence of sizes.
_NEIGHBOURS = 8  # Most conditions on sizes are met by one nearby case in three or more.
_ROUNDS_PER_DATA = 3  # Other data can be had without end, and must not crowd out other graphs.
_LUCK_TRIES = 3  # Negative, positive and mixed data.


def _steps_in(trial: Trial | None, cause: Cause) -> Location | None:
    """The location of the trigger's steps in a case, whatever their features."""
    return next(locations(trial, cause.trigger, lambda _: False), None) if trial else None


def example_of(cause: Cause, saved: Trial) -> Location | None:
    """A saved example as a location, so that it can be edited. None if it has no plan."""
    return _steps_in(as_plan(saved), cause)


def meets(cause: Cause, trial: Trial) -> bool:
    """Whether the cause could be at work in this case."""
    if not any(locations(trial, cause.trigger)):
        return False
    return not cause.misreading or changes_answer(cause.misreading, trial)


def _possible_values(cause: Cause, example: Location) -> dict[Key, list[str]]:
    """By feature, each value that is not known to be harmless, whether or not the fault was seen with it.

    That takes in the other ways of writing one thing, such as `auto_pad` for `pads`. The example is often
    too small to have shown the fault with those.
    """
    constraints = dict(cause.trigger.constraints())
    possible = {Key(i, OP): step.ops for i, step in enumerate(cause.trigger.steps)}
    for key in dict.fromkeys([*constraints, *example.features()]):
        constraint = constraints.get(key, Constraint([]))
        known = dict.fromkeys([*constraint.fails, *key.feature.values])
        not_harmless = [value for value in known if value not in constraint.excluded]
        if key.feature.write and not_harmless:
            possible[key] = not_harmless
    return possible


def _each_value(cause: Cause, example: Location, usable: Callable[[Location], bool]) -> Iterator[Location]:
    """For each possible value of each feature, one usable case that has it. Then each special data."""
    rng = random.Random(0)
    for key, possible in _possible_values(cause, example).items():
        for value in possible:
            if example[key] == value:
                continue
            ways = islice(example.with_value(key, value), _WAYS)
            pulled = (pulled_in(case, cause.trigger, rng, kept=key) for case in ways)
            # A condition, such as uneven pads, cannot be set. Nearby sizes may meet it.
            near = (other for case in pulled for other in _with_neighbours(case))
            yield from islice((case for case in near if case[key] == value and usable(case)), 1)
    for x in data_values.special(data_of(example), np.random.default_rng(0)):
        yield from filter(usable, filter(None, [with_data(example, x)]))


def _with_neighbours(case: Location) -> Iterator[Location]:
    """A case, and then a few with nearby numbers."""
    yield case
    yield from neighbours([case], lambda _: True, tries=_NEIGHBOURS, spread=False)


def _at_random(cause: Cause, example: Location, bases: list[Location], max_opset: int) -> Iterator[Location]:
    """Cases that take turns: other sizes of the example, edits of `bases`, drawn graphs, and other data."""
    rng, numbers = random.Random(0), np.random.default_rng(0)
    possible = _possible_values(cause, example)
    sizes = islice(other_sizes(example), 0, None, 2)
    graphs = drawn(cause.trigger, max_opset, strict=example.trial.strict)
    for seed in range(_ROUNDS):
        yield from islice(sizes, 1)
        key = rng.choice(list(possible))
        moved = with_value_somehow(rng.choice(bases), key, rng.choice(possible[key]), rng)
        yield from neighbours([pulled_in(moved, cause.trigger, rng)], lambda _: True, tries=1, seed=seed)
        if case := next(filter(None, islice(graphs, _DRAWS_PER_ROUND)), None):
            yield pulled_in(case, cause.trigger, rng)
        if seed % _ROUNDS_PER_DATA == 0:
            base = rng.choice(bases)
            x = data_of(base)
            choices = [*data_values.special(x, numbers), *data_values.ordinary(x, numbers)]
            if found := with_data(base, rng.choice(choices)):
                yield found


def across(
    cause: Cause, example: Location, answered: list[Location], max_opset: int, enough: float = math.inf
) -> Iterator[Location]:
    """Distinct cases that meet the trigger, always the same ones.

    First comes each value that the fault may show with. Further cases grow from those in `answered`, to
    which the caller adds, and from drawn ones, until `answered` holds `enough`.
    """
    # A model that the full check rejects would be poor evidence, unless the example is one too.
    seen, checked = {example.trial.fingerprint}, not checker_error(example.trial.model, full=True)

    def usable(case: Location) -> bool:
        trial = case.trial
        if trial.fingerprint in seen or trial.case.opset > max_opset or not meets(cause, trial):
            return False
        seen.add(trial.fingerprint)
        return not (checked and checker_error(trial.model, full=True))

    yield from _each_value(cause, example, usable)
    for case in _at_random(cause, example, answered, max_opset):
        if len(answered) >= enough:
            return
        if usable(case):
            yield case


def with_other_data(trial: Trial, tries: int) -> Iterator[Trial]:
    """A case just as it is written, with other values in its first input: ordinary ones, then random ones.

    It needs no plan. Each is distinct, so an input with few possible values gives few.
    """
    if not trial.case.inputs:
        return
    name, x = next(iter(trial.case.inputs.items()))
    model, rng, seen = onnx.load_model_from_string(trial.model), np.random.default_rng(0), {x.tobytes()}
    arrays = chain(data_values.ordinary(x, rng), (data_values.mixed(x, rng) for _ in count()))
    for other in islice(arrays, tries):
        if other.tobytes() in seen:
            continue
        seen.add(other.tobytes())
        try:
            varied = Trial.of(model, trial.case.inputs | {name: other}, strict=trial.strict)
        except (Invalid, Undefined, Unknown):
            continue
        yield varied


def decides_the_rewrite(key: Key) -> bool:
    """Whether a right fix can be expected to tell graphs apart by this feature.

    A fault may be harmless for some data, opsets or kernels, and a right fix gives the rewrite up even so.
    """
    return bool(key.feature.write) and key.feature.sort is not Sort.CIRCUMSTANCE and key.feature is not KERNEL


def beside(cause: Cause, saved: Trial) -> dict[str, Trial]:
    """The example with one harmless value, by a name for that change. A fix need not touch these."""
    if (example := example_of(cause, saved)) is None:
        return {}
    return {
        f"{key.step} {key.feature.id} {value}": case.trial
        for key, constraint in cause.trigger.constraints()
        if decides_the_rewrite(key)
        for value in constraint.harmless
        for case in islice(example.with_value(key, value), 1)
    }


def is_right_for_any_data(target: Target, trial: Trial) -> bool:
    """Whether a target gets a case right, and not by the luck of its data, such as that all is positive."""
    others = with_other_data(trial, _LUCK_TRIES)
    return target.judge(trial).right and not any(target.judge(other).failed for other in others)


def rewritten(target: Target, cause: Cause, trials: dict[str, Trial]) -> list[str]:
    """The names of the graphs that the blamed passes change, or any pass if the target has none of those."""
    passes = [name for name in cause.passes if name in target.passes] or None
    return [name for name, trial in trials.items() if target.rewrites(trial, passes)]


def rightly_rewritten(target: Target, cause: Cause, trials: dict[str, Trial]) -> list[str]:
    """The names of the graphs that it rewrites into something that is right for any data."""
    return [name for name in rewritten(target, cause, trials) if is_right_for_any_data(target, trials[name])]
