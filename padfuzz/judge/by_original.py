"""Judging an optimizer or a converter by running the original and its result on the same runtime."""

from __future__ import annotations

import numpy as np
import onnx

from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network
from padfuzz.intake.witness import Witness, is_exhaustion
from padfuzz.interpreter import Value
from padfuzz.judge.by_witnesses import measured_mismatch
from padfuzz.judge.compare import all_match
from padfuzz.judge.evaluation import OF_EXTREME_VALUES, Evaluation
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.randomness import lost_randomness
from padfuzz.judge.verdict import PASSED, PERMITTED, Kind, Oracle, Verdict, mismatch, undecided, unjudged
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.decode import opset_of


def _agreement(right: list[Value], outputs: list[np.ndarray]) -> Verdict:
    return PASSED._replace(actual=outputs, oracle=Oracle.ORIGINAL, expected=right)


def _agree_where_finite(right: list[Value], outputs: list[np.ndarray]) -> bool:
    """Whether they differ only in elements in which one of the two has an infinity or a NaN."""
    if [value.array.shape for value in right] != [y.shape for y in outputs]:
        return False
    finite = [
        np.where(np.isfinite(value.array) & np.isfinite(y), y, value.array)
        for value, y in zip(right, outputs, strict=True)
    ]
    return all_match(right, finite)


def _on_one_witness(
    witness: Witness, trial: MeasuredTrial, result: onnx.ModelProto, inputs: Feeds, witnesses: Witnesses
) -> Verdict | None:
    """The verdict if this witness runs the original. One that fails to run the result is `BREAKS_RUNTIME`."""
    before = witness.run(trial.network.model, trial.inputs)
    if before.status != "outputs":
        return None
    after = witness.run(result, inputs)
    if after.status != "outputs":
        # The original may have run only because its opset could be lowered.
        is_too_new = min(trial.case.opset, opset_of(result)) > witness.max_opset
        if is_too_new or is_exhaustion(after.status, after.value):
            return None
        return mismatch(Kind.BREAKS_RUNTIME, after.value)._replace(oracle=Oracle.ORIGINAL)
    right = trial.tolerating(before.value, after.value, witnesses)
    if all_match(right, after.value):
        return _agreement(right, after.value)
    return measured_mismatch(trial, right, after.value, Oracle.ORIGINAL, witnesses)


def judge_by_original(
    trial: MeasuredTrial, result: onnx.ModelProto, inputs: Feeds, witnesses: Witnesses, *, must_run: bool
) -> Verdict:
    """The verdict on a valid result that takes `inputs`. With `must_run`, onnxruntime has to run it.

    onnxruntime has faults of its own, which a rewrite may run into or avoid. So where it shows a difference,
    both models are computed again with the interpreter in its place for every node that the interpreter
    covers. Only the sides that onnxruntime takes in the spec's ambiguities are kept.
    """
    if no_longer_random := lost_randomness(trial, result, inputs, witnesses):
        return no_longer_random
    plain = witnesses.onnxruntime
    seen = _on_one_witness(plain, trial, result, inputs, witnesses)
    if seen and seen.kind is Kind.BREAKS_RUNTIME and not must_run:
        seen = None
    if seen and seen.right:
        return unjudged("every output is random") if trial.is_random else seen
    before = trial.evaluation(witnesses).following(plain.run)
    after = Evaluation(Network(result, inputs), inputs, witnesses, strict=trial.strict).computed()
    if after.broken_rule and not before.broken_rule:
        return mismatch(Kind.INVALID_OUTPUT, after.broken_rule)._replace(oracle=Oracle.ORIGINAL)
    if seen and seen.kind is Kind.BREAKS_RUNTIME:
        return seen
    after = after.following(plain.run)
    if before.outputs is None or after.outputs is None:
        return seen or unjudged(before.trouble or after.trouble)
    right = trial.tolerating(before.outputs, after.outputs, witnesses)
    if all_match(right, after.outputs):
        return _agreement(right, after.outputs)
    verdict = measured_mismatch(trial, right, after.outputs, Oracle.ORIGINAL, witnesses)
    # The two differ. What is left is to see whether an ambiguity or a doubtful witness excuses that.
    names = before.ambiguities_behind(right, after.outputs)
    extreme = frozenset(names & OF_EXTREME_VALUES)
    if extreme and _agree_where_finite(right, after.outputs):
        return PERMITTED._replace(oracle=Oracle.ORIGINAL, permitted_by=extreme)
    if not verdict.failed:
        return verdict
    # Without `seen`, no one runtime says which of the permitted values the original has.
    if extreme or (names and not seen):
        return undecided(verdict, f"the spec leaves some values open ({', '.join(sorted(names))})")
    if doubts := [*before.doubts(), *after.doubts()]:
        second = _on_one_witness(witnesses.reference, trial, result, inputs, witnesses)
        if second and second.kind is Kind.BREAKS_RUNTIME:
            second = None
        if (second and second.right) or not (seen or second):
            return undecided(verdict, doubts[0].reason)
    return verdict
