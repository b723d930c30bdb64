"""Sending one mismatch through triage inside a task, and collecting what came of it.

The tasks of `cases` and `entries` share this. Triage itself is in `padfuzz.triage`.
"""

from __future__ import annotations

import contextlib
import math
import time
import traceback
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import onnx

from padfuzz.campaign.report import Tally
from padfuzz.campaign.session import TargetSession
from padfuzz.campaign.tasks.discovery import Discovery, discovery_of, further_way_of
from padfuzz.campaign.tasks.start import Setup
from padfuzz.errors import TargetUnavailable
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.batches import BatchOnlyFault
from padfuzz.judge.measured import trial_for
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict, family
from padfuzz.triage.batched import only_in_a_batch
from padfuzz.triage.budget import budget_for
from padfuzz.triage.cause import Cause, Known, Way
from padfuzz.triage.confirm import Flaky, confirm
from padfuzz.triage.evidence import StoredCase
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.planless import has_plan
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.recognize import recognize
from padfuzz.triage.reduce import Keep
from padfuzz.triage.route import cause_at_sight, cause_of, known_cause_of
from padfuzz.triage.unlearnt import provisional


class KnownCauses(NamedTuple):
    """The causes that the main process knew of when it handed out a task."""

    steady: list[Cause]
    """Those that fail each time. A cause is here once for each way to it."""
    unsteady: list[Cause]
    """Those that come and go."""
    planless: Sequence[Way] = ()
    """Those that fail each time, and were reduced as models."""


class KnownKinds(NamedTuple):
    """The kinds of fault that a target is known to have, and in which ops.

    This is a rough test of whether a mismatch that is not explained might be a duplicate.
    """

    pairs: frozenset[tuple[str, str]]
    """Each is the family of a kind, and an op."""

    def includes(self, kind: Kind, ops: Iterable[str]) -> bool:
        """Whether a fault of this kind is known in any of these ops."""
        return any((family(kind), op) in self.pairs for op in ops)


class Turn(NamedTuple):
    """The time that a task may spend on explaining."""

    seconds: float = math.inf
    """Counted from when the task starts to explain."""
    closing: float = math.inf
    """The `time.time()` at which it ends in any case, so that the waiting mismatches can still be checked."""

    def begin(self, setup: Setup, target: Target) -> None:
        """Starts the turn. Once it is over, each call to the target raises OutOfTime."""
        target.set_deadline(min(setup.deadline, time.time() + self.seconds, self.closing))


class Hit(NamedTuple):
    """A case whose mismatch was put down to a cause."""

    number: int
    cause_id: str


class UnexplainedCase(NamedTuple):
    """A mismatch that could not be explained, and is to be saved as it is."""

    number: int
    example: StoredCase
    strict: bool
    verdict: Verdict
    why: str
    """Why it was not explained. This ends up in the finding."""

    def mismatch(self) -> Mismatch:
        """Rebuilds the mismatch in the main process."""
        return Mismatch(trial_for(*self.example.parsed(), strict=self.strict), self.verdict)


def count_fault(tally: Tally, error: Exception) -> str:
    """Counts an exception in padfuzz's own code, so that the run exits 3.

    Returns the reason to give in the finding of the case that was being explained.
    """
    frame = traceback.extract_tb(error.__traceback__)[-1]
    what = f"{error!r} in {Path(frame.filename).name}:{frame.lineno}"
    tally.faults[what] = tally.faults.get(what, 0) + 1
    return f"padfuzz itself failed while it explained this case, with {what}"


def _last_op(trial: Trial) -> str:
    """Returns the op of a case's last step, or of its last node if it was read from a model."""
    return trial.plan.steps[-1].op if has_plan(trial) else trial.case.nodes[-1].op


@contextlib.contextmanager
def _ignoring_own_faults() -> Iterator[None]:
    """Guards a quick first test of a mismatch. If that raises, explaining will too, and is counted then."""
    try:
        yield
    except (OutOfTime, TargetUnavailable):
        raise
    except Exception:
        return


class TaskTriage:
    """Triages the mismatches of one task. Any method may raise OutOfTime.

    New causes are returned. Mismatches of known causes are collected in `hits`, and those on which padfuzz
    itself failed in `unexplained`.
    """

    def __init__(self, setup: Setup, session: TargetSession, known: KnownCauses, tally: Tally) -> None:
        self.setup = setup
        self.target = session.target
        self.hits: list[Hit] = []
        self.unexplained: list[UnexplainedCase] = []
        self._unsteady = known.unsteady
        self._stored_ids = {cause.id for cause in known.steady if isinstance(cause, Known) and cause.stored}
        self._tally = tally
        self._prober = Prober(self.target, known.steady, session.experience)
        self._models = session.known_models
        self._models.causes = known.planless

    def is_known_at_sight(self, mismatch: Mismatch, number: int) -> bool:
        """Records a hit if the error message, the exact output or an earlier case shows a known cause."""
        with _ignoring_own_faults():
            if cause := cause_at_sight(self._prober, mismatch, self._models):
                self._record_hit(mismatch, number, cause.id)
                return True
        return False

    def is_known(self, mismatch: Mismatch, number: int) -> bool:
        """Records a hit if a known cause accounts for a mismatch. This takes a few calls to the target."""
        with _ignoring_own_faults():
            if cause := known_cause_of(self._prober, mismatch, self._unsteady, self._models):
                self._record_hit(mismatch, number, cause.id)
                return True
        return False

    def explain(self, mismatch: Mismatch, keep: Keep, number: int = 0) -> Discovery | None:
        """Finds the cause of a mismatch, and returns it if it is new. That may take hundreds of calls."""
        try:
            with self._saving_own_faults(mismatch, number):
                cause = cause_of(self._prober, mismatch, self._unsteady, keep, self._models)
                if isinstance(cause, Explained) and cause.cause.id in self._stored_ids:
                    return further_way_of(self.target, number, cause)
                if isinstance(cause, Explained):
                    return discovery_of(self.setup, self.target, number, cause)
                self._record_hit(mismatch, number, cause.id)
        except Flaky:
            what = f"{mismatch.verdict.kind or 'mismatch'} in {_last_op(mismatch.trial)}"
            self._tally.flaky[what] = self._tally.flaky.get(what, 0) + 1
        return None

    def early_finding(self, mismatch: Mismatch, known_kinds: KnownKinds, number: int) -> Discovery | None:
        """Returns a provisional finding for a mismatch that repeats and is unlike every known fault."""
        # Confirming a hang is slow, and next to an unsteady fault a few repeats prove nothing.
        if not mismatch.verdict.failed or mismatch.kind is Kind.HANG or self._unsteady:
            return None
        if not has_plan(mismatch.trial):
            return None  # It takes far fewer calls to explain, since no trigger is learnt.
        if known_kinds.includes(mismatch.kind, [step.op for step in mismatch.trial.plan.steps]):
            return None
        with _ignoring_own_faults():
            if isinstance(recognize(self._prober, mismatch), Mismatch):
                repeats = budget_for(self.target, mismatch.kind).repeats
                explained = provisional(self.target, confirm(self.target, mismatch, repeats))
                return discovery_of(self.setup, self.target, number, explained)
        return None

    def explain_batch(self, batch: BatchOnlyFault, number: int) -> Discovery | None:
        """Returns the finding for a case that is right alone and wrong in a batch, if that repeats."""
        discovery = None
        with self._saving_own_faults(Mismatch(batch.trials[batch.position], batch.verdict), number):
            explained = only_in_a_batch(self.target, batch)
            if explained is None:
                return None
            discovery = discovery_of(self.setup, self.target, number, explained)
        self._tally.take_back(Verdict(batch.alone))
        self._tally.mismatched += 1
        return discovery

    def leave_unexplained(self, mismatch: Mismatch, why: str, number: int = 0) -> None:
        """Has the main process save a mismatch as it is."""
        trial, verdict = mismatch
        example = StoredCase.of(onnx.load_model_from_string(trial.model), trial.case.inputs)
        self.unexplained.append(UnexplainedCase(number, example, trial.strict, verdict, why))

    def _record_hit(self, mismatch: Mismatch, number: int, cause_id: str) -> None:
        """Puts a mismatch down to a known cause. The cases that ran before it are then of no further use."""
        self.hits.append(Hit(number, cause_id))
        self.target.before.pop(mismatch.trial.fingerprint, None)

    @contextlib.contextmanager
    def _saving_own_faults(self, mismatch: Mismatch, number: int) -> Iterator[None]:
        """If padfuzz itself fails on a mismatch, keeps the case and lets the run go on."""
        try:
            yield
        except (OutOfTime, Flaky, TargetUnavailable):
            raise
        except Exception as error:
            self.leave_unexplained(mismatch, count_fault(self._tally, error), number)
