"""Reports for people and for CI."""

from __future__ import annotations

from pathlib import Path

from padfuzz.audit.report import ModelReport
from padfuzz.campaign.report import Report
from padfuzz.commands.merge import REPORT_FILE
from padfuzz.reports import model_text
from padfuzz.reports.junit import junit
from padfuzz.reports.page import page
from padfuzz.reports.summary import summary
from padfuzz.reports.text import render
from padfuzz.store.entry import as_json
from padfuzz.store.files import write_file


def write_reports(report: Report, folder: Path) -> None:
    # The JSON goes first: the others can be made again from it.
    write_file(folder / REPORT_FILE, as_json(report))
    write_file(folder / "junit.xml", junit(report))
    write_file(folder / "summary.md", summary(report).encode())
    write_file(folder / "report.html", page(report).encode())


def write_model_reports(report: ModelReport, folder: Path) -> None:
    write_file(folder / REPORT_FILE, as_json(report))
    write_file(folder / "junit.xml", junit(report))
    write_file(folder / "summary.md", render("audit.md", report=report, words=model_text).encode())
    write_file(folder / "report.html", render("audit.html", report=report, words=model_text).encode())
