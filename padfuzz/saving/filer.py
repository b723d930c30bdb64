"""Filing the failures of a user's tests as findings. `triage/route.py` finds their causes."""

from __future__ import annotations

import atexit
import contextlib
import math
import time
from collections.abc import Collection, Hashable, Iterator
from pathlib import Path

from padfuzz.campaign import filing, tasks
from padfuzz.campaign.report import FindingReport, Tally
from padfuzz.campaign.session import TargetSession, close_sessions, open_sessions
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.errors import PadfuzzError, TargetUnavailable
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, family
from padfuzz.saving.ledger import SavedEntry
from padfuzz.store import files
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.store.layout import FINDING_FILE
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.evidence import AsModel
from padfuzz.triage.known_models import KnownModels
from padfuzz.triage.location import as_plan
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.planless import as_seen
from padfuzz.triage.probe import Mismatch, Prober, same_symptom
from padfuzz.triage.reduce import Keep
from padfuzz.triage.route import cause_of, known_cause_of, with_plan
from padfuzz.triage.unlearnt import OUT_OF_TIME

_RUN = "check"
_MOST_ROUNDS = 3  # Reduction can slip from one of a target's bugs to another, so it may have to be repeated.
_MOST_SECONDS = 120  # For one failure. Hypothesis gives up shrinking after 300.
_MOST_SAVED_BYTES = 8 << 20  # A corpus is kept in git.

atexit.register(close_sessions)


class FailureFiler:
    """Files one target's failures in one corpus, which other processes may be adding to."""

    def __init__(self, folder: Path) -> None:
        self._corpus = Corpus(folder)
        self._known: tuple[FindingTracker, KnownModels] | None = None
        self._seen_on_disk: dict[Path, int] = {}
        self._unexplained: dict[Hashable, str] = {}
        """By `outline_of`, the ids of unexplained failures. Others would fare no better."""

    def file(self, target: Target, mismatch: Mismatch, ids: Collection[str] = ()) -> SavedEntry:
        """Returns the known or new entry of a failure. Raises PadfuzzError if it cannot have one.

        If the failure resembles the entry of one of these `ids`, that is returned, and nothing is explained.
        """
        self._corpus.prepare()
        # Two processes that explained one bug at once could give it two ids, so they take turns. The lock is
        # on the parent, since the corpus takes its own for each change.
        with files.locked(self._corpus.folder.parent), _lent_to_triage(target) as setup:
            tracker, models = self._findings(setup, target)
            alike = (id for id in ids if id in tracker.lines and _resembles(mismatch, tracker.entries[id]))
            id = next(alike, None) or self._unexplained.get(outline_of(mismatch))
            if id is None or id not in tracker.lines:
                id = _Triage(setup, tracker, models).id_of(mismatch)
                self._seen_on_disk = self._on_disk()
                if tracker.entries[id].finding.provisional:
                    self._unexplained[outline_of(mismatch)] = id
        return _as_saved(tracker.lines[id])

    def new_and_regressed(self) -> list[SavedEntry]:
        """The entries that were added or reopened. Explaining one failure may come across further bugs."""
        lines = self._known[0].lines.values() if self._known else ()
        return [_as_saved(line) for line in lines if line.status in ("new", "regressed")]

    def _on_disk(self) -> dict[Path, int]:
        """When each entry was last written."""
        paths = [folder / FINDING_FILE for folder in self._corpus.folders()]
        return {path: path.stat().st_mtime_ns for path in paths if path.exists()}

    def _findings(self, setup: tasks.Setup, target: Target) -> tuple[FindingTracker, KnownModels]:
        """The target's findings. Its entries are replayed at first, and when another has changed any."""
        if self._known is None or self._on_disk() != self._seen_on_disk:
            tracker = FindingTracker(self._corpus, self._corpus.entries(), target.spec)
            tracker.open(tasks.start_target(setup, target.spec, tracker.stored()))
            self._known = tracker, KnownModels(target)
            self._seen_on_disk = self._on_disk()
        tracker, models = self._known
        models.target = target  # A test may make its function anew for each call.
        return tracker, models


def _as_saved(line: FindingReport) -> SavedEntry:
    return SavedEntry(line.id, line.status, line.target, line.title, line.path)


def _resembles(mismatch: Mismatch, entry: Entry) -> bool:
    """Whether a case has the ops of an entry's trigger, and both raise one error or neither raises."""
    finding = entry.finding
    if Kind.ERROR in (finding.kind, mismatch.kind) and not same_symptom(finding, mismatch.verdict):
        return False
    ops = {node.op for node in mismatch.trial.case.nodes}
    return all(ops.intersection(step.ops) for step in finding.widest_trigger().steps)


def outline_of(mismatch: Mismatch) -> Hashable:
    """A failure's symptom and its ops."""
    trial, verdict = mismatch
    return family(verdict.kind), verdict.signature, frozenset(node.op for node in trial.case.nodes)


@contextlib.contextmanager
def _lent_to_triage(target: Target) -> Iterator[tasks.Setup]:
    """Makes a target the one that a campaign's tasks use, and then leaves it as `check` needs it."""
    with target.limited(target.patience):  # A session shortens the time limit, for screening.
        open_sessions(_RUN)[target.spec] = TargetSession(target)
    try:
        yield tasks.Setup(_RUN, (target.spec,))
    finally:
        del open_sessions(_RUN)[target.spec]
        target.trusted_calls = None
        target.forget_trials()
        # Triage may have stopped a worker. To start it in a call that passes would miss a test's deadline.
        for worker in (target.worker, *target.witnesses.workers):
            if worker.facts:
                with contextlib.suppress(TargetUnavailable):
                    worker.start()


class _Triage:
    """Finds the cause of one failure, and saves it if it is new."""

    def __init__(self, setup: tasks.Setup, tracker: FindingTracker, models: KnownModels) -> None:
        self._setup = setup
        self._target = models.target
        self._models = models
        self._tracker = tracker

    def id_of(self, mismatch: Mismatch) -> str:
        """The id of the failure's entry. One that cannot be explained is saved as it is."""
        self._target.set_deadline(time.time() + _MOST_SECONDS)
        try:
            id = self._explained(mismatch)
            self._finish_provisional_entries()
            return self._current_id(id)
        except Flaky:
            raise PadfuzzError("The failure did not repeat.") from None
        except OutOfTime:
            why = OUT_OF_TIME
        except PadfuzzError:
            raise
        except Exception as error:  # A failure that padfuzz cannot explain is still worth keeping.
            why = tasks.count_fault(Tally(), error)
        finally:
            self._target.set_deadline(math.inf)
        if earlier := self._provisional_like(mismatch):
            return earlier
        if isinstance(mismatch.trial, MeasuredTrial):
            return self._save(as_seen(self._target, mismatch, why))
        _require_small(mismatch)
        return filing.save_unexplained(self._tracker, mismatch, why)

    def _current_id(self, id: str) -> str:
        """The id of the listed finding that has this id, or has had it."""
        entries = self._tracker.entries
        heirs = (other for other in self._tracker.lines if id in entries[other].finding.former_ids)
        return id if id in self._tracker.lines else next(heirs)

    def _provisional_like(self, mismatch: Mismatch) -> str | None:
        """The id of an unexplained entry that still fails with this symptom, in ops that this case has."""
        ops = {node.op for node in mismatch.trial.case.nodes}
        for id in self._tracker.lines:
            finding = self._tracker.entries[id].finding
            alike = same_symptom(finding, mismatch.verdict) and ops.issuperset(finding.trigger.ops)
            if finding.provisional and alike:
                return id
        return None

    def _finish_provisional_entries(self) -> None:
        """Replaces each entry that an earlier session left unexplained, if a known cause now accounts for it.

        No run can do that for a function that `--target` cannot load.
        """
        tracker = self._tracker
        for entry in tracker.unfinished:
            if not entry.finding.provisional or entry.finding.id not in tracker.lines:
                continue
            prober = Prober(self._target, tracker.causes)
            trial = as_plan(entry.trial)
            mismatch = prober.mismatch(trial) if trial else None
            if mismatch and (cause := known_cause_of(prober, mismatch, tracker.unsteady)):
                tracker.hit(cause.id, None)
                filing.settle(tracker, entry, cause.id)

    def _explained(self, mismatch: Mismatch) -> str:
        tracker = self._tracker
        prober = Prober(self._target, tracker.causes)
        mismatch = with_plan(prober, mismatch)
        for _ in range(_MOST_ROUNDS):
            prober.known = tracker.causes
            self._models.causes = tracker.planless
            # Nothing of the case is kept, as in a default run, so that both give a cause the same id.
            result = cause_of(prober, mismatch, tracker.unsteady, Keep(), self._models)
            if isinstance(result, Cause):
                tracker.hit(result.id, None)
                return result.id
            findings_before = len(tracker.lines)
            id = self._save(result)
            # The next round checks that the new finding's trigger does explain the test's own case.
            can_be_checked = result.cause.can_be_recognized or isinstance(result.cause.sighting, AsModel)
            if len(tracker.lines) == findings_before or not can_be_checked:
                break
        return id

    def _save(self, explained: Explained) -> str:
        if explained.cause.provisional and (id := self._provisional_like(explained.example)):
            return id
        _require_small(explained.example)
        return filing.add(self._tracker, tasks.discovery_of(self._setup, self._target, 0, explained))


def _require_small(example: Mismatch) -> None:
    """Raises PadfuzzError if a case is too large for a corpus."""
    trial = example.trial
    size = len(trial.model) + sum(x.nbytes for x in trial.case.inputs.values())
    if size > _MOST_SAVED_BYTES:
        raise PadfuzzError(f"The case could not be reduced to {_MOST_SAVED_BYTES >> 20} MiB.")
