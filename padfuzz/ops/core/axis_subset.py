"""The feature of whether `axes` leaves some axes out, for an op to which listing them all means the same."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from padfuzz.model.plan import Plan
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
