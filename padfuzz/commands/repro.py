"""`repro`: from a user's model to its cause."""

from __future__ import annotations

from collections.abc import Iterator

from padfuzz.audit.examiner import Examiner, is_too_large
from padfuzz.audit.inquiry import Inquiry
from padfuzz.audit.report import UNSUPPORTED, Outcome, Stage


def _stages(inquiry: Inquiry) -> Iterator[Stage]:
    """Made-up inputs are tried on a target until one set shows a fault."""
    submission = inquiry.submission
    for inputs in inquiry.with_finite_copies(submission.input_sets):
        examiners = [e for e in inquiry.examiners if not (submission.searched and _is_accused(e))]
        if not examiners:
            break
        yield from inquiry.judge(inputs, examiners)
        yield from inquiry.explain(cut_out_too=True)


def _is_accused(examiner: Examiner) -> bool:
    return any(fault.verdict.failed for fault in examiner.faults)


def _problem(examiner: Examiner) -> str:
    """Why finding nothing does not show that the target is right, if so."""
    if any(is_too_large(fault.verdict) for fault in examiner.faults):
        return (
            f"The target {examiner.tally.spec} ran out of time or memory, which may be for the model's size."
        )
    if examiner.whole and examiner.whole.outcome is Outcome.NOT_RUN:
        return f"The target {examiner.tally.spec} was not run on the whole model: {examiner.whole.detail}."
    return ""


def repro(inquiry: Inquiry) -> None:
    """It fills in the inquiry's report."""
    inquiry.run(_stages(inquiry))
    report, submission, sets = inquiry.report, inquiry.submission, inquiry.sets_judged
    for examiner in inquiry.examiners:
        tally = examiner.tally
        if _is_accused(examiner) or not sets:
            continue
        tally.problem = tally.problem or _problem(examiner)
        if not (report.interrupted or any(fault.verdict.undecided for fault in examiner.faults)):
            inputs = f"{sets} {'made-up' if submission.searched else 'given'} input set{'s' * (sets != 1)}"
            refusals = "".join(f"; {count} unsupported ({why})" for why, count in tally.refusals.items())
            tried = f"Tried {inputs}, judging the model or its parts {tally.cases} times{refusals}"
            inquiry.note(examiner, f"not reproduced. {tried}")
    report.notices += [
        f"{row.op} was not judged: {row.reason}." for row in report.unjudged if not report.judged_nodes
    ]
    if report.interrupted:
        report.unfinished = f"Interrupted after judging the model or its parts {report.cases} times."
    elif report.timed_out and not any(map(report.is_failure, report.findings)):
        report.unfinished = f"Time ran out ({inquiry.stage}). Give a longer --time."
    elif not report.judged_nodes and all(row.kind == UNSUPPORTED for row in report.affected):
        for tally in report.targets:
            tally.problem = (
                tally.problem or f"The target {tally.spec} could not be judged on any part of this model."
            )
