"""Choosing a second size for a dynamic model: a batch of 2, and odd lengths near the first ones.

Each group of dimensions moves in turn to the nearest size at which the model is valid. So a dimension that
the model pins, such as its channels, does not keep the others from moving.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import limits
from padfuzz.intake.axes import AxisKind, axes_of
from padfuzz.intake.dry_run import DryRunner
from padfuzz.intake.invent import InputMaker, element_count
from padfuzz.intake.signature import GraphInput, Shape, sizes_in, spell_sizes
from padfuzz.intake.sizes import needs_dry_run, shape_at
from padfuzz.intake.trace import ShapeTracer

_NEAR = 4
"""Within this distance an odd size comes before an even one."""
_STRIDES = (18, 20, 24, 25, 28, 30, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 224, 256, 320, 512)
_STEPS = (*range(1, 17), *_STRIDES)
"""Every distance up to 16, then the usual strides and patch sizes."""
_DRY_RUN_STEPS = (1, 2, 3, 32, 64)
"""A run of onnxruntime is slow, so it is asked only about the nearest sizes and the usual strides."""


class SecondSizeChooser:
    """Finds a second size at which a dynamic model is valid, and makes a set of inputs for it.

    `first` is a set of inputs at the first size, of which `given` names the user's own. The symbols in
    `fixed` were set with --shape, and stay.
    """

    def __init__(
        self,
        tracer: ShapeTracer,
        dry_runner: DryRunner,
        graph_inputs: Mapping[str, GraphInput],
        fixed: Collection[str],
        first: Feeds,
        given: Collection[str],
    ) -> None:
        self.tracer = tracer
        self.dry_runner = dry_runner
        self.first = first
        self.given = given
        self.graph_inputs = {name: graph_inputs[name] for name in first}
        self.sizes = sizes_in(graph_inputs, first)
        self.axes = axes_of(tracer.case, self.graph_inputs.values())
        self.input_maker = InputMaker(
            tracer.case, [self.graph_inputs[name] for name in first if name not in given]
        )
        # An input that decides a shape keeps its value, and an empty one has none to repeat.
        kept = [
            s
            for s in self.graph_inputs.values()
            if self.input_maker.role(s) == "structure" or not first[s.name].size
        ]
        pinned = {*fixed, *(dim for graph_input in kept for dim in graph_input.dims or ())}
        self.free = [symbol for symbol in self.axes if symbol not in pinned]
        self.forgiven: set[str] = set()
        """The nodes that have a problem at the first size too, which thus says nothing of the size."""
        self.uses_dry_runs = False
        """A trace cannot show that a size is valid, so onnxruntime is asked too."""
        self.refused: list[Mapping[str, int]] = []
        """The sizes that were passed over only because onnxruntime did not run them."""

    def sets(self, notices: list[str]) -> list[Feeds]:
        """One set of inputs, or none if the model has no other valid size."""
        if not self.free:
            return []
        trace = self.tracer.trace(self.first)
        self.forgiven = {problem.node for problem in trace.problems}
        # Whole numbers of the user's may be lengths or positions that suit only their own size.
        has_counts = any(self.first[name].dtype in (np.int32, np.int64) for name in self.given)
        if has_counts or needs_dry_run(self.tracer, trace):
            self.uses_dry_runs = self.dry_runner.runs(self.first)
        sizes = dict(self.sizes)
        for group in self._groups(by_position=True):
            sizes = self._moved(group, sizes)
        # Dimensions that cannot move alone may have to stay equal, as the sides of a square do.
        for group in self._groups(by_position=False):
            unmoved = [symbol for symbol in group if sizes[symbol] == self.sizes[symbol]]
            if unmoved and unmoved not in self._groups(by_position=True):
                sizes = self._moved(unmoved, sizes)
        if self.refused:
            notices.append(
                f"onnxruntime does not run the model at {spell_sizes(self.refused[0])}, so that size "
                "is taken to be invalid. To try it, set it with --shape."
            )
        if sizes == self.sizes:
            notices.append(f"Found no other valid size for {', '.join(self.free)}, so only one is tried.")
            return []
        notices.append(f"The second size is {spell_sizes({symbol: sizes[symbol] for symbol in self.free})}.")
        return [self._feeds(sizes)]

    def _groups(self, *, by_position: bool) -> list[list[str]]:
        """The free symbols that move together, the batch first: those of one size, and at one position."""
        positions = {
            dim: position - len(graph_input.dims or ())
            for graph_input in self.graph_inputs.values()
            for position, dim in enumerate(graph_input.dims or ())
        }
        groups = defaultdict[tuple[int, ...], list[str]](list)
        for symbol in sorted(self.free, key=lambda symbol: self.axes[symbol] is not AxisKind.BATCH):
            is_batch = self.axes[symbol] is AxisKind.BATCH
            position = positions[symbol] if by_position and not is_batch else 0
            groups[is_batch, self.sizes[symbol], position].append(symbol)
        return list(groups.values())

    def _moved(self, group: list[str], sizes: dict[str, int]) -> dict[str, int]:
        """The sizes with this group at its best other size, or as they are if it has none."""
        for size in self._candidates(group[0], sizes):
            moved = sizes | dict.fromkeys(group, size)
            if self._is_valid(moved):
                return moved
        return sizes

    def _candidates(self, symbol: str, sizes: Mapping[str, int]) -> list[int]:
        """The other sizes to try for a symbol, the best first."""
        size = self.sizes[symbol]
        if self.axes[symbol] is AxisKind.BATCH:
            return [3 if size == 2 else 2]
        steps = _DRY_RUN_STEPS if self.uses_dry_runs else _STEPS
        near = [size + sign * step for step in steps for sign in (1, -1) if size + sign * step > 1]
        taken = {other for name, other in sizes.items() if other != self.sizes[name]}

        def rank(candidate: int) -> tuple[bool, bool]:
            # A size that another axis has just taken comes late, so that height and width differ.
            return candidate in taken, not (candidate % 2 and abs(candidate - size) <= _NEAR)

        return sorted(near, key=rank)

    def _is_valid(self, sizes: Mapping[str, int]) -> bool:
        shapes = {name: shape_at(graph_input, sizes) for name, graph_input in self.graph_inputs.items()}
        if element_count(shapes) > limits.MADE_UP_ELEMENTS:
            return False
        changed = {name: shape for name, shape in shapes.items() if shape != self.first[name].shape}
        trace = self.tracer.trace(self.first, shapes=changed, stop_unless=self.forgiven)
        if any(problem.node not in self.forgiven for problem in trace.problems):
            return False
        if self.uses_dry_runs and not self.dry_runner.runs(self._feeds(sizes)):
            self.refused.append(sizes)
            return False
        return True

    def _feeds(self, sizes: Mapping[str, int]) -> Feeds:
        """The inputs at these sizes. The user's own are repeated or cut, and the others made up anew."""
        shapes = {name: shape_at(graph_input, sizes) for name, graph_input in self.graph_inputs.items()}
        feeds = self.input_maker.one_set(shapes)
        for name in self.given:
            dims = self.graph_inputs[name].dims or ()
            batch = [
                i for i, dim in enumerate(dims) if isinstance(dim, str) and self.axes[dim] is AxisKind.BATCH
            ]
            feeds[name] = _tiled(self.first[name], shapes[name], batch[0] if batch else None)
        return {name: feeds[name] for name in self.first}


def _tiled(values: np.ndarray, shape: Shape, batch_axis: int | None) -> np.ndarray:
    """The values, repeated or cut to the shape. Added samples are shifted, so that they are not copies."""
    result = values
    for axis, size in enumerate(shape):
        if size != values.shape[axis]:
            result = np.take(result, np.arange(size), axis, mode="wrap")
    if batch_axis is not None and len(shape) > 1:
        samples = np.moveaxis(result, batch_axis, 0)
        longest = int(np.argmax(samples.shape[1:]))
        for sample in range(values.shape[batch_axis], len(samples)):
            samples[sample] = np.roll(samples[sample], sample, longest)
    return result
