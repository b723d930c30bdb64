"""Reducing the `scales` of a Resize or an Upsample.

Each op has its own `plain_scales`: the scales that reduction prefers, simplest first.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from padfuzz.model.plan import Step


def with_a_plain_scale(step: Step, plain_scales: Sequence[float]) -> Iterator[Step]:
    """The step with each of the plain scales in place of each scale that is not 1, one at a time."""
    scales = step.attrs["scales"]
    for axis, scale in enumerate(scales):
        if scale != 1:
            for plain in plain_scales:
                yield step.edit(scales=(*scales[:axis], plain, *scales[axis + 1 :]))


def oddness_of_scales(step: Step, plain_scales: Sequence[float]) -> int:
    """The sum of the positions of a step's scales among the plain ones. Any other scale comes after those."""
    total = 0
    for scale in step.attrs["scales"]:
        total += plain_scales.index(scale) if scale in plain_scales else len(plain_scales)
    return total
