"""The task that completes a new entry, by asking the witnesses and the other targets about its example."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from padfuzz.campaign.report import Tally
from padfuzz.campaign.tasks.discovery import Appendix, PlannedExample, appendix_of
from padfuzz.campaign.tasks.start import Setup
from padfuzz.campaign.tasks.triaging import Turn, count_fault
from padfuzz.environments.spec import Spec
from padfuzz.errors import TargetUnavailable
from padfuzz.store.finding import Finding


class Appended(NamedTuple):
    """The result of `Append`."""

    tally: Tally
    appendix: Appendix


@dataclass(frozen=True, eq=False)
class Append:
    """The task of collecting the appendix of a finding that has just been saved."""

    spec: Spec
    finding: Finding
    example: PlannedExample
    turn: Turn

    def run(self, setup: Setup) -> Appended:
        """Collects what there is time for. If padfuzz itself fails, that is counted and the run goes on."""
        target = setup.session(self.spec).target
        tally = Tally()
        appendix = Appendix()
        self.turn.begin(setup, target)
        with tally.timing_triage():
            try:
                appendix = appendix_of(setup, target, self.finding, self.example.mismatch())
            except TargetUnavailable:
                raise
            except Exception as error:
                count_fault(tally, error)
        return Appended(tally, appendix)
