"""One target's progress through a campaign's cases. Each goes at its own pace."""

from __future__ import annotations

import math
from collections import Counter, defaultdict

from padfuzz.campaign.pacing import LARGEST_TASK, TASK_SECONDS, Clock, Pacing
from padfuzz.campaign.replays import Result, Stored
from padfuzz.campaign.report import TargetReport
from padfuzz.campaign.sources import Listed, Source
from padfuzz.campaign.tasks import Discovery, Outcome, Startup, Task, Unexplained, count_fault
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.errors import PadfuzzError
from padfuzz.interpreter.trial import from_plan
from padfuzz.judge.verdict import Kind, Status, Verdict, family
from padfuzz.model.opsets import NEWEST
from padfuzz.store.entry import Entry, Finding
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.unlearnt import OUT_OF_TIME
from padfuzz.triage.unsteady import may_be_the_machine

_MOST_WAITING = 2 * LARGEST_TASK  # With so many mismatches unexplained, no further case is drawn.
_MISMATCHES_PER_TASK = 16
_CHECKS_PER_TASK = 128  # A check takes a few questions, and an explanation hundreds.
_SLOW_LATENCY = 0.02  # seconds a case. From here on an explanation is worth not waiting for.
_HEAD_START = 16.0
_ENOUGH_HITS = 25
_MOST_SLIPS = 3  # A case seldom holds more faults than this.
_MOST_ROUNDS = 12  # A verification starts again after each cause that it finds.


def _could_be(known: Cause, finding: Finding) -> bool:
    return family(known.kind) == family(finding.kind) or bool(
        set(known.trigger.ops) & set(finding.trigger.ops)
    )


class TargetQueue:
    def __init__(
        self,
        tracker: FindingTracker,
        source: Source,
        indices: range,
        *,
        skips_known: bool,
        skips_refused: bool,
        saves_early: bool = False,
    ) -> None:
        """With `saves_early`, a mismatch is saved unexplained if the target is slow, or time runs out."""
        self.tracker, self.source, self.skips_known, self.skips_refused = (
            tracker,
            source,
            skips_known,
            skips_refused,
        )
        self.report = TargetReport(name=tracker.spec.name, spec=tracker.spec.text)
        self.todo = [indices] if indices else []
        self.unexplained: list[int] = []
        self.verdicts: dict[int, Verdict] = {}
        """What was seen of the unexplained ones."""
        self.planless: list[Entry] = []
        """Other targets' entries that are still to be judged, and have no plan to be a numbered case."""
        self.running: list[Task] = []
        self.ready = False
        self.seconds_left = math.inf
        """The time that it can still expect to get."""
        self.clock = Clock()
        self._max_opset = NEWEST
        self._checked: set[int] = set()
        """The unexplained mismatches that none of the causes known by now accounts for."""
        self._saves_the_rest = saves_early
        self._pacing, self._saves_early = Pacing(tracker.spec.info), saves_early
        self._saved_early: tuple[int, str] | None = None
        """The number of the case, and the id of its provisional entry."""
        self._looks: dict[int, str] = {}
        self._looked_at = Counter[str]()
        self._finishing: dict[int, Entry] = {}
        self._rounds = Counter[str]()
        self._led_to = defaultdict[int | str, set[str]](set)
        """By the number of a case or the id of a provisional entry, the causes that it has led to."""

    def open(self, startup: Startup) -> None:
        self.report.version, self.report.role = startup.version, startup.role
        self.report.device = startup.device
        self.tracker.open(startup)
        self.ready, self._max_opset = True, startup.max_opset
        self._pacing.latency = startup.latency
        self._saves_early &= self.tracker.spec.info.slow or startup.latency > _SLOW_LATENCY
        if startup.role == Role.OPTIMIZER and not self.tracker.spec.arguments:
            self._pacing.size = 128  # Enough to have a choice of what to explain first.

    @property
    def _explaining(self) -> bool:
        """Two jobs that explain one target's mismatches at once would mostly explain the same cause."""
        return any(not task.counted for task in self.running)

    @property
    def has_work(self) -> bool:
        tracker = self.tracker
        entries = self.planless or tracker.unfinished or tracker.unverified
        waiting = (self.unexplained or entries) and not self._explaining
        return self.ready and not self.report.problem and bool(waiting or self._can_draw)

    @property
    def _can_draw(self) -> bool:
        waiting = len(self.unexplained)
        return bool(self.todo) and waiting <= _MOST_WAITING and self._pacing.may_draw(self.clock, waiting)

    @property
    def checking_seconds(self) -> float:
        """About how long it would take to check the waiting mismatches against the known causes."""
        return self._pacing.checking_seconds(len(self._unchecked()))

    def _unchecked(self) -> list[int]:
        known = self.tracker.causes or self.tracker.unsteady
        return [index for index in self.unexplained if index not in self._checked] if known else []

    @property
    def _may_explain(self) -> bool:
        """Under a time limit triage takes turns with drawing, as long as there is anything to draw."""
        timed = self.seconds_left < math.inf
        return not (timed and self._can_draw) or self._pacing.may_explain(self.seconds_left)

    def _next_mismatches(self) -> list[int]:
        """Under a time limit, those unlike the ones looked into so far come first, one of each look."""
        if self.seconds_left < math.inf:
            turns, counts = dict[int, int](), self._looked_at.copy()
            for index in self.unexplained:
                turns[index] = counts[look := self._looks.get(index, "")]
                counts[look] += 1
            self.unexplained.sort(key=turns.__getitem__)
        early = [index for index in self.unexplained if self._saved_early and index == self._saved_early[0]]
        return early or self.unexplained[:_MISMATCHES_PER_TASK]

    def _with_mismatches(self, task: Task, indices: list[int]) -> Task:
        self.unexplained = [index for index in self.unexplained if index not in indices]
        return task._replace(indices=indices, verdicts=[self.verdicts.get(index) for index in indices])

    @property
    def share(self) -> float:
        """The time that it has had, so that a slow target gets no more than a fast one."""
        seconds = self.report.seconds + TASK_SECONDS * len(self.running)
        # An optimizer is tested only by the few cases that it rewrites, so in a short run it gets more.
        return seconds - min(0.8 * seconds, _HEAD_START) * (self.report.role == Role.OPTIMIZER)

    def next_task(self) -> Task | None:
        tracker = self.tracker
        task = Task(
            tracker.spec, self.source, (), list(tracker.causes), False, unsteady=list(tracker.unsteady)
        )
        task = task._replace(closing=self.clock.closing)
        explains = self._may_explain
        turn = self._pacing.turn(self.seconds_left if self._can_draw else math.inf)
        free = explains and not self._explaining
        covered = tracker.covered() if self._saves_early and not self._saved_early else None
        if self.clock.is_closing:
            if not (unchecked := self._unchecked()):
                return None
            task = self._with_mismatches(task, unchecked[:_CHECKS_PER_TASK])
            task = task._replace(explains=False, checks=True)
        elif tracker.unfinished and free:
            entry = tracker.unfinished.pop()
            if entry.finding.is_planless:
                task = task._replace(planless=Stored.of(entry), turn=turn)
            else:
                source = Listed((entry.trial.lifted(),))
                task = task._replace(source=source, indices=[0], strict=entry.finding.strict, turn=turn)
            self._finishing[id(task)] = entry
        elif self.planless and free:
            task = task._replace(planless=Stored.of(self.planless.pop()), turn=turn)
        elif self.unexplained and free:
            task = self._with_mismatches(task, self._next_mismatches())._replace(covered=covered, turn=turn)
        elif tracker.unverified and not self._explaining:
            task = task._replace(source=Listed(()), verifies=Stored.of(tracker.unverified.pop(0)))
        elif self.todo and self._pacing.may_draw(self.clock, len(self.unexplained)):
            first, size = self.todo.pop(0), self._pacing.size
            self.todo[:0] = [first[size:]] if first[size:] else []
            avoid = self._saturated() if self.skips_known else []
            task = task._replace(
                indices=first[:size],
                counted=True,
                skips_refused=self.skips_refused,
                avoid=avoid,
                explains=explains and not self._saved_early,
                covered=covered,
                turn=turn,
            )
        else:
            return None
        self.running.append(task)
        return task

    def _saturated(self) -> list[Cause]:
        """Looking for a known trigger costs time too, so it is done only where it saves more."""
        saturated, report = self.tracker.saturated(_ENOUGH_HITS), self.report
        worth_it = self.tracker.spec.info.slow or report.seconds > (report.cases - report.skipped) / 1000
        return (
            saturated
            if self.skips_refused and worth_it
            else [cause for cause in saturated if cause.kind == Kind.HANG]
        )

    def give_back(self, task: Task) -> None:
        """The task was not done."""
        self.running = [other for other in self.running if other is not task]
        if isinstance(task.indices, range):
            self.todo.insert(0, task.indices)
        elif self._finishing.pop(id(task), None) is None:
            self.unexplained += task.indices

    def take(self, task: Task, outcome: Outcome) -> None:
        self.running = [other for other in self.running if other is not task]
        self.report.add(outcome.tally)
        self._pacing.note(outcome.tally, self.seconds_left, len(outcome.looks) - len(outcome.left))
        tracker, hits, left, found = self.tracker, outcome.hits, list(outcome.left), outcome.discovery
        if (entry := self._finishing.pop(id(task), None)) or task.verifies or task.planless:
            return self._take_for_entry(task, outcome, entry)
        hits = hits + [(found.case, self._add(found)) for found in outcome.batched]
        hits += [(case.case, self._save_unexplained(case)) for case in outcome.unexplained]
        self.verdicts |= outcome.seen
        if task.checks and len(task.known) == len(tracker.causes):
            self._checked.update(outcome.left)
        self._looks |= outcome.looks
        cut_off = outcome.cut_off
        if found and found.early:
            self._save_early(found)
        elif found and self._may_repeat(found):
            left, cut_off = [found.case, *left], found.case
        elif found:
            # Another job may meanwhile have explained the same cause from another side. Then look again.
            meanwhile = tracker.causes[len(task.known) :]
            fresh = found.finding.id not in tracker.lines and not found.finding.provisional
            if fresh and not found.finding.unsteady and any(_could_be(c, found.finding) for c in meanwhile):
                left = [found.case, *left]
            elif self._is_last_word(found.case, found, cause_id := self._add(found)):
                hits = [*hits, (found.case, cause_id)]
            else:
                left = [found.case, *left]
        if cut_off is not None:
            hits, left = self._set_aside(cut_off, hits, left)
        for index, cause_id in hits:
            tracker.hit(cause_id, index)
        self.unexplained = self.unexplained + left if task.counted else left + self.unexplained
        for index in outcome.looks.keys() - left:
            look = self._looks.pop(index)
            del self.verdicts[index]
            if task.explains:
                self._looked_at[look] += 1
        if self._saved_early and self._saved_early[0] in outcome.looks.keys() - left:
            if self._saved_early not in hits:
                tracker.withdraw(self._saved_early[1], dict(hits).get(self._saved_early[0]))
            self._saved_early = None
        return None

    def _add(self, found: Discovery, changed: Entry | None = None) -> str:
        """Filing a discovery is the last part of explaining it, and padfuzz may fail there too."""
        self._checked.clear()
        try:
            return self.tracker.add(found, changed)
        except PadfuzzError:
            raise
        except Exception as error:
            finding, why = found.finding, count_fault(self.report, error)
            trial = Entry.in_memory(self.tracker.corpus.folder, finding, found.files).trial
            verdict = Verdict(Status.MISMATCHED, finding.kind, finding.message, finding.signature)
            return self.tracker.save_unexplained(Mismatch(trial, verdict), why)

    def _is_last_word(self, case: int | str, found: Discovery, id: str) -> bool:
        """Whether a case counts as a hit of the cause that it has led to, with no further check.

        Reduction can slip from one fault to another, so the case has to be recognized like any other. If it
        is not, it is reduced again, this time clear of that cause.
        """
        earlier = self._led_to[case]
        repeated = id in earlier
        earlier.add(id)
        return not found.finding.learnt or repeated or len(earlier) >= _MOST_SLIPS

    def _save_unexplained(self, case: Unexplained) -> str:
        trial = case.example.trial(strict=case.strict)
        return self.tracker.save_unexplained(Mismatch(trial, case.verdict), case.why)

    def save_the_rest(self, *, strict: bool) -> None:
        """At the end of a run's time, saves the mismatches that still wait as provisional findings."""
        if not self._saves_the_rest:
            return
        saved, rest = dict[str, str](), []
        for index in self.unexplained:
            verdict, look = self.verdicts.get(index), self._looks.get(index, str(index))
            if verdict is None or may_be_the_machine(verdict):
                rest.append(index)
                continue
            if look not in saved:
                trial = from_plan(self.source.plan(index, self._max_opset), strict=strict)
                saved[look] = self.tracker.save_unexplained(Mismatch(trial, verdict), OUT_OF_TIME)
            self.tracker.hit(saved[look], index)
        if count := len(self.unexplained) - len(rest):
            self.tracker.notices.append(
                f"{self.report.spec}: time ran out before {count} of its mismatches were explained, "
                "so one of each kind and op is saved as it is."
            )
        self.unexplained = rest

    def _may_repeat(self, found: Discovery) -> bool:
        """Whether it is not explained, and of the kind and op of another case's finding."""
        finding, own = found.finding, self._saved_early and self._saved_early[0] == found.case
        traits = {(family(finding.kind), step.ops[0]) for step in finding.trigger.steps}
        return finding.provisional and not own and not traits.isdisjoint(self.tracker.covered())

    def _set_aside(
        self, index: int, hits: list[tuple[int, str]], left: list[int]
    ) -> tuple[list[tuple[int, str]], list[int]]:
        """A mismatch that outlasted its turn stays provisional if it was saved. Else its like go last."""
        self._looked_at[self._looks[index]] += _MOST_WAITING
        if self._saved_early and self._saved_early[0] == index:
            return [*hits, self._saved_early], [other for other in left if other != index]
        return hits, left

    def _save_early(self, found: Discovery) -> None:
        """One at a time, since two that are not explained may well have one cause."""
        if not self._saved_early and found.finding.id not in self.tracker.entries:
            self._saved_early = found.case, self.tracker.add(found)

    def _take_for_entry(self, task: Task, outcome: Outcome, unfinished: Entry | None) -> None:
        """These cases are not the campaign's own, so they count as nobody's hits."""
        tracker, causes = self.tracker, [cause_id for _, cause_id in outcome.hits]
        changed = (
            unfinished if unfinished and tracker.results[unfinished.finding.id] is Result.CHANGED else None
        )
        # A provisional entry that still cannot be explained stays as it is.
        stays = unfinished is not None and changed is None
        if outcome.discovery and not (stays and outcome.discovery.finding.provisional):
            new = self._add(outcome.discovery, changed)
            if unfinished and stays and not self._is_last_word(unfinished.finding.id, outcome.discovery, new):
                tracker.unfinished.append(unfinished)
            else:
                causes.append(new)
        if not unfinished:
            causes += map(self._save_unexplained, outcome.unexplained)
        for cause_id in causes:
            tracker.hit(cause_id, None)
            if unfinished:
                tracker.settle(unfinished, cause_id)
        if task.verifies:
            id = task.verifies.finding.id
            self._rounds[id] += 1
            if outcome.verification:
                tracker.verifications[id] = outcome.verification
            elif outcome.discovery and self._rounds[id] < _MOST_ROUNDS:
                tracker.unverified.insert(0, tracker.entries[id])
