"""Which paths through a target the cases reach.

A runtime's paths are the kernels that it picks. An optimizer's path is the ops that it took out and put in.
"""

from __future__ import annotations

from collections import Counter

import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Verdict
from padfuzz.ops import CONSTANT
from padfuzz.targets.base import Role
from padfuzz.triage.planless import has_plan

# Asking a runtime for its kernels loads the model again, so it is asked about one case in so many of each
# pattern: often while that pattern still reaches rare kernels, and seldom afterwards.
_ASK_ONE_IN = 4
_ASK_EXHAUSTED_ONE_IN = 32
_RARE_BELOW = 32  # A kernel is rare until it has been seen in so many cases.
_EXHAUSTED_AFTER = 6  # A pattern is exhausted after so many answers in a row without a rare kernel.
_ONLY_ATTRIBUTES = "attributes changed"
_REPEATS_MERGED = "twins merged"
"""The path of a rewrite that removes a node which repeats another. It is one path whatever the op, because
with a path for each op it would get half of all variants."""


class PathWatcher:
    """Counts the paths that cases reach in one target."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._reached = Counter[str]()
        self._reported = Counter[str]()
        self._cases_of_pattern = Counter[str]()
        self._answers_since_rare_kernel = Counter[str]()

    def watch(self, trial: Trial, verdict: Verdict) -> list[str]:
        """Records the paths of a case that the target answered, rightly or not.

        Returns those that are worth further cases: each part of a rewrite, or each rare kernel.
        """
        was_answered = verdict.right or bool(verdict.actual)
        if not was_answered or trial.must_refuse:
            return []
        if self._target.role is Role.OPTIMIZER and verdict.after:
            changes = _changes(trial, verdict.after)
            self._reached[" ".join(changes)] += 1
            repeats_removed = {f"-{op}" for op in _ops_of_repeated_nodes(trial)}
            return sorted({_REPEATS_MERGED if change in repeats_removed else change for change in changes})
        if self._target.info.shows_paths:
            return self._rare_kernels(trial)
        return []

    def unreported(self) -> dict[str, int]:
        """Returns how often each path was reached since this was last called."""
        counts = self._reached - self._reported
        self._reported = self._reached.copy()
        return dict(counts)

    def _rare_kernels(self, trial: Trial) -> list[str]:
        """Asks a runtime for the kernels of a sample of the cases, counts them, and returns the rare ones."""
        pattern = trial.plan.pattern if has_plan(trial) else ""
        self._cases_of_pattern[pattern] += 1
        is_exhausted = self._answers_since_rare_kernel[pattern] >= _EXHAUSTED_AFTER
        one_in = _ASK_EXHAUSTED_ONE_IN if is_exhausted else _ASK_ONE_IN
        if self._cases_of_pattern[pattern] % one_in != 0:
            return []
        reply = self._target.ask("paths", trial.model, {})
        kernels = sorted(set(reply.value)) if reply.status == "paths" else []
        rare = [kernel for kernel in kernels if self._reached[kernel] < _RARE_BELOW]
        self._reached.update(kernels)
        if rare:
            self._answers_since_rare_kernel[pattern] = 0
        else:
            self._answers_since_rare_kernel[pattern] += 1
        return rare


def _ops_of_repeated_nodes(trial: Trial) -> set[str]:
    """The ops of which a case has two nodes with the same first input and the same attributes."""
    nodes = [node for node in trial.case.nodes if node.inputs]
    counts = Counter((node.op, node.inputs[0], repr(node.attrs)) for node in nodes)
    return {op for (op, _, _), count in counts.items() if count > 1}


def _changes(trial: Trial, rewritten: bytes) -> list[str]:
    """The ops that a rewrite removed and added, as in ["-Pad", "-Relu", "+Clip"]."""
    nodes_after = onnx.load_model_from_string(rewritten).graph.node
    before = Counter(node.op for node in trial.case.nodes if node.op != CONSTANT)
    after = Counter(node.op_type for node in nodes_after if node.op_type != CONSTANT)
    removed = [f"-{op}" for op in sorted(before - after)]
    added = [f"+{op}" for op in sorted(after - before)]
    return removed + added or [_ONLY_ATTRIBUTES]
