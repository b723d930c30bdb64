"""Faults that come and go: a race, uninitialised memory, or state that an earlier call left."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection
from typing import NamedTuple

import onnx

from padfuzz.interpreter import Invalid
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.measured import trial_for
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import OP, RANK
from padfuzz.reduce.driver import minimize
from padfuzz.triage.budget import HANG_MARGIN, Budget
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky, as_saved
from padfuzz.triage.evidence import MOST_CALLS, Earlier, Unsteady
from padfuzz.triage.location import Location, placements
from padfuzz.triage.probe import Mismatch, same_symptom
from padfuzz.triage.trigger import Bound, SizeBound

_RESTARTS = 8  # Fresh workers that may be spent on one question, where each costs a whole import.
_REDUCE_CALLS = 40  # Each is a series of its own.
_NEARLY_ALL = 0.75  # of the ops. In a few, a small error is within the tolerance.


def may_be_the_machine(verdict: Verdict) -> bool:
    """Whether a failure may be the machine's: a busy one can cause a timeout, and a full one a kill."""
    return verdict.kind is Kind.HANG or "SIGKILL" in verdict.message


def _is_only_slow(target: Target, trial: Trial) -> bool:
    """Whether a case ends, but so late that it runs out of time whenever the machine is a little slower."""
    with target.limited(HANG_MARGIN * target.patience):
        target.worker.start()
        started = time.monotonic()
        (verdict,) = target.judge_each([trial])
    return verdict.kind is not Kind.HANG and time.monotonic() - started > target.patience / HANG_MARGIN


def series(target: Target, trial: Trial, calls: int, earlier: Trial | None = None) -> list[Verdict]:
    """The verdicts on one case, asked again and again of a fresh worker, each time after `earlier`."""
    turn = [earlier, trial] if earlier else [trial]
    return target.judge_in_turn(turn * calls, fresh=True)[len(turn) - 1 :: len(turn)]


def calls_to_trust(target: Target, causes: Collection[Cause]) -> int:
    """How many calls triage may ask of one worker, given the faults of its target that come and go.

    Before any is known, state is suspected. A new worker for each call is sound, but only a fork is cheap.
    """
    faults = [cause.unsteady for cause in causes if cause.unsteady]
    if faults and not any(fault.stateful for fault in faults):
        return MOST_CALLS
    right_calls = [1 if fault.earlier else fault.first_failure for fault in faults if fault.stateful]
    return 1 if target.worker.facts["forkable"] else max(1, min(right_calls, default=_RESTARTS))


def is_lucky_hit(steady: Cause, trial: Trial, symptom: Verdict | Cause) -> bool:
    """Whether a failure that comes and goes has a steady cause's symptom, and all its needs but its sizes.

    Whether a read or a write out of bounds does harm depends on the sizes. So a fault that shows each time in
    its example shows now and then in other cases. A cause that needs only sizes would take in too much.
    """
    trigger = steady.trigger
    needs = [key for key in (*trigger.needs(), *trigger.conditions()) if key.feature.sort is not Sort.SIZE]
    if not (steady.learnt and needs and same_symptom(steady, symptom)):
        return False
    return any(all(map(_is_of_a_size, each.crossed(trigger))) for each in placements(trial, trigger))


def _is_of_a_size(bound: Bound) -> bool:
    """Whether a bound is about how large a tensor is. The rank does not count, since it chooses the code."""
    if isinstance(bound, SizeBound):
        return True
    return bound.key.feature.sort is Sort.SIZE and bound.key.feature is not RANK


class Counted(NamedTuple):
    """What counting has found out about a fault that comes and goes."""

    example: Mismatch
    ops: list[str]
    """The ops that it was seen in."""
    unsteady: Unsteady


class _Counter:
    """Asks a target many times about cases, to see how often they fail as one mismatch did."""

    def __init__(self, target: Target, mismatch: Mismatch, budget: Budget) -> None:
        self.target = target
        self.mismatch = mismatch
        self.budget = budget
        self.cheap = target.worker.facts["forkable"]
        """A fresh worker costs only a fork."""
        self.renews = True
        """Each series of calls gets a fresh worker."""

    def failures(self, trial: Trial, calls: int, earlier: Trial | None = None) -> dict[int, Verdict]:
        """By the number of the call, the failures among so many calls of a fresh worker."""
        verdicts = enumerate(series(self.target, as_saved(trial), calls, earlier))
        return {i: v for i, v in verdicts if v.failed and same_symptom(v, self.mismatch.verdict)}

    def culprit(self) -> Trial | None:
        """A case that came before the mismatch, and brings it about in a fresh worker."""
        trial = self.mismatch.trial
        earlier = self.target.before.get(trial.fingerprint, [])
        suspects = []
        for model, inputs in earlier:
            with contextlib.suppress(Invalid):
                suspects.append(trial_for(onnx.load_model_from_string(model), inputs, strict=trial.strict))
        if not self.cheap:
            suspects = suspects[:_RESTARTS]
        return next((other for other in suspects if self.failures(trial, 1, other)), None)

    def is_stateful(self, example: Trial, unsteady: Unsteady) -> bool:
        """Whether a case is right as the first call of so many fresh workers that it is no luck."""
        calls = unsteady.enough_calls
        affordable = calls <= (self.budget.series if self.cheap else 2 * _RESTARTS)
        return affordable and not any(self.failures(example, 1) for _ in range(calls))

    def shows(self, trial: Trial, calls: int) -> bool | None:
        """Whether it comes and goes on this case too. None if the case is declined, or always fails."""
        verdicts = self.target.judge_in_turn([trial] * calls, fresh=self.renews)
        if not any(verdict.right for verdict in verdicts):
            return None
        return any(v.failed and same_symptom(v, self.mismatch.verdict) for v in verdicts)

    def ops_with_it(self, example: Trial, calls: int) -> dict[str, bool]:
        """By op, whether the fault comes and goes in it too. Ops that tell nothing are left out."""
        location = Location.of(example)
        others = {op: next(location.with_value(location.at_main(OP), op), None) for op in OP.values}
        shown = {op: self.shows(other.trial, calls) for op, other in others.items() if other}
        return {op: has for op, has in shown.items() if has is not None} | {location.main.step.op: True}


def count_failures(target: Target, mismatch: Mismatch, budget: Budget, opsets: Collection[int]) -> Counted:
    """How often a mismatch comes, in a case as small and in as many ops as that lets it be told.

    Raises Flaky if the machine may be to blame: for a timeout or a kill that does not repeat, and for a case
    that ends near the time limit.
    """
    if mismatch.kind is Kind.HANG and _is_only_slow(target, mismatch.trial):
        raise Flaky
    counter = _Counter(target, mismatch, budget)
    trial, calls = mismatch.trial, budget.series
    by_machine = may_be_the_machine(mismatch.verdict)
    with target.limited(target.patience):
        failures = counter.failures(trial, calls)
        if not failures and by_machine:
            raise Flaky
        earlier = None if failures else counter.culprit()
        if earlier:
            calls = budget.rechecks
            failures = counter.failures(trial, calls, earlier)
    # The call that brought the case here counts too.
    unsteady = Unsteady(failed=len(failures) + 1, calls=calls + 1, anywhere=True)
    unsteady.first_failure = min(failures, default=0)
    if earlier:
        unsteady.earlier = Earlier.of(earlier)
        unsteady.stateful = True
    ops = {Location.of(trial).main.step.op: True}
    enough = unsteady.first_failure + unsteady.enough_calls
    with contextlib.suppress(OutOfTime):  # What is known by now is worth saving.
        if failures and not earlier:
            unsteady.stateful = counter.renews = counter.is_stateful(trial, unsteady)
        quick = not target.info.slow and not by_machine and (counter.cheap or not unsteady.stateful)
        if quick and not earlier and enough <= calls:
            smaller = minimize(
                trial, lambda other: bool(counter.shows(other, enough)), _REDUCE_CALLS, opsets=opsets
            )
            again = counter.failures(smaller, calls)
            if 1 < len(again) < calls:
                trial, failures = smaller, again
                unsteady.failed, unsteady.calls = len(again), calls
                ops = {Location.of(trial).main.step.op: True}
            ops = counter.ops_with_it(trial, enough)
            unsteady.anywhere = len(trial.plan.steps) == 1 and sum(ops.values()) >= _NEARLY_ALL * len(ops)
    example = Mismatch(trial, next(iter(failures.values()), mismatch.verdict))
    return Counted(example, sorted((op for op, has in ops.items() if has), key=OP.index_of), unsteady)
