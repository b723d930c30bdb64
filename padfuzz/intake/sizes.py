"""Choosing sizes for symbolic dimensions at which the model is valid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping

from padfuzz.errors import InputsNeeded
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import limits
from padfuzz.intake.axes import AxisKind, axes_of
from padfuzz.intake.dry_run import DryRunner
from padfuzz.intake.invent import InputMaker, element_count
from padfuzz.intake.signature import GraphInput, Shape, spell_sizes
from padfuzz.intake.trace import ShapeTrace, ShapeTracer
from padfuzz.model.case import Node
from padfuzz.ops import CONSTANT, OPS, operand_roles
from padfuzz.ops.window.family import Window, weight_slot

# Roomy sizes first; the rest are for models that fit one size only, as a flatten before a Gemm does.
_ROOMY = (8, 16, 32, 64, 128, 224, 256)
_OF_KNOWN_NETWORKS = (96, 112, 227, 299, 320, 384, 416, 448, 512, 640, 1024)
_SPATIAL = (*_ROOMY, *range(1, 65), *_OF_KNOWN_NETWORKS)
_BATCHES = (1, 2, 4)  # A few models split their batch in two or in four.
_REALISTIC = {
    AxisKind.IMAGE: (224, 256, 225, 257, 192, 160, 128, 96, 64, 32),
    AxisKind.VOLUME: (32, 64, 33, 65, 48, 24, 32, 24, 16, 16),
    AxisKind.SIGNAL: (4096, 4800, 8000, 16000, 2048, 1024, 512, 256, 128, 64),
    AxisKind.SEQUENCE: (48, 64, 32, 49, 24, 24, 16, 16, 12, 12),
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


def shape_at(graph_input: GraphInput, sizes: Mapping[str, int]) -> Shape:
    """The shape of a graph input when its symbols have these sizes."""
    return tuple(dim if isinstance(dim, int) else sizes[dim] for dim in graph_input.dims or ())


def _weights_of(node: Node) -> str:
    """The name of a window op's weights. It is empty for a pool."""
    position = weight_slot(node)
    return node.inputs[position] if position < len(node.inputs) else ""


def _channels(tracer: ShapeTracer) -> list[int]:
    """The numbers of channels to try: what the first two convolutions expect, then 3 and 1."""
    case = tracer.case
    counts: list[int] = []
    constants = case.initializers | {
        n.outputs[0]: n.attrs.get("value") for n in case.nodes if n.op == CONSTANT
    }
    for node in case.nodes:
        op = OPS.get(node.op)
        if isinstance(op, Window):
            shape: Shape = getattr(constants.get(_weights_of(node)), "shape", ())
            if len(shape) > 2:
                counts.append(op.input_channels(node.attrs, shape) or 0)
    return [count for count in dict.fromkeys([*counts[:2], 3, 1]) if count > 0]


def _candidates(
    tracer: ShapeTracer, axes: Mapping[str, AxisKind], *, realistic: bool
) -> Iterator[dict[str, int]]:
    """Sizes for each symbol, the best first. Some may repeat."""
    lengths: list[dict[AxisKind, int]] = []
    if realistic:
        columns = zip(*_REALISTIC.values(), strict=True)
        lengths += [dict(zip(_REALISTIC, column, strict=True)) for column in columns]
        # Axes that were taken for different kinds may have to be equal, as an image's and its mask's.
        lengths += [dict.fromkeys(_REALISTIC, size) for size in _REALISTIC[AxisKind.IMAGE]]
    lengths += [dict.fromkeys(_REALISTIC, size) for size in _SPATIAL]
    channels = _channels(tracer)
    # What was taken for a sequence may be the channels.
    lengths += [dict.fromkeys(_REALISTIC, _SPATIAL[0]) | {AxisKind.SEQUENCE: count} for count in channels]
    for batch, count, length in itertools.product(_BATCHES, channels, lengths):
        by_kind = length | {AxisKind.BATCH: batch, AxisKind.CHANNELS: count}
        yield {symbol: by_kind[axis] for symbol, axis in axes.items()}


def _cost(tracer: ShapeTracer, trace: ShapeTrace, computed: set[str]) -> float:
    """The share of what a realistic size may cost. `computed` names the values that are not constants."""
    sizes = {
        name: tensor_type.size
        for name, tensor_type in trace.tensor_types.items()
        if name in computed and tensor_type.size < math.inf
    }
    products = 0.0
    for node in tracer.case.nodes:
        if isinstance(OPS.get(node.op), Window):
            weights = trace.tensor_types.get(_weights_of(node))
            if weights and weights.dims and weights.size < math.inf:
                products += sizes.get(node.outputs[0], 0) * weights.size / (weights.dims[0] or 1)
    return max(sum(sizes.values()) / _MOST_ELEMENTS, products / _MOST_PRODUCTS)


class SizeChooser:
    """Finds sizes for the symbols of the inputs that are made up.

    `fixed` has the symbols that are already set, and `feeds` the model's other inputs.
    """

    def __init__(
        self,
        tracer: ShapeTracer,
        dry_runner: DryRunner,
        input_maker: InputMaker,
        fixed: Mapping[str, int],
        feeds: Feeds,
    ) -> None:
        self.tracer = tracer
        self.dry_runner = dry_runner
        self.input_maker = input_maker
        self.fixed = fixed
        self.feeds = feeds | input_maker.operands()
        for graph_input in input_maker.graph_inputs:
            if graph_input.dims is None:
                name = graph_input.name
                raise InputsNeeded(
                    f"The input {name!r} declares no shape.", f"Give one, as in --shape {name}=1x3x8x8."
                )
        self.axes = {
            k: axis for k, axis in axes_of(tracer.case, input_maker.graph_inputs).items() if k not in fixed
        }

    def shapes(self, sizes: Mapping[str, int]) -> dict[str, Shape]:
        """The shape of each input to make up, when the free symbols have these sizes."""
        return {
            graph_input.name: shape_at(graph_input, {**self.fixed, **sizes})
            for graph_input in self.input_maker.graph_inputs
        }

    def choose(self, *, realistic: bool) -> dict[str, int]:
        """The first sizes at which the model is valid: small ones, or else those of real use."""
        if not self.axes:
            return {}
        first: tuple[dict[str, int], ShapeTrace] | None = None
        unconfirmed: list[dict[str, int]] = []  # The trace shows no problem, but onnxruntime refuses them.
        costly: list[tuple[float, dict[str, int]]] = []  # They are valid, but too large to audit quickly.
        computed = self.tracer.connections.reached_from(
            graph_input.name for graph_input in self.input_maker.graph_inputs
        )
        for sizes, trace in self._traces(realistic=realistic):
            first = first or (sizes, trace)
            if trace.problems:
                continue
            if not realistic:
                return sizes
            cost = _cost(self.tracer, trace, computed)
            if cost > 1:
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
            # onnx's inference refuses a few mistakes of exporters that runtimes forgive, at any size.
            if trace.problems[0].breaks_rule and self._runs(sizes):
                return sizes
            problem = f"with {spell_sizes(sizes)}, {trace.problems[0].message}"
        raise InputsNeeded(
            f"Found no sizes for {', '.join(self.axes)} at which the model is valid ({problem}).",
            "Set them with --shape.",
        )

    def _traces(self, *, realistic: bool) -> Iterator[tuple[dict[str, int], ShapeTrace]]:
        """Each candidate with its trace, until the search has used up its budget."""
        seen = set[Shape]()
        steps = 0
        for sizes in _candidates(self.tracer, self.axes, realistic=realistic):
            key = tuple(sizes.values())
            shapes = self.shapes(sizes)
            if key in seen or element_count(shapes) > limits.MADE_UP_ELEMENTS:
                continue
            seen.add(key)
            unknown = {name: shape for name, shape in shapes.items() if name not in self.feeds}
            trace = self.tracer.trace(self.feeds, shapes=unknown, stop_unless=())
            yield sizes, trace
            steps += len(trace.tensor_types) - len(self.tracer.case.initializers)
            if steps > _MOST_STEPS:
                return

    def _runs(self, sizes: Mapping[str, int]) -> bool:
        return self.dry_runner.runs(self.input_maker.one_set(self.shapes(sizes)) | self.feeds)


def needs_dry_run(tracer: ShapeTracer, trace: ShapeTrace) -> bool:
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
