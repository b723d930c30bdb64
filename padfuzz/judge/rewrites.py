"""Judging an optimizer by interpreting what it emits, so that no runtime's bug is blamed on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from padfuzz.interpreter import Answer, Invalid, Truth, Undefined, Unknown, Value, interpret
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.compare import all_match, difference
from padfuzz.judge.outputs import open_questions, permits_anything
from padfuzz.judge.validity import NOT_A_MODEL, checker_error, inputs_for, is_unchanged, refused_input
from padfuzz.judge.verdict import PASSED, PERMITTED, Kind, Status, Verdict, mismatch, unjudged
from padfuzz.model.case import UNDEFINED_OP, Case
from padfuzz.model.decode import decode
from padfuzz.ops import CONSTANT
from padfuzz.ops.core.ties import without_ties


def nodes_of(model: onnx.ModelProto) -> list[Any]:
    """The graph's work, without what tools restate freely: names, constants and attribute order."""
    return sorted(
        (node.op_type, len(node.input), sorted((a.name, a.i, a.f, a.s, list(a.ints)) for a in node.attribute))
        for node in model.graph.node
        if node.op_type != CONSTANT
    )


def _widened(before: Answer, after: Answer) -> list[Value]:
    """The original's answer, with room for the rounding and the open cells of the rewritten graph."""
    values = list(before.outputs)
    for i, (old, new) in enumerate(zip(before.outputs, map(without_ties, after.outputs), strict=False)):
        if new.tolerance is not None and old.array.shape == new.array.shape:
            values[i] = old._replace(
                tolerance=new.tolerance + (0 if old.tolerance is None else old.tolerance)
            )
    return values


def _arrays(answer: Answer) -> list[np.ndarray]:
    return [value.array for value in answer.outputs]


def _wrong(before: Truth, answer: Answer) -> Verdict:
    kind, message = difference([_widened(a, answer) for a in before.answers], _arrays(answer))
    return Verdict(Status.MISMATCHED, kind, message, actual=_arrays(answer))


def _changed_meaning(before: Truth, after: Truth) -> Verdict | None:
    wrong = [
        b for b in after.answers if not any(all_match(_widened(a, b), _arrays(b)) for a in before.answers)
    ]
    if len(wrong) < len(after.answers):
        return None
    verdicts = [_wrong(before, answer) for answer in wrong]
    # The shape is wrong only if it is so by every reading of the result.
    return min(verdicts, key=lambda verdict: verdict.kind is Kind.WRONG_SHAPE)


def _loosened(before: Truth, after: Truth) -> Verdict | None:
    """The rewritten graph permits an answer that the original did not."""
    question = ", ".join(sorted(open_questions(after)))
    for answer in after.answers if question else ():
        outputs = _arrays(answer)
        for i, value in enumerate(answer.outputs):
            if value.tolerance is not None and np.isinf(value.tolerance).any():
                # Any value is permitted in an open cell, so take one that is surely not the right one.
                outputs[i] = np.where(np.isinf(value.tolerance), _anything(value.array.dtype), value.array)
        finite = [
            v._replace(tolerance=None if v.tolerance is None else np.nan_to_num(v.tolerance, posinf=0))
            for v in answer.outputs
        ]
        permitted = [_widened(a, answer._replace(outputs=finite)) for a in before.answers]
        if not any(all_match(values, outputs) for values in permitted):
            message = f"the original has one right answer, but the result leaves it open ({question})"
            return Verdict(Status.MISMATCHED, Kind.MAKES_AMBIGUOUS, message, opened=open_questions(after))
    return None


def _anything(dtype: np.dtype) -> np.ndarray:
    return np.array(np.nan if dtype.kind == "f" else np.iinfo(dtype).max - 1, dtype)


def judge_rewrite(trial: Trial, result: bytes, refusal: Callable[[bytes], str] | None) -> Verdict:
    """`refusal` says why onnxruntime does not load a model, or nothing if it does."""
    decided = not open_questions(trial.truth)
    checked = not permits_anything(trial.truth)
    fine = PASSED if decided and checked else PERMITTED
    if result == trial.model:
        return fine
    try:
        old, new = onnx.load_model_from_string(trial.model), onnx.load_model_from_string(result)
    except DecodeError:
        return mismatch(Kind.INVALID_OUTPUT, NOT_A_MODEL)
    if trial.must_refuse:
        # An optimizer may pass an unknown op on, or drop it if nothing uses it, but not guess its meaning.
        kept = any(node.op_type == UNDEFINED_OP for node in new.graph.node)
        return (
            fine
            if kept
            else mismatch(Kind.ACCEPTS_INVALID, "it removed an op that nobody defines", after=result)
        )
    if is_unchanged(old, new):
        return fine
    changed = nodes_of(old) != nodes_of(new) or old.opset_import != new.opset_import
    verdict = _fault(trial, new, result, refusal, decided) or fine
    return verdict._replace(after=result) if changed or verdict.failed else verdict


def _unusable(trial: Trial, result: bytes, refusal: Callable[[bytes], str] | None) -> Verdict | None:
    """The fault of a result that fails the full check or does not load, where the original does neither."""
    if (message := checker_error(result, full=True)) and not checker_error(trial.model, full=True):
        return mismatch(Kind.INVALID_OUTPUT, message)
    if refusal and (message := refusal(result)) and not refusal(trial.model):
        return mismatch(Kind.BREAKS_RUNTIME, message)
    return None


def _is_right_by_newest_text(trial: Trial, result: Case) -> bool:
    try:
        return not _changed_meaning(trial.truth, interpret(result, strict=True))
    except (Invalid, Undefined, Unknown):
        return False


def _fault(
    trial: Trial, model: onnx.ModelProto, result: bytes, refusal: Callable[[bytes], str] | None, decided: bool
) -> Verdict | None:
    if message := checker_error(result, full=False) or refused_input(model, trial.case.inputs):
        return mismatch(Kind.INVALID_OUTPUT, message)
    case = decode(model, inputs_for(model, trial.case.inputs))
    try:
        after = interpret(case, strict=trial.strict)
    except Invalid as error:
        if not error.__cause__:
            return mismatch(Kind.INVALID_OUTPUT, str(error))
        # The interpreter named no rule, but ran into an exception. That alone accuses nobody.
        return _unusable(trial, result, refusal) or unjudged("the interpreter could not evaluate the result")
    except Unknown as error:
        lacked = unjudged(f"the result has {error}, which the interpreter does not cover")
        return _unusable(trial, result, refusal) or lacked
    except Undefined as error:
        after, lost = None, str(error)
    changed = _changed_meaning(trial.truth, after) if after else None
    if not decided:
        return changed or _unusable(trial, result, refusal)
    # A result that does not load comes first, since nobody would ever see what it computes.
    if refusal and (message := refusal(result)) and not refusal(trial.model):
        return mismatch(Kind.BREAKS_RUNTIME, message)._replace(hidden=changed.kind if changed else None)
    if changed:
        return changed
    if after is None and _is_right_by_newest_text(trial, case):
        return unjudged(f"only the newest text gives the result an answer ({lost})")
    if after is None:
        message = f"the original has one right answer, but the result has none ({lost})"
        return Verdict(Status.MISMATCHED, Kind.MAKES_AMBIGUOUS, message, opened=frozenset({lost}))
    return _loosened(trial.truth, after) or _unusable(trial, result, None)
