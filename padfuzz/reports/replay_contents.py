"""What the report of a replay says of the saved cases, if it was quick or limited to some entries."""

from __future__ import annotations

from collections import Counter

from padfuzz.campaign.replay_report import CaseOutcome, EntryReport, ReplayReport
from padfuzz.reports.document import Column, Section, Table, TableRow, Text, unless_empty
from padfuzz.reports.text import counted

_WORDS = {
    CaseOutcome.FAILS_AGAIN: ("fails again", "fail again"),
    CaseOutcome.FAILS_DIFFERENTLY: ("fails in another way", "fail in another way"),
    CaseOutcome.FAILS: ("fails", "fail"),
    CaseOutcome.MISSING: ("target missing", "target missing"),
    CaseOutcome.DECLINED: ("declined", "declined"),
    CaseOutcome.NOT_JUDGED: ("not judged", "not judged"),
    CaseOutcome.NOW_PASSES: ("now passes", "now pass"),
    CaseOutcome.STILL_FAILS: ("still fails", "still fail"),
    CaseOutcome.STILL_PASSES: ("still passes", "still pass"),
    CaseOutcome.PASSES: ("passes", "pass"),
}
"""Each outcome, as it is said of one case and of several."""
_CHANGES = (
    CaseOutcome.FAILS_AGAIN,
    CaseOutcome.FAILS_DIFFERENTLY,
    CaseOutcome.DECLINED,
    CaseOutcome.NOT_JUDGED,
    CaseOutcome.NOW_PASSES,
)
"""The outcomes that a target's own entry does not lead one to expect."""


def _is_news(row: EntryReport, own_specs: set[tuple[str, str]]) -> bool:
    """Whether a row tells of a change. Another target's entry does so only by an unexpected failure."""
    return row.unexpected or ((row.target, row.spec) in own_specs and row.outcome in _CHANGES)


def _news(report: ReplayReport) -> list[EntryReport]:
    own_specs = {(target.name, target.spec) for target in report.targets}
    return [row for row in report.entries if _is_news(row, own_specs)]


def _rows_in_view(report: ReplayReport) -> list[EntryReport]:
    """Each named entry that the table of findings does not have, or else what a quick replay saw change."""
    if report.quick:
        return report.entries if report.ids else _news(report)
    if not report.ids:
        return []
    listed = {(line.spec, line.id) for line in report.unfolded()}
    return [row for row in report.entries if (row.spec, row.id) not in listed]


def saved_cases_section(report: ReplayReport) -> Section:
    """The table of how the saved cases did."""
    rows = []
    for row in _rows_in_view(report):
        outcome = Text(_WORDS[row.outcome][0], "wrong" if row.unexpected else "")
        cells = [outcome, Text(row.id), Text(row.severity, row.severity), Text(row.spec), Text(row.title)]
        rows.append(TableRow(cells, [Text(row.remark)] if row.remark else []))
    columns = [Column(heading) for heading in ("Saved case", "Id", "Severity", "Target", "Entry")]
    title = "Saved cases" if report.ids else "What changed"
    return Section(title, "cases", unless_empty(Table(columns, rows, noun="case", long_rows=True)))


def _counts(rows: list[EntryReport]) -> list[str]:
    """Counts rows by outcome, such as "2 cases now pass"."""
    phrases = []
    for outcome, count in Counter(row.outcome for row in rows).items():
        of_one, of_several = _WORDS[outcome]
        if outcome is CaseOutcome.MISSING:
            phrases.append(f"{counted(count, 'case')} not run")
        else:
            phrases.append(f"{counted(count, 'case')} {of_one if count == 1 else of_several}")
    return phrases


def quick_headline(report: ReplayReport) -> list[str]:
    """The parts of a quick replay's headline, which counts what changed."""
    news = _news(report)
    parts = _counts(news)
    unexpected = [row for row in news if row.unexpected]
    if unexpected and not any(report.is_failing_entry(row) for row in unexpected):
        parts.append(f"no failure {report.fail_on} or worse")
    return parts


def quick_facts(report: ReplayReport) -> list[str]:
    """Counts what did not change in a quick replay, and says that a pass is not a fix."""
    news = _news(report)
    rest = [row for row in report.entries if row not in news]
    facts = _counts([row for row in rest if not row.cause])
    if explained := [row for row in rest if row.cause]:
        facts.append(f"known findings account for {counted(len(explained), 'failure')} on others' cases")
    if any(row.outcome is CaseOutcome.NOW_PASSES for row in news):
        facts.append("a pass is not a fix until a replay without --quick has verified it")
    return facts


def unlisted_failures(report: ReplayReport) -> list[EntryReport]:
    """The named cases that fail by a regression of an entry which was not named, and so is not listed."""
    listed = {line.id for line in report.unfolded()}
    return [row for row in report.entries if row.unexpected and row.cause and row.cause not in listed]
