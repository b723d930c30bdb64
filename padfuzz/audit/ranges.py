"""Telling whether a model's own nodes, such as a Relu, keep a latent fault from ever showing.

A latent fault shows only on made-up data. If no such data fits the range that the model allows there, the
fault cannot affect the model on any input.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from padfuzz.audit.block_checker import Fault
from padfuzz.audit.node_group import NodeGroup
from padfuzz.audit.verdicts import judge
from padfuzz.graphs.network import Nodes
from padfuzz.judge.evaluation import Evaluation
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


def value_ranges(evaluation: Evaluation) -> dict[str, Range]:
    """The range of each value that is bounded at all."""
    network = evaluation.network
    ranges: dict[str, Range] = {}
    for i in network.live:
        node = network.nodes[i]
        output = network.writes[i][0]
        known = {x: evaluation.values[x] for x in network.reads[i] if x in evaluation.values}
        constants = {name: x for name, x in known.items() if name in network.constants}
        if bounds := output_range(node, constants):
            ranges[output] = Range(*bounds, frozenset({i}))
        elif (
            node.op in ops_with(Trait.KEEPS_RANGE) | ops_with(Trait.KEEPS_SIGN)
            and output in evaluation.values
        ):
            # Operands of another type than the output are shapes or indices.
            operands = [name for name, x in known.items() if x.dtype == evaluation.values[output].dtype]
            found = [_range_of(constants[x]) if x in constants else ranges.get(x, Range()) for x in operands]
            joined = _union([*found, Range(0, 0)])  # Padding may add a 0.
            if node.op in ops_with(Trait.KEEPS_RANGE):
                ranges[output] = joined
            elif joined.low >= 0:
                ranges[output] = Range(0, math.inf, joined.sources)
    return ranges


def _range_of(constant: np.ndarray) -> Range:
    return Range(float(constant.min(initial=0)), float(constant.max(initial=0)))


def _union(ranges: list[Range]) -> Range:
    sources = frozenset(source for each in ranges for source in each.sources)
    return Range(min(each.low for each in ranges), max(each.high for each in ranges), sources)


def _within(x: np.ndarray, bounds: Range) -> Iterator[np.ndarray]:
    """The data made to fit a range in two ways: clipped, and scaled down first, which keeps it distinct."""
    yield np.clip(x, bounds.low, bounds.high).astype(x.dtype)
    excess = float(np.abs(x).max(initial=0)) / (max(-bounds.low, bounds.high) or math.inf)
    scale = 2.0 ** -math.ceil(math.log2(excess)) if 1 < excess < math.inf else 1
    yield np.clip(x * scale, bounds.low, bounds.high).astype(x.dtype)


def ruling_out(target: Target, fault: Fault, ranges: Mapping[str, Range]) -> Nodes:
    """The nodes that keep from a latent fault all the data on which it was seen to show.

    It is empty if the fault still shows on some data within the `ranges` of its inputs.
    """
    group = fault.group
    bounded = [name for name in group.inputs if name in ranges and ranges[name].sources]
    if not bounded:
        return ()
    for probe in (group, *NodeGroup(group.evaluation, group.nodes).probes(SIGNS)):
        for arrays in zip(*(_within(probe.values[name], ranges[name]) for name in bounded), strict=True):
            data = probe.changed | dict(zip(bounded, arrays, strict=True))
            if judge(target, NodeGroup(group.evaluation, group.nodes, data).runnable).failed:
                return ()
    return Nodes(sorted({source for name in bounded for source in ranges[name].sources}))
