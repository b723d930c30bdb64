"""A station: one target in one job's process, with what that process has learnt of its habits."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence

from padfuzz.campaign.coverage import count_coverage
from padfuzz.campaign.firing import Watcher
from padfuzz.campaign.report import Tally
from padfuzz.campaign.sources import Source
from padfuzz.environments.spec import Spec
from padfuzz.interpreter import Undefined
from padfuzz.interpreter.trial import Trial, draft
from padfuzz.judge.batches import judge_together
from padfuzz.judge.target import Target
from padfuzz.judge.traits import Habits, traits
from padfuzz.judge.verdict import Verdict
from padfuzz.model.plan import Plan
from padfuzz.triage.cause import Cause
from padfuzz.triage.lab import Mismatch
from padfuzz.triage.view import views

_ALONE = 32  # One case in this many never shares a model, and is never skipped.
_LOCAL = threading.local()


class Station:
    def __init__(self, target: Target) -> None:
        self.target, self.habits = target, Habits()
        self.watcher = Watcher(target) if target.passes or target.role == "optimizer" else None
        self.hangs_seen = False
        self.outcomes: Counter[tuple[str, bool]] = Counter()
        """How many of the cases that met a cause's trigger failed, and how many did not."""
        # Cases are screened with a short limit. The first to exceed it gets the full one.
        target.timeout = min(target.patience, max(1.0, 20 * target.latency))

    def _patiently(self, trial: Trial, verdict: Verdict) -> Verdict:
        target = self.target
        if verdict.kind != "hang" or self.hangs_seen or target.timeout >= target.patience:
            return verdict
        with target.limited(target.patience):
            verdict = target.judge(trial)
        self.hangs_seen = verdict.kind == "hang"
        if not self.hangs_seen:
            target.timeout = min(target.patience, 2 * target.timeout)
        return verdict

    def _is_futile(self, cause: Cause, index: int) -> bool:
        """A trigger may be drawn too widely, so its cases are skipped only while most of them do fail."""
        failed, passed = self.outcomes[cause.id, True], self.outcomes[cause.id, False]
        if cause.kind == "hang":
            return failed > passed / 4 and index % 64 > 0
        return failed >= max(4, 2 * passed) and index % 8 > 0

    def judge(self, trials: list[Trial], together: Sequence[int] = ()) -> list[Verdict]:
        settled = dict(zip(together, judge_together(self.target, [trials[i] for i in together]), strict=True))
        rest = [i for i in range(len(trials)) if settled.get(i) is None]
        alone = dict(zip(rest, self.target.judge_each([trials[i] for i in rest]), strict=True))
        return [settled.get(i) or self._patiently(trial, alone[i]) for i, trial in enumerate(trials)]

    def screen(
        self, source: Source, indices: Sequence[int], *, strict: bool, thrifty: bool, avoid: Sequence[Cause]
    ) -> tuple[Tally, list[tuple[int, Mismatch]]]:
        """Judges these cases. If `thrifty`, most of a kind that the target always refuses are skipped."""
        target, habits, tally = self.target, self.habits, Tally(cases=len(indices))
        batches = target.info.batches and not target.worker.forks
        learns, triggered = thrifty or batches, dict[int, list[Cause]]()
        trials, numbers, marks, together, results = list[Trial](), [], [], [], list[tuple[Plan, str]]()
        for place, index in enumerate(indices):
            plan = source.plan(index, target.max_opset)
            found, exempt = traits(plan) if learns else [], index // _ALONE % _ALONE == index % _ALONE
            if thrifty and not exempt and habits.always_refuses(found):
                continue
            shares = batches and not exempt and not habits.often_raises(found)
            try:
                trial = draft(plan, f"_{place}" if shares else "", strict=strict)
            except Undefined:
                results.append((plan, "ambiguous"))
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
            habits.learn(found, verdict)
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
    if verdict.status == "unsupported":
        tally.refusals[verdict.message] = tally.refusals.get(verdict.message, 0) + 1
    for ambiguity, side in verdict.readings:
        sides = tally.readings.setdefault(ambiguity, {})
        sides[side] = sides.get(side, 0) + 1


def stations(run: str) -> dict[Spec, Station]:
    """This thread's stations. Those of an earlier run are closed, since a user's file may have changed."""
    if getattr(_LOCAL, "run", None) != run:
        for station in getattr(_LOCAL, "stations", {}).values():
            station.target.close()
        _LOCAL.run, _LOCAL.stations = run, {}
    return _LOCAL.stations


def station_for(run: str, spec: Spec, timeout: float | None, deadline: float) -> Station:
    opened = stations(run)
    if spec not in opened:
        target = Target(spec, timeout)
        target.set_deadline(deadline)
        opened[spec] = Station(target.start())
    opened[spec].target.set_deadline(deadline)
    return opened[spec]
