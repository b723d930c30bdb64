"""`replay`: judging the entries of a corpus again, to see which still fail and which are fixed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from padfuzz.campaign.conclusions import close
from padfuzz.campaign.engine import Campaign, Options
from padfuzz.campaign.replays import Result
from padfuzz.campaign.report import Report, TargetReport
from padfuzz.campaign.schedule.queue import TargetQueue
from padfuzz.campaign.sources import Listed
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.targets import registry


def replay(
    specs: Sequence[Spec], corpus: Corpus, options: Options, *, only_own: bool = False
) -> Iterator[Report]:
    """Judges the entries of a corpus again, and yields the report as it grows.

    With no `specs`, each entry is judged on its own target. A target that is named gets the other targets'
    entries too, unless `only_own` is set.
    """
    entries = corpus.entries()
    report = Report(command="replay", notices=corpus.copies(entries))
    if not entries:
        raise PadfuzzError(f"The corpus {corpus.folder} has no entries to replay.")
    with_others = bool(specs) and not only_own
    if not specs:
        specs = _installed_targets(entries, report.notices)
    queues = [_queue(spec, corpus, entries, with_others=with_others) for spec in specs]
    yield from Campaign(report, queues, options)
    for queue in queues:
        _count_own_entries(queue)
        _drop_rewrite_counts(queue.report)
    if with_others:
        report.cases = len(entries)
    else:
        report.cases = sum(target.cases for target in report.targets)
    yield close(report)


def _installed_targets(entries: list[Entry], notices: list[str]) -> list[Spec]:
    """Returns the entries' targets that are built in and installed, and adds a notice for each other one.

    A file or a command is never run only because a corpus names it.
    """
    specs = []
    for name, count in Counter(entry.finding.target for entry in entries).items():
        advice = "must be named with --target"
        if " in " in name and name.endswith(".py"):  # That is how `check` names a function.
            advice = "is a function of a test; give --target a file whose optimize or run calls it"
        elif registry.is_built_in(name):
            spec = parse(name)
            if spec.is_installed():
                specs.append(spec)
                continue
            advice = f"is missing; to get it: {spec.how_to_get()}"
        amount = "1 entry" if count == 1 else f"{count} entries"
        notices.append(f"Not replayed: {amount} of {name}, which {advice}.")
    return specs


def _queue(spec: Spec, corpus: Corpus, entries: list[Entry], *, with_others: bool) -> TargetQueue:
    """Returns a target's queue. Its own entries are judged when it starts, and the others are its cases."""
    others = []
    if with_others:
        others = [entry for entry in entries if entry.finding.target != spec.name]
    plans = [entry.trial.lifted() for entry in others if not entry.finding.is_planless]
    tracker = FindingTracker(corpus, entries, spec)
    queue = TargetQueue(tracker, Listed(plans), range(len(plans)), skips_known=False, skips_refused=False)
    queue.planless = [entry for entry in others if entry.finding.is_planless]
    return queue


def _count_own_entries(queue: TargetQueue) -> None:
    """Counts the cases of a target's own entries, which other campaigns leave out of their counts."""
    results = queue.tracker.results
    for line in queue.tracker.lines.values():
        if results.get(line.id) is Result.FAILS:
            line.hits += 1
    counts = Counter(results.values())
    target = queue.report
    target.cases += len(results)
    target.passed += counts[Result.PASSES]
    target.mismatched += counts[Result.FAILS] + counts[Result.CHANGED]
    target.unsupported += counts[Result.DECLINED] + counts[Result.OUT_OF_REACH]


def _drop_rewrite_counts(target: TargetReport) -> None:
    """A corpus is no sample of graphs, so which rewrites it happened to reach says nothing of a target."""
    target.watched = 0
    target.folds = {}
    target.passes_fired = {}
    target.paths = {}
