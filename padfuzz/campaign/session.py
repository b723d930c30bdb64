"""A running target inside one job. It screens cases, and learns which ones are not worth sending."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from padfuzz.campaign.guide import Guide
from padfuzz.campaign.reach import Reach
from padfuzz.campaign.replays import Stored
from padfuzz.campaign.report import Tally
from padfuzz.campaign.sampling import is_sampled
from padfuzz.campaign.shelf import PreparedCase, Shelf
from padfuzz.campaign.sources import Cases, Drawn, NumberedCase, Source
from padfuzz.campaign.verification import Verifier
from padfuzz.campaign.watchers.coverage import count_coverage, covered
from padfuzz.campaign.watchers.lines import LineWatcher
from padfuzz.campaign.watchers.passes import PassWatcher
from padfuzz.campaign.watchers.paths import PathWatcher
from padfuzz.campaign.watchers.variants import count_variant
from padfuzz.environments.spec import Spec
from padfuzz.interpreter.deferred import with_answers
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.batches import Batches, BatchOnlyFault
from padfuzz.judge.experience import Experience, FeatureValues, feature_values
from padfuzz.judge.severity import is_usual
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.judge.witnesses import Witnesses
from padfuzz.plans.edits import main_step
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause
from padfuzz.triage.known_models import KnownModels
from padfuzz.triage.location import locations
from padfuzz.triage.planless import decided, has_plan, vetted
from padfuzz.triage.probe import Mismatch

# Every shortcut is waived for one case in so many, in case it hides a fault.
_ALONE_ONE_IN = 32  # never shares a model, and is sent although such cases have always been refused
_RECHECK_ONE_IN = 8  # is sent although it meets a known trigger
_RECHECK_HANG_ONE_IN = 64  # the same for a hang, where each case costs the whole time limit

_FAILURES_BEFORE_SKIPPING = 4  # A trigger's cases are skipped only after so many have failed.
_PASSES_PER_HANG = 4  # A hang costs so much that its trigger is skipped unless so many pass for each hang.
_LARGE_CASE = 1500  # elements. Beyond this, a target that loops in Python may be slow without hanging.
# Cases are screened with a short time limit: so many times a small case's time, and at least so many seconds.
_SHORT_LIMIT_LATENCIES = 20
_SHORT_LIMIT_SECONDS = 1.0

TOO_SLOW = Verdict(Status.UNSUPPORTED, message="too slow at this size")
"""padfuzz's own verdict on a large case that runs out of time. The target has declined nothing."""
_THIS_THREAD = threading.local()  # A Dask worker may run several tasks at once, each in its own thread.


class Skipping(NamedTuple):
    """Which cases screening may leave out, to save time. A sample of each sort is still sent."""

    unpromising: bool = False
    """Cases of a sort that the target always refuses."""
    known_causes: Sequence[Cause] = ()
    """Cases that meet the trigger of one of these."""


class Screening(NamedTuple):
    """What came of screening some cases. The keys are case numbers."""

    tally: Tally
    mismatches: dict[int, Mismatch]
    spoilt_batches: dict[int, BatchOnlyFault]
    """The batches in which a case was wrong that is right alone."""


class _Candidate(NamedTuple):
    """A case that is about to be judged."""

    case: NumberedCase
    trial: Trial
    traits: FeatureValues
    causes_met: list[Cause]
    """The causes to skip whose trigger it meets."""

    @classmethod
    def of(cls, case: NumberedCase, trial: Trial, causes: Sequence[Cause]) -> _Candidate:
        """Reads a case's features. One without a plan has none, so it meets no trigger and is always sent."""
        if not has_plan(trial):
            return cls(case, trial, FeatureValues(), [])
        causes_met = [cause for cause in causes if any(locations(trial, cause.trigger))]
        return cls(case, trial, feature_values(trial), causes_met)

    @property
    def number(self) -> int:
        """The case's number."""
        return self.case.number


class TargetSession:
    """A started target, and what one job has learnt of it: its refusals, its speed and its paths."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.experience = Experience()
        self.known_models = KnownModels(target)
        self.failed_with_trigger = Counter[str]()
        """For each cause's id, how many of the cases that met its trigger failed."""
        self.right_with_trigger = Counter[str]()
        """And how many of them were right."""
        self.paused_verifier: Verifier | None = None
        """The verification that has met a mismatch, and waits until the target's causes are all known."""
        self.lines = LineWatcher(target.worker)
        self._batches = Batches(target)
        self._paths = PathWatcher(target)
        self._passes = None
        if target.passes or target.role is Role.OPTIMIZER:
            self._passes = PassWatcher(target)
        self._guide: Guide | None = None
        self._has_hung = False
        short_limit = max(_SHORT_LIMIT_SECONDS, _SHORT_LIMIT_LATENCIES * target.latency)
        target.timeout = min(target.patience, short_limit)

    def screen(
        self,
        cases: Cases,
        skipping: Skipping,
        *,
        strict: bool,
        shelf: Shelf | None = None,
        guided_by: Drawn | None = None,
    ) -> Screening:
        """Judges these cases, apart from those that it may skip, and counts them all.

        With a `shelf`, they are shared with the job's other targets. With `guided_by`, some of that seed's
        give way to the guide's.
        """
        tally = Tally(cases=len(cases.numbers))
        if guided_by and self._guide is None:
            self._guide = Guide(guided_by, self.target)
        prepared = (self._prepared(cases.source, number, shelf, strict) for number in cases.numbers)
        candidates = self._candidates(prepared, skipping, tally)
        trials = [candidate.trial for candidate in candidates]
        batchable = [i for i, candidate in enumerate(candidates) if self._may_batch(candidate)]
        verdicts = self.judge(trials, batchable)
        spoilt = self._batches.spoilt([trials[i] for i in batchable], [verdicts[i] for i in batchable])
        spoilt_batches = {candidates[batchable[i]].number: batch for i, batch in spoilt.items()}
        mismatches = {}
        coverage = []
        for candidate, verdict in zip(candidates, verdicts, strict=True):
            trial, verdict = decided(self.target, candidate.trial, verdict)
            self._learn_from(candidate, verdict, tally)
            if has_plan(candidate.trial):
                coverage.append((covered(candidate.trial, candidate.traits), verdict.status))
            if verdict.failed and (answered := with_answers(trial)):
                mismatches[candidate.number] = Mismatch(answered, verdict)
        count_coverage(tally, coverage)
        tally.paths = self._paths.unreported()
        if self._passes:
            tally.passes_fired = dict(self._passes.fired)
        return Screening(tally, mismatches, spoilt_batches)

    def judge(self, trials: list[Trial], batchable: Sequence[int] = ()) -> list[Verdict]:
        """Returns the verdict on each trial. Those at the indices in `batchable` may share a model."""
        from_batches = self._batches.judge([trials[i] for i in batchable])
        verdicts = {i: verdict for i, verdict in zip(batchable, from_batches, strict=True) if verdict}
        rest = [i for i in range(len(trials)) if i not in verdicts]
        for i, verdict in zip(rest, self.target.judge_each([trials[i] for i in rest]), strict=True):
            if verdict.kind is Kind.HANG:
                verdict = self._reconsider_hang(trials[i], verdict)
            verdicts[i] = vetted(self.target, trials[i], verdict)
        return [verdicts[i] for i in range(len(trials))]

    def is_futile(self, cause: Cause, number: int) -> bool:
        """Whether a case that meets the trigger of this cause can be skipped.

        A trigger may be too wide, so its cases are skipped only while most of them do fail.
        """
        failed = self.failed_with_trigger[cause.id]
        right = self.right_with_trigger[cause.id]
        if cause.kind is Kind.HANG:
            return failed * _PASSES_PER_HANG > right and not is_sampled(number, _RECHECK_HANG_ONE_IN)
        mostly_fails = failed >= _FAILURES_BEFORE_SKIPPING and failed >= 2 * right
        return mostly_fails and not is_sampled(number, _RECHECK_ONE_IN)

    def verifier_for(self, entry: Stored) -> Verifier:
        """Hands out the paused verification if it is of this entry as it is now, and else a new one."""
        paused, self.paused_verifier = self.paused_verifier, None
        if paused and paused.finding == entry.finding:
            return paused
        return Verifier(self.target, entry)

    def _prepared(self, source: Source, number: int, shelf: Shelf | None, strict: bool) -> PreparedCase:
        """The case that this target gets under a number: the guide's, or else the source's."""
        guide = self._guide
        if guide and (other := guide.replacement(number, strict=strict)):
            return other
        if shelf:
            prepared = shelf.case(source, number, self.target.max_opset, strict=strict)
        else:
            prepared = PreparedCase(source.case(number, self.target.max_opset), strict=strict)
        if guide:
            guide.offer(prepared)
        return prepared

    def _candidates(
        self, cases: Iterable[PreparedCase], skipping: Skipping, tally: Tally
    ) -> list[_Candidate]:
        """Builds the cases that are to be sent. The others are counted as skipped or ambiguous."""
        candidates = []
        for prepared in cases:
            case = prepared.case
            trial = prepared.trial_for_an_optimizer if self.target.role is Role.OPTIMIZER else prepared.trial
            if trial is None:
                tally.ambiguous += 1
            elif self._should_skip(candidate := _Candidate.of(case, trial, skipping.known_causes), skipping):
                tally.skipped += 1
            else:
                candidates.append(candidate)
                continue
            if case.variant_of:
                tally.count_variant(case.variant_of, unjudged=trial is None)
        return candidates

    def _should_skip(self, candidate: _Candidate, skipping: Skipping) -> bool:
        is_refused = skipping.unpromising and self.experience.refusals.always_refuses(candidate.traits)
        if is_refused and not is_sampled(candidate.number, _ALONE_ONE_IN):
            return True
        return any(self.is_futile(cause, candidate.number) for cause in candidate.causes_met)

    def _may_batch(self, candidate: _Candidate) -> bool:
        """Whether a case may share a model. It must be likely to run: one error loses the whole batch."""
        trial = candidate.trial
        if self.target.info.batch == 1 or trial.case.opset > self.target.max_opset:
            return False
        if not has_plan(trial):
            return False  # Only a plan can be written with other names.
        if trial.hints:
            return False  # Hints would apply to the whole model.
        if trial.must_refuse or "negative-same" in trial.truth.ambiguities:
            return False
        if self.experience.refusals.often_raises(candidate.traits):
            return False
        return not is_sampled(candidate.number, _ALONE_ONE_IN)

    def _reconsider_hang(self, trial: Trial, verdict: Verdict) -> Verdict:
        """Returns the final verdict on a case that outlasted the short time limit.

        Until the target has really hung once, such a case is run again with the full limit. If it then
        ends, the short limit was too short, and is doubled.
        """
        target = self.target
        if sum(value.size for value in trial.truth.values.values()) > _LARGE_CASE:
            return TOO_SLOW
        if self._has_hung or target.timeout >= target.patience:
            return verdict
        with target.limited(target.patience):
            verdict = target.judge(trial)
        if verdict.kind is Kind.HANG:
            self._has_hung = True
        else:
            target.timeout = min(target.patience, 2 * target.timeout)
        return verdict

    def _learn_from(self, candidate: _Candidate, verdict: Verdict, tally: Tally) -> None:
        """Counts a verdict, and passes it to all that learns from the target's answers."""
        trial = candidate.trial
        tally.count(verdict)
        if candidate.case.tape:
            tally.guided += 1
        if candidate.case.variant_of:
            count_variant(tally, candidate.case.variant_of, self.target, trial, verdict)
        if verdict.status is Status.UNSUPPORTED and has_plan(trial) and is_usual(trial):
            tally.count_usual_refusal(verdict.message, trial.plan.steps[main_step(trial.plan)].op)
        self.experience.refusals.learn(candidate.traits, verdict)
        if self.target.info.slow:
            self.experience.remember(trial, verdict)
        for cause in candidate.causes_met:
            if verdict.failed:
                self.failed_with_trigger[cause.id] += 1
            elif verdict.right:
                self.right_with_trigger[cause.id] += 1
        paths = self._paths.watch(trial, verdict)
        # The variants of a failing case would mostly fail for the same cause.
        if self._guide and verdict.right:
            self._guide.keep(
                candidate.case, paths, len(trial.case.nodes), reached_new_line=verdict.reached_new_line
            )
        if self._passes:
            self._passes.watch(tally, trial, verdict)


def open_sessions(run: str) -> dict[Spec, TargetSession]:
    """Returns this thread's sessions for the campaign `run`.

    Those of an earlier campaign are closed first, since a user's target file may have changed.
    """
    if getattr(_THIS_THREAD, "run", None) != run:
        close_sessions()
        _THIS_THREAD.run = run
    return _THIS_THREAD.sessions


def shelf_of(run: str) -> Shelf:
    """Returns this thread's shelf for the campaign `run`."""
    open_sessions(run)
    return _THIS_THREAD.shelf


def lines_run(run: str) -> dict[Spec, Reach]:
    """Returns the lines that each of this thread's targets has run since this was last called."""
    return {spec: session.lines.unreported() for spec, session in open_sessions(run).items()}


def close_sessions() -> None:
    """Closes the targets of all this thread's sessions."""
    for session in getattr(_THIS_THREAD, "sessions", {}).values():
        session.target.close()
    _THIS_THREAD.sessions = {}
    _THIS_THREAD.shelf = Shelf()
    _THIS_THREAD.witnesses = Witnesses()  # One pair serves all of a job's targets.


def _host_for(spec: Spec, sessions: dict[Spec, TargetSession]) -> Target | None:
    """Returns a started target whose workers can run an entry's own passes, which saves starting it again.

    A target that the user named gets workers of its own, since the lines that they run are reported for it.
    """
    if not spec.may_lack_passes:
        return None
    return next((session.target for other, session in sessions.items() if spec.is_same_build(other)), None)


def session_for(run: str, spec: Spec, timeout: float | None, deadline: float) -> TargetSession:
    """Returns this thread's session of a target, with its deadline reset. The first call starts it."""
    sessions = open_sessions(run)
    if spec not in sessions:
        target = Target(spec, timeout, _THIS_THREAD.witnesses)
        if host := _host_for(spec, sessions):
            target.share_workers(host)
        target.set_deadline(deadline)
        sessions[spec] = TargetSession(target.start())
    sessions[spec].target.set_deadline(deadline)
    return sessions[spec]
