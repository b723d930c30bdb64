"""Where a campaign's cases come from: drawn from a seed, or given as plans."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from padfuzz.model.plan import Plan
from padfuzz.strategies._scope import campaign_scope
from padfuzz.triage.reduce import Keep


class Source(Protocol):
    """A supply of numbered cases. It is pickled and sent to the jobs."""

    @property
    def keep(self) -> Keep:
        """What the reducer must preserve when it minimizes one of these cases."""

    def plan(self, number: int, max_opset: int) -> Plan:
        """Returns the case with this number, for a target that reads opsets up to `max_opset`."""


class Drawn(NamedTuple):
    """The random cases of one seed, limited to the ops, opsets and patterns that the user asked for.

    A case depends only on the seed and its number, so any job or shard can draw any case.
    """

    seed: int
    ops: tuple[str, ...] = ()
    opsets: tuple[int, ...] = ()
    patterns: tuple[str, ...] = ()

    @property
    def keep(self) -> Keep:
        """A minimized example stays within the ops and opsets that the user asked for."""
        return Keep(self.opsets, op_and_kind=bool(self.ops))

    def plan(self, number: int, max_opset: int) -> Plan:
        """Draws the case with this number."""
        if self.opsets:
            # An opset that the user asked for is never exchanged for one that the target reads.
            max_opset = max(self.opsets)
        return campaign_scope(self.ops, self.opsets, self.patterns).seeded(self.seed, number, max_opset)


class Listed(NamedTuple):
    """Cases whose plans already exist, such as those of a corpus."""

    plans: Sequence[Plan] | Mapping[int, Plan]
    """A sequence numbers its plans from 0. A mapping gives each its number."""
    keep: Keep = Keep(symptom=True)

    def plan(self, number: int, max_opset: int) -> Plan:
        """Returns the plan as it was given, whatever its opset."""
        return self.plans[number]


class Cases(NamedTuple):
    """Some cases of a source, which are yet to be judged.

    Drawn cases are sent to a job in this form, so that the jobs share the work of drawing them.
    """

    source: Source
    numbers: Sequence[int]

    @classmethod
    def given(cls, plans: Mapping[int, Plan]) -> Cases:
        """Returns exactly these plans as cases. Each key is the number by which a report names the case."""
        return cls(Listed(plans), list(plans))

    def split(self, size: int) -> tuple[Cases, Cases]:
        """Returns the first `size` cases, and the rest."""
        return Cases(self.source, self.numbers[:size]), Cases(self.source, self.numbers[size:])

    def plans(self, max_opset: int) -> Iterator[tuple[int, Plan]]:
        """Yields the number and the plan of each case."""
        for number in self.numbers:
            yield number, self.source.plan(number, max_opset)
