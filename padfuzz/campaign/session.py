"""One target in one job's process, with what that process has learnt of its refusals."""

from __future__ import annotations

import threading
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from padfuzz.campaign.coverage import count_coverage, covered
from padfuzz.campaign.passes_fired import PassWatcher
from padfuzz.campaign.paths import PathWatcher
from padfuzz.campaign.report import Tally
from padfuzz.campaign.sources import Source
from padfuzz.environments.spec import Spec
from padfuzz.interpreter import Undefined
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.batches import Batches, Spoilt
from padfuzz.judge.experience import Experience
from padfuzz.judge.refusals import Traits, traits
from padfuzz.judge.severity import is_usual
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.plans.edits import main_step
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import locations
from padfuzz.triage.probe import Mismatch

_ALONE = 32  # One case in this many never shares a model, and is sent although its kind is always refused.
_RECHECK, _RECHECK_HANG = 8, 64  # One in this many is sent although it meets a known trigger.
_SURE_FAILURES = 4  # A trigger's cases are skipped only after so many have failed.
_LARGE = 1500  # cells; beyond this a target that loops in Python may be slow without hanging
TOO_SLOW = Verdict(Status.UNSUPPORTED, message="too slow at this size")
"""padfuzz's own verdict on a large case that runs out of time. The target has declined nothing."""
_LOCAL = threading.local()


def is_sampled(index: int, one_in: int) -> bool:
    """Whether a case is among the one in so many. It is so alike for every shard, whatever their number."""
    return zlib.crc32(str(index).encode()) % one_in == 0


class _Candidate(NamedTuple):
    number: int
    trial: Trial
    traits: Traits
    triggers: list[Cause]
    """The causes to avoid whose trigger it meets."""


class TargetSession:
    def __init__(self, target: Target) -> None:
        self.target, self.experience = target, Experience()
        self.refusals, self.batches = self.experience.refusals, Batches(target)
        self.watcher = PassWatcher(target) if target.passes or target.role is Role.OPTIMIZER else None
        self.paths, self.hangs_seen = PathWatcher(target), False
        self.spoilt: dict[int, Spoilt] = {}
        """By their numbers, the cases of the last `screen` that were wrong in a batch and right alone."""
        self.outcomes: Counter[tuple[str, bool]] = Counter()
        """How many of the cases that met a cause's trigger failed, and how many did not."""
        # Cases are screened with a short limit. The first to exceed it gets the full one.
        target.timeout = min(target.patience, max(1.0, 20 * target.latency))

    def _patiently(self, trial: Trial, verdict: Verdict) -> Verdict:
        target = self.target
        if verdict.kind is Kind.HANG and sum(x.size for x in trial.truth.values.values()) > _LARGE:
            return TOO_SLOW
        if verdict.kind is not Kind.HANG or self.hangs_seen or target.timeout >= target.patience:
            return verdict
        with target.limited(target.patience):
            verdict = target.judge(trial)
        self.hangs_seen = verdict.kind is Kind.HANG
        if not self.hangs_seen:
            target.timeout = min(target.patience, 2 * target.timeout)
        return verdict

    def is_futile(self, cause: Cause, index: int) -> bool:
        """A trigger may be drawn too widely, so its cases are skipped only while most of them do fail."""
        failed, passed = self.outcomes[cause.id, True], self.outcomes[cause.id, False]
        if cause.kind is Kind.HANG:
            return failed > passed / _SURE_FAILURES and not is_sampled(index, _RECHECK_HANG)
        return failed >= max(_SURE_FAILURES, 2 * passed) and not is_sampled(index, _RECHECK)

    def _may_share(self, case: _Candidate) -> bool:
        """Whether it is likely to run, since one error sends its whole batch back."""
        target, trial = self.target, case.trial
        if target.info.batch == 1 or trial.case.opset > target.max_opset:
            return False
        risky = trial.must_refuse or "negative-same" in trial.truth.ambiguities or bool(trial.hints)
        return not (risky or self.refusals.often_raises(case.traits) or is_sampled(case.number, _ALONE))

    def judge(self, trials: list[Trial], together: Sequence[int] = ()) -> list[Verdict]:
        settled = dict(zip(together, self.batches.judge([trials[i] for i in together]), strict=True))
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
        """Judges these cases, or skips most that are dull, would be refused or meet a known cause."""
        tally, cases = Tally(cases=len(indices)), []
        for index in indices:
            plan = source.plan(index, self.target.max_opset)
            if skips_refused and not is_sampled(index, self.paths.one_in(plan.pattern)):
                tally.skipped += 1
                continue
            try:
                trial = from_plan(plan, strict=strict)
            except Undefined:
                tally.ambiguous += 1
                continue
            case = _Candidate(
                index, trial, traits(trial), [c for c in avoid if any(locations(trial, c.trigger))]
            )
            refused = (
                skips_refused and self.refusals.always_refuses(case.traits) and not is_sampled(index, _ALONE)
            )
            if refused or any(self.is_futile(cause, index) for cause in case.triggers):
                tally.skipped += 1
            else:
                cases.append(case)
        together = [i for i, case in enumerate(cases) if self._may_share(case)]
        verdicts = self.judge([case.trial for case in cases], together)
        spoilt = self.batches.spoilt([cases[i].trial for i in together], [verdicts[i] for i in together])
        self.spoilt = {cases[together[number]].number: batch for number, batch in spoilt.items()}
        judged = list(zip(cases, verdicts, strict=True))
        self._record(tally, judged)
        return tally, [
            (case.number, Mismatch(case.trial, verdict)) for case, verdict in judged if verdict.failed
        ]

    def _record(self, tally: Tally, judged: list[tuple[_Candidate, Verdict]]) -> None:
        for case, verdict in judged:
            tally.count(verdict)
            if verdict.status is Status.UNSUPPORTED and is_usual(case.trial):
                plan = case.trial.plan
                tally.count_usual_refusal(verdict.message, plan.steps[main_step(plan)].op)
            self.refusals.learn(case.traits, verdict)
            if self.target.info.slow:
                self.experience.remember(case.trial, verdict)
            for cause in case.triggers:
                self.outcomes[cause.id, verdict.failed] += verdict.failed or verdict.right
            self.paths.watch(case.trial, verdict)
            if self.watcher:
                self.watcher.watch(tally, case.trial, verdict)
        tally.paths = self.paths.unreported()
        tally.passes_fired = dict(self.watcher.fired) if self.watcher else {}
        count_coverage(
            tally, [(covered(case.trial, case.traits), verdict.status) for case, verdict in judged]
        )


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
