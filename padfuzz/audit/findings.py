"""Filing the faults of a user's model as findings. `triage/route.py` finds their causes."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from functools import cached_property

from padfuzz.audit.block_checker import BlockChecker, Fault
from padfuzz.audit.verdicts import time_limit
from padfuzz.campaign import filing, tasks
from padfuzz.campaign.report import FindingReport
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.errors import PadfuzzError
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.severity import severity_of
from padfuzz.judge.verdict import Kind
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.evidence import AsModel, Unexplained
from padfuzz.triage.ids import digest
from padfuzz.triage.known_models import KnownModels
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.planless import as_seen
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.reduce import Keep
from padfuzz.triage.route import cause_of, with_plan
from padfuzz.triage.unlearnt import OUT_OF_TIME
from padfuzz.triage.unsteady import may_be_the_machine
from padfuzz.triage.wording.nodes import title_of_unreduced
from padfuzz.triage.wording.phrases import ops_in_words

_MOST_ROUNDS = 3  # Reduction can slip from one of a target's bugs to another, so it may have to be repeated.
_MOST_SAVED_BYTES = 8 << 20  # A corpus is kept in git, and a larger case is no test that anyone would read.


class FindingFiler:
    """Explains one target's faults in an audit, and files them as findings."""

    def __init__(
        self, setup: tasks.Setup, checker: BlockChecker, corpus: Corpus, entries: list[Entry]
    ) -> None:
        self.setup = setup
        self.target = checker.target
        self._tally = checker.tally
        self._tracker = FindingTracker(corpus, entries, self.target.spec)
        self._by_structure: dict[Hashable, FindingReport] = {}
        self._unsaved: dict[str, FindingReport] = {}

    @cached_property
    def tracker(self) -> FindingTracker:
        """The target's findings. Its corpus entries are replayed when a fault first needs them."""
        self._tracker.open(tasks.start_target(self.setup, self.target.spec, self._tracker.stored()))
        return self._tracker

    def finding(self, fault: Fault, structure: Hashable) -> FindingReport:
        """The known or new finding of a fault. Raises Flaky if a busy machine may be to blame.

        Faults with one symptom, in nodes of one `structure`, are explained only once.
        """
        key = (structure, fault.verdict.kind, fault.verdict.signature)
        if key not in self._by_structure:
            id = self._saved_id(fault)
            self._by_structure[key] = self.tracker.lines[id] if id else self._unsaved_finding(fault)
        return self._by_structure[key]

    def _saved_id(self, fault: Fault) -> str | None:
        """The id of the fault's entry, or None if it cannot have one."""
        target, runnable = self.target, fault.group.runnable
        trial = runnable.trial(target)
        if not isinstance(trial, Trial) or fault.varies:
            return None
        mismatch = Mismatch(trial, fault.verdict)
        # A case with a plan is soon cropped. One without is reduced slowly, from its full size.
        seconds = time_limit(target, runnable) if isinstance(trial, MeasuredTrial) else target.patience
        trusted_calls = target.trusted_calls
        with target.limited(seconds):
            try:
                return self._file(mismatch)
            except Flaky:
                if may_be_the_machine(fault.verdict):
                    raise
                return None
            except (OutOfTime, PadfuzzError):
                raise
            except Exception as error:  # A fault that padfuzz fails to explain is still a fault.
                return self._save_unexplained(mismatch, tasks.count_fault(self._tally, error))
            finally:
                target.forget_trials()
                target.trusted_calls = trusted_calls  # Fresh workers would hide such a fault in later blocks.

    def _file(self, mismatch: Mismatch) -> str | None:
        """Finds the cause of a mismatch, saves it if it is new, and returns its id."""
        tracker = self.tracker
        prober = Prober(self.target, tracker.causes)
        keep = Keep([mismatch.trial.case.opset], op_and_kind=True, ambiguity=True)
        mismatch = with_plan(prober, mismatch)  # Once for all rounds, since cropping a real layer is slow.
        id = None
        for _ in range(_MOST_ROUNDS):
            prober.known = tracker.causes
            result = cause_of(
                prober, mismatch, tracker.unsteady, keep, KnownModels(self.target, tracker.planless)
            )
            if isinstance(result, Cause):
                tracker.hit(result.id, None)
                return result.id
            if result.cause.sighting == Unexplained(OUT_OF_TIME):
                raise OutOfTime
            if result.cause.provisional or _is_too_large_to_save(result):
                return None
            findings_before = len(tracker.lines)
            id = self._save(result)
            # The next round checks that the new finding's trigger does explain the user's case.
            if len(tracker.lines) == findings_before or not result.cause.can_be_recognized:
                break
        return id

    def _save(self, explained: Explained) -> str:
        return filing.add(self.tracker, tasks.discovery_of(self.setup, self.target, 0, explained))

    def _save_unexplained(self, mismatch: Mismatch, why: str) -> str | None:
        """Saves, as it is, a case on which padfuzz itself has failed. It may fail again here."""
        self._tally.problem = f"{why}."
        with contextlib.suppress(Exception):
            if isinstance(mismatch.trial, MeasuredTrial):
                return self._save(as_seen(self.target, mismatch, why))
            return filing.save_unexplained(self.tracker, mismatch, why)
        return None

    def _unsaved_finding(self, fault: Fault) -> FindingReport:
        """The finding of a fault that gets no entry: it does not repeat, or its case stays too large."""
        spec, verdict, ops = self.target.spec, fault.verdict, fault.group.ops
        id = digest(spec.name, verdict.kind, verdict.signature or ops_in_words(ops))
        finding = FindingReport(
            id=id,
            target=spec.name,
            spec=spec.text,
            version=self.target.version,
            kind=str(verdict.kind),
            severity=severity_of(Kind(str(verdict.kind))),
            title=title_of_unreduced(ops, verdict),
            status="new",
            path="",
            explanation="these nodes could not be reduced to a small case that fails each time",
            rule="A valid model is to be run rightly, or declined.",
            passes=[],
            misreading=None,
            oracle=verdict.oracle,
        )
        return self._unsaved.setdefault(id, finding)


def _is_too_large_to_save(explained: Explained) -> bool:
    """Whether a case that was reduced as a model has stayed too large for a corpus."""
    trial = explained.example.trial
    size = len(trial.model) + sum(x.nbytes for x in trial.case.inputs.values())
    return isinstance(explained.cause.sighting, AsModel) and size > _MOST_SAVED_BYTES
