"""Regenerates corpus/, reports/conformance.md and the README's table of findings.

    ./dev python scripts/regenerate.py [--target NAME[@PYTHON]]... [--time S] [--pattern P]... [--jobs N]

For each target it installs the newest release, explains each old entry's example anew, and fuzzes for more.
Passes that are off by default get a second run of the same length.
A target that is not named, or cannot be had, keeps its entries and its figures.
"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import re
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import msgspec
from msgspec.structs import replace
from reexplain import reexplain
from refiling import absorb_duplicates, absorb_remainders, copy_reworded

from padfuzz import environments
from padfuzz.campaign.conclusions import close
from padfuzz.campaign.engine import Options, versions
from padfuzz.campaign.records import line_for
from padfuzz.campaign.report import Report, TargetReport
from padfuzz.campaign.sharing import file_shared
from padfuzz.campaign.sources import Drawn
from padfuzz.commands.replay import replay
from padfuzz.commands.run import Shard, fuzz
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError
from padfuzz.judge.target import Target
from padfuzz.reports.summary import summary
from padfuzz.reports.text import by_severity
from padfuzz.store import files
from padfuzz.store.corpus import WITHDRAWN, Corpus
from padfuzz.store.entry import Entry
from padfuzz.store.layout import as_json
from padfuzz.targets import registry

ROOT = Path(__file__).resolve().parent.parent
CORPUS = Corpus(ROOT / "corpus")
FIGURES = ROOT / "reports" / "conformance.json"
SEED = 1
# These change every graph, so no case could be passed over as unchanged, and they compute nothing.
_RENAMING = ("rename_input_output", "set_unique_name_for_nodes")
_TABLE = re.compile(r"^\| Target \| Version \|.*?\n\n", re.MULTILINE | re.DOTALL)


class Run(msgspec.Struct):
    """What the summary needs of one target's run, so that the others can be run again without it."""

    target: TargetReport
    hits: dict[str, int]
    """By the id of a finding."""
    patterns: list[str]


def _last(progress: Iterable[Report]) -> Report:
    """Runs a command to its end, and returns its final report."""
    return deque(progress, maxlen=1)[0]


def _optional_passes(spec: Spec) -> list[str]:
    """The passes of a target that are off by default, and that padfuzz can judge."""
    with contextlib.closing(Target(spec)) as target:
        return [name for name in target.start().worker.facts["optional_passes"] if name not in _RENAMING]


def _explain_and_fuzz(spec: Spec, old: list[Entry], made: Corpus, source: Drawn, seconds: float) -> Report:
    """Adds old entries to `made`, explained anew, and then what fuzzing finds. Returns its report."""
    copied = set(reexplain(spec, old, made)) & {entry.finding.id for entry in old}
    if copied:
        # Fixes are verified beforehand, so that they do not use up the time for fuzzing.
        _last(replay([spec], made, Options(), names=sorted(copied)))
    return _last(fuzz([spec], made, source, None, Shard(), Options(seconds=seconds)))


def run_target(text: str, source: Drawn, seconds: float, folder: Path) -> Run:
    """Makes the target's entries in an empty folder."""
    spec = parse(text)
    made = Corpus(folder)
    if not spec.python and not spec.is_beside_padfuzz():
        environments.install(spec.name)
    made.prepare()
    with files.locked(FIGURES.parent):
        # They are read into memory, since another job may move their folders.
        old = [Entry(entry.folder, entry.files()) for entry in CORPUS.entries_of([spec.name])]
    optional = _optional_passes(spec)
    by_choice = [entry for entry in old if set(entry.finding.run_with) & set(optional)]
    by_default = [entry for entry in old if entry not in by_choice]
    report = _explain_and_fuzz(spec, by_default, made, source, seconds)
    (target,) = report.targets
    if target.faults or not (target.passed or target.mismatched):  # The summary shows any other problem.
        raise PadfuzzError(target.problem)
    hits = {line.id: line.hits for line in report.findings}
    if optional:
        # They get a run of their own, since a default pass may undo what they did. The figures leave it out.
        further = _explain_and_fuzz(spec.with_only(optional), by_choice, made, source, seconds)
        if problem := further.targets[0].problem:
            print(f"The optional passes of {text}: {problem}", file=sys.stderr, flush=True)
        hits = {line.id: line.hits for line in further.findings} | hits
    if any(entry.finding.provisional for entry in made.entries()):
        for notice in _last(replay([spec], made, Options())).notices:
            print(notice, file=sys.stderr, flush=True)
    absorb_remainders(made)
    absorb_duplicates(made, {entry.finding.id for entry in old})
    lean = replace(target, spec=spec.name, coverage={}, pairs={}, paths={}, passes_fired={}, folds={})
    lean = replace(lean, unexplained=0, flaky={}, watched=0, changed=0)
    return Run(lean, hits, report.patterns)


def put_in(by_target: Mapping[str, Corpus]) -> None:
    """Replaces these targets' entries. Shared entries leave their owners' folders, to be filed again."""
    for folder in CORPUS.folders():
        folder.replace(CORPUS.folder / folder.name)
    for entry in CORPUS.entries_of(by_target):
        CORPUS.remove(entry)
    for made in by_target.values():
        for folder in made.folders():
            shutil.move(folder, CORPUS.folder)
        for folder in made.withdrawn():
            shutil.copytree(folder, CORPUS.folder / WITHDRAWN / folder.name, dirs_exist_ok=True)
    live = {id for entry in CORPUS.entries() for id in (entry.finding.id, *entry.finding.former_ids)}
    for entry in map(Entry, CORPUS.withdrawn()):
        if entry.finding.id in live:  # Its cause has been found again.
            CORPUS.remove(entry)


def whole_report(runs: dict[str, Run]) -> Report:
    """The report of one run of all these targets, with the corpus's entries as its findings."""
    report = Report(command="run", seed=SEED, versions=versions())
    report.targets = [runs[name].target for name in registry.NAMES if name in runs]
    report.seconds = sum(target.seconds for target in report.targets)
    report.notices = [
        f"{name} got only the patterns {', '.join(run.patterns)}."
        for name, run in runs.items()
        if run.patterns
    ]
    for entry in CORPUS.entries():
        finding = entry.finding
        if run := runs.get(finding.target):
            status = "fixed" if finding.state == "fixed" else "known"
            line = line_for(entry, parse(finding.target), run.target.version or "", status)
            hits = sum(run.hits.get(id, 0) for id in (finding.id, *finding.former_ids))
            report.findings.append(replace(line, hits=hits))
    file_shared(CORPUS, report)
    return close(report)


def table(report: Report) -> str:
    """The README's table of findings. A shared fault counts for the target whose code has it."""
    rows = ["| Target | Version | Critical | High | Medium | Low | Shared |", "|---|---|--:|--:|--:|--:|--:|"]
    for target in report.targets:
        own = [line for line in report.findings if line.spec == target.spec]
        shared = len(report.findings_of(target.spec)) - len(own)
        columns = [target.name, target.version, *by_severity(own).values(), shared]
        rows.append(f"| {' | '.join(map(str, columns))} |")
    return "\n".join(rows) + "\n\n"


def saved_runs() -> dict[str, Run]:
    """By target, the figures of its last regeneration."""
    return msgspec.json.decode(FIGURES.read_bytes(), type=dict[str, Run]) if FIGURES.exists() else {}


def summarize() -> None:
    """Rewrites the conformance summary and the README's table from the corpus and the saved figures."""
    report = whole_report(saved_runs())
    readme = ROOT / "README.md"
    files.write_file(FIGURES.with_suffix(".md"), summary(report).encode())
    files.write_file(readme, _TABLE.sub(table(report), readme.read_text("utf-8"), count=1).encode())


def publish(run: Run, made: Corpus) -> None:
    """Puts one target's new entries and figures into the repository."""
    with files.locked(FIGURES.parent):
        runs = saved_runs() | {run.target.name: run}
        put_in({run.target.name: made})
        files.write_file(FIGURES, as_json(dict(sorted(runs.items()))))
        summarize()


def refile() -> None:
    """Words the stored entries anew and merges those with one cause, without asking any target."""
    entries = CORPUS.entries()
    with tempfile.TemporaryDirectory() as scratch:
        by_target = {name: Corpus(Path(scratch, name)) for name in saved_runs()}
        for name, made in by_target.items():
            old = [entry for entry in entries if entry.finding.target == name]
            made.prepare()
            copy_reworded(old, made)
            absorb_duplicates(made, {entry.finding.id for entry in old})
        put_in(by_target)
    summarize()


def main() -> int:
    """Runs the command line. The status is 1 if a target could not be regenerated."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--target", action="append", help="default: those in the table that can be installed")
    parser.add_argument("--time", type=float, default=120, help="seconds of fuzzing for each target")
    parser.add_argument("--pattern", action="append", default=[], help="as for `padfuzz run`")
    parser.add_argument("--jobs", type=int, default=1, help="targets at once")
    parser.add_argument("--no-run", action="store_true", help="only reword, merge duplicates and summarize")
    options = parser.parse_args()
    missed = []
    if options.no_run:
        refile()
        return 0
    targets = options.target or [name for name in saved_runs() if registry.info_of(name).package]
    source = Drawn(SEED, patterns=tuple(options.pattern))
    pool = ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, pool:
        folders = {text: Path(scratch, str(i)) for i, text in enumerate(targets)}
        started = {
            pool.submit(run_target, text, source, options.time, path): text for text, path in folders.items()
        }
        for future in as_completed(started):
            text = started[future]
            try:
                publish(future.result(), Corpus(folders[text]))
                print(f"Regenerated {text}", flush=True)
            except PadfuzzError as error:
                print(f"Not regenerated: {text}. {error}", file=sys.stderr, flush=True)
                missed.append(text)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
