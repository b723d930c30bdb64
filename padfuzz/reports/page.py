"""The HTML page, which needs no network and no JavaScript."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import onnx

from padfuzz.campaign.report import FindingReport, Report
from padfuzz.errors import InputError
from padfuzz.judge.severity import Severity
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


class _Filter(NamedTuple):
    """Its options go by number, so that no user's text gets into the style sheet."""

    name: str
    options: list[str]
    values: Callable[[FindingReport], Iterable[str]]

    def classes(self, line: FindingReport) -> str:
        return " ".join(f"{self.name}-{self.options.index(value)}" for value in self.values(line))


def _filters(report: Report) -> list[_Filter]:
    readers: dict[str, Callable[[FindingReport], Iterable[str]]] = {
        "target": lambda line: [line.spec, *(other.spec for other in line.shared_by)],
        "op": lambda line: line.ops,
    }
    named = [
        _Filter(name, sorted({value for line in report.findings for value in read(line)}), read)
        for name, read in readers.items()
    ]
    return [*named, _Filter("severity", list(Severity), lambda line: [line.severity])]


def page(report: Report) -> str:
    matrix = tables.matrix(report)
    return render(
        "report.html",
        report=report,
        cards=list(map(_card, report.findings)),
        filters=_filters(report),
        matrix=matrix,
        overview={op: rows["any"] for op, rows in matrix.items() if "any" in rows},
        divergences=tables.divergences(report),
        reach=tables.reach(report),
        short=tables.short,
    )
