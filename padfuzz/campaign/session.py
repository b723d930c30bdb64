"""One target in one job's process, with what that process has learnt of its refusals."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence

from padfuzz.campaign.coverage import count_coverage
from padfuzz.campaign.passes_fired import PassWatcher
from padfuzz.campaign.report import Tally
from padfuzz.campaign.sources import Source
from padfuzz.environments.spec import Spec
from padfuzz.interpreter import Undefined
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.batches import judge_together
from padfuzz.judge.refusals import RefusalStats, traits
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.model.plan import Plan
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause
from padfuzz.triage.lab import Mismatch
from padfuzz.triage.view import views

_ALONE = 32  # One case in this many never shares a model, and is never skipped.
_LOCAL = threading.local()


class TargetSession:
    def __init__(self, target: Target) -> None:
        self.target, self.refusals = target, RefusalStats()
        self.watcher = PassWatcher(target) if target.passes or target.role == Role.OPTIMIZER else None
        self.hangs_seen = False
        self.outcomes: Counter[tuple[str, bool]] = Counter()
        """How many of the cases that met a cause's trigger failed, and how many did not."""
        # Cases are screened with a short limit. The first to exceed it gets the full one.
        target.timeout = min(target.patience, max(1.0, 20 * target.latency))

    def _patiently(self, trial: Trial, verdict: Verdict) -> Verdict:
        target = self.target
        if verdict.kind != Kind.HANG or self.hangs_seen or target.timeout >= target.patience:
            return verdict
        with target.limited(target.patience):
            verdict = target.judge(trial)
        self.hangs_seen = verdict.kind == Kind.HANG
        if not self.hangs_seen:
            target.timeout = min(target.patience, 2 * target.timeout)
        return verdict

    def _is_futile(self, cause: Cause, index: int) -> bool:
        """A trigger may be drawn too widely, so its cases are skipped only while most of them do fail."""
        failed, passed = self.outcomes[cause.id, True], self.outcomes[cause.id, False]
        if cause.kind == Kind.HANG:
            return failed > passed / 4 and index % 64 > 0
        return failed >= max(4, 2 * passed) and index % 8 > 0

    def judge(self, trials: list[Trial], together: Sequence[int] = ()) -> list[Verdict]:
        settled = dict(zip(together, judge_together(self.target, [trials[i] for i in together]), strict=True))
        rest = [i for i in range(len(trials)) if settled.get(i) is None]
        alone = dict(zip(rest, self.target.judge_each([trials[i] for i in rest]), strict=True))
        return [settled.get(i) or self._patiently(trial, alone[i]) for i, trial in enumerate(trials)]

    def screen(
        self,
        source: Source,
        indices: Sequence[int],
        *,
        strict: bool,
        skips_refused: bool,
        avoid: Sequence[Cause],
    ) -> tuple[Tally, list[tuple[int, Mismatch]]]:
        """Judges these cases, or skips most of those that would be refused or meet a cause to avoid."""
        target, refusals, tally = self.target, self.refusals, Tally(cases=len(indices))
        batches = target.info.batches and not target.worker.forks
        learns, triggered = skips_refused or batches, dict[int, list[Cause]]()
        trials, numbers, marks, together, results = list[Trial](), [], [], [], list[tuple[Plan, Status]]()
        for place, index in enumerate(indices):
            plan = source.plan(index, target.max_opset)
            found, exempt = traits(plan) if learns else [], index // _ALONE % _ALONE == index % _ALONE
            if skips_refused and not exempt and refusals.always_refuses(found):
                continue
            shares = batches and not exempt and not refusals.often_raises(found)
            try:
                trial = from_plan(plan, f"_{place}" if shares else "", strict=strict)
            except Undefined:
                results.append((plan, Status.AMBIGUOUS))
                continue
            met = [cause for cause in avoid if any(views(trial, cause.trigger))]
            if any(self._is_futile(cause, index) for cause in met):
                continue
            triggered[index] = met
            if (
                shares
                and not trial.must_refuse
                and "negative-same" not in trial.truth.ambiguities
                and plan.opset <= target.max_opset
            ):
                together.append(len(trials))
            trials.append(trial)
            numbers.append(index)
            marks.append(found)
        mismatches = []
        for index, found, trial, verdict in zip(
            numbers, marks, trials, self.judge(trials, together), strict=True
        ):
            assert trial.plan
            results.append((trial.plan, verdict.status))
            refusals.learn(found, verdict)
            _count(tally, verdict)
            for cause in triggered[index]:
                self.outcomes[cause.id, verdict.failed] += verdict.failed or verdict.right
            if self.watcher:
                self.watcher.watch(tally, trial, verdict)
            if verdict.failed:
                mismatches.append((index, Mismatch(trial, verdict)))
        for status, count in Counter(status for _, status in results).items():
            setattr(tally, status, count)
        tally.skipped = len(indices) - len(results)
        tally.passes_fired = dict(self.watcher.fired) if self.watcher else {}
        count_coverage(tally, results)
        return tally, mismatches


def _count(tally: Tally, verdict: Verdict) -> None:
    if verdict.status == Status.UNSUPPORTED:
        tally.refusals[verdict.message] = tally.refusals.get(verdict.message, 0) + 1
    for ambiguity, side in verdict.readings:
        sides = tally.readings.setdefault(ambiguity, {})
        sides[side] = sides.get(side, 0) + 1


def open_sessions(run: str) -> dict[Spec, TargetSession]:
    """This thread's sessions. Those of an earlier run are closed, since a user's file may have changed."""
    if getattr(_LOCAL, "run", None) != run:
        for session in getattr(_LOCAL, "sessions", {}).values():
            session.target.close()
        _LOCAL.run, _LOCAL.sessions = run, {}
    return _LOCAL.sessions


def session_for(run: str, spec: Spec, timeout: float | None, deadline: float) -> TargetSession:
    opened = open_sessions(run)
    if spec not in opened:
        target = Target(spec, timeout)
        target.set_deadline(deadline)
        opened[spec] = TargetSession(target.start())
    opened[spec].target.set_deadline(deadline)
    return opened[spec]
