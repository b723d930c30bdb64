"""Watching which of an optimizer's passes do anything: one that never fired was not tested."""

from __future__ import annotations

import onnx

from padfuzz.campaign.legal_folds import legal_fold
from padfuzz.campaign.report import Tally
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.rewrites import nodes_of
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.targets.base import Role


def _outline(model: bytes | None) -> tuple[tuple[str, int], ...]:
    """Each node's op and number of inputs. A result with a new outline may come of a new pass."""
    nodes = onnx.load_model_from_string(model).graph.node if model else ()
    return tuple((node.op_type, len(node.input)) for node in nodes)


class PassWatcher:
    """Asking which passes fired costs a few more calls, so it is done less often as time goes on."""

    def __init__(self, target: Target) -> None:
        self.target, self.seen = target, 0
        self.fired = dict.fromkeys(target.passes, False)
        self.shapes: set[tuple] = set()

    def _result(self, trial: Trial, passes: list[str] | None) -> object:
        status, value, *_ = self.target.ask("optimize", trial.model, {}, passes)
        if status != "model":
            return status
        model = onnx.load_model_from_string(value)
        return nodes_of(model), len(model.graph.node), len(model.graph.initializer), model.opset_import[:1]

    def _attribute(self, trial: Trial, whole: object) -> None:
        """Marks the idle passes without which the result would be another."""
        while idle := [name for name, fired in self.fired.items() if not fired]:

            def same_with(count: int, idle: list[str] = idle) -> bool:
                return (
                    self._result(trial, [p for p in self.fired if self.fired[p] or p in idle[:count]])
                    == whole
                )

            if same_with(0):
                return
            low, high = 0, len(idle)
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if same_with(middle) else (middle, high)
            self.fired[idle[low]] = True

    def watch(self, tally: Tally, trial: Trial, verdict: Verdict) -> None:
        target, plan = self.target, trial.plan
        if (
            verdict.status == Status.UNSUPPORTED
            or verdict.kind in (Kind.CRASH, Kind.HANG)
            or trial.must_refuse
        ):
            return
        self.seen += 1
        shape = (*(step.op for step in plan.steps), plan.steps[0].constants, _outline(verdict.after))
        sampled = self.seen % 64 == 0 or (shape not in self.shapes and verdict.after is not None)
        self.shapes.add(shape)
        if target.role != Role.RUNTIME:
            tally.watched += 1
            tally.changed += verdict.after is not None
        if target.role == Role.CONVERTER:
            self.fired = dict.fromkeys(self.fired, tally.changed > 0)
        elif (sampled and self.fired) or (target.role == Role.RUNTIME and self.seen % 16 == 0):
            whole = self._result(trial, None)
            if target.role == Role.RUNTIME and isinstance(whole, tuple):
                tally.watched += 1
                tally.changed += whole[0] != nodes_of(onnx.load_model_from_string(trial.model))
            self._attribute(trial, whole)
        if (
            target.role == Role.OPTIMIZER
            and not target.spec.passes
            and verdict.status == Status.PASSED
            and (fold := legal_fold(plan))
        ):
            nodes = onnx.load_model_from_string(verdict.after or trial.model).graph.node
            outcome = "undone" if any(node.op_type == plan.steps[0].op for node in nodes) else "done"
            counts = tally.folds.setdefault(fold, {})
            counts[outcome] = counts.get(outcome, 0) + 1
