"""Two targets on the same cases: where they part, case by case. This is a job's work, as in `tasks`."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padfuzz.campaign.lost_rewrites import ops_of
from padfuzz.campaign.replays import Stored, left_alone, rewrites_graphs
from padfuzz.campaign.report import Tally
from padfuzz.campaign.session import session_for
from padfuzz.campaign.sources import Source
from padfuzz.campaign.tasks import Setup
from padfuzz.environments.spec import Spec
from padfuzz.interpreter import Undefined
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.outputs import open_questions
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Status, Verdict
from padfuzz.model.plan import Plan
from padfuzz.targets.base import Role
from padfuzz.triage.reduce import Keep
from padfuzz.triage.variants import beside, is_right_for_any_data, rightly_rewritten

_ROUNDING = 1e-2  # Relative. Half precision, summed in another order, stays within it.
_STEADY_ANSWERS = 3  # What uninitialised memory gives is no answer, and seldom the same so many times.


class Capped(NamedTuple):
    """Cases at an opset that both targets read, so that they are the same for both."""

    source: Source
    max_opset: int

    @property
    def keep(self) -> Keep:
        return self.source.keep

    def plan(self, index: int, max_opset: int) -> Plan:
        return self.source.plan(index, self.max_opset)


class Pairing(NamedTuple):
    tallies: tuple[Tally, Tally]
    mismatches: tuple[dict[int, Verdict], dict[int, Verdict]]
    spoilt: dict[int, Verdict]
    """The new target's verdict on each case that only the old one got right."""
    left_alone: list[int]
    """Those that the old one rewrote rightly, and the new one does not rewrite."""
    kept: Counter[str]
    """By their ops, the graphs that both rewrite rightly."""
    corners: list[tuple[str, str, str]]
    """For each open case whose answer changed: the corner, and the old and the new side."""


def _rewrote(target: Target, trial: Trial, verdict: Verdict) -> bool:
    if target.role is Role.RUNTIME:
        return bool(target.passes) and target.rewrites(trial)
    return verdict.after is not None


def _shows_a_rewrite(targets: Sequence[Target], trial: Trial, old: Verdict, new: Verdict) -> bool:
    """Whether both are right, and the old one rewrote the graph."""
    if any(target.role is Role.RUNTIME and not target.passes for target in targets):
        return False
    # With a fed operand, a rewrite may be right only for the values that this case happens to have.
    if len(trial.case.inputs) != 1 or old.status is not Status.PASSED or not new.right:
        return False
    return _rewrote(targets[0], trial, old)


def _answer(target: Target, trial: Trial) -> list[np.ndarray] | None:
    status, value, *_ = target.ask("run", target.readable(trial), trial.case.inputs)
    return value if status == "outputs" else None


def _alike(a: list[np.ndarray] | None, b: list[np.ndarray] | None) -> bool:
    return (
        a is None
        or b is None
        or all(
            x.shape == y.shape and np.allclose(x, y, _ROUNDING, _ROUNDING, equal_nan=True)
            for x, y in zip(a, b, strict=True)
        )
    )


def _corners(
    targets: Sequence[Target], trial: Trial, old: Verdict, new: Verdict
) -> list[tuple[str, str, str]]:
    """Where the spec permits several answers, and the two give different ones."""
    before, after = dict(old.readings), dict(new.readings)
    if sides := [(name, side, after[name]) for name, side in before.items() if after.get(name, side) != side]:
        return sides
    corner = " + ".join(sorted(trial.truth.ambiguities))
    if any(target.role is not Role.RUNTIME for target in targets) or not (old.right or new.right):
        return []
    if old.right != new.right:
        answers = ("no answer", "an answer")
        return [(corner, answers[old.right], answers[new.right])] if open_questions(trial.truth) else []
    first = [_answer(target, trial) for target in targets]
    steady = (
        _alike(answer, _answer(target, trial))
        for target, answer in zip(targets, first, strict=True)
        for _ in range(_STEADY_ANSWERS - 1)
    )
    return [(corner, "some values", "other values")] if not _alike(*first) and all(steady) else []


def judge_pairs(setup: Setup, source: Source, indices: Sequence[int]) -> Pairing:
    sessions = [session_for(setup.run, spec, setup.timeout, setup.deadline) for spec in setup.specs]
    targets, trials = [session.target for session in sessions], dict[int, Trial]()
    result = Pairing((Tally(cases=len(indices)), Tally(cases=len(indices))), ({}, {}), {}, [], Counter(), [])
    for index in indices:
        try:
            trials[index] = from_plan(source.plan(index, targets[0].max_opset), strict=setup.strict)
        except Undefined:
            for tally in result.tallies:
                tally.ambiguous += 1
    columns = []
    for session, tally, mismatches in zip(sessions, result.tallies, result.mismatches, strict=True):
        started = time.monotonic()
        columns.append(session.judge(list(trials.values())))
        tally.seconds = time.monotonic() - started
        for index, verdict in zip(trials, columns[-1], strict=True):
            tally.count(verdict)
            tally.watched += session.target.role is Role.OPTIMIZER
            tally.changed += session.target.role is Role.OPTIMIZER and verdict.after is not None
            mismatches.update({index: verdict} if verdict.failed else {})
    for (index, trial), old, new in zip(trials.items(), *columns, strict=True):
        if old.right and not new.right:
            result.spoilt[index] = new
        declined = old.right and new.status is Status.UNSUPPORTED
        if trial.truth.ambiguities and not (old.failed or new.failed or declined):
            result.corners.extend(_corners(targets, trial, old, new))
        if _shows_a_rewrite(targets, trial, old, new):
            if _rewrote(targets[1], trial, new):
                result.kept[ops_of(trial)] += 1
            elif is_right_for_any_data(targets[0], trial):
                result.left_alone.append(index)
    return result


def rewrites_beside(setup: Setup, spec: Spec, entries: list[Stored]) -> list[list[str]]:
    """For each entry, the names of the graphs beside its example that a target rewrites rightly."""
    target = session_for(setup.run, spec, setup.timeout, setup.deadline).target
    with target.limited(target.patience):
        return [
            rightly_rewritten(target, entry.finding, beside(entry.finding, entry.trial()))
            if rewrites_graphs(target, entry.finding)
            else []
            for entry in entries
        ]


def left_alone_beside(setup: Setup, spec: Spec, entries: list[Stored]) -> list[Plan]:
    """The graphs beside these entries' examples that were rightly rewritten, and that are left alone."""
    target = session_for(setup.run, spec, setup.timeout, setup.deadline).target
    with target.limited(target.patience):
        return [
            trial.plan for entry in entries for trial in left_alone(target, entry.finding, entry.trial())[0]
        ]
