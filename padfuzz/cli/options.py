"""The options that several commands share, and the values that they take."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from padfuzz.environments.spec import Spec

_HELP_WIDTH = 48  # What click leaves for an option's text in 80 columns.
_UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_PART = r"\s*(\d+(?:\.\d+)?|\.\d+)\s*(sec|min|[smh]|$)"


class Duration(click.ParamType):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip().lower()
        seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
        if not re.fullmatch(f"(?:{_PART})+", text) or not seconds:
            self.fail(f"{value!r} is not a duration above zero, such as 30s, 5m or 1h30m.", param, ctx)
        return seconds


class ShardType(click.ParamType):
    name = "I/N"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, int]:
        parts = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(value))
        if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
            self.fail(f"{value!r} is not a shard I/N with I from 1 to N, such as 1/4.", param, ctx)
        return int(parts[1]), int(parts[2])


class Opsets(click.ParamType):
    name = "N[-M]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[int]:
        spans = [
            re.fullmatch(r"\s*(\d{1,3})\s*(?:-\s*(\d{1,3})\s*)?", part) for part in str(value).split(",")
        ]
        ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0) for span in spans]
        if not all(ranges):
            self.fail(f"{value!r} is not an opset such as 13, or a range such as 10-13.", param, ctx)
        return [opset for span in ranges for opset in span]


def specs_of(texts: Sequence[str], default: Sequence[str] = ()) -> list[Spec]:
    from padfuzz.environments.spec import parse

    return [parse(text) for text in dict.fromkeys(texts or default)]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Folder(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not str(value).strip():
            self.fail("it is empty. For the current folder, write a dot.", param, ctx)
        return super().convert(os.path.expanduser(value), param, ctx)


FOLDER = _Folder(file_okay=False, path_type=Path)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document, and nothing else.")
targets = click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="T",
    help="NAME, NAME==VERSION, NAME@PYTHON, NAME:PASS, NAME:-PASS, FILE.py or cmd:COMMAND. May be repeated.",
)
corpus = click.option("--corpus", type=FOLDER, help="Where findings are kept.  [default: corpus]")
reports = click.option(
    "--reports", type=FOLDER, default="reports", show_default=True, help="Where reports go."
)
jobs = click.option(
    "--jobs", type=click.IntRange(1, 512), default=_cores, help="Processes.  [default: all cores]"
)
strict = click.option("--strict", is_flag=True, help="Hold every opset to the newest text of the spec.")
shard = click.option("--shard", type=ShardType(), default="1/1", help="Do only this share of the cases.")
timeout = click.option(
    "--timeout", type=Duration(), help="When one case counts as a hang.  [default: per target]"
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster.")

fail_on = click.option(
    "--fail-on",
    type=click.Choice(["critical", "high", "medium", "low"], case_sensitive=False),
    default="low",
    show_default=True,
    expose_value=False,
    callback=lambda ctx, _, severity: ctx.meta.update(fail_on=severity),
    help="The least severity at which a new finding or a regression gives exit status 1.",
)


def campaign(command: Callable[..., None]) -> Callable[..., None]:
    """The options that `run`, `compare` and `sweep` all take."""
    for option in reversed((jobs, shard, strict, timeout, scheduler, corpus, reports, fail_on, as_json)):
        command = option(command)
    return command


class _PatternOption(click.Option):
    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        """The names are looked up only here, since that imports onnx."""
        from padfuzz.strategies._patterns import PATTERNS

        names = textwrap.fill(", ".join(PATTERNS), _HELP_WIDTH, break_on_hyphens=False)
        self.help = f"Draw only these patterns, or groups of them:\n\n\b\n{names}"
        return super().get_help_record(ctx)


def drawing(command: Callable[..., None]) -> Callable[..., None]:
    """The options that say which cases are drawn."""
    chosen = (
        click.option("--time", type=Duration(), help="How long to run, such as 30s or 1h.  [default: 60s]"),
        click.option("--cases", type=click.IntRange(1), help="How many cases to draw, instead of a time."),
        click.option("--seed", type=int, help="The same seed draws the same cases.  [default: random]"),
        click.option("--op", "ops", multiple=True, metavar="OP", help="Draw only graphs that hold this op."),
        click.option("--opset", "opsets", multiple=True, type=Opsets(), help="Draw only these opsets."),
        click.option("--pattern", "patterns", cls=_PatternOption, multiple=True, metavar="NAME"),
    )
    for option in reversed(chosen):
        command = option(command)
    return command
