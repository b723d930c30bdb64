"""What was found in a user's model. As JSON, this is what `audit` and `repro` print."""

from __future__ import annotations

from enum import StrEnum
from math import inf

import msgspec

from padfuzz.campaign.report import Report
from padfuzz.judge.verdict import Oracle

UNSUPPORTED = "unsupported"
"""The `kind` of a row for nodes that a target declines."""
INTERFACE = "interface"
"""The `kind` of a row for an input or output that the file given to `--against` declares otherwise."""


class Evidence(StrEnum):
    """How a fault was seen: on the model's real data, only on other data, or without a verdict.

    The gravest comes first.
    """

    REPRODUCED = "reproduced"
    LATENT = "latent"
    UNDECIDED = "undecided"


class WholeModelOutcome(StrEnum):
    """How a target did on a whole model, the gravest last."""

    AGREES = "agrees"
    NOT_COMPARED = "not compared"
    """It ran the model, and there is nothing to compare its outputs with."""
    NOT_RUN = "not run"
    UNDECIDED = "undecided"
    DIFFERS = "differs"
    FAILS = "fails"


class Difference(msgspec.Struct):
    """How far an output is from the right one."""

    largest: float
    """The largest absolute error. JSON has null for it where an infinity or a NaN is on one side only."""
    relative: float
    """That error, divided by the largest finite right value of the output."""
    wrong_cells: int
    cells: int
    """The numbers of elements that are outside their tolerance, and in the output."""

    def __str__(self) -> str:
        text = f"off by up to {self.largest:.3g}"
        if self.relative < 2:
            text += f" ({100 * self.relative:.3g}% of the largest value)"
        elif self.relative < inf:
            text += f" ({self.relative:.3g} times the largest value)"
        if self.wrong_cells:
            text += f" in {self.wrong_cells:,} of {self.cells:,} elements"
        return text


class Affected(msgspec.Struct, kw_only=True):
    """The nodes in which one target shows one cause, with the same evidence."""

    nodes: list[str]
    places: list[list[str]]
    """The same nodes, in groups: each has the fewest that go wrong together."""
    nodes_in_model: list[str] = []
    nodes_in_against: list[str] = []
    """With `--against`, the same nodes by the file that has them."""
    target: str
    finding: str | None
    """Null if it is no bug of the target's, or time ran out before the cause was known."""
    title: str
    kind: str
    message: str
    evidence: Evidence
    error: Difference | None
    """The error of the worst group. Null if there are no values to compare."""
    ruled_out_by: list[str]
    """For a latent fault, the nodes that keep from it the data that it needs."""
    needs_nonfinite: bool = False
    """It is latent, and was seen only on data with an infinity or a NaN."""
    oracle: Oracle = Oracle.INTERPRETER
    workaround: str | None
    """A line for the target's own API that turns off the passes to blame."""
    workaround_target: str | None
    """What `--target` takes for the same setting."""
    repaired: bool | None = None
    """Null unless a repair was asked for."""


class Unjudged(msgspec.Struct):
    """The number of nodes of one op that had no verdict, for one reason."""

    op: str
    reason: str
    nodes: int
    target: str | None = None
    """Null if it holds for every target."""


class WholeModelResult(msgspec.Struct, kw_only=True):
    """How a target did on the whole model."""

    outcome: WholeModelOutcome = WholeModelOutcome.NOT_RUN
    difference: Difference | None = None
    detail: str = ""
    inputs: dict[str, list[int]] = {}
    """The shapes of the inputs on which it did worst."""

    def gravity(self) -> tuple[int, float]:
        """The key by which the worse of two results is the greater."""
        return list(WholeModelOutcome).index(self.outcome), self.difference.relative if self.difference else 0

    def __str__(self) -> str:
        text = str(self.outcome)
        difference = self.difference
        if difference and difference.wrong_cells:
            text += f", {difference}"
        elif difference and difference.largest and self.outcome is WholeModelOutcome.AGREES:
            text += f" within its rounding, {difference}"
        return f"{text}: {self.detail}" if self.detail else text


class TargetSummary(msgspec.Struct, kw_only=True):
    """How one target did on the model overall."""

    judged_nodes: int = 0
    permitted: dict[str, list[str]] = {}
    """By ambiguity of the spec, the nodes on which that permits its answer, which is not the only one."""
    unlike_default: list[str] = []
    """How padfuzz ran it otherwise than a user would by default."""
    whole: WholeModelResult = msgspec.field(default_factory=WholeModelResult)


class BlockRow(msgspec.Struct, kw_only=True):
    """A row of the table of blocks: those that have one structure and got the same verdicts."""

    ops: list[str]
    shape: list[int]
    """The shape of the first input."""
    places: list[list[str]]
    """The nodes of each block."""
    verdicts: dict[str, str]
    """By target: "right", "not judged", or the evidence of a fault."""


class RepairedNodes(msgspec.Struct):
    """The rewrites that repaired one group of nodes."""

    nodes: list[str]
    rewrites: list[str]


class Unrepaired(msgspec.Struct):
    """A group of nodes that a target still gets wrong, and why."""

    nodes: list[str]
    target: str
    reason: str


class Repair(msgspec.Struct, kw_only=True):
    """The result of `--repair`."""

    path: str | None = None
    """Null if nothing was written."""
    changes: list[RepairedNodes] = []
    unrepaired: list[Unrepaired] = []
    whole: dict[str, WholeModelResult] = {}
    """By target, on the repaired model."""
    problem: str = ""
    """Why nothing was written."""


class Stage(msgspec.Struct):
    """What is being done, for a progress display."""

    name: str
    done: int = 0
    total: int = 0

    def __str__(self) -> str:
        if not self.total:
            return self.name
        return f"{self.name}: {self.done:,} of {self.total:,} done"


class ModelReport(Report, kw_only=True):
    """The report of `audit` or `repro`."""

    model: str = ""
    against: str | None = None
    """The name of the file that it was compared with. That file then stands in for the one target."""
    nodes: int = 0
    judged_nodes: int = 0
    """Those with a verdict on at least one target. Neither count has the constants."""
    accounts: dict[str, TargetSummary] = {}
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
        """The rows of one target."""
        return [row for row in self.affected if row.target == target]

    def fails(self, row: Affected) -> bool:
        """Whether a row makes an audit fail."""
        if row.evidence is Evidence.LATENT:
            return self.latent or not (row.ruled_out_by or row.needs_nonfinite)
        return row.evidence is Evidence.REPRODUCED

    @property
    def exit_status(self) -> int:
        """1 if a target is wrong, 3 if that could not be settled, and else 0.

        For `repro` a known finding is no failure. For `audit` it is, since the model is affected all the
        same.
        """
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
