"""Which paths through a target the cases reach, and which patterns still reach rare ones.

A runtime's paths are the kernels that it picks. An optimizer's path is the ops that it took out and put in.
"""

from __future__ import annotations

from collections import Counter

import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Verdict
from padfuzz.ops import CONSTANT
from padfuzz.strategies._patterns import CORE_NAMES
from padfuzz.targets.base import Role
from padfuzz.triage.planless import has_plan

# Asking a runtime for its kernels loads the model again, so it is asked about one case in so many of each
# pattern. The core patterns are never skipped, so their paths serve only the report.
_ASK_ONE_IN = 4
_ASK_CORE_ONE_IN = 16
_RARE_BELOW = 8  # A path is rare until so many cases have reached it.
_EXHAUSTED_AFTER = 24  # A pattern is exhausted after so many watched cases in a row without a rare path.
_SEND_EXHAUSTED_ONE_IN = 2  # Some of its cases are still sent, since a fault need not have a path of its own.


class PathWatcher:
    """Counts the paths that cases reach in one target, and tells which patterns are exhausted."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._reached = Counter[str]()
        self._reported = Counter[str]()
        self._cases_of_pattern = Counter[str]()
        self._cases_since_rare_path = Counter[str]()

    def one_in(self, pattern: str) -> int:
        """Returns N, where one in N of a pattern's cases is worth sending."""
        if pattern not in CORE_NAMES and self._cases_since_rare_path[pattern] >= _EXHAUSTED_AFTER:
            return _SEND_EXHAUSTED_ONE_IN
        return 1

    def watch(self, trial: Trial, verdict: Verdict) -> None:
        """Records the paths of a case that the target answered, rightly or not."""
        was_answered = verdict.right or bool(verdict.actual)
        if not was_answered or trial.must_refuse:
            return
        paths = self._paths(trial, verdict)
        if paths is None:
            return
        pattern = _pattern_of(trial)
        if any(self._reached[path] < _RARE_BELOW for path in paths):
            self._cases_since_rare_path[pattern] = 0
        else:
            self._cases_since_rare_path[pattern] += 1
        self._reached.update(paths)

    def unreported(self) -> dict[str, int]:
        """Returns how often each path was reached since this was last called."""
        counts = self._reached - self._reported
        self._reported = self._reached.copy()
        return dict(counts)

    def _paths(self, trial: Trial, verdict: Verdict) -> set[str] | None:
        """Returns the paths of a case, or None if the target was not asked or did not say."""
        if self._target.role is Role.OPTIMIZER:
            return {_describe_rewrite(trial, verdict.after)} if verdict.after else set()
        if not self._target.info.shows_paths:
            return None
        pattern = _pattern_of(trial)
        self._cases_of_pattern[pattern] += 1
        one_in = _ASK_CORE_ONE_IN if pattern in CORE_NAMES else _ASK_ONE_IN
        if self._cases_of_pattern[pattern] % one_in != 0:
            return None
        reply = self._target.ask("paths", trial.model, {})
        return set(reply.value) if reply.status == "paths" else None


def _pattern_of(trial: Trial) -> str:
    """The name of a case's pattern. It is empty for a case without a plan."""
    return trial.plan.pattern if has_plan(trial) else ""


def _describe_rewrite(trial: Trial, rewritten: bytes) -> str:
    """Names a rewrite by the ops that it removed and added, as in "-Pad -Relu +Clip"."""
    nodes_after = onnx.load_model_from_string(rewritten).graph.node
    before = Counter(node.op for node in trial.case.nodes if node.op != CONSTANT)
    after = Counter(node.op_type for node in nodes_after if node.op_type != CONSTANT)
    removed = [f"-{op}" for op in sorted(before - after)]
    added = [f"+{op}" for op in sorted(after - before)]
    return " ".join(removed + added) or "attributes changed"
