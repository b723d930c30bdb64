"""The options that several commands share, and the values that they take."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from padfuzz.isolation.cores import usable_cores

if TYPE_CHECKING:
    from padfuzz.environments.spec import Spec

Command = Callable[..., None]
"""The function of a command, to which options are added as decorators."""

JSON_FORMAT = 1
"""The `format` of the JSON documents that the command line makes itself."""
_SECONDS_PER_UNIT = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_NUMBER_AND_UNIT = r"\s*(\d+(?:\.\d+)?|\.\d+)\s*(sec|min|[smh]|$)"
"""One part of a duration. Only the last may lack a unit."""


class Duration(click.ParamType):
    """The type of an option that takes a length of time, such as 30s, 1.5m or 1h30m."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        """Returns the seconds."""
        text = str(value).strip().lower()
        parts = re.findall(_NUMBER_AND_UNIT, text)
        seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in parts)
        if not re.fullmatch(f"(?:{_NUMBER_AND_UNIT})+", text) or not seconds:
            self.fail(f"{value!r} is not a duration above zero, such as 30s, 5m or 1h30m.", param, ctx)
        return seconds


class ShardType(click.ParamType):
    """The type of `--shard`, which takes a share of the cases such as 1/4."""

    name = "I/N"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, int]:
        """Returns the shard's number, from 1, and the number of shards."""
        parts = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(value))
        if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
            self.fail(f"{value!r} is not a shard I/N with I from 1 to N, such as 1/4.", param, ctx)
        return int(parts[1]), int(parts[2])


class Opsets(click.ParamType):
    """The type of `--opset`, which takes opsets and ranges of them, such as 10-13,19."""

    name = "N[-M]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[int]:
        """Returns every opset that is meant."""
        problem = f"{value!r} is not an opset such as 13, or a range such as 10-13."
        opsets: list[int] = []
        for part in str(value).split(","):
            ends = re.fullmatch(r"\s*(\d{1,3})\s*(?:-\s*(\d{1,3})\s*)?", part)
            if not ends:
                self.fail(problem, param, ctx)
            first = int(ends[1])
            last = int(ends[2] or first)
            if last < first:
                self.fail(problem, param, ctx)
            opsets += range(first, last + 1)
        return opsets


class _Path(click.Path):
    """A path. It expands `~` itself, since no shell has seen a value from the settings file."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Returns the path."""
        if not str(value).strip():
            self.fail("it is empty. For the current folder, write a dot.", param, ctx)
        return super().convert(os.path.expanduser(value), param, ctx)


def specs_of(texts: Sequence[str], default: Sequence[str] = ()) -> list[Spec]:
    """Parses the values of `--target`, each once. If there are none, it parses `default`."""
    from padfuzz.environments.spec import parse

    return [parse(text) for text in dict.fromkeys(texts or default)]


def is_on_command_line(name: str) -> bool:
    """Whether the user typed this option, as opposed to its coming from the settings file or a default."""
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE


def with_options(command: Command, *options: Callable[[Command], Command]) -> Command:
    """Adds options to a command, so that `--help` lists them in this order."""
    for option in reversed(options):
        command = option(command)
    return command


FOLDER = _Path(file_okay=False, path_type=Path)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document, and nothing else.")
targets = click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="T",
    help=(
        "What to test: NAME, NAME==VERSION, NAME@PYTHON, NAME:PASS, NAME:-PASS, FILE.py or cmd:COMMAND. "
        "May be repeated. `padfuzz targets` lists the names."
    ),
)
corpus = click.option(
    "--corpus", type=FOLDER, help="The folder in which findings are kept.  [default: corpus]"
)
reports = click.option(
    "--reports", type=FOLDER, default="reports", show_default=True, help="The folder for the report files."
)
jobs = click.option(
    "--jobs",
    type=click.IntRange(1, 512),
    default=usable_cores,
    help="How many processes to use.  [default: all cores]",
)
strict = click.option("--strict", is_flag=True, help="Apply the newest text of the spec to older opsets too.")
shard = click.option(
    "--shard",
    type=ShardType(),
    default="1/1",
    help="Judge only share I of N of the cases. `merge` joins the shares.",
)
timeout = click.option(
    "--timeout",
    type=Duration(),
    help="How long one case may take before it is a hang.  [default: per target]",
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster.")

fail_on = click.option(
    "--fail-on",
    type=click.Choice(["critical", "high", "medium", "low"], case_sensitive=False),
    default="low",
    show_default=True,
    # No command needs the value itself: `session.finish` reads it from the context.
    expose_value=False,
    callback=lambda ctx, _, severity: ctx.meta.update(fail_on=severity),
    help="The least severity at which a new finding or a regression gives exit status 1.",
)


def campaign(command: Command) -> Command:
    """Adds the options that `run`, `compare` and `sweep` all take."""
    return with_options(command, jobs, shard, strict, timeout, scheduler, corpus, reports, fail_on, as_json)


def drawing(command: Command) -> Command:
    """Adds the options that say which cases are drawn, and how many."""
    return with_options(
        command,
        click.option("--time", type=Duration(), help="How long to run, such as 30s or 1h.  [default: 60s]"),
        click.option("--cases", type=click.IntRange(1), help="How many cases to draw, instead of a time."),
        click.option("--seed", type=int, help="The same seed draws the same cases.  [default: random]"),
        click.option("--op", "ops", multiple=True, metavar="OP", help="Draw only graphs that have this op."),
        click.option("--opset", "opsets", multiple=True, type=Opsets(), help="Draw only these opsets."),
        click.option(
            "--pattern",
            "patterns",
            multiple=True,
            metavar="NAME",
            help="Draw only this pattern, or this group. They are listed below.",
        ),
        click.option(
            "--like",
            multiple=True,
            type=_Path(path_type=Path),
            metavar="MODEL",
            help=(
                "Draw variants of this model, such as one that your rewrite handles. It takes what `repro` "
                "reads, or a folder of models, and may be repeated. With --pattern, half of the cases are "
                "variants."
            ),
        ),
        click.option("--no-like", is_flag=True, help="Ignore the setting `like`, and draw the patterns."),
        click.option(
            "--run-script", is_flag=True, help="Run a MODEL that is a Python script, and take its model."
        ),
    )
