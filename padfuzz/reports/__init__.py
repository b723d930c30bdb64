"""Reports for people and for CI."""

from __future__ import annotations

from pathlib import Path

from padfuzz.campaign.merge import REPORT_FILE
from padfuzz.campaign.report import Report
from padfuzz.store.entry import as_json
from padfuzz.store.files import write_file


def write_reports(report: Report, folder: Path) -> None:
    write_file(folder / REPORT_FILE, as_json(report))
