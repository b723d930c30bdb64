"""`Rearranging`, the base of the drawn ops that only rearrange elements, and how their axes are written."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from padfuzz.model.plan import Shape, Tensor
from padfuzz.ops.core.base import Choices, Family, Op, StepRequest
from padfuzz.ops.core.features import StepContext
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Unknown

T = TypeVar("T")
NEGATIVE_AXES_SINCE = 11
"""The opset from which these ops may count an axis from the end."""
MOST_AXES = 5
"""The highest rank of a value that a drawn step reads, outside a pixel shuffle. The lowest is 1."""
TO_THE_END = 2**63 - 1
"""What exporters write as a Slice's end for "to the end"."""
_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6)
_SIZES_OF_MANY_AXES = (1, 1, 2, 2, 3, 4)


def has_new_zero(old: Sequence[int], new: Sequence[int]) -> bool:
    """Whether a new shape has a 0 where the old one has none. A Reshape to it needs allowzero=1."""
    return any(size == 0 and 0 not in old[axis : axis + 1] for axis, size in enumerate(new))


def require_known_axes(sem: Semantics, axes: Iterable[int]) -> None:
    """Raises `Unknown` for a negative axis at an opset whose text has none. Exporters write some even so."""
    if sem.opset < NEGATIVE_AXES_SINCE and min(axes, default=0) < 0:
        raise Unknown("negative axes before opset 11")


def shuffled(choices: Choices, items: Iterable[T]) -> list[T]:
    """Draws an order for some items. The simplest is the one that they have."""
    rest = list(items)
    return [rest.pop(choices.pick(range(len(rest)))) for _ in range(len(rest))]


def draw_axis_signs(choices: Choices, request: StepRequest, axes: Sequence[int], rank: int) -> Shape:
    """Draws which of some axes are counted from the end."""
    if request.opset < NEGATIVE_AXES_SINCE or not choices.chance(45):
        return tuple(axes)
    return tuple([axis - choices.pick((rank, rank, rank, 0)) for axis in axes])


def draw_small_shape(choices: Choices, rank: int, empty_percent: int) -> Shape:
    """Draws a shape of few elements that often has axes of size 1, and this often an empty one."""
    sizes = [choices.pick(_SIZES if rank < 4 else _SIZES_OF_MANY_AXES) for _ in range(rank)]
    if choices.chance(empty_percent):
        sizes[choices.pick(range(rank))] = 0
    return tuple(sizes)


class Rearranging(Family):
    """A drawn op whose output has only elements of its input, and which no axis is special to."""

    traits = Trait.EXACT | Trait.KEEPS_RANGE | Trait.SELECTS
    ranks: Sequence[int] = (1, 2, 2, 3, 3, 4)
    integers_since: int | None = 1
    empty_percent: int = 4
    """How often its input is empty where it is the main op."""
    misreadings: Sequence[Any] = ()
    parameters = Op.parameters
    elements_read = Op.elements_read

    def accepts(self, x: Tensor) -> bool:
        return 0 < len(x.shape) <= MOST_AXES

    def draw_shape(self, choices: Choices, rank: int) -> Shape:
        return draw_small_shape(choices, rank, self.empty_percent)


def read_axes(context: StepContext) -> str:
    """How a step lists its `axes`: "absent", "given", or "negative" if any counts from the end."""
    axes = context.attrs.get("axes")
    if axes is None:
        return "absent"
    return "negative" if min(axes, default=0) < 0 else "given"
