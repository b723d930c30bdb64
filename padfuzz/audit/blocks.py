"""Dividing a model into blocks: the groups of nodes that are judged together.

A block is one node that matters (its anchor), with the neighbours that a target might fuse it with. It is
kept that small because tolerances add up from node to node. An op's `focus` says how much it matters: a
window op most, then a border op such as Pad, and a mere neighbour least.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from padfuzz.graphs.cut import is_plain
from padfuzz.graphs.network import Nodes
from padfuzz.judge.evaluation import Evaluation
from padfuzz.ops import OPS, ops_with
from padfuzz.ops.core.base import Focus
from padfuzz.ops.core.traits import Trait

FEW_NODES = 12
"""The most that are judged as one without regard to their ops."""
_REACH = 4  # nodes before and after an anchor: as far as the rewrites of today's optimizers reach
_SIBLINGS = 3  # consumers of one Pad, say. A rewrite may go wrong only where it has several.
_SPAN_NODES = 24  # After more, the interpreter's bound on rounding admits any value.
_SPAN_ELEMENTS = 200_000  # In larger layers, the tolerance of two in a row admits any value.
_SETTINGS = 16  # A list of up to so many whole numbers is pads, a shape or axes.


def _summary(x: np.ndarray) -> Hashable:
    """What a kernel or a rewrite may go by: each element of a setting, but only the signs of data."""
    is_setting = x.size <= 1 or (x.size <= _SETTINGS and x.dtype.kind != "f")
    if is_setting or not is_plain(x):
        return x.shape, x.dtype.name, x.tobytes()
    low, high = float(x.min()), float(x.max())
    signs = (np.sign(low), np.sign(high), np.isfinite([low, high]).all())
    return x.shape, x.dtype.name, str(low if low == high else signs)


class Blocks:
    """The blocks of one model, on one set of inputs."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.network = evaluation.network
        self.covered = {i for i in self.network.live if i not in evaluation.declined}
        """The nodes that the interpreter computed."""
        self._summaries: dict[str, Hashable] = {}

    def _focus(self, i: int) -> Focus:
        """How much a node's op matters. A node with subgraphs gets the highest focus within them."""
        return max((OPS[op].focus for op in self.network.ops_within(i) if op in OPS), default=Focus.NEIGHBOUR)

    def _mixes(self, i: int) -> bool:
        """Whether each output element of the node depends on many input elements."""
        return self._focus(i) is Focus.WINDOW or self.network.nodes[i].op in ops_with(Trait.MIXES)

    def _can_be_fused(self, i: int) -> bool:
        """Whether a rewrite could reach across the node."""
        return i in self.covered and not self._mixes(i)

    def _confines(self, i: int) -> bool:
        """Whether the node limits the range of its output, as Relu does."""
        return self.network.nodes[i].op in ops_with(Trait.CONFINES)

    def _before(self, name: str) -> list[int]:
        """The chain of nodes before a value that belong in its consumer's block, nearest first.

        Beyond the last node that matters, the chain ends with the first op that limits the range of the data.
        """
        network = self.network
        chain: list[int] = []
        while len(chain) < _REACH:
            i = network.producers.get(name)
            if i is None or not self._can_be_fused(i):
                break
            if len(network.data_read(i)) > 1 and not self._focus(i):
                break  # It joins two paths, and is the anchor of a block of its own.
            chain.append(i)
            name = network.data_read(i)[0]
        last_that_matters = max((position for position, i in enumerate(chain) if self._focus(i)), default=-1)
        for position in range(last_that_matters + 1, len(chain)):
            if self._confines(chain[position]):
                return chain[: position + 1]
        return chain

    def _after(self, i: int) -> list[int]:
        """The chain of neighbours after a node, as long as each is the only consumer of the one before."""
        chain: list[int] = []
        while len(chain) < _REACH:
            consumers = self._consumers(i)
            if len(consumers) != 1:
                break
            (i,) = consumers
            if not self._can_be_fused(i) or self._focus(i):
                break
            chain.append(i)
        return chain

    def _consumers(self, i: int) -> list[int]:
        """The nodes that read this one's first output."""
        return self.network.consumers(self.network.writes[i][0])

    def _around(self, anchor: int) -> Nodes:
        """The block of an anchor, with the window ops that share a Pad or the like with it."""
        inputs = self.network.data_read(anchor)
        if self._focus(anchor) is Focus.BORDER:
            inputs = inputs[:1]  # The others are computed pads or sizes.
        before = [i for name in inputs for i in self._before(name)]
        siblings = [
            consumer
            for i in before
            for consumer in self._consumers(i)[:_SIBLINGS]
            if self._focus(i) and consumer in self.covered and self._focus(consumer) is Focus.WINDOW
        ]
        return Nodes(sorted({*before, *siblings, anchor, *self._after(anchor)}))

    def _is_anchor(self, i: int) -> bool:
        joins_paths = len(self.network.data_read(i)) > 1
        return bool(self._focus(i)) or self._mixes(i) or joins_paths

    @cached_property
    def main(self) -> list[Nodes]:
        """The model's blocks, in the order of the graph. None lies wholly within another.

        Each node that has values is in at least one. A node that the interpreter lacks is a block by itself.
        """
        network = self.network
        found: list[Nodes] = []
        containing = defaultdict[int, list[Nodes]](list)

        def add(block: Nodes) -> None:
            if not any(set(block) <= set(other) for other in containing[block[0]]):
                found.append(block)
                for i in block:
                    containing[i].append(block)

        anchored = [self._around(i) for i in self.covered if self._is_anchor(i)]
        for block in sorted(anchored, key=lambda block: (-len(block), block)):
            add(block)
        for i in sorted(self.covered):
            if not containing[i]:
                add(self._around(i))
        for i in self.evaluation.witnessed():
            if i in network.live and all(name in self.evaluation.values for name in network.touched_by([i])):
                add((i,))
        return sorted(found)

    def pads_or_pools(self, block: Nodes) -> bool:
        """Whether a block has a window op or a border op, and so is worth probing."""
        return any(map(self._focus, block))

    def unconfined(self, block: Nodes) -> Nodes:
        """The block without leading nodes such as Relu, which would keep a probe's data from the others."""
        first = next((i for i in block if self._focus(i)), 0)
        return Nodes(i for i in block if i >= first or not self._confines(i))

    def core(self, block: Nodes) -> Nodes:
        """The block without the neighbours at its ends, which may hide a wrong element on some data."""
        chosen = [i for i in block if self._focus(i)]
        return Nodes(i for i in block if chosen and chosen[0] <= i <= chosen[-1])

    def _values(self, block: Nodes) -> set[str]:
        """The names of a block's data and weights. Its settings, such as pads, are left out."""
        names = self.network.touched_by(block)
        return {x for x in names if x not in self.network.constants or self.evaluation.values[x].ndim > 1}

    def _is_small(self, nodes: Nodes) -> bool:
        elements = sum(self.evaluation.values[name].size for name in self._values(nodes))
        return len(nodes) <= _SPAN_NODES and elements <= _SPAN_ELEMENTS

    @cached_property
    def spans(self) -> list[Nodes]:
        """Groups of several blocks, for faults that cross from one to the next.

        A span is a window op's block with the blocks that share a value with it, or else a whole model of few
        nodes. Large ones are left out, since their tolerance would admit any value.
        """
        interpreted = [block for block in self.main if self.covered.issuperset(block)]
        touching = defaultdict[str, list[Nodes]](list)
        for block in interpreted:
            for name in self._values(block):
                touching[name].append(block)
        spans = []
        everything = self.network.non_constant
        if 0 < len(everything) <= FEW_NODES and self.evaluation.declined.keys().isdisjoint(everything):
            spans.append(everything)
        for block in interpreted:
            if any(self._focus(i) is Focus.WINDOW for i in block):
                span = Nodes(sorted({i for x in self._values(block) for other in touching[x] for i in other}))
                if self._is_small(span):
                    spans.append(span)
        return [span for span in dict.fromkeys(spans) if span not in self.main]

    def _operand(self, name: str) -> Hashable:
        """What `structure` counts of a value that a block reads, and of how a constant is stored."""
        network = self.network
        x = self.evaluation.values.get(name)
        if x is None:
            return name
        if name not in self._summaries:
            self._summaries[name] = _summary(x)
        summary = self._summaries[name]
        if name not in network.constants:
            fixed_axes = tuple(isinstance(dim, int) for dim in network.dims(name, x.shape))
            if x.ndim < 2:  # It may be a computed shape.
                return fixed_axes, summary
            return fixed_axes, (x.shape, x.dtype.name)
        producer = network.producers.get(name)
        if producer is None:
            return summary, name in network.inputs, ()
        sources = [] if producer in self.evaluation.declined else network.reads[producer]
        return summary, self._node(producer), tuple(map(self._operand, sources))

    def _node(self, i: int) -> Hashable:
        """What `structure` counts of a node: its op, which operands it has, and its attributes."""
        op, inputs, outputs, attrs = self.network.nodes[i]
        attributes = [
            (k, _summary(v) if isinstance(v, np.ndarray) else repr(v)) for k, v in sorted(attrs.items())
        ]
        return op, tuple(map(bool, inputs)), tuple(map(bool, outputs)), tuple(attributes)

    def structure(self, block: Nodes) -> Hashable:
        """A key that is equal for blocks which differ only in names, in their data and in like weights."""
        network = self.network
        written = network.written_by(block)
        numbers: dict[str, int] = {}  # Each value gets a number in place of its name.
        wiring = [
            numbers.setdefault(name, len(numbers))
            for i in block
            for name in (*network.reads[i], *network.writes[i])
        ]
        return (
            tuple(map(self._node, block)),
            tuple(wiring),
            tuple(self._operand(name) for name in numbers if name not in written),
            tuple(numbers[name] for name in network.outputs_of(block)),
        )
