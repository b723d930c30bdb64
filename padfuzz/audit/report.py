"""What was found in a user's model. As JSON, this is what `audit` and `repro` print."""

from __future__ import annotations

from enum import StrEnum
from math import inf

import msgspec

from padfuzz.campaign.report import Report
from padfuzz.judge.verdict import Oracle

UNSUPPORTED = "unsupported"
"""The `kind` of a row for nodes that a target declines."""


class Evidence(StrEnum):
    """The gravest first."""

    REPRODUCED = "reproduced"
    LATENT = "latent"
    UNDECIDED = "undecided"


class Outcome(StrEnum):
    """How a target did on a whole model, the gravest last."""

    AGREES = "agrees"
    NOT_COMPARED = "not compared"
    """It ran the model, and there is nothing to compare its outputs with."""
    NOT_RUN = "not run"
    UNDECIDED = "undecided"
    DIFFERS = "differs"
    FAILS = "fails"


class Difference(msgspec.Struct):
    largest: float
    """JSON has null for it where an infinity or a NaN is on one side only."""
    relative: float
    """To the largest finite right value of that output."""
    wrong_cells: int
    cells: int

    def __str__(self) -> str:
        text = f"off by up to {self.largest:.3g}"
        if self.relative < 2:
            text += f" ({100 * self.relative:.3g}% of the largest value)"
        elif self.relative < inf:
            text += f" ({self.relative:.3g} times the largest value)"
        if self.wrong_cells:
            text += f" in {self.wrong_cells:,} of {self.cells:,} cells"
        return text


class Affected(msgspec.Struct, kw_only=True):
    """The places at which one target shows one cause, with the same evidence."""

    nodes: list[str]
    places: list[list[str]]
    """The same nodes, by the fewest that go wrong together."""
    target: str
    finding: str | None
    """Null if it is no bug of the target's, or time ran out before the cause was known."""
    title: str
    kind: str
    message: str
    evidence: Evidence
    error: Difference | None
    """At the worst place. Null if there are no values to compare."""
    ruled_out_by: list[str]
    """For a latent fault, the nodes that keep from it the data that it needs."""
    needs_nonfinite: bool = False
    """It is latent, and was seen only on data with an infinity or a NaN."""
    oracle: Oracle = Oracle.INTERPRETER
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

    outcome: Outcome = Outcome.NOT_RUN
    difference: Difference | None = None
    detail: str = ""
    inputs: dict[str, list[int]] = {}
    """The shapes of the inputs on which it did worst."""

    def gravity(self) -> tuple[int, float]:
        return list(Outcome).index(self.outcome), self.difference.relative if self.difference else 0

    def __str__(self) -> str:
        text, gap = str(self.outcome), self.difference
        if gap and gap.wrong_cells:
            text += f", {gap}"
        elif gap and gap.largest and self.outcome is Outcome.AGREES:
            text += f" within its rounding, {gap}"
        return f"{text}: {self.detail}" if self.detail else text


class Account(msgspec.Struct, kw_only=True):
    """How one target did."""

    judged_nodes: int = 0
    permitted: dict[str, list[str]] = {}
    """By ambiguity of the spec, the nodes on which that permits its answer, which is not the only one."""
    unlike_default: list[str] = []
    """How padfuzz ran it otherwise than a user would by default."""
    whole: Whole = msgspec.field(default_factory=Whole)


class BlockRow(msgspec.Struct, kw_only=True):
    """Blocks that are alike, and that fared alike."""

    ops: list[str]
    shape: list[int]
    """Of the first input."""
    places: list[list[str]]
    verdicts: dict[str, str]
    """By target: "right", "not judged", or the evidence of a fault."""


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
    """Every latent fault fails an audit, also one that needs data which cannot occur."""
    timed_out: bool = False
    unfinished: str = ""
    """What was left undone, if the exit status cannot be 0 without it."""

    def affected_on(self, target: str) -> list[Affected]:
        return [row for row in self.affected if row.target == target]

    def fails(self, row: Affected) -> bool:
        """Whether it fails an audit."""
        if row.evidence is Evidence.LATENT:
            return self.latent or not (row.ruled_out_by or row.needs_nonfinite)
        return row.evidence is Evidence.REPRODUCED

    @property
    def exit_status(self) -> int:
        if self.command == "repro":
            wrong = [row for row in self.affected if row.evidence is not Evidence.UNDECIDED]
            if status := super().exit_status:
                return status
            if any(not row.finding and row.kind != UNSUPPORTED for row in wrong):
                return 1
        elif any(map(self.fails, self.affected)):
            return 1
        undecided = any(row.evidence is Evidence.UNDECIDED for row in self.affected)
        if undecided or self.unfinished or any(target.problem for target in self.targets):
            return 3
        return 0
