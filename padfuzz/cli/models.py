"""The commands that judge a user's model: audit and repro."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click
from click.core import ParameterSource

from padfuzz.cli import options
from padfuzz.errors import InputError, PadfuzzError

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
                submission = intake.load(path, inputs, shapes, run_script)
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


def _vet_output(out: Path, path: Path) -> None:
    """Models are read from any name, but nothing else that an audit reads ends in .onnx."""
    inside = path.is_dir() and path.resolve() in out.resolve().parents
    if inside or (out.exists() and path.exists() and out.samefile(path)):
        raise InputError(
            f"--repair never changes its input, and {out} is {'in ' * inside}{path}. Name another file."
        )
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--repair writes a binary model, so {out} must end in .onnx.")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {out}: {folder} is not a folder that can be written to.")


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

    if out:
        _vet_output(out, settings["path"])
    writable_folder(reports, "reports")
    if corpus and click.get_current_context().get_parameter_source("corpus") == ParameterSource.COMMANDLINE:
        kept = Corpus(corpus)
    else:
        kept = Corpus(Corpus.existing(corpus if corpus and corpus.is_dir() else None).folder, read_only=True)
    report = ModelReport(command="audit", latent=latent)
    _judge(report, lambda inquiry: audit(inquiry, out), kept, started, **settings)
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
