"""From a fault in a user's model to its finding: a known one, or one that is reduced and explained."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from functools import cached_property

import onnx

from padfuzz.audit.examiner import Examiner, Fault, time_limit
from padfuzz.campaign import tasks
from padfuzz.campaign.report import FindingReport
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.errors import PadfuzzError
from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.severity import severity_of
from padfuzz.judge.verdict import Kind, first_line
from padfuzz.reduce.crops import cropped
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.identify import digest
from padfuzz.triage.location import as_plan
from padfuzz.triage.pipeline import Explained, explain
from padfuzz.triage.planless import as_seen, explain_as_model
from padfuzz.triage.probe import Mismatch, Prober, same_symptom
from padfuzz.triage.recognize import recognize
from padfuzz.triage.reduce import Keep
from padfuzz.triage.unlearnt import sometimes, unreduced
from padfuzz.triage.unsteady import covers, may_be_the_machine
from padfuzz.triage.wording.phrases import ops_in_words

_SLIPS = 3  # Reduction can slip from one of a target's bugs to another, so it is done up to so many times.
_MOST_SAVED_BYTES = 8 << 20  # A corpus is kept in git, and a larger case is no test that anyone would read.


class Causes:
    """Explains one target's faults in an audit, and files them as findings."""

    def __init__(self, setup: tasks.Setup, examiner: Examiner, corpus: Corpus, entries: list[Entry]) -> None:
        self.setup, self.target, self._tally = setup, examiner.target, examiner.tally
        self._tracker = FindingTracker(corpus, entries, self.target.spec)
        self._alike: dict[Hashable, FindingReport] = {}
        self._unsaved: dict[str, FindingReport] = {}

    @cached_property
    def tracker(self) -> FindingTracker:
        """Only entries that still fail explain anything. They are replayed once a fault needs them."""
        self._tracker.open(tasks.start_target(self.setup, self.target.spec, self._tracker.stored()))
        return self._tracker

    def finding(self, fault: Fault, likeness: Hashable) -> FindingReport:
        """Raises Flaky if the failure does not repeat."""
        key = (likeness, fault.verdict.kind, fault.verdict.signature)
        if key not in self._alike:
            trial = fault.part.sample.trial(self.target)
            id = None
            if isinstance(trial, Trial) and not fault.varies:
                with self.target.limited(time_limit(self.target, fault.part.sample)):
                    id = self._id(Mismatch(trial, fault.verdict))
            self._alike[key] = self.tracker.lines[id] if id else self._as_seen(fault)
        return self._alike[key]

    def _as_seen(self, fault: Fault) -> FindingReport:
        """The finding of a fault that is not saved: it does not repeat, or its case stays too large."""
        network, spec, verdict = fault.part.network, self.target.spec, fault.verdict
        where = ops_in_words([network.nodes[i].op for i in fault.part.nodes])
        id = digest(spec.name, verdict.kind, verdict.signature or where)
        line = FindingReport(
            id=id,
            target=spec.name,
            spec=spec.text,
            version=self.target.version,
            kind=str(verdict.kind),
            severity=severity_of(Kind(str(verdict.kind))),
            title=f"{where}: {verdict.kind}: {first_line(verdict.message)}",
            status="new",
            path="",
            explanation="these nodes could not be reduced to a small case that fails each time",
            rule="A valid model is to be run rightly, or declined.",
            passes=[],
            misreading=None,
            oracle=verdict.oracle,
        )
        return self._unsaved.setdefault(id, line)

    def _id(self, mismatch: Mismatch) -> str | None:
        """A fault that cannot be explained is still a fault."""
        try:
            return self._file(mismatch)
        except Flaky:
            if may_be_the_machine(mismatch.verdict):
                raise
        except (OutOfTime, PadfuzzError):
            raise
        except Exception as error:
            return self._save_unexplained(mismatch, tasks.count_fault(self._tally, error))
        finally:
            self.target.forget_trials()
        return None

    def _save_unexplained(self, mismatch: Mismatch, why: str) -> str | None:
        """padfuzz itself has failed on this case, and may do so again here."""
        self._tally.problem = f"{why}."
        with contextlib.suppress(Exception):
            if isinstance(mismatch.trial, MeasuredTrial):
                return self._save(as_seen(self.target, mismatch, why))
            return self.tracker.save_unexplained(mismatch, why)
        return None

    def _file(self, mismatch: Mismatch) -> str | None:
        if isinstance(mismatch.trial, MeasuredTrial):
            return self._file_as_model(mismatch)
        try:
            with self.target.limited(self.target.patience):
                return self._file_steady(mismatch)
        except Flaky:
            if (trial := as_plan(mismatch.trial)) is None:
                raise
            mismatch = mismatch._replace(trial=trial)
            if known := next((c for c in self.tracker.unsteady if covers(c, mismatch)), None):
                self.tracker.hit(known.id, None)
                return known.id
            return self._save(sometimes(self.target, mismatch, Keep([trial.case.opset])))

    def _file_steady(self, mismatch: Mismatch) -> str | None:
        trial, verdict = mismatch
        tracker, prober = self.tracker, Prober(self.target, self.tracker.causes)
        plans = [trial.lifted(fold=fold) for fold in (True, False)]
        plans += [plan._replace(declared=not plan.declared) for plan in plans]

        def shows(sketch: Trial) -> bool:
            return (seen := prober.judge(sketch)).failed and same_symptom(seen, verdict)

        restated = None
        for sketch in filter(None, (try_from_plan(plan, strict=trial.strict) for plan in plans)):
            restated = restated or sketch
            if shows(sketch):
                break
        else:
            if verdict.expected or onnx.load_model_from_string(trial.model).functions:
                return self._file_as_model(mismatch)
            return self._save(unreduced(self.target, mismatch, restated)) if restated else None
        seen = prober.judge(sketch := cropped(sketch, shows))
        id = None
        for _ in range(_SLIPS):
            left, before = recognize(prober, Mismatch(sketch, seen)), len(tracker.lines)
            if isinstance(left, Cause):
                return left.id
            id = self._save(explain(prober, left, Keep([trial.case.opset], op_and_kind=True, ambiguity=True)))
            if len(tracker.lines) == before:
                break
        return id

    def _file_as_model(self, mismatch: Mismatch) -> str | None:
        explained = explain_as_model(self.target, mismatch)
        trial = explained.example.trial
        if len(trial.model) + sum(x.nbytes for x in trial.case.inputs.values()) > _MOST_SAVED_BYTES:
            return None
        return self._save(explained)

    def _save(self, explained: Explained) -> str:
        return self.tracker.add(tasks.discovery_of(self.setup, self.target, 0, explained))
