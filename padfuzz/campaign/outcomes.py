"""What a replay says of each saved case: how it did, against what its entry records."""

from __future__ import annotations

from padfuzz.campaign.replay_queue import ReplayQueue
from padfuzz.campaign.replay_report import CaseOutcome, EntryReport
from padfuzz.campaign.replays import Result
from padfuzz.judge.severity import Severity, is_usual, severity_of, worst
from padfuzz.judge.target import TOO_NEW
from padfuzz.judge.verdict import Verdict, first_line
from padfuzz.store.entry import Entry
from padfuzz.triage.location import as_plan


def row_for(entry: Entry, spec: str, outcome: CaseOutcome, remark: str = "") -> EntryReport:
    """An entry's row in the report, with the entry's own severity."""
    finding = entry.finding
    return EntryReport(
        id=finding.id,
        target=finding.target,
        spec=spec,
        title=finding.title,
        outcome=outcome,
        severity=finding.severity,
        remark=remark,
    )


def rows_of(queue: ReplayQueue, *, quick: bool) -> list[EntryReport]:
    """A row for each entry whose case a finished queue was to judge as it was saved."""
    tracker, startup = queue.tracker, queue.startup
    if startup is None:
        outcome = CaseOutcome.MISSING if queue.report.problem else CaseOutcome.NOT_JUDGED
        return [row_for(entry, tracker.spec.text, outcome) for entry in (*tracker.own, *queue.foreign)]
    rows = []
    for entry, replay in zip(tracker.own, startup.replays, strict=True):
        rows.append(_own_row(queue, entry, replay.verdict, startup.changed.get(entry.finding.id)))
    for entry, verdict in zip(queue.foreign, startup.foreign, strict=True):
        rows.append(_foreign_row(entry, tracker.spec.text, verdict))
    for row in rows:
        if row.outcome in (CaseOutcome.FAILS, CaseOutcome.FAILS_DIFFERENTLY):
            _name_the_cause(queue, row, quick=quick)
    return rows


def _own_row(queue: ReplayQueue, entry: Entry, verdict: Verdict, change: str | None) -> EntryReport:
    """The row of one of the target's own entries. `change` is how a failure of the stored kind differs."""
    finding, spec = entry.finding, queue.tracker.spec.text
    record = queue.tracker.records[finding.id]
    match record.result:
        case Result.FAILS if record.line and record.line.status == "regressed":
            row = row_for(entry, spec, CaseOutcome.FAILS_AGAIN, "it was fixed")
            row.unexpected = True
            return row
        case Result.FAILS:
            return row_for(entry, spec, CaseOutcome.STILL_FAILS)
        case Result.CHANGED:
            remark = f"it now {change}" if change else f"it was {finding.kind}, and is now {verdict.kind}"
            row = row_for(entry, spec, CaseOutcome.FAILS_DIFFERENTLY, remark)
            row.severity = worst(row.severity, _severity(entry, verdict))
            return row
        case Result.PASSES if record.was_fixed:
            return row_for(entry, spec, CaseOutcome.STILL_PASSES)
        case Result.PASSES:
            remark = "its fault comes and goes, so this may be chance" if finding.unsteady else ""
            return row_for(entry, spec, CaseOutcome.NOW_PASSES, remark)
        case Result.OUT_OF_REACH if verdict.right:
            remark = "it passes, but without the device, the cores or a pass that it was found with"
            return row_for(entry, spec, CaseOutcome.NOT_JUDGED, remark)
        case _:
            return _unanswered_row(entry, spec, verdict)


def _foreign_row(entry: Entry, spec: str, verdict: Verdict) -> EntryReport:
    """The row of another target's entry, which has no record of how this target did before."""
    if verdict.right:
        return row_for(entry, spec, CaseOutcome.PASSES)
    if not verdict.failed:
        return _unanswered_row(entry, spec, verdict)
    remark = f"{verdict.kind} on the case of an entry of {entry.finding.target}"
    row = row_for(entry, spec, CaseOutcome.FAILS, remark)
    row.severity = _severity(entry, verdict)
    return row


def _unanswered_row(entry: Entry, spec: str, verdict: Verdict) -> EntryReport:
    # A verdict has come from another process, so it is only a copy of TOO_NEW.
    is_declined = verdict.declined and verdict.message != TOO_NEW.message
    outcome = CaseOutcome.DECLINED if is_declined else CaseOutcome.NOT_JUDGED
    return row_for(entry, spec, outcome, first_line(verdict.message))


def _severity(entry: Entry, verdict: Verdict) -> Severity:
    """The severity of a failure of an entry's case. A case that has no plan counts as a usual one."""
    assert verdict.kind
    planned = as_plan(entry.trial)
    return severity_of(verdict.kind, usual=planned is None or is_usual(planned))


def _name_the_cause(queue: ReplayQueue, row: EntryReport, *, quick: bool) -> None:
    """Says which finding accounts for a failure, and whether the failure counts against the exit status."""
    tracker = queue.tracker
    cause_id = queue.causes.get(row.id)
    if row.outcome is CaseOutcome.FAILS_DIFFERENTLY:
        cause_id = cause_id or tracker.records[row.id].explained_by
    line = (tracker.lines | tracker.lines_of_stored).get(cause_id or "")
    if line is None:
        if quick:  # Otherwise it was explained, and the findings have what came of that.
            row.unexpected = True
            row.remark += "; no known finding accounts for that"
        return
    row.cause = line.id
    row.severity = line.severity
    row.unexpected = line.status in ("new", "regressed")
    row.remark += f"; its cause is the {line.status} finding {line.id}"
