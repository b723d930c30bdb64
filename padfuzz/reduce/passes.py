"""Reduction passes. Each proposes plans that may be simpler, boldest first, and decides nothing."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.model.case import GLOBAL_POOLS, WINDOWED
from padfuzz.model.plan import SIGNS, Plan, Tensor, literal
from padfuzz.reduce.edits import bypassed, cut, pruned, reindexed, with_attrs, with_input, with_step
from padfuzz.reduce.features import OF_THE_CASE, OF_THE_INPUT, OP, Feature, features_of
from padfuzz.reduce.knobs import Knob, knobs, turned
from padfuzz.reduce.site import Site, main_step, plan_of

_FEW = 4096  # Larger tensors are first made smaller, which is cheaper than searching their values.


def fewer_steps(trial: Trial) -> Iterator[Plan]:
    plan = plan_of(trial)
    for step in plan.steps:
        yield pruned(plan._replace(outputs=tuple(y for y in step.outputs if y)))
    for index, step in reversed(list(enumerate(plan.steps))):
        yield cut(plan, step.outputs[0], Site(trial, index).y)
    for index in range(len(plan.steps)):
        yield bypassed(plan, index)
    for step in plan.steps:
        yield pruned(plan._replace(outputs=tuple(y for y in plan.outputs if y not in step.outputs)))


def _plainer(x: Tensor, patterns: tuple[str, ...]) -> Iterator[Tensor]:
    yield from (
        x._replace(data=pattern) for pattern in patterns if not isinstance(x.data, str) or x.data != pattern
    )
    if isinstance(x.data, str):
        return
    values = x.array()
    yield literal(np.zeros_like(values), x.dtype)
    if values.size > _FEW:
        return
    for axis, size in enumerate(values.shape):
        for start in {size - 1, size // 2, 1} if size > 1 else ():
            yield literal(values.take(range(start, size), axis), x.dtype)
    # A fault that needs particular values gets to keep only those.
    span = values.size
    while (span := span // 2) and values.size // span <= 32:
        for start in range(0, values.size, span):
            simpler = values.copy()
            simpler.reshape(-1)[start : start + span] = 1
            yield literal(simpler, x.dtype)


def halves(trial: Trial) -> Iterator[Plan]:
    """The far half of a large input, since making it smaller keeps the near one."""
    plan = plan_of(trial)
    for name, x in plan.feeds.items():
        if not isinstance(x.data, str) and x.data.size > _FEW:
            for axis, size in enumerate(x.shape):
                half = literal(x.array().take(range(size // 2, size), axis), x.dtype)
                yield plan._replace(feeds=plan.feeds | {name: half})


def plain_values(trial: Trial) -> Iterator[Plan]:
    plan = plan_of(trial)
    for name, x in plan.feeds.items():
        yield from (plan._replace(feeds=plan.feeds | {name: new}) for new in _plainer(x, SIGNS))
    for index, step in enumerate(plan.steps):
        for slot, operand in enumerate(step.inputs):
            if isinstance(operand, Tensor):
                for new in _plainer(operand, ("weights", "signed-weights")):
                    yield with_step(plan, index, with_input(step, slot, new))
        if len(step.inputs) > step.weight_slot + 1 and isinstance(step.inputs[-1], Tensor):
            yield with_step(plan, index, step._replace(inputs=step.inputs[:-1]))
        if step.op == "Pad" and "value" in step.attrs:
            yield from (
                with_attrs(plan, index, value=np.array(v).astype(step.attrs["value"].dtype)[()])
                for v in (7, -7)
            )


def fewer_axes(trial: Trial) -> Iterator[Plan]:
    plan = plan_of(trial)
    rank = len(next(iter(plan.feeds.values())).shape)
    first = (
        2 if any(step.op in (*WINDOWED, *GLOBAL_POOLS, "BatchNormalization") for step in plan.steps) else 0
    )
    for axis in range(first, rank) if rank > first + 1 else ():
        yield reindexed(plan, [a for a in range(rank) if a != axis])
        yield reindexed(plan, [None if a == axis else a for a in range(rank)])
    for index, step in enumerate(plan.steps):
        shape = step.attrs.get("shape", ()) if step.op == "Reshape" else ()
        for i in range(len(shape)) if len(shape) > 1 else ():
            yield with_attrs(plan, index, shape=shape[:i] + shape[i + 1 :])


def sited_features(trial: Trial) -> Iterator[tuple[Site, Feature]]:
    plan = plan_of(trial)
    sites = [Site(trial, index) for index in range(len(plan.steps))]
    yield from ((sites[0], feature) for feature in OF_THE_INPUT)
    yield from ((site, feature) for site in sites for feature in features_of(site.op))
    yield from ((sites[main_step(plan)], feature) for feature in OF_THE_CASE)


def _earlier(site: Site, feature: Feature, most: int) -> Iterator[Plan]:
    for value in feature.values[: min(most, feature.place(feature.of(site)))]:
        yield from feature.write(site, value)


def plain_features(trial: Trial) -> Iterator[Plan]:
    for site, feature in sited_features(trial):
        yield from _earlier(site, feature, 7)


def plain_features_resized(trial: Trial) -> Iterator[Plan]:
    """A feature may seem needed only because it brings the sizes into the relation that the fault wants."""
    for site, feature in sited_features(trial):
        if feature.ops and feature.of(site) != feature.values[0]:
            for plan in islice(feature.write(site, feature.values[0]), 1):
                sizes = [knob for knob in knobs(plan) if knob.name == "size" and knob.axis > 1]
                yield from (turned(plan, knob, knob.value + more) for more in (1, 2) for knob in sizes)


def plain_op(trial: Trial) -> Iterator[Plan]:
    yield from _earlier(Site(trial, main_step(plan_of(trial))), OP, 4)


def _one_less(knob: Knob) -> int:
    return knob.value - 1 if knob.value > 0 else knob.value + 1


def all_at_once(trial: Trial) -> Iterator[Plan]:
    """Most faults need no particular number, so one question can do the work of dozens."""
    plan = plan_of(trial)
    modest = {"kernel": 2, "strides": 2, "dilations": 2, "pads": 1, "maps": 1}
    for most in ({**modest, "size": 1}, {"size": 1, "maps": 1}, modest):
        smaller = plan
        for knob in knobs(plan):
            if knob.value > most.get(knob.name, knob.value):
                smaller = turned(smaller, knob, most[knob.name])
        yield smaller._replace(constants="initializer", symbolic=False, declared=False)


def wider_windows(trial: Trial) -> Iterator[Plan]:
    """A case on which the spec is clear is better evidence than a smaller one on which it is not."""
    plan = plan_of(trial)
    for name in ("kernel", "size") if trial.truth.ambiguities else ():
        for more in (1, 2):
            yield from (turned(plan, k, k.value + more) for k in knobs(plan) if k.name == name and k.axis > 1)


def smaller_numbers(trial: Trial) -> Iterator[Plan]:
    plan = plan_of(trial)
    for knob in knobs(plan):
        options = (knob.least, 2, 4, knob.value // 2, knob.value - 2, _one_less(knob))
        for value in dict.fromkeys(options):
            if knob.least <= value < knob.value or knob.value < value <= 0:
                yield turned(plan, knob, value)


def smaller_pairs(trial: Trial) -> Iterator[Plan]:
    """A size and a kernel, say, can often only shrink together."""
    plan = plan_of(trial)
    loose = [knob for knob in knobs(plan) if knob.value != knob.least]
    for count in (2, 3):
        for group in combinations(loose, count) if len(loose) <= 12 else ():
            if len({knob.axis for knob in group} - {-1}) <= 1 or len({knob.name for knob in group}) == 1:
                smaller = plan
                for knob in group:
                    smaller = turned(smaller, knob, _one_less(knob))
                yield smaller
