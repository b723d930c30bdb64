"""Running a campaign from the terminal: signals, the progress display, and the output at the end."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click
import msgspec

from padfuzz.campaign.report import Report
from padfuzz.errors import PadfuzzError
from padfuzz.judge.severity import Severity
from padfuzz.reports import terminal, write_reports
from padfuzz.store.files import locked


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM end a campaign in good order."""
    stop = threading.Event()
    before = {
        number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """For work in this process, one step of which may take long: SIGTERM acts as Ctrl-C."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def follow(steps: Iterator[Report]) -> Report:
    with terminal.Progress() as progress:
        for report in steps:
            progress.show(report)
    return report


def finish(
    report: Report,
    as_json: bool,
    folder: Path | None = None,
    write: Callable[[Any, Path], None] = write_reports,
    summarize: Callable[[Any, Path | None], None] = terminal.summarize,
    errors: Sequence[str] = (),
) -> NoReturn:
    """The result is printed even if the reports cannot be written."""
    report.fail_on = Severity(click.get_current_context().meta.get("fail_on", Severity.LOW))
    try:
        if folder:
            with locked(folder):
                write(report, folder)
    except PadfuzzError as error:
        report.notices.append(str(error))
        problems, status = [str(error)], 3
    else:
        problems, status = [], report.exit_status
    if as_json:
        click.echo(msgspec.json.encode(report).decode())
    else:
        summarize(report, None if problems else folder)
    for problem in filter(None, [*problems, *errors, *(target.problem for target in report.targets)]):
        click.echo(f"Error: {terminal.plain(problem)}", err=True)
    click.get_current_context().exit(status)
