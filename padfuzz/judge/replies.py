"""Turning one reply of a target into a verdict.

This module decides which oracle applies, and whether an error is a gap, is permitted or is a mismatch. The
comparisons themselves are in `outputs.py` (the interpreter), `by_witnesses.py` and `results.py` (optimizers).
"""

from __future__ import annotations

import sys

import numpy as np
import onnx

from padfuzz.interpreter.deferred import DeferredTrial
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import Reply
from padfuzz.judge.by_design import by_design
from padfuzz.judge.by_witnesses import (
    beyond_rounding,
    failure_excuse,
    judge_by_unoptimized,
    judge_by_witnesses,
    judge_inferred_shapes,
    needs_second_opinion,
)
from padfuzz.judge.gaps import FOREIGN, GapProber, as_reason, stated_reason
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.outputs import (
    changed_reading,
    is_tile_rounding,
    judge_on,
    judge_outputs,
    judge_shapes,
    open_questions,
)
from padfuzz.judge.process import TargetProcess, printable
from padfuzz.judge.results import is_left_alone, judge_result
from padfuzz.judge.validity import ReturnedModel
from padfuzz.judge.verdict import PASSED, PERMITTED, Kind, Status, Verdict, mismatch, unjudged
from padfuzz.model.lower import lowered
from padfuzz.ops import UNJUDGED
from padfuzz.targets.base import Role

_NO_ANSWER = ("error", "unsupported")  # The statuses of a reply in which the target raised.


class ReplyJudge:
    """Judges the replies of one target. To do so, it may run further cases on that target.

    With `probes_gaps`, an error that gives no reason is tested for being a gap: see `GapProber`.
    """

    def __init__(self, target: TargetProcess, *, probes_gaps: bool) -> None:
        self._target = target
        self._gap_prober = GapProber(self._answers, self._declines) if probes_gaps else None

    def verdict(self, trial: Trial, reply: Reply) -> Verdict:
        """The verdict on the target's reply to a trial, with the source lines that the reply names.

        The value of a reply with a model is a `ReturnedModel`.
        """
        if isinstance(reply.value, str):
            reply = reply._replace(value=printable(reply.value))
        verdict = self._judge(trial, reply)
        if reply.reached_new_line:
            verdict = verdict._replace(reached_new_line=True)
        if reply.source or reply.lines:
            # Thousands of verdicts are kept, and each may list the same hundreds of lines.
            return verdict._replace(source=reply.source, lines=tuple(map(sys.intern, reply.lines)))
        return verdict

    def declined(self, reply: Reply) -> str:
        """The target's reason, if an error reply is a deliberate refusal. Otherwise the empty string."""
        if reply.status == "unsupported":
            return as_reason(reply.value) or "no reason given"
        return stated_reason(reply.value, self._target.info.refusals)

    def _judge(self, trial: Trial, reply: Reply) -> Verdict:
        if isinstance(trial, DeferredTrial):
            if reply.status == "model" and is_left_alone(trial, reply.value, self._target.witnesses):
                return PASSED
            if trial.interpreted is None:
                return unjudged("the spec gives the case no answer")
            trial = trial.interpreted
        if reply.status in ("crash", "hang"):
            return mismatch(Kind(reply.status), reply.value)
        if reply.status == "model":
            return self._judge_model(trial, reply.value)
        if trial.must_refuse:
            if reply.status == "outputs":
                return mismatch(Kind.ACCEPTS_INVALID, "it ran a model with an op that nobody defines")
            return PASSED
        if reply.status != "outputs":
            return self._judge_error(trial, reply)
        if isinstance(trial, MeasuredTrial):
            return self._judge_outputs_by_witnesses(trial, reply.value)
        return self._judge_outputs_by_interpreter(trial, reply.value)

    def _judge_model(self, trial: Trial, result: ReturnedModel) -> Verdict:
        """Judges the model that an optimizer, a converter or shape inference returned."""
        target = self._target
        if target.role != Role.SHAPES:
            return judge_result(trial, result, target.witnesses, must_run=target.role == Role.OPTIMIZER)
        if isinstance(trial, MeasuredTrial):
            return judge_inferred_shapes(trial, result.serialized, target.witnesses)
        if trial.must_refuse:
            return PERMITTED
        return judge_shapes(trial.truth, result.serialized)

    def _judge_outputs_by_witnesses(self, trial: MeasuredTrial, outputs: list[np.ndarray]) -> Verdict:
        """Judges a runtime's outputs for a model that the interpreter does not wholly cover."""
        target = self._target
        # A witness cannot vouch for a target that shares its code.
        code_owner = target.info.built_on or target.spec.name
        verdict = judge_by_witnesses(trial, outputs, target.witnesses, self._run_submodel, code_owner)
        is_settled = verdict.failed or verdict.status is Status.PASSED
        if target.unoptimized and not is_settled:
            return judge_by_unoptimized(trial, outputs, target.witnesses, target.unoptimized, verdict)
        return verdict

    def _judge_outputs_by_interpreter(self, trial: Trial, outputs: list[np.ndarray]) -> Verdict:
        """Judges a runtime's outputs against the answers that the interpreter permits."""
        target = self._target
        verdict = judge_outputs(trial, outputs)
        if target.unoptimized and verdict.readings:
            # Either side of an ambiguity is right, but an optimization must not switch sides.
            unoptimized_verdict = judge_on(target.unoptimized.worker, trial, target.readable(trial))
            return changed_reading(unoptimized_verdict, verdict) or verdict
        if verdict.right and needs_second_opinion(trial, outputs):
            second = self._judge_outputs_by_witnesses(MeasuredTrial.like(trial), outputs)
            return second if second.failed or second.undecided else verdict
        if verdict.right:
            verdict = beyond_rounding(trial, outputs, target.witnesses) or verdict
        if verdict.kind is Kind.WRONG_VALUE:
            uses_large_tiles = any(node.op in target.info.large_tiles for node in trial.case.nodes)
            if uses_large_tiles and is_tile_rounding(trial, outputs):
                return unjudged("it rounds as large Winograd tiles do")
            return by_design(target.info.deliberate, target.device, trial, outputs) or verdict
        return verdict

    def _judge_error(self, trial: Trial, reply: Reply) -> Verdict:
        """Judges an exception of the target: it is a gap, is permitted by the spec, or is a mismatch."""
        reason = self.declined(reply)
        if reason and not self._runs_unoptimized(trial):
            return Verdict(Status.UNSUPPORTED, message=reason)
        message = reply.value
        if excuse := self._excuse_for_error(trial, message):
            return excuse
        if dump_start := self._target.info.graph_dump:
            message = message.partition(dump_start)[0]
        return mismatch(Kind.ERROR, message, reply.site)

    def _excuse_for_error(self, trial: Trial, message: str) -> Verdict | None:
        """The verdict on an error that cannot be held against the target, or None if it can be."""
        if isinstance(trial, MeasuredTrial):
            return failure_excuse(trial, message, self._target.witnesses)
        if not all(node.is_standard for node in trial.case.nodes):
            return FOREIGN
        if questions := open_questions(trial.truth):
            readings: tuple[tuple[str, str], ...] = ()
            if len(questions) == 1:  # With several, there is no telling which one the error is about.
                (question,) = questions
                readings = ((question, "raises an error"),)
            return Verdict(Status.AMBIGUOUS, message=message, readings=readings, raised=True)
        if len(trial.case.nodes) > 1 and trial.truth.ambiguities & UNJUDGED:
            # One node may output any value, so a later node may have been given a NaN.
            return Verdict(Status.AMBIGUOUS, message=message, raised=True)
        reason = self._probed_gap(trial)
        if reason and not self._runs_unoptimized(trial):
            return Verdict(Status.UNSUPPORTED, message=reason)
        return None

    def _probed_gap(self, trial: Trial) -> str:
        """What the trial uses that the target never runs, if anything.

        Only a runtime can have such a gap, since an optimizer may always leave a node as it is.
        """
        if self._gap_prober is None or self._target.role != Role.RUNTIME:
            return ""
        return self._gap_prober.reason(trial)

    def _runs_unoptimized(self, trial: Trial) -> bool:
        """Whether the same build runs the trial with its optimizer off.

        If so, the target refused a graph that its own optimizer made. That is a fault, and not a gap.
        """
        unoptimized = self._target.unoptimized
        if unoptimized is None or open_questions(trial.truth):
            return False
        model = onnx.load_model_from_string(trial.model)
        return unoptimized.run(model, trial.case.inputs).status == "outputs"

    def _run_submodel(self, model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> Reply:
        """Runs some of a model's nodes on the target, to see which side it takes in an ambiguity."""
        target = self._target
        readable = lowered(model, target.max_opset, target.max_ir)
        return target.ask("run", readable.SerializeToString(), inputs)

    def _run_probe(self, trial: Trial) -> Reply:
        with self._target.limited(self._target.patience):
            return self._target.ask("run", trial.model, trial.case.inputs)

    def _answers(self, trial: Trial) -> bool:
        """Whether the target does anything but raise. A crash or a hang is no sign of a gap."""
        return self._run_probe(trial).status not in _NO_ANSWER

    def _declines(self, trial: Trial) -> bool:
        """Whether the target raises, and says that the case is unsupported."""
        reply = self._run_probe(trial)
        return reply.status in _NO_ANSWER and bool(self.declined(reply))
