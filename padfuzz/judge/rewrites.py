"""Judging an optimizer by interpreting its result, so that no runtime's bug is blamed on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from padfuzz.interpreter import Answer, Invalid, Truth, Undefined, Unknown, Value, interpret
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.compare import all_match, difference
from padfuzz.judge.outputs import open_questions, permits_anything
from padfuzz.judge.validity import (
    NOT_A_MODEL,
    ReturnedModel,
    checker_error,
    inputs_for,
    is_unchanged,
    refused_input,
)
from padfuzz.judge.verdict import PASSED, PERMITTED, Kind, Status, Verdict, mismatch, unjudged
from padfuzz.model.case import UNDEFINED_OP, Case
from padfuzz.model.decode import decode, opset_of
from padfuzz.ops import CONSTANT
from padfuzz.ops.core.ties import without_ties
from padfuzz.targets.computation import computation_of, ops_differ

LoadCheck = Callable[[bytes], str]
"""Says why onnxruntime does not load a model, or returns the empty string if it does."""


def nodes_of(model: onnx.ModelProto) -> list[Any]:
    """A summary of a graph's nodes, for telling whether an optimizer changed them.

    It leaves out what tools restate freely: names, constants, and the order of nodes and attributes.
    """
    nodes = []
    for node in model.graph.node:
        if node.op_type != CONSTANT:
            attributes = sorted((a.name, a.i, a.f, a.s, list(a.ints)) for a in node.attribute)
            nodes.append((node.op_type, len(node.input), attributes))
    return sorted(nodes)


def is_changed(old: onnx.ModelProto, new: onnx.ModelProto) -> bool:
    """Whether a result has other opsets, nodes, edges or constants than the original."""
    # Most rewrites change the nodes, and seeing that does not take a hash of each weight.
    if old.opset_import != new.opset_import or ops_differ(old, new) or nodes_of(old) != nodes_of(new):
        return True
    return computation_of(old) != computation_of(new)


def judge_rewrite(trial: Trial, returned: ReturnedModel, refusal: LoadCheck | None) -> Verdict:
    """The interpreter's verdict on the model that an optimizer or a converter made of a trial's.

    With `refusal`, onnxruntime also has to load the result if it loads the original.
    """
    has_one_answer = not open_questions(trial.truth) and not permits_anything(trial.truth)
    right = PASSED if has_one_answer else PERMITTED
    result = returned.serialized
    if result == trial.model:
        return right
    new = returned.parsed
    if new is None:
        return mismatch(Kind.INVALID_OUTPUT, NOT_A_MODEL)
    old = onnx.load_model_from_string(trial.model)
    if trial.must_refuse:
        # An optimizer may pass an unknown op on, but not guess its meaning.
        if any(node.op_type == UNDEFINED_OP for node in new.graph.node):
            return right
        return mismatch(Kind.ACCEPTS_INVALID, "it removed an op that nobody defines", after=result)
    if is_unchanged(old, new):
        return right
    if message := returned.plain_checker_error or refused_input(new, trial.case.inputs):
        return mismatch(Kind.INVALID_OUTPUT, message, after=result)
    verdict = _objection(trial, new, result, refusal) or right
    if verdict.failed or is_changed(old, new):
        return verdict._replace(after=result)
    return verdict


def _objection(
    trial: Trial, model: onnx.ModelProto, result: bytes, refusal: LoadCheck | None
) -> Verdict | None:
    """The verdict on a changed model that is wrong or cannot be judged, or None if it is right.

    `model` is `result`, parsed. It passes the plain check, and takes the trial's inputs.
    """
    case = decode(model, inputs_for(model, trial.case.inputs))
    try:
        after = interpret(case, strict=trial.strict)
    except Invalid as error:
        if not error.__cause__:
            return mismatch(Kind.INVALID_OUTPUT, str(error))
        # The interpreter named no rule, but ran into an exception. That alone accuses nobody.
        return _unusable(trial, result, refusal) or unjudged("the interpreter could not evaluate the result")
    except Unknown as error:
        uncovered = unjudged(f"the result has {error}, which the interpreter does not cover")
        return _unusable(trial, result, refusal) or uncovered
    except Undefined as error:
        return _objection_to_undefined(trial, case, result, refusal, ambiguity=str(error))
    changed = _changed_meaning(trial.truth, after)
    if open_questions(trial.truth):
        return changed or _unusable(trial, result, refusal)
    # A result that does not load is reported first, since nobody would ever see what it computes.
    if not_loaded := _breaks_runtime(trial, result, refusal):
        return not_loaded._replace(hidden=changed.kind if changed else None)
    return changed or _made_ambiguous(trial.truth, after) or _fails_full_check(trial, result)


def _objection_to_undefined(
    trial: Trial, case: Case, result: bytes, refusal: LoadCheck | None, ambiguity: str
) -> Verdict | None:
    """Like `_objection`, for a result to which the spec gives no answer at all because of this ambiguity."""
    if open_questions(trial.truth):
        return _unusable(trial, result, refusal)
    if not_loaded := _breaks_runtime(trial, result, refusal):
        return not_loaded
    if _is_right_by_newest_text(trial, case):
        return unjudged(f"only the newest text gives the result an answer ({ambiguity})")
    if _has_only_a_newer_opset(trial, result):
        return unjudged(f"a newer text no longer gives the same nodes an answer ({ambiguity})")
    # Stored entries of format 1 are recognized by how this message and that of `_made_ambiguous` start.
    message = f"the original has one right answer, but the result has none ({ambiguity})"
    return Verdict(Status.MISMATCHED, Kind.MAKES_AMBIGUOUS, message, opened=frozenset({ambiguity}))


def _has_only_a_newer_opset(trial: Trial, result: bytes) -> bool:
    """Whether a result is the original at a newer opset. What that leaves unsaid is no tool's fault."""
    old, new = map(onnx.load_model_from_string, (trial.model, result))
    is_the_same_graph = old.graph.node == new.graph.node and old.graph.initializer == new.graph.initializer
    return opset_of(new) > trial.case.opset and is_the_same_graph


def _is_right_by_newest_text(trial: Trial, result: Case) -> bool:
    """Whether the result keeps the original's meaning when it is read by the newest version of the spec."""
    try:
        return _changed_meaning(trial.truth, interpret(result, strict=True)) is None
    except (Invalid, Undefined, Unknown):
        return False


def _fails_full_check(trial: Trial, result: bytes) -> Verdict | None:
    """A mismatch if onnx's full check rejects the result and accepts the original."""
    message = checker_error(result, full=True)
    if message and not checker_error(trial.model, full=True):
        return mismatch(Kind.INVALID_OUTPUT, message)
    return None


def _breaks_runtime(trial: Trial, result: bytes, refusal: LoadCheck | None) -> Verdict | None:
    """A mismatch if onnxruntime refuses the result and loads the original."""
    if refusal is None:
        return None
    message = refusal(result)
    if message and not refusal(trial.model):
        return mismatch(Kind.BREAKS_RUNTIME, message)
    return None


def _unusable(trial: Trial, result: bytes, refusal: LoadCheck | None) -> Verdict | None:
    """A mismatch that shows without knowing what the result computes, if there is one."""
    return _fails_full_check(trial, result) or _breaks_runtime(trial, result, refusal)


def _arrays(answer: Answer) -> list[np.ndarray]:
    return [value.array for value in answer.outputs]


def _widened(before: Answer, after: Answer) -> list[Value]:
    """The original's answer, with the tolerance of the result's added: its rounding and its open elements."""
    values = list(before.outputs)
    for i, (old, new) in enumerate(zip(before.outputs, map(without_ties, after.outputs), strict=False)):
        if new.tolerance is not None and old.array.shape == new.array.shape:
            old_tolerance = 0 if old.tolerance is None else old.tolerance
            values[i] = old._replace(tolerance=new.tolerance + old_tolerance)
    return values


def _changed_meaning(before: Truth, after: Truth) -> Verdict | None:
    """A mismatch if no answer of the result is one that the original permits."""
    for new in after.answers:
        if any(all_match(_widened(old, new), _arrays(new)) for old in before.answers):
            return None
    verdicts = []
    for new in after.answers:
        kind, message = difference([_widened(old, new) for old in before.answers], _arrays(new))
        verdicts.append(Verdict(Status.MISMATCHED, kind, message, actual=_arrays(new)))
    # The shape is called wrong only if it is so by every reading of the result.
    for verdict in verdicts:
        if verdict.kind is not Kind.WRONG_SHAPE:
            return verdict
    return verdicts[0]


def _made_ambiguous(before: Truth, after: Truth) -> Verdict | None:
    """A mismatch if the result permits a further answer, which the original does not."""
    questions = open_questions(after)
    if not questions:
        return None
    for new in after.answers:
        outputs = [_with_open_elements_wrong(value) for value in new.outputs]
        closed = new._replace(outputs=[_with_finite_tolerance(value) for value in new.outputs])
        if not any(all_match(_widened(old, closed), outputs) for old in before.answers):
            names = ", ".join(sorted(questions))
            message = f"the original has one right answer, but the result leaves it open ({names})"
            return Verdict(Status.MISMATCHED, Kind.MAKES_AMBIGUOUS, message, opened=questions)
    return None


def _with_open_elements_wrong(value: Value) -> np.ndarray:
    """The value's array, with a number that is surely not the right one wherever any number is permitted."""
    if value.tolerance is None or not np.isinf(value.tolerance).any():
        return value.array
    dtype = value.array.dtype
    if dtype.kind == "b":
        return value.array ^ np.isinf(value.tolerance)
    unlikely = np.array(np.nan if dtype.kind == "f" else np.iinfo(dtype).max - 1, dtype)
    return np.where(np.isinf(value.tolerance), unlikely, value.array)


def _with_finite_tolerance(value: Value) -> Value:
    """The value with no tolerance in its open elements, so that they excuse nothing."""
    if value.tolerance is None:
        return value
    return value._replace(tolerance=np.nan_to_num(value.tolerance, posinf=0))
