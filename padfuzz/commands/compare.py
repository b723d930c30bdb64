"""`compare`: what a new build fixes, breaks and stops rewriting.

Both targets get the same cases. The old one's mismatches are explained first. Its findings are then the new
one's corpus, so a fix is verified and a remainder is named just as in a run. Last, each case that only
the old one got right is accounted for, whatever triage made of it.
"""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from padfuzz.campaign import lost_rewrites, pool, tasks
from padfuzz.campaign.engine import Campaign, Options, setup_for, versions
from padfuzz.campaign.notices import close
from padfuzz.campaign.pairs import Capped, Pairing, judge_pairs, left_alone_beside, rewrites_beside
from padfuzz.campaign.queue import TargetQueue
from padfuzz.campaign.regressions import Regression, Suspect, find_regressions
from padfuzz.campaign.replays import Result, Stored
from padfuzz.campaign.report import Comparison, Corner, FindingReport, Report, TargetReport
from padfuzz.campaign.session import TOO_SLOW
from padfuzz.campaign.sources import Drawn, Listed
from padfuzz.campaign.tracker import FindingTracker, line_for
from padfuzz.environments.spec import Spec
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.severity import worst
from padfuzz.judge.verdict import Status, Verdict
from padfuzz.model.opsets import NEWEST
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry, as_text
from padfuzz.targets.base import Role

_DRAWING_SHARE = 0.5  # of `--time`. The rest is about what explaining the mismatches takes.
_TASK_CASES, _SLOW_TASK_CASES = 64, 4  # About half a second's worth.
_NEWER_CASES = 64  # Drawn to look for opsets that only the old target reads. Several have each era's.
_T = TypeVar("_T")


class _Interrupted(Exception):
    pass


def _failing(tracker: FindingTracker) -> set[str]:
    return {id for id, line in tracker.lines.items() if line.status != "fixed"}


class _Comparer:
    def __init__(self, report: Comparison, specs: tuple[Spec, Spec], drawn: Drawn, options: Options) -> None:
        self.report, self.specs, self.options = report, specs, options
        self.setup, self.source = setup_for(specs, options), Capped(drawn, NEWEST)
        self.pairings: list[Pairing] = []
        self.started = time.time()
        self.max_opsets = [NEWEST, NEWEST]
        self.entries: dict[str, Entry] = {}
        """By id, the entry of each finding in the report."""

    def _now(self) -> Comparison:
        report, stop = self.report, self.options.stop
        report.seconds, report.interrupted = (
            round(time.time() - self.started, 2),
            bool(stop and stop.is_set()),
        )
        report.cases = report.targets[0].cases
        return report

    def _in_job(self, work: Callable[..., _T], *arguments: object) -> _T:
        """Does one piece of work where the targets are, which may be on a cluster. Raises _Interrupted."""
        with pool.opened(1, self.options.scheduler) as (executor, _):
            future = executor.submit(work, self.setup, *arguments)
            while not futures.wait([future], 0.2).done:
                if self._now().interrupted:
                    raise _Interrupted
            return future.result()

    def trial(self, index: int) -> Trial:
        return from_plan(self.source.plan(index, NEWEST), strict=self.options.strict)

    def draw(self, indices: range) -> Iterator[Report]:
        end = self.started + _DRAWING_SHARE * (self.options.seconds or math.inf)
        size = _SLOW_TASK_CASES if any(spec.info.slow for spec in self.specs) else _TASK_CASES
        with pool.opened(self.options.jobs, self.options.scheduler) as (executor, slots):
            starts = [executor.submit(tasks.start_target, self.setup, spec, []) for spec in self.specs]
            for target, start in zip(self.report.targets, starts, strict=True):
                target.version, target.role = start.result().version, start.result().role
            self.max_opsets = [start.result().max_opset for start in starts]
            self.source = self.source._replace(max_opset=min(self.max_opsets))
            running: set[futures.Future[Pairing]] = set()
            while not self._now().interrupted:
                while indices and len(running) < slots and (time.time() < end or not self.pairings):
                    running.add(executor.submit(judge_pairs, self.setup, self.source, indices[:size]))
                    indices = indices[size:]
                if not running:
                    break
                done, running = futures.wait(running, 0.2, futures.FIRST_COMPLETED)
                for future in done:
                    self.pairings.append(future.result())
                    for target, tally in zip(self.report.targets, future.result().tallies, strict=True):
                        target.add(tally)
                yield self._now()

    def explain(self, side: int, tracker: FindingTracker) -> Iterator[Report]:
        """To the end, whatever the time: a mismatch that is left unexplained may be what broke."""
        queue = TargetQueue(tracker, self.source, range(0), skips_known=False, skips_refused=False)
        queue.verdicts = {i: v for pairing in self.pairings for i, v in pairing.mismatches[side].items()}
        queue.unexplained, queue.report = sorted(queue.verdicts), self.report.targets[side]
        own = Report(command="compare")
        for _ in Campaign(own, [queue], self.options._replace(seconds=None)):
            yield self._now()
        self.report.notices += own.notices * side  # Those of the old one are about the corpus.

    def note_rewrites(self, old: FindingTracker) -> None:
        """Makes each entry say what the old target rewrites, since another build may have made the entry."""
        optimizes = self.report.targets[1].role == Role.OPTIMIZER
        entries = [e for e in old.entries.values() if optimizes or e.finding.passes]
        if not entries or self.report.targets[0].problem:
            return
        names = self._in_job(rewrites_beside, self.specs[0], list(map(Stored.of, entries)))
        for entry, rewrote in zip(entries, names, strict=True):
            entry.finding.rewrote = rewrote

    def _newly_wrong(self, old: FindingTracker, new: FindingTracker) -> set[str]:
        """The findings of only the new target, whose example the old one does not fail in that way."""
        stored = [Stored.of(new.entries[id]) for id in sorted(_failing(new) - _failing(old))]
        replays = self._in_job(tasks.start_target, self.specs[0], stored).replays if stored else []
        return {
            case.finding.id
            for case, replay in zip(stored, replays, strict=True)
            if replay.result is not Result.FAILS
        }

    def _at_lost_opsets(self) -> list[Suspect]:
        """Cases that the old target gets right at opsets which the new one does not read."""
        drawn, (old_max, new_max) = self.source.source, self.max_opsets
        if old_max <= new_max or self.report.opsets:  # Opsets that were asked for have been drawn.
            return []
        plans = [plan for i in range(_NEWER_CASES) if (plan := drawn.plan(i, old_max)).opset > new_max]
        pairing = self._in_job(judge_pairs, Listed(tuple(plans)), range(len(plans)))
        return [Suspect(plans[i], verdict) for i, verdict in pairing.spoilt.items()]

    def _is_new_refusal(self, verdict: Verdict) -> bool:
        """Whether only the new target gives this reason. One for slowness is padfuzz's, not a target's."""
        stated = verdict.status is Status.UNSUPPORTED and verdict.message != TOO_SLOW.message
        return stated and verdict.message not in self.report.targets[0].refusals

    def _suspects(self, old: FindingTracker, new: FindingTracker) -> list[Suspect]:
        """Every case that only the old target got right, drawn or from the corpus."""
        causes = {index: id for id in _failing(new) for index in new.cases[id]}
        suspects = [
            Suspect(
                self.source.plan(index, NEWEST),
                verdict,
                causes.get(index, ""),
                index,
                self._is_new_refusal(verdict),
            )
            for pairing in self.pairings
            for index, verdict in pairing.spoilt.items()
        ]
        for entry in old.own:
            id = entry.finding.id
            right_before = old.results.get(id) in (Result.PASSES, Result.OUT_OF_REACH)
            if right_before and id in new.entries and new.results.get(id) is not Result.PASSES:
                suspects.append(Suspect(Stored.of(entry), cause=id))
        return suspects + self._at_lost_opsets()

    def _line_of(self, regression: Regression, new: FindingTracker) -> FindingReport:
        if regression.finding:
            entry = Entry.in_memory(new.corpus.folder, regression.finding, regression.files)
            entry = self.entries.setdefault(entry.finding.id, entry)
            line = line_for(entry, new.spec, new.version, "new")
            numbers = [suspect.number + 1 for suspect in regression.suspects if suspect.number is not None]
            line.hits, line.first_case = len(regression.suspects), min(numbers, default=None)
            return replace(line, severity=regression.severity)
        id = regression.suspects[0].cause
        if id in _failing(new):
            line = replace(new.lines[id], remark="it was wrong before, and now is on cases that were right")
            return replace(line, status="new", severity=worst(line.severity, regression.severity))
        line = line_for(self.entries[id], new.spec, new.version, "new")
        remark = f"its case was right, and now is not: {regression.message}"
        return replace(line, remark=remark, severity=regression.severity, hits=1)

    def _count_as_wrong(self, suspect: Suspect) -> None:
        """A refusal of what was right is no gap, so the report must not list it as one."""
        target, verdict = self.report.targets[1], suspect.verdict
        if suspect.number is None or verdict is None or verdict.failed:
            return
        setattr(target, verdict.status, getattr(target, verdict.status) - 1)
        target.mismatched += 1
        target.refusals.pop(verdict.message, None)

    def _broken(self, old: FindingTracker, new: FindingTracker) -> dict[str, FindingReport]:
        broken = {id: replace(new.lines[id], status="new", remark="") for id in self._newly_wrong(old, new)}
        suspects = [suspect for suspect in self._suspects(old, new) if suspect.cause not in broken]
        for regression in self._in_job(find_regressions, suspects, self.report.opsets) if suspects else ():
            line = self._line_of(regression, new)
            if twin := broken.get(line.id):
                line.hits += twin.hits
                line.severity = worst(line.severity, twin.severity)
            broken[line.id], self.report.graphs[line.id] = line, regression.graph
            for suspect in regression.suspects:
                self._count_as_wrong(suspect)
        return broken

    def sort_findings(self, old: FindingTracker, new: FindingTracker) -> None:
        report, was_wrong = self.report, _failing(old)
        self.entries = old.entries | new.entries
        broken = self._broken(old, new)
        report.broken = list(broken.values())
        for id, line in new.lines.items():
            if id in broken:
                continue
            if line.status != "fixed":
                report.still_wrong.append(replace(line, status="known"))
            elif id in was_wrong:
                report.fixed.append(replace(line, hits=old.lines[id].hits))
        for id in sorted(was_wrong - new.lines.keys() - broken.keys()):
            line = replace(old.lines[id], spec=new.spec.text, version=new.version, status="known", hits=0)
            report.still_wrong.append(replace(line, remark="not shown to be fixed"))
        for lines in (report.broken, report.still_wrong, report.fixed):
            lines.sort(key=lambda line: (line.severity.rank, -line.hits, line.id))
        report.findings = [*report.broken, *report.still_wrong, *report.fixed]
        for line in report.findings:
            report.graphs.setdefault(line.id, as_text(self.entries[line.id].trial.model))

    def list_lost_rewrites(self, old: FindingTracker, new: FindingTracker) -> None:
        """Those among the drawn cases, and those that the verification of a fix has reported."""
        triggers = [old.entries[id].finding.trigger for id in _failing(old)]
        drawn = map(self.trial, sorted(i for pairing in self.pairings for i in pairing.left_alone))
        kept = sum((pairing.kept for pairing in self.pairings), Counter[str]())
        trials = lost_rewrites.not_the_price_of_a_fix(list(drawn), kept, triggers)
        if fixes := [Stored.of(new.entries[id]) for id, line in new.lines.items() if line.rewrite_lost]:
            trials += map(from_plan, self._in_job(left_alone_beside, self.specs[1], fixes))
        self.report.rewrites_lost = lost_rewrites.by_ops(trials)

    def list_corners(self) -> None:
        corners = Counter(corner for pairing in self.pairings for corner in pairing.corners)
        self.report.corners_changed = [Corner(*corner, cases) for corner, cases in sorted(corners.items())]


def _save(corpus: Corpus, lines: list[FindingReport], entries: dict[str, Entry]) -> None:
    """As they were found. No history is written, since a pull request may never be merged."""
    for line in lines:
        if (entry := entries[line.id]).unsaved:
            line.path = str(corpus.add(entry.finding, entry.files()).folder)


def compare(
    specs: tuple[Spec, Spec],
    corpus: Corpus | None,
    source: Drawn,
    indices: range,
    report: Comparison,
    options: Options,
) -> Iterator[Report]:
    """Raises PadfuzzError if a target cannot be started."""
    source.plan(0, NEWEST)  # A bad op or opset is reported now, not by a job.
    for spec in specs if not options.scheduler else ():
        spec.interpreter()  # Installing a release is not on the clock.
    if corpus:
        corpus.prepare()
    scratch, known = (
        Corpus(corpus.folder if corpus else Path(), read_only=True),
        corpus.entries() if corpus else [],
    )
    report.seed, report.strict, report.versions = source.seed, options.strict, versions()
    report.ops, report.opsets, report.patterns = sorted(source.ops), [*source.opsets], [*source.patterns]
    report.targets = [TargetReport(name=spec.name, spec=spec.text) for spec in specs]
    comparer, names = _Comparer(report, specs, source, options), [spec.name for spec in specs]
    yield from comparer.draw(indices)
    old = FindingTracker(scratch, known, specs[0], names)
    yield from comparer.explain(0, old)
    with suppress(_Interrupted):
        comparer.note_rewrites(old)
        new = FindingTracker(scratch, list(old.entries.values()), specs[1], names)
        yield from comparer.explain(1, new)
        if not report.interrupted and not any(target.problem for target in report.targets):
            comparer.sort_findings(old, new)
            comparer.list_lost_rewrites(old, new)
            comparer.list_corners()
    if report.interrupted:
        report.targets[1].problem = "The comparison was interrupted, so it says nothing."
    if corpus:
        _save(corpus, report.findings, comparer.entries)
    yield close(report)
