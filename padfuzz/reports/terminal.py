"""The progress display and the summary in a terminal."""

from __future__ import annotations

import re
import time
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live
from rich.table import Table

from padfuzz.campaign.report import FAILING, Comparison, Report
from padfuzz.reports.text import by_severity, command_for, counted, sharers, verdict

if TYPE_CHECKING:
    from padfuzz.commands.bisect import Bisection

_LOG_EVERY = 30.0
_GAPS_IN_VIEW = 3
_STYLES = {"new": "bold red", "regressed": "bold red", "known": "dim", "fixed": "green"}
_COMPARED = {"new": "broken", "known": "still wrong"}


def plain(text: str) -> str:
    """Without control characters, which a target's message could use to drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def console_for(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.width = console.width if console.is_terminal else 140
    return console


def _targets(report: Report) -> Table:
    table = Table("target", "version", box=None, pad_edge=False)
    counts = ("cases", "passed", "mismatched", "unsupported", "ambiguous", "skipped")
    for name in (*counts, "rewrote", "findings"):
        table.add_column(name, justify="right")
    for target in report.targets:
        findings = sum(f.status != "fixed" for f in report.findings_of(target.spec))
        rewrote = f"{target.changed / target.watched:.0%}" if target.watched else ""
        version = target.version or ("not tested" if target.problem else "starting")
        table.add_row(
            plain(target.spec),
            plain(version),
            *(f"{getattr(target, n):,}" for n in counts),
            rewrote,
            str(findings),
        )
    return table


class Progress:
    """On standard error: a live table in a terminal, and otherwise a line now and then."""

    def __init__(self) -> None:
        self.console, self.shown, self.next = console_for(stderr=True), set[tuple[str, str]](), 0.0
        self.live = Live(console=self.console, auto_refresh=False, transient=True, redirect_stdout=False)
        self.started = False

    def __enter__(self) -> Progress:
        if self.console.is_terminal:
            self.live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.live.stop()

    def show(self, report: Report) -> None:
        if not self.started and report.seed is not None:
            self.console.print(f"Seed {report.seed}")
        self.started = True
        for finding in report.findings:
            told_by_another = finding.shared_with.partition(" ")[0] in [t.name for t in report.targets]
            if (
                finding.status in FAILING
                and not told_by_another
                and (finding.spec, finding.id) not in self.shown
            ):
                self.shown.add((finding.spec, finding.id))
                self.console.print(
                    plain(f"[{report.seconds:.0f}s] {finding.status} in {finding.spec}: {finding.title}")
                )
        if time.monotonic() < self.next:
            return
        if self.console.is_terminal:
            self.live.update(_targets(report), refresh=True)
        elif self.next:
            self.console.print(
                f"[{report.seconds:.0f}s] {report.cases:,} cases, {len(report.findings)} findings"
            )
        self.next = time.monotonic() + (0.25 if self.console.is_terminal else _LOG_EVERY)


def _differences(report: Comparison) -> list[str]:
    return [
        *(
            f"Rewrite lost: {r.ops} is left alone in {counted(r.cases, 'case')}."
            for r in report.rewrites_lost
        ),
        *(
            f"Open corner {c.ambiguity}: from {c.old} to {c.new}, in {counted(c.cases, 'case')}."
            for c in report.corners_changed
        ),
    ]


def summarize(report: Report, folder: Path | None) -> None:
    console = console_for()
    console.print(_targets(report), soft_wrap=False)
    if report.findings:
        console.print()
    for f in report.findings:
        blame = f" [{', '.join(f.passes)}]" if f.passes else ""
        word = _COMPARED.get(f.status, f.status) if isinstance(report, Comparison) else f.status
        console.print(f"{word:<9}", style=_STYLES[f.status], end=" ")
        console.print(
            plain(
                f"{f.id}  {f.severity:<8}  {f.spec}  {f.title}{blame}  ({f.hits:,} hit{'s' * (f.hits != 1)})"
            )
        )
        if f.remark:
            console.print(plain(f"{'':<10}{f.remark}"))
        if f.shared_with:
            console.print(plain(f"{'':<10}shared with {f.shared_with}"))
        if f.shared_by:
            console.print(plain(f"{'':<10}shared by {sharers(f)}"))
        if not f.path:
            console.print(plain(f"{'':<10}{f.explanation} (not saved)"))
    lines = [*(_differences(report) if isinstance(report, Comparison) else ()), *report.notices]
    for target in report.targets:
        if target.device:
            lines.append(f"{target.spec}: ran on {target.device}.")
        if target.paths:
            lines.append(f"{target.spec}: {counted(len(target.paths), 'path')} reached.")
        if idle := [name for name, fired in target.passes_fired.items() if not fired]:
            lines.append(f"{target.spec}: {len(idle)} of {len(target.passes_fired)} passes never fired.")
    lines += [
        f"{gap.spec} lacks a form, which is no bug: {gap.reason} ({counted(gap.cases, 'case')})."
        for gap in report.gaps[:_GAPS_IN_VIEW]
    ]
    if split := sum(len(set(sides.values())) > 1 for sides in report.divergences.values()):
        lines.append(
            f"The targets read the spec differently in {split} places where it permits that; see the report."
        )
    for line in [""] * bool(lines) + lines:
        console.print(plain(line), style="dim")
    if report.statement:
        console.print(plain(f"\n{report.statement}"))
    counts = {status: sum(f.status == status for f in report.findings) for status in _STYLES}
    tally = ", ".join(f"{count} {status}" for status, count in counts.items() if count) or "none"
    headline = verdict(report) if isinstance(report, Comparison) else f"Findings: {tally}"
    grades = ", ".join(f"{count} {grade}" for grade, count in by_severity(report.findings).items() if count)
    headline += f" ({grades})" * (bool(grades) and not isinstance(report, Comparison))
    facts = [headline, f"{report.cases:,} cases in {report.seconds:.0f} s"]
    facts += [f"seed {report.seed}"] * (report.seed is not None) + ["interrupted"] * report.interrupted
    console.print("\n" + "; ".join(facts) + ".")
    if first := next((finding for finding in report.findings if finding.path), None):
        console.print(plain(f"Next: {command_for('show', first)}"))
    if folder:
        console.print(plain(f"Report: {folder / 'report.html'}"))


def bisection(result: Bisection) -> str:
    lines = [f"First bad: {result.first_bad or 'none'}", f"First fixed: {result.first_fixed or 'none'}"]
    if len(result.spans) > 1:
        lines += [
            f"Bad from {start}, " + (f"fixed in {end}" if end else "still bad") for start, end in result.spans
        ]
    lines += [
        f"Fails on: {', '.join(result.fails_on) or 'none'}",
        f"Passes on: {', '.join(result.passes_on) or 'none'}",
    ]
    lines += [f"Skipped {release}: {why}" for release, why in result.skipped.items()]
    return plain("\n".join(lines + result.notices))
