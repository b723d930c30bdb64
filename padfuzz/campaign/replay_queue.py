"""One target's work in a replay, which may be limited to some entries, or to their saved cases.

The target's entries that were not named are its *background*. They are judged only once there is a mismatch
that they might account for, or a fix of which one of them may be the remainder.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from padfuzz.campaign.replays import Result, Stored
from padfuzz.campaign.schedule.queue import TargetQueue
from padfuzz.campaign.shared_count import SharedCount
from padfuzz.campaign.sources import Listed
from padfuzz.campaign.tasks import (
    EntryTriaged,
    JudgePlanless,
    Screen,
    Start,
    Startup,
    Task,
    TaskResult,
    Verified,
    Verify,
)
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.store.entry import Entry


class ReplayQueue(TargetQueue):
    """Has a target judge its own entries and some of other targets, and counts its progress.

    Attributes:
        foreign: The other targets' entries whose cases are judged as they were saved, and reported each.
        startup: How the saved cases did. None until they are judged.
        causes: By an entry's id, the finding that was recognized in a failure which it does not describe.
    """

    def __init__(
        self, tracker: FindingTracker, others: Sequence[Entry], folder: Path, *, quick: bool, named: bool
    ) -> None:
        """Starts with the tracker's entries and `others`, which are of other targets.

        Unless those were `named`, or the replay is `quick`, they are screened like the cases of a run.
        `folder` is an empty one, for the counts that the jobs keep.
        """
        self.foreign = list(others) if quick or named else []
        screened = [] if quick or named else others
        plans = [entry.trial.lifted() for entry in screened if not entry.finding.is_planless]
        super().__init__(tracker, Listed(plans), range(len(plans)), skips_known=False, skips_refused=False)
        self.planless = [entry for entry in screened if entry.finding.is_planless]
        self.startup: Startup | None = None
        self.causes: dict[str, str] = {}
        self.entries_total = len(tracker.own) + len(others)
        self._quick = quick
        self._unchecked_entries: list[Entry] = []
        """In a quick replay, the entries whose failures are still to be compared with the known causes."""
        self._needs_background = False
        self._judged_at_start = SharedCount(folder / "judged")
        self._judged_later = 0
        self._verified_in_task = SharedCount(folder / "verified")
        self._verified_before = 0

    @property
    def entries_judged(self) -> int:
        """How many of `entries_total` have been judged, by running tasks too."""
        return self._judged_at_start.value + self._judged_later

    @property
    def cases_verified(self) -> int:
        """The right cases of the finished verifications, and of the one under way."""
        return self._verified_before + self._verified_in_task.value

    @property
    def has_work(self) -> bool:
        """Whether there is something for a further job to do."""
        if self._awaits_background or self._unchecked_entries:
            return not self.running and not self.report.problem
        return super().has_work

    @property
    def _awaits_background(self) -> bool:
        return self._needs_background and bool(self.tracker.unjudged)

    def start_task(self) -> Start:
        """Hands out the task that starts the target and judges the saved cases."""
        foreign = [Stored.of(entry) for entry in self.foreign]
        task = Start(self.tracker.spec, self.tracker.stored(), foreign, self._quick, self._judged_at_start)
        self.running.append(task)
        return task

    def _choose_task(self, shelved: int) -> Task | None:
        spec = self.tracker.spec
        if self._awaits_background:
            return Start(spec, [Stored.of(entry) for entry in self.tracker.unjudged], quick=self._quick)
        if self._unchecked_entries:
            entry = Stored.of(self._unchecked_entries.pop(0))
            return JudgePlanless(
                spec, entry, is_own=True, known=self._known(), turn=self._turn(), only_checks=True
            )
        task = super()._choose_task(shelved)
        if isinstance(task, Verify):
            explains = not self.tracker.unjudged
            return dataclasses.replace(task, explains=explains, verified=self._verified_in_task)
        return task

    def take(self, task: Task, result: TaskResult) -> None:
        """Records the result of a task that is done."""
        match task, result:
            case JudgePlanless(), EntryTriaged():
                self._take_judged(task, result)
            case Verify(), Verified():
                self._take_verified(task, result)
            case Screen(), _:
                self._judged_later += len(task.cases.numbers)
                super().take(task, result)
            case _:
                super().take(task, result)

    def open(self, startup: Startup) -> None:
        """Records how the saved cases did, or on the second call those of the background."""
        tracker = self.tracker
        if self.startup is not None:
            tracker.open_background(startup)
            return
        self.startup = startup
        super().open(startup)
        self._count_own_entries()
        failing = []
        for entry, verdict in zip(self.foreign, startup.foreign, strict=True):
            if verdict.failed:
                failing.append(entry)
            if self._quick or not verdict.failed:  # Any other is counted when it is explained.
                self.report.cases += 1
                self.report.count(verdict)
        results = tracker.results
        if self._quick:
            changed = [entry for entry in tracker.own if results[entry.finding.id] is Result.CHANGED]
            self._unchecked_entries = [*changed, *failing]
            self._needs_background = bool(self._unchecked_entries)
            tracker.unfinished.clear()
            tracker.unverified.clear()
        else:
            self.planless += failing
            has_follower = any(entry.finding.follows in results for entry in tracker.unjudged)
            may_have_remainder = has_follower and Result.PASSES in results.values()
            self._needs_background = bool(failing or tracker.unfinished or may_have_remainder)

    def close(self) -> None:
        """Ends the target's work. A quick replay calls nothing fixed."""
        if self._quick:
            self.tracker.notices.clear()  # Its report has a row for each case instead.
        else:
            super().close()

    def _count_own_entries(self) -> None:
        """Counts the cases of the target's own entries, which other campaigns leave out of their counts."""
        counts = Counter(self.tracker.results.values())
        self.report.cases += counts.total()
        self.report.passed += counts[Result.PASSES]
        self.report.mismatched += counts[Result.FAILS] + counts[Result.CHANGED]
        self.report.unsupported += counts[Result.DECLINED] + counts[Result.OUT_OF_REACH]
        for replay in self.startup.replays if self.startup else ():
            if replay.verdict.deliberate:
                self.report.unsupported -= 1
                self.report.count(replay.verdict)

    def _take_judged(self, task: JudgePlanless, result: EntryTriaged) -> None:
        if result.known_cause:
            self.causes[task.entry.finding.id] = result.known_cause
        elif result.discovery and result.discovery.finding.id in self.tracker.lines_of_stored:
            self.causes[task.entry.finding.id] = result.discovery.finding.id  # It is a further way to that.
        if task.only_checks:
            self.running.remove(task)
            self.report.add(result.tally)
            return
        if not task.is_own and not self.foreign:
            self._judged_later += 1
        super().take(task, result)

    def _take_verified(self, task: Verify, result: Verified) -> None:
        self._verified_in_task.reset()
        if result.verification:
            self._verified_before += result.verification.right
        elif not task.explains:  # It met a mismatch, and goes on when the background can explain that.
            self._needs_background = True
            self.tracker.unverified.insert(0, self.tracker.entries[task.entry.finding.id])
        super().take(task, result)
