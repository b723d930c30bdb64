"""The feature of whether `axes` leaves some axes out, for an op to which listing them all means the same."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from padfuzz.model.plan import Plan, Step
from padfuzz.ops.core.features import Feature, Sort, StepContext, has_unsorted_axes, switch


def axis_subset(id: str, read_axes: Callable[[StepContext], str]) -> Feature:
    """Makes that feature. `read_axes` gives "absent" for a step that is written without `axes`.

    A target that ignores `axes` is right if they are all listed in order, and so seems to read them.
    """

    def holds(context: StepContext) -> bool:
        return read_axes(context) != "absent" and len(context.attrs["axes"]) < context.x.ndim

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        axes, rank = context.attrs.get("axes"), context.x.ndim
        if not axes:
            return
        if value == "yes":
            yield context.edited(axes=axes[1:] or axes)
            return
        # The new axes get the sign of the old ones, and the list stays as orderly as it was.
        shift = rank if min(axes) < 0 else 0
        listed = {axis % rank for axis in axes}
        every = [axis - shift for axis in range(rank) if axis not in listed] + list(axes)
        if not has_unsorted_axes(context):
            every.sort(key=lambda axis: axis % rank)
        yield context.edited(axes=tuple(every))

    return switch(id, holds, write, words="a partial axes list", sort=Sort.GEOMETRY, only_if_used=True)


def with_every_axis_still_listed(step: Step, old_rank: int, new_rank: int) -> Step:
    """A step for an input of another rank, whose `axes` list them all if they did before.

    They stay negative or not, and in order or not. If the list became partial, a change of rank would meet
    the faults of partial lists, and tell nothing about the rank.
    """
    axes = step.attrs.get("axes")
    if not axes or len(axes) != old_rank or new_rank in (0, old_rank):
        return step
    shift = new_rank if min(axes) < 0 else 0
    is_in_order = [axis % old_rank for axis in axes] == list(range(old_rank))
    return step.edit(axes=tuple(sorted((axis - shift for axis in range(new_rank)), reverse=not is_in_order)))
