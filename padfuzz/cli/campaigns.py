"""The commands that judge cases: run, compare, sweep, replay and merge."""

from __future__ import annotations

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from padfuzz.cli import options

if TYPE_CHECKING:
    from padfuzz.campaign.sources import Drawn
    from padfuzz.store.corpus import Corpus

_DEFAULT_SECONDS = 60.0


def _typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE


def _folders(corpus: Path | None, reports: Path | None = None) -> Corpus:
    from padfuzz.store.corpus import Corpus
    from padfuzz.store.files import writable_folder

    if reports:
        writable_folder(reports, "reports")
    return Corpus(corpus or Path("corpus"))


def _drawing(
    time: float | None,
    cases: int | None,
    seed: int | None,
    ops: tuple[str, ...],
    opsets: tuple[list[int], ...],
    patterns: tuple[str, ...],
) -> tuple[Drawn, int | None, float | None]:
    """Which cases to draw, and how many or for how long."""
    from padfuzz.campaign.sources import Drawn

    if _typed("time") and _typed("cases"):
        raise click.UsageError("Give --time or --cases, not both.")
    cases = None if _typed("time") else cases
    seconds = None if cases else time or _DEFAULT_SECONDS
    source = Drawn(
        secrets.randbelow(10**9) if seed is None else seed,
        tuple(op.strip() for listed in ops for op in listed.split(",")),
        tuple(sorted({opset for listed in opsets for opset in listed})),
        tuple(sorted({name.strip().lower() for listed in patterns for name in listed.split(",")})),
    )
    return source, cases, seconds


@click.command()
@options.targets
@options.drawing
@options.campaign
def run(
    targets: tuple[str, ...],
    time: float | None,
    cases: int | None,
    seed: int | None,
    ops: tuple[str, ...],
    opsets: tuple[list[int], ...],
    patterns: tuple[str, ...],
    shard: tuple[int, int],
    corpus: Path | None,
    reports: Path,
    as_json: bool,
    **settings: Any,
) -> None:
    """Draw cases, judge the targets on them, and save one finding per cause."""
    from padfuzz.campaign.engine import Options
    from padfuzz.cli import session
    from padfuzz.commands.run import Shard, fuzz
    from padfuzz.targets.registry import DEFAULT

    source, cases, seconds = _drawing(time, cases, seed, ops, opsets, patterns)
    specs, kept = options.specs_of(targets, DEFAULT), _folders(corpus, reports)
    with session.stop_on_signals() as stop:
        steps = fuzz(
            specs, kept, source, cases, Shard(*shard), Options(seconds=seconds, stop=stop, **settings)
        )
        session.finish(session.follow(steps), as_json, reports)


@click.command()
@click.argument("old")
@click.argument("new")
@click.option("--keep-rewrites", is_flag=True, help="Fail if NEW leaves alone what OLD rightly rewrote.")
@options.drawing
@options.campaign
def compare(
    old: str,
    new: str,
    keep_rewrites: bool,
    time: float | None,
    cases: int | None,
    seed: int | None,
    ops: tuple[str, ...],
    opsets: tuple[list[int], ...],
    patterns: tuple[str, ...],
    shard: tuple[int, int],
    corpus: Path | None,
    reports: Path,
    as_json: bool,
    **settings: Any,
) -> None:
    """Judge two targets on the same cases, and say what NEW fixes and breaks.

    OLD and NEW are what --target takes. No corpus is read or written unless --corpus is given.
    """
    from padfuzz.campaign.engine import Options
    from padfuzz.campaign.report import Comparison
    from padfuzz.cli import session
    from padfuzz.commands.compare import compare
    from padfuzz.commands.run import Shard
    from padfuzz.environments.spec import parse

    source, cases, seconds = _drawing(time, cases, seed, ops, opsets, patterns)
    specs, kept, share = (parse(old), parse(new)), _folders(corpus, reports), Shard(*shard)
    report = Comparison(command="compare", shards=share.labels(), keep_rewrites=keep_rewrites)
    with session.stop_on_signals() as stop:
        chosen = Options(seconds=seconds, stop=stop, **settings)
        steps = compare(
            specs, kept if _typed("corpus") else None, source, share.indices(cases), report, chosen
        )
        session.finish(session.follow(steps), as_json, reports)


@click.command()
@options.targets
@click.option(
    "--scope",
    type=click.Choice(
        ["1d", "fusions", "2d", "conv-transpose", "pad-modes", "broadcast"], case_sensitive=False
    ),
    default="1d",
    show_default=True,
)
@click.option(
    "--time", "seconds", type=options.Duration(), help="Stop after this long; the same command carries on."
)
@options.campaign
def sweep(
    targets: tuple[str, ...],
    scope: str,
    shard: tuple[int, int],
    corpus: Path | None,
    reports: Path,
    as_json: bool,
    **settings: Any,
) -> None:
    """Judge the targets on every case of a small scope."""
    from padfuzz.campaign.engine import Options
    from padfuzz.cli import session
    from padfuzz.commands.run import Shard
    from padfuzz.commands.sweep import sweep
    from padfuzz.targets.registry import DEFAULT

    specs, kept = options.specs_of(targets, DEFAULT), _folders(corpus, reports)
    with session.stop_on_signals() as stop:
        steps = sweep(specs, kept, scope, Shard(*shard), reports, Options(stop=stop, **settings))
        session.finish(session.follow(steps), as_json, reports)


@click.command()
@options.targets
@options.jobs
@options.timeout
@options.corpus
@click.option("--own", is_flag=True, help="Give a named target only its own entries.")
@click.option("--no-write", is_flag=True, help="Change nothing in the corpus.")
@options.fail_on
@options.as_json
def replay(
    targets: tuple[str, ...], corpus: Path | None, own: bool, no_write: bool, as_json: bool, **settings: Any
) -> None:
    """Judge the corpus again: each entry on its own target, or all entries on the named ones."""
    from padfuzz.campaign.engine import Options
    from padfuzz.cli import session
    from padfuzz.commands.replay import replay
    from padfuzz.store.corpus import Corpus

    specs, kept = options.specs_of(targets), Corpus.existing(corpus)
    kept.read_only |= no_write
    with session.stop_on_signals() as stop:
        steps = replay(specs, kept, Options(stop=stop, **settings), only_own=own)
        session.finish(session.follow(steps), as_json)


@click.command()
@click.argument(
    "folders",
    nargs=-1,
    required=True,
    metavar="DIR...",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@options.corpus
@options.reports
@options.fail_on
@options.as_json
def merge(folders: tuple[Path, ...], corpus: Path | None, reports: Path, as_json: bool) -> None:
    """Join the reports and corpora of the folders in which shards ran."""
    from padfuzz.cli import session
    from padfuzz.commands.merge import merge

    session.finish(merge(folders, _folders(corpus, reports)), as_json, reports)


COMMANDS = (run, compare, sweep, replay, merge)
