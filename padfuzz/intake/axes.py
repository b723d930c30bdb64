"""Guessing what each symbolic dimension of a model's inputs stands for."""

from __future__ import annotations

import enum
from collections.abc import Iterable

from padfuzz.intake.signature import Slot
from padfuzz.model.case import Case
from padfuzz.ops import OPS, ops_with
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.window.family import Window

_MOST_COLOURS = 4
"""A fixed axis of up to this size, beside two free ones, is taken for an image's channels."""


class Axis(enum.Enum):
    BATCH = enum.auto()
    CHANNELS = enum.auto()
    IMAGE = enum.auto()
    """A height or a width."""
    VOLUME = enum.auto()
    """One of three or more spatial axes."""
    SIGNAL = enum.auto()
    """The samples of a sound or of another series."""
    SEQUENCE = enum.auto()
    """Tokens, or frames of features."""


def axes_of(case: Case, slots: Iterable[Slot]) -> dict[str, Axis]:
    """The kind of each symbol. Where inputs share one, the input with the most axes tells it best."""
    slots = list(slots)
    axes: dict[str, Axis] = {}
    for slot in sorted(slots, key=lambda slot: -len(slot.dims or ())):
        dims = slot.dims or ()
        layout = _layout(case, slot, has_batch=Axis.BATCH in axes.values())
        named = [i for i, dim in enumerate(dims) if isinstance(dim, str) and "batch" in dim.lower()]
        if named and not any("[" in str(dims[i]) for i in named) and layout[named[0]] is not Axis.BATCH:
            # Time comes first, as recurrent ops have it, or the one axis is the batch.
            layout = [Axis.SEQUENCE if axis is Axis.BATCH else axis for axis in layout]
            layout[named[0]] = Axis.BATCH
        for dim, axis in zip(dims, layout, strict=True):
            if isinstance(dim, str):
                axes.setdefault(dim, axis)
    return {dim: axes[dim] for slot in slots for dim in slot.dims or () if isinstance(dim, str)}


def _layout(case: Case, slot: Slot, *, has_batch: bool) -> list[Axis]:
    """The kind of each axis of one input. `has_batch` says that another input has a symbolic batch."""
    dims = slot.dims or ()
    is_float = slot.dtype.kind not in "iub"
    if len(dims) == 0:
        return []
    if len(dims) == 1:
        # Whole numbers beside a batch are one for each sample, such as its length.
        return [Axis.SIGNAL if is_float else Axis.BATCH if has_batch else Axis.SEQUENCE]
    if len(dims) == 2:
        return [Axis.BATCH, Axis.SIGNAL if is_float else Axis.SEQUENCE]
    readers = [node.op for node in case.nodes if node.inputs[:1] == (slot.name,)]
    first, second, last = dims[0], dims[1], dims[-1]
    if isinstance(second, int) or any(isinstance(OPS.get(op), Window) for op in readers):
        channels_last = False
    elif len(dims) == 3 and isinstance(last, int):
        return [Axis.BATCH, Axis.SEQUENCE, Axis.CHANNELS]
    elif len(dims) == 3 and isinstance(first, int) and 1 < first <= _MOST_COLOURS:
        return [Axis.CHANNELS, Axis.IMAGE, Axis.IMAGE]
    else:
        ends_in_colours = isinstance(last, int) and last <= _MOST_COLOURS and isinstance(dims[2], str)
        channels_last = ends_in_colours or not ops_with(Trait.PERMUTES_AXES).isdisjoint(readers)
    count = len(dims) - 2
    spatial = [{1: Axis.SIGNAL, 2: Axis.IMAGE}.get(count, Axis.VOLUME)] * count
    return [Axis.BATCH, *spatial, Axis.CHANNELS] if channels_last else [Axis.BATCH, Axis.CHANNELS, *spatial]
