"""`padfuzz.check`: an assertion, for anyone's own test, that a target gets a case right."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable, Iterable, Mapping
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
from padfuzz.store.finding import as_text

Outcome = Literal["passed", "unsupported", "ambiguous"]
_LOCK = threading.RLock()  # A worker answers one caller at a time.
_LONGEST_GRAPH = 4000  # characters. A large model's text would bury the rest of the message.


@cache
def _started(spec: Spec, contents: bytes) -> Target:
    """Starts a target, and keeps it until the process exits.

    `contents` are those of a user's target file. They are only a key, so that an edited file is started anew.
    """
    target = Target(spec, witnesses=_witnesses())
    atexit.register(target.close)
    return target.start()


@cache
def _witnesses() -> Witnesses:
    """Returns the two reference runtimes, which all calls of `check` share."""
    witnesses = Witnesses()
    atexit.register(witnesses.close)
    return witnesses


def _target(target: str | os.PathLike[str] | Callable[..., Any]) -> Target:
    """Returns the started target that an argument of `check` stands for."""
    if not isinstance(target, str | os.PathLike):
        return FunctionTarget(target, _witnesses()).start()
    spec = parse(os.fspath(target))
    contents = b""
    if spec.module == "user_file":
        contents = Path(spec.arguments[0]).read_bytes()
    return _started(spec, contents)


def _graph_text(model: bytes) -> str:
    text = as_text(model)
    if len(text) > _LONGEST_GRAPH:
        return f"{text[:_LONGEST_GRAPH]}..."
    return text


def _arrays_text(names: Iterable[str], arrays: Iterable[np.ndarray]) -> str:
    # A target that is wrong may give too few or too many outputs.
    return "\n".join(f"{name} = {np.array_repr(array)}" for name, array in zip(names, arrays, strict=False))


def describe(target: Target, trial: Trial, verdict: Verdict) -> str:
    """Returns the text of a test failure: the graph, its input, and the right and the wrong output."""
    case = trial.case
    sections = {"Graph": _graph_text(trial.model)}
    if verdict.after:
        sections["Graph after"] = _graph_text(verdict.after)
    sections["Input"] = _arrays_text(case.inputs, case.inputs.values())
    if not trial.must_refuse:
        right = [value.array for value in verdict.expected] if verdict.expected else trial.expected
        sections["Right output"] = _arrays_text(case.outputs, right)
    if verdict.actual:
        sections["Wrong output"] = _arrays_text(case.outputs, verdict.actual)
    name = f"{target.spec.name} {target.version}".strip()
    paragraphs = [f"{name}: {verdict.kind}: {verdict.message}"]
    paragraphs += [f"{label}:\n{text}" for label, text in sections.items() if text]
    return "\n\n".join(paragraphs)


def _trial(target: Target, model: onnx.ModelProto, inputs: dict[str, np.ndarray], strict: bool) -> Trial:
    """Returns the trial of a user's model. Raises InputError if the model is invalid or cannot be judged."""
    __tracebackhide__ = True  # pytest leaves this frame out of a failure's traceback.
    try:
        trial = trial_for(model, inputs, strict=strict)
    except Invalid as error:
        raise InputError(f"The model breaks a rule of the ONNX spec: {error}.") from error
    if isinstance(trial, MeasuredTrial):
        if trial.obstacle:
            raise InputError(f"padfuzz cannot judge this model: {trial.obstacle}.")
        if broken_rule := trial.evaluation(target.witnesses).broken_rule:
            raise InputError(f"The model breaks a rule of the ONNX spec: {broken_rule}.")
    return trial


def _assert_not_wrong(target: Target, trial: Trial) -> str:
    """Judges one trial, and returns the verdict's status. Raises as `check` does."""
    __tracebackhide__ = True
    verdict = target.judge(trial)
    if verdict.failed:
        cause = target.caller.error if isinstance(target, FunctionTarget) else None
        raise AssertionError(describe(target, trial, verdict)) from cause
    if verdict.undecided:
        raise PadfuzzError(
            f"padfuzz cannot tell whether the target is right. {describe(target, trial, verdict)}"
        )
    if verdict.right or verdict.declined:
        return verdict.status.value
    # Nothing was compared. That may be called ambiguous only if the spec leaves the answer open.
    if isinstance(trial, MeasuredTrial) and not trial.evaluation(target.witnesses).open_ambiguities:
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
    statuses = set()
    with _LOCK:
        started = _target(target)
        for input_set in submission.input_sets:
            trial = _trial(started, submission.as_written, input_set, strict)
            statuses.add(_assert_not_wrong(started, trial))
    if "unsupported" in statuses:
        return "unsupported"
    if "ambiguous" in statuses:
        return "ambiguous"
    return "passed"
