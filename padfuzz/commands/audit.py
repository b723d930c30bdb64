"""The `audit` command: which nodes of a user's model go wrong on which target."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from padfuzz.audit.repaired_copy import write_repaired
from padfuzz.audit.report import ModelReport, Repair, Stage, WholeModelOutcome
from padfuzz.audit.run import AuditRun
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import Submission

_LARGE_INPUT = 10_000  # elements; from here on, each further set costs as much as all the probes


def input_sets(submission: Submission) -> list[Feeds]:
    """The sets of inputs to judge, in order. Large made-up inputs get only two."""
    sets = submission.input_sets
    if not submission.has_made_up_inputs:
        return sets
    *others, fractions = sets
    ordered = [fractions, *others]  # The fractions are most like real data.
    if sum(x.size for x in sets[0].values()) > _LARGE_INPUT:
        return ordered[:2]
    return ordered


def _stages(audit_run: AuditRun, out: Path | None) -> Iterator[Stage]:
    """The stages of an audit. Those likeliest to find a fault come first, in case time runs out."""
    submission = audit_run.submission
    checkers = audit_run.checkers
    sets = audit_run.with_finite_copies(input_sets(submission))
    # Every set that the user gave comes before the probes, but only one that was made up.
    first = 1 if submission.has_made_up_inputs else len(sets)
    for inputs in (*sets[:first], *submission.other_size):
        yield from audit_run.judge(inputs, checkers)
    yield from audit_run.explain()
    yield from audit_run.set_audits[0].on_probes()
    for inputs in sets[first:]:
        yield from audit_run.judge(inputs, checkers)
    yield from audit_run.explain()
    if out:
        yield from write_repaired(audit_run, out)


def _problem(report: ModelReport, spec: str) -> str:
    """Why an audit that found nothing is no all-clear for this target, if so."""
    account = report.accounts[spec]
    if any(map(report.fails, report.affected_on(spec))):
        return ""
    if account.whole.outcome is WholeModelOutcome.NOT_RUN:
        return f"The target {spec} was not run on the whole model: {account.whole.detail}."
    if not (
        account.judged_nodes or account.whole.outcome is WholeModelOutcome.AGREES or report.affected_on(spec)
    ):
        return f"The target {spec} could not be judged on any node of this model."
    return ""


def audit(audit_run: AuditRun, out: Path | None) -> None:
    """Audits a model, and fills in the run's report. With `out`, a repaired model is written there."""
    report = audit_run.report
    report.repair = Repair() if out else None
    audit_run.run(_stages(audit_run, out))
    if report.interrupted or report.timed_out:
        ending = "Interrupted" if report.interrupted else "Time ran out"
        report.unfinished = f"{ending} ({audit_run.stage})."
        if report.repair and not report.repair.path:
            report.repair = Repair(problem="the run ended first")
            for row in report.affected:
                row.repaired = False
        return
    for tally in report.targets:
        tally.problem = tally.problem or _problem(report, tally.spec)
