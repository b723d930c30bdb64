"""Where a campaign's cases come from. A source is small, and gives any case by its number."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Protocol

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.model.plan import Plan
from padfuzz.reduce.driver import complexity
from padfuzz.reduce.tapes import shrink_tape
from padfuzz.strategies._blocks import tape_of
from padfuzz.strategies._scope import Scope
from padfuzz.triage.example import Shrinker


class Source(Protocol):
    @property
    def opsets(self) -> tuple[int, ...]:
        """If not empty, examples are kept to these opsets."""

    @property
    def ops(self) -> tuple[str, ...]:
        """If not empty, examples keep their op."""

    def plan(self, index: int, max_opset: int) -> Plan: ...

    def shrinker(self, index: int, trial: Trial) -> Shrinker | None: ...


@cache
def _scope(ops: tuple[str, ...], opsets: tuple[int, ...]) -> Scope:
    return Scope(ops, opsets, invalid=True)


class Drawn(NamedTuple):
    """The cases that Hypothesis draws for a seed."""

    seed: int
    ops: tuple[str, ...] = ()
    opsets: tuple[int, ...] = ()

    def plan(self, index: int, max_opset: int) -> Plan:
        # An opset that the user asked for is never exchanged for another.
        most = max(self.opsets, default=max_opset)
        return _scope(self.ops, self.opsets).plan(tape_of(self.seed, index), most)

    def shrinker(self, index: int, trial: Trial) -> Shrinker | None:
        def shrink(still_fails: Callable[[Trial], bool], budget: int) -> Trial:
            failing = [trial]

            def fails(tape: bytes) -> bool:
                other = try_from_plan(
                    _scope(self.ops, self.opsets).plan(tape, trial.case.opset), strict=trial.strict
                )
                if other is None or not still_fails(other):
                    return False
                failing.append(other)
                return True

            shrink_tape(tape_of(self.seed, index), fails, budget)
            return min(failing, key=complexity)

        return shrink


class Listed(NamedTuple):
    """Cases that are already there, such as a corpus's."""

    plans: tuple[Plan, ...]
    ops: tuple[str, ...] = ()
    opsets: tuple[int, ...] = ()

    def plan(self, index: int, max_opset: int) -> Plan:
        return self.plans[index]

    def shrinker(self, index: int, trial: Trial) -> Shrinker | None:
        return None
