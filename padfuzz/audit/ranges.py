"""Whether a latent fault is kept from showing by the model itself, or only by the inputs at hand."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from padfuzz.audit.examiner import Fault, judge
from padfuzz.audit.part import Part
from padfuzz.graphs.network import Nodes
from padfuzz.judge.flow import Flow
from padfuzz.judge.target import Target
from padfuzz.model.plan import SIGNS
from padfuzz.ops import ops_with, output_range
from padfuzz.ops.core.traits import Trait


class Range(NamedTuple):
    """The bounds within which a value lies, whatever the model's inputs are."""

    low: float = -math.inf
    high: float = math.inf
    sources: frozenset[int] = frozenset()
    """The nodes that set them."""


def _ranges(flow: Flow) -> dict[str, Range]:
    """Of each value that is bounded at all."""
    network, ranges = flow.network, dict[str, Range]()
    for i in network.live:
        node, output = network.nodes[i], network.makes[i][0]
        constants = {
            x: flow.values[x] for x in network.reads[i] if x in network.constants and x in flow.values
        }
        if bounds := output_range(node, constants):
            ranges[output] = Range(*bounds, frozenset({i}))
        elif node.op in ops_with(Trait.KEEPS_RANGE) | ops_with(Trait.KEEPS_SIGN) and output in flow.values:
            dtype = flow.values[output].dtype
            operands = [x for x in network.reads[i] if x in flow.values and flow.values[x].dtype == dtype]
            found = [ranges.get(x, Range()) for x in operands if x not in constants]
            # Padding may add a 0.
            held = (constants[x] for x in operands if x in constants)
            found += [Range(float(x.min(initial=0)), float(x.max(initial=0))) for x in (*held, np.zeros(1))]
            low, high = min(each.low for each in found), max(each.high for each in found)
            sources = frozenset(source for each in found for source in each.sources)
            if node.op in ops_with(Trait.KEEPS_RANGE):
                ranges[output] = Range(low, high, sources)
            elif low >= 0:
                ranges[output] = Range(0, math.inf, sources)
    return ranges


def _within(x: np.ndarray, bounds: Range) -> Iterator[np.ndarray]:
    """The data as the range admits it: cut off, and scaled down first, which keeps its elements distinct."""
    yield np.clip(x, bounds.low, bounds.high).astype(x.dtype)
    excess = float(np.abs(x).max(initial=0)) / (max(-bounds.low, bounds.high) or math.inf)
    scale = 2.0 ** -math.ceil(math.log2(excess)) if 1 < excess < math.inf else 1
    yield np.clip(x * scale, bounds.low, bounds.high).astype(x.dtype)


def ruling_out(target: Target, fault: Fault) -> Nodes:
    """The nodes that keep from a latent fault all the data on which it was seen to show."""
    part = fault.part
    if part.is_real:
        return ()
    ranges = _ranges(part.flow)
    bounded = [name for name in part.inputs if name in ranges and ranges[name].sources]
    if not bounded:
        return ()
    for probe in (part, *Part(part.flow, part.nodes).probes(SIGNS)):
        for arrays in zip(*(_within(probe.values[name], ranges[name]) for name in bounded), strict=True):
            data = probe.changed | dict(zip(bounded, arrays, strict=True))
            if judge(target, Part(part.flow, part.nodes, data).sample).failed:
                return ()
    return Nodes(sorted({source for name in bounded for source in ranges[name].sources}))
