"""Changes to a block as a whole: its inputs' sizes, rank, type and values, its opset and its spelling."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from padfuzz.like import schemas
from padfuzz.like.edit import PlanEdit
from padfuzz.like.kept import kept_in
from padfuzz.like.step_changes import feature_edits
from padfuzz.like.values import FINEST_STEPS, bends, is_data, with_inputs
from padfuzz.model.edits import retyped, with_feeds, with_spelling, with_steps
from padfuzz.model.plan import DTYPES, FLOATS, SIGNS, STORAGES, Plan, Tensor, literal
from padfuzz.model.spelling import OPEN_AXES
from padfuzz.ops.core.base import Choices
from padfuzz.ops.core.features import StepContext
from padfuzz.plans.edits import lead_axes, with_axes
from padfuzz.plans.features import DECLARED, OPSET
from padfuzz.plans.spellings import SPELLINGS
from padfuzz.plans.storage import with_all_stored_as
from padfuzz.strategies._spelling import spelt, with_some_stored_apart

_SIZES = (1, 1, 2, 3, 4, 5, 7, 8, 9, 16)
_HIGHEST_RANK = 5
_OF_OPEN_SIZES = ("open_axes", "unnamed_sizes")  # These features show only in a symbolic plan.


def _first_data(plan: Plan) -> Tensor:
    return next((x for x in plan.feeds.values() if is_data(x)), next(iter(plan.feeds.values())))


def other_sizes(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """Another size for one axis, or for all the axes of that size. It is often that of another axis.

    Mostly every input follows. One that changes alone may have to be broadcast.
    """
    plan = context.plan
    name, x = choices.pick(list(plan.feeds.items()))
    if not x.shape:
        return
    axis = choices.pick(range(len(x.shape)))
    old = x.shape[axis]
    new = choices.pick([n for n in (*_SIZES, *x.shape, old + 1, old - 1, 2 * old) if n > 0 and n != old])
    on_every_axis = old > 1 and choices.chance(25)

    def resized(other: Tensor) -> Tensor:
        position = axis - len(x.shape) + len(other.shape)
        shape = [
            new if n == old and (on_every_axis or i == position) else n for i, n in enumerate(other.shape)
        ]
        return other._replace(shape=tuple(shape))

    if len(plan.feeds) > 1 and choices.chance(25):
        yield PlanEdit("sizes", plan._replace(feeds=plan.feeds | {name: resized(x)}))
    yield PlanEdit("sizes", with_feeds(plan, resized))


def another_rank(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """One axis more or less. A new axis mostly has several elements, so that ignoring it shows."""
    plan = context.plan
    rank, first = len(_first_data(plan).shape), lead_axes(plan)
    axes: list[int | None] = list(range(rank))
    if rank > first + 1 and (rank >= _HIGHEST_RANK or choices.chance(50)):
        del axes[choices.pick(range(first, rank))]
    else:
        axes.insert(choices.pick(range(min(first, rank), rank + 1)), None)
    size = choices.pick((2, 3, 1))
    changed = with_axes(plan, axes)
    feeds = {}
    for name, x in plan.feeds.items():
        if len(x.shape) == rank > 0:
            x = x._replace(shape=tuple(size if axis is None else x.shape[axis] for axis in axes))
        feeds[name] = x
    if not first and choices.chance(50):
        # The steps keep their settings, as a rewrite may match on some axes and forget to check the rank.
        yield PlanEdit("rank", plan._replace(feeds=feeds))
    yield PlanEdit("rank", changed._replace(feeds=feeds))


def another_type(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """Another type for the data, and for the constants that have the same."""
    old = _first_data(context.plan).dtype
    options = (*FLOATS * 3, *DTYPES, "int32", "int64") if old in FLOATS else DTYPES
    new = choices.pick([dtype for dtype in options if dtype != old])
    plan = retyped(context.plan, old, new)
    if new not in FLOATS:
        plan = with_feeds(plan, lambda x: Tensor(x.shape, new, "mixed") if x.dtype == new else x)
    yield PlanEdit("dtype", plan)


def at_opset(context: StepContext, opset: int) -> Iterator[PlanEdit]:
    """The block at another opset, with each node in that one's form. Raises Invalid if one has none."""
    old = context.plan.opset
    for plan in OPSET.ways_to(context, str(opset)):
        yield PlanEdit(
            "opset", with_steps(plan, lambda s: schemas.at_opset(s, old, opset) if kept_in(s) else s)
        )


def other_input_range(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """Inputs of other signs, or of another magnitude."""
    plan = context.plan
    steps = (*FINEST_STEPS, 0.25) if any(map(bends, plan.steps)) else (1, 1, 1, *FINEST_STEPS[:2])
    yield PlanEdit("input range", with_inputs(plan, choices.pick(SIGNS), choices.pick(steps)))


def shuffled_inputs(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """The same range of values in the inputs, in another order."""
    generator = np.random.RandomState(choices.pick(range(1 << 30)))

    def shuffled(x: Tensor) -> Tensor:
        if not is_data(x):
            return x
        pool = x.array() if isinstance(x.data, str) else x.data
        return literal(np.resize(generator.permutation(pool.ravel()), x.shape), x.dtype)

    yield PlanEdit("input values", with_feeds(context.plan, shuffled))


def other_storage(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """Some constants, or all, as nodes, computed values, graph inputs or inputs with a default."""
    plan = context.plan
    if choices.chance(30):
        yield PlanEdit("how constants are stored", with_all_stored_as(plan, choices.pick(STORAGES)))
    else:
        yield PlanEdit("how constants are stored", with_some_stored_apart(choices, plan))


def other_open_sizes(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """Symbolic or unknown sizes in place of fixed ones, or the reverse."""
    plan = context.plan
    symbolic = not plan.symbolic or choices.chance(50)
    plan = with_spelling(plan, open_axes=choices.pick(OPEN_AXES), unnamed_sizes=choices.chance(25))
    yield PlanEdit("symbolic sizes", plan._replace(symbolic=symbolic, rerun=False))


def another_spelling(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """One other way of writing the same graph, or now and then all of them drawn as for any case."""
    if choices.chance(15):
        yield PlanEdit("spelling", spelt(choices, context.plan))
        return
    features = [feature for feature in (DECLARED, *SPELLINGS) if feature.id not in _OF_OPEN_SIZES]
    yield from feature_edits(choices, context, choices.pick(features))
    # The default of `value_info` declares nothing unless the outputs have sizes.
    yield PlanEdit("value_info", with_spelling(context.plan, value_info="as_outputs")._replace(declared=True))
