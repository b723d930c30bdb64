"""Finding an ordinary layer that has the fault of a reduced example.

Reduction ends on a kernel of 1 or on axes of one element, which a maintainer may dismiss as a case that no
model has. So the example is given the sizes of a small image layer again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice, product

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.outputs import open_questions
from padfuzz.judge.target import Target
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import Kind
from padfuzz.model.edits import with_feeds
from padfuzz.model.plan import Plan, Tensor
from padfuzz.ops import OPS
from padfuzz.ops.window.features import KERNEL, STRIDES
from padfuzz.plans.edits import SIZE, Owned, lead_axes, parameters, with_parameter
from padfuzz.plans.features import IMAGE_RANK, RANK
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import Location, locations
from padfuzz.triage.planless import has_plan
from padfuzz.triage.predict import changes_answer, predicts
from padfuzz.triage.probe import Mismatch

_LENGTHS = (4, 5)
"""Of the spatial axes: one even and one odd, since many faults need a stride to leave a remainder, or not."""
_KERNELS = (3, 2)
_MOST_ELEMENTS = 150
"""In any value of the layer. A bug report spells out its inputs and outputs."""
_CANDIDATES = 6
"""The layers that the witnesses are asked about, which takes about a millisecond for each."""
_CALLS = 4
_CALLS_IF_SLOW = 2
"""The layers that the target is asked about. The finding is not saved until it has answered."""


def failing_layer(
    target: Target,
    cause: Cause,
    example: Mismatch,
    right_on: Callable[[Trial], list[str]],
    *,
    is_refused: bool = False,
    passes: list[str] | None = None,
) -> tuple[Mismatch, list[str]] | None:
    """An ordinary layer on which the target shows this cause, with the witnesses that get it right.

    `right_on` names those for a case, and `is_refused` says that one of them declines the example. `passes`
    are those to run, if not the target's own. The result is None, with no call to the target, if the example
    is ordinary already or its trigger is not known.
    """
    if not cause.learnt or cause.unsteady or cause.kind is Kind.HANG or not has_plan(example.trial):
        return None
    if example.verdict.expected is not None:  # Its right outputs are measured, and only one set is stored.
        return None
    base = next(locations(example.trial, cause.trigger, lambda _: False), None)
    is_degenerate = _is_degenerate(example.trial.plan)
    if base is None or not (is_refused or is_degenerate):
        return None
    enough = len(right_on(example.trial)) + 1 if is_refused else 1

    def best_witnessed_first() -> Iterator[tuple[Trial, list[str]]]:
        others = []
        for trial in islice(_layers(cause, base), _CANDIDATES):
            names = right_on(trial)
            if len(names) >= enough:
                yield trial, names
            elif is_degenerate:
                others.append((trial, names))
        yield from others

    for trial, names in islice(best_witnessed_first(), _CALLS_IF_SLOW if target.info.slow else _CALLS):
        mismatch = Mismatch(trial, target.judge(trial, passes))
        if _has_the_cause(target, cause, mismatch):
            return mismatch, names
    return None


def _has_the_cause(target: Target, cause: Cause, mismatch: Mismatch) -> bool:
    """Whether a case inside a cause's trigger shows its symptom, its misreading and its passes' fault."""
    trial, verdict = mismatch
    if not verdict.failed or (verdict.kind, verdict.signature) != (cause.kind, cause.signature):
        return False
    if verdict.expected is not None:
        return False
    if cause.misreading:
        return predicts((cause.misreading,), trial, verdict.actual)
    return not cause.passes or target.judge(trial, cause.passes).kind is cause.kind


def _lengths_and_kernels(plan: Plan) -> tuple[list[Owned], list[Owned]]:
    """The sizes of the inputs' axes, apart from any batch and channels, and those of the kernels."""
    every = parameters(plan)
    first = lead_axes(plan)
    lengths = [owned for owned in every if owned.parameter.name == SIZE and owned.parameter.axis >= first]
    return lengths, [owned for owned in every if owned.parameter.name == KERNEL.id]


def _is_degenerate(plan: Plan) -> bool:
    """Whether a plan has only one element of data, or images that are too thin or a kernel that is 1 wide.

    One element is enough for ops that treat each alone, and an empty input is small on purpose.
    """
    if all(OPS[step.op].in_place for step in plan.steps) or any(0 in x.shape for x in plan.feeds.values()):
        return False
    lengths, kernels = ([owned.parameter.value for owned in sizes] for sizes in _lengths_and_kernels(plan))
    if not lead_axes(plan):
        return max(lengths, default=0) == 1
    return 1 in [*lengths[-2:], *kernels[-2:]] or 0 < max(lengths, default=0) <= 2


def _layers(cause: Cause, example: Location) -> Iterator[Trial]:
    """Larger cases that lie inside the cause's trigger, the most ordinary first."""
    seen = {example.trial.fingerprint}
    for base in _forms(example):
        plan = with_feeds(base.trial.plan, _with_distinct_values)
        lengths, kernels = _lengths_and_kernels(plan)
        for kernel, length in product(_KERNELS if kernels else _KERNELS[:1], _LENGTHS):
            larger = base.edited(_at_least(_at_least(plan, lengths[-2:], length), kernels[-2:], kernel))
            if larger is None or larger.trial.fingerprint in seen:
                continue
            seen.add(larger.trial.fingerprint)
            if _can_show(cause, larger, example):
                yield larger.trial


def _forms(example: Location) -> Iterator[Location]:
    """The example as a 2-D layer and then at its own rank, each with its own strides and with larger ones.

    Larger strides keep what a kernel of 1 can do at a stride of 1, such as to start a window in the padding.
    """
    is_flat = lead_axes(example.trial.plan) and int(example[example.at_main(RANK)]) < int(IMAGE_RANK)
    as_image = islice(example.with_value(example.at_main(RANK), IMAGE_RANK), 1) if is_flat else ()
    for form in (*as_image, example):
        yield form
        if form[form.at_main(STRIDES)] != "gt1":
            yield from islice(form.with_value(form.at_main(STRIDES), "gt1"), 1)


def _at_least(plan: Plan, sizes: list[Owned], least: int) -> Plan:
    """The plan with each of these sizes raised to at least that."""
    for owned in sizes:
        plan = with_parameter(plan, owned, max(owned.parameter.value, least))
    return plan


def _with_distinct_values(x: Tensor) -> Tensor:
    """An input that has a pattern in place of its one float, which a larger input would only repeat."""
    if isinstance(x.data, str) or x.data.size != 1 or x.data.dtype.kind != "f":
        return x
    value = x.data.item()
    if not np.isfinite(value) or value == 0:  # The fault may need just this value.
        return x
    return x._replace(data="positive" if value > 0 else "negative")


def _can_show(cause: Cause, case: Location, example: Location) -> bool:
    """Whether the cause is at work in a case that is small enough to print, valid, and no more ambiguous."""
    trial = case.trial
    if any(x.size > _MOST_ELEMENTS for x in trial.truth.values.values()) or _is_degenerate(trial.plan):
        return False
    if not case.within(cause.trigger) or open_questions(trial.truth) - open_questions(example.trial.truth):
        return False
    if checker_error(trial.model, full=True):
        return False
    return not cause.misreading or changes_answer(cause.misreading, trial)
