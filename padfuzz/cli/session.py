"""What the commands that judge targets share: signals, the progress display, and the output at the end."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import click
import msgspec

from padfuzz.audit.report import ModelReport
from padfuzz.campaign.report import Report
from padfuzz.errors import PadfuzzError
from padfuzz.judge.severity import Severity
from padfuzz.reports import terminal, write_reports
from padfuzz.reports.progress import CampaignProgress
from padfuzz.reports.text import plain
from padfuzz.store.files import locked


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """Yields an event that Ctrl-C and SIGTERM set, so that a campaign can end in good order."""
    stop = threading.Event()
    previous_handlers = {}
    for number in (signal.SIGINT, signal.SIGTERM):
        previous_handlers[number] = signal.signal(number, lambda *_: stop.set())
    try:
        yield stop
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """Makes SIGTERM raise KeyboardInterrupt, for work in this process that has no time to poll an event."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def follow(reports: Iterator[Report]) -> Report:
    """Runs a campaign to its end while showing its progress, and returns its last report."""
    with CampaignProgress() as progress:
        for report in reports:
            progress.show(report)
    return report


def finish(report: Report, as_json: bool, folder: Path | None = None) -> NoReturn:
    """Writes the report files into `folder`, prints the result, and exits with its status.

    The result is printed even if the files cannot be written.
    """
    context = click.get_current_context()
    report.fail_on = Severity(context.meta.get("fail_on", Severity.LOW))
    status = report.exit_status
    errors = []
    if folder:
        try:
            with locked(folder):
                write_reports(report, folder)
        except PadfuzzError as error:
            report.notices.append(str(error))
            errors.append(str(error))
            status = PadfuzzError.exit_status
            folder = None

    if as_json:
        click.echo(msgspec.json.encode(report).decode())
    else:
        terminal.summarize(report, folder)
    if isinstance(report, ModelReport) and report.unfinished:
        errors.append(report.unfinished)
    errors += [target.problem for target in report.targets if target.problem]
    for message in errors:
        click.echo(f"Error: {plain(message)}", err=True)
    context.exit(status)
