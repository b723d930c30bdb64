"""`replay`: judging the entries of a corpus again, to see which still fail and which are fixed."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from padfuzz.campaign.conclusions import close
from padfuzz.campaign.engine import Campaign, Options
from padfuzz.campaign.outcomes import row_for, rows_of
from padfuzz.campaign.replay_queue import ReplayQueue
from padfuzz.campaign.replay_report import CaseOutcome, ReplayReport
from padfuzz.campaign.replays import Result
from padfuzz.campaign.report import TargetReport
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import InputError, PadfuzzError
from padfuzz.store.corpus import WITHDRAWN, Corpus
from padfuzz.store.entry import Entry
from padfuzz.targets import registry


def replay(
    specs: Sequence[Spec],
    corpus: Corpus,
    options: Options,
    *,
    only_own: bool = False,
    names: Sequence[str] = (),
    quick: bool = False,
) -> Iterator[ReplayReport]:
    """Judges the entries of a corpus again, and yields the report as it grows.

    `names` limits it to some entries, each named as for `Corpus.get`. With no `specs`, each entry is judged
    on its own target. A target that is named gets the other targets' entries too, unless `only_own` is set.
    A `quick` replay only runs the saved cases, and changes nothing in the corpus.
    """
    if quick:
        corpus = Corpus(corpus.folder, read_only=True)
    named = _named_entries(corpus, names)
    with_others = bool(specs) and not only_own
    if specs and only_own and named:
        specs = _owners(specs, named)
    entries = _read_entries(corpus, specs, named, with_others=with_others)
    chosen = named or entries
    report = ReplayReport(command="replay", quick=quick, ids=[entry.finding.id for entry in named])
    report.notices = corpus.copies(entries)
    missing: dict[str, str] = {}
    if not specs:
        specs, missing = _installed_targets(chosen)
    if quick or named or not with_others:
        # Nothing is screened, so a target has one task at a time. A further job would only start it again.
        options = options._replace(jobs=min(options.jobs, max(len(specs), 1)))

    with tempfile.TemporaryDirectory(prefix="padfuzz-") as folder:
        queues = []
        for spec, ids, others in _assignments(specs, chosen, with_others=with_others):
            # Of two copies of an entry, the tracker keeps the later one.
            tracker = FindingTracker(corpus, [*entries, *named], spec, only=ids)
            counts = Path(tempfile.mkdtemp(dir=folder))
            queues.append(ReplayQueue(tracker, others, counts, quick=quick, named=bool(named)))
        report.entries_total = sum(queue.entries_total for queue in queues)
        for _ in Campaign(report, [*queues], options):
            report.entries_judged = sum(queue.entries_judged for queue in queues)
            report.cases_verified = sum(queue.cases_verified for queue in queues)
            yield report

    for queue in queues:
        report.entries += rows_of(queue, quick=quick)
        _count_own_hits(queue.tracker)
        _drop_rewrite_counts(queue.report)
    _report_missing(report, chosen, missing)
    report.entries.sort(key=lambda row: (list(CaseOutcome).index(row.outcome), row.severity.rank))
    if with_others:
        report.cases = len(chosen)
    else:
        report.cases = sum(target.cases for target in report.targets)
    close(report)
    yield report


def _assignments(
    specs: Sequence[Spec], chosen: list[Entry], *, with_others: bool
) -> Iterator[tuple[Spec, list[str], list[Entry]]]:
    """Yields each target to start, the ids of its own entries, and the other targets' entries that it gets.

    An entry that needs a pass which is off by default is judged with its own passes, unless the user chose.
    """
    for spec in specs:
        ids = defaultdict(list)
        others = []
        for entry in chosen:
            finding = entry.finding
            if finding.target != spec.name:
                if with_others:
                    others.append(entry)
            elif finding.run_with and not spec.passes:
                ids[spec.with_only(finding.run_with)].append(finding.id)
            else:
                ids[spec].append(finding.id)
        if spec in ids or others or not ids:
            yield spec, ids.pop(spec, []), others
        for with_passes, own in ids.items():
            yield with_passes, own, []


def _named_entries(corpus: Corpus, names: Sequence[str]) -> list[Entry]:
    """Reads the entries that have these names, each once. Raises InputError for one that is withdrawn."""
    entries = {}
    for name in names:
        entry = corpus.get(name)
        finding = entry.finding
        if entry.folder.parent == corpus.folder / WITHDRAWN:
            raise InputError(f"The finding {finding.id} is withdrawn, and not replayed: {finding.withdrawn}")
        entries[finding.id] = entry
    return list(entries.values())


def _owners(specs: Sequence[Spec], named: list[Entry]) -> list[Spec]:
    """Returns the targets that own a named entry. Raises InputError if an entry would go to none."""
    for entry in named:
        finding = entry.finding
        if all(spec.name != finding.target for spec in specs):
            raise InputError(
                f"The finding {finding.id} is of {finding.target}, so with --own no target gets it. "
                "Name that target, or leave out --own."
            )
    return [spec for spec in specs if any(entry.finding.target == spec.name for entry in named)]


def _read_entries(
    corpus: Corpus, specs: Sequence[Spec], named: list[Entry], *, with_others: bool
) -> list[Entry]:
    """Reads the entries that are to be judged, and those that may have to explain a mismatch."""
    if not named and (with_others or not specs):
        entries = corpus.entries()
    else:
        targets = {spec.name for spec in specs} or {entry.finding.target for entry in named}
        entries = corpus.entries_of(targets)
    if not entries and not corpus.folders():
        raise PadfuzzError(f"The corpus {corpus.folder} has no entries to replay.")
    return entries


def _installed_targets(entries: list[Entry]) -> tuple[list[Spec], dict[str, str]]:
    """Returns the entries' targets that are built in and installed, and for each other one why it is not run.

    A file or a command is never run only because a corpus names it.
    """
    specs = []
    missing = {}
    for name in dict.fromkeys(entry.finding.target for entry in entries):
        if " in " in name and name.endswith(".py"):  # That is how `check` names a function.
            missing[name] = "is a function of a test; give --target a file whose optimize or run calls it"
        elif not registry.is_built_in(name):
            missing[name] = "must be named with --target"
        elif (spec := parse(name)).is_installed():
            specs.append(spec)
        else:
            missing[name] = f"is missing; to get it: {spec.how_to_get()}"
    return specs, missing


def _report_missing(report: ReplayReport, entries: list[Entry], missing: dict[str, str]) -> None:
    """Reports the entries whose target was not run. If they were named, the replay has not done its job."""
    ids = defaultdict(list)
    for entry in entries:
        name = entry.finding.target
        if name in missing:
            ids[name].append(entry.finding.id)
            report.entries.append(row_for(entry, name, CaseOutcome.MISSING))
    for name, advice in missing.items():
        if report.ids:
            problem = f"Not replayed: {', '.join(ids[name])} of {name}, which {advice}."
            report.targets.append(TargetReport(name=name, spec=name, problem=problem))
        else:
            amount = "1 entry" if len(ids[name]) == 1 else f"{len(ids[name])} entries"
            report.notices.append(f"Not replayed: {amount} of {name}, which {advice}.")


def _count_own_hits(tracker: FindingTracker) -> None:
    """Counts each own entry's case as a hit of it, if it still fails. Other campaigns leave those out."""
    results = tracker.results
    for line in tracker.lines.values():
        if results.get(line.id) is Result.FAILS:
            line.hits += 1


def _drop_rewrite_counts(target: TargetReport) -> None:
    """A corpus is no sample of graphs, so which rewrites it happened to reach says nothing of a target."""
    target.watched = 0
    target.folds = {}
    target.passes_fired = {}
    target.paths = {}
