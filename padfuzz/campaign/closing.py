"""Concluding, at the end of a campaign, which stored findings are fixed, partly fixed or regressed.

This concerns the findings whose examples no longer fail as they did. `fixes` has the rules of evidence.
"""

from __future__ import annotations

from msgspec.structs import replace

from padfuzz.campaign.fixes import why_fixed, why_not_fixed
from padfuzz.campaign.records import TrackedFinding, line_for
from padfuzz.campaign.replays import Result
from padfuzz.campaign.report import FindingReport
from padfuzz.campaign.tracker import FindingTracker


def conclude_stored(tracker: FindingTracker) -> None:
    """Decides which stored findings are fixed. This comes last, since any case might show a remainder."""
    for record in tracker.with_result(Result.PASSES):
        if record.line is None and not record.in_background:
            _conclude_passing(tracker, record)
    for record in tracker.with_result(Result.CHANGED):
        if not record.explained_by and not record.in_background:
            remark = "its case now fails in another way, which is not yet explained"
            _report(tracker, record, "regressed", remark)


def _report(tracker: FindingTracker, record: TrackedFinding, status: str, remark: str) -> FindingReport:
    """Gives a stored finding a line in the report, without changing its entry."""
    record.line = replace(line_for(record.entry, tracker.spec, tracker.version, status), remark=remark)
    return record.line


def _conclude_passing(tracker: FindingTracker, record: TrackedFinding) -> None:
    """Reports a finding whose example passes as fixed or as still known, or says why it cannot tell."""
    verification, unsteady = record.verification, record.finding.unsteady
    if remainders := ", ".join(_remainders_of(tracker, record.id)):
        remark = f"partly fixed: its own case passes, and {remainders} is what is left"
        line = _report(tracker, record, "known", remark)
    elif unsteady and not unsteady.repeated:
        remark = "not seen this time, but it is too rare for that to show a fix"
        line = _report(tracker, record, "known", remark)
    elif tracker.is_known_to_pass(record):
        line = tracker.observe(record, fails=False)
    elif reason := why_not_fixed(verification):
        tracker.note(record, reason)
        return
    else:
        assert verification
        line = tracker.observe(record, fails=False)
        line.remark = why_fixed(verification)
    if verification:
        line.verified = verification.right
        if verification.rewrites_lost:
            line.rewrite_lost = True
            line.remark += f"; but {verification.rewrites_lost}"
            tracker.note(record, f"passes, but {verification.rewrites_lost}")


def _remainders_of(tracker: FindingTracker, id: str) -> list[str]:
    """The ids of the findings that still fail and follow this one, directly or through others."""
    lineage = [id]
    for ancestor in lineage:  # The list grows while it is walked.
        for record in tracker.records.values():
            if record.finding.follows == ancestor and record.id not in lineage:
                lineage.append(record.id)
    return [other for other in lineage[1:] if tracker.records[other].is_failing]
