"""Where a campaign's cases come from. A source is small, and gives any case by its number."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from padfuzz.model.plan import Plan
from padfuzz.strategies._scope import campaign_scope
from padfuzz.triage.reduce import Keep


class Source(Protocol):
    @property
    def keep(self) -> Keep: ...

    def plan(self, index: int, max_opset: int) -> Plan: ...


class Drawn(NamedTuple):
    """The cases that a seed stands for."""

    seed: int
    ops: tuple[str, ...] = ()
    opsets: tuple[int, ...] = ()
    patterns: tuple[str, ...] = ()

    @property
    def keep(self) -> Keep:
        return Keep(self.opsets, bool(self.ops))

    def plan(self, index: int, max_opset: int) -> Plan:
        # An opset that the user asked for is never exchanged for another.
        return campaign_scope(self.ops, self.opsets, self.patterns).seeded(
            self.seed, index, max(self.opsets, default=max_opset)
        )


class Listed(NamedTuple):
    """Cases that are already there, such as a corpus's."""

    plans: tuple[Plan, ...]
    keep: Keep = Keep(symptom=True)

    def plan(self, index: int, max_opset: int) -> Plan:
        return self.plans[index]
