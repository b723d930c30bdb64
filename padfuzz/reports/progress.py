"""What is shown on standard error while a command runs: a live display, or in a log a line now and then."""

from __future__ import annotations

import time

from rich.console import Group
from rich.live import Live

from padfuzz.audit.report import Stage
from padfuzz.campaign.replay_report import ReplayReport
from padfuzz.campaign.report import FAILING, FindingReport, Report
from padfuzz.reports.tables import targets_table
from padfuzz.reports.terminal import console_for, grid
from padfuzz.reports.text import counted, plain

_REDRAW_SECONDS = 0.25
"""Often enough to look live, and seldom enough to cost the campaign nothing."""
_CAMPAIGN_LOG_SECONDS = 30.0
"""A campaign may run for hours, and its log should stay short."""
_REPLAY_LOG_SECONDS = 5.0
"""A replay takes seconds, or minutes on a slow target."""
_AUDIT_LOG_SECONDS = 10.0
"""An audit takes minutes."""


def _counts(report: Report) -> str:
    """How far a campaign has got, on one line."""
    if not isinstance(report, ReplayReport):
        return f"{counted(report.cases, 'case')}, {counted(len(report.findings), 'finding')}"
    noun = "entry" if report.entries_total == 1 else "entries"
    judged = f"{report.entries_judged:,} of {report.entries_total:,} {noun} judged"
    if report.quick:
        return judged
    return f"{judged}, {counted(report.cases_verified, 'case')} verified"


class CampaignProgress:
    """Shows a campaign's table of targets, and announces each new finding once. It is a context manager."""

    def __init__(self) -> None:
        self._console = console_for(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._announced: set[tuple[str, str]] = set()
        self._next_update: float | None = None
        """When the counts are next shown, by the monotonic clock. None until the first report."""

    def __enter__(self) -> CampaignProgress:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, report: Report) -> None:
        """Shows the state of a campaign that is under way."""
        is_first = self._next_update is None
        if is_first and report.seed is not None:
            self._console.print(f"Seed {report.seed}")
        for finding in report.findings:
            self._announce(finding, report)

        now = time.monotonic()
        if self._next_update is not None and now < self._next_update:
            return
        is_replay = isinstance(report, ReplayReport)
        if self._console.is_terminal:
            table = grid(targets_table(report))
            self._live.update(Group(table, _counts(report)) if is_replay else table, refresh=True)
            self._next_update = now + _REDRAW_SECONDS
            return
        if not is_first:
            self._console.print(f"[{report.seconds:.0f}s] {_counts(report)}")
        self._next_update = now + (_REPLAY_LOG_SECONDS if is_replay else _CAMPAIGN_LOG_SECONDS)

    def _announce(self, finding: FindingReport, report: Report) -> None:
        if finding.status not in FAILING or (finding.spec, finding.id) in self._announced:
            return
        owner = finding.shared_with.partition(" ")[0]  # `shared_with` is "NAME VERSION".
        if any(target.name == owner for target in report.targets):
            return  # The target that it has the fault from announces it.
        self._announced.add((finding.spec, finding.id))
        self._console.print(
            plain(f"[{report.seconds:.0f}s] {finding.status} in {finding.spec}: {finding.title}")
        )


class AuditProgress:
    """Shows a bar for the stage that `audit` or `repro` is in. It is a context manager."""

    def __init__(self) -> None:
        import rich.progress  # A campaign has no use for it, and a quick replay no time.

        self._console = console_for(stderr=True)
        self._started = time.monotonic()
        self._next_log_line = self._started + _AUDIT_LOG_SECONDS
        self._has_begun = False
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("Reading the model", total=None)

    def __enter__(self) -> AuditProgress:
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def show(self, stage: Stage) -> None:
        """Shows how far a stage has got."""
        if not self._has_begun:
            self._console.print("Judging the model. Ctrl-C ends it, and says what was tried.")
            self._has_begun = True
        self._bar.update(self._task, description=plain(stage.name), completed=stage.done, total=stage.total)
        now = time.monotonic()
        if not self._console.is_terminal and now >= self._next_log_line:
            self._console.print(plain(f"[{now - self._started:.0f}s] {stage}"))
            self._next_log_line = now + _AUDIT_LOG_SECONDS
