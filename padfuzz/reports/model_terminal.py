"""The progress bar and the summary of `audit` and `repro`."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from padfuzz.audit.report import Affected, Evidence, ModelReport, Repair, Stage
from padfuzz.reports import model_text
from padfuzz.reports.terminal import console_for, plain
from padfuzz.reports.text import counted

_LOG_EVERY = 10.0  # seconds
_PLACES, _NODES = 6, 12  # shown for one fault, and for one place; the JSON and the page have all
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
        self.task = self.bar.add_task("")

    def __enter__(self) -> StageBar:
        self.console.print("Judging the model. Ctrl-C ends it, and says what was tried.")
        if self.console.is_terminal:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.console.is_terminal:
            self.bar.stop()

    def show(self, stage: Stage) -> None:
        self.bar.update(self.task, description=plain(stage.name), completed=stage.done, total=stage.total)
        if not self.console.is_terminal and (now := time.monotonic()) >= self.next:
            self.console.print(
                plain(f"[{now - self.started:.0f}s] {stage.name}: {stage.done:,} of {stage.total:,}")
            )
            self.next = now + _LOG_EVERY


def _place(nodes: list[str]) -> str:
    shown = nodes if len(nodes) <= _NODES else [nodes[0], f"… {len(nodes) - 2:,} more …", nodes[-1]]
    return " → ".join(" ".join(name.splitlines()) for name in shown)


def _fault(row: Affected) -> Iterator[str]:
    yield from (f"at {_place(place)}" for place in row.places[:_PLACES])
    if more := row.places[_PLACES:]:
        yield f"and at {counted(len(more), 'more place')}"
    yield str(row.error or row.message) + ", on other data than the inputs give" * (
        row.evidence is Evidence.LATENT
    )
    if row.workaround:
        yield f"workaround, checked as --target {shlex.quote(row.workaround_target or '')}:"
        yield f"  {row.workaround}"


def _repair(repair: Repair) -> Iterator[str]:
    yield from (
        f"Rewrote {_place(change.nodes)}: {'; then '.join(change.rewrites)}." for change in repair.changes
    )
    yield from (
        f"Not repaired on {row.target}: {_place(row.nodes)}: {row.reason}." for row in repair.unrepaired
    )
    yield from (f"On {target}, the repaired model {whole}." for target, whole in repair.whole.items())
    if repair.path:
        yield f"Wrote {repair.path}" + ("." if repair.changes else ", with no node changed.")
    else:
        yield f"No repaired model was written: {repair.problem.rstrip('.') or 'no target was tested'}."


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
            style="yellow" if row.evidence is Evidence.LATENT else "bold red",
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
        ([*unjudged, *report.notices], "dim"),
        (list(_repair(report.repair)) if report.repair else [], ""),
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
