"""Turning a newly explained cause into a finding, with the evidence that only a job can collect."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import re
from typing import NamedTuple

import msgspec

from padfuzz.campaign.session import open_sessions
from padfuzz.campaign.tasks.start import Setup
from padfuzz.campaign.verification import rewrites_graphs
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError
from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Oracle, Status, Verdict, first_line
from padfuzz.plans.features import OPSET
from padfuzz.store.finding import Agreement, Finding, OrdinaryExample, finding_of
from padfuzz.store.layout import case_files
from padfuzz.targets.base import Role
from padfuzz.triage import ordinary
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import as_saved
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.probe import Mismatch, same_failure
from padfuzz.triage.variants import beside, rightly_rewritten

_WITNESSES = ("onnxruntime", "onnx-reference")
_WITNESS_OPSET = 19
"""An opset that suits both: onnx.reference neglects old op versions, and onnxruntime the newest."""
# An optimizer gets these kinds by what onnxruntime does with its output, so that version is recorded too.
_KINDS_JUDGED_BY_ONNXRUNTIME = (Kind.BREAKS_RUNTIME, Kind.CHANGES_READING)
_MOST_PRINTED_LINES = 8
_NOISE = re.compile(r"RUST_BACKTRACE|^stack backtrace:|^\s+\d+: +(0x|\w+::|<)|^\s+at \S+$")
"""The lines of a Rust backtrace, which would push the panic's message out."""


class Discovery(NamedTuple):
    """A finding that a job has made, ready for the main process to save."""

    case: int
    """The number of the case that led to it. It is 0 if the case has no number."""
    finding: Finding
    files: dict[str, bytes]
    """The other files of its corpus entry, by name."""


class _Asked(NamedTuple):
    """A target's name and version, with its verdict on an example."""

    name: str
    verdict: Verdict


def further_way_of(target: Target, number: int, explained: Explained) -> Discovery:
    """Makes the finding for a further way to a stored cause. Only its way is kept, so no target is asked."""
    cause, example = explained
    finding = finding_of(cause, example, target.version, [], None)
    finding.run_with = _passes_to_run(target, explained)
    return Discovery(number, finding, case_files(example.trial, example.verdict.expected))


def discovery_of(setup: Setup, target: Target, number: int, explained: Explained) -> Discovery:
    """Makes the finding for a cause, and asks the other targets about its example."""
    cause, example = explained
    run_with = _passes_to_run(target, explained)
    if run_with and target.role is Role.OPTIMIZER:
        # The result that is saved is that of these passes, as a replay or an export will see it.
        with contextlib.suppress(OutOfTime):
            verdict = target.judge(example.trial, run_with)
            if verdict.kind is example.kind:
                example = example._replace(verdict=verdict)
    rewritten_model = example.verdict.after
    if target.role == Role.RUNTIME and cause.passes:
        # A runtime's verdict has only outputs. The graph that its passes made must be asked for.
        with contextlib.suppress(OutOfTime):
            reply = target.ask("optimize", example.trial.model, {})
            rewritten_model = reply.value if reply.status == "model" else None
    others = _verdicts_of_others(setup, target, example.trial)
    right_on = sorted({other.name for other in others.values() if other.verdict.status == Status.PASSED})
    finding = finding_of(cause, example, target.version, right_on, rewritten_model)
    if example.verdict.oracle is Oracle.INTERPRETER and example.verdict.expected is None:
        finding.agreement = _agreement(target, example, others)
        if finding.agreement is None and not right_on:
            finding.agreement = _agreement_at_newer_opset(setup, target, example)
    if target.role is Role.RUNTIME and example.verdict.actual is not None:
        finding.wrong_alike_on = sorted(
            other.name
            for spec, other in others.items()
            if spec.info.package != target.info.package and same_failure(other.verdict, example.verdict)
        )
    finding.run_with = run_with
    finding.device = target.device
    finding.dependencies = dict(target.dependencies)
    if cause.kind in _KINDS_JUDGED_BY_ONNXRUNTIME and target.role is not Role.RUNTIME:
        finding.dependencies["onnxruntime"] = importlib.metadata.version("onnxruntime")
    finding.shared_with = _base_that_fails_alike(setup, target, example)
    if rewrites_graphs(target, cause):
        # Recorded so that a later "fix" that only turns the rewrite off can be noticed.
        with contextlib.suppress(OutOfTime):
            finding.rewrote = rightly_rewritten(target, cause, beside(cause, as_saved(example.trial)))
    with contextlib.suppress(OutOfTime):
        finding.ordinary = _ordinary_example(setup, target, finding, example, others)
        finding.varies = _varies(target, cause, example)
        if cause.kind is Kind.CRASH:
            finding.printed = _last_words(target, example, run_with or None)
    return Discovery(number, finding, case_files(example.trial, example.verdict.expected))


def _ordinary_example(
    setup: Setup, target: Target, finding: Finding, example: Mismatch, others: dict[Spec, _Asked]
) -> OrdinaryExample | None:
    """An ordinary layer that fails as the example does, if that is too small to convince and one is found.

    `others` has the other targets' verdicts on the example.
    """
    witnesses = {spec: asked for spec, asked in others.items() if spec in map(parse, _WITNESSES)}
    is_refused = any(asked.verdict.declined for asked in witnesses.values())

    def right_on(trial: Trial) -> list[str]:
        names = []
        for spec, asked in witnesses.items():
            with contextlib.suppress(PadfuzzError):
                if setup.session(spec).target.judge(trial).status is Status.PASSED:
                    names.append(asked.name)
        return names

    found = ordinary.failing_layer(
        target, finding, example, right_on, is_refused=is_refused, passes=finding.run_with or None
    )
    return OrdinaryExample.of(found[0], target.version, found[1]) if found else None


def _varies(target: Target, cause: Cause, example: Mismatch) -> bool:
    """Whether a runtime gives other outputs for the example when it is asked once more.

    That is not asked where a misreading predicts them exactly.
    """
    first = example.verdict.actual
    if target.role is not Role.RUNTIME or first is None or cause.misreading or cause.batched:
        return False
    again = target.judge(example.trial)
    if again.actual is None:
        return again.right
    return [y.tobytes() for y in first] != [y.tobytes() for y in again.actual]


def _last_words(target: Target, example: Mismatch, passes: list[str] | None) -> str:
    """The last lines that a target prints as it crashes, such as a panic's message, without the home path."""
    target.worker.start()
    with target.worker.listening() as printed:
        if target.judge(example.trial, passes).kind is not Kind.CRASH:
            return ""
        lines = [line for line in printed() if line.strip() and not _NOISE.search(line)]
    text = "\n".join(lines[-_MOST_PRINTED_LINES:])
    text = re.sub(r" \(\d+\) panicked", " panicked", text)  # The thread's number differs from run to run.
    if (home := os.path.expanduser("~")) != os.sep:
        text = text.replace(home + os.sep, f"~{os.sep}")
    return "\n".join(map(first_line, text.splitlines()))


def _passes_to_run(target: Target, explained: Explained) -> list[str]:
    """The passes that show a fault, if it takes one that is off by default. Otherwise none."""
    cause, example = explained
    passes = cause.passes or list(target.passes)
    if set(passes).isdisjoint(target.worker.facts["optional_passes"]):
        return []
    if not cause.passes:  # Either it takes no pass at all, or none could be singled out.
        with contextlib.suppress(OutOfTime):
            if target.judge(example.trial, target.worker.facts["passes"]).kind is example.kind:
                return []
    return passes


def _is_cheap_to_ask(setup: Setup, spec: Spec) -> bool:
    """Whether this job has started a target already, or it is installed with padfuzz and starts quickly."""
    if spec in open_sessions(setup.run):
        return True
    return spec.info.package in ("onnxruntime", "onnx") and not spec.release


def _verdicts_of_others(setup: Setup, target: Target, trial: Trial) -> dict[Spec, _Asked]:
    """Returns the verdicts of other targets on a case.

    The witnesses are always asked, and the campaign's other runtimes and targets of this role if it is cheap.
    """
    comparable_roles = (Role.RUNTIME, target.role)
    asked = {}
    for spec in dict.fromkeys([*map(parse, _WITNESSES), *setup.specs]):
        if spec == target.spec or spec.info.role not in comparable_roles or not _is_cheap_to_ask(setup, spec):
            continue
        with contextlib.suppress(PadfuzzError, OutOfTime):
            other = setup.session(spec).target
            # The role of a user's file is known only once it has started.
            if other.role in comparable_roles:
                asked[spec] = _Asked(f"{spec.name} {other.version}", other.judge(trial))
    return asked


def _agreement(target: Target, example: Mismatch, others: dict[Spec, _Asked]) -> Agreement | None:
    """Returns how the witnesses agree against the interpreter's first answer for an example, if they do."""
    asked = others | {target.spec: _Asked(f"{target.spec.name} {target.version}", example.verdict)}
    witnesses = [asked[spec] for spec in map(parse, _WITNESSES) if spec in asked]
    if len(witnesses) < len(_WITNESSES):
        return None
    names = [witness.name for witness in witnesses]
    first, second = (witness.verdict for witness in witnesses)
    if first.actual is not None and same_failure(first, second):
        return Agreement(names, with_target=same_failure(first, example.verdict))
    shared = {name: side for name, side in first.readings if (name, side) in second.readings}
    readings = {
        name: side
        for name, side in shared.items()
        if example.trial.truth.answers[0].reading.get(name, side) != side
    }
    return Agreement(names, readings=readings) if readings else None


def _agreement_at_newer_opset(setup: Setup, target: Target, example: Mismatch) -> Agreement | None:
    """As `_agreement`, for the example at `_WITNESS_OPSET`, if the target fails that too.

    Examples are reduced to an old opset, at which a further fault of one witness can hide their agreement.
    """
    trial = example.trial
    if trial.case.opset >= _WITNESS_OPSET or example.verdict.actual is None:
        return None
    lifted = try_from_plan(trial.lifted(), strict=trial.strict)
    for plan in OPSET.ways_to(lifted.steps[0], str(_WITNESS_OPSET)) if lifted and lifted.steps else ():
        with contextlib.suppress(OutOfTime):
            moved = try_from_plan(plan, strict=trial.strict)
            if moved and same_failure(verdict := target.judge(moved), example.verdict):
                others = _verdicts_of_others(setup, target, moved)
                if agreement := _agreement(target, Mismatch(moved, verdict), others):
                    return msgspec.structs.replace(agreement, opset=_WITNESS_OPSET)
    return None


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
