"""Following the rewritten model node by node, and pairing its tensors with the original's.

Where a tensor agrees with its counterpart within rounding, it is replaced by the original's value. So
rounding does not add up from layer to layer, and a small change stands out even in a deep quantized model,
in whose outputs rounding alone would hide it.

A rewritten node is *unchanged* if a node of the original has the same op, attributes and constants, and their
other operands are counterparts. It adds no difference of its own, and only hands on the one that it is given.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from padfuzz.against.closeness import (
    Closeness,
    Computation,
    are_comparable,
    converted,
    is_nearly_equal,
    measured_closeness,
    relative_error,
)
from padfuzz.against.counterparts import CounterpartFinder, neighbouring_ops
from padfuzz.against.execution import ModelRunner, RunFailed
from padfuzz.graphs.declarations import Feeds
from padfuzz.judge.rounding import is_plainly_close

_MEASURED_NODES = 24  # No fusion takes more. Over more, the rounding of 8 bits would admit any value.
_CANCELLED = 1e-3
"""A difference that one unchanged node shrinks by this factor is cancelled, as a bias is by a normalization.
One that it shrinks less is only diluted, as by an average, and is followed further."""
_HANDED_ON = 0.1  # Changed nodes may make up for a difference, so they must keep this much of it.
_FAINT = 1e-3
"""A difference that is handed on and is no larger might pass for rounding in a fusion, which has not undone
it. A larger one may be the rounding of 8 bits, so that is measured."""
_LAST_BITS = 4  # units in the last place. A difference that has faded to this is followed no further.
_MOST_TIES = 0.25  # of quantized elements. An average of four has ties in that many, and no op has more.


class TensorPair(NamedTuple):
    """A tensor of the rewritten model, as it compares with its counterpart in the original."""

    counterpart: str
    closeness: Closeness
    error: float
    """Their `relative_error`, before the one was replaced by the other."""
    from_unchanged_node: bool
    """An unchanged node computes it, or it was paired from the start."""

    @property
    def agrees(self) -> bool:
        """Whether the two are equal within rounding."""
        return self.closeness is Closeness.ROUNDING


def _node_key(runner: ModelRunner, i: int, values: Feeds, names: Mapping[str, str]) -> Hashable:
    """A key that an unchanged node shares with its node in the original.

    `names` gives the original's name for each operand that is no constant.
    """
    network = runner.network
    operands: list[Hashable] = []
    for x in network.reads[i]:
        if x in network.constants:
            operands.append(runner.digest(x, values))
        else:
            operands.append((names.get(x), values[x].dtype.name if x in values else None))
    return runner.operation(i), tuple(operands)


def _has_faded(error: float, x: np.ndarray) -> bool:
    """Whether a relative error in a tensor is nothing, or only in its last bits."""
    return error == 0 or (x.dtype.kind == "f" and error <= _LAST_BITS * float(np.finfo(x.dtype).eps))


class Lockstep:
    """Both models on the same data, with their tensors paired.

    `original_values` and `own_values` are what each model computes by itself. The second may lack the values
    of nodes, which are then run one by one. The tensors in `given` are paired from the start.
    """

    def __init__(
        self,
        original: ModelRunner,
        rewritten: ModelRunner,
        original_values: Feeds,
        own_values: Feeds,
        given: Mapping[str, str],
    ) -> None:
        self.original = original
        self.rewritten = rewritten
        self.original_values = original_values
        self.own_values = own_values
        self.values = dict(own_values)
        """The rewritten model's values, with the original's in place of those that agree."""
        self.pairings: dict[str, TensorPair] = {}
        """By the name of each rewritten tensor that has a counterpart."""
        self.agreeing = set[str]()
        """The rewritten tensors that agree with their counterparts."""
        self.original_agreeing = set[str]()
        """Those counterparts."""
        self.failed_node: int | None = None
        """The rewritten node that could not be run. Those after it were not followed."""
        self._counterparts: dict[str, str] = {}
        self._replaced = set[str]()
        """The tensors that are no longer as in `own_values`."""
        self._finder = CounterpartFinder(original.network, original_values)
        self._originals_by_key: dict[Hashable, list[int]] = {}
        own_names = {name: name for name in original.network.needed_values}
        for i in original.network.live:
            key = _node_key(original, i, original_values, own_names)
            self._originals_by_key.setdefault(key, []).append(i)
        for name, counterpart in given.items():
            self._record(name, TensorPair(counterpart, Closeness.ROUNDING, 0.0, from_unchanged_node=True))
        for i in sorted(rewritten.network.needed):
            try:
                self._follow(i)
            except RunFailed:
                self.failed_node = i
                break

    def _follow(self, i: int) -> None:
        """Computes the outputs of one rewritten node, and pairs them."""
        network = self.rewritten.network
        outputs = network.writes[i]
        if network.constants.issuperset(outputs):
            self._compute(i)
            return
        old_outputs = self._original_outputs_if_unchanged(i)
        if old_outputs is not None and self.agreeing.issuperset(network.data_read(i)):
            for name, counterpart in zip(outputs, old_outputs, strict=True):
                if name not in self.pairings:
                    self._record(
                        name, TensorPair(counterpart, Closeness.ROUNDING, 0.0, from_unchanged_node=True)
                    )
            return
        self._compute(i)
        for position, name in enumerate(outputs):
            if name in self.pairings or name not in self.values:
                continue
            if old_outputs is not None and old_outputs[position] in self.original_values:
                self._record(name, self._pair_unchanged(i, name, old_outputs[position]))
            elif (found := self._counterpart_of(i, name)) is not None:
                self._record(name, self._pair_changed(i, name, found))

    def _compute(self, i: int) -> None:
        runner = self.rewritten
        is_known = all(name in self.values for name in runner.tensors_of([i]))
        if not is_known or not self._replaced.isdisjoint(runner.network.reads[i]):
            self._replaced.update(runner.network.writes[i])
            if self.pairings.keys().isdisjoint(runner.network.writes[i]):
                self.values |= runner.run_nodes([i], self.values)

    def _record(self, name: str, pairing: TensorPair) -> None:
        self.pairings[name] = pairing
        self._counterparts[name] = pairing.counterpart
        if not pairing.agrees:
            return
        self.agreeing.add(name)
        self.original_agreeing.add(pairing.counterpart)
        value = self.original_values.get(pairing.counterpart)
        own = self.own_values.get(name)
        if value is not None:
            self.values[name] = converted(value, self.values.get(name, value))
        if value is not None and own is not None and relative_error(own, self.values[name]) == 0:
            self._replaced.discard(name)
        else:
            self._replaced.add(name)

    def _is_shared_output(self, name: str) -> bool:
        """Whether both models have this output. Then it can have no other counterpart than its namesake."""
        return name in self.rewritten.network.outputs and name in self.original.network.outputs

    def _original_outputs_if_unchanged(self, i: int) -> list[str] | None:
        """The outputs that a rewritten node has in the original, or None if it is not unchanged."""
        outputs = self.rewritten.network.writes[i]
        key = _node_key(self.rewritten, i, self.values, self._counterparts)
        candidates = [self.original.network.writes[j] for j in self._originals_by_key.get(key, ())]
        if i in self.rewritten.network.random:  # Two random nodes are not the same for being alike.
            candidates = [old for old in candidates if self.original_agreeing.isdisjoint(old)]
        for old in sorted(candidates, key=lambda old: old != outputs):
            if not any(self._is_shared_output(y) and y != x for y, x in zip(outputs, old, strict=True)):
                return old
        return None

    def _counterpart_of(self, i: int, name: str) -> str | None:
        """The counterpart of an output of a changed node. A name may have a new meaning."""
        if self._is_shared_output(name):
            return name
        network = self.rewritten.network
        op, y = network.nodes[i].op, self.values[name]
        taken = set(self._counterparts.values())
        alike = self._finder.by_value(name, neighbouring_ops(network, name), y, taken)
        if alike is not None and is_nearly_equal(self.original_values[alike], y):
            return alike
        namesake = self._finder.by_name(name, op, y)
        if name not in network.data_values:
            return namesake  # Any two shapes resemble each other.
        # A tensor may also resemble one that it is computed from, as in a residual block.
        earlier = [self._counterparts[x] for x in self._paired_before(i)]
        if alike is not None and alike not in taken and self._finder.follows(alike, earlier):
            return alike
        operands = {self._counterparts.get(x, "") for x in network.data_read(i)}
        return self._finder.by_place(name, op, y, operands, taken) or namesake

    def _paired_before(self, i: int) -> list[str]:
        """The nearest tensors before a rewritten node that have counterparts."""
        network = self.rewritten.network
        nodes = self.rewritten.nodes_behind(network.writes[i][0], self.pairings)
        return [name for name in network.inputs_of(nodes) if name in self.pairings]

    def _incoming(self, i: int) -> tuple[Closeness, float]:
        """The closeness and the error of the tensor before a node that is furthest from its counterpart."""
        pairings = (self.pairings[name] for name in self._paired_before(i))
        differing = [(pairing.closeness, pairing.error) for pairing in pairings if not pairing.agrees]
        return max(differing, default=(Closeness.ROUNDING, 0.0))

    def _pair_unchanged(self, i: int, name: str, counterpart: str) -> TensorPair:
        """Compares an output of an unchanged node, whose operands differ from the original's."""
        a, b = self.original_values[counterpart], self.values[name]
        error = relative_error(a, b)
        closeness, incoming = self._incoming(i)
        if a.dtype == b.dtype and is_nearly_equal(a, b):
            if _has_faded(error, a) or error <= _CANCELLED * incoming or closeness is Closeness.UNCLEAR:
                closeness = Closeness.ROUNDING
        elif closeness is Closeness.APART and error <= _CANCELLED * incoming:
            measured = self._measure(name, counterpart)
            if measured is Closeness.ROUNDING and a.dtype == b.dtype and a.dtype.kind == "f":
                closeness = measured
        return TensorPair(counterpart, closeness, error, from_unchanged_node=True)

    def _pair_changed(self, i: int, name: str, counterpart: str) -> TensorPair:
        """Compares an output of a changed node with its counterpart."""
        a, b = self.original_values[counterpart], self.values[name]
        error = relative_error(a, b)
        inherited, incoming = self._incoming(i)
        is_handed_on = inherited is Closeness.APART and error >= _HANDED_ON * incoming
        if is_handed_on and error <= _FAINT and a.dtype == b.dtype != np.float16 and not _has_faded(error, a):
            closeness = Closeness.APART
        elif is_nearly_equal(a, b):
            closeness = Closeness.ROUNDING
        elif (measured := self._measure(name, counterpart)) is not None:
            closeness = measured
        elif is_handed_on:
            closeness = Closeness.APART
        elif a.dtype == b.dtype and a.dtype.kind == "f" and is_plainly_close(a, b):
            closeness = Closeness.ROUNDING
        else:
            closeness = Closeness.UNCLEAR
        return TensorPair(counterpart, closeness, error, from_unchanged_node=False)

    def computations(self, name: str, counterpart: str) -> tuple[Computation, Computation]:
        """How the original and the rewritten model compute two tensors from the last ones that agree."""
        before = self.original.nodes_behind(counterpart, self.original_agreeing)
        after = self.rewritten.nodes_behind(name, self.agreeing)
        return (
            Computation(self.original, before, self.original_values, counterpart),
            Computation(self.rewritten, after, self.values, name),
        )

    def next_in_original(self, i: int) -> set[int]:
        """The original nodes that stand in the place of a rewritten node which could not be run."""
        original, network = self.original.network, self.rewritten.network
        namesakes = [name for name in network.writes[i] if name in original.producers]
        if namesakes:
            return set(self.original.nodes_behind(namesakes[0], self.original_agreeing))
        nodes = self.rewritten.nodes_behind(network.writes[i][0], self.agreeing)
        operands = [self._counterparts[x] for x in network.inputs_of(nodes) if x in self.agreeing]
        readers = {j for name in operands for j in original.consumers(name)}
        return {j for j in readers if self.original_agreeing.isdisjoint(original.writes[j])}

    def _measure(self, name: str, counterpart: str) -> Closeness | None:
        """The closeness of two tensors by measured rounding, or None if too many nodes lead to them."""
        sides = before, after = self.computations(name, counterpart)
        if any(not side.runner.network.random.isdisjoint(side.nodes) for side in sides):
            return Closeness.UNCLEAR
        if max(len(before.nodes), len(after.nodes)) > _MEASURED_NODES:
            return None
        if not are_comparable(before.array, after.array):
            return Closeness.APART
        closeness = measured_closeness(before, after)
        if closeness is not Closeness.APART and _is_requantized(before, after):
            return Closeness.APART
        return closeness


def _is_requantized(before: Computation, after: Computation) -> bool:
    """Whether quantized tensors differ by more than their ties, though by no more than a step or two.

    A fusion rounds a few elements the other way. A new scale or zero point moves many. And one op that is
    given the same data has no reason to round otherwise.
    """
    a, b = before.array, after.array
    if a.dtype.kind not in "iu" or a.itemsize > 1 or math.isinf(relative_error(a, b)):
        return False
    if len(before.nodes) != 1 or len(after.nodes) != 1:
        # In a small tensor, a large share may be chance.
        return int((a != b).sum()) > _MOST_TIES * a.size + math.sqrt(a.size)
    return before.runner.network.nodes[before.nodes[0]].op == after.runner.network.nodes[after.nodes[0]].op
