"""`repro`: from a user's model to its cause."""

from __future__ import annotations

from collections.abc import Iterator

from padfuzz.audit.inquiry import Inquiry
from padfuzz.audit.report import Outcome, Stage


def _stages(inquiry: Inquiry) -> Iterator[Stage]:
    """Made-up inputs are tried on a target until one set shows a fault."""
    submission = inquiry.submission
    for number, inputs in enumerate(submission.input_sets, 1):
        examiners = [e for e in inquiry.examiners if not (submission.searched and e.faults)]
        if not examiners:
            break
        yield from inquiry.judge_blocks(inputs, examiners)
        yield from inquiry.explain(cut_out_too=True)
        yield from inquiry.surveys[-1].whole(inquiry.deadline, examiners)
        if submission.searched or number == len(submission.input_sets):
            inquiry.owed = ""
        yield from inquiry.explain(cut_out_too=True)


def repro(inquiry: Inquiry) -> None:
    """It fills in the inquiry's report."""
    inquiry.run(_stages(inquiry))
    report, submission, sets = inquiry.report, inquiry.submission, inquiry.sets_judged
    for examiner in inquiry.examiners:
        tally, whole = examiner.tally, examiner.whole
        if examiner.faults or not sets:
            continue
        if whole and whole.outcome in (Outcome.DIFFERS, Outcome.FAILS):
            inquiry.note(examiner, f"no fault is confirmed, but the whole model {whole}")
        elif not report.interrupted:
            inputs = f"{sets} {'made-up' if submission.searched else 'given'} input set{'s' * (sets != 1)}"
            refusals = "".join(f"; {count} unsupported ({why})" for why, count in tally.refusals.items())
            tried = f"Tried {inputs}, judging the model or its parts {tally.cases} times{refusals}"
            inquiry.note(examiner, f"not reproduced. {tried}")
    report.notices += [
        f"{row.op} was not judged: {row.reason}." for row in report.unjudged if not report.judged_nodes
    ]
    if report.interrupted:
        report.unfinished = f"Interrupted after judging the model or its parts {report.cases} times."
    elif report.timed_out and inquiry.owed and not report.affected:
        report.unfinished = f"Time ran out ({inquiry.stage}). Give a longer --time."
    elif not (report.judged_nodes or report.affected):
        for tally in report.targets:
            tally.problem = (
                tally.problem or f"The target {tally.spec} could not be judged on any part of this model."
            )
