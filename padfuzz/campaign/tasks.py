"""The work that a job does, here or on another machine. Tasks take and return plain data."""

from __future__ import annotations

import contextlib
import importlib.metadata
import math
import time
import traceback
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import onnx

from padfuzz.campaign.changes import changed, current_line
from padfuzz.campaign.replays import Replay, Result, Stored, Verification, replayed, rewrites_graphs, verify
from padfuzz.campaign.report import Tally
from padfuzz.campaign.session import TargetSession, open_sessions, session_for
from padfuzz.campaign.sources import Source
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError, TargetUnavailable
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.batches import Spoilt
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Status, Verdict, family
from padfuzz.store.entry import Finding, case_files, finding_of
from padfuzz.targets.base import Role
from padfuzz.triage.batched import only_in_a_batch
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky, as_saved, confirm
from padfuzz.triage.evidence import Example
from padfuzz.triage.pipeline import Explained, budget_for
from padfuzz.triage.planless import as_seen, explain_as_model
from padfuzz.triage.probe import Mismatch, Prober, same_failure
from padfuzz.triage.recognize import at_sight, recognize
from padfuzz.triage.route import cause_of, known_cause_of
from padfuzz.triage.unlearnt import OUT_OF_TIME, provisional
from padfuzz.triage.variants import beside, rightly_rewritten

_BY_ONNXRUNTIME = (Kind.BREAKS_RUNTIME, Kind.CHANGES_READING)  # An optimizer gets these on that one's word.


class Setup(NamedTuple):
    """What all the tasks of one campaign share."""

    run: str
    specs: tuple[Spec, ...]
    strict: bool = False
    timeout: float | None = None
    deadline: float = float("inf")


class Startup(NamedTuple):
    version: str
    role: Role
    replays: list[Replay]
    max_opset: int
    device: str = ""
    latency: float = 0.0
    changed: dict[str, str] = {}
    """By id and in words, the entries that still fail with their own kind, but not as they did."""
    lines: dict[str, str] = {}
    """By id, the line of each failing entry in today's code."""


class Task(NamedTuple):
    spec: Spec
    source: Source
    indices: Sequence[int]
    known: list[Cause]
    counted: bool = True
    """False for mismatches that were counted before, and are back only to be explained."""
    skips_refused: bool = False
    avoid: Sequence[Cause] = ()
    unsteady: Sequence[Cause] = ()
    """The known faults that come and go."""
    verdicts: Sequence[Verdict | None] = ()
    """What was seen of mismatches that are back. It may not be seen again."""
    strict: bool = False
    verifies: Stored | None = None
    """An entry whose case passes. The task tries cases across its trigger."""
    planless: Stored | None = None
    """An entry that has no plan. The task judges its case as it is written, and explains a mismatch."""
    explains: bool = True
    """If not, its mismatches are left for later."""
    checks: bool = False
    """Its mismatches are only checked against the known causes."""
    turn: float = math.inf
    """The seconds after which looking into them is cut off."""
    closing: float = math.inf
    """The time of day at which it is cut off in any case, so that the waiting ones can still be checked."""
    covered: frozenset[tuple[str, str]] | None = None
    """If given, a mismatch with none of these kinds in any of its ops is returned at once, to be saved."""


class Discovery(NamedTuple):
    case: int
    finding: Finding
    files: dict[str, bytes]
    early: bool = False
    """It is provisional, and its case is still among those left."""


class Unexplained(NamedTuple):
    """A mismatch that is to be saved as it is."""

    case: int
    example: Example
    strict: bool
    verdict: Verdict
    why: str


class Outcome(NamedTuple):
    tally: Tally
    hits: list[tuple[int, str]]
    """The number of each explained mismatch, and its cause's id."""
    left: list[int]
    discovery: Discovery | None = None
    verification: Verification | None = None
    looks: dict[int, str] = {}
    """For each mismatch, its symptom and ops."""
    cut_off: int | None = None
    """The mismatch that was being looked into when time ran out. It is among those left."""
    seen: dict[int, Verdict] = {}
    """For each mismatch, its verdict."""
    unexplained: Sequence[Unexplained] = ()
    batched: Sequence[Discovery] = ()
    """One for each case that was wrong only in a batch."""


def start_target(setup: Setup, spec: Spec, stored: list[Stored]) -> Startup:
    """Starts a target, checks that it works, and judges its own corpus entries."""
    target = session_for(setup.run, spec, setup.timeout, setup.deadline).target
    replays, failing = [], []
    for entry in stored:
        trial = entry.trial()
        replays.append(replay := replayed(target, entry.finding, trial))
        if replay.result is Result.FAILS:
            failing.append((entry.finding, Mismatch(trial, replay.verdict)))
    lines = {finding.id: current_line(target, finding, now) for finding, now in failing}
    facts = target.version, target.role, replays, target.max_opset, target.device, target.latency
    return Startup(*facts, changed(target, failing), lines)


def _right_on(setup: Setup, target: Target, trial: Trial) -> list[str]:
    """Two runtimes are always asked. The run's other targets are if they have started, or start quickly."""
    witnesses, names = dict.fromkeys([*map(parse, ("onnxruntime", "onnx-reference")), *setup.specs]), []
    for spec in witnesses:
        alike = spec.info.role in (Role.RUNTIME, target.role) and spec != target.spec
        if alike and (
            spec in open_sessions(setup.run)
            or (spec.info.package in ("onnxruntime", "onnx") and not spec.release)
        ):
            with contextlib.suppress(PadfuzzError, OutOfTime):
                other = session_for(setup.run, spec, setup.timeout, setup.deadline).target
                if other.role in (Role.RUNTIME, target.role) and other.judge(trial).status == Status.PASSED:
                    names.append(f"{spec.name} {other.version}")
    return sorted(set(names))


def _shared_with(setup: Setup, target: Target, example: Mismatch) -> str:
    """The target that this one is built on, if it has the same symptom and gives the same outputs."""
    if spec := target.spec.base():
        with contextlib.suppress(PadfuzzError, OutOfTime):
            base = session_for(setup.run, spec, setup.timeout, setup.deadline).target
            if same_failure(base.judge(example.trial), example.verdict):
                return f"{spec.name} {base.version}"
    return ""


def discovery_of(setup: Setup, target: Target, index: int, explained: Explained) -> Discovery:
    cause, example = explained
    after = example.verdict.after
    if target.role == Role.RUNTIME and cause.passes:
        with contextlib.suppress(OutOfTime):
            status, value, *_ = target.ask("optimize", example.trial.model, {})
            after = value if status == "model" else None
    finding = finding_of(cause, example, target.version, _right_on(setup, target, example.trial), after)
    finding.device = target.device
    finding.dependencies = target.dependencies | (
        {"onnxruntime": importlib.metadata.version("onnxruntime")}
        if cause.kind in _BY_ONNXRUNTIME and target.role is not Role.RUNTIME
        else {}
    )
    finding.shared_with = _shared_with(setup, target, example)
    if rewrites_graphs(target, cause):
        with contextlib.suppress(OutOfTime):
            finding.rewrote = rightly_rewritten(target, cause, beside(cause, as_saved(example.trial)))
    return Discovery(index, finding, case_files(example.trial, example.verdict.expected))


def count_fault(tally: Tally, error: Exception) -> str:
    """Counts an exception of padfuzz's own, so that the run exits 3. Returns why its case is unexplained."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    what = f"{error!r} in {Path(place.filename).name}:{place.lineno}"
    tally.faults[what] = tally.faults.get(what, 0) + 1
    return f"padfuzz itself failed while it explained this case, with {what}"


@contextlib.contextmanager
def _left_for_later() -> Iterator[None]:
    """For a first look at a mismatch. If that raises, explaining it will too, and is counted then."""
    try:
        yield
    except (OutOfTime, TargetUnavailable):
        raise
    except Exception:
        return


class _Triage:
    """One task's mismatches, and what became of them."""

    def __init__(self, setup: Setup, task: Task, session: TargetSession, tally: Tally) -> None:
        self.setup, self.task, self.target, self.tally = setup, task, session.target, tally
        self.prober, self.hits = Prober(self.target, task.known, session.experience), list[tuple[int, str]]()
        self.discovery: Discovery | None = None
        self.unexplained: list[Unexplained] = []
        self.batched: list[Discovery] = []

    def _leave_unexplained(self, mismatch: Mismatch, index: int, why: str) -> None:
        trial, verdict = mismatch
        example = Example.of(onnx.load_model_from_string(trial.model), trial.case.inputs)
        self.unexplained.append(Unexplained(index, example, trial.strict, verdict, why))

    @contextlib.contextmanager
    def _guarded(self, mismatch: Mismatch, index: int) -> Iterator[None]:
        """One case that padfuzz cannot explain must cost neither that case nor the rest of the night."""
        try:
            yield
        except (OutOfTime, Flaky, TargetUnavailable):
            raise
        except Exception as error:
            self._leave_unexplained(mismatch, index, count_fault(self.tally, error))

    def is_known(self, mismatch: Mismatch, index: int) -> bool:
        """Files a mismatch of a known cause. Unless the task `checks`, only one that is told at sight."""
        cause = None
        with _left_for_later():
            if self.task.checks:
                cause = known_cause_of(self.prober, mismatch, self.task.unsteady)
            else:
                cause = at_sight(self.prober, mismatch)
        if cause:
            self.hits.append((index, cause.id))
        return cause is not None

    def file_batched(self, spoilt: Spoilt, index: int) -> None:
        """A case that is wrong in a batch counts as a mismatch, though it is right alone."""
        trial = spoilt.trials[spoilt.place]
        with self._guarded(Mismatch(trial, spoilt.verdict), index):
            if (explained := only_in_a_batch(self.target, spoilt)) is None:
                return
            self.batched.append(discovery_of(self.setup, self.target, index, explained))
        self.tally.mismatched += 1
        setattr(self.tally, spoilt.alone, getattr(self.tally, spoilt.alone) - 1)

    def saves_early(self, mismatch: Mismatch, index: int) -> bool:
        """If a mismatch is unlike every known fault and repeats, it is the discovery, just as it is."""
        covered, kind = self.task.covered, family(mismatch.verdict.kind)
        if covered is None or not mismatch.verdict.failed or self.task.unsteady or mismatch.kind is Kind.HANG:
            return False
        if all((kind, step.op) not in covered for step in mismatch.trial.plan.steps):
            with _left_for_later():
                if isinstance(recognize(self.prober, mismatch), Mismatch):
                    repeats = budget_for(self.target, mismatch.kind).repeats
                    explained = provisional(self.target, confirm(self.target, mismatch, repeats))
                    found = discovery_of(self.setup, self.target, index, explained)
                    self.discovery = found._replace(early=True)
        return self.discovery is not None

    def is_new(self, mismatch: Mismatch, index: int = 0) -> bool:
        """Files a mismatch. If its cause is new, that is the discovery."""
        try:
            with self._guarded(mismatch, index):
                result = cause_of(self.prober, mismatch, self.task.unsteady, self.task.source.keep)
                if isinstance(result, Explained):
                    self.discovery = discovery_of(self.setup, self.target, index, result)
                else:
                    self.hits.append((index, result.id))
        except Flaky:
            what = f"{mismatch.verdict.kind or 'mismatch'} in {mismatch.trial.plan.steps[-1].op}"
            self.tally.flaky[what] = self.tally.flaky.get(what, 0) + 1
        return self.discovery is not None

    def judge_planless(self, trial: Trial) -> Verdict:
        """Judges a case that has no plan. If it fails, its cause is the discovery."""
        with self.target.limited(self.target.patience):
            verdict = self.target.judge(trial)
            if verdict.failed:
                mismatch = Mismatch(trial, verdict)
                try:
                    explained = explain_as_model(self.target, mismatch)
                except Flaky:
                    explained = as_seen(self.target, mismatch, "it does not fail each time")
                self.discovery = discovery_of(self.setup, self.target, 0, explained)
        return verdict

    def ends_verification(self, mismatch: Mismatch) -> bool:
        """Files a mismatch across an entry's trigger. Unless its cause is known, that entry is not fixed."""
        try:
            return self.is_new(mismatch) or bool(self.unexplained)
        except OutOfTime:
            self._leave_unexplained(mismatch, 0, OUT_OF_TIME)
            raise


def _look(mismatch: Mismatch) -> str:
    ops = sorted({step.op for step in mismatch.trial.plan.steps})
    return f"{mismatch.verdict.kind} {mismatch.verdict.signature} {ops}"


def work(setup: Setup, task: Task) -> Outcome:
    """Judges cases and triages the mismatches. It returns at the first new cause, so that it is saved."""
    session = session_for(setup.run, task.spec, setup.timeout, setup.deadline)
    target, source, started = session.target, task.source, time.monotonic()
    if task.counted:
        tally, mismatches = session.screen(
            source, task.indices, strict=setup.strict, skips_refused=task.skips_refused, avoid=task.avoid
        )
    else:
        tally, mismatches = Tally(), []
        for index, verdict in zip_longest(task.indices, task.verdicts):
            trial = from_plan(source.plan(index, target.max_opset), strict=setup.strict or task.strict)
            mismatches.append((index, Mismatch(trial, verdict or session.judge([trial])[0])))
    # A silently wrong value is the worst fault, so a short run explains those first.
    mismatches.sort(key=lambda pair: pair[1].verdict.kind != Kind.WRONG_VALUE)
    triage, verification = _Triage(setup, task, session, tally), None
    for index, spoilt in session.spoilt.items() if task.counted else ():
        triage.file_batched(spoilt, index)
    looks = {index: _look(mismatch) for index, mismatch in mismatches}
    seen = {index: mismatch.verdict for index, mismatch in mismatches}
    if not task.explains:
        with contextlib.suppress(OutOfTime):
            for index, mismatch in mismatches:
                triage.is_known(mismatch, index)
        known = dict(triage.hits)
        mismatches = [(index, mismatch) for index, mismatch in mismatches if index not in known]
    screened = time.monotonic()
    target.set_deadline(min(setup.deadline, time.time() + task.turn, task.closing))
    with contextlib.suppress(OutOfTime):
        while task.explains and mismatches and not triage.discovery:
            index, mismatch = mismatches[0]
            if not triage.saves_early(mismatch, index):
                triage.is_new(mismatch, index)
                del mismatches[0]
        if task.planless:
            verdict = triage.judge_planless(task.planless.trial())
            if task.planless.finding.target != task.spec.name:  # A target's own entries are counted already.
                tally.cases += 1
                tally.count(verdict)
        if task.verifies:
            verification = verify(target, task.verifies, task.known, triage.ends_verification)
    if not task.verifies:
        tally.explaining_seconds = time.monotonic() - (screened if task.counted else started)
    tally.seconds = time.monotonic() - started
    left = [index for index, _ in mismatches]
    cut_off = next(iter(left), None) if task.explains and not triage.discovery else None
    return Outcome(
        tally,
        triage.hits,
        left,
        triage.discovery,
        verification,
        looks,
        cut_off,
        seen,
        triage.unexplained,
        triage.batched,
    )
