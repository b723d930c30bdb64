"""The tasks that work on one corpus entry: explaining its case again, and verifying that it is fixed."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass
from typing import NamedTuple

from padfuzz.campaign.replays import Stored, Verification
from padfuzz.campaign.report import Tally
from padfuzz.campaign.shared_count import UNCOUNTED, SharedCount
from padfuzz.campaign.tasks.discovery import Discovery
from padfuzz.campaign.tasks.start import Setup
from padfuzz.campaign.tasks.triaging import KnownCauses, TaskTriage, Turn, UnexplainedCase
from padfuzz.environments.spec import Spec
from padfuzz.isolation.worker import OutOfTime
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.reduce import Keep
from padfuzz.triage.unlearnt import OUT_OF_TIME

# The question is why this very case fails, so the reducer must not drift to another symptom.
_KEEP = Keep(symptom=True)


class EntryTriaged(NamedTuple):
    """The result of a task on an entry's case. It has a cause or a discovery if that was explained."""

    tally: Tally
    known_cause: str | None
    """The id of the known cause that the entry's case has."""
    discovery: Discovery | None


@dataclass(frozen=True, eq=False)
class ExplainEntry:
    """The task of finding the cause of a target's own entry that is provisional, or fails in a new way."""

    spec: Spec
    entry: Stored
    known: KnownCauses
    turn: Turn

    def run(self, setup: Setup) -> EntryTriaged:
        """Judges the entry's case as it was saved, since a plan of it may not fail, and explains that."""
        session = setup.session(self.spec)
        tally = Tally()
        triage = TaskTriage(setup, session, self.known, tally)
        discovery = None
        target = session.target
        with tally.timing_triage(), target.limited(target.patience):  # A saved case may be a slow one.
            trial = self.entry.trial()
            verdict = target.judge(trial)
            self.turn.begin(setup, target)
            with contextlib.suppress(OutOfTime):
                discovery = triage.explain(Mismatch(trial, verdict), _KEEP)
        return EntryTriaged(tally, _only_hit(triage), discovery)


@dataclass(frozen=True, eq=False)
class JudgePlanless:
    """The task of judging an entry's model as it is written, as one that has no plan must be."""

    spec: Spec
    entry: Stored
    is_own: bool
    """Whether it is one of this target's entries. Those were counted when the target started."""
    known: KnownCauses
    turn: Turn
    only_checks: bool = False
    """Whether a mismatch is only compared with the known causes, and not explained."""

    def run(self, setup: Setup) -> EntryTriaged:
        """Judges the model as it is written, and explains it if it fails."""
        session = setup.session(self.spec)
        target = session.target
        tally = Tally()
        triage = TaskTriage(setup, session, self.known, tally)
        discovery = None
        self.turn.begin(setup, target)
        with tally.timing_triage(), contextlib.suppress(OutOfTime), target.limited(target.patience):
            trial = self.entry.trial()
            verdict = target.judge(trial)
            if verdict.failed and self.only_checks:
                triage.is_known(Mismatch(trial, verdict), 0)
            elif verdict.failed:
                discovery = triage.explain(Mismatch(trial, verdict), Keep([trial.case.opset]))
            if not self.is_own:
                tally.cases += 1
                tally.count(verdict)
        return EntryTriaged(tally, _only_hit(triage), discovery)


def _only_hit(triage: TaskTriage) -> str | None:
    """Returns the id of the known cause, if any, of the one mismatch that a task has triaged."""
    return triage.hits[0].cause_id if triage.hits else None


class Verified(NamedTuple):
    """The result of `Verify`."""

    tally: Tally
    verification: Verification | None
    """None if it stopped early: at a `discovery`, at a case that was not explained, or for lack of time."""
    known_causes: list[str]
    """The id of the cause of each mismatch that had a known one."""
    discovery: Discovery | None
    unexplained: list[UnexplainedCase]


@dataclass(frozen=True, eq=False)
class Verify:
    """The task of testing whether an entry whose own case passes is fixed across its whole trigger."""

    spec: Spec
    entry: Stored
    known: KnownCauses
    turn: Turn
    explains: bool = True
    """False if `known` may lack some of the target's causes. The first mismatch then ends the task.

    The entry's next verification goes on from that mismatch, if the same job gets it.
    """
    verified: SharedCount = UNCOUNTED
    """Counts the right cases as they come."""

    def run(self, setup: Setup) -> Verified:
        """Tries cases that meet the trigger, and stops at the first mismatch that has no known cause."""
        session = setup.session(self.spec)
        started = time.monotonic()
        tally = Tally()
        triage = TaskTriage(setup, session, self.known, tally)
        discovery = None

        def has_no_known_cause(mismatch: Mismatch) -> bool:
            nonlocal discovery
            if not self.explains:
                return True
            try:
                discovery = triage.explain(mismatch, _KEEP)
            except OutOfTime:
                # This may be what the fix has left, so it must not be dropped.
                triage.leave_unexplained(mismatch, OUT_OF_TIME)
                raise
            return discovery is not None or bool(triage.unexplained)

        verification = None
        self.turn.begin(setup, session.target)
        with contextlib.suppress(OutOfTime):
            verifier = session.verifier_for(self.entry)
            verification = verifier.run(self.known.steady, has_no_known_cause, self.verified)
            if verification is None and not self.explains:
                session.paused_verifier = verifier
        tally.seconds = time.monotonic() - started
        known_causes = [hit.cause_id for hit in triage.hits]
        return Verified(tally, verification, known_causes, discovery, triage.unexplained)
