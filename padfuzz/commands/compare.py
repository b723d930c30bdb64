"""`compare`: what a new build fixes, breaks and stops rewriting.

Both targets get the same cases. The old one's mismatches are explained first. Its findings are then the new
one's corpus, so a fix is verified, and what it left is named, just as in a run. Last, each case that only
the old one got right is accounted for, whatever triage made of it.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from padfuzz.campaign import pool
from padfuzz.campaign.comparison import lost_rewrites
from padfuzz.campaign.comparison.pairs import (
    Pairing,
    judge_pairs,
    left_alone_near_entries,
    rewrites_near_entries,
)
from padfuzz.campaign.comparison.regressions import Suspect
from padfuzz.campaign.comparison.sorting import FindingSorter, failing_ids
from padfuzz.campaign.conclusions import close
from padfuzz.campaign.engine import POLL_SECONDS, Campaign, Options, install_targets, setup_for, versions
from padfuzz.campaign.recipes import opset_in, trial_of
from padfuzz.campaign.replays import Stored
from padfuzz.campaign.report import Comparison, FindingReport, ReadingChange, Report, TargetReport
from padfuzz.campaign.schedule.queue import TargetQueue
from padfuzz.campaign.sources import Cases, Drawn, Source
from padfuzz.campaign.tasks import Startup, start_target
from padfuzz.campaign.tasks.cases import FailedCase
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.commands.like import NO_LIKES, LikePaths, source_for
from padfuzz.environments.spec import Spec
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.targets.base import Role

_DRAWING_SHARE = 0.5  # of `--time`. The rest is about what explaining the mismatches takes.
# The cases in one task, which take about half a second.
_TASK_CASES = 64
_SLOW_TASK_CASES = 4
_LOST_OPSET_CASES = 64  # Drawn to find opsets that only the old target reads. A few get the newest.
_T = TypeVar("_T")


def compare(
    specs: tuple[Spec, Spec],
    corpus: Corpus | None,
    drawn: Drawn,
    numbers: range,
    report: Comparison,
    options: Options,
    likes: LikePaths = NO_LIKES,
) -> Iterator[Report]:
    """Compares an old and a new target on these numbered cases, and yields `report` as it is filled in.

    Raises PadfuzzError if a target cannot be started.
    """
    old_spec, new_spec = specs
    names = [old_spec.name, new_spec.name]
    known = corpus.entries() if corpus else []
    source = source_for(report, drawn, likes, known, names)
    install_targets(specs, options)
    # The trackers write nothing: the findings are saved at the end, and only if there is a corpus.
    scratch = Corpus(corpus.folder if corpus else Path(), read_only=True)
    if corpus:
        corpus.prepare()
    report.strict = options.strict
    report.versions = versions()
    report.targets = [TargetReport(name=spec.name, spec=spec.text) for spec in specs]
    comparer = _Comparer(report, specs, source, options)
    yield from comparer.draw(numbers)
    old = FindingTracker(scratch, known, old_spec, names)
    yield from comparer.explain_old(old)
    entries: dict[str, Entry] = {}
    with suppress(_Interrupted):
        comparer.note_rewrites(old)
        new = FindingTracker(scratch, list(old.entries.values()), new_spec, names)
        yield from comparer.explain_new(new)
        if not report.interrupted and not any(target.problem for target in report.targets):
            entries = comparer.sort_findings(old, new)
            comparer.list_lost_rewrites(old, new)
            comparer.list_changed_readings()
    if report.interrupted:
        report.targets[1].problem = "The comparison was interrupted, so it says nothing."
    if corpus:
        _save(corpus, report.findings, entries)
    yield close(report)


def _save(corpus: Corpus, lines: list[FindingReport], entries: dict[str, Entry]) -> None:
    """Adds the findings that the corpus lacks. No history is written: a pull request may never be merged."""
    for line in lines:
        entry = entries[line.id]
        if entry.unsaved:
            line.path = str(corpus.add(entry.finding, entry.files()).folder)


class _Interrupted(Exception):
    """The user has asked the comparison to stop."""


class _Comparer:
    """The stages of one comparison, in the order in which `compare` calls them."""

    def __init__(
        self, report: Comparison, specs: tuple[Spec, Spec], source: Source, options: Options
    ) -> None:
        self._report = report
        self._specs = specs
        self._source = source
        self._options = options
        self._setup = setup_for(specs, options)
        self._started = time.time()
        self._startups: list[Startup] = []
        self._pairings: list[Pairing] = []

    def draw(self, numbers: range) -> Iterator[Report]:
        """Starts both targets, and judges these cases on both until the time for that is up."""
        options = self._options
        end = self._started + _DRAWING_SHARE * options.time_limit
        size = _SLOW_TASK_CASES if any(spec.info.slow for spec in self._specs) else _TASK_CASES
        todo = Cases(self._source, numbers)
        with pool.opened(options.jobs, options.scheduler) as (executor, slots):
            self._start_targets(executor)
            running: set[futures.Future[Pairing]] = set()
            while not self._updated_report().interrupted:
                # However short the time is, some cases are judged.
                has_time = time.time() < end or not self._pairings
                while has_time and todo.numbers and len(running) < slots:
                    cases, todo = todo.split(size)
                    running.add(executor.submit(judge_pairs, self._setup, cases))
                if not running:
                    break
                done, running = futures.wait(running, POLL_SECONDS, futures.FIRST_COMPLETED)
                for future in done:
                    pairing = future.result()
                    self._pairings.append(pairing)
                    self._report.targets[0].add(pairing.old.tally)
                    self._report.targets[1].add(pairing.new.tally)
                yield self._updated_report()

    def explain_old(self, tracker: FindingTracker) -> Iterator[Report]:
        """Explains the old target's mismatches. Its notices are about the corpus, and are dropped."""
        mismatches = [case for pairing in self._pairings for case in pairing.old.mismatches]
        yield from self._explain(tracker, mismatches, self._report.targets[0])

    def note_rewrites(self, old: FindingTracker) -> None:
        """Makes each entry say what the old target rewrites, since another build may have made the entry."""
        old_target, new_target = self._report.targets
        entries = list(old.entries.values())
        if new_target.role != Role.OPTIMIZER:
            entries = [entry for entry in entries if entry.finding.passes]
        if not entries or old_target.problem:
            return
        names = self._in_job(rewrites_near_entries, old.spec, [Stored.of(entry) for entry in entries])
        for entry, rewrote in zip(entries, names, strict=True):
            entry.finding.rewrote = rewrote

    def explain_new(self, tracker: FindingTracker) -> Iterator[Report]:
        """Explains the new target's mismatches, and verifies what it has fixed."""
        mismatches = [case for pairing in self._pairings for case in pairing.new.mismatches]
        yield from self._explain(tracker, mismatches, self._report.targets[1])
        self._report.notices += tracker.notices

    def sort_findings(self, old: FindingTracker, new: FindingTracker) -> dict[str, Entry]:
        """Lists what is broken, fixed and still wrong. Returns the entry of each finding, by id."""
        sorter = FindingSorter(self._report, old, new, self._in_job)
        only_old_right = [case for pairing in self._pairings for case in pairing.only_old_right]
        sorter.sort(only_old_right, self._suspects_at_lost_opsets())
        return sorter.entries

    def list_lost_rewrites(self, old: FindingTracker, new: FindingTracker) -> None:
        """Lists the lost rewrites: those among the drawn cases, and those that verifying a fix showed."""
        left_alone = []
        kept = Counter[str]()
        for pairing in self._pairings:
            left_alone += [trial_of(recipe, strict=self._options.strict) for recipe in pairing.left_alone]
            kept += pairing.kept
        triggers = [old.entries[finding_id].finding.trigger for finding_id in failing_ids(old)]
        lost = lost_rewrites.not_excused_by_a_fix(left_alone, kept, triggers)
        fixes = [Stored.of(new.entries[line.id]) for line in new.lines.values() if line.rewrite_lost]
        if fixes:
            lost += [trial_of(plan) for plan in self._in_job(left_alone_near_entries, new.spec, fixes)]
        self._report.rewrites_lost = lost_rewrites.by_ops(lost)

    def list_changed_readings(self) -> None:
        """Lists the ambiguities of the spec in which the new target takes another side."""
        counts = Counter(change for pairing in self._pairings for change in pairing.different_answers)
        self._report.corners_changed = [
            ReadingChange(change.ambiguity, change.old, change.new, cases)
            for change, cases in sorted(counts.items())
        ]

    def _start_targets(self, executor: futures.Executor) -> None:
        starts = [executor.submit(start_target, self._setup, spec, []) for spec in self._specs]
        self._startups = [start.result() for start in starts]
        for target, startup in zip(self._report.targets, self._startups, strict=True):
            target.version = startup.version
            target.role = startup.role

    def _explain(
        self, tracker: FindingTracker, mismatches: list[FailedCase], target: TargetReport
    ) -> Iterator[Report]:
        """Runs a campaign with no new cases and no time limit: any mismatch left out may be what broke."""
        queue = TargetQueue(
            tracker, self._source, range(0), skips_known=False, skips_refused=False, report=target
        )
        queue.waiting.add_last(sorted(mismatches, key=lambda case: case.number))
        for _ in Campaign(Report(command="compare"), [queue], self._options._replace(seconds=None)):
            yield self._updated_report()

    def _suspects_at_lost_opsets(self) -> list[Suspect]:
        """Returns cases that the old target gets right at opsets which the new one does not read."""
        old_max, new_max = (startup.max_opset for startup in self._startups)
        if old_max <= new_max or self._report.opsets:  # Opsets that were asked for have been drawn.
            return []
        drawn = Cases(self._source, range(_LOST_OPSET_CASES)).each(old_max)
        too_new = {number: recipe for number, recipe, *_ in drawn if recipe and opset_in(recipe) > new_max}
        pairing = self._in_job(judge_pairs, Cases.given(too_new))
        return [Suspect(case.recipe, case.verdict) for case in pairing.only_old_right]

    def _in_job(self, work: Callable[..., _T], *arguments: object) -> _T:
        """Calls `work(setup, *arguments)` where the targets are, maybe on a cluster. Raises _Interrupted."""
        with pool.opened(1, self._options.scheduler) as (executor, _):
            future = executor.submit(work, self._setup, *arguments)
            while not futures.wait([future], POLL_SECONDS).done:
                if self._updated_report().interrupted:
                    raise _Interrupted
            return future.result()

    def _updated_report(self) -> Comparison:
        report = self._report
        report.seconds = round(time.time() - self._started, 2)
        report.interrupted = self._options.is_stopped
        report.cases = report.targets[0].cases
        return report
