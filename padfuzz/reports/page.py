"""Writes a report as one HTML page, which needs no network and no JavaScript.

The markup is in `templates/`: `page.html` for a document, and `finding.html` for the card of one finding.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import onnx

from padfuzz.campaign.report import FAILING, FindingReport, Report
from padfuzz.errors import InputError
from padfuzz.judge.severity import Severity
from padfuzz.reports.contents import document_of
from padfuzz.reports.figure import Figure, figure_for
from padfuzz.reports.templating import render
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding

PAGE_FILE = "report.html"
_MOST_OPEN_CARDS = 3
"""An open card fills a screen, so only the first new findings start open."""


class _Card(NamedTuple):
    """One finding in full."""

    finding: FindingReport
    stored: Finding | None = None
    """Its record in the corpus. None if it was not saved, or cannot be read."""
    graph: str = ""
    figure: Figure | None = None
    trouble: str = ""
    """Why there is no figure."""


class _Filter(NamedTuple):
    """A drop-down list that hides cards by CSS alone.

    Its CSS classes are numbered, so that no user's text gets into the style sheet.
    """

    name: str
    options: list[str]
    values_of: Callable[[FindingReport], Iterable[str]]

    def classes(self, finding: FindingReport) -> str:
        """The CSS classes of the options under which a finding stays in view."""
        return " ".join(f"{self.name}-{self.options.index(value)}" for value in self.values_of(finding))


def page(report: Report) -> str:
    """Returns the text of `report.html`."""
    document = document_of(report)
    return render(
        "page.html",
        document=document,
        sections=[section for section in document.sections if section.contents or section.if_empty],
        filters=_filters(report.findings),
        card_of=_card,
        starts_open=_starts_open,
    )


def _starts_open(index: int, finding: FindingReport) -> bool:
    return index == 0 or (index < _MOST_OPEN_CARDS and finding.status in FAILING)


def _card(finding: FindingReport) -> _Card:
    """Reads what the report does not hold from the finding's entry, as far as that is possible."""
    if not finding.path:
        return _Card(finding, trouble="It was not saved. Give --corpus to keep its case.")
    try:
        entry = Entry(Path(finding.path))
    except InputError as error:
        return _Card(finding, trouble=str(error))
    graph = ""
    try:
        graph = onnx.printer.to_text(entry.model)
        return _Card(finding, entry.finding, graph, figure_for(entry))
    except Exception as error:
        # An entry can hold any model, and no one picture is worth the night's report.
        return _Card(finding, entry.finding, graph, trouble=f"This case cannot be drawn: {error}")


def _filters(findings: Sequence[FindingReport]) -> list[_Filter]:
    def targets_of(finding: FindingReport) -> list[str]:
        return [finding.spec, *(other.spec for other in finding.shared_by)]

    targets = sorted({spec for finding in findings for spec in targets_of(finding)})
    ops = sorted({op for finding in findings for op in finding.ops})
    return [
        _Filter("target", targets, targets_of),
        _Filter("op", ops, lambda finding: finding.ops),
        _Filter("severity", list(Severity), lambda finding: [finding.severity]),
    ]
