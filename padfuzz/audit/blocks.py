"""Which nodes are judged together: those that a target might fuse, and no more, since tolerances add up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np

from padfuzz.graphs.cut import is_plain
from padfuzz.graphs.network import Nodes
from padfuzz.judge.flow import Flow
from padfuzz.ops import OPS, ops_with
from padfuzz.ops.core.base import Focus
from padfuzz.ops.core.traits import Trait

FEW_NODES = 12
"""The most that are judged as one without regard to their ops."""
_REACH, _SIBLINGS = 4, 3  # nodes: as far as the rewrites of today's optimizers reach
_SPAN_NODES, _SPAN_CELLS = 24, 200_000  # In larger layers, the tolerance of two in a row admits any value.
_SETTINGS = 16  # A list of up to so many whole numbers is pads, a shape or axes.


def _traits(x: np.ndarray) -> Hashable:
    """What a kernel or a rewrite may go by, short of each value."""
    if not is_plain(x) or not x.size or (x.size <= _SETTINGS and x.dtype.kind != "f") or x.size == 1:
        return x.shape, x.dtype.name, x.tobytes()
    low, high = float(x.min()), float(x.max())
    spread = (np.sign(low), np.sign(high), np.isfinite([low, high]).all())
    return x.shape, x.dtype.name, str(low if low == high else spread)


class Blocks:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.network = flow, flow.network
        self.covered = {i for i in self.network.live if i not in flow.declined}
        self._traits: dict[str, Hashable] = {}

    def _focus(self, i: int) -> Focus:
        """Of a node with subgraphs, the highest within them."""
        return max((OPS[op].focus for op in self.network.ops_within(i) if op in OPS), default=Focus.NEIGHBOUR)

    def _mixes(self, i: int) -> bool:
        return self._focus(i) is Focus.WINDOW or self.network.nodes[i].op in ops_with(Trait.MIXES)

    def _is_light(self, i: int | None) -> bool:
        """Whether a rewrite could reach across it."""
        return i is not None and i in self.covered and not self._mixes(i)

    def _before(self, name: str) -> list[int]:
        """Nearest first. It ends with an op that keeps some data from the nodes that matter."""
        network, chain = self.network, list[int]()
        while len(chain) < _REACH and self._is_light(i := network.maker.get(name, -1)):
            if len(network.data_read(i)) > 1 and not self._focus(i):
                break
            chain.append(i)
            name = network.data_read(i)[0]
        first = max((place + 1 for place, i in enumerate(chain) if self._focus(i)), default=0)
        confining = (
            place + 1
            for place in range(first, len(chain))
            if network.nodes[chain[place]].op in ops_with(Trait.CONFINES)
        )
        return chain[: next(confining, None)]

    def _after(self, i: int) -> list[int]:
        chain = list[int]()
        while len(chain) < _REACH and len(readers := self.network.consumers(self.network.makes[i][0])) == 1:
            if not self._is_light(i := readers[0]) or self._focus(i):
                break
            chain.append(i)
        return chain

    def _around(self, anchor: int) -> Nodes:
        network = self.network
        read = network.data_read(anchor)[: 1 if self._focus(anchor) is Focus.BORDER else None]
        before = [i for name in read for i in self._before(name)]
        siblings = [
            reader
            for i in before
            for reader in network.consumers(network.makes[i][0])[:_SIBLINGS]
            if self._focus(i) and reader in self.covered and self._focus(reader) is Focus.WINDOW
        ]
        return Nodes(sorted({*before, *siblings, anchor, *self._after(anchor)}))

    @cached_property
    def main(self) -> list[Nodes]:
        """Each node that has values is in at least one, and alone if the interpreter lacks it.

        They come in the order of the graph.
        """
        network, found, holding = self.network, list[Nodes](), defaultdict[int, list[Nodes]](list)

        def add(block: Nodes) -> None:
            if not any(set(block) <= set(other) for other in holding[block[0]]):
                found.append(block)
                for i in block:
                    holding[i].append(block)

        anchors = [i for i in self.covered if self._focus(i) or self._mixes(i) or network.data_read(i)[1:]]
        for block in sorted(map(self._around, anchors), key=lambda block: (-len(block), block)):
            add(block)
        for i in sorted(self.covered):
            if not holding[i]:
                add(self._around(i))
        for i in self.flow.witnessed():
            names = (*network.reads[i], *network.makes[i])
            if i in network.live and all(name in self.flow.values for name in names):
                add((i,))
        return sorted(found)

    def pads_or_pools(self, block: Nodes) -> bool:
        return any(map(self._focus, block))

    def unconfined(self, block: Nodes) -> Nodes:
        """Without the nodes at its start that would keep a probe's data from the others."""
        first = next((i for i in block if self._focus(i)), 0)
        return Nodes(
            i for i in block if i >= first or self.network.nodes[i].op not in ops_with(Trait.CONFINES)
        )

    def core(self, block: Nodes) -> Nodes:
        """Without the neighbours at its ends, which may hide a wrong cell on some data."""
        chosen = [i for i in block if self._focus(i)]
        return Nodes(i for i in block if chosen and chosen[0] <= i <= chosen[-1])

    def _values(self, block: Iterable[int]) -> set[str]:
        """Its data and its weights."""
        network, values = self.network, self.flow.values
        names = {name for i in block for name in (*network.reads[i], *network.makes[i])}
        return {name for name in names if name not in network.constants or values[name].ndim > 1}

    def _is_small(self, nodes: Nodes) -> bool:
        cells = sum(self.flow.values[name].size for name in self._values(nodes))
        return len(nodes) <= _SPAN_NODES and cells <= _SPAN_CELLS

    @cached_property
    def spans(self) -> list[Nodes]:
        """Each small block of a window op with those that share a value with it, and a small model whole."""
        work, touching = self.network.work, defaultdict[str, list[Nodes]](list)
        interpreted = [block for block in self.main if self.covered.issuperset(block)]
        for block in interpreted:
            for name in self._values(block):
                touching[name].append(block)
        spans = (
            Nodes(sorted({i for name in self._values(block) for other in touching[name] for i in other}))
            for block in interpreted
            if any(self._focus(i) is Focus.WINDOW for i in block)
        )
        whole = [work] if 0 < len(work) <= FEW_NODES and self.flow.declined.keys().isdisjoint(work) else []
        return [s for s in dict.fromkeys([*whole, *filter(self._is_small, spans)]) if s not in self.main]

    def _operand(self, name: str) -> Hashable:
        network, x = self.network, self.flow.values.get(name)
        if x is None:
            return name
        constant, maker = name in network.constants, network.maker.get(name)
        if name not in self._traits:
            self._traits[name] = _traits(x)
        if constant:
            sources = network.reads[maker] if maker is not None and maker not in self.flow.declined else ()
            form = name in network.inputs if maker is None else self._node(maker)
            return self._traits[name], form, tuple(map(self._operand, sources))
        fixed = tuple(isinstance(dim, int) for dim in network.dims(name, x.shape))
        return fixed, self._traits[name] if x.ndim < 2 else (x.shape, x.dtype.name)

    def _node(self, i: int) -> Hashable:
        op, inputs, outputs, attrs = self.network.nodes[i]
        spelt = [(k, _traits(v) if isinstance(v, np.ndarray) else repr(v)) for k, v in sorted(attrs.items())]
        return op, tuple(map(bool, inputs)), tuple(map(bool, outputs)), tuple(spelt)

    def likeness(self, block: Nodes) -> Hashable:
        """Equal for blocks that differ only in names, in their data and in the values of like weights."""
        network, numbers = self.network, dict[str, int]()
        made = {name for i in block for name in network.makes[i]}
        wiring = [
            numbers.setdefault(name, len(numbers))
            for i in block
            for name in (*network.reads[i], *network.makes[i])
        ]
        return (
            tuple(map(self._node, block)),
            tuple(wiring),
            tuple(self._operand(name) for name in numbers if name not in made),
            tuple(numbers[name] for name in network.outputs_of(block)),
        )
