"""`audit`: which nodes of a user's model go wrong on which target."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from padfuzz.audit.inquiry import Inquiry
from padfuzz.audit.repaired_copy import write_repaired
from padfuzz.audit.report import ModelReport, Outcome, Repair, Stage
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import Submission

_LARGE_INPUT = 10_000  # elements; from here on, each further set costs as much as all the probes


def _input_sets(submission: Submission) -> list[Feeds]:
    """Of made-up sets, the fractions are most like real data. Large inputs get those and one more."""
    sets = submission.input_sets
    if not submission.searched:
        return sets
    large = sum(x.size for x in sets[0].values()) > _LARGE_INPUT
    return [sets[-1], *sets[:-1]][: 2 if large else None]


def _stages(inquiry: Inquiry, out: Path | None) -> Iterator[Stage]:
    """The likeliest faults come first, in case time runs out."""
    submission, examiners = inquiry.submission, inquiry.examiners
    sets = inquiry.with_finite_copies(_input_sets(submission))
    first = 1 if submission.searched else len(sets)
    for inputs in (*sets[:first], *submission.other_size):
        yield from inquiry.judge(inputs, examiners)
    yield from inquiry.explain()
    yield from inquiry.surveys[0].on_probes()
    for inputs in sets[first:]:
        yield from inquiry.judge(inputs, examiners)
    yield from inquiry.explain()
    if out:
        yield from write_repaired(inquiry, out)


def _problem(report: ModelReport, spec: str) -> str:
    """Why an audit that found nothing is no all-clear for this target, if so."""
    account = report.accounts[spec]
    if any(map(report.fails, report.affected_on(spec))):
        return ""
    if account.whole.outcome is Outcome.NOT_RUN:
        return f"The target {spec} was not run on the whole model: {account.whole.detail}."
    if not (account.judged_nodes or account.whole.outcome is Outcome.AGREES or report.affected_on(spec)):
        return f"The target {spec} could not be judged on any node of this model."
    return ""


def audit(inquiry: Inquiry, out: Path | None) -> None:
    """It fills in the inquiry's report, and writes a repaired model to `out`."""
    report = inquiry.report
    report.repair = Repair() if out else None
    inquiry.run(_stages(inquiry, out))
    if report.interrupted or report.timed_out:
        report.unfinished = f"{'Interrupted' if report.interrupted else 'Time ran out'} ({inquiry.stage})."
        if report.repair and not report.repair.path:
            report.repair = Repair(problem="the run ended first")
            for row in report.affected:
                row.repaired = False
        return
    for tally in report.targets:
        tally.problem = tally.problem or _problem(report, tally.spec)
