"""Reduction passes. Each proposes plans that may be simpler, boldest first, and decides nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations, islice

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.model.edits import bypassed, cut, pruned, with_spelling, with_step
from padfuzz.model.plan import SIGNS, STORAGES, WEIGHTS, Plan, Tensor, literal
from padfuzz.model.spelling import Spelling
from padfuzz.ops import OPS
from padfuzz.ops.core.features import Feature, StepContext
from padfuzz.plans.edits import SIZE, Owned, lead_axes, main_step, parameters, with_axes, with_parameter
from padfuzz.plans.features import OP, features_at
from padfuzz.plans.storage import is_plainly_stored, storages_of, with_all_stored_as

_FEW = 4096  # Larger tensors are first made smaller, which is cheaper than searching their values.
_MOST_PIECES = 32  # in which a tensor's values are searched
_PLAINEST_VALUES = 7  # of a feature: the opsets that are worth a question each
_PLAINEST_OPS = 4  # the pools and Conv
_MOST_TO_SCAN = 130  # Just above the widest layer that is drawn.
_MOST_TO_PAIR = 12  # parameters; their triples grow with the cube


def fewer_steps(trial: Trial) -> Iterator[Plan]:
    """Without the later steps, without the earlier ones, and without one step or one output."""
    plan = trial.plan
    for step in plan.steps:
        yield pruned(plan._replace(outputs=tuple(y for y in step.outputs if y)))
    for context in reversed(trial.steps):
        yield cut(plan, context.step.outputs[0], literal(context.y, context.y.dtype.name))
    for index in range(len(plan.steps)):
        yield bypassed(plan, index)
    for step in plan.steps:
        yield pruned(plan._replace(outputs=tuple(y for y in plan.outputs if y not in step.outputs)))


def held_coordinates(trial: Trial) -> Iterator[Plan]:
    """With coordinates that are fed or computed as a constant of their step, whose op can then edit them."""
    for context in trial.steps:
        step = context.step
        for slot in OPS[step.op].operand_roles.get("coordinates", ()):
            if isinstance(name := step.inputs[slot], str):
                values = context.value(name)
                held = step.with_input(slot, literal(values, values.dtype.name))
                storages = storages_of(held, trial.plan.opset)
                for storage in (STORAGES[0], "input"):
                    yield pruned(context.replaced(held.with_storages(storages | {slot: storage})))


def _plainer(x: Tensor, patterns: tuple[str, ...], *, positive: bool = False) -> Iterator[Tensor]:
    """A tensor with the values of a pattern, with one value, cut short, or with some values set to 1."""
    patterns = patterns[:1] if positive else patterns
    yield from (x._replace(data=name) for name in patterns if not isinstance(x.data, str) or x.data != name)
    if isinstance(x.data, str):
        return
    values = x.array()
    yield x._replace(data=np.full_like(values, 1 if positive else 0))
    if values.size > _FEW:
        return
    for axis, size in enumerate(values.shape):
        for start in {size - 1, size // 2, 1} if size > 1 else ():
            yield x._replace(shape=(rest := values.take(range(start, size), axis)).shape, data=rest)
    # A fault that needs particular values gets to keep only those.
    span = values.size
    while (span := span // 2) and values.size // span <= _MOST_PIECES:
        for start in range(0, values.size, span):
            simpler = values.copy()
            simpler.reshape(-1)[start : start + span] = 1
            yield x._replace(data=simpler)


def far_halves(trial: Trial) -> Iterator[Plan]:
    """The far half of a large input, since making it smaller keeps the near one."""
    plan = trial.plan
    for name, x in plan.feeds.items():
        if not isinstance(x.data, str) and x.data.size > _FEW:
            for axis, size in enumerate(x.shape):
                half = literal(x.array().take(range(size // 2, size), axis), x.dtype)
                yield plan._replace(feeds=plan.feeds | {name: half})


def plain_values(trial: Trial) -> Iterator[Plan]:
    """With plainer values in one input or one constant."""
    plan = trial.plan
    for name, x in plan.feeds.items():
        yield from (plan._replace(feeds=plan.feeds | {name: new}) for new in _plainer(x, SIGNS))
    for index, step in enumerate(plan.steps):
        for slot, operand in enumerate(step.inputs):
            if isinstance(operand, Tensor):
                yield from (
                    with_step(plan, index, step.with_input(slot, x))
                    for x in _plainer(
                        operand, WEIGHTS, positive=slot in OPS[step.op].operand_roles.get("scale", ())
                    )
                )


def plain_steps(trial: Trial) -> Iterator[Plan]:
    """Without a last operand, which may be optional, or simpler in a way that only the op knows."""
    for context in trial.steps:
        step = context.step
        if len(step.inputs) > 2 and isinstance(step.inputs[-1], Tensor):
            yield context.replaced(step._replace(inputs=step.inputs[:-1]))
        yield from map(context.replaced, OPS[step.op].plainer(step))


def fewer_decoys(trial: Trial) -> Iterator[Plan]:
    """Without the decoys, with half of them, or without one."""
    decoys = trial.plan.spelling.decoys
    if not decoys:
        return
    half = len(decoys) // 2
    options = [(), decoys[:half], decoys[half:]]
    if len(decoys) <= _MOST_TO_PAIR:
        options += [decoys[:i] + decoys[i + 1 :] for i in range(len(decoys))]
    yield from (with_spelling(trial.plan, decoys=kept) for kept in options)


def plain_storage(trial: Trial) -> Iterator[Plan]:
    """With initializers for all the constants of one step, or for one of them."""
    for context in trial.steps:
        step = context.step
        if is_plainly_stored(step):
            continue
        ways = storages_of(step, trial.plan.opset)
        for slots in (list(ways), *([slot] for slot in ways)):
            yield context.replaced(step.with_storages(ways | dict.fromkeys(slots, STORAGES[0])))


def fewer_axes(trial: Trial) -> Iterator[Plan]:
    """Without one spatial axis, or with that axis made trivial."""
    plan = trial.plan
    rank, first = next((len(x.shape) for x in plan.feeds.values()), 0), lead_axes(plan)
    for axis in range(first, rank) if rank > first + 1 else ():
        yield with_axes(plan, [a for a in range(rank) if a != axis])
        yield with_axes(plan, [None if a == axis else a for a in range(rank)])


def settable_features(trial: Trial) -> Iterator[tuple[StepContext, Feature]]:
    """Each step with each of its features that can be set."""
    main = main_step(trial.plan)
    yield from ((c, feature) for c in trial.steps for feature in features_at(c, main) if feature.write)


def _simpler_values(context: StepContext, feature: Feature, most: int) -> Iterator[Plan]:
    """With each of a feature's simplest values that is simpler than its own, up to the `most` simplest."""
    for value in feature.values[: min(most, feature.index_of(feature.read(context)))]:
        yield from feature.ways_to(context, value)


def plain_features(trial: Trial) -> Iterator[Plan]:
    """With a simpler value of one feature."""
    for context, feature in settable_features(trial):
        yield from _simpler_values(context, feature, _PLAINEST_VALUES)


def _longer(plan: Plan, name: str, amounts: Iterable[int] = (1, 2)) -> Iterator[Plan]:
    """With one of these spatial parameters larger."""
    chosen = [
        owned for owned in parameters(plan) if owned.parameter.name == name and owned.parameter.axis > 1
    ]
    yield from (
        with_parameter(plan, owned, owned.parameter.value + more) for more in amounts for owned in chosen
    )


def plain_features_resized(trial: Trial) -> Iterator[Plan]:
    """With one feature at its default, and a longer input.

    A feature may seem needed only because it brings the sizes into the relation that the fault wants.
    """
    for context, feature in settable_features(trial):
        if feature in OPS[context.step.op].features:
            for plan in islice(_simpler_values(context, feature, 1), 1):
                lost = [
                    out - size for size, out in zip(context.x.shape[2:], context.y.shape[2:], strict=False)
                ]
                yield from _longer(plan, SIZE, sorted({1, 2, *(more for more in lost if more > 0)}))


def plain_op(trial: Trial) -> Iterator[Plan]:
    """With a plainer op as the main step."""
    yield from _simpler_values(trial.steps[main_step(trial.plan)], OP, _PLAINEST_OPS)


def all_at_once(trial: Trial) -> Iterator[Plan]:
    """With all the numbers small at once. Most faults need none, so one question does the work of dozens."""
    plan = with_all_stored_as(trial.plan, STORAGES[0])._replace(spelling=Spelling())
    every = parameters(plan)
    sizes = [owned for owned in every if owned.parameter.name == SIZE or owned.parameter.axis == 1]
    for chosen in (every, sizes, [owned for owned in every if owned.parameter.name != SIZE]):
        smaller = plan._replace(symbolic=False, declared=False, rerun=False, threaded=False)
        for owned in chosen:
            smaller = with_parameter(smaller, owned, min(owned.parameter.value, owned.parameter.modest))
        yield smaller


def wider_windows(trial: Trial) -> Iterator[Plan]:
    """With a wider kernel or a longer input, if the spec leaves the case open.

    A clear case is better evidence.
    """
    if trial.truth.ambiguities:
        yield from _longer(trial.plan, "kernel")
        yield from _longer(trial.plan, SIZE)


def _one_less(owned: Owned) -> int:
    value = owned.parameter.value
    return value - 1 if value > 0 else value + 1


def smaller_numbers(trial: Trial) -> Iterator[Plan]:
    """With one size, stride or pad smaller."""
    for owned in parameters(trial.plan):
        now, least = owned.parameter.value, owned.parameter.least
        for value in dict.fromkeys((least, 2, 4, now // 2, now - 2, _one_less(owned))):
            if least <= value < now or now < value <= 0:
                yield with_parameter(trial.plan, owned, value)


def _equal_groups(plan: Plan) -> list[list[Owned]]:
    """The parameters that have one value: all of them, and those of one name or on one axis."""
    groups: dict[object, list[Owned]] = {}
    for owned in parameters(plan):
        name, _, value, least, axis, *_ = owned.parameter
        for key in (value, (value, name), (value, axis)) if value > max(least, 1) else ():
            groups.setdefault(key, []).append(owned)
    return [list(group) for group in dict.fromkeys(map(tuple, groups.values()))]


def _all_set(plan: Plan, group: list[Owned], value: int) -> Plan:
    for owned in group:
        plan = with_parameter(plan, owned, max(value, owned.parameter.least))
    return plan


def smaller_equals(trial: Trial) -> Iterator[Plan]:
    """With equal numbers made smaller together, as a join, shared weights or a fooled fusion need them."""
    for group in (group for group in _equal_groups(trial.plan) if len(group) > 1):
        now = group[0].parameter.value
        yield from (
            _all_set(trial.plan, group, value)
            for value in dict.fromkeys((1, 2, now // 2, now - 1))
            if value < now
        )


def every_smaller_size(trial: Trial) -> Iterator[Plan]:
    """With each smaller size in turn. A vectorized kernel's fault comes and goes with the size."""
    singles = [[owned] for owned in parameters(trial.plan)]
    for group in (*singles, *(group for group in _equal_groups(trial.plan) if len(group) > 1)):
        sizes = range(3, min(group[0].parameter.value - 2, _MOST_TO_SCAN))
        yield from (_all_set(trial.plan, group, size) for size in sizes)


def smaller_together(trial: Trial) -> Iterator[Plan]:
    """With two or three numbers one less. A size and a kernel, say, can often only shrink together."""
    loose = [owned for owned in parameters(trial.plan) if owned.parameter.value != owned.parameter.least]
    for group in (*combinations(loose, 2), *combinations(loose, 3)) if len(loose) <= _MOST_TO_PAIR else ():
        if len({p.axis for _, p in group} - {-1}) <= 1 or len({p.name for _, p in group}) == 1:
            smaller = trial.plan
            for owned in group:
                smaller = with_parameter(smaller, owned, _one_less(owned))
            yield smaller
