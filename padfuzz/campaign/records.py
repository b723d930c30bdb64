"""The record that a campaign keeps of each finding, and a finding's line in the report."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from padfuzz.campaign.changes import way_of
from padfuzz.campaign.replays import Result, Verification
from padfuzz.campaign.report import FindingReport
from padfuzz.environments.spec import Spec
from padfuzz.judge.severity import worst
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.triage.cause import Known, Way


@dataclass(eq=False)
class TrackedFinding:
    """All that a campaign knows of one finding."""

    entry: Entry
    stored: bool = False
    """An earlier run saved it."""
    in_background: bool = False
    """A replay of other entries keeps it only to explain mismatches, and neither reports nor changes it."""
    was_fixed: bool = False
    """Its entry said, when this run started, that its example passes on this target."""
    result: Result | None = None
    """How the target did on its example when this run started. Only a stored finding has one."""
    line: FindingReport | None = None
    """What the report says of it. A stored finding has none until it has failed, or is called fixed."""
    ways: dict[int, Known] = field(default_factory=dict)
    """The ways to it that can explain a mismatch, by their positions in `FindingTracker.causes`."""
    cases: list[int] = field(default_factory=list)
    """The numbers of the cases that showed it."""
    verification: Verification | None = None
    """If its example passes, how the cases across its trigger did."""
    explained_by: str | None = None
    """If its example was provisional or now fails differently, the id of the cause that this run found."""

    @property
    def finding(self) -> Finding:
        """The finding as it was last saved."""
        return self.entry.finding

    @property
    def id(self) -> str:
        """The finding's id."""
        return self.entry.finding.id

    @cached_property
    def own_way(self) -> Way:
        """Its symptom, its trigger and its example."""
        return way_of(self.entry)

    @property
    def is_failing(self) -> bool:
        """Whether the report lists it as new, known or regressed."""
        return self.line is not None and self.line.status != "fixed"

    @property
    def needs_explaining(self) -> bool:
        """Whether its stored example fails by a cause that its entry does not tell."""
        if self.finding.batched:  # Its joined model cannot be explained.
            return False
        return self.result is Result.CHANGED or (self.result is Result.FAILS and self.finding.provisional)


def line_for(entry: Entry, spec: Spec, version: str, status: str) -> FindingReport:
    """An entry's line in a report, with no hits yet."""
    finding = entry.finding
    fields = (name for name in FindingReport.__struct_fields__ if hasattr(finding, name))
    line = FindingReport(
        **{name: getattr(finding, name) for name in fields},
        spec=spec.text,
        version=version,
        status=status,
        path="" if entry.unsaved else str(entry.folder),
        ops=_ops_of(finding),
    )
    if finding.unsteady:
        line.failed, line.calls = finding.unsteady.failed, finding.unsteady.calls
    return line


def refresh(line: FindingReport, finding: Finding) -> None:
    """Brings a report's line up to date with its finding, after that has absorbed an entry."""
    line.title = finding.title
    line.explanation = finding.explanation
    line.severity = worst(line.severity, finding.severity)
    line.ops = _ops_of(finding)


def _ops_of(finding: Finding) -> list[str]:
    """Every op that a finding involves, by any way to it."""
    return list(dict.fromkeys(op for step in finding.widest_trigger().steps for op in step.ops))
