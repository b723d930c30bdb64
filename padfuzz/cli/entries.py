"""The commands about one finding: show, note, export and bisect."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from padfuzz.cli import options
from padfuzz.errors import InputError

if TYPE_CHECKING:
    from padfuzz.store.corpus import Corpus
    from padfuzz.store.entry import Entry

_FORMATS = ("pytest", "issue", "backend-test", "onnxoptimizer", "onnxscript", "tvm", "onnxruntime", "sofie")
finding_id = click.argument("name", metavar="ID")


def _open(corpus: Path | None, name: str) -> tuple[Corpus, Entry]:
    from padfuzz.store.corpus import Corpus

    kept = Corpus.existing(corpus)
    return kept, kept.get(name)


def _print(entry: Entry, as_json: bool) -> None:
    from padfuzz.reports import entry_text

    click.echo(entry_text.as_document(entry) if as_json else entry_text.describe(entry))


@click.command()
@finding_id
@options.corpus
@options.as_json
def show(name: str, corpus: Path | None, as_json: bool) -> None:
    """Print a finding: its cause, the graph, the input, and the right and wrong output."""
    _print(_open(corpus, name)[1], as_json)


@click.command()
@finding_id
@click.option("--link", metavar="URL", help="The upstream issue or fix.")
@click.option("--note", "text", metavar="TEXT", help="Anything worth remembering.")
@click.option("--accept", is_flag=True, help="Count a regression as known from now on.")
@options.corpus
@options.as_json
def note(
    name: str, link: str | None, text: str | None, accept: bool, corpus: Path | None, as_json: bool
) -> None:
    """Attach an upstream link or a note to a finding."""
    from padfuzz.store import history
    from padfuzz.store.entry import Finding

    if link is None and text is None and not accept:
        raise click.UsageError("Give --link, --note or --accept.")
    kept, entry = _open(corpus, name)
    if kept.read_only:
        raise InputError(f"{name} is in the corpus that ships with padfuzz, which cannot be changed.")

    def change(finding: Finding) -> None:
        finding.link = finding.link if link is None else link.strip()
        finding.note = finding.note if text is None else text
        if accept:
            history.accept(finding)

    _print(kept.update(entry, change), as_json)


@click.command()
@finding_id
@click.option("--format", "form", required=True, type=click.Choice(_FORMATS, case_sensitive=False))
@click.option("--out", type=options.FOLDER, help="The folder to write to.  [default: standard output]")
@options.corpus
@options.as_json
def export(name: str, form: str, out: Path | None, corpus: Path | None, as_json: bool) -> None:
    """Write a finding as a test, a bug report or test data that needs no padfuzz."""
    from padfuzz.export import as_one_text, export

    entry = _open(corpus, name)[1]
    if out is None:
        text = as_one_text(entry, form)
        document = {"format": 1, "id": entry.finding.id, "files": [], "text": text}
        return click.echo(json.dumps(document) if as_json else text, nl=as_json)
    paths = [str(path) for path in export(entry, form, out)]
    click.echo(
        json.dumps({"format": 1, "id": entry.finding.id, "files": paths}) if as_json else "\n".join(paths)
    )


@click.command()
@finding_id
@click.option("--target", required=True, metavar="NAME", help="The target whose releases to try.")
@click.option(
    "--all", "every", is_flag=True, help="Try every release, to be sure of a fault that comes and goes."
)
@options.corpus
@options.as_json
def bisect(name: str, target: str, every: bool, corpus: Path | None, as_json: bool) -> None:
    """Find the releases in which a finding appeared and was fixed. This installs them."""
    import msgspec

    from padfuzz.commands.bisect import bisect
    from padfuzz.reports import terminal

    kept, entry = _open(corpus, name)
    for step in bisect(kept, entry, options.specs_of([target])[0], every=every):
        if isinstance(step, str):
            click.echo(f"Trying {target} {step}", err=True)
        else:
            click.echo(msgspec.json.encode(step).decode() if as_json else terminal.bisection(step))


COMMANDS = (show, note, export, bisect)
