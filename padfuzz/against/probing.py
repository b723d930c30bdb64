"""Trying the rewritten nodes on other data than the inputs lead to, which finds latent differences.

A probe's data must be such that the model could produce it, or a rewrite that relies on a Relu before it
would be accused. So it is put in at *sources*: the graph inputs, and the results of layers whose weights have
both signs. The nodes from there to the rewritten ones are run too.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from padfuzz.against.closeness import Closeness, Computation, converted, measured_closeness
from padfuzz.against.execution import ModelRunner, RunFailed
from padfuzz.against.lockstep import Lockstep
from padfuzz.against.partings import Parting, partings_of
from padfuzz.audit.node_group import PROBES, is_probe_data, probe_data
from padfuzz.graphs.cut import is_finite
from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network, Nodes
from padfuzz.intake.invent import roles_in
from padfuzz.ops import OPS, ops_with
from padfuzz.ops.core.base import Focus
from padfuzz.ops.core.traits import Trait

_LARGE = 256.0  # The largest element of the last probe. It passes the usual bounds of a Clip, such as 6.
_MOST_NODES = 100  # between the sources and a rewritten node. With more, the probes of the inputs must do.


def _probes(arrays: Feeds) -> Iterator[Feeds]:
    """Made-up data in place of these arrays: the border probes of an audit, and then large values."""
    data: Feeds = {}
    for pattern in PROBES:
        data = {name: probe_data(x, pattern, shift) for shift, (name, x) in enumerate(arrays.items())}
        yield data
    large = dict(data)
    for name, x in data.items():
        if x.dtype.kind == "f" and x.any():
            large[name] = np.asarray(x.astype(np.float64) * (_LARGE / float(np.abs(x).max())), x.dtype)
    yield large


def _mixes(network: Network, i: int) -> bool:
    """Whether each output element of a node depends on many input elements."""
    op = network.nodes[i].op
    return op in ops_with(Trait.MIXES) or (op in OPS and OPS[op].focus is Focus.WINDOW)


class _Frontier:
    """The nodes of one model that lead to a tensor, as far back as they were followed, and what they read."""

    def __init__(self, runner: ModelRunner, name: str) -> None:
        self._network = runner.network
        self.nodes = set[int]()
        self.names = {name}
        if name in self._network.producers:
            self.expand(name)

    def expand(self, name: str) -> None:
        """Replaces a tensor by the data that it is computed from."""
        network = self._network
        i = network.producers[name]
        self.nodes.add(i)
        self.names.difference_update(network.writes[i])
        for operand in network.data_read(i):
            if operand in network.data_values and network.producers.get(operand) not in self.nodes:
                self.names.add(operand)

    def bypassed(self) -> set[str]:
        """The tensors that a layer among these nodes may compute anew, since they follow from its operands.

        If the other model reads such a tensor in place of that layer, a probe there would reach only one.
        """
        network = self._network
        operands = [x for i in self.nodes if _mixes(network, i) for x in network.data_read(i)]
        return network.reached_from(network.written_by([i for x in operands for i in network.consumers(x)]))

    def computed(self) -> list[str]:
        """Those of the tensors that are no graph inputs, in the order of the graph."""
        producers = self._network.producers
        return sorted((name for name in self.names if name in producers), key=lambda x: (producers[x], x))


class _Region(NamedTuple):
    """The nodes by which both models compute a pair of tensors from the same sources."""

    original_nodes: Nodes
    rewritten_nodes: Nodes
    sources: dict[str, str]
    """By the rewritten model's name for each source, the original's."""


class RewriteProber:
    """Probes the nodes that a rewrite has changed, in two models that agree on real data."""

    def __init__(self, real: Lockstep) -> None:
        self._real = real
        self._original = real.original
        self._rewritten = real.rewritten
        self._roles = roles_in(real.original.network.case)
        fed = (name for name in real.rewritten.network.inputs if name in real.agreeing)
        self._inputs = {name: name for name in fed}
        self.tensors = [
            name
            for name, pairing in real.pairings.items()
            if not pairing.from_unchanged_node and name in real.rewritten.network.data_values
        ]
        """The rewritten tensors that are worth probing."""
        self._sources = {
            name: pairing.counterpart
            for name, pairing in real.pairings.items()
            if name not in self._inputs
            and pairing.counterpart in real.original.network.producers
            and self._is_source(name)
        }

    def probe_inputs(self) -> list[Parting]:
        """The partings that show when the graph inputs themselves are probes."""
        if self.tensors:
            for data in self._data_for(self._inputs):
                if found := self._followed(self._inputs, data):
                    return found
        return []

    def probe(self, name: str) -> list[Parting]:
        """The partings that show when the nodes which compute a rewritten tensor get probes."""
        counterpart = self._real.pairings[name].counterpart
        region = self._region(name, counterpart)
        if region is None:
            return []
        for data in self._data_for(region.sources):
            if self._differs(region, name, counterpart, data):
                # Elsewhere a model may bypass a source, and differ only because the probe was put there.
                partings = self._followed(region.sources, data)
                found = [p for p in partings if set(p.rewritten_nodes) & set(region.rewritten_nodes)]
                if found:
                    return found
        return []

    def _data_for(self, sources: Mapping[str, str]) -> Iterator[Feeds]:
        """The probes for these sources, by the original's names."""
        values = self._real.original_values
        names = [x for x in sorted(sources.values()) if is_probe_data(values[x], x in self._roles)]
        if names:
            yield from _probes({name: values[name] for name in names})

    def _renamed(self, sources: Mapping[str, str], data: Feeds) -> Feeds:
        """A probe's data as the rewritten model takes it."""
        return {b: converted(data[a], self._real.values[b]) for b, a in sources.items() if a in data}

    def _is_source(self, name: str) -> bool:
        """Whether a rewritten tensor agrees with the original's, and could hold any values."""
        network, values = self._rewritten.network, self._real.values
        if name not in self._real.agreeing or name not in values or values[name].dtype.kind != "f":
            return False
        i = network.producers[name]
        weights = [values[x] for x in network.reads[i] if x in network.constants and x in values]
        has_both_signs = any(
            w.ndim > 1 and w.dtype.kind == "f" and (w < 0).any() and (w > 0).any() for w in weights
        )
        return _mixes(network, i) and has_both_signs and len(network.writes[i]) == 1

    def _region(self, name: str, counterpart: str) -> _Region | None:
        """Follows both models back from a pair of tensors, until they read the same sources."""
        before = _Frontier(self._original, counterpart)
        after = _Frontier(self._rewritten, name)
        producers = self._original.network.producers
        possible = self._sources
        while max(len(before.nodes), len(after.nodes)) <= _MOST_NODES:
            shared = {b: possible[b] for b in after.computed() if possible.get(b) in before.names}
            only_before = [a for a in before.computed() if a not in shared.values()]
            only_after = [b for b in after.computed() if b not in shared]
            if not only_before and not only_after:
                bypassed_before, bypassed_after = before.bypassed(), after.bypassed()
                bypassed = {b for b, a in shared.items() if a in bypassed_before or b in bypassed_after}
                if bypassed:
                    possible = {b: a for b, a in possible.items() if b not in bypassed}
                    continue
                inputs = {x: x for x in self._inputs if x in before.names or x in after.names}
                return _Region(Nodes(sorted(before.nodes)), Nodes(sorted(after.nodes)), shared | inputs)
            # What can be no source goes first. Then the latest does, since it may lead to the earlier ones.
            last = len(self._original.network.nodes)
            steps = [(producers[a] if a in possible.values() else last, before, a) for a in only_before]
            steps += [(producers[possible[b]] if b in possible else last, after, b) for b in only_after]
            _, frontier, tensor = max(steps, key=lambda step: step[0])
            frontier.expand(tensor)
        return None

    def _differs(self, region: _Region, name: str, counterpart: str, data: Feeds) -> bool:
        """Whether a pair of tensors differs on a probe. This runs only their region, and so is quick."""
        original_values = self._real.original_values | data
        values = self._real.values | self._renamed(region.sources, data)
        try:
            original_values |= self._original.run_nodes(region.original_nodes, original_values)
            values |= self._rewritten.run_nodes(region.rewritten_nodes, values)
        except RunFailed:
            return False  # Made-up data may lead to an index or a size that is not valid.
        before = Computation(self._original, region.original_nodes, original_values, counterpart)
        after = Computation(self._rewritten, region.rewritten_nodes, values, name)
        return measured_closeness(before, after) is not Closeness.ROUNDING

    def _followed(self, sources: Mapping[str, str], data: Feeds) -> list[Parting]:
        """The partings that reach an output, when both models are run from a probe to their ends."""
        try:
            original_values = self._original.rerun(self._real.original_values, data)
            values = self._rewritten.rerun(self._real.values, self._renamed(sources, data))
        except RunFailed:
            return []
        given = self._inputs | dict(sources)
        lockstep = Lockstep(self._original, self._rewritten, original_values, values, given)
        if lockstep.failed_node is not None:
            return []
        # Equal forms overflow at different sizes, which the model may never reach.
        return [parting for parting in partings_of(lockstep) if not parting.doubt and not _overflows(parting)]


def _overflows(parting: Parting) -> bool:
    """Whether only one side of a parting is finite."""
    return is_finite(parting.original_value) != is_finite(parting.rewritten_value)
