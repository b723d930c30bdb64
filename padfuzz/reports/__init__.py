"""Reports for people and for CI.

A report is turned into a `Document` of sections and tables once, and each writer renders that document.

| To change | Edit |
|---|---|
| the kinds of section, table and text that there are | `document` |
| what a run, a sweep or a comparison says | `contents`, and `coverage` for the page's further sections |
| what an audit says | `audit_contents`, and `against_contents` for two files |
| the tables of targets, findings and gaps | `tables` |
| how a document looks | `terminal`, `summary` (Markdown), `page` (HTML) |
| the JUnit file | `junit` |
| what is shown while a command runs | `progress` |
| what `show` and `bisect` print | `entry_text` |
| the picture of a finding | `scene` (what it shows) and `figure` (its layout) |
"""

from __future__ import annotations

from pathlib import Path

from padfuzz.campaign.report import Report
from padfuzz.store.files import write_file
from padfuzz.store.layout import as_json


def write_reports(report: Report, folder: Path) -> None:
    """Writes the four report files of a campaign, a comparison or an audit into a folder."""
    # These are imported late, so that a command that only prints need not load jinja2 and the XML writer.
    from padfuzz.commands.merge import REPORT_FILE
    from padfuzz.reports.junit import junit
    from padfuzz.reports.page import PAGE_FILE, page
    from padfuzz.reports.summary import summary

    # The JSON goes first: the others can be made again from it.
    write_file(folder / REPORT_FILE, as_json(report))
    write_file(folder / "junit.xml", junit(report))
    write_file(folder / "summary.md", summary(report).encode())
    write_file(folder / PAGE_FILE, page(report).encode())
