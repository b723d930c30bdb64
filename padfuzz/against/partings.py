"""Deciding which differences between two models count, and naming the first nodes at which they part.

A difference counts only if it reaches an output. One that later nodes undo or drop is part of a rewrite.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from padfuzz.against.closeness import (
    Closeness,
    Computation,
    are_comparable,
    is_nearly_equal,
    measured_closeness,
)
from padfuzz.against.counterparts import neighbouring_ops
from padfuzz.against.execution import ModelRunner
from padfuzz.against.lockstep import Lockstep
from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Nodes

_MOST_NAMED = 12  # nodes of each model. Where no tensors can be paired, all up to an output would be named.


class Parting(NamedTuple):
    """A place at which the two models part: the first tensors that differ, and the nodes that make them."""

    original_nodes: Nodes
    rewritten_nodes: Nodes
    original_name: str
    rewritten_name: str
    original_value: np.ndarray
    rewritten_value: np.ndarray
    output: str
    """An output that the difference reaches. It is empty if the rewritten model fails before that."""
    doubt: str = ""
    """Why it may be no fault, if so."""


def shared_outputs(lockstep: Lockstep) -> list[str]:
    """The outputs that both models have."""
    return [name for name in lockstep.original.network.outputs if name in lockstep.rewritten.network.outputs]


def partings_of(lockstep: Lockstep) -> list[Parting]:
    """The places at which the models part, in so far as that reaches an output."""
    found: dict[str, Parting] = {}
    for output in shared_outputs(lockstep):
        closeness = _closeness_at(lockstep, output)
        if closeness is Closeness.ROUNDING:
            continue
        for name in _first_differences(lockstep, [output]) or [output]:
            parting = _parting(lockstep, name, output)
            parting = parting._replace(doubt=_doubt(lockstep, parting, closeness))
            if name not in found or (found[name].doubt and not parting.doubt):
                found[name] = parting
    return list(found.values())


def partings_before_failure(lockstep: Lockstep) -> list[Parting]:
    """The places at which the models part, in so far as that reaches the node that could not be run."""
    if lockstep.failed_node is None:
        return []
    operands = lockstep.rewritten.network.data_read(lockstep.failed_node)
    return [_parting(lockstep, name, "") for name in _first_differences(lockstep, operands)]


def amplified_parting(lockstep: Lockstep) -> Parting | None:
    """The place of a difference that passes for rounding where it begins, but not at an output.

    The lockstep erases such a difference, so here each model's own outputs are compared.
    """
    original, rewritten = lockstep.original, lockstep.rewritten
    for output in shared_outputs(lockstep):
        if output in original.network.random_values or output in rewritten.network.random_values:
            continue
        before = Computation(original, original.nodes_behind(output, ()), lockstep.original_values, output)
        after = Computation(rewritten, rewritten.nodes_behind(output, ()), lockstep.own_values, output)
        if measured_closeness(before, after) is Closeness.APART:
            upstream = rewritten.network.written_by(after.nodes)
            errors = {name: pairing.error for name, pairing in lockstep.pairings.items() if name in upstream}
            parting = _parting(lockstep, max(errors, key=errors.__getitem__, default=output), output)
            return parting._replace(rewritten_value=lockstep.own_values[parting.rewritten_name])
    return None


def _closeness_at(lockstep: Lockstep, output: str) -> Closeness:
    """How close the two models are at an output."""
    before, after = lockstep.computations(output, output)
    if before.array.dtype != after.array.dtype:
        return Closeness.APART
    pairing = lockstep.pairings.get(output)
    if pairing is not None and pairing.closeness is not Closeness.UNCLEAR:
        return pairing.closeness
    if _is_random(lockstep, output):
        return Closeness.UNCLEAR
    return measured_closeness(before, after)


def _is_random(lockstep: Lockstep, output: str) -> bool:
    """Whether an output depends on a random node that the rewrite has changed."""
    sides = lockstep.computations(output, output)
    return any(not side.runner.network.random.isdisjoint(side.nodes) for side in sides)


def _doubt(lockstep: Lockstep, parting: Parting, closeness: Closeness) -> str:
    """Why a parting may be no fault. `closeness` is that of the output which it reaches."""
    if closeness is Closeness.UNCLEAR and _is_random(lockstep, parting.output):
        return "random values cannot be compared"
    if closeness is Closeness.UNCLEAR:
        return "rounding could not be ruled out"
    a, b = parting.original_value, parting.rewritten_value
    if are_comparable(a, b) and a.dtype.kind == "f":
        finite = np.isfinite(a)
        # The spec leaves much open about a NaN, and a rewrite may well avoid an overflow.
        if not finite.all() and is_nearly_equal(a[finite], b[finite]):
            return "they differ only where the first file gives no finite value"
    return ""


def _first_differences(lockstep: Lockstep, names: list[str]) -> list[str]:
    """The earliest paired tensors that differ, of those that lead to these without agreeing again."""
    network = lockstep.rewritten.network
    differing = [name for name in names if name not in lockstep.agreeing]
    nodes = {i for name in differing for i in lockstep.rewritten.nodes_behind(name, lockstep.agreeing)}
    leading = {*differing, *(x for i in nodes for x in network.data_read(i))} - lockstep.agreeing
    first = []
    after_first = set[str]()
    for i in sorted(nodes):
        outputs = [name for name in network.writes[i] if name in leading]
        if not after_first.isdisjoint(network.reads[i]):
            after_first.update(outputs)
        elif paired := [name for name in outputs if name in lockstep.pairings]:
            first.append(paired[0])
            after_first.update(outputs)
    return first


def _parting(lockstep: Lockstep, name: str, output: str) -> Parting:
    """The parting at one rewritten tensor."""
    pairing = lockstep.pairings.get(name)
    counterpart = pairing.counterpart if pairing else name
    before, after = lockstep.computations(name, counterpart)
    original_nodes = (*before.nodes, *_fused_after(lockstep, name, counterpart))[:_MOST_NAMED]
    rewritten_nodes = after.nodes[:_MOST_NAMED]
    before = before._replace(nodes=original_nodes)
    after = after._replace(nodes=rewritten_nodes)
    return Parting(
        _with_changed_constants(before, after),
        _with_changed_constants(after, before),
        counterpart,
        name,
        before.array,
        after.array,
        output,
    )


def _fused_after(lockstep: Lockstep, name: str, counterpart: str) -> Iterator[int]:
    """The chain of original nodes after a counterpart that may have been fused into the rewritten tensor.

    It ends before a node that has a counterpart of its own, or whose op comes next in the rewritten model.
    """
    network = lockstep.original.network
    taken = {pairing.counterpart for pairing in lockstep.pairings.values()}
    _, *next_ops = neighbouring_ops(lockstep.rewritten.network, name)
    while lockstep.failed_node is None and len(network.consumers(counterpart)) == 1:
        (i,) = network.consumers(counterpart)
        counterpart = network.writes[i][0]
        if counterpart in taken or network.nodes[i].op in next_ops:
            return
        yield i


def _constants_behind(
    runner: ModelRunner, nodes: Nodes, values: Feeds, unless: Container[object]
) -> set[str]:
    """The constants that these nodes read and those they are made from, but for some digests."""
    network = runner.network
    found = set[str]()
    pending = [x for i in nodes for x in network.reads[i] if x in network.constants]
    while pending:
        name = pending.pop()
        if name not in found and runner.digest(name, values) not in unless:
            found.add(name)
            if name in network.producers:
                pending += network.reads[network.producers[name]]
    return found


def _with_changed_constants(own: Computation, other: Computation) -> Nodes:
    """The nodes of a computation, with those that make a constant which the other computation lacks."""
    theirs = _constants_behind(other.runner, other.nodes, other.values, ())
    digests = {other.runner.digest(name, other.values) for name in theirs}
    changed = _constants_behind(own.runner, own.nodes, own.values, digests)
    producers = own.runner.network.producers
    return Nodes(sorted({*own.nodes, *(producers[name] for name in changed if name in producers)}))
