"""One run of `audit` or `repro`: its targets, its time limit, and the stages that the two commands share.

There is one deadline for the whole run. `input_set` divides the time among the targets.
"""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence

import numpy as np

import padfuzz.graphs.wiring  # noqa: F401  # It is slow to import, and the alarm must not interrupt that.
from padfuzz.audit.block_checker import BlockChecker, Fault
from padfuzz.audit.blocks import FEW_NODES, Blocks
from padfuzz.audit.findings import FindingFiler
from padfuzz.audit.input_set import InputSetAudit
from padfuzz.audit.ranges import Range, ruling_out, value_ranges
from padfuzz.audit.report import ModelReport, Stage
from padfuzz.audit.summary import fill_report, labels
from padfuzz.audit.workaround import passes_to_turn_off
from padfuzz.campaign.engine import Options, setup_for, versions
from padfuzz.campaign.report import TargetReport
from padfuzz.campaign.session import close_sessions
from padfuzz.environments.spec import Spec
from padfuzz.errors import InputError, TargetUnavailable
from padfuzz.graphs.cut import is_finite
from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network
from padfuzz.intake import Submission
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.evaluation import Evaluation
from padfuzz.judge.verdict import first_line
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.decode import opset_of
from padfuzz.store.corpus import Corpus
from padfuzz.triage.confirm import Flaky

_ALARM_REPEATS = 0.2  # seconds; some steps catch one OutOfTime and go on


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
        seconds = min(max(deadline - time.time(), 1e-3), 1e8)  # 0 would turn it off, and infinity overflows.
        signal.setitimer(signal.ITIMER_REAL, seconds, _ALARM_REPEATS)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _shapes(inputs: Feeds) -> list[tuple[int, ...]]:
    return [x.shape for x in inputs.values()]


def finite_copy(inputs: Feeds) -> Feeds:
    """The inputs with 0 in place of each infinity and NaN."""
    return {name: x if is_finite(x) else np.where(np.isfinite(x), x, 0) for name, x in inputs.items()}


class AuditRun:
    """One run of `audit` or `repro` on a user's model. It starts the targets and fills in the report.

    A command chains the stages that it wants, each a generator that yields its progress, and hands them to
    `run`. `deadline` is as `time.time()` counts. `show` is told of the progress.
    """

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
        self.report = report
        self.submission = submission
        self.corpus = corpus
        self.deadline = deadline
        self.show = show
        self.stage = Stage("Reading the model")
        self.sets_judged = 0
        """The sets of inputs on which every block has been judged."""
        self.setup = setup_for(specs, options, deadline)
        self.witnesses = Witnesses()
        for worker in self.witnesses.workers:
            worker.deadline = deadline
        self.network = Network(submission.model, {name for feeds in submission.input_sets for name in feeds})
        self.checkers: list[BlockChecker] = []
        """One for each target that has started."""
        self.set_audits: list[InputSetAudit] = []
        """One for each distinct shape of the inputs. It audits the first set of inputs with that shape."""
        self._ranges: dict[Evaluation, dict[str, Range]] = {}
        self._filers: dict[BlockChecker, FindingFiler] = {}
        if not corpus.read_only:
            corpus.prepare()
        report.strict = options.strict
        report.versions = versions()
        report.nodes = len(self.network.non_constant)
        report.notices += submission.notices
        report.targets = [TargetReport(name=spec.name, spec=spec.text) for spec in specs]

    def note(self, checker: BlockChecker, text: str) -> None:
        """Adds a notice about one target to the report."""
        self.report.notices.append(f"{checker.target.spec.text}: {text}.")

    def _follow(self, stages: Iterator[Stage]) -> None:
        for stage in stages:
            self.stage = stage
            self.show(stage)

    def run(self, stages: Iterator[Stage]) -> None:
        """Starts the targets and runs the stages. However they end, the report then says what was found."""
        try:
            with alarm_at(self.deadline):
                self._follow(self._start())
                if self.checkers:
                    self._follow(stages)
        except KeyboardInterrupt:
            self.report.interrupted = True
        except OutOfTime:
            self.report.timed_out = True
        finally:
            self.witnesses.close()
            close_sessions()
        blocks = self.set_audits[0].blocks if self.set_audits else None
        fill_report(self.report, self.network, self.checkers, blocks)
        for checker in self.checkers:
            for fault in checker.faults:
                if fault.only_cut_out:
                    nodes = ", ".join(labels(self.network, fault.group.nodes))
                    why = f"{fault.verdict.kind}: {first_line(fault.verdict.message)}"
                    self.note(checker, f"{nodes} fails when cut out ({why}), but not in the model")

    def _start(self) -> Iterator[Stage]:
        """Starts each target. One that does not start gets a problem in its tally, and is left out."""
        setup = self.setup
        entries = self.corpus.entries()
        for done, (spec, tally) in enumerate(zip(setup.specs, self.report.targets, strict=True)):
            yield Stage("Starting the targets", done, len(setup.specs))
            try:
                target = setup.session(spec).target
            except TargetUnavailable as error:
                tally.problem = str(error)
                continue
            target.share_witnesses(self.witnesses)
            tally.version = target.version
            tally.role = target.role
            tally.device = target.device
            checker = BlockChecker(target, tally)
            self.checkers.append(checker)
            self._filers[checker] = FindingFiler(setup, checker, self.corpus, entries)
            self._note_lowering(checker)

    def _note_lowering(self, checker: BlockChecker) -> None:
        """Says so if the model's IR version or opset is newer than the target reads."""
        target = checker.target
        ir_version = self.network.model.ir_version
        opset = opset_of(self.network.model)
        if ir_version > target.max_ir:
            self.note(checker, f"IR version {ir_version} is too new for it, so it got {target.max_ir}")
        if opset > target.max_opset:
            lowered = f"so nodes whose ops are the same at {target.max_opset} were given to it as that"
            self.note(checker, f"opset {opset} is too new for it, {lowered}")

    def evaluate(self, network: Network, inputs: Feeds) -> Generator[Stage, None, Evaluation]:
        """The stage that computes a model's right values. `yield from` gives its evaluation."""
        evaluation = Evaluation(network, inputs, self.witnesses, strict=self.setup.strict)
        for done, _ in enumerate(evaluation.compute()):
            yield Stage("Computing the right values", done, len(network.nodes))
        return evaluation

    def judge(self, inputs: Feeds, checkers: Sequence[BlockChecker]) -> Iterator[Stage]:
        """Judges each block, and then the whole model, on one set of inputs."""
        evaluation = yield from self.evaluate(self.network, inputs)
        is_small = len(self.network.non_constant) <= FEW_NODES
        # Runtimes forgive some mistakes, and a large model with one of those is still worth judging.
        if evaluation.broken_rule and (evaluation.refused_as_broken or is_small):
            raise InputError(
                "The model is not valid ONNX on its inputs, so no target can be blamed: "
                f"{evaluation.broken_rule}."
            )
        if evaluation.trouble:
            after = "The nodes after it got made-up data where their shapes are known"
            self.report.notices.append(f"{evaluation.trouble.rstrip('.')}. {after}.")
        set_audit = InputSetAudit(evaluation, checkers)
        if all(_shapes(earlier.evaluation.inputs) != _shapes(inputs) for earlier in self.set_audits):
            self.set_audits.append(set_audit)
        yield from set_audit.on_real_data()
        self.sets_judged += 1
        yield from set_audit.whole(self.submission.as_written, self.deadline)

    def with_finite_copies(self, sets: Sequence[Feeds]) -> list[Feeds]:
        """These sets of inputs, and then a finite copy of each that has an infinity or a NaN.

        The spec leaves so much open about those that they would excuse any fault.
        """
        copies = [finite_copy(inputs) for inputs in sets if not all(map(is_finite, inputs.values()))]
        if copies:
            self.report.notices.append(
                "The inputs are not finite, so they were also tried with 0 in those elements."
            )
        return [*sets, *copies]

    def explain(self, *, cut_out_too: bool = False) -> Iterator[Stage]:
        """Gives each new fault its finding and its workaround.

        With `cut_out_too`, that includes the faults that show only in a cut-out block.
        """
        unexplained = []
        for checker in self.checkers:
            faults = checker.faults if cut_out_too else checker.affecting
            unexplained += [
                (checker, fault) for fault in faults if fault.verdict.failed and not fault.finding
            ]
        for done, (checker, fault) in enumerate(unexplained):
            yield Stage("Finding causes", done, len(unexplained))
            self._explain(checker, fault)

    def _explain(self, checker: BlockChecker, fault: Fault) -> None:
        evaluation = fault.group.evaluation
        structure = Blocks(evaluation).structure(fault.group.nodes)
        if not fault.group.is_real:
            if evaluation not in self._ranges:
                self._ranges[evaluation] = value_ranges(evaluation)
            fault.ruled_out_by = ruling_out(checker.target, fault, self._ranges[evaluation])
        try:
            fault.finding = self._filers[checker].finding(fault, structure)
        except Flaky:
            checker.withdraw(fault)
            once = f"it failed once ({first_line(fault.verdict.message)})"
            self.note(checker, f"{once}, as it may on a busy machine; that is flaky")
        else:
            fault.passes_off = passes_to_turn_off(checker, fault)
