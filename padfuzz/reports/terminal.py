"""Prints a report in a terminal, or in a log."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import rich.cells
import rich.table
import rich.text
from rich.console import Console

from padfuzz.campaign.report import Report
from padfuzz.reports.contents import document_of
from padfuzz.reports.document import Bullets, Content, Paragraph, Prominence, Table, TableRow, Text
from padfuzz.reports.text import counted, plain

_LOG_WIDTH = 140
"""The width of output that goes to a file or a pipe. The table of targets does not fit in rich's default."""
_COLUMN_GAP = "  "
_COLOURS = {
    "new": "bold red",
    "regressed": "bold red",
    "wrong": "bold red",
    "split": "yellow",
    "known": "dim",
    "fixed": "green",
}
"""By the style of a `Text`."""


def console_for(*, stderr: bool = False) -> Console:
    """Makes a console that prints text as it is, with no markup, highlighting or wrapping."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    return console


def summarize(report: Report, folder: Path | None) -> None:
    """Prints a report on standard output. `folder` is where its files were written, if they were."""
    console = console_for()
    document = document_of(report)
    for section in document.sections:
        if section.contents and section.prominence <= Prominence.SECONDARY:
            console.print(section.title, style="bold underline")
            for content in section.contents:
                _print_content(console, content)
            console.print()
    # The outcome goes last, where it stays on the screen.
    console.print(plain(f"{document.headline}. {'; '.join(document.facts)}."))
    if document.next_command:
        console.print(plain(f"Next: {document.next_command}"))
    if folder:
        from padfuzz.reports.page import PAGE_FILE  # It loads jinja2, which a replay has no use for.

        console.print(plain(f"Report: {folder / PAGE_FILE}"))


def grid(table: Table) -> rich.table.Table:
    """Lays out a table of short cells, which rich fits to the width of the terminal."""
    table = _terminal_part(table)
    laid_out = rich.table.Table(box=None, pad_edge=False)
    for column in table.columns:
        laid_out.add_column(column.heading, justify="right" if column.numeric else "left")
    for row in table.rows:
        laid_out.add_row(*map(_coloured, row.cells))
    return laid_out


def _coloured(text: Text) -> rich.text.Text:
    return rich.text.Text(plain(text.text), _COLOURS.get(text.style, ""))


def _terminal_part(table: Table) -> Table:
    """The table without the rows and columns that are only for the report files."""
    kept = [index for index, column in enumerate(table.columns) if column.in_terminal]
    rows = [
        row._replace(cells=[row.cells[index] for index in kept])
        for row in table.rows
        if row.prominence <= Prominence.SECONDARY
    ]
    return table._replace(columns=[table.columns[index] for index in kept], rows=rows)


def _print_content(console: Console, content: Content) -> None:
    """Prints a table, a list or a paragraph. The other kinds of content are only for the page."""
    if isinstance(content, Table):
        shown = _terminal_part(content)
        if content.long_rows:
            _print_long_rows(console, shown)
        else:
            console.print(grid(shown), soft_wrap=False)
        left_out = len(content.rows) - len(shown.rows)
        if left_out:
            console.print(f"and {counted(left_out, f'more {content.noun}')}", style="dim")
    elif isinstance(content, Bullets):
        for item in content.items:
            console.print(_coloured(item))
    elif isinstance(content, Paragraph):
        console.print(rich.text.Text.assemble(*map(_coloured, content.parts)))


def _print_long_rows(console: Console, table: Table) -> None:
    """Prints each row on one line, however long, and its details indented to the second column."""
    header = TableRow([Text(column.heading) for column in table.columns])
    widths = [
        max(rich.cells.cell_len(plain(row.cells[index].text)) for row in (header, *table.rows))
        for index in range(len(table.columns))
    ]
    indent = " " * widths[0] + _COLUMN_GAP
    console.print(_aligned(header, table, widths), style="bold")
    for row in table.rows:
        console.print(_aligned(row, table, widths))
        for detail in row.details:
            for line in plain(detail.text).splitlines():
                console.print(indent + line)


def _aligned(row: TableRow, table: Table, widths: Sequence[int]) -> rich.text.Text:
    """A row's cells on one line, all but the last padded to the width of their column."""
    cells = [_coloured(cell) for cell in row.cells]
    for cell, column, width in zip(cells[:-1], table.columns, widths, strict=False):
        cell.align("right" if column.numeric else "left", width)
    return rich.text.Text(_COLUMN_GAP).join(cells)
