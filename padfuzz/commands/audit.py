"""`audit`: which nodes of a user's model go wrong on which target."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from padfuzz.audit.inquiry import Inquiry
from padfuzz.audit.repaired_copy import write_repaired
from padfuzz.audit.report import Repair, Stage
from padfuzz.intake import Submission
from padfuzz.intake.signature import Feeds

_LARGE_INPUT = 10_000  # elements; from here on, each further set costs as much as all the probes


def _input_sets(submission: Submission) -> list[Feeds]:
    """Of made-up sets, the fractions are most like real data. Large inputs get those and one more."""
    sets = submission.input_sets
    if not submission.searched:
        return sets
    large = sum(x.size for x in sets[0].values()) > _LARGE_INPUT
    return [sets[-1], *sets[:-1]][: 2 if large else None]


def _stages(inquiry: Inquiry, out: Path | None) -> Iterator[Stage]:
    """What can fail an audit comes first, in case time runs out."""
    sets, made_up, examiners = _input_sets(inquiry.submission), inquiry.submission.searched, inquiry.examiners
    needed = 1 if made_up else len(sets)

    def judged(inputs: Feeds, *, whole: bool) -> Iterator[Stage]:
        yield from inquiry.judge_blocks(inputs, examiners)
        if whole or any(f.part.flow is inquiry.surveys[-1].flow for e in examiners for f in e.faults):
            yield from inquiry.surveys[-1].whole(inquiry.deadline, examiners)

    inquiry.owed = "every block and the whole model were judged"
    for inputs in sets[:needed]:
        yield from judged(inputs, whole=True)
    inquiry.owed = "every block was probed" * inquiry.report.latent
    yield from inquiry.explain()
    yield from inquiry.surveys[0].on_probes()
    inquiry.owed = ""
    for inputs in sets[needed:]:
        yield from judged(inputs, whole=False)
    yield from inquiry.explain()
    if out:
        yield from write_repaired(inquiry, out)


def audit(inquiry: Inquiry, out: Path | None) -> None:
    """It fills in the inquiry's report, and writes a repaired model to `out`."""
    report = inquiry.report
    report.repair = Repair() if out else None
    inquiry.run(_stages(inquiry, out))
    if not (report.interrupted or report.timed_out):
        for tally in report.targets:
            if not (
                tally.problem or report.accounts[tally.spec].judged_nodes or report.affected_on(tally.spec)
            ):
                tally.problem = f"The target {tally.spec} could not be judged on any node of this model."
        return
    where, owed = f"{'Interrupted' if report.interrupted else 'Time ran out'} ({inquiry.stage})", inquiry.owed
    if report.repair and not report.repair.path:
        report.repair, owed = Repair(problem="the run ended first"), owed or "the repaired model was written"
        for row in report.affected:
            row.repaired = False
    if owed or report.interrupted:
        report.unfinished = where + f", before {owed}" * bool(owed) + "."
    else:
        report.notices.append(
            f"{where}. Every block had been judged on the inputs; latent faults may be missed."
        )
