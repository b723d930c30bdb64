"""`merge`: joining the reports and corpora of shards, with duplicates folded."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from padfuzz.campaign.duplicates import covers
from padfuzz.campaign.notices import close
from padfuzz.campaign.report import FORMAT, STATUSES, FindingReport, Report, TargetReport
from padfuzz.campaign.sharing import file_shared
from padfuzz.commands.shards import missing_shards
from padfuzz.errors import InputError
from padfuzz.store import history
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry, Finding, open_titles
from padfuzz.triage.needs import narrowness
from padfuzz.triage.titles import distinct

REPORT_FILE = "report.json"


def _report_in(folder: Path) -> Report:
    path = next((p for p in (folder / "reports" / REPORT_FILE, folder / REPORT_FILE) if p.is_file()), None)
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
    """Those in the shard's corpus, and any that its report names elsewhere."""
    found = {path.name: path for path in Corpus(folder / "corpus").folders()}
    for line in report.findings:
        name = Path(line.path).name
        places = [
            found.get(name),
            folder / line.path,
            *folder.glob(f"*/*-{line.id}"),
            folder.parent / line.path,
        ]
        if (place := next((p for p in places if p and p.is_dir()), None)) is None:
            raise InputError(f"The report in {folder} names the entry {line.path}, which is not there.")
        found[name] = place
    return [Entry(path) for path in found.values()]


def _added(corpus: Corpus, entry: Entry, kept: Iterable[Entry]) -> Entry:
    """Two shards may each have given one title to another cause."""
    finding = entry.finding
    title = distinct(finding, open_titles(finding.target, kept))
    return corpus.update(corpus.add(finding, entry.files()), lambda added: setattr(added, "title", title))


def _fold_into(finding: Finding, other: Finding) -> None:
    for versions, fails in ((other.passes_on, False), (other.fails_on, True)):
        for version in set(versions) - set(finding.fails_on if fails else finding.passes_on):
            history.record(finding, version, fails)
    if other.id == finding.id and other.state != "open" and finding.state != "regressed":
        finding.state = other.state
    if other.id == finding.id:
        finding.elsewhere |= {
            k: s for k, s in other.elsewhere.items() if finding.elsewhere.get(k) != "regressed"
        }
    for name in ("link", "note", "first_bad", "first_fixed"):
        setattr(finding, name, getattr(finding, name) or getattr(other, name))


def merge(folders: Sequence[Path], corpus: Corpus) -> Report:
    reports = {folder: _report_in(folder) for folder in dict.fromkeys(folders)}
    missing = {
        spec: f"Missing shards: {', '.join(shards)}. Their cases are not in this report for {spec}."
        for spec, shards in missing_shards(reports).items()
    }
    notices = list(missing.values())
    if len(seeds := {report.seed for report in reports.values()}) > 1:
        notices.append(f"The seeds differ ({', '.join(sorted(map(str, seeds)))}), so these are several runs.")
    shard_entries = [entry for folder, report in reports.items() for entry in _entries_of(folder, report)]
    corpus.prepare()
    kept = {entry.finding.id: entry for entry in corpus.entries()}
    # Entries that a shard already knew stay apart. Only the new ones can be each other's duplicates.
    new = {line.id for report in reports.values() for line in report.findings if line.status == "new"}
    homes: dict[str, Entry] = {}
    for entry in sorted(shard_entries, key=lambda e: (e.finding.id in new, narrowness(e.finding))):
        finding = entry.finding
        twins = (other for other in kept.values() if finding.id in new and covers(other.finding, entry))
        home = kept.get(finding.id) or next(twins, None) or _added(corpus, entry, kept.values())
        home = corpus.update(home, partial(_fold_into, other=finding), entry.document)
        homes[finding.id] = kept[home.finding.id] = home

    first, *_ = parts = list(reports.values())
    targets: dict[tuple, TargetReport] = {}
    lines: dict[tuple, FindingReport] = {}
    for report in parts:
        for target in report.targets:
            blank = TargetReport(name=target.name, spec=target.spec)
            total = targets.setdefault((target.spec,), blank)
            if total.version and target.version not in (None, total.version):
                notices.append(
                    f"The shards ran {target.spec} in two versions, {total.version} and {target.version}."
                )
            total.add(target)
            total.version, total.role = total.version or target.version, total.role or target.role
            total.device = total.device or target.device
            total.problem = total.problem or target.problem
        for line in report.findings:
            home = homes[line.id]
            shared = {
                name: getattr(home.finding, name)
                for name in ("id", "kind", "severity", "title", "explanation", "rule")
            }
            line = replace(line, path=str(home.folder), **shared)
            whole = lines.setdefault((line.spec, line.id), replace(line, hits=0))
            whole.hits += line.hits
            whole.first_case = min(filter(None, (whole.first_case, line.first_case)), default=None)
            whole.status = min(whole.status, line.status, key=("regressed", "known", "new", "fixed").index)
    merged = replace(
        first,
        seed=first.seed if len(seeds) == 1 else None,
        cases=max((target.cases for target in targets.values()), default=0),
        shards=sorted({shard for report in parts for shard in report.shards}),
        interrupted=any(report.interrupted for report in parts),
        seconds=max(report.seconds for report in parts),
        targets=list(targets.values()),
        findings=list(lines.values()),
        notices=list(dict.fromkeys(notices)),
    )
    for target in (target for target in merged.targets if target.spec in missing):
        target.problem = target.problem or f"{target.spec} was not tested in full. {missing[target.spec]}"
    file_shared(corpus, merged)
    return close(merged)
