"""`compare`: what a new build fixes, breaks and stops rewriting.

Both targets get the same cases. The old one's mismatches are explained first. Its findings are then the new
one's corpus, so a fix is verified and a remainder is named just as in a run.
"""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent import futures
from pathlib import Path

from msgspec.structs import replace

from padfuzz.campaign import pool, tasks
from padfuzz.campaign.engine import Campaign, Options, setup_for, versions
from padfuzz.campaign.notices import close
from padfuzz.campaign.pairs import Capped, Pairing, judge_pairs
from padfuzz.campaign.queue import TargetQueue
from padfuzz.campaign.replays import Result, Stored
from padfuzz.campaign.report import Comparison, Corner, FindingReport, LostRewrite, Report, TargetReport
from padfuzz.campaign.sources import Drawn
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.environments.spec import Spec
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.model.opsets import NEWEST
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import KERNEL
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry, Finding, as_text
from padfuzz.triage.cause import Key
from padfuzz.triage.location import locations

_DRAWING_SHARE = 0.5  # of `--time`. The rest is about what explaining the mismatches takes.
_TASK_CASES, _SLOW_TASK_CASES = 64, 4  # About half a second's worth.
_WITNESSES = 3  # cases of a cause that are tried on the old target again


def _decides_the_rewrite(key: Key) -> bool:
    """A fault may be harmless for some data or sizes, and a right fix gives the rewrite up all the same."""
    return bool(key.feature.write) and key.feature.sort is not Sort.CIRCUMSTANCE and key.feature is not KERNEL


class _Comparer:
    def __init__(self, report: Comparison, specs: tuple[Spec, Spec], drawn: Drawn, options: Options) -> None:
        self.report, self.specs, self.options = report, specs, options
        self.setup, self.source = setup_for(specs, options), Capped(drawn, NEWEST)
        self.pairings: list[Pairing] = []
        self.started = time.time()

    def _now(self) -> Comparison:
        report, stop = self.report, self.options.stop
        report.seconds, report.interrupted = (
            round(time.time() - self.started, 2),
            bool(stop and stop.is_set()),
        )
        report.cases = report.targets[0].cases
        return report

    def trial(self, index: int) -> Trial:
        return from_plan(self.source.plan(index, NEWEST), strict=self.options.strict)

    def draw(self, indices: range) -> Iterator[Report]:
        end = self.started + _DRAWING_SHARE * (self.options.seconds or math.inf)
        size = _SLOW_TASK_CASES if any(spec.info.slow for spec in self.specs) else _TASK_CASES
        with pool.opened(self.options.jobs, self.options.scheduler) as (executor, slots):
            starts = [executor.submit(tasks.start_target, self.setup, spec, []) for spec in self.specs]
            for target, start in zip(self.report.targets, starts, strict=True):
                target.version, target.role = start.result().version, start.result().role
            self.source = self.source._replace(max_opset=min(start.result().max_opset for start in starts))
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

    def newly_wrong(self, new: FindingTracker, was_wrong: set[str]) -> set[str]:
        """The new target's findings of which the old one is free, in the example or in a drawn case."""
        spoilt = {index for pairing in self.pairings for index in pairing.spoilt}
        stored: list[Stored] = []
        for id in (id for id, line in new.lines.items() if line.status != "fixed"):
            entry = new.entries[id]
            cases = [] if id in was_wrong else [Stored.of(entry)]
            steady_or_new = not entry.finding.unsteady or id not in was_wrong
            for trial in map(
                self.trial, sorted(spoilt.intersection(new.cases[id]))[:_WITNESSES] * steady_or_new
            ):
                cases.append(Stored(entry.finding, trial.model, trial.case.inputs))
            stored += cases
        if not stored:
            return set()
        with pool.opened(self.options.jobs, self.options.scheduler) as (executor, _):
            replays = executor.submit(tasks.start_target, self.setup, self.specs[0], stored).result().replays
        return {
            case.finding.id
            for case, replay in zip(stored, replays, strict=True)
            if replay.result is not Result.FAILS
        }

    def rewrites_lost(self, faults: list[Finding]) -> list[LostRewrite]:
        groups = defaultdict(list)
        for trial in map(self.trial, sorted(i for pairing in self.pairings for i in pairing.left_alone)):
            if not any(any(locations(trial, fault.trigger, _decides_the_rewrite)) for fault in faults):
                groups["→".join(step.op for step in trial.plan.steps)].append(trial.model)
        lost = [
            LostRewrite(ops, len(models), as_text(min(models, key=len))) for ops, models in groups.items()
        ]
        return sorted(lost, key=lambda rewrite: (-rewrite.cases, rewrite.ops))

    def sort_findings(self, old: FindingTracker, new: FindingTracker) -> None:
        report = self.report
        was_wrong = {id for id, line in old.lines.items() if line.status != "fixed"}
        broken = self.newly_wrong(new, was_wrong)
        for id, line in new.lines.items():
            if id in broken:
                spread = "it was wrong before, and now is on cases that were right" * (id in was_wrong)
                report.broken.append(replace(line, status="new", remark=spread))
            elif line.status != "fixed":
                report.still_wrong.append(replace(line, status="known"))
            elif id in was_wrong:
                report.fixed.append(replace(line, hits=old.lines[id].hits))
        for id in sorted(was_wrong - new.lines.keys()):
            line = replace(old.lines[id], spec=new.spec.text, version=new.version, status="known", hits=0)
            report.still_wrong.append(replace(line, remark="not shown to be fixed"))
        for lines in (report.broken, report.still_wrong, report.fixed):
            lines.sort(key=lambda line: line.severity.rank)
        report.findings = [*report.broken, *report.still_wrong, *report.fixed]
        report.graphs = {line.id: as_text(new.entries[line.id].trial.model) for line in report.findings}
        report.rewrites_lost = self.rewrites_lost([new.entries[id].finding for id in was_wrong])

    def sum_up_cases(self) -> None:
        corners = Counter(corner for pairing in self.pairings for corner in pairing.corners)
        self.report.corners_changed = [Corner(*corner, cases) for corner, cases in sorted(corners.items())]
        for reason, cases in sum((pairing.dropped for pairing in self.pairings), Counter[str]()).items():
            self.report.notices.append(
                f"{self.specs[1].text} declines what was right in {cases} of the cases: {reason}."
            )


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
    new = FindingTracker(scratch, list(old.entries.values()), specs[1], names)
    yield from comparer.explain(1, new)
    if report.interrupted:
        report.targets[1].problem = "The comparison was interrupted, so it says nothing."
    elif not any(target.problem for target in report.targets):
        comparer.sort_findings(old, new)
        comparer.sum_up_cases()
    if corpus:
        _save(corpus, report.findings, new.entries)
    yield close(report)
