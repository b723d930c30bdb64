"""`replay`: judging the corpus again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from padfuzz.campaign.engine import Campaign, Options
from padfuzz.campaign.notices import close
from padfuzz.campaign.queue import TargetQueue
from padfuzz.campaign.replays import Result
from padfuzz.campaign.report import Report
from padfuzz.campaign.sources import Listed
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.targets import registry


def _own_targets(entries: list[Entry], notices: list[str]) -> list[Spec]:
    """The built-in targets that are installed. A file or a command is never run on the word of a corpus."""
    specs = []
    for name in dict.fromkeys(entry.finding.target for entry in entries):
        count = sum(entry.finding.target == name for entry in entries)
        spec = parse(name) if registry.is_built_in(name) else None
        if spec and spec.is_installed():
            specs.append(spec)
        else:
            advice = f"is missing; to get it: {spec.how_to_get()}" if spec else "must be named with --target"
            notices.append(
                f"Not replayed: {count} {'entry' if count == 1 else 'entries'} of {name}, which {advice}."
            )
    return specs


def replay(
    specs: Sequence[Spec], corpus: Corpus, options: Options, *, only_own: bool = False
) -> Iterator[Report]:
    """Each entry is judged on its own target. Unless `only_own`, a named target gets the others' too."""
    entries, crosses = corpus.entries(), bool(specs) and not only_own
    report = Report(command="replay", notices=corpus.copies(entries))
    if not entries:
        raise PadfuzzError(f"The corpus {corpus.folder} has no entries to replay.")
    queues = []
    for spec in specs or _own_targets(entries, report.notices):
        others = [entry for entry in entries if crosses and entry.finding.target != spec.name]
        plans = tuple(entry.trial.lifted() for entry in others if not entry.finding.is_planless)
        tracker = FindingTracker(corpus, entries, spec)
        queue = TargetQueue(tracker, Listed(plans), range(len(plans)), skips_known=False, skips_refused=False)
        queue.planless = [entry for entry in others if entry.finding.is_planless]
        queues.append(queue)
    yield from Campaign(report, queues, options)
    for queue in queues:
        results, target = queue.tracker.results, queue.report
        for line in queue.tracker.lines.values():
            line.hits += results.get(line.id) is Result.FAILS
        counts = Counter(results.values())
        target.cases += len(results)
        target.passed += counts[Result.PASSES]
        target.mismatched += counts[Result.FAILS] + counts[Result.CHANGED]
        target.unsupported += counts[Result.DECLINED] + counts[Result.OUT_OF_REACH]
        target.watched, target.folds, target.passes_fired, target.paths = 0, {}, {}, {}
    report.cases = len(entries) if crosses else sum(target.cases for target in report.targets)
    yield close(report)
