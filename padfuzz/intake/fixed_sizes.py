"""Fixed sizes in the declarations of a dynamic model, which may be left over from a static export.

A target or a repair that trusted one would be right at one size only. So a fixed size of a value that is
computed from a symbolic input stands only if it is confirmed: either it can be worked out without knowing
the symbols, or it stays the same when each kind of symbol is made much larger.
"""

from __future__ import annotations

from collections.abc import Mapping

import onnx

from padfuzz.graphs.declarations import Feeds, size_of
from padfuzz.intake.axes import Axis, axes_of
from padfuzz.intake.invent import Inventor
from padfuzz.intake.signature import Slot, sizes_in
from padfuzz.intake.trace import Dims, Trace, Tracer
from padfuzz.model import walk

_FACTORS = (256, 16, 2)
"""A multiple keeps every divisor that the model needs. The first outgrows any total stride, and the others
are for a model that has a longest input."""


def open_varying_sizes(tracer: Tracer, slots: Mapping[str, Slot], feeds: Feeds) -> set[str]:
    """Declares as unknown each fixed size that is not confirmed, and names the values that had one."""
    graph = tracer.model.graph
    dynamic = [slots[name] for name in feeds if any(isinstance(dim, str) for dim in slots[name].dims or ())]
    if not dynamic:
        return set()
    varying = tracer.connections.reached_at_any_depth(slot.name for slot in dynamic)

    def with_fixed_sizes(*infos: onnx.ValueInfoProto) -> list[onnx.ValueInfoProto]:
        return [info for info in infos if info.name in varying and set(_declared(info)) - {None}]

    outputs, inner = with_fixed_sizes(*graph.output), with_fixed_sizes(*graph.value_info)
    nested = with_fixed_sizes(*walk.subgraph_declarations(graph.node))
    if not (outputs or inner or nested):
        return set()
    without_symbols = _trace_at(tracer, dynamic, feeds, {})
    enlarged = _enlarged_traces(tracer, dynamic, feeds)
    opened = set()
    for infos in (outputs, inner, nested):
        for info in infos:
            declared = _declared(info)
            certain, *found = (_traced(t, info, nested=infos is nested) for t in (without_symbols, *enlarged))
            # An output is part of the model's interface. If its author left some size of it open, the
            # others were fixed on purpose, and stand unless they are contradicted.
            is_trusted = infos is outputs and None in declared
            for axis, size in enumerate(declared):
                sizes = {dims[axis] for dims in found}
                if size is None or size in certain[axis] or all(size in options for options in sizes):
                    continue
                if is_trusted and all(size in options or not options for options in sizes):
                    continue
                info.type.tensor_type.shape.dim[axis].ClearField("value")
                opened.add(info.name)
    return opened


def _declared(info: onnx.ValueInfoProto) -> Dims:
    return tuple(map(size_of, info.type.tensor_type.shape.dim))


def _traced(readings: list[Trace], info: onnx.ValueInfoProto, *, nested: bool) -> list[range]:
    """For each declared axis, the sizes that the spec permits. The range is empty where that is not known."""
    rank = len(_declared(info))
    shapes = []
    for trace in readings:
        outer, inner = trace.forms.get(info.name), trace.inner.get(info.name)
        form = (inner or outer) if nested else (outer or inner)
        if form is None or form.dims is None or len(form.dims) != rank:
            return [range(0)] * rank
        shapes.append(form.dims)
    return [
        range(0) if a is None or b is None else range(min(a, b), max(a, b) + 1)
        for a, b in zip(shapes[0], shapes[-1], strict=True)
    ]


def _trace_at(tracer: Tracer, slots: list[Slot], feeds: Feeds, sizes: Mapping[str, int]) -> list[Trace]:
    """By the least and the greatest sizes that the spec permits. A symbol not in `sizes` is unknown."""
    shapes = {s.name: tuple(d if isinstance(d, int) else sizes.get(d) for d in s.dims or ()) for s in slots}
    changed = {name: shape for name, shape in shapes.items() if shape != feeds[name].shape}
    least = tracer.trace(feeds, min, shapes=changed)
    return [least, tracer.trace(feeds, max, shapes=changed)] if least.picked else [least]


def _enlarged_traces(tracer: Tracer, slots: list[Slot], feeds: Feeds) -> list[list[Trace]]:
    """For the batch, the channels and the lengths in turn, the traces at the largest valid multiple."""
    sizes = sizes_in({slot.name: slot for slot in slots}, {slot.name: feeds[slot.name] for slot in slots})
    roles = Inventor(tracer.case, slots)
    axes = axes_of(tracer.case, [slot for slot in slots if roles.role(slot) != "structure"])
    lengths = set(Axis) - {Axis.BATCH, Axis.CHANNELS}
    found = []
    for kinds in ({Axis.BATCH}, {Axis.CHANNELS}, lengths):
        if symbols := [symbol for symbol, axis in axes.items() if axis in kinds]:
            for factor in _FACTORS:
                larger = sizes | {symbol: max(1, sizes[symbol]) * factor for symbol in symbols}
                readings = _trace_at(tracer, slots, feeds, larger)
                if not readings[0].problems:
                    break
            found.append(readings)
    return found
