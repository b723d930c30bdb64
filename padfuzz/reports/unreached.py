"""The sections of a run's report that list the lines of an optimizer's rules which no case reached."""

from __future__ import annotations

from padfuzz.campaign.reach import UnreachedLines
from padfuzz.campaign.report import Report, TargetReport
from padfuzz.reports.document import Column, Content, Prominence, Section, Table, TableRow, Text, sentence
from padfuzz.reports.text import counted

_MOST_IN_BRIEF = 5  # Ranges or names for each target, so that the findings stay on the terminal's screen.
_COLUMNS = (Column("Lines"), Column("Function"), Column("Source"))


def unreached_sections(report: Report) -> list[Section]:
    """A brief list, and for the report's files every range with all its source."""
    brief: list[Content] = []
    in_full: list[Content] = []
    for target in report.targets:
        if target.unreached:
            brief += _brief(target)
            rows = [_row(lines, in_full=True) for lines in target.unreached]
            in_full += [sentence(f"{target.spec}:"), Table(_COLUMNS, rows, long_rows=True)]
        # Where a target names its passes, the report already says which of them never fired.
        if target.unfired and not target.passes_fired:
            names = target.unfired[:_MOST_IN_BRIEF]
            if more := len(target.unfired) - len(names):
                names.append(f"and {more:,} more")
            brief.append(sentence(f"{target.spec}: not seen to fire, so not listed: {', '.join(names)}."))
    explanation = (
        "The lines are in rules that rewrote some graph, but no case of this run executed them. "
        "A mistake in them would not have been found."
    )
    return [
        Section(
            "Lines that no case reached", "unreached", brief, explanation, prominence=Prominence.SECONDARY
        ),
        Section("The unreached lines in full", "unreached-source", in_full, prominence=Prominence.FILES),
    ]


def _brief(target: TargetReport) -> list[Content]:
    """A target's longest ranges. They hold the most untested logic: a single line is mostly a guard."""
    longest = sorted(target.unreached, key=_length, reverse=True)[:_MOST_IN_BRIEF]
    total = counted(sum(map(_length, target.unreached)), "line")
    contents: list[Content] = [
        sentence(f"{target.spec}: {total} in rules that fired."),
        Table(_COLUMNS, [_row(lines, in_full=False) for lines in longest], long_rows=True),
    ]
    if more := len(target.unreached) - len(longest):
        contents.append(sentence(f"The full list has {counted(more, 'more range')}."))
    return contents


def _length(lines: UnreachedLines) -> int:
    return lines.last_line - lines.first_line + 1


def _row(lines: UnreachedLines, *, in_full: bool) -> TableRow:
    """A range's row, with its first line of source. In full, the other lines go under that."""
    place = f"{lines.file}:{lines.first_line}"
    if _length(lines) > 1:
        place += f"-{lines.last_line}"
    first, *rest = lines.source.split("\n")
    if rest and not in_full:
        first, rest = f"{first} ...", []
    # `names_nodes` keeps whole what looks like an absolute path.
    source, *details = (Text(line, "code", names_nodes=True) for line in (first, *rest))
    return TableRow([Text(place), Text(lines.function), source], details)
