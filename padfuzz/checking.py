"""`padfuzz.check`: an assertion, for anyone's own test, that a target gets a case right."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from padfuzz.errors import InputError, PadfuzzError
from padfuzz.intake import from_memory
from padfuzz.interpreter import Invalid
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.function import FunctionTarget
from padfuzz.judge.kept import started_target
from padfuzz.judge.measured import MeasuredTrial, trial_for
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.saving.failures import save_failure
from padfuzz.saving.ledger import LEDGERS
from padfuzz.store.finding import as_text
from padfuzz.targets.base import Role
from padfuzz.targets.computation import is_rewritten
from padfuzz.triage.probe import Mismatch

_WEAKEST_LAST = ("passed", "ambiguous", "unsupported")
_LOCK = threading.RLock()  # A worker answers one caller at a time.
_LONGEST_GRAPH = 4000  # characters. A large model's text would bury the rest of the message.


class CheckResult(str):
    """What `check` returns: the string "passed", "unsupported" or "ambiguous", with one more fact."""

    rewritten: bool | None
    """Whether the target changed the model's nodes or constants. None for a target that only runs models."""

    def __new__(cls, status: str, rewritten: bool | None = None) -> CheckResult:
        """Makes the result for a verdict's status."""
        result = super().__new__(cls, status)
        result.rewritten = rewritten
        return result


def _graph_text(model: bytes) -> str:
    text = as_text(model)
    if len(text) > _LONGEST_GRAPH:
        return f"{text[:_LONGEST_GRAPH]}..."
    return text


def _arrays_text(names: Iterable[str], arrays: Iterable[np.ndarray]) -> str:
    # A target that is wrong may give too few or too many outputs.
    return "\n".join(f"{name} = {np.array_repr(array)}" for name, array in zip(names, arrays, strict=False))


def describe(target: Target, trial: Trial, verdict: Verdict, saved: str = "") -> str:
    """Returns the text of a test failure: the graph, its input, and the right and the wrong output.

    `saved` says where the failure was saved, or why it was not.
    """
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
    if saved:
        paragraphs.append(saved)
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


def _has_rewritten(target: Target, trial: Trial, verdict: Verdict) -> bool | None:
    """Whether the target rewrote the trial that it has just been judged on. None if it never rewrites."""
    optimizes_before_running = target.role is Role.RUNTIME and target.passes
    if not (optimizes_before_running or target.role in (Role.OPTIMIZER, Role.CONVERTER)):
        return None
    if verdict.declined or verdict.kind in (Kind.ERROR, Kind.CRASH, Kind.HANG):
        return False
    if target.role is Role.CONVERTER or verdict.kind is Kind.INVALID_OUTPUT:
        return verdict.after is not None
    before = target.readable(trial)
    if isinstance(target, FunctionTarget):  # A function is not called more often than its test calls `check`.
        return target.caller.result is not None and is_rewritten(before, target.caller.result)
    after = target.ask("optimize", before, {})
    if optimizes_before_running:  # A runtime restates a graph even with no pass.
        plain = target.ask("optimize", before, {}, [])
        return plain.status == after.status == "model" and is_rewritten(plain.value, after.value)
    return after.status == "model" and is_rewritten(before, after.value)


def _tell_hypothesis(rewritten: bool | None) -> None:
    """Counts an example as rewritten or not in the statistics of the running Hypothesis test, if any."""
    hypothesis = sys.modules.get("hypothesis")
    if rewritten is not None and hypothesis and hypothesis.currently_in_test_context():
        hypothesis.event("rewritten", "yes" if rewritten else "no")


def _judged(target: Target, trial: Trial, corpus: Path | None) -> CheckResult:
    """Judges one trial. Returns and raises as `check` does."""
    __tracebackhide__ = True
    verdict = target.judge(trial)
    rewritten = _has_rewritten(target, trial, verdict)
    if verdict.failed:
        _tell_hypothesis(rewritten)
        cause = target.caller.error if isinstance(target, FunctionTarget) else None
        saved = save_failure(target, Mismatch(trial, verdict), corpus) if corpus else ""
        # Hypothesis tells failures apart by where they are raised, so this is the only such line.
        raise AssertionError(describe(target, trial, verdict, saved)) from cause
    if verdict.undecided:
        raise PadfuzzError(
            f"padfuzz cannot tell whether the target is right. {describe(target, trial, verdict)}"
        )
    # If nothing was compared, that may be called ambiguous only if the spec leaves the answer open.
    is_unjudged = not (verdict.right or verdict.declined)
    if (
        is_unjudged
        and isinstance(trial, MeasuredTrial)
        and not trial.evaluation(target.witnesses).open_ambiguities
    ):
        raise InputError(f"padfuzz cannot judge this model: {verdict.message}.")
    return CheckResult(verdict.status.value, rewritten)


def _corpus_folder(corpus: str | os.PathLike[str] | None) -> Path | None:
    """The absolute path of the corpus for a call of `check`: its own, or else that of `--padfuzz-save`."""
    if corpus is None:
        corpus = LEDGERS[-1].corpus
    if corpus is None:
        return None
    if not isinstance(corpus, str | os.PathLike) or not os.fspath(corpus):
        raise InputError(f"corpus must be the path of a folder, not {corpus!r}.")
    return Path(os.path.realpath(os.path.expanduser(corpus)))


def check(
    model: onnx.ModelProto,
    inputs: Mapping[str, Any] | None,
    target: str | os.PathLike[str] | Callable[..., Any],
    *,
    strict: bool = False,
    corpus: str | os.PathLike[str] | None = None,
) -> CheckResult:
    """Raises AssertionError if the target gets this case wrong.

    `target` is what `--target` takes, or a function `run(model, inputs)` or `optimize(model)`. Inputs that
    are left out are made up. `strict` holds every opset to the newest text of the spec. With `corpus`, a
    failure is minimized, explained and saved in that folder, and the message gives its id.

    Returns "passed", "unsupported" if the target declined, or "ambiguous" if the spec does not settle the
    case. The result's `rewritten` says whether an optimizer changed the model. Raises PadfuzzError if there
    is a difference that no oracle decides, if the model cannot be judged, or if the target cannot be started.
    """
    __tracebackhide__ = True
    folder = _corpus_folder(corpus)
    submission = from_memory(model, inputs)
    results = []
    with _LOCK:
        started = started_target(target)
        for input_set in submission.input_sets:
            trial = _trial(started, submission.as_written, input_set, strict)
            results.append(_judged(started, trial, folder))
    result = max(results, key=_WEAKEST_LAST.index)
    _tell_hypothesis(result.rewritten)
    return result
