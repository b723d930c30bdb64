"""Cases like a given one: with other numbers, at other sizes, or drawn anew.

They are always the same ones.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice

import numpy as np

from padfuzz.errors import InputError
from padfuzz.interpreter.trial import try_from_plan
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.model.edits import cut, pruned, with_steps
from padfuzz.model.plan import Plan, Step, literal
from padfuzz.ops.core.features import Sort
from padfuzz.plans.edits import SIZE, Owned, lead_axes, parameters, with_parameter
from padfuzz.plans.features import DATA, OF_THE_GRAPH, OF_THE_INPUT, RANK, VECTOR
from padfuzz.strategies._patterns import LISTED, Pattern
from padfuzz.strategies._scope import campaign_scope
from padfuzz.triage.location import Location, placements
from padfuzz.triage.trigger import Key, Trigger

MOST_ELEMENTS = 4000
"""In an output. A larger one costs more to interpret than the target takes to answer."""
_NEW_FEATURE_SHARE = 0.4  # The other neighbours keep their base's features, and so meet no other bug by them.
_MOST_CHANGES = 4  # With more, a neighbour has little left of what made its base fail.
_TELLING_SIZES = (2, 3, VECTOR, VECTOR + 1, VECTOR + 3, 2 * VECTOR, 2 * VECTOR + 1, 3 * VECTOR)
_REAL_LENGTHS = (224, 112, 56, 28, 299, 149, 75, 100)  # Of common image models' layers, even and odd.
_REAL_CHANNELS = (3, 16, 24, 32)
_LARGEST_REAL = 1000  # A larger one stands for a limit of its type.
_WAYS = 3  # of giving a feature a value, from which one is picked


def _with_a_new_feature(base: Location, rng: random.Random) -> Location:
    """The case with another rank, geometry or sign of data, if the one that is picked can be written."""
    keys = base.features()
    geometry = [key for key in keys if key.step == base.main_index and key.feature.sort is Sort.GEOMETRY]
    key = rng.choice([base.at_main(RANK), *geometry, *(key for key in keys if key.feature is DATA)])
    # A window op has the three highest ranks, and the first three kinds of data are the ordinary ones.
    values = key.feature.values[-3:] if key.feature is RANK else key.feature.values[:3]
    return next(base.with_value(key, rng.choice(values)), base)


def _with_other_numbers(base: Location, rng: random.Random) -> Location | None:
    """The case with a few of its lengths, kernels, strides and pads changed, and its real numbers."""
    plan = base.trial.plan
    options = [owned for owned in parameters(plan) if not 0 <= owned.parameter.axis < lead_axes(plan)]
    for owned in rng.sample(options, min(len(options), rng.randint(1, _MOST_CHANGES))):
        parameter = owned.parameter
        is_crop = parameter.value < 0
        value = -rng.randint(1, 2) if is_crop else rng.randint(parameter.least, parameter.most)
        plan = with_parameter(plan, owned, value)
    return base.edited(with_steps(plan, partial(_with_other_reals, rng=rng)))


def _with_other_reals(step: Step, rng: random.Random) -> Step:
    """The step with each attribute that is one real number halved, doubled or kept."""
    for name, number in step.attrs.items():
        if isinstance(number, float | np.floating) and 0 < abs(float(number)) < _LARGEST_REAL:
            step = step.edit(**{name: type(number)(number * rng.choice((0.5, 1, 2)))})
    return step


def neighbours(
    bases: Sequence[Location],
    wanted: Callable[[Location], bool],
    *,
    tries: int = 120,
    spread: bool = True,
    seed: int = 0,
) -> Iterator[Location]:
    """The `wanted` ones among so many small random edits of the `bases`, which may grow meanwhile.

    With `spread`, attributes that the bases lack are brought in too.
    """
    rng = random.Random(seed)
    seen = {base.trial.fingerprint for base in bases}
    for _ in range(tries):
        base = rng.choice(bases)
        if spread and rng.random() < _NEW_FEATURE_SHARE:
            base = _with_a_new_feature(base, rng)
        found = _with_other_numbers(base, rng)
        if found is None or found.main.y.size >= MOST_ELEMENTS:
            continue
        if wanted(found) and found.trial.fingerprint not in seen:
            seen.add(found.trial.fingerprint)
            yield found


def with_one_number_lowered(bases: Sequence[Location]) -> Iterator[Location]:
    """The cases with one pad, stride or the like at its least. Random edits seldom hit just that one."""
    for base in bases:
        plan = base.trial.plan
        for owned in parameters(plan):
            parameter = owned.parameter
            if parameter.name == SIZE or parameter.value == parameter.least:
                continue
            if found := base.edited(with_parameter(plan, owned, parameter.least)):
                yield found


def with_one_number_moved(base: Location) -> Iterator[Location]:
    """The case with one length, pad or the like one larger or smaller: the least change that there is."""
    plan = base.trial.plan
    for owned in parameters(plan):
        for value in (owned.parameter.value + 1, owned.parameter.value - 1):
            if value >= owned.parameter.least and (found := base.edited(with_parameter(plan, owned, value))):
                yield found


def _channels_and_lengths(plan: Plan) -> tuple[list[Owned], list[Owned]]:
    every = parameters(plan)
    channels = [owned for owned in every if owned.parameter.axis == 1]
    lengths = [owned for owned in every if owned.parameter.axis > 1 and owned.parameter.name == SIZE]
    return channels, lengths


def other_sizes(base: Location) -> Iterator[Location]:
    """The case with other channel counts, other lengths, or both, on and off the multiples of a vector."""
    plan = base.trial.plan
    channels, lengths = _channels_and_lengths(plan)
    sizes = list(_TELLING_SIZES)
    largest = max((owned.parameter.value for owned in (*channels, *lengths)), default=0)
    if largest > 2 * VECTOR:
        sizes += [largest + more for more in (1, 3, VECTOR)]
    for size in sizes:
        for chosen in (channels, *([owned] for owned in lengths), *([*channels, owned] for owned in lengths)):
            resized = plan
            for owned in chosen:
                resized = with_parameter(resized, owned, size)
            if (found := base.edited(resized)) and found.trial.fingerprint != base.trial.fingerprint:
                yield found


def at_nearby_lengths(base: Location) -> Iterator[Location]:
    """The case with its longest axis a little longer or shorter. An even length stays even at first."""
    plan = base.trial.plan
    sizes = [owned for owned in parameters(plan) if owned.parameter.name == SIZE]
    longest = max(reversed(sizes), key=lambda owned: owned.parameter.value, default=None)
    if longest is None:
        return
    for more in (2, VECTOR, 4, 3, 1, -2):
        length = longest.parameter.value + more
        found = base.edited(with_parameter(plan, longest, length)) if length > 0 else None
        if found and found.trial.fingerprint != base.trial.fingerprint:
            yield found


def _leftovers(case: Location) -> list[int]:
    """Along each axis, by how much the main step's last window ends past the padded input, or short of it."""
    return [(axis.windows - 1) * axis.stride - axis.span for axis in case.main.axes]


def aligned_like(case: Location, model: Location) -> Location | None:
    """The case, lengthened so that its last windows end as those of `model` do, if they do not yet.

    A new pad or another length moves the last window. A fault that depends on where it ends would then seem
    to need no pads, or a short axis.
    """
    own, wanted = _leftovers(case), _leftovers(model)
    if len(own) != len(wanted) or own == wanted:
        return None
    plan = case.trial.plan
    _, lengths = _channels_and_lengths(plan)
    for owned, axis, has, needs in zip(lengths, case.main.axes, own, wanted, strict=False):
        plan = with_parameter(plan, owned, owned.parameter.value + (has - needs) % axis.stride)
    return case.edited(plan)


def at_a_real_size(base: Location, rng: random.Random) -> Location | None:
    """The case with one axis as long as in a real layer, and half of the time with as many channels."""
    plan = base.trial.plan
    sizes = [owned for owned in parameters(plan) if owned.parameter.name == SIZE]
    lengths = [owned for owned in sizes if owned.parameter.axis >= lead_axes(plan)]
    if not lengths:
        return None
    plan = with_parameter(plan, rng.choice(lengths), rng.choice(_REAL_LENGTHS))
    if lead_axes(plan) and rng.random() < 0.5:
        width = rng.choice(_REAL_CHANNELS)
        for owned in sizes:
            if owned.parameter.axis == 1:
                plan = with_parameter(plan, owned, width)
    found = base.edited(plan)
    return found if found and found.main.y.size < MOST_ELEMENTS else None


def as_a_layer(base: Location, channels: int | None, length: int) -> Location | None:
    """The case with this length along its last axis, and one more along the one before.

    It has so many channels, or else its own.
    """
    plan = base.trial.plan
    widths, lengths = _channels_and_lengths(plan)
    for owned in widths:
        plan = with_parameter(plan, owned, channels or owned.parameter.value)
    for more, owned in enumerate(reversed(lengths[-2:])):
        plan = with_parameter(plan, owned, length + more)
    return base.edited(plan)


def _patterns_for(trigger: Trigger) -> tuple[str, ...]:
    """The names of the shortest patterns that can hold each of a trigger's steps."""

    def holds(pattern: Pattern, ops: list[str]) -> bool:
        return any(not set(ops).isdisjoint(use.names) for use in pattern.steps)

    fitting = [
        pattern
        for pattern in LISTED
        if len(pattern.steps) >= len(trigger.steps)
        and all(holds(pattern, step.ops) for step in trigger.steps)
    ]
    least = min((len(pattern.steps) for pattern in fitting), default=0)
    return tuple(pattern.name for pattern in fitting if len(pattern.steps) == least)


def drawn(trigger: Trigger, max_opset: int, *, strict: bool) -> Iterator[Location | None]:
    """The generator's graphs of the trigger's steps, without end. None stands for any other graph.

    They have combinations of values that no small edit of an example gives. Further steps are cut off.
    """
    try:
        ops = tuple(op for op in trigger.ops if op != UNDEFINED_OP)
        scope = campaign_scope(ops, (), _patterns_for(trigger), one_graph=True)
    except InputError:
        return  # The example came from a user's model, and no such graph is drawn.
    for index in count():
        plan = scope.seeded(0, index, max_opset)
        alike = all(any(step.op in wanted.ops for step in plan.steps) for wanted in trigger.steps)
        trial = try_from_plan(plan, strict=strict) if alike else None
        found = next(placements(trial, trigger), None) if trial else None
        yield _alone(found) if found else None


def _alone(location: Location) -> Location | None:
    """The case with only the location's own steps. What other steps computed for them becomes an input."""
    plan = location.trial.plan
    if len(plan.steps) == len(location.steps):
        return location
    own = [context.step for context in location.steps if context]
    read = {name for step in own for name in step.names_read}
    plan = pruned(plan._replace(outputs=tuple(name for name in location.names if name not in read)))
    for context in location.trial.steps:
        name = context.step.outputs[0]
        if name in read and name not in location.names:
            plan = cut(plan, name, literal(context.y, context.y.dtype.name))
    return location.edited(plan)


def with_other_settings(base: Location, trigger: Trigger, rng: random.Random) -> Location:
    """The case with two of its ops' features set to values that the fault is not known to spare."""
    keys = [key for key, _ in trigger.constraints() if key.feature not in (*OF_THE_GRAPH, *OF_THE_INPUT)]
    for key in rng.sample(keys, min(2, len(keys))):
        values = [value for value in key.feature.values[1:] if value not in trigger[key].excluded]
        if values:
            base = with_value_somehow(base, key, rng.choice(values), rng)
    return base


def with_data(base: Location, x: np.ndarray) -> Location | None:
    """The case with these values in its first input, if it then still has an answer."""
    plan = base.trial.plan
    name, feed = next(iter(plan.feeds.items()))
    return base.edited(plan._replace(feeds=plan.feeds | {name: feed._replace(data=x)}))


def data_of(case: Location) -> np.ndarray:
    """The values of a case's first input."""
    return next(iter(case.trial.plan.feeds.values())).array()


def with_value_somehow(base: Location, key: Key, value: str, rng: random.Random) -> Location:
    """The case with a feature set in one of its ways. It is unchanged if there is none."""
    return rng.choice(list(islice(base.with_value(key, value), _WAYS)) or [base])


def pulled_in(base: Location, trigger: Trigger, rng: random.Random, kept: Key | None = None) -> Location:
    """The case, with each feature but `kept` changed if its value lies outside the trigger."""
    for key, constraint in trigger.constraints():
        if key != kept and base[key] in constraint.excluded:
            base = with_value_somehow(base, key, rng.choice(constraint.fails), rng)
    return base
