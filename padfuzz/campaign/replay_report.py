"""The report of `replay`, which also says how each entry's saved case did."""

from __future__ import annotations

from enum import StrEnum

import msgspec

from padfuzz.campaign.report import Report
from padfuzz.judge.severity import Severity


class CaseOutcome(StrEnum):
    """How a saved case did, against what its entry records. None of these says that a fault is fixed."""

    FAILS_AGAIN = "fails-again"
    """It fails after it was fixed."""
    FAILS_DIFFERENTLY = "fails-differently"
    FAILS = "fails"
    """It is another target's entry, and this target fails its case."""
    MISSING = "missing"
    """The target is missing, or does not start."""
    DECLINED = "declined"
    NOT_JUDGED = "not-judged"
    """The replay ended first, or this release, device or choice of passes cannot show the fault."""
    NOW_PASSES = "now-passes"
    STILL_FAILS = "still-fails"
    STILL_PASSES = "still-passes"
    """It is on record as fixed."""
    PASSES = "passes"
    """It is another target's entry, and this target gets its case right."""


class EntryReport(msgspec.Struct, kw_only=True):
    """How one entry's saved case did on one target."""

    id: str
    target: str
    """The target that the entry was found in."""
    spec: str
    """The target that its case was judged on."""
    title: str
    outcome: CaseOutcome
    severity: Severity
    """That of the entry, or of the way in which its case fails now."""
    remark: str = ""
    """What was seen, in words."""
    cause: str | None = None
    """The id of the finding that accounts for a failure which the entry itself does not describe."""
    unexpected: bool = False
    """Whether the failure counts against the exit status, as a new or regressed finding does."""


class ReplayReport(Report, kw_only=True):
    """The report of `replay`."""

    quick: bool = False
    """Whether only the saved cases were run."""
    ids: list[str] = []
    """The current ids of the entries that were named. It is empty if none was."""
    entries: list[EntryReport] = []
    entries_total: int = 0
    """The entries that were to be judged, each once for every target that gets it."""
    entries_judged: int = 0
    cases_verified: int = 0
    """The right cases by which fixes were verified."""

    @property
    def exit_status(self) -> int:
        """As for any report, but an unexpected failure of a saved case gives 1 too."""
        status = super().exit_status
        if status == 0 and any(self.is_failing_entry(entry) for entry in self.entries):
            return 1
        return status

    def is_failing_entry(self, entry: EntryReport) -> bool:
        """Whether a saved case fails unexpectedly, and at least as severely as `fail_on`."""
        return entry.unexpected and entry.severity.rank <= self.fail_on.rank
