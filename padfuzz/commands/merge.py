"""The `merge` command: joins the reports and corpora of shards, with one entry for each cause."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from padfuzz.campaign.conclusions import close
from padfuzz.campaign.joining import ShardEntry, join
from padfuzz.campaign.records import refresh
from padfuzz.campaign.report import FORMAT, STATUSES, FindingReport, Report, TargetReport
from padfuzz.campaign.sharing import file_shared
from padfuzz.campaign.watchers.lines import merged_reach
from padfuzz.commands.like import NOT_USED
from padfuzz.commands.shards import missing_shards
from padfuzz.errors import InputError
from padfuzz.judge.severity import worst
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry

REPORT_FILE = "report.json"
_STATUSES_WORST_FIRST = ("regressed", "new", "known", "fixed")
_FACTS_OF_THE_ENTRY = (
    "id",
    "kind",
    "rule",
    "passes",
    "misreading",
    "provisional",
    "link",
    "note",
)
"""The keys of a report's line that change, beside its wording, if another finding absorbs its own."""


def merge(folders: Sequence[Path], corpus: Corpus) -> Report:
    """Joins the shards that ran in these folders: their entries in `corpus`, and their reports in one."""
    reports = {folder: _report_in(folder) for folder in dict.fromkeys(folders)}
    missing = {
        spec: f"Missing shards: {', '.join(shards)}. Their cases are not in this report for {spec}."
        for spec, shards in missing_shards(reports).items()
    }
    copies = [
        ShardEntry(folder, entry, [line for line in report.findings if line.id == entry.finding.id])
        for folder, report in reports.items()
        for entry in _entries_of(folder, report)
    ]
    corpus.prepare()
    homes = join(corpus, copies)

    parts = list(reports.values())
    notices = list(missing.values())
    notices += [notice for report in parts for notice in report.notices if notice.startswith(NOT_USED)]
    seeds = {report.seed for report in parts}
    if len(seeds) > 1:
        notices.append(f"The seeds differ ({', '.join(sorted(map(str, seeds)))}), so these are several runs.")
    targets = _summed_targets(parts, notices)
    for target in targets:
        if target.spec in missing and not target.problem:
            target.problem = f"{target.spec} was not tested in full. {missing[target.spec]}"
    merged = replace(
        parts[0],
        seed=parts[0].seed if len(seeds) == 1 else None,
        like=list(dict.fromkeys(path for report in parts for path in report.like)),
        like_blocks={model: count for report in parts for model, count in report.like_blocks.items()},
        cases=max((target.cases for target in targets), default=0),
        shards=sorted({shard for report in parts for shard in report.shards}),
        interrupted=any(report.interrupted for report in parts),
        seconds=max(report.seconds for report in parts),
        targets=targets,
        findings=_lines(reports, homes),
        notices=list(dict.fromkeys(notices)),
    )
    file_shared(corpus, merged)
    return close(merged)


def _report_in(folder: Path) -> Report:
    """Reads a shard's report, with a line of its own for each shared finding."""
    candidates = (folder / "reports" / REPORT_FILE, folder / REPORT_FILE)
    path = next((path for path in candidates if path.is_file()), None)
    if path is None:
        raise InputError(
            f"There is no reports/{REPORT_FILE} in {folder}. Name the folders in which the shards ran."
        )
    try:
        report = msgspec.json.decode(path.read_text("utf-8-sig"), type=Report)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"The report {path} is damaged: {error}.") from error
    if report.format != FORMAT or any(line.status not in STATUSES for line in report.findings):
        raise InputError(
            f"The report {path} is not in format {FORMAT}, which is the one that this padfuzz reads."
        )
    if report.command == "compare":
        raise InputError(
            f"The report {path} is of a comparison. Those cannot be merged: read each on its own."
        )
    if report.command == "audit":
        raise InputError(f"The report {path} is of an audit. Those cannot be merged: read each on its own.")
    return replace(report, findings=report.unfolded())


def _entries_of(folder: Path, report: Report) -> list[Entry]:
    """The entries in a shard's corpus, and any that its report names elsewhere."""
    found = {path.name: path for path in Corpus(folder / "corpus").folders()}
    for line in report.findings:
        name = Path(line.path).name
        # The report's path is relative to where the shard ran, and its folder may have been moved since.
        candidates = [
            found.get(name),
            folder / line.path,
            *folder.glob(f"*/*-{line.id}"),
            folder.parent / line.path,
        ]
        path = next((path for path in candidates if path and path.is_dir()), None)
        if path is None:
            raise InputError(f"The report in {folder} names the entry {line.path}, which is not there.")
        found[name] = path
    return [Entry(path) for path in found.values()]


def _summed_targets(reports: Sequence[Report], notices: list[str]) -> list[TargetReport]:
    """Each target's counts over all shards. A notice is added if the shards ran different versions of it."""
    totals: dict[str, TargetReport] = {}
    for report in reports:
        for target in report.targets:
            total = totals.setdefault(target.spec, TargetReport(name=target.name, spec=target.spec))
            if total.version and target.version not in (None, total.version):
                notices.append(
                    f"The shards ran {target.spec} in two versions, {total.version} and {target.version}."
                )
            total.add(target)
            total.version = total.version or target.version
            total.role = total.role or target.role
            total.device = total.device or target.device
            total.problem = total.problem or target.problem
    for spec, total in totals.items():
        total.reach = merged_reach(part for report in reports for part in report.targets if part.spec == spec)
    return list(totals.values())


def _lines(reports: dict[Path, Report], homes: dict[tuple[Path, str], Entry]) -> list[FindingReport]:
    """One line for each target and entry of the merged corpus. `homes` is what `join` returned."""
    lines: dict[tuple[str, str], FindingReport] = {}
    for folder, report in reports.items():
        for line in report.findings:
            home = homes[folder, line.id]
            facts = {name: getattr(home.finding, name) for name in _FACTS_OF_THE_ENTRY}
            line = replace(line, path=str(home.folder), **facts)
            refresh(line, home.finding)
            key = (line.spec, line.id)
            lines[key] = _joined_line(lines[key], line) if key in lines else line
    return list(lines.values())


def _joined_line(a: FindingReport, b: FindingReport) -> FindingReport:
    """One finding's line from two shards. What one shard fails on, the merged report fails on."""
    worse = min(a, b, key=lambda line: _STATUSES_WORST_FIRST.index(line.status))
    first_cases = [line.first_case for line in (a, b) if line.first_case]
    return replace(
        worse,
        severity=worst(a.severity, b.severity),
        hits=a.hits + b.hits,
        first_case=min(first_cases, default=None),
    )
