"""The work that a job does, here or on another machine. Tasks take and return plain data."""

from __future__ import annotations

import contextlib
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from padfuzz.campaign.report import Tally
from padfuzz.campaign.session import open_sessions, session_for
from padfuzz.campaign.sources import Source
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.target import TOO_NEW, Target
from padfuzz.judge.verdict import Kind, Status, family
from padfuzz.store.entry import Finding, case_files, finding_of
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.pipeline import Explained, Unfinished, explain, provisional
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.recognize import recognize

_CONFIRM_SECONDS = (
    1.0  # seconds past the deadline in which to confirm a fault that there was no time to explain
)


class Setup(NamedTuple):
    """What all the tasks of one campaign share."""

    run: str
    specs: tuple[Spec, ...]
    strict: bool = False
    timeout: float | None = None
    deadline: float = float("inf")


class Stored(NamedTuple):
    model: bytes
    inputs: dict[str, np.ndarray]
    strict: bool


class Startup(NamedTuple):
    version: str
    role: Role
    statuses: list[Status | None]
    """The verdict on each stored case; None where this release cannot read its opset."""


class Task(NamedTuple):
    spec: Spec
    source: Source
    indices: Sequence[int]
    known: list[Cause]
    counted: bool = True
    """False for mismatches that were counted before, and are back only to be explained."""
    skips_refused: bool = False
    avoid: Sequence[Cause] = ()


class Discovery(NamedTuple):
    case: int
    finding: Finding
    files: dict[str, bytes]


class Outcome(NamedTuple):
    tally: Tally
    hits: list[tuple[int, str]]
    """The number of each explained mismatch, and its cause's id."""
    left: list[int]
    discovery: Discovery | None = None


def start_target(setup: Setup, spec: Spec, stored: list[Stored]) -> Startup:
    """Starts a target, checks that it works, and judges its own corpus entries."""
    target = session_for(setup.run, spec, setup.timeout, setup.deadline).target
    statuses: list[Status | None] = []
    for model, inputs, strict in stored:
        trial = Trial.of(onnx.load_model_from_string(model), inputs, strict=strict)
        verdict = target.judge(trial)
        if verdict.kind == Kind.CRASH:
            target.worker.renew()
            verdict = target.judge(trial)
        statuses.append(None if verdict is TOO_NEW else verdict.status)
    return Startup(target.version, target.role, statuses)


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


def discovery_of(setup: Setup, target: Target, index: int, explained: Explained) -> Discovery:
    cause, example = explained
    after = example.verdict.after
    if target.role == Role.RUNTIME and cause.passes:
        with contextlib.suppress(OutOfTime):
            status, value, _ = target.ask("optimize", example.trial.model, {})
            after = value if status == "model" else None
    finding = finding_of(cause, example, target.version, _right_on(setup, target, example.trial), after)
    return Discovery(index, finding, case_files(example.trial))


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
        for index in task.indices:
            trial = from_plan(source.plan(index, target.max_opset), strict=setup.strict)
            mismatches.append((index, Mismatch(trial, session.judge([trial])[0])))
    prober, hits, discovery = Prober(target, task.known), list[tuple[int, str]](), None
    # A silently wrong value is the worst fault, so a short run explains those first.
    mismatches.sort(key=lambda pair: pair[1].verdict.kind != Kind.WRONG_VALUE)
    done = 0
    with contextlib.suppress(OutOfTime):
        for index, mismatch in mismatches:
            try:
                result = _triage(prober, task, mismatch)
            except Flaky:
                _note_flaky(tally, target, mismatch)
            except (LookupError, ValueError, TypeError, AssertionError) as error:
                # One case that padfuzz cannot explain must not cost the rest of the night.
                place = traceback.extract_tb(error.__traceback__)[-1]
                what = f"{error!r} in {Path(place.filename).name}:{place.lineno}"
                tally.faults[what] = tally.faults.get(what, 0) + 1
            else:
                if isinstance(result, Explained):
                    discovery, done = discovery_of(setup, target, index, result), done + 1
                    break
                hits.append((index, result.id))
            done += 1
    tally.seconds = time.monotonic() - started
    return Outcome(tally, hits, [index for index, _ in mismatches[done:]], discovery)


def _triage(prober: Prober, task: Task, mismatch: Mismatch) -> Cause | Explained:
    if not mismatch.verdict.failed:
        raise Flaky
    left = recognize(prober, mismatch)
    if isinstance(left, Cause):
        return left
    try:
        return explain(prober, left, task.source.keep)
    except Unfinished as stop:
        (best,) = stop.args
        if any(family(cause.kind) == family(best.verdict.kind) for cause in task.known):
            raise  # It may well be a known cause in another guise.
        prober.target.set_deadline(time.time() + _CONFIRM_SECONDS)
        return provisional(prober.target, best)
    finally:
        prober.forget()


def _note_flaky(tally: Tally, target: Target, mismatch: Mismatch) -> None:
    kind = mismatch.verdict.kind or "mismatch"
    what = f"{kind} in {mismatch.trial.plan.steps[-1].op}"
    tally.flaky[what] = tally.flaky.get(what, 0) + 1
    if kind in ("crash", "mismatch") and target.worker.facts["forkable"]:
        # An earlier case may have damaged the worker. From now on none can.
        target.worker.renew()
        target.worker.forks = True
