"""`audit`: which nodes of a user's model go wrong on which target."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from padfuzz.audit.inquiry import Inquiry
from padfuzz.audit.repaired_copy import write_repaired
from padfuzz.audit.report import Repair, Stage
from padfuzz.intake import Submission
from padfuzz.intake.signature import Feeds

_LARGE_INPUT = 10_000  # elements


def _input_sets(submission: Submission) -> list[Feeds]:
    """Of made-up sets, the fractions are most like real data. A large model gets only the negative one too."""
    sets = submission.input_sets
    if not submission.searched:
        return sets
    large = sum(x.size for x in sets[0].values()) > _LARGE_INPUT
    return [sets[-1], *sets[:-1]][: 2 if large else None]


class _Audit:
    def __init__(self, inquiry: Inquiry, submission: Submission, out: Path | None) -> None:
        self.inquiry, self.submission, self.out = inquiry, submission, out
        self.owed = "every block was judged"
        """What is still to be done before the model can be called unaffected."""

    def stages(self) -> Iterator[Stage]:
        inquiry, made_up, sets = self.inquiry, self.submission.searched, _input_sets(self.submission)
        for number, inputs in enumerate(sets):
            yield from inquiry.judge_blocks(inputs, inquiry.examiners)
            if made_up or number == len(sets) - 1:
                self.owed = "every block was probed" * (inquiry.report.latent and not number)
            if not (made_up and number) or any(examiner.faults for examiner in inquiry.examiners):
                yield from inquiry.surveys[-1].whole(inquiry.deadline, inquiry.examiners)
            yield from inquiry.explain()
            if not number:
                yield from inquiry.surveys[0].on_probes()
                self.owed *= not made_up and len(sets) > 1
                yield from inquiry.explain()
        if self.out:
            self.owed = "the repaired model was checked"
            yield from write_repaired(inquiry, self.out)
        self.owed = ""


def audit(inquiry: Inquiry, submission: Submission, out: Path | None) -> Iterator[Stage]:
    """It fills in the inquiry's report, and writes a repaired model to `out`."""
    report, work, stage = inquiry.report, _Audit(inquiry, submission, out), Stage("Starting the targets")
    report.repair = Repair() if out else None
    for stage in inquiry.run(work.stages()):
        yield stage
    if report.interrupted or report.timed_out:
        how = "Interrupted" if report.interrupted else "Time ran out"
        where = f"{how} at: {stage.name}, {stage.done:,} of {stage.total:,} done."
        owed = work.owed or "the repaired model was written" * bool(out)
        if report.interrupted or owed:
            report.unfinished = where + f" It ended before {owed}." * bool(owed)
        else:
            report.notices.append(f"{where} Every block had been judged on the inputs.")
        if report.repair and not report.repair.path:
            report.repair.problem = "the run ended first"
            for row in report.affected:
                row.repaired = False
        return
    for examiner in inquiry.examiners:
        if not examiner.judged and not examiner.affecting:
            examiner.tally.problem = (
                f"The target {examiner.tally.spec} could not be judged on any node of this model."
            )
