"""Clearing the fixed sizes that a static export may have left in the declarations of a dynamic model.

A target or a repair that trusted one would be right at one size only. So a fixed size of a value that is
computed from a symbolic input stands only if it is confirmed: either it can be worked out without knowing
the symbols, or it stays the same when each kind of symbol is made much larger.
"""

from __future__ import annotations

from collections.abc import Mapping

import onnx

from padfuzz.graphs.declarations import Feeds, size_of
from padfuzz.intake.axes import AxisKind, axes_of
from padfuzz.intake.invent import InputMaker
from padfuzz.intake.signature import GraphInput, sizes_in
from padfuzz.intake.trace import Dims, ShapeTrace, ShapeTracer
from padfuzz.model import walk

_FACTORS = (256, 16, 2)
"""A multiple keeps every divisor that the model needs. The first outgrows any total stride, and the others
are for a model that has a longest input."""


def open_varying_sizes(tracer: ShapeTracer, graph_inputs: Mapping[str, GraphInput], feeds: Feeds) -> set[str]:
    """Declares as unknown each fixed size that is not confirmed, and names the values that had one."""
    graph = tracer.model.graph
    dynamic = [
        graph_inputs[name]
        for name in feeds
        if any(isinstance(dim, str) for dim in graph_inputs[name].dims or ())
    ]
    if not dynamic:
        return set()
    varying = tracer.connections.reached_at_any_depth(graph_input.name for graph_input in dynamic)

    def with_fixed_sizes(*infos: onnx.ValueInfoProto) -> list[onnx.ValueInfoProto]:
        return [info for info in infos if info.name in varying and set(_declared(info)) - {None}]

    outputs = with_fixed_sizes(*graph.output)
    inner = with_fixed_sizes(*graph.value_info)
    nested = with_fixed_sizes(*walk.subgraph_declarations(graph.node))
    if not (outputs or inner or nested):
        return set()
    without_symbols = _trace_at(tracer, dynamic, feeds, {})
    enlarged = _enlarged_traces(tracer, dynamic, feeds)
    opened = set()
    for infos in (outputs, inner, nested):
        for info in infos:
            is_nested = infos is nested
            certain = _traced(without_symbols, info, nested=is_nested)
            found = [_traced(traces, info, nested=is_nested) for traces in enlarged]
            declared = _declared(info)
            # An output is part of the model's interface. If its author left some size of it open, the
            # others were fixed on purpose, and stand unless they are contradicted.
            is_trusted = infos is outputs and None in declared
            for axis, size in enumerate(declared):
                if size is None or size in certain[axis]:
                    continue
                permitted = [dims[axis] for dims in found]
                if is_trusted:
                    permitted = [sizes for sizes in permitted if sizes]  # An empty range contradicts nothing.
                if not all(size in sizes for sizes in permitted):
                    info.type.tensor_type.shape.dim[axis].ClearField("value")
                    opened.add(info.name)
    return opened


def _declared(info: onnx.ValueInfoProto) -> Dims:
    return tuple(map(size_of, info.type.tensor_type.shape.dim))


def _traced(readings: list[ShapeTrace], info: onnx.ValueInfoProto, *, nested: bool) -> list[range]:
    """For each declared axis, the sizes that the spec permits. The range is empty where that is not known."""
    rank = len(_declared(info))
    shapes = []
    for trace in readings:
        outer, inner = trace.tensor_types.get(info.name), trace.inner.get(info.name)
        tensor_type = (inner or outer) if nested else (outer or inner)
        if tensor_type is None or tensor_type.dims is None or len(tensor_type.dims) != rank:
            return [range(0)] * rank
        shapes.append(tensor_type.dims)
    return [
        range(0) if a is None or b is None else range(min(a, b), max(a, b) + 1)
        for a, b in zip(shapes[0], shapes[-1], strict=True)
    ]


def _trace_at(
    tracer: ShapeTracer, graph_inputs: list[GraphInput], feeds: Feeds, sizes: Mapping[str, int]
) -> list[ShapeTrace]:
    """The traces with the least and the greatest sizes that the spec permits, or one if those are equal.

    A symbol that is not in `sizes` is unknown.
    """
    shapes = {
        s.name: tuple(d if isinstance(d, int) else sizes.get(d) for d in s.dims or ()) for s in graph_inputs
    }
    changed = {name: shape for name, shape in shapes.items() if shape != feeds[name].shape}
    least = tracer.trace(feeds, min, shapes=changed)
    return [least, tracer.trace(feeds, max, shapes=changed)] if least.picked else [least]


def _enlarged_traces(
    tracer: ShapeTracer, graph_inputs: list[GraphInput], feeds: Feeds
) -> list[list[ShapeTrace]]:
    """For the batch, the channels and the lengths in turn, the traces at the largest valid multiple."""
    sizes = sizes_in(
        {graph_input.name: graph_input for graph_input in graph_inputs},
        {graph_input.name: feeds[graph_input.name] for graph_input in graph_inputs},
    )
    input_maker = InputMaker(tracer.case, graph_inputs)
    axes = axes_of(
        tracer.case,
        [graph_input for graph_input in graph_inputs if input_maker.role(graph_input) != "structure"],
    )
    lengths = set(AxisKind) - {AxisKind.BATCH, AxisKind.CHANNELS}
    found = []
    for kinds in ({AxisKind.BATCH}, {AxisKind.CHANNELS}, lengths):
        if symbols := [symbol for symbol, axis in axes.items() if axis in kinds]:
            for factor in _FACTORS:
                larger = sizes | {symbol: max(1, sizes[symbol]) * factor for symbol in symbols}
                readings = _trace_at(tracer, graph_inputs, feeds, larger)
                if not readings[0].problems:
                    break
            found.append(readings)
    return found
