"""Judging a runtime's outputs beyond the interpreter's bounds.

Each node that the interpreter covers is computed by it. For any other, plain onnxruntime and onnx.reference
are the witnesses, and their answer accuses a target only where the two agree.
"""

from __future__ import annotations

import numpy as np

from padfuzz.intake.witness import Witness
from padfuzz.interpreter import Answer, Truth, Value
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.compare import all_match, difference
from padfuzz.judge.evaluation import OF_EXTREME_VALUES, OF_THE_WORST_CASE, Evaluation, Runtime
from padfuzz.judge.gaps import FOREIGN
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.outputs import has_open_elements, judge_shapes
from padfuzz.judge.rounding import is_clearly_off, is_plainly_close
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import PASSED, PERMITTED, Kind, Oracle, Status, Verdict, undecided, unjudged
from padfuzz.judge.witnesses import Witnesses


def measured_mismatch(
    trial: MeasuredTrial, right: list[Value], outputs: list[np.ndarray], oracle: Oracle, witnesses: Witnesses
) -> Verdict:
    """The verdict on outputs that lie outside the measured tolerance: wrong, unless rounding may be why."""
    kind, message = difference([right], outputs)
    verdict = Verdict(Status.MISMATCHED, kind, message, actual=outputs, oracle=oracle, expected=right)
    rounding = trial.rounding(witnesses)
    if kind is Kind.WRONG_SHAPE and rounding.changes_shapes:
        return undecided(verdict, "rounding alone can change that shape")
    if kind is Kind.WRONG_VALUE and not rounding.is_measurable:
        return undecided(verdict, "no witness runs the model, so its rounding cannot be measured")
    if not is_clearly_off(right, outputs):
        return undecided(verdict, "that is too near the measured rounding to tell")
    return verdict


def _right_outputs(
    trial: MeasuredTrial, evaluation: Evaluation, outputs: list[np.ndarray], target: Runtime
) -> tuple[Evaluation, list[Value]]:
    """The right outputs to compare with, and the evaluation that they come from.

    They follow the newest text of the spec. If the target's differ, they take its side in each ambiguity.
    """
    assert evaluation.outputs is not None
    right = trial.tolerating(evaluation.outputs, outputs, evaluation.witnesses)
    if not all_match(right, outputs):
        evaluation = evaluation.following(target)
        if evaluation.followed and evaluation.outputs is not None:
            right = trial.tolerating(evaluation.outputs, outputs, evaluation.witnesses)
    return evaluation, right


def judge_by_witnesses(
    trial: MeasuredTrial, outputs: list[np.ndarray], witnesses: Witnesses, target: Runtime, name: str
) -> Verdict:
    """The verdict on a runtime's outputs. `name` is that of the witness whose code it is, if any."""
    evaluation = trial.evaluation(witnesses)
    if evaluation.outputs is None:
        return unjudged(evaluation.trouble)
    if trial.is_random:
        return unjudged("every output is random")
    doubts = evaluation.doubts()
    oracle = Oracle.WITNESSES if evaluation.witnessed() else Oracle.INTERPRETER
    evaluation, right = _right_outputs(trial, evaluation, outputs, target)
    if not all_match(right, outputs):
        verdict = measured_mismatch(trial, right, outputs, oracle, witnesses)
        if verdict.failed and doubts:
            return undecided(verdict, doubts[0].reason)
        if verdict.failed and (names := evaluation.ambiguities_behind(right, outputs)):
            return undecided(verdict, f"the spec leaves some values open ({', '.join(sorted(names))})")
        return verdict
    # The target agrees. That shows nothing if the witnesses differ, or if it is itself the only witness.
    agreed = Verdict(Status.AMBIGUOUS, actual=outputs, oracle=oracle, expected=right)
    for doubt in doubts:
        if not doubt.sole_witness:
            return undecided(agreed._replace(kind=Kind.WRONG_VALUE), doubt.reason)
    for doubt in doubts:
        if doubt.sole_witness == name:
            return unjudged(doubt.reason)
    verdict = (
        PERMITTED._replace(permitted_by=frozenset(evaluation.followed)) if evaluation.followed else PASSED
    )
    return verdict._replace(actual=outputs, oracle=oracle, expected=right)


def beyond_rounding(trial: Trial, outputs: list[np.ndarray], witnesses: Witnesses) -> Verdict | None:
    """The mismatch of outputs that the interpreter's worst-case bound admits, but real rounding does not.

    For a sum of thousands of terms that bound is several percent. A drawn case needs no second check, since
    its values lie on a grid.
    """
    truth = trial.truth
    if trial.case.source is None or truth.ambiguities or has_open_elements(truth):
        return None
    # The bound on an integer is a count of steps, which is tight.
    arrays = [right if y.dtype.kind == "f" else y for right, y in zip(trial.expected, outputs, strict=True)]
    if all(map(is_plainly_close, arrays, outputs)):
        return None
    measured = MeasuredTrial.like(trial)
    right = measured.tolerating(arrays, outputs, witnesses)
    if all_match(right, outputs):
        return None
    verdict = measured_mismatch(measured, right, outputs, Oracle.INTERPRETER, witnesses)
    return verdict if verdict.failed else None


def needs_second_opinion(trial: Trial, outputs: list[np.ndarray]) -> bool:
    """Whether a user's model is right only because the interpreter could not bound its rounding.

    The worst case of a sum over a real layer may admit any value, though the spec leaves none open.
    """
    truth = trial.truth
    if (
        trial.case.source is None
        or not truth.ambiguities <= OF_THE_WORST_CASE
        or not has_open_elements(truth)
    ):
        return False
    return not all(map(is_plainly_close, trial.expected, outputs))


def judge_by_unoptimized(
    trial: MeasuredTrial,
    outputs: list[np.ndarray],
    witnesses: Witnesses,
    unoptimized: Witness,
    verdict: Verdict,
) -> Verdict:
    """Judges a runtime that optimizes by the same build without its optimizations.

    This is for where the witnesses' `verdict` settles nothing. Whatever its kernels get wrong, its
    optimizations must not change their answer.
    """
    reply = unoptimized.run(trial.network.model, trial.inputs)
    if reply.status != "outputs" or trial.is_random:
        return verdict
    right = trial.tolerating(reply.value, outputs, witnesses)
    if all_match(right, outputs):
        if verdict.undecided or verdict.right:
            return verdict
        return PASSED._replace(actual=outputs, oracle=Oracle.ORIGINAL, expected=right)
    if trial.evaluation(witnesses).ambiguities_behind(right, outputs) & OF_EXTREME_VALUES:
        return verdict
    return measured_mismatch(trial, right, outputs, Oracle.ORIGINAL, witnesses)


def judge_inferred_shapes(trial: MeasuredTrial, inferred: bytes, witnesses: Witnesses) -> Verdict:
    """The verdict on shape inference, by the shapes that the outputs really have."""
    evaluation = trial.evaluation(witnesses)
    if evaluation.outputs is None:
        return unjudged(evaluation.trouble)
    right = list(map(Value, evaluation.outputs))
    verdict = judge_shapes(Truth([Answer(right, {})], frozenset(), {}), inferred)
    if not verdict.failed:
        return verdict
    oracle = Oracle.WITNESSES if evaluation.witnessed() else Oracle.INTERPRETER
    verdict = verdict._replace(oracle=oracle, expected=right)
    if evaluation.questions:
        return undecided(
            verdict, f"the spec permits several shapes ({', '.join(sorted(evaluation.questions))})"
        )
    if doubts := evaluation.doubts():
        return undecided(verdict, doubts[0].reason)
    return verdict


def failure_excuse(trial: MeasuredTrial, message: str, witnesses: Witnesses) -> Verdict | None:
    """The verdict that excuses an error, or None if every target has to handle the model."""
    network = trial.network
    if not all(map(network.is_standard, network.needed)):
        return FOREIGN
    evaluation = trial.evaluation(witnesses)
    # onnx.reference checks little: it takes an index of -5 where onnxruntime rightly refuses it.
    unchecked = any(doubt.sole_witness == witnesses.reference.name for doubt in evaluation.doubts())
    is_doubtful = unchecked or evaluation.questions or evaluation.broken_rule or evaluation.outputs is None
    if is_doubtful or checker_error(trial.model, full=True):
        return Verdict(Status.AMBIGUOUS, message=message, raised=True)
    return None
