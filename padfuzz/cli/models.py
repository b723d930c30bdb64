"""The commands that judge a user's model: audit and repro."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click
from click.core import ParameterSource

from padfuzz.cli import options
from padfuzz.cli.repair_file import RepairFile
from padfuzz.errors import PadfuzzError

if TYPE_CHECKING:
    from padfuzz.audit.inquiry import Inquiry
    from padfuzz.audit.report import ModelReport
    from padfuzz.store.corpus import Corpus

_SECONDS_PER_TARGET = 300.0
_CLOSING_SECONDS, _CLOSING_SHARE = 2.0, 0.2  # Of --time, the less of these is kept for writing the result.


def _model_options(command: Callable[..., None]) -> Callable[..., None]:
    chosen = (
        click.argument("path", type=click.Path(path_type=Path)),
        click.option(
            "--input",
            "inputs",
            multiple=True,
            metavar="NAME=FILE",
            help="An input, as .npy, .npz, .pb or JSON.",
        ),
        click.option(
            "--shape",
            "shapes",
            multiple=True,
            metavar="NAME=1x3x8x8",
            help="An input's or a dimension's size.",
        ),
        click.option(
            "--run-script", is_flag=True, help="PATH is a Python snippet: run it, and take its model."
        ),
        options.targets,
        click.option(
            "--time",
            "seconds",
            type=options.Duration(),
            help="End within this long.  [default: 5m per target]",
        ),
        options.strict,
        options.timeout,
        options.as_json,
    )
    for option in reversed(chosen):
        command = option(command)
    return command


def _judge(
    report: ModelReport,
    command: Callable[[Inquiry], None],
    corpus: Corpus,
    started: float,
    *,
    realistic: bool = False,
    repair_file: RepairFile | None = None,
    path: Path,
    inputs: tuple[str, ...],
    shapes: tuple[str, ...],
    run_script: bool,
    targets: tuple[str, ...],
    seconds: float | None,
    **settings: Any,
) -> None:
    from padfuzz import intake
    from padfuzz.audit.inquiry import Inquiry, alarm_at
    from padfuzz.campaign.engine import Options
    from padfuzz.cli import session
    from padfuzz.isolation.worker import OutOfTime
    from padfuzz.reports.model_terminal import StageBar
    from padfuzz.targets.registry import DEFAULT

    specs, installing = options.specs_of(targets, DEFAULT), time.time()
    for spec in specs:
        spec.interpreter()  # Installing a release is not on the clock.
    started += time.time() - installing
    seconds = seconds or _SECONDS_PER_TARGET * len(specs)
    deadline = started + seconds - min(_CLOSING_SECONDS, _CLOSING_SHARE * seconds)
    with session.interrupt_on_sigterm(), StageBar() as bar:
        try:
            with alarm_at(deadline):
                submission = intake.load(path, inputs, shapes, run_script, realistic=realistic)
                if repair_file:
                    target_files = [Path(s.arguments[0]) for s in specs if s.module == "user_file"]
                    repair_file.protect([*submission.files, *target_files])
                inquiry = Inquiry(report, submission, specs, corpus, Options(**settings), deadline, bar.show)
        except OutOfTime:
            raise PadfuzzError("Time ran out before the model was read. Give a longer --time.") from None
        command(inquiry)
    report.model, report.seconds = path.name or str(path), round(time.time() - started, 2)
    report.notices = list(dict.fromkeys(report.notices))


def _finish(report: ModelReport, as_json: bool, folder: Path | None) -> NoReturn:
    from padfuzz.cli import session
    from padfuzz.reports import model_terminal, write_model_reports

    session.finish(
        report, as_json, folder, write_model_reports, model_terminal.summarize, [report.unfinished]
    )


@click.command()
@_model_options
@click.option("--latent", is_flag=True, help="Fail also on a fault that needs other data.")
@click.option(
    "--repair",
    "out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT.onnx",
    help="Write an equal model that the targets get right.",
)
@click.option("--corpus", type=options.FOLDER, help="Save the findings here.  [default: none is saved]")
@options.reports
def audit(
    latent: bool, out: Path | None, corpus: Path | None, reports: Path, as_json: bool, **settings: Any
) -> None:
    """Say which nodes of a model go wrong on which target, and how to avoid it.

    Exit status: 1 if a fault is reproduced, known or not; 3 if the model could not be judged.
    """
    started = time.time()
    from padfuzz.audit.report import ModelReport
    from padfuzz.commands.audit import audit
    from padfuzz.store.corpus import Corpus
    from padfuzz.store.files import writable_folder

    repair_file = RepairFile(out, settings["path"]) if out else None
    writable_folder(reports, "reports")
    if corpus and click.get_current_context().get_parameter_source("corpus") == ParameterSource.COMMANDLINE:
        kept = Corpus(corpus)
    else:
        kept = Corpus(Corpus.existing(corpus if corpus and corpus.is_dir() else None).folder, read_only=True)
    report = ModelReport(command="audit", latent=latent)
    command = partial(audit, out=repair_file.path if repair_file else None)
    _judge(report, command, kept, started, realistic=True, repair_file=repair_file, **settings)
    if repair_file and report.repair and report.repair.path:
        report.repair.path = str(repair_file.named)
        report.notices += repair_file.notices()
    _finish(report, as_json, reports)


@click.command()
@_model_options
@options.corpus
@click.option("--reports", "folder", type=options.FOLDER, help="Write reports here.  [default: none]")
def repro(corpus: Path | None, folder: Path | None, as_json: bool, **settings: Any) -> None:
    """Reproduce a bug report: judge its model, reduce it, explain it and save it."""
    started = time.time()
    from padfuzz.audit.report import ModelReport
    from padfuzz.commands.repro import repro
    from padfuzz.store.corpus import Corpus
    from padfuzz.store.files import writable_folder

    if folder:
        writable_folder(folder, "reports")
    report = ModelReport(command="repro")
    _judge(report, repro, Corpus(corpus or Path("corpus")), started, **settings)
    _finish(report, as_json, folder)


COMMANDS = (audit, repro)
