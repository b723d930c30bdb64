"""The verdict on what an optimizer or a converter made of a model, by the strongest oracle that applies.

This module only chooses the oracle, and treats optimizers and converters alike. The interpreter's rules are
in `rewrites`. The second oracle is the original model on the same runtime: see `validity` and `by_original`.
"""

from __future__ import annotations

import onnx

from padfuzz.interpreter import Invalid
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.by_original import judge_by_original
from padfuzz.judge.compare import matches
from padfuzz.judge.measured import MeasuredTrial, trial_for
from padfuzz.judge.outputs import changed_reading, has_open_elements, is_partly_open, judge_on, judge_outputs
from padfuzz.judge.rewrites import LoadCheck, is_changed, judge_rewrite
from padfuzz.judge.rounding import is_clearly_off
from padfuzz.judge.validity import (
    NOT_A_MODEL,
    ReturnedModel,
    checker_error,
    inputs_for,
    invalidity,
    is_unchanged,
)
from padfuzz.judge.verdict import PASSED, Kind, Oracle, Status, Verdict, mismatch, undecided, unjudged
from padfuzz.judge.witnesses import Witnesses


def _by_original(trial: Trial, returned: ReturnedModel, witnesses: Witnesses, *, must_run: bool) -> Verdict:
    """The verdict from running the result and the original on the same runtime."""
    unchanged = PASSED._replace(oracle=Oracle.ORIGINAL)
    result = returned.serialized
    if result == trial.model:  # This saves parsing a large model twice.
        return unchanged
    model = returned.parsed
    if model is None:
        return mismatch(Kind.INVALID_OUTPUT, NOT_A_MODEL)
    original = trial.written if isinstance(trial, MeasuredTrial) else onnx.load_model_from_string(trial.model)
    if is_unchanged(original, model):
        return unchanged
    if message := invalidity(trial, model, result):
        verdict = mismatch(Kind.INVALID_OUTPUT, message)._replace(oracle=Oracle.ORIGINAL)
    else:
        inputs = inputs_for(model, trial.case.inputs)
        measured = MeasuredTrial.like(trial, original)
        verdict = judge_by_original(measured, model, inputs, witnesses, must_run=must_run)
    if verdict.failed or is_changed(original, model):
        return verdict._replace(after=result)
    return verdict


def _by_original_instead(
    trial: Trial, returned: ReturnedModel, so_far: Verdict, witnesses: Witnesses, *, must_run: bool
) -> Verdict:
    """The verdict where the interpreter has an answer for the original, but none for the result."""
    verdict = _by_original(trial, returned, witnesses, must_run=must_run)
    if verdict.undecided and verdict.actual:
        by_spec = judge_outputs(trial, verdict.actual)
        if by_spec.right:
            return by_spec._replace(after=verdict.after)
    if verdict.right and trial.truth.ambiguities:
        return verdict._replace(status=Status.AMBIGUOUS)
    if verdict.right or verdict.failed or verdict.undecided:
        return verdict
    return so_far


def _may_hide_a_change(trial: Trial) -> bool:
    """Whether the interpreter's answer is loose enough to admit a result that computes something else.

    That is so where the spec leaves an element open, and in a model from a file, whose values are not the
    small whole numbers that make a drawn case exact. A model that must be refused has no answer to change.
    """
    return not trial.must_refuse and (has_open_elements(trial.truth) or trial.case.source is not None)


def _is_only_about_settled_outputs(trial: Trial, verdict: Verdict) -> bool:
    """Whether a drawn case differs from the original only in outputs that have no open element.

    The interpreter has judged those by a bound on their rounding, which a measured one may fall short of.
    """
    if trial.case.source is not None or verdict.expected is None or verdict.actual is None:
        return False
    if len(verdict.expected) != len(verdict.actual):
        return False
    return all(
        matches(right, y) or not any(is_partly_open(answer.outputs[i]) for answer in trial.truth.answers)
        for i, (right, y) in enumerate(zip(verdict.expected, verdict.actual, strict=True))
    )


def _on_frozen_defaults(trial: Trial, returned: ReturnedModel) -> Trial:
    """The trial without the fed inputs that have a default and that the result no longer has.

    Some tools turn such an input into a constant on purpose. That shows in the result's inputs, so it
    misleads nobody. An input that the result still has must still count. Raises Invalid.
    """
    fed = trial.case.inputs
    if fed.keys().isdisjoint(trial.case.initializers) or returned.parsed is None:
        return trial
    kept = inputs_for(returned.parsed, fed)
    rest = {name: x for name, x in fed.items() if name in kept or name not in trial.case.initializers}
    if len(kept) == len(fed) or len(rest) == len(fed):
        return trial
    return trial_for(onnx.load_model_from_string(trial.model), rest, strict=trial.strict)


def _load_check(trial: Trial, witnesses: Witnesses) -> LoadCheck:
    """Makes the check of what onnxruntime refuses, for which the original has to run as well as load.

    An operand that onnxruntime rejects when it runs, it rejects when it loads once that is a constant.
    """
    plain = witnesses.onnxruntime

    def refusal(model: bytes) -> str:
        message = plain.refusal(model)
        if message or model != trial.model:
            return message
        verdict = judge_on(plain.worker, trial, model)
        has_run = verdict.right or verdict.actual is not None
        return "" if has_run else "it does not run"

    return refusal


def is_left_alone(trial: Trial, returned: ReturnedModel, witnesses: Witnesses) -> bool:
    """Whether an optimizer's result is right whatever the trial computes, so neither need be interpreted.

    It may have other names and declarations, and another order. Those must pass the checker and load.
    """
    result = returned.serialized
    if result == trial.model:
        return True
    new = returned.parsed
    if new is None:
        return False
    old = onnx.load_model_from_string(trial.model)
    if is_unchanged(old, new):
        return True
    # `is_changed` takes an input's default for a constant, but the trial feeds another value.
    has_defaults = not trial.case.inputs.keys().isdisjoint(trial.case.initializers)
    if has_defaults or old.graph.input != new.graph.input or is_changed(old, new):
        return False
    return not checker_error(result, full=True) and not witnesses.onnxruntime.refusal(result)


def _onnxruntime_is_wrong(trial: Trial, witnesses: Witnesses) -> bool:
    """Whether plain onnxruntime runs a trial's own model, and gives outputs that the spec forbids."""
    plain = witnesses.onnxruntime
    reply = plain.run(onnx.load_model_from_string(trial.model), trial.case.inputs)
    if reply.status != "outputs":
        return False
    if not isinstance(trial, MeasuredTrial):
        return judge_outputs(trial, reply.value).failed
    right = trial.evaluation(witnesses).following(plain.run).outputs
    return right is not None and is_clearly_off(trial.tolerating(right, reply.value, witnesses), reply.value)


def judge_result(trial: Trial, returned: ReturnedModel, witnesses: Witnesses, *, must_run: bool) -> Verdict:
    """The verdict on the model that an optimizer or a converter made of a trial's.

    With `must_run`, onnxruntime has to run the result if it gets the original right. Where it gets that
    wrong, a right rewrite may only have spelt out what onnxruntime mishandles, so nobody is accused.
    """
    try:
        trial = _on_frozen_defaults(trial, returned)
    except Invalid:
        return unjudged("it froze an input at a default that the model cannot run with")
    verdict = _by_strongest_oracle(trial, returned, witnesses, must_run=must_run)
    if verdict.kind is not Kind.BREAKS_RUNTIME or not _onnxruntime_is_wrong(trial, witnesses):
        return verdict
    if _by_strongest_oracle(trial, returned, witnesses, must_run=False).failed:
        return verdict  # The result is wrong by the spec too.
    refusal = verdict._replace(message="onnxruntime does not run the result")
    return undecided(refusal, "it gets the original wrong too")


def _by_strongest_oracle(
    trial: Trial, returned: ReturnedModel, witnesses: Witnesses, *, must_run: bool
) -> Verdict:
    """The interpreter's verdict or, where it has none or is too lenient, that of the original."""
    if isinstance(trial, MeasuredTrial):
        return _by_original(trial, returned, witnesses, must_run=must_run)
    result = returned.serialized
    plain = witnesses.onnxruntime
    verdict = judge_rewrite(trial, returned, _load_check(trial, witnesses) if must_run else None)
    if verdict.failed:
        return verdict
    if result == trial.model:
        return verdict._replace(oracle=Oracle.ORIGINAL)
    if not verdict.right:
        return _by_original_instead(trial, returned, verdict, witnesses, must_run=must_run)
    # Where the spec permits several answers, a rewrite must not change the one that onnxruntime gives.
    if verdict.after and len(trial.truth.answers) > 1:
        of_original, of_result = (judge_on(plain.worker, trial, model) for model in (trial.model, result))
        if changed := changed_reading(of_original, of_result):
            return changed._replace(after=result)
    if not _may_hide_a_change(trial):
        return verdict
    second = _by_original(trial, returned, witnesses, must_run=must_run)
    if second.failed and not _is_only_about_settled_outputs(trial, second):
        return second
    return verdict._replace(oracle=Oracle.ORIGINAL) if second.right else verdict
