"""Choosing the groups of nodes in a large model that become blocks.

An audit's blocks cover each node once, around the ops that padfuzz is about. These overlap instead, and take
any op, since nothing is known of where a rewrite's pattern starts and ends.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import islice

import numpy as np

from padfuzz.graphs.network import Network, Nodes
from padfuzz.like.reading import ModelReader
from padfuzz.ops import operand_roles

MOST_NODES = 5
"""The most nodes in a group, apart from those that hold its constants. Few rewrites match more."""
_MOST_PATHS = 12  # The paths that end in one node. A Concat of many inputs would have hundreds.
_LARGEST_SETTING = 8  # A larger whole number in an attribute is a size, which shrinking changes anyway.


def _paths_to(last: int, producers: dict[int, list[int]]) -> Iterator[Nodes]:
    """The chains of nodes that end in one node, the shortest first."""
    paths: list[Nodes] = [(last,)]
    for path in paths:  # The list grows.
        if len(path) > 1:
            yield path
        if len(path) < MOST_NODES:
            paths += [(earlier, *path) for earlier in producers[path[0]]]


def _nearest(first: int, neighbours: dict[int, list[int]]) -> Iterator[Nodes]:
    """A node with all its neighbours on one side, then with theirs too, as far as there is room."""
    group = {first}
    while len(group) < MOST_NODES:
        further = sorted({other for i in group for other in neighbours[i]} - group)
        if not further:
            return
        group.update(further[: MOST_NODES - len(group)])
        yield tuple(sorted(group))


def _all_groups(network: Network) -> Iterator[Nodes]:
    """Chains, joins with what they join, and forks with their branches. A node without any stands alone."""
    nodes = [i for i in network.live if not network.data_values.isdisjoint(network.writes[i])]
    producers: dict[int, list[int]] = {i: [] for i in nodes}
    consumers: dict[int, list[int]] = {i: [] for i in nodes}
    for i in nodes:
        for earlier in dict.fromkeys(network.producers.get(name) for name in network.data_read(i)):
            if earlier is not None and earlier in producers:
                producers[i].append(earlier)
                consumers[earlier].append(i)
    for i in nodes:
        yield from islice(_paths_to(i, producers), _MOST_PATHS)
        yield from _nearest(i, producers)
        if len(consumers[i]) > 1:
            yield next(_nearest(i, consumers))
        if not producers[i] and not consumers[i]:
            yield (i,)


def _setting(value: object) -> Hashable:
    if isinstance(value, int) and value > _LARGEST_SETTING:
        return "a size"
    return value.shape if isinstance(value, np.ndarray) else repr(value)


def _node_structure(reader: ModelReader, i: int) -> Hashable:
    """What a rewrite may tell a node by, apart from sizes: its attributes, ranks and scalar constants."""
    node = reader.network.nodes[i]
    # Each layer of a quantized model has a scale and a zero point of its own.
    has_scales = "scale" in operand_roles(node.op) and len(node.inputs) > 2
    operands: list[Hashable] = []
    for name in reader.network.reads[i]:
        x = reader.value(name)
        if x is None:
            operands.append(None)
        elif name in reader.network.constants and x.size == 1 and not has_scales:
            operands.append((x.ndim, x.dtype.name, x.tobytes()))
        else:
            operands.append((tuple(size == 1 for size in x.shape), x.dtype.name))
    return (
        node.op,
        tuple((name, _setting(value)) for name, value in sorted(node.attrs.items())),
        tuple(operands),
    )


def distinct_groups(reader: ModelReader) -> list[Nodes]:
    """One group of nodes for each structure in a model, in the order in which they deserve a block.

    A list of ops comes a second time only after every list has come once. Within that, the lengths take
    turns, and the structures that the model repeats most come first.
    """
    network = reader.network
    structures: dict[int, Hashable] = {}
    first: dict[Hashable, Nodes] = {}
    repeats = Counter[Nodes]()
    for group in dict.fromkeys(_all_groups(network)):
        numbers: dict[str, int] = {}  # Each value gets a number in place of its name.
        for i in group:
            if i not in structures:
                structures[i] = _node_structure(reader, i)
        names = [name for i in group for name in (*network.data_read(i), *network.writes[i])]
        wiring = tuple(numbers.setdefault(name, len(numbers)) for name in names)
        repeats[first.setdefault((tuple(structures[i] for i in group), wiring), group)] += 1

    with_these_ops = Counter[tuple[str, ...]]()
    waiting = defaultdict[tuple[int, int], int](int)
    turns = {}
    for group, _ in repeats.most_common():
        ops = tuple(network.nodes[i].op for i in group)
        with_these_ops[ops] += 1
        waiting[with_these_ops[ops], len(group)] += 1
        turns[group] = (with_these_ops[ops], waiting[with_these_ops[ops], len(group)], len(group))
    return sorted(turns, key=turns.__getitem__)
