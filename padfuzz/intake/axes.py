"""Guessing what each symbolic dimension of a model's inputs stands for."""

from __future__ import annotations

import enum
from collections.abc import Iterable

from padfuzz.intake.signature import GraphInput
from padfuzz.model.case import Case
from padfuzz.ops import OPS, ops_with
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.window.family import Window

_MOST_COLOURS = 4
"""A fixed axis of up to this size, beside two free ones, is taken for an image's channels."""


class AxisKind(enum.Enum):
    """What an axis of a graph input stands for."""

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


def axes_of(case: Case, graph_inputs: Iterable[GraphInput]) -> dict[str, AxisKind]:
    """The kind of each symbol. Where inputs share one, the input with the most axes tells it best."""
    graph_inputs = list(graph_inputs)
    axes: dict[str, AxisKind] = {}
    for graph_input in sorted(graph_inputs, key=lambda graph_input: -len(graph_input.dims or ())):
        dims = graph_input.dims or ()
        layout = _layout(case, graph_input, has_batch=AxisKind.BATCH in axes.values())
        named = [i for i, dim in enumerate(dims) if isinstance(dim, str) and "batch" in dim.lower()]
        # A symbol such as `batch_in[2]` is padfuzz's own name for an axis of the input `batch_in`.
        named_by_user = bool(named) and not any("[" in str(dims[i]) for i in named)
        if named_by_user and layout[named[0]] is not AxisKind.BATCH:
            # Time comes first, as recurrent ops have it, or the one axis is the batch.
            layout = [AxisKind.SEQUENCE if axis is AxisKind.BATCH else axis for axis in layout]
            layout[named[0]] = AxisKind.BATCH
        for dim, axis in zip(dims, layout, strict=True):
            if isinstance(dim, str):
                axes.setdefault(dim, axis)
    return {
        dim: axes[dim]
        for graph_input in graph_inputs
        for dim in graph_input.dims or ()
        if isinstance(dim, str)
    }


def _layout(case: Case, graph_input: GraphInput, *, has_batch: bool) -> list[AxisKind]:
    """The kind of each axis of one input. `has_batch` says that another input has a symbolic batch."""
    dims = graph_input.dims or ()
    is_float = graph_input.dtype.kind not in "iub"
    if len(dims) == 0:
        return []
    if len(dims) == 1:
        if is_float:
            return [AxisKind.SIGNAL]
        # Whole numbers beside a batch are one for each sample, such as its length.
        return [AxisKind.BATCH if has_batch else AxisKind.SEQUENCE]
    if len(dims) == 2:
        return [AxisKind.BATCH, AxisKind.SIGNAL if is_float else AxisKind.SEQUENCE]
    readers = [node.op for node in case.nodes if node.inputs[:1] == (graph_input.name,)]
    first, second, last = dims[0], dims[1], dims[-1]
    if isinstance(second, int) or any(isinstance(OPS.get(op), Window) for op in readers):
        channels_last = False
    elif len(dims) == 3 and isinstance(last, int):
        return [AxisKind.BATCH, AxisKind.SEQUENCE, AxisKind.CHANNELS]
    elif len(dims) == 3 and isinstance(first, int) and 1 < first <= _MOST_COLOURS:
        return [AxisKind.CHANNELS, AxisKind.IMAGE, AxisKind.IMAGE]
    else:
        ends_in_colours = isinstance(last, int) and last <= _MOST_COLOURS and isinstance(dims[2], str)
        channels_last = ends_in_colours or not ops_with(Trait.PERMUTES_AXES).isdisjoint(readers)
    count = len(dims) - 2  # All the axes but the batch and the channels are spatial.
    spatial = [{1: AxisKind.SIGNAL, 2: AxisKind.IMAGE}.get(count, AxisKind.VOLUME)] * count
    return (
        [AxisKind.BATCH, *spatial, AxisKind.CHANNELS]
        if channels_last
        else [AxisKind.BATCH, AxisKind.CHANNELS, *spatial]
    )
