"""Turning a newly explained cause into a finding, with the evidence that only a job can collect."""

from __future__ import annotations

import contextlib
import importlib.metadata
from typing import NamedTuple

from padfuzz.campaign.session import open_sessions
from padfuzz.campaign.tasks.start import Setup
from padfuzz.campaign.verification import rewrites_graphs
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Status
from padfuzz.store.finding import Finding, finding_of
from padfuzz.store.layout import case_files
from padfuzz.targets.base import Role
from padfuzz.triage.confirm import as_saved
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.probe import Mismatch, same_failure
from padfuzz.triage.variants import beside, rightly_rewritten

_WITNESSES = ("onnxruntime", "onnx-reference")
# An optimizer gets these kinds by what onnxruntime does with its output, so that version is recorded too.
_KINDS_JUDGED_BY_ONNXRUNTIME = (Kind.BREAKS_RUNTIME, Kind.CHANGES_READING)


class Discovery(NamedTuple):
    """A finding that a job has made, ready for the main process to save."""

    case: int
    """The number of the case that led to it. It is 0 if the case has no number."""
    finding: Finding
    files: dict[str, bytes]
    """The other files of its corpus entry, by name."""


def discovery_of(setup: Setup, target: Target, number: int, explained: Explained) -> Discovery:
    """Makes the finding for a cause, and asks the other targets about its example."""
    cause, example = explained
    rewritten_model = example.verdict.after
    if target.role == Role.RUNTIME and cause.passes:
        # A runtime's verdict has only outputs. The graph that its passes made must be asked for.
        with contextlib.suppress(OutOfTime):
            reply = target.ask("optimize", example.trial.model, {})
            rewritten_model = reply.value if reply.status == "model" else None
    right_on = _targets_that_are_right(setup, target, example.trial)
    finding = finding_of(cause, example, target.version, right_on, rewritten_model)
    finding.device = target.device
    finding.dependencies = dict(target.dependencies)
    if cause.kind in _KINDS_JUDGED_BY_ONNXRUNTIME and target.role is not Role.RUNTIME:
        finding.dependencies["onnxruntime"] = importlib.metadata.version("onnxruntime")
    finding.shared_with = _base_that_fails_alike(setup, target, example)
    if rewrites_graphs(target, cause):
        # Recorded so that a later "fix" that only turns the rewrite off can be noticed.
        with contextlib.suppress(OutOfTime):
            finding.rewrote = rightly_rewritten(target, cause, beside(cause, as_saved(example.trial)))
    return Discovery(number, finding, case_files(example.trial, example.verdict.expected))


def _is_cheap_to_ask(setup: Setup, spec: Spec) -> bool:
    """Whether this job has started a target already, or it is installed with padfuzz and starts quickly."""
    if spec in open_sessions(setup.run):
        return True
    return spec.info.package in ("onnxruntime", "onnx") and not spec.release


def _targets_that_are_right(setup: Setup, target: Target, trial: Trial) -> list[str]:
    """Returns the name and version of each other target that passes a case.

    The witnesses are always asked, and the campaign's other runtimes and targets of this role if it is cheap.
    """
    comparable_roles = (Role.RUNTIME, target.role)
    names = set()
    for spec in dict.fromkeys([*map(parse, _WITNESSES), *setup.specs]):
        if spec == target.spec or spec.info.role not in comparable_roles or not _is_cheap_to_ask(setup, spec):
            continue
        with contextlib.suppress(PadfuzzError, OutOfTime):
            other = setup.session(spec).target
            # The role of a user's file is known only once it has started.
            if other.role in comparable_roles and other.judge(trial).status == Status.PASSED:
                names.add(f"{spec.name} {other.version}")
    return sorted(names)


def _base_that_fails_alike(setup: Setup, target: Target, example: Mismatch) -> str:
    """Returns the name and version of the target that this one is built on, if it has the same fault.

    That takes the same symptom and the same outputs. Otherwise the result is empty.
    """
    spec = target.spec.base()
    if spec is None:
        return ""
    with contextlib.suppress(PadfuzzError, OutOfTime):
        base = setup.session(spec).target
        if same_failure(base.judge(example.trial), example.verdict):
            return f"{spec.name} {base.version}"
    return ""
