"""One target's work in a campaign: what is left to do, and which task comes next.

The order is in `_choose_task`: explain what fails, verify the entries that seem fixed, and then screen new
cases. Under a time limit the three take turns. `campaign/tasks` says what each type of task does.
"""

from __future__ import annotations

import math

from padfuzz.campaign.closing import conclude_stored
from padfuzz.campaign.replays import Stored
from padfuzz.campaign.report import Tally, TargetReport
from padfuzz.campaign.schedule.pacing import TASK_SECONDS, Clock, Pacing
from padfuzz.campaign.schedule.results import ResultRecorder
from padfuzz.campaign.schedule.waiting import MOST_WAITING, EarlyEntry, WaitingMismatches
from padfuzz.campaign.session import Skipping
from padfuzz.campaign.sources import Cases, Drawn, Source
from padfuzz.campaign.tasks import (
    Check,
    Checked,
    EntryTriaged,
    Explain,
    ExplainEntry,
    JudgePlanless,
    Screen,
    Screened,
    Start,
    Startup,
    Task,
    TaskResult,
    Triaged,
    Verified,
    Verify,
)
from padfuzz.campaign.tasks.cases import FailedCase
from padfuzz.campaign.tasks.triaging import KnownCauses, KnownKinds, Turn
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.judge.verdict import Kind
from padfuzz.store.entry import Entry
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause

_MISMATCHES_PER_TASK = 16  # A task stops at the first new cause, so more would mostly be sent back.
_CHECKS_PER_TASK = 128  # A check takes a few calls to the target, and an explanation hundreds.
_SLOW_LATENCY = 0.02  # seconds a case. On a slower target, a fault is saved before it is explained.
_OPTIMIZER_FIRST_TASK = 32  # cases. That gives a choice of which mismatch to explain first.
_ENOUGH_HITS = 25  # Further cases that meet the trigger of a cause with so many hits would only confirm it.
_TRIGGER_TEST_SECONDS = 0.001  # Testing a case against the triggers pays only if judging it takes longer.


class TargetQueue:
    """The work that is left for one target. It hands out tasks, and takes their results.

    Each target has its own queue, so a slow one does not hold the others back.
    """

    def __init__(
        self,
        tracker: FindingTracker,
        source: Source,
        numbers: range,
        *,
        skips_known: bool,
        skips_refused: bool,
        saves_early: bool = False,
        shares_cases: bool = False,
        guided_by: Drawn | None = None,
        report: TargetReport | None = None,
    ) -> None:
        """Starts with these cases of a source to judge.

        `skips_known` skips most cases that meet the trigger of a known hang. `skips_refused` skips most cases
        of a form that the target always declines: see `Skipping`. With both, well-known triggers of any kind
        are skipped. `saves_early` saves mismatches unexplained if the target is slow, or time runs out.
        `shares_cases` says that the other queues have the same source. With `guided_by`, some of that seed's
        cases give way to the guide's. `report` is for a target that has counts already, which are added to.
        """
        self.tracker = tracker
        self.report = report or TargetReport(name=tracker.spec.name, spec=tracker.spec.text)
        self.todo: list[Cases] = []
        """The cases that are still to be screened, in order."""
        self.waiting = WaitingMismatches()
        self.planless: list[Entry] = []
        """Other targets' entries that are still to be judged, and cannot be turned into plans."""
        self.running: list[Task] = []
        self.clock = Clock()
        """Where the campaign stands in its time. The engine keeps it up to date."""
        self._skips_known = skips_known
        self._skips_refused = skips_refused
        self._saves_early = saves_early
        self._shares_cases = shares_cases
        self._guided_by = guided_by
        self._has_started = False
        self._pacing = Pacing(tracker.spec.info)
        self._early = EarlyEntry(tracker)
        self._recorder = ResultRecorder(tracker, self.waiting, self._early, self.report)
        self.add_cases(Cases(source, numbers))

    def add_cases(self, cases: Cases) -> None:
        """Has these cases screened after the others. No two cases of a campaign may have one number."""
        if cases.numbers:
            self.todo.append(cases)

    @property
    def has_work(self) -> bool:
        """Whether there is something for a further job to do, as far as can be told cheaply."""
        if not self._has_started or self.report.problem:
            return False
        if self._can_draw:
            return True
        tracker = self.tracker
        needs_triage = bool(self.waiting or self.planless or tracker.unfinished or tracker.unverified)
        return needs_triage and not self._is_triaging

    @property
    def seconds_charged(self) -> float:
        """The time that this target has had. The engine serves the target that has had the least."""
        return self.report.seconds - self._pacing.seconds_waived + TASK_SECONDS * len(self.running)

    @property
    def checking_seconds(self) -> float:
        """About how long it would take to check the waiting mismatches against the known causes."""
        return self._pacing.checking_seconds(len(self._unchecked()))

    def start_task(self) -> Start:
        """Hands out the first task, which starts the target."""
        task = Start(self.tracker.spec, self.tracker.stored())
        self.running.append(task)
        return task

    def next_task(self, shelved: int = 0) -> Task | None:
        """Hands out the most urgent task, or None if nothing can be done now.

        The job that will get it has the cases from the number `shelved` on at hand.
        """
        task = self._choose_task(shelved)
        if task is not None:
            self.running.append(task)
        return task

    def give_back(self, task: Task) -> None:
        """Takes back a task that was not done. Work on an entry is left to the next run."""
        self.running.remove(task)
        if isinstance(task, Screen):
            self.todo.insert(0, task.cases)
        elif isinstance(task, Explain | Check):
            self.waiting.add_last(task.cases)

    def take(self, task: Task, result: TaskResult) -> None:
        """Records the result of a task that is done."""
        self.running.remove(task)
        match task, result:
            case Start(), Startup():
                self.open(result)
            case Screen(), Screened():
                self._count_triaged(result.triaged)
                self._recorder.record_screened(task, result)
            case Explain(), Triaged():
                self._count_triaged(result)
                self._recorder.record_explained(task, result)
            case Check(), Checked():
                self._count(result.tally, len(result.hits))
                self._recorder.record_checked(task, result)
            case ExplainEntry(), EntryTriaged():
                self._count(result.tally, 1)
                self._recorder.record_entry_explained(task, result)
            case JudgePlanless(), EntryTriaged():
                self._count(result.tally)
                self._recorder.record_planless(task, result)
            case Verify(), Verified():
                self.report.add(result.tally)
                self._pacing.note_verification(result.tally)
                self._recorder.record_verified(task, result)
            case _:
                raise TypeError(f"{type(result).__name__} is not the result of {type(task).__name__}")

    def open(self, startup: Startup) -> None:
        """Records that the target has started, and how it did on its own entries."""
        self.report.version = startup.version
        self.report.role = startup.role
        self.report.device = startup.device
        self.tracker.open(startup)
        self._has_started = True
        self._pacing.latency = startup.latency
        runs_all_passes = not self.tracker.spec.arguments
        if startup.role == Role.OPTIMIZER and runs_all_passes:
            self._pacing.size = _OPTIMIZER_FIRST_TASK

    def save_the_rest(self, *, strict: bool) -> None:
        """At the end of a run's time, saves the mismatches that still wait as provisional findings."""
        if not self._saves_early:
            return
        if count := self._recorder.save_waiting(strict=strict):
            self.tracker.notices.append(
                f"{self.report.spec}: time ran out before {count} of its mismatches were explained, "
                "so one of each kind and op is saved as it is."
            )

    def close(self) -> None:
        """Ends the target's work, by concluding which of its stored findings are fixed."""
        conclude_stored(self.tracker)

    def _count(self, tally: Tally, mismatches_finished: int = 0) -> None:
        self.report.add(tally)
        self._pacing.note(tally, self.clock.left_for_each, mismatches_finished)

    def _count_triaged(self, triaged: Triaged) -> None:
        self._count(triaged.tally, triaged.finished)
        if triaged.new_cause and not triaged.new_cause.discovery.finding.provisional:
            self._pacing.note_finding(triaged.tally)

    @property
    def _is_triaging(self) -> bool:
        """Whether a job is at work on this target's waiting mismatches or its entries.

        Only one is at a time, since two would mostly explain the same cause.
        """
        return any(not isinstance(task, Screen) for task in self.running)

    @property
    def _has_time_to_draw(self) -> bool:
        return bool(self.todo) and self._pacing.may_draw(self.clock, len(self.waiting))

    @property
    def _can_draw(self) -> bool:
        return len(self.waiting) <= MOST_WAITING and self._has_time_to_draw

    @property
    def _may_explain(self) -> bool:
        """Whether it is triage's turn. Under a time limit, triage and drawing alternate."""
        if self.clock.is_limited and self._can_draw:
            return self._pacing.may_explain(self.clock.left_for_each)
        return True

    @property
    def _may_verify(self) -> bool:
        """Whether it is verifying's turn. Under a time limit, that too alternates with drawing."""
        if self.clock.is_limited and self._can_draw:
            return self._pacing.may_verify(self.clock)
        return True

    def _choose_task(self, shelved: int) -> Task | None:
        tracker = self.tracker
        if self.clock.is_closing:
            return self._check_task()
        if self._may_explain and not self._is_triaging:
            if tracker.unfinished:  # Stored entries that are provisional, or now fail in another way.
                return self._unfinished_entry_task(tracker.unfinished.pop())
            if self.planless:
                entry = Stored.of(self.planless.pop())
                return JudgePlanless(
                    tracker.spec, entry, is_own=False, known=self._known(), turn=self._turn()
                )
            if self.waiting:
                return self._explain_task()
        # These are the stored entries whose own case now passes.
        if tracker.unverified and self._may_verify and not self._is_triaging:
            entry = Stored.of(tracker.unverified.pop(0))
            return Verify(tracker.spec, entry, self._known(), Turn(closing=self.clock.closing))
        if self._has_time_to_draw:
            return self._screen_task(shelved)
        return None

    def _check_task(self) -> Check | None:
        cases = self._unchecked()[:_CHECKS_PER_TASK]
        if not cases:
            return None
        self.waiting.remove(cases)
        return Check(self.tracker.spec, cases, self._known())

    def _unfinished_entry_task(self, entry: Entry) -> JudgePlanless | ExplainEntry:
        spec = self.tracker.spec
        if entry.finding.is_planless:
            return JudgePlanless(spec, Stored.of(entry), is_own=True, known=self._known(), turn=self._turn())
        return ExplainEntry(spec, Stored.of(entry), self._known(), self._turn())

    def _explain_task(self) -> Explain:
        turn = self._turn()
        if self.clock.is_limited:
            self.waiting.sort_for_variety()
        # The case of an early entry goes first and alone, since no other is saved early until it is done.
        cases = [case for case in self.waiting if self._early.is_for(case)]
        if not cases:
            cases = list(self.waiting)[:_MISMATCHES_PER_TASK]
        self.waiting.remove(cases)
        not_early = self._kinds_not_saved_early()
        return Explain(self.tracker.spec, cases, self._known(), turn, not_early, self.clock.is_limited)

    def _go_on_at(self, number: int) -> None:
        """Brings the cases from this number on to the front, if they are still to do.

        Those before it are put off. A guided run has no end of cases, and would never get back to them.
        """
        for position, cases in enumerate(self.todo):
            if isinstance(cases.numbers, range) and number in cases.numbers:
                before, rest = self.todo.pop(position).split(cases.numbers.index(number))
                self.todo.insert(0, rest)
                if self._guided_by is None:
                    self.add_cases(before)
                return

    def _screen_task(self, shelved: int) -> Screen:
        if self._shares_cases:
            self._go_on_at(shelved)
        turn = None
        if self._may_explain and self._early.pending is None:
            turn = self._turn()
        cases, rest = self.todo.pop(0).split(self._pacing.size)
        if rest.numbers:
            self.todo.insert(0, rest)
        return Screen(
            self.tracker.spec,
            cases,
            self._known(),
            Skipping(self._skips_refused, self._causes_to_avoid()),
            turn,
            save_early_unless=self._kinds_not_saved_early(),
            is_shared=self._shares_cases,
            guided_by=self._guided_by,
        )

    def _known(self) -> KnownCauses:
        """Copies the lists, since a task is pickled later, in another thread."""
        return KnownCauses(list(self.tracker.causes), list(self.tracker.unsteady), self.tracker.planless)

    def _turn(self) -> Turn:
        """A turn of explaining has a limit of its own only if there are cases to draw in its place."""
        seconds_left = self.clock.left_for_each if self._can_draw else math.inf
        return Turn(self._pacing.turn(seconds_left), self.clock.closing)

    def _unchecked(self) -> list[FailedCase]:
        if not (self.tracker.causes or self.tracker.unsteady or self.tracker.planless):
            return []
        return self.waiting.unchecked()

    def _kinds_not_saved_early(self) -> KnownKinds | None:
        """Returns the kinds of fault that are not worth an early entry, or None if none is to be saved."""
        is_slow = self.tracker.spec.info.slow or self._pacing.latency > _SLOW_LATENCY
        if self._saves_early and is_slow and self._early.pending is None:
            return KnownKinds(self.tracker.covered())
        return None

    def _causes_to_avoid(self) -> list[Cause]:
        """Returns the causes whose cases are to be skipped.

        Testing each case against the triggers takes time. That always pays for a hang, and for other causes
        only if the target is slow.
        """
        if not self._skips_known:
            return []
        causes = self.tracker.saturated(_ENOUGH_HITS)
        cases_sent = self.report.cases - self.report.skipped
        is_costly = self.tracker.spec.info.slow or self.report.seconds > cases_sent * _TRIGGER_TEST_SECONDS
        if self._skips_refused and is_costly:
            return causes
        return [cause for cause in causes if cause.kind == Kind.HANG]
