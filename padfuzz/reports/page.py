"""The HTML page, which needs no network and no JavaScript."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import NamedTuple

import onnx

from padfuzz.campaign.report import FindingReport, Report
from padfuzz.errors import InputError
from padfuzz.reports import tables
from padfuzz.reports.figure import Figure, figure_for
from padfuzz.reports.text import render
from padfuzz.store.entry import Entry, Finding


class _Card(NamedTuple):
    line: FindingReport
    finding: Finding | None = None
    graph: str = ""
    figure: Figure | None = None
    trouble: str = ""

    @property
    def command(self) -> str:
        corpus = str(Path(self.line.path).parent)
        return shlex.join(["padfuzz", "show", self.line.id, *["--corpus", corpus] * (corpus != "corpus")])


def _card(line: FindingReport) -> _Card:
    if not line.path:
        return _Card(line, trouble="It was not saved. Give --corpus to keep its case.")
    try:
        entry = Entry(Path(line.path))
    except InputError as error:
        return _Card(line, trouble=str(error))
    card = _Card(line, entry.finding)
    try:
        card = card._replace(graph=onnx.printer.to_text(entry.model))
        return card._replace(figure=figure_for(entry))
    except Exception as error:
        # An entry can hold any model, and no one picture is worth the night's report.
        return card._replace(trouble=f"This case cannot be drawn: {error}")


def page(report: Report) -> str:
    matrix = tables.matrix(report)
    return render(
        "report.html",
        report=report,
        cards=list(map(_card, report.findings)),
        matrix=matrix,
        overview={op: rows["any"] for op, rows in matrix.items() if "any" in rows},
        divergences=tables.divergences(report),
        reach=tables.reach(report),
        short=tables.short,
    )
