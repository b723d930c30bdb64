"""Which paths through a target the cases reach, and which patterns still reach rare ones."""

from __future__ import annotations

from collections import Counter

import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Verdict
from padfuzz.ops import CONSTANT
from padfuzz.strategies._patterns import CORE
from padfuzz.targets.base import Role

_CORE = {pattern.name for pattern in CORE}
_ASKED = 4  # A runtime is asked about one case in so many of each pattern, since that loads the model again.
_ASKED_OF_THE_CORE = 16
_RARE = 8  # A path is rare until so many cases have reached it.
_PATIENCE = 24  # A pattern is dull after so many watched cases in a row without a rare path.
_DULL_SHARE = 2  # One in so many of its cases is still sent: a fault need not lie on a path of its own.


class PathWatcher:
    def __init__(self, target: Target) -> None:
        self.target, self.reached, self._reported = target, Counter[str](), Counter[str]()
        self._cases, self._since_rare = Counter[str](), Counter[str]()

    def one_in(self, pattern: str) -> int:
        """How many of a pattern's cases go by for each that is sent. The core's are all sent."""
        return _DULL_SHARE if self._since_rare[pattern] >= _PATIENCE and pattern not in _CORE else 1

    def watch(self, trial: Trial, verdict: Verdict) -> None:
        pattern = trial.plan.pattern
        if (
            not (verdict.right or verdict.actual)
            or trial.must_refuse
            or (paths := self._paths(trial, verdict)) is None
        ):
            return
        rare = any(self.reached[path] < _RARE for path in paths)
        self._since_rare[pattern] = 0 if rare else self._since_rare[pattern] + 1
        self.reached.update(paths)

    def unreported(self) -> dict[str, int]:
        """How often each path was reached since this was last asked."""
        counts, self._reported = self.reached - self._reported, self.reached.copy()
        return dict(counts)

    def _paths(self, trial: Trial, verdict: Verdict) -> set[str] | None:
        """None if they are not known. An optimizer's path is the ops that it took out and put in."""
        if self.target.role is Role.OPTIMIZER:
            return {_rewrite(trial, verdict.after)} if verdict.after else set()
        pattern = trial.plan.pattern
        self._cases[pattern] += 1
        if not self.target.info.shows_paths or self._cases[pattern] % (
            _ASKED_OF_THE_CORE if pattern in _CORE else _ASKED
        ):
            return None
        reply = self.target.ask("paths", trial.model, {})
        return set(reply.value) if reply.status == "paths" else None


def _rewrite(trial: Trial, after: bytes) -> str:
    old = Counter(node.op for node in trial.case.nodes if node.op != CONSTANT)
    new = Counter(
        node.op_type for node in onnx.load_model_from_string(after).graph.node if node.op_type != CONSTANT
    )
    changes = [f"{sign}{op}" for sign, ops in (("-", old - new), ("+", new - old)) for op in sorted(ops)]
    return " ".join(changes) or "attributes changed"
