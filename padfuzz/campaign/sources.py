"""Where a campaign's cases come from: drawn from a seed, or given. `variants` has two more sources."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from padfuzz.campaign.recipes import Recipe
from padfuzz.model.plan import Plan
from padfuzz.ops.core.base import Choices
from padfuzz.strategies._choices import SeededChoices
from padfuzz.strategies._scope import Scope, campaign_scope
from padfuzz.strategies._tapes import Tape
from padfuzz.triage.reduce import Keep


class NumberedCase(NamedTuple):
    """One case of a source."""

    number: int
    recipe: Recipe | None
    """None if no case with this number could be drawn."""
    variant_of: str = ""
    """For a variant, the name of the model that it was drawn from."""
    tape: Tape | None = None
    """For a case that the guide drew in place of the seed's own, the choices that it was made of."""
    is_respelt: bool = False
    """It is an earlier case in another spelling, in place of the seed's own."""


class Source(Protocol):
    """A supply of numbered cases. It is pickled and sent to the jobs."""

    @property
    def keep(self) -> Keep:
        """What the reducer must preserve when it minimizes one of these cases."""

    def case(self, number: int, max_opset: int) -> NumberedCase:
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

    @property
    def scope(self) -> Scope:
        """The graphs within the user's limits."""
        return campaign_scope(self.ops, self.opsets, self.patterns)

    def case(self, number: int, max_opset: int) -> NumberedCase:
        """Draws the case with this number."""
        return NumberedCase(number, self.plan(number, max_opset))

    def plan(self, number: int, max_opset: int) -> Plan:
        """Draws the plan of the case with this number."""
        return self.plan_by(SeededChoices(self.seed, number), max_opset)

    def plan_by(self, choices: Choices, max_opset: int, copies: int = 0) -> Plan:
        """Draws a plan within the user's limits, from any choices. For `copies`, see `Scope.draw`."""
        if self.opsets:
            # An opset that the user asked for is never exchanged for one that the target reads.
            max_opset = max(self.opsets)
        return self.scope.draw(choices, max_opset, copies=copies)


class Listed(NamedTuple):
    """Cases that already exist, such as those of a corpus."""

    recipes: Sequence[Recipe] | Mapping[int, Recipe]
    """A sequence numbers its cases from 0. A mapping gives each its number."""
    keep: Keep = Keep(symptom=True)

    def case(self, number: int, max_opset: int) -> NumberedCase:
        """Returns the case as it was given, whatever its opset."""
        return NumberedCase(number, self.recipes[number])


class Cases(NamedTuple):
    """Some cases of a source, which are yet to be judged.

    Drawn cases are sent to a job in this form, so that the jobs share the work of drawing them.
    """

    source: Source
    numbers: Sequence[int]

    @classmethod
    def given(cls, recipes: Mapping[int, Recipe]) -> Cases:
        """Returns exactly these cases. Each key is the number by which a report names the case."""
        return cls(Listed(recipes), list(recipes))

    def split(self, size: int) -> tuple[Cases, Cases]:
        """Returns the first `size` cases, and the rest."""
        return Cases(self.source, self.numbers[:size]), Cases(self.source, self.numbers[size:])

    def each(self, max_opset: int) -> Iterator[NumberedCase]:
        """Yields each case, for a target that reads opsets up to `max_opset`."""
        for number in self.numbers:
            yield self.source.case(number, max_opset)
