"""Explaining a mismatch whose case has no plan, since the interpreter lacks one of its ops or it is deep.

Such a case is reduced as a model. No trigger is learnt, so its cause is described by its example, and
explains no other case.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx

from padfuzz.interpreter import Invalid
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.measured import MeasuredTrial, trial_for
from padfuzz.judge.target import Target
from padfuzz.judge.validity import new_checker_error
from padfuzz.judge.verdict import Kind, Oracle, Verdict, family
from padfuzz.ops import CONSTANT
from padfuzz.reduce.models import ModelWithInputs, minimize_model, with_arrays
from padfuzz.triage import data_values
from padfuzz.triage.blame import find_passes
from padfuzz.triage.budget import budget_for
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.evidence import AsModel
from padfuzz.triage.ids import digest
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.probe import Mismatch, same_symptom
from padfuzz.triage.trigger import StepTrigger, Trigger
from padfuzz.triage.unlearnt import provisional
from padfuzz.triage.wording import reword
from padfuzz.triage.wording.phrases import MOST_OPS
from padfuzz.triage.wording.rules import RULES_BY_KIND

_GROWTH = (0, 0, 0, 0, 1, 2, 8)
"""How much an axis of a variant may grow. Weights often fix some axes, so most stay as they are."""
_RULES = {
    Oracle.INTERPRETER: "A graph's outputs are what its ops' definitions give, but for rounding.",
    Oracle.ORIGINAL: "Optimizing or converting a model must not change what it computes.",
    Oracle.WITNESSES: "A graph's outputs are what its ops' definitions give. Plain onnxruntime and "
    "onnx.reference agree on these; padfuzz's own interpreter does not cover the case.",
}


def _model_of(trial: Trial) -> ModelWithInputs:
    return ModelWithInputs(onnx.load_model_from_string(trial.model), trial.case.inputs)


def _edited(start: Trial, example: ModelWithInputs, target: Target) -> Trial | None:
    """The trial of an edited case, unless the edit has left it invalid."""
    if new_checker_error(start.model, example.model.SerializeToString()):
        return None
    try:
        trial = trial_for(*example, strict=start.strict)
    except Invalid:
        return None
    if isinstance(trial, MeasuredTrial):
        evaluation = trial.evaluation(target.witnesses)
        if evaluation.outputs is None or evaluation.broken_rule:
            return None
    return trial


def variants(saved: Trial, target: Target, tries: int) -> Iterator[Trial]:
    """The saved model on other values, and often at other sizes, with which a fix is verified."""
    start = _model_of(saved)
    # Wider integers are shapes or indices, which must stay valid.
    data = {name: x for name, x in start.inputs.items() if x.dtype.kind == "f" or x.itemsize == 1}
    if not data:
        return
    rng = np.random.default_rng(0)
    rank = max(x.ndim for x in data.values())
    seen = {saved.fingerprint}
    for _ in range(tries):
        growth = rng.choice(_GROWTH, rank)
        arrays = {}
        for name, x in data.items():
            shape = np.add(x.shape, growth) if x.ndim == rank else x.shape
            arrays[name] = data_values.near(np.resize(x, shape), rng)
        trial = _edited(saved, with_arrays(start, arrays), target)
        if trial and trial.fingerprint not in seen:
            seen.add(trial.fingerprint)
            yield trial


def _reduced(target: Target, mismatch: Mismatch) -> Mismatch:
    """The smallest form of the model that still fails in the same way."""
    start, symptom = mismatch
    best = mismatch

    def still_fails(example: ModelWithInputs) -> bool:
        nonlocal best
        if (trial := _edited(start, example, target)) is None:
            return False
        verdict = target.judge(trial)
        if verdict.failed and verdict.kind is symptom.kind and same_symptom(verdict, symptom):
            best = Mismatch(trial, verdict)
            return True
        return False

    if mismatch.kind is not Kind.HANG:  # Each try would take the whole time limit.
        minimize_model(_model_of(start), still_fails)
    return best


def _with_right_outputs(target: Target, example: Mismatch) -> Verdict:
    """The verdict with the outputs that the saved case should have, which an error's verdict lacks."""
    if example.verdict.expected:
        return example.verdict
    trial = MeasuredTrial.like(example.trial)
    evaluation = trial.evaluation(target.witnesses)
    if evaluation.outputs is None:
        raise Flaky
    return example.verdict._replace(expected=trial.rounding(target.witnesses).around(evaluation.outputs, []))


def _settings(trial: Trial) -> list[str]:
    """The attributes that reduction left, with their values where those choose a mode."""
    found = []
    for node in trial.case.nodes:
        if node.op == CONSTANT:
            continue
        for name, value in sorted(node.attrs.items()):
            if isinstance(value, str | int):
                found.append(f"{name} {value}")
            elif not isinstance(value, onnx.GraphProto):
                found.append(name)
    return list(dict.fromkeys(found))


def _cause(target: Target, example: Mismatch) -> Cause:
    """The cause that a reduced model stands for. Its id comes from its ops, attributes and types."""
    trial, verdict = example
    model = onnx.load_model_from_string(trial.model)
    network = MeasuredTrial.like(trial).network
    ops = [
        op for i in network.non_constant or network.needed for op in network.ops_within(i) if op != CONSTANT
    ]
    ops = ops or [CONSTANT]
    settings = _settings(trial)
    types = sorted({x.dtype.name for x in trial.case.inputs.values()})
    if model.functions:
        settings.append("a local function")
    passes = find_passes(target, example)
    cause = Cause(
        id=digest(target.spec.name, passes, ops, family(verdict.kind), verdict.signature, settings, types),
        target=target.spec.name,
        kind=example.kind,
        sighting=AsModel(ops, settings, types, trial.case.opset),
        rule=RULES_BY_KIND.get(example.kind, _RULES[verdict.oracle]),
        message=verdict.message,
        signature=verdict.signature,
        source=verdict.source,
        passes=passes,
        learnt_on=target.version,
        learnt=False,
        strict=trial.strict,
        trigger=Trigger(steps=[StepTrigger(ops=[op]) for op in list(dict.fromkeys(ops))[:MOST_OPS]]),
    )
    cause.severity = cause.graded()
    reword(cause)
    return cause


def explain_as_model(target: Target, mismatch: Mismatch) -> Explained:
    """Reduces a failing model, and describes what is left as a cause.

    Raises Flaky unless the reduced case fails each time in a fresh worker.
    """
    example = _reduced(target, mismatch)
    repeats = budget_for(target, example.kind).repeats
    verdicts = target.judge_in_turn([example.trial] * repeats, fresh=True)
    if not all(verdict.failed and same_symptom(verdict, example.verdict) for verdict in verdicts):
        raise Flaky
    example = example._replace(verdict=_with_right_outputs(target, example))
    return Explained(_cause(target, example), example)


def as_seen(target: Target, mismatch: Mismatch, why: str) -> Explained:
    """The provisional cause of a case that could not be reduced, for this reason."""
    example = mismatch._replace(verdict=_with_right_outputs(target, mismatch))
    return provisional(target, example, why)
