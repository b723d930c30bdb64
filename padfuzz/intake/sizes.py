"""Choosing sizes for symbolic dimensions at which the model is valid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping

from padfuzz.errors import InputError
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import limits
from padfuzz.intake.axes import Axis, axes_of
from padfuzz.intake.dry_run import DryRunner
from padfuzz.intake.invent import Inventor, element_count
from padfuzz.intake.signature import Shape, Slot, spell_sizes
from padfuzz.intake.trace import Trace, Tracer
from padfuzz.ops import CONSTANT, OPS, operand_roles
from padfuzz.ops.window.family import Window, weight_slot

# Roomy sizes first; the rest are for models that fit one size only, as a flatten before a Gemm does.
_SPATIAL = (
    8,
    16,
    32,
    64,
    128,
    224,
    256,
    *range(1, 65),
    96,
    112,
    227,
    299,
    320,
    384,
    416,
    448,
    512,
    640,
    1024,
)
_BATCHES = (1, 2, 4)
_REALISTIC = {
    Axis.IMAGE: (224, 256, 225, 257, 192, 160, 128, 96, 64, 32),
    Axis.VOLUME: (32, 64, 33, 65, 48, 24, 32, 24, 16, 16),
    Axis.SIGNAL: (4096, 4800, 8000, 16000, 2048, 1024, 512, 256, 128, 64),
    Axis.SEQUENCE: (48, 64, 32, 49, 24, 24, 16, 16, 12, 12),
}
"""The usual size first, then usual sizes with other divisors, then smaller ones for a costly model.
A model with several kinds of axis takes a column at a time."""
_MOST_ELEMENTS = 50_000_000
_MOST_PRODUCTS = 8_000_000_000
"""What a realistic size may cost, in all values and in the multiplications of convolutions. An audit keeps
every value in memory. ResNet-50 at 224 fits, with 4 billion multiplications."""
_MOST_STEPS = 50_000
"""Nodes traced in one search, which take some seconds."""
_MOST_RUNS = 4
"""Sizes that onnxruntime is asked about. If it runs none, it probably cannot run the model at all."""


def shape_at(slot: Slot, sizes: Mapping[str, int]) -> Shape:
    return tuple(dim if isinstance(dim, int) else sizes[dim] for dim in slot.dims or ())


def _channels(tracer: Tracer) -> list[int]:
    """What the first convolutions expect, then common counts."""
    case, counts = tracer.case, list[int]()
    constants = case.initializers | {
        n.outputs[0]: n.attrs.get("value") for n in case.nodes if n.op == CONSTANT
    }
    for node in case.nodes:
        if isinstance(op := OPS.get(node.op), Window) and (slot := weight_slot(node)) < len(node.inputs):
            shape: Shape = getattr(constants.get(node.inputs[slot]), "shape", ())
            counts += [op.input_channels(node.attrs, shape) or 0] if len(shape) > 2 else []
    return [count for count in dict.fromkeys([*counts[:2], 3, 1]) if count > 0]


def _candidates(tracer: Tracer, axes: Mapping[str, Axis], *, realistic: bool) -> Iterator[dict[str, int]]:
    """Sizes for each symbol, the best first. Some may repeat."""
    lengths: list[dict[Axis, int]] = []
    if realistic:
        columns = zip(*_REALISTIC.values(), strict=True)
        lengths += [dict(zip(_REALISTIC, column, strict=True)) for column in columns]
        # Axes that were taken for different kinds may have to be equal, as an image's and its mask's.
        lengths += [dict.fromkeys(_REALISTIC, size) for size in _REALISTIC[Axis.IMAGE]]
    lengths += [dict.fromkeys(_REALISTIC, size) for size in _SPATIAL]
    channels = _channels(tracer)
    # What was taken for a sequence may be the channels.
    lengths += [dict.fromkeys(_REALISTIC, _SPATIAL[0]) | {Axis.SEQUENCE: count} for count in channels]
    for batch, count, length in itertools.product(_BATCHES, channels, lengths):
        by_kind = length | {Axis.BATCH: batch, Axis.CHANNELS: count}
        yield {symbol: by_kind[axis] for symbol, axis in axes.items()}


def _cost(tracer: Tracer, trace: Trace, computed: set[str]) -> float:
    """The share of what a realistic size may cost. `computed` names the values that are not constants."""
    sizes = {
        name: form.size for name, form in trace.forms.items() if name in computed and form.size < math.inf
    }
    products = 0.0
    for node in tracer.case.nodes:
        if isinstance(OPS.get(node.op), Window) and (slot := weight_slot(node)) < len(node.inputs):
            weights = trace.forms.get(node.inputs[slot])
            if weights and weights.dims and weights.size < math.inf:
                products += sizes.get(node.outputs[0], 0) * weights.size / (weights.dims[0] or 1)
    return max(sum(sizes.values()) / _MOST_ELEMENTS, products / _MOST_PRODUCTS)


class SizeChooser:
    """Finds sizes for the symbols of the inputs that are made up.

    `fixed` has the symbols that are already set, and `feeds` the model's other inputs.
    """

    def __init__(
        self,
        tracer: Tracer,
        dry_runner: DryRunner,
        inventor: Inventor,
        fixed: Mapping[str, int],
        feeds: Feeds,
    ) -> None:
        self.tracer, self.dry_runner, self.inventor, self.fixed = tracer, dry_runner, inventor, fixed
        self.feeds = feeds | inventor.operands()
        for slot in inventor.slots:
            if slot.dims is None:
                raise InputError(
                    f"The input {slot.name!r} declares no shape. Give one, as in --shape {slot.name}=1x3x8x8."
                )
        self.axes = {k: axis for k, axis in axes_of(tracer.case, inventor.slots).items() if k not in fixed}

    def shapes(self, sizes: Mapping[str, int]) -> dict[str, Shape]:
        return {slot.name: shape_at(slot, {**self.fixed, **sizes}) for slot in self.inventor.slots}

    def choose(self, *, realistic: bool) -> dict[str, int]:
        """The first sizes at which the model is valid: small ones, or else those of real use."""
        if not self.axes:
            return {}
        first: tuple[dict[str, int], Trace] | None = None
        unconfirmed: list[dict[str, int]] = []
        costly: list[tuple[float, dict[str, int]]] = []
        computed = self.tracer.connections.reached_from(slot.name for slot in self.inventor.slots)
        for sizes, trace in self._traces(realistic=realistic):
            first = first or (sizes, trace)
            if trace.problems:
                continue
            if not realistic:
                return sizes
            if (cost := _cost(self.tracer, trace, computed)) > 1:
                costly.append((cost, sizes))
            elif not needs_dry_run(self.tracer, trace) or self._runs(sizes):
                return sizes
            else:
                unconfirmed.append(sizes)
                if len(unconfirmed) == _MOST_RUNS:
                    break
        if unconfirmed:
            # The small size is a last try, for a model whose lengths have a limit that no trace shows.
            small = self.choose(realistic=False)
            return small if self._runs(small) else unconfirmed[0]
        if costly:
            return min(costly, key=lambda pair: pair[0])[1]
        problem = "the inputs would be past the limit of made-up elements"
        if first:
            sizes, trace = first
            # onnx's inference refuses a few slips of exporters that runtimes forgive, at any size.
            if trace.problems[0].breaks_rule and self._runs(sizes):
                return sizes
            problem = f"with {spell_sizes(sizes)}, {trace.problems[0].message}"
        raise InputError(
            f"Found no sizes for {', '.join(self.axes)} at which the model is valid ({problem}). "
            "Set them with --shape."
        )

    def _traces(self, *, realistic: bool) -> Iterator[tuple[dict[str, int], Trace]]:
        seen, steps = set[Shape](), 0
        for sizes in _candidates(self.tracer, self.axes, realistic=realistic):
            key, shapes = tuple(sizes.values()), self.shapes(sizes)
            if key in seen or element_count(shapes) > limits.MADE_UP_ELEMENTS:
                continue
            seen.add(key)
            unknown = {name: shape for name, shape in shapes.items() if name not in self.feeds}
            trace = self.tracer.trace(self.feeds, shapes=unknown, stop_unless=())
            yield sizes, trace
            steps += len(trace.forms) - len(self.tracer.case.initializers)
            if steps > _MOST_STEPS:
                return

    def _runs(self, sizes: Mapping[str, int]) -> bool:
        return self.dry_runner.runs(self.inventor.one_set(self.shapes(sizes)) | self.feeds)


def needs_dry_run(tracer: Tracer, trace: Trace) -> bool:
    """Whether the model may be invalid though its trace shows no problem.

    Either some size is not known, or an op takes indices that are not constant and may be out of range.
    """
    for node in tracer.case.nodes:
        roles = operand_roles(node.op)
        for position in roles.get("index", ()):
            name = node.inputs[position] if position < len(node.inputs) else ""
            if name and name not in trace.values:
                return True
    return not tracer.is_complete(trace)
