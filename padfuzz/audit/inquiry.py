"""What `audit` and `repro` share: the targets, the clock, and the stages for one set of inputs."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

import padfuzz.graphs.wiring  # noqa: F401  # It is slow to import, and the alarm must not interrupt that.
from padfuzz.audit import account
from padfuzz.audit.blocks import FEW_NODES, Blocks
from padfuzz.audit.examiner import Examiner, Fault
from padfuzz.audit.findings import FindingFiler
from padfuzz.audit.ranges import ruling_out
from padfuzz.audit.report import ModelReport, Stage
from padfuzz.audit.survey import Survey
from padfuzz.audit.workaround import passes_to_turn_off
from padfuzz.campaign.engine import Options, setup_for, versions
from padfuzz.campaign.report import TargetReport
from padfuzz.campaign.session import open_sessions, session_for
from padfuzz.environments.spec import Spec
from padfuzz.errors import InputError, TargetUnavailable
from padfuzz.graphs.cut import is_finite
from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network
from padfuzz.intake import Submission
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.flow import Flow
from padfuzz.judge.verdict import first_line
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.decode import opset_of
from padfuzz.store.corpus import Corpus
from padfuzz.triage.confirm import Flaky

_ALARM_REPEATS = 0.2  # seconds; some steps pass over one OutOfTime


@contextlib.contextmanager
def alarm_at(deadline: float) -> Iterator[None]:
    """Raises OutOfTime in work that this process does itself, such as interpreting a large layer."""

    def ring(*_: object) -> None:
        raise OutOfTime

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, min(max(deadline - time.time(), 1e-3), 1e8), _ALARM_REPEATS)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _shapes(inputs: Feeds) -> list[tuple[int, ...]]:
    return [x.shape for x in inputs.values()]


def _finite(inputs: Feeds) -> Feeds:
    return {name: x if is_finite(x) else np.where(np.isfinite(x), x, 0) for name, x in inputs.items()}


class Inquiry:
    """`deadline` is as `time.time()` counts. `show` is told of each step."""

    def __init__(
        self,
        report: ModelReport,
        submission: Submission,
        specs: Sequence[Spec],
        corpus: Corpus,
        options: Options,
        deadline: float,
        show: Callable[[Stage], None],
    ) -> None:
        self.report, self.submission, self.corpus, self.deadline = report, submission, corpus, deadline
        self.show, self.stage, self.sets_judged = show, Stage("Reading the model"), 0
        self.setup, self.witnesses = setup_for(specs, options, deadline), Witnesses()
        for worker in self.witnesses.workers:
            worker.deadline = deadline
        self.network = Network(submission.model, {name for feeds in submission.input_sets for name in feeds})
        self.examiners: list[Examiner] = []
        self.surveys: list[Survey] = []
        """That of the first set of inputs at each size."""
        self._filers: dict[Examiner, FindingFiler] = {}
        if not corpus.read_only:
            corpus.prepare()
        report.strict, report.versions, report.nodes = options.strict, versions(), len(self.network.work)
        report.notices += submission.notices
        report.targets = [TargetReport(name=spec.name, spec=spec.text) for spec in specs]

    def note(self, examiner: Examiner, text: str) -> None:
        self.report.notices.append(f"{examiner.target.spec.text}: {text}.")

    def _follow(self, stages: Iterator[Stage]) -> None:
        for stage in stages:
            self.stage = stage
            self.show(stage)

    def run(self, stages: Iterator[Stage]) -> None:
        """However the stages end, the report then says what was found."""
        try:
            with alarm_at(self.deadline):
                self._follow(self._start())
                if self.examiners:
                    self._follow(stages)
        except KeyboardInterrupt:
            self.report.interrupted = True
        except OutOfTime:
            self.report.timed_out = True
        finally:
            self.witnesses.close()
            open_sessions("")
        account.fill(
            self.report, self.network, self.examiners, self.surveys[0].blocks if self.surveys else None
        )
        for examiner in self.examiners:
            for fault in examiner.faults:
                if fault.only_cut_out:
                    nodes = ", ".join(account.labels(self.network, fault.part.nodes))
                    why = f"{fault.verdict.kind}: {first_line(fault.verdict.message)}"
                    self.note(examiner, f"{nodes} fails when cut out ({why}), but not in the model")

    def _start(self) -> Iterator[Stage]:
        setup, entries, model = self.setup, self.corpus.entries(), self.network.model
        for done, (spec, tally) in enumerate(zip(setup.specs, self.report.targets, strict=True)):
            yield Stage("Starting the targets", done, len(setup.specs))
            try:
                target = session_for(setup.run, spec, setup.timeout, setup.deadline).target
            except TargetUnavailable as error:
                tally.problem = str(error)
                continue
            target.share_witnesses(self.witnesses)
            tally.version, tally.role, tally.device = target.version, target.role, target.device
            self.examiners.append(examiner := Examiner(target, tally))
            self._filers[examiner] = FindingFiler(setup, examiner, self.corpus, entries)
            if model.ir_version > target.max_ir:
                self.note(
                    examiner, f"IR version {model.ir_version} is too new for it, so it got {target.max_ir}"
                )
            if (opset := opset_of(model)) > target.max_opset:
                lowered = f"so nodes whose ops are the same at {target.max_opset} were given to it as that"
                self.note(examiner, f"opset {opset} is too new for it, {lowered}")

    def flow(self, network: Network, inputs: Feeds) -> tuple[Flow, Iterator[Stage]]:
        flow = Flow(network, inputs, self.witnesses, strict=self.setup.strict)
        return flow, (
            Stage("Computing the right values", i, len(network.nodes)) for i, _ in enumerate(flow.compute())
        )

    def judge(self, inputs: Feeds, examiners: Sequence[Examiner]) -> Iterator[Stage]:
        """Judges each block, and then the whole model, on one set of inputs."""
        flow, stages = self.flow(self.network, inputs)
        yield from stages
        is_small = len(self.network.work) <= FEW_NODES
        # Runtimes forgive some slips, and a large model with one of those is still worth judging.
        if flow.broken_rule and (flow.refused_as_broken or is_small):
            raise InputError(
                f"The model is not valid ONNX on its inputs, so no target can be blamed: {flow.broken_rule}."
            )
        if flow.trouble:
            after = "The nodes after it got made-up data where their shapes are known"
            self.report.notices.append(f"{flow.trouble.rstrip('.')}. {after}.")
        survey = Survey(flow, examiners)
        if all(_shapes(earlier.flow.inputs) != _shapes(inputs) for earlier in self.surveys):
            self.surveys.append(survey)
        yield from survey.on_real_data()
        self.sets_judged += 1
        yield from survey.whole(self.submission.as_written, self.deadline)

    def with_finite_copies(self, sets: Sequence[Feeds]) -> list[Feeds]:
        """After these sets, each that is not finite with 0 in those places.

        The spec leaves so much open about infinities and NaN that they would excuse any fault.
        """
        copies = [_finite(inputs) for inputs in sets if not all(map(is_finite, inputs.values()))]
        if copies:
            self.report.notices.append(
                "The inputs are not finite, so they were also tried with 0 in those places."
            )
        return [*sets, *copies]

    def explain(self, *, cut_out_too: bool = False) -> Iterator[Stage]:
        """Gives each fault that is new its finding and its workaround."""
        faults = [
            (examiner, fault)
            for examiner in self.examiners
            for fault in (examiner.faults if cut_out_too else examiner.affecting)
            if fault.verdict.failed and not fault.line
        ]
        for done, (examiner, fault) in enumerate(faults):
            yield Stage("Finding causes", done, len(faults))
            self._explain(examiner, fault)

    def _explain(self, examiner: Examiner, fault: Fault) -> None:
        likeness = Blocks(fault.part.flow).likeness(fault.part.nodes)
        fault.ruled_out_by = ruling_out(examiner.target, fault)
        try:
            fault.line = self._filers[examiner].finding(fault, likeness)
        except Flaky:
            examiner.withdraw(fault)
            once = f"it failed once ({first_line(fault.verdict.message)})"
            self.note(examiner, f"{once}, as it may on a busy machine; that is flaky")
        else:
            fault.passes_off = passes_to_turn_off(examiner, fault)
