"""The progress bar and the summary of `audit` and `repro`."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from padfuzz.audit.report import Affected, ModelReport, Stage
from padfuzz.reports import model_text
from padfuzz.reports.terminal import console_for, plain
from padfuzz.reports.text import counted

_LOG_EVERY = 10.0  # seconds
_PLACES = 6  # shown for one fault; the JSON and the page have all
_INDENT = " " * 12


class StageBar:
    """On standard error: a bar in a terminal, and otherwise a line now and then."""

    def __init__(self) -> None:
        self.console, self.started = console_for(stderr=True), time.monotonic()
        self.next = self.started + _LOG_EVERY
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
        self.bar = Progress(
            *columns, TimeElapsedColumn(), console=self.console, transient=True, redirect_stdout=False
        )
        self.task = self.bar.add_task("Reading the model", total=None)
        self.begun = False

    def __enter__(self) -> StageBar:
        if self.console.is_terminal:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.console.is_terminal:
            self.bar.stop()

    def show(self, stage: Stage) -> None:
        if not self.begun:
            self.console.print("Judging the model. Ctrl-C ends it, and says what was tried.")
            self.begun = True
        self.bar.update(self.task, description=plain(stage.name), completed=stage.done, total=stage.total)
        if not self.console.is_terminal and (now := time.monotonic()) >= self.next:
            self.console.print(plain(f"[{now - self.started:.0f}s] {stage}"))
            self.next = now + _LOG_EVERY


def _fault(row: Affected) -> Iterator[str]:
    yield from (f"at {model_text.place(place)}" for place in row.places[:_PLACES])
    if more := row.places[_PLACES:]:
        yield f"and at {counted(len(more), 'more place')}"
    yield model_text.symptom(row)
    if row.workaround:
        yield f"workaround, checked as --target {shlex.quote(row.workaround_target or '')}:"
        yield f"  {row.workaround}"


def _targets(report: ModelReport) -> Table:
    table = Table("target", "version", "nodes judged", "whole model", box=None, pad_edge=False)
    for target in report.targets:
        account = report.accounts.get(target.spec)
        facts = (f"{account.judged_nodes:,} of {report.nodes:,}", str(account.whole)) if account else ()
        table.add_row(*map(plain, (target.spec, target.version or "not tested", *facts)))
    return table


def summarize(report: ModelReport, folder: Path | None) -> None:
    console, lines = console_for(), {(line.spec, line.id): line for line in report.findings}
    console.print(_targets(report), soft_wrap=False)
    for row in report.affected:
        line = lines.get((row.target, row.finding or ""))
        blame = f" [{', '.join(line.passes)}]" if line and line.passes else ""
        console.print(
            f"\n{row.evidence:<11}",
            style="bold red" if report.fails(row) else "yellow",
            end=" ",
        )
        console.print(
            plain(f"{row.target}  {row.title}{blame}" + (f"  ({line.id}, {line.status})" if line else ""))
        )
        for text in _fault(row):
            console.print(plain(_INDENT + text))
    for line in report.findings if report.command == "repro" else ():
        console.print(plain(f"\n{line.status:<11} {line.id}  {line.spec}  {line.title}"))
        console.print(plain(f"{_INDENT}{line.explanation}\n{_INDENT}{line.path or '(not saved)'}"))
    unjudged = [f"Not judged ({reason}): {ops}." for reason, ops in model_text.unjudged(report).items()]
    for group, style in (
        ([*unjudged, *model_text.remarks(report), *report.notices], "dim"),
        (model_text.repair(report), ""),
    ):
        for text in [""] * bool(group) + group:
            console.print(plain(text), style=style)
    console.print(
        f"\n{model_text.headline(report)}. {model_text.coverage(report)} in {report.seconds:.0f} s."
    )
    if first := next((line for line in report.findings if line.path), None):
        console.print(plain(f"Next: {model_text.show_command(first)}"))
    if folder:
        console.print(plain(f"Report: {folder / 'report.html'}"))
