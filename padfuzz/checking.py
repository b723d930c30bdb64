"""`padfuzz.check`: the judge, as an assertion for anyone's own test."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx

from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import InputError, PadfuzzError
from padfuzz.intake import from_memory
from padfuzz.interpreter import Invalid
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.function import FunctionTarget
from padfuzz.judge.measured import MeasuredTrial, trial_for
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Verdict
from padfuzz.judge.witnesses import Witnesses
from padfuzz.store.entry import as_text

Outcome = Literal["passed", "unsupported", "ambiguous"]
_TURN = threading.RLock()  # A worker answers one caller at a time.
_LONGEST_GRAPH = 4000


@cache
def _started(spec: Spec, contents: bytes) -> Target:
    """`contents` are those of a user's file, which gets a new worker once it is edited."""
    target = Target(spec, witnesses=_witnesses())
    atexit.register(target.close)
    return target.start()


@cache
def _witnesses() -> Witnesses:
    witnesses = Witnesses()
    atexit.register(witnesses.close)
    return witnesses


def _target(target: str | os.PathLike[str] | Callable[..., Any]) -> Target:
    if not isinstance(target, str | os.PathLike):
        return FunctionTarget(target, _witnesses()).start()
    spec = parse(os.fspath(target))
    return _started(spec, Path(spec.arguments[0]).read_bytes() if spec.module == "user_file" else b"")


def _graph(model: bytes) -> str:
    text = as_text(model)
    return text if len(text) <= _LONGEST_GRAPH else f"{text[:_LONGEST_GRAPH]}..."


def describe(target: Target, trial: Trial, verdict: Verdict) -> str:
    """A mismatch, with all that is needed to see why it is one."""

    def listed(names: Any, arrays: Any) -> str:
        return "\n".join(f"{name} = {np.array_repr(x)}" for name, x in zip(names, arrays, strict=False))

    case = trial.case
    right = [value.array for value in verdict.expected] if verdict.expected else trial.expected
    blocks = {
        "Graph": _graph(trial.model),
        "Graph after": verdict.after and _graph(verdict.after),
        "Input": listed(case.inputs, case.inputs.values()),
        "Right output": not trial.must_refuse and listed(case.outputs, right),
        "Wrong output": listed(case.outputs, verdict.actual or ()),
    }
    head = f"{f'{target.spec.name} {target.version}'.strip()}: {verdict.kind}: {verdict.message}"
    return "\n\n".join([head, *(f"{label}:\n{text!s}" for label, text in blocks.items() if text)])


def _outcome(target: Target, model: onnx.ModelProto, inputs: dict[str, np.ndarray], strict: bool) -> str:
    __tracebackhide__ = True
    try:
        trial = trial_for(model, inputs, strict=strict)
    except Invalid as error:
        raise InputError(f"The model breaks a rule of the ONNX spec: {error}.") from error
    if isinstance(trial, MeasuredTrial):
        if trial.obstacle:
            raise InputError(f"padfuzz cannot judge this model: {trial.obstacle}.")
        if broken_rule := trial.flow(target.witnesses).broken_rule:
            raise InputError(f"The model breaks a rule of the ONNX spec: {broken_rule}.")
    verdict = target.judge(trial)
    if verdict.failed:
        cause = target.caller.error if isinstance(target, FunctionTarget) else None
        raise AssertionError(describe(target, trial, verdict)) from cause
    if verdict.undecided:
        raise PadfuzzError(
            f"padfuzz cannot tell whether the target is right. {describe(target, trial, verdict)}"
        )
    has_no_oracle = not (verdict.right or verdict.declined)
    if (
        has_no_oracle
        and isinstance(trial, MeasuredTrial)
        and not trial.flow(target.witnesses).open_ambiguities
    ):
        raise InputError(f"padfuzz cannot judge this model: {verdict.message}.")
    return verdict.status.value


def check(
    model: onnx.ModelProto,
    inputs: Mapping[str, Any] | None,
    target: str | os.PathLike[str] | Callable[..., Any],
    *,
    strict: bool = False,
) -> Outcome:
    """Raises AssertionError if the target gets this case wrong.

    `target` is what `--target` takes, or a function `run(model, inputs)` or `optimize(model)`. Inputs that
    are left out are made up. `strict` holds every opset to the newest text of the spec.

    Returns "passed", "unsupported" if the target declined, or "ambiguous" if the spec does not settle the
    case. Raises PadfuzzError if there is a difference that no oracle decides, if the model cannot be judged,
    or if the target cannot be started.
    """
    __tracebackhide__ = True
    submission = from_memory(model, inputs)
    with _TURN:
        started = _target(target)
        outcomes = {
            _outcome(started, submission.as_written, feeds, strict) for feeds in submission.input_sets
        }
    return (
        "unsupported" if "unsupported" in outcomes else "ambiguous" if "ambiguous" in outcomes else "passed"
    )
