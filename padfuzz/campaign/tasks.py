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

from padfuzz.campaign.replays import Replay, Stored, Verification, replayed, rewrites_graphs, verify
from padfuzz.campaign.report import Tally
from padfuzz.campaign.session import TargetSession, open_sessions, session_for
from padfuzz.campaign.sources import Source
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Status, Verdict, family
from padfuzz.store.entry import Finding, case_files, finding_of
from padfuzz.targets.base import Role
from padfuzz.triage.across import beside, rightly_rewritten
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky, as_saved
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.probe import Mismatch, Prober, same_failure
from padfuzz.triage.recognize import at_sight, recognize
from padfuzz.triage.route import cause_of
from padfuzz.triage.unlearnt import provisional
from padfuzz.triage.unsteady import Unsteady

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


class Task(NamedTuple):
    spec: Spec
    source: Source
    indices: Sequence[int]
    known: list[Cause]
    counted: bool = True
    """False for mismatches that were counted before, and are back only to be explained."""
    skips_refused: bool = False
    avoid: Sequence[Cause] = ()
    unsteady: Sequence[tuple[Cause, Unsteady]] = ()
    """The known faults that come and go."""
    verdicts: Sequence[Verdict | None] = ()
    """What was seen of mismatches that are back. It may not be seen again."""
    strict: bool = False
    verifies: Stored | None = None
    """An entry whose case passes. The task tries cases across its trigger."""
    explains: bool = True
    """If not, its mismatches are left for later."""
    turn: float = math.inf
    """The seconds after which looking into them is cut off."""
    covered: frozenset[tuple[str, str]] | None = None
    """If given, a mismatch with none of these kinds in any of its ops is returned at once, to be saved."""


class Discovery(NamedTuple):
    case: int
    finding: Finding
    files: dict[str, bytes]
    early: bool = False
    """It is provisional, and its case is still among those left."""


class Outcome(NamedTuple):
    tally: Tally
    hits: list[tuple[int, str]]
    """The number of each explained mismatch, and its cause's id."""
    left: dict[int, Verdict]
    discovery: Discovery | None = None
    verification: Verification | None = None
    looks: dict[int, str] = {}
    """For each mismatch, its symptom and ops."""
    cut_off: int | None = None
    """The mismatch that was being looked into when time ran out. It is among those left."""


def start_target(setup: Setup, spec: Spec, stored: list[Stored]) -> Startup:
    """Starts a target, checks that it works, and judges its own corpus entries."""
    target = session_for(setup.run, spec, setup.timeout, setup.deadline).target
    replays = [replayed(target, entry.finding, entry.trial()) for entry in stored]
    return Startup(target.version, target.role, replays, target.max_opset, target.device, target.latency)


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
    cause, example, unsteady = explained
    after = example.verdict.after
    if target.role == Role.RUNTIME and cause.passes:
        with contextlib.suppress(OutOfTime):
            status, value, *_ = target.ask("optimize", example.trial.model, {})
            after = value if status == "model" else None
    finding = finding_of(cause, example, target.version, _right_on(setup, target, example.trial), after)
    finding.unsteady, finding.device = unsteady, target.device
    finding.dependencies = target.dependencies | (
        {"onnxruntime": importlib.metadata.version("onnxruntime")}
        if cause.kind in _BY_ONNXRUNTIME and target.role is not Role.RUNTIME
        else {}
    )
    finding.shared_with = _shared_with(setup, target, example)
    if rewrites_graphs(target, cause):
        with contextlib.suppress(OutOfTime):
            finding.rewrote = rightly_rewritten(target, cause, beside(cause, as_saved(example.trial)))
    return Discovery(index, finding, case_files(example.trial))


class _Triage:
    """One task's mismatches, and what became of them."""

    def __init__(self, setup: Setup, task: Task, session: TargetSession, tally: Tally) -> None:
        self.setup, self.task, self.target, self.tally = setup, task, session.target, tally
        self.prober, self.hits = Prober(self.target, task.known, session.experience), list[tuple[int, str]]()
        self.discovery: Discovery | None = None

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """One case that padfuzz cannot explain must not cost the rest of the night."""
        try:
            yield
        except (LookupError, ValueError, TypeError, AssertionError) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            what = f"{error!r} in {Path(place.filename).name}:{place.lineno}"
            self.tally.faults[what] = self.tally.faults.get(what, 0) + 1

    def is_familiar(self, mismatch: Mismatch, index: int) -> bool:
        """Files a mismatch whose cause can be told at sight."""
        with self._guarded():
            if cause := at_sight(self.prober, mismatch):
                self.hits.append((index, cause.id))
                return True
        return False

    def saves_early(self, mismatch: Mismatch, index: int) -> bool:
        """If a mismatch is unlike every known fault and repeats, it is the discovery, just as it is."""
        covered, kind = self.task.covered, family(mismatch.verdict.kind)
        if covered is None or not mismatch.verdict.failed or self.task.unsteady or mismatch.kind is Kind.HANG:
            return False
        if all((kind, step.op) not in covered for step in mismatch.trial.plan.steps):
            with self._guarded(), contextlib.suppress(Flaky):
                if isinstance(recognize(self.prober, mismatch), Mismatch):
                    found = discovery_of(self.setup, self.target, index, provisional(self.target, mismatch))
                    self.discovery = found._replace(early=True)
        return self.discovery is not None

    def is_new(self, mismatch: Mismatch, index: int = 0) -> bool:
        """Files a mismatch. If its cause is new, that is the discovery."""
        try:
            with self._guarded():
                result = cause_of(self.prober, mismatch, self.task.unsteady, self.task.source.keep)
                if isinstance(result, Explained):
                    self.discovery = discovery_of(self.setup, self.target, index, result)
                else:
                    self.hits.append((index, result.id))
        except Flaky:
            what = f"{mismatch.verdict.kind or 'mismatch'} in {mismatch.trial.plan.steps[-1].op}"
            self.tally.flaky[what] = self.tally.flaky.get(what, 0) + 1
        return self.discovery is not None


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
        for index, seen in zip_longest(task.indices, task.verdicts):
            trial = from_plan(source.plan(index, target.max_opset), strict=setup.strict or task.strict)
            mismatches.append((index, Mismatch(trial, seen or session.judge([trial])[0])))
    # A silently wrong value is the worst fault, so a short run explains those first.
    mismatches.sort(key=lambda pair: pair[1].verdict.kind != Kind.WRONG_VALUE)
    triage, verification = _Triage(setup, task, session, tally), None
    if not task.explains:
        mismatches = [pair for pair in mismatches if not triage.is_familiar(pair[1], pair[0])]
    looks, screened = {index: _look(mismatch) for index, mismatch in mismatches}, time.monotonic()
    target.set_deadline(min(setup.deadline, time.time() + task.turn))
    with contextlib.suppress(OutOfTime):
        while task.explains and mismatches and not triage.discovery:
            index, mismatch = mismatches[0]
            if not triage.saves_early(mismatch, index):
                triage.is_new(mismatch, index)
                del mismatches[0]
        if task.verifies:
            verification = verify(target, task.verifies, task.known, triage.is_new)
    if not task.verifies:
        tally.explaining_seconds = time.monotonic() - (screened if task.counted else started)
    tally.seconds = time.monotonic() - started
    left = {index: mismatch.verdict for index, mismatch in mismatches}
    cut_off = next(iter(left), None) if task.explains and not triage.discovery else None
    return Outcome(tally, triage.hits, left, triage.discovery, verification, looks, cut_off)
