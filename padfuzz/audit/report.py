"""What was found in a user's model. As JSON, this is what `audit` and `repro` print."""

from __future__ import annotations

from enum import StrEnum
from math import inf

import msgspec

from padfuzz.campaign.report import Report


class Evidence(StrEnum):
    REPRODUCED = "reproduced"
    LATENT = "latent"


class Outcome(StrEnum):
    AGREES = "agrees"
    DIFFERS = "differs"
    FAILS = "fails"
    NOT_COMPARED = "not compared"


class Difference(msgspec.Struct):
    largest: float
    """JSON has null for it where an infinity or a NaN is on one side only."""
    relative: float
    """To the largest finite right value of that output."""
    wrong_cells: int
    cells: int

    def __str__(self) -> str:
        share = f"{100 * self.relative:.3g}% of" if self.relative < 2 else f"{self.relative:.3g} times"
        size = f"off by up to {self.largest:.3g}" + f" ({share} the largest value)" * (self.relative < inf)
        return size + f" in {self.wrong_cells:,} of {self.cells:,} cells" * bool(self.wrong_cells)


class Affected(msgspec.Struct, kw_only=True):
    """The places at which one target shows one cause, with the same evidence."""

    nodes: list[str]
    places: list[list[str]]
    """The same nodes, by the fewest that go wrong together."""
    target: str
    finding: str | None
    """Null if time ran out before the cause was known."""
    title: str
    kind: str
    message: str
    evidence: Evidence
    error: Difference | None
    """At the worst place. Null if there are no values to compare."""
    ruled_out_by: list[str]
    """For a latent fault that needs negative data, the nodes that keep such data from it."""
    workaround: str | None
    workaround_target: str | None
    """What `--target` takes for the same setting."""
    repaired: bool | None = None
    """Null unless a repair was asked for."""


class Unjudged(msgspec.Struct):
    op: str
    reason: str
    nodes: int
    target: str | None = None
    """Null if it holds for every target."""


class Whole(msgspec.Struct, kw_only=True):
    """How a target did on the whole model."""

    outcome: Outcome = Outcome.NOT_COMPARED
    difference: Difference | None = None
    detail: str = ""

    def __str__(self) -> str:
        size = ""
        if (gap := self.difference) and gap.largest:
            size = f", {gap}" if gap.wrong_cells else f" within {gap.largest:.2g}"
        return f"{self.outcome}{size}" + f": {self.detail}" * bool(self.detail)


class Account(msgspec.Struct, kw_only=True):
    judged_nodes: int = 0
    whole: Whole = msgspec.field(default_factory=Whole)


class BlockRow(msgspec.Struct, kw_only=True):
    """Blocks that are alike, and that fared alike."""

    ops: list[str]
    shape: list[int]
    """Of the first input."""
    places: list[list[str]]
    verdicts: dict[str, str]
    """By target: "right", "reproduced", "latent" or "not judged"."""


class Change(msgspec.Struct):
    nodes: list[str]
    rewrites: list[str]


class Unrepaired(msgspec.Struct):
    nodes: list[str]
    target: str
    reason: str


class Repair(msgspec.Struct, kw_only=True):
    path: str | None = None
    """Null if nothing was written."""
    changes: list[Change] = []
    unrepaired: list[Unrepaired] = []
    whole: dict[str, Whole] = {}
    """By target, on the repaired model."""
    problem: str = ""


class Stage(msgspec.Struct):
    """What is being done, for a progress display."""

    name: str
    done: int = 0
    total: int = 0

    def __str__(self) -> str:
        return self.name + f": {self.done:,} of {self.total:,} done" * bool(self.total)


class ModelReport(Report, kw_only=True):
    model: str = ""
    nodes: int = 0
    judged_nodes: int = 0
    """Those with a verdict on at least one target. Neither count has the constants."""
    accounts: dict[str, Account] = {}
    unjudged: list[Unjudged] = []
    affected: list[Affected] = []
    blocks: list[BlockRow] = []
    repair: Repair | None = None
    latent: bool = False
    """A latent fault fails an audit too."""
    timed_out: bool = False
    unfinished: str = ""
    """What was left undone, if the exit status cannot be 0 without it."""

    def affected_on(self, target: str) -> list[Affected]:
        return [row for row in self.affected if row.target == target]

    def fails(self, row: Affected) -> bool:
        """Whether it fails an audit."""
        return self.latent or row.evidence is Evidence.REPRODUCED

    @property
    def exit_status(self) -> int:
        if self.command == "repro":
            status = super().exit_status or int(any(not a.finding for a in self.affected))
        elif any(map(self.fails, self.affected)):
            status = 1
        else:
            status = 3 * any(target.problem for target in self.targets)
        return status or 3 * bool(self.unfinished)
