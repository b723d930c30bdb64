"""`repro`: from a user's model to its cause."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

import onnx

from padfuzz.campaign import tasks
from padfuzz.campaign.engine import Options, setup_for, versions
from padfuzz.campaign.report import Report, TargetReport
from padfuzz.campaign.session import open_sessions, session_for
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.commands.model_parts import ModelParts
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import TargetUnavailable
from padfuzz.intake import Submission
from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.judge.outputs import is_wholly_open
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.model.decode import opset_of
from padfuzz.model.lower import lowered
from padfuzz.store.corpus import Corpus
from padfuzz.triage.across import as_plan
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.example import Keep
from padfuzz.triage.pipeline import Explained, explain, sometimes, unreduced
from padfuzz.triage.probe import Mismatch, Prober, same_symptom
from padfuzz.triage.recognize import recognize

SEARCH_SECONDS = 120.0
"""How long each target's search for a failing part may take."""
_LARGE = 10_000  # elements; beyond this a case may be slow without hanging


class _Reproduction:
    """One target on one submission."""

    def __init__(
        self,
        setup: tasks.Setup,
        target: Target,
        tracker: FindingTracker,
        tally: TargetReport,
        notices: list[str],
    ) -> None:
        self.setup, self.target, self.tracker, self.tally, self.notices = (
            setup,
            target,
            tracker,
            tally,
            notices,
        )
        self.answered = 0

    def _note(self, text: str) -> None:
        self.notices.append(f"{self.target.spec.text}: {text}.")

    def examine(self, trial: Trial) -> bool:
        """Judges one part of the model, and files its cause if it fails."""
        target, tally = self.target, self.tally
        large = sum(value.size for value in trial.truth.values.values()) > _LARGE
        with target.limited(target.patience * (6 if large else 1)):
            verdict = target.judge(trial)
            if verdict.kind == Kind.HANG and large:
                verdict = Verdict(Status.UNSUPPORTED, message="too slow at this size")
            tally.cases += 1
            tally.count(verdict)
            checked = verdict.right and not all(map(is_wholly_open, trial.truth.answers))
            self.answered += verdict.failed or checked
            if verdict.status is Status.AMBIGUOUS:
                self._note(
                    f"no single answer here ({', '.join(sorted(trial.truth.ambiguities)) or verdict.message})"
                )
            try:
                if verdict.failed:
                    self._file(Mismatch(trial, verdict))
            except Flaky:
                self._note(f"it failed once ({verdict.message}), as it may on a busy machine; that is flaky")
        return verdict.failed

    def _file(self, mismatch: Mismatch) -> None:
        try:
            self._file_steady(mismatch)
        except Flaky:
            if (trial := as_plan(mismatch.trial)) is None:
                raise
            mismatch = mismatch._replace(trial=trial)
            if known := next((c for c, how in self.tracker.unsteady if how.covers(c, mismatch)), None):
                self.tracker.hit(known.id, self.tally.cases - 1)
            else:
                self._save(sometimes(self.target, mismatch, Keep([mismatch.trial.case.opset])))

    def _file_steady(self, mismatch: Mismatch) -> None:
        trial, verdict = mismatch
        tracker, case = self.tracker, trial.case
        prober = Prober(self.target, tracker.causes)
        plans = [trial.lifted(fold=fold) for fold in (True, False)]
        plans += [plan._replace(declared=not plan.declared) for plan in plans]
        sketches = list(filter(None, (try_from_plan(plan, strict=trial.strict) for plan in plans)))
        start = next(
            (Mismatch(s, v) for s in sketches if (v := prober.judge(s)).failed and same_symptom(v, verdict)),
            None,
        )
        if start is None and not sketches:
            self._note(
                f"{verdict.message}; but this part of the model cannot be restated, so it was not saved"
            )
        elif start is None:
            self._save(unreduced(self.target, mismatch, sketches[0]))
        # Reduction can slip from one of a target's bugs to another, so go on until the user's is explained.
        for _ in range(3 if start else 0):
            assert start
            left, before = recognize(prober, start), len(tracker.lines)
            if isinstance(left, Cause):
                if not tracker.lines[left.id].hits:
                    tracker.hit(left.id, self.tally.cases - 1)
                return
            self._save(explain(prober, left, Keep([case.opset], op_and_kind=True)))
            if len(tracker.lines) == before:
                return

    def _save(self, explained: Explained) -> None:
        index = self.tally.cases - 1
        self.tracker.hit(
            self.tracker.add(tasks.discovery_of(self.setup, self.target, index, explained)), index
        )

    def search(self, input_sets: Iterator[ModelParts], searched: bool) -> Iterator[None]:
        """Yields after each part."""
        give_up, tried, parted = time.monotonic() + SEARCH_SECONDS, 0, False
        for parts in input_sets:
            failed, tried = False, tried + 1
            for trial in parts.trials():
                if time.monotonic() > give_up:
                    self._note(
                        f"the search stopped after {SEARCH_SECONDS:.0f} s, with parts of the model not judged"
                    )
                    return
                failed |= self.examine(trial)
                yield
            if not failed and not parts.whole and not parted and self.target.spec.text != "onnxruntime":
                how, part = parts.disagreement(self.target)
                failed = part is not None and self.examine(part)
                if parted := bool(how) and not failed:
                    self._note(
                        f"it disagrees with plain onnxruntime ({how}). padfuzz cannot tell which is right"
                    )
            if failed and searched:
                return
        if not self.tally.mismatched and not parted:
            inputs = f"{tried} {'made-up' if searched else 'given'} input set{'s' * (tried != 1)}"
            refusals = "".join(f"; {count} unsupported ({why})" for why, count in self.tally.refusals.items())
            self._note(
                f"not reproduced. Tried {inputs}, judging the model or its parts "
                f"{self.tally.cases} times{refusals}"
            )


def _restated(model: onnx.ModelProto, target: Target, notices: list[str]) -> onnx.ModelProto:
    result = lowered(model, target.max_opset, target.max_ir)
    for what, old, new in (
        ("IR version", model.ir_version, result.ir_version),
        ("opset", opset_of(model), opset_of(result)),
    ):
        if old != new:
            notices.append(
                f"{target.spec.text}: {what} {old} is too new for it, so the model was given to it as {new}."
            )
    return result


def repro(
    submission: Submission, specs: Sequence[Spec], corpus: Corpus, options: Options
) -> Iterator[Report]:
    corpus.prepare()
    entries, setup, started = corpus.entries(), setup_for(specs, options), time.monotonic()
    report = Report(command="repro", strict=options.strict, versions=versions())
    notices, answered, reference = list(submission.notices), 0, Target(parse("onnxruntime"))
    try:
        for spec in specs:
            tracker, tally = (
                FindingTracker(corpus, entries, spec),
                TargetReport(name=spec.name, spec=spec.text),
            )
            report.targets.append(tally)
            yield report
            try:
                tracker.open(tasks.start_target(setup, spec, tracker.stored()))
            except TargetUnavailable as error:
                tally.problem = str(error)
                continue
            target = session_for(setup.run, spec, setup.timeout, setup.deadline).target
            tally.version, tally.role = target.version, target.role
            model, reproduction = (
                _restated(submission.model, target, notices),
                _Reproduction(setup, target, tracker, tally, notices),
            )
            sets = (
                ModelParts(model, inputs, reference.start(), notices, options.strict)
                for inputs in submission.input_sets
            )
            try:
                for _ in reproduction.search(sets, submission.searched):
                    report.seconds, report.cases = time.monotonic() - started, tally.cases
                    yield report
            finally:
                answered += reproduction.answered
                report.findings += [line for line in tracker.lines.values() if line.hits]
    except KeyboardInterrupt:
        report.interrupted = True
        tally.problem = (
            f"Interrupted after judging the model or its parts {tally.cases} times on {tally.spec}."
        )
    finally:
        reference.close()
        open_sessions("")
    for tally in report.targets if not answered else ():
        tally.problem = (
            tally.problem or f"The target {tally.spec} could not be judged on any part of this model."
        )
    report.cases, report.notices = max(tally.cases for tally in report.targets), list(dict.fromkeys(notices))
    report.seconds = round(time.monotonic() - started, 2)
    report.sort()
    yield report
