"""The `repro` command: reproducing a reported fault in a user's model, and finding its cause."""

from __future__ import annotations

from collections.abc import Iterator

from padfuzz.audit.block_checker import BlockChecker
from padfuzz.audit.report import UNSUPPORTED, Stage, WholeModelOutcome
from padfuzz.audit.run import AuditRun
from padfuzz.audit.verdicts import is_too_large


def _stages(audit_run: AuditRun) -> Iterator[Stage]:
    """The stages of `repro`. Made-up inputs are tried on a target only until one set shows a fault."""
    submission = audit_run.submission
    for inputs in audit_run.with_finite_copies(submission.input_sets):
        checkers = [e for e in audit_run.checkers if not (submission.has_made_up_inputs and _is_accused(e))]
        if not checkers:
            break
        yield from audit_run.judge(inputs, checkers)
        yield from audit_run.explain(cut_out_too=True)


def _is_accused(checker: BlockChecker) -> bool:
    return any(fault.verdict.failed for fault in checker.faults)


def _problem(checker: BlockChecker) -> str:
    """Why finding nothing does not show that the target is right, if so."""
    if any(is_too_large(fault.verdict) for fault in checker.faults):
        return (
            f"The target {checker.tally.spec} ran out of time or memory, which may be for the model's size."
        )
    if checker.whole and checker.whole.outcome is WholeModelOutcome.NOT_RUN:
        return f"The target {checker.tally.spec} was not run on the whole model: {checker.whole.detail}."
    return ""


def _what_was_tried(audit_run: AuditRun, checker: BlockChecker) -> str:
    sets = audit_run.sets_judged
    origin = "made-up" if audit_run.submission.has_made_up_inputs else "given"
    noun = "input set" if sets == 1 else "input sets"
    refusals = "".join(f"; {count} unsupported ({why})" for why, count in checker.tally.refusals.items())
    return (
        f"Tried {sets} {origin} {noun}, judging the model or its parts {checker.tally.cases} times{refusals}"
    )


def repro(audit_run: AuditRun) -> None:
    """Tries to reproduce a fault in the model, and fills in the run's report."""
    audit_run.run(_stages(audit_run))
    report = audit_run.report
    for checker in audit_run.checkers:
        if _is_accused(checker) or not audit_run.sets_judged:
            continue
        checker.tally.problem = checker.tally.problem or _problem(checker)
        if not (report.interrupted or any(fault.verdict.undecided for fault in checker.faults)):
            audit_run.note(checker, f"not reproduced. {_what_was_tried(audit_run, checker)}")
    if not report.judged_nodes:
        report.notices += [f"{row.op} was not judged: {row.reason}." for row in report.unjudged]
    if report.interrupted:
        report.unfinished = f"Interrupted after judging the model or its parts {report.cases} times."
    elif report.timed_out and not any(map(report.is_failure, report.findings)):
        report.unfinished = f"Time ran out ({audit_run.stage}). Give a longer --time."
    elif not report.judged_nodes and all(row.kind == UNSUPPORTED for row in report.affected):
        for tally in report.targets:
            if not tally.problem:
                tally.problem = f"The target {tally.spec} could not be judged on any part of this model."
